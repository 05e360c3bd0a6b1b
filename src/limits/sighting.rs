//! What one plan of a target shows the ledger.

use super::digests::digest;
use crate::{
    cache::TargetSetId,
    object::{ObjectKey, Snapshot, Str},
    plan::{Loss, Plan, SourceGroup},
    rule::Location,
    view::{Evaluation, Paired},
};

pub type TargetRef = (TargetSetId, ObjectKey);

/// How a status names the targets of one kind in one cluster.
pub fn set_digest(Location { cluster, kind, .. }: &Location) -> u32 {
    let cluster = cluster.as_ref().map(ToString::to_string).unwrap_or_default();
    digest(&format!("{cluster} {}/{}", kind.name.group, kind.name.kind))
}

pub struct Sighting<'a> {
    /// The [`set_digest`] of where the target is.
    pub set: u32,
    /// `None` if the target is gone, or is another set's.
    pub uid: Option<&'a str>,
    /// It is the latter.
    pub is_left: bool,
    /// When the target was created, as [`Snapshot::created`] has it.
    pub created: u32,
    /// `None` if no plan could be made.
    pub owned: Option<OwnedKeys>,
    pub losses: &'a [Loss],
    pub sources: Option<&'a SourceGroup>,
    pub extent: Extent,
    /// As [`Plan::left_to_others`] has them.
    pub left_to_others: &'a [(Str, Str)],
    /// A write whose answer was lost may have followed the revision that was planned.
    pub may_have_unseen_write: bool,
    /// The pass over all targets that it comes from, if that is the first since something happened.
    pub first_pass: Option<FirstPass>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstPass {
    /// No earlier pass over the set has been finished.
    AfterStart,
    AfterEditOrOutage,
}

/// The keys that the rule owns on the target.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnedKeys {
    /// How many, before the plan's write and after it.
    pub before: usize,
    pub after: usize,
    pub has_stale_trail: bool,
}

impl OwnedKeys {
    fn of(Plan { decisions, has_stale_trail, .. }: &Plan) -> Self {
        Self {
            has_stale_trail: *has_stale_trail,
            before: decisions.iter().filter(|it| it.is_owned()).count(),
            after: decisions.iter().filter(|it| it.owned_after.is_some()).count(),
        }
    }
}

/// How much a plan shows of what the rule would do to the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// All but what the source would take away, since the target keeps its keys without one. Unless that `is_reported`,
    /// it may last for ever, and nothing waits for the source to return.
    WithoutSource {
        is_reported: bool,
    },
    /// It may miss any loss.
    Partial,
}

impl<'a> Sighting<'a> {
    pub fn of(
        set: u32,
        target: Option<&'a Snapshot>,
        evaluation: &'a Evaluation,
        first_pass: Option<FirstPass>,
    ) -> Self {
        let uid = target.map(|target| &*target.uid);
        let nothing = Self {
            set,
            uid,
            is_left: false,
            created: target.map_or(u32::MAX, |target| target.created),
            owned: Some(OwnedKeys::default()),
            losses: &[],
            sources: None,
            extent: Extent::Whole,
            left_to_others: &[],
            may_have_unseen_write: false,
            first_pass,
        };
        match evaluation {
            Evaluation::Nothing => nothing,
            Evaluation::LeftToAnother => Self { uid: None, is_left: true, owned: None, ..nothing },
            Evaluation::Undecided => Self { extent: Extent::Partial, owned: None, ..nothing },
            Evaluation::Planned(planned) => Self {
                owned: Some(OwnedKeys::of(&planned.plan)),
                losses: &planned.plan.losses,
                sources: Some(&planned.sources),
                extent: match planned.pairing {
                    Paired::Ambiguous | Paired::Unknown => Extent::Partial,
                    _ if planned.plan.keeps_keys_without_source() => {
                        Extent::WithoutSource { is_reported: planned.plan.misses_source }
                    }
                    _ => Extent::Whole,
                },
                left_to_others: &planned.plan.left_to_others,
                ..nothing
            },
        }
    }

    /// Whether the target counts as checked against the rule and its sources as they are.
    pub(super) fn is_final(&self) -> bool {
        matches!(self.extent, Extent::Whole | Extent::WithoutSource { is_reported: false }) && !self.may_lose_more()
    }

    /// Until the record names a key's present source, nothing would show that source to be created again. So the edit
    /// that has led to it stays open.
    pub(super) fn has_stale_trail(&self) -> bool {
        self.owned.is_some_and(|owned| owned.has_stale_trail)
    }

    /// Whether what has happened to the target may still turn out to cost it a key.
    pub(super) fn may_lose_more(&self) -> bool {
        self.may_have_unseen_write || !self.left_to_others.is_empty()
    }

    /// The same, for the key of this loss.
    pub(super) fn may_yet_have(&self, loss: &Loss) -> bool {
        self.may_have_unseen_write
            || self.left_to_others.iter().any(|(path, key)| (path, key) == (&loss.path, &loss.key))
    }
}
