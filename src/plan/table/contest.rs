//! The contest between rules: which one wins a key, which one waits for the other, and which one inherits it.

use std::time::Duration;

use super::Row;
use crate::{
    api::{Action, DeletionPolicy},
    object::Str,
    plan::{
        Decision, Intent, Plan, Rival, TargetMatch, Wait, claims::Claimants, decision::Obstacle, key_states::KeyState,
    },
    rule::{Limit, Limits, Origin},
};

/// How long the winner of a key has to write it, on a new target or after a wipe.
const HEAD_START: Duration = Duration::from_secs(1);
/// The same for a key on offer, which stays on the target meanwhile.
const LONG_HEAD_START: Duration = Duration::from_secs(10);
/// How long a key is offered to other rules before it is removed; longer if one of them is not ready.
pub(super) const OFFER: Duration = Duration::from_secs(2);
pub(super) const LONG_OFFER: Duration = Duration::from_secs(10);
/// For a rule that wants the key, or will soon know. It outlasts several of that rule's retries.
const LONGEST_OFFER: Duration = Duration::from_mins(1);
/// After this long, a rule that is waiting for a key would have said so in its status.
const STATUS_LAG: Duration = Duration::from_secs(3);

impl Row<'_> {
    pub(super) fn unbeaten<'r>(&self, rivals: impl Iterator<Item = &'r Rival>, value: &Str) -> Option<Obstacle> {
        let rank = self.input.rule.rank();
        // An owner that only waits out its delay still keeps lower rules off, but not an equal that wants the key. A
        // default waits to be offered the key, since the owner's limits have a say in that.
        let has_given_way = |rival: &Rival| {
            rival.has_left(self.input.target) && (rival.is_deleted || !self.is_default_of(self.input.rule, value))
        };
        let prevails =
            |rival: &&Rival| rival.rule.rank() > rank || (rival.rule.rank() == rank && !has_given_way(rival));
        // One that is about to make the same change is no obstacle.
        let disagrees = |rival: &&Rival| !rival.is_active() || self.intent(rival) != Intent::Write(value.clone());
        let best = rivals.filter(prevails).filter(disagrees).map(|rival| &rival.rule).max_by_key(|rule| rule.rank())?;
        Some(Obstacle::Rule { id: best.id.text.clone(), is_tie: best.rank() == rank })
    }

    /// Keeps the target from showing the loser's value on the way to the winner's.
    pub(super) fn gives_head_start(&self, value: &Str, plan: &mut Plan) -> bool {
        let is_free = self.current().is_none() || (self.claimants.is_offered && self.claimants.rivals.is_empty());
        let Some(now) = self.input.now.filter(|_| is_free && !self.has_value(value)) else { return false };
        let would_win = |rival: &&Rival| {
            rival.may_want(self.input.target, self.slot.path(), &self.key)
                && matches!(self.intent(rival), Intent::Write(theirs) if theirs != *value)
        };
        let (was_lost, since) = match self.key_state() {
            Some(KeyState::Lost { free_since }) => (true, free_since.unwrap_or(now)),
            _ => (false, now),
        };
        let is_absent = self.current().is_none();
        if !((was_lost && is_absent) || (self.higher_rivals)().iter().any(would_win)) {
            return false;
        }
        plan.key_states.set(self.slot.path().text(), &self.key, KeyState::Lost { free_since: Some(since) });
        let until = since + if is_absent { HEAD_START } else { LONG_HEAD_START };
        if now < until {
            plan.wake_by(until.min(now + HEAD_START));
        }
        now < until
    }

    /// Of the rules that share a key and are about to change it, the last one with a limit makes the change. The others
    /// with a limit let go once they are allowed to, and share the key again afterwards.
    pub(super) fn awaits_limit_of_rival(&self, value: &Str, decision: &mut Decision) -> bool {
        let rule = self.input.rule;
        // For a rule that shares the key, a default may be one that it falls back to.
        let is_default = matches!(decision.wanted, Some((_, Origin::Default)));
        let has_limit =
            |limits: Limits| limits.changes != Limit::Unlimited || (is_default && limits.removals != Limit::Unlimited);
        let is_limited = |rival: &&Rival| has_limit(rival.rule.limits) && rival.rule.rank() >= rule.rank();
        let waits = !self.has_value(value) && self.claimants.rivals.iter().any(is_limited);
        if waits {
            decision.owned_after =
                decision.owned_before.clone().filter(|_| !has_limit(rule.limits) || self.input.is_admission);
            decision.pending = Some((Action::Change, Wait::Limit));
        }
        waits
    }

    /// Whether the key stays only for rules that are about to let go of it too. That is no handover, so it counts.
    pub(super) fn is_abandoned_together(&self) -> bool {
        let Claimants { rivals, repairing, applier, .. } = &self.claimants;
        let lets_go = |rival: &&Rival| match self.intent(rival) {
            _ if rival.is_deleted => rival.writes_at_all() && rival.rule.deletion_policy == DeletionPolicy::Remove,
            Intent::Nothing | Intent::Loading => rival.is_active(),
            Intent::Unknown | Intent::Retrying => rival.has_left(self.input.target),
            Intent::Write(_) | Intent::Defer => false,
        };
        self.limits().removals != Limit::Unlimited
            && applier.is_none()
            && !self.is_selector_key()
            && !self.contents.is_repeated(&self.key)
            && rivals.iter().chain(repairing).all(lets_go)
    }

    /// The other rules that might write the key if it were free.
    pub(super) fn heirs(&self) -> impl Iterator<Item = &Rival> {
        let others = self.input.rivals.values().filter(|rival| rival.rule.id != self.input.rule.id);
        others.filter(|rival| rival.may_want(self.input.target, self.slot.path(), &self.key))
    }

    /// Whether another rule would take the key over, other than to put its default there. After a deletion, that
    /// too is a handover.
    pub(super) fn has_heir(&self) -> bool {
        let mut values = self.heirs().filter_map(|heir| match self.intent(heir) {
            Intent::Write(value) => Some((heir, value)),
            _ => None,
        });
        let is_deleted = matches!(self.input.target_match, TargetMatch::Deleted);
        values.any(|(heir, value)| is_deleted || self.has_value(&value) || !self.is_default_of(&heir.rule, &value))
    }

    /// That is a fall back like one to the rule's own default, and no handover.
    pub(super) fn gives_way_to_default(&self) -> bool {
        self.heirs().any(|heir| matches!(self.intent(heir), Intent::Write(_))) && !self.has_heir()
    }

    pub(super) fn offer_to(&self, heir: &Rival) -> Option<Duration> {
        let offer = match self.intent(heir) {
            // An heir that defers takes an edited key for someone else's, until the offer shows that it is ours.
            Intent::Write(_) | Intent::Loading | Intent::Retrying | Intent::Defer => Some(LONGEST_OFFER),
            Intent::Nothing => None,
            Intent::Unknown if heir.is_content() && self.input.rule.removal_delay >= STATUS_LAG => None,
            Intent::Unknown => Some(if heir.is_ready { OFFER } else { LONG_OFFER }),
        };
        // A tenant must not be able to hold up an administrator's removal.
        if heir.rule.tenant.is_some() && self.input.rule.tenant.is_none() { offer.and(Some(OFFER)) } else { offer }
    }

    pub(super) fn intent(&self, rival: &Rival) -> Intent {
        (self.input.intent)(rival, self.slot.path(), &self.key)
    }
}
