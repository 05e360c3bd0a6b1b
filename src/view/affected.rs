//! The targets for which a change to something else may matter.

use std::collections::BTreeSet;

use super::{
    TargetSet,
    source_cluster::{MAX_OWNER_DEPTH, SourceCluster},
    sources::Sources,
};
use crate::{
    cache::{Index, Role, Subscription, Term},
    object::{GroupKind, ObjectKey, Snapshot},
    rule::{Mapping, Pairing, Rule, Selector},
};

pub enum Affected {
    These(Vec<ObjectKey>),
    /// Every selected target of this namespace, or of all.
    Selected(Option<String>),
}

const NONE: Affected = Affected::These(Vec::new());

/// Before and after.
type Versions<'a> = [Option<&'a Snapshot>; 2];

impl TargetSet {
    pub fn affected(&self, rule: &Rule, role: Role, old: Option<&Snapshot>, new: Option<&Snapshot>) -> Affected {
        let Some(object) = new.or(old) else { return NONE };
        let cluster = |id| self.sources.as_ref().and_then(|sources| Some((sources, sources.clusters.get(&id)?)));
        let affected = match role {
            Role::TargetNamespaces if old.map(|old| &old.labels) != new.map(|new| &new.labels) => {
                Some(Affected::These(self.keys(Some(object.key.name()), |target| self.may_select(target))))
            }
            Role::SourceNamespaces(id) => cluster(id).and_then(|(sources, cluster)| {
                let selector = sources.scope.namespace_selector.as_ref();
                let [was, is] = [old, new].map(|version| Some(selector?.matches(&version?.labels)));
                let has_sources = cluster.objects.objects().within(Some(object.key.name())).next().is_some();
                (was != is && has_sources).then_some(Affected::Selected(None))
            }),
            Role::Via(index) if old.map(|old| (&old.uid, &old.owners)) != new.map(|new| (&new.uid, &new.owners)) => {
                let via = self.sources.as_ref().and_then(|sources| Some((sources, sources.via.get(index)?)));
                via.map(|(sources, via)| self.descendants(sources, &via.key.kind, object))
            }
            Role::Sources(id) => cluster(id).and_then(|(sources, cluster)| {
                match [old, new].map(|version| version.filter(|source| sources.scope.selects(source))) {
                    [None, None] => None,
                    [Some(old), Some(new)] if reads_alike(rule, old, new) => None,
                    versions => Some(self.fed_by(rule, sources, cluster, object, versions)),
                }
            }),
            Role::SourceCluster => Some(match &rule.pairing {
                Pairing::Fields(pairs) => Affected::These(self.keys(None, |target| {
                    let fits = pairs.to_sources.clusters(self.reached(target));
                    fits(old) || fits(new)
                })),
                _ => Affected::Selected(None),
            }),
            _ => None,
        };
        affected.unwrap_or(NONE)
    }

    /// The targets of the sources on which another rule has left its mark.
    pub fn fed_through(&self, rule: &Rule, other: &str) -> Vec<Affected> {
        let mut affected = Vec::new();
        for (id, cluster) in self.sources.iter().flat_map(|sources| &sources.clusters) {
            let objects = cluster.objects.objects();
            let marked = objects.within(None).filter(|source| source.is_marked_by(other));
            affected.extend(marked.map(|source| self.affected(rule, Role::Sources(*id), None, Some(source))));
        }
        affected
    }

    fn fed_by(
        &self,
        rule: &Rule,
        sources: &Sources,
        cluster: &SourceCluster,
        source: &Snapshot,
        versions: Versions,
    ) -> Affected {
        let namespace = cluster.shared_namespace(&sources.scope, source);
        let indexed = |terms: Vec<Term>| {
            let (objects, index) = (self.targets.objects(), self.targets.spec.index.iter());
            let found = index.flat_map(|index| terms.iter().flat_map(|term| objects.find(index, *term, namespace)));
            Affected::These(found.map(|target| target.key.clone()).collect())
        };
        let versions = versions.into_iter().flatten();
        match &rule.pairing {
            Pairing::Named | Pairing::All => Affected::Selected(namespace.map(str::to_owned)),
            Pairing::Namespace => Affected::Selected(Some(source.key.name().to_owned())),
            Pairing::Owner { .. } => self.descendants(sources, &cluster.objects.key.kind, source),
            Pairing::Name => indexed(vec![Term::name(source.key.name())]),
            Pairing::Fields(pairs) => {
                let versions = versions.map(|source| cluster.reached(source));
                let for_here = versions.filter(|source| pairs.to_targets.clusters(*source)(self.secret.as_deref()));
                let values = for_here.flat_map(|source| pairs.to_targets.values(source));
                indexed(values.map(|values| Term::fields(&values)).collect::<BTreeSet<_>>().into_iter().collect())
            }
            Pairing::Selector => {
                let selectors: Vec<_> = versions.filter_map(Selector::of_source).collect();
                Affected::These(self.keys(namespace, |target| selectors.iter().any(|it| it.matches(&target.labels))))
            }
            Pairing::Nothing | Pairing::Itself => NONE,
        }
    }

    /// The targets that `owner` owns, directly or through the kinds of `via`.
    fn descendants(&self, sources: &Sources, kind: &GroupKind, owner: &Snapshot) -> Affected {
        let owned = |store: &Subscription, (kind, owner): &(&GroupKind, ObjectKey)| {
            let objects = store.objects();
            let owned = objects.find(&Index::Owners, Term::owner(kind, owner.name()), owner.namespace());
            owned.map(|object| object.key.clone()).collect::<Vec<_>>()
        };
        let (mut owners, mut found) = (vec![(kind, owner.key.clone())], Vec::new());
        for _ in 0..MAX_OWNER_DEPTH {
            found.extend(owners.iter().flat_map(|owner| owned(&self.targets, owner)));
            let through = |via: &'_ Subscription| owners.iter().flat_map(|owner| owned(via, owner)).collect::<Vec<_>>();
            let next = sources.via.iter().flat_map(|via| through(via).into_iter().map(|key| (&via.key.kind, key)));
            owners = next.collect::<BTreeSet<_>>().into_iter().collect();
        }
        Affected::These(found)
    }
}

/// Whether two revisions of a source are the same to the rule. Most changes to a source are to something else.
fn reads_alike(rule: &Rule, old: &Snapshot, new: &Snapshot) -> bool {
    let pairs_alike = match &rule.pairing {
        Pairing::Fields(pairs) => !pairs.source().any(|path| old.differs_at(new, path)),
        Pairing::Selector => old.json(Selector::path()) == new.json(Selector::path()),
        _ => true,
    };
    // A tenant's mappings may take long to apply, and that must wait for its turn.
    let maps_alike = |mapping: &Mapping| match rule.tenant {
        Some(_) => !mapping.reads().any(|path| old.differs_at(new, path)),
        None => mapping.reads_alike(old, new),
    };
    pairs_alike
        && old.uid == new.uid
        && old.records().eq(new.records())
        && !rule.expression_source_paths().any(|path| old.differs_at(new, path))
        && rule.mappings.iter().all(maps_alike)
}
