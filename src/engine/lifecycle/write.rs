//! A write to a rule itself. It fails if the rule has changed since.

use serde_json::{Value, json};

use super::status::StatusReport;
use crate::{
    api::{FINALIZER, RuleObject},
    cluster::{Patch, PatchKind},
};

pub enum Action {
    AddFinalizer,
    RemoveFinalizer,
    WriteStatus(Box<StatusReport>),
}

pub struct RuleWrite {
    pub object: RuleObject,
    pub action: Action,
}

impl RuleWrite {
    pub fn patch(&self) -> Patch {
        let metadata = &self.object.metadata;
        let mut finalizers: Vec<_> = metadata.finalizers.iter().flatten().map(String::as_str).collect();
        finalizers.retain(|name| *name != FINALIZER);
        if matches!(self.action, Action::AddFinalizer) {
            finalizers.push(FINALIZER);
        }
        let (kind, mut body) = match &self.action {
            Action::AddFinalizer | Action::RemoveFinalizer => {
                (PatchKind::Merge, json!({"metadata": {"finalizers": finalizers}}))
            }
            Action::WriteStatus(report) => {
                let mut body = json!({"status": report.status});
                clear_others(&mut body["status"], &json!(self.object.status));
                (PatchKind::Status, body)
            }
        };
        body["metadata"]["resourceVersion"] = json!(metadata.resource_version);
        Patch { manager: "metasync".into(), kind, body }
    }
}

/// In a merge patch, a field goes only if it is null, at any depth.
fn clear_others(patch: &mut Value, stored: &Value) {
    let (Some(patch), Some(stored)) = (patch.as_object_mut(), stored.as_object()) else { return };
    for (field, stored) in stored {
        clear_others(patch.entry(field).or_insert(Value::Null), stored);
    }
}
