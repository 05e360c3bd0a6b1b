//! An object that is about to be stored, with what has been added to it so far.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{document, managed_fields::ManagedFields};
use crate::{
    cluster::WithMetadata,
    object::{Path, Snapshot, Str, record},
    plan::Amendment,
    rule::syntax::MAX_ANNOTATION_BYTES,
};

pub struct Draft<'a> {
    sent: &'a RawValue,
    /// A merge patch.
    patch: Value,
    managers: ManagedFields,
    stored_managers: ManagedFields,
    /// Otherwise the server tracks no fields of the object, and a first entry would make every other key look orphaned.
    is_tracked: bool,
    /// By how many bytes the annotations may still grow.
    pub annotation_room: usize,
}

pub struct Changes {
    /// A merge patch.
    pub patch: Value,
    /// In place of those that the request has.
    pub managers: Option<ManagedFields>,
}

fn managers_of(object: &RawValue) -> serde_json::Result<ManagedFields> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        managed_fields: Option<ManagedFields>,
    }
    Ok(serde_json::from_str::<WithMetadata<Metadata>>(object.get())?.metadata.managed_fields.unwrap_or_default())
}

impl<'a> Draft<'a> {
    /// `annotation_bytes` are those of `sent`.
    pub fn new(sent: &'a RawValue, stored: Option<&RawValue>, annotation_bytes: usize) -> serde_json::Result<Self> {
        let (managers, stored_managers) = (managers_of(sent)?, stored.map(managers_of).transpose()?);
        Ok(Self {
            sent,
            patch: json!({}),
            is_tracked: !managers.is_empty() || stored_managers.as_ref().is_none_or(|stored| !stored.is_empty()),
            managers,
            stored_managers: stored_managers.unwrap_or_default(),
            annotation_room: MAX_ANNOTATION_BYTES.saturating_sub(annotation_bytes),
        })
    }

    /// Gives a label or an annotation the value and the managers that it has on `stored`. Returns whether it could.
    pub fn put_back(&mut self, stored: &Snapshot, map: &Path, key: &Str) -> bool {
        let record = stored.record(key).filter(|_| key.starts_with(record::PREFIX)).map(Str::from);
        let Some(value) = record.as_ref().or(stored.metadata_map(map).and_then(|entries| entries.get(key))) else {
            return false;
        };
        if map == Path::annotations() {
            let Some(room) = self.annotation_room.checked_sub(key.len() + value.len()) else { return false };
            self.annotation_room = room;
        }
        self.patch["metadata"][map.keys().next_back().unwrap_or_default()][key.as_str()] = json!(value);
        self.managers.restore(&self.stored_managers, map, key);
        true
    }

    /// Takes a label or an annotation off `sent`. Returns whether that has it.
    pub fn remove(&mut self, sent: &Snapshot, map: &Path, key: &str) -> bool {
        let Some(value) = sent.metadata_map(map).and_then(|entries| entries.get(key)) else { return false };
        if map == Path::annotations() {
            self.annotation_room += key.len() + value.len();
        }
        self.patch["metadata"][map.keys().next_back().unwrap_or_default()][key] = Value::Null;
        self.managers.disclaim(map, key);
        true
    }

    /// Takes the key from whoever has set another value.
    pub fn disclaim(&mut self, map: &Path, key: &str) {
        self.managers.disclaim(map, key);
    }

    /// Returns whether that changes anything.
    pub fn amend(&mut self, amendment: &Amendment, manager: &str, api_version: &str, now: Timestamp) -> bool {
        json_patch::merge(&mut self.patch, &amendment.patch);
        self.annotation_room = self.annotation_room.saturating_sub(amendment.annotation_growth);
        let has_new_claims = self.managers.claim(manager, api_version, &amendment.claimed, now);
        has_new_claims || !amendment.entries.is_empty()
    }

    pub fn text(&self) -> serde_json::Result<String> {
        let mut object = document::Node::Text(self.sent.to_owned());
        object.merge(&self.patch);
        if self.is_tracked {
            *object.at(&["metadata", "managedFields"]) = serde_json::value::to_raw_value(&self.managers)?.into();
        }
        serde_json::to_string(&object)
    }

    /// Claims alone are no reason to touch a request.
    pub fn into_changes(mut self) -> Option<Changes> {
        if self.patch == json!({}) {
            return None;
        }
        self.managers.settle(&self.stored_managers);
        Some(Changes { patch: self.patch, managers: self.is_tracked.then_some(self.managers) })
    }
}
