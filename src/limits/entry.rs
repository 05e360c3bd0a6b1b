//! The losses of one target, and where each stands.
//!
//! ```text
//! Undecided ──▶ Counted ──(the status has stored the count)──▶ Allowed
//!     ▲ │
//!     │ ▼
//!     Held ──(the rule has the hold's id)──▶ Approved
//! ```

use std::time::{Duration, Instant};

use super::{
    cause::may_be_accident,
    sighting::{Extent, Sighting},
    window::Minute,
};
use crate::{api::LossCause, plan::Loss, rule::LossKind};

/// A key that has waited this long keeps its place when its value changes again. Otherwise a source that never holds
/// still would never be followed.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Since when. All of its cause is known once every target that was behind then has been planned.
    Undecided(Instant),
    Held,
    /// Within the limit. It goes once the status has this count for this minute, so that a crash forgets nothing.
    Counted(Minute, i64),
    Allowed,
    Approved,
}

impl State {
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Undecided(_) | Self::Held)
    }

    /// Whether it goes ahead without approval, and so counts.
    pub fn is_granted(self) -> bool {
        matches!(self, Self::Counted(..) | Self::Allowed)
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Item {
    pub loss: Loss,
    /// The cause as the plan gave it, which knows nothing of earlier plans.
    pub plain_cause: LossCause,
    pub state: State,
    /// The state that its target was last planned with, or woken for.
    pub told: State,
    /// When its key began to wait.
    since: Instant,
    /// Losses that are entered between two decisions are taken to have one cause.
    pub batch: u64,
    /// What a share is of for it. Set by the first decision, so that additions since raise no limit.
    pub base: Option<i64>,
    /// It was granted for an earlier value.
    pub is_inherited: bool,
    /// The target's first plan in this process had it, so a stored hold may be about it.
    pub is_from_before: bool,
    /// It is one of those that passed the limit, rather than one of a few that joined the hold later.
    pub is_founder: bool,
}

impl Item {
    pub fn new(loss: &Loss, cause: LossCause, batch: u64, is_from_before: bool, now: Instant) -> Self {
        Self {
            loss: Loss { cause, ..loss.clone() },
            plain_cause: loss.cause,
            state: State::Undecided(now),
            told: State::Undecided(now),
            since: now,
            batch,
            base: None,
            is_inherited: false,
            is_from_before,
            is_founder: false,
        }
    }

    pub fn reopen(&mut self, now: Instant) {
        (self.state, self.is_founder) = (State::Undecided(now), false);
    }

    /// Whether a plan that lacks the loss leaves it standing.
    pub fn outlasts(&self, sighting: &Sighting) -> bool {
        let is_suspect = self.state.is_waiting() && may_be_accident(self.loss.cause);
        // The key may stay only for now, as for a rule that is being deleted. Its removal must then have the same cause.
        if is_suspect && self.loss.kind == LossKind::Removal && sighting.may_yet_have(&self.loss) {
            return true;
        }
        match sighting.extent {
            Extent::Whole => false,
            // A source that is missing does not show that it has the key again.
            Extent::WithoutSource { .. } => {
                self.plain_cause == LossCause::SourceChanged && (self.state == State::Held || is_suspect)
            }
            Extent::Partial => true,
        }
    }

    /// Whether it goes ahead, and the status has nothing of it but its count.
    pub fn is_plainly_allowed(&self) -> bool {
        self.state == State::Allowed && !may_be_accident(self.loss.cause)
    }

    /// The item for the same key in a later plan. `self` is as a new loss would have it.
    pub fn after(self, earlier: &Self, is_kind_held: bool, now: Instant) -> Self {
        // A loss keeps the cause that it was first seen with, unless the plan has a graver one now.
        let is_same_cause = self.plain_cause == earlier.plain_cause;
        // A source may return without a key while the removal that its absence has begun still waits.
        let is_recreated = self.loss.cause == LossCause::SourceRecreated && earlier.state.is_waiting();
        let cause =
            if is_same_cause && !is_recreated { earlier.loss.cause } else { self.loss.cause.min(earlier.loss.cause) };
        if earlier.loss.value == self.loss.value {
            return Self { loss: Loss { cause, ..self.loss }, plain_cause: self.plain_cause, ..*earlier };
        }
        match earlier.state {
            State::Held => Self { loss: self.loss, is_from_before: false, ..*earlier },
            State::Approved => self,
            _ if now < earlier.since + PATIENCE || is_kind_held || self.loss.kind == LossKind::Removal => {
                Self { since: earlier.since, ..self }
            }
            state => Self { loss: self.loss, is_inherited: state.is_granted(), is_from_before: false, ..*earlier },
        }
    }
}

pub(super) struct Entry {
    /// The digest of the target's uid.
    pub target: u32,
    /// In the order of [`Loss::subject`].
    pub items: Vec<Item>,
}

impl Entry {
    pub fn bytes(&self) -> usize {
        let text = |loss: &Loss| loss.key.len() + loss.value.as_deref().map_or(0, str::len);
        128 + self.items.capacity() * size_of::<Item>() + self.items.iter().map(|it| text(&it.loss)).sum::<usize>()
    }

    pub fn of_kind(&self, kind: LossKind) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.loss.kind == kind)
    }

    pub fn has(&self, kind: LossKind, is_wanted: impl Fn(State) -> bool) -> bool {
        self.of_kind(kind).any(|item| is_wanted(item.state))
    }

    pub fn same_key(&self, loss: &Loss) -> Option<&Item> {
        find(&self.items, loss)
    }

    pub fn clearance(&self) -> Clearance {
        let allowed = self.items.iter().filter(|item| matches!(item.state, State::Allowed | State::Approved));
        let is_undecided =
            |item: &Item| item.loss.is_due && matches!(item.state, State::Undecided(_) | State::Counted(..));
        Clearance {
            allowed: allowed.map(|item| item.loss.clone()).collect(),
            is_undecided: self.items.iter().any(is_undecided),
        }
    }
}

/// The item for the same key, among sorted ones.
pub(super) fn find<'a>(items: &'a [Item], loss: &Loss) -> Option<&'a Item> {
    let first = items
        .partition_point(|item| (item.loss.kind, &item.loss.path, &item.loss.key) < (loss.kind, &loss.path, &loss.key));
    items.get(first).filter(|item| item.loss.is_of_same_key(loss))
}

/// What a target may do about its losses.
#[derive(Clone, Debug, Default)]
pub struct Clearance {
    allowed: Vec<Loss>,
    /// A loss is due, and will be decided in a moment.
    pub is_undecided: bool,
}

impl Clearance {
    pub fn allows(&self, loss: &Loss) -> bool {
        self.allowed.binary_search_by(|allowed| allowed.subject().cmp(&loss.subject())).is_ok()
    }
}
