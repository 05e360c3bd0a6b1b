//! The failure that admission is for: another controller rewrites a Fleet Cluster's metadata, again and again.

use std::thread;

use serde_json::{Value, json};

use crate::support::{Admitting, Object, Operator, Test, eventually};

const WIPES: usize = 1000;
const PAIRING: &str = "management.cattle.io/cluster-name";

/// By PUT, merge patch and apply in turn. Each first sets keys of its own, one of them equal to the source's.
fn wipe(fleet: &Object, number: usize) {
    let own = json!({"metadata": {"labels": {PAIRING: "c-m-1", "equal": "x", "round": format!("n{number}")}}});
    let apply = |mut part: Value| {
        (part["apiVersion"], part["kind"]) = (json!(fleet.api_version), json!(fleet.kind));
        part["metadata"]["name"] = json!(fleet.name);
        let url = format!("{}?force=true", fleet.url());
        fleet.api.request("PATCH", &url, "application/apply-patch+yaml", &part).expect("apply")
    };
    apply(own);
    match number % 3 {
        0 => fleet.update(|object| {
            let metadata = object["metadata"].as_object_mut().expect("metadata is a map");
            metadata.retain(|field, _| matches!(field.as_str(), "name" | "namespace" | "resourceVersion"));
        }),
        1 => fleet.merge("{metadata: {labels: null, annotations: null}}"),
        _ => apply(json!({})),
    };
}

fn leads(replica: &Operator) -> bool {
    replica.metric("metasync_leader", &[]) > 0.0
}

#[test]
fn no_revision_lacks_a_key_while_a_replica_restarts_and_the_leader_changes() {
    let t = Admitting::on(Test::shared());
    t.crd("management.$ID.example.com", "Cluster", "Cluster", "{}");
    t.crd("fleet.$ID.example.com", "Cluster", "Namespaced", "{}");
    let version = "fleet.$ID.example.com/v1";
    let keys = "labels: {env: prod, equal: x}, annotations: {owner: ann}";
    t.bare("management.$ID.example.com/v1", "Cluster", format!("{{name: c-m-1, {keys}}}"));
    let clusters = ["put", "patch", "apply"].map(|name| {
        let fleet = t.by("rancher").object(version, "Cluster", name);
        fleet.try_apply(json!({"metadata": {"labels": {PAIRING: "c-m-1", "equal": "x"}}})).expect("apply");
        fleet
    });
    let mut first = t.replica(&["--leader-elect"]);
    let rule = t.copy_rule(json!({
        "source": {"apiVersion": "management.$ID.example.com/v1", "kind": "Cluster"},
        "targets": [{"apiVersion": version, "kind": "Cluster"}],
        "match": {"by": "Fields", "fields": [{"source": "metadata.name", "target": format!("metadata.labels['{PAIRING}']")}]},
        "removalDelay": null,
    }));
    rule.wait_synced();
    rule.wait_guard("Guarded");
    let second = t.replica(&["--leader-elect"]);
    t.balancer.route(&[&first, &second]);
    let (audit, revisions) = (t.audit(), clusters.each_ref().map(Object::watch));

    for fleet in &clusters {
        fleet.merge("{metadata: {labels: {env: null}, annotations: null}}");
        fleet.update(|object| {
            object["metadata"]["annotations"].take();
            object["metadata"]["labels"].as_object_mut().expect("it has labels").remove("env");
        });
    }
    revisions.iter().for_each(crate::support::Revisions::assert_none);

    thread::scope(|scope| {
        let restart = scope.spawn(|| {
            t.balancer.route(&[&second]);
            assert!(leads(&first) && first.terminate().success());
            eventually("the other replica to lead", || leads(&second));
            first.restart();
            t.balancer.route(&[&first, &second]);
        });
        // Each cluster meets one way of wiping first, while `equal` is still the other writer's.
        for number in (0..).take_while(|number| *number < WIPES || !restart.is_finished()) {
            wipe(&clusters[(number + number / 3) % 3], number);
        }
    });

    let all: Vec<_> = revisions.iter().flat_map(crate::support::Revisions::all).collect();
    for metadata in all.iter().map(|revision| &revision["metadata"]) {
        let kept = json!([metadata["labels"]["env"], metadata["labels"]["equal"], metadata["annotations"]["owner"]]);
        assert_eq!(kept, json!(["prod", "x", "ann"]), "{metadata:#}");
    }
    assert!(all.len() >= WIPES && all.iter().all(|revision| revision["metadata"]["labels"][PAIRING] == "c-m-1"));
    assert!(second.reviews() > 0);
    assert_eq!(audit.writes_to("clusters").len(), 0);
}
