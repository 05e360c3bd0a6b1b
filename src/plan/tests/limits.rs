//! What counts against a rule's limits, and what becomes of a key while its loss is withheld.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{
    Case,
    Claimant::{Helm, Kubectl, Manager, Record, Rival},
    Intent, KeyStates, Pair,
};
use crate::rule::LossKind::{Change, Removal};

fn limited(case: Case) -> Case {
    Case {
        spec: json!({"limits": {"removals": 0}, "removalDelay": "0s"}),
        rivals_intent: Intent::Nothing,
        withholds_losses: true,
        ..case
    }
}

#[test]
fn only_the_removal_or_change_of_a_held_value_counts_and_waits() {
    // The value on the source and on the target, and who claims it; then the loss, and the value afterwards
    let cases = [
        ((None, Some("old"), &[Manager, Record][..]), (Some(Removal), Some("old"))),
        ((Some("new"), Some("old"), &[Manager, Record]), (Some(Change), Some("old"))),
        ((Some("new"), None, &[]), (None, Some("new"))),
        ((Some("new"), None, &[Record]), (None, Some("new"))),
        ((Some("new"), Some("edited"), &[Record, Kubectl]), (None, Some("new"))),
        ((None, Some("old"), &[Manager, Record, Rival]), (Some(Removal), Some("old"))),
        ((None, Some("old"), &[Manager, Record, Helm]), (None, Some("old"))),
    ];
    for (key @ (on_source, on_target, claimants), (loss, after)) in cases {
        let case = limited(Case::of_key(on_source, on_target, claimants));
        let plan = case.plan_for(&case.target(), &KeyStates::default(), Some(Instant::now()));
        assert_eq!(plan.losses.first().map(|loss| loss.kind), loss, "{key:?}");
        assert_eq!(case.after(&plan, &case.target()).labels.get("k").map(|value| &**value), after, "{key:?}");
    }
}

#[test]
fn leaving_a_key_to_a_rule_that_still_wants_it_does_not_count() {
    let shared = limited(Case::of_key(None, Some("old"), &[Manager, Record, Rival]));
    for rivals_intent in [Intent::Write("old".into()), Intent::Unknown] {
        let case = Case { rivals_intent, ..shared.clone() };
        assert_eq!(case.plan_for(&case.target(), &KeyStates::default(), Some(Instant::now())).losses, []);
    }
}

#[test]
fn a_withheld_key_is_repaired_to_its_earlier_value_until_its_loss_is_allowed() {
    for on_source in [None, Some("new")] {
        let mut case = limited(Case::of_key(on_source, Some("old"), &[Manager, Record]));
        let edited = Case::of_key(None, Some("edited"), &[Record, Kubectl]).target();
        let (mut key_states, now) = (KeyStates::default(), Some(Instant::now()));
        for target in [case.target(), Case::default().target(), edited] {
            let plan = case.plan_for(&target, &key_states, now);
            assert_eq!((plan.losses.len(), &**case.after(&plan, &target).labels.get("k").unwrap()), (1, "old"));
            key_states = plan.key_states;
        }
        case.withholds_losses = false;
        let plan = case.plan_for(&case.target(), &key_states, now);
        assert_eq!(case.after(&plan, &case.target()).labels.get("k").map(|value| &**value), on_source);
    }
}

#[test]
fn a_removal_counts_during_its_delay_unless_another_rule_will_take_the_key() {
    for (intent, is_due) in [(Intent::Nothing, Some(false)), (Intent::Write("old".into()), None)] {
        let spec = json!({"limits": {"removals": 0}});
        let case = Case { spec, rivals_intent: intent, ..Case::of_key(None, Some("old"), &[Manager, Record]) };
        let plan = case.plan_for(&case.target(), &KeyStates::default(), Some(Instant::now()));
        assert_eq!(plan.losses.first().map(|loss| loss.is_due), is_due);
    }
}

#[test]
fn keep_holds_a_key_only_while_the_target_has_no_source() {
    for (pair, stays) in [(Pair::Missing, true), (Pair::Found, false), (Pair::Unmatched, false)] {
        let spec = json!({"missingSourcePolicy": "Keep", "removalDelay": "0s"});
        let key = Case::of_key(None, Some("old"), &[Manager, Record]);
        let case = Case { spec, pair, rivals_intent: Intent::Nothing, ..key };
        let plan = case.plan_for(&case.target(), &KeyStates::default(), Some(Instant::now() + Duration::from_hours(1)));
        assert_eq!(case.after(&plan, &case.target()).labels.get("k").is_some(), stays, "{pair:?}");
    }
}
