//! Kinds and permissions that come and go while the operator runs.

use serde_json::json;

use crate::support::{Account, Test, assert_mentions, eventually, yaml};

fn rights(resource: &str, verbs: &str) -> String {
    format!("[{{apiGroups: [''], resources: [{resource}], verbs: [{verbs}]}}]")
}

fn limited_account(t: &Test) -> Account {
    let account = t.account("limited");
    account.grant_operator_basics();
    account
}

#[test]
fn a_target_kind_that_comes_goes_and_returns_never_stops_the_other_targets() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let widgets = yaml("{apiVersion: $ID.example.com/v1, kind: Widget}");
    let rule = t.copy_rule(json!({"targets": [widgets, target.reference()]}));

    for labels in ["{team: blue}", "{team: green}"] {
        rule.wait_reason("KindNotFound");
        assert_mentions(rule.ready_message(), &["Widget"]);
        source.label(labels);
        target.wait_labels(labels);

        let crd = t.crd("$ID.example.com", "Widget", "Namespaced", "{}");
        t.bare("$ID.example.com/v1", "Widget", "{name: a}").wait_labels(labels);
        rule.wait_synced();
        crd.delete();
        crd.wait_gone();
    }

    rule.delete_with_keys();
    rule.wait_gone();
    assert_eq!(target.labels(), json!({}));
}

#[test]
fn a_source_kind_that_is_installed_later_is_picked_up() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let rule = t.copy_rule("{source: {apiVersion: $ID.example.com/v1, kind: Widget, name: source}}");
    rule.wait_reason("KindNotFound");

    t.crd("$ID.example.com", "Widget", "Cluster", "{}");
    t.bare("$ID.example.com/v1", "Widget", "{name: source, labels: {team: red}}");

    target.wait_labels("{team: red}");
    rule.wait_synced();
}

#[test]
fn forbidden_names_each_missing_verb_and_a_role_in_the_namespace_is_enough() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let account = limited_account(&t);
    let _operator = t.operator_as(&account, &[]);
    let rule = t.copy_rule("{}");

    for verb in ["list", "watch", "patch"] {
        eventually(&format!("a message about {verb}"), || rule.ready_message().contains(&format!("cannot {verb} ")));
        rule.wait_reason("Forbidden");
        assert_mentions(rule.ready_message(), &["configmaps", "rbac."]);
        account.grant_in("$ID", rights("configmaps", verb));
    }

    rule.wait_synced();
    assert_eq!(target.labels(), yaml("{team: red}"));
}

#[test]
fn a_revoked_right_to_read_the_source_is_reported_removes_nothing_and_can_be_granted_again() {
    let t = Test::shared();
    let source = t.bare("v1", "Secret", "{name: source, labels: {team: red}}");
    let target = t.config_map("{name: target}");
    let account = limited_account(&t);
    account.grant_in("$ID", rights("configmaps", "list, watch, patch"));
    let grant = || account.grant_in("$ID", rights("secrets", "list, watch"));
    let binding = grant();
    let _operator = t.operator_as(&account, &[]);
    let rule = t.copy_rule(json!({"source": source.reference()}));
    rule.wait_synced();
    let revisions = target.watch();

    binding.delete();
    rule.wait_reason("Forbidden");
    source.label("{team: null, tier: gold}");
    rule.pass_again("Forbidden");
    revisions.assert_none();

    grant();
    target.wait_labels("{tier: gold}");
    rule.wait_synced();
}

#[test]
fn a_forbidden_kind_does_not_stop_the_other_targets_or_the_rules_deletion() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let account = limited_account(&t);
    account.grant_in("$ID", rights("configmaps", "list, watch, patch"));
    let _operator = t.operator_as(&account, &[]);
    let secrets = yaml("{apiVersion: v1, kind: Secret, namespace: $ID}");
    let rule = t.copy_rule(json!({"targets": [secrets, target.reference()]}));

    rule.wait_reason("Forbidden");
    target.wait_labels("{team: red}");

    rule.delete_with_keys();
    rule.wait_gone();
    assert_eq!(target.labels(), json!({}));
}
