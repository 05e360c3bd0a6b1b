//! Queues that take turns. They nest, for fairness at several levels.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    hash::Hash,
};

pub trait Queue: Default {
    fn is_empty(&self) -> bool;
}

impl<T> Queue for VecDeque<T> {
    fn is_empty(&self) -> bool {
        self.is_empty()
    }
}

impl<K, V> Queue for BTreeMap<K, V> {
    fn is_empty(&self) -> bool {
        self.is_empty()
    }
}

pub struct Turns<K, Q> {
    order: VecDeque<K>,
    queues: HashMap<K, Q>,
}

impl<K, Q> Default for Turns<K, Q> {
    fn default() -> Self {
        Self { order: VecDeque::new(), queues: HashMap::new() }
    }
}

impl<K, Q> Queue for Turns<K, Q> {
    fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}

impl<K: Clone + Eq + Hash, Q: Queue> Turns<K, Q> {
    /// A new queue has the last turn.
    pub fn queue(&mut self, key: &K) -> &mut Q {
        self.queues.entry(key.clone()).or_insert_with(|| {
            self.order.push_back(key.clone());
            Q::default()
        })
    }

    /// Out of turn.
    pub fn get_mut(&mut self, key: &K) -> Option<&mut Q> {
        self.queues.get_mut(key)
    }

    /// Offers each queue to `take` in turn, until one gives something.
    pub fn next<T>(&mut self, mut take: impl FnMut(&K, &mut Q) -> Option<T>) -> Option<T> {
        for _ in 0..self.order.len() {
            let key = self.order.pop_front()?;
            let queue = self.queues.get_mut(&key)?;
            let taken = take(&key, queue);
            if queue.is_empty() {
                self.queues.remove(&key);
            } else {
                self.order.push_back(key);
            }
            if self.order.is_empty() {
                // Gives back the memory of a burst.
                *self = Self::default();
            }
            if taken.is_some() {
                return taken;
            }
        }
        None
    }
}
