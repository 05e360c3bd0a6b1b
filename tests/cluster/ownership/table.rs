//! The rows of the ownership table that concern people and other tools.

use serde_json::json;

use crate::support::{Object, Test, assert_mentions, column, yaml};

#[test]
fn an_absent_key_is_written_by_apply_together_with_its_record() {
    let t = Test::shared();
    let (source, target) = t.pair("{a: '1'}", "{}");
    source.annotate("{b: '2'}");
    let revisions = target.watch();
    let _operator = t.operator();

    t.copy_rule("{}").wait_synced();

    assert_eq!((target.labels(), target.annotations()), (yaml("{a: '1'}"), yaml("{b: '2'}")));
    assert_eq!(revisions.all().len(), 1);
    let managers = target.at("/metadata/managedFields");
    assert_eq!(column(&managers, "/manager"), [t.expand("metasync/$ID")]);
    assert_eq!(column(&managers, "/operation"), ["Apply"]);
}

#[test]
fn someone_elses_key_with_the_same_value_stays_theirs() {
    for policy in ["Report", "Force"] {
        let t = Test::shared();
        let (source, target) = t.pair("{updated: a, applied: b, ours: c}", "{updated: a}");
        target.by("gitops").try_apply("{metadata: {labels: {applied: b}}}").unwrap();
        let _operator = t.operator();
        t.copy_rule(json!({"conflictPolicy": policy})).wait_synced();
        target.wait_label_managers("updated", &["test"]);
        target.wait_label_managers("applied", &["gitops"]);

        source.merge("{metadata: {labels: null}}");

        target.wait_released();
        assert_eq!(target.labels(), yaml("{updated: a, applied: b}"));
    }
}

/// The target has `team: blue` from the manager `helm`, and the source `team: red`.
fn disputed(t: &Test) -> Object {
    t.config_map("{name: source, labels: {team: red, tier: gold}}");
    t.by("helm").config_map("{name: target, labels: {team: blue}}")
}

#[test]
fn report_leaves_another_value_and_names_its_key_and_manager_until_it_is_gone() {
    let t = Test::shared();
    let target = disputed(&t);
    let _operator = t.operator();
    let rule = t.copy_rule("{}");

    let status = rule.wait_reason("Conflict");
    assert_eq!(target.labels(), yaml("{team: blue, tier: gold}"));
    let expected = "[{object: {apiVersion: v1, kind: ConfigMap, namespace: $ID, name: target}, path: metadata.labels,
        key: team, reason: Conflict, message: 'declared in the manifest that was last applied (by helm); remove it from the manifest, or use adopt, or conflictPolicy TargetWins or Force'}]";
    assert_eq!(status["problems"], t.parse(expected));
    rule.wait_counts("{matched: 1, failed: 1}");

    target.by("helm").label("{team: null}");
    assert_eq!(rule.wait_synced()["problems"], json!(null));
    assert_eq!(target.labels(), yaml("{team: red, tier: gold}"));
}

#[test]
fn yield_leaves_another_value_quietly() {
    let t = Test::shared();
    let target = disputed(&t);
    let _operator = t.operator();
    let rule = t.copy_rule("{conflictPolicy: Yield}");

    assert_eq!(rule.wait_synced()["problems"], json!(null));
    assert_eq!(target.labels(), yaml("{team: blue, tier: gold}"));

    rule.delete_with_keys();
    target.wait_released();
    assert_eq!(target.labels(), yaml("{team: blue}"));
}

#[test]
fn force_overwrites_another_value_and_holds_the_key() {
    let t = Test::shared();
    let target = disputed(&t);
    let _operator = t.operator();
    let rule = t.copy_rule("{conflictPolicy: Force}");

    rule.wait_synced();
    assert_eq!(target.labels(), yaml("{team: red, tier: gold}"));
    target.wait_label_managers("team", &["metasync/$ID"]);

    rule.delete_with_keys();
    target.wait_labels("{}");
}

#[test]
fn the_conflict_policy_decides_a_change_of_a_held_key_that_another_manager_applies_too() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    target.by("gitops").try_apply("{metadata: {labels: {team: red}}}").unwrap();

    source.label("{team: blue}");
    assert_mentions(&rule.wait_problem("Conflict")["message"], &["gitops"]);
    assert_eq!(target.labels(), yaml("{team: red}"));
    // Had the rule kept its share, this would be refused as a conflict.
    target.by("gitops").try_apply("{metadata: {labels: {team: green}}}").unwrap();

    rule.merge("{spec: {conflictPolicy: Force}}");
    rule.wait_synced();
    assert_eq!(target.labels(), yaml("{team: blue}"));
}

#[test]
fn a_held_key_that_another_manager_takes_by_a_forced_apply_is_not_fought_over() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();

    t.by("gitops").apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: target, labels: {team: blue}}}");
    rule.wait_reason("Conflict");
    assert_eq!(target.labels(), yaml("{team: blue}"));

    target.by("gitops").try_apply("{}").unwrap();
    target.wait_labels("{team: red}");
}

#[test]
fn orphan_leaves_the_keys_without_record_or_manager_and_another_rule_adopts_them() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: gold}", "{}");
    source.annotate("{owner: ann}");
    let _operator = t.operator();
    let rule = t.copy_rule("{deletionPolicy: Orphan, removalDelay: 1h}");
    rule.wait_synced();
    let revisions = target.watch();

    rule.delete();
    rule.wait_gone();
    assert_eq!(target.at("/metadata/annotations"), yaml("{owner: ann}"));
    assert_eq!((target.labels(), target.managers()), (yaml("{team: red, tier: gold}"), vec![]));

    t.rule_named("$ID-heir", t.copy_spec("{}")).wait_synced();
    assert!(target.record("$ID-heir").is_some());
    source.label("{team: blue, tier: null}");
    target.wait_labels("{team: blue}");
    revisions.assert_label_stayed("team");
}

#[test]
fn an_orphaned_key_with_another_value_is_someone_elses() {
    let t = Test::shared();
    let (_, target) = t.pair("{}", "{theirs: a}");
    let _operator = t.operator();
    let rule = t.set_rule("$ID-old", "{team: red}", "{deletionPolicy: Orphan}");
    rule.wait_synced();
    rule.delete();
    rule.wait_gone();

    t.set_rule("$ID-new", "{team: blue}", "{}").wait_reason("Conflict");

    assert_eq!(target.labels(), yaml("{theirs: a, team: red}"));
}

#[test]
fn even_force_changes_no_label_that_it_did_not_add_to_a_controlled_pod_or_replica_set() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {app: other, team: red}, annotations: {note: ours}}");
    let owner = t.app("Deployment", "{name: web}");
    let metadata = |name, owners| json!({"name": name, "labels": {"app": "web"}, "annotations": {"note": "theirs"}, "ownerReferences": owners});
    let controlled =
        [t.pod(metadata("web", owner.as_controller())), t.app("ReplicaSet", metadata("web", owner.as_controller()))];
    let free = t.pod(metadata("free", json!([])));
    let _operator = t.operator();
    let rule = t.copy_rule(
        "{conflictPolicy: Force, targets: [
          {apiVersion: v1, kind: Pod, namespace: $ID}, {apiVersion: apps/v1, kind: ReplicaSet, namespace: $ID}]}",
    );

    assert_eq!(column(&rule.wait_reason("Conflict")["problems"], "/key"), ["app", "app"]);
    assert_eq!(free.labels(), yaml("{app: other, team: red}"));
    source.label("{team: blue}");
    for object in controlled {
        object.wait_labels("{app: web, team: blue}");
        assert_eq!(object.annotations(), yaml("{note: ours}"));
    }
}
