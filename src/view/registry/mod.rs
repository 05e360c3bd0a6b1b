//! The rules of every shard, and a view for each one of this shard.

mod tenants;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use super::{Duty, LiveRule, RuleView, TargetSet, budgets::Stops, stubs::Stubs};
use crate::{
    api::{RuleKind, RuleObject},
    cache::{Cache, Event, ObjectEvent, Role, StoreNews, TargetSetId, WatchId},
    object::Str,
    plan::{FieldSchema, Rival, Rivals},
    rule::{Installation, RuleId},
};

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

impl Default for Share {
    fn default() -> Self {
        Self::Shard(None)
    }
}

/// Each map and set is by id.
#[derive(Default)]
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
    stubs: Stubs,
    /// The last stopped rule for which there was no room at all.
    pub dropped: Option<Str>,
    /// In bytes, since the budgets were last checked.
    tenants_growth: usize,
}

impl RuleRegistry {
    pub fn new(cache: Arc<Cache>, installation: Installation, share: Share, duty: Duty) -> Self {
        Self { cache, installation, share, duty, ..Self::default() }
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

    fn replace(&mut self, id: &Str, live: LiveRule) {
        if self.rules.get(id).is_none_or(|earlier| live.is_edit_of(earlier)) {
            self.changed_rivals.insert(id.clone());
        }
        self.rivals.insert(id.clone(), Rival::new(&live.object, live.rule.clone(), &self.installation));
        self.stubs.update(id, Some(&live));
        self.rules.insert(id.clone(), Arc::new(live));
        self.ensure_view(id);
        self.drop_excess_stubs();
    }

    fn remove(&mut self, id: &Str) {
        self.unlisted.remove(id);
        self.rivals.remove(id);
        self.stops.forget(id);
        self.stubs.update(id, None);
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
