//! What each edit makes of its object.

use serde_json::{Value, json};

use super::Edit;
use crate::model::{APPROVE, Id, Kind, Model, NAMESPACE, entries, set_entry, unapproved_hold};

impl Edit {
    /// Null if there is nothing to edit. The credentials of a cluster are for the editor to fill in.
    pub fn applied(&self, model: &Model) -> Value {
        let id = self.subject();
        let mut object = model.object(id).clone();
        if object.is_null() {
            if !matches!(self, Self::Recreate(..) | Self::Rule(..) | Self::Join(..)) {
                return object;
            }
            object = blank(id);
        }
        match self {
            Self::Recreate(_, entries) | Self::Join(_, entries) => {
                if id.kind != Kind::Secret {
                    object["spec"]["payload"] = json!("untouched");
                }
                for (key, value) in entries {
                    set_entry(&mut object, key, Some(value));
                }
            }
            Self::Intrude(_, key, _) if !model.is_unclaimed(id, key) => {}
            Self::Set(_, key, value) | Self::Intrude(_, key, value) => set_entry(&mut object, key, Some(value)),
            Self::Unset(_, key) => set_entry(&mut object, key, None),
            Self::Tamper(_, key) => {
                let value = entries(&object).contains_key(key).then_some("tampered");
                set_entry(&mut object, key, value);
            }
            Self::Wipe(_) => {
                for key in entries(&object).keys().filter(|key| !model.is_theirs(id, key)) {
                    set_entry(&mut object, key, None);
                }
            }
            Self::Rule(_, spec) => object["spec"] = spec.clone(),
            Self::Approve(_) => {
                if let Some(hold) = unapproved_hold(&object).map(str::to_owned) {
                    object["metadata"]["annotations"][APPROVE] = json!(hold);
                }
            }
            Self::Delete(_) | Self::Rotate(_) => {}
        }
        object
    }
}

pub fn blank(id: &Id) -> Value {
    let metadata = json!({"name": id.name, "namespace": id.kind.is_namespaced().then_some(NAMESPACE)});
    json!({"apiVersion": id.kind.api_version(), "kind": id.kind.name(), "metadata": metadata})
}

/// The rule, source and target that the script leaves alone. The rule copies the labels `from-source*`.
pub fn barrier() -> [Id; 3] {
    [Kind::Rule, Kind::Source, Kind::Widget].map(|kind| Id::new(kind, "barrier"))
}

/// It also sets the label `from-rule` to the mark.
pub fn barrier_spec(target: &Id, mark: &str) -> Value {
    let [_, source, _] = barrier();
    let named = |id: &Id| json!({"apiVersion": id.kind.api_version(), "kind": id.kind.name(), "name": id.name});
    let labels = json!({"include": ["from-source*"], "set": {"from-rule": mark}});
    json!({"source": named(&source), "targets": [named(target)], "labels": labels, "removalDelay": "0s"})
}
