//! The chart's `FlowSchema`, which keeps the Lease out of the queues of other traffic.

use serde_json::Value;

use crate::support::chart::{documents, of_kind, render, template};
use crate::support::{Api, Test, eventually_eq, runtime};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/$ID/leases";

/// The uid of the priority level that the API server gave a request. It says so even when it then refuses it.
fn priority_level(api: &Api, method: &str, url: &str) -> Value {
    let request = http::Request::builder().method(method).uri(api.expand(url)).body(Vec::new().into());
    let response = runtime().block_on(api.client.send(request.expect("a valid request"))).expect("an answer");
    response.headers()["x-kubernetes-pf-prioritylevel-uid"].to_str().expect("a uid").into()
}

#[test]
fn there_is_no_flow_schema_by_default() {
    assert!(of_kind(&render("{}"), "FlowSchema").is_empty());
}

#[test]
fn the_operators_lease_requests_and_no_others_get_the_priority_of_leader_election() {
    let t = Test::shared();
    let (operator, other) = (t.account("$ID-operator").api(), t.account("other").api());
    let level = t.object("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration", "leader-election");
    let (level, lease) = (level.at("/metadata/uid"), format!("{LEASES}/metasync"));
    assert_ne!(priority_level(&operator, "PUT", &lease), level);

    let manifests = template("helm", t.expand("{fullnameOverride: $ID, flowSchema: {enabled: true}}")).success();
    t.apply(of_kind(&documents(&manifests.replace("metasync-system", &t.id)), "FlowSchema")[0]);

    for (method, url) in [("GET", &*lease), ("PUT", &lease), ("POST", LEASES)] {
        eventually_eq(level.clone(), || priority_level(&operator, method, url));
    }
    assert_ne!(priority_level(&operator, "GET", "/api/v1/namespaces/$ID/configmaps/a"), level);
    assert_ne!(priority_level(&other, "PUT", &lease), level);
}
