//! Carries out the script's edits, and has the webhook review those of the one kind that it sees.

use std::time::Duration;

use k8s_openapi::ByteString;
use kube::core::cel::apply_defaults;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    model::{Id, Kind, STAMP},
    replicas::REVIEW_TIMEOUT,
    run::Run,
    script::Edit,
    world::{HUB, OPERATOR_NAMESPACE, REMOTE, World, home, place},
};
use crate::{
    admission::Call,
    api::{self, SHARD_LABEL},
    cluster::{Resource, clock},
    memory::Request,
    object::ObjectKey,
};

const EDITOR: &str = "editor";
const PROOF: &str = "reviewed";

thread_local! {
    static RULE_SCHEMAS: [Value; 2] = api::crds().map(|(_, crd)| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone());
}

enum Reviewed {
    Answered(Value),
    Unanswered,
    Refused,
}

impl World {
    /// The `data` of a Secret with a new token. The old one is refused from now on, but open watches go on.
    pub fn issue_credentials(&mut self, cluster: &str) -> Value {
        let token = format!("{:x}", self.random.u64(..));
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": {"server": format!("https://{cluster}")}}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        });
        self.tokens.insert(cluster.to_owned(), token);
        json!({"value": ByteString(kubeconfig.to_string().into_bytes())})
    }

    pub fn rotate_remote_token(&mut self) {
        let metadata = json!({"namespace": OPERATOR_NAMESPACE, "name": REMOTE});
        let object = json!({"metadata": metadata, "data": self.issue_credentials(REMOTE)});
        let (kind, key) = (Resource::of_secrets().kind, ObjectKey::new(Some(OPERATOR_NAMESPACE), REMOTE));
        self.server(HUB)
            .memory
            .write(&kind, &key, &Request::Put { manager: EDITOR.into(), object }, clock::time_of_day())
            .unwrap();
        self.publish(HUB, EDITOR);
    }

    /// A rule may also take its sources from the remote cluster, so that has a copy of each.
    fn write(&mut self, id: &Id, request: impl Fn() -> Request) {
        let (kind, key) = place(id);
        for cluster in [home(id)].into_iter().chain((id.kind == Kind::Source).then(|| REMOTE.to_owned())) {
            self.server(&cluster).memory.write(&kind, &key, &request(), clock::time_of_day()).unwrap();
            self.publish(&cluster, EDITOR);
        }
    }

    fn delete(&mut self, id: &Id) {
        if self.model.object(id).is_null() {
            return;
        }
        if !id.kind.is_rule() {
            self.model.announce_deletion(id);
        }
        self.write(id, || Request::Delete);
    }
}

fn put(mut object: Value) -> Request {
    json_patch::merge(&mut object, &json!({"metadata": {"uid": null, "resourceVersion": null}}));
    Request::Put { manager: EDITOR.into(), object }
}

impl Run {
    pub async fn perform(&mut self, edit: &Edit) {
        let id = edit.subject();
        if matches!(edit, Edit::Delete(_) | Edit::Recreate(..)) {
            self.world.lock().delete(id);
        }
        if matches!(edit, Edit::Delete(_)) {
            return;
        }
        loop {
            // No two edits have the same stamp.
            sleep(Duration::from_millis(1)).await;
            let Some(object) = self.edited(edit) else { return };
            if id.kind != Kind::Doodad {
                return self.world.lock().write(id, || put(object.clone()));
            }
            if self.admit(id, object).await {
                return;
            }
        }
    }

    fn edited(&self, edit: &Edit) -> Option<Value> {
        let (id, mut world) = (edit.subject(), self.world.lock());
        let mut object = Some(edit.applied(&world.model)).filter(|object| !object.is_null())?;
        object["metadata"]["annotations"][STAMP] = json!(world.now().as_micros().to_string());
        match edit {
            Edit::Join(..) | Edit::Rotate(_) => object["data"] = world.issue_credentials(&id.name),
            Edit::Rule(..) => {
                object =
                    RULE_SCHEMAS.with(|all| apply_defaults(&all[usize::from(id.kind == Kind::TenantRule)], &object));
                if let Some(shard) = self.shard_of(id, &object) {
                    object["metadata"]["labels"][SHARD_LABEL] = json!(shard);
                }
            }
            _ => {}
        }
        Some(object)
    }

    /// Returns false if the object has changed meanwhile.
    async fn admit(&mut self, id: &Id, sent: Value) -> bool {
        let (kind, key) = place(id);
        let (old, draft) = {
            let memory = &self.world.lock().servers[HUB].memory;
            let old = memory.get(&kind, &key);
            let draft = memory.draft(&kind, &old, &put(sent.clone()), clock::time_of_day()).unwrap();
            (old, draft)
        };
        let reviewed = self.review(id, &old, &draft).await;
        let mut world = self.world.lock();
        if world.servers[HUB].memory.get(&kind, &key) != old {
            return false;
        }
        let (stored, has_failed_open) = match reviewed {
            Reviewed::Answered(amended) => (amended, false),
            Reviewed::Unanswered => (draft, true),
            Reviewed::Refused => {
                world.note(format!("an edit of {id:?} was refused"));
                world.model.refused += 1;
                return true;
            }
        };
        world.model.announce_request(id, &sent);
        world.server(HUB).memory.store(&kind, &key, &old, stored);
        world.publish(HUB, if has_failed_open { "editor, without a review" } else { "editor, with a review" });
        world.model.conclude_request(has_failed_open);
        true
    }

    async fn review(&mut self, id: &Id, old: &Value, draft: &Value) -> Reviewed {
        let fails_closed = self.world.lock().model.rule_objects().any(|(_, rule)| {
            rule["spec"]["admission"]["failurePolicy"] == "Fail" && rule["metadata"]["deletionTimestamp"].is_null()
        });
        let unanswered = if fails_closed { Reviewed::Refused } else { Reviewed::Unanswered };
        let answering =
            self.replicas.running.iter().filter(|it| it.answers && self.cut_off.is_none_or(|only| only == it.number));
        let replica = self.world.lock().random.choice(answering.collect::<Vec<_>>());
        let Some(replica) = replica.filter(|replica| replica.frozen_until <= clock::now()) else { return unanswered };

        let (kind, key) = place(id);
        let request = json!({"request": {
            "uid": "review",
            "kind": {"group": kind.name.group, "version": kind.version, "kind": kind.name.kind},
            "namespace": key.namespace(),
            "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
            "object": draft,
            "oldObject": old,
        }});
        let call = if fails_closed { Call::ProvenReview(PROOF.to_owned()) } else { Call::Review };
        let answer = replica.reviewer.answer(call, serde_json::from_str(&request.to_string()).unwrap());
        let Ok((answer, _)) = timeout(REVIEW_TIMEOUT, answer).await else { return unanswered };
        if !self.world.lock().processes.contains_key(&replica.number) {
            return unanswered;
        }
        let mut amended = draft.clone();
        if let Some(ByteString(patch)) = Option::deserialize(&answer["response"]["patch"]).unwrap() {
            json_patch::patch(&mut amended, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
        }
        let proof = amended["metadata"].as_object_mut().unwrap().remove("selfLink");
        if fails_closed && proof.is_none() { Reviewed::Refused } else { Reviewed::Answered(amended) }
    }
}
