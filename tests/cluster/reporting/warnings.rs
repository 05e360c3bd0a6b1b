//! Patterns and paths that give nothing on any source.

use serde_json::{Value, json};

use crate::support::{Groups, Object, assert_mentions, column, yaml};

const TYPOS: &str = "{labels: {include: [taem, tier, 'cost/*'], setFrom: {origin: metdata.name, name: metadata.name}}}";

/// Whether there is one warning for each of `names`, and no other.
fn names_just(warnings: &Value, names: &[&str]) -> bool {
    let warnings = column(warnings, "");
    warnings.len() == names.len() && names.iter().all(|name| warnings.iter().any(|warning| warning.contains(name)))
}

#[track_caller]
fn wait_warnings(rule: &Object, names: &[&str]) {
    rule.wait(&format!("warnings of {names:?}"), |rule| names_just(&rule["status"]["warnings"], names));
}

#[test]
fn a_warning_lasts_while_no_source_gives_anything_and_leaves_the_rule_ready() {
    let t = Groups::of(&[1, 1]);
    let _operator = t.operator();
    let rule = t.synced_rule(TYPOS);
    wait_warnings(&rule, &["taem", "cost/*", "metdata.name"]);
    assert_eq!(rule.condition("Ready")["status"], "True");

    t.sources[1].label("{cost/centre: a}");
    wait_warnings(&rule, &["taem", "metdata.name"]);
    t.sources[1].label("{cost/centre: null}");
    wait_warnings(&rule, &["taem", "cost/*", "metdata.name"]);

    t.synced_rule("{limits: {removals: unlimited}}");
    wait_warnings(&rule, &[]);
}

#[test]
fn a_mistyped_path_of_a_map_is_named() {
    let t = Groups::of(&[1]);
    let _operator = t.operator();

    let rule = t.synced_rule("{fields: [{to: spec.tags, from: metdata.labels, include: [team]}]}");

    rule.wait("a warning", |rule| rule["status"]["warnings"].to_string().contains("metdata.labels"));
}

#[test]
fn a_mistyped_path_for_pairing_is_named() {
    let t = Groups::of(&[1]);
    let _operator = t.operator();

    let rule = t.rule(t.spec("{match: {by: Fields, fields: [{source: metdata.name, target: spec.source}]}}"));

    assert_mentions(&rule.wait_reason("NoSources")["warnings"], &["metdata.name"]);
}

#[test]
fn there_are_at_most_twenty_and_none_without_any_source() {
    let t = Groups::of(&[1]);
    let _operator = t.operator();
    let include: Vec<_> = (0..25).map(|number| format!("absent-{number}")).collect();
    let source = yaml("{apiVersion: v1, kind: ConfigMap, namespace: $ID, name: late}");
    let mut spec = t.spec(&json!({"source": source, "labels": {"include": include}}).to_string());
    spec.as_object_mut().unwrap().remove("match");
    let rule = t.rule(spec);
    assert_eq!(rule.wait_reason("NoSources")["warnings"], Value::Null);

    t.create_source("late");

    rule.wait("twenty warnings", |rule| column(&rule["status"]["warnings"], "").len() == 20);
}

#[test]
fn plan_prints_them() {
    let t = Groups::of(&[1]);
    let names = ["taem", "cost/*", "metdata.name"];

    assert_mentions(t.plan(&t.rule_file(TYPOS), "").findings(), &names);
    let plan = yaml(t.plan(&t.rule_file(TYPOS), "-o json").findings());
    assert!(names_just(&plan["rules"][0]["warnings"], &names), "{plan:#}");
}
