//! The annotation `metasync.dev/approve` releases the one hold that it names.

use std::collections::VecDeque;

use serde_json::json;

use crate::support::{Groups, Object, Test, assert_mentions, eventually};

/// Asserts that approving `old` leaves the hold `id` and every target as they are.
#[track_caller]
fn assert_approves_nothing(t: &Groups, rule: &Object, old: &str, id: &str) {
    assert_ne!(old, id);
    let versions = t.versions();
    rule.approve(old);
    t.let_a_target_pass(rule);
    assert_eq!((rule.at("/status/hold/id"), t.versions()), (json!(id), versions));
}

#[test]
fn an_approved_hold_is_progressing_until_it_is_done_also_across_a_kill() {
    let t = Groups::of(&[30]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 2, changes: 2}}");
    t.sources[0].label("{team: null, tier: silver}");
    let id = rule.wait_hold(30, 30);
    operator.kill();
    let mut slow = t.operator_with(&["--max-writes-per-second=1"]);

    rule.approve(&id);

    assert_eq!(rule.wait_reason("Progressing")["hold"]["id"], id);
    eventually("some removals", || t.count("team") < 28);
    slow.kill();
    assert!(t.count("team") > 2);
    operator.restart();

    rule.wait_no_hold();
    assert_eq!((t.count("team"), t.count("tier=silver")), (0, 30));
}

#[test]
fn an_approval_that_is_left_on_the_rule_does_not_release_the_same_mistake_again() {
    let t = Groups::of(&[6]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 0}}");
    t.sources[0].label("{team: null}");
    let first = rule.wait_hold(6, 0);
    rule.approve(&first);
    rule.wait_no_hold();
    assert_eq!(t.count("team"), 0);
    t.sources[0].label(Groups::LABELS);
    t.wait_count("team", 6);
    operator.restart();

    t.sources[0].label("{team: null}");

    assert_approves_nothing(&t, &rule, &first, &rule.wait_hold(6, 0));
    assert_eq!(t.count("team"), 6);
}

#[test]
fn a_hold_that_was_undone_comes_back_with_a_new_id() {
    let t = Groups::of(&[6]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 2}}");
    t.sources[0].label("{team: null}");
    let first = rule.wait_hold(6, 0);
    t.sources[0].label(Groups::LABELS);
    rule.wait_no_hold();

    t.sources[0].label("{team: null}");

    assert_approves_nothing(&t, &rule, &first, &rule.wait_hold(6, 0));
}

#[test]
fn the_id_changes_with_the_spec_and_when_another_key_joins() {
    let t = Groups::of(&[6]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 2}, labels: {include: [team, tier, zone]}}");
    t.sources[0].label("{zone: a}");
    t.wait_count("zone", 6);
    t.sources[0].label("{team: null}");
    let first = rule.wait_hold(6, 0);

    rule.merge("{spec: {priority: 1}}");
    let second = rule.wait_hold(6, 0);
    assert_approves_nothing(&t, &rule, &first, &second);

    t.sources[0].label("{zone: null}");
    rule.wait("another id", |rule| rule["status"]["hold"]["id"] != second);
    let third = rule.wait_hold(6, 0);
    assert_approves_nothing(&t, &rule, &second, &third);

    rule.approve(&third);
    rule.wait_no_hold();
    assert_eq!((t.count("team"), t.count("zone")), (0, 0));
}

#[test]
fn the_id_changes_when_the_count_has_doubled_and_not_before() {
    let t = Groups::of(&[4, 3, 1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 0}}");
    t.sources[0].label("{team: null}");
    let first = rule.wait_hold(4, 0);

    t.sources[1].label("{team: null}");
    assert_eq!(rule.wait_hold(7, 0), first);
    t.sources[2].label("{team: null}");

    assert_approves_nothing(&t, &rule, &first, &rule.wait_hold(8, 0));
}

#[test]
fn an_approval_does_not_cover_what_happens_before_the_operator_sees_it() {
    let t = Groups::of(&[2, 10]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 1}}");
    t.sources[0].label("{team: null}");
    let first = rule.wait_hold(2, 0);
    operator.kill();
    rule.approve(&first);
    t.sources[1].label("{team: null}");

    operator.restart();

    assert_ne!(rule.wait_hold(10, 0), first);
    t.wait_count("team", 10);
    assert_eq!((t.named("n0").labels().get("team"), t.named("n1").labels().get("team")), (None, None));
}

#[test]
fn approved_losses_are_finished_after_two_kills_and_never_count() {
    let t = Groups::of(&[12]);
    let mut operator = t.operator_with(&["--max-writes-per-second=2"]);
    let rule = t.synced_rule("{limits: {removals: 8}}");
    t.sources[0].label("{team: null}");
    let id = rule.wait_hold(12, 0);
    let revisions = rule.watch();

    rule.approve(&id);
    for left in [9, 5] {
        eventually("some removals", || t.count("team") <= left);
        operator.restart();
    }

    rule.wait_no_hold();
    assert_eq!(t.count("team"), 0);
    for status in revisions.all().iter().map(|rule| &rule["status"]) {
        assert!(
            status["recentLosses"].is_null() && (status["hold"].is_null() || status["hold"]["id"] == id),
            "{status:#}"
        );
    }
}

#[test]
fn a_value_that_changes_while_it_waits_gets_a_new_id_and_is_shown() {
    let t = Groups::of(&[3]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {changes: 2}}");
    t.sources[0].label("{team: second}");
    let first = rule.wait_hold(0, 3);

    t.sources[0].label("{team: third}");

    rule.wait("another id", |rule| rule["status"]["hold"]["id"] != first);
    assert_approves_nothing(&t, &rule, &first, &rule.wait_hold(0, 3));
    assert!(!rule.at("/status").to_string().contains("third"));
    assert_mentions(t.ask("explain widgets.$ID.example.com/n0 -n $ID").success(), &[r#"change to "third" waits"#]);
    assert_mentions(t.ask("approve csync/$ID --yes").success(), &[r#"to "third""#, "3 targets"]);
    t.wait_count("team=third", 3);
}

#[test]
fn pods_that_come_and_go_neither_trip_a_limit_nor_void_an_approval() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {$ID-team: red, $ID-tier: gold}}");
    let _operator = t.operator();
    let rule =
        t.copy_rule("{targets: [{apiVersion: v1, kind: Pod, namespace: $ID}], limits: {removals: 0, changes: 0}}");
    let mut numbers = 0..;
    let mut start = || {
        let pod = t.pod(format!("{{name: pod-{}}}", numbers.next().unwrap()));
        pod.wait_at(&t.expand("/metadata/labels/$ID-tier"), "gold");
        pod
    };
    let lasting: Vec<_> = (0..4).map(|_| start()).collect();
    let mut passing: VecDeque<_> = (0..4).map(|_| start()).collect();
    let mut replace_pods = || {
        for _ in 0..12 {
            passing.pop_front().unwrap().delete();
            passing.push_back(start());
        }
    };
    rule.wait_synced();
    let revisions = rule.watch();

    replace_pods();
    rule.pass_again("Synced");
    assert!(revisions.all().iter().all(|rule| rule["status"]["hold"].is_null()));

    source.label("{$ID-team: null}");
    let id = rule.wait_hold(8, 0);
    replace_pods();
    assert_eq!(rule.wait_hold(4, 0), id);
    rule.approve(&id);
    replace_pods();

    rule.wait_no_hold();
    for pod in lasting {
        assert_eq!(pod.labels(), t.parse("{$ID-tier: gold}"));
    }
}
