//! Delays and handovers, on a clock that the test moves.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{
    Case,
    Claimant::{Helm, Kubectl, Manager, Record, Rival},
    Intent, KeyStates, Label, Pair,
};
use crate::object::Snapshot;

/// A target that owned the one key, and whose plans are all carried out.
struct Run {
    case: Case,
    target: Snapshot,
    key_states: KeyStates,
    start: Instant,
}

impl Run {
    fn new(key: &'static str) -> Self {
        let label = Label { on_source: None, on_target: Some("old"), claimants: vec![Manager, Record] };
        let case = Case { labels: [(key, label)].into(), ..Case::default() };
        Self { target: case.target(), case, key_states: KeyStates::default(), start: Instant::now() }
    }

    /// Whether the target has a label after a plan at this second.
    fn has_key_at(&mut self, second: u64) -> bool {
        let plan = self.case.plan_for(&self.target, &self.key_states, Some(self.start + Duration::from_secs(second)));
        self.target = self.case.after(&plan, &self.target);
        self.key_states = plan.key_states;
        self.target.labels.iter().next().is_some()
    }
}

#[test]
fn a_key_stays_for_the_delay_and_is_repaired_meanwhile() {
    let mut run = Run::new("alone");
    assert!(run.has_key_at(0));
    run.target = Case::default().target();
    assert!(run.has_key_at(9));
    assert!(!run.has_key_at(10));
}

#[test]
fn a_late_write_of_the_rules_own_is_not_undone_while_the_key_waits_for_its_removal() {
    let mut run = Run::new("alone");
    assert!(run.has_key_at(0));
    let mut writer = Run::new("alone");
    writer.case.labels.get_mut("alone").unwrap().on_source = Some("new");
    assert!(writer.has_key_at(0));

    run.target = writer.target;
    assert!(run.has_key_at(9));
    assert_eq!(&**run.target.labels.get("alone").unwrap(), "new");
    assert!(!run.has_key_at(10));
}

#[test]
fn a_removal_that_falls_due_while_the_source_is_unknown_happens_once_it_is_known() {
    for pair in [Pair::Unknown, Pair::Stale, Pair::Ambiguous] {
        let mut run = Run::new("alone");
        assert!(run.has_key_at(0));
        run.case.pair = pair;
        assert!(run.has_key_at(3));
        run.case.pair = Pair::Found;
        assert!(run.has_key_at(9));
        run.case.pair = pair;
        assert_eq!([10, 100].map(|second| run.has_key_at(second)), [true; 2]);
        run.case.pair = Pair::Found;
        assert!(!run.has_key_at(101), "{pair:?}");
    }
}

#[test]
fn an_unknown_source_starts_no_delay_and_a_key_that_is_wanted_again_ends_one() {
    for (pair, on_source) in [(Pair::Found, Some("old")), (Pair::Found, Some("not valid")), (Pair::Unknown, None)] {
        let mut run = Run::new("alone");
        assert!(on_source.is_none() || run.has_key_at(0));
        (run.case.pair, run.case.labels.get_mut("alone").unwrap().on_source) = (pair, on_source);
        assert!(run.has_key_at(5));
        (run.case.pair, run.case.labels.get_mut("alone").unwrap().on_source) = (Pair::Found, None);
        assert_eq!([20, 29, 30].map(|second| run.has_key_at(second)), [true, true, false]);
    }
}

#[test]
fn an_offer_stands_still_while_the_source_is_unknown() {
    for pair in [Pair::Unknown, Pair::Ambiguous] {
        let mut run = Run::new("k");
        assert_eq!([0, 10, 11].map(|second| run.has_key_at(second)), [true; 3]);
        run.case.pair = pair;
        assert_eq!([15, 50].map(|second| run.has_key_at(second)), [true; 2]);
        run.case.pair = Pair::Found;
        assert_eq!([100, 105, 106].map(|second| run.has_key_at(second)), [true, true, false]);
    }
}

#[test]
fn a_key_that_another_rule_may_want_is_offered_before_it_goes() {
    let mut run = Run::new("k");
    assert_eq!([0, 10].map(|second| run.has_key_at(second)), [true; 2]);
    assert!(run.target.records().all(|(_, record)| record.contains(r#""offered":true"#)));
    assert_eq!([11, 20, 21].map(|second| run.has_key_at(second)), [true, true, false]);
}

#[test]
fn a_rule_that_is_known_not_to_want_the_key_gets_no_offer_and_one_that_does_is_waited_for() {
    for (intent, presence) in [
        (Intent::Nothing, [true, false, false, false, false]),
        (Intent::Loading, [true, true, true, true, false]),
        (Intent::Retrying, [true, true, true, true, false]),
        (Intent::Defer, [true, true, true, true, false]),
        (Intent::Write("new".into()), [true, true, true, true, false]),
    ] {
        let mut run = Run::new("k");
        run.case.rivals_intent = intent;
        assert_eq!([0, 10, 11, 70, 71].map(|second| run.has_key_at(second)), presence);
    }
}

#[test]
fn a_key_that_is_edited_while_on_offer_is_repaired_before_the_heir_is_asked_again() {
    let mut run = Run::new("k");
    run.case.rivals_intent = Intent::Write("new".into());
    assert_eq!([0, 10, 11].map(|second| run.has_key_at(second)), [true; 3]);
    run.target = Case::of_key(None, Some("edited"), &[Record, Kubectl]).target();
    run.case.rivals_intent = Intent::Defer;
    assert!(run.has_key_at(12));
    assert_eq!(&**run.target.labels.get("k").unwrap(), "old");
    run.case.rivals_intent = Intent::Nothing;
    assert!(!run.has_key_at(13));
}

#[test]
fn a_release_that_was_planned_but_not_sent_does_not_start_the_delay_again() {
    let case = Case::of_key(None, Some("old"), &[Manager, Record, Rival]);
    let (target, start, mut key_states) = (case.target(), Instant::now(), KeyStates::default());
    let is_held = [0, 10, 11].map(|second| {
        let plan = case.plan_for(&target, &key_states, Some(start + Duration::from_secs(second)));
        key_states = plan.key_states;
        plan.decisions.iter().any(|decision| decision.owned_after.is_some())
    });
    assert_eq!(is_held, [true, false, false]);
}

#[test]
fn a_key_that_someone_sets_right_after_its_removal_is_theirs() {
    let mut run = Run::new("alone");
    assert_eq!([0, 10].map(|second| run.has_key_at(second)), [true, false]);
    let theirs = Label { on_source: None, on_target: Some("theirs"), claimants: vec![Kubectl] };
    run.target = Case { labels: [("alone", theirs)].into(), ..Case::default() }.target();
    assert_eq!([11, 100].map(|second| run.has_key_at(second)), [true, true]);
}

#[test]
fn a_key_that_waits_for_its_removal_is_not_won_back_from_another_rule() {
    let mut run = Run::new("k");
    run.case.spec = serde_json::json!({"priority": 1});
    assert!(run.has_key_at(0));
    run.target = Case::of_key(None, Some("theirs"), &[Record, Rival]).target();
    assert!(run.has_key_at(1));
    assert_eq!(&**run.target.labels.get("k").unwrap(), "theirs");
}

#[test]
fn a_deleted_rule_remembers_nothing_of_a_target_that_it_need_not_write_again() {
    let mut run = Run::new("k");
    run.case.pair = Pair::Deleted;
    assert!(run.has_key_at(0));
    // The record is wiped, and the other rule writes the key.
    run.target = Case::of_key(None, Some("old"), &[Rival]).target();
    assert!(run.has_key_at(10));
    assert!(run.key_states.is_empty(), "{:?}", run.key_states);
}

#[test]
fn a_deleted_rule_is_done_with_a_target_on_which_someone_has_taken_the_key_of_an_earlier_spec() {
    let mut run = Run::new("alone");
    (run.case.earlier_spec, run.case.spec) = (Some(json!({})), json!({"labels": {"include": ["other"]}}));
    assert!(run.has_key_at(0));

    run.case.labels.insert("alone", Label { on_source: None, on_target: Some("theirs"), claimants: vec![Helm] });
    run.case.pair = Pair::Deleted;
    let plan = run.case.plan_for(&run.case.target(), &run.key_states, Some(run.start + Duration::from_secs(1)));
    assert_eq!(run.case.request(&plan, &run.case.target()), None);
    assert!(!plan.needs_history);
}
