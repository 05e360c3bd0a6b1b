//! An object's JSON, taken apart in one pass. Most of an object is never looked at again.

use std::{borrow::Cow, fmt, ops::Deref};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{ObjectKey, json::Members, managers::ManagedFields};

pub struct Document<'a> {
    /// All but `metadata`.
    pub(super) body: Members<'a>,
    pub(super) metadata: Metadata<'a>,
}

#[derive(Default)]
pub(super) struct Metadata<'a> {
    name: Cow<'a, str>,
    namespace: Option<Cow<'a, str>>,
    resource_version: Cow<'a, str>,
    pub uid: Cow<'a, str>,
    pub managed_fields: Vec<ManagedFields<'a>>,
    /// All but `managedFields`.
    members: Vec<(Cow<'a, str>, &'a RawValue)>,
}

/// A string that is copied only if it has an escape.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'a> Document<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(self.metadata.namespace.as_deref(), &self.metadata.name)
    }

    pub fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl<'a> Metadata<'a> {
    /// A `null` counts as absent.
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.members
            .iter()
            .rev()
            .find(|(key, _)| key == name)
            .map(|(_, json)| *json)
            .filter(|json| json.get() != "null")
    }

    pub fn members(&self) -> Members<'a> {
        self.members.iter().map(|(key, json)| (key.to_string(), *json)).collect()
    }

    fn text(&self, name: &str) -> serde_json::Result<Option<Cow<'a, str>>> {
        self.get(name).map(|json| serde_json::from_str(json.get()).map(|Text(text)| text)).transpose()
    }

    fn with_identity(self) -> serde_json::Result<Self> {
        Ok(Self {
            name: self.text("name")?.unwrap_or_default(),
            namespace: self.text("namespace")?,
            resource_version: self.text("resourceVersion")?.unwrap_or_default(),
            uid: self.text("uid")?.unwrap_or_default(),
            ..self
        })
    }
}

struct OfDocument;

impl<'a> Visitor<'a> for OfDocument {
    type Value = Document<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Document<'a>, M::Error> {
        let (mut body, mut metadata) = (Members::new(), None);
        while let Some(Text(key)) = map.next_key()? {
            if key == "metadata" {
                metadata = Some(map.next_value()?);
            } else {
                body.insert(key.into_owned(), map.next_value()?);
            }
        }
        Ok(Document { body, metadata: metadata.ok_or_else(|| Error::missing_field("metadata"))? })
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Document<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(OfDocument)
    }
}

struct OfMetadata;

impl<'a> Visitor<'a> for OfMetadata {
    type Value = Metadata<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("metadata")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Metadata<'a>, M::Error> {
        let mut metadata = Metadata { members: Vec::with_capacity(12), ..Metadata::default() };
        while let Some(Text(key)) = map.next_key()? {
            if key == "managedFields" {
                metadata.managed_fields = map.next_value::<Option<_>>()?.unwrap_or_default();
            } else {
                metadata.members.push((key, map.next_value()?));
            }
        }
        metadata.with_identity().map_err(Error::custom)
    }
}

impl<'a> Deserialize<'a> for Metadata<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(OfMetadata)
    }
}
