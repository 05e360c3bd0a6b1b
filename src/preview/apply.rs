//! An object as it will be once its manifest has been applied again, in the way that it was applied before.
//!
//! A dry run on the server would be exact, but needs the right to write. Without a schema, lists are replaced whole.

use serde_json::{Value, json};

use crate::{
    cluster::{Patch, PatchKind, clock},
    memory::{MemoryCluster, Request},
    object::{LAST_APPLIED, MANAGER_PREFIX, ObjectKey},
    rule::Kind,
};

/// Field managers that apply whole manifests. Helm 3 patches, but also removes what a manifest has lost.
const DEPLOYERS: [&str; 5] = ["kubectl", "helm", "helm-controller", "kustomize-controller", "argocd-controller"];

/// `live` is null for a new object.
pub fn apply(kind: &Kind, key: &ObjectKey, live: &Value, manifest: &Value) -> Option<Value> {
    let written = settable(manifest);
    // A merge leaves out the nulls.
    let mut manifest = Value::Null;
    json_patch::merge(&mut manifest, &written);
    let last_applied =
        live["metadata"]["annotations"][LAST_APPLIED].as_str().and_then(|it| serde_json::from_str(it).ok());
    let managers = live["metadata"]["managedFields"].as_array().map_or(&[][..], Vec::as_slice);
    let mut live = live.clone();
    let request = if let Some(position) = earlier_applier(managers, &manifest).filter(|_| last_applied.is_none()) {
        // Helm 3 does not apply, but what it does comes to the same.
        let entry = &mut live["metadata"]["managedFields"][position];
        entry["operation"] = json!("Apply");
        let manager = entry["manager"].as_str().unwrap_or_default().into();
        Request::Patch(Patch { manager, kind: PatchKind::ForcedApply, body: manifest })
    } else {
        let mut object = live.clone();
        // It says which keys the manifest declares.
        let annotation = json!({"metadata": {"annotations": {LAST_APPLIED: manifest.to_string()}}});
        json_patch::merge(&mut manifest, &annotation);
        drop_lost(&mut object, &last_applied.as_ref().map(settable).unwrap_or_default(), &manifest);
        json_patch::merge(&mut object, &written);
        json_patch::merge(&mut object, &annotation);
        json_patch::merge(&mut object, &json!({"metadata": {"name": key.name(), "namespace": key.namespace()}}));
        Request::Put { manager: "kubectl-client-side-apply".into(), object }
    };
    let cluster = MemoryCluster { uid_prefix: format!("new {kind} {key} "), ..MemoryCluster::default() };
    cluster.draft(kind, &live, &request, clock::time_of_day()).ok()
}

/// Without what applying cannot change, which an exported or generated manifest has.
fn settable(manifest: &Value) -> Value {
    let metadata = manifest["metadata"].as_object().into_iter().flatten();
    let metadata = metadata.filter(|(key, value)| match key.as_str() {
        "labels" | "ownerReferences" => true,
        // Templates often leave this empty, and kubectl and Helm then put their own annotations there.
        "annotations" => !value.is_null(),
        _ => false,
    });
    let metadata = metadata.map(|(key, value)| (key, value.clone())).collect();
    let body =
        manifest.as_object().into_iter().flatten().filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"));
    body.map(|(key, value)| (key.as_str(), value.clone())).chain([("metadata", metadata)]).collect()
}

/// How many of the manifest's values are in a set of fields.
fn overlap(manifest: &Value, fields: &Value) -> usize {
    let members = manifest.as_object().into_iter().flatten();
    let common = members.filter_map(|(key, value)| Some((value, fields.get(format!("f:{key}"))?)));
    common.map(|(value, fields)| if value.is_object() { overlap(value, fields) } else { 1 }).sum()
}

/// The manifest does not say who applies it. That is taken to be the manager that has most of its fields.
fn earlier_applier(managers: &[Value], manifest: &Value) -> Option<usize> {
    let writers: Vec<_> = (managers.iter().enumerate())
        .map(|(index, entry)| (index, entry, entry["manager"].as_str().unwrap_or_default()))
        .filter(|(_, entry, name)| !name.starts_with(MANAGER_PREFIX) && entry["subresource"].is_null())
        .collect();
    let likely = writers.iter().filter_map(|(index, entry, name)| {
        let (overlap, is_deployer) = (overlap(manifest, &entry["fieldsV1"]), DEPLOYERS.contains(name));
        let is_likely = is_deployer || (entry["operation"] == "Apply" && (overlap > 0 || writers.len() == 1));
        is_likely.then_some(((overlap, is_deployer), *index))
    });
    likely.max().map(|(_, index)| index)
}

/// Client-side apply: what the last manifest had and this one lacks goes, whoever else has set it.
fn drop_lost(value: &mut Value, last: &Value, manifest: &Value) {
    let (Some(members), Some(last)) = (value.as_object_mut(), last.as_object()) else { return };
    for (key, last) in last {
        match (manifest.get(key), members.get_mut(key)) {
            (Some(manifest), Some(value)) => drop_lost(value, last, manifest),
            _ => drop(members.remove(key)),
        }
    }
}
