//! Several sources for one target, and `defaults` for want of one.

use serde_json::json;

use crate::support::{Test, column};

const SELECTED: &str = "{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {role: source}}}";

#[test]
fn only_a_key_on_which_the_sources_disagree_is_ambiguous_and_it_keeps_its_value() {
    let t = Test::shared();
    let first = t.config_map("{name: a, labels: {role: source, team: red, zone: a}}");
    let target = t.config_map("{name: target}");
    let labels = "{include: [team, zone, tier], compute: {count: 'size(sources)', last: 'sources.map(s, s.metadata.name).last()'}}";
    let rule = t.copy_rule(format!("{{source: {SELECTED}, match: {{by: All}}, labels: {labels}}}"));
    let _operator = t.operator();
    target.wait_labels("{team: red, zone: a, count: '1', last: a}");

    t.config_map("{name: b, labels: {role: source, team: blue, zone: a, tier: gold}}");
    target.wait_labels("{team: red, zone: a, tier: gold, count: '2', last: b}");
    assert_eq!(column(&rule.wait_reason("AmbiguousSource")["problems"], "/key"), ["team"]);
    first.delete();
    target.wait_labels("{team: blue, zone: a, tier: gold, count: '1', last: b}");
    rule.wait_synced();
}

#[test]
fn a_default_fills_in_for_a_missing_source_but_not_for_an_unknown_or_ambiguous_one() {
    let t = Test::shared();
    let target = t.config_map("{name: target, labels: {id: '1'}}");
    let source = |name: &str| {
        t.bare("$ID.example.com/v1", "Gadget", json!({"name": name, "labels": {"id": "1", "team": "red"}}))
    };
    let rule = t.copy_rule(
        "source: {apiVersion: $ID.example.com/v1, kind: Gadget}
match: {by: Fields, fields: [{source: metadata.labels.id, target: metadata.labels.id}]}
labels: {include: [team], defaults: {team: nobody}}
missingSourcePolicy: Ignore",
    );
    let mut operator = t.operator();
    rule.wait_reason("KindNotFound");
    operator.kill();
    t.crd("$ID.example.com", "Gadget", "Namespaced", "{}");
    let (first, second) = (source("a"), source("b"));
    operator.restart();
    rule.wait_reason("AmbiguousSource");
    assert_eq!(target.labels(), json!({"id": "1"}));

    first.delete();
    target.wait_labels("{id: '1', team: red}");
    let revisions = target.watch();
    second.delete();
    target.wait_labels("{id: '1', team: nobody}");
    revisions.assert_label_stayed("team");
}

#[test]
fn from_reads_lists_of_three_shapes() {
    let t = Test::shared();
    t.crd("$ID.example.com", "Gadget", "Namespaced", "{}");
    let spec =
        "{tags: [{key: a, value: '1'}, {operator: Exists}], env: [{name: b}, {name: x, valueFrom: {}}], args: [c=3]}";
    t.create(format!("{{apiVersion: $ID.example.com/v1, kind: Gadget, metadata: {{name: source}}, spec: {spec}}}"));
    let target = t.config_map("{name: target}");
    for list in ["tags", "env", "args"] {
        let source = "{apiVersion: $ID.example.com/v1, kind: Gadget, name: source}";
        let changes = format!("{{source: {source}, labels: {{from: spec.{list}, include: ['*']}}}}");
        t.rule_named(&format!("$ID-{list}"), t.copy_spec(changes));
    }
    let _operator = t.operator();
    target.wait_labels("{a: '1', b: '', c: '3'}");
}
