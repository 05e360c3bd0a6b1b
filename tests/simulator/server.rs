//! The HTTP of an API server, in front of a cluster in memory.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, Response, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};

use super::{
    model::{self, GROUP},
    support::{WatchMishap, mishap::disturbable, traffic::Arrival},
};
use crate::{
    cluster::{APPLY_PATCH, Patch, PatchKind, Resource, clock},
    memory::{self, MemoryCluster, Refusal, Stored},
    object::{MANAGER_PREFIX, ObjectKey, json::members, record},
    rule::Kind,
};

thread_local! {
    static RESOURCES: Vec<Resource> = {
        let of_model = model::Kind::ALL.map(|it| Resource::known(&it.api_version(), it.name(), it.plural(), it.is_namespaced()));
        of_model.into_iter().chain([Resource::of_leases(), Resource::known("v1", "ConfigMap", "configmaps", true)]).collect()
    };
}

pub fn kind_of(plural: &str) -> Option<Kind> {
    RESOURCES.with(|all| all.iter().find(|it| it.plural == plural).map(|it| it.kind.clone()))
}

/// The schema of `spec` in the script's kinds.
pub fn spec_schema() -> Value {
    let text = json!({"type": "string"});
    let item = json!({"type": "object", "properties": {"key": text, "value": text}});
    let map = json!({"type": "object", "additionalProperties": text});
    json!({"type": "object", "properties": {"payload": text, "map": map, "list": {"type": "array", "items": item}}})
}

pub struct Call {
    pub arrival: Arrival,
    pub namespace: Option<String>,
    pub impersonated: bool,
    is_apply: bool,
    body: Bytes,
}

impl Call {
    pub async fn read(request: Request<kube::client::Body>) -> Self {
        let arrival = Arrival::new(&request);
        let (head, body) = request.into_parts();
        let namespace = head.uri.path().split_once("/namespaces/").and_then(|(_, rest)| rest.split_once('/'));
        Self {
            arrival,
            namespace: namespace.map(|(namespace, _)| namespace.to_owned()),
            impersonated: head.headers.contains_key("impersonate-user"),
            is_apply: head.headers.get(CONTENT_TYPE).is_some_and(|it| it == APPLY_PATCH),
            body: body.collect().await.unwrap().to_bytes(),
        }
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        self.arrival.parameter(name).map(|value| percent_decode_str(value).decode_utf8_lossy().into_owned())
    }

    pub fn verb(&self) -> &'static str {
        match self.arrival.method {
            Method::GET if self.arrival.is_watch() => "watch",
            Method::GET if self.arrival.name.is_empty() => "list",
            Method::GET => "get",
            _ => "patch",
        }
    }

    fn selects(&self) -> impl Fn(&ObjectKey) -> bool + Send + use<> {
        let namespace = self.namespace.clone();
        let name = self.parameter("fieldSelector").map(|it| it.trim_start_matches("metadata.name=").to_owned());
        move |key| key.is_in(namespace.as_deref()) && name.as_ref().is_none_or(|name| name == key.name())
    }
}

pub struct Watch {
    pub replica: u64,
    pub plural: String,
    pub impersonated: bool,
    pub mishaps: mpsc::UnboundedSender<WatchMishap>,
    kind: Kind,
    selects: Box<dyn Fn(&ObjectKey) -> bool + Send>,
    is_metadata_only: bool,
    /// A watch from the future says nothing.
    after: u64,
    events: mpsc::UnboundedSender<Bytes>,
}

impl Watch {
    fn send(&self, stored: &Stored) {
        if stored.revision <= self.after || stored.kind != self.kind || !(self.selects)(&stored.key) {
            return;
        }
        let (change, text) = match (&stored.before, &stored.after) {
            (None, Some(text)) => ("ADDED", text.clone()),
            (Some(_), Some(text)) => ("MODIFIED", text.clone()),
            (last, None) => {
                let mut last: Value = serde_json::from_str(last.as_ref().unwrap()).unwrap();
                last["metadata"]["resourceVersion"] = json!(stored.revision.to_string());
                ("DELETED", last.to_string().into())
            }
        };
        let object = shown(&text, self.is_metadata_only);
        let _ = self.events.send(format!("{{\"type\":\"{change}\",\"object\":{object}}}\n").into());
    }
}

pub struct Server {
    pub memory: MemoryCluster,
    pub watches: Vec<Watch>,
    /// No list or watch can begin before this revision.
    pub compacted: u64,
    pub largest_page: usize,
    published: u64,
}

impl Server {
    pub fn new(name: &str, largest_page: usize) -> Self {
        let memory = MemoryCluster { uid_prefix: format!("{name}-"), ..MemoryCluster::default() };
        Self { memory, watches: Vec::new(), compacted: 0, largest_page, published: 0 }
    }

    /// Tells the watches what has been stored since the last call, and returns that.
    pub fn publish(&mut self) -> Vec<Stored> {
        let news = self.memory.since(self.published).to_vec();
        self.published = self.memory.revision;
        self.watches.retain(|watch| !watch.events.is_closed());
        for stored in &news {
            self.watches.iter().for_each(|watch| watch.send(stored));
        }
        news
    }

    pub fn restore(&mut self, snapshot: MemoryCluster) {
        self.published = snapshot.revision;
        self.compacted = self.compacted.min(snapshot.revision);
        self.memory = MemoryCluster { uid_prefix: format!("{}restored-", snapshot.uid_prefix), ..snapshot };
    }

    /// Whether it is a rule's write to a target that shows no trace of that rule.
    pub fn is_first_write(&self, call: &Call) -> bool {
        let key = ObjectKey::new(call.namespace.as_deref(), &call.arrival.name);
        let target = kind_of(&call.arrival.resource).and_then(|kind| self.memory.text(&kind, &key));
        let manager = call.parameter("fieldManager").unwrap_or_default();
        let rule = manager.strip_prefix(MANAGER_PREFIX);
        target.zip(rule).is_some_and(|(target, rule)| !target.contains(&format!("{}{rule}\"", record::PREFIX)))
    }

    pub fn answer(&mut self, call: &Call, replica: u64) -> Response<Body> {
        let Some(kind) = kind_of(&call.arrival.resource) else { return describe(&call.arrival.uri) };
        let key = ObjectKey::new(call.namespace.as_deref(), &call.arrival.name);
        let object = match call.verb() {
            "watch" => return self.watch(call, kind, replica),
            "list" => return self.list(call, &kind),
            "get" => self.memory.text(&kind, &key).cloned().ok_or(Refusal::NotFound),
            _ => self.write(call, &kind, key),
        };
        match object {
            Ok(text) => Response::new(shown(&text, call.arrival.is_metadata_only).into()),
            Err(Refusal::OtherUid) => failure(422, &json!({"details": {"causes": [{"field": "metadata.uid"}]}})),
            Err(refusal) => failure(refusal.code(), &json!({"message": format!("{refusal:?}")})),
        }
    }

    fn write(&mut self, call: &Call, kind: &Kind, mut key: ObjectKey) -> Result<Arc<str>, Refusal> {
        let body: Value = serde_json::from_slice(&call.body).unwrap_or_default();
        let manager = call.parameter("fieldManager").unwrap_or("metasync".to_owned()).into();
        if call.arrival.method == Method::POST {
            key = ObjectKey::new(call.namespace.as_deref(), body["metadata"]["name"].as_str().unwrap());
        }
        let request = match (&call.arrival.method, self.memory.text(kind, &key)) {
            (&Method::POST, Some(_)) => return Err(Refusal::Conflict),
            (&Method::PUT, None) => return Err(Refusal::NotFound),
            (&Method::POST | &Method::PUT, _) => memory::Request::Put { manager, object: body },
            (&Method::DELETE, _) => memory::Request::Delete,
            _ => {
                let kind = match call.is_apply {
                    true if call.parameter("force").is_some() => PatchKind::ForcedApply,
                    true => PatchKind::Apply,
                    false if call.arrival.uri.contains("/status?") => PatchKind::Status,
                    false => PatchKind::Merge,
                };
                memory::Request::Patch(Patch { manager, kind, body })
            }
        };
        self.memory.write(kind, &key, &request, clock::time_of_day())
    }

    fn list(&self, call: &Call, kind: &Kind) -> Response<Body> {
        let token = call.parameter("continue");
        let (revision, after) = match token.as_ref().and_then(|token| token.split_once(' ')) {
            Some((revision, after)) => (revision.parse().unwrap(), after),
            None => (self.memory.revision, ""),
        };
        if revision < self.compacted {
            return failure(410, &json!({}));
        }
        let (all, selects) = (self.memory.list(kind, call.namespace.as_deref(), revision), call.selects());
        let rest: Vec<_> = all.iter().filter(|(key, _)| key.as_str() > after && selects(key)).collect();
        let limit = call.parameter("limit").map_or(usize::MAX, |it| self.largest_page.min(it.parse().unwrap()));
        let (page, rest) = rest.split_at(limit.min(rest.len()));
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        if let (Some((last, _)), false) = (page.last(), rest.is_empty()) {
            metadata["continue"] = json!(format!("{revision} {}", last.as_str()));
        }
        let items: Vec<_> = page.iter().map(|(_, text)| shown(text, call.arrival.is_metadata_only)).collect();
        Response::new(format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(",")).into())
    }

    fn watch(&mut self, call: &Call, kind: Kind, replica: u64) -> Response<Body> {
        let number = |name| call.parameter(name).unwrap().parse().unwrap();
        let ((events, mut received), (mishaps, suffered)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let watch = Watch {
            replica,
            plural: call.arrival.resource.clone(),
            impersonated: call.impersonated,
            mishaps,
            kind,
            selects: Box::new(call.selects()),
            is_metadata_only: call.arrival.is_metadata_only,
            after: number("resourceVersion"),
            events,
        };
        if watch.after < self.compacted {
            let _ = watch.mishaps.send(WatchMishap::Expire);
        } else {
            self.memory.since(watch.after).iter().for_each(|stored| watch.send(stored));
        }
        self.watches.push(watch);
        let end = Box::pin(sleep(Duration::from_secs(number("timeoutSeconds"))));
        let events = stream::poll_fn(move |context| received.poll_recv(context)).take_until(end);
        Response::new(disturbable(Body::from_stream(events.map(Ok::<_, Infallible>)), suffered))
    }
}

fn shown(object: &str, is_metadata_only: bool) -> String {
    if is_metadata_only {
        format!(r#"{{"metadata":{}}}"#, members(object).unwrap()["metadata"])
    } else {
        object.to_owned()
    }
}

pub fn failure(code: u16, details: &Value) -> Response<Body> {
    let mut status = json!({"status": "Failure", "code": code});
    json_patch::merge(&mut status, details);
    Response::builder().status(code).body(status.to_string().into()).unwrap()
}

/// Discovery and OpenAPI. An event is taken, and not stored.
fn describe(path: &str) -> Response<Body> {
    let document = if path.starts_with("/openapi/") {
        let schema = |kind: model::Kind| {
            let kinds = json!([{"group": GROUP, "version": "v1", "kind": kind.name()}]);
            let schema = json!({"properties": {"spec": spec_schema()}, "x-kubernetes-group-version-kind": kinds});
            (kind.name(), schema)
        };
        json!({"components": {"schemas": BTreeMap::from(model::Kind::TARGETS.map(schema))}})
    } else {
        let version = path.splitn(3, '/').nth(2).unwrap_or_default();
        let resources: Value = RESOURCES.with(|all| {
            let served = all.iter().filter(|it| it.kind.api_version() == version);
            let described = |it: &Resource| {
                json!({"name": it.plural, "singularName": "", "kind": it.kind.name.kind, "namespaced": it.is_namespaced, "verbs": []})
            };
            served.map(described).collect()
        });
        json!({"groupVersion": version, "resources": resources})
    };
    Response::new(document.to_string().into())
}
