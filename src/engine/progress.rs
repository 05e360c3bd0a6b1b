//! How one target set is doing, as plain data for the rule's status and inventory.

use std::{sync::Arc, time::Instant};

use super::{
    set::SetState,
    targets::TargetStates,
    waits::{GRACE, LONGEST_STALL},
};
use crate::{
    api::{Counts, MAX_LISTED, PendingChange, PendingTotals, Problem, Reason, Writes},
    rule::{Location, Remarks, SecretKey},
    view::{Phase, TargetSet, Witnesses},
};

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not states")]
pub struct Progress {
    pub location: Location,
    pub phase: Phase,
    /// The rule is here only to clean up.
    pub is_retired: bool,
    /// What earlier versions of the rule wrote on this kind.
    pub history: Vec<Writes>,
    /// Every target has been planned for this generation.
    pub is_counted: bool,
    /// Every target has also been written, or has a problem that says why not.
    pub has_passed: bool,
    /// The rule has nothing on any object here.
    pub is_empty: bool,
    /// Some target may carry keys that only an earlier version of the rule wrote.
    pub needs_history: bool,
    /// Some change has waited longer than an ordinary one does.
    pub is_overdue: bool,
    /// It has been unable to act for too long.
    pub is_blind: bool,
    /// The other clusters that have been too slow to give it what it needs.
    pub slow_clusters: Vec<SecretKey>,
    /// Some write has waited for `LONGEST_STALL`.
    pub has_old_writes: bool,
    /// Some write has gone through within the last `LONGEST_STALL`.
    pub has_written: bool,
    pub counts: Counts,
    /// Of the targets in `counts`, whether or not they wait for a write.
    pub without_source: i64,
    /// The gravest first, then by object.
    pub problems: Vec<(Reason, Problem)>,
    pub pending_changes: Vec<PendingChange>,
    pub pending_totals: PendingTotals,
    /// `None` while the sources are unknown.
    pub witnesses: Option<Witnesses>,
    pub remarks: Vec<Arc<Remarks>>,
}

impl Progress {
    pub(super) fn new(set: &TargetSet, state: &SetState, now: Instant) -> Self {
        let SetState { targets: states, waits, .. } = state;
        let (tally, backlog) = (&states.tally, &states.backlog);
        let behind_since = backlog.behind_since.oldest();
        let is_overdue = behind_since.is_some_and(|since| now >= since + GRACE);
        let has_begun = state.passed_with.is_some() && !set.awaits_source_cluster();
        let of_unselected = Arc::new(Remarks { yields: state.yields, ..Remarks::default() });
        let mut counts = tally.counts;
        if is_overdue {
            counts.synced -= backlog.synced;
            counts.without_source -= backlog.without_source;
            counts.pending += backlog.synced + backlog.without_source;
        }
        Self {
            location: set.location.clone(),
            phase: set.phase.clone(),
            is_retired: set.is_retired(),
            history: set.history.iter().map(|footprint| footprint.stored.clone()).collect(),
            is_counted: has_begun && backlog.unplanned_since.oldest().is_none(),
            has_passed: has_begun && backlog.unvisited == 0,
            is_empty: states.is_empty(),
            needs_history: tally.needing_history > 0,
            is_overdue,
            is_blind: waits.is_blind(now),
            slow_clusters: waits.slow_clusters(now),
            has_old_writes: behind_since.is_some_and(|since| now >= since + LONGEST_STALL),
            has_written: waits.has_written(now),
            counts,
            without_source: tally.counts.without_source,
            problems: problems(&set.location, states),
            pending_changes: pending_changes(&set.location, states),
            pending_totals: tally.pending_totals,
            witnesses: state.witnesses.clone(),
            remarks: tally.remarks.keys().cloned().chain([of_unselected]).collect(),
        }
    }

    pub fn is_clean(&self) -> bool {
        self.has_passed && self.is_empty
    }

    /// Whether the set is out of the count, since nothing is known of its targets.
    pub fn is_unreadable(&self) -> bool {
        matches!(self.phase, Phase::Halted(_) | Phase::Gone)
    }

    /// Whether there is evidence of how it is doing.
    pub fn is_settled(&self) -> bool {
        self.is_unreadable() || (self.has_passed && !self.is_blind)
    }
}

fn problems(location: &Location, states: &TargetStates) -> Vec<(Reason, Problem)> {
    let problems = states.tally.with_problem.iter().flat_map(|(reason, key)| {
        let notes = states.details(key).into_iter().flat_map(|details| &details.problems);
        notes.filter(move |note| note.reason == *reason).map(move |note| {
            let problem = Problem {
                object: location.object(key),
                path: note.path.as_deref().map(str::to_owned),
                key: note.key.as_deref().map(shorten),
                reason: reason.to_string(),
                message: format!("{:.1000}", note.message),
            };
            (*reason, problem)
        })
    });
    problems.take(MAX_LISTED).collect()
}

fn pending_changes(location: &Location, states: &TargetStates) -> Vec<PendingChange> {
    let changes = states.tally.with_pending.iter().flat_map(|object| {
        let pending = states.details(object).into_iter().flat_map(|details| &details.pending);
        pending.map(|(path, key, action)| PendingChange {
            object: location.object(object),
            path: path.to_string(),
            key: shorten(key),
            action: *action,
        })
    });
    changes.take(MAX_LISTED).collect()
}

/// A key of a source's map can be of any length, and a status cannot.
fn shorten(key: &str) -> String {
    format!("{key:.512}")
}
