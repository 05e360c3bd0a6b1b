//! Which write to a cluster goes next, and how many go at once.
//!
//! It hands out turns rather than requests: the target is planned when its turn has come.
//!
//! - An object has one write under way at a time, across rules.
//! - Administrators' rules get three turns of four. While they have any writes, tenants get a quarter of the slots.
//! - Tenants whose writes are large take turns at one slot, since the server can work for seconds on such a write.
//! - Within either, repairs and new objects get three turns of four, and bulk work the fourth.
//! - While those keep coming, bulk work keeps the server's queue short. Each target set may still have one write.
//! - Then parties take turns, then a party's target sets, then a set's causes.
//! - Writes may hang, as behind a slow webhook. So a target set leaves a slot free for every three that it takes, as
//!   a tenant does, and all tenants. The last slot is only for a party that has none.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::Instant,
};

use super::{
    concurrency::{Concurrency, WriteLimits},
    shares::Party,
    timers::Timers,
    turns::{Queue, Turns},
};
use crate::{cache::TargetSetId, object::ObjectKey};

const URGENT_TURNS: u8 = 3;
const ADMINISTRATORS_TURNS: u8 = 3;
const TAKEN_PER_FREE_SLOT: usize = 3;
/// For the plans behind all the writes of tenants that are under way. The requests take a few times as much.
const TENANTS_BYTES: usize = 4 << 20;
/// The plan of several hundred keys.
const LARGE_BYTES: usize = 64 << 10;

/// Why a target needs a write, from the least urgent to the most. The numbers are digests that tell causes apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// The rule goes through all its targets.
    #[default]
    Pass,
    /// A source or a Namespace has changed.
    Source(u32),
    /// The target itself was created or changed.
    Target(u32),
}

impl Cause {
    pub fn is_more_urgent_than(self, other: Self) -> bool {
        self > other && std::mem::discriminant(&self) != std::mem::discriminant(&other)
    }
}

/// A digest of an object's kind and key. If two collide, their writes only wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    pub party: Party,
    pub set: TargetSetId,
    pub cause: Cause,
    pub key: ObjectKey,
    pub object: ObjectId,
}

impl Turn {
    fn is_urgent(&self) -> bool {
        matches!(self.cause, Cause::Target(_))
    }
}

/// What the end of a write says of the server.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Written { sent_at: Instant },
    Failed,
    NotBefore(Instant),
}

type Lane = Turns<Party, Turns<TargetSetId, Turns<Cause, VecDeque<(ObjectKey, ObjectId)>>>>;

/// The turns of all administrators' rules, or of all tenants.
#[derive(Default)]
struct Side {
    urgent: Lane,
    bulk: Lane,
    urgent_in_a_row: u8,
    writes: usize,
}

impl Side {
    fn has_turns(&self) -> bool {
        !self.urgent.is_empty() || !self.bulk.is_empty()
    }
}

struct Writing {
    /// The turns that came up for the object meanwhile.
    waiting: Vec<Turn>,
    bytes: usize,
}

/// Until when a party has to rest before it may plan, and so write.
pub type Rests<'a> = &'a dyn Fn(&Party) -> Option<Instant>;

pub struct WriteScheduler {
    administrators: Side,
    tenants: Side,
    administrators_in_a_row: u8,
    /// The objects that have a write under way.
    writing: HashMap<ObjectId, Writing>,
    writes_by_party: BTreeMap<Party, usize>,
    writes_by_set: BTreeMap<TargetSetId, usize>,
    bytes_by_tenant: BTreeMap<Party, usize>,
    /// The tenants whose last write was large. The size of the next is not known before its turn.
    large_writers: BTreeSet<Party>,
    /// By party, since a tenant can be throttled while the others are not. Each finds out without a request.
    pauses: Timers<Party>,
    concurrency: Concurrency,
    bulk_writes: usize,
}

impl WriteScheduler {
    pub fn new(limits: WriteLimits) -> Self {
        Self {
            administrators: Side::default(),
            tenants: Side::default(),
            administrators_in_a_row: 0,
            writing: HashMap::new(),
            writes_by_party: BTreeMap::new(),
            writes_by_set: BTreeMap::new(),
            bytes_by_tenant: BTreeMap::new(),
            large_writers: BTreeSet::new(),
            pauses: Timers::default(),
            concurrency: Concurrency::new(limits),
            bulk_writes: 0,
        }
    }

    fn side(&mut self, of_tenants: bool) -> &mut Side {
        if of_tenants { &mut self.tenants } else { &mut self.administrators }
    }

    fn queue(&mut self, turn: &Turn) -> &mut VecDeque<(ObjectKey, ObjectId)> {
        let side = self.side(turn.party.is_tenant());
        let lane = if turn.is_urgent() { &mut side.urgent } else { &mut side.bulk };
        lane.queue(&turn.party).queue(&turn.set).queue(&turn.cause)
    }

    pub fn ask(&mut self, turn: Turn) {
        self.queue(&turn).push_back((turn.key, turn.object));
    }

    pub fn is_writing(&self, object: ObjectId) -> bool {
        self.writing.contains_key(&object)
    }

    pub fn is_idle(&self) -> bool {
        self.writing.is_empty()
    }

    /// Call [`start`](Self::start) at once if the turn is used.
    pub fn next_turn(&mut self, rests: Rests, now: Instant) -> Option<Turn> {
        while self.pauses.pop_due(now).is_some() {}
        if self.concurrency.next_start.is_some_and(|start| now < start) {
            return None;
        }
        loop {
            let is_tenants_turn = self.administrators_in_a_row >= ADMINISTRATORS_TURNS;
            let turn = self.take(is_tenants_turn, rests, now).or_else(|| self.take(!is_tenants_turn, rests, now))?;
            match self.writing.get_mut(&turn.object) {
                Some(writing) => writing.waiting.push(turn),
                None => return Some(turn),
            }
        }
    }

    fn free_slots(&self, of_tenants: bool) -> usize {
        let most = self.concurrency.most();
        let free = most.saturating_sub(self.writing.len());
        if !of_tenants {
            return free;
        }
        let quarters = if self.administrators.has_turns() || self.administrators.writes > 0 { 1 } else { 3 };
        free.min((most * quarters / 4).max(2).saturating_sub(self.tenants.writes))
    }

    fn take(&mut self, of_tenants: bool, rests: Rests, now: Instant) -> Option<Turn> {
        if !self.side(of_tenants).has_turns() || self.free_slots(of_tenants) == 0 {
            return None;
        }
        let is_bulks_turn = self.side(of_tenants).urgent_in_a_row >= URGENT_TURNS;
        self.take_from(of_tenants, !is_bulks_turn, rests, now)
            .or_else(|| self.take_from(of_tenants, is_bulks_turn, rests, now))
    }

    fn take_from(&mut self, of_tenants: bool, is_urgent: bool, rests: Rests, now: Instant) -> Option<Turn> {
        let free = self.free_slots(of_tenants);
        let free_bytes = TENANTS_BYTES.saturating_sub(self.bytes_by_tenant.values().sum());
        let is_large_under_way = self.bytes_by_tenant.keys().any(|tenant| self.large_writers.contains(tenant));
        let is_full = !is_urgent && self.concurrency.is_bulk_full(self.bulk_writes, now);
        let side = if of_tenants { &mut self.tenants } else { &mut self.administrators };
        let lane = if is_urgent { &mut side.urgent } else { &mut side.bulk };
        lane.next(|party, sets| {
            let taken = self.writes_by_party.get(party).copied().unwrap_or_default();
            let bytes = self.bytes_by_tenant.get(party).copied().unwrap_or_default();
            let has_its_part = of_tenants && (taken >= free * TAKEN_PER_FREE_SLOT || bytes >= free_bytes);
            let waits_for_large = is_large_under_way && self.large_writers.contains(party);
            if self.pauses.get(party).is_some() || (free == 1 && taken > 0) || has_its_part || waits_for_large {
                return None;
            }
            if let Some(until) = rests(party) {
                self.pauses.set(party, Some(until));
                return None;
            }
            sets.next(|&set, causes| {
                if self.writes_by_set.get(&set).is_some_and(|taken| is_full || *taken >= free * TAKEN_PER_FREE_SLOT) {
                    return None;
                }
                causes.next(|&cause, targets| {
                    targets.pop_front().map(|(key, object)| Turn { party: party.clone(), set, cause, key, object })
                })
            })
        })
    }

    /// `bytes` is the size of its plan.
    pub fn start(&mut self, turn: &Turn, bytes: usize, now: Instant) {
        let side = self.side(turn.party.is_tenant());
        side.writes += 1;
        if turn.is_urgent() {
            side.urgent_in_a_row = side.urgent_in_a_row.saturating_add(1);
        } else {
            side.urgent_in_a_row = 0;
            self.bulk_writes += 1;
        }
        if turn.party.is_tenant() {
            self.administrators_in_a_row = 0;
            *self.bytes_by_tenant.entry(turn.party.clone()).or_default() += bytes;
            if bytes >= LARGE_BYTES {
                self.large_writers.insert(turn.party.clone());
            } else {
                self.large_writers.remove(&turn.party);
            }
        } else {
            self.administrators_in_a_row = self.administrators_in_a_row.saturating_add(1);
        }
        self.writing.insert(turn.object, Writing { waiting: Vec::new(), bytes });
        *self.writes_by_party.entry(turn.party.clone()).or_default() += 1;
        *self.writes_by_set.entry(turn.set).or_default() += 1;
        self.concurrency.started(turn.is_urgent(), now);
    }

    pub fn finish(&mut self, turn: &Turn, answer: Answer, now: Instant) {
        let Some(Writing { waiting, bytes }) = self.writing.remove(&turn.object) else { return };
        for waiting in waiting.into_iter().rev() {
            self.queue(&waiting).push_front((waiting.key, waiting.object));
        }
        self.side(turn.party.is_tenant()).writes -= 1;
        count_down(&mut self.writes_by_party, &turn.party, 1);
        count_down(&mut self.writes_by_set, &turn.set, 1);
        count_down(&mut self.bytes_by_tenant, &turn.party, bytes);
        self.bulk_writes = self.bulk_writes.saturating_sub((!turn.is_urgent()).into());
        match answer {
            Answer::Written { sent_at } => self.concurrency.answered(turn.set, now - sent_at, self.writing.len()),
            Answer::Failed => {}
            Answer::NotBefore(until) => {
                self.pauses.set(&turn.party, Some(until));
                self.concurrency.throttled(until, now);
            }
        }
        if self.tenants.writes == 0 && !self.tenants.has_turns() {
            self.large_writers.clear();
        }
        if self.writing.is_empty() && self.administrators.bulk.is_empty() && self.tenants.bulk.is_empty() {
            self.concurrency.rest();
        }
    }

    /// After [`next_turn`](Self::next_turn) has given none: when it may, even if no write ends before.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        let times = [self.pauses.next(), self.concurrency.next_start].into_iter().flatten().filter(|time| now < *time);
        times.min().filter(|_| self.administrators.has_turns() || self.tenants.has_turns())
    }
}

fn count_down<K: Ord>(counts: &mut BTreeMap<K, usize>, key: &K, step: usize) {
    match counts.get_mut(key) {
        Some(count) if *count > step => *count -= step,
        _ => drop(counts.remove(key)),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn scheduler(concurrency: u16, writes_per_second: u32) -> WriteScheduler {
        WriteScheduler::new(WriteLimits { concurrency: Some(concurrency), writes_per_second })
    }

    /// The numbers of tenants begin here.
    const TENANT: u64 = 100;

    fn turn(rule: u64, set: u64, cause: Cause, object: u64) -> Turn {
        let (key, set) = (
            ObjectKey::new(None, &object.to_string()),
            TargetSetId { view: rule.try_into().unwrap(), number: set.try_into().unwrap() },
        );
        let name = rule.to_string().into();
        let party = if rule >= TENANT { Party::Tenant(name) } else { Party::Rule(name) };
        Turn { party, set, cause, key, object: ObjectId(object) }
    }

    fn start_all(scheduler: &mut WriteScheduler, now: Instant) -> Vec<Turn> {
        std::iter::from_fn(|| scheduler.next_turn(&|_| None, now).inspect(|turn| scheduler.start(turn, 1, now)))
            .collect()
    }

    /// One write at a time, each answered at once.
    fn order(turns: impl IntoIterator<Item = Turn>) -> Vec<u64> {
        let (mut scheduler, now) = (scheduler(1, 0), Instant::now());
        turns.into_iter().for_each(|turn| scheduler.ask(turn));
        let next = || {
            let turn = start_all(&mut scheduler, now).pop()?;
            scheduler.finish(&turn, Answer::Failed, now);
            Some(turn.object.0)
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn urgent_work_goes_first_and_the_rest_takes_turns_by_rule_and_by_source() {
        let many = |rule, set, cause, objects: &[u64]| objects.iter().map(|it| turn(rule, set, cause, *it)).collect();
        let (pass, wipe, source) = (Cause::Pass, Cause::Target(0), Cause::Source);
        let cases: [(Vec<Vec<Turn>>, &[u64]); 7] = [
            (
                vec![many(TENANT, 0, wipe, &[7, 8]), many(TENANT + 1, 0, wipe, &[9]), many(0, 0, pass, &[1, 2, 3, 4])],
                &[1, 2, 3, 7, 4, 9, 8],
            ),
            (
                vec![
                    many(TENANT, 0, pass, &[1, 2]),
                    many(TENANT, 1, pass, &[3, 4]),
                    many(TENANT + 1, 0, pass, &[8, 9]),
                ],
                &[1, 8, 3, 9, 2, 4],
            ),
            (vec![many(0, 0, pass, &[1, 2]), many(0, 0, wipe, &[9])], &[9, 1, 2]),
            (vec![many(0, 0, pass, &[1, 2]), many(0, 0, wipe, &[5, 6, 7, 8, 9])], &[5, 6, 7, 1, 8, 9, 2]),
            (vec![many(0, 0, pass, &[1, 2, 3]), many(1, 0, pass, &[7, 8])], &[1, 7, 2, 8, 3]),
            (vec![many(0, 0, source(1), &[1, 2, 3]), many(0, 0, source(2), &[9])], &[1, 9, 2, 3]),
            (
                vec![many(0, 0, pass, &[1, 2]), many(0, 1, pass, &[3, 4]), many(1, 0, pass, &[8, 9])],
                &[1, 8, 3, 9, 2, 4],
            ),
        ];
        for (turns, expected) in cases {
            assert_eq!(order(turns.into_iter().flatten()), expected);
        }
    }

    #[test]
    fn writes_that_hang_leave_room_for_the_others() {
        // The concurrency, the sets of each rule that arrives, and the writes that each of those rules gets
        let cases = [
            (32, &[1, 1, 1][..], &[24, 6, 1][..]),
            (8, &[1, 1, 1, 1], &[6, 1, 1, 0]),
            (16, &[20, 1], &[15, 1]),
            (2, &[1, 1], &[1, 1]),
            (1, &[1, 1], &[1, 0]),
        ];
        for (concurrency, rules, expected) in cases {
            let (mut scheduler, mut objects) = (scheduler(concurrency, 0), 0..);
            let got = (0..).zip(rules).map(|(rule, sets)| {
                for (set, object) in (0..*sets).cycle().zip(&mut objects).take(100) {
                    scheduler.ask(turn(rule, set, Cause::Pass, object));
                }
                start_all(&mut scheduler, Instant::now()).len()
            });
            assert_eq!(got.collect::<Vec<_>>(), expected, "{concurrency}");
        }
    }

    #[test]
    fn tenants_leave_slots_and_memory_for_the_others() {
        // The size of a plan, and the writes that three tenants and then an administrator get, none of which ends
        for (bytes, expected) in [(1, [18, 5, 1, 6]), (1 << 20, [1, 1, 1, 22]), (4 << 20, [1, 0, 0, 24])] {
            let (mut scheduler, mut objects, now) = (scheduler(32, 0), 0.., Instant::now());
            let got = [TENANT, TENANT + 1, TENANT + 2, 0].map(|rule| {
                for (set, object) in (0..20).cycle().zip(&mut objects).take(100) {
                    scheduler.ask(turn(rule, if rule == 0 { 0 } else { set }, Cause::Pass, object));
                }
                let start = || scheduler.next_turn(&|_| None, now).inspect(|turn| scheduler.start(turn, bytes, now));
                std::iter::from_fn(start).count()
            });
            assert_eq!(got, expected, "{bytes}");
        }
    }

    #[test]
    fn tenants_with_large_writes_take_turns_at_one_slot_and_delay_no_other() {
        let (mut scheduler, now) = (scheduler(32, 0), Instant::now());
        let modest = TENANT + 3;
        for object in 0..40 {
            scheduler.ask(turn(TENANT + object % 4, 0, Cause::Pass, object));
        }
        let mut rounds = Vec::new();
        for _ in 0..4 {
            let bytes = |turn: &Turn| if u64::from(turn.set.view) == modest { 1 } else { LARGE_BYTES };
            let start = || scheduler.next_turn(&|_| None, now).inspect(|turn| scheduler.start(turn, bytes(turn), now));
            let started: Vec<_> = std::iter::from_fn(start).collect();
            for turn in &started {
                scheduler.finish(turn, Answer::Failed, now);
            }
            rounds.push(started.iter().map(|turn| u64::from(turn.set.view)).collect::<Vec<_>>());
        }
        assert_eq!(rounds[0].iter().filter(|tenant| **tenant == modest).count(), 10);
        assert_eq!(rounds[1..], [[TENANT], [TENANT + 1], [TENANT + 2]]);
    }

    /// The bulk writes under way after a while, with a server that takes `least` ms, or `each` for each write it has.
    fn bulk_under_way(concurrency: Option<u16>, (least, each): (u64, u64), has_new_objects: bool) -> usize {
        let mut scheduler = WriteScheduler::new(WriteLimits { concurrency, writes_per_second: 0 });
        let (mut now, mut under_way) = (Instant::now(), VecDeque::new());
        // Another kind, which the server answers at once.
        scheduler.ask(turn(1, 0, Cause::Pass, 0));
        (1..5000).for_each(|object| scheduler.ask(turn(0, 0, Cause::Pass, object)));
        for step in 0..2000 {
            if has_new_objects && step % 20 == 0 {
                scheduler.ask(turn(0, 0, Cause::Target(0), 5000 + step));
            }
            for turn in start_all(&mut scheduler, now) {
                let took = if turn.set.view == 1 { 1 } else { least.max(each * under_way.len() as u64) };
                under_way.push_back((turn, Duration::from_millis(took)));
            }
            let (turn, took) = under_way.pop_front().unwrap();
            now += took / (u32::try_from(under_way.len()).unwrap() + 1);
            scheduler.finish(&turn, Answer::Written { sent_at: now.checked_sub(took).unwrap() }, now);
        }
        under_way.extend(start_all(&mut scheduler, now).into_iter().map(|turn| (turn, Duration::ZERO)));
        under_way.iter().filter(|(turn, _)| !turn.is_urgent()).count()
    }

    #[test]
    fn bulk_work_keeps_a_busy_servers_queue_short_while_new_objects_come() {
        let (busy, slow_webhook) = ((10, 10), (200, 0));
        let cases = [
            ((None, busy, true), 3..=6),
            ((None, busy, false), 12..=12),
            ((None, slow_webhook, true), 11..=12),
            ((Some(32), busy, true), 23..=24),
        ];
        for (case @ (concurrency, server, has_new_objects), expected) in cases {
            let under_way = bulk_under_way(concurrency, server, has_new_objects);
            assert!(expected.contains(&under_way), "{case:?}: {under_way}");
        }
    }

    #[test]
    fn a_throttled_rule_waits_as_told_and_another_does_not() {
        let (mut scheduler, now) = (scheduler(1, 0), Instant::now());
        let until = now + Duration::from_secs(8);
        (0..2).for_each(|object| scheduler.ask(turn(0, 0, Cause::Pass, object)));
        let first = start_all(&mut scheduler, now).remove(0);
        scheduler.finish(&first, Answer::NotBefore(until), now);
        assert_eq!((scheduler.next_turn(&|_| None, now), scheduler.wake_at(now)), (None, Some(until)));
        scheduler.ask(turn(1, 0, Cause::Pass, 9));
        assert_eq!([now, until].map(|now| scheduler.next_turn(&|_| None, now).unwrap().object.0), [9, 1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn every_turn_comes_once_within_the_limits_and_never_beside_another_of_its_object(
            concurrency in 1..6_u16,
            rate in prop::sample::select(&[0_u32, 10][..]),
            asked in prop::collection::vec((TENANT - 2..TENANT + 2, 0..2_u64, 0..3_usize, 0..6_u64), 0..60),
            seed: u64,
        ) {
            let causes = [Cause::Pass, Cause::Source(1), Cause::Target(1)];
            let mut to_ask: Vec<_> = asked.iter().map(|&(rule, set, cause, object)| turn(rule, set, causes[cause], object)).collect();
            let (mut scheduler, mut random) = (scheduler(concurrency, rate), fastrand::Rng::with_seed(seed));
            let (mut now, mut waiting, mut under_way, mut starts) = (Instant::now(), Vec::new(), Vec::new(), Vec::new());
            while !(to_ask.is_empty() && waiting.is_empty() && under_way.is_empty()) {
                if let Some(turn) = to_ask.pop_if(|_| random.bool()) {
                    waiting.push(turn.clone());
                    scheduler.ask(turn);
                } else if !under_way.is_empty() {
                    let pause = Answer::NotBefore(now + Duration::from_secs(1));
                    let answer = if random.u8(..8) == 0 { pause } else { Answer::Written { sent_at: now } };
                    scheduler.finish(&under_way.swap_remove(random.usize(..under_way.len())), answer, now);
                } else if !waiting.is_empty() {
                    // Nothing else would wake it.
                    now = scheduler.wake_at(now).unwrap();
                }
                for turn in start_all(&mut scheduler, now) {
                    waiting.swap_remove(waiting.iter().position(|asked| *asked == turn).unwrap());
                    prop_assert!(under_way.iter().all(|other: &Turn| other.object != turn.object));
                    under_way.push(turn);
                    starts.push(now);
                }
                prop_assert!(under_way.len() <= concurrency.into());
            }
            prop_assert!(rate == 0 || starts.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(98)));
        }
    }
}
