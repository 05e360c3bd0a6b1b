//! Keys that stay although no rule has a value for them: those of a missing source, and those of a deleted rule.
//!
//! They outlast the versions that explain them, so each target remembers them when the cluster settles.

use std::collections::{BTreeMap, BTreeSet};

use super::object::is_record;
use super::outstanding::traces;
use super::wishes::Origin;
use super::writes::Write;
use super::{Id, Key, Kind, Model, Tracked, entries, rule};

#[derive(Clone, Default)]
pub struct Remains {
    /// Where a rule that may still hold a key had its value from.
    origins: BTreeMap<(Id, Key), BTreeSet<Origin>>,
    /// The keys that a deleted rule may have left. A rule that has found one since may leave it again.
    orphans: BTreeSet<Key>,
    /// Those of them that no rule can have been holding when the cluster settled, while they stay untouched.
    pub unfound: BTreeSet<Key>,
    /// The deleted rules whose record or field manager is still there, since an orphaning rule waits for no write.
    traces: BTreeSet<String>,
}

impl Remains {
    /// Nothing tells whether a rule owns the key, so it is treated as an orphan is.
    pub fn may_stay_or_go(&mut self, key: Key) {
        self.unfound.remove(&key);
        self.orphans.insert(key);
    }

    pub fn origins(&self, rule: &Id, key: &Key) -> BTreeSet<Origin> {
        self.origins.get(&(rule.clone(), key.clone())).cloned().unwrap_or_default()
    }
}

impl Write<'_> {
    /// An orphan is someone else's to every rule that has not wanted the very value that it has.
    pub fn is_of_unfound_orphan(&self) -> bool {
        let mut wanted = self.stakes.iter().flat_map(|stake| &stake.wishes).filter_map(|wish| wish.value.clone());
        self.target.remains.unfound.contains(self.key)
            && !wanted.any(|value| self.target.seen.contains(&(self.key.clone(), value)))
    }
}

impl Model {
    /// The rules that may be holding the key for a source that is missing now.
    pub(super) fn keepers<'a>(&'a self, target: &'a Tracked, key: &'a Key) -> impl Iterator<Item = &'a Id> {
        let rules = self.rules().filter(|(_, rule)| self.present_wish(&rule.now, &target.now, key).keeps);
        let stakes = rules.filter_map(|(id, _)| self.stake(id, target, key));
        stakes.filter(|stake| stake.origins.iter().any(|origin| *origin != Origin::Default)).map(|stake| stake.id)
    }

    pub(super) fn may_be_orphan(&self, target: &Tracked, key: &Key) -> bool {
        target.remains.orphans.contains(key) || self.orphaning().any(|id| self.stake(id, target, key).is_some())
    }

    pub(super) fn may_have_left_trace(&self, target: &Tracked, written_id: &str) -> bool {
        target.remains.traces.contains(written_id) || self.orphaning().any(|id| rule::written_id(id) == written_id)
    }

    /// The rules that have been deleted since the cluster settled, and were to leave their keys.
    fn orphaning(&self) -> impl Iterator<Item = &Id> {
        let has_orphaned = |rule: &Tracked| {
            rule.since.iter().any(|(_, version)| version.is_null() || rule::is_deleted(version))
                && rule.all_versions().any(|version| !version.is_null() && !rule::cleans_up(version))
        };
        self.rules().filter(move |(_, rule)| has_orphaned(rule)).map(|(id, _)| id)
    }

    /// Comes before the earlier versions are forgotten.
    pub(super) fn remember_remains(&mut self) {
        let targets = self.objects.iter().filter(|(id, it)| Kind::TARGETS.contains(&id.kind) && !it.now.is_null());
        let all: Vec<_> = targets.map(|(id, target)| (id.clone(), self.remains_on(target))).collect();
        for (id, remains) in all {
            self.objects.entry(id).or_default().remains = remains;
        }
    }

    fn remains_on(&self, target: &Tracked) -> Remains {
        let mut remains = Remains::default();
        remains.traces.extend(traces(&target.now).into_iter().filter(|id| self.may_have_left_trace(target, id)));
        // Neither a cluster that has left nor one that has just been restored is at rest.
        let is_unsettled = self.is_restoring || self.has_left(&target.now);
        let actual = entries(&target.now);
        let lost = target.lost.iter().filter(|_| self.is_restoring).map(|(key, _)| key);
        for key in actual.keys().chain(lost).filter(|key| !is_record(key) && !target.theirs.contains(key)) {
            let mut may_be_held = is_unsettled;
            for (id, rule) in self.rules() {
                let wish = self.present_wish(&rule.now, &target.now, key);
                may_be_held |= wish.value.as_ref() == actual.get(key);
                if (is_unsettled || wish.keeps || remains.traces.contains(&rule::written_id(id)))
                    && let Some(stake) = self.stake(id, target, key)
                {
                    remains.origins.insert((id.clone(), key.clone()), stake.origins);
                    may_be_held = true;
                }
            }
            if self.may_be_orphan(target, key) {
                remains.orphans.insert(key.clone());
                remains.unfound.extend((!may_be_held).then(|| key.clone()));
            }
        }
        remains
    }
}

mod tests;
