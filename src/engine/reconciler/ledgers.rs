//! Tells each rule's ledger how much is known of the rule's targets, and passes on what it decides.

use std::time::{Duration, Instant};

use super::{Reconciler, RuleState};
use crate::{
    engine::evaluator::Scene,
    limits::{LimitStatus, Minute, Reach, Sight},
    view::{Phase, RuleRegistry, RuleView},
};

/// A ledger rests for this long for each of its entries and sets, so that a large one takes little of the time.
const LEDGER_REST: Duration = Duration::from_micros(100);
const LONGEST_REST: Duration = Duration::from_secs(1);
/// How long it waits for a moment at which every event has been planned. Then it decides on the older ones.
const LONGEST_WAIT_FOR_CALM: Duration = Duration::from_millis(500);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

impl Reconciler {
    pub fn settle_ledgers(&mut self, rules: &RuleRegistry, minute: Minute, now: Instant) {
        for id in std::iter::from_fn(|| self.ledger_timers.pop_due(now)).collect::<Vec<_>>() {
            // A rule that is suspended or invalid sees no target, so its hold stays as it is.
            let Some(view) = rules.views.get(&id).filter(|view| view.live.is_running()) else { continue };
            if view.rule().tenant.is_some() {
                self.shares.start();
            }
            self.count_overtaken(rules, view, now);
            let sight = self.sight(view, minute, now);
            if sight.as_ref().is_none_or(|sight| sight.unplanned_since.is_some()) {
                self.ledger_timers.set(&id, Some(now + LOOK_AGAIN));
            }
            if let Some(sight) = sight {
                self.settle(view, &sight, now);
            }
            if let Some(tenant) = &view.rule().tenant {
                self.shares.charge_out_of_turn(&tenant.namespace, 0, now);
            }
        }
    }

    fn count_overtaken(&mut self, rules: &RuleRegistry, view: &RuleView, now: Instant) {
        let Some(RuleState { ledger, .. }) = self.by_rule.get_mut(&view.rule().id.text) else { return };
        if ledger.len() == 0 {
            return;
        }
        for set in &view.sets {
            if let Some(state) = self.sets.get_mut(&set.id).filter(|state| state.is_active) {
                state.count_overtaken(Scene { rules, view, set }, ledger, now);
            }
        }
    }

    /// The rule's sets, summed up. `None` while one that is worth waiting for has yet to be planned after a start or an
    /// edit.
    fn sight<'a>(&self, view: &'a RuleView, minute: Minute, now: Instant) -> Option<Sight<'a>> {
        let roster = view.roster.readiness();
        if roster == Ok(false) {
            return None;
        }
        let stored = &view.live.object.status.recent_losses;
        let mut sight = Sight {
            with_keys: 0,
            reach: if roster.is_ok() { Reach::Complete } else { Reach::Partial },
            unread_sets: roster.is_ok().then(Vec::new),
            awaits_new_set: false,
            unplanned_since: None,
            stored,
            minute,
            now,
        };
        for set in view.sets.iter().filter(|set| set.phase != Phase::Gone) {
            let state = self.sets.get(&set.id)?;
            let (tally, uncountable_since) = (&state.targets.tally, state.waits.uncountable_since);
            sight.with_keys += tally.with_keys;
            // Nothing can be lost where the rule has never written, unless it removes other people's keys.
            let has_no_stake = view.live.inventory.entry_of(&set.location).is_none() && !view.rule().retires_keys();
            if uncountable_since.is_some() && has_no_stake {
                sight.awaits_new_set |= state.has_unchecked_keys == Some(true);
                continue;
            }
            if uncountable_since.is_some() || set.phase != Phase::Working(None) {
                sight.reach = Reach::Partial;
                if let Some(unread) = &mut sight.unread_sets {
                    unread.push(state.digest);
                }
            } else if tally.unknown != 0 {
                sight.reach = sight.reach.min(Reach::EveryTarget);
            }
            let is_awaited = state.waits.is_awaited(set, now);
            if !is_awaited && !state.is_active {
                continue;
            }
            if !state.is_counted() || (is_awaited && set.awaits_source_cluster()) {
                return None;
            }
            let times = [
                sight.unplanned_since,
                state.targets.backlog.unplanned_since.oldest(),
                uncountable_since.filter(|_| is_awaited),
            ];
            sight.unplanned_since = times.into_iter().flatten().min();
        }
        Some(sight)
    }

    fn settle(&mut self, view: &RuleView, sight: &Sight, now: Instant) {
        let id = &view.rule().id.text;
        let Some(RuleState { ledger, rested_at, busy_since, .. }) = self.by_rule.get_mut(id) else { return };
        *busy_since = sight.unplanned_since.map(|_| busy_since.unwrap_or(now));
        if busy_since.is_some_and(|since| now < since + LONGEST_WAIT_FOR_CALM) {
            return;
        }
        let settled = ledger.settle(sight);
        let work = ledger.len() + view.sets.len();
        *rested_at = now + LEDGER_REST.saturating_mul(work.try_into().unwrap_or(u32::MAX)).min(LONGEST_REST);
        if settled.may_change_status {
            self.changed_rules.insert(id.clone());
        }
        for ((set, key), is_allowed) in settled.decided {
            let (Some(set), Some(state)) = (view.set(set), self.sets.get(&set)) else { continue };
            let is_waiting = state.targets.get(&key).is_some_and(|it| it.state.has_use_for_turn());
            // A turn begins with a plan, so one that only waited for this answer needs none before.
            if is_waiting && state.is_active && is_allowed {
                self.ask_for_turn(set, key, now);
            } else {
                self.update(set.id, now, |state| state.targets.touch(&key, None, now));
            }
        }
    }

    pub fn limit_status(&self, rule: &str) -> LimitStatus {
        self.by_rule.get(rule).map(|it| it.ledger.status()).unwrap_or_default()
    }
}
