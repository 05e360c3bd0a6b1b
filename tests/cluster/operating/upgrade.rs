//! Taking over what earlier releases left in a cluster.
//!
//! Each folder of `tests/fixtures` holds objects as the API server returned them after that release's binary had worked
//! on them, less `uid`, `resourceVersion` and `creationTimestamp`. `local.yaml` is from the operator's own cluster, and
//! `remote.yaml` from the one behind the Secret `remote`. They are never edited, since they stand for users' clusters: a
//! later release gets a folder of its own.

use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Api, Object, Remote, Test, eventually, repository, yaml};

/// The namespace, the shard and the start of each rule's name. Records depend on all names, so they cannot vary.
const ID: &str = "upgrade";
/// The remote cluster's URL when the fixtures were made.
const STORED_SERVER: &str = "https://127.0.0.1:30519";

const POOL_SPEC: &str = "{type: object, properties: {
    nodeLabels: {type: object, additionalProperties: {type: string}},
    tags: {type: array, items: {type: object, properties: {key: {type: string}, value: {type: string}}}},
    taints: {type: array, items: {type: string}}}}";

/// How release 0.1.0 names the remote source in a record's `via`.
fn remote_source_digest(server: &str) -> String {
    let hash = Sha256::digest(format!("{server} /ConfigMap/{ID}/remote-source "));
    format!("{:016x}", u64::from_be_bytes(hash[..8].try_into().unwrap()))
}

/// Stores a file's objects. Only the digest of the remote source changes, as its server has another port each time.
fn load(api: &Api, file: &str, server: &str) -> Vec<Object> {
    let text = fs::read_to_string(repository("tests/fixtures").join(file)).unwrap();
    let text = text.replace(&remote_source_digest(STORED_SERVER), &remote_source_digest(server));
    serde_yaml::Deserializer::from_str(&text).map(|one| store(api, &Value::deserialize(one).unwrap())).collect()
}

/// A create drops the status and gives every field to its sender, so the status and the managers follow.
fn store(api: &Api, stored: &Value) -> Object {
    let object = api.by("loader").create(stored);
    if let Some(status) = stored.get("status") {
        let patch = json!([{"op": "add", "path": "/status", "value": status}]);
        api.request("PATCH", &format!("{}/status", object.url()), "application/json-patch+json", &patch).unwrap();
    }
    let mut loaded =
        object.update(|object| object["metadata"]["managedFields"] = stored["metadata"]["managedFields"].clone());
    // Today's CRD gives it a default.
    if let Some(counts) = loaded.pointer_mut("/status/targets").and_then(Value::as_object_mut) {
        counts.remove("incomplete");
    }
    for part in
        ["/metadata/labels", "/metadata/annotations", "/metadata/finalizers", "/metadata/managedFields", "/status"]
    {
        assert_eq!(loaded.pointer(part), stored.pointer(part), "{part} of {}", object.name);
    }
    object.by("test")
}

#[test]
fn what_release_0_1_0_synced_gets_no_write_and_can_still_be_removed() {
    let t = Test::on(Test::shared().plane.clone(), ID);
    let remote = Remote::shared(&t);
    t.account("metasync")
        .grant_in(ID, r#"[{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch]}]"#);
    t.crd("upgrade.example.com", "Pool", "Namespaced", POOL_SPEC);
    let server = remote.account.config()["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned();
    let objects =
        [load(&remote, "release-0.1.0/remote.yaml", &server), load(&t, "release-0.1.0/local.yaml", &server)].concat();
    let (rules, objects): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object.kind.ends_with("SyncRule"));
    let audits = [t.audit(), remote.audit()];

    let operator = t.operator_with(&["--shard=$ID"]);

    // The stored status says Synced already. The metric, and then a new generation, show that this binary agrees.
    eventually("every rule to be ready", || {
        let page = operator.http("/metrics").1;
        let ready = page.lines().filter(|line| line.starts_with("metasync_rule_ready{") && line.ends_with(" 1"));
        ready.count() == rules.len()
    });
    for rule in &rules {
        rule.pass_again("Synced");
    }
    for audit in audits {
        let mut writes = audit.writes();
        writes.retain(|write| !write.resource.contains("syncrules"));
        assert!(writes.is_empty(), "{writes:#?}");
    }

    rules.iter().for_each(Object::delete);
    rules.iter().for_each(Object::wait_gone);
    for object in &objects {
        object.wait_released();
        if !object.name.ends_with("source") {
            assert_eq!((object.labels(), object.annotations()), (yaml("{own: label}"), json!({})), "{}", object.name);
        }
    }
    let pool = objects.iter().find(|object| object.kind == "Pool").unwrap();
    assert_eq!(
        pool.at("/spec"),
        yaml("{nodeLabels: {own: entry}, tags: [{key: own, value: entry}], taints: [own=entry]}")
    );
}

#[test]
fn a_hold_an_approval_overrides_found_keys_and_a_fleet_of_3e6e899_open_whole() {
    let t = Test::on(Test::shared().plane.clone(), "stored");
    let remote = Remote::shared(&t);
    remote.secret.label("{fleet: 'yes'}");
    load(&remote, "release-3e6e899/remote.yaml", STORED_SERVER);
    let objects = load(&t, "release-3e6e899/local.yaml", STORED_SERVER);
    let rule = |name| t.object("metasync.dev/v1alpha1", "ClusterSyncRule", &format!("stored-{name}"));
    let map = |name| t.object("v1", "ConfigMap", name);
    let is_unfinished = |it: &&Object| it.labels()["role"] == "approved" && it.labels()["tier"] != "silver";
    let unfinished: Vec<_> = objects.iter().filter(is_unfinished).map(|it| it.name.clone()).collect();
    assert!((1..6).contains(&unfinished.len()), "{unfinished:?}");
    let (id, audit, remote_audit) = (rule("held").at("/status/hold/id"), t.audit(), remote.audit());

    let _operator = t.operator_with(&["--shard=$ID"]);

    // Only this binary writes that field.
    for name in ["held", "approved", "wins", "found", "fleet"] {
        rule(name).wait("a check", |rule| rule["status"]["checked"]["sourcesUntil"].is_string());
        assert_eq!(rule(name).at("/spec/deletionPolicy"), "Remove");
    }
    rule("approved").wait_no_hold();
    assert_eq!(rule("approved").at("/status/recentLosses"), Value::Null);
    assert_eq!(rule("held").wait_hold(3, 3), id);
    for name in ["wins", "found", "fleet"] {
        rule(name).pass_again("Synced");
    }
    let mut written: Vec<_> = audit.writes_to("configmaps").into_iter().map(|write| write.name).collect();
    written.sort();
    assert_eq!(written, unfinished, "only what was approved is written");
    remote_audit.assert_no_writes();

    rule("held").approve(id.as_str().unwrap());
    map("held-0").wait_labels("{role: held, tier: silver}");
    map("wins-source").label("{team: blue}");
    map("wins-0").wait_at("/metadata/labels/team", "blue");
    for name in ["held", "approved", "wins", "found"] {
        rule(name).merge("{spec: {limits: null}}");
        rule(name).delete();
        rule(name).wait_gone();
    }
    assert_eq!(map("wins-1").labels(), yaml("{role: wins, team: own}"));
    assert_eq!(map("found-0").labels(), yaml("{role: found, team: red}"));
    rule("fleet").delete();
    rule("fleet").approve(&rule("fleet").wait_hold(2, 0));
    rule("fleet").wait_gone();
    assert_eq!(remote.object("v1", "ConfigMap", "fleet-0").labels(), yaml("{role: fleet}"));
}
