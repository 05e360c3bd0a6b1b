//! From an `AdmissionReview` to its answer.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use k8s_openapi::ByteString;
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::timeout_at;
use tracing::warn;

use super::{
    call::Call,
    catch_up::catch_up,
    defaulting,
    document::{self, Node, PatchOperation},
    draft::Changes,
    fail_closed,
    freshness::Freshness,
    mutation::{Mutation, Subject},
    probe,
    wipe::Restored,
};
use crate::{
    api::Operation,
    cluster::{Clusters, Error, Resource, WithMetadata, clock, unless},
    object::{MANAGER_PREFIX, record},
    plan::Reach,
    rule::Kind,
    view::RuleRegistry,
};

/// From the start of a review, how long to wait for its objects, and for the rules. The API server waits 2 s for it.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_FOR_RULES: Duration = Duration::from_millis(1500);
const MAX_WARNINGS: usize = 20;

pub struct Reviewer {
    pub rules: RwLock<RuleRegistry>,
    pub user: OnceLock<String>,
    pub clusters: Arc<Clusters>,
    freshness: Freshness,
}

/// The objects stay text: kube's types refuse some `managedFields` that the server stores.
#[derive(Deserialize)]
pub struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    kind: GroupVersionKind,
    sub_resource: Option<String>,
    namespace: Option<String>,
    operation: String,
    #[serde(default)]
    user_info: Value,
    #[serde(default)]
    options: Value,
    dry_run: Option<bool>,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    #[serde(default)]
    group: String,
    version: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    generate_name: String,
    namespace: String,
}

#[derive(Default)]
struct Answer {
    patch: Vec<PatchOperation>,
    warnings: Vec<String>,
    is_refused: bool,
}

impl Reviewer {
    pub fn new(rules: RuleRegistry, clusters: Arc<Clusters>) -> Self {
        Self { clusters, rules: RwLock::new(rules), user: OnceLock::new(), freshness: Freshness::default() }
    }

    /// Also returns the result for the metrics, if it was a review.
    pub async fn answer(&self, call: Call, Review { request }: Review) -> (Value, Option<&'static str>) {
        let (uid, is_dry_run) = (request.uid.clone(), request.dry_run == Some(true));
        let (answer, result) = match call {
            Call::Review => self.review(request, None).await,
            // The answer to a dry run would show the proof.
            Call::ProvenReview(proof) => self.review(request, Some(proof).filter(|_| !is_dry_run)).await,
            Call::Unreviewed => (Answer { is_refused: !is_dry_run, ..Answer::default() }, None),
            Call::Probe(digest) => (Answer { patch: vec![probe::echo(&digest)], ..Answer::default() }, None),
        };
        let mut response = json!({"uid": uid, "allowed": !answer.is_refused, "warnings": answer.warnings});
        if answer.is_refused {
            response["status"] = json!({"code": 500, "message": fail_closed::REFUSAL});
        } else if !answer.patch.is_empty() {
            response["patch"] = json!(ByteString(serde_json::to_vec(&answer.patch).unwrap_or_default()));
            response["patchType"] = json!("JSONPatch");
        }
        (json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}), result)
    }

    async fn review(&self, request: Request, proof: Option<String>) -> (Answer, Option<&'static str>) {
        let (is_binding, namespace) = (request.is_binding(), request.namespace.clone().unwrap_or_default());
        let proof = proof.filter(|_| !request.shares_labels());
        let (mut answer, failure) =
            self.amend(request, proof.is_some()).await.unwrap_or_else(|error| (Answer::default(), Some(error)));
        let mut result = if answer.patch.is_empty() { "unchanged" } else { "patched" };
        if let Some(error) = failure {
            warn!("could not give an object its keys: {error}");
            // The scheduler tries again.
            answer.is_refused = is_binding && fail_closed::covers_bindings(&self.rules.read(), &namespace);
            result = "error";
        } else {
            answer.patch.extend(proof.map(|proof| fail_closed::leave_proof(&proof)));
        }
        (answer, Some(result))
    }

    /// The answer may come with why a new object lacks keys in it.
    async fn amend(&self, request: Request, is_proven: bool) -> Result<(Answer, Option<Error>), Error> {
        let started = clock::now();
        let deadline = (started + PATIENCE).into();
        let is_binding = request.is_binding();
        let sent = request.object.clone().filter(|_| !self.is_own_write(&request));
        let Some(sent) = sent else { return Ok(Default::default()) };
        let subject = if is_binding {
            timeout_at(deadline, self.bound_pod(&request, &sent)).await.map_err(|_| Error::Timeout)??
        } else {
            request.into_subject()?
        };
        let Some(subject) = subject else { return Ok(Default::default()) };
        let is_new = subject.operation == Operation::Create;
        if is_new {
            // Past the deadline, the keys that are known still go in.
            let gaps = || subject.gaps(&self.rules.read()).unwrap_or_default();
            let _ = timeout_at(deadline, catch_up(&self.clusters, gaps)).await;
        }

        let (revision, mut mutation) = {
            let rules = self.rules.read();
            (rules.revision, subject.mutate(&rules, true)?)
        };
        let mut doubt = None;
        // A proof also says that no rule was missed.
        if mutation.adds_keys || (is_new && is_proven) {
            let deadline = (started + PATIENCE_FOR_RULES).into();
            let confirmed = timeout_at(deadline, self.freshness.confirm(&self.clusters.api, &self.rules)).await;
            doubt = confirmed.unwrap_or(Err(Error::Timeout)).err();
            let rules = self.rules.read();
            if doubt.is_some() || rules.revision != revision {
                mutation = subject.mutate(&rules, doubt.is_none())?;
            }
        }
        let mut answer = Answer::new(&sent, mutation, is_binding)?;
        if subject.shares_labels && !answer.patch.is_empty() {
            answer.patch.push(PatchOperation::new("/metadata/labels", Node::default()));
        }
        Ok((answer, doubt.filter(|_| is_new)))
    }

    fn is_own_write(&self, request: &Request) -> bool {
        self.user.get().is_some_and(|user| request.user_info["username"] == **user)
            && request.field_manager().is_some_and(|manager| manager.starts_with(MANAGER_PREFIX))
    }

    /// The Pod as its binding will leave it. The review does not have it.
    async fn bound_pod(&self, request: &Request, binding: &RawValue) -> Result<Option<Subject>, Error> {
        let binding: Value = serde_json::from_str(binding.get())?;
        let pods = Resource::known("v1", "Pod", "pods", true);
        let url =
            pods.object_url(request.namespace.as_deref(), binding["metadata"]["name"].as_str().unwrap_or_default());
        let Some(stored) = unless(&[404], self.clusters.api.get::<Box<RawValue>>(&url).await)? else {
            return Ok(None);
        };
        let mut bound = json!({"spec": {"nodeName": binding["target"]["name"]}});
        for map in ["labels", "annotations"].into_iter().filter(|map| binding["metadata"][map].is_object()) {
            bound["metadata"][map] = binding["metadata"][map].clone();
        }
        Ok(Some(Subject {
            kind: pods.kind,
            namespace: request.namespace.clone(),
            operation: Operation::Create,
            reach: Reach::Metadata,
            object: document::merged(&stored, &bound)?,
            stored: Some(stored),
            is_nameless: false,
            is_by_kubelet: false,
            reserved_labels: Vec::new(),
            field_manager: None,
            request: None,
            shares_labels: false,
        }))
    }
}

impl Request {
    fn is_of(&self, group: &str, kind: &str) -> bool {
        self.kind.group == group && self.kind.kind == kind
    }

    fn new_object(&self, group: &str, kind: &str) -> Option<&str> {
        self.object.as_deref().filter(|_| self.operation == "CREATE" && self.is_of(group, kind)).map(RawValue::get)
    }

    fn is_binding(&self) -> bool {
        self.new_object("", "Binding").is_some()
    }

    fn shares_labels(&self) -> bool {
        self.new_object("batch", "Job").is_some_and(defaulting::shares_labels_with_its_pods)
    }

    fn field_manager(&self) -> Option<&str> {
        self.options["fieldManager"].as_str()
    }

    fn into_subject(self) -> serde_json::Result<Option<Subject>> {
        let is_subresource = self.sub_resource.as_ref().is_some_and(|name| !name.is_empty());
        let (operation, reach) = match &*self.operation {
            "CREATE" if !is_subresource => (Operation::Create, Reach::Everything),
            // Most subresources would drop anything else.
            "UPDATE" if is_subresource => (Operation::Update, Reach::GuardedKeys),
            "UPDATE" => (Operation::Update, Reach::Metadata),
            _ => return Ok(None),
        };
        let groups = self.user_info["groups"].as_array();
        let is_by_kubelet = groups.is_some_and(|groups| groups.iter().any(|group| group == "system:nodes"));
        let field_manager = self.field_manager().map(str::to_owned);
        let reserved_labels = self.new_object("", "Pod").map(defaulting::match_label_keys).unwrap_or_default();
        let request =
            (operation == Operation::Create).then(|| json!({"metadata": {}, "userInfo": self.user_info}).to_string());
        let shares_labels = self.shares_labels();
        // For a Namespace, the request names the object itself.
        let namespace = self.namespace.clone().filter(|name| !name.is_empty() && !self.is_of("", "Namespace"));
        let Some(mut object) = self.object else { return Ok(None) };

        let metadata = serde_json::from_str::<WithMetadata<Metadata>>(object.get())?.metadata;
        let is_nameless = metadata.name.is_empty() && !metadata.generate_name.is_empty();
        if is_nameless || metadata.namespace != namespace.as_deref().unwrap_or_default() {
            let name = if is_nameless { record::generated_name(&metadata.generate_name) } else { metadata.name };
            object = document::merged(&object, &json!({"metadata": {"name": name, "namespace": namespace}}))?;
        }
        Ok(Some(Subject {
            kind: Kind::new(&format!("{}/{}", self.kind.group, self.kind.version), &self.kind.kind),
            namespace,
            operation,
            reach,
            object,
            stored: self.old_object.filter(|_| operation == Operation::Update),
            is_nameless,
            is_by_kubelet,
            reserved_labels,
            field_manager,
            request,
            shares_labels,
        }))
    }
}

impl Answer {
    fn new(sent: &RawValue, mutation: Mutation, is_binding: bool) -> serde_json::Result<Self> {
        let Some(Changes { patch, managers }) = mutation.changes else { return Ok(Self::default()) };
        let mut patch = document::json_patch(sent.get(), &patch);
        // The server copies a binding's annotations to its Pod, and from Kubernetes 1.35 its labels, but no managers.
        if let Some(managers) = managers.filter(|_| !is_binding) {
            patch.push(PatchOperation::new(
                "/metadata/managedFields",
                Node::Text(serde_json::value::to_raw_value(&managers)?),
            ));
        }
        let warnings = mutation.restored.iter().take(MAX_WARNINGS).map(warning).collect();
        Ok(Self { patch, warnings, is_refused: false })
    }
}

fn warning(Restored { map, key, rule, is_selecting }: &Restored) -> String {
    let what = match &**map.text() {
        "metadata.labels" => "label",
        "metadata.annotations" => "annotation",
        _ => "pod template's key",
    };
    if *is_selecting {
        format!(
            "metasync put back the {what} {key:?}, by which rule {rule} finds this object; to take it off, remove it alone"
        )
    } else {
        format!("metasync put back the {what} {key:?}, which rule {rule} keeps in step with its source")
    }
}
