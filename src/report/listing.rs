//! Lists the metadata of some kinds.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    cluster::{Api, KindNames, METADATA, METADATA_LIST, WithMetadata, for_each_item, unreadable},
    object::{ObjectKey, WHOLE_OBJECT_KEYS, record},
    rule::Location,
};

pub struct Listing<'a> {
    pub api: &'a Api,
    /// As kubectl takes them.
    pub kinds: &'a [String],
    pub namespace: Option<&'a str>,
    pub of_annotations: bool,
    /// How many objects have been read so far.
    pub progress: Cell<usize>,
}

/// One object.
pub struct Item<'a> {
    pub location: &'a Rc<Location>,
    pub key: ObjectKey,
    /// Its labels, or its annotations.
    pub entries: BTreeMap<String, String>,
    /// Each manager, and its fields among those entries.
    managers: Vec<(String, Value)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    managed_fields: Option<Vec<ManagedFields>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:metadata")]
    metadata: Value,
}

impl Item<'_> {
    pub fn managers_of(&self, key: &str) -> BTreeSet<&str> {
        let field = format!("f:{key}");
        self.managers.iter().filter(|(_, fields)| fields.get(&field).is_some()).map(|(name, _)| &**name).collect()
    }
}

impl Listing<'_> {
    /// Returns why some kinds are left out, or are there only in part. It fails if that goes for all of them.
    pub async fn for_each(&self, mut take: impl FnMut(&Item)) -> Result<Vec<String>, Vec<String>> {
        let names = KindNames::read(self.api).await.map_err(|error| vec![error])?;
        let (mut errors, mut seen, mut has_listed) = (Vec::new(), BTreeSet::new(), false);
        for text in self.kinds {
            let resources = names.expand(text).unwrap_or_else(|error| {
                errors.push(error);
                Vec::new()
            });
            for resource in resources.into_iter().filter(|resource| seen.insert(resource.kind.name.clone())) {
                let namespace = self.namespace.filter(|_| resource.is_namespaced);
                let url = resource.collection_url(namespace) + "?";
                let location = Rc::new(Location { cluster: None, kind: resource.kind, namespace: None });
                let read = |json: &str| self.item(&location, json).map(|item| take(&item));
                let Err(error) = for_each_item(self.api, &url, METADATA_LIST, read).await else {
                    has_listed = true;
                    continue;
                };
                let kind = format!("{}.{}", resource.plural, location.kind.name.group);
                let kind = kind.trim_end_matches('.');
                errors.push(match (error.code(), namespace) {
                    (Some(403), Some(namespace)) => format!("you may not list {kind} in namespace {namespace}"),
                    (Some(403), None) if resource.is_namespaced => format!("you may not list {kind} in all namespaces"),
                    (Some(403), None) => format!("you may not list {kind}"),
                    (Some(401) | None, _) => format!("cannot list {kind}: {}", unreadable(self.api, &error)),
                    _ => format!("cannot list {kind}: {error}"),
                });
            }
        }
        // A list in a mistyped namespace succeeds, and would pass a gate.
        if let Some(namespace) = self.namespace.filter(|_| has_listed && self.progress.get() == 0) {
            let found = self.api.read(&format!("/api/v1/namespaces/{namespace}"), METADATA).await;
            if found.is_err_and(|error| error.code() == Some(404)) {
                return Err(vec![format!("there is no namespace {namespace}")]);
            }
        }
        if has_listed { Ok(errors) } else { Err(errors) }
    }

    fn item<'a>(&self, location: &'a Rc<Location>, json: &str) -> serde_json::Result<Item<'a>> {
        let WithMetadata::<Metadata> { metadata } = serde_json::from_str(json)?;
        let (field, entries) =
            if self.of_annotations { ("f:annotations", metadata.annotations) } else { ("f:labels", metadata.labels) };
        let mut entries = entries.unwrap_or_default();
        entries.retain(|key, _| !key.starts_with(record::PREFIX));
        // They may have a Secret's data.
        for key in WHOLE_OBJECT_KEYS {
            entries.get_mut(key).into_iter().for_each(|value| "(not read)".clone_into(value));
        }
        let managers = metadata.managed_fields.into_iter().flatten();
        let managers = managers.filter_map(|mut it| Some((it.manager, it.fields_v1.metadata.get_mut(field)?.take())));
        self.progress.set(self.progress.get() + 1);
        let key = ObjectKey::new(metadata.namespace.as_deref(), &metadata.name);
        Ok(Item { location, key, entries, managers: managers.collect() })
    }
}
