//! The target sets of one rule, kept in step with its spec, its inventory and the Secrets that it selects.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, atomic::AtomicBool},
};

use super::{Duty, LiveRule, Phase, TargetSet, subscriber::Subscriber};
use crate::{
    cache::{Cache, Event, TargetSetId, WatchId},
    fleet::{Aliases, ClusterHealth, Roster},
    plan::FieldSchema,
    rule::{Footprint, Installation, Kind, Location, Rule},
};

pub struct RuleView {
    pub live: Arc<LiveRule>,
    /// Those of the spec first, in its order.
    pub sets: Vec<TargetSet>,
    pub roster: Roster,
    pub(super) aliases: Aliases,
    pub(super) cache: Arc<Cache>,
    /// It is a tenant's, and some plan since its last edit took many steps.
    pub(super) is_costly: AtomicBool,
    /// Indexes of `sets`.
    by_id: HashMap<TargetSetId, usize>,
    last_set: TargetSetId,
    duty: Duty,
    installation: Installation,
}

impl RuleView {
    pub(super) fn new(
        live: &Arc<LiveRule>,
        number: u32,
        duty: Duty,
        cache: Arc<Cache>,
        installation: Installation,
    ) -> Self {
        let last_set = TargetSetId { view: number, number: 0 };
        let (sets, aliases, is_costly, by_id) = Default::default();
        let roster = Roster::new(last_set);
        let mut view =
            Self { live: live.clone(), sets, roster, aliases, cache, is_costly, by_id, last_set, duty, installation };
        view.update(live);
        view
    }

    pub fn rule(&self) -> &Arc<Rule> {
        &self.live.rule
    }

    pub fn set(&self, id: TargetSetId) -> Option<&TargetSet> {
        self.sets.get(*self.by_id.get(&id)?)
    }

    /// Whether something has yet to be read, or to fail.
    pub fn is_loading(&self) -> bool {
        self.roster.readiness() == Ok(false)
            || self.sets.iter().any(|set| set.phase == Phase::Loading || set.awaits_source_cluster())
    }

    /// Why some of its objects cannot be read.
    pub fn obstacles(&self) -> impl Iterator<Item = String> {
        let of_sets = self.sets.iter().filter_map(|set| set.phase.condition().cloned());
        self.roster.readiness().err().into_iter().chain(of_sets).map(|condition| condition.message)
    }

    pub fn cluster_health(&self) -> ClusterHealth {
        let wanted = self.sets.iter().filter(|set| !set.is_retired() || self.live.object.is_deleted());
        let wanted = wanted.flat_map(TargetSet::subscriptions).map(|store| &***store);
        let all = self.sets.iter().filter(|set| set.phase != Phase::Gone);
        let all = all.flat_map(TargetSet::subscriptions).map(|store| &***store);
        let health = ClusterHealth::new(self.rule(), &self.roster, self.live.is_running(), wanted, all);
        let knows_secrets = self.live.is_running() && health.roster == Ok(true);
        ClusterHealth { of_sources: knows_secrets.then(|| self.source_clusters()), ..health }
    }

    /// Those of a fleet of sources that answer, or once did.
    fn source_clusters(&self) -> Vec<String> {
        let spread = self.sets.iter().filter_map(|set| set.sources.as_ref()).find(|sources| sources.is_spread);
        let stores = spread.into_iter().flat_map(|sources| sources.clusters.values()).map(|cluster| &cluster.objects);
        let mut secrets = Vec::new();
        for store in stores {
            let secret = store.key.access.cluster().filter(|it| store.is_live() || self.roster.has_led_to_cluster(it));
            secrets.extend(secret.map(ToString::to_string));
        }
        secrets.sort();
        secrets
    }

    /// Each with the numbers of the entries of `targets` that lead there.
    fn locations(&self) -> Vec<(Location, Vec<usize>)> {
        let (mut locations, mut indexes) = (Vec::<(Location, Vec<usize>)>::new(), HashMap::new());
        // Two entries of the spec stay apart even if only their versions differ, since one may not be served.
        for (entry, scope) in self.rule().targets.iter().enumerate() {
            for location in self.roster.locations(scope) {
                let index = *indexes.entry(location.clone()).or_insert_with(|| {
                    locations.push((location, Vec::new()));
                    locations.len() - 1
                });
                locations[index].1.extend((!self.live.object.is_deleted()).then_some(entry));
            }
        }
        let mut objects: HashSet<_> = locations.iter().map(|(location, _)| location.objects()).collect();
        for (location, _) in self.live.inventory.iter() {
            // A selected cluster has left once its Secret is gone.
            let exists = location.selected_cluster().is_none_or(|secret| self.roster.secret(secret).is_some());
            if exists && !objects.contains(&location.objects()) {
                objects.insert(location.objects());
                locations.push((location.clone(), Vec::new()));
            }
        }
        locations.retain(|(at, _)| self.live.is_running() && (self.duty == Duty::Sync || at.cluster.is_none()));
        locations
    }

    /// Brings the sets and their phases up to date. A set keeps its id for as long as the spec or the inventory has it.
    pub(super) fn update(&mut self, live: &Arc<LiveRule>) {
        let is_edited = live.is_edit_of(&self.live);
        self.live = live.clone();
        *self.is_costly.get_mut() &= !is_edited;
        let all = live.locations().chain(live.rule.source.iter().map(|scope| &scope.location));
        self.roster.update(&live.rule, all.filter(|_| live.is_running()), &self.cache);
        self.roster.remember(&live.object.status);
        let locations = self.locations();
        let wanted: HashSet<_> = locations.iter().map(|(location, _)| location).collect();
        // Dropped only at the end, so that a watch which is still needed keeps running.
        let (mut earlier, mut replaced) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for set in std::mem::take(&mut self.sets) {
            earlier.entry(set.location.objects()).or_default().push(set);
        }
        let mut histories = HashMap::new();
        self.sets.reserve_exact(locations.len());
        for (location, entries) in &locations {
            let history = histories.entry(&location.kind.name).or_insert_with(|| self.history(&location.kind)).clone();
            let known = earlier.get_mut(&location.objects()).and_then(|sets| {
                let index = sets.iter().position(|set| set.location == *location || !wanted.contains(&set.location))?;
                Some(sets.swap_remove(index))
            });
            let set = match known {
                Some(mut set) if !is_edited && set.entries == *entries && set.knows_history(&history) => {
                    set.shorten_history(&live.rule, history);
                    set
                }
                known => {
                    if known.is_none() {
                        self.last_set.number = self.last_set.number.wrapping_add(1);
                    }
                    let id = known.as_ref().map_or(self.last_set, |known| known.id);
                    let subscriber = Subscriber {
                        duty: self.duty,
                        rule: &live.rule,
                        set: id,
                        cache: &self.cache,
                        roster: &self.roster,
                    };
                    let mut set = TargetSet::open(location.clone(), entries.clone(), history, &subscriber);
                    set.generation = known.as_ref().map_or(0, |known| known.generation.wrapping_add(1));
                    replaced.extend(known);
                    set
                }
            };
            self.sets.push(set);
        }
        self.by_id = self.sets.iter().enumerate().map(|(index, set)| (set.id, index)).collect();
        self.refresh_sets(|_| true);
        self.find_aliases();
    }

    fn find_aliases(&mut self) {
        self.aliases = Aliases::new(self.sets.iter().map(|set| (&set.location, set.server.as_ref())));
    }

    pub(super) fn learn_schemas(&mut self, id: TargetSetId, watch: WatchId, schemas: Vec<FieldSchema>) {
        if let Some(set) = self.by_id.get(&id).and_then(|index| self.sets.get_mut(*index)) {
            set.learn_schemas(&self.live.rule, watch, schemas);
            self.cache.announce(Event::State(id));
        }
    }

    fn history(&self, kind: &Kind) -> Vec<Footprint> {
        let mut history: Vec<Footprint> = Vec::new();
        let of_kind = self.live.inventory.iter().filter(|(at, _)| at.kind.name == kind.name);
        for writes in of_kind.flat_map(|(_, writes)| writes.iter()) {
            let current = self.rule().mappings_for(kind).iter().map(|mapping| &mapping.footprint);
            if !current.chain(&history).any(|known| known.stored == *writes) {
                history.extend(Footprint::new(writes.clone(), &self.installation.system_keys));
            }
        }
        history
    }

    /// Takes in an [`Event::State`] of one set. Returns the sets whose phase may have changed.
    pub(super) fn refresh_set(&mut self, id: TargetSetId) -> Vec<TargetSetId> {
        let server = |view: &Self| view.set(id).and_then(|set| set.server.clone());
        let before = server(self);
        let refreshed = self.refresh_sets(|set| set.id == id || set.is_retired());
        if server(self) != before {
            self.find_aliases();
        }
        refreshed
    }

    fn refresh_sets(&mut self, filter: impl Fn(&TargetSet) -> bool) -> Vec<TargetSetId> {
        let mut refreshed = Vec::new();
        for set in self.sets.iter_mut().filter(|set| filter(set)) {
            set.refresh(&Subscriber {
                duty: self.duty,
                rule: &self.live.rule,
                set: set.id,
                cache: &self.cache,
                roster: &self.roster,
            });
            refreshed.push(set.id);
        }
        // After a change of credentials, the old ones may no longer work. The new ones reach the same objects.
        for index in 0..self.sets.len() {
            let set = &self.sets[index];
            if set.is_retired()
                && matches!(set.phase, Phase::Halted(_))
                && self.sets.iter().any(|other| other.succeeds(set))
            {
                self.sets[index].phase = Phase::Gone;
            }
        }
        refreshed
    }
}
