//! What one rule does to one target.

use std::time::Instant;

use super::{Decision, Intent, KeyStates, Loss, Note, Successor, Verdict, decision::Obstacle, layout::TargetLayout};
use crate::{
    api::Reason,
    object::{Path, Str},
};

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not states")]
pub struct Plan {
    /// By slot, then by key.
    pub decisions: Vec<Decision>,
    /// Problems of the target or of a whole field. Those of a key are in its decision.
    pub(super) notes: Vec<Note>,
    /// Whether or not they are withheld. Only those that the limits of the rule may hold.
    pub losses: Vec<Loss>,
    /// For each owned key that is wanted, its source if that has taken the place of the one on record.
    pub giving_successors: Vec<Successor>,
    /// System keys that a wildcard passed over.
    pub skipped: Vec<Str>,
    /// A field manager that keeps a wanted key, which `adopt` would take over.
    pub keeper: Option<Str>,
    /// To pass to the next plan of this target.
    pub key_states: KeyStates,
    /// When a delay runs out.
    pub wake_at: Option<Instant>,
    /// The target may carry keys that only an earlier version of the rule wrote.
    pub needs_history: bool,
    /// The record names another source for a key than the one that gives it now.
    pub has_stale_trail: bool,
    /// Another rule has left its mark on the target or the source, so a change to that rule may change this plan.
    pub has_rivals: bool,
    /// It keeps keys without a source, and that is to be reported.
    pub misses_source: bool,
    /// The rule is being deleted, and is not done here until its successor has taken a key over.
    pub awaits_heir: bool,
    /// The paths and keys that are being left to another rule. If that lets go too, or does not take one, it is a loss.
    pub left_to_others: Vec<(Str, Str)>,
    /// One of its losses is of a key that a wipe has already taken, so it is done without a write.
    pub drops_absent_key: bool,
    /// The target lacks a key that the rule names in full, and this plan adds it, or does not.
    pub adds_named_key: bool,
    pub leaves_named_key_out: bool,
    /// The rule selects the target, and has keys under `remove`. So there may be something to lose, whatever it owns.
    pub may_retire: bool,
    /// `None` leaves the target as it is.
    pub(super) layout: Option<TargetLayout>,
}

impl Plan {
    pub fn problems(&self) -> impl Iterator<Item = Note> {
        self.notes.iter().cloned().chain(self.decisions.iter().filter_map(Decision::problem))
    }

    /// The memory that it takes, roughly.
    pub fn bytes(&self) -> usize {
        let wanted = |decision: &Decision| decision.wanted.as_ref().map_or(0, |(value, _)| value.len());
        self.decisions.iter().map(|it| size_of::<Decision>() + it.key.len() + wanted(it)).sum()
    }

    pub fn keeps_keys_without_source(&self) -> bool {
        self.decisions.iter().any(|it| it.verdict == Verdict::KeptWithoutSource && it.owned_after.is_some())
    }

    /// The source may yet come back.
    pub fn put_off_missing_source(&mut self, until: Instant) {
        self.notes.retain(|note| note.reason != Reason::SourceMissing);
        self.wake_by(until);
    }

    pub fn intent(&self, path: &Path, key: &str) -> Intent {
        let decision = self.decision(path, key);
        let Some(Decision { wanted: Some((value, _)), verdict, .. }) = decision else { return Intent::Nothing };
        match verdict {
            Verdict::Owned | Verdict::Conflict(Obstacle::Rule { .. }) | Verdict::Yielded(Obstacle::Rule { .. }) => {
                Intent::Write(value.clone())
            }
            Verdict::Theirs(_) | Verdict::Conflict(_) | Verdict::Yielded(_) => Intent::Defer,
            _ => Intent::Nothing,
        }
    }

    /// The value with which the rule owns the key, once the plan is carried out.
    pub fn owned_value(&self, path: &Path, key: &str) -> Option<&Str> {
        self.decision(path, key)?.owned_after.as_ref().map(|owned| &owned.value)
    }

    pub fn decision(&self, path: &Path, key: &str) -> Option<&Decision> {
        let mut rest = self.decisions.as_slice();
        loop {
            let first = rest.first()?;
            let (of_slot, later) = rest.split_at(rest.partition_point(|decision| decision.slot == first.slot));
            if first.path == *path.text() {
                return of_slot.get(of_slot.binary_search_by(|decision| (*decision.key).cmp(key)).ok()?);
            }
            rest = later;
        }
    }

    /// Differs when the entries to own do, which tells a real change from a repair.
    pub fn fingerprint(&self) -> u64 {
        use std::hash::{DefaultHasher, Hash, Hasher};
        let mut hasher = DefaultHasher::new();
        for decision in &self.decisions {
            decision
                .owned_after
                .iter()
                .for_each(|owned| (&decision.path, &decision.key, &owned.value).hash(&mut hasher));
        }
        hasher.finish()
    }

    pub(super) fn wake_by(&mut self, time: Instant) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}
