//! A hold, and what it covers. An approval is a hold that has been released, and lasts until its losses are done.

use std::collections::{BTreeSet, HashMap};

use super::digests::{self, Digests, MAX_LISTED, Pairs, Targets, digest};
use crate::{
    api::{Action, HeldKey, Hold, HoldDigests, LossCause},
    object::record,
    plan::Loss,
    rule::{ByLoss, Limits, LossKind},
};

/// Losses that wait, or would, summed up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Held {
    pub targets: ByLoss<i64>,
    pub causes: Vec<LossCause>,
    /// Whether each kind waits for its own limit, rather than with the other.
    pub passed: ByLoss<bool>,
}

impl Held {
    pub fn of(hold: &Hold) -> Self {
        Self {
            targets: ByLoss { removals: hold.removals, changes: hold.changes },
            causes: hold.causes.clone(),
            passed: ByLoss { removals: hold.allowed_removals.is_some(), changes: hold.allowed_changes.is_some() },
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    pub(super) targets: ByLoss<Targets>,
    keys: Digests,
    values: Digests,
    /// The subjects of each target that has only some of them. Most have all.
    pairs: Pairs,
    salt: String,
}

impl Coverage {
    pub fn of(hold: &Hold) -> Self {
        let Some(stored) = &hold.digests else {
            let values = hold.value_digests.iter().flatten().filter_map(|text| u32::from_str_radix(text, 16).ok());
            return Self {
                targets: ByLoss {
                    removals: Targets::read(hold.removals, None),
                    changes: Targets::read(hold.changes, None),
                },
                keys: hold.keys.iter().map(|it| key_digest(it.action, &it.path, &it.key)).collect(),
                values: values.collect(),
                pairs: Pairs::new(),
                salt: hold.id.clone(),
            };
        };
        Self {
            targets: ByLoss {
                removals: Targets::read(hold.removals, stored.removals.as_ref()),
                changes: Targets::read(hold.changes, stored.changes.as_ref()),
            },
            keys: digests::read(stored.keys.as_ref()),
            values: digests::read(stored.values.as_ref()),
            pairs: digests::read_pairs(stored.pairs.as_ref()),
            salt: stored.salt.clone().unwrap_or_default(),
        }
    }

    /// It has only three bytes, so that it confirms little to someone who guesses at a value.
    fn value_digest(&self, key: &str, value: &str) -> u32 {
        digest(&format!("{} {key}={value}", self.salt)) >> 8
    }

    fn subject(&self, loss: &Loss) -> Subject {
        let value = loss.value.as_ref().map(|value| self.value_digest(&loss.key, value));
        Subject { key: key_digest(loss.kind.action(), &loss.path, &loss.key), value }
    }

    fn has_subject(&self, subject: Subject) -> bool {
        self.keys.contains(&subject.key) && subject.value.is_none_or(|value| self.values.contains(&value))
    }

    pub(super) fn has_key_and_value(&self, loss: &Loss) -> bool {
        self.has_subject(self.subject(loss))
    }

    pub(super) fn has(&self, target: u32, loss: &Loss) -> bool {
        if !self.targets[loss.kind].listed.contains(&target) {
            return false;
        }
        let subject = self.subject(loss);
        self.has_subject(subject) && self.pairs.get(&target).is_none_or(|subjects| subjects.contains(&subject.digest()))
    }

    /// Whether the loss is one of the hold's, as far as its status says.
    pub fn may_have(&self, uid: &str, loss: &Loss) -> bool {
        self.may_have_digest(digest(uid), loss)
    }

    pub(super) fn may_have_digest(&self, target: u32, loss: &Loss) -> bool {
        self.has(target, loss) || (self.targets[loss.kind].unlisted > 0 && self.has_key_and_value(loss))
    }

    /// Whether it has no target that the other lacks.
    pub fn is_within(&self, other: &Self) -> bool {
        LossKind::ALL.into_iter().all(|kind| {
            let (own, other) = (&self.targets[kind], &other.targets[kind]);
            own.count() <= other.count() && (other.unlisted > 0 || own.listed.is_subset(&other.listed))
        })
    }

    pub(super) fn lists(&self, target: u32) -> bool {
        LossKind::ALL.into_iter().any(|kind| self.targets[kind].listed.contains(&target))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.targets == ByLoss::default()
    }
}

/// The digests of a key, and of its new value.
#[derive(Clone, Copy)]
struct Subject {
    key: u32,
    value: Option<u32>,
}

impl Subject {
    fn digest(self) -> u32 {
        self.key ^ self.value.unwrap_or_default()
    }
}

fn key_digest(action: Action, path: &str, key: &str) -> u32 {
    digest(&format!("{action:?} {path} {key:.512}"))
}

pub(super) struct OpenHold {
    /// Without what `coverage` has.
    pub status: Hold,
    pub coverage: Coverage,
}

impl OpenHold {
    pub fn read(stored: &Hold) -> Self {
        Self { coverage: Coverage::of(stored), status: Hold { digests: None, value_digests: None, ..stored.clone() } }
    }

    pub fn new(id: String, generation: i64) -> Self {
        let coverage = Coverage { salt: id.clone(), ..Coverage::default() };
        Self { status: Hold { id, generation, ..Hold::default() }, coverage }
    }

    pub fn store(&self) -> Hold {
        let Coverage { targets, keys, values, pairs, salt } = &self.coverage;
        let digests = HoldDigests {
            removals: digests::store(&targets.removals.listed, MAX_LISTED),
            changes: digests::store(&targets.changes.listed, MAX_LISTED),
            keys: digests::store(keys, MAX_LISTED),
            values: digests::store(values, MAX_LISTED),
            pairs: digests::store_pairs(pairs),
            salt: Some(salt.clone()),
        };
        let (removals, changes) = (targets.removals.count(), targets.changes.count());
        Hold { removals, changes, digests: Some(digests), ..self.status.clone() }
    }

    pub fn count(&self) -> i64 {
        self.coverage.targets.removals.count() + self.coverage.targets.changes.count()
    }

    /// What was left of each limit that holds it.
    pub fn left(&self) -> ByLoss<Option<i64>> {
        ByLoss { removals: self.status.allowed_removals, changes: self.status.allowed_changes }
    }

    pub fn is_under(&self, limits: Limits) -> bool {
        self.status.limits.as_ref() == Some(&text_of(limits))
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.status.limits = Some(text_of(limits));
    }

    /// Says that these are its losses, each with its target, or with `has_others` those that can be seen. Returns
    /// whether one has a key or a value that the hold did not have.
    pub fn describe<'a>(&mut self, losses: impl Iterator<Item = (u32, &'a Loss)>, has_others: bool) -> bool {
        let (mut subjects, mut pairs, mut causes) = (HashMap::new(), Pairs::new(), BTreeSet::new());
        for (target, loss) in losses {
            let subject = subjects.entry(loss.subject()).or_insert_with(|| self.coverage.subject(loss));
            pairs.entry(target).or_default().insert(subject.digest());
            causes.insert(loss.cause);
        }
        let (mut shown, mut keys, mut values) = (BTreeSet::new(), Digests::new(), Digests::new());
        for ((kind, path, key, _), subject) in &subjects {
            shown.insert(HeldKey { action: kind.action(), path: path.to_string(), key: format!("{key:.512}") });
            keys.insert(subject.key);
            values.extend(subject.value);
        }
        // The status may have room for only some of the keys.
        let keys_digest = format!("{:016x}", record::digest(&serde_json::to_string(&shown).unwrap_or_default()));
        let knows_keys = keys.is_subset(&self.coverage.keys) || keys_digest == self.status.keys_digest;
        let has_news = !(knows_keys && values.is_subset(&self.coverage.values));
        if has_others {
            shown.extend(self.status.keys.drain(..));
            causes.extend(self.status.causes.drain(..));
            keys.append(&mut self.coverage.keys);
            values.append(&mut self.coverage.values);
            self.coverage.pairs.append(&mut pairs);
        } else {
            pairs.retain(|_, of_target| of_target.len() < subjects.len());
            self.coverage.pairs = pairs;
            self.status.keys_digest = keys_digest;
        }
        (self.coverage.keys, self.coverage.values) = (keys, values);
        self.status.keys = shown.into_iter().take(Hold::MAX_KEYS).collect();
        self.status.causes = causes.into_iter().collect();
        has_news
    }
}

fn text_of(limits: Limits) -> String {
    format!("removals: {}, changes: {}", limits.removals, limits.changes)
}
