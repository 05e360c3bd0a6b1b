//! The stores in use, and subscribing to them.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ops::Deref,
    sync::{Arc, Weak, atomic::Ordering},
};

use parking_lot::Mutex;

use super::{
    Event, OpenWatch, SchemaQuery, Store, StoreKey, WatchEffect, WatchId, WatchSpec, census::Census,
    objects::ListNumber, outbox::Outbox,
};
use crate::{
    cluster::Access,
    object::{Document, GroupKind, Snapshot},
    rule::SecretKey,
};

/// Stores that agree in cluster, kind and namespace have the same objects, whoever reads them.
type Collection = (Option<SecretKey>, GroupKind, Option<String>);

fn collection(key: &StoreKey, namespace: Option<&str>) -> Collection {
    (key.access.cluster().map(SecretKey::plain), key.kind.clone(), namespace.map(str::to_owned))
}

#[derive(Default)]
pub struct Cache {
    pub census: Arc<Census>,
    is_preview: bool,
    outbox: Arc<Outbox>,
    by_collection: Mutex<HashMap<Collection, Vec<Weak<Store>>>>,
    by_watch: Mutex<BTreeMap<WatchId, (Collection, Weak<Store>)>>,
}

impl Cache {
    pub fn for_preview() -> Self {
        Self { is_preview: true, ..Self::default() }
    }

    pub fn subscribe(&self, key: StoreKey, spec: WatchSpec) -> Subscription {
        let collection = collection(&key, key.namespace.as_deref());
        let mut by_collection = self.by_collection.lock();
        let stores = by_collection.entry(collection.clone()).or_default();
        // Else a tenant's rule that reads too much would take those that read little over the budget with it.
        let shares_with_all = self.is_preview || !matches!(key.access, Access::Tenant(_));
        let fits = |store: &Arc<Store>| store.key == key && (shares_with_all || store.wanted() == spec.projection);
        let known = stores.iter().filter_map(Weak::upgrade).find(fits);
        let store = known.unwrap_or_else(|| {
            let server = self.stores().iter().filter(|it| it.key.access == key.access).find_map(|it| it.server());
            let store = Arc::new(Store::new(key, &self.outbox, &self.census, server, self.is_preview));
            stores.push(Arc::downgrade(&store));
            self.by_watch.lock().insert(store.watch.id, (collection, Arc::downgrade(&store)));
            store
        });
        Subscription { id: store.add(spec.clone()), store, spec }
    }

    pub fn watch_schemas(&self, query: SchemaQuery) -> OpenWatch {
        self.outbox.open(|id| WatchEffect::OpenSchemas(id, query))
    }

    pub fn store(&self, watch: WatchId) -> Option<Arc<Store>> {
        self.by_watch.lock().get(&watch)?.1.upgrade()
    }

    pub fn stores(&self) -> Vec<Arc<Store>> {
        self.by_watch.lock().values().filter_map(|(_, store)| store.upgrade()).collect()
    }

    pub fn announce(&self, event: Event) {
        self.outbox.events.lock().push_back(event);
    }

    /// In bytes, since the last call.
    pub fn take_tenants_growth(&self) -> usize {
        self.outbox.tenants_growth.swap(0, Ordering::Relaxed)
    }

    pub fn has_events(&self) -> bool {
        !self.outbox.events.lock().is_empty()
    }

    pub fn next_event(&self) -> Option<Event> {
        let mut events = self.outbox.events.lock();
        let event = events.pop_front();
        if event.is_none() {
            // Gives back the memory of a burst.
            *events = VecDeque::new();
        }
        event
    }

    /// What a driver is to do, in this order.
    pub fn take_effects(&self) -> Vec<WatchEffect> {
        let effects = std::mem::take(&mut *self.outbox.effects.lock());
        for effect in &effects {
            if let WatchEffect::Close(watch) = effect {
                self.forget(*watch);
            }
        }
        effects
    }

    fn forget(&self, watch: WatchId) {
        let Some((collection, _)) = self.by_watch.lock().remove(&watch) else { return };
        let mut by_collection = self.by_collection.lock();
        let mut stores = by_collection.remove(&collection).unwrap_or_default();
        stores.retain(|store| store.strong_count() > 0);
        if !stores.is_empty() {
            by_collection.insert(collection, stores);
        }
    }

    /// The stores that have a copy of `object`, which is in `store` and about to be written.
    pub fn copies(&self, store: &Arc<Store>, object: &Snapshot) -> Copies {
        let stores = self.by_collection.lock();
        let namespaces = [None].into_iter().chain(object.key.namespace().map(Some));
        let others = namespaces.filter_map(|namespace| stores.get(&collection(&store.key, namespace))).flatten();
        let others = others.filter_map(Weak::upgrade).filter(|other| {
            !Arc::ptr_eq(other, store)
                && (other.key.version == store.key.version || !other.needs_body())
                && other.objects().get(&object.key).is_some()
        });
        let numbered = |store: Arc<Store>| {
            let list = store.objects().list_number();
            (store, list)
        };
        Copies([store.clone()].into_iter().chain(others).map(numbered).collect())
    }
}

/// Where the answer to a write goes, so that the next plan of any rule starts from it rather than waits for a watch.
/// The store that the write was planned from comes first.
pub struct Copies(Vec<(Arc<Store>, ListNumber)>);

impl Copies {
    pub fn need_body(&self) -> bool {
        self.0.iter().any(|(store, _)| store.needs_body())
    }

    /// Returns the answer as the first store keeps it, unless that store has started over meanwhile.
    pub fn update(&self, json: &str) -> serde_json::Result<Option<Arc<Snapshot>>> {
        let answer = Document::parse(json)?;
        let answers = self.0.iter().map(|(store, list)| store.put_answer(*list, &answer));
        Ok(answers.collect::<Result<Vec<_>, _>>()?.into_iter().next().flatten())
    }
}

pub struct Subscription {
    store: Arc<Store>,
    id: u64,
    pub spec: WatchSpec,
}

impl Deref for Subscription {
    type Target = Arc<Store>;

    fn deref(&self) -> &Arc<Store> {
        &self.store
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.store.remove(self.id);
    }
}
