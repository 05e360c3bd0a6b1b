//! The maps and lists that a rule writes on one kind.

use super::Constraints;
use crate::{
    api::ConflictPolicy,
    object::{Claim, Path},
    rule::{Choice, Destination, Footprint, Layout, Mapping, Rule},
};

/// What a kind's schema says of a destination.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSchema {
    /// Why entries cannot be written there.
    pub misfit: Option<String>,
    /// What the schema requires of a list's elements, and the format does not write.
    pub lacking: Option<String>,
    /// The field, or something around it, that has one manager as a whole.
    pub atomic: Option<Path>,
    /// Whether applying some of its entries leaves the others alone.
    pub is_granular_map: bool,
    pub constraints: Constraints,
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub destination: Destination,
    pub mapping: Option<Mapping>,
    /// What earlier versions of the rule wrote here.
    history: Vec<Footprint>,
    pub schema: FieldSchema,
}

impl Slot {
    /// The labels, the annotations, then each field that the rule writes or once wrote.
    pub fn all(
        mappings: &[Mapping],
        history: &[Footprint],
        schema_of: impl Fn(&Destination) -> FieldSchema,
    ) -> Vec<Self> {
        let metadata = [Path::labels(), Path::annotations()].map(Destination::metadata);
        let footprints = mappings.iter().map(|mapping| &mapping.footprint).chain(history.iter().rev());
        let mut slots: Vec<Self> = Vec::with_capacity(metadata.len());
        for destination in metadata.iter().chain(footprints.map(|footprint| &footprint.destination)) {
            let schema = if destination.is_metadata() {
                FieldSchema { is_granular_map: true, ..FieldSchema::default() }
            } else {
                schema_of(destination)
            };
            let here = |footprint: &Footprint| footprint.destination.path == destination.path;
            match slots.iter_mut().find(|slot| slot.destination.path == destination.path) {
                None => slots.push(Self {
                    destination: destination.clone(),
                    mapping: mappings.iter().find(|mapping| here(&mapping.footprint)).cloned(),
                    history: history.iter().filter(|footprint| here(footprint)).cloned().collect(),
                    schema,
                }),
                // An edit to a wrong format must not hide the entries that were written in the right one.
                Some(slot) if slot.schema.misfit.is_some() && schema.misfit.is_none() => {
                    slot.destination = destination.clone();
                    slot.schema = FieldSchema { misfit: slot.schema.misfit.take(), ..schema };
                }
                // A field that the rule has dropped is cleaned up under the strictest terms that it ever had.
                Some(slot) if slot.mapping.is_none() => slot.destination.needs_approval |= destination.needs_approval,
                Some(_) => {}
            }
        }
        slots
    }

    pub fn path(&self) -> &Path {
        &self.destination.path
    }

    /// Whether the rule owns its keys here without a field manager, so that anyone can set another value.
    pub(super) fn is_unmanaged_by(&self, rule: &Rule) -> bool {
        rule.conflict_policy == ConflictPolicy::TargetWins && self.destination.is_metadata()
    }

    pub(super) fn writes_now(&self, key: &str) -> bool {
        self.mapping.as_ref().is_some_and(|mapping| mapping.footprint.keys.may_write(key))
    }

    pub(super) fn has_default(&self, key: &str) -> bool {
        self.mapping.as_ref().is_some_and(|mapping| mapping.defaults.contains_key(key))
    }

    /// Whether `remove` lists the key.
    pub fn retires(&self, key: &str) -> bool {
        self.mapping.as_ref().is_some_and(|mapping| mapping.retired.contains(key))
    }

    /// Whether the key has its value from the request that created the target.
    pub fn is_of_request(&self, key: &str) -> bool {
        self.mapping.as_ref().is_some_and(|mapping| mapping.keys_of_request().any(|it| **it == *key))
    }

    /// Whether the record has the key's value. Nothing else could bring back that of a request, or tell which of a key's
    /// taints is the rule's.
    pub(super) fn records_value(&self, key: &str) -> bool {
        self.destination.layout == Layout::TaintList || self.is_of_request(key)
    }

    pub fn ever_wrote(&self, key: &str) -> bool {
        self.writes_now(key) || self.history.iter().any(|footprint| footprint.keys.may_write(key))
    }

    /// Whether an earlier version of the rule spelled out this system key of the source. Its copy then goes as usual.
    pub(super) fn once_asked_for(&self, key: &str) -> bool {
        self.history.iter().any(|footprint| matches!(footprint.keys.choose(key), Choice::Copy(_)))
    }

    /// The claim that a manager of this entry has, in a map or an atomic field.
    pub(super) fn claim(&self, key: &str) -> Claim {
        match self.schema.atomic.as_ref().and_then(Path::split_key) {
            Some((parent, field)) => Claim::on_key(&parent, field),
            None => Claim::on_key(self.path(), key),
        }
    }

    pub(super) fn has_item_claims(&self) -> bool {
        self.destination.layout != Layout::Map && self.schema.atomic.is_none()
    }
}
