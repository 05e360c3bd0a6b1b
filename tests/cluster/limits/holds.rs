//! A cause that would pass a limit is held whole, and the hold lasts until it is undone.

use serde_json::json;

use crate::support::{Groups, eventually, yaml};

#[test]
fn a_hold_is_not_ready_and_warns_and_ends_without_a_write_when_its_cause_is_undone() {
    let t = Groups::of(&[12]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 5}}");
    let audit = t.audit();

    t.sources[0].label("{team: null, tier: null}");

    let id = rule.wait_hold(12, 0);
    assert_eq!(rule.condition("Ready")["status"], "False");
    assert!(rule.ready_message().contains(&id), "{}", rule.ready_message());
    rule.wait_at("/status/pendingTotals", "{add: 0, change: 0, remove: 24}");
    eventually("a Warning Event", || {
        rule.events().iter().any(|event| event["type"] == "Warning" && event["reason"] == "LimitExceeded")
    });

    t.sources[0].label(Groups::LABELS);

    rule.wait_no_hold();
    assert_eq!(audit.writes_to("widgets").len(), 0);
}

#[test]
fn a_hold_keeps_its_id_across_a_restart_and_a_failover() {
    let t = Groups::of(&[12]);
    let mut first = t.operator();
    let rule = t.synced_rule("{limits: {removals: 5}}");
    let versions = t.versions();
    t.sources[0].label("{team: null}");
    let id = rule.wait_hold(12, 0);
    let revisions = rule.watch();

    first.kill();
    let mut leader = t.operator_with(&["--leader-elect"]);
    t.let_a_target_pass(&rule);
    let _standby = t.operator_with(&["--leader-elect"]);
    leader.terminate();
    t.let_a_target_pass(&rule);

    for revision in revisions.all() {
        let status = &revision["status"];
        assert_eq!((&status["hold"]["id"], &status["hold"]["removals"]), (&json!(id), &json!(12)), "{status:#}");
        assert_eq!(status["conditions"][0]["reason"], "LimitExceeded", "{status:#}");
    }
    assert_eq!(t.versions(), versions);
    rule.approve(&id);
    t.wait_count("team", 0);
}

#[test]
fn a_hold_begins_only_when_the_first_removal_falls_due() {
    let t = Groups::of(&[12]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 5}, removalDelay: 1h}");
    let versions = t.versions();

    t.sources[0].label("{team: null}");

    rule.wait_at("/status/pendingTotals/remove", 12);
    t.let_a_target_pass(&rule);
    assert_eq!((&rule.condition("Ready")["status"], rule.at("/status/hold")), (&json!("True"), json!(null)));

    rule.merge("{spec: {removalDelay: 2s}}");

    rule.wait_hold(12, 0);
    assert_eq!(t.versions(), versions);
}

#[test]
fn all_that_a_restart_finds_is_one_cause() {
    let t = Groups::of(&[2, 2, 2, 6]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 5}}");
    let versions = t.versions();
    operator.kill();
    for source in &t.sources[..3] {
        source.label("{team: null}");
    }

    operator.restart();

    rule.wait_hold(6, 0);
    assert_eq!(t.versions(), versions);
}

#[test]
fn a_rule_deleted_while_the_operator_is_down_is_held_until_it_orphans_its_keys() {
    let t = Groups::of(&[12]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 5}, deletionPolicy: Remove}");
    let versions = t.versions();
    operator.kill();
    rule.delete();

    operator.restart();

    rule.wait_hold(12, 0);
    assert_eq!(t.versions(), versions);

    rule.merge("{spec: {deletionPolicy: Orphan}}");

    rule.wait_gone();
    assert_eq!(t.count("team,tier"), 12);
}

#[test]
fn a_cause_with_removals_and_changes_is_held_whole_when_it_passes_either_limit() {
    let t = Groups::of(&[8]);
    let _operator = t.operator();

    for limits in ["{removals: 5, changes: 50}", "{removals: 50, changes: 5}", "{removals: 5}", "{changes: 5}"] {
        println!("{limits}");
        let rule = t.synced_rule(&format!("{{limits: {limits}}}"));
        let versions = t.versions();

        t.sources[0].label("{team: null, tier: silver}");

        rule.wait_hold(8, 8);
        t.sources[0].label(Groups::LABELS);
        rule.wait_no_hold();
        assert_eq!(t.versions(), versions);
    }
}

#[test]
fn an_unrelated_change_flows_during_a_hold_of_removals() {
    let t = Groups::of(&[8, 3]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 5, changes: 50}}");
    t.sources[0].label("{team: null}");
    let id = rule.wait_hold(8, 0);

    t.sources[1].label("{tier: silver}");
    t.wait_count("tier=silver", 3);
    t.sources[0].label("{tier: silver}");
    t.wait_count("tier=silver", 11);

    assert_eq!((rule.wait_hold(8, 0), t.count("team=crimson")), (id, 11));
}

#[test]
fn a_selector_that_moves_the_rule_to_many_other_targets_does_not_raise_its_percentage() {
    let t = Groups::of(&[6]);
    t.many(6..36, |_| "{labels: {app: blk}, spec: {source: s0}}".to_owned());
    let mut operator = t.operator();
    // Two of six, but nine of all thirty-six.
    let rule = t.synced_rule("{limits: {removals: 25%}}");

    rule.merge(json!({"spec": {"targets": t.targets("blk")}}));

    t.wait_count("app=blk,team", 30);
    let id = rule.wait_hold(6, 0);
    operator.restart();
    let wiped = t.named("n6");
    wiped.label("{team: null}");
    wiped.wait_at("/metadata/labels/team", "crimson");
    wiped.delete();
    rule.wait_at("/status/targets/synced", 29);
    assert_eq!((rule.wait_hold(6, 0), t.count("app=bulk,team,tier")), (id, 6));
}

#[test]
fn new_targets_get_their_keys_and_keys_on_hold_are_repaired() {
    let t = Groups::of(&[8, 1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 5, changes: 5}}");
    t.sources[0].label("{team: null, tier: silver}");
    let id = rule.wait_hold(8, 8);
    let before = "{app: bulk, team: crimson, tier: golden}";

    t.create_target("new", "s0").wait_labels("{app: bulk, tier: silver}");
    for (name, edit) in [("n0", "{team: null, tier: null}"), ("n1", "{team: x, tier: x}"), ("n8", "{team: null}")] {
        let target = t.named(name);
        target.label(edit);
        target.wait_labels(before);
    }

    rule.wait_at("/status/targets/matched", 10);
    assert_eq!(rule.wait_hold(8, 8), id);
    assert_eq!(t.named("n2").labels(), yaml(before));
}

#[test]
fn dropping_the_limit_ends_the_hold() {
    let t = Groups::of(&[8]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 5}}");
    t.sources[0].label("{team: null}");
    rule.wait_hold(8, 0);

    rule.merge("{spec: {limits: null}}");

    t.wait_count("team", 0);
    rule.wait_no_hold();
}

#[test]
fn undoing_only_the_changes_of_a_hold_leaves_a_status_that_rests() {
    let t = Groups::of(&[3]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 2, changes: 2}}");
    t.sources[0].label("{team: null, tier: silver}");
    rule.wait_hold(3, 3);
    let audit = t.audit();

    t.sources[0].label("{tier: golden}");

    rule.wait_hold(3, 0);
    assert_eq!(rule.at("/status/hold/allowedChanges"), json!(null));
    assert_eq!(audit.writes_to("clustersyncrules/status").len(), 1);
}
