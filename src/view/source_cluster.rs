//! The sources in one cluster, and the candidates among them for a target.

use std::sync::Arc;

use super::subscriber::{Subscriber, is_namespaced, resubscribe};
use crate::{
    cache::{Cache, ClusterId, EventFilter, Index, Role, State, Subscription, Term},
    cluster::{Access, Fault},
    object::{ObjectKey, Owner, Reached, Snapshot, record},
    rule::{Location, Pairing, Rule, Scope, SecretKey, Selector},
};

/// Owner references can form a circle.
pub(super) const MAX_OWNER_DEPTH: usize = 10;

pub(super) struct SourceCluster {
    /// `None` is the operator's own.
    pub key: Option<Arc<SecretKey>>,
    pub objects: Subscription,
    pub namespaces: Option<Subscription>,
    /// As last seen, if the roster has it.
    pub secret: Option<Arc<Snapshot>>,
    /// The states of its stores at the last refresh.
    pub states: Vec<State>,
    /// False if, at the last refresh, its Secret contained something else than credentials.
    /// It then counts as not selected.
    pub is_cluster: bool,
    is_targets_cluster: bool,
}

pub(super) fn cluster_id(cluster: Option<&SecretKey>) -> ClusterId {
    ClusterId(record::digest(cluster.map_or("", |cluster| &cluster.name)))
}

impl SourceCluster {
    pub fn open(scope: &Scope, at: &Location, targets: &Location, subscriber: &Subscriber) -> Self {
        let (rule, id) = (subscriber.rule, cluster_id(at.cluster.as_ref()));
        let mut spec = subscriber.spec(Role::Sources(id), EventFilter::default().in_scope(scope));
        spec.projection.read_all(rule.source_paths());
        spec.index = match &rule.pairing {
            Pairing::Fields(pairs) => {
                spec.projection.read_all(pairs.source());
                Some(Index::Fields(pairs.to_sources.indexed.clone()))
            }
            Pairing::Selector => {
                spec.projection.read(Selector::path());
                Some(Index::Selector)
            }
            Pairing::Named | Pairing::Name => scope.namespace_selector.is_some().then_some(Index::Name),
            _ => None,
        };
        let is_namespace = at.kind.name.is("", "Namespace");
        let namespace = if scope.follows_target() && !is_namespace { &targets.namespace } else { &at.namespace };
        let mut key = subscriber.key(at, &at.kind, namespace.as_ref());
        // A tenant may read its own Namespace without a right of its own. It gets a store of its own, because an edit
        // that reads another path makes a store list again, which would pause the other rules.
        if let Some(tenant) = rule.tenant.as_ref().filter(|_| is_namespace) {
            (key.access, key.name) = (Access::Operator, Some(tenant.namespace.clone()));
        }
        Self {
            key: at.cluster.clone().map(Arc::new),
            objects: subscriber.cache.subscribe(key, spec),
            namespaces: scope.needs_namespaces().then(|| subscriber.namespaces(at, Role::SourceNamespaces(id))),
            secret: None,
            states: Vec::new(),
            is_cluster: true,
            is_targets_cluster: at.objects().cluster == targets.objects().cluster,
        }
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        [&self.objects].into_iter().chain(&self.namespaces)
    }

    pub fn reached<'a>(&'a self, object: &'a Snapshot) -> Reached<'a> {
        Reached { object, secret: self.secret.as_deref() }
    }

    /// The one namespace to look in for the other side of a pair with `object`, if there is just one.
    pub fn shared_namespace<'a>(&self, scope: &Scope, object: &'a Snapshot) -> Option<&'a str> {
        object.key.namespace().filter(|_| scope.follows_target() && is_namespaced(&self.objects) == Some(true))
    }

    /// The scope may select only some of them.
    pub fn candidates(&self, rule: &Rule, scope: &Scope, via: &[Subscription], reached: Reached) -> Vec<Arc<Snapshot>> {
        let target = reached.object;
        let namespace = scope.location.namespace.as_deref().or_else(|| self.shared_namespace(scope, target));
        let objects = self.objects.objects();
        let by_term = |term| self.objects.spec.index.iter().map(move |index| (index, term));
        let find = |term| by_term(term).flat_map(|(index, term)| objects.find(index, term, namespace));
        let named = |name: Option<&str>| match name {
            Some(name) if self.objects.spec.index.is_some() => {
                find(Term::name(name)).filter(|source| source.key.name() == name).cloned().collect()
            }
            _ => name.and_then(|name| objects.get(&ObjectKey::new(namespace, name))).cloned().into_iter().collect(),
        };
        match &rule.pairing {
            Pairing::Named => named(scope.name.as_deref()),
            Pairing::Name => named(Some(target.key.name())),
            Pairing::Namespace => named(target.key.namespace()),
            Pairing::All => objects.within(namespace).cloned().collect(),
            Pairing::Owner { .. } => self.nearest_owners(via, target),
            Pairing::Selector => {
                let selects =
                    |source: &&Arc<Snapshot>| Selector::of_source(source).is_some_and(|s| s.matches(&target.labels));
                Term::of_labels(&target.labels).flat_map(find).filter(selects).cloned().collect()
            }
            Pairing::Fields(pairs) => {
                let found = pairs.to_sources.values(reached).into_iter().flat_map(|values| find(Term::fields(&values)));
                found.filter(|source| pairs.are_equal(self.reached(source), reached)).cloned().collect()
            }
            Pairing::Nothing | Pairing::Itself => Vec::new(),
        }
    }

    fn nearest_owners(&self, via: &[Subscription], target: &Snapshot) -> Vec<Arc<Snapshot>> {
        let resolve = |store: &Subscription, owner: &Owner, has_same_uid: bool| {
            let namespace = target.key.namespace().filter(|_| is_namespaced(store) == Some(true));
            let found = store.objects().get(&ObjectKey::new(namespace, &owner.name)).cloned();
            found.filter(|found| !has_same_uid || *found.uid == *owner.uid)
        };
        let mut owners = target.owners.to_vec();
        for _ in 0..MAX_OWNER_DEPTH {
            let nearest: Vec<_> = owners.iter().filter(|owner| owner.kind == self.objects.key.kind).collect();
            if !nearest.is_empty() {
                return nearest
                    .iter()
                    .filter_map(|owner| resolve(&self.objects, owner, self.is_targets_cluster))
                    .collect();
            }
            let between = owners
                .iter()
                .filter_map(|owner| resolve(via.iter().find(|via| via.key.kind == owner.kind)?, owner, true));
            owners = between.flat_map(|between| between.owners.to_vec()).collect();
            owners.sort_by(|a, b| a.uid.cmp(&b.uid));
            owners.dedup();
        }
        Vec::new()
    }
}

/// The targets' namespace was only a guess, if the kind turns out to have none. Returns whether it was.
pub(super) fn correct_guess(store: &mut Subscription, cache: &Cache) -> bool {
    let was_wrong =
        !matches!(store.key.access, Access::Tenant(_)) && store.state() == State::Failed(Fault::ClusterScoped);
    if was_wrong {
        resubscribe(store, cache, |key| key.namespace = None);
    }
    was_wrong
}
