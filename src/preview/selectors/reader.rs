//! Reads the objects that select, in one cluster.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::subject::{Both, Subject};
use crate::{
    api::ObjectRef,
    cache::StoreKey,
    cluster::{Access, Fault, Purpose},
    object::{Entries, GroupKind, Path, Projection},
    preview::lists::{List, Lists, key_of},
    rule::{Kind, Location, SecretKey},
};

const LISTS_AT_ONCE: usize = 8;

pub(super) struct Reader<'a> {
    pub lists: &'a Lists,
    pub cluster: Option<&'a SecretKey>,
    pub manifests: &'a [Value],
    pub notes: BTreeSet<String>,
}

pub(super) struct Found {
    pub object: ObjectRef,
    pub json: Both<Value>,
}

/// A kind, in whatever version is served, and the fields to read besides the metadata.
pub(super) struct Wanted {
    pub group: &'static str,
    pub kind: &'static str,
    pub fields: &'static [&'static str],
}

pub(super) fn labels_of(object: &Value) -> Entries {
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    labels.filter_map(|(key, value)| Some((key.as_str().into(), value.as_str()?.into()))).collect()
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Reader<'_> {
    /// Someone who may not list the kind everywhere gets the namespaces of the subjects.
    pub async fn read(&mut self, wanted: &Wanted, subjects: &[&Subject]) -> Vec<Found> {
        let mut lists = vec![self.list(wanted, None, None).await];
        let namespaces: BTreeSet<_> = subjects.iter().filter_map(|it| it.object.namespace.as_deref()).collect();
        if !namespaces.is_empty() && lists.iter().any(|list| matches!(list.fault, Some(Fault::Forbidden { .. }))) {
            let each = stream::iter(namespaces).map(|namespace| self.list(wanted, Some(namespace), None));
            lists = each.buffered(LISTS_AT_ONCE).collect().await;
        }
        if let Some(fault) = lists.iter().filter_map(|it| it.fault.as_ref()).find(|it| **it != Fault::KindNotFound) {
            let why = match (fault, self.cluster) {
                (Fault::Forbidden { plural, .. }, None) => format!("you may not list {plural}"),
                (Fault::Forbidden { plural, .. }, Some(_)) => {
                    format!("the account for another cluster may not list {plural}")
                }
                _ => fault.describe(&self.access(), &Kind::new("v1", wanted.kind), Purpose::Preview).message,
            };
            self.notes.insert(format!("not every selector is checked: {why}"));
        }
        lists.iter().flat_map(|list| self.found(list)).collect()
    }

    /// The namespaces that have an object of this name, as far as the caller may know.
    pub async fn namespaces_with(&self, wanted: &Wanted, name: &str) -> BTreeSet<String> {
        let list = self.list(wanted, None, Some(name)).await;
        list.objects.iter().filter_map(|object| object.key.namespace().map(str::to_owned)).collect()
    }

    /// The labels of each Namespace, by its name.
    pub async fn namespaces(&mut self, subjects: &[Subject]) -> BTreeMap<String, Both<Entries>> {
        let found = self.read(&Wanted { group: "", kind: "Namespace", fields: &[] }, &[]).await;
        let unchanged = found.into_iter().map(|it| (it.object.name, it.json.map(labels_of)));
        let changed = subjects.iter().filter(|subject| subject.kind.is("", "Namespace"));
        unchanged.chain(changed.map(|it| (it.object.name.clone(), it.labels.clone()))).collect()
    }

    fn access(&self) -> Access {
        self.cluster.cloned().map_or(Access::Operator, Access::Remote)
    }

    async fn list(&self, wanted: &Wanted, namespace: Option<&str>, name: Option<&str>) -> List {
        let kind = GroupKind { group: wanted.group.into(), kind: wanted.kind.into() };
        let (namespace, name) = (namespace.map(str::to_owned), name.map(str::to_owned));
        let mut projection = Projection::default();
        for field in wanted.fields {
            projection.read(&Path::of(&field.split('.').collect::<Vec<_>>()));
        }
        self.lists.read_one(&StoreKey { access: self.access(), kind, version: None, namespace, name }, projection).await
    }

    fn found(&self, list: &List) -> Vec<Found> {
        let Some(kind) = list.resource.as_ref().map(|resource| &resource.kind) else { return Vec::new() };
        let is_of_kind = |it: &&Value| {
            it["kind"] == *kind.name.kind
                && GroupKind::new(it["apiVersion"].as_str().unwrap_or_default(), &kind.name.kind) == kind.name
        };
        let manifests: BTreeMap<_, _> = self.manifests.iter().filter(is_of_kind).map(|it| (key_of(it), it)).collect();
        let at = Location { cluster: self.cluster.cloned(), kind: kind.clone(), namespace: None };
        let found = list.objects.iter().filter_map(|object| {
            let before: Value = serde_json::from_str(&object.json).ok()?;
            let after = manifests.get(&object.key).copied().unwrap_or(&before).clone();
            Some(Found { object: at.object(&object.key), json: Both { before, after } })
        });
        found.collect()
    }
}
