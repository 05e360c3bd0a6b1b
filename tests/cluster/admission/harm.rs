//! The webhook makes nothing worse than it would be without it.

use serde_json::json;

use crate::support::{Admitting, PlaneOptions, Test, yaml};

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

#[test]
fn a_value_that_the_server_refuses_does_not_get_other_peoples_writes_refused() {
    let t = Admitting::on(Test::private(PlaneOptions::default()));
    let source = t.config_map(format!("{{name: source, labels: {{team: red}}, annotations: {{{COST}: high}}}}"));
    let _replica = t.replica(&[]);
    let targets = "[{$W}, {apiVersion: v1, kind: Pod, namespace: $ID}]";
    let rule = t.guard("copy", &format!("{{targets: {targets}, annotations: {{include: [{COST}]}}}}"));
    t.wait_admitted(&rule, "{}");

    let pod = t.pod("{name: a}");
    assert_eq!((pod.labels(), pod.annotations()), (json!({"team": "red"}), json!({})));
    rule.wait_reason("WriteFailed");
    pod.label("{own: a, team: null}");
    assert_eq!(pod.labels(), json!({"team": "red", "own": "a"}));
    source.annotate(json!({COST: "5"}));
    pod.wait_annotations(json!({COST: "5"}));
    assert_eq!(t.pod("{name: b}").annotations(), json!({COST: "5"}));
}

#[test]
fn losing_the_pairing_label_does_not_bring_in_a_default_before_the_delay() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {env: prod}}");
    let _replica = t.replica(&[]);
    let rule = t.guard(
        "copy",
        "source: {apiVersion: v1, kind: ConfigMap}
match: {by: Fields, fields: [{source: metadata.name, target: metadata.labels.from}]}
labels: {include: [env], defaults: {env: unknown}}
missingSourcePolicy: Ignore
removalDelay: 1h",
    );
    t.wait_admitted(&rule, "{}");
    let widget = t.widget("{name: a, labels: {from: source}}");
    let revisions = widget.watch();
    widget.label("{from: null}");
    rule.wait_at("/status/pendingTotals/remove", 1);
    widget.label("{from: source}");
    rule.wait_no_hold();
    assert!(revisions.all().iter().all(|revision| revision["metadata"]["labels"]["env"] == "prod"));

    rule.merge("{spec: {removalDelay: 1s}}");
    widget.label("{from: null}");
    widget.wait_labels("{env: unknown}");
}

#[test]
fn an_edit_of_a_field_beside_a_label_is_still_repaired_under_a_limit() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    let _replica = t.replica(&[]);
    let rule = t.guard("copy", "{fields: [{to: spec.tags, include: [team]}], limits: {changes: 0}}");
    t.wait_admitted(&rule, "{}");
    let widget = t.widget("{name: a}");
    widget.wait_at("/spec/tags/team", "red");

    widget.merge("{metadata: {labels: {own: a}}, spec: {tags: {team: bad}}}");

    widget.wait_at("/spec/tags/team", "red");
}

#[test]
fn a_wipe_through_a_status_does_not_make_someone_elses_key_the_rules() {
    let t = Admitting::on(Test::private(PlaneOptions::default()));
    t.config_map("{name: source, labels: {team: red}}");
    let targets = [t.app("Deployment", "{name: a, labels: {team: red}}"), t.pod("{name: a, labels: {team: red}}")];
    let _replica = t.replica(&[]);
    let rule =
        t.guard("copy", "{targets: [{$W}, {apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: Pod}]}");
    t.wait_admitted(&rule, "{}");

    for target in &targets {
        let (url, wipe) = (format!("{}/status", target.url()), yaml("{metadata: {labels: null}}"));
        let stored = t.request("PATCH", &url, "application/merge-patch+json", &wipe).unwrap();
        assert_eq!(stored["metadata"]["labels"]["team"], "red");
    }
    rule.pass_again("Synced");
    rule.delete();
    rule.wait_gone();
    assert_eq!(targets.map(|target| target.labels()), [json!({"team": "red"}), json!({"team": "red"})]);
}
