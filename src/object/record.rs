//! The annotation in which a rule lists the keys that it owns on an object. `docs/ownership.md` gives the format,
//! which every later release must read.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{GroupKind, ObjectKey, Str};

pub const PREFIX: &str = "applied.metasync.dev/";
const VERSION: u64 = 1;
/// Up to this many keys, going through them is quicker than an index.
const FEW: usize = 8;
/// How Kubernetes makes a name from `generateName`.
const MAX_NAME_PREFIX: usize = 58;
const NAME_SUFFIX: usize = 5;

/// The first 16 hex digits of a SHA-256, as a number.
pub fn digest(text: &str) -> u64 {
    Sha256::digest(text).iter().take(8).fold(0, |digits, byte| digits << 8 | u64::from(*byte))
}

/// How a record names its object.
pub fn object_name(kind: &GroupKind, key: &ObjectKey) -> String {
    [&kind.group, &kind.kind, key.as_str()].join("/")
}

/// The name by which a record knows an object whose name the server has yet to generate.
pub fn generated_name(prefix: &str) -> String {
    prefix.chars().take(MAX_NAME_PREFIX).chain(['*']).collect()
}

/// Whether `recorded`, the name in a record, means this object.
pub fn names(recorded: &str, object: &str) -> bool {
    let suffix = recorded.strip_suffix('*').and_then(|prefix| object.strip_prefix(prefix));
    recorded == object || suffix.is_some_and(|suffix| suffix.len() == NAME_SUFFIX)
}

/// The digests of the objects that a key has come through, its origin first. Empty for a literal.
pub type Trail = Vec<Str>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OwnedValue {
    pub value: Str,
    pub trail: Trail,
    /// The digest of the uid of the trail's only object. It tells that from a later object of its name.
    pub origin_uid: Option<Str>,
    /// The object at the trail's last step.
    pub source: Option<SourceId>,
    /// The rule no longer wants the key, and any other rule may take it over.
    pub offered: bool,
    pub found: Option<Arc<Found>>,
    /// No field manager of the rule owns the key, so that anyone may set it without a conflict.
    pub is_unmanaged: bool,
}

/// Tells a source from an earlier or later object of its name. Both parts are digests.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceId {
    pub uid: Str,
    /// Where the trail would not find it again: that has its server rather than its Secret, or stands for all sources.
    pub name: Option<Str>,
}

/// As a record has it.
pub fn value_digest(value: &str) -> Str {
    format!("{:016x}", digest(value)).into()
}

/// Of a key that was there before the rule, and whose value the rule has not changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// Of the value. After a restart, only this tells a change of the source from an edit of the target.
    pub digest: Str,
    /// The last step of the trail.
    pub source: Option<Str>,
    /// The path of the value on the source, unless that is the same as on the target.
    pub from: Option<Str>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub struct Record {
    v: u64,
    hash: String,
    pub object: String,
    pub held: Vec<RecordedKeys>,
    /// The digest of the name of the Secret whose metadata the values depend on. Another may lead to the same object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<Str>,
    /// By path and key, the values that the target alone would not tell.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<Str, BTreeMap<Str, Str>>,
    /// The position of each key in `held`, sorted by path and key. The text may have them in any order.
    #[serde(skip)]
    index: OnceLock<Vec<(usize, usize)>>,
}

/// The keys of one path that came the same way.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct RecordedKeys {
    pub path: Str,
    pub keys: Vec<Str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Trail,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin_uid: Option<Str>,
    /// Left out where `origin_uid` says the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source_uid: Option<Str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source_name: Option<Str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offered: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    found: BTreeMap<Str, Str>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    found_from: BTreeMap<Str, Str>,
    /// The digest of each unowned key's value. It tells the rule's value from one that someone has set since.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unowned: BTreeMap<Str, Str>,
}

impl RecordedKeys {
    pub fn source(&self) -> Option<SourceId> {
        let uid = self.source_uid.as_ref().or(self.origin_uid.as_ref())?;
        Some(SourceId { uid: uid.clone(), name: self.source_name.clone() })
    }

    pub fn found(&self, key: &str) -> Option<Found> {
        let digest = self.found.get(key)?.clone();
        Some(Found { digest, source: self.via.last().cloned(), from: self.found_from.get(key).cloned() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unusable {
    Unreadable,
    /// Written for another object, which is named.
    Copied(String),
    LaterVersion(u64),
}

impl Record {
    /// `all_owned` are (path, key, value). A rule that owns nothing has no record.
    pub fn new(object: &str, all_owned: &[(&Str, &Str, &OwnedValue)]) -> Option<Self> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &(path, key, owned) in all_owned {
            let way = (path, &owned.trail, &owned.origin_uid, owned.source.as_ref(), owned.offered);
            groups.entry(way).or_default().push((key, owned));
        }
        let held = groups.into_iter().map(|((path, via, origin_uid, source, offered), mut keys)| {
            keys.sort_by_key(|(key, _)| *key);
            let found = || keys.iter().filter_map(|&(key, owned)| Some((key.clone(), owned.found.as_ref()?)));
            let unowned = keys.iter().filter(|(_, owned)| owned.is_unmanaged);
            RecordedKeys {
                path: path.clone(),
                keys: keys.iter().map(|&(key, _)| key.clone()).collect(),
                via: via.clone(),
                origin_uid: origin_uid.clone(),
                source_uid: source.map(|it| it.uid.clone()).filter(|uid| Some(uid) != origin_uid.as_ref()),
                source_name: source.and_then(|it| it.name.clone()),
                offered,
                found: found().map(|(key, found)| (key, found.digest.clone())).collect(),
                found_from: found().filter_map(|(key, found)| Some((key, found.from.clone()?))).collect(),
                unowned: unowned.map(|&(key, owned)| (key.clone(), value_digest(&owned.value))).collect(),
            }
        });
        let hash = applied_hash(all_owned.iter().map(|(path, key, owned)| (&***path, &***key, &*owned.value)));
        let record = Self {
            v: VERSION,
            hash: format!("{hash:016x}"),
            object: object.to_owned(),
            held: held.collect(),
            through: None,
            values: BTreeMap::new(),
            index: OnceLock::new(),
        };
        (!all_owned.is_empty()).then_some(record)
    }

    pub fn read(text: &str, object: &str) -> Result<Self, Unusable> {
        #[derive(Deserialize)]
        struct Header {
            v: u64,
            #[serde(default)]
            object: serde_json::Value,
        }
        match serde_json::from_str::<Self>(text) {
            Ok(record) if record.v == VERSION && names(&record.object, object) => Ok(record),
            _ => Err(match serde_json::from_str(text) {
                Ok(Header { object: serde_json::Value::String(other), .. }) if !names(&other, object) => {
                    Unusable::Copied(other)
                }
                Ok(Header { v, .. }) if v > VERSION => Unusable::LaterVersion(v),
                _ => Unusable::Unreadable,
            }),
        }
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Whether these (path, key, value) entries are those that the record was written with.
    pub fn is_of<'a>(&self, entries: impl Iterator<Item = (&'a str, &'a str, &'a str)>) -> bool {
        self.hash == format!("{:016x}", applied_hash(entries))
    }

    pub fn value(&self, path: &str, key: &str) -> Option<&Str> {
        self.values.get(path)?.get(key)
    }

    pub fn find(&self, path: &str, key: &str) -> Option<&RecordedKeys> {
        if self.held.len() <= FEW && self.held.iter().map(|held| held.keys.len()).sum::<usize>() <= FEW {
            return self.held.iter().find(|held| *held.path == *path && held.keys.iter().any(|held| **held == *key));
        }
        let name = |&(group, key): &(usize, usize)| (&*self.held[group].path, &*self.held[group].keys[key]);
        let index = self.index.get_or_init(|| {
            let groups = self.held.iter().enumerate();
            let mut index: Vec<_> =
                groups.flat_map(|(group, held)| (0..held.keys.len()).map(move |key| (group, key))).collect();
            index.sort_by_key(name);
            index
        });
        let first = index.get(index.partition_point(|position| name(position) < (path, key)))?;
        (name(first) == (path, key)).then(|| &self.held[first.0])
    }
}

/// The digest of (path, key, value) entries as canonical JSON (RFC 8785), which sorts by UTF-16 code units.
pub fn applied_hash<'a>(entries: impl Iterator<Item = (&'a str, &'a str, &'a str)>) -> u64 {
    let order = |a: &str, b: &str| a.encode_utf16().cmp(b.encode_utf16());
    let quote = |text: &str| serde_json::to_string(text).unwrap_or_default();
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by(|a, b| order(a.0, b.0).then_with(|| order(a.1, b.1)));
    let paths = entries.chunk_by(|a, b| a.0 == b.0).map(|entries| {
        let members: Vec<_> = entries.iter().map(|(_, key, value)| [quote(key), quote(value)].join(":")).collect();
        format!("{}:{{{}}}", quote(entries.first().map_or("", |entry| entry.0)), members.join(","))
    });
    digest(&format!("{{{}}}", paths.collect::<Vec<_>>().join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As release 0.1.0 stores it. Never edit this text: add another for a new format.
    const VERSION_1: &str = r#"{"v":1,"hash":"c96957342c1fe9d5","object":"apps/Deployment/shop/api","held":[{"path":"metadata.annotations","keys":["b"],"offered":true},{"path":"metadata.labels","keys":["a"],"via":["0123456789abcdef"]}]}"#;

    #[test]
    fn version_1_is_written_and_read_as_released() {
        let copied = OwnedValue {
            value: "1".into(),
            trail: vec!["0123456789abcdef".into()],
            offered: false,
            found: None,
            ..OwnedValue::default()
        };
        let literal =
            OwnedValue { value: "2".into(), trail: vec![], offered: true, found: None, ..OwnedValue::default() };
        let (labels, annotations, a, b) =
            ("metadata.labels".into(), "metadata.annotations".into(), "a".into(), "b".into());
        let object = "apps/Deployment/shop/api";
        let record = Record::new(object, &[(&labels, &a, &copied), (&annotations, &b, &literal)]).unwrap();
        assert_eq!(record.text(), VERSION_1);
        assert_eq!(Record::read(VERSION_1, object), Ok(record));
    }

    #[test]
    fn found_keys_are_an_addition_to_version_1() {
        let found = Found { digest: "d".into(), source: Some("s".into()), from: Some("spec.zone".into()) };
        let owned = OwnedValue {
            value: "1".into(),
            trail: vec!["s".into()],
            offered: false,
            found: Some(found.clone().into()),
            ..OwnedValue::default()
        };
        let text = Record::new("o", &[(&"p".into(), &"a".into(), &owned)]).unwrap().text();
        assert!(text.ends_with(r#""keys":["a"],"via":["s"],"found":{"a":"d"},"foundFrom":{"a":"spec.zone"}}]}"#));
        assert_eq!(Record::read(&text, "o").unwrap().find("p", "a").unwrap().found("a"), Some(found));
    }

    #[test]
    fn a_source_is_an_addition_to_version_1_that_repeats_no_origin() {
        for (origin_uid, name, expected) in [
            (None, None, r#""sourceUid":"u""#),
            (Some("u"), Some("n"), r#""originUid":"u","sourceName":"n""#),
            (Some("o"), None, r#""originUid":"o","sourceUid":"u""#),
        ] {
            let source = Some(SourceId { uid: "u".into(), name: name.map(Str::from) });
            let owned = OwnedValue { origin_uid: origin_uid.map(Str::from), source, ..OwnedValue::default() };
            let text = Record::new("o", &[(&"p".into(), &"a".into(), &owned)]).unwrap().text();
            assert!(text.ends_with(&format!(r#""keys":["a"],{expected}}}]}}"#)), "{text}");
            assert_eq!(Record::read(&text, "o").unwrap().find("p", "a").unwrap().source(), owned.source);
        }
    }

    #[test]
    fn keys_are_looked_up_in_any_order() {
        let held = r#"[{"path":"q","keys":["z","y","x","w","v"]},{"path":"p","keys":["e","d","c","b","z"]}]"#;
        let record = Record::read(&format!(r#"{{"v":1,"hash":"","object":"o","held":{held}}}"#), "o").unwrap();
        for held in &record.held {
            assert!(held.keys.iter().all(|key| record.find(&held.path, key) == Some(held)));
        }
        assert_eq!([record.find("p", "y"), record.find("r", "z")], [None; 2]);
    }

    #[test]
    fn records_that_are_not_for_this_object_and_release_are_told_apart() {
        for (text, why) in [
            (VERSION_1, Unusable::Copied("apps/Deployment/shop/api".to_owned())),
            (r#"{"v":2,"anything":[]}"#, Unusable::LaterVersion(2)),
            (r#"{"v":1}"#, Unusable::Unreadable),
            ("", Unusable::Unreadable),
            ("[", Unusable::Unreadable),
        ] {
            assert_eq!(Record::read(text, "apps/ReplicaSet/shop/api"), Err(why), "{text}");
        }
    }

    #[test]
    fn a_record_from_before_a_name_was_generated_is_for_the_names_that_it_could_get() {
        let recorded = format!("/Pod/shop/{}", generated_name("web-"));
        for (object, expected) in [
            ("/Pod/shop/web-x7k2p", true),
            ("/Pod/shop/web-x7k2p-debug", false),
            ("/Pod/shop/web-", false),
            ("/Pod/bank/web-x7k2p", false),
        ] {
            assert_eq!(names(&recorded, object), expected, "{object}");
        }
        assert!(names(&generated_name(&"n".repeat(80)), &"n".repeat(63)));
    }

    #[test]
    fn the_hash_sorts_and_escapes_as_canonical_json_does() {
        let entries = [("p", "\u{fb33}", "\u{1}\n"), ("p", "\u{1f600}", "é\"/")];
        let canonical = "{\"p\":{\"\u{1f600}\":\"é\\\"/\",\"\u{fb33}\":\"\\u0001\\n\"}}";
        assert_eq!(applied_hash(entries.into_iter()), digest(canonical));
    }
}
