//! What status says of one target, and the running totals over a target set.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    api::{Action, Counts, MAX_LISTED, PendingTotals, Reason},
    object::{ObjectKey, Str},
    plan::{Decision, Note},
    rule::Remarks,
    view::{Paired, Planned},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    #[default]
    Unmatched,
    Synced,
    Pending,
    Failed,
    WithoutSource,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not states")]
pub struct Outcome {
    pub class: Class,
    pub needs_history: bool,
    pub has_rivals: bool,
    pub has_keys: bool,
    /// It lacks a key that the rule names in full.
    pub is_incomplete: bool,
    /// It may have keys of the rule, and nothing says what is to become of them.
    pub is_unknown: bool,
    /// Shared by all the targets that have the same.
    pub remarks: Option<Arc<Remarks>>,
    /// Boxed, because nearly every target has none.
    pub details: Option<Box<Details>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    pub problems: Vec<Note>,
    /// Path, key and action.
    pub pending: Vec<(Str, Str, Action)>,
    /// Of all that is pending, whether or not it is listed.
    pub totals: PendingTotals,
}

impl Outcome {
    /// The memory that it takes beyond its own size.
    pub fn bytes(&self) -> usize {
        let skipped = self.remarks.iter().flat_map(|remarks| &remarks.skipped).map(|key| key.len() + 32);
        let Some(Details { problems, pending, .. }) = self.details.as_deref() else { return skipped.sum() };
        let problems = problems.iter().map(|note| note.message.len() + note.key.as_ref().map_or(0, Str::len));
        let texts = problems.chain(pending.iter().map(|(_, key, _)| key.len()));
        size_of::<Details>() + texts.map(|text| text + size_of::<Note>()).chain(skipped).sum::<usize>()
    }

    /// `failures` are those of writing. `is_behind` says that a write is needed and cannot be sent now.
    pub fn new(planned: &Planned, failures: Vec<Note>, is_behind: bool, is_dry_run: bool) -> Self {
        let plan = &planned.plan;
        // A key that is about to be written is not counted, or each repair would cost two writes of the status.
        let is_stuck = is_behind || is_dry_run || !failures.is_empty();
        let is_incomplete = plan.leaves_named_key_out || (plan.adds_named_key && is_stuck);
        let mut problems = failures;
        problems.extend(plan.problems());
        problems.sort_by_key(|note| note.reason);
        problems.truncate(MAX_LISTED);
        problems.shrink_to_fit();
        let pending = plan.decisions.iter().filter_map(|decision| {
            let action = decision.pending.map(|(action, _)| action).or(decision.change.filter(|_| is_dry_run))?;
            Some((decision.path.clone(), decision.key.clone(), decision.shown_as(action)))
        });
        let mut totals = PendingTotals::default();
        pending.clone().for_each(|(.., action)| totals.count(action));
        let pending: Vec<_> = pending.take(MAX_LISTED).collect();
        let class = match planned.pairing {
            Paired::Unmatched => Class::Unmatched,
            _ if problems
                .iter()
                .any(|note| !matches!(note.reason, Reason::AwaitingApproval | Reason::SourceMissing)) =>
            {
                Class::Failed
            }
            Paired::NoSource => Class::WithoutSource,
            Paired::Sourced if !is_behind && pending.is_empty() => Class::Synced,
            _ => Class::Pending,
        };
        Self {
            class,
            needs_history: plan.needs_history,
            has_rivals: plan.has_rivals,
            has_keys: plan.may_retire || plan.decisions.iter().any(Decision::is_owned),
            is_incomplete: is_incomplete && class != Class::Unmatched,
            is_unknown: planned.may_hide_losses(),
            remarks: (planned.remarks != Remarks::default()).then(|| Arc::new(planned.remarks.clone())),
            details: (!problems.is_empty() || !pending.is_empty())
                .then(|| Box::new(Details { problems, pending, totals })),
        }
    }
}

/// Adjusted when an outcome changes, so that a status never takes a pass over the targets.
#[derive(Default)]
pub struct Tally {
    pub counts: Counts,
    pub needing_history: i64,
    pub with_rivals: i64,
    pub with_keys: i64,
    pub unknown: i64,
    pub pending_totals: PendingTotals,
    pub remarks: BTreeMap<Arc<Remarks>, i64>,
    pub with_problem: BTreeSet<(Reason, ObjectKey)>,
    pub with_pending: BTreeSet<ObjectKey>,
}

impl Tally {
    /// Returns whether that changed anything.
    pub fn replace(&mut self, key: &ObjectKey, outcome: &mut Outcome, mut new: Outcome) -> bool {
        if *outcome == new {
            return false;
        }
        new.remarks = new.remarks.map(|own| self.remarks.get_key_value(&own).map_or(own.clone(), |(it, _)| it.clone()));
        self.count(key, outcome, -1);
        self.count(key, &new, 1);
        *outcome = new;
        true
    }

    fn count(&mut self, key: &ObjectKey, outcome: &Outcome, step: i64) {
        let Counts { matched, synced, pending, failed, without_source, incomplete } = &mut self.counts;
        *incomplete += step * i64::from(outcome.is_incomplete);
        let class = match outcome.class {
            Class::Unmatched => None,
            Class::Synced => Some(synced),
            Class::Pending => Some(pending),
            Class::Failed => Some(failed),
            Class::WithoutSource => Some(without_source),
        };
        if let Some(class) = class {
            *class += step;
            *matched += step;
        }
        self.needing_history += step * i64::from(outcome.needs_history);
        self.with_rivals += step * i64::from(outcome.has_rivals);
        self.unknown += step * i64::from(outcome.is_unknown);
        self.with_keys += step * i64::from(outcome.has_keys);
        if let Some(remarks) = &outcome.remarks {
            let targets = self.remarks.entry(remarks.clone()).or_default();
            *targets += step;
            if *targets == 0 {
                self.remarks.remove(remarks);
            }
        }
        let Some(details) = &outcome.details else { return };
        self.pending_totals.add_times(details.totals, step);
        for note in &details.problems {
            toggle(&mut self.with_problem, (note.reason, key.clone()), step > 0);
        }
        toggle(&mut self.with_pending, key.clone(), step > 0 && !details.pending.is_empty());
    }
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, value: T, is_in: bool) {
    if is_in {
        set.insert(value);
    } else {
        set.remove(&value);
    }
}
