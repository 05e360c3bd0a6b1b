//! Where the cache might lack something that a new target needs, because it was created only an instant earlier.

use std::sync::Arc;

use super::{
    TargetSet,
    source_cluster::{MAX_OWNER_DEPTH, SourceCluster},
    sources::Sources,
    subscriber::is_namespaced,
};
use crate::{
    cache::{Store, Subscription},
    object::{ObjectKey, Reached, Snapshot},
    rule::{Evaluations, Pairing, Rule},
};

/// Some objects of a store.
pub struct Gap {
    pub store: Arc<Store>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Gap {
    fn new(store: &Subscription, namespace: Option<&str>, name: Option<&str>) -> Self {
        let namespace = namespace.filter(|_| is_namespaced(store) == Some(true)).map(str::to_owned);
        Self { store: Arc::clone(store), namespace, name: name.map(str::to_owned) }
    }
}

impl PartialEq for Gap {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.store, &other.store) && (&self.namespace, &self.name) == (&other.namespace, &other.name)
    }
}

impl TargetSet {
    /// Closing these may show further ones, such as an owner's owner.
    pub fn gaps(&self, rule: &Rule, target: &Snapshot) -> Vec<Gap> {
        match (self.matching(target), &self.sources) {
            (None, _) => self.namespaces.iter().map(|store| Gap::new(store, None, target.key.namespace())).collect(),
            (Some(scopes), Some(sources)) if !scopes.is_empty() && !sources.is_spread => {
                let (reached, evaluations) = (self.reached(target), Evaluations::default());
                if scopes.iter().all(|scope| scope.meets_condition(target, &evaluations) != Ok(true)) {
                    return Vec::new();
                }
                let candidates = sources.find(rule, reached, &evaluations);
                let is_missing = candidates.found.is_empty() && !candidates.is_stale;
                let clusters = sources.clusters.values().filter(|_| is_missing);
                clusters.flat_map(|cluster| sources.gaps(rule, cluster, reached)).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Sources {
    fn gaps(&self, rule: &Rule, cluster: &SourceCluster, reached: Reached) -> Vec<Gap> {
        let (scope, target) = (&self.scope, reached.object);
        let namespace = scope.location.namespace.as_deref().or_else(|| cluster.shared_namespace(scope, target));
        let among = |name: Option<&str>| vec![Gap::new(&cluster.objects, namespace, name.or(scope.name.as_deref()))];
        match &rule.pairing {
            Pairing::Named | Pairing::Selector | Pairing::All => among(None),
            Pairing::Name => among(Some(target.key.name())),
            Pairing::Namespace => target.key.namespace().map(|name| among(Some(name))).unwrap_or_default(),
            Pairing::Fields(pairs) if pairs.target().any(|path| reached.pairing_values(path).is_empty()) => Vec::new(),
            Pairing::Fields(pairs) => {
                let named = pairs.all.iter().find(|(path, _)| path.text() == "metadata.name");
                match named.map(|(_, path)| reached.pairing_values(path)).as_deref() {
                    Some([name]) => among(Some(name)),
                    _ => among(None),
                }
            }
            Pairing::Owner { .. } => self.owner_gaps(cluster, target),
            Pairing::Nothing | Pairing::Itself => Vec::new(),
        }
    }

    fn owner_gaps(&self, cluster: &SourceCluster, target: &Snapshot) -> Vec<Gap> {
        let (mut owners, mut gaps) = (target.owners.to_vec(), Vec::new());
        for _ in 0..MAX_OWNER_DEPTH {
            for owner in std::mem::take(&mut owners) {
                let mut stores = [&cluster.objects].into_iter().chain(&self.via);
                let Some(store) = stores.find(|store| store.key.kind == owner.kind) else { continue };
                let gap = Gap::new(store, target.key.namespace(), Some(&owner.name));
                let known = store.objects().get(&ObjectKey::new(gap.namespace.as_deref(), &owner.name)).cloned();
                match known.filter(|known| *known.uid == *owner.uid) {
                    Some(known) => owners.extend(known.owners.iter().cloned()),
                    None => gaps.push(gap),
                }
            }
            owners.sort_by(|a, b| a.uid.cmp(&b.uid));
            owners.dedup();
        }
        gaps
    }
}
