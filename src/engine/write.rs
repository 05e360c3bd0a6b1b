//! One write, from its plan to what its answer shows.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
    time::Instant,
};

use super::{
    change::ChangeEntry,
    target::{PlanSummary, Sent},
};
use crate::{
    api::Reason,
    cache::{Copies, Store, TargetSetId},
    cluster::{Error, RetryClass, TargetWrite, WriteError},
    object::{Snapshot, Str},
    plan::{Group, Groups, Note, Write},
    rule::Rule,
    scheduler::{Circumstances, Revision, Turn},
    view::{Paired, Planned, TargetSet},
};

pub(super) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[expect(clippy::cast_possible_truncation, reason = "any part of a hash is a hash")]
pub(super) fn short_digest(value: impl Hash) -> u32 {
    digest(value) as u32
}

pub(super) fn revision_of(object: &Snapshot) -> Revision {
    Revision(digest(&object.resource_version))
}

/// A plan, with what it was made for.
pub(super) struct PlanOf<'a> {
    pub rule: &'a Rule,
    pub set: &'a TargetSet,
    pub planned: &'a Planned,
    pub awaits_ledger: bool,
}

impl PlanSummary for PlanOf<'_> {
    fn fingerprint(&self) -> u64 {
        self.planned.plan.fingerprint()
    }

    fn revision(&self) -> Revision {
        revision_of(&self.planned.target)
    }

    fn metadata(&self) -> u64 {
        digest((&self.planned.target.labels, &self.planned.target.annotations))
    }

    fn wake_at(&self) -> Option<Instant> {
        self.planned.plan.wake_at
    }

    fn next_write(&self, groups: &Groups) -> Option<Write> {
        self.planned.plan.next_write(self.rule, &self.set.slots, &self.planned.target, groups)
    }

    fn changing_path(&self, group: Group) -> Option<Str> {
        self.planned.plan.changing_path(&self.set.slots, group).cloned()
    }

    fn awaits_answer(&self) -> bool {
        self.awaits_ledger || self.planned.plan.awaits_heir
    }

    fn misses_source_unconfirmed(&self, time: Instant) -> bool {
        let is_merged = self.rule.merges && self.planned.pairing == Paired::Sourced;
        (self.planned.pairing == Paired::NoSource || is_merged) && !self.set.are_sources_confirmed_since(time)
    }
}

/// A write whose turn has come. It is to be sent at once, and handed back to the engine with its result.
pub struct PendingWrite {
    pub rule: Arc<Rule>,
    pub store: Arc<Store>,
    pub(super) copies: Copies,
    pub planned: Planned,
    pub write: Write,
    /// When the event came that it follows from.
    pub event_at: Instant,
    pub change: ChangeEntry,
    pub(super) turn: Turn,
    pub(super) sent: Sent,
}

impl PendingWrite {
    pub fn set(&self) -> TargetSetId {
        self.turn.set
    }

    pub fn request(&self) -> Option<TargetWrite<'_>> {
        let values = self.planned.plan.decisions.iter().flat_map(|decision| {
            [decision.current.as_ref(), decision.owned_after.as_ref().map(|owned| &owned.value)].into_iter().flatten()
        });
        Some(TargetWrite {
            request: &self.write.request,
            access: &self.store.key.access,
            resource: self.store.resource()?,
            rule: &self.rule.id,
            target: &self.planned.target,
            values: values.cloned().collect(),
            is_unconditional: self.sent.is_unconditional,
            needs_body: self.copies.need_body(),
        })
    }

    /// Puts the answer into the cache, and returns it.
    pub(super) fn cache_answer(&self, answer: &[u8]) -> Result<Option<Arc<Snapshot>>, WriteError> {
        let snapshot = str::from_utf8(answer).ok().and_then(|json| self.copies.update(json).ok());
        snapshot.ok_or_else(|| WriteError::new(RetryClass::Transient, Error::Unreadable.to_string()))
    }

    /// The server also answers with success when an admission webhook has undone the change.
    pub(super) fn verify(&self, set: &TargetSet, answer: &Snapshot) -> Result<(), WriteError> {
        const UNDONE: &str = "the API server took the write but did not store it; find the mutating admission webhook \
                              or policy that undoes it, or exclude the key";
        let mut note = Note::of_target(Reason::WriteFailed, UNDONE.to_owned());
        match self.planned.plan.first_undone(&set.slots, &self.write, answer) {
            Some(decision) => (note.path, note.key) = (Some(decision.path.clone()), Some(decision.key.clone())),
            None if answer.resource_version == self.planned.target.resource_version => {}
            None => return Ok(()),
        }
        Err(WriteError { class: RetryClass::Refused, note })
    }

    /// Targets that were refused in the same words are of one cohort.
    pub(super) fn circumstances(&self, error: &WriteError) -> Circumstances {
        let key = &self.turn.key;
        let words = error.note.message.split(|c: char| !(c.is_alphanumeric() || matches!(c, '-' | '.')));
        let words: Vec<_> = words.filter(|word| *word != key.name() && Some(*word) != key.namespace()).collect();
        let source = self.planned.sources.first().map(|source| &source.object.key);
        Circumstances { cohort: digest(words), source: short_digest(source) }
    }
}
