//! From an object's JSON to its [`Snapshot`].

use std::{
    borrow::Cow,
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Claim, Entries, GroupKind, LAST_APPLIED, Manager, ObjectKey, Path, Projection, Snapshot, Str, WHOLE_OBJECT_KEYS,
    declared,
    document::{Document, Text},
    intern, json,
    managers::{self, RecentManagers},
    record,
    snapshot::{LONG_VALUE, MISSTEP, OWN_KEY, OWNERS, Owner, digest},
};

/// The parts of an object's JSON that a snapshot is made of, still as text.
pub struct Excerpt<'a> {
    document: &'a Document<'a>,
    /// By path.
    body: Vec<(&'a Path, Cow<'a, str>)>,
    /// A digest of `managedFields`.
    managers: u64,
    projection: &'a Projection,
}

static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    controller: Option<bool>,
}

type Texts<'a> = BTreeMap<Text<'a>, Text<'a>>;

fn read_or_default<'a, T: Deserialize<'a> + Default>(json: Option<&'a RawValue>) -> serde_json::Result<T> {
    json.map_or_else(|| Ok(T::default()), |json| serde_json::from_str(json.get()))
}

impl<'a> Excerpt<'a> {
    /// The type is passed in because list items and metadata-only answers do not carry it.
    pub fn of(document: &'a Document<'a>, api_version: &str, kind: &str, projection: &'a Projection) -> Self {
        let (mut parsed, metadata) = (json::Parsed::default(), LazyCell::new(|| document.metadata.members()));
        let body = projection.values.iter().filter_map(|path| {
            let value = match &**path.text() {
                "apiVersion" => serde_json::Value::from(api_version).to_string().into(),
                "kind" => serde_json::Value::from(kind).to_string().into(),
                "metadata" => serde_json::to_string(&*metadata).ok()?.into(),
                _ => {
                    let (root, depth) =
                        if path.starts_with(&["metadata"]) { (&*metadata, 1) } else { (&document.body, 0) };
                    parsed.has_misstep = false;
                    let found = json::descend_among(root, path, depth, &mut parsed);
                    found.or(parsed.has_misstep.then_some(MISSTEP.into()))?
                }
            };
            Some((path, value))
        });
        let managers = managers::digest(document.metadata.managed_fields.iter(), &KEYS);
        Self { document, body: body.collect(), managers, projection }
    }

    /// The memory that its paths would take in a store with so many indexes. Paths may overlap, and each element of a
    /// list may be filed in each index, so this can be many times the size of the object.
    pub fn body_bytes(&self, indexes: usize) -> usize {
        let copies = |path: &Path| if path.has_wildcard() { 1 + 12 * indexes } else { 1 };
        self.body.iter().map(|(path, json)| json.len() * copies(path)).sum()
    }

    /// The same for two revisions whose snapshots differ only in `resourceVersion`, as after most updates of a status.
    pub fn digest(&self) -> u64 {
        let metadata = &self.document.metadata;
        let texts = ["labels", "annotations", "ownerReferences"].map(|name| metadata.get(name).map(RawValue::get));
        let body: Vec<_> = self.body.iter().map(|(path, value)| (path.text(), value)).collect();
        KEYS.hash_one((&metadata.uid, metadata.get("deletionTimestamp").is_some(), texts, self.managers, body))
    }

    /// `earlier` is of an excerpt with the same digest.
    pub fn revise(self, earlier: &Snapshot) -> Snapshot {
        Snapshot { resource_version: self.document.resource_version().into(), ..earlier.clone() }
    }

    /// `recent` must have been used with no other projection.
    pub fn into_snapshot(self, recent: &mut RecentManagers) -> serde_json::Result<Snapshot> {
        let Self { document, body, managers, projection } = self;
        let (key, metadata) = (document.key(), &document.metadata);
        let maps = [Path::labels(), Path::annotations()].into_iter().chain(&projection.written);
        let managers = recent.get(managers, || managers::reduce(&metadata.managed_fields, &maps));
        let labels: Texts = read_or_default(metadata.get("labels"))?;
        let annotations: Texts = read_or_default(metadata.get("annotations"))?;
        let owners: Vec<OwnerReference> = read_or_default(metadata.get("ownerReferences"))?;
        let owners = owners.iter().map(|owner| Owner {
            kind: GroupKind::new(&owner.api_version, &owner.kind),
            name: intern(&owner.name),
            uid: intern(&owner.uid),
            is_controller: owner.controller == Some(true),
        });
        let created =
            metadata.get("creationTimestamp").and_then(|json| json.get().trim_matches('"').parse::<Timestamp>().ok());
        Ok(Snapshot {
            created: created.and_then(|time| time.as_second().try_into().ok()).unwrap_or(u32::MAX),
            declared: declared::keys(annotations.get(&Text(LAST_APPLIED.into())).map(|text| &**text), key.name(), maps),
            uid: (*metadata.uid).into(),
            resource_version: document.resource_version().into(),
            is_terminating: metadata.get("deletionTimestamp").is_some(),
            labels: Entries::shared(labels.iter().map(|(key, value)| (intern(key), intern(value)))),
            annotation_bytes: annotations.iter().map(|(key, value)| key.len() + value.len()).sum(),
            annotations: trim_annotations(&annotations, &key, &managers, projection),
            key,
            owners: OWNERS.share(owners.collect::<Vec<_>>().as_slice()),
            managers,
            body: Entries::shared(body.iter().map(|(path, value)| (path.text().clone(), intern(value)))),
        })
    }
}

impl Snapshot {
    pub fn parse(json: &str, api_version: &str, kind: &str, projection: &Projection) -> serde_json::Result<Self> {
        Excerpt::of(&Document::parse(json)?, api_version, kind, projection)
            .into_snapshot(&mut RecentManagers::default())
    }
}

fn trim_annotations(annotations: &Texts, object: &ObjectKey, managers: &[Manager], projection: &Projection) -> Entries {
    // The key of an annotation needs no escapes, so a record that has it has it between quotes.
    let recorded = LazyCell::new(|| {
        let records = annotations.iter().filter(|(name, _)| name.starts_with(record::PREFIX));
        records.flat_map(|(_, text)| text.split('"')).collect::<BTreeSet<_>>()
    });
    let may_be_owned = |key: &str| {
        let claim = Claim::on_key(Path::annotations(), key);
        managers.iter().any(|manager| manager.is_rule && manager.owns(&claim)) || recorded.contains(key)
    };
    let trim = |key: &str, value: &str| {
        if WHOLE_OBJECT_KEYS.contains(&key) || (key.starts_with(record::PREFIX) && value.contains(OWN_KEY)) {
            Str::default()
        } else if key.starts_with(record::PREFIX) {
            intern(&value.replacen(object.as_str(), OWN_KEY, 1))
        } else if value.len() <= LONG_VALUE || projection.long_annotations || may_be_owned(key) {
            intern(value)
        } else {
            intern(&digest(value))
        }
    };
    Entries::with_shared_keys(annotations.iter().map(|(key, value)| (intern(key), trim(key, value))))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_digest_changes_with_whatever_a_snapshot_keeps_and_with_nothing_else() {
        let manager = |name: &str, time: u8, key: &str| json!({"manager": name, "time": time, "fieldsV1": {"f:metadata": {"f:labels": {key: {}}}}});
        let metadata =
            json!({"name": "a", "uid": "u", "managedFields": [manager("a", 1, "f:x"), manager("b", 2, "f:y")]});
        let mut projection = Projection::default();
        projection.read(&"spec.nodeName".parse().unwrap());
        let digest = |patch: &Value| {
            let mut object = json!({"metadata": metadata, "spec": {"nodeName": "n"}});
            json_patch::merge(&mut object, patch);
            Excerpt::of(&Document::parse(&object.to_string()).unwrap(), "v1", "Pod", &projection).digest()
        };
        for (patch, is_same) in [
            (json!({"status": {"phase": "Running"}, "metadata": {"resourceVersion": "2"}, "spec": {"other": 1}}), true),
            (json!({"metadata": {"managedFields": [manager("b", 2, "f:y"), manager("a", 3, "f:x")]}}), true),
            (json!({"metadata": {"managedFields": [manager("a", 1, "f:y"), manager("b", 2, "f:x")]}}), false),
            (json!({"spec": {"nodeName": "m"}}), false),
            (json!({"metadata": {"uid": "v"}}), false),
            (json!({"metadata": {"deletionTimestamp": "now"}}), false),
            (json!({"metadata": {"labels": {"a": "b"}}}), false),
            (json!({"metadata": {"annotations": {"a": "b"}}}), false),
            (json!({"metadata": {"ownerReferences": [{"name": "o"}]}}), false),
        ] {
            assert_eq!(digest(&patch) == digest(&json!({})), is_same, "{patch}");
        }
    }
}
