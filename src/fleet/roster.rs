//! The Secrets that lead to one rule's clusters: which of them its `secretSelector`s select, and their metadata for
//! `$cluster`. It has no credentials.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    api::Status,
    cache::{Cache, EventFilter, Role, State, Store, StoreKey, Subscription, Tag, TargetSetId, WatchSpec},
    cluster::{Access, Fault, Purpose, ReadyCondition},
    object::{ObjectKey, Projection, Snapshot},
    rule::{Fleet, Kind, Location, Rule, Scope, SecretKey},
};

/// A namespace, and the name of its one Secret that matters, if only one does.
type Watched = (String, Option<String>);

pub struct Roster {
    /// Tags its events.
    pub id: TargetSetId,
    watches: BTreeMap<Watched, Watch>,
    /// The Secrets that have led the rule to a cluster, as its status has them.
    proven: BTreeSet<String>,
}

struct Watch {
    store: Subscription,
    /// As of when the store was last current, so that no cluster leaves because its Secret cannot be read.
    secrets: Option<BTreeMap<ObjectKey, Arc<Snapshot>>>,
}

impl Roster {
    pub fn new(id: TargetSetId) -> Self {
        Self { id, watches: BTreeMap::new(), proven: BTreeSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    /// `locations` are all that the rule reads or writes now.
    pub fn update<'a>(&mut self, rule: &Rule, locations: impl Iterator<Item = &'a Location>, cache: &Cache) {
        let paths = rule.secret_paths().concat();
        let mut projection = Projection::default();
        projection.read_all(&paths);
        let clusters = locations.filter_map(|at| at.cluster.as_ref());
        let wanted: BTreeSet<_> = clusters.filter(|it| it.is_selected || !paths.is_empty()).map(watched).collect();
        let mut earlier = std::mem::take(&mut self.watches);
        for (namespace, name) in wanted {
            let watch = match earlier.remove(&(namespace.clone(), name.clone())) {
                Some(watch) if watch.store.spec.projection == projection => watch,
                known => {
                    let Kind { name: kind, version } = Kind::new("v1", "Secret");
                    let (version, namespace, name) = (Some(version), Some(namespace.clone()), name.clone());
                    let spec = WatchSpec {
                        projection: projection.clone(),
                        index: None,
                        filter: EventFilter::everything(),
                        tag: Tag { set: self.id, role: Role::Secrets },
                    };
                    let store =
                        cache.subscribe(StoreKey { access: Access::Operator, kind, version, namespace, name }, spec);
                    // Those of before may lack a long annotation that the rule now reads.
                    let is_whole = |known: &Watch| known.store.spec.projection.covers(&projection);
                    Watch { store, secrets: known.filter(is_whole).and_then(|known| known.secrets) }
                }
            };
            self.watches.insert((namespace, name), watch);
        }
        for Watch { store, secrets } in self.watches.values_mut() {
            if let Some(current) = store.current() {
                *secrets = Some(current.within(None).map(|secret| (secret.key.clone(), secret.clone())).collect());
            }
        }
    }

    pub fn remember(&mut self, status: &Status) {
        let written = status.fleet_inventory.iter();
        let written = written.flat_map(|group| group.secrets.iter().map(|name| format!("{}/{name}", group.namespace)));
        self.proven = written.chain(status.source_clusters.iter().cloned()).collect();
    }

    pub fn has_led_to_cluster(&self, secret: &SecretKey) -> bool {
        self.proven.contains(&secret.to_string())
    }

    /// Whether the store's Secret has something other than credentials, and so counts as not selected. One that has
    /// led to a cluster never does, however broken it is.
    pub fn passes_over(&self, store: &Store) -> bool {
        store.state() == State::Failed(Fault::NotACluster)
            && !store.key.access.cluster().is_some_and(|secret| self.has_led_to_cluster(secret))
    }

    /// `Ok(true)` once every Secret has been seen.
    pub fn readiness(&self) -> Result<bool, ReadyCondition> {
        for ((namespace, name), Watch { store, .. }) in &self.watches {
            let State::Failed(fault) = store.state() else { continue };
            let (namespace, name) = (namespace.clone(), name.clone().unwrap_or_else(|| "*".to_owned()));
            let purpose = if store.is_preview { Purpose::Preview } else { Purpose::Source };
            let (fault, access) = match fault {
                Fault::Forbidden { .. } => {
                    let secret = SecretKey { namespace, name, key: String::new(), is_selected: true };
                    (Fault::SecretForbidden, Access::Remote(secret))
                }
                fault => (fault, Access::Operator),
            };
            return Err(fault.describe(&access, &Kind::new("v1", "Secret"), purpose));
        }
        Ok(self.watches.values().all(|watch| watch.secrets.is_some()))
    }

    pub fn secret(&self, cluster: &SecretKey) -> Option<&Arc<Snapshot>> {
        self.watches.get(&watched(cluster))?.secrets.as_ref()?.get(&cluster.object())
    }

    /// In the order of their names.
    pub fn clusters(&self, fleet: &Fleet) -> impl Iterator<Item = SecretKey> {
        let secrets = self.watches.get(&(fleet.namespace.clone(), None)).and_then(|watch| watch.secrets.as_ref());
        let secrets = secrets.into_iter().flat_map(BTreeMap::values);
        secrets.filter(|secret| fleet.selects(secret)).map(|secret| fleet.cluster(secret.key.name()))
    }

    /// The scope's own, or one in each cluster of its fleet.
    pub fn locations(&self, scope: &Scope) -> Vec<Location> {
        let Some(fleet) = &scope.fleet else { return vec![scope.location.clone()] };
        self.clusters(fleet).map(|cluster| Location { cluster: Some(cluster), ..scope.location.clone() }).collect()
    }
}

fn watched(cluster: &SecretKey) -> Watched {
    (cluster.namespace.clone(), (!cluster.is_selected).then(|| cluster.name.clone()))
}
