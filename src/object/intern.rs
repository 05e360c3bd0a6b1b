//! Objects repeat the same keys, values and managers, so each is stored once.

use std::{
    borrow::Borrow,
    collections::HashSet,
    hash::Hash,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;

/// Half the size of an `Arc<str>`, which counts in the maps of every object.
pub type Str = arcstr::ArcStr;

const SMALLEST_SWEEP: usize = 4096;
/// A few large values that keep changing would otherwise pile up between two sweeps.
const MOST_UNSWEPT_BYTES: usize = 8 << 20;
/// A sweep goes through every string, so with millions of them it must come less often.
const UNSWEPT_BYTES_PER_STRING: usize = 32;

/// Added to any pool since all were swept.
static ADDED_BYTES: AtomicUsize = AtomicUsize::new(0);
static SWEEP_AT_BYTES: AtomicUsize = AtomicUsize::new(MOST_UNSWEPT_BYTES);

pub fn is_sweep_due() -> bool {
    ADDED_BYTES.load(Ordering::Relaxed) > SWEEP_AT_BYTES.load(Ordering::Relaxed)
}

pub(super) trait Counted: Clone + Hash + Eq {
    fn has_other_users(&self) -> bool;
}

impl Counted for Str {
    fn has_other_users(&self) -> bool {
        Self::strong_count(self).is_some_and(|count| count > 1)
    }
}

impl<T: Hash + Eq> Counted for Arc<[T]> {
    fn has_other_users(&self) -> bool {
        Self::strong_count(self) > 1
    }
}

pub(super) struct Pool<T>(LazyLock<Mutex<Shared<T>>>);

struct Shared<T> {
    values: HashSet<T>,
    sweep_at: usize,
}

impl<T: Counted> Shared<T> {
    fn sweep(&mut self) {
        self.values.retain(T::has_other_users);
        self.sweep_at = (self.values.len() * 2).max(SMALLEST_SWEEP);
        self.values.shrink_to(self.values.len() * 2);
    }
}

impl<T: Counted> Pool<T> {
    pub(super) const fn new() -> Self {
        Self(LazyLock::new(|| Mutex::new(Shared { values: HashSet::new(), sweep_at: SMALLEST_SWEEP })))
    }

    pub(super) fn sweep(&self) {
        self.0.lock().sweep();
    }

    pub(super) fn share<V: ?Sized + Hash + Eq>(&self, value: &V) -> T
    where
        T: Borrow<V> + for<'a> From<&'a V>,
    {
        let mut shared = self.0.lock();
        if let Some(known) = shared.values.get(value) {
            return known.clone();
        }
        if shared.values.len() >= shared.sweep_at {
            shared.sweep();
        }
        ADDED_BYTES.fetch_add(size_of_val(value), Ordering::Relaxed);
        let value = T::from(value);
        shared.values.insert(value.clone());
        value
    }
}

static STRINGS: Pool<Str> = Pool::new();
static LISTS: Pool<Arc<[Str]>> = Pool::new();

pub fn intern(text: &str) -> Str {
    STRINGS.share(text)
}

pub fn intern_list(list: &[Str]) -> Arc<[Str]> {
    LISTS.share(list)
}

/// Strings come last, because the other pools hold them.
pub(super) fn sweep() {
    LISTS.sweep();
    STRINGS.sweep();
    let strings = STRINGS.0.lock().values.len();
    SWEEP_AT_BYTES.store(MOST_UNSWEPT_BYTES.max(strings * UNSWEPT_BYTES_PER_STRING), Ordering::Relaxed);
    ADDED_BYTES.store(0, Ordering::Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shared_while_in_use_and_freed_afterwards() {
        let pool = Pool::<Arc<[u8]>>::new();
        let (kept, dropped) = (pool.share("kept".as_bytes()), Arc::downgrade(&pool.share("dropped".as_bytes())));
        pool.sweep();
        assert!(Arc::ptr_eq(&kept, &pool.share("kept".as_bytes())));
        assert!(dropped.upgrade().is_none());
    }
}
