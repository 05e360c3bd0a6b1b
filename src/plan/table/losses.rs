//! What counts against a rule's limits, and how a value is kept while its change waits.

use super::Row;
use crate::{
    api::{Action, LossCause},
    object::{Str, record::OwnedValue, same_value},
    plan::{Decision, Lineage, Loss, Plan, PlanInput, Source, TargetMatch, Wait, key_states::KeyState},
    rule::{Limits, LossKind, Origin},
};

impl Row<'_> {
    /// Notes a loss of this key. Returns whether it has to wait for the rule's limits.
    pub(super) fn count_loss(&self, kind: LossKind, value: Option<&Str>, is_due: bool, plan: &mut Plan) -> bool {
        if !self.may_count(kind) {
            return false;
        }
        let (path, key) = (self.slot.path().text().clone(), self.key.clone());
        let is_of_source = kind == LossKind::Removal && !self.slot.retires(&self.key);
        let lineage = if is_of_source { self.lineage() } else { Lineage::Unbroken };
        let loss = Loss { kind, path, key, value: value.cloned(), is_due, cause: self.cause(), lineage };
        let waits = !(self.input.is_allowed)(&loss);
        plan.losses.push(loss);
        waits
    }

    fn cause(&self) -> LossCause {
        match self.input.target_match {
            TargetMatch::Deleted | TargetMatch::Orphaned => LossCause::RuleDeleted,
            TargetMatch::Matched(..) if self.slot.retires(&self.key) && !self.claimants.ours => LossCause::KeyRetired,
            _ if !self.slot.writes_now(&self.key) => LossCause::RuleEdited,
            TargetMatch::Unmatched => LossCause::TargetUnselected,
            TargetMatch::Matched(Source::Missing, _) => LossCause::SourceGone,
            TargetMatch::Matched(..) | TargetMatch::Unclear(_) => LossCause::SourceChanged,
        }
    }

    pub(super) fn limits(&self) -> Limits {
        match self.input.target_match {
            TargetMatch::Deleted => self.input.rule.limits.during_deletion(),
            _ => self.input.rule.limits,
        }
    }

    /// A change that a rollout's approval holds back counts once it has that. Admission withholds every loss.
    pub(super) fn may_count(&self, kind: LossKind) -> bool {
        let PlanInput { target, is_admission, .. } = self.input;
        *is_admission || (self.limits().may_hold(kind) && !target.object.is_terminating && !self.lacks_approval())
    }

    /// Returns whether the change to `value` has to wait. The earlier value is then owned, and repaired.
    pub(super) fn withholds_change(&self, value: &Str, decision: &mut Decision, plan: &mut Plan) -> bool {
        if decision.falls_back || !self.may_count(LossKind::Change) || self.has_value(value) {
            return false;
        }
        let Some(earlier) = self.last_written().filter(|earlier| !same_value(&earlier.value, value)) else {
            return false;
        };
        if self.is_pods_default(&earlier.value, decision) || !self.count_loss(LossKind::Change, Some(value), true, plan)
        {
            return false;
        }
        let state = KeyState::Retained { owned: earlier.clone(), unwanted_since: None, offer: None };
        plan.key_states.set(&decision.path, &self.key, state);
        self.take(earlier, decision);
        decision.pending = Some((Action::Change, Wait::Limit));
        true
    }

    /// A Pod often has a default only until it has a Node, so its first value from a source is an addition.
    fn is_pods_default(&self, value: &Str, decision: &Decision) -> bool {
        self.input.target.kind.is("", "Pod")
            && self.slot.mapping.as_ref().is_some_and(|mapping| mapping.defaults.get(&self.key) == Some(value))
            && decision.wanted.as_ref().is_some_and(|(_, origin)| !matches!(origin, Origin::Rule | Origin::Default))
    }

    /// The value that the rule last gave the key, if that is known. Undoing someone's edit is a repair, not a change.
    pub(super) fn last_written(&self) -> Option<OwnedValue> {
        let is_as_written = |it: &OwnedValue| self.claimants.is_managed || it.is_unmanaged || (self.is_intact)();
        self.retained().or_else(|| self.owned().filter(is_as_written))
    }
}
