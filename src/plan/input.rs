//! All that a plan is made from.

use std::time::Instant;

use super::{Intent, KeyStates, Located, Loss, Rival, Rivals, Slot, SourceGroup};
use crate::{
    object::{Path, Snapshot},
    rule::{Evaluations, Rule, Scope},
};

/// Only `Found`, `Missing` and `Unneeded` can make a key unwanted.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// The rule has none.
    Unneeded,
    /// One, or several to be merged.
    Found(&'a SourceGroup),
    Missing,
    Ambiguous,
    /// What was last seen of the sources may still repair a key. It is all of them or none.
    Unknown(&'a SourceGroup),
}

impl<'a> Source<'a> {
    pub fn group(self) -> Option<&'a SourceGroup> {
        if let Self::Found(sources) | Self::Unknown(sources) = self { Some(sources) } else { None }
    }
}

#[derive(Clone, Copy)]
pub enum TargetMatch<'a> {
    /// With the entries of `targets` that select it.
    Matched(Source<'a>, &'a [&'a Scope]),
    /// A `where` has failed, on the target or on what might be its source.
    Unclear(&'a str),
    /// Not a target any more: its keys are to go.
    Unmatched,
    /// The rule is being deleted, and its keys are to go.
    Deleted,
    /// The rule is being deleted, and its keys are to stay.
    Orphaned,
}

pub struct PlanInput<'a> {
    pub rule: &'a Rule,
    /// The labels, the annotations, then the fields.
    pub slots: &'a [Slot],
    pub target: Located<'a>,
    pub target_match: TargetMatch<'a>,
    pub rivals: &'a Rivals,
    /// Of a rival, for a key of this target.
    pub intent: &'a dyn Fn(&Rival, &Path, &str) -> Intent,
    pub key_states: &'a KeyStates,
    pub evaluations: &'a Evaluations,
    /// Whether the rule's limits let a loss go ahead. If not, it is withheld.
    pub is_allowed: &'a dyn Fn(&Loss) -> bool,
    /// The target has yet to be stored. No key is removed, and no owned value changes.
    pub is_admission: bool,
    /// The request that is creating the target.
    pub request: Option<&'a Snapshot>,
    /// `None` decides as if every delay had run out, for a preview.
    pub now: Option<Instant>,
}
