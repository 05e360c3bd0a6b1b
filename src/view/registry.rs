//! The rules of every shard, and a view for each one of this shard.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use super::{
    Duty, LiveRule, RuleView, TargetSet,
    budgets::{Stops, TOO_MUCH_TIME, Usage, lack_of_room, offender, passes_own_budget, rule_bytes, totals},
};
use crate::{
    api::{RuleKind, RuleObject},
    cache::{Cache, Event, ObjectEvent, Role, StoreNews, TargetSetId, WatchId},
    cluster::Access,
    object::Str,
    plan::{FieldSchema, Rival, Rivals},
    rule::{Installation, RuleId, TenantMemory},
};

/// Tenants' budgets are checked whenever they have together grown by this much.
const GROWTH_BETWEEN_CHECKS: usize = 512 << 10;
/// The webhook keeps only the outlines of tenants' rules, within this part of their total.
const WEBHOOKS_PART: u32 = 8;

/// What a driver's watches bring.
pub enum News<'a> {
    Rules(RuleKind, RuleEvent),
    Store(WatchId, StoreNews<'a>),
    Schemas(WatchId, TargetSetId, Vec<FieldSchema>),
}

/// From the watch of one kind of rule.
pub enum RuleEvent {
    Listing,
    Present(Box<RuleObject>),
    Deleted(Str),
    /// Every rule that exists has been `Present` since `Listing`.
    Listed,
    Interrupted,
    Resumed,
    /// There are none, as far as this process is concerned: their CRD is not installed.
    Unserved,
    /// The rules may no longer be read.
    Hidden,
}

/// What the news has come to. A rule is named by its id.
pub enum ViewChange {
    /// The rule's view has begun, ended or changed.
    Rule(Str),
    /// Other rules must now judge this one differently.
    Rival(Str),
    /// Only the phases of these sets of the rule may have changed.
    Sets(Str, Vec<TargetSetId>),
    Object(ObjectEvent),
    /// The kind of one of the set's stores is still served.
    Confirmed(TargetSetId),
}

/// The rules that get a view. The others only count as rivals.
pub enum Share {
    Shard(Option<String>),
    /// By id. One may come with a narrower version of itself, which is viewed in its place.
    Chosen(BTreeMap<Str, Option<Arc<LiveRule>>>),
}

/// Each map and set is by id.
pub struct RuleRegistry {
    pub cache: Arc<Cache>,
    pub rivals: Rivals,
    pub views: BTreeMap<Str, RuleView>,
    /// How many events of rules it has taken in.
    pub revision: u64,
    pub installation: Installation,
    share: Share,
    duty: Duty,
    rules: BTreeMap<Str, Arc<LiveRule>>,
    /// The rules that a list under way has yet to show.
    unlisted: BTreeSet<Str>,
    listed_kinds: BTreeSet<RuleKind>,
    current_kinds: BTreeSet<RuleKind>,
    lacks_crd: bool,
    /// The rule of each [`TargetSetId::view`].
    view_numbers: BTreeMap<u32, Str>,
    last_view: u32,
    changed_views: BTreeSet<Str>,
    changed_rivals: BTreeSet<Str>,
    changed_rosters: BTreeSet<Str>,
    stops: Stops,
    /// In bytes, since the budgets were last checked.
    tenants_growth: usize,
}

impl RuleRegistry {
    pub fn new(cache: Arc<Cache>, installation: Installation, share: Share, duty: Duty) -> Self {
        Self {
            cache,
            rivals: Rivals::new(),
            views: BTreeMap::new(),
            revision: 0,
            installation,
            share,
            duty,
            rules: BTreeMap::new(),
            unlisted: BTreeSet::new(),
            listed_kinds: BTreeSet::new(),
            current_kinds: BTreeSet::new(),
            lacks_crd: false,
            view_numbers: BTreeMap::new(),
            last_view: 0,
            changed_views: BTreeSet::new(),
            changed_rivals: BTreeSet::new(),
            changed_rosters: BTreeSet::new(),
            stops: Stops::default(),
            tenants_growth: 0,
        }
    }

    /// Fails if an object cannot be read. Call [`Self::next_change`] before the views are used.
    pub fn take_in(&mut self, news: News, now: Instant) -> serde_json::Result<()> {
        match news {
            News::Rules(kind, event) => {
                self.apply(kind, event, now);
                if self.duty == Duty::Admission {
                    self.keep_budgets(0, |_| 0, now);
                }
            }
            News::Store(watch, news) => {
                return self.cache.store(watch).map_or(Ok(()), |store| store.take_in(news, now));
            }
            News::Schemas(watch, set, schemas) => {
                if let Some(view) = self.view_numbers.get(&set.view).and_then(|id| self.views.get_mut(id)) {
                    view.learn_schemas(set, watch, schemas);
                }
            }
        }
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        !self.changed_views.is_empty() || !self.changed_rivals.is_empty() || self.cache.has_events()
    }

    /// Brings the views up to date, one change at a time.
    pub fn next_change(&mut self) -> Option<ViewChange> {
        if let Some(id) = self.changed_views.pop_first() {
            return Some(ViewChange::Rule(id));
        }
        if let Some(id) = self.changed_rivals.pop_first() {
            return Some(ViewChange::Rival(id));
        }
        while let Some(event) = self.cache.next_event() {
            let set = match event {
                Event::Confirmed(set) => return Some(ViewChange::Confirmed(set)),
                Event::Object(event) if event.tag.role != Role::Secrets => {
                    if let Some(sources) = self.set(event.tag.set).and_then(|(_, set)| set.sources.as_ref()) {
                        sources.take_in(&event);
                    }
                    return Some(ViewChange::Object(event));
                }
                Event::Object(event) => event.tag.set,
                Event::State(set) => set,
            };
            let Some(id) = self.view_numbers.get(&set.view) else { continue };
            match self.views.get_mut(id) {
                Some(view) if view.roster.id != set => {
                    return Some(ViewChange::Sets(id.clone(), view.refresh_set(set)));
                }
                _ => self.changed_rosters.insert(id.clone()),
            };
        }
        // Last, since many Secrets often change together, and a roster is read whole.
        let id = self.changed_rosters.pop_first()?;
        if let Some(view) = self.views.get_mut(&id) {
            view.update(&view.live.clone());
        }
        Some(ViewChange::Rule(id))
    }

    pub fn set(&self, id: TargetSetId) -> Option<(&RuleView, &TargetSet)> {
        let view = self.views.get(self.view_numbers.get(&id.view)?)?;
        Some((view, view.set(id)?))
    }

    pub fn shard(&self) -> Option<&str> {
        if let Share::Shard(shard) = &self.share { shard.as_deref() } else { None }
    }

    /// No rule runs until all are known, or it would take the keys of the others for anyone's.
    fn is_complete(&self) -> bool {
        self.listed_kinds.len() == RuleKind::ALL.len()
    }

    pub fn is_ready(&self) -> bool {
        self.is_complete() && !self.lacks_crd
    }

    /// Nothing is written from rules that may be out of date, as they are after a restore of etcd.
    pub fn is_current(&self) -> bool {
        self.current_kinds.len() == RuleKind::ALL.len()
    }

    /// Of every shard.
    pub fn cluster_rules(&self) -> impl Iterator<Item = &RuleObject> {
        self.rules.values().map(|live| &live.object).filter(|object| object.kind() == RuleKind::Cluster)
    }

    fn apply(&mut self, kind: RuleKind, event: RuleEvent, now: Instant) {
        let before = (self.is_complete(), self.is_current());
        self.revision += 1;
        match event {
            RuleEvent::Listing => {
                let of_kind = self.rules.iter().filter(|(_, live)| live.object.kind() == kind);
                self.unlisted.extend(of_kind.map(|(id, _)| id.clone()));
            }
            RuleEvent::Present(object) => self.put(*object, now),
            RuleEvent::Deleted(id) => {
                self.offer_room_of(&id, now);
                self.remove(&id);
            }
            RuleEvent::Listed => {
                let is_of_kind = |id: &&Str| self.rules.get(*id).is_some_and(|live| live.object.kind() == kind);
                for id in self.unlisted.iter().filter(is_of_kind).cloned().collect::<Vec<_>>() {
                    self.remove(&id);
                }
                self.listed_kinds.insert(kind);
                self.current_kinds.insert(kind);
                self.lacks_crd &= kind != RuleKind::Cluster;
            }
            RuleEvent::Unserved => {
                self.apply(kind, RuleEvent::Listing, now);
                self.apply(kind, RuleEvent::Listed, now);
                self.lacks_crd |= kind == RuleKind::Cluster;
            }
            RuleEvent::Interrupted => drop(self.current_kinds.remove(&kind)),
            RuleEvent::Resumed => drop(self.current_kinds.insert(kind)),
            RuleEvent::Hidden => {
                // The webhook goes on putting keys back by the rules that it knew.
                if self.duty == Duty::Sync {
                    self.listed_kinds.remove(&kind);
                }
                self.current_kinds.remove(&kind);
            }
        }
        if before != (self.is_complete(), self.is_current()) {
            for id in self.rules.keys().cloned().collect::<Vec<_>>() {
                self.ensure_view(&id);
            }
        }
    }

    fn put(&mut self, object: RuleObject, now: Instant) {
        let id = RuleId::of(&object).text;
        self.unlisted.remove(&id);
        let earlier = self.rules.get(&id).filter(|earlier| earlier.object.metadata.uid == object.metadata.uid).cloned();
        if earlier.is_none() {
            self.remove(&id);
        }
        let live = match self.tenant_memory().filter(|_| object.kind() == RuleKind::Tenant) {
            Some(memory) => self.load_within(memory, &id, object, earlier.as_deref(), now),
            None => self.load(object, earlier.as_deref()),
        };
        self.replace(&id, live);
    }

    fn load(&self, object: RuleObject, earlier: Option<&LiveRule>) -> LiveRule {
        match earlier.filter(|earlier| earlier.has_spec_of(&object)) {
            Some(earlier) => earlier.revised(object, &self.installation),
            // No review is to wait while a tenant's expressions are compiled.
            None if self.duty == Duty::Admission && object.kind() == RuleKind::Tenant => {
                LiveRule::outline(object, &self.installation)
            }
            None => LiveRule::new(object, &self.installation),
        }
    }

    fn load_within(
        &mut self,
        memory: TenantMemory,
        id: &Str,
        object: RuleObject,
        earlier: Option<&LiveRule>,
        now: Instant,
    ) -> LiveRule {
        let is_edited = earlier.is_none_or(|earlier| {
            earlier.object.metadata.generation != object.metadata.generation
                || earlier.object.is_deleted() != object.is_deleted()
        });
        if let Some(why) = self.stops.standing(id, object.namespace().unwrap_or_default(), is_edited, now) {
            return LiveRule::stopped(object, why, &self.installation);
        }
        let bytes = rule_bytes(&object, self.duty == Duty::Sync && object.shard() == self.shard());
        if let Some(why) = passes_own_budget(memory, bytes) {
            self.stops.stop_rule(id, why.clone(), now);
            return LiveRule::stopped(object, why, &self.installation);
        }
        let mut live = self.load(object, earlier);
        live.bytes = bytes + live.rule.compiled_bytes;
        self.tenants_growth += live.bytes.saturating_sub(earlier.map_or(0, |earlier| earlier.bytes));
        live
    }

    fn replace(&mut self, id: &Str, live: LiveRule) {
        if self.rules.get(id).is_none_or(|earlier| live.is_edit_of(earlier)) {
            self.changed_rivals.insert(id.clone());
        }
        self.rivals.insert(id.clone(), Rival::new(&live.object, live.rule.clone(), &self.installation));
        self.rules.insert(id.clone(), Arc::new(live));
        self.ensure_view(id);
    }

    fn remove(&mut self, id: &Str) {
        self.unlisted.remove(id);
        self.rivals.remove(id);
        self.stops.forget(id);
        if self.rules.remove(id).is_some() {
            self.changed_rivals.insert(id.clone());
        }
        self.ensure_view(id);
    }

    /// The rule as it is to be viewed, if it is.
    fn viewed(&self, id: &str) -> Option<Arc<LiveRule>> {
        let live = self.rules.get(id).filter(|_| self.is_complete())?;
        match &self.share {
            Share::Chosen(chosen) => Some(chosen.get(id)?.as_ref().unwrap_or(live).clone()),
            Share::Shard(shard) => {
                let is_ours = live.object.shard() == shard.as_deref();
                (is_ours && (self.duty == Duty::Sync || live.concerns_webhook())).then(|| live.clone())
            }
        }
    }

    fn ensure_view(&mut self, id: &Str) {
        match (self.viewed(id), self.views.get_mut(id)) {
            (None, None) => return,
            (None, Some(view)) => {
                self.view_numbers.remove(&view.roster.id.view);
                self.views.remove(id);
            }
            (Some(live), Some(view)) => view.update(&live),
            (Some(live), None) => {
                self.last_view = self.last_view.wrapping_add(1);
                let view =
                    RuleView::new(&live, self.last_view, self.duty, self.cache.clone(), self.installation.clone());
                self.view_numbers.insert(self.last_view, id.clone());
                self.views.insert(id.clone(), view);
            }
        }
        self.changed_views.insert(id.clone());
    }
}

/// Tenants' budgets.
impl RuleRegistry {
    fn tenant_memory(&self) -> Option<TenantMemory> {
        let memory = self.installation.tenant_memory?;
        let part = if self.duty == Duty::Admission { WEBHOOKS_PART } else { 1 };
        Some(TenantMemory { total: memory.total.div_ceil(part), ..memory })
    }

    /// The namespace whose rules alone the news is for, if it is a tenant's.
    pub fn tenant_of(&self, news: &News) -> Option<String> {
        match news {
            News::Rules(_, RuleEvent::Present(object)) => object.namespace().map(str::to_owned),
            News::Store(watch, _) => match &self.cache.store(*watch)?.key.access {
                Access::Tenant(tenant) => Some(tenant.namespace.clone()),
                Access::Operator | Access::Remote(_) => None,
            },
            News::Rules(..) | News::Schemas(..) => None,
        }
    }

    /// Stops rules until every tenant is within its memory. `kept` gives what the caller keeps for a rule's targets,
    /// and `growth` is by how much that has grown since the last call.
    pub fn keep_budgets(&mut self, growth: usize, kept: impl Fn(&str) -> usize, now: Instant) {
        self.tenants_growth += growth + self.cache.take_tenants_growth();
        let Some(memory) = self.tenant_memory().filter(|_| self.tenants_growth >= GROWTH_BETWEEN_CHECKS) else {
            return;
        };
        self.tenants_growth = 0;
        while let Some((id, why)) = offender(memory, &self.usage(&kept)) {
            self.stops.stop_rule(&id, why.clone(), now);
            self.stop(&id, why);
        }
    }

    fn usage(&self, kept: impl Fn(&str) -> usize) -> Vec<Usage<'_>> {
        let mut usage = Vec::new();
        for (id, live) in self.rules.iter().filter(|(_, live)| live.stopped.is_none()) {
            let Some(tenant) = live.object.namespace() else { continue };
            let sets = self.views.get(id).map_or(&[][..], |view| &view.sets);
            usage.push(Usage {
                id,
                tenant,
                created: live.object.metadata.creation_timestamp.as_deref(),
                own_bytes: live.bytes + kept(id) + sets.iter().map(TargetSet::group_bytes).sum::<usize>(),
                stores: sets.iter().flat_map(TargetSet::subscriptions).map(|it| (it.id(), it.bytes())).collect(),
            });
        }
        usage
    }

    /// For taking too much time.
    pub fn stop_tenant(&mut self, tenant: &Str, now: Instant) {
        self.stops.stop_tenant(tenant, TOO_MUCH_TIME.into(), now);
        let running = self.rules.iter().filter(|(_, it)| it.object.namespace() == Some(tenant) && it.stopped.is_none());
        for id in running.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            if let Some(why) = self.stops.standing(&id, tenant, false, now) {
                self.stop(&id, why);
            }
        }
    }

    fn stop(&mut self, id: &Str, why: Str) {
        if let Some(live) = self.rules.get(id) {
            self.stops.least_bytes.insert(id.clone(), live.bytes);
            self.replace(id, LiveRule::stopped(live.object.clone(), why, &self.installation));
        }
    }

    /// The other rules of its namespace need not wait out their stops when this one has gone.
    fn offer_room_of(&mut self, id: &Str, now: Instant) {
        let running = self.rules.get(id).filter(|live| live.stopped.is_none());
        let Some(tenant) = running.and_then(|live| live.object.namespace()) else { return };
        for (id, _) in self.rules.iter().filter(|(_, live)| live.object.namespace() == Some(tenant)) {
            self.stops.hasten(id, tenant, now);
        }
    }

    pub fn next_end_of_stop(&self) -> Option<Instant> {
        self.stops.next_end()
    }

    /// Only the server has a stopped rule's spec. So this gives the rule a new status, whose event brings all of it back.
    /// The smallest go first, and only those that have room: trying the others would only cost the tenant time.
    pub fn end_stops(&mut self, kept: impl Fn(&str) -> usize, now: Instant) {
        let mut ended: Vec<_> = std::iter::from_fn(|| self.stops.pop_ended(now)).collect();
        let Some(memory) = self.tenant_memory().filter(|_| !ended.is_empty()) else { return };
        let mut taken: BTreeMap<Str, _> =
            totals(&self.usage(kept)).into_iter().map(|(tenant, bytes)| (tenant.into(), bytes)).collect();
        ended.sort_by_key(|(id, _)| self.stops.least_bytes.get(id).copied());
        for (id, trying) in ended {
            let Some(live) = self.rules.get(&id).filter(|live| live.stopped.is_some()).cloned() else { continue };
            let tenant = live.object.namespace().unwrap_or_default();
            let bytes = self.stops.least_bytes.get(&id).copied().unwrap_or_default();
            let lack = lack_of_room(memory, &taken, tenant, bytes);
            match &lack {
                Some(why) => self.stops.stop_rule(&id, why.clone(), now),
                None => *taken.entry(tenant.into()).or_default() += bytes,
            }
            let why = lack.unwrap_or(trying);
            if live.stopped.as_ref() != Some(&why) {
                self.replace(&id, LiveRule { stopped: Some(why), ..LiveRule::clone(&live) });
            }
        }
    }
}
