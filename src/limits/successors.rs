//! Tells a source that was created again without a key from one that came back with it, and has dropped it since.
//!
//! A record names the object that each key came from, and its successor costs no write. So what a successor has been
//! seen to give is kept here, and in the status. That holds for every target, seen or not, and whatever a crash
//! makes it forget only makes a removal wait for approval.

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::digests::{self, Digests, MAX_LISTED, shorten};
use crate::{
    api::{Checked, RuleObject},
    object::record,
    plan::Successor,
};

const SOURCE_BYTES: usize = 128;
const KEY_BYTES: usize = 8;

pub(super) struct Successors {
    /// By the digest of a uid, the keys that this process has seen or asked about.
    given: BTreeMap<u64, Digests>,
    count: usize,
    /// From the status. What no target has needed by the first complete view is dropped.
    stored: Digests,
    /// For keys that have no uid on record. None of them is from a source that one of this age has replaced: the
    /// rule did not exist yet, or release 0.1 was at work on it, and has removed such keys.
    sources_until: Option<Time>,
    is_changed: bool,
}

impl Successors {
    pub fn read(object: &RuleObject) -> Self {
        let status = &object.status;
        let reported_at = status.ready().map(|ready| ready.last_transition_time.clone());
        let created_at = || object.metadata.creation_timestamp.as_ref()?.parse().ok().map(Time);
        Self {
            given: BTreeMap::new(),
            count: 0,
            stored: digests::read(status.checked.as_ref().and_then(|it| it.source_keys.as_ref())),
            sources_until: match &status.checked {
                Some(checked) => checked.sources_until.clone(),
                None => reported_at.or_else(created_at),
            },
            is_changed: false,
        }
    }

    pub fn store(&self, checked: &mut Checked) {
        let given = self.given.values().flatten().take(MAX_LISTED);
        checked.source_keys = digests::store(&given.chain(&self.stored).copied().collect(), MAX_LISTED);
        checked.sources_until.clone_from(&self.sources_until);
    }

    pub fn bytes(&self) -> usize {
        self.given.len() * SOURCE_BYTES + (self.count + self.stored.len()) * KEY_BYTES
    }

    /// Whether there is anything new to store since the last call.
    pub fn take_is_changed(&mut self) -> bool {
        std::mem::take(&mut self.is_changed)
    }

    fn is_cleared_by_age(&self, successor: &Successor) -> bool {
        let created = Timestamp::from_second(successor.created.into()).ok();
        !successor.is_certain && created.zip(self.sources_until.as_ref()).is_some_and(|(it, until)| it <= until.0)
    }

    /// It gives its key now.
    pub fn see_giving(&mut self, successor: &Successor) {
        if self.is_cleared_by_age(successor) {
            return;
        }
        if self.given.entry(successor.uid).or_default().insert(shorten(successor.key)) {
            self.count += 1;
            self.is_changed = true;
        }
    }

    /// For one that lacks its key now.
    pub fn has_given(&mut self, successor: &Successor) -> bool {
        let key = shorten(successor.key);
        if self.stored.contains(&key) {
            self.see_giving(successor);
        }
        self.is_cleared_by_age(successor) || self.given.get(&successor.uid).is_some_and(|keys| keys.contains(&key))
    }

    pub fn forget(&mut self, uid: &str) {
        if let Some(keys) = self.given.remove(&record::digest(uid)) {
            self.count -= keys.len();
            self.is_changed = true;
        }
    }

    /// Every target has been planned with all that is known of the sources.
    pub fn seen_through(&mut self) {
        self.is_changed |= !std::mem::take(&mut self.stored).is_empty();
    }
}
