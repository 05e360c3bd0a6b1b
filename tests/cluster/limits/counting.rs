//! What counts towards a limit, and what does not.

use serde_json::json;

use crate::support::{Groups, Object};

#[test]
fn a_limit_counts_targets_and_lets_exactly_that_many_through() {
    let t = Groups::of(&[3, 3, 1, 1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 3, changes: 3}}");

    t.sources[0].label("{team: null, tier: null}");
    t.wait_count("team", 5);
    t.sources[1].label("{team: blue, tier: silver}");
    t.wait_count("team=blue,tier=silver", 3);
    let versions = t.versions();

    t.sources[2].label("{team: null}");
    rule.wait_hold(1, 0);
    t.sources[3].label("{team: blue}");
    rule.wait_hold(1, 1);
    assert_eq!(t.versions(), versions);
}

#[test]
fn a_percentage_is_rounded_up_and_is_of_the_targets_that_hold_keys() {
    let t = Groups::of(&[3, 2, 6]);
    t.many(11..31, |_| "{labels: {app: bulk}, spec: {source: none}}".to_owned());
    let _operator = t.operator();
    // Two of eleven, but four of all thirty-one.
    let rule = t.synced_rule("{limits: {removals: 10%}}");

    t.sources[0].label("{team: null}");
    rule.wait_hold(3, 0);
    t.sources[0].label(Groups::LABELS);
    rule.wait_no_hold();

    t.sources[1].label("{team: null}");
    t.wait_count("team", 9);
    rule.wait_no_hold();
}

#[test]
fn with_a_limit_of_zero_one_removal_waits_and_changes_do_not() {
    let t = Groups::of(&[1, 8]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 0}}");

    t.sources[1].label("{team: blue}");
    t.wait_count("team=blue", 8);
    t.sources[0].label("{team: null}");

    rule.wait_hold(1, 0);
    assert_eq!(t.count("team"), 9);
}

#[test]
fn a_limit_on_changes_lets_removals_through() {
    let t = Groups::of(&[8]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {changes: 0}}");

    t.sources[0].label("{team: null}");
    t.wait_count("team", 0);
    rule.merge("{spec: {labels: {set: {tier: wrong}}}}");

    rule.wait_hold(0, 8);
    assert_eq!(t.count("tier=golden"), 8);
}

#[test]
fn a_run_of_small_causes_stops_at_the_limit() {
    let t = Groups::of(&[1; 12]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 4}}");

    for (gone, source) in t.sources[..2].iter().enumerate() {
        source.label("{team: null}");
        t.wait_count("team", 11 - gone);
    }
    // These come faster than the operator acts, so it may take several for one cause.
    for number in 2..12 {
        t.named(&format!("n{number}")).label("{app: other}");
    }

    rule.wait("every target to have lost its keys or to wait", |rule| {
        rule["status"]["hold"]["removals"] == t.count("team")
    });
    assert!(t.count("team") >= 8, "{} targets have the key", t.count("team"));
}

#[test]
fn a_kill_does_not_reset_the_count() {
    let t = Groups::of(&[1; 6]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 3}}");

    for (gone, source) in t.sources[..3].iter().enumerate() {
        source.label("{team: null}");
        t.wait_count("team", 5 - gone);
        operator.restart();
    }
    t.sources[3].label("{team: null}");

    rule.wait("a hold or a removal", |rule| rule["status"]["hold"].is_object() || t.count("team") < 3);
    assert_eq!(t.count("team"), 3);
    rule.wait_hold(1, 0);
}

#[test]
fn repeated_changes_of_the_same_targets_count_once() {
    let t = Groups::of(&[3, 1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {changes: 3}}");
    let revisions = rule.watch();

    for round in 0..4 {
        t.sources[0].label(format!("{{team: r{round}}}"));
        t.wait_count(&format!("team=r{round}"), 3);
    }

    revisions.assert_never_held();
    t.sources[1].label("{team: blue}");
    rule.wait_hold(0, 1);
}

#[test]
fn additions_repairs_and_deleted_targets_neither_count_nor_wait() {
    let t = Groups::of(&[6, 1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 1, changes: 1}, labels: {include: ['*']}}");
    let revisions = rule.watch();

    t.sources[0].label("{zone: a}");
    t.wait_count("zone", 6);
    for target in (0..6).map(|number| t.named(&format!("n{number}"))) {
        target.label("{team: null, tier: edited}");
        target.wait_labels("{app: bulk, team: crimson, tier: golden, zone: a}");
        target.delete();
    }
    rule.wait_counts("{matched: 1, synced: 1}");
    t.sources[1].label("{team: null, tier: silver}");

    t.named("n6").wait_labels("{app: bulk, tier: silver}");
    revisions.assert_never_held();
}

fn rival(t: &Groups, team: &str, priority: u32) -> Object {
    let (labels, limits) = (json!({"set": {"team": team}}), json!({"removals": 0, "changes": 0}));
    let changes = json!({"labels": labels, "priority": priority, "limits": limits});
    let rule = t.rule_named("$ID-rival", t.spec(&changes.to_string()));
    rule.wait_no_hold();
    rule
}

#[test]
fn a_key_is_handed_to_a_higher_rule_and_back_without_waiting() {
    let t = Groups::of(&[4]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 0, changes: 0}}");
    let (of_rule, of_target) = (rule.watch(), t.named("n0").watch());

    let winner = rival(&t, "blue", 1);
    t.wait_count("team=blue", 4);
    winner.delete_with_keys();
    winner.wait_gone();
    t.wait_count("team=crimson", 4);

    rule.wait_no_hold();
    of_rule.assert_never_held();
    of_target.assert_label_stayed("team");
}

#[test]
fn letting_go_of_a_key_that_another_rule_holds_too_does_not_wait() {
    let t = Groups::of(&[4]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 0, changes: 0}}");
    rival(&t, "crimson", 0);
    let revisions = rule.watch();

    t.sources[0].label("{team: null}");

    for number in 0..4 {
        t.named(&format!("n{number}")).wait_label_managers("team", &["metasync/$ID-rival"]);
    }
    rule.wait_no_hold();
    revisions.assert_never_held();
}

#[test]
fn a_terminating_target_neither_counts_nor_waits() {
    let t = Groups::of(&[3, 1, 4]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 1}}");
    let terminating = ["n0", "n1", "n2", "n4"].map(|name| t.named(name));
    for target in &terminating {
        target.merge("{metadata: {finalizers: [example.com/linger]}}");
        target.delete();
    }
    // Its events come after those of the deletions.
    t.create_target("later", "spare").wait_at("/metadata/labels/team", "crimson");

    t.sources[0].label("{team: null}");
    t.wait_count("team", 6);
    t.sources[1].label("{team: null}");
    t.wait_count("team", 5);
    t.sources[2].label("{team: null}");

    rule.wait_hold(3, 0);
    terminating[3].wait_labels("{app: bulk, tier: golden}");
}
