//! When failed targets are tried again.
//!
//! However many fail, retries are paced. So that thousands which fail for good do not delay the rest, each kind of
//! error takes its turn. Within one, every other turn goes to the target that began to fail last. The others go round
//! the namespaces, and within each the sources, to the target that has failed least.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    backoff::Retry,
    turns::{Queue, Turns},
};
use crate::object::ObjectKey;

const PACE: Duration = Duration::from_millis(100);

type Rank = (u32, Reverse<Instant>, ObjectKey);

#[derive(Default)]
pub struct Retries {
    waiting: BTreeMap<(Instant, ObjectKey), Retry>,
    due: Turns<u64, Cohort>,
    next_turn: Option<Instant>,
}

/// Both orders have the same targets.
#[derive(Default)]
struct Cohort {
    by_first_failure: BTreeMap<(Instant, ObjectKey), Retry>,
    by_place: Turns<Option<String>, Turns<u32, BTreeMap<Rank, Retry>>>,
    is_turn_of_latest: bool,
}

fn rank(key: &ObjectKey, retry: Retry) -> Rank {
    (retry.attempts, Reverse(retry.at), key.clone())
}

impl Queue for Cohort {
    fn is_empty(&self) -> bool {
        self.by_first_failure.is_empty()
    }
}

impl Cohort {
    fn insert(&mut self, key: ObjectKey, retry: Retry) {
        let sources = self.by_place.queue(&key.namespace().map(str::to_owned));
        sources.queue(&retry.circumstances.source).insert(rank(&key, retry), retry);
        self.by_first_failure.insert((retry.since, key), retry);
    }

    fn remove(&mut self, key: &ObjectKey, retry: Retry) {
        self.by_first_failure.remove(&(retry.since, key.clone()));
        let sources = self.by_place.get_mut(&key.namespace().map(str::to_owned));
        if let Some(targets) = sources.and_then(|sources| sources.get_mut(&retry.circumstances.source)) {
            targets.remove(&rank(key, retry));
        }
    }

    fn pop(&mut self) -> Option<ObjectKey> {
        let (key, retry) = if self.is_turn_of_latest {
            self.by_first_failure.pop_last().map(|((_, key), retry)| (key, retry))?
        } else {
            let next = self.by_place.next(|_, sources| sources.next(|_, targets| targets.pop_first()));
            next.map(|((.., key), retry)| (key, retry))?
        };
        self.is_turn_of_latest = !self.is_turn_of_latest;
        self.remove(&key, retry);
        Some(key)
    }
}

impl Retries {
    pub fn add(&mut self, key: &ObjectKey, retry: Retry) {
        self.waiting.insert((retry.at, key.clone()), retry);
    }

    pub fn remove(&mut self, key: &ObjectKey, retry: Retry) {
        self.waiting.remove(&(retry.at, key.clone()));
        if let Some(cohort) = self.due.get_mut(&retry.circumstances.cohort) {
            cohort.remove(key, retry);
        }
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let first = self.waiting.first_key_value().map(|((at, _), _)| *at);
        if self.due.is_empty() { first.map(|first| first.max(self.next_turn.unwrap_or(first))) } else { self.next_turn }
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<ObjectKey> {
        if self.next_turn.is_some_and(|turn| now < turn) {
            return None;
        }
        while let Some(entry) = self.waiting.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, key), retry) = entry.remove_entry();
            self.due.queue(&retry.circumstances.cohort).insert(key, retry);
        }
        let key = self.due.next(|_, cohort| cohort.pop())?;
        self.next_turn = Some(now + PACE);
        Some(key)
    }

    /// A retry that works lets two more of its cohort go at once. So all recover quickly if their cause is gone, and
    /// little is wasted if it is not.
    pub fn after_success(&mut self, cohort: u64) -> Vec<ObjectKey> {
        let due = self.due.get_mut(&cohort).into_iter();
        due.flat_map(|due| [due.pop(), due.pop()]).flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::Circumstances;

    #[test]
    fn one_target_is_not_delayed_by_many_that_fail_for_good() {
        let start = Instant::now();
        let later = start + Duration::from_secs(1);
        let usual = Retry { at: start, attempts: 1, since: start, circumstances: Circumstances::default() };
        let often = Retry { attempts: 9, ..usual };
        for (namespace, retry) in [
            ("many", Retry { attempts: 0, ..usual }),
            ("many", Retry { at: later, ..usual }),
            ("many", Retry { circumstances: Circumstances { cohort: 1, source: 0 }, ..often }),
            ("many", Retry { circumstances: Circumstances { cohort: 0, source: 1 }, ..often }),
            ("many", Retry { at: later, since: later, ..often }),
            ("another", Retry { at: later, ..often }),
        ] {
            let mut retries = Retries::default();
            for number in 0..3000 {
                retries.add(&ObjectKey::new(Some("many"), &format!("n{number}")), usual);
            }
            retries.add(&ObjectKey::new(Some(namespace), "alone"), retry);
            let mut tries = std::iter::from_fn(|| {
                let now = retries.wake_at()?;
                Some((now, retries.pop_due(now)?))
            });
            let (now, _) = tries.find(|(_, key)| key.name() == "alone").unwrap();
            assert!(now <= retry.at + 3 * PACE, "{namespace} {retry:?}");
            let rest: Vec<_> = tries.map(|(now, _)| now).collect();
            assert!(rest.len() > 2900 && rest.windows(2).all(|pair| pair[1] - pair[0] == PACE), "{retry:?}");
        }
    }
}
