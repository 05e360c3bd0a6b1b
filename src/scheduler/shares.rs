//! Who may plan when, so that each gets a fair share of the engine's time, whatever makes its plans take long.
//!
//! | The plans of | Together get |
//! |---|---|
//! | administrators' rules | all the time that the others leave |
//! | those of them that are costly | a half |
//! | tenants | a quarter |
//! | those of them that are costly | an eighth |
//!
//! A plan cannot be interrupted, so it is paid for afterwards, by a rest. Costly plans have shares of their own so that
//! no cheap one waits for their rests.
//!
//! Events cannot wait for a turn. If those of tenants keep taking over a quarter of the time, the worst is stopped.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::timers::Timers;
use crate::{object::Str, rule::Rule};

/// On average. A usual plan takes a fiftieth of it.
pub const COSTLY_PLAN: Duration = Duration::from_millis(2);
/// How far ahead of its share anyone may get before resting. Timers are too coarse for shorter rests.
const CREDIT: Duration = Duration::from_millis(10);
/// What a plan takes beyond this is not rested for, or all costly rules would wait long. It counts as if out of turn.
const LONGEST_PAID: Duration = Duration::from_secs(1);
const OUT_OF_TURN_PART: u32 = 4;
const MOST_DEBT: Duration = Duration::from_secs(8);
/// Many tenants that start at once may pass their share together. None of them is to blame for that.
const LEAST_TO_BLAME: Duration = Duration::from_secs(1);

/// The time since it was last read. It is given the engine's count of the steps in that time, for a simulation to go by.
pub type Stopwatch = Box<dyn FnMut(usize) -> Duration + Send>;

/// Who gets one share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Party {
    /// A `ClusterSyncRule`, by its id.
    Rule(Str),
    /// All the `SyncRule`s of this namespace.
    Tenant(Str),
}

impl Party {
    pub fn of(rule: &Rule) -> Self {
        match &rule.tenant {
            Some(tenant) => Self::Tenant(tenant.namespace.as_str().into()),
            None => Self::Rule(rule.id.text.clone()),
        }
    }

    pub fn is_tenant(&self) -> bool {
        matches!(self, Self::Tenant(_))
    }
}

/// One part in so many of the time, which its parties divide evenly.
struct Pool {
    part: u32,
    /// When all that they have taken is paid for: by all of them, and by each.
    paid_at: Option<Instant>,
    parties: Timers<Party>,
    charged_at: Option<Instant>,
}

impl Pool {
    fn new(part: u32) -> Self {
        Self { part, paid_at: None, parties: Timers::default(), charged_at: None }
    }

    fn charge(&mut self, party: &Party, took: Duration, now: Instant) {
        // One whose rest has ended since the last plan has had no chance yet to show that it wants more.
        let is_busy = self.paid_at.is_some_and(|time| now < time + LONGEST_PAID);
        let idle_since = self.charged_at.filter(|_| is_busy).unwrap_or(now);
        while self.parties.pop_due(idle_since).is_some() {}
        self.charged_at = Some(now);
        let own = self.parties.get(party).map(|time| time.max(now));
        let sharers = u32::try_from(self.parties.len() + usize::from(own.is_none())).unwrap_or(u32::MAX);
        self.parties.set(party, Some(own.unwrap_or(now) + (took * self.part).saturating_mul(sharers)));
        self.paid_at = Some(self.paid_at.map_or(now, |time| time.max(now)) + took * self.part);
    }
}

pub struct Shares {
    stopwatch: Stopwatch,
    /// The time of a plan, with more weight on later ones.
    averages: BTreeMap<Party, Duration>,
    /// Of costly rules, tenants, and costly tenants.
    pools: [Pool; 3],
    /// When all that tenants have taken out of turn is paid for, and how much each has taken since that was last so.
    debt_paid_at: Option<Instant>,
    out_of_turn: BTreeMap<Str, Duration>,
}

impl Shares {
    pub fn new(stopwatch: Stopwatch) -> Self {
        Self {
            stopwatch,
            averages: BTreeMap::new(),
            pools: [2, 4, 8].map(Pool::new),
            debt_paid_at: None,
            out_of_turn: BTreeMap::new(),
        }
    }

    fn pool_of(&self, party: &Party) -> Option<usize> {
        let is_costly = self.averages.get(party).is_some_and(|average| *average > COSTLY_PLAN);
        match (party, is_costly) {
            (Party::Rule(_), false) => None,
            (Party::Rule(_), true) => Some(0),
            (Party::Tenant(_), false) => Some(1),
            (Party::Tenant(_), true) => Some(2),
        }
    }

    /// `None` if it may plan now.
    pub fn rests_until(&self, party: &Party, now: Instant) -> Option<Instant> {
        let pool = &self.pools[self.pool_of(party)?];
        let paid_at = pool.paid_at.max(pool.parties.get(party))?;
        paid_at.checked_sub(CREDIT).filter(|until| now < *until)
    }

    /// To be called before any work that is to be charged.
    pub fn start(&mut self) {
        (self.stopwatch)(0);
    }

    /// Returns how long it took.
    pub fn charge_plan(&mut self, party: &Party, steps: usize, now: Instant) -> Duration {
        let took = (self.stopwatch)(steps);
        let paid = took.min(LONGEST_PAID);
        let average = self.averages.entry(party.clone()).or_default();
        *average = (*average * 7 + paid) / 8;
        if let Some(pool) = self.pool_of(party) {
            self.pools[pool].charge(party, paid, now);
        }
        if let Party::Tenant(tenant) = party
            && took > paid
        {
            self.add_debt(tenant, took.saturating_sub(paid), now);
        }
        took
    }

    pub fn charge_out_of_turn(&mut self, tenant: &str, steps: usize, now: Instant) {
        let took = (self.stopwatch)(steps);
        self.add_debt(&tenant.into(), took, now);
    }

    fn add_debt(&mut self, tenant: &Str, took: Duration, now: Instant) {
        let paid_at = self.debt_paid_at.filter(|time| now < *time);
        if paid_at.is_none() {
            self.out_of_turn.clear();
        }
        self.debt_paid_at = Some(paid_at.unwrap_or(now) + took * OUT_OF_TURN_PART);
        *self.out_of_turn.entry(tenant.clone()).or_default() += took;
    }

    /// The tenant that has to be stopped, if any. What it has taken is written off.
    pub fn pop_offender(&mut self, now: Instant) -> Option<Str> {
        let paid_at = self.debt_paid_at.filter(|time| now + MOST_DEBT < *time)?;
        let worst = self.out_of_turn.iter().max_by_key(|(_, took)| **took).filter(|(_, took)| **took >= LEAST_TO_BLAME);
        let (tenant, took) = worst.map(|(tenant, took)| (tenant.clone(), *took))?;
        self.out_of_turn.remove(&tenant);
        self.debt_paid_at = paid_at.checked_sub(took * OUT_OF_TURN_PART);
        Some(tenant)
    }

    pub fn forget(&mut self, party: &Party) {
        self.averages.remove(party);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step takes a microsecond.
    fn shares() -> Shares {
        Shares::new(Box::new(|steps| Duration::from_micros(steps.try_into().unwrap())))
    }

    fn tenant(name: impl std::fmt::Display) -> Party {
        Party::Tenant(name.to_string().into())
    }

    /// The part of two minutes, in percent, that each gets if it always has plans of so many steps to make.
    fn percentages(parties: &[(Party, usize)]) -> Vec<f64> {
        let (mut shares, start, length) = (shares(), Instant::now(), Duration::from_mins(2));
        let (mut now, mut spent) = (start, vec![Duration::ZERO; parties.len()]);
        let mut order: Vec<_> = (0..parties.len()).collect();
        while now < start + length {
            let rests = || order.iter().map(|index| shares.rests_until(&parties[*index].0, now));
            let Some(position) = rests().position(|rest| rest.is_none()) else {
                now = rests().flatten().min().unwrap();
                continue;
            };
            let index = order.remove(position);
            order.push(index);
            let took = shares.charge_plan(&parties[index].0, parties[index].1, now);
            (now, spent[index]) = (now + took, spent[index] + took);
        }
        spent.iter().map(|time| time.div_duration_f64(length) * 100.0).collect()
    }

    #[test]
    fn each_gets_its_share_of_the_time_however_long_its_plans_take() {
        let rule = |name: &str| Party::Rule(name.into());
        let hogs = (0..20).map(|number| (tenant(number), 100_000));
        let got = percentages(&[(rule("a"), 500), (tenant("small"), 500)].into_iter().chain(hogs).collect::<Vec<_>>());
        assert!(got[0] > 60.0 && got[1] > 15.0 && got[2..].iter().sum::<f64>() < 13.0, "{got:?}");

        for steps in [[400, 1900], [5000, 200_000]] {
            let got = percentages(&[(tenant("quick"), steps[0]), (tenant("slow"), steps[1])]);
            assert!(got[1] < 2.1 * got[0] && got[0] < 2.1 * got[1], "{steps:?}: {got:?}");
        }

        let got = percentages(&[(rule("a"), 500), (rule("b"), 100_000), (rule("c"), 100_000)]);
        assert!(got[0] > 49.0 && got[1] > 20.0 && got[2] > 20.0, "{got:?}");
    }

    #[test]
    fn only_a_tenant_whose_own_events_keep_taking_too_long_is_stopped() {
        // The tenants, the steps of each in every tenth of a second, for how many of those, and who is stopped first
        for (tenants, steps, rounds, stopped) in
            [(1, 20_000, 1000, None), (300, 300, 50, None), (1, 90_000, 50, Some("0")), (20, 4000, 300, Some("9"))]
        {
            let (mut shares, start) = (shares(), Instant::now());
            let offender = (0..rounds).find_map(|round| {
                let now = start + round * Duration::from_millis(100);
                shares.charge_out_of_turn("modest", 100, now);
                (0..tenants).for_each(|number| shares.charge_out_of_turn(&number.to_string(), steps, now));
                shares.pop_offender(now)
            });
            assert_eq!(offender.as_deref(), stopped, "{tenants} tenants");
        }
    }
}
