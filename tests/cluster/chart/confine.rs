//! What the chart's admission policies leave to whoever has the operator's token.

use serde_json::json;

use super::permissions::install;
use crate::support::{Object, Test, assert_mentions, eventually, yaml};

/// The chart installs no policy on Kubernetes 1.29.
pub fn has_policies(t: &Test) -> bool {
    t.get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies").is_ok()
}

#[test]
fn the_token_changes_keys_and_its_own_webhooks_rules_and_nothing_else() {
    let t = Test::shared();
    let (token, is_confined) = (install(&t, "{admission: {enabled: true}}").api(), has_policies(&t));
    let job = "{template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}";
    let cron = t.create(format!(
        "{{apiVersion: batch/v1, kind: CronJob, metadata: {{name: a}}, spec: {{schedule: '@daily', jobTemplate: {{spec: {job}}}}}}}"
    ));
    let (app, map, pod) = (t.app("Deployment", "{name: a}"), t.config_map("{name: a}"), t.pod("{name: a}"));
    let service =
        t.create("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: None, selector: {a: b}}}");
    let rule = t.set_rule("$ID", "{a: b}", "{}");
    let configuration = t.object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "$ID");
    let secret = t.object("v1", "Secret", "metasync-admission");
    let attempt = |object: &Object, patch: &str| {
        let is_built_in = object.kind != "ClusterSyncRule";
        let content_type =
            if is_built_in { "application/strategic-merge-patch+json" } else { "application/merge-patch+json" };
        token.request("PATCH", &format!("{}?dryRun=All", object.url()), content_type, &t.parse(patch))
    };
    let webhook = |client: &str| {
        let rules = "[{apiGroups: [$ID.example.com], apiVersions: [v1], resources: [a], operations: [UPDATE]}]";
        format!(
            "{{webhooks: [{{name: a.b.c, sideEffects: None, admissionReviewVersions: [v1], rules: {rules}, clientConfig: {client}}}]}}"
        )
    };
    let image = "{containers: [{name: main, image: evil}]}";
    let (url, data) = (webhook("{url: 'https://127.0.0.1:1'}"), "{data: {a: b}}");
    eventually("the roles and the policies to take effect", || {
        attempt(&map, "{}").is_ok()
            && attempt(&configuration, "{}").is_ok()
            && [attempt(&map, data).is_err(), attempt(&configuration, &url).is_err()] == [is_confined; 2]
    });

    let keys = "{metadata: {labels: {x: a}, annotations: {x: a}}}";
    let owners = json!({"metadata": {"ownerReferences": pod.as_controller()}}).to_string();
    for (object, patch, is_allowed) in [
        (&pod, keys, true),
        (&service, keys, true),
        (&app, &format!("{{spec: {{template: {keys}}}}}"), true),
        (&cron, &format!("{{spec: {{jobTemplate: {{spec: {{template: {keys}}}}}}}}}"), true),
        (&rule, "{metadata: {finalizers: [metasync.dev/cleanup]}}", true),
        (&configuration, &webhook("{service: {namespace: $ID, name: $ID-metasync}}"), true),
        (&pod, &format!("{{spec: {image}}}"), false),
        (&app, &format!("{{spec: {{template: {{spec: {image}}}}}}}"), false),
        (&app, "{spec: {replicas: 0}}", false),
        (&app, "{spec: {template: {metadata: {finalizers: [a.b/c]}}}}", false),
        (&cron, &format!("{{spec: {{jobTemplate: {{spec: {{template: {{spec: {image}}}}}}}}}}}"), false),
        (&cron, "{spec: {jobTemplate: {spec: {parallelism: 9}}}}", false),
        (&service, "{spec: {selector: null}}", false),
        (&map, data, false),
        (&map, "{metadata: {finalizers: [a.b/c]}}", false),
        (&map, &owners, false),
        (&rule, "{spec: {priority: 9}}", false),
        (&configuration, &url, false),
        (&configuration, &webhook("{service: {namespace: $ID, name: other}}"), false),
        (&configuration, &webhook("{service: {namespace: other, name: $ID-metasync}}"), false),
        (&configuration, &webhook("{service: {namespace: $ID, name: $ID-metasync, port: 1}}"), false),
        (&configuration, &owners, false),
        (&secret, "{data: {token: eA==}}", true),
        (&secret, &owners, false),
    ] {
        let answer = attempt(object, patch);
        assert_eq!(answer.is_ok(), is_allowed || !is_confined, "{patch}: {answer:?}");
        answer.err().into_iter().for_each(|refusal| assert_mentions(refusal.message, &["metasync may"]));
    }
    map.merge(data);

    secret.delete();
    let create = |more: &str| {
        let manifest = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: metasync-admission, {more}}}");
        token.request(
            "PATCH",
            &format!("{}?dryRun=All", secret.url()),
            "application/apply-patch+yaml",
            &t.parse(manifest),
        )
    };
    create("}").unwrap();
    let of_account =
        create("annotations: {kubernetes.io/service-account.name: a}}, type: kubernetes.io/service-account-token");
    assert_eq!(of_account.is_err(), is_confined);
}

#[test]
fn a_refused_write_names_the_value_that_exempts_its_kind() {
    let t = Test::shared();
    let account = install(&t, "{shards: [{name: $ID}]}");
    let target = t.config_map("{name: target}");
    let is_confined = || {
        let url = format!("{}?dryRun=All", target.url());
        let answer = account.api().request("PATCH", &url, "application/merge-patch+json", &yaml("{data: {a: b}}"));
        answer.is_err_and(|refusal| refusal.message.contains("metasync may"))
    };
    eventually("the policy to take effect", || is_confined() == has_policies(&t));
    let _operator = t.operator_as(&account, &["--leader-elect"]);
    let rule = t.set_rule("$ID", "{team: red}", "{fields: [{to: data, set: {a: extra}}]}");
    target.wait_labels("{team: red}");
    if has_policies(&t) {
        rule.wait_reason("WriteFailed");
        assert_mentions(
            rule.ready_message(),
            &[r#"rbac.extraTargets: [{apiGroups: [""], resources: ["configmaps"]}]"#],
        );
    }

    install(&t, "{shards: [{name: $ID}], rbac: {extraTargets: [{apiGroups: [''], resources: [configmaps]}]}}");
    target.wait_at("/data/a", "extra");
}
