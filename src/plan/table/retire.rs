//! Other people's keys that `remove` lists.

use super::Row;
use crate::{
    api::Action,
    object::Path,
    plan::{
        Decision, Intent, Plan, Rival, Source, TargetMatch, Verdict, Wait, decision::Keeper, declared::declarer,
        key_states::KeyState,
    },
    rule::{LossKind, Pairing, Selector},
};

impl Row<'_> {
    pub(super) fn retire(&self, decision: &mut Decision, plan: &mut Plan) {
        if let Some(keeper) = self.keeper() {
            decision.verdict = Verdict::Stays { keeper, is_reported: !self.input.rule.yields() };
            return;
        }
        decision.verdict = Verdict::Retired;
        let Some(now) = self.input.now else {
            self.count_loss(LossKind::Removal, None, true, plan);
            decision.change = Some(Action::Remove);
            return;
        };
        let since = self.clocks().unwanted_since.unwrap_or(now);
        let state = KeyState::Leaving { unwanted_since: Some(since), offer: None, found: None };
        plan.key_states.set(&decision.path, &self.key, state);
        // What is to take its place is not known.
        if matches!(self.input.target_match, TargetMatch::Matched(Source::Unknown(_), _)) {
            decision.verdict = Verdict::Kept;
            return;
        }
        let due = since + self.input.rule.removal_delay;
        let is_withheld = self.count_loss(LossKind::Removal, None, due <= now, plan);
        if now < due {
            decision.pending = Some((Action::Remove, Wait::Delay(due)));
            plan.wake_by(due);
        } else if is_withheld {
            decision.pending = Some((Action::Remove, Wait::Limit));
        } else if self
            .heirs()
            .any(|heir| self.intent(heir) == Intent::Loading && heir.rule.rank().0 >= self.input.rule.rank().0)
        {
            decision.pending = Some((Action::Remove, Wait::Replacement));
            plan.wake_by(now + super::contest::OFFER);
        } else {
            decision.change = Some(Action::Remove);
        }
    }

    /// Whoever needs the key, or would put it back.
    fn keeper(&self) -> Option<Keeper> {
        let (claimants, target) = (&self.claimants, self.input.target.object);
        let wants_it = |heir: &Rival| matches!(self.intent(heir), Intent::Write(_) | Intent::Defer);
        let mut rules = claimants.rivals.iter().chain(&claimants.repairing).copied();
        if let Some(rival) = rules.next().or_else(|| self.heirs().find(|heir| wants_it(heir))) {
            return Some(Keeper::Rule(rival.rule.id.text.clone()));
        }
        let owners = self.contents.owners(self.slot, target, &self.key);
        if let Some(manager) = claimants.applier.or_else(|| declarer(self.input, &self.slot.claim(&self.key), &owners))
        {
            return Some(Keeper::Manifest(manager.clone()));
        }
        if self.is_controlled_label() {
            return Some(Keeper::Controller);
        }
        self.is_read_by_rule().then_some(Keeper::Itself)
    }

    /// What cannot be told from the spec: a source's selector uses the key, or the target is its own source.
    fn is_read_by_rule(&self) -> bool {
        let (rule, target) = (self.input.rule, self.input.target.object);
        let TargetMatch::Matched(source, _) = self.input.target_match else { return false };
        let mut sources = source.group().into_iter().flat_map(|sources| sources.iter()).map(|source| &source.object);
        if rule.pairing == Pairing::Selector && self.slot.path() == Path::labels() {
            return sources.any(|source| Selector::of_source(source).is_some_and(|it| it.uses(&self.key)));
        }
        let path = self.slot.path().child(&self.key);
        rule.retired_reads_of_source().any(|read| read == path) && sources.any(|source| source.uid == target.uid)
    }
}
