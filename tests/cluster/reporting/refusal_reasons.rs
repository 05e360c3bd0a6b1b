//! The server's reason for refusing a write reaches the rule's status.

use axum::{Router, routing::post};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::support::{Folder, PlaneOptions, Test, assert_mentions, runtime};

#[test]
fn a_pods_spec_is_said_to_be_immutable_and_is_not_quoted() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: crimson}}");
    let pod = t.create(
        "{apiVersion: v1, kind: Pod, metadata: {name: pod},
          spec: {containers: [{name: a, image: a, env: [{name: PASSWORD, value: 'hunter2\"}'}]}]}}",
    );
    let operator = t.operator();
    let rule = t.field_rule(&source, &pod, "[{to: spec.nodeSelector, include: [team]}]");
    assert_mentions(&rule.wait_problem("WriteFailed")["message"], &["pod updates may not change fields"]);
    rule.assert_keeps_secret(&operator, &["crimson", "hunter2"]);
}

/// An authorizer whose answer depends on the object's name.
fn authorize(review: &str) -> String {
    let mut review: Value = serde_json::from_str(review).unwrap();
    review["status"] = match review["spec"]["resourceAttributes"]["name"].as_str() {
        Some("managed") => json!({"allowed": false, "denied": true, "reason": "[denied by warden]: it is managed"}),
        Some("unassigned") => json!({"allowed": false, "reason": "requires a cloud role"}),
        _ => json!({"allowed": false}),
    };
    review.to_string()
}

#[test]
fn an_authorizers_reason_is_given_and_a_denial_gets_no_advice_on_rbac() {
    let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}/", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    });
    let answer = |review: String| async move { ([("content-type", "application/json")], authorize(&review)) };
    runtime().spawn(axum::serve(listener, Router::new().route("/", post(answer))).into_future());
    let folder = Folder::new();
    let file = folder.write("authorizer", config.to_string()).0.path().join("authorizer");
    let file = format!("--authorization-webhook-config-file={}", file.display());
    let args = vec!["--authorization-mode=Webhook", "--authorization-webhook-version=v1", file.leak()];
    let t = Test::private(PlaneOptions { apiserver_args: args.leak(), ..PlaneOptions::default() });
    let account = t.account("reader");
    account.grant_operator_basics();
    account.grant(r#"[{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]"#);
    let _operator = t.operator_as(&account, &[]);

    for (name, reason, advises) in [("managed", "it is managed", false), ("unassigned", "requires a cloud role", true)]
    {
        let target = t.config_map(json!({"name": name}));
        let rule = t.rule_named(name, json!({"targets": [target.reference()], "labels": {"set": {"a": "b"}}}));
        let message = rule.wait_problem("Forbidden")["message"].to_string();
        assert_mentions(&message, &["cannot patch configmaps", reason]);
        assert_eq!(message.contains("rbac.extraTargets"), advises, "{message}");
    }
}
