//! Whether a revision by the operator can be explained.

use std::collections::BTreeSet;
use std::time::Duration;

use super::limits::Loss;
use super::mapping::Step;
use super::object::is_record;
use super::wishes::{Stake, Wish};
use super::{Key, Model, Revision, Tracked, entries, rule};

/// What a revision by the operator does to one key.
pub struct Write<'a> {
    pub revision: &'a Revision,
    /// As it was before.
    pub target: &'a Tracked,
    pub key: &'a Key,
    pub old: Option<&'a String>,
    pub value: Option<&'a String>,
    pub stakes: Vec<Stake<'a>>,
}

impl Write<'_> {
    /// `None` for an addition, or a repair.
    pub fn loss(&self) -> Option<Loss> {
        match self.value {
            Some(_) if !self.target.written.contains(self.key) => None,
            Some(_) if !self.falls_back() => Some(Loss::Change),
            _ => Some(Loss::Removal),
        }
    }

    /// A default that replaces another is a change.
    fn falls_back(&self) -> bool {
        let wishes = || self.stakes.iter().flat_map(|stake| &stake.wishes);
        let mut for_it = wishes().filter(|wish| wish.value.as_ref() == self.value).peekable();
        for_it.peek().is_some()
            && for_it.all(|wish| wish.step == Some(Step::Default))
            && wishes().all(|wish| rule::default(wish.rule, self.key) != self.old.map(String::as_str))
    }

    fn is_wished_for(&self, must_force: bool) -> bool {
        let mut wishes = self.stakes.iter().flat_map(|stake| &stake.wishes);
        self.value.is_some()
            && wishes.any(|wish| wish.value.as_ref() == self.value && (rule::forces(wish.rule) || !must_force))
    }

    fn is_put_back(&self, value: &String) -> bool {
        let Self { target, key, .. } = *self;
        // A key that is waiting for its removal, or for its source, is repaired with the value that it was last seen to
        // have, but not by the rule that has removed it.
        let may_be_waiting = target.all_versions().any(|version| entries(version).get(key) == Some(value))
            && self.stakes.len() > usize::from(target.removed.contains(key));
        // To a rule that was waiting to remove a key, a restore that takes the key away is one more wipe.
        let was_lost = target.lost.contains(&(key.clone(), value.clone()));
        may_be_waiting && !target.written.contains(key) || was_lost && self.old.is_none()
    }
}

impl Model {
    pub(super) fn judge(&mut self, revision: &Revision) {
        let (old, new) = (self.object(&revision.id), &revision.object);
        let (before, after) = (entries(old), entries(new));
        let mut wrongs = Vec::new();
        if old.is_null() || new.is_null() {
            wrongs.push(format!("{} the object", if old.is_null() { "created" } else { "deleted" }));
        } else if self.ways_to(&self.objects[&revision.id], Duration::MAX).is_empty() {
            wrongs.push("wrote to a cluster that has left".to_owned());
        } else {
            if old["spec"]["payload"] != new["spec"]["payload"] {
                wrongs.push("changed a field that no rule names".to_owned());
            }
            let keys: BTreeSet<_> = before.keys().chain(after.keys()).filter(|key| !is_record(key)).collect();
            for key in keys.into_iter().filter(|key| before.get(key) != after.get(key)) {
                self.removals += u64::from(!after.contains_key(key));
                let (target, old, value) = (&self.objects[&revision.id], before.get(key), after.get(key));
                let write = Write { revision, target, key, old, value, stakes: self.stakes(target, key) };
                let wrong = self.judge_key(&write).or_else(|| self.judge_held_loss(&write));
                let past_limit = self.charge_for(&write).and_then(|charge| self.count(charge, revision, key));
                wrongs.extend(wrong.or(past_limit));
            }
        }
        self.operator_revisions += 1;
        let Revision { id, number, .. } = revision;
        self.violations.extend(wrongs.iter().map(|wrong| format!("revision {number} of {id:?} {wrong}")));
    }

    fn judge_key(&self, write: &Write) -> Option<String> {
        let Write { target, key, value, .. } = *write;
        if target.theirs.contains(key) || write.is_of_unfound_orphan() {
            return (!write.is_wished_for(true)).then(|| format!("changed someone else's {key:?} to {value:?}"));
        }
        match value {
            Some(value) if write.loss() != Some(Loss::Removal) => (!write.is_put_back(value)
                && !write.is_wished_for(false))
            .then(|| format!("set {key:?} to {value}, which no rule wanted")),
            _ => self.judge_removal(write),
        }
    }

    /// A fall back to a default is one too.
    fn judge_removal(&self, Write { revision, target, key, value, stakes, .. }: &Write) -> Option<String> {
        let can_keep = |stake: &&Stake| {
            stakes.len() == 1 || !(self.handovers_may_fail || rule::may_miss_a_handover(&stake.rule.now))
        };
        let always_wants = |stake: &&Stake| value.is_none() && stake.wishes.iter().all(|wish| wish.value.is_some());
        if let Some(Stake { id, .. }) = stakes.iter().filter(can_keep).find(always_wants) {
            return Some(format!("removed {key:?}, which {id:?} wanted all along"));
        }
        if !stakes.is_empty() && !stakes.iter().flat_map(|stake| &stake.wishes).any(|wish| wish.leads_to(*value)) {
            return Some(format!("removed {key:?}, which was to outlast its source or its rule"));
        }
        // Only the holder's delay counts, and the holder is certain only if there is no other candidate.
        let [Stake { id, rule, .. }] = stakes[..] else { return None };
        let wishes = self.wishes(rule, target, key, revision.seen_at.saturating_sub(self.removal_delay));
        // The delay runs on while one default takes the place of another.
        let starts_delay = |wish: &Wish| wish.leads_to(None) || (wish.step == Some(Step::Default) && !wish.keeps);
        (!wishes.iter().any(starts_delay))
            .then(|| format!("removed {key:?} before the removal delay of {id:?} was over"))
    }
}
