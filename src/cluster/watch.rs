//! What a reflector is asked for, and what it reports.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{discovery::Resource, fault::Fault, http::encode};
use crate::object::{Document, GroupKind, ObjectKey, Str};

pub struct Query {
    pub kind: GroupKind,
    /// `None` takes any that is served.
    pub version: Option<Str>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// Otherwise a kind counts as not found as soon as its CRD is being deleted.
    pub while_terminating: bool,
    /// Nothing is watched after the first whole list.
    pub lists_once: bool,
}

impl Query {
    pub fn of(resource: &Resource, namespace: Option<&str>, name: Option<&str>) -> Self {
        Self {
            kind: resource.kind.name.clone(),
            version: Some(resource.kind.version.clone()),
            namespace: namespace.map(str::to_owned),
            name: name.map(str::to_owned),
            while_terminating: false,
            lists_once: false,
        }
    }

    /// Ready for further parameters to be appended.
    pub(super) fn url(&self, resource: &Resource) -> String {
        let name = self.name.as_ref().map(|name| format!("fieldSelector=metadata.name%3D{}&", encode(name)));
        format!("{}?{}", resource.collection_url(self.namespace.as_deref()), name.unwrap_or_default())
    }
}

pub enum Change<'a> {
    /// The JSON of an object.
    Present(&'a str),
    Deleted(&'a ObjectKey),
    /// Every object that exists has been `Present` since [`WatchHandler::listing`].
    Listed,
    /// Changes may be late until `Resumed` or `Listed`.
    Interrupted,
    Resumed,
    /// Until `Listed`.
    Failed(Fault),
}

pub trait WatchHandler {
    /// A list begins. Returns whether objects are needed whole, rather than their metadata.
    fn listing(&mut self, resource: &Arc<Resource>) -> bool;
    fn change(&mut self, change: Change) -> serde_json::Result<()>;

    /// A watch has brought an object. It takes a second pass over the event to get at its text.
    fn watched(&mut self, event: &str, _: &Document) -> serde_json::Result<()> {
        self.change(Change::Present(serde_json::from_str::<Event<&RawValue>>(event)?.object.get()))
    }
}

/// One line of a watch.
#[derive(Deserialize)]
pub(super) struct Event<'a, T> {
    pub r#type: &'a str,
    pub object: T,
}

/// Reads only the metadata of an object, and of that only what `M` has.
#[derive(Deserialize)]
pub struct WithMetadata<M> {
    pub metadata: M,
}

/// One revision of one object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub namespace: Option<String>,
    pub name: String,
    pub resource_version: String,
}

impl Identity {
    pub fn of(json: &str) -> serde_json::Result<Self> {
        Ok(serde_json::from_str::<WithMetadata<Self>>(json)?.metadata)
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(self.namespace.as_deref(), &self.name)
    }
}

/// Compares two `resourceVersion`s of one kind. False if either is no number, as on some aggregated APIs.
pub fn is_older(resource_version: &str, than: &str) -> bool {
    matches!((resource_version.parse::<u128>(), than.parse::<u128>()), (Ok(a), Ok(b)) if a < b)
}
