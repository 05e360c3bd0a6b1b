//! The objects of the files, as clusters would have them once they are applied.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{apply::apply, definitions::Definitions};
use crate::{
    cluster::Resource,
    object::{GroupKind, LAST_APPLIED, ObjectKey, Projection, Snapshot, record},
    rule::{Installation, Kind, Pairing, Rule, builtin},
};

/// Names the Secret that leads to the cluster which an object of the files is in.
const CLUSTER: &str = "metasync.dev/cluster";
/// The API server gives it to every Namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// An object as it is written, and where.
pub struct Manifest {
    pub place: String,
    pub json: Value,
}

pub(super) struct FileObject {
    pub key: ObjectKey,
    pub uid: Box<str>,
    pub stored: Value,
    /// Its position in the files. A Namespace that they lack has none.
    pub position: Option<usize>,
}

/// By cluster, where `None` is the operator's own.
type Address = (Option<String>, GroupKind, ObjectKey);

pub(super) struct Files {
    pub definitions: Definitions,
    /// The kinds without a definition that seem to have namespaces.
    namespaced: BTreeSet<GroupKind>,
    pub objects: BTreeMap<Address, FileObject>,
    /// The Namespaces that the files lack, and that have been asked for.
    pub assumed: Mutex<BTreeSet<String>>,
}

pub(super) fn kind_of(object: &Value) -> Option<Kind> {
    Some(Kind::new(object["apiVersion"].as_str()?, object["kind"].as_str()?))
}

fn text<'a>(object: &'a Value, field: &str) -> Option<&'a str> {
    object["metadata"][field].as_str().filter(|text| !text.is_empty())
}

fn why_invalid(manifest: &Value) -> String {
    let of_map = |map: &str| {
        let (key, _) = manifest["metadata"][map].as_object()?.iter().find(|(_, value)| !value.is_string())?;
        Some(format!("the value of {:?} in its {map} is no string", format!("{key:.320}")))
    };
    of_map("labels").or_else(|| of_map("annotations")).unwrap_or_else(|| "its metadata is not valid".into())
}

/// Those of the rules' sources and targets.
pub(super) fn kinds_of<'a>(rules: &[&'a Rule]) -> impl Iterator<Item = &'a Kind> {
    rules.iter().flat_map(|rule| rule.targets.iter().chain(&rule.source)).map(|scope| &scope.location.kind)
}

/// The kinds that the rule takes to have namespaces.
fn namespaced_kinds(rule: &Rule) -> impl Iterator<Item = GroupKind> {
    let scopes = rule.targets.iter().chain(&rule.source);
    let confined = scopes.filter(|scope| scope.location.namespace.is_some() || scope.namespace_selector.is_some());
    let paired = rule.targets.iter().filter(|_| rule.pairing == Pairing::Namespace);
    confined.chain(paired).map(|scope| scope.location.kind.name.clone())
}

impl Files {
    /// `namespace` is for a manifest that names none.
    pub fn new(
        manifests: &[Manifest],
        rules: &[&Rule],
        namespace: &str,
        installation: &Installation,
    ) -> Result<Self, String> {
        let all = || manifests.iter().map(|manifest| &manifest.json);
        let in_namespaces = all().filter(|it| text(it, "namespace").is_some()).filter_map(|it| Some(kind_of(it)?.name));
        let mut files = Self {
            definitions: Definitions::new(all()),
            namespaced: in_namespaces.chain(rules.iter().copied().flat_map(namespaced_kinds)).collect(),
            objects: BTreeMap::new(),
            assumed: Mutex::default(),
        };
        for (position, Manifest { place, json }) in manifests.iter().enumerate() {
            let generated = text(json, "generateName").map(|prefix| format!("{prefix}{position:05}"));
            let Some(kind) = kind_of(json) else { continue };
            let Some(name) = text(json, "name").or(generated.as_deref()) else {
                // Files also have things that are never applied, such as a Kustomization.
                if kinds_of(rules).any(|named| named.name == kind.name) {
                    return Err(format!("{place}: this {} has no metadata.name", kind.name.kind));
                }
                continue;
            };
            let is_namespaced = files.resource(&kind.name, None).is_namespaced;
            let key = ObjectKey::new(is_namespaced.then(|| text(json, "namespace").unwrap_or(namespace)), name);
            let cluster = json["metadata"]["annotations"][CLUSTER].as_str().map(|secret| {
                if secret.contains('/') { secret.to_owned() } else { format!("{}/{secret}", installation.namespace) }
            });
            let title = format!("{place}: {} {key}", kind.name.kind);
            let object = FileObject::new(&kind, &key, json, files.objects.len()).filter(|_| !name.contains('/'));
            let object = object.ok_or_else(|| format!("{title}: {}; run metasync check", why_invalid(json)))?;
            let earlier =
                files.objects.insert((cluster, kind.name, key), FileObject { position: Some(position), ..object });
            if let Some(first) = earlier.and_then(|earlier| manifests.get(earlier.position?)) {
                return Err(format!("{title} is also at {}; keep only one", first.place));
            }
        }
        files.add_missing_namespaces();
        files.link_owners();
        Ok(files)
    }

    fn add_missing_namespaces(&mut self) {
        let kind = Kind::namespace();
        let used =
            self.objects.keys().filter_map(|(cluster, _, key)| Some((cluster.clone(), key.namespace()?.to_owned())));
        for (cluster, name) in used.collect::<BTreeSet<_>>() {
            let key = ObjectKey::new(None, &name);
            if let Some(namespace) = FileObject::new(&kind, &key, &json!({"metadata": {}}), self.objects.len()) {
                self.objects.entry((cluster, kind.name.clone(), key)).or_insert(namespace);
            }
        }
    }

    /// Whoever writes a file cannot know the uids, so a reference means the object of its kind and name.
    fn link_owners(&mut self) {
        let uids: BTreeMap<_, _> = self.objects.iter().map(|(address, it)| (address.clone(), it.uid.clone())).collect();
        for ((cluster, _, key), object) in &mut self.objects {
            let owners = object.stored.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
            for owner in owners.into_iter().flatten() {
                let (Some(kind), Some(name)) = (kind_of(owner), owner["name"].as_str()) else { continue };
                let address = |namespace| (cluster.clone(), kind.name.clone(), ObjectKey::new(namespace, name));
                if let Some(uid) = uids.get(&address(key.namespace())).or_else(|| uids.get(&address(None))) {
                    owner["uid"] = json!(uid);
                }
            }
        }
    }

    /// Every kind is served.
    pub fn resource(&self, name: &GroupKind, version: Option<&str>) -> Resource {
        let mut of_kind = self.objects.iter().filter(|((_, kind, _), _)| kind == name);
        let version = version.map(Into::into).or_else(|| Some(kind_of(&of_kind.next()?.1.stored)?.version));
        let kind = Kind { name: name.clone(), version: version.unwrap_or_else(|| "v1".into()) };
        self.definitions.resource(&kind).unwrap_or_else(|| Resource {
            plural: builtin::plural(&name.kind),
            is_namespaced: self.namespaced.contains(name),
            is_terminating: false,
            kind,
        })
    }

    pub fn within(&self, cluster: Option<&str>, kind: &GroupKind) -> Vec<&FileObject> {
        let first = (cluster.map(str::to_owned), kind.clone(), ObjectKey::first_in(None));
        let range = self.objects.range(first..).take_while(|(at, _)| at.0.as_deref() == cluster && at.1 == *kind);
        let objects: Vec<_> = range.map(|(_, object)| object).collect();
        self.assumed.lock().extend(objects.iter().filter(|it| it.position.is_none()).map(|it| it.key.to_string()));
        objects
    }
}

impl FileObject {
    /// What has been exported from a cluster is taken as it is, and anything else as `kubectl apply` would store it.
    fn new(kind: &Kind, key: &ObjectKey, manifest: &Value, number: usize) -> Option<Self> {
        let mut manifest = manifest.clone();
        Snapshot::parse(&manifest.to_string(), "", "", &Projection::default()).ok()?;
        json_patch::merge(&mut manifest, &json!({"metadata": {"annotations": {CLUSTER: null}}}));
        let mut stored = manifest.clone();
        if text(&manifest, "uid").is_none() && manifest["metadata"]["managedFields"].is_null() {
            json_patch::merge(&mut stored, &apply(kind, key, &Value::Null, &manifest)?);
        }
        // Copies of an export would otherwise pass for one object.
        let uid = format!("object-{number}");
        let identity = json!({"name": key.name(), "namespace": key.namespace(), "uid": uid, "resourceVersion": "1"});
        json_patch::merge(&mut stored, &json!({"metadata": identity}));
        if kind.name.is("", "Namespace") {
            json_patch::merge(&mut stored, &json!({"metadata": {"labels": {NAME_LABEL: key.name()}}}));
        }
        Some(Self { key: key.clone(), uid: uid.into(), stored, position: None })
    }
}

/// The manifest with what the rules have made of it, and with nothing that a server or a record adds.
pub(super) fn as_manifest(manifest: &Value, mut stored: Value) -> Value {
    let mut metadata = manifest["metadata"].clone();
    for (map, bookkeeping) in [("labels", &[NAME_LABEL][..]), ("annotations", &[LAST_APPLIED, CLUSTER])] {
        let written = &manifest["metadata"][map];
        let mut entries = stored["metadata"][map].as_object().cloned().unwrap_or_default();
        for key in bookkeeping.iter().filter(|key| **key != NAME_LABEL || manifest["kind"] == "Namespace") {
            entries.remove(*key);
            entries.extend(written.get(key).map(|value| ((*key).to_owned(), value.clone())));
        }
        entries.retain(|key, _| !key.starts_with(record::PREFIX));
        let is_kept = !entries.is_empty() || *written == json!({});
        json_patch::merge(&mut metadata, &json!({map: null}));
        json_patch::merge(&mut metadata, &json!({map: is_kept.then_some(entries), "managedFields": null}));
    }
    stored["metadata"] = metadata;
    for field in ["apiVersion", "kind"] {
        stored[field] = manifest[field].clone();
    }
    stored
}
