//! A key whose value gives way to its default. What selects or bills by the value loses it just as if the key went, so
//! that waits and counts as a removal.

use std::time::Instant;

use super::{Delay, Row, Ruling};
use crate::{
    api::Action,
    object::{Str, record::OwnedValue, same_value},
    plan::{Decision, Plan, Verdict, Wait, key_states::KeyState},
    rule::{LossKind, Rule},
};

impl Row<'_> {
    pub(super) fn fall_back(&self, default: OwnedValue, decision: &mut Decision, plan: &mut Plan) {
        decision.falls_back = self.has_own_value(&default) && matches!(self.ruling(&default.value), Ruling::Own);
        if !decision.falls_back {
            return self.pursue(default, decision, plan);
        }
        let Some(now) = self.input.now else {
            self.count_loss(LossKind::Removal, Some(&default.value), true, plan);
            return self.pursue(default, decision, plan);
        };
        let since = self.clocks().unwanted_since.unwrap_or(now);
        if self.withholds(Some(&default.value), now, decision, plan) {
            decision.verdict = Verdict::Owned;
            return;
        }
        self.pursue(default, decision, plan);
        if decision.change.is_some() || decision.pending.is_some() {
            plan.key_states.keep_clock(&decision.path, &self.key, since);
        }
    }

    /// Counts the fall back, to the rule's own `default` or to another rule's. Returns whether the key stays as it is
    /// for now.
    pub(super) fn withholds(
        &self,
        default: Option<&Str>,
        now: Instant,
        decision: &mut Decision,
        plan: &mut Plan,
    ) -> bool {
        let since = self.clocks().unwanted_since.unwrap_or(now);
        let due = since + self.input.rule.removal_delay;
        let is_withheld = self.count_loss(LossKind::Removal, default, due <= now, plan);
        if due <= now && !is_withheld {
            return false;
        }
        self.retain(Delay { unwanted_since: Some(since), ..Delay::default() }, decision, plan);
        if decision.owned_after.is_none() {
            // Someone else has the key by now, so the rule has nothing to lose.
            if self.may_count(LossKind::Removal) {
                plan.losses.pop();
            }
            return false;
        }
        decision.pending = Some((Action::Remove, if now < due { Wait::Delay(due) } else { Wait::Limit }));
        if now < due {
            plan.wake_by(due);
        }
        true
    }

    pub(super) fn is_default_of(&self, rule: &Rule, value: &Str) -> bool {
        let mut mappings =
            rule.mappings.iter().filter(|mapping| mapping.footprint.destination.path == *self.slot.path());
        mappings.any(|mapping| mapping.defaults.get(&self.key) == Some(value))
    }

    /// Whether the rule last gave the key something other than a default. A default that an edit replaces is a change.
    fn has_own_value(&self, default: &OwnedValue) -> bool {
        let is_remembered = matches!(self.key_state(), Some(KeyState::Retained { .. }));
        // An edit by hand says nothing of what the rule wrote, but the record's trail does.
        let Some(earlier) = self.last_written().or_else(|| self.owned().filter(|owned| !owned.trail.is_empty())) else {
            return false;
        };
        let is_computed = self.slot.mapping.as_ref().is_some_and(|mapping| mapping.compute.contains_key(&self.key));
        let has_trail = !earlier.trail.is_empty() || (self.claimants.recorded.is_none() && !is_remembered);
        !same_value(&earlier.value, &default.value) && !self.has_value(&default.value) && (has_trail || is_computed)
    }
}
