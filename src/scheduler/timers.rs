//! One time for each key.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

pub struct Timers<K> {
    by_time: BTreeSet<(Instant, K)>,
    by_key: BTreeMap<K, Instant>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), by_key: BTreeMap::new() }
    }
}

impl<K: Clone + Ord> Timers<K> {
    /// Replaces the key's earlier time.
    pub fn set(&mut self, key: &K, time: Option<Instant>) {
        if let Some(earlier) = self.by_key.remove(key) {
            self.by_time.remove(&(earlier, key.clone()));
        }
        if let Some(time) = time {
            self.by_key.insert(key.clone(), time);
            self.by_time.insert((time, key.clone()));
        }
    }

    /// Unless the key is due sooner.
    pub fn set_at_latest(&mut self, key: &K, time: Instant) {
        if self.by_key.get(key).is_none_or(|earlier| time < *earlier) {
            self.set(key, Some(time));
        }
    }

    pub fn get(&self, key: &K) -> Option<Instant> {
        self.by_key.get(key).copied()
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn next(&self) -> Option<Instant> {
        self.by_time.first().map(|(time, _)| *time)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<K> {
        self.next().filter(|time| *time <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
