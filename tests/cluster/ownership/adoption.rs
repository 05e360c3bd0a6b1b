//! `adopt`: keys that another field manager set first.

use serde_json::json;

use crate::support::{Test, assert_mentions};

#[test]
fn keys_stay_their_managers_until_it_is_named_and_then_go_like_any_other() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {same: a, other: new, foreign: a}}");
    let target = t.by("background-controller").config_map("{name: target, labels: {same: a, other: old, own: a}}");
    target.by("someone").label("{foreign: a}");
    let (rule, revisions) = (t.copy_rule("{}"), target.watch());
    let _operator = t.operator();
    rule.wait_reason("Conflict");
    rule.wait("a warning", |rule| rule["status"]["warnings"].to_string().contains("spec.adopt"));

    rule.merge("{spec: {adopt: ['background-*']}}");
    assert_mentions(&rule.wait_synced()["warnings"], &["someone"]);
    assert_eq!(target.labels(), json!({"same": "a", "other": "new", "foreign": "a", "own": "a"}));
    revisions.assert_label_stayed("same");
    source.label("{same: null, other: null, foreign: null}");
    target.wait_labels("{foreign: a, own: a}");
}

#[test]
fn an_applied_key_is_shared_until_its_manager_lets_go_and_another_value_is_a_conflict() {
    let t = Test::shared();
    let (source, target) = t.pair("{same: a, other: new}", "{}");
    target.by("helm").try_apply("{metadata: {labels: {same: a, other: old}}}").unwrap();
    let rule = t.copy_rule("{adopt: [helm]}");
    let _operator = t.operator();
    assert_eq!(rule.wait_problem("Conflict")["key"], "other");
    target.wait_label_managers("same", &["helm", "metasync/$ID"]);

    let revisions = target.watch();
    target.by("helm").try_apply("{}").unwrap();
    target.wait_labels("{same: a, other: new}");
    revisions.assert_label_stayed("same");
    source.label("{same: null}");
    target.wait_labels("{other: new}");
}

#[test]
fn a_controlled_pods_labels_are_never_adopted() {
    let t = Test::shared();
    t.config_map("{name: source, labels: {app: new, equal: a}}");
    let owners = t.app("ReplicaSet", "{name: web}").as_controller();
    let pod = t.pod(json!({"name": "web-1", "labels": {"app": "web", "equal": "a"}, "ownerReferences": owners}));
    let rule = t.copy_rule("{targets: [{apiVersion: v1, kind: Pod, namespace: $ID}], adopt: ['*']}");
    let _operator = t.operator();
    assert_eq!(rule.wait_problem("Conflict")["key"], "app");
    rule.delete();
    rule.wait_gone();
    assert_eq!(pod.labels(), json!({"app": "web", "equal": "a"}));
}
