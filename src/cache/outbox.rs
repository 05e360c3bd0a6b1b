//! What the cache has to say: events for its subscribers, and the watches that it asks a driver for.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::Instant,
};

use parking_lot::Mutex;

use super::{Event, TargetSetId};
use crate::{
    cluster::{Access, Query},
    object::{GroupKind, ObjectKey, Str},
    rule::{Destination, Kind},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId(u64);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoreKey {
    pub access: Access,
    pub kind: GroupKind,
    /// `None` takes any that is served.
    pub version: Option<Str>,
    pub namespace: Option<String>,
    /// Only the object of this name.
    pub name: Option<String>,
}

impl StoreKey {
    pub fn covers(&self, object: &ObjectKey) -> bool {
        object.is_in(self.namespace.as_deref()) && self.name.as_ref().is_none_or(|name| name == object.name())
    }

    pub fn query(&self) -> Query {
        let Self { kind, version, namespace, name, .. } = self.clone();
        Query { kind, version, namespace, name, while_terminating: false, lists_once: false }
    }
}

/// The schemas of the fields that one target set writes.
#[derive(Clone, Debug)]
pub struct SchemaQuery {
    pub set: TargetSetId,
    pub access: Access,
    pub kind: Kind,
    pub fields: Vec<Destination>,
}

#[derive(Debug)]
pub enum WatchEffect {
    Open(WatchId, StoreKey),
    OpenSchemas(WatchId, SchemaQuery),
    /// A subscriber needs more of each object than is kept, so the list has to start over.
    Relist(WatchId),
    /// Asks discovery whether the kind is still served at this time or later.
    Confirm(WatchId, Instant),
    /// The Secret that leads to the watch's cluster has this `resourceVersion` now.
    SecretRevised(WatchId, String),
    Close(WatchId),
}

#[derive(Default)]
pub(super) struct Outbox {
    pub events: Mutex<VecDeque<Event>>,
    pub effects: Mutex<Vec<WatchEffect>>,
    /// By how many bytes the stores of tenants have grown since that was last asked.
    pub tenants_growth: AtomicUsize,
    last_watch: AtomicU64,
}

impl Outbox {
    pub fn open(self: &Arc<Self>, effect: impl FnOnce(WatchId) -> WatchEffect) -> OpenWatch {
        let id = WatchId(self.last_watch.fetch_add(1, Ordering::Relaxed));
        self.effects.lock().push(effect(id));
        OpenWatch { id, outbox: self.clone() }
    }
}

/// Dropping it closes the watch.
pub struct OpenWatch {
    pub id: WatchId,
    outbox: Arc<Outbox>,
}

impl OpenWatch {
    pub(super) fn ask(&self, effect: WatchEffect) {
        self.outbox.effects.lock().push(effect);
    }
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        self.ask(WatchEffect::Close(self.id));
    }
}
