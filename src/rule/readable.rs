//! What a rule may read of an object, by a path or by an expression.

use super::Kind;
use crate::{
    api::{Objects, is_off_limits},
    object::Path,
};

pub(super) fn is_core(objects: &Objects, kind: &str) -> bool {
    Kind::new(&objects.api_version, &objects.kind).name.is("", kind)
}

pub(super) fn is_secret_data(path: &Path) -> bool {
    path.starts_with(&["data"]) || path.starts_with(&["stringData"])
}

pub(super) fn check_path(path: &Path, on: &[Objects]) -> Result<(), &'static str> {
    let is_under = |path: &Path, fields: &[&str]| fields.iter().any(|field| path.starts_with(&["metadata", field]));
    if is_secret_data(path) && on.iter().any(|objects| is_core(objects, "Secret")) {
        Err("cannot read a Secret's data or stringData")
    } else if path.keys().any(is_off_limits) {
        Err("names a key that is never read by a rule")
    } else if is_under(path, &["resourceVersion", "managedFields"]) || path.text() == "metadata" {
        Err("changes with every write, so the writes might never stop")
    } else if path.on_secret().is_some_and(|it| !is_under(&it, &["name", "namespace", "uid", "labels", "annotations"]))
    {
        Err("can read only the name, namespace, uid, labels and annotations under $cluster.metadata")
    } else if path.on_secret().is_some() && on.iter().all(|objects| objects.kube_config.is_none()) {
        Err("can read $cluster only for objects that have a kubeConfig")
    } else {
        Ok(())
    }
}

/// For a path on which it depends what is written to the same object.
pub(super) fn check_target_path(path: &Path, targets: &[Objects]) -> Result<(), &'static str> {
    if path.starts_with(&["metadata", "generation"]) || path.ends_with(&["observedGeneration"]) {
        return Err("can change with every write, so the writes would never stop");
    }
    check_path(path, targets)
}

pub(super) fn check_request_path(path: &Path) -> Result<(), &'static str> {
    let is_known = ["username", "groups"].iter().any(|field| path.starts_with(&["userInfo", field]));
    if is_known { Ok(()) } else { Err("name request.userInfo.username or request.userInfo.groups") }
}
