//! The sources of one target set, in one cluster or in those of a fleet, and which of them a target has.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    groups::{Candidates, Group, GroupKey, Groups},
    selection::selects,
    source_cluster::{SourceCluster, cluster_id, correct_guess},
    subscriber::{Duty, Subscriber, cluster_name, describe, is_namespaced, readiness},
};
use crate::{
    api::Reason,
    cache::{ClusterId, Event, EventFilter, Index, ObjectEvent, Role, State, Subscription, Tag},
    cluster::{Fault, Purpose, ReadyCondition},
    object::{Path, Reached},
    plan::{FoundSource, SourceGroup},
    rule::{Evaluations, Kind, Location, Pairing, Rule, Scope},
};

/// The limits of a plan grow with its sources, but for a tenant only up to so many.
const MOST_ALLOWED_FOR_TENANT: usize = 1000;

pub(super) struct Sources {
    pub scope: Scope,
    /// Boxed, since a map has room for eleven from its first entry on.
    pub clusters: BTreeMap<ClusterId, Box<SourceCluster>>,
    /// In the targets' cluster.
    pub via: Vec<Subscription>,
    /// They are in every cluster of a fleet. One that is not current then delays only the targets that it may feed.
    pub is_spread: bool,
    /// Whether the Secrets that it takes are known.
    roster: Result<bool, ReadyCondition>,
    secret_paths: Vec<Path>,
    /// `None` where no event would say that they are out of date.
    pub groups: Option<Groups>,
}

impl Sources {
    /// `target_scopes` are those that lead to `targets`.
    pub fn open(scope: &Scope, targets: &Location, target_scopes: &[Scope], subscriber: &Subscriber) -> Self {
        let via = if let Pairing::Owner { via } = &subscriber.rule.pairing { via.as_slice() } else { &[] };
        let via = via.iter().enumerate().map(|(index, kind)| {
            let mut spec = subscriber.spec(Role::Via(index), EventFilter::everything());
            spec.index = Some(Index::Owners);
            subscriber.cache.subscribe(subscriber.key(targets, kind, targets.namespace.as_ref()), spec)
        });
        let [secret_paths, _] = subscriber.rule.secret_paths();
        let is_within = scope.fleet.is_some() && target_scopes.iter().any(|target| target.fleet == scope.fleet);
        let mut sources = Self {
            scope: scope.clone(),
            clusters: BTreeMap::new(),
            via: via.collect(),
            is_spread: scope.fleet.is_some() && !is_within,
            roster: Ok(true),
            secret_paths,
            groups: (subscriber.duty == Duty::Sync).then(Groups::default),
        };
        if is_within {
            sources.join(&Location { cluster: targets.cluster.clone(), ..scope.location.clone() }, targets, subscriber);
        } else if !sources.is_spread {
            sources.join(&scope.location, targets, subscriber);
        }
        sources
    }

    fn join(&mut self, at: &Location, targets: &Location, subscriber: &Subscriber) -> ClusterId {
        let id = cluster_id(at.cluster.as_ref());
        self.clusters.entry(id).or_insert_with(|| Box::new(SourceCluster::open(&self.scope, at, targets, subscriber)));
        id
    }

    /// Follows the roster and the stores. A change to one cluster of a fleet becomes an event. Returns whether anything
    /// else has changed that bears on plans.
    pub fn refresh(&mut self, targets: &Location, subscriber: &Subscriber) -> bool {
        self.groups.iter().for_each(Groups::forget);
        let announce = |old, new| {
            let tag = Tag { set: subscriber.set, role: Role::SourceCluster };
            subscriber.cache.announce(Event::Object(ObjectEvent { tag, old, new, is_relisted: false }));
        };
        if self.is_spread {
            let locations = subscriber.roster.locations(&self.scope);
            let mut selected: Vec<_> = locations.iter().map(|at| self.join(at, targets, subscriber)).collect();
            selected.sort();
            for (_, left) in self.clusters.extract_if(.., |id, _| selected.binary_search(id).is_err()) {
                announce(left.secret, None);
            }
        }
        let mut has_changed = false;
        for store in &mut self.via {
            has_changed |= correct_guess(store, subscriber.cache);
        }
        for cluster in self.clusters.values_mut() {
            if self.scope.follows_target() {
                has_changed |= correct_guess(&mut cluster.objects, subscriber.cache);
            }
            let earlier = cluster.secret.clone();
            let reads_anew = subscriber.update_secret(&cluster.objects, &mut cluster.secret, &self.secret_paths);
            let was_cluster = cluster.is_cluster;
            cluster.is_cluster = !subscriber.roster.passes_over(&cluster.objects);
            let states: Vec<_> = cluster.subscriptions().map(|store| store.state()).collect();
            if !self.is_spread {
                has_changed |= reads_anew;
            } else if reads_anew || states != cluster.states || was_cluster != cluster.is_cluster {
                announce(earlier, cluster.secret.clone());
            }
            cluster.states = states;
        }
        let lacks_secret = |cluster: &SourceCluster| cluster.key.is_some() && cluster.secret.is_none();
        self.roster = if self.is_spread {
            subscriber.roster.readiness()
        } else if !self.secret_paths.is_empty() && self.all_clusters().any(lacks_secret) {
            subscriber.roster.readiness().map(|_| false)
        } else {
            Ok(true)
        };
        has_changed
    }

    fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        self.all_clusters().filter(|it| it.is_cluster).flat_map(SourceCluster::subscriptions)
    }

    pub fn readiness(&self) -> Result<bool, ReadyCondition> {
        let are_live = readiness(self.subscriptions(), Purpose::Source)? || self.is_spread;
        Ok(are_live & readiness(self.via.iter(), Purpose::Source)? & self.roster.clone()?)
    }

    /// Whether some cluster has yet to be listed, or to fail.
    pub fn awaits_cluster(&self) -> bool {
        let is_new =
            |store: &Subscription| store.state() == State::Loading && !store.has_loaded(&store.spec.projection);
        self.is_spread && self.subscriptions().any(is_new)
    }

    /// The stores whose kinds must still be served for a source to count as missing. Of a fleet, only those that have lost an object.
    pub fn doubted(&self) -> impl Iterator<Item = &Subscription> {
        let is_doubted =
            |store: &&Subscription| !self.is_spread || (store.is_live() && store.has_unconfirmed_deletion());
        self.subscriptions().filter(is_doubted).chain(&self.via)
    }

    pub fn have_namespaces(&self) -> Option<bool> {
        self.clusters.values().find_map(|cluster| is_namespaced(&cluster.objects))
    }

    /// What can be told only once discovery says which kinds have namespaces.
    pub fn check_scope(&self, targets_have_namespace: Option<bool>, targets: &Kind) -> Result<(), ReadyCondition> {
        match (self.have_namespaces(), targets_have_namespace, self.subscriptions().next()) {
            (Some(false), _, Some(store)) if self.scope.namespace_selector.is_some() => {
                Err(describe(store, &Fault::ClusterScoped, Purpose::Source))
            }
            (Some(true), Some(false), _) if self.scope.follows_target() => Err(ReadyCondition {
                reason: Reason::InvalidSpec,
                message: format!(
                    "spec.source: needs namespace or namespaceSelector ({{}} means every namespace), because the target \
                     {targets} has no namespace to look in"
                ),
            }),
            _ => Ok(()),
        }
    }

    pub fn all_clusters(&self) -> impl Iterator<Item = &SourceCluster> {
        self.clusters.values().map(|cluster| &**cluster)
    }

    /// The clusters in which the target could have a source.
    fn clusters_for(&self, rule: &Rule, target: Reached) -> Vec<&SourceCluster> {
        match &rule.pairing {
            _ if !self.is_spread => self.all_clusters().collect(),
            Pairing::Fields(pairs) => {
                let fits = pairs.to_sources.clusters(target);
                self.all_clusters().filter(|it| fits(it.secret.as_deref()) && it.is_cluster).collect()
            }
            _ => self.all_clusters().filter(|it| it.is_cluster).collect(),
        }
    }

    pub fn find(&self, rule: &Rule, target: Reached, evaluations: &Evaluations) -> Candidates {
        let clusters = self.clusters_for(rule, target);
        let unknown = || Candidates { is_stale: true, ..Candidates::default() };
        let stores = || clusters.iter().flat_map(|cluster| cluster.subscriptions()).chain(&self.via);
        let is_stale = !stores().all(|store| store.is_live());
        if self.roster != Ok(true) || (is_stale && !stores().all(|store| store.has_loaded(&store.spec.projection))) {
            return unknown();
        }
        let allow_for = |sources: usize| {
            evaluations.costs.allow_for(if rule.tenant.is_some() {
                sources.min(MOST_ALLOWED_FOR_TENANT)
            } else {
                sources
            });
        };
        let namespace = || clusters.iter().find_map(|cluster| cluster.shared_namespace(&self.scope, target.object));
        let groups = self.groups.as_ref().filter(|_| rule.merges && !is_stale);
        let shelf = groups.and_then(|groups| Some((groups, GroupKey::of(rule, target, namespace())?)));
        if let Some((candidates, yields)) = shelf.as_ref().and_then(|(groups, key)| groups.get(key, target.object)) {
            allow_for(candidates.found.len());
            evaluations.take_over(yields);
            return candidates;
        }

        let Some(mut found) = self.paired(rule, &clusters, target) else { return unknown() };
        let count = found.len();
        found.retain(|source| source.object.uid != target.object.uid);
        let shelf = shelf.filter(|_| count > 1 && found.len() == count);
        let uids = found.iter().filter(|_| shelf.is_some()).map(|source| source.object.uid.clone()).collect();
        allow_for(found.len());
        evaluations.costs.spend(count);
        let mut failure = None;
        found.retain(|source| {
            self.scope.meets_condition(&source.object, evaluations).unwrap_or_else(|why| {
                failure.get_or_insert_with(|| format!("{why}, on {}", source.object.key).into());
                false
            })
        });
        let Some((groups, key)) = shelf else {
            return Candidates { found: Arc::new(SourceGroup::new(found)), is_stale, failure };
        };
        let candidates = Candidates { found: Arc::new(SourceGroup::shared(found)), is_stale, failure };
        groups.keep(key, Group { candidates: candidates.clone(), uids, yields: evaluations.yields() });
        candidates
    }

    /// But for the source's `where`. `None` if it is unknown whether one is selected.
    fn paired(&self, rule: &Rule, clusters: &[&SourceCluster], target: Reached) -> Option<Vec<FoundSource>> {
        let mut found = Vec::new();
        for cluster in clusters {
            let server = cluster_name(&cluster.objects);
            for object in cluster.candidates(rule, &self.scope, &self.via, target) {
                let is_itself = object.uid == target.object.uid;
                if selects(&self.scope, cluster.namespaces.as_ref(), &object).or(is_itself.then_some(true))? {
                    found.push(FoundSource {
                        object,
                        kind: self.scope.location.kind.name.clone(),
                        cluster: cluster.key.clone(),
                        secret: cluster.secret.clone(),
                        server: server.clone(),
                    });
                }
            }
        }
        found.sort_by(|a, b| (&a.cluster, &a.object.key).cmp(&(&b.cluster, &b.object.key)));
        found.dedup_by(|a, b| Arc::ptr_eq(&a.object, &b.object));
        if clusters.len() > 1 {
            // Two Secrets may lead to one cluster.
            let mut seen = std::collections::HashSet::new();
            found.retain(|source| seen.insert((source.object.key.clone(), source.object.uid.clone())));
        }
        Some(found)
    }

    /// To be called with each event of the set.
    pub fn take_in(&self, event: &ObjectEvent) {
        let Some(groups) = self.groups.as_ref().filter(|groups| !groups.is_empty()) else { return };
        let (old, new) = (event.old.as_deref(), event.new.as_deref());
        let is_alike = || old.zip(new).is_some_and(|(old, new)| old.differs_only_in_revision(new));
        let matters = match event.tag.role {
            Role::Targets | Role::TargetNamespaces | Role::Secrets | Role::Via(_) => false,
            Role::Sources(_) => !is_alike() && old.into_iter().chain(new).any(|source| self.scope.selects(source)),
            Role::SourceNamespaces(_) => old.map(|old| &old.labels) != new.map(|new| &new.labels),
            Role::SourceCluster => true,
        };
        if matters {
            groups.forget();
        }
    }
}
