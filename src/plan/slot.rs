//! The maps and lists that a rule writes on one kind, and their entries on one object.

use std::{collections::BTreeMap, sync::OnceLock};

use serde_json::{Value, json};

use super::Constraints;
use crate::{
    api::{ConflictPolicy, WhenEmpty},
    object::{Claim, Entries, Manager, Path, Snapshot, Str, json},
    rule::{Choice, Destination, Footprint, Layout, Mapping, Rule, Selector},
};

/// What a kind's schema says of a destination.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSchema {
    /// Why entries cannot be written there.
    pub misfit: Option<String>,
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
        let mut slots: Vec<Self> = Vec::new();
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

    fn has_item_claims(&self) -> bool {
        self.destination.layout != Layout::Map && self.schema.atomic.is_none()
    }

    /// The key of each item that a manager claims, with that manager's position. Sorted.
    fn item_claims(&self, target: &Snapshot) -> Vec<(Str, usize)> {
        // The claim on an item is `k:` or `v:` and some JSON, which the server may spell in any way.
        let key_of = |claim: &Claim| {
            let item = serde_json::from_str(claim.member.get(2..)?).ok()?;
            entry_of(&self.destination.layout, &item).map(|(key, _)| key)
        };
        let mut claims = Vec::new();
        for (position, manager) in target.managers.iter().enumerate() {
            let here = manager.claims.iter().filter(|claim| claim.parent == *self.path().text());
            claims.extend(here.filter_map(key_of).map(|key| (key, position)));
        }
        claims.sort();
        claims.dedup();
        claims
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    pub entries: Entries,
    /// Keys that a list has more than once. Nothing says which of those would be ours. Sorted.
    repeated: Vec<(Str, Str)>,
    /// The field is there, with another type.
    pub is_wrong_type: bool,
    items: Vec<Value>,
    members: usize,
    item_claims: OnceLock<Vec<(Str, usize)>>,
    selector: OnceLock<Option<Selector>>,
}

fn text_of(value: &Value) -> Str {
    match value {
        Value::String(text) => text.as_str().into(),
        Value::Null => Str::default(),
        other => other.to_string().into(),
    }
}

fn entry_of(layout: &Layout, item: &Value) -> Option<(Str, Str)> {
    match layout {
        Layout::KeyValueList { key_field, value_field } => {
            Some((item[key_field].as_str()?.into(), text_of(&item[value_field])))
        }
        _ => item.as_str()?.split_once('=').map(|(key, value)| (key.into(), value.into())),
    }
}

impl Contents {
    pub fn read(slot: &Slot, target: &Snapshot) -> Self {
        if let Some(entries) = target.metadata_map(slot.path()) {
            return Self { entries: entries.clone(), ..Self::default() };
        }
        let Some(text) = target.json(slot.path()) else { return Self::default() };
        let layout = &slot.destination.layout;
        let read = if *layout == Layout::Map { Self::of_map(text) } else { Self::of_list(text, layout) };
        read.unwrap_or(Self { is_wrong_type: true, ..Self::default() })
    }

    fn of_map(text: &str) -> Option<Self> {
        let members = json::members(text)?;
        let entries = members.iter().filter_map(|(key, value)| {
            let value = json::scalar(value.get()).unwrap_or_else(|_| Some(value.get().into()))?;
            Some((key.as_str().into(), value))
        });
        Some(Self { entries: entries.collect(), members: members.len(), ..Self::default() })
    }

    fn of_list(text: &str, layout: &Layout) -> Option<Self> {
        let items: Vec<Value> = serde_json::from_str(text).ok()?;
        if !items.iter().all(|item| if *layout == Layout::StringList { item.is_string() } else { item.is_object() }) {
            return None;
        }
        let all: Vec<_> = items.iter().filter_map(|item| entry_of(layout, item)).collect();
        let mut sorted = all.clone();
        sorted.sort();
        let repeated = sorted.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() > 1).flatten().cloned().collect();
        Some(Self { entries: all.into_iter().collect(), repeated, items, ..Self::default() })
    }

    pub fn is_repeated(&self, key: &str) -> bool {
        self.repeated.binary_search_by(|(repeated, _)| (**repeated).cmp(key)).is_ok()
    }

    /// Whether the key is repeated, once with this value.
    pub fn repeats(&self, key: &Str, value: &Str) -> bool {
        self.repeated.binary_search_by(|(name, text)| (name, text).cmp(&(key, value))).is_ok()
    }

    /// The managers of an entry. `slot` and `target` are those that were read.
    pub fn owners<'a>(&self, slot: &Slot, target: &'a Snapshot, key: &Str) -> Vec<&'a Manager> {
        if !slot.has_item_claims() {
            let claim = slot.claim(key);
            return target.managers.iter().filter(|manager| manager.owns(&claim)).collect();
        }
        let claims = self.item_claims.get_or_init(|| slot.item_claims(target));
        let from_key = claims.iter().skip(claims.partition_point(|(claimed, _)| claimed < key));
        from_key.take_while(|(claimed, _)| claimed == key).filter_map(|(_, at)| target.managers.get(*at)).collect()
    }

    /// The selector that a pod template's labels must keep matching.
    pub fn workload_selector(&self, slot: &Slot, target: &Snapshot) -> Option<&Selector> {
        let path = slot.destination.workload_selector.as_ref()?;
        self.selector.get_or_init(|| Selector::of_workload(target.json(path)?)).as_ref()
    }

    /// The field's value in a merge patch that makes `changes`, where no value is a removal. In a list, the other
    /// items keep their place and their other fields.
    pub fn patch(&self, destination: &Destination, changes: &[(&Str, Option<&Str>)]) -> Value {
        let (patch, is_empty) = if destination.layout == Layout::Map {
            let is_empty = changes.iter().all(|(_, value)| value.is_none()) && changes.len() >= self.members;
            (changes.iter().map(|(key, value)| (key.to_string(), json!(value))).collect(), is_empty)
        } else {
            let items = self.changed_items(&destination.layout, changes);
            let is_empty = items.is_empty();
            (Value::Array(items), is_empty)
        };
        if is_empty && destination.when_empty == WhenEmpty::Omit { Value::Null } else { patch }
    }

    fn changed_items(&self, layout: &Layout, changes: &[(&Str, Option<&Str>)]) -> Vec<Value> {
        let changed = |mut item: Value, key: &Str, value: &Str| {
            match layout {
                Layout::KeyValueList { key_field, value_field } => {
                    (item[key_field], item[value_field]) = (json!(key), json!(value));
                }
                _ => item = json!(format!("{key}={value}")),
            }
            item
        };
        let mut left: BTreeMap<_, _> = changes.iter().copied().collect();
        let mut items = Vec::with_capacity(self.items.len());
        for item in &self.items {
            match entry_of(layout, item).and_then(|(key, _)| left.remove_entry(&key)) {
                Some((key, value)) => items.extend(value.map(|value| changed(item.clone(), key, value))),
                None => items.push(item.clone()),
            }
        }
        items.extend(left.into_iter().filter_map(|(key, value)| Some(changed(json!({}), key, value?))));
        items
    }
}
