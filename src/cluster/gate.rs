//! What a write must pass: its cluster's limits, and the proof that this process still leads.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const CONCURRENCY: usize = 32;
const SPARE: usize = 96;
/// Each write under way takes a connection, which costs more than it brings unless it gets enough to do.
const TARGETS_PER_SPARE: usize = 100;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    concurrency: usize,
    /// Whether a place may go beyond its share while it is alone, and stays below it while writes queue up. A busier
    /// API server does more in a second, but keeps each request waiting for longer, which other places would feel.
    is_automatic: bool,
    /// The least time from one write to the next.
    write_interval: Duration,
}

impl Limits {
    /// A rate of 0 is no limit. Whoever sets either limit gets just that.
    pub fn new(concurrency: Option<u16>, writes_per_second: u32) -> Self {
        Self {
            concurrency: concurrency.map_or(CONCURRENCY, usize::from),
            is_automatic: concurrency.is_none() && writes_per_second == 0,
            write_interval: Duration::from_secs(1).checked_div(writes_per_second).unwrap_or_default(),
        }
    }
}

pub type Permit = OwnedSemaphorePermit;

/// A place holds this while it has writes under way.
#[derive(Clone)]
pub struct Busy(Arc<()>);

/// First come, first served, and each place waits for one permit at a time, so a large rule cannot starve a small one.
pub struct Gate {
    limits: Limits,
    permits: Arc<Semaphore>,
    spare_permits: Arc<Semaphore>,
    busy: Busy,
    next_write: Mutex<Instant>,
}

impl Gate {
    pub fn new(limits: Limits) -> Self {
        let [permits, spare_permits] = [limits.concurrency, SPARE].map(|count| Arc::new(Semaphore::new(count)));
        Self { limits, permits, spare_permits, busy: Busy(Arc::default()), next_write: Mutex::new(Instant::now()) }
    }

    pub fn busy(&self) -> Busy {
        self.busy.clone()
    }

    /// The most writes that a place may have under way, now that it has `under_way` and its rule holds `of_rule`.
    pub fn share<'a>(&self, under_way: usize, mut of_rule: impl Iterator<Item = &'a Busy>) -> usize {
        let (concurrency, free) = (self.limits.concurrency, self.permits.available_permits());
        if is_nearly_full(concurrency, free) && of_rule.any(|busy| Arc::ptr_eq(&busy.0, &self.busy.0)) {
            return 0;
        }
        let places = Arc::strong_count(&self.busy.0) - usize::from(under_way > 0);
        share(concurrency, free, places, under_way)
    }

    /// What the only place of the only rule may have under way beyond its share.
    pub fn spare(&self, targets: usize) -> usize {
        if self.is_automatic() { SPARE.min(targets / TARGETS_PER_SPARE) } else { 0 }
    }

    pub fn is_automatic(&self) -> bool {
        self.limits.is_automatic
    }

    /// To be tried first, so that the usual permits are free for a rule that arrives.
    pub fn try_admit_spare(&self) -> Option<Permit> {
        self.spare_permits.clone().try_acquire_owned().ok()
    }

    pub fn try_admit(&self) -> Option<Permit> {
        self.limits.write_interval.is_zero().then(|| self.permits.clone().try_acquire_owned().ok())?
    }

    pub async fn admit(&self) -> Option<Permit> {
        let permit = self.permits.clone().acquire_owned().await.ok();
        if !self.limits.write_interval.is_zero() {
            let turn = {
                let mut next = self.next_write.lock();
                let turn = Instant::now().max(*next);
                *next = turn + self.limits.write_interval;
                turn
            };
            tokio::time::sleep_until(turn.into()).await;
        }
        permit
    }
}

/// Busy places split three quarters of the permits, and the last eighth is only for a place's first write. So writes
/// that hang, as behind a slow webhook, leave room for the others.
fn share(concurrency: usize, free: usize, places: usize, under_way: usize) -> usize {
    let even = (concurrency * 3 / 4).div_ceil(places.max(1));
    even.min(under_way + free.saturating_sub(concurrency.div_ceil(8))).max(1)
}

/// The last sixteenth is only for a rule's first write, or one rule with many places could take it all.
fn is_nearly_full(concurrency: usize, free: usize) -> bool {
    concurrency >= 16 && free <= concurrency / 16
}

/// Until when this process may write. It is read before every write, so one that was frozen past its Lease sends
/// nothing, whichever task wakes first.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub fn open_until(&self, deadline: Instant) {
        *self.0.lock() = Some(deadline);
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().is_none_or(|deadline| Instant::now() < deadline)
    }

    /// Waits while the fence is closed. The process then exits, unless a renewal that was under way still succeeds.
    pub async fn pass(&self) {
        while !self.is_open() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_write_that_met_a_closed_fence_goes_on_after_a_late_renewal() {
        let (fence, minute) = (Fence::default(), Duration::from_mins(1));
        fence.close();
        let mut write = std::pin::pin!(fence.pass());
        assert_eq!(write.as_mut().now_or_never(), None);
        fence.open_until(Instant::now() + minute);
        assert_eq!(tokio::time::timeout(minute, write).await, Ok(()));
    }

    #[test]
    fn spare_writes_grow_with_the_place_unless_a_limit_is_stated() {
        // (concurrency, writes a second, targets) and the spare writes
        let cases = [
            ((None, 0, 99), 0),
            ((None, 0, 1000), 10),
            ((None, 0, 100_000), 96),
            ((Some(32), 0, 100_000), 0),
            ((None, 500, 100_000), 0),
        ];
        for (case @ (concurrency, rate, targets), expected) in cases {
            assert_eq!(Gate::new(Limits::new(concurrency, rate)).spare(targets), expected, "{case:?}");
        }
    }

    #[test]
    fn busy_places_share_evenly_and_leave_room_for_a_first_write() {
        // (concurrency, free, busy places, under way) and the share
        let cases = [
            ((32, 32, 1, 0), 24),
            ((32, 8, 1, 24), 24),
            ((32, 7, 2, 24), 12),
            ((32, 8, 2, 12), 12),
            ((32, 8, 2, 0), 4),
            ((32, 4, 3, 0), 1),
            ((32, 3, 3, 1), 1),
            ((32, 0, 100, 0), 1),
            ((3, 3, 1, 0), 2),
            ((2, 2, 1, 0), 1),
            ((1, 1, 1, 0), 1),
        ];
        for (case @ (concurrency, free, places, under_way), expected) in cases {
            assert_eq!(share(concurrency, free, places, under_way), expected, "{case:?}");
        }
    }
}
