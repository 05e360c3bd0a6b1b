//! The main job: a cluster-scoped Rancher Cluster feeds a namespaced Fleet Cluster.

use serde_json::json;

use crate::support::{Test, yaml};

#[test]
fn a_rancher_cluster_feeds_the_fleet_cluster_that_names_it() {
    let t = Test::shared();
    t.crd("management.$ID.example.com", "Cluster", "Cluster", "{}");
    t.crd("fleet.$ID.example.com", "Cluster", "Namespaced", "{}");
    let rancher = t.bare(
        "management.$ID.example.com/v1",
        "Cluster",
        "{name: c-m-1, labels: {env: prod, provider.cattle.io: rke2, objectset.rio.cattle.io/hash: abc},
          annotations: {owner: ann, objectset.rio.cattle.io/id: x, objectset.rio.cattle.io/applied: H4sI}}",
    );
    let fleet_cluster = |name, id| {
        let metadata = format!("{{name: {name}, labels: {{management.cattle.io/cluster-name: {id}}}}}");
        t.bare("fleet.$ID.example.com/v1", "Cluster", metadata)
    };
    // The name that they share pairs nothing.
    let (fleet, namesake) = (fleet_cluster("shop", "c-m-1"), fleet_cluster("c-m-1", "c-m-2"));
    let untouched = namesake.watch();
    let _operator = t.operator();
    let rule = t.copy_rule(
        r#"{source: {apiVersion: management.$ID.example.com/v1, kind: Cluster},
            targets: [{apiVersion: fleet.$ID.example.com/v1, kind: Cluster}],
            match: {by: Fields, fields: [
              {source: metadata.name, target: "metadata.labels['management.cattle.io/cluster-name']"}]}}"#,
    );

    let status = rule.wait_synced();
    assert_eq!(fleet.labels(), yaml("{management.cattle.io/cluster-name: c-m-1, env: prod, provider.cattle.io: rke2}"));
    assert_eq!(fleet.annotations(), yaml("{owner: ann}"));
    assert_eq!(
        status["skippedKeys"],
        json!(["objectset.rio.cattle.io/applied", "objectset.rio.cattle.io/hash", "objectset.rio.cattle.io/id"])
    );
    rule.wait_counts("{matched: 2, synced: 1, withoutSource: 1}");

    rancher.merge("{metadata: {labels: {env: dev, tier: gold}, annotations: {owner: bob, note: new}}}");
    fleet.wait_labels("{management.cattle.io/cluster-name: c-m-1, env: dev, tier: gold, provider.cattle.io: rke2}");
    assert_eq!(fleet.annotations(), yaml("{owner: bob, note: new}"));

    rancher.merge("{metadata: {labels: {env: null}, annotations: {owner: null}}}");
    fleet.wait_labels("{management.cattle.io/cluster-name: c-m-1, tier: gold, provider.cattle.io: rke2}");
    fleet.wait_annotations("{note: new}");
    untouched.assert_none();
}
