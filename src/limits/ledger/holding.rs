//! Which of the losses that wait are held.

use std::collections::{BTreeSet, HashSet};

use super::{Ledger, sight::Sight};
use crate::{
    limits::{
        cause::may_be_accident,
        decide::{Demand, Permission, decide},
        digests::{Digests, Targets},
        entry::{Item, State},
        hold::{Held, OpenHold},
        window::Minute,
    },
    rule::{ByLoss, Limit, LossKind},
};

impl Ledger {
    /// The targets of the hold of which no plan has told since it was stored, or since their set was dropped. One
    /// that no set has is gone, whatever is unknown of the others.
    pub(super) fn unseen(&self, sight: &Sight) -> ByLoss<Targets> {
        let Some(hold) = self.hold.as_ref().filter(|_| !sight.is_complete()) else { return ByLoss::default() };
        let unclear: Digests = self.unclear.values().copied().collect();
        ByLoss::from_fn(|kind| {
            let mut unseen = hold.coverage.targets[kind].clone();
            for entry in self.entries.values() {
                let mut waiting = entry.of_kind(kind).filter(|item| item.state.is_waiting()).peekable();
                if waiting.peek().is_some()
                    && !unseen.listed.remove(&entry.target)
                    && unseen.unlisted > 0
                    && waiting.any(|item| item.is_from_before && hold.coverage.has_key_and_value(&item.loss))
                {
                    unseen.unlisted -= 1;
                }
            }
            if sight.has_every_target() {
                unseen.listed.retain(|target| unclear.contains(target));
            }
            unseen
        })
    }

    /// What is left of each limit that holds its kind of loss.
    pub(super) fn verdicts(&self, unseen: &ByLoss<Targets>, sight: &Sight) -> ByLoss<Option<i64>> {
        let standing = self.hold.as_ref().map(OpenHold::left).unwrap_or_default();
        ByLoss::from_fn(|kind| {
            // Only all of its targets can show that the cause of a hold is gone.
            if *unseen != ByLoss::default() && standing[kind].is_some() && self.limits[kind] != Limit::Unlimited {
                return standing[kind];
            }
            match decide(self.limits[kind], self.demand(kind, sight.minute, |_| true)) {
                Permission::Allow => None,
                Permission::Hold { left } => Some(left),
            }
        })
    }

    /// Of those of the losses that wait which are chosen.
    fn demand(&self, kind: LossKind, minute: Minute, is_chosen: impl Fn(&Item) -> bool) -> Demand {
        // A new limit is a new decision.
        let left_when_held =
            self.hold.as_ref().filter(|hold| hold.is_under(self.limits)).and_then(|it| it.left()[kind]);
        let (spent, base) = (self.window.spent(kind, minute), self.base.unwrap_or_default());
        let mut demand = Demand { spent, base, left_when_held, ..Demand::default() };
        for entry in self.entries.values() {
            let mut waits = false;
            for item in entry.of_kind(kind).filter(|item| item.state.is_waiting() && is_chosen(item)) {
                waits = true;
                demand.may_be_accident |= may_be_accident(item.loss.cause);
                demand.has_founder |= item.is_founder && left_when_held.is_some();
                demand.base = demand.base.min(item.base.unwrap_or(base));
            }
            demand.waiting += i64::from(waits);
            demand.uncounted += i64::from(waits && !self.window.contains(kind, entry.target, minute));
        }
        demand
    }

    /// Marks the held losses that pass the limit by their own number, whatever becomes of the others.
    fn mark_founders(&mut self, minute: Minute) {
        for kind in LossKind::ALL {
            let limit = self.limits[kind];
            let is_other =
                |item: &Item| !(item.is_founder || (limit == Limit::Default && may_be_accident(item.loss.cause)));
            if decide(limit, self.demand(kind, minute, is_other)) == Permission::Allow {
                continue;
            }
            for item in self.entries.values_mut().flat_map(|entry| &mut entry.items) {
                item.is_founder |= item.loss.kind == kind && item.state == State::Held;
            }
        }
    }

    /// Which losses wait with those whose kind is held. A limit that the rule sets holds all of a cause.
    fn holds(&self, left: ByLoss<Option<i64>>) -> impl Fn(u32, &Item) -> bool + use<'_> {
        let holds_cause = move |kind: LossKind| left[kind].is_some() && self.limits[kind].is_set();
        let held = self.items().filter(|item| item.state.is_waiting() && holds_cause(item.loss.kind));
        let batches: HashSet<_> = held.map(|item| item.batch).collect();
        let is_stored = move |target: u32, item: &Item| {
            item.is_from_before && self.hold.as_ref().is_some_and(|it| it.coverage.may_have_digest(target, &item.loss))
        };
        move |target, item| match item.state {
            State::Approved => false,
            State::Counted(..) | State::Allowed => item.is_inherited && left[item.loss.kind].is_some(),
            _ if left[item.loss.kind].is_some() => true,
            _ if !LossKind::ALL.into_iter().any(holds_cause) => false,
            state => state == State::Held || batches.contains(&item.batch) || is_stored(target, item),
        }
    }

    pub(super) fn foresee(&self, left: ByLoss<Option<i64>>, unseen: &ByLoss<Targets>) -> Option<Held> {
        let (holds, mut causes) = (self.holds(left), BTreeSet::new());
        let targets = ByLoss::from_fn(|kind| {
            let mut targets = unseen[kind].count();
            for entry in self.entries.values() {
                let held: Vec<_> = entry.of_kind(kind).filter(|item| holds(entry.target, item)).collect();
                targets += i64::from(!held.is_empty());
                causes.extend(held.iter().map(|item| item.loss.cause));
            }
            targets
        });
        let passed = ByLoss::from_fn(|kind| left[kind].is_some());
        (!causes.is_empty()).then(|| Held { targets, causes: causes.into_iter().collect(), passed })
    }

    /// Begins, continues or ends the hold.
    pub(super) fn update_hold(&mut self, left: ByLoss<Option<i64>>, unseen: ByLoss<Targets>, sight: &Sight) {
        let holds = self.holds(left);
        let are_held: Vec<_> =
            self.entries.values().flat_map(|entry| entry.items.iter().map(|item| holds(entry.target, item))).collect();
        drop(holds);
        // A hold shows only once its first loss falls due, since the cause may be undone before that.
        let is_due = self.items().zip(&are_held).any(|(item, is_held)| *is_held && item.loss.is_due);
        let stands = left != ByLoss::default() && (self.hold.is_some() || is_due);

        let (has_unseen, mut targets, mut are_held) = (unseen != ByLoss::default(), unseen, are_held.into_iter());
        for entry in self.entries.values_mut() {
            for (item, is_held) in entry.items.iter_mut().zip(are_held.by_ref()) {
                if is_held && stands {
                    item.state = State::Held;
                    targets[item.loss.kind].listed.insert(entry.target);
                } else if item.state == State::Held {
                    item.reopen(sight.now);
                }
            }
        }
        let earlier = self.hold.take();
        if !stands {
            return;
        }
        let is_first = earlier.is_none();
        let mut hold = earlier.unwrap_or_else(|| OpenHold::new(self.new_id(), self.generation));
        hold.coverage.targets = targets;
        let items = self.entries.values().flat_map(|entry| entry.items.iter().map(|item| (entry.target, item)));
        let held = items.filter(|(_, item)| item.state == State::Held).map(|(target, item)| (target, &item.loss));
        let has_news = hold.describe(held, has_unseen);
        if has_news || hold.count() >= hold.status.baseline.saturating_mul(2) {
            hold.status.baseline = hold.count();
            if !is_first {
                hold.status.id = self.new_id();
            }
        }
        (hold.status.allowed_removals, hold.status.allowed_changes) = (left.removals, left.changes);
        if !has_unseen {
            hold.set_limits(self.limits);
        }
        self.hold = Some(hold);
        self.mark_founders(sight.minute);
    }
}
