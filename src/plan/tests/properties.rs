//! What holds for every target, however its keys are claimed.

use std::collections::BTreeMap;

use proptest::{prelude::*, sample, test_runner::RngSeed};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    Case,
    Claimant::{Helm, Kubectl, Manager, Record, Rival},
    KeyStates, Label, Pair,
};
use crate::plan::Request;

/// The rule never selects the last two: one is excluded, and one is a system key.
const KEYS: [&str; 5] = ["a", "b", "c", "excluded", "k8s.io/a"];

fn label() -> impl Strategy<Value = Label> {
    let on_source = sample::select(vec![None, Some("1"), Some("2"), Some(""), Some("not valid")]);
    let on_target = sample::select(vec![None, Some("1"), Some("2"), Some("")]);
    let claimants = sample::subsequence(vec![Manager, Record, Rival, Helm, Kubectl], 0..=3);
    (on_source, on_target, claimants).prop_map(|(on_source, on_target, claimants)| Label {
        on_source,
        on_target,
        claimants,
    })
}

fn case_among(pairs: &'static [Pair]) -> impl Strategy<Value = Case> {
    let labels = prop::collection::btree_map(sample::select(&KEYS[..]), label(), 0..=KEYS.len());
    let policy = sample::select(vec!["Report", "Yield", "Force", "TargetWins"]);
    (labels, sample::select(pairs), policy, -1..=1, any::<bool>()).prop_map(
        |(labels, pair, policy, priority, is_controlled)| {
            let mapping = json!({"include": ["*"], "exclude": ["excluded"]});
            Case {
                labels,
                pair,
                is_controlled,
                spec: json!({"conflictPolicy": policy, "priority": priority, "labels": mapping}),
                ..Case::default()
            }
        },
    )
}

fn any_case() -> impl Strategy<Value = Case> {
    use Pair::{Ambiguous, Deleted, Found, Missing, Orphaned, Stale, Unknown, Unmatched};
    case_among(&[Found, Found, Found, Missing, Ambiguous, Stale, Unknown, Unmatched, Deleted, Orphaned])
}

/// The labels that go by the decisions, or by what the server would make of the next request.
fn removed(case: &Case) -> Vec<(&'static str, &Label)> {
    let (plan, target) = (case.plan(), case.target());
    let (after, request) = (case.after(&plan, &target), case.request(&plan, &target));
    let goes = |key: &str, label: &Label| match &request {
        _ if after.labels.get(key).is_none() => true,
        Some(Request::Patch(body)) => body["metadata"]["labels"].get(key) == Some(&Value::Null),
        Some(Request::Apply(body)) => {
            let is_ours_alone = label.claimants.iter().filter(|claimant| **claimant != Record).eq([&Manager]);
            is_ours_alone && body["metadata"]["labels"].get(key).is_none()
        }
        Some(Request::Trim { .. } | Request::Disown(_)) | None => false,
    };
    let present = case.labels.iter().filter(|(_, label)| label.on_target.is_some());
    present.filter(|(key, label)| goes(key, label)).map(|(key, label)| (*key, label)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn planning_after_its_own_plan_changes_nothing(case in any_case()) {
        let after = case.after(&case.plan(), &case.target());
        let again = case.plan_for(&after, &KeyStates::default(), None);
        prop_assert!(again.decisions.iter().all(|decision| decision.change.is_none()));
        prop_assert_eq!(case.request(&again, &after), None);
    }

    #[test]
    fn no_key_that_the_rule_does_not_hold_is_removed(case in any_case()) {
        for (key, Label { claimants, .. }) in removed(&case) {
            prop_assert!(KEYS[..3].contains(&key), "{} was never written by the rule", key);
            prop_assert!(claimants.contains(&Manager) || claimants.contains(&Record), "{} is not held", key);
            prop_assert!(!claimants.contains(&Helm) && !claimants.contains(&Rival), "{} is applied by another", key);
        }
    }

    #[test]
    fn an_unknown_source_removes_nothing(case in case_among(&[Pair::Unknown, Pair::Stale, Pair::Ambiguous])) {
        prop_assert!(removed(&case).is_empty());
    }

    #[test]
    fn orphaning_changes_no_label_and_leaves_no_trace(case in case_among(&[Pair::Orphaned])) {
        let after = case.after(&case.plan(), &case.target());
        prop_assert!(removed(&case).is_empty());
        prop_assert_eq!(&after.labels, &case.target().labels);
        prop_assert!(after.rule_ids().all(|id| id != "ours"));
    }

    #[test]
    fn the_hash_depends_on_the_held_entries_alone(case in case_among(&[Pair::Found, Pair::Stale])) {
        let after = case.after(&case.plan(), &case.target());
        if let Some(record) = after.record("applied.metasync.dev/ours") {
            let record: Value = serde_json::from_str(&record).unwrap();
            let keys = record["held"].as_array().unwrap().iter().flat_map(|owned| owned["keys"].as_array().unwrap());
            let owned: BTreeMap<_, _> = keys.filter_map(Value::as_str).map(|key| (key, after.labels.get(key))).collect();
            let digest = Sha256::digest(json!({"metadata.labels": owned}).to_string());
            let expected = u64::from_be_bytes(digest[..8].try_into().unwrap());
            prop_assert_eq!(&record["hash"], &format!("{expected:016x}"));
        }
    }
}
