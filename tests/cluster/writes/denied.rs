//! A write that an admission policy denies.

use std::time::Instant;

use serde_json::json;

use crate::support::{Object, Test, assert_mentions, column, eventually, yaml};

/// Denies `team` on the `ConfigMap` `locked`, in a message that quotes the value. Returns the binding.
fn deny_team(t: &Test, locked: &Object) -> Object {
    // Kubernetes 1.29 has these only as a beta, which the control plane turns on.
    let is_stable = t.get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies").is_ok();
    let version = format!("admissionregistration.k8s.io/{}", if is_stable { "v1" } else { "v1beta1" });
    let apply = |kind, spec: &str| {
        t.apply(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "$ID"}, "spec": yaml(spec)}))
    };
    apply(
        "ValidatingAdmissionPolicy",
        r#"{matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $ID}}, resourceRules: [
              {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps], resourceNames: [locked]}]},
            validations: [{expression: "!has(object.metadata.labels) || !('team' in object.metadata.labels)",
              messageExpression: "'the team ' + object.metadata.labels['team'] + ' is not welcome'"}]}"#,
    );
    let binding = apply("ValidatingAdmissionPolicyBinding", "{policyName: $ID, validationActions: [Deny]}");
    let (trial, patch) = (format!("{}?dryRun=All", locked.url()), yaml("{metadata: {labels: {team: any}}}"));
    eventually("the policy to take effect", || {
        t.request("PATCH", &trial, "application/merge-patch+json", &patch).is_err()
    });
    binding
}

#[test]
fn a_denied_write_fails_that_target_alone_without_a_storm_or_a_leak_until_the_policy_goes() {
    let t = Test::shared();
    let (_, open) = t.pair("{team: crimson}", "{}");
    let locked = t.config_map("{name: locked}");
    let binding = deny_team(&t, &locked);
    let operator = t.operator();
    let (audit, start) = (t.audit(), Instant::now());
    let rule = t.copy_rule(json!({"targets": [locked.reference(), open.reference()]}));

    let status = rule.wait_reason("WriteFailed");
    assert_eq!(column(&status["problems"], "/object/name"), ["locked"]);
    assert_mentions(&status["problems"][0]["message"], &["ValidatingAdmissionPolicy", "is not welcome"]);
    rule.wait_counts("{matched: 2, synced: 1, failed: 1}");
    assert_eq!((open.labels(), locked.labels()), (yaml("{team: crimson}"), json!({})));

    // Other people's edits of the object are no reason to try again.
    let attempts = || audit.writes().iter().filter(|write| write.name == "locked").count();
    eventually("a third attempt", || {
        locked.merge(json!({"data": {"noise": format!("n{}", fastrand::u32(..))}}));
        attempts() >= 3
    });
    assert!(attempts() as u64 <= start.elapsed().as_secs() + 1, "{} attempts in {:?}", attempts(), start.elapsed());
    rule.assert_keeps_secret(&operator, &["crimson"]);

    binding.delete();
    rule.wait_synced();
    assert_eq!(locked.labels(), yaml("{team: crimson}"));
}

#[test]
fn a_refusal_is_not_quoted_when_it_could_show_another_rules_field() {
    let t = Test::shared();
    let (source, locked) = (t.config_map("{name: source, labels: {team: red}}"), t.config_map("{name: locked}"));
    deny_team(&t, &locked);
    let _operator = t.operator();
    t.field_rule(&source, &locked, "[{to: data, set: {owner: private}}]").wait_synced();
    let rule = t.rule_named("$ID-labels", t.copy_spec(json!({"targets": [locked.reference()]})));
    assert_mentions(&rule.wait_problem("WriteFailed")["message"], &["422", "left out"]);
}
