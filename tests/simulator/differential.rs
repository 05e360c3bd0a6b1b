//! Sends the same random requests to the in-memory cluster and to a real API server, and compares what they make of them.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use http::{Request, header::CONTENT_TYPE};
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    model::GROUP,
    server::{Call, Server, kind_of, spec_schema},
};
use crate::{
    api,
    cluster::{APPLY_PATCH, JSON, MERGE_PATCH},
    object::Path,
};

const REQUESTS_PER_SEED: usize = 250;
const NAMES: [&str; 3] = ["a", "b", "c"];
const MANAGERS: [&str; 3] = ["one", "two", "three"];
const KEYS: [&str; 3] = ["k0", "k1", "k2"];

/// It ends when its input is closed.
struct ControlPlane(Child);

impl ControlPlane {
    async fn start() -> (Self, Client) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/control_plane.py");
        let mut child =
            Command::new(script).arg("--no-audit").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let kubeconfig =
            Kubeconfig::read_from(serde_json::from_str::<Value>(&line).unwrap()["kubeconfig"].as_str().unwrap());
        let config = Config::from_custom_kubeconfig(kubeconfig.unwrap(), &KubeConfigOptions::default()).await.unwrap();
        crate::cluster::prefer_cheap_handshakes();
        (Self(child), Client::try_from(config).unwrap())
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

fn in_memory() -> Client {
    let mut server = Server::new("memory", usize::MAX);
    // So that "1" is an outdated revision of every object.
    server.memory.revision = 1;
    server.memory.atomic.insert(kind_of("widgets").unwrap(), [Path::of(&["spec", "whole"])].into());
    let server = Arc::new(Mutex::new(server));
    let serve = move |request| {
        let server = server.clone();
        async move {
            let call = Call::read(request).await;
            let mut server = server.lock();
            let response = server.answer(&call, 0);
            server.publish();
            Ok::<_, Infallible>(response)
        }
    };
    Client::new(tower::service_fn(serve), "default")
}

async fn send(client: &Client, method: &str, url: &str, content_type: &str, body: &Value) -> (u16, String) {
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = Request::builder().method(method).uri(url).header(CONTENT_TYPE, content_type).body(Body::from(body));
    let response = client.send(request.unwrap()).await.unwrap();
    let code = if response.status().is_success() { 200 } else { response.status().as_u16() };
    (code, String::from_utf8(response.into_body().collect_bytes().await.unwrap().into()).unwrap())
}

/// Null if it is absent.
async fn get(client: &Client, url: &str) -> Value {
    let (code, text) = send(client, "GET", url, JSON, &Value::Null).await;
    if code == 200 { serde_json::from_str(&text).unwrap() } else { Value::Null }
}

async fn install_kinds(client: &Client) {
    let mut spec = spec_schema();
    spec["properties"]["whole"] =
        json!({"type": "object", "additionalProperties": {"type": "string"}, "x-kubernetes-map-type": "atomic"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let widgets = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    for crd in [widgets].into_iter().chain(api::crds().map(|(_, crd)| crd)) {
        let (code, text) =
            send(client, "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", JSON, &crd).await;
        assert_eq!(code, 200, "{text}");
    }
    for sort in Sort::ALL {
        while get(client, &sort.collection("default")).await.is_null() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Custom,
    BuiltIn,
    /// It has a status of its own, and its metadata alone is edited.
    Rule,
}

impl Sort {
    const ALL: [Self; 3] = [Self::Custom, Self::BuiltIn, Self::Rule];

    fn collection(self, namespace: &str) -> String {
        match self {
            Self::Custom => format!("/apis/{GROUP}/v1/namespaces/{namespace}/widgets"),
            Self::BuiltIn => format!("/api/v1/namespaces/{namespace}/configmaps"),
            Self::Rule => format!("/apis/{}/namespaces/{namespace}/syncrules", api::API_VERSION),
        }
    }

    fn blank(self, namespace: &str, name: &str) -> Value {
        let metadata = json!({"namespace": namespace, "name": name});
        match self {
            Self::Custom => json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Widget", "metadata": metadata}),
            Self::BuiltIn => json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            Self::Rule => json!({"apiVersion": api::API_VERSION, "kind": "SyncRule", "metadata": metadata}),
        }
    }

    /// Some keys in some of its maps. With `removes`, a value may be null.
    fn fields(self, random: &mut Rng, removes: bool) -> Value {
        let mut fields = json!({});
        let mut maps = vec![["metadata", "labels"], ["metadata", "annotations"]];
        if self == Self::Custom {
            maps.extend([["spec", "map"], ["spec", "whole"]]);
            if random.u8(..3) == 0 {
                fields["spec"]["list"] = json!([{"key": random.choice(KEYS)}]);
            }
        }
        for [parent, map] in maps {
            for key in KEYS {
                if random.u8(..4) == 0 {
                    fields[parent][map][key] =
                        json!(random.choice(
                            [Some("x"), Some("y")].into_iter().chain(removes.then_some(None)).collect::<Vec<_>>()
                        ));
                }
            }
        }
        fields
    }
}

/// The same dice give the same request to each cluster, from the object as that one has it.
fn request(sort: Sort, blank: &Value, stored: &Value, mut random: Rng) -> (&'static str, String, &'static str, Value) {
    let manager = format!("?fieldManager={}", random.choice(MANAGERS).unwrap());
    let name = blank["metadata"]["name"].as_str().unwrap();
    let merged = |mut base: Value, fields: Value| {
        json_patch::merge(&mut base, &fields);
        base
    };
    let preconditions = match random.u8(..12) {
        0 => json!({"uid": "another"}),
        1 if !stored.is_null() => json!({"uid": stored["metadata"]["uid"], "resourceVersion": "1"}),
        2..8 if !stored.is_null() => {
            json!({"uid": stored["metadata"]["uid"], "resourceVersion": stored["metadata"]["resourceVersion"]})
        }
        _ => json!({}),
    };
    let patch = |content_type, url: String, body| {
        ("PATCH", url, content_type, merged(body, json!({"metadata": preconditions})))
    };
    let (to_object, choice) = (format!("/{name}{manager}"), random.u8(..100));
    match choice {
        _ if stored.is_null() && (choice < 70 || sort == Sort::Rule) => {
            let spec =
                json!({"spec": {"targets": [{"apiVersion": "v1", "kind": "Pod"}], "labels": {"set": {"a": "b"}}}});
            let object = merged(blank.clone(), if sort == Sort::Rule { spec } else { json!({}) });
            ("POST", manager, JSON, merged(object, sort.fields(&mut random, false)))
        }
        0..4 => ("DELETE", format!("/{name}"), JSON, Value::Null),
        4..14 => ("PUT", to_object, JSON, merged(stored.clone(), sort.fields(&mut random, true))),
        14..16 => patch(MERGE_PATCH, to_object, json!({"metadata": {"managedFields": [{}]}})),
        16..22 => {
            let dropped = random.choice(MANAGERS).unwrap();
            let entries = stored["metadata"]["managedFields"].as_array().into_iter().flatten();
            let kept: Vec<_> =
                entries.filter(|entry| entry["manager"] != dropped && entry["subresource"].is_null()).collect();
            patch(
                MERGE_PATCH,
                to_object,
                json!({"metadata": {"managedFields": if kept.is_empty() { json!([{}]) } else { json!(kept) }}}),
            )
        }
        22..34 if sort == Sort::Rule => {
            let adds = random.bool() && stored["metadata"]["deletionTimestamp"].is_null();
            patch(
                MERGE_PATCH,
                to_object,
                json!({"metadata": {"finalizers": Vec::from_iter(adds.then_some(api::FINALIZER))}}),
            )
        }
        34..46 if sort == Sort::Rule => {
            patch(MERGE_PATCH, format!("/{name}/status{manager}"), json!({"status": {"limitBase": random.u8(..3)}}))
        }
        22..55 | 95.. => patch(MERGE_PATCH, to_object, sort.fields(&mut random, true)),
        _ => {
            let url = if random.u8(..3) == 0 { to_object } else { format!("{to_object}&force=true") };
            patch(APPLY_PATCH, url, merged(blank.clone(), sort.fields(&mut random, false)))
        }
    }
}

/// Without what is each cluster's own. Of a rule, also without its spec and who manages what: that takes its schema.
fn comparable(sort: Sort, object: &Value) -> Value {
    let metadata = &object["metadata"];
    let entries = metadata["managedFields"].as_array().into_iter().flatten().filter(|_| sort != Sort::Rule);
    let managers: BTreeMap<_, _> =
        entries.map(|it| (format!("{} {}", it["manager"], it["operation"]), &it["fieldsV1"])).collect();
    // Only a real server fills in the defaults of a schema.
    let status = object["status"].as_object().into_iter().flatten().filter(|(field, _)| *field != "observedGeneration");
    json!({
        "name": metadata["name"],
        "labels": metadata["labels"],
        "annotations": metadata["annotations"],
        "finalizers": metadata["finalizers"],
        "generation": metadata["generation"],
        "isTerminating": metadata["deletionTimestamp"].is_string(),
        "managers": managers,
        "spec": if sort == Sort::Rule { &Value::Null } else { &object["spec"] },
        "status": status.collect::<BTreeMap<_, _>>(),
    })
}

/// A list in pages of two, with a deletion after the first, and then a watch from there.
async fn list_and_watch(client: &Client, sort: Sort, namespace: &str) -> Vec<Value> {
    let (collection, mut seen) = (sort.collection(namespace), Vec::new());
    for name in ["x", "y", "z"] {
        send(client, "POST", &format!("{collection}?fieldManager=one"), JSON, &sort.blank(namespace, name)).await;
    }
    let mut page = get(client, &format!("{collection}?limit=2")).await;
    let revision = page["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
    send(client, "DELETE", &format!("{collection}/z"), JSON, &Value::Null).await;
    send(
        client,
        "PATCH",
        &format!("{collection}/y?fieldManager=two"),
        MERGE_PATCH,
        &json!({"metadata": {"labels": {"a": "b"}}}),
    )
    .await;
    send(client, "POST", &format!("{collection}?fieldManager=one"), JSON, &sort.blank(namespace, "zz")).await;
    loop {
        seen.extend(page["items"].as_array().unwrap().iter().map(|object| comparable(sort, object)));
        let Some(token) = page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()) else { break };
        let token = percent_encoding::utf8_percent_encode(token, percent_encoding::NON_ALPHANUMERIC);
        page = get(client, &format!("{collection}?limit=2&continue={token}")).await;
    }
    let url = format!("{collection}?watch=true&timeoutSeconds=1&resourceVersion={revision}");
    for line in send(client, "GET", &url, JSON, &Value::Null).await.1.lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        seen.push(json!([event["type"], comparable(sort, &event["object"])]));
    }
    seen
}

#[tokio::test]
async fn on_a_real_server_the_same_requests_give_the_same_objects() {
    let (_plane, real) = ControlPlane::start().await;
    install_kinds(&real).await;
    let mut codes = BTreeMap::<u16, usize>::new();
    for (seed, sort) in (0..12).zip(Sort::ALL.into_iter().cycle()) {
        let (namespace, memory, mut random) = (format!("seed-{seed}"), in_memory(), Rng::with_seed(seed));
        send(&real, "POST", "/api/v1/namespaces", JSON, &json!({"metadata": {"name": namespace}})).await;
        let collection = sort.collection(&namespace);
        for step in 0..REQUESTS_PER_SEED {
            let (name, dice) = (random.choice(NAMES).unwrap(), random.fork());
            let (mut results, mut story) = (Vec::new(), String::new());
            for client in [&memory, &real] {
                let before = get(client, &format!("{collection}/{name}")).await;
                let (method, url, content_type, body) =
                    request(sort, &sort.blank(&namespace, name), &before, dice.clone());
                let (code, answer) = send(client, method, &format!("{collection}{url}"), content_type, &body).await;
                let after = get(client, &format!("{collection}/{name}")).await;
                // A rule's managers differ, and so may what an apply conflicts with, and whether it is a change.
                let is_revised =
                    sort != Sort::Rule && before["metadata"]["resourceVersion"] != after["metadata"]["resourceVersion"];
                results.push((code, is_revised, comparable(sort, &after).to_string()));
                story = format!("{}\n{method} {url} {body}\n{answer:.300}", comparable(sort, &before));
            }
            assert_eq!(results[0], results[1], "request {step} of seed {seed}:\n{story}");
            *codes.entry(results[0].0).or_default() += 1;
        }
        if sort != Sort::Rule {
            assert_eq!(list_and_watch(&memory, sort, &namespace).await, list_and_watch(&real, sort, &namespace).await);
        }
    }
    assert!(codes.keys().eq(&[200, 404, 409, 422]), "{codes:?}");
}
