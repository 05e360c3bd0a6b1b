//! `missingSourcePolicy`.

use crate::support::{Groups, Test, yaml};

#[test]
fn a_retained_volume_keeps_its_labels_after_its_claim_is_deleted() {
    let t = Test::shared();
    let claim = t.create(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, labels: {$ID-cost: shop}},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    );
    let volume = t.create(
        "{apiVersion: v1, kind: PersistentVolume, metadata: {name: $ID}, spec: {
          accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, persistentVolumeReclaimPolicy: Retain,
          csi: {driver: example.com, volumeHandle: $ID}, claimRef: {namespace: $ID, name: data}}}",
    );
    let mut operator = t.operator();
    let rule = t.rule(
        "source: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: $ID}
targets: [{apiVersion: v1, kind: PersistentVolume, name: $ID}]
match:
  by: Fields
  fields:
  - {source: metadata.name, target: spec.claimRef.name}
  - {source: metadata.namespace, target: spec.claimRef.namespace}
labels: {include: [$ID-cost]}
missingSourcePolicy: Keep
removalDelay: 0s",
    );
    volume.wait_labels("{$ID-cost: shop}");
    let revisions = volume.watch();

    claim.delete();

    rule.wait_counts("{matched: 1, withoutSource: 1}");
    t.assert_rests(&mut operator, &rule, "Synced", &volume);
    revisions.assert_none();
    assert_eq!(rule.at("/status/pendingTotals"), yaml("null"));
}

#[test]
fn a_rule_from_nodes_to_pods_that_ignores_missing_sources_is_ready_while_all_are_pending() {
    let t = Test::shared();
    t.bare("v1", "Node", "{name: $ID-node, labels: {$ID-zone: a}}");
    let pods = ["a", "b"].map(|name| t.pod(format!("{{name: {name}}}")));
    let rule = t.rule(
        "source: {apiVersion: v1, kind: Node, name: $ID-node}
targets: [{apiVersion: v1, kind: Pod, namespace: $ID}]
match: {by: Fields, fields: [{source: metadata.name, target: spec.nodeName}]}
labels: {include: [$ID-zone]}
missingSourcePolicy: Ignore",
    );
    let revisions = rule.watch();
    let _operator = t.operator();

    rule.wait_synced();
    rule.wait_counts("{matched: 2, withoutSource: 2}");
    let binding = t.parse("{metadata: {name: a}, target: {kind: Node, name: $ID-node}}");
    t.post(&format!("{}/binding", pods[0].url()), &binding).unwrap();

    pods[0].wait_labels("{$ID-zone: a}");
    assert!(revisions.all().iter().all(|rule| rule["status"]["conditions"][0]["reason"] != "NoSources"));
}

#[test]
fn ignore_removes_the_keys_of_a_source_that_is_gone_but_not_from_many_targets_at_once() {
    let t = Groups::of(&[2, 11]);
    let _operator = t.operator();
    let rule = t.synced_rule("{missingSourcePolicy: Ignore}");

    t.sources[0].delete();
    t.wait_count("team", 11);
    rule.wait_no_hold();
    t.sources[1].delete();

    rule.wait_hold(11, 0);
}

#[test]
fn kept_keys_trip_no_limit_and_follow_a_source_that_returns() {
    let t = Groups::of(&[2]);
    let _operator = t.operator();
    let rule = t.synced_rule("{missingSourcePolicy: Keep, limits: {removals: 0}}");
    let versions = t.versions();

    t.sources[0].delete();

    rule.wait_counts("{matched: 2, withoutSource: 2}");
    rule.pass_again("Synced");
    assert_eq!(t.versions(), versions);
    let plan = t.plan(&t.rule_file("{missingSourcePolicy: Keep}"), "-o json").success();
    assert_eq!(yaml(plan)["changes"], yaml("[]"));

    t.config_map("{name: s0, labels: {team: blue, tier: golden}}");
    t.wait_count("team=blue", 2);
}

#[test]
fn a_kept_key_still_goes_when_the_rule_no_longer_writes_it_there() {
    let t = Groups::of(&[2]);
    let _operator = t.operator();
    let rule = t.synced_rule("{missingSourcePolicy: Keep}");
    let [unselected, last] = ["n0", "n1"].map(|name| t.named(name));
    t.sources[0].delete();
    rule.wait_counts("{matched: 2, withoutSource: 2}");

    unselected.label("{app: other}");
    unselected.wait_labels("{app: other}");
    rule.merge("{spec: {labels: {include: [tier], set: {added: x}}}}");
    rule.approve_hold();
    last.wait_labels("{app: bulk, tier: golden, added: x}");
    rule.delete_with_keys();

    rule.wait_gone();
    assert_eq!(last.labels(), yaml("{app: bulk}"));
}
