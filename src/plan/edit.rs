//! What one write of a rule changes on a target, and what the rule owns afterwards.
//!
//! `write` renders it as a request of the operator's, and `amendment` as a part of someone else's.

use serde_json::{Value, json};

use super::{
    Decision, Slot,
    layout::{RecordState, TargetLayout},
};
use crate::object::{
    Path, Record,
    record::{OwnedValue, SourceId},
};

pub(super) struct Edit<'a> {
    pub slots: &'a [Slot],
    pub layout: &'a TargetLayout,
    /// In the order of the decisions.
    pub keys: Vec<KeyEdit<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct KeyEdit<'a> {
    pub decision: &'a Decision,
    /// Afterwards.
    pub owned: Option<&'a OwnedValue>,
    /// The write gives the key that value, or removes it if there is none.
    pub is_written: bool,
}

impl<'a> KeyEdit<'a> {
    pub fn carrying_out(decision: &'a Decision) -> Self {
        Self { decision, owned: decision.owned_after.as_ref(), is_written: decision.change.is_some() }
    }

    pub fn leaving(decision: &'a Decision) -> Self {
        Self { decision, owned: decision.owned_before.as_ref(), is_written: false }
    }

    fn recorded_source(&self) -> Option<&'a SourceId> {
        self.decision.owned_before.as_ref()?.source.as_ref()
    }
}

impl<'a> Edit<'a> {
    pub fn written(&self) -> impl Iterator<Item = &KeyEdit<'a>> {
        self.keys.iter().filter(|key| key.is_written)
    }

    pub fn has_losses(&self) -> bool {
        self.written().any(|key| key.decision.is_loss())
    }

    /// The text of the rule's record, if the target is to have one. `stored` is the one that it has.
    pub fn record(&self, stored: Option<&str>) -> Option<String> {
        if self.layout.record == RecordState::Inherited {
            return None;
        }
        // A source that comes back with its keys must cost no write, so a record follows it only along with a change.
        let is_renewed = |key: &KeyEdit| key.owned.is_some_and(|owned| owned.source.as_ref() != key.recorded_source());
        if stored.is_some() && self.written().next().is_none() && self.keys.iter().any(is_renewed) {
            let as_recorded =
                |key: &KeyEdit| Some(OwnedValue { source: key.recorded_source().cloned(), ..key.owned?.clone() });
            let owned: Vec<_> = self.keys.iter().map(as_recorded).collect();
            let record = self.record_of(owned.iter().map(Option::as_ref));
            if record.as_deref() == stored {
                return record;
            }
        }
        self.record_of(self.keys.iter().map(|key| key.owned))
    }

    /// `owned` is in the order of the keys.
    fn record_of<'o>(&self, owned: impl Iterator<Item = Option<&'o OwnedValue>>) -> Option<String> {
        let owned =
            self.keys.iter().zip(owned).filter_map(|(key, it)| Some((&key.decision.path, &key.decision.key, it?)));
        let mut record = Record::new(&self.layout.object_name, &owned.collect::<Vec<_>>())?;
        record.through.clone_from(&self.layout.through);
        for KeyEdit { decision: Decision { slot, path, key, .. }, owned, .. } in &self.keys {
            if let Some(owned) = owned.filter(|_| self.slots[*slot].records_value(key)) {
                record.values.entry(path.clone()).or_default().insert(key.clone(), owned.value.clone());
            }
        }
        Some(record.text())
    }

    /// Without the record.
    pub fn merge_patch(&self) -> Value {
        let mut patch = json!({});
        let written: Vec<_> = self.written().collect();
        for keys in written.chunk_by(|a, b| a.decision.slot == b.decision.slot) {
            let index = keys[0].decision.slot;
            let destination = &self.slots[index].destination;
            let changes: Vec<_> = keys.iter().map(|key| (&key.decision.key, key.owned.map(|it| &it.value))).collect();
            put(&mut patch, &destination.path, None, self.layout.contents[index].patch(destination, &changes));
        }
        patch
    }
}

/// Sets `value` at `path`, or at `key` under it.
pub(super) fn put(body: &mut Value, path: &Path, key: Option<&str>, value: Value) {
    let node = path.keys().chain(key).fold(body, |node, key| {
        if !node.is_object() {
            *node = json!({});
        }
        &mut node[key]
    });
    *node = value;
}
