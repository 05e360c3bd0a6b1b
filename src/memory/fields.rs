//! Who manages which field.
//!
//! A set of fields is a tree, as `managedFields` spells it. A node is in the set if it is empty or has the member `.`.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::Refusal;
use crate::{object::Path, rule::Kind};

/// The keys that lead to a field.
type Field = Vec<String>;

pub(super) struct Managers<'a> {
    entries: Vec<Value>,
    kind: &'a Kind,
    atomic: &'a BTreeSet<Path>,
    old: &'a Value,
}

#[derive(Default)]
struct Difference {
    /// Added or changed. A new map comes before its keys.
    set: Vec<Field>,
    removed: Vec<Field>,
}

impl<'a> Managers<'a> {
    /// A request may bring `managedFields` of its own, and `[{}]` clears them.
    pub fn new(kind: &'a Kind, atomic: &'a BTreeSet<Path>, old: &'a Value, new: &Value) -> Self {
        let entries = [new, old].into_iter().find_map(|object| object["metadata"]["managedFields"].as_array());
        let entries = entries.into_iter().flatten().filter(|entry| entry["fieldsV1"].is_object());
        Self { entries: entries.cloned().collect(), kind, atomic, old }
    }

    /// An object that has lost all its managers gets none again until someone applies it.
    pub fn update(&mut self, manager: &str, new: &Value) {
        if self.entries.is_empty() && !self.old.is_null() {
            return;
        }
        let difference = self.difference(self.old, new);
        self.take_away(&difference);
        let mut fields = self.take_entry(manager, "Update");
        difference.set.iter().for_each(|field| insert(&mut fields, field));
        self.add_entry(manager, "Update", fields);
    }

    /// `new` is the old object with `manifest` merged in.
    pub fn apply(&mut self, manager: &str, manifest: &Value, new: &mut Value, is_forced: bool) -> Result<(), Refusal> {
        if self.entries.is_empty() {
            let mut fields = json!({});
            self.difference(&Value::Null, self.old).set.iter().for_each(|field| insert(&mut fields, field));
            self.add_entry("before-first-apply", "Update", fields);
        }
        let mut fields = json!({});
        let applied = self.difference(&Value::Null, manifest).set;
        for (position, field) in applied.iter().enumerate() {
            if applied.get(position + 1).is_none_or(|next| !next.starts_with(field)) {
                insert(&mut fields, field);
            }
        }
        let earlier = self.take_entry(manager, "Apply");
        let kept: Vec<_> = self.entries.iter().map(|entry| &entry["fieldsV1"]).chain([&fields]).collect();
        let pruned = prune(new, &earlier, &kept, &[]);

        let difference = self.difference(self.old, new);
        let is_theirs = |field: &Field| self.entries.iter().any(|entry| contains(&entry["fieldsV1"], field));
        if !is_forced && difference.set.iter().any(is_theirs) {
            return Err(Refusal::Conflict);
        }
        self.take_away(&difference);
        self.add_entry(manager, "Apply", fields);
        pruned
    }

    pub fn into_entries(mut self) -> Value {
        self.entries.retain(|entry| entry["fieldsV1"] != json!({}));
        self.entries.sort_by_cached_key(|entry| {
            ["operation", "time", "manager"].map(|it| entry[it].as_str().map(str::to_owned))
        });
        self.entries.into()
    }

    fn take_entry(&mut self, manager: &str, operation: &str) -> Value {
        let is_it =
            |it: &Value| it["manager"] == manager && it["operation"] == operation && it["subresource"].is_null();
        let position = self.entries.iter().position(is_it);
        position.map_or(json!({}), |position| self.entries.remove(position)["fieldsV1"].take())
    }

    fn add_entry(&mut self, manager: &str, operation: &str, fields: Value) {
        let api_version = self.kind.api_version();
        let mut entry =
            json!({"manager": manager, "operation": operation, "apiVersion": api_version, "fieldsType": "FieldsV1"});
        entry["fieldsV1"] = fields;
        self.entries.push(entry);
    }

    fn take_away(&mut self, difference: &Difference) {
        for entry in &mut self.entries {
            difference.set.iter().for_each(|field| remove(&mut entry["fieldsV1"], field, false));
            difference.removed.iter().for_each(|field| remove(&mut entry["fieldsV1"], field, true));
        }
    }

    fn difference(&self, old: &Value, new: &Value) -> Difference {
        let mut difference = Difference::default();
        self.compare(old, new, &mut Field::new(), &mut difference);
        difference
    }

    fn compare(&self, old: &Value, new: &Value, at: &mut Field, difference: &mut Difference) {
        let is_tracked = match &at[..] {
            [first] => !matches!(&**first, "apiVersion" | "kind"),
            [first, second] if first == "metadata" => {
                matches!(&**second, "labels" | "annotations" | "finalizers" | "ownerReferences")
            }
            _ => true,
        };
        if !is_tracked || old == new {
            return;
        }
        if new.is_null() {
            return difference.removed.push(at.clone());
        }
        let members = new.as_object().filter(|_| !self.atomic.iter().any(|path| path.keys().eq(at.iter())));
        if members.is_none() || (!old.is_object() && !at.is_empty() && *at != ["metadata"]) {
            difference.set.push(at.clone());
        }
        let Some(members) = members else { return };
        let gone = old.as_object().into_iter().flat_map(Map::keys).filter(|key| !members.contains_key(*key));
        for key in members.keys().chain(gone) {
            at.push(key.clone());
            self.compare(&old[key], &new[key], at, difference);
            at.pop();
        }
    }
}

fn member(key: &str) -> String {
    ["f:", key].concat()
}

fn contains(fields: &Value, field: &[String]) -> bool {
    let node = field.iter().fold(fields, |node, key| &node[member(key)]);
    node.as_object().is_some_and(|node| node.is_empty() || node.contains_key("."))
}

fn insert(fields: &mut Value, field: &[String]) {
    let (Some(members), Some((key, rest))) = (fields.as_object_mut(), field.split_first()) else { return };
    let known = members.get(&member(key)).and_then(Value::as_object).map(Map::is_empty);
    let below = members.entry(member(key)).or_insert(json!({}));
    // It is in the set, and has children too.
    if known == Some(!rest.is_empty()) {
        below["."] = json!({});
    }
    insert(below, rest);
}

fn remove(fields: &mut Value, field: &[String], with_children: bool) {
    let (Some(members), Some((key, rest))) = (fields.as_object_mut(), field.split_first()) else { return };
    let Some(below) = members.get_mut(&member(key)).filter(|below| rest.is_empty() || **below != json!({})) else {
        return;
    };
    remove(below, rest, with_children);
    let Some(children) = below.as_object_mut() else { return };
    if rest.is_empty() {
        children.retain(|name, _| !with_children && name != ".");
    }
    if children.is_empty() {
        members.remove(&member(key));
    } else if children.keys().eq(["."]) {
        children.clear();
    }
}

/// Removes what the applier had, and no set in `kept` has any part of. A map goes with all that is in it.
fn prune(object: &mut Value, earlier: &Value, kept: &[&Value], at: &[&str]) -> Result<(), Refusal> {
    let Some(members) = object.as_object_mut().filter(|members| !members.is_empty()) else { return Ok(()) };
    for (name, below) in earlier.as_object().into_iter().flatten() {
        let Some(key) = name.strip_prefix("f:") else { continue };
        let kept: Vec<_> = kept.iter().filter_map(|fields| fields.get(name)).collect();
        let at = [at, &[key]].concat();
        match members.get_mut(key) {
            Some(value) if !kept.is_empty() || at == ["metadata"] => prune(value, below, &kept, &at)?,
            _ => drop(members.remove(key)),
        }
    }
    if members.is_empty() && at.first() != Some(&"metadata") { Err(Refusal::EmptiedMap) } else { Ok(()) }
}
