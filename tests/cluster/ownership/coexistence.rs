//! kubectl and Helm go on managing a target, and nobody loses a key.

use std::fs;

use crate::support::{Test, assert_mentions, run, yaml};

fn manifest(labels: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: target\n  labels: {labels}\n  annotations: {labels}\n\
         data: {{setting: a}}\n"
    )
}

/// `deploy` makes the target from a manifest, or updates it, and must succeed. Returns whether `team` ever left.
fn lives_beside(deploy: impl Fn(&Test, &str)) -> bool {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red, same: a}, annotations: {team: red, same: a}}");
    deploy(&t, &manifest("{same: a, theirs: a, dropped: a}"));
    let target = t.object("v1", "ConfigMap", "target");
    let expect = |entries: &str| {
        target.wait(entries, |object| {
            ["labels", "annotations"].iter().all(|map| {
                let mut found = object["metadata"][map].as_object().cloned().unwrap_or_default();
                found.retain(|key, _| !key.contains('/'));
                yaml(entries).as_object() == Some(&found)
            })
        })
    };
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    expect("{team: red, same: a, theirs: a, dropped: a}");
    let revisions = target.watch();

    deploy(&t, &manifest("{same: a, theirs: b}"));
    expect("{team: red, same: a, theirs: b}");
    source.merge("{metadata: {labels: {team: blue}, annotations: {team: blue}}}");
    expect("{team: blue, same: a, theirs: b}");

    // A key that both had with one value was left theirs, so they can change it.
    deploy(&t, &manifest("{same: b, theirs: b}"));
    rule.wait_reason("Conflict");
    expect("{team: blue, same: b, theirs: b}");
    let has_blinked = revisions.all().iter().any(|revision| revision["metadata"]["labels"]["team"].is_null());

    rule.delete_with_keys();
    target.wait_released();
    expect("{same: b, theirs: b}");
    deploy(&t, &manifest("{theirs: c}"));
    assert_eq!(expect("{theirs: c}")["data"], yaml("{setting: a}"));
    has_blinked
}

fn helm_upgrade(helm: &str, t: &Test, manifest: &str) {
    let chart = tempfile::tempdir().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
    fs::write(chart.path().join("templates/target.yaml"), manifest).unwrap();
    run(t.command(helm).args(["upgrade", "--install", "app"]).arg(chart.path()), "").success();
}

#[test]
fn it_lives_beside_client_side_apply() {
    assert!(!lives_beside(|t, manifest| drop(t.kubectl_with_input("apply -f -", manifest).success())));
}

#[test]
fn it_lives_beside_server_side_apply() {
    assert!(!lives_beside(|t, manifest| drop(t.kubectl_with_input("apply --server-side -f -", manifest).success())));
}

#[test]
fn it_repairs_what_kubectl_replace_wipes() {
    assert!(lives_beside(|t, manifest| {
        let verb = if t.object("v1", "ConfigMap", "target").exists() { "replace" } else { "create" };
        t.kubectl_with_input(&format!("{verb} -f -"), manifest).success();
    }));
}

#[test]
fn it_lives_beside_helm_4() {
    assert!(!lives_beside(|t, manifest| helm_upgrade("helm", t, manifest)));
}

#[test]
fn it_lives_beside_helm_3() {
    assert!(!lives_beside(|t, manifest| helm_upgrade("helm3", t, manifest)));
}

#[test]
fn server_side_apply_of_another_value_for_a_held_key_is_told_which_rule_holds_it() {
    let t = Test::shared();
    t.pair("{team: red}", "{}");
    let _operator = t.operator();
    t.copy_rule("{}").wait_synced();

    let refusal = t.kubectl_with_input("apply --server-side -f -", &manifest("{team: blue}")).failure();

    assert_mentions(refusal, &[&t.expand("metasync/$ID"), ".metadata.labels.team"]);
}
