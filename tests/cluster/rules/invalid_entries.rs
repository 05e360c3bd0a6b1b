//! An entry that cannot be written is reported by its key, and costs no other entry anything.

use serde_json::json;

use crate::support::{Test, column, yaml};

#[test]
fn one_invalid_value_is_reported_by_key_while_the_others_sync_until_it_is_mended() {
    let t = Test::shared();
    let (source, target) = t.pair("{}", "{}");
    source.annotate("{team: crimson, owner: Annabel Lee}");
    let operator = t.operator();
    let audit = t.audit();
    let rule = t.copy_rule("{labels: {from: metadata.annotations, include: ['*']}, annotations: null}");

    let status = rule.wait_reason("InvalidEntry");
    assert_eq!(column(&status["problems"], "/key"), ["owner"]);
    assert_eq!(column(&status["problems"], "/path"), ["metadata.labels"]);
    assert_eq!(rule.condition("Ready")["status"], "False");
    assert_eq!(target.labels(), yaml("{team: crimson}"));
    rule.assert_keeps_secret(&operator, &["Annabel", "crimson"]);

    source.annotate("{owner: annabel}");
    rule.wait_synced();
    assert_eq!(target.labels(), yaml("{team: crimson, owner: annabel}"));
    assert!(audit.writes_to("configmaps").iter().all(|write| write.code == 200));
}

#[test]
fn the_target_keeps_its_earlier_value_of_a_key_that_has_become_invalid() {
    let t = Test::shared();
    let (source, target) = t.pair("{}", "{}");
    source.annotate("{team: red, owner: ann}");
    let mut operator = t.operator();
    let rule = t.copy_rule("{labels: {from: metadata.annotations, include: ['*']}, annotations: null}");
    rule.wait_synced();

    source.annotate(json!({"team": "blue", "owner": "x".repeat(64)}));
    rule.wait_reason("InvalidEntry");
    target.wait_labels("{team: blue, owner: ann}");
    operator.restart();
    source.annotate("{team: green}");
    target.wait_labels("{team: green, owner: ann}");

    source.annotate("{owner: null}");
    target.wait_labels("{team: green}");
    rule.wait_synced();
}

#[test]
fn bad_keys_nested_values_and_colliding_names_are_each_reported() {
    let t = Test::shared();
    t.crd("$ID.example.com", "Widget", "Namespaced", "{}");
    let source = t.create(
        "{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: source}, spec: {tags: {
          good: a, has space: b, a/b/c: c, map: {a: b}, list: [a], old-name: d, name: e}}}",
    );
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let mapping = yaml("{from: spec.tags, include: ['*'], rename: [{from: 'old-*', to: '*'}], setFrom: {whole: spec}}");
    let rule = t.copy_rule(json!({"source": source.reference(), "labels": mapping, "annotations": mapping}));

    let status = rule.wait_reason("InvalidEntry");

    assert_eq!(column(&status["problems"], "/key"), ["a/b/c", "has space", "list", "map", "name", "whole"].repeat(2));
    assert_eq!((target.labels(), target.annotations()), (yaml("{good: a}"), yaml("{good: a}")));
}

#[test]
fn an_annotation_that_would_pass_the_size_limit_is_reported_until_there_is_room() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    source.annotate(json!({"small": "a", "large": "x".repeat(150_000)}));
    target.annotate(json!({"theirs": "y".repeat(150_000)}));
    let _operator = t.operator();
    let rule = t.copy_rule("{}");

    assert_eq!(column(&rule.wait_reason("InvalidEntry")["problems"], "/key"), ["large"]);
    assert_eq!((target.labels(), &target.annotations()["small"]), (yaml("{team: red}"), &json!("a")));

    target.annotate("{theirs: null}");
    rule.wait_synced();
    assert!(target.annotations() == source.annotations());
}

#[test]
fn a_label_that_would_make_the_target_stop_matching_is_not_written() {
    let t = Test::shared();
    let (_, target) = t.pair("{stage: done, skip: 'yes', team: red}", "{stage: new}");
    let _operator = t.operator();
    let rule = t.copy_rule(
        "{conflictPolicy: Force, targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID,
          selector: {matchLabels: {stage: new}, matchExpressions: [{key: skip, operator: DoesNotExist}]}}]}",
    );

    assert_eq!(column(&rule.wait_reason("InvalidEntry")["problems"], "/key"), ["skip", "stage"]);
    assert_eq!(target.labels(), yaml("{stage: new, team: red}"));
}

#[test]
fn a_label_that_would_pair_the_target_with_another_source_is_not_written() {
    let t = Test::shared();
    t.bare("v1", "Secret", "{name: a, labels: {parent: b, team: red}}");
    let target = t.config_map("{name: target, labels: {parent: a}}");
    let _operator = t.operator();
    let rule = t.copy_rule(
        "{conflictPolicy: Force, source: {apiVersion: v1, kind: Secret},
          match: {by: Fields, fields: [{source: metadata.name, target: metadata.labels.parent}]}}",
    );

    assert_eq!(column(&rule.wait_reason("InvalidEntry")["problems"], "/key"), ["parent"]);
    assert_eq!(target.labels(), yaml("{parent: a, team: red}"));
}
