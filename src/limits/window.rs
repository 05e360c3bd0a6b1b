//! The targets that have had a loss in the last ten minutes without approval.

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::digests::{self, MAX_LISTED, Targets};
use crate::{
    api::RecentLosses,
    rule::{ByLoss, LossKind},
};

/// Since the epoch. Losses are counted by the minute, so that the count can be stored in a few lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Minute(pub i64);

impl Minute {
    pub fn of(time: Timestamp) -> Self {
        Self(time.as_second().div_euclid(60))
    }

    fn start(self) -> Timestamp {
        Timestamp::from_second(self.0 * 60).unwrap_or_default()
    }

    /// Whether any part of it may be within the ten minutes before `now`.
    pub(super) fn counts_at(self, now: Self) -> bool {
        now.0 - self.0 <= 10
    }
}

/// Each target is in the minute of its latest loss of a kind.
#[derive(Default)]
pub(super) struct Window(BTreeMap<Minute, ByLoss<Targets>>);

impl Window {
    pub fn read(stored: &[RecentLosses]) -> Self {
        let of_minute = |losses: &RecentLosses| {
            let removals = Targets::read(losses.removals, losses.removal_digests.as_ref());
            let changes = Targets::read(losses.changes, losses.change_digests.as_ref());
            (Minute::of(losses.minute.0), ByLoss { removals, changes })
        };
        Self(stored.iter().map(of_minute).collect())
    }

    pub fn store(&self) -> Vec<RecentLosses> {
        let (mut stored, mut room) = (Vec::new(), ByLoss::from_fn(|_| MAX_LISTED));
        for (minute, targets) in self.0.iter().rev() {
            let listed = ByLoss::from_fn(|kind| {
                let listed = digests::store(&targets[kind].listed, room[kind]);
                room[kind] = room[kind].saturating_sub(targets[kind].listed.len());
                listed
            });
            stored.push(RecentLosses {
                minute: Time(minute.start()),
                removals: targets.removals.count(),
                changes: targets.changes.count(),
                removal_digests: listed.removals,
                change_digests: listed.changes,
            });
        }
        stored.reverse();
        stored
    }

    fn recent(&self, kind: LossKind, now: Minute) -> impl Iterator<Item = &Targets> {
        self.0.iter().filter(move |(minute, _)| minute.counts_at(now)).map(move |(_, targets)| &targets[kind])
    }

    pub fn spent(&self, kind: LossKind, now: Minute) -> i64 {
        self.recent(kind, now).map(Targets::count).sum()
    }

    pub fn contains(&self, kind: LossKind, target: u32, now: Minute) -> bool {
        self.recent(kind, now).any(|targets| targets.listed.contains(&target))
    }

    pub fn count_of(&self, kind: LossKind, minute: Minute) -> i64 {
        self.0.get(&minute).map_or(0, |targets| targets[kind].count())
    }

    /// Returns whether that changes anything. What has expired goes only then, so that time alone changes no status.
    pub fn record(&mut self, kind: LossKind, target: u32, now: Minute) -> bool {
        if !self.0.entry(now).or_default()[kind].listed.insert(target) {
            return false;
        }
        self.0.retain(|minute, targets| {
            if *minute != now {
                targets[kind].listed.remove(&target);
            }
            minute.counts_at(now) && *targets != ByLoss::default()
        });
        true
    }
}

/// How many targets the status has stored for this minute.
pub(super) fn stored_count(stored: &[RecentLosses], kind: LossKind, minute: Minute) -> i64 {
    let losses = stored.iter().find(|losses| Minute::of(losses.minute.0) == minute);
    losses.map_or(0, |losses| ByLoss { removals: losses.removals, changes: losses.changes }[kind])
}
