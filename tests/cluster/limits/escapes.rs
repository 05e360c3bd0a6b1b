//! Ways in which a loss might get past a limit, or be counted though it is none.

use serde_json::json;

use crate::support::{Groups, Test, eventually};

#[test]
fn what_a_typo_adds_never_raises_a_percentage() {
    let t = Groups::of(&[4]);
    t.many(4..44, |_| "{labels: {app: other}, spec: {source: s0}}".to_owned());
    let mut operator = t.operator();
    let rule = t.synced_rule("{}");
    let mistype = || rule.merge(json!({"spec": {"targets": t.targets("other"), "limits": {"removals": "25%"}}}));

    // The limit comes with the typo. Then the rule is edited again, and then while the operator is down.
    mistype();
    t.wait_count("team", 44);
    rule.wait_hold(4, 0);
    rule.merge("{spec: {priority: 1}}");
    rule.wait_hold(4, 0);
    operator.kill();
    rule.merge("{spec: {priority: 2}}");
    operator.restart();
    rule.wait_hold(4, 0);
    assert_eq!((t.count("team"), rule.at("/status/limitBase")), (44, json!(4)));
}

#[test]
fn a_shared_key_stays_and_keeps_its_value_until_every_limit_allows_the_loss() {
    let t = Groups::of(&[6]);
    let _operator = t.operator();
    let limited = t.synced_rule("{limits: {removals: 0, changes: 0}}");
    let [free, generous] = [("free", "{}"), ("generous", "{limits: {removals: 50, changes: 50}}")]
        .map(|(name, changes)| t.rule_named(&format!("$ID-{name}"), t.spec(changes)));
    for rule in [&free, &generous] {
        rule.wait_no_hold();
    }

    t.sources[0].label("{team: blue}");
    let hold = limited.wait_hold(0, 6);
    for rule in [&free, &generous] {
        rule.wait_at("/status/pendingTotals/change", 6);
    }
    assert_eq!(t.count("team=crimson"), 6);
    limited.approve(&hold);
    t.wait_count("team=blue", 6);
    t.named("n0").wait_label_managers("team", &["metasync/$ID", "metasync/$ID-free", "metasync/$ID-generous"]);
    limited.wait_no_hold();

    t.sources[0].label("{team: null}");
    let hold = limited.wait_hold(6, 0);
    for number in 0..6 {
        t.named(&format!("n{number}")).wait_label_managers("team", &["metasync/$ID"]);
    }
    limited.approve(&hold);
    t.wait_count("team", 0);
}

#[test]
fn an_approval_covers_no_value_that_came_while_the_operator_was_down() {
    let t = Groups::of(&[5]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{limits: {changes: 2}}");
    t.sources[0].label("{team: good}");
    let approved = rule.wait_hold(0, 5);
    operator.kill();
    rule.approve(&approved);
    t.sources[0].label("{team: wrong}");
    operator.restart();

    eventually("a new hold", || rule.wait_hold(0, 5) != approved);
    assert_eq!(t.count("team=crimson"), 5);
}

#[test]
fn an_approval_is_spent_though_a_kind_cannot_be_read() {
    let t = Groups::of(&[5]);
    t.crd("$ID.example.org", "Gadget", "Namespaced", "{}");
    let mut operator = t.operator();
    let mut targets = t.targets("bulk");
    targets.as_array_mut().unwrap().push(json!({"apiVersion": "$ID.example.org/v1", "kind": "Gadget"}));
    let rule = t.synced_rule(&json!({"targets": targets, "limits": {"removals": 2}}).to_string());
    t.sources[0].label("{team: null}");
    let approved = rule.wait_hold(5, 0);
    operator.kill();
    rule.approve(&approved);
    t.sources[0].label(Groups::LABELS);
    let definition = t.object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "gadgets.$ID.example.org");
    definition.delete();
    definition.wait_gone();
    operator.restart();
    rule.wait_reason("KindNotFound");
    t.let_a_target_pass(&rule);

    t.sources[0].label("{team: null}");
    rule.wait("a new hold or a removal", |rule| rule["status"]["hold"]["id"] != *approved || t.count("team") < 5);
    assert_eq!(t.count("team"), 5);
}

#[test]
fn a_dry_run_in_between_does_not_start_the_count_again() {
    let t = Groups::of(&[1, 1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 1}}");
    t.sources[0].label("{team: null}");
    t.wait_count("team", 1);
    rule.merge("{spec: {dryRun: true}}");
    rule.wait_reason("DryRun");
    rule.merge("{spec: {dryRun: false}}");
    rule.wait_synced();
    t.sources[1].label("{team: null}");
    rule.wait_hold(1, 0);
}

#[test]
fn a_pods_first_value_from_a_source_is_no_change_though_it_replaces_a_default() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let rule = t.copy_rule(
        "source: {apiVersion: v1, kind: ConfigMap}
targets: [{apiVersion: v1, kind: Pod, namespace: $ID}]
match: {by: Fields, fields: [{source: metadata.name, target: metadata.annotations.from}]}
labels: {include: [team], defaults: {team: none}}
limits: {changes: 0}",
    );
    let _operator = t.operator();
    let pod = t.pod("{name: a}");
    pod.wait_labels("{team: none}");
    pod.annotate("{from: source}");
    pod.wait_labels("{team: red}");
    source.label("{team: blue}");
    rule.wait_hold(0, 1);
}

#[test]
fn one_approval_of_a_rollout_is_not_spent_on_half_a_change() {
    let t = Test::shared();
    let (source, target) = (t.config_map("{name: source, labels: {team: red}}"), t.app("Deployment", "{name: web}"));
    let (once, template) = ("{metasync.dev/allow-rollout: once}", "/spec/template/metadata/labels");
    let rule = t.copy_rule(json!({
        "targets": [target.reference()],
        "labels": null,
        "fields": [{"to": "spec.template.metadata.labels", "include": ["*"]}],
        "limits": {"changes": 0},
    }));
    let _operator = t.operator();
    target.annotate(once);
    target.wait_at(template, "{app: web, team: red}");
    source.label("{team: blue, added: a}");
    rule.wait_problem("AwaitingApproval");
    target.annotate(once);

    let hold = rule.wait_hold(0, 1);
    assert_eq!(target.at(template), json!({"app": "web", "team": "red"}));
    rule.approve(&hold);
    target.wait_at(template, "{app: web, team: blue, added: a}");
}

#[test]
fn with_a_limit_that_is_lowered_to_zero_a_target_that_has_been_counted_waits_too() {
    let t = Groups::of(&[1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 1}}");
    t.sources[0].label("{team: null}");
    t.wait_count("team", 0);
    t.synced_rule("{limits: {removals: 0}}");

    t.sources[0].label("{tier: null}");

    rule.wait_hold(1, 0);
    assert_eq!(t.count("tier"), 1);
}
