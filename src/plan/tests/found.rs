//! Keys that were on the target before the rule.

use std::time::Instant;

use serde_json::{Value, json};

use super::{
    Case,
    Claimant::{Kubectl, Rival},
    Intent, KeyStates, OBJECT_NAME, Pair, Request, Snapshot,
};
use crate::{
    object::{Path, Record, record::OwnedValue},
    plan::Verdict,
};

/// The target after a plan without memory, as after a restart.
fn synced(case: &Case, target: &Snapshot) -> Snapshot {
    case.after(&case.plan_for(target, &KeyStates::default(), None), target)
}

fn wanting(value: &'static str) -> Case {
    Case::of_key(Some(value), None, &[])
}

fn adopted(spec: &Value) -> Snapshot {
    let case = Case { spec: spec.clone(), ..Case::of_key(Some("v"), Some("v"), &[]) };
    synced(&case, &case.target())
}

fn outlives_the_rule(target: &Snapshot) -> bool {
    let after = synced(&Case { pair: Pair::Deleted, ..Case::default() }, target);
    assert!(after.rule_ids().all(|id| id != "ours"));
    after.labels.get("k").is_some()
}

#[test]
fn it_goes_only_when_its_source_loses_it() {
    let all = json!({});
    let literal = json!({"labels": {"include": ["*"], "set": {"k": "v"}}});
    let set_from = json!({"labels": {"setFrom": {"k": "metadata.labels.k"}}});
    let ignoring = json!({"missingSourcePolicy": "Ignore"});
    let other_map = json!({"labels": {"include": ["*"], "from": "metadata.annotations"}});
    for (before, after, pair, stays) in [
        (&all, &all, Pair::Found, false),
        (&set_from, &set_from, Pair::Found, false),
        (&all, &ignoring, Pair::Missing, true),
        (&all, &all, Pair::Unmatched, true),
        (&all, &all, Pair::Deleted, true),
        (&all, &other_map, Pair::Found, true),
        (&literal, &all, Pair::Found, true),
    ] {
        let (case, target) = (Case { pair, spec: after.clone(), ..Case::default() }, adopted(before));
        let plan = case.plan_for(&target, &KeyStates::default(), None);
        assert_eq!(plan.decisions[0].verdict == Verdict::LeftAsFound, stays, "{before} {case:?}");
        assert_eq!(matches!(case.request(&plan, &target), Some(Request::Trim { .. })), stays);
        assert_eq!(case.after(&plan, &target).labels.get("k").is_some(), stays);

        let waiting = case.plan_for(&target, &KeyStates::default(), Some(Instant::now()));
        assert!(waiting.decisions[0].owned_after.is_some());
        assert_eq!(waiting.decisions[0].pending.is_none(), stays);
    }
}

#[test]
fn a_change_by_the_rule_ends_it_for_good_but_a_repair_does_not() {
    let target = adopted(&json!({}));
    assert!(!outlives_the_rule(&synced(&wanting("v"), &synced(&wanting("other"), &target))));
    for value in [None, Some("edited".into())] {
        let mut damaged = target.clone();
        damaged.labels = damaged.labels.with(&"k".into(), value.as_ref());
        assert!(outlives_the_rule(&synced(&wanting("v"), &damaged)));
    }
}

#[test]
fn it_is_remembered_through_a_wipe_of_the_record() {
    let case = wanting("v");
    let key_states = case.plan_for(&adopted(&json!({})), &KeyStates::default(), None).key_states;
    let wiped = Case::default().target();
    assert!(outlives_the_rule(&case.after(&case.plan_for(&wiped, &key_states, None), &wiped)));
    assert!(!outlives_the_rule(&synced(&case, &wiped)));
}

#[test]
fn a_rule_that_shares_it_learns_that_it_was_found() {
    let ours = adopted(&json!({})).record("applied.metasync.dev/ours").unwrap();
    for (is_found, claimants) in [(true, &[Rival][..]), (true, &[Rival, Kubectl]), (false, &[Rival])] {
        let case = Case::of_key(Some("v"), Some("v"), claimants);
        let mut target = case.target();
        if is_found {
            target.annotations = target.annotations.with(&"applied.metasync.dev/rival".into(), Some(&(&ours).into()));
        }
        assert_eq!(synced(&case, &target).record("applied.metasync.dev/ours").unwrap().contains("found"), is_found);
    }
}

#[test]
fn a_key_on_offer_is_not_found_even_if_only_a_record_claims_it() {
    let case = Case::of_key(Some("v"), None, &[Rival]);
    let owned =
        OwnedValue { value: "v".into(), trail: Vec::new(), offered: true, found: None, ..OwnedValue::default() };
    let offer = Record::new(OBJECT_NAME, &[(Path::labels().text(), &"k".into(), &owned)]).unwrap().text();
    let mut target = case.target();
    target.labels = target.labels.with(&"k".into(), Some(&"v".into()));
    target.annotations = target.annotations.with(&"applied.metasync.dev/rival".into(), Some(&(&offer).into()));
    let record = synced(&case, &target).record("applied.metasync.dev/ours").unwrap();
    assert!(!record.contains("found"), "{record}");
}

#[test]
fn it_is_offered_to_a_rule_that_waits_for_it() {
    let spec = json!({"removalDelay": "0s"});
    let case = Case { pair: Pair::Deleted, spec, rivals_intent: Intent::Write("new".into()), ..Case::default() };
    let plan = case.plan_for(&adopted(&json!({})), &KeyStates::default(), Some(Instant::now()));
    assert!(plan.decisions[0].owned_after.as_ref().is_some_and(|owned| owned.offered && owned.found.is_some()));
}
