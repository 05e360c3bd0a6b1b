//! The target sets that have targets to plan. Parties take turns, and so do the sets of each.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Instant,
};

use crate::{
    cache::TargetSetId,
    engine::set::SetState,
    scheduler::{Party, Shares, Turns},
};

#[derive(Default)]
pub(super) struct PlanQueue {
    /// May have sets that are done, or gone.
    parties: Turns<Party, VecDeque<TargetSetId>>,
    /// No party may plan before this time.
    pub ready_at: Option<Instant>,
}

impl PlanQueue {
    pub fn add(&mut self, id: TargetSetId, state: &mut SetState, now: Instant) {
        if state.has_work() && !state.is_queued {
            state.is_queued = true;
            self.parties.queue(&state.party).push_back(id);
            self.ready_at = Some(now);
        }
    }

    pub fn is_ready(&self, now: Instant) -> bool {
        self.ready_at.is_some_and(|time| time <= now)
    }

    pub fn next(
        &mut self,
        sets: &mut BTreeMap<TargetSetId, SetState>,
        shares: &Shares,
        now: Instant,
    ) -> Option<TargetSetId> {
        if !self.is_ready(now) {
            return None;
        }
        let mut rested_at = None;
        let next = self.parties.next(|party, ids| {
            while let Some(&id) = ids.front() {
                match sets.get_mut(&id) {
                    Some(state) if state.has_work() => break,
                    Some(state) => state.is_queued = false,
                    None => {}
                }
                ids.pop_front();
            }
            let id = *ids.front()?;
            if let Some(until) = shares.rests_until(party, now) {
                rested_at = rested_at.into_iter().chain([until]).min();
                return None;
            }
            ids.rotate_left(1);
            Some(id)
        });
        if next.is_none() {
            self.ready_at = rested_at;
        }
        next
    }
}
