//! Merged sources, kept for the further targets of a set that have the same ones.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{
    object::{Reached, Snapshot, Str},
    plan::SourceGroup,
    rule::{Pairing, Rule, Yields},
};

/// Past this, all are forgotten. Only groups that overlap, or huge values, get there.
const MAX_BYTES: usize = 8 << 20;

/// All of a target that decides which sources it has.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GroupKey {
    /// If its sources are looked for there.
    namespace: Option<Str>,
    values: Vec<Vec<Str>>,
}

impl GroupKey {
    /// `None` if targets seldom have several sources in common.
    pub fn of(rule: &Rule, target: Reached, namespace: Option<&str>) -> Option<Self> {
        let values = match &rule.pairing {
            _ if !rule.merges => return None,
            Pairing::All | Pairing::Named => Vec::new(),
            Pairing::Name => vec![vec![target.object.key.name().into()]],
            Pairing::Namespace => vec![target.object.key.namespace().map(Str::from).into_iter().collect()],
            Pairing::Selector => {
                target.object.labels.iter().map(|(key, value)| vec![key.clone(), value.clone()]).collect()
            }
            Pairing::Fields(pairs) => pairs.target().map(|path| target.pairing_values(path)).collect(),
            Pairing::Owner { .. } | Pairing::Itself | Pairing::Nothing => return None,
        };
        Some(Self { namespace: namespace.map(Str::from), values })
    }

    fn bytes(&self) -> usize {
        self.values.iter().flatten().map(|value| value.len() + 48).sum()
    }
}

#[derive(Clone, Default)]
pub(super) struct Candidates {
    pub found: Arc<SourceGroup>,
    /// They are what was last seen: all of them, or none.
    pub is_stale: bool,
    /// Why the source's `where` has failed on one.
    pub failure: Option<Str>,
}

pub(super) struct Group {
    pub candidates: Candidates,
    /// Of all that were looked at. An object is never its own source, so it cannot have this group.
    pub uids: HashSet<Box<str>>,
    /// What the source's `where` gave.
    pub yields: Yields,
}

#[derive(Default)]
struct Kept {
    by_key: BTreeMap<GroupKey, Group>,
    bytes: usize,
    /// The group that was added last. Only its first plan shows how much it takes.
    unweighed: Option<Arc<SourceGroup>>,
}

#[derive(Default)]
pub(super) struct Groups(Mutex<Kept>);

impl Groups {
    pub fn get(&self, key: &GroupKey, target: &Snapshot) -> Option<(Candidates, Yields)> {
        let kept = self.0.lock();
        let group = kept.by_key.get(key).filter(|group| !group.uids.contains(&target.uid))?;
        Some((group.candidates.clone(), group.yields))
    }

    pub fn keep(&self, key: GroupKey, group: Group) {
        if self.bytes() > MAX_BYTES {
            self.forget();
        }
        let mut kept = self.0.lock();
        kept.bytes += key.bytes() + group.uids.len() * 64;
        kept.unweighed = Some(group.candidates.found.clone());
        kept.by_key.insert(key, group);
    }

    pub fn bytes(&self) -> usize {
        let mut kept = self.0.lock();
        if let Some(group) = kept.unweighed.take() {
            kept.bytes += group.bytes();
        }
        kept.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().by_key.is_empty()
    }

    pub fn forget(&self) {
        *self.0.lock() = Kept::default();
    }
}
