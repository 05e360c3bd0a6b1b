//! Orders of causes, approvals, outages and crashes, each with what it must come to.

use serde_json::{Value, json};

use super::{
    Run,
    Step::{
        self, Approve, Arrive, Change, Crash, Drop, DropAndChange, DropLater, Edit, Hide, Recreate, SetLimits, Share,
        Suspend, Undo, Unpair, Upgrade, Wait, Write,
    },
};
use crate::api::{Hold, Status};

const ALL: [bool; 3] = [false; 3];
const SECOND_DOWN: [bool; 3] = [false, true, false];

/// The removals and changes that happen, those that are on hold at the end, and how many ids there have been.
type Expected = ([usize; 2], Option<[i64; 2]>, usize);

/// After a crash or a suspension, the next step happens before an operator looks again.
#[track_caller]
fn check(limits: &Value, steps: &[Step], expected: Expected) {
    let mut run = Run::new(limits);
    for step in steps.iter().chain(&[Write(usize::MAX), Write(usize::MAX)]) {
        run.happen(step);
        match step {
            Crash | Suspend => {}
            Write(writes) => run.come_to_rest(*writes),
            _ => run.come_to_rest(0),
        }
    }
    let changes = run.written.iter().filter(|(_, (.., value))| value.is_some()).count();
    let held = run.held().map(|held| [held.removals, held.changes]);
    assert_eq!(([run.written.len() - changes, changes], held, run.ids.len()), expected, "{limits} {steps:?}");
}

fn drop(targets: std::ops::Range<u8>) -> Step {
    Drop(targets, "a")
}

#[test]
fn a_cause_is_held_whole_and_only_its_own_id_releases_it() {
    let same = || SetLimits(json!({"removals": 5}));
    let cases = [
        (vec![drop(0..5)], ([5, 0], None, 0)),
        (vec![drop(0..6)], ([0, 0], Some([6, 0]), 1)),
        (vec![drop(0..6), Undo(0..6)], ([0, 0], None, 1)),
        (vec![drop(0..50), drop(50..52), Undo(0..50)], ([2, 0], None, 1)),
        (vec![drop(0..50), Undo(0..48)], ([0, 0], Some([2, 0]), 1)),
        (vec![drop(0..50), Crash, Undo(0..48)], ([0, 0], Some([2, 0]), 1)),
        (vec![drop(0..20), drop(20..30), Undo(22..30), Undo(0..20)], ([0, 0], Some([2, 0]), 1)),
        (vec![drop(0..6), Wait(60), Crash], ([0, 0], Some([6, 0]), 1)),
        (vec![drop(0..50), Approve], ([50, 0], None, 1)),
        (vec![drop(0..50), Approve, Write(20), Crash], ([50, 0], None, 1)),
        (vec![drop(0..50), Approve, Write(99), drop(0..50)], ([50, 0], Some([50, 0]), 2)),
        (vec![drop(0..50), same()], ([0, 0], Some([50, 0]), 2)),
        (vec![drop(0..10), drop(10..19)], ([0, 0], Some([19, 0]), 1)),
        (vec![drop(0..10), drop(10..20)], ([0, 0], Some([20, 0]), 2)),
        (vec![drop(0..10), Drop(0..1, "b")], ([0, 0], Some([10, 0]), 2)),
        (vec![DropAndChange(0..10, 5..30)], ([0, 0], Some([10, 25]), 1)),
        (vec![drop(0..10), Change(20..30, "b")], ([0, 10], Some([10, 0]), 1)),
        (vec![DropLater(0..10)], ([0, 0], None, 0)),
        (vec![DropLater(0..10), drop(0..1)], ([0, 0], Some([10, 0]), 1)),
        (vec![drop(0..3), Write(9), Crash, drop(3..6), Wait(60), Crash], ([3, 0], Some([3, 0]), 1)),
        (vec![drop(0..3), Write(9), drop(3..6), Wait(60), same()], ([3, 0], Some([3, 0]), 2)),
        (vec![drop(0..3), Write(9), Wait(11), drop(3..6)], ([6, 0], None, 0)),
        (vec![drop(0..4), Write(9), drop(0..4), Write(9), Crash, drop(0..5)], ([13, 0], None, 0)),
        (vec![Edit(0..5), Write(9), Recreate(0..5, false)], ([10, 0], None, 0)),
        (vec![drop(0..6), SetLimits(json!({"removals": 6}))], ([6, 0], None, 1)),
        (vec![drop(0..60), SetLimits(json!({"removals": "unlimited"}))], ([60, 0], None, 1)),
        (vec![drop(0..1), Write(9), SetLimits(json!({"removals": 0})), Drop(0..1, "b")], ([1, 0], Some([1, 0]), 1)),
    ];
    for (steps, expected) in cases {
        check(&json!({"removals": 5}), &steps, expected);
    }
}

#[test]
fn with_no_limit_accidents_and_mass_removals_are_held() {
    let one_by_one = |count| (0..count).flat_map(|number| [drop(number..number + 1), Write(1)]).collect();
    let cases = [
        (vec![drop(0..15)], ([15, 0], None, 0)),
        (vec![drop(0..16)], ([0, 0], Some([16, 0]), 1)),
        (one_by_one(17), ([15, 0], Some([2, 0]), 2)),
        (vec![Crash, drop(0..15)], ([15, 0], None, 0)),
        (vec![DropAndChange(0..60, 0..60)], ([0, 60], Some([60, 0]), 1)),
        (vec![Edit(0..1)], ([0, 0], Some([1, 0]), 1)),
        (vec![Crash, Edit(0..1), Crash, Wait(60), Crash], ([0, 0], Some([1, 0]), 1)),
        (vec![Edit(0..0), drop(0..1)], ([1, 0], None, 0)),
        (vec![Edit(0..0), Crash, drop(0..1)], ([1, 0], None, 0)),
        (vec![DropLater(0..1), Edit(0..0), Drop(0..1, "later")], ([1, 0], None, 0)),
        (vec![Edit(0..1), drop(1..2), Undo(0..1)], ([1, 0], None, 2)),
        (vec![Edit(0..2), Approve, Write(1), Crash, drop(5..6)], ([2, 0], Some([1, 0]), 2)),
        (vec![Hide(SECOND_DOWN), Edit(20..21), Crash, Wait(0), Hide(ALL)], ([0, 0], Some([1, 0]), 1)),
        (vec![Edit(0..1), Unpair(0..1), Unpair(0..0)], ([0, 0], Some([1, 0]), 1)),
        (vec![Unpair(0..1), Edit(0..1), Crash, Wait(0), Unpair(0..0)], ([0, 0], Some([1, 0]), 1)),
        (vec![Recreate(0..1, false), Unpair(0..1), Crash, Wait(0), Unpair(0..0)], ([0, 0], Some([1, 0]), 1)),
        (vec![Unpair(0..1), drop(0..1), Unpair(0..0)], ([1, 0], None, 0)),
        (vec![Edit(0..1), Suspend, Crash], ([0, 0], Some([1, 0]), 1)),
        (vec![Edit(0..0), Suspend, drop(0..1)], ([1, 0], None, 0)),
        (vec![Recreate(0..1, false), Suspend, Crash], ([0, 0], Some([1, 0]), 1)),
        (vec![Recreate(0..1, false)], ([0, 0], Some([1, 0]), 1)),
        (vec![Crash, Recreate(0..1, false), Recreate(1..2, true), Crash], ([0, 0], Some([1, 0]), 1)),
        (vec![Recreate(0..1, true), drop(0..1)], ([1, 0], None, 0)),
        (vec![Recreate(0..1, true), Crash, drop(0..1)], ([1, 0], None, 0)),
        (vec![Recreate(0..1, false), Share(0..1), Share(0..0)], ([0, 0], Some([1, 0]), 1)),
        (vec![Edit(0..1), Share(0..1), Share(0..0)], ([0, 0], Some([1, 0]), 1)),
        (vec![Edit(0..1), Share(0..1), Undo(0..1), Share(0..0)], ([0, 0], None, 1)),
        (vec![Edit(0..1), Share(0..1), Undo(0..1), drop(0..1)], ([0, 0], None, 1)),
        (vec![Upgrade(0..1), Recreate(0..1, false)], ([0, 0], Some([1, 0]), 1)),
        (vec![Upgrade(0..1), Unpair(0..1), Recreate(0..1, false), Unpair(0..0)], ([0, 0], Some([1, 0]), 1)),
        (vec![Upgrade(0..1), Recreate(0..1, true), drop(0..1)], ([1, 0], None, 0)),
        (vec![DropLater(0..1), Recreate(0..1, true), Drop(0..1, "later")], ([0, 0], Some([1, 0]), 1)),
        (vec![Arrive(0)], ([1, 0], None, 0)),
        (vec![Recreate(0..1, true), Arrive(0)], ([0, 0], Some([1, 0]), 1)),
        (vec![Recreate(0..1, true), Crash, Arrive(0)], ([0, 0], Some([1, 0]), 1)),
        (vec![Recreate(20..21, true), Hide(SECOND_DOWN), Arrive(20), Hide(ALL)], ([0, 0], Some([1, 0]), 1)),
        (vec![Recreate(0..1, true), Arrive(0), Undo(0..1), drop(0..1)], ([1, 0], None, 1)),
        (vec![Recreate(0..1, true), Crash, Recreate(0..1, false)], ([0, 0], Some([1, 0]), 1)),
        (vec![Recreate(0..1, true), Crash, DropLater(0..1), Crash, Drop(0..1, "later")], ([1, 0], None, 0)),
        (vec![Recreate(20..21, true), Crash, Hide(SECOND_DOWN), drop(20..21), Crash, Hide(ALL)], ([1, 0], None, 0)),
    ];
    for (steps, expected) in cases {
        check(&Value::Null, &steps, expected);
    }
}

#[test]
fn a_target_that_is_behind_is_no_reason_to_suspect_the_others() {
    const GOES: Expected = ([1, 0], None, 0);
    const IS_HELD: Expected = ([0, 0], Some([1, 0]), 1);
    for [leave, come_back] in [[Unpair(20..21), Unpair(0..0)], [Hide(SECOND_DOWN), Hide(ALL)]] {
        let cases = [
            (vec![Edit(0..0), Crash, drop(0..1)], GOES),
            (vec![Edit(0..0), Crash, Wait(0), Crash, drop(0..1)], GOES),
            (vec![Recreate(0..1, true), Crash, drop(0..1)], GOES),
            (vec![Edit(0..0), Crash, Edit(0..1)], IS_HELD),
            (vec![Edit(0..0), Crash, Recreate(0..1, false)], IS_HELD),
            (vec![Edit(20..21), Crash, Wait(0), Crash, come_back.clone()], IS_HELD),
            (vec![Recreate(20..21, false), Recreate(0..1, true), Crash, Wait(0), Crash, come_back], IS_HELD),
        ];
        for (steps, expected) in cases {
            check(&Value::Null, &[vec![leave.clone()], steps].concat(), expected);
        }
    }
    let falls_behind_later = [Unpair(0..1), Edit(0..0), Crash, Hide(SECOND_DOWN), drop(20..21), Crash, Hide(ALL)];
    check(&Value::Null, &falls_behind_later, GOES);
    let with_its_set = [Unpair(20..21), Edit(20..21), Crash, Hide(SECOND_DOWN), Unpair(0..0), Crash, Hide(ALL)];
    check(&Value::Null, &with_its_set, IS_HELD);
}

#[test]
fn a_hold_stands_while_some_of_it_is_unknown() {
    let cases = [
        (vec![drop(10..30), Crash, Hide(SECOND_DOWN), Hide(ALL)], ([0, 0], Some([20, 0]), 1)),
        (vec![drop(10..30), Crash, Hide(SECOND_DOWN), Undo(0..20), Crash], ([0, 0], Some([10, 0]), 1)),
        (vec![drop(20..40), Crash, Hide(SECOND_DOWN), drop(0..1), drop(1..2)], ([0, 0], Some([22, 0]), 1)),
        (
            vec![drop(10..30), Crash, Hide(SECOND_DOWN), Approve, Write(99), Crash, Wait(60), Hide(ALL)],
            ([20, 0], None, 1),
        ),
        (vec![drop(10..30), Crash, Hide(SECOND_DOWN), Approve, Write(99), drop(0..20)], ([10, 0], Some([20, 0]), 2)),
        (vec![Hide(SECOND_DOWN), drop(0..20), Undo(0..20)], ([0, 0], None, 1)),
    ];
    for (steps, expected) in cases {
        check(&json!({"removals": 15}), &steps, expected);
    }
}

#[test]
fn an_approval_covers_its_own_targets_and_values_and_never_counts() {
    let twice_killed = [Approve, Write(4), Crash, Write(4), Crash];
    let cases = [
        ([&[drop(0..12)][..], &twice_killed].concat(), ([12, 0], None, 1)),
        ([&[drop(0..12)][..], &twice_killed, &[Write(9), drop(20..28)]].concat(), ([20, 0], None, 1)),
        (vec![drop(0..12), Approve, Write(4), Crash, drop(20..29)], ([12, 0], Some([9, 0]), 2)),
        (vec![Change(0..9, "b"), Change(0..9, "c")], ([0, 0], Some([0, 9]), 2)),
        (vec![Change(0..9, "b"), Approve, Crash, Change(0..9, "c")], ([0, 0], Some([0, 9]), 2)),
        (vec![Change(0..8, "b"), Write(9), Crash, Change(0..8, "c")], ([0, 16], None, 0)),
    ];
    for (steps, expected) in cases {
        check(&json!({"removals": 8, "changes": 8}), &steps, expected);
    }
}

#[test]
fn a_hold_that_names_no_target_stands_and_is_finished_by_its_count() {
    let keys = json!([{"action": "Remove", "path": "metadata.labels", "key": "a"}]);
    let hold = json!({"id": "h1", "removals": 20, "changes": 0, "keys": keys, "generation": 1, "baseline": 20, "allowedRemovals": 15});
    // The targets that have a loss, the sets that are down, and whether it is approved; then what is written and held
    for (targets, hidden, is_approved, expected) in [
        (10..30, ALL, false, (0, Some(20))),
        (10..30, SECOND_DOWN, false, (0, Some(20))),
        (12..30, ALL, true, (18, None)),
        (10..30, SECOND_DOWN, true, (10, None)),
        (10..31, ALL, true, (0, Some(21))),
    ] {
        let mut run = Run::new(&json!({"removals": 15}));
        let hold: Hold = serde_json::from_value(hold.clone()).unwrap();
        run.stored = Status { hold: Some(hold), observed_generation: Some(1), ..Status::default() };
        run.approval = is_approved.then(|| "h1".to_owned());
        for step in [Crash, drop(targets.clone()), Hide(hidden)] {
            run.happen(&step);
        }
        run.come_to_rest(usize::MAX);
        assert_eq!((run.written.len(), run.held().map(|held| held.removals)), expected, "{targets:?} {hidden:?}");
        assert_eq!(run.ids.contains("h1"), targets.end == 30);
    }
}
