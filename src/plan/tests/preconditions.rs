//! Which writes the server's conflict detection makes safe without a `resourceVersion`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{
    Case,
    Claimant::{Helm, Kubectl, Manager, Record, Rival},
    Groups, KeyStates, Label, Pair, Plan, Snapshot,
};

fn may_skip(case: &Case, plan: &Plan, target: &Snapshot) -> bool {
    let (rule, slots) = case.ours();
    plan.next_write(&rule, &slots, target, &Groups::default()).unwrap().may_skip_precondition
}

#[test]
fn only_an_apply_that_takes_nothing_from_anyone_may_skip_it() {
    let (new, old) = (Some("new"), Some("old"));
    for (pair, on_source, on_target, claimants, expected) in [
        (Pair::Found, new, None, &[][..], true),
        (Pair::Found, new, old, &[Manager, Record], true),
        (Pair::Found, new, new, &[], true),
        (Pair::Found, new, new, &[Rival], true),
        (Pair::Found, None, old, &[Manager, Record], true),
        (Pair::Found, new, old, &[], false),
        (Pair::Found, new, old, &[Helm], false),
        (Pair::Found, new, old, &[Rival], false),
        (Pair::Found, new, old, &[Record, Kubectl], false),
        (Pair::Found, new, old, &[Manager, Record, Kubectl], false),
        (Pair::Found, None, old, &[Manager, Record, Kubectl], false),
        (Pair::Orphaned, new, new, &[Manager, Record], false),
    ] {
        let spec = json!({"conflictPolicy": "Force", "priority": 1});
        let case = Case { pair, spec, ..Case::of_key(on_source, on_target, claimants) };
        assert_eq!(may_skip(&case, &case.plan(), &case.target()), expected, "{case:?}");
    }
}

#[test]
fn a_conflict_on_another_key_is_no_obstacle_but_a_record_that_someone_else_owns_is() {
    let mut case = Case::of_key(Some("new"), Some("old"), &[Helm]);
    case.labels.insert("a", Label { on_source: Some("new"), ..Label::default() });
    assert!(may_skip(&case, &case.plan(), &case.target()));

    let case = Case::of_key(Some("new"), None, &[Record]);
    let mut restored = case.target();
    let backup = |manager: &crate::object::Manager| crate::object::Manager {
        name: "backup".into(),
        is_rule: false,
        ..manager.clone()
    };
    restored.managers = restored.managers.iter().map(backup).collect();
    assert!(!may_skip(&case, &case.plan_for(&restored, &KeyStates::default(), None), &restored));
}

#[test]
fn neither_an_offer_nor_its_acceptance_may_skip_it() {
    let case = Case::of_key(None, Some("old"), &[Manager, Record]);
    let (target, start) = (case.target(), Instant::now());
    let key_states = case.plan_for(&target, &KeyStates::default(), Some(start)).key_states;
    assert!(!may_skip(&case, &case.plan_for(&target, &key_states, Some(start + Duration::from_secs(10))), &target));

    let case = Case::of_key(Some("old"), Some("old"), &[Rival]);
    let (mut target, key) = (case.target(), "applied.metasync.dev/rival");
    let offer = target.record(key).unwrap().replace(r#"["k"]"#, r#"["k"],"offered":true"#);
    target.annotations = target.annotations.with(&key.into(), Some(&offer.into()));
    assert!(!may_skip(&case, &case.plan_for(&target, &KeyStates::default(), None), &target));
}

#[test]
fn no_write_to_a_pod_template_may_skip_it() {
    for (to, expected) in [("spec.tags", true), ("spec.template.metadata.labels", false)] {
        let spec = json!({"fields": [{"to": to, "set": {"a": "b"}, "rollout": "Always"}]});
        let case = Case { spec, ..Case::default() };
        assert_eq!(may_skip(&case, &case.plan(), &case.target()), expected, "{to}");
    }
}
