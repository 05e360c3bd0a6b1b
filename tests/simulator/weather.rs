//! Faults that strike at random, beside those of the script.
//!
//! Each round has weather of its own, in which some sorts of fault are frequent and others absent. With all of them at
//! once, the operator would seldom get far enough to do wrong.

use std::time::Duration;

use fastrand::Rng;
use http::Method;

use super::{
    model::Kind,
    network::{Caller, Extent, Trouble},
    server::Call,
    support::{Mishap, Traffic, WatchMishap},
    world::{HUB, World},
};
use crate::cluster::clock;

/// The chances, in a thousand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// For each request of the sort.
    target_writes: u32,
    rule_writes: u32,
    lease: u32,
    reads: u32,
    /// For each write: its sender dies just before it, or while it is on its way.
    crashes: u32,
    /// For each open watch, at each step of the script.
    watches: u32,
    /// For each step.
    stores: u32,
    clusters: u32,
}

impl Weather {
    pub fn new(random: &mut Rng) -> Self {
        let mut pick = |chances: &[u32]| *random.choice(chances).unwrap();
        Self {
            target_writes: pick(&[0, 200, 400, 600]),
            rule_writes: pick(&[0, 200, 400]),
            lease: pick(&[0, 0, 200]),
            reads: pick(&[0, 100, 300]),
            crashes: pick(&[0, 0, 3, 15]),
            watches: pick(&[0, 20, 80]),
            stores: pick(&[0, 0, 100]),
            clusters: pick(&[0, 0, 30]),
        }
    }

    /// Whether a rule may be kept from its objects, or from its writes, for longer than a key is offered to it.
    pub fn may_blind_an_heir(&self) -> bool {
        self.stores > 0 || self.clusters > 0
    }
}

impl World {
    fn happens(&mut self, chance: u32) -> bool {
        chance > 0 && self.random.u32(..1000) < chance
    }

    /// Mostly short, and now and then longer than any of the operator's timeouts.
    fn any_time(&mut self) -> Duration {
        let longest = self.random.choice([300, 300, 3000, 3000, 3000, 10_000, 40_000]).unwrap();
        Duration::from_millis(self.random.u64(1..longest))
    }

    pub fn mishap_for(&mut self, caller: &Caller, call: &Call) -> Option<Mishap> {
        let arrival = &call.arrival;
        let is_to_target = arrival.is(Traffic::TargetWrites);
        let is_write = is_to_target || arrival.is(Traffic::RuleWrites);
        if is_write && self.happens(self.weather.crashes) {
            self.tally.count_named("Crash");
            self.kill(caller.replica);
            if self.random.u8(..4) > 0 {
                self.free_lease(&caller.lease);
            }
            let late = Mishap::StallBefore(self.any_time());
            return self.random.choice([Mishap::CutBefore, Mishap::CutAfter, late]);
        }
        let chance = match () {
            () if is_to_target => self.weather.target_writes,
            () if is_write => self.weather.rule_writes,
            () if arrival.is(Traffic::Lease) => self.weather.lease,
            () if arrival.method == Method::GET => self.weather.reads,
            () => 0,
        };
        // The body of a watch has no half.
        let is_watch = arrival.is_watch();
        let mishap = match self.armed.iter().position(|(traffic, _)| arrival.is(*traffic)) {
            Some(position) => self.armed.remove(position).1,
            None if self.happens(chance) => self.any_mishap(is_watch),
            None => return None,
        };
        self.tally.count("", mishap);
        self.note(format!(
            "{mishap:?} for replica {}: {} {}{}",
            caller.replica, arrival.method, caller.cluster, arrival.uri
        ));
        if !is_to_target {
            self.model.excuse_statuses();
            if let Mishap::StallBefore(time) | Mishap::StallAfter(time) = mishap {
                self.stalled_until = self.stalled_until.max(clock::now() + time);
            }
        }
        Some(mishap)
    }

    fn any_mishap(&mut self, is_watch: bool) -> Mishap {
        use Mishap::{CutAfter, CutBefore, CutHalfway, FailAfter, FailBefore, StallAfter, StallBefore, Throttle};
        let time = self.any_time();
        let all =
            [CutHalfway, Throttle, FailBefore, FailAfter, CutBefore, CutAfter, StallBefore(time), StallAfter(time)];
        *self.random.choice(&all[usize::from(is_watch)..]).unwrap()
    }

    pub fn between_steps(&mut self) {
        let cluster = self.random.choice(self.servers.keys()).unwrap().clone();
        let cluster = if self.random.bool() { HUB.to_owned() } else { cluster };
        for position in 0..self.servers[&cluster].watches.len() {
            if self.happens(self.weather.watches) {
                self.disturb_watch(&cluster, position);
            }
        }
        let slow = Trouble::Slow(Duration::from_millis(self.random.u64(50..3000)));
        if self.happens(self.weather.stores) {
            let watches = &self.servers[&cluster].watches;
            let kinds = Kind::ALL.into_iter().filter(|kind| watches.iter().any(|watch| watch.plural == kind.plural()));
            let Some(kind) = self.random.choice(kinds.collect::<Vec<_>>()) else { return };
            let (name, trouble) = match self.random.u8(..4) {
                // An operator that may not read tenants' rules runs without them.
                0 if kind != Kind::TenantRule => ("StoreForbidden", Trouble::Forbidden),
                1 => ("StoreSlow", slow),
                2 => ("StoreStale", Trouble::Silent),
                _ => ("StoreDown", Trouble::Down),
            };
            let length = self.any_time();
            self.model.may_be_forbidden |= trouble == Trouble::Forbidden;
            self.begin_outage(
                name,
                Extent { plural: Some(kind.plural()), ..Extent::cluster(&cluster) },
                trouble,
                length,
            );
        } else if self.happens(self.weather.clusters) {
            let all = [("ClusterDown", Trouble::Down), ("ClusterSilent", Trouble::Silent), ("ClusterSlow", slow)];
            let ((name, trouble), length) = (self.random.choice(all).unwrap(), self.any_time());
            self.begin_outage(name, Extent::cluster(&cluster), trouble, length);
        }
    }

    fn disturb_watch(&mut self, cluster: &str, position: usize) {
        let stall = WatchMishap::Stall(self.any_time());
        let mishap =
            self.random.choice([stall, stall, WatchMishap::End, WatchMishap::Cut, WatchMishap::Expire]).unwrap();
        let watch = &self.servers[cluster].watches[position];
        if watch.mishaps.send(mishap).is_ok() {
            self.note(format!("{mishap:?} for replica {}: the watch of {} in {cluster}", watch.replica, watch.plural));
            self.tally.count("Watch", mishap);
            self.model.excuse_statuses();
        }
    }
}
