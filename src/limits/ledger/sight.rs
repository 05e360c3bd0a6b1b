use std::time::Instant;

use crate::{
    api::RecentLosses,
    limits::{
        entry::{Item, State},
        window::Minute,
    },
};

/// What is known of the rule's targets as a whole. Each that can be read has been planned since the last edit.
pub struct Sight<'a> {
    /// The targets that have keys of the rule.
    pub with_keys: i64,
    /// Every target on which the rule may have keys can be read, and so can its sources.
    pub has_every_target: bool,
    /// Besides, none of them has keys whose fate is open, as for lack of a source.
    pub is_complete: bool,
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
    /// Whether all that the cause of a loss will do is known.
    pub(super) fn knows_cause_of(&self, item: &Item) -> bool {
        match item.state {
            State::Undecided(since) => self.unplanned_since.is_none_or(|unplanned| since < unplanned),
            _ => true,
        }
    }
}
