//! How many writes may be under way to one cluster, and how often one may start.
//!
//! Late answers mean a queue in the server, and lower the limit. Repairs and new objects would wait in that queue behind
//! every bulk write that was sent before. So while those keep coming, bulk work has a limit of its own, which goes lower.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::cache::TargetSetId;

/// Without `--concurrency`, the limit begins at `USUAL` and moves between the other two.
const LEAST: f32 = 16.0;
const USUAL: f32 = 32.0;
const MOST: f32 = 128.0;
const LEAST_BULK: f32 = 3.0;
/// For so long after an urgent write, another is expected.
const LINGER: Duration = Duration::from_secs(3);
/// How far one answer moves it.
const STEP: f32 = 0.125;
/// An answer is late if it takes twice as long as the quickest, and this much more. The rest of its time was spent in
/// the server's queue, where other clients' requests and our own urgent ones wait too.
const ALLOWANCE: Duration = Duration::from_millis(25);
/// Timers are this coarse, so a write may make up for so much lateness of the one before.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// From the command line.
#[derive(Clone, Copy, Debug)]
pub struct WriteLimits {
    pub concurrency: Option<u16>,
    /// 0 is no limit.
    pub writes_per_second: u32,
}

pub(super) struct Concurrency {
    all: f32,
    bulk: f32,
    bulk_is_limited_until: Option<Instant>,
    /// Whoever states either limit gets just that.
    is_adaptive: bool,
    /// Since the cluster last rested. By set, so that a slow webhook on one kind does not starve bulk work.
    quickest: BTreeMap<TargetSetId, Duration>,
    /// One overload answers many writes with 429, and counts once.
    throttled_until: Option<Instant>,
    interval: Duration,
    pub next_start: Option<Instant>,
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is positive, and may saturate")]
fn whole(limit: f32) -> usize {
    limit as usize
}

impl Concurrency {
    pub fn new(WriteLimits { concurrency, writes_per_second }: WriteLimits) -> Self {
        Self {
            all: concurrency.map_or(USUAL, f32::from),
            bulk: f32::MAX,
            bulk_is_limited_until: None,
            is_adaptive: concurrency.is_none() && writes_per_second == 0,
            quickest: BTreeMap::new(),
            throttled_until: None,
            interval: Duration::from_secs(1).checked_div(writes_per_second).unwrap_or_default(),
            next_start: None,
        }
    }

    pub fn most(&self) -> usize {
        whole(self.all)
    }

    pub fn is_bulk_full(&self, under_way: usize, now: Instant) -> bool {
        self.bulk_is_limited_until.is_some_and(|until| now < until) && under_way >= whole(self.bulk)
    }

    pub fn started(&mut self, is_urgent: bool, now: Instant) {
        if is_urgent {
            self.bulk_is_limited_until = Some(now + LINGER);
        }
        if !self.interval.is_zero() {
            let turn = self.next_start.filter(|turn| now < *turn + TIMER_SLACK).unwrap_or(now);
            self.next_start = Some(turn + self.interval);
        }
    }

    /// `under_way` does not count the write that was answered.
    pub fn answered(&mut self, set: TargetSetId, took: Duration, under_way: usize) {
        if !self.is_adaptive {
            return;
        }
        let of_set = *self.quickest.entry(set).and_modify(|quickest| *quickest = took.min(*quickest)).or_insert(took);
        let of_all = self.quickest.values().fold(of_set, |least, quickest| least.min(*quickest));
        let is_late = took > of_all * 2 + ALLOWANCE;
        // It never falls so far that writes which hang would leave no room for another rule.
        if is_late && self.all > LEAST && self.most() > under_way + 2 {
            self.all -= STEP;
        } else if !is_late && under_way + 1 >= self.most() / 2 {
            self.all = MOST.min(self.all + STEP);
        }
        // It moves while it does not apply too, so that it is right for the first urgent write.
        let step = if took > of_set * 2 + ALLOWANCE { -STEP } else { STEP };
        self.bulk = (self.bulk + step).min(self.all).max(LEAST_BULK);
    }

    pub fn throttled(&mut self, until: Instant, now: Instant) {
        let is_new = self.throttled_until.is_none_or(|earlier| earlier <= now);
        self.throttled_until = self.throttled_until.max(Some(until));
        if self.is_adaptive && is_new {
            self.all = (self.all / 2.0).floor().max(LEAST / 2.0);
        }
    }

    /// No write is under way, and no bulk work waits.
    pub fn rest(&mut self) {
        self.quickest.clear();
        self.bulk = f32::MAX;
        self.bulk_is_limited_until = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: WriteLimits = WriteLimits { concurrency: None, writes_per_second: 0 };

    /// The limit once one busy rule has met a server that answers in `latency`, or else works off `rate` a second.
    fn settled(limits: WriteLimits, latency: u64, rate: u64) -> usize {
        let mut limit = Concurrency::new(limits);
        limit.answered(TargetSetId::default(), Duration::from_millis(latency), 1);
        for _ in 0..5000 {
            let under_way = limit.most() * 3 / 4;
            limit.answered(
                TargetSetId::default(),
                Duration::from_millis(latency.max(under_way as u64 * 1000 / rate)),
                under_way - 1,
            );
        }
        limit.most()
    }

    #[test]
    fn the_limit_follows_the_servers_queue_unless_one_is_stated() {
        let stated = WriteLimits { concurrency: Some(32), ..DEFAULT };
        let rated = WriteLimits { writes_per_second: 500, ..DEFAULT };
        // (limits, milliseconds of an idle server, its writes a second) and the range of the limit
        let cases = [
            ((DEFAULT, 5, 100), 16..=16),
            ((DEFAULT, 5, 700), 31..=36),
            ((DEFAULT, 5, 10_000), 128..=128),
            ((DEFAULT, 200, 700), 128..=128),
            ((stated, 5, 100), 32..=32),
            ((stated, 5, 10_000), 32..=32),
            ((rated, 5, 10_000), 32..=32),
        ];
        for (case @ (limits, latency, rate), expected) in cases {
            assert!(expected.contains(&settled(limits, latency, rate)), "{case:?}: {}", settled(limits, latency, rate));
        }
    }

    #[test]
    fn one_overload_halves_it_once() {
        let (mut limit, start) = (Concurrency::new(DEFAULT), Instant::now());
        let after = [(0, 8), (0, 8), (7, 8), (8, 9), (9, 10)].map(|(now, until)| {
            limit.throttled(start + Duration::from_secs(until), start + Duration::from_secs(now));
            limit.most()
        });
        assert_eq!(after, [16, 16, 16, 8, 8]);
    }

    #[test]
    fn it_stays_above_the_writes_that_hang() {
        let mut limit = Concurrency::new(DEFAULT);
        limit.answered(TargetSetId::default(), Duration::from_millis(5), 24);
        (0..1000).for_each(|_| limit.answered(TargetSetId::default(), Duration::from_secs(1), 24));
        assert_eq!(limit.most(), 26);
    }
}
