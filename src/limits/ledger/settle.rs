//! One round of decisions: what is counted, what is allowed, and which approvals are done.

use super::{Ledger, sight::Sight};
use crate::{
    limits::{
        digests::{Digests, number},
        entry::{Item, State},
        sighting::TargetRef,
        window::{Minute, stored_count},
    },
    rule::{ByLoss, Limit, LossKind},
};

#[derive(Default)]
pub struct Settled {
    /// The targets that have a loss whose state has changed, and whether all of those may now go ahead.
    pub decided: Vec<(TargetRef, bool)>,
    pub may_change_status: bool,
}

impl Ledger {
    pub fn settle(&mut self, sight: &Sight) -> Settled {
        let mut settled = Settled::default();
        // A hold that is begun in the middle of its cause would show a part of it.
        if sight.unplanned_since.is_some() && !self.items().any(|item| sight.knows_cause_of(item)) && self.len() > 0 {
            return settled;
        }
        let finished = std::mem::take(&mut self.finished);
        settled.may_change_status = self.count(finished, sight.minute) | self.measure(sight);
        self.is_dirty |= sight.reach > self.reach;
        self.reach = sight.reach;
        if !self.is_dirty {
            return settled;
        }
        (self.is_dirty, settled.may_change_status) = (false, true);

        self.update_approvals(sight);
        self.count_granted(sight);
        let unseen = self.unseen(sight);
        let left = self.verdicts(&unseen, sight);
        if self.is_forecast {
            self.forecast = self.foresee(left, &unseen);
        } else {
            self.update_hold(left, unseen, sight);
            self.grant(left, sight);
        }
        self.batch += 1;

        for (target, entry) in &mut self.entries {
            let mut are_allowed = None;
            for item in entry.items.iter_mut().filter(|item| item.state != item.told) {
                // To its target, a loss that is counted is one that is still to be decided.
                let is_news = !matches!(item.state, State::Counted(..)) || item.told == State::Held;
                if item.loss.is_due && is_news {
                    let is_allowed = matches!(item.state, State::Allowed | State::Approved);
                    are_allowed = Some(is_allowed && are_allowed != Some(false));
                }
                item.told = item.state;
            }
            settled.decided.extend(are_allowed.map(|are_allowed| (target.clone(), are_allowed)));
        }
        settled
    }

    /// Brings the base and what is checked up to date. Returns whether either has changed.
    fn measure(&mut self, sight: &Sight) -> bool {
        // Under the default limit, targets that lose their last key one by one stay among the rule's for ten minutes.
        let emptied =
            if self.limits.removals == Limit::Default { self.window.spent(LossKind::Removal, sight.minute) } else { 0 };
        let earlier = self.base.unwrap_or(sight.with_keys).min(sight.with_keys + emptied);
        if self.is_dirty {
            for item in self.entries.values_mut().flat_map(|entry| &mut entry.items) {
                item.base.get_or_insert(earlier);
            }
        }
        let base = Some(earlier.max(sight.with_keys));
        let has_new_base = std::mem::replace(&mut self.base, base) != base;
        let is_checked_further = self.check_further(sight);
        let has_met_more = self.causes.servers.take_is_changed() | self.causes.successors.take_is_changed();
        has_met_more || is_checked_further || has_new_base
    }

    fn check_further(&mut self, sight: &Sight) -> bool {
        let (is_current, has_keys) = (sight.unplanned_since.is_none(), sight.with_keys > 0);
        match &sight.unread_sets {
            _ if sight.awaits_new_set => false,
            _ if sight.is_complete() && self.unsettled.is_empty() => {
                let losses = self.entries.values().flat_map(|entry| &entry.items).map(|item| &item.loss);
                if is_current {
                    self.causes.servers.seen_through(losses);
                    self.causes.successors.seen_through();
                }
                self.causes.seen_through(has_keys)
            }
            Some(sets) if is_current => {
                let behind = sets.iter().chain(self.behind.values()).copied();
                self.causes.seen_through_but(behind, sets.len() + self.behind.len(), has_keys)
            }
            _ => false,
        }
    }

    /// Finds the targets that an approval knows only by their number, and ends the approvals that are done.
    fn update_approvals(&mut self, sight: &Sight) {
        for approval in &mut self.approvals {
            for kind in LossKind::ALL {
                let coverage = &mut approval.coverage;
                let may_be_meant = |item: &Item| {
                    item.loss.kind == kind
                        && item.is_from_before
                        && item.state.is_waiting()
                        && coverage.has_key_and_value(&item.loss)
                };
                let mut found = Vec::new();
                for entry in self.entries.values_mut().filter(|_| coverage.targets[kind].unlisted > 0) {
                    found.extend(entry.items.iter_mut().filter(|item| may_be_meant(item)).map(|it| (entry.target, it)));
                }
                // If there are more than were approved, nothing says which of them those are.
                let mut targets: Digests = found.iter().map(|(target, _)| *target).collect();
                let approved = &mut coverage.targets[kind];
                if number(targets.len()) <= approved.unlisted {
                    approved.unlisted -= number(targets.len());
                    approved.listed.append(&mut targets);
                    for (_, item) in found {
                        item.state = State::Approved;
                    }
                }
                if sight.has_every_target() {
                    let entries = self.entries.values().filter(|entry| entry.has(kind, |it| it == State::Approved));
                    let unclear = self.unclear.values().copied().filter(|_| !sight.is_complete());
                    let targets = entries.map(|entry| entry.target).chain(unclear);
                    approved.listed = targets.filter(|it| approved.listed.contains(it)).collect();
                }
                if sight.is_complete() {
                    approved.unlisted = 0;
                }
            }
        }
        self.approvals.retain(|approval| !approval.coverage.is_empty());
    }

    /// A loss counts until ten minutes after its write, however late that is.
    fn count_granted(&mut self, sight: &Sight) {
        let mut granted = Vec::new();
        for entry in self.entries.values() {
            let kinds = LossKind::ALL.into_iter().filter(|kind| entry.has(*kind, State::is_granted));
            granted.extend(kinds.map(|kind| (kind, entry.target)));
        }
        self.count(granted, sight.minute);
    }

    /// Returns whether one of the targets had yet to be counted in this minute.
    fn count(&mut self, losses: Vec<(LossKind, u32)>, minute: Minute) -> bool {
        let mut is_news = false;
        for (kind, target) in losses.into_iter().filter(|(kind, _)| self.limits[*kind] != Limit::Unlimited) {
            is_news |= self.window.record(kind, target, minute);
        }
        is_news
    }

    /// Counts the losses that are due and not held, and lets go those whose count is stored.
    fn grant(&mut self, left: ByLoss<Option<i64>>, sight: &Sight) {
        for entry in self.entries.values_mut() {
            for item in &mut entry.items {
                let kind = item.loss.kind;
                let is_new = matches!(item.state, State::Undecided(_)) && item.loss.is_due && left[kind].is_none();
                if is_new && !sight.knows_cause_of(item) {
                    self.is_dirty = true;
                } else if is_new && self.limits[kind] == Limit::Unlimited {
                    item.state = State::Allowed;
                } else if is_new || matches!(item.state, State::Counted(minute, _) if minute != sight.minute) {
                    self.window.record(kind, entry.target, sight.minute);
                    item.state = State::Counted(sight.minute, self.window.count_of(kind, sight.minute));
                }
                if matches!(item.state, State::Counted(minute, count) if stored_count(sight.stored, kind, minute) >= count)
                {
                    item.state = State::Allowed;
                }
            }
        }
    }
}
