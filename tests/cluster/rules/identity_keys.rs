//! System keys that carry an object's identity or runtime state.

use serde_json::json;

use crate::support::{Test, yaml};

#[test]
fn a_wildcard_passes_over_them_unless_it_spells_out_their_domain() {
    let t = Test::shared();
    let (source, target) = t.pair("{}", "{}");
    let keys = [
        "azure.workload.identity/client-id",
        "cloud.google.com/neg-status",
        "cni.projectcalico.org/podIP",
        "eks.amazonaws.com/role-arn",
        "k8s.ovn.org/pod-networks",
        "openshift.io/sa.scc.uid-range",
    ];
    for key in keys.iter().chain(&["openshift.io/display-name"]) {
        source.annotate(json!({*key: "a"}));
    }
    let _operator = t.operator();
    let rule = t.copy_rule("{}");

    assert_eq!(rule.wait_synced()["skippedKeys"], json!(keys));
    assert_eq!(target.annotations(), yaml("{openshift.io/display-name: a}"));

    rule.merge("{spec: {annotations: {include: [eks.amazonaws.com/role-arn, 'k8s.ovn.org/*']}}}");
    rule.approve_hold();
    target.wait_annotations("{eks.amazonaws.com/role-arn: a, k8s.ovn.org/pod-networks: a}");

    rule.merge("{spec: {annotations: {include: ['*']}}}");
    rule.approve_hold();
    target.wait_annotations("{openshift.io/display-name: a}");
}

#[test]
fn a_copy_that_a_wildcard_made_earlier_is_orphaned() {
    for (replace, copy) in [("{}", "eks.amazonaws.com/role-arn"), ("{/: _}", "eks.amazonaws.com_role-arn")] {
        let t = Test::shared();
        let (source, target) = t.pair("{team: red}", "{}");
        source.annotate("{eks.amazonaws.com/role-arn: a}");
        let mut operator = t.operator();
        let mapping = |include| format!("{{annotations: {{include: ['{include}'], replaceInKeys: {replace}}}}}");
        let rule = t.copy_rule(mapping("eks.amazonaws.com/*"));
        rule.wait_synced();

        // As it is stored if the key was no system key then: the copy is owned, and the rule has only ever had a wildcard.
        operator.kill();
        t.copy_rule(mapping("*"));
        let patch = json!([{"op": "replace", "path": "/status/inventory/0/writes/1/include", "value": ["*"]}]);
        t.request("PATCH", &format!("{}/status", rule.url()), "application/json-patch+json", &patch).unwrap();
        operator.restart();
        rule.wait_synced();
        assert!(!target.record("$ID").unwrap().to_string().contains(copy));

        source.merge("{metadata: {labels: {team: blue}, annotations: {eks.amazonaws.com/role-arn: b}}}");
        target.wait_labels("{team: blue}");
        assert_eq!(target.annotations(), json!({copy: "a"}));
    }
}
