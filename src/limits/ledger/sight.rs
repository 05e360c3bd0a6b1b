use std::time::Instant;

use crate::{
    api::RecentLosses,
    limits::{
        entry::{Item, State},
        window::Minute,
    },
};

/// How much of a rule's targets is known, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Partial,
    /// Every target on which the rule may have keys can be read, and so can its sources.
    EveryTarget,
    /// Besides, none of them has keys whose fate is open, as for lack of a source.
    Complete,
}

/// What is known of the rule's targets as a whole. Each that can be read has been planned since the last edit.
pub struct Sight<'a> {
    /// The targets that have keys of the rule.
    pub with_keys: i64,
    pub reach: Reach,
    /// The [digests](crate::limits::set_digest) of the sets that make it partial. `None` if sets may be missing.
    pub unread_sets: Option<Vec<u32>>,
    /// A set with [unchecked keys](super::Ledger::meet_unchecked_keys) has yet to be planned.
    pub awaits_new_set: bool,
    /// Events from this time on have yet to be planned. `None` if all have been.
    pub unplanned_since: Option<Instant>,
    /// As the status has them now.
    pub stored: &'a [RecentLosses],
    pub minute: Minute,
    pub now: Instant,
}

impl Sight<'_> {
    pub(super) fn has_every_target(&self) -> bool {
        self.reach >= Reach::EveryTarget
    }

    pub(super) fn is_complete(&self) -> bool {
        self.reach == Reach::Complete
    }

    /// Whether all that the cause of a loss will do is known.
    pub(super) fn knows_cause_of(&self, item: &Item) -> bool {
        match item.state {
            State::Undecided(since) => self.unplanned_since.is_none_or(|unplanned| since < unplanned),
            _ => true,
        }
    }
}
