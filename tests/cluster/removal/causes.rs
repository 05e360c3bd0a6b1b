//! Every cause of removal, with the operator running and with it down.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Object, Test, column, yaml};

struct Scene<'a> {
    t: &'a Test,
    source: Object,
    target: Object,
    rule: Object,
}

#[derive(Clone, Copy, PartialEq)]
enum When {
    Running,
    Down,
    /// Down, and the target has been restored from a backup without `managedFields`.
    Restored,
}

/// After `cause`, the target has nothing of the rule's and everything of others'.
fn assert_cleans_up(cause: impl Fn(&Scene)) {
    for when in [When::Running, When::Down, When::Restored] {
        let t = Test::shared();
        let (source, target) = t.pair("{team: red}", "{sync: 'on', theirs: a}");
        source.annotate("{owner: ann}");
        target.by("applier").try_apply("{metadata: {annotations: {theirs: b}}}").unwrap();
        let mut operator = t.operator();
        let rule = t.copy_rule(
            "{targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {sync: 'on'}}}],
              deletionPolicy: Remove, missingSourcePolicy: Ignore, limits: {removals: 1}}",
        );
        rule.wait_synced();
        assert_eq!((&target.labels()["team"], &target.annotations()["owner"]), (&json!("red"), &json!("ann")));

        if when != When::Running {
            operator.kill();
        }
        if when == When::Restored {
            target.restore();
        }
        cause(&Scene { t: &t, source, target: target.clone(), rule: rule.clone() });
        if when != When::Running {
            operator.restart();
        }

        target.wait_annotations("{theirs: b}");
        target.wait_released();
        let labels = target.labels();
        assert_eq!(labels, json!({"sync": labels["sync"].as_str().unwrap(), "theirs": "a"}));
        if t.get(&rule.url()).is_ok_and(|rule| !rule["metadata"]["deletionTimestamp"].is_null()) {
            rule.wait_gone();
        }
    }
}

#[test]
fn keys_go_when_the_source_loses_its_last_ones() {
    assert_cleans_up(|scene| {
        scene.source.merge("{metadata: {labels: {team: null}, annotations: {owner: null}}}");
    });
}

#[test]
fn keys_go_when_the_source_loses_its_whole_maps() {
    assert_cleans_up(|scene| {
        scene.source.merge("{metadata: {labels: null, annotations: null}}");
    });
}

#[test]
fn keys_go_when_the_source_is_deleted() {
    assert_cleans_up(|scene| scene.source.delete());
}

#[test]
fn keys_go_when_the_rule_stops_selecting_them() {
    assert_cleans_up(|scene| {
        scene.rule.merge("{spec: {labels: {exclude: [team]}, annotations: null}}");
    });
}

#[test]
fn keys_go_when_the_target_stops_matching() {
    assert_cleans_up(|scene| {
        scene.target.label("{sync: 'off'}");
    });
}

#[test]
fn keys_go_when_the_rule_is_pointed_at_another_kind() {
    assert_cleans_up(|scene| {
        scene.rule.merge("{spec: {targets: [{apiVersion: v1, kind: Secret, namespace: $ID}]}}");
    });
}

#[test]
fn keys_go_when_the_rule_is_pointed_at_another_namespace() {
    assert_cleans_up(|scene| {
        scene.t.namespace("{name: $ID-other}");
        scene.rule.merge("{spec: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID-other}]}}");
    });
}

#[test]
fn keys_go_when_the_rule_is_deleted() {
    assert_cleans_up(|scene| scene.rule.delete());
}

#[test]
fn keys_go_when_the_rule_is_pointed_elsewhere_and_then_deleted() {
    assert_cleans_up(|scene| {
        scene.rule.merge("{spec: {targets: [{apiVersion: v1, kind: Secret, namespace: $ID}], labels: null}}");
        scene.rule.delete();
    });
}

#[test]
fn keys_go_from_a_target_whose_managed_fields_were_cleared() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: gold}", "{theirs: a}");
    let _operator = t.operator();
    t.copy_rule("{}").wait_synced();

    target.merge("{metadata: {managedFields: [{}]}}");
    source.label("{tier: null, added: x}");
    target.wait_labels("{theirs: a, team: red, added: x}");
    source.merge("{metadata: {labels: null}}");

    target.wait_labels("{theirs: a}");
    target.wait_released();
}

#[test]
fn a_removal_waits_for_the_delay_while_other_changes_do_not() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: gold}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{removalDelay: 1h}");
    rule.wait_synced();

    source.label("{team: null, tier: silver, added: x}");

    target.wait_labels("{team: red, tier: silver, added: x}");
    rule.wait_at(
        "/status/pendingChanges",
        "[{object: {apiVersion: v1, kind: ConfigMap, namespace: $ID, name: target},
           path: metadata.labels, key: team, action: Remove}]",
    );
    assert_eq!(rule.condition("Ready")["status"], "True");
}

#[test]
fn a_delay_runs_out_by_itself_and_starts_again_after_a_restart() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let mut operator = t.operator();
    let rule = t.copy_rule("{removalDelay: 1h}");
    rule.wait_synced();
    source.label("{team: null}");
    rule.wait_at("/status/pendingChanges/0/key", "team");
    operator.kill();
    rule.merge("{spec: {removalDelay: 3s}}");

    let start = Instant::now();
    operator.restart();

    target.wait_labels("{}");
    assert!(start.elapsed() >= Duration::from_secs(3));
    rule.wait_at("/status/pendingChanges", "null");
}

#[test]
fn a_deleted_rule_waits_for_the_delay_and_goes_after_its_keys() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{removalDelay: 1h}");
    rule.wait_synced();

    rule.delete_with_keys();
    rule.wait_at("/status/pendingChanges/0/action", "Remove");
    assert_eq!(target.labels(), yaml("{team: red}"));
    rule.merge("{spec: {removalDelay: 0s}}");

    rule.wait_gone();
    assert_eq!((target.labels(), target.record("$ID")), (json!({}), None));
}

#[test]
fn the_finalizer_and_the_inventory_come_before_the_first_write_and_outlast_the_last() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let revision = |object: &serde_json::Value| object["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>();
    let rule = t.copy_rule("{suspend: true}");
    let revisions = rule.watch();
    // One etcd numbers the revisions of every kind.
    let rule_at_last_write = || {
        let written = revision(&target.get()).unwrap();
        revisions.all().into_iter().rfind(|rule| revision(rule).unwrap() < written).unwrap()
    };

    rule.merge("{spec: {suspend: false}}");
    target.wait_labels("{team: red}");
    let before = rule_at_last_write();
    assert_eq!(before["metadata"]["finalizers"], json!(["metasync.dev/cleanup"]));
    assert_eq!(column(&before["status"]["inventory"], "/kind"), ["ConfigMap"]);

    rule.merge("{spec: {targets: [{apiVersion: v1, kind: Secret, namespace: $ID}]}}");
    rule.approve_hold();
    rule.wait("the old place to be dropped", |rule| column(&rule["status"]["inventory"], "/kind") == ["Secret"]);
    assert_eq!(target.labels(), json!({}));
    assert!(column(&rule_at_last_write()["status"]["inventory"], "/kind").contains(&"ConfigMap"));
}

#[test]
fn a_rule_that_has_become_invalid_keeps_its_keys_and_cleans_up_when_deleted() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();

    rule.merge("{spec: {labels: {setFrom: {revision: metadata.resourceVersion}}}}");
    rule.wait_reason("InvalidSpec");
    assert_eq!(target.labels(), yaml("{team: red}"));
    rule.delete_with_keys();

    rule.wait_gone();
    assert_eq!((target.labels(), target.record("$ID")), (json!({}), None));
}

#[test]
fn the_inventory_forgets_an_earlier_mapping_once_its_keys_are_gone() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red, tier: gold}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{annotations: null}");
    rule.wait_synced();

    rule.merge("{spec: {labels: {include: [team]}}}");
    rule.approve_hold();

    target.wait_labels("{team: red}");
    rule.wait_at("/status/inventory/0/writes", "[{path: metadata.labels, include: [team]}]");
}
