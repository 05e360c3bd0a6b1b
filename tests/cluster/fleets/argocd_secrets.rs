//! Clusters that are reached through Argo CD's Secrets.

use serde_json::json;

use crate::support::{Remote, Test, through};

#[test]
fn an_argo_cd_secret_leads_to_its_cluster_and_its_own_entry_to_the_operators() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let (near, far) = (t.config_map("{name: near}"), remote.config_map("{name: far}"));
    let token = remote.account.token();
    let (server, mut config) = remote.account.for_argocd(json!({"bearerToken": token}));
    t.argocd_secret("prod", &server, &config);
    let own = json!("https://kubernetes.default.svc");
    t.argocd_secret("in-cluster", &own, &json!({"tlsClientConfig": {"insecure": false}}));
    let targets = [through("prod", "far"), through("in-cluster", "near")];
    let rule = t.rule(json!({"targets": targets, "labels": {"set": {"team": "red"}}}));
    let operator = t.operator();
    rule.wait_synced();
    assert_eq!([near.labels(), far.labels()], [json!({"team": "red"}), json!({"team": "red"})]);

    config["tlsClientConfig"]["insecure"] = json!(true);
    t.argocd_secret("prod", &server, &config);
    rule.wait_reason("InvalidKubeConfig");
    assert!(rule.ready_message().contains("insecure"), "{}", rule.ready_message());
    rule.assert_keeps_secret(&operator, &[&token]);
    assert_eq!(far.labels(), json!({"team": "red"}));
}
