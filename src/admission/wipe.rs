//! Which of the labels and annotations that an update takes away come back.
//!
//! A write that removes a key which some rule guards is a wipe, and also gets back the keys that selected and paired
//! the target. A write that removes only those is how a target leaves a rule. So is one by a manifest that no longer
//! has them: it would not try again.

use std::collections::BTreeSet;

use crate::{
    object::{Claim, HELM, LAST_APPLIED, Path, Snapshot, Str},
    plan::{Decision, Guarded, Protection},
    rule::Rule,
    view::{Paired, Planned, SelectingKeys, TargetSet},
};

/// A label or an annotation, with its map.
type Key = (Path, Str);

/// What one rule has on the stored object.
pub struct Stake<'a> {
    pub rule: &'a Rule,
    pub set: &'a TargetSet,
    pub planned: Planned,
    /// Whether it may come to own a key in this request.
    pub may_add: bool,
}

/// A key that comes back, for the warning that its writer gets.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Restored {
    pub map: Path,
    pub key: Str,
    pub rule: Str,
    pub is_selecting: bool,
}

pub struct Defence {
    /// These come back just as they were stored, with their managers.
    pub as_stored: Vec<Restored>,
    /// For each stake, the keys that its rule's own plan is to put back.
    pub guarded: Vec<Guarded>,
}

pub fn defend(stakes: &[Stake], stored: &Snapshot, sent: &Snapshot, field_manager: Option<&str>) -> Defence {
    let (removed, changed) = differences(stored, sent);
    let selecting: Vec<_> = stakes.iter().map(|it| it.set.selecting_keys(it.rule, &it.planned, &changed)).collect();
    let is_wipe = stakes.iter().zip(&selecting).any(|(stake, selecting)| loses_guarded_key(stake, selecting, &removed));
    // A controller may wipe all its labels from a target on which a rule guards none of them. That must not unpair it.
    let all_selecting: BTreeSet<_> = selecting.iter().flat_map(|keys| &keys.all).collect();
    let removes_other_labels = removed.iter().any(|key| key.0 == *Path::labels() && !all_selecting.contains(key));

    let mut defence = Defence { as_stored: Vec::new(), guarded: Vec::new() };
    for (Stake { rule, set, planned, may_add }, selecting) in stakes.iter().zip(&selecting) {
        let mut put_back = |(map, key): Key, is_selecting| {
            defence.as_stored.push(Restored { map, key, rule: rule.id.text.clone(), is_selecting });
        };
        let returns = |key: &Key| {
            (is_wipe || (removes_other_labels && selecting.pairing.contains(key)))
                && !is_dropped_by_its_manifest(key, stored, sent, field_manager)
        };
        let returning: Vec<_> = selecting.all.intersection(&removed).filter(|key| returns(key)).collect();
        for key in &returning {
            put_back((*key).clone(), true);
        }
        // Nobody knows which of other people's keys the rule wants, so those that it might want stay.
        if planned.pairing == Paired::Unknown && planned.sources.is_empty() {
            let might_be_wanted = |key: &&Key| might_want(set, key, is_wipe || !returning.is_empty());
            let protected: BTreeSet<_> =
                planned.plan.protected_keys(rule, &set.slots).map(|(map, key, _)| (map, key)).collect();
            for key in removed.difference(&selecting.all).filter(might_be_wanted) {
                if !protected.contains(&(&key.0, &key.1)) {
                    put_back(key.clone(), false);
                }
            }
        }
        for (map, key, protection) in planned.plan.protected_keys(rule, &set.slots) {
            let key = (map.clone(), key.clone());
            let is_as_stored = match protection {
                _ if selecting.all.contains(&key) => false,
                Protection::Owned => false,
                Protection::OnHold | Protection::AsCreated => changed.contains(&key),
                Protection::Equal => removed.contains(&key) && !may_add,
            };
            if is_as_stored {
                put_back(key, false);
            }
        }
        let record = (Path::annotations().clone(), rule.id.record_key.clone());
        let mut protections = planned.plan.protected_keys(rule, &set.slots).map(|(.., protection)| protection);
        if changed.contains(&record) && protections.any(|protection| protection == Protection::AsCreated) {
            put_back(record, false);
        }
        defence.guarded.push(planned.plan.guarded(rule, &set.slots, stored, |map, key, protection| {
            let key = (map.clone(), key.clone());
            let is_selecting = selecting.all.contains(&key);
            match protection {
                Protection::Equal => removed.contains(&key) && *may_add && !is_selecting,
                _ => !is_selecting || !changed.contains(&key) || returns(&key),
            }
        }));
    }
    defence
}

/// A wildcard counts only against a wipe, or it would keep anyone from removing any label.
fn might_want(set: &TargetSet, (map, key): &Key, is_wipe: bool) -> bool {
    let mappings = set.slots.iter().filter(|slot| slot.path() == map).filter_map(|slot| slot.mapping.as_ref());
    mappings.map(|mapping| &mapping.footprint).any(|footprint| {
        let is_named = footprint.stored.include.iter().chain(&footprint.stored.keys).any(|named| *named == **key);
        (is_wipe || is_named) && footprint.keys.may_write(key)
    })
}

fn is_dropped_by_its_manifest(
    (map, key): &Key,
    stored: &Snapshot,
    sent: &Snapshot,
    field_manager: Option<&str>,
) -> bool {
    let claim = Claim::on_key(map, key);
    let is_declared = |object: &Snapshot| object.declared.binary_search(&claim).is_ok();
    let is_by_helm = field_manager == Some(HELM) && stored.managers.iter().any(|it| it.name == HELM && it.owns(&claim));
    is_by_helm || (is_declared(stored) && !is_declared(sent) && sent.annotations.get(LAST_APPLIED).is_some())
}

/// The keys that the update removes, and those that it removes or alters.
fn differences(stored: &Snapshot, sent: &Snapshot) -> (BTreeSet<Key>, BTreeSet<Key>) {
    let (mut removed, mut changed) = (BTreeSet::new(), BTreeSet::new());
    for (map, before, after) in
        [(Path::labels(), &stored.labels, &sent.labels), (Path::annotations(), &stored.annotations, &sent.annotations)]
    {
        for (key, _) in before.iter().filter(|(key, value)| after.get(key) != Some(value)) {
            changed.insert((map.clone(), key.clone()));
            if after.get(key).is_none() {
                removed.insert((map.clone(), key.clone()));
            }
        }
    }
    (removed, changed)
}

fn loses_guarded_key(
    Stake { rule, set, planned, .. }: &Stake,
    selecting: &SelectingKeys,
    removed: &BTreeSet<Key>,
) -> bool {
    let keys = planned.plan.protected_keys(rule, &set.slots).map(|(map, key, _)| (map.clone(), key.clone()));
    let has_record = planned.plan.decisions.iter().any(Decision::is_owned);
    let record = has_record.then(|| (Path::annotations().clone(), rule.id.record_key.clone()));
    keys.chain(record).any(|key| removed.contains(&key) && !selecting.all.contains(&key))
}
