//! The keys of a stored object that admission protects from an update.
//!
//! An update is planned twice. The plan of the stored object says which keys to guard. The plan of the new object
//! remembers those, as the operator remembers a key during its delay, and so puts them back.

use super::{Decision, KeyStates, Plan, Slot, Verdict, key_states::KeyState, layout::RecordState};
use crate::{
    object::{Path, Snapshot, Str, record::OwnedValue},
    rule::{Limit, Rule},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Owned,
    /// Owned, and its new value may be waiting for approval. No writer may bring that, or any other.
    OnHold,
    /// Owned since the target was created. No writer may change it, or the record of it.
    AsCreated,
    /// Someone else has set the wanted value. Only its removal is undone.
    Equal,
}

#[derive(Default)]
pub struct Guarded {
    /// To plan the new object with.
    pub key_states: KeyStates,
    /// The rule's record on the stored object.
    pub(super) record: Option<String>,
    /// The rule is to own an equal key that the update removes.
    pub(super) takes_over: bool,
}

impl Guarded {
    pub(super) fn value_of(&self, decision: &Decision) -> Option<&OwnedValue> {
        match self.key_states.get(&decision.path, &decision.key) {
            Some(KeyState::Retained { owned, .. }) => Some(owned),
            _ => None,
        }
    }
}

/// These are for the plan of a stored object, and `rule` and `slots` are those that it was made for.
impl Plan {
    /// Each with its map or field.
    pub fn protected_keys<'a>(
        &'a self,
        rule: &'a Rule,
        slots: &'a [Slot],
    ) -> impl Iterator<Item = (&'a Path, &'a Str, Protection)> {
        self.decisions.iter().filter_map(|decision| {
            let (protection, _) = self.protection(rule, decision)?;
            Some((slots[decision.slot].path(), &decision.key, protection))
        })
    }

    /// Those of the protected keys that `is_guarded` chooses.
    pub fn guarded(
        &self,
        rule: &Rule,
        slots: &[Slot],
        stored: &Snapshot,
        is_guarded: impl Fn(&Path, &Str, Protection) -> bool,
    ) -> Guarded {
        let mut guarded = Guarded::default();
        for decision in &self.decisions {
            let Decision { slot, path, key, .. } = decision;
            match self.protection(rule, decision) {
                Some((protection, owned)) if is_guarded(slots[*slot].path(), key, protection) => {
                    guarded.takes_over |= protection == Protection::Equal;
                    let state = KeyState::Retained { owned: owned.clone(), unwanted_since: None, offer: None };
                    guarded.key_states.set(path, key, state);
                }
                None if matches!(self.key_states.get(path, key), Some(KeyState::Lost { .. })) => {
                    guarded.key_states.set(path, key, KeyState::Lost { free_since: None });
                }
                _ => {}
            }
        }
        guarded.key_states.finish();
        if self.layout.as_ref().is_some_and(|layout| layout.record == RecordState::Ours) {
            guarded.record = stored.record(&rule.id.record_key);
        }
        guarded
    }

    fn protection<'a>(&'a self, rule: &Rule, decision: &'a Decision) -> Option<(Protection, &'a OwnedValue)> {
        match (&decision.owned_before, &decision.owned_after, self.key_states.get(&decision.path, &decision.key)) {
            (_, Some(owned), _) if decision.verdict == Verdict::AsCreated => Some((Protection::AsCreated, owned)),
            (Some(before), Some(_), _) => {
                // Only the leader knows whether a limit has been passed, so a change that may wait counts as waiting.
                let has_limit = decision.falls_back || rule.limits.changes != Limit::Unlimited;
                let is_on_hold = has_limit && decision.wanted.is_some() && decision.pending.is_some();
                Some((if is_on_hold && !before.is_unmanaged { Protection::OnHold } else { Protection::Owned }, before))
            }
            // The operator has yet to adopt it, or to put it on record as found.
            (None, Some(owned), _) if decision.change.is_none() => Some((Protection::Equal, owned)),
            (None, _, Some(KeyState::Equal(owned))) => Some((Protection::Equal, owned)),
            _ => None,
        }
    }
}
