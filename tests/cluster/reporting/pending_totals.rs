//! Status, `kubectl get` and the metrics count every key that waits, with or without limits.

use serde_json::json;

use crate::support::{Groups, Operator, assert_mentions, eventually, eventually_eq};

#[track_caller]
fn wait_metrics(t: &Groups, operator: &Operator, expected: [u32; 3]) {
    let rule = t.expand(r#"rule="$ID""#);
    let pending = |action| operator.metric("metasync_rule_pending_changes", &[&rule, &format!(r#"action="{action}""#)]);
    eventually_eq(expected.map(f64::from), || ["add", "change", "remove"].map(pending));
}

#[test]
fn the_totals_of_a_dry_run_count_more_keys_than_the_list_shows() {
    let t = Groups::of(&[15]);
    let operator = t.operator();
    let rule = t.synced_rule("{labels: {include: ['*']}}");
    t.sources[0].label("{a: x, b: x}");
    t.wait_count("a,b", 15);
    rule.merge("{spec: {dryRun: true}}");
    rule.wait_reason("DryRun");

    t.sources[0].label("{new: x, a: z, b: z}");
    rule.wait_at("/status/pendingTotals", "{add: 15, change: 30, remove: 0}");
    t.sources[0].label("{team: null, tier: null, b: null}");

    rule.wait_at("/status/pendingTotals", "{add: 15, change: 15, remove: 45}");
    assert_eq!(rule.at("/status/pendingChanges").as_array().unwrap().len(), 20);
    wait_metrics(&t, &operator, [15, 15, 45]);

    rule.merge("{spec: {dryRun: false}}");
    rule.approve_hold();
    rule.wait_no_hold();
    wait_metrics(&t, &operator, [0, 0, 0]);
    rule.delete();
    eventually("the rule's series to go", || !operator.http("/metrics").1.contains(&t.expand(r#"rule="$ID""#)));
}

#[test]
fn a_rule_whose_removals_wait_is_ready_but_does_not_look_calm() {
    let t = Groups::of(&[13]);
    let operator = t.operator();
    let rule = t.synced_rule("{removalDelay: 1h}");
    let calm = rule.ready_message();

    rule.merge(json!({"spec": {"targets": t.targets("blk")}}));

    rule.wait_reason("NoTargets");
    rule.wait_at("/status/pendingTotals", "{add: 0, change: 0, remove: 26}");
    assert_eq!(rule.condition("Ready")["status"], "True");
    assert_mentions(rule.ready_message(), &["26"]);
    assert_mentions(t.kubectl("get csync $ID").success(), &["0/0, 26 to remove"]);
    wait_metrics(&t, &operator, [0, 0, 26]);

    t.synced_rule("{removalDelay: 1h}");

    assert_eq!(rule.ready_message(), calm);
    assert!(!t.kubectl("get csync $ID").success().contains("to remove"));
    wait_metrics(&t, &operator, [0, 0, 0]);
}

#[test]
fn the_metrics_show_a_hold() {
    let t = Groups::of(&[6]);
    let operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 2}}");

    t.sources[0].label("{team: null, tier: silver}");

    rule.wait_hold(6, 6);
    wait_metrics(&t, &operator, [0, 6, 6]);
    let not_ready = t.expand(r#"metasync_rule_ready{rule="$ID",reason="LimitExceeded"} 0"#);
    eventually(&not_ready, || operator.http("/metrics").1.contains(&not_ready));
    rule.assert_keeps_secret(&operator, &["crimson", "golden", "silver"]);
}
