//! The targets of one kind, in one cluster, in one namespace or all, and the watches that it takes to plan them.

use std::{sync::Arc, time::Instant};

use super::{
    groups::Groups,
    selection::selects,
    source_cluster::SourceCluster,
    sources::Sources,
    subscriber::{Subscriber, describe, is_namespaced, readiness, resubscribe},
};
use crate::{
    api::Reason,
    cache::{Cache, EventFilter, Index, OpenWatch, Role, SchemaQuery, State, Subscription, TargetSetId, WatchId},
    cluster::{Fault, Purpose, ReadyCondition},
    object::{ObjectKey, Path, Reached, Snapshot, Str},
    plan::{FieldSchema, Slot},
    rule::{Destination, Footprint, Location, Pairing, Rule, Scope, SecretKey},
};

pub struct TargetSet {
    pub id: TargetSetId,
    pub location: Location,
    pub phase: Phase,
    /// Goes up when the rule is edited, so that earlier plans say nothing of the rule as it is.
    pub generation: u32,
    /// Goes up when the same objects may be planned differently, though no event says so.
    pub silent_changes: u32,
    pub targets: Subscription,
    pub slots: Vec<Slot>,
    /// What earlier versions of the rule wrote on this kind.
    pub history: Vec<Footprint>,
    /// The entries of `targets` that lead here, and their numbers.
    pub scopes: Vec<Scope>,
    pub(super) entries: Vec<usize>,
    /// The Secret of its cluster as last seen, if the roster has it, and what the rule reads there.
    pub secret: Option<Arc<Snapshot>>,
    pub(super) secret_paths: Vec<Path>,
    /// The last known URL of another cluster.
    pub(super) server: Option<Str>,
    pub(super) namespaces: Option<Subscription>,
    pub(super) sources: Option<Sources>,
    schemas: Option<Schemas>,
}

/// Those of the fields that the rule writes or once wrote.
struct Schemas {
    watch: OpenWatch,
    fields: Vec<Destination>,
    /// In the order of `fields`. Empty until known.
    known: Vec<FieldSchema>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Loading,
    /// The targets cannot be read, so nothing is written or removed.
    Halted(ReadyCondition),
    /// With what keeps the source unknown, if anything does.
    Working(Option<ReadyCondition>),
    /// A retired set that no longer exists or cannot ever be reached again, or a selected Secret that is no cluster's.
    Gone,
}

impl Phase {
    pub fn is_working(&self) -> bool {
        matches!(self, Self::Working(_))
    }

    pub fn condition(&self) -> Option<&ReadyCondition> {
        match self {
            Self::Halted(condition) | Self::Working(Some(condition)) => Some(condition),
            _ => None,
        }
    }
}

impl TargetSet {
    pub(super) fn open(
        location: Location,
        entries: Vec<usize>,
        history: Vec<Footprint>,
        subscriber: &Subscriber,
    ) -> Self {
        let rule = subscriber.rule;
        let scopes: Vec<_> = entries.iter().filter_map(|entry| rule.targets.get(*entry)).cloned().collect();
        let [_, secret_paths] = if scopes.is_empty() { Default::default() } else { rule.secret_paths() };

        let filter = scopes.iter().fold(EventFilter::default().marked_by(&rule.id), EventFilter::in_scope);
        let mut spec = subscriber.spec(Role::Targets, filter);
        let mappings = rule.mappings_for(&location.kind);
        for footprint in mappings.iter().map(|mapping| &mapping.footprint).chain(&history) {
            spec.projection.write(&footprint.destination.path);
            spec.projection.read_all(&footprint.destination.workload_selector);
        }
        // Otherwise only a digest is kept of someone else's long annotation.
        if rule.logs_values && mappings.iter().any(|it| it.footprint.destination.path == *Path::annotations()) {
            spec.projection.read(Path::annotations());
        }
        if !scopes.is_empty() {
            spec.projection.read_all(rule.expression_target_paths(&scopes));
            match &rule.pairing {
                Pairing::Itself => spec.projection.read_all(rule.source_paths()),
                Pairing::Name => spec.index = Some(Index::Name),
                Pairing::Owner { .. } => spec.index = Some(Index::Owners),
                Pairing::Fields(pairs) => {
                    spec.projection.read_all(pairs.target());
                    spec.index = Some(Index::Fields(pairs.to_targets.indexed.clone()));
                }
                _ => {}
            }
        }
        let source = rule.source.as_ref().filter(|_| !scopes.is_empty());
        Self {
            id: subscriber.set,
            phase: Phase::Loading,
            generation: 0,
            silent_changes: 0,
            targets: subscriber.cache.subscribe(subscriber.targets_key(&location), spec),
            slots: Slot::all(mappings, &history, |_| FieldSchema::default()),
            history,
            namespaces: scopes
                .iter()
                .any(Scope::needs_namespaces)
                .then(|| subscriber.namespaces(&location, Role::TargetNamespaces)),
            sources: source.map(|scope| Sources::open(scope, &location, &scopes, subscriber)),
            scopes,
            entries,
            secret: None,
            secret_paths,
            server: None,
            schemas: None,
            location,
        }
    }

    /// Whether the rule is here only to clean up.
    pub fn is_retired(&self) -> bool {
        self.scopes.is_empty()
    }

    /// Whether it can be told how to write the rule's `fields`.
    pub fn knows_schemas(&self) -> bool {
        self.schemas.as_ref().is_some_and(|schemas| !schemas.known.is_empty())
    }

    /// Whether its watch keeps all that it takes to clean up after `history`.
    pub(super) fn knows_history(&self, history: &[Footprint]) -> bool {
        history.iter().all(|footprint| self.history.iter().any(|known| known.stored == footprint.stored))
    }

    pub(super) fn shorten_history(&mut self, rule: &Rule, history: Vec<Footprint>) {
        if !history.iter().map(|footprint| &footprint.stored).eq(self.history.iter().map(|footprint| &footprint.stored))
        {
            self.history = history;
            self.build_slots(rule);
        }
    }

    fn build_slots(&mut self, rule: &Rule) {
        let known = || self.schemas.iter().flat_map(|schemas| schemas.fields.iter().zip(&schemas.known));
        let schema_of = |field: &Destination| known().find(|(it, _)| *it == field).map(|(_, schema)| schema.clone());
        self.slots = Slot::all(rule.mappings_for(&self.location.kind), &self.history, |field| {
            schema_of(field).unwrap_or_default()
        });
    }

    pub(super) fn learn_schemas(&mut self, rule: &Rule, watch: WatchId, known: Vec<FieldSchema>) {
        if let Some(schemas) = self.schemas.as_mut().filter(|it| it.watch.id == watch && it.known != known) {
            schemas.known = known;
            self.build_slots(rule);
            self.silent_changes += 1;
        }
    }

    pub(super) fn refresh(&mut self, subscriber: &Subscriber) {
        let Subscriber { rule, cache, roster, .. } = subscriber;
        // The version that was written through may no longer be served, while the objects live on.
        if self.is_retired()
            && self.targets.key.version.is_some()
            && self.targets.state() == State::Failed(Fault::KindNotFound)
        {
            resubscribe(&mut self.targets, cache, |key| key.version = None);
            self.silent_changes += 1;
        }
        if let Some(sources) = &mut self.sources {
            self.silent_changes += u32::from(sources.refresh(&self.location, subscriber));
        }
        self.silent_changes += u32::from(subscriber.update_secret(&self.targets, &mut self.secret, &self.secret_paths));
        self.server = self.targets.server().or(self.server.take());
        let has_schemas = self.watch_schemas(rule, cache);
        self.phase = if roster.passes_over(&self.targets) {
            Phase::Gone
        } else {
            self.current_phase(has_schemas).unwrap_or_else(Phase::Halted)
        };
        let lacks_secret = !self.secret_paths.is_empty() && self.location.cluster.is_some() && self.secret.is_none();
        if lacks_secret && self.phase.is_working() {
            self.phase = roster.readiness().map_or_else(Phase::Halted, |_| Phase::Loading);
        }
    }

    /// Returns whether it has all that it needs.
    fn watch_schemas(&mut self, rule: &Rule, cache: &Cache) -> bool {
        match (self.targets.state(), self.targets.resource()) {
            (State::Failed(_), _) => self.schemas = None,
            (State::Live, Some(resource)) if self.schemas.is_none() => {
                let mappings = rule.mappings_for(&self.location.kind);
                let footprints = mappings.iter().map(|mapping| &mapping.footprint).chain(&self.history);
                let fields: Vec<_> =
                    footprints.map(|f| &f.destination).filter(|to| !to.is_metadata()).cloned().collect();
                if fields.is_empty() {
                    return true;
                }
                let access = self.targets.key.access.clone();
                let query = SchemaQuery { set: self.id, access, kind: resource.kind.clone(), fields: fields.clone() };
                self.schemas = Some(Schemas { watch: cache.watch_schemas(query), fields, known: Vec::new() });
            }
            _ => {}
        }
        self.knows_schemas()
    }

    fn current_phase(&self, has_schemas: bool) -> Result<Phase, ReadyCondition> {
        let state = self.targets.state();
        if self.is_retired()
            && matches!(state, State::Failed(Fault::KindNotFound | Fault::SecretGone | Fault::ClusterScoped))
        {
            return Ok(Phase::Gone);
        }
        let has_namespace = is_namespaced(&self.targets);
        if has_namespace == Some(false) && self.scopes.iter().any(|scope| scope.namespace_selector.is_some()) {
            return Err(describe(&self.targets, &Fault::ClusterScoped, Purpose::Target));
        }
        if let Some(sources) = &self.sources {
            sources.check_scope(has_namespace, &self.location.kind)?;
        }
        let mut written = self.slots.iter().filter(|slot| slot.mapping.is_some() && !self.is_retired());
        if let Some(why) = written.find_map(|slot| slot.schema.lacking.as_ref()) {
            let message = format!("spec.fields: on {}, {why}; correct fields[].format", self.location.kind);
            return Err(ReadyCondition { reason: Reason::InvalidSpec, message });
        }
        let targets_live = readiness([&self.targets].into_iter(), Purpose::Target)?;
        let namespaces_live = readiness(self.namespaces.iter(), Purpose::Source)?;
        if !(targets_live && namespaces_live && has_schemas) {
            return Ok(Phase::Loading);
        }
        match self.sources.as_ref().map_or(Ok(true), Sources::readiness) {
            Ok(true) => Ok(Phase::Working(None)),
            Ok(false) => Ok(Phase::Loading),
            Err(condition) if condition.reason == Reason::InvalidSpec => Err(condition),
            Err(condition) => Ok(Phase::Working(Some(condition))),
        }
    }

    /// Whether this set has every object of `retired`, which it reaches with other credentials.
    pub(super) fn succeeds(&self, retired: &Self) -> bool {
        let server = self.targets.server();
        !self.is_retired()
            && self.phase.is_working()
            && server.is_some()
            && server == retired.targets.server()
            && self.location.kind.name == retired.location.kind.name
            && (self.location.namespace.is_none() || self.location.namespace == retired.location.namespace)
    }

    pub fn target(&self, key: &ObjectKey) -> Option<Arc<Snapshot>> {
        self.targets.objects().get(key).cloned()
    }

    /// The same object, from another set, as this one keeps it.
    pub fn copy_of(&self, object: &Snapshot) -> Option<Arc<Snapshot>> {
        self.target(&object.key).filter(|copy| copy.uid == object.uid)
    }

    /// The keys of the objects of `namespace`, or of all, that pass `filter`.
    pub(super) fn keys(&self, namespace: Option<&str>, filter: impl Fn(&Snapshot) -> bool) -> Vec<ObjectKey> {
        let objects = self.targets.objects();
        objects.within(namespace).filter(|object| filter(object)).map(|object| object.key.clone()).collect()
    }

    pub fn reached<'a>(&'a self, object: &'a Snapshot) -> Reached<'a> {
        Reached { object, secret: self.secret.as_deref() }
    }

    pub(super) fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        let clusters = self.sources.iter().flat_map(Sources::all_clusters);
        let via = self.sources.iter().flat_map(|sources| &sources.via);
        [&self.targets]
            .into_iter()
            .chain(&self.namespaces)
            .chain(clusters.flat_map(SourceCluster::subscriptions))
            .chain(via)
    }

    /// The memory that it takes to keep merged sources for further targets.
    pub fn group_bytes(&self) -> usize {
        self.sources.iter().flat_map(|sources| &sources.groups).map(Groups::bytes).sum()
    }

    /// For when no further target is waiting.
    pub fn forget_groups(&self) {
        self.sources.iter().flat_map(|sources| &sources.groups).for_each(Groups::forget);
    }

    /// Whether its sources are in all the clusters of a fleet.
    pub fn has_spread_sources(&self) -> bool {
        self.sources.as_ref().is_some_and(|sources| sources.is_spread)
    }

    /// Whether all that it waits for is in other clusters that have not answered at all.
    pub fn awaits_only_silent_clusters(&self) -> bool {
        let mut loading = self.subscriptions().filter(|store| store.state() == State::Loading).peekable();
        loading.peek().is_some()
            && loading.all(|store| store.key.access.cluster().is_some() && store.resource().is_none())
    }

    /// The other clusters in which something that it needs is being listed, or is waiting to be.
    pub fn loading_clusters(&self) -> impl Iterator<Item = &SecretKey> {
        self.subscriptions().filter(|store| store.state() == State::Loading).filter_map(|it| it.key.access.cluster())
    }

    /// Whether a cluster that may have sources has yet to be listed, or to fail.
    pub fn awaits_source_cluster(&self) -> bool {
        self.sources.as_ref().is_some_and(Sources::awaits_cluster)
    }

    /// The entries of `targets` that select the object, but for their `where`. `None` if that is unknown.
    pub fn matching(&self, object: &Snapshot) -> Option<Vec<&Scope>> {
        let (mut matching, mut is_known) = (Vec::new(), true);
        for scope in &self.scopes {
            let is_selected = selects(scope, self.namespaces.as_ref(), object);
            matching.extend(Some(scope).filter(|_| is_selected == Some(true)));
            is_known &= is_selected.is_some();
        }
        (is_known || !matching.is_empty()).then_some(matching)
    }

    pub fn selects(&self, object: &Snapshot) -> bool {
        self.matching(object).is_some_and(|scopes| !scopes.is_empty())
    }

    /// As far as can be told without the object.
    pub fn may_select_in(&self, namespace: &str) -> bool {
        let key = ObjectKey::new(None, namespace);
        let labels = self.namespaces.as_ref().and_then(|store| Some(store.objects().get(&key)?.labels.clone()));
        self.scopes.iter().any(|scope| {
            scope.location.namespace.as_ref().is_none_or(|only| only == namespace)
                && scope.namespace_selector.iter().zip(&labels).all(|(selector, labels)| selector.matches(labels))
        })
    }

    /// As far as can be told from the object alone.
    pub(super) fn may_select(&self, object: &Snapshot) -> bool {
        self.scopes.iter().any(|scope| scope.selects(object))
    }

    /// Whether the rule may select the object, or has left something on it.
    pub fn concerns(&self, rule: &Rule, object: &Snapshot) -> bool {
        self.matching(object).is_none_or(|scopes| !scopes.is_empty()) || object.is_marked_by(&rule.id.text)
    }

    /// The objects that concern the rule.
    pub fn concerned(&self, rule: &Rule) -> Vec<ObjectKey> {
        self.keys(None, |object| self.concerns(rule, object))
    }

    /// Deleting a CRD looks like the deletion of every source, so this asks whether the sources' kinds are still served.
    pub fn request_source_confirmation(&self, now: Instant) {
        self.sources.iter().flat_map(Sources::doubted).for_each(|store| store.request_confirmation(now));
    }

    /// Whether all of those kinds were still served at that time or later.
    pub fn are_sources_confirmed_since(&self, time: Instant) -> bool {
        self.sources.iter().flat_map(Sources::doubted).all(|store| store.confirmed_at() >= Some(time))
    }
}
