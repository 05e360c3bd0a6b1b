//! Rules in the chart's values, from the install that also brings their CRD. No pod runs here, so the
//! operator runs beside the cluster under the chart's account; `make e2e` covers the hooks that are Jobs.

use serde_json::{Map, Value, json};

use crate::support::{Output, PlaneOptions, Test, chart::documents, run};

/// Installs or upgrades, with one rule for each name that sets the label of that name. Each removes its label
/// when it is deleted, but for the rule `plain`, which has the default policy.
fn upgrade(t: &Test, helm: &str, rules: &[(&str, &str)]) -> Output {
    let targets = t.parse("[{apiVersion: v1, kind: ConfigMap, namespace: $ID, name: target}]");
    // With a delay, a dropped rule is still cleaning up when Helm goes on.
    let spec = |labels| json!({"targets": targets, "removalDelay": "2s", "labels": labels});
    let rule = |name: &str, value: &str| {
        let mut spec = spec(json!({"set": {name: value}}));
        if name != "plain" {
            spec["deletionPolicy"] = json!("Remove");
        }
        json!({"spec": spec})
    };
    let rules: Map<String, Value> = rules.iter().map(|(name, value)| ((*name).to_owned(), rule(name, value))).collect();
    let arguments = ["upgrade", "--install", "metasync", "charts/metasync", "--values=-"];
    run(t.command(helm).args(arguments), &json!({"rules": rules}).to_string())
}

fn rules_follow_the_values(helm: &str) {
    let t = Test::private(PlaneOptions { without_crds: true, without_audit: true, ..PlaneOptions::default() });
    let target = t.config_map("{name: target}");
    upgrade(&t, helm, &[("steady", "1"), ("dropped", "1"), ("plain", "1")]).success();
    let _operator = t.operator_as(&t.account("metasync-operator"), &["--leader-elect"]);
    target.wait_labels("{steady: '1', dropped: '1', plain: '1'}");
    let rule = |name| t.object("metasync.dev/v1alpha1", "ClusterSyncRule", name);
    let by_hand = t.rule("{targets: [{apiVersion: v1, kind: ConfigMap, name: absent}], labels: {set: {a: b}}}");
    let uid = rule("steady").at("/metadata/uid");
    let revisions = target.watch();

    upgrade(&t, helm, &[("steady", "1"), ("added", "1")]).success();
    target.wait_labels("{steady: '1', added: '1', plain: '1'}");
    rule("dropped").wait_gone();
    rule("plain").wait_gone();
    // Helm 4 would wait in vain for a hook that it had deleted already, whenever the operator is quicker.
    let hooks = documents(&run(t.command(helm).args(["get", "hooks", "metasync"]), "").success());
    let hook = hooks.iter().find(|hook| hook["metadata"]["name"] == "plain").unwrap();
    assert_eq!(hook["metadata"]["annotations"]["helm.sh/hook-delete-policy"] == "hook-succeeded", helm == "helm");
    let has_key: Vec<_> = revisions.all().iter().map(|it| it["metadata"]["labels"]["dropped"].is_string()).collect();
    assert!(has_key.is_sorted_by(|earlier, later| earlier >= later), "the dropped key came back: {has_key:?}");

    upgrade(&t, helm, &[("steady", "1"), ("added", "2")]).success();
    target.wait_labels("{steady: '1', added: '2', plain: '1'}");

    // The first revision has the rules as hooks only, so Helm takes them for objects that it should delete.
    run(t.command(helm).args(["rollback", "metasync", "1"]), "").success();
    upgrade(&t, helm, &[("steady", "1")]).success();
    target.wait_labels("{steady: '1', plain: '1'}");

    // The documented upgrade does not depend on the rules being ready.
    target.label("{taken: theirs}");
    upgrade(&t, helm, &[("steady", "1"), ("taken", "1")]).success();
    rule("taken").wait_problem("Conflict");
    run(t.command(helm).args(["upgrade", "metasync", "charts/metasync", "--reset-then-reuse-values"]), "").success();

    run(t.command(helm).args(["uninstall", "metasync", "--wait"]), "").success();
    assert_eq!(rule("steady").at("/metadata/uid"), uid);
    for kept in [rule("steady"), by_hand] {
        assert_eq!(kept.at("/metadata/deletionTimestamp"), Value::Null);
    }
    revisions.assert_label_stayed("steady");
    revisions.assert_label_stayed("plain");
}

#[test]
fn rules_follow_the_values_with_helm_4() {
    rules_follow_the_values("helm");
}

#[test]
fn rules_follow_the_values_with_helm_3() {
    rules_follow_the_values("helm3");
}
