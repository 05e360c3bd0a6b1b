//! Opening the subscriptions of a target set, and what can be told from them.

use std::sync::Arc;

use crate::{
    cache::{Cache, EventFilter, Role, State, StoreKey, Subscription, Tag, TargetSetId, WatchSpec},
    cluster::{Access, Fault, Purpose, ReadyCondition},
    fleet::Roster,
    object::{Path, Projection, Snapshot, Str},
    rule::{Kind, Location, Rule},
};

/// What a view is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duty {
    #[default]
    Sync,
    /// Targets come with each request, so none is cached, and no event of an object is needed.
    Admission,
}

pub(super) struct Subscriber<'a> {
    pub duty: Duty,
    pub rule: &'a Rule,
    pub set: TargetSetId,
    pub cache: &'a Cache,
    pub roster: &'a Roster,
}

impl Subscriber<'_> {
    /// For `kind` in the cluster of `location`, as the rule's identity there.
    pub fn key(&self, location: &Location, kind: &Kind, namespace: Option<&String>) -> StoreKey {
        let access = match (&self.rule.tenant, &location.cluster) {
            (Some(tenant), _) => Access::Tenant(tenant.clone()),
            (None, Some(secret)) => Access::Remote(secret.clone()),
            (None, None) => Access::Operator,
        };
        let (kind, version) = (kind.name.clone(), Some(kind.version.clone()));
        StoreKey { access, kind, version, namespace: namespace.cloned(), name: None }
    }

    /// For admission, the watch asks for a name that no object has. It still tells how the kind is served.
    pub fn targets_key(&self, location: &Location) -> StoreKey {
        let name = (self.duty == Duty::Admission).then(|| "-".to_owned());
        StoreKey { name, ..self.key(location, &location.kind, location.namespace.as_ref()) }
    }

    pub fn spec(&self, role: Role, filter: EventFilter) -> WatchSpec {
        let tag = Tag { set: self.set, role };
        let filter = if self.duty == Duty::Sync { filter } else { EventFilter::default() };
        WatchSpec { projection: Projection::default(), index: None, filter, tag }
    }

    pub fn namespaces(&self, location: &Location, role: Role) -> Subscription {
        self.cache.subscribe(self.key(location, &Kind::namespace(), None), self.spec(role, EventFilter::everything()))
    }

    /// Updates `secret`, which is that of the store's cluster, and returns whether it has changed at any of `paths`.
    /// A named Secret that is gone stays as it was last seen: its cluster is out of reach, not changed.
    pub fn update_secret(&self, store: &Subscription, secret: &mut Option<Arc<Snapshot>>, paths: &[Path]) -> bool {
        let Some(new) = store.key.access.cluster().and_then(|key| self.roster.secret(key)) else { return false };
        store.announce_secret(&new.resource_version);
        let differs = paths.iter().any(|path| secret.as_ref().is_none_or(|old| old.differs_at(new, path)));
        // The same edit may point the Secret at another cluster, so the new values wait until the store has followed.
        if differs && secret.is_some() && !store.knows_secret_at(&new.resource_version) {
            return false;
        }
        *secret = Some(new.clone());
        differs
    }
}

pub(super) fn resubscribe(subscription: &mut Subscription, cache: &Cache, change: impl FnOnce(&mut StoreKey)) {
    let mut key = subscription.key.clone();
    change(&mut key);
    *subscription = cache.subscribe(key, subscription.spec.clone());
}

/// `Ok(true)` once every one of them is live.
pub(super) fn readiness<'a>(
    subscriptions: impl Iterator<Item = &'a Subscription>,
    purpose: Purpose,
) -> Result<bool, ReadyCondition> {
    let mut all_live = true;
    for subscription in subscriptions {
        match subscription.state() {
            State::Failed(fault) => return Err(describe(subscription, &fault, purpose)),
            state => all_live &= state == State::Live,
        }
    }
    Ok(all_live)
}

pub(super) fn describe(store: &Subscription, fault: &Fault, purpose: Purpose) -> ReadyCondition {
    let version = store.key.version.clone().or_else(|| Some(store.resource()?.kind.version.clone()));
    // In another cluster, a preview reads as the operator does.
    let is_read_as_caller = store.key.access.cluster().is_none() || *fault == Fault::SecretForbidden;
    fault.describe(
        &store.key.access,
        &Kind { name: store.key.kind.clone(), version: version.unwrap_or_default() },
        if store.is_preview && is_read_as_caller { Purpose::Preview } else { purpose },
    )
}

pub(super) fn is_namespaced(store: &Subscription) -> Option<bool> {
    store.resource().map(|resource| resource.is_namespaced)
}

/// The server's URL, which outlasts a change of credentials. Empty for the operator's own cluster.
pub(super) fn cluster_name(store: &Subscription) -> Str {
    store.server_of_objects().unwrap_or_default()
}
