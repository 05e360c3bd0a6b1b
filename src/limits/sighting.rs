//! What one plan of a target shows the ledger.

use super::digests::digest;
use crate::{
    cache::TargetSetId,
    object::{ObjectKey, Snapshot, Str},
    plan::{Loss, SourceGroup, Successor},
    rule::Location,
    view::{Evaluation, Paired},
};

pub type TargetRef = (TargetSetId, ObjectKey);

/// How a status names the targets of one kind in one cluster.
pub fn set_digest(Location { cluster, kind, .. }: &Location) -> u32 {
    let cluster = cluster.as_ref().map(ToString::to_string).unwrap_or_default();
    digest(&format!("{cluster} {}/{}", kind.name.group, kind.name.kind))
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not states")]
pub struct Sighting<'a> {
    /// The [`set_digest`] of where the target is.
    pub set: u32,
    /// `None` if the target is gone, or is another set's.
    pub uid: Option<&'a str>,
    /// It is the latter.
    pub is_left: bool,
    pub losses: &'a [Loss],
    pub sources: Option<&'a SourceGroup>,
    /// As the plan has them.
    pub giving_successors: &'a [Successor],
    pub extent: Extent,
    /// As the plan has them.
    pub left_to_others: &'a [(Str, Str)],
    /// A write whose answer was lost may have followed the revision that was planned.
    pub may_have_unseen_write: bool,
    pub has_stale_trail: bool,
    /// It comes from the first pass over all targets since a start, an edit or an outage.
    pub is_first_pass: bool,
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
    pub fn of(set: u32, target: Option<&'a Snapshot>, evaluation: &'a Evaluation, is_first_pass: bool) -> Self {
        let uid = target.map(|target| &*target.uid);
        let nothing = Self {
            set,
            uid,
            is_left: false,
            losses: &[],
            sources: None,
            giving_successors: &[],
            extent: Extent::Whole,
            left_to_others: &[],
            may_have_unseen_write: false,
            has_stale_trail: false,
            is_first_pass,
        };
        match evaluation {
            Evaluation::Nothing => nothing,
            Evaluation::LeftToAnother => Self { uid: None, is_left: true, ..nothing },
            Evaluation::Undecided => Self { extent: Extent::Partial, ..nothing },
            Evaluation::Planned(planned) => Self {
                has_stale_trail: planned.plan.has_stale_trail,
                giving_successors: &planned.plan.giving_successors,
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

    /// Whether the target counts as checked against the rule as it is.
    pub(super) fn is_final(&self) -> bool {
        matches!(self.extent, Extent::Whole | Extent::WithoutSource { is_reported: false }) && !self.may_lose_more()
    }

    /// Whether what has happened to the target may still turn out to cost it a key. Until the record names a key's
    /// present source, nothing would show that source to be created again, so the edit that has led to it stays open.
    pub(super) fn may_lose_more(&self) -> bool {
        self.may_have_unseen_write || !self.left_to_others.is_empty() || self.has_stale_trail
    }

    /// Whether a later plan may have this loss, though nothing new has happened.
    pub(super) fn may_yet_have(&self, loss: &Loss) -> bool {
        self.may_have_unseen_write
            || self.left_to_others.iter().any(|(path, key)| (path, key) == (&loss.path, &loss.key))
    }
}
