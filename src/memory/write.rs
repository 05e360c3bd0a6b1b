//! What one request makes of one object.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{Refusal, fields::Managers};
use crate::{
    api,
    cluster::{Patch, PatchKind},
    object::{Path, Str},
    rule::Kind,
};

/// No request can change these.
const SET_BY_SERVER: [&str; 7] =
    ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"];

pub enum Request {
    /// Creates the object, or replaces it.
    Put {
        manager: Str,
        object: Value,
    },
    Patch(Patch),
    Delete,
}

/// `old` is null if the object is absent.
pub(super) fn draft(
    kind: &Kind,
    atomic: &BTreeSet<Path>,
    old: &Value,
    request: &Request,
    time: Timestamp,
) -> Result<Value, Refusal> {
    let time = || json!(format!("{time:.0}"));
    let (manager, body, patch_kind) = match request {
        Request::Delete if old.is_null() => return Err(Refusal::NotFound),
        Request::Delete if !old["metadata"]["deletionTimestamp"].is_null() => return Ok(old.clone()),
        Request::Delete => {
            let mut new = old.clone();
            new["metadata"]["deletionTimestamp"] = time();
            next_generation(&mut new);
            return Ok(new);
        }
        Request::Put { manager, object } => (manager, object, None),
        Request::Patch(patch) => (&patch.manager, &patch.body, Some(patch.kind)),
    };
    let is_apply = matches!(patch_kind, Some(PatchKind::Apply | PatchKind::ForcedApply));
    if old.is_null() && patch_kind.is_some() && !is_apply {
        return Err(Refusal::NotFound);
    }
    let differs =
        |field: &str| body["metadata"][field].is_string() && body["metadata"][field] != old["metadata"][field];
    let is_uid_a_precondition = old.is_null() || patch_kind.is_none();
    if (is_uid_a_precondition && differs("uid")) || (!old.is_null() && differs("resourceVersion")) {
        return Err(Refusal::Conflict);
    }

    let mut new = if patch_kind.is_some() { old.clone() } else { json!({}) };
    if patch_kind == Some(PatchKind::Status) {
        json_patch::merge(&mut new["status"], &body["status"]);
        return Ok(new);
    }
    json_patch::merge(&mut new, body);
    for path in atomic.iter().filter(|_| is_apply) {
        let (applied, merged) = (path.keys().try_fold(body, |it, key| it.get(key)), &mut new);
        if let (Some(applied), Some(merged)) = (applied, path.keys().try_fold(merged, |it, key| it.get_mut(key))) {
            applied.clone_into(merged);
        }
    }
    keep(&mut new["metadata"], &old["metadata"], if old.is_null() { &SET_BY_SERVER[2..] } else { &SET_BY_SERVER });
    if kind.name.group == api::GROUP {
        keep(&mut new, old, &["status"]);
    }
    tidy(&mut new);
    let mut managers = Managers::new(kind, atomic, old, &new);
    if is_apply {
        managers.apply(manager, body, &mut new, patch_kind == Some(PatchKind::ForcedApply))?;
    } else {
        managers.update(manager, &new);
    }
    // In a patch it is only an immutable field, which the server validates after the merge.
    if differs("uid") {
        return Err(Refusal::OtherUid);
    }
    new["metadata"]["managedFields"] = managers.into_entries();
    tidy(&mut new);

    if old.is_null() {
        new["metadata"]["creationTimestamp"] = time();
        if !kind.name.group.is_empty() {
            new["metadata"]["generation"] = json!(1);
        }
    } else if !outside_metadata(old).eq(outside_metadata(&new)) {
        next_generation(&mut new);
    }
    Ok(new)
}

/// Gives `new` these fields as `old` has them.
fn keep(new: &mut Value, old: &Value, fields: &[&str]) {
    let Some(new) = new.as_object_mut() else { return };
    for field in fields {
        new.remove(*field);
        new.extend(old.get(field).map(|value| ((*field).to_owned(), value.clone())));
    }
}

/// The server stores no empty map or list in the metadata.
fn tidy(object: &mut Value) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|_, value| *value != json!({}) && *value != json!([]));
    }
}

fn outside_metadata(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(field, _)| *field != "metadata")
}

fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_i64() {
        object["metadata"]["generation"] = json!(generation.saturating_add(1));
    }
}
