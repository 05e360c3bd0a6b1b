//! The live rules of every shard. Shards cannot talk to each other, so each rule decides from these and the target.

use std::{collections::BTreeMap, sync::Arc};

use super::Located;
use crate::{
    api::RuleObject,
    object::{GroupKind, Path, Str},
    rule::{Footprint, Installation, Rule},
};

/// By id.
pub type Rivals = BTreeMap<Str, Rival>;

/// What a rival would do with a key if no other rule had it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Intent {
    /// It runs in another shard, or cannot read its objects.
    #[default]
    Unknown,
    /// It is listing its objects, or has yet to take in an edit.
    Loading,
    /// The operator's own cluster has failed one of its lists, which is soon tried again.
    Retrying,
    Nothing,
    /// It wants the key, but leaves it to a writer that is no rule, such as one who has edited the owner's value.
    Defer,
    Write(Str),
}

#[derive(Clone, Debug)]
pub struct Rival {
    pub rule: Arc<Rule>,
    /// What its inventory says that it writes or once wrote.
    pub history: Vec<Footprint>,
    /// The kinds that it targets or once did.
    kinds: Vec<GroupKind>,
    pub is_deleted: bool,
    /// Its status says that nothing is wrong.
    pub is_ready: bool,
}

impl Rival {
    pub fn new(object: &RuleObject, rule: Arc<Rule>, installation: &Installation) -> Self {
        let entries =
            || object.status.inventory.iter().chain(object.status.fleet_inventory.iter().flat_map(|it| &it.entries));
        let writes = entries().flat_map(|entry| &entry.writes);
        let current = |stored| rule.mappings.iter().any(|mapping| mapping.footprint.stored == stored);
        let earlier = writes.filter(|stored| !current((*stored).clone()));
        let listed = entries().map(|entry| GroupKind::new(&entry.api_version, &entry.kind));
        Self {
            kinds: rule.targets.iter().map(|scope| scope.location.kind.name.clone()).chain(listed).collect(),
            history: earlier
                .filter_map(|stored| Footprint::new(stored.clone(), &installation.system_keys).ok())
                .collect(),
            is_deleted: object.is_deleted(),
            is_ready: object.reported_reason().is_some() && object.status.ready().is_some_and(|c| c.status == "True"),
            rule,
        }
    }

    /// Whether a claim in its name is believable. Anyone who can edit the target can make one.
    pub(super) fn may_own(&self, target: Located, path: &Path, key: &str) -> bool {
        let footprints = self.rule.mappings.iter().map(|mapping| &mapping.footprint).chain(&self.history);
        self.rule.tenant.as_ref().is_none_or(|tenant| target.object.key.is_in(Some(&tenant.namespace)))
            && self.kinds.contains(target.kind)
            && writes(footprints, path, key)
    }

    /// Whether it might write the key if it were free. Only its own shard knows its sources.
    pub(super) fn may_want(&self, target: Located, path: &Path, key: &str) -> bool {
        self.is_active()
            && self.may_select(target)
            && writes(self.rule.mappings.iter().map(|mapping| &mapping.footprint), path, key)
    }

    /// Whether it is sure to want nothing on the target any more. An invalid rule has no targets, and keeps its keys.
    pub(super) fn has_left(&self, target: Located) -> bool {
        self.is_deleted || (self.is_active() && !self.may_select(target))
    }

    pub(super) fn may_select(&self, target: Located) -> bool {
        self.rule.targets.iter().any(|scope| scope.location.kind.name == *target.kind && scope.selects(target.object))
    }

    pub(super) fn is_active(&self) -> bool {
        !self.is_deleted && self.writes_at_all()
    }

    pub(super) fn writes_at_all(&self) -> bool {
        !(self.rule.suspend || self.rule.dry_run || self.rule.targets.is_empty())
    }

    /// Whether its status shows that it is waiting for no key.
    pub(super) fn is_content(&self) -> bool {
        self.is_ready && !self.rule.yields()
    }
}

fn writes<'a>(mut footprints: impl Iterator<Item = &'a Footprint>, path: &Path, key: &str) -> bool {
    footprints.any(|footprint| footprint.destination.path == *path && footprint.keys.may_write(key))
}
