//! What a rule makes of one group of sources, whatever the target.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::want::{Want, Wants};
use crate::{
    object::{Str, record::Trail},
    rule::{Evaluations, Yields},
};

/// What one slot takes from all the sources, by `include` and `setFrom`.
#[derive(Clone, Default)]
pub(super) struct Copies {
    pub wants: Wants,
    /// The key, if it is about one, and why it is unknown which keys there are.
    pub failure: Option<(Option<Str>, Str)>,
    /// System keys that a wildcard passed over.
    pub skipped: BTreeSet<Str>,
    /// The same, each with the name that a copy of it would have.
    pub earlier: BTreeSet<(Str, Str)>,
}

#[derive(Default)]
pub(super) struct Known {
    /// By the slot's path.
    pub copies: BTreeMap<Str, Copies>,
    /// Both by the formula's number.
    pub computed: BTreeMap<u32, Option<Want>>,
    pub longest_trails: BTreeMap<u32, Option<Trail>>,
    /// For each rule that has marked a source, whether it writes. `None` if it does not exist.
    writers: Vec<Option<bool>>,
    yields: Yields,
}

#[derive(Default)]
pub(super) struct Memo(Mutex<Known>);

impl Memo {
    /// Trails count only the records of rules that exist, so all is forgotten when those change.
    pub fn confirm(&self, writers: Vec<Option<bool>>) {
        let mut known = self.0.lock();
        if known.writers != writers {
            *known = Known { writers, ..Known::default() };
        }
    }

    pub fn recall<K: Ord, T: Clone>(
        &self,
        table: fn(&mut Known) -> &mut BTreeMap<K, T>,
        key: K,
        evaluations: &Evaluations,
        work_out: impl FnOnce() -> T,
    ) -> T {
        let mut known = self.0.lock();
        if let Some(result) = table(&mut known).get(&key).cloned() {
            evaluations.take_over(known.yields);
            return result;
        }
        drop(known);
        let result = work_out();
        let mut known = self.0.lock();
        known.yields = known.yields.and(evaluations.yields());
        table(&mut known).insert(key, result.clone());
        result
    }

    pub fn bytes(&self) -> usize {
        const KEY_BYTES: usize = 256;
        let known = self.0.lock();
        let copied = known.copies.values().flat_map(|copies| &copies.wants);
        let copied = copied.map(|(key, want)| key.len() + KEY_BYTES + want.text_bytes());
        let computed = known.computed.values().flatten().map(|want| KEY_BYTES + want.text_bytes());
        let passed_over = known.copies.values().map(|it| (it.skipped.len() + it.earlier.len()) * KEY_BYTES);
        copied.chain(computed).chain(passed_over).sum()
    }
}
