//! The server works out `managedFields` before it calls a webhook. So the webhook enters its own changes there.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::document::Node;
use crate::object::{Path, Str};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct ManagedFields(Vec<Entry>);

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    manager: String,
    operation: String,
    api_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    fields_type: String,
    fields_v1: Node,
    #[serde(skip_serializing_if = "String::is_empty")]
    subresource: String,
}

impl Entry {
    /// An applier has one entry, whichever version it uses.
    fn is_by_same_writer(&self, other: &Self) -> bool {
        (&self.manager, &self.operation, &self.subresource) == (&other.manager, &other.operation, &other.subresource)
            && (self.operation == "Apply" || self.api_version == other.api_version)
    }

    fn has_same_fields(&self, other: &Self) -> bool {
        let fields = |entry: &Self| serde_json::to_value(&entry.fields_v1).ok();
        fields(self).is_some_and(|ours| Some(ours) == fields(other))
    }
}

fn claim_on(map: &Path, member: String) -> Vec<String> {
    map.keys().map(|key| format!("f:{key}")).chain([member]).collect()
}

fn claim_on_key(map: &Path, key: &str) -> Vec<String> {
    claim_on(map, format!("f:{key}"))
}

impl ManagedFields {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As an apply of these keys would. Returns whether that changes anything.
    pub fn claim(&mut self, manager: &str, api_version: &str, keys: &[(Path, Str)], now: Timestamp) -> bool {
        let known =
            self.0.iter().find(|it| it.manager == manager && it.operation == "Apply" && it.subresource.is_empty());
        if keys.iter().all(|(map, key)| known.is_some_and(|entry| entry.fields_v1.has(&claim_on_key(map, key)))) {
            return false;
        }
        let entry = self.entry_like(Entry {
            manager: manager.to_owned(),
            operation: "Apply".to_owned(),
            api_version: api_version.to_owned(),
            time: Some(format!("{now:.0}")),
            fields_type: "FieldsV1".to_owned(),
            ..Entry::default()
        });
        for (map, key) in keys {
            entry.fields_v1.at(&claim_on_key(map, key));
        }
        true
    }

    /// Leaves the key without a manager.
    pub fn disclaim(&mut self, map: &Path, key: &str) {
        let claim = claim_on_key(map, key);
        self.0.retain_mut(|entry| !entry.fields_v1.has(&claim) || entry.fields_v1.remove(&claim));
    }

    /// Gives the key the managers that it has in `stored`.
    pub fn restore(&mut self, stored: &Self, map: &Path, key: &str) {
        self.disclaim(map, key);
        let (on_key, on_map) = (claim_on_key(map, key), claim_on(map, ".".to_owned()));
        for earlier in stored.0.iter().filter(|entry| entry.fields_v1.has(&on_key)) {
            let entry = self.entry_like(Entry { fields_v1: Node::default(), ..earlier.clone() });
            entry.fields_v1.at(&on_key);
            if earlier.fields_v1.has(&on_map) {
                entry.fields_v1.at(&on_map);
            }
        }
    }

    fn entry_like(&mut self, new: Entry) -> &mut Entry {
        let known = self.0.iter().position(|entry| entry.is_by_same_writer(&new));
        let index = known.unwrap_or(self.0.len());
        if known.is_none() {
            self.0.push(new);
        }
        &mut self.0[index]
    }

    /// An entry that is as it was in `stored` gets its time back, and all are in the server's order. Then an update
    /// that was wholly undone is no change, and makes no revision.
    pub fn settle(&mut self, stored: &Self) {
        for entry in &mut self.0 {
            let Some(earlier) = stored.0.iter().find(|earlier| earlier.is_by_same_writer(entry)) else { continue };
            let is_untouched = entry.time == earlier.time && matches!(entry.fields_v1, Node::Text(_));
            if !is_untouched && entry.has_same_fields(earlier) {
                entry.clone_from(earlier);
            }
        }
        self.0.sort_by(|a, b| {
            let order = [a, b].map(|it| (&it.operation, &it.time, &it.manager, &it.api_version, &it.subresource));
            order[0].cmp(&order[1])
        });
    }
}
