//! Keys for which the rule has no value: how long they stay, and who is offered them before they go.

use std::time::Instant;

use super::{
    Delay, Row, Ruling,
    contest::{LONG_OFFER, OFFER},
};
use crate::{
    api::Action,
    object::record::OwnedValue,
    plan::{
        Decision, Intent, Plan, PlanInput, Rival, TargetMatch, Verdict, Wait,
        key_states::{KeyState, OfferClock},
    },
    rule::LossKind,
};

impl Row<'_> {
    pub(super) fn clocks(&self) -> Delay {
        match self.key_state() {
            Some(
                &(KeyState::Retained { unwanted_since, offer, .. } | KeyState::Leaving { unwanted_since, offer, .. }),
            ) => Delay { unwanted_since, offer, offers: false },
            _ => Delay::default(),
        }
    }

    /// A delay runs on while the source is unknown, but removes nothing until it is known again.
    pub(super) fn wait_for_source(&self, decision: &mut Decision, plan: &mut Plan) {
        let clocks = self.clocks();
        let offer = clocks.offer.map(|offer| offer.paused(self.input.now));
        self.retain(Delay { offer, ..clocks }, decision, plan);
    }

    /// The value that the request gave, as the record has it.
    fn as_requested(&self) -> Option<OwnedValue> {
        let value = self.record?.value(self.slot.path().text(), &self.key).filter(|_| self.is_of_request())?;
        let keys = self.claimants.recorded?;
        Some(OwnedValue {
            value: value.clone(),
            trail: keys.via.clone(),
            source: keys.source(),
            ..OwnedValue::default()
        })
    }

    /// Keeps owning, and repairing, a key for which there is no new value.
    pub(super) fn retain(&self, delay: Delay, decision: &mut Decision, plan: &mut Plan) {
        let Some(mut owned) = self.retained().or_else(|| self.as_requested()).or_else(|| self.owned()) else { return };
        // Another rule's value must never pass for ours, and a key without a new value is not won back.
        let is_taken = !self.claimants.rivals.is_empty()
            && (owned.offered
                || !self.has_value(&owned.value)
                || matches!(self.key_state(), Some(KeyState::Lost { .. }))
                || (self.key_state().is_none()
                    && self.slot.schema.is_granular_map
                    && !self.claimants.is_managed
                    && !owned.is_unmanaged));
        if is_taken || self.contents.is_wrong_type || !matches!(self.ruling(&owned.value), Ruling::Own) {
            if !self.claimants.rivals.is_empty() {
                plan.key_states.set(&decision.path, &self.key, KeyState::Lost { free_since: None });
            }
            return;
        }
        if self.contents.is_repeated(&self.key) && !self.has_value(&owned.value) {
            return;
        }
        let Delay { unwanted_since, offer, offers } = delay;
        owned.offered |= offers;
        plan.key_states.set(
            &decision.path,
            &self.key,
            KeyState::Retained { owned: owned.clone(), unwanted_since, offer },
        );
        self.take(owned, decision);
    }

    pub(super) fn let_go(&self, decision: &mut Decision, plan: &mut Plan) {
        let is_returning = decision.verdict == Verdict::Returning;
        let stays = !self.claimants.rivals.is_empty()
            || self.claimants.repairing.iter().any(|rival| rival.is_active() && rival.rule.tenant.is_none())
            || self.claimants.applier.is_some()
            || self.is_selector_key()
            || self.contents.is_repeated(&self.key);
        // Unlike a key that stays for someone, it is still offered to a rule that is waiting for it.
        let found = self.found();
        let is_left = found.as_ref().is_some_and(|found| !self.has_source_lost(found));
        if is_left {
            decision.verdict = Verdict::LeftAsFound;
        }
        let is_there = self.current().is_some() || matches!(self.key_state(), Some(KeyState::Retained { .. }));
        let is_loss = is_there && !is_left && (!stays || self.is_abandoned_together());
        if self.input.now.is_none() && is_loss && !self.has_heir() {
            self.count_loss(LossKind::Removal, None, true, plan);
        }
        if let Some(now) = self.input.now {
            let is_fallback = is_loss && self.may_count(LossKind::Removal) && self.gives_way_to_default();
            if is_fallback && self.withholds(None, now, decision, plan) {
                return;
            }
            let (delay, until) = self.delay(now, stays, is_returning);
            let is_due = until <= now;
            let counts = is_loss && !is_fallback && (is_due || (self.may_count(LossKind::Removal) && !self.has_heir()));
            let is_withheld = counts && self.count_loss(LossKind::Removal, None, is_due, plan);
            if is_there && !is_left && !counts {
                plan.left_to_others.push((decision.path.clone(), self.key.clone()));
            }
            if !is_due || is_withheld {
                self.retain(delay, decision, plan);
                if decision.owned_after.is_none() {
                    plan.losses.pop_if(|_| counts && self.may_count(LossKind::Removal));
                } else if is_due {
                    decision.pending = Some((Action::Remove, Wait::Limit));
                    // No event arrives if a rule that shares the key comes to want it again.
                    if stays {
                        plan.wake_by(now + LONG_OFFER);
                    }
                } else {
                    decision.pending = is_loss.then_some((Action::Remove, Wait::Delay(until)));
                    // No event arrives if the other rule stops wanting the key, so check again soon.
                    plan.wake_by(if delay.offers { until.min(now + OFFER) } else { until });
                }
                return;
            }
            plan.drops_absent_key |= counts && self.current().is_none();
            if decision.owned_before.is_some() {
                let Delay { unwanted_since, offer, .. } = delay;
                plan.key_states.set(&decision.path, &self.key, KeyState::Leaving { unwanted_since, offer, found });
            }
        }
        if stays {
            decision.verdict = Verdict::Released;
        } else if self.current().is_some() && !is_left {
            decision.change = Some(Action::Remove);
        }
    }

    /// A successor with the same value gets time to take the key over, as when a rule is renamed. Once the key is an
    /// orphan, that could only own it as a found one, and would leave it on a target that opts out.
    pub(super) fn orphan(&self, decision: &mut Decision, plan: &mut Plan) {
        let Some(now) = self.input.now.filter(|_| decision.is_owned() && self.claimants.rivals.is_empty()) else {
            return;
        };
        let may_share = |heir: &&Rival| match self.intent(heir) {
            Intent::Write(value) => self.has_value(&value),
            Intent::Loading => true,
            Intent::Unknown | Intent::Retrying | Intent::Nothing | Intent::Defer => false,
        };
        let Some(offer) = self.heirs().filter(may_share).filter_map(|heir| self.offer_to(heir)).max() else { return };
        let since = self.clocks().unwanted_since.unwrap_or(now);
        if now < since + offer {
            self.retain(Delay { unwanted_since: Some(since), ..Delay::default() }, decision, plan);
            plan.awaits_heir = true;
            plan.wake_by((since + offer).min(now + OFFER));
        }
    }

    /// The clocks of an unwanted key, and until when it stays.
    fn delay(&self, now: Instant, stays: bool, is_returning: bool) -> (Delay, Instant) {
        let Delay { unwanted_since: since, offer: clock, .. } = self.clocks();
        let since = since.unwrap_or(now);
        let mut delay = Delay {
            unwanted_since: Some(since),
            offer: clock.map(|clock| OfferClock::RunningSince(clock.start(now))),
            offers: false,
        };
        let due = since + self.input.rule.removal_delay;
        if stays || self.current().is_none() || self.lacks_approval() {
            return (delay, due);
        }
        let (PlanInput { rule, target_match, .. }, mut heirs) = (self.input, self.heirs());
        if now < due {
            // The delay guards against a source that loses a key for a moment. Here the source has no part in it.
            delay.offers = (is_returning || matches!(target_match, TargetMatch::Unmatched))
                && heirs.any(|heir| heir.rule.rank() >= rule.rank() && matches!(self.intent(heir), Intent::Write(_)));
            return (delay, due);
        }
        let Some(offer) = heirs.filter_map(|heir| self.offer_to(heir)).max() else { return (delay, due) };
        // The offer runs from when the target shows it.
        let is_shown = self.claimants.recorded.is_some_and(|it| it.offered);
        let start = clock.filter(|_| is_shown).map_or(now, |clock| clock.start(now));
        delay.offer = is_shown.then_some(OfferClock::RunningSince(start));
        delay.offers = true;
        (delay, start + offer)
    }
}
