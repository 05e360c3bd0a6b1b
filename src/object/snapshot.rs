use std::{collections::BTreeSet, sync::Arc};

use super::{
    Claim, Entries, GroupKind, Manager, ObjectKey, Path, Step, Str,
    intern::Pool,
    json::{self, Nested},
    record,
};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Annotations that hold a whole object, secrets included. Their values are dropped on arrival.
pub const WHOLE_OBJECT_KEYS: [&str; 3] = [LAST_APPLIED, "objectset.rio.cattle.io/applied", "kapp.k14s.io/original"];

/// Longer annotations are kept as a digest, unless a rule reads or holds them.
pub(super) const LONG_VALUE: usize = 256;

/// Stands for the object's own key in a stored record, so that the targets of one source share one text. No
/// readable record has this character, since JSON escapes it.
pub(super) const OWN_KEY: &str = "\0";

/// Stands in the body for a path that asks a list for a field. That is a mistake, and not an absent value. No server
/// spells JSON like this.
pub(super) const MISSTEP: &str = "[ null ]";

/// What to keep of an object, beyond what every snapshot has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Projection {
    pub(super) values: BTreeSet<Path>,
    pub(super) written: BTreeSet<Path>,
    pub(super) long_annotations: bool,
}

impl Projection {
    pub fn read(&mut self, path: &Path) {
        if path.starts_with(&["metadata", "annotations"]) {
            self.long_annotations = true;
        } else if !path.starts_with(&["metadata", "labels"]) && !is_identity(path) && path.on_secret().is_none() {
            self.values.insert(path.clone());
        }
    }

    pub fn read_all<'a>(&mut self, paths: impl IntoIterator<Item = &'a Path>) {
        for path in paths {
            self.read(path);
        }
    }

    /// Keeps the field's entries, and who manages them.
    pub fn write(&mut self, path: &Path) {
        if !path.starts_with(&["metadata"]) {
            self.values.insert(path.clone());
            self.written.insert(path.clone());
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.values.iter()
    }

    pub fn merge(&mut self, other: &Self) {
        self.values.extend(other.values.iter().cloned());
        self.written.extend(other.written.iter().cloned());
        self.long_annotations |= other.long_annotations;
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.values.is_superset(&other.values)
            && self.written.is_superset(&other.written)
            && self.long_annotations >= other.long_annotations
    }

    /// Whether two snapshots differ at any of its paths.
    pub fn differs(&self, a: &Snapshot, b: &Snapshot) -> bool {
        self.values.iter().any(|path| a.body.get(path.text()) != b.body.get(path.text()))
    }

    pub fn needs_body(&self) -> bool {
        self.values.iter().any(|path| !path.starts_with(&["metadata"]) && !is_type(path))
    }
}

fn is_identity(path: &Path) -> bool {
    matches!(&**path.text(), "metadata.name" | "metadata.namespace" | "metadata.uid")
}

fn is_type(path: &Path) -> bool {
    matches!(&**path.text(), "apiVersion" | "kind")
}

pub(super) static OWNERS: Pool<Arc<[Owner]>> = Pool::new();

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: GroupKind,
    pub name: Str,
    pub uid: Str,
    pub is_controller: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub key: ObjectKey,
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    /// In seconds since the epoch. [`u32::MAX`] if it has yet to be created, or does not say.
    pub created: u32,
    /// It has a `deletionTimestamp`.
    pub is_terminating: bool,
    pub labels: Entries,
    /// A long value may be a digest: compare with [`same_value`]. Read a record with [`Self::record`].
    pub annotations: Entries,
    /// The size of the annotations on the server.
    pub annotation_bytes: usize,
    pub owners: Arc<[Owner]>,
    pub managers: Arc<[Manager]>,
    /// The keys that its last applied manifest lists, in the maps that rules write. Sorted.
    pub declared: Arc<[Claim]>,
    /// The JSON text at each projected path.
    pub body: Entries,
}

/// Whether a value from a snapshot, which may be a digest, is `wanted`.
pub fn same_value(stored: &str, wanted: &str) -> bool {
    stored == wanted || (wanted.len() > LONG_VALUE && is_digest(stored) && stored == digest(wanted))
}

pub fn is_digest(stored: &str) -> bool {
    stored.starts_with('\0')
}

pub(super) fn digest(value: &str) -> String {
    format!("\0{:016x}", record::digest(value))
}

impl Snapshot {
    pub fn is_controlled(&self) -> bool {
        self.owners.iter().any(|owner| owner.is_controller)
    }

    /// The memory that it would take if it shared nothing with other objects.
    pub fn bytes(&self) -> usize {
        const TEXT_OVERHEAD: usize = 40;
        let maps = [&self.labels, &self.annotations, &self.body].map(|map| map.bytes() + map.len() * 2 * TEXT_OVERHEAD);
        let claims = self.managers.iter().flat_map(|manager| &manager.claims).chain(&*self.declared);
        let claims = claims.map(|claim| claim.parent.len() + claim.member.len() + TEXT_OVERHEAD);
        let managers = self.managers.iter().map(|manager| manager.name.len() + 2 * TEXT_OVERHEAD);
        let owners = self.owners.iter().map(|Owner { kind, name, uid, .. }| {
            kind.group.len() + kind.kind.len() + name.len() + uid.len() + 4 * TEXT_OVERHEAD
        });
        let parts = maps.into_iter().chain(claims).chain(managers).chain(owners);
        2 * size_of::<Self>() + self.key.as_str().len() + parts.sum::<usize>()
    }

    pub fn differs_only_in_revision(&self, other: &Self) -> bool {
        Self { resource_version: other.resource_version.clone(), ..self.clone() } == *other
    }

    /// The JSON text at a projected path.
    pub fn json(&self, path: &Path) -> Option<&str> {
        self.body.get(path.text()).map(|json| &**json).filter(|json| *json != MISSTEP)
    }

    /// Whether the path asks a list for a field, or a single value for anything.
    pub fn has_no_fields_on_the_way(&self, path: &Path) -> bool {
        if path.steps().len() > 3 && self.metadata_map(&path.prefix(2)).is_some() {
            return matches!(self.value(&path.prefix(3)), Ok(Some(_)));
        }
        self.body.get(path.text()).is_some_and(|json| *json == MISSTEP)
    }

    /// The labels or the annotations, if `path` is either.
    pub fn metadata_map(&self, path: &Path) -> Option<&Entries> {
        match &**path.text() {
            "metadata.labels" => Some(&self.labels),
            "metadata.annotations" => Some(&self.annotations),
            _ => None,
        }
    }

    /// The one value at `path`, as text.
    pub fn value(&self, path: &Path) -> Result<Option<Str>, Nested> {
        if let [Step::Key(first), Step::Key(second), rest @ ..] = path.steps()
            && &**first == "metadata"
        {
            match (&**second, rest) {
                ("name", []) => return Ok(Some(self.key.name().into())),
                ("namespace", []) => return Ok(self.key.namespace().map(Str::from)),
                ("uid", []) => return Ok(Some(Str::from(&*self.uid)).filter(|uid| !uid.is_empty())),
                ("labels" | "annotations", []) => return Err(Nested),
                ("labels", [Step::Key(key)]) => return Ok(self.labels.get(key).cloned()),
                ("annotations", [Step::Key(key)]) => return Ok(self.annotations.get(key).cloned()),
                _ => {}
            }
        }
        self.json(path).map_or(Ok(None), json::scalar)
    }

    /// The values at `path` that can pair two objects: none that is empty or nested. Sorted.
    pub fn pairing_values(&self, path: &Path) -> Vec<Str> {
        let mut values: Vec<_> = if path.has_wildcard() {
            let items = self.json(path).and_then(json::items).into_iter().flatten();
            items.filter_map(|item| json::scalar(item.get()).ok()?).collect()
        } else {
            self.value(path).ok().flatten().into_iter().collect()
        };
        values.retain(|value| !value.is_empty());
        values.sort();
        values.dedup();
        values
    }

    /// Whether another revision has something else at `path`. Records do not count.
    pub fn differs_at(&self, other: &Self, path: &Path) -> bool {
        let ordinary = |(key, _): &(&Str, &Str)| !key.starts_with(record::PREFIX);
        match self.metadata_map(path).zip(other.metadata_map(path)) {
            Some((ours, theirs)) => !ours.iter().filter(ordinary).eq(theirs.iter().filter(ordinary)),
            None if self.body.get(path.text()) != other.body.get(path.text()) => true,
            None => self.value(path) != other.value(path),
        }
    }

    /// The text of the record in the annotation `key`.
    pub fn record(&self, key: &str) -> Option<String> {
        self.annotations.get(key).map(|stored| stored.replacen(OWN_KEY, self.key.as_str(), 1))
    }

    /// Each rule's record as it is stored, by the rule's id.
    pub fn records(&self) -> impl Iterator<Item = (&str, &Str)> {
        self.annotations.iter().filter_map(|(key, text)| Some((key.strip_prefix(record::PREFIX)?, text)))
    }

    /// Whether the rule's record or field manager is on the object.
    pub fn is_marked_by(&self, rule: &str) -> bool {
        self.rule_ids().any(|id| id == rule)
    }

    /// The ids of the rules whose record or field manager is on the object. An id may come twice.
    pub fn rule_ids(&self) -> impl Iterator<Item = &str> {
        self.records().map(|(id, _)| id).chain(self.managers.iter().filter_map(Manager::rule_id))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(json: &str, paths: &[&str]) -> Snapshot {
        let mut projection = Projection::default();
        for path in paths {
            projection.read(&path.parse().unwrap());
        }
        Snapshot::parse(json, "v1", "Pod", &projection).unwrap()
    }

    #[test]
    fn values_are_read_as_the_server_spelled_them() {
        let json = r#"{"metadata":{"name":"a","finalizers":["f"],"labels":{"x.io\/y":""}},"spec":{"n":1e+21,"b":true,"l":[{"s":"é"}],"z":null}}"#;
        for (path, expected) in [
            ("metadata.name", Ok(Some("a"))),
            ("metadata.namespace", Ok(None)),
            ("metadata.labels['x.io/y']", Ok(Some(""))),
            ("metadata.finalizers[0]", Ok(Some("f"))),
            ("metadata", Err(Nested)),
            ("kind", Ok(Some("Pod"))),
            ("spec.n", Ok(Some("1e+21"))),
            ("spec.b", Ok(Some("true"))),
            ("spec.l[0].s", Ok(Some("é"))),
            ("spec.l[1].s", Ok(None)),
            ("spec.z", Ok(None)),
            ("spec.b.deeper", Ok(None)),
            ("spec.l", Err(Nested)),
        ] {
            let value = parse(json, &[path]).value(&path.parse().unwrap());
            assert_eq!(value, expected.map(|value| value.map(Str::from)), "{path}");
        }
    }

    #[test]
    fn records_that_differ_only_in_their_object_are_stored_once_and_read_back_whole() {
        let key = "applied.metasync.dev/r";
        let target = |name: &str, record: &str| {
            parse(&json!({"metadata": {"namespace": "n", "name": name, "annotations": {key: record}}}).to_string(), &[])
        };
        let [a, b] = ["a", "b"].map(|name| target(name, &format!(r#"{{"object":"/Pod/n/{name}"}}"#)));
        assert!(Str::ptr_eq(a.annotations.get(key).unwrap(), b.annotations.get(key).unwrap()));
        for text in [r#"{"object":"/Pod/n/a","keys":["n/a"]}"#, r#"{"object":"/Pod/n/ab"}"#, "n/b", ""] {
            assert_eq!(target("a", text).record(key).unwrap(), text);
        }
        assert_eq!(target("a", "{\"object\":\"/Pod/\0\"}").record(key).unwrap(), "");
    }

    #[test]
    fn a_long_annotation_is_kept_only_for_a_rule_that_reads_it() {
        let long = "x".repeat(1000);
        let json = json!({"metadata": {"annotations": {"long": long, WHOLE_OBJECT_KEYS[0]: long}}}).to_string();
        let trimmed = parse(&json, &[]);
        let stored = trimmed.annotations.get("long").unwrap();
        assert!(stored.len() < 20 && same_value(stored, &long) && !same_value(stored, &"y".repeat(1000)));
        assert_eq!(trimmed.annotation_bytes, 2004 + WHOLE_OBJECT_KEYS[0].len());

        let read = parse(&json, &["metadata.annotations"]);
        assert_eq!(**read.annotations.get("long").unwrap(), long);
        assert!(read.annotations.get(WHOLE_OBJECT_KEYS[0]).unwrap().is_empty());
    }
}
