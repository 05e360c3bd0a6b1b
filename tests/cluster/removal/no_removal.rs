//! What looks like a cause of removal, and is none.

use serde_json::json;

use crate::support::{Object, PlaneOptions, Test, assert_mentions, yaml};

const CONFIG_MAPS: &str = r#"[{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, patch]}]"#;

#[test]
fn a_source_that_cannot_be_listed_at_start_up_removes_nothing() {
    let t = Test::shared();
    let source = t.bare("v1", "Secret", "{name: source, labels: {team: red}}");
    let target = t.config_map("{name: target}");
    let mut operator = t.operator();
    let rule = t.copy_rule(json!({"source": source.reference()}));
    rule.wait_synced();
    operator.kill();
    let account = t.account("limited");
    account.grant_operator_basics();
    account.grant_in("$ID", CONFIG_MAPS);
    let revisions = target.watch();

    let _operator = t.operator_as(&account, &[]);
    rule.wait_reason("Forbidden");
    account.grant_in("$ID", r#"[{apiGroups: [""], resources: [secrets], verbs: [list, watch]}]"#);

    rule.wait_synced();
    revisions.assert_none();
}

#[test]
fn a_source_on_a_later_page_of_the_list_is_not_taken_for_missing() {
    let t = Test::shared();
    for n in 0..120 {
        t.bare("v1", "Secret", format!("{{name: filler-{n}}}"));
    }
    t.bare("v1", "Secret", "{name: target, labels: {team: red}}");
    let target = t.config_map("{name: target}");
    let mut operator = t.operator();
    let rule = t.copy_rule("{source: {apiVersion: v1, kind: Secret, namespace: $ID}, match: {by: Name}}");
    rule.wait_synced();
    let (audit, revisions) = (t.audit(), target.watch());

    operator.restart();
    rule.pass_again("Synced");

    assert!(audit.requests().iter().any(|request| request.resource == "secrets" && request.uri.contains("continue=")));
    revisions.assert_none();
}

#[test]
fn a_source_kind_that_is_no_longer_served_removes_nothing() {
    let t = Test::shared();
    let install = || t.crd("$ID.example.com", "Widget", "Namespaced", "{}");
    let crd = install();
    let source = t.bare("$ID.example.com/v1", "Widget", "{name: source, labels: {team: red}}");
    let target = t.config_map("{name: target}");
    let mut operator = t.operator();
    let rule = t.copy_rule(json!({"source": source.reference(), "missingSourcePolicy": "Ignore"}));
    rule.wait_synced();
    let revisions = target.watch();

    // The watch shows this as a plain deletion of the source.
    crd.delete();
    rule.wait_reason("KindNotFound");
    operator.restart();
    rule.pass_again("KindNotFound");
    revisions.assert_none();

    crd.wait_gone();
    install();
    rule.wait_synced();
    target.wait_labels("{}");
}

#[test]
fn a_change_of_only_the_api_version_removes_nothing() {
    let t = Test::shared();
    let crd = t.crd("$ID.example.com", "Widget", "Namespaced", "{}");
    crd.update(|crd| {
        let mut second = crd["spec"]["versions"][0].clone();
        (second["name"], second["storage"]) = (json!("v2"), json!(false));
        crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    });
    let source = t.bare("$ID.example.com/v1", "Widget", "{name: source, labels: {team: red}}");
    let target = t.bare("$ID.example.com/v1", "Widget", "{name: target}");
    let _operator = t.operator();
    let rule = t.copy_rule(json!({"source": source.reference(), "targets": [target.reference()]}));
    rule.wait_synced();
    let [source, target] = ["source", "target"].map(|name| t.object("$ID.example.com/v2", "Widget", name));
    let revisions = target.watch();

    rule.merge(json!({"spec": {"source": source.reference(), "targets": [target.reference()]}}));
    rule.wait_synced();
    revisions.assert_none();

    source.label("{team: null, tier: gold}");
    target.wait_labels("{tier: gold}");
    rule.delete_with_keys();
    target.wait_labels("{}");
    target.wait_released();
}

#[test]
fn a_key_that_another_manager_also_applies_stays() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: gold}", "{}");
    let _operator = t.operator();
    t.copy_rule("{}").wait_synced();
    target.by("gitops").try_apply("{metadata: {labels: {team: red}}}").unwrap();

    source.merge("{metadata: {labels: null}}");

    target.wait_released();
    assert_eq!(target.labels(), yaml("{team: red}"));
    target.wait_label_managers("team", &["gitops"]);
}

fn assert_just_goes(t: &Test, deletion: impl FnOnce(&Object)) {
    let (_, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    let revisions = target.watch();

    deletion(&rule);

    rule.wait_gone();
    revisions.assert_none();
}

#[test]
fn deleting_a_suspended_rule_removes_nothing() {
    assert_just_goes(&Test::shared(), |rule| {
        rule.merge("{spec: {suspend: true}}");
        rule.delete();
    });
}

#[test]
fn deleting_a_dry_run_removes_nothing() {
    assert_just_goes(&Test::shared(), |rule| {
        rule.merge("{spec: {dryRun: true}}");
        rule.delete();
    });
}

#[test]
fn deleting_the_crd_of_the_rules_removes_nothing() {
    let t = Test::private(PlaneOptions::default());
    assert_just_goes(&t, |_| {
        t.kubectl("delete crd clustersyncrules.metasync.dev --timeout=90s").success();
    });
}

#[test]
fn a_deletion_that_cannot_finish_says_why_and_orphan_lets_it_go() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let mut operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    operator.kill();
    let account = t.account("reader");
    account.grant_operator_basics();
    account.grant_in("$ID", CONFIG_MAPS.replace(", patch", ""));
    let _operator = t.operator_as(&account, &[]);

    rule.delete_with_keys();
    rule.wait_reason("Forbidden");
    assert_mentions(rule.ready_message(), &["patch", "configmaps", "Orphan"]);
    rule.merge("{spec: {deletionPolicy: Orphan}}");

    rule.wait_gone();
    assert_eq!(target.labels(), yaml("{team: red}"));
}

#[test]
fn a_held_key_that_becomes_a_system_key_is_orphaned() {
    let t = Test::shared();
    let (source, target) = t.pair("{corp.example/zone: a, team: red}", "{}");
    let mut operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    operator.kill();
    let revisions = target.watch();

    let _operator = t.operator_with(&["--system-domain", "corp.example"]);
    rule.wait_at("/status/skippedKeys", "[corp.example/zone]");
    source.label("{team: blue, corp.example/zone: b}");
    target.wait_labels("{corp.example/zone: a, team: blue}");
    rule.delete_with_keys();

    target.wait_released();
    assert_eq!(target.labels(), yaml("{corp.example/zone: a}"));
    revisions.assert_label_stayed("corp.example/zone");
}
