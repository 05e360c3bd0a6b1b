//! The ownership table, row by row.

use serde_json::json;

use super::{
    Case,
    Claimant::{Helm, Kubectl, Manager, Record, Rival},
    Intent, KeyStates, Label, Pair, Path,
};
use crate::plan::Request;

/// The change to the one key, whether it is then owned, and the problem.
fn outcome(case: &Case) -> String {
    let plan = case.plan();
    let changes = plan.decisions.iter().filter_map(|decision| Some(format!("{:?}", decision.change?)));
    let all_owned = plan.decisions.iter().filter(|decision| decision.owned_after.is_some()).map(|_| "held".to_owned());
    changes.chain(all_owned).chain(plan.problems().map(|note| note.reason.to_string())).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_first_row_that_fits_decides() {
    let (new, old) = (Some("new"), Some("old"));
    for (on_target, claimants, policy, priority, expected) in [
        (new, &[Rival][..], "Report", 0, "held"),
        (old, &[Rival], "Report", 1, "Change held"),
        (old, &[Rival], "Force", -1, "Conflict"),
        (old, &[Rival], "Yield", -1, ""),
        (old, &[Rival], "Yield", 0, "Conflict"),
        (old, &[Rival, Manager, Record], "Force", 0, "Conflict"),
        (None, &[], "Report", 0, "Add held"),
        (None, &[Record], "Yield", 0, "Add held"),
        (old, &[Manager], "Yield", 0, "Change held"),
        (old, &[Record, Kubectl], "Yield", 0, "Change held"),
        (old, &[Manager, Record, Helm], "Report", 0, "Conflict"),
        (old, &[Manager, Record, Helm], "Force", 0, "Change held"),
        (new, &[], "Report", 0, "held"),
        (new, &[Kubectl], "Force", 0, ""),
        (new, &[Helm], "Report", 0, ""),
        (old, &[], "Report", 0, "Conflict"),
        (old, &[Kubectl], "Report", 0, "Conflict"),
        (old, &[Kubectl], "Yield", 0, ""),
        (old, &[Helm], "Force", 0, "Change held"),
    ] {
        let spec = json!({"conflictPolicy": policy, "priority": priority});
        let case = Case { spec, ..Case::of_key(new, on_target, claimants) };
        assert_eq!(outcome(&case), expected, "{case:?}");
    }
}

#[test]
fn a_rule_tells_the_others_of_every_key_that_it_would_write_once_that_is_gone() {
    let (new, old) = (Some("new"), Some("old"));
    for (on_source, on_target, claimant, is_controlled, expected) in [
        (new, old, Rival, false, Intent::Write("new".into())),
        (new, old, Kubectl, false, Intent::Defer),
        (new, new, Kubectl, false, Intent::Defer),
        (new, old, Kubectl, true, Intent::Defer),
        (Some("not valid"), old, Kubectl, false, Intent::Nothing),
        (None, old, Rival, false, Intent::Nothing),
    ] {
        for policy in ["Report", "Yield"] {
            let spec = json!({"conflictPolicy": policy});
            let case = Case { spec, is_controlled, ..Case::of_key(on_source, on_target, &[claimant]) };
            assert_eq!(case.plan().intent(Path::labels(), "k"), expected, "{case:?}");
        }
    }
}

#[test]
fn a_controlled_pod_keeps_the_labels_that_were_not_added_by_a_rule() {
    for (on_target, claimants, expected) in [
        (Some("old"), &[Kubectl][..], "Conflict"),
        (Some("old"), &[Manager, Record], "Change held"),
        (None, &[], "Add held"),
    ] {
        let spec = json!({"conflictPolicy": "Force"});
        let case = Case { spec, is_controlled: true, ..Case::of_key(Some("new"), on_target, claimants) };
        assert_eq!(outcome(&case), expected, "{case:?}");
    }
}

#[test]
fn an_unwanted_key_goes_by_the_request_that_harms_nothing_else() {
    for (pair, claimants, expected, request) in [
        (Pair::Found, &[Manager, Record][..], "Remove", "Apply"),
        (Pair::Found, &[Manager, Record, Kubectl], "Remove", "Patch"),
        (Pair::Missing, &[Manager, Record], "held SourceMissing", "Apply"),
        (Pair::Unmatched, &[Record], "Remove", "Patch"),
        (Pair::Deleted, &[Manager, Record, Helm], "", "Trim"),
        (Pair::Deleted, &[Manager, Record, Rival], "", "Trim"),
        (Pair::Orphaned, &[Manager, Record], "", "Trim"),
        (Pair::Found, &[Kubectl], "", "none"),
        (Pair::Ambiguous, &[Manager, Record], "AmbiguousSource", "none"),
    ] {
        let case = Case { pair, ..Case::of_key(None, Some("old"), claimants) };
        let sent = match case.request(&case.plan(), &case.target()) {
            Some(Request::Apply(_)) => "Apply",
            Some(Request::Patch(_)) => "Patch",
            Some(Request::Trim { .. } | Request::Disown(_)) => "Trim",
            None => "none",
        };
        assert_eq!((&*outcome(&case), sent), (expected, request), "{case:?}");
    }
}

#[test]
fn an_invalid_value_keeps_the_earlier_one() {
    assert_eq!(outcome(&Case::of_key(Some("not valid"), Some("old"), &[Manager, Record])), "held InvalidEntry");
    assert_eq!(outcome(&Case::of_key(Some("not valid"), None, &[])), "InvalidEntry");
}

#[test]
fn a_copy_of_an_identity_key_is_orphaned_as_it_is() {
    const ROLE: &str = "eks.amazonaws.com/role-arn";
    for (pair, on_source, on_target, claimants, expected, is_orphaned) in [
        (Pair::Found, Some("new"), None, &[][..], "", false),
        (Pair::Found, Some("old"), Some("old"), &[Manager, Record], "", true),
        (Pair::Found, Some("new"), Some("old"), &[Manager, Record], "", true),
        (Pair::Found, Some("new"), Some("old"), &[Record, Kubectl], "", true),
        (Pair::Found, Some("new"), None, &[Record], "", true),
        (Pair::Found, None, Some("old"), &[Manager, Record], "", true),
        (Pair::Deleted, Some("old"), Some("old"), &[Manager, Record], "", true),
    ] {
        let label = Label { on_source, on_target, claimants: claimants.to_vec() };
        let case = Case { pair, labels: [(ROLE, label)].into(), ..Case::default() };
        assert_eq!(outcome(&case), expected, "{case:?}");
        let request = case.request(&case.plan(), &case.target());
        assert_eq!(matches!(request, Some(Request::Trim { .. })), is_orphaned, "{case:?}");
        let after = case.after(&case.plan(), &case.target());
        assert_eq!(after.labels, case.target().labels);
        assert_eq!(case.request(&case.plan_for(&after, &KeyStates::default(), None), &after), None);
    }
}
