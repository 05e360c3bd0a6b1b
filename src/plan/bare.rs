//! The target as expressions see it.

use serde_json::Value;

use super::{PlanInput, Slot, claims::Claims, contents::Contents};
use crate::{
    object::{Path, Snapshot, Str},
    rule::Layout,
};

/// A found key stays in sight: it was there before the rule.
pub(super) fn without_owned_keys(input: &PlanInput, contents: &[Contents], claims: &Claims) -> Snapshot {
    let mut bare = input.target.object.clone();
    for (slot, contents) in input.slots.iter().zip(contents) {
        let mut keys = claims.our_keys(slot);
        keys.retain(|key| {
            let claimants = claims.on(slot, contents, key, true);
            claimants.ours && claimants.recorded.is_none_or(|it| it.found(key).is_none())
        });
        let removals: Vec<_> = keys.iter().map(|key| (key, None)).collect();
        if slot.path() == Path::labels() {
            bare.labels = bare.labels.with_all(&removals);
        } else if slot.path() == Path::annotations() {
            bare.annotations = bare.annotations.with_all(&removals);
        } else if !keys.is_empty() {
            let trimmed = |(path, json): (&Str, &Str)| {
                Some((path.clone(), without_entries(&path.parse().ok()?, json, (slot, contents), &removals)?))
            };
            bare.body = bare.body.iter().filter_map(trimmed).collect();
        }
    }
    bare
}

/// `json` is what the target has at `path`, which may be inside the field or around it.
fn without_entries(
    path: &Path,
    json: &Str,
    (slot, contents): (&Slot, &Contents),
    removals: &[(&Str, Option<&Str>)],
) -> Option<Str> {
    let field = slot.path();
    if !path.contains(field) {
        let is_owned = || match path.steps()[field.steps().len()].key() {
            Some(key) => removals.iter().any(|(it, _)| *it == key),
            None => slot.destination.layout != Layout::Map,
        };
        return (!field.contains(path) || !is_owned()).then(|| json.clone());
    }
    let mut value: Value = serde_json::from_str(json).ok()?;
    let node = field.keys().skip(path.steps().len()).try_fold(&mut value, |node, key| node.get_mut(key));
    if let Some(node) = node {
        json_patch::merge(node, &contents.patch(&slot.destination, removals));
    }
    Some(value.to_string().into())
}
