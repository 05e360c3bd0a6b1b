//! `--shard`: each process takes the rules that carry its label.

use serde_json::{Value, json};

use crate::support::{Object, PlaneOptions, Test, eventually};

/// A rule that sets `labels` on the `ConfigMap` called `target`, and would remove them at once.
fn rule(t: &Test, name: &str, shard: Option<&str>, priority: u8, labels: &str) -> Object {
    t.apply(json!({
        "apiVersion": "metasync.dev/v1alpha1",
        "kind": "ClusterSyncRule",
        "metadata": {"name": name, "labels": shard.map(|shard| json!({"metasync.dev/shard": shard}))},
        "spec": {
            "targets": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "$ID", "name": "target"}],
            "labels": {"set": t.parse(labels)},
            "priority": priority,
            "removalDelay": "0s",
        },
    }))
}

#[test]
fn shards_split_the_rules_and_hold_a_lease_each() {
    // An operator without a shard would take the unlabelled rules of other tests.
    let t = Test::private(PlaneOptions::default());
    let target = t.config_map("{name: target}");
    let unattended = rule(&t, "unattended", Some("absent"), 0, "{unattended: set}");
    rule(&t, "plain", None, 0, "{plain: set}");
    rule(&t, "left", Some("left"), 0, "{left: set}");
    rule(&t, "right", Some("right"), 0, "{right: set}");

    let _left = t.operator_with(&["--leader-elect", "--shard=left"]);
    target.wait_labels("{left: set}");
    let _plain = t.operator_with(&["--leader-elect"]);
    target.wait_labels("{left: set, plain: set}");
    let _right = t.operator_with(&["--leader-elect", "--shard=right"]);
    target.wait_labels("{left: set, plain: set, right: set}");

    assert_eq!(unattended.at("/status/conditions"), Value::Null);
    assert_eq!(unattended.at("/metadata/finalizers"), Value::Null);
    let leases = t.list("/apis/coordination.k8s.io/v1/namespaces/$ID/leases");
    let names: Vec<_> = leases.iter().map(|lease| &lease["metadata"]["name"]).collect();
    assert_eq!(names, ["metasync", "metasync-left", "metasync-right"]);
}

#[test]
fn moving_a_rule_between_shards_writes_nothing_to_its_targets() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let moved = rule(&t, "$ID", Some("$ID-left"), 0, "{team: red}");
    let left = t.operator_with(&["--shard=$ID-left"]);
    let right = t.operator_with(&["--shard=$ID-right"]);
    moved.wait_synced();
    let revisions = target.watch();
    let audit = t.audit();

    for (shard, owners) in [("$ID-right", [false, true]), ("$ID-nobody", [false, false]), ("$ID-left", [true, false])] {
        moved.label(json!({"metasync.dev/shard": shard}));
        eventually(&format!("only {shard} to have the rule"), || {
            [&left, &right].map(|operator| operator.metric("metasync_rule_targets", &[r#"state="synced""#]) > 0.0)
                == owners
        });
    }
    revisions.assert_none();
    assert!(audit.writes_to("configmaps").is_empty());

    // Its new shard knows the key as the rule's own.
    moved.label("{metasync.dev/shard: $ID-right}");
    moved.delete_with_keys();
    moved.wait_gone();
    target.wait_labels("{}");
}

#[test]
fn priority_holds_across_shards() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operators = ["--shard=$ID-left", "--shard=$ID-right"].map(|flag| t.operator_with(&[flag]));
    let low = rule(&t, "$ID-low", Some("$ID-left"), 0, "{team: low}");
    low.wait_synced();
    let revisions = target.watch();

    let high = rule(&t, "$ID-high", Some("$ID-right"), 1, "{team: high}");
    target.wait_labels("{team: high}");
    low.wait_reason("Conflict");
    high.delete_with_keys();
    target.wait_labels("{team: low}");
    revisions.assert_label_stayed("team");
}
