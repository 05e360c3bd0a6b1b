//! `managedFields`, reduced to who manages which key.
//!
//! Of other managers, only the claims on maps that rules write are kept. Of metasync's own, all are: an apply
//! deletes whatever its manager owns and leaves out, so a claim that someone planted has to be seen first.

use std::{
    borrow::Cow,
    collections::{BTreeSet, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Path, Str, intern, intern::Pool, json};

pub const MANAGER_PREFIX: &str = "metasync/";
pub const HELM: &str = "helm";

pub(super) static MANAGERS: Pool<Arc<[Manager]>> = Pool::new();

/// Deeper claims are taken as one, which bounds the recursion.
const MAX_DEPTH: usize = 32;

/// One member of the map or list at `parent`, spelled as `managedFields` does: `f:team`, `k:{"key":"a"}`, `.`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Claim {
    pub parent: Str,
    pub member: Str,
}

impl Claim {
    pub fn on_key(map: &Path, key: &str) -> Self {
        Self { parent: map.text().clone(), member: ["f:", key].concat().into() }
    }

    pub(super) fn shared(parent: &Path, member: &str) -> Self {
        Self { parent: parent.text().clone(), member: intern(member) }
    }

    /// The key, for a claim on a key of a map.
    pub fn key(&self) -> Option<&str> {
        self.member.strip_prefix("f:")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Manager {
    pub name: Str,
    /// Whether it uses server-side apply, rather than an update or a patch.
    pub applies: bool,
    /// Whether it is a rule's, of this installation or another.
    pub is_rule: bool,
    /// Sorted.
    pub claims: Box<[Claim]>,
}

impl Manager {
    pub fn owns(&self, claim: &Claim) -> bool {
        self.claims.binary_search(claim).is_ok()
    }

    pub fn rule_id(&self) -> Option<&str> {
        self.name.strip_prefix(MANAGER_PREFIX).filter(|_| self.is_rule)
    }
}

#[derive(Deserialize)]
pub(super) struct ManagedFields<'a> {
    #[serde(default, borrow)]
    manager: Cow<'a, str>,
    #[serde(default, borrow)]
    operation: Cow<'a, str>,
    #[serde(default, borrow)]
    subresource: Cow<'a, str>,
    #[serde(borrow, rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
}

/// Whatever their order, which the server changes with their times.
pub(super) fn digest<'a>(entries: impl Iterator<Item = &'a ManagedFields<'a>>, keys: &RandomState) -> u64 {
    let of_one =
        |it: &ManagedFields| keys.hash_one((&it.manager, &it.operation, &it.subresource, it.fields.map(RawValue::get)));
    entries.map(of_one).fold(0, u64::wrapping_add)
}

/// What the last few `managedFields` were reduced to, by their digests. The objects of one workload have the same.
#[derive(Default)]
pub struct RecentManagers(VecDeque<(u64, Weak<[Manager]>)>);

impl RecentManagers {
    pub(super) fn get(&mut self, digest: u64, reduce: impl FnOnce() -> Arc<[Manager]>) -> Arc<[Manager]> {
        const KEPT: usize = 8;
        if let Some(known) = self.0.iter().find(|(known, _)| *known == digest).and_then(|(_, it)| it.upgrade()) {
            return known;
        }
        let managers = reduce();
        self.0.truncate(KEPT - 1);
        self.0.push_front((digest, Arc::downgrade(&managers)));
        managers
    }
}

pub(super) fn reduce<'a>(entries: &[ManagedFields], maps: &(impl Iterator<Item = &'a Path> + Clone)) -> Arc<[Manager]> {
    let reduce_one = |entry: &ManagedFields| {
        let is_rule = entry.manager.starts_with(MANAGER_PREFIX) && entry.subresource.is_empty();
        let root = entry.fields.and_then(|fields| json::members(fields.get())).unwrap_or_default();
        let mut claims = Vec::new();
        if is_rule {
            all_claims(&root, &Path::of(&[]), &mut claims);
        } else {
            maps.clone().for_each(|map| claims_on(&root, map, &mut claims));
        }
        claims.sort();
        claims.dedup();
        Manager { name: intern(&entry.manager), applies: entry.operation == "Apply", is_rule, claims: claims.into() }
    };
    let mut managers: Vec<_> = entries.iter().map(reduce_one).collect();
    // The server orders them by time, which would make equal sets differ and messages unstable.
    managers.sort_by(|a, b| (&a.name, a.applies).cmp(&(&b.name, b.applies)));
    MANAGERS.share(managers.as_slice())
}

/// The path that `member` leads to, if claims below it are told apart.
fn inner_path(parent: &Path, member: &str) -> Option<Path> {
    member.strip_prefix("f:").filter(|_| parent.steps().len() < MAX_DEPTH).map(|key| parent.child(key))
}

fn all_claims(node: &json::Members, parent: &Path, claims: &mut Vec<Claim>) {
    for (member, below) in node {
        let below = json::members(below.get()).filter(|below| !below.is_empty());
        match below.and_then(|below| Some((below, inner_path(parent, member)?))) {
            Some((below, path)) => all_claims(&below, &path, claims),
            None => claims.push(Claim::shared(parent, member)),
        }
    }
}

/// The claims on members of `map`, or the one on the whole of it or of something around it.
fn claims_on(root: &json::Members, map: &Path, claims: &mut Vec<Claim>) {
    let mut node = None;
    for (depth, key) in map.keys().enumerate() {
        let member = ["f:", key].concat();
        let Some(below) = node.as_ref().unwrap_or(root).get(&member).and_then(|&below| json::members(below.get()))
        else {
            return;
        };
        if below.is_empty() {
            return claims.push(Claim::shared(&map.prefix(depth), &member));
        }
        node = Some(below);
    }
    let members = node.iter().flat_map(json::Members::keys).filter(|member| *member != ".");
    claims.extend(members.map(|member| Claim::shared(map, member)));
}

/// Whether an entry of `managedFields` is that of a rule's field manager.
pub fn is_entry_of(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["subresource"].as_str().is_none_or(str::is_empty)
}

/// `managedFields` in which the chosen entries no longer have the claims in `dropped`. One that ends up empty goes.
pub fn without_claims(mut entries: Vec<Value>, is_chosen: impl Fn(&Value) -> bool, dropped: &[Claim]) -> Vec<Value> {
    let dropped = dropped.iter().map(|claim| (&*claim.parent, &*claim.member)).collect();
    entries.retain_mut(|entry| {
        !is_chosen(entry) || entry.get_mut("fieldsV1").is_some_and(|fields| prune(fields, &Path::of(&[]), &dropped))
    });
    entries
}

/// Whether anything is left.
fn prune(node: &mut Value, parent: &Path, dropped: &BTreeSet<(&str, &str)>) -> bool {
    let Some(members) = node.as_object_mut() else { return false };
    members.retain(|member, below| {
        let is_leaf = below.as_object().is_none_or(serde_json::Map::is_empty);
        match inner_path(parent, member).filter(|_| !is_leaf) {
            Some(path) => prune(below, &path, dropped),
            None => !dropped.contains(&(parent.text(), member)),
        }
    });
    !members.is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claims(manager: &str, fields: &Value) -> Vec<String> {
        let text = json!([{"manager": manager, "operation": "Apply", "fieldsV1": fields}]).to_string();
        let entries: Vec<ManagedFields> = serde_json::from_str(&text).unwrap();
        let maps = [Path::labels().clone(), Path::of(&["spec", "tags"])];
        let managers = reduce(&entries, &maps.iter());
        managers[0].claims.iter().map(|claim| format!("{} {}", claim.parent, claim.member)).collect()
    }

    #[test]
    fn only_a_rules_manager_keeps_claims_outside_the_written_maps() {
        let fields = json!({"f:metadata": {"f:labels": {"f:a": {}}}, "f:spec": {"f:replicas": {}, "f:tags": {}}});
        assert_eq!(claims("helm", &fields), ["metadata.labels f:a", "spec f:tags"]);
        assert_eq!(claims("metasync/r", &fields), ["metadata.labels f:a", "spec f:replicas", "spec f:tags"]);
    }

    #[test]
    fn dropping_claims_leaves_other_managers_alone_and_removes_empty_entries() {
        let entry = |manager, fields| json!({"manager": manager, "fieldsV1": fields});
        let spec = json!({"f:spec": {"f:replicas": {}}});
        let both = json!({"f:metadata": {"f:labels": {"f:a": {}}}, "f:spec": {"f:replicas": {}}});
        let before = vec![entry("helm", &spec), entry("metasync/r", &both), entry("metasync/r", &spec)];
        let after = without_claims(
            before,
            |entry| is_entry_of(entry, "metasync/r"),
            &[Claim::on_key(&Path::of(&["spec"]), "replicas")],
        );
        let labels = json!({"f:metadata": {"f:labels": {"f:a": {}}}});
        assert_eq!(after, [entry("helm", &spec), entry("metasync/r", &labels)]);
    }
}
