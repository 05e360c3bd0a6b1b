//! For how long one target set has been waiting for its clusters.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    rule::SecretKey,
    view::{Phase, TargetSet},
};

/// An ordinary change is written in less time, and never shows in the status.
pub(super) const GRACE: Duration = Duration::from_millis(1800);
/// A set that has been unable to act for this long no longer counts as synced. A large list takes less.
const LONGEST_PAUSE: Duration = Duration::from_secs(25);
/// A cluster that takes longer is named in the status, and the rule's other clusters no longer wait for it.
const SLOW: Duration = Duration::from_secs(20);
/// How long they wait for one that has not answered at all.
const SILENT: Duration = Duration::from_secs(3);
/// A rule is not ready if its writes wait for this long, and none goes through.
pub(super) const LONGEST_STALL: Duration = Duration::from_secs(28);

#[derive(Default)]
pub(super) struct Waits {
    /// It is loading, or waits for its rule, although nothing is known to be wrong.
    paused_since: Option<Instant>,
    /// Since when its losses cannot be counted. Unlike a pause, that does not start again with each retry.
    pub uncountable_since: Option<Instant>,
    /// It has been halted at some time since `uncountable_since`.
    has_failed: bool,
    loading_since: BTreeMap<SecretKey, Instant>,
    pub written_at: Option<Instant>,
}

impl Waits {
    pub fn update(&mut self, set: &TargetSet, is_active: bool, now: Instant) {
        let is_halted = matches!(set.phase, Phase::Halted(_) | Phase::Gone);
        self.paused_since = (!is_active && !is_halted).then(|| self.paused_since.unwrap_or(now));
        let is_countable = is_active && !set.awaits_source_cluster();
        self.uncountable_since = (!is_countable).then(|| self.uncountable_since.unwrap_or(now));
        self.has_failed = !is_countable && (self.has_failed || is_halted);
        let since = |cluster: &SecretKey| (cluster.clone(), self.loading_since.get(cluster).copied().unwrap_or(now));
        self.loading_since = set.loading_clusters().map(since).collect();
    }

    /// Whether the losses of the rule's other sets still wait to be counted together with this one's.
    pub fn is_awaited(&self, set: &TargetSet, now: Instant) -> bool {
        let patience = || if set.awaits_only_silent_clusters() { SILENT } else { SLOW };
        !self.has_failed && self.uncountable_since.is_some_and(|since| now < since + patience())
    }

    pub fn is_blind(&self, now: Instant) -> bool {
        self.paused_since.is_some_and(|since| now >= since + LONGEST_PAUSE)
    }

    pub fn slow_clusters(&self, now: Instant) -> Vec<SecretKey> {
        let slow = self.loading_since.iter().filter(|(_, since)| now >= **since + SLOW);
        slow.map(|(cluster, _)| cluster.clone()).collect()
    }

    pub fn has_written(&self, now: Instant) -> bool {
        self.written_at.is_some_and(|at| now < at + LONGEST_STALL)
    }

    /// The times at which the set's progress changes by the clock alone. They may have passed. `behind_since` is that of
    /// the target that has been behind for longest.
    pub fn deadlines(&self, behind_since: Option<Instant>) -> impl Iterator<Item = Instant> {
        let overdue = behind_since.into_iter().flat_map(|since| [since + GRACE, since + LONGEST_STALL]);
        let blind = self.paused_since.map(|since| since + LONGEST_PAUSE);
        let stalled = self.written_at.filter(|_| behind_since.is_some()).map(|at| at + LONGEST_STALL);
        let slow = self.loading_since.values().map(|since| *since + SLOW);
        overdue.chain(blind).chain(stalled).chain(slow)
    }
}
