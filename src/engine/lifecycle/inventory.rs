//! `status.inventory`: every location and key that may have been written, from before the first write until a pass over
//! the location has found it clean.

use std::collections::HashSet;

use crate::{
    engine::progress::Progress,
    rule::{Inventory, Rule, Written},
    view::Phase,
};

/// A location is listed only once it can be read, so that one which never worked cannot block the rule's deletion.
/// A selected cluster without a set has left, unless the Secrets are unknown.
pub fn updated(stored: &Inventory, rule: &Rule, sets: &[Progress], knows_secrets: bool) -> Inventory {
    let objects = |filter: fn(&Progress) -> bool| -> HashSet<_> {
        sets.iter().filter(|set| filter(set)).map(|set| set.location.objects()).collect()
    };
    let (all, readable) = (objects(|_| true), objects(|set| set.phase.is_working()));
    let is_unknown =
        |(at, _): &&Written| !knows_secrets && at.selected_cluster().is_some() && !all.contains(&at.objects());
    let entry = |set: &Progress| {
        let stored = stored.entry_of(&set.location);
        let working = || sets.iter().filter(|other| other.phase.is_working());
        if set.is_retired {
            // Its objects may have gone to another set, which must first have taken on its history.
            let mut heirs = working().filter(|it| !it.is_retired && it.location.kind.name == set.location.kind.name);
            let is_clean = set.phase == Phase::Gone || (set.phase.is_working() && set.is_clean());
            return stored.filter(|_| !(is_clean && heirs.all(|heir| heir.has_passed))).cloned();
        }
        if !set.phase.is_working() {
            return stored.filter(|_| !readable.contains(&set.location.objects())).cloned();
        }
        let mut writes = stored.map(|(_, writes)| writes.to_vec()).unwrap_or_default();
        let mut needed: Vec<_> = rule.writes().collect();
        if set.has_passed && !set.needs_history {
            writes.retain(|writes| needed.contains(&writes));
        } else if set.has_passed {
            needed.extend(&set.history);
        }
        for needed in needed {
            if !writes.contains(needed) {
                writes.push(needed.clone());
            }
        }
        Some((set.location.clone(), writes.into()))
    };
    sets.iter().filter_map(entry).chain(stored.iter().filter(is_unknown).cloned()).collect()
}
