//! The entries of one slot on one object.

use std::{collections::BTreeMap, sync::OnceLock};

use serde_json::{Value, json};

use super::Slot;
use crate::{
    api::WhenEmpty,
    object::{Claim, Entries, Manager, Snapshot, Str, json},
    rule::{Destination, Layout, Selector, syntax::split_taint},
};

#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    pub entries: Entries,
    /// Keys that a list has more than once. Nothing says which of those would be ours. Sorted.
    repeated: Vec<(Str, Str)>,
    /// The field is there, with another type.
    pub is_wrong_type: bool,
    items: Vec<Value>,
    members: usize,
    /// A key may have a taint for each effect. Only the one with this effect is its entry, and the others are left alone.
    effects: BTreeMap<Str, Str>,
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

impl Contents {
    fn entry_of(&self, layout: &Layout, item: &Value) -> Option<(Str, Str)> {
        match layout {
            Layout::KeyValueList { key_field, value_field } => {
                Some((item[key_field].as_str()?.into(), text_of(&item[value_field])))
            }
            Layout::TaintList => {
                let (key, effect) = self.effects.get_key_value(item["key"].as_str()?)?;
                (item["effect"] == **effect)
                    .then(|| (key.clone(), format!("{}:{effect}", text_of(&item["value"])).into()))
            }
            _ => item.as_str()?.split_once('=').map(|(key, value)| (key.into(), value.into())),
        }
    }

    /// In a list of taints, takes for each of these keys the one that has the effect of this value.
    pub fn choose_taints<'a>(&mut self, slot: &Slot, taints: impl Iterator<Item = (&'a Str, &'a Str)>) {
        if slot.destination.layout == Layout::TaintList {
            self.effects.extend(taints.map(|(key, value)| (key.clone(), split_taint(value).1.into())));
            self.item_claims.take();
            self.read_items(&Layout::TaintList);
        }
    }

    /// Whether the value is that of another taint than the key's chosen one.
    pub fn is_other_taint(&self, key: &str, value: &str) -> bool {
        self.effects.get(key).is_some_and(|effect| **effect != *split_taint(value).1)
    }

    pub fn has_taint(&self, key: &str, value: &str) -> bool {
        self.items.iter().any(|item| item["key"] == key && item["effect"] == split_taint(value).1)
    }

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
        let mut contents = Self { items, ..Self::default() };
        contents.read_items(layout);
        Some(contents)
    }

    fn read_items(&mut self, layout: &Layout) {
        let all: Vec<_> = self.items.iter().filter_map(|item| self.entry_of(layout, item)).collect();
        let mut sorted = all.clone();
        sorted.sort();
        self.repeated = sorted.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() > 1).flatten().cloned().collect();
        self.entries = all.into_iter().collect();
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
        let claims = self.item_claims.get_or_init(|| self.item_claims(slot, target));
        let from_key = claims.iter().skip(claims.partition_point(|(claimed, _)| claimed < key));
        from_key.take_while(|(claimed, _)| claimed == key).filter_map(|(_, at)| target.managers.get(*at)).collect()
    }

    /// The key of each item that a manager claims, with that manager's position. Sorted.
    fn item_claims(&self, slot: &Slot, target: &Snapshot) -> Vec<(Str, usize)> {
        // The claim on an item is `k:` or `v:` and some JSON, which the server may spell in any way.
        let key_of = |claim: &Claim| {
            let item = serde_json::from_str(claim.member.get(2..)?).ok()?;
            self.entry_of(&slot.destination.layout, &item).map(|(key, _)| key)
        };
        let mut claims = Vec::new();
        for (position, manager) in target.managers.iter().enumerate() {
            let here = manager.claims.iter().filter(|claim| claim.parent == *slot.path().text());
            claims.extend(here.filter_map(key_of).map(|key| (key, position)));
        }
        claims.sort();
        claims.dedup();
        claims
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
                Layout::TaintList => {
                    // The server stores no empty value.
                    let (value, effect) = split_taint(value);
                    json_patch::merge(
                        &mut item,
                        &json!({"key": key, "value": Some(value).filter(|it| !it.is_empty()), "effect": effect}),
                    );
                }
                _ => item = json!(format!("{key}={value}")),
            }
            item
        };
        let mut left: BTreeMap<_, _> = changes.iter().copied().collect();
        let mut items = Vec::with_capacity(self.items.len());
        for item in &self.items {
            match self.entry_of(layout, item).and_then(|(key, _)| left.remove_entry(&key)) {
                Some((key, value)) => items.extend(value.map(|value| changed(item.clone(), key, value))),
                None => items.push(item.clone()),
            }
        }
        items.extend(left.into_iter().filter_map(|(key, value)| Some(changed(json!({}), key, value?))));
        items
    }
}
