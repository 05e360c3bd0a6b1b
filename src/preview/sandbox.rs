//! The engine's driver for previews: on copies of the real clusters, in time that passes at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use kube::core::Status;
use serde_json::Value;

use super::lists::Lists;
use crate::{
    api::{API_VERSION, RuleKind, RuleObject},
    cache::{Cache, SchemaQuery, StoreKey, StoreNews, WatchEffect, WatchId},
    cluster::{Change, Error, Identity, RetryClass, WriteError, clock},
    engine::{Effect, Engine, Input, Now, PendingWrite, Report, RuleWrite, Settings},
    memory::{MemoryCluster, Refusal, Request, Stored},
    object::{ObjectKey, Str},
    rule::{Installation, Kind, RuleId, SecretKey},
    scheduler::WriteLimits,
    view::{LiveRule, News, RuleEvent, RuleView, Share},
};

/// Above any `resourceVersion` of the objects that are copied.
const FIRST_REVISION: u64 = 1 << 62;
const MOMENT: Duration = Duration::from_millis(1);
/// So many timers in a row fire on time. After that the pauses double, since some timers repeat for ever.
const PUNCTUAL_TIMERS: u32 = 16;
/// Longer than any wait of the engine's but `removalDelay`.
const LONGEST_WAIT: Duration = Duration::from_mins(2);
/// The operator follows no chain that takes half as many writes to one target.
const MAX_WRITES: u32 = 128;

/// `None` is the operator's own.
type ClusterKey = Option<SecretKey>;

struct Site {
    memory: MemoryCluster,
    watches: BTreeMap<WatchId, (Kind, StoreKey)>,
}

pub(super) struct Sandbox {
    pub engine: Engine,
    sites: BTreeMap<ClusterKey, Site>,
    /// The sites whose history has yet to be delivered.
    changed_sites: BTreeSet<ClusterKey>,
    /// By uid. Two Secrets may lead to one cluster, and a kind may be read in two versions.
    places: BTreeMap<Box<str>, BTreeSet<Rc<(ClusterKey, Kind)>>>,
    /// By uid. These are no longer as any list has them.
    rewritten: BTreeSet<Box<str>>,
    effects: Vec<Effect>,
    now: Now,
    wake_at: Option<Instant>,
    /// While this is false the engine only plans, as it does without its Lease.
    may_write: bool,
    written_at: Instant,
    /// The timers that have fired since `written_at`.
    idle_timers: u32,
}

impl Sandbox {
    /// `chosen` are those of the `rules` that run.
    pub fn new<'a>(
        installation: &Installation,
        rules: impl Iterator<Item = &'a RuleObject>,
        chosen: BTreeMap<Str, Option<Arc<LiveRule>>>,
    ) -> Self {
        let now = Now { instant: clock::now(), time_of_day: clock::time_of_day() };
        let limits = WriteLimits { concurrency: None, writes_per_second: 0 };
        let settings = Settings {
            installation: installation.clone(),
            share: Share::Chosen(chosen),
            limits,
            seed: fastrand::u64(..),
            stopwatch: Box::new(|_| Duration::ZERO),
        };
        let engine = Engine::new(Arc::new(Cache::for_preview()), settings, now);
        let (sites, changed_sites, places, rewritten, effects) = Default::default();
        let mut sandbox = Self {
            engine,
            sites,
            changed_sites,
            places,
            rewritten,
            effects,
            now,
            wake_at: None,
            may_write: false,
            written_at: now.instant,
            idle_timers: 0,
        };
        rules.for_each(|rule| sandbox.put_rule(rule));
        sandbox.deliver();
        for kind in RuleKind::ALL {
            sandbox.step(Input::News(News::Rules(kind, RuleEvent::Listed)));
        }
        sandbox
    }

    pub fn view(&self, rule: &str) -> Option<&RuleView> {
        self.engine.rules().views.get(rule)
    }

    pub fn put_rule(&mut self, rule: &RuleObject) {
        let (kind, key) = place_of(rule);
        self.memory(&None).store(&kind, &key, &Value::Null, rule.to_json());
    }

    pub fn write_rule(&mut self, rule: &RuleObject, request: &Request) -> Result<Arc<str>, Refusal> {
        let ((kind, key), time) = (place_of(rule), self.now.time_of_day);
        self.memory(&None).write(&kind, &key, request, time)
    }

    /// Puts an object in the operator's own cluster.
    pub fn put_object(&mut self, kind: &Kind, key: &ObjectKey, object: &Value) {
        let uid = object["metadata"]["uid"].as_str().unwrap_or_default();
        let versions: Vec<_> = self.memory(&None).objects.keys().filter(|it| it.name == kind.name).cloned().collect();
        self.places.entry(uid.into()).or_default().extend(versions.into_iter().map(|kind| Rc::new((None, kind))));
        self.memory(&None).store(kind, key, &Value::Null, object.clone());
        self.copy_to_twins(&None, kind, key, uid);
    }

    /// The object as it now is, if it has been written.
    pub fn rewritten(&self, key: &ObjectKey, uid: &str) -> Option<Value> {
        let (cluster, kind) = &**self.places.get(uid).filter(|_| self.rewritten.contains(uid))?.first()?;
        Some(self.sites.get(cluster)?.memory.get(kind, key))
    }

    /// Until every view has read its objects, or has failed to.
    pub async fn load(&mut self, lists: &mut Lists) {
        self.deliver();
        while self.engine.rules().has_changes() || self.engine.rules().views.values().any(RuleView::is_loading) {
            let has_worked = self.round(lists, &mut |_, _| {}).await;
            if !has_worked {
                break;
            }
        }
    }

    /// Until the engine has planned all that it knows of.
    pub async fn catch_up(&mut self, lists: &mut Lists) {
        while self.round(lists, &mut |_, _| {}).await {}
    }

    /// Lets the engine write, and time pass, until it has nothing left to do. Returns false if it never gets there.
    pub async fn rest(&mut self, lists: &mut Lists, on_write: &mut impl FnMut(&Engine, &PendingWrite)) -> bool {
        let delays = self.engine.rules().views.values().map(|view| view.rule().removal_delay);
        let patience = (delays.max().unwrap_or_default() + LONGEST_WAIT).saturating_mul(256);
        let mut writes = BTreeMap::<_, u32>::new();
        self.may_write = true;
        self.note_write();
        loop {
            let mut is_endless = false;
            let mut count = |engine: &Engine, write: &PendingWrite| {
                let writes = writes.entry((write.set(), write.planned.target.key.clone())).or_default();
                *writes += 1;
                is_endless |= *writes > MAX_WRITES;
                on_write(engine, write);
            };
            let has_worked = self.round(lists, &mut count).await;
            if is_endless {
                return false;
            }
            if has_worked {
                continue;
            }
            let quiet = self.now.instant - self.written_at;
            let Some(wake_at) = self.wake_at.filter(|_| quiet < patience) else { return true };
            self.idle_timers += 1;
            let pause =
                (wake_at - self.now.instant).max(if self.idle_timers < PUNCTUAL_TIMERS { MOMENT } else { quiet });
            self.now.instant += pause;
            self.now.time_of_day = self.now.time_of_day.checked_add(pause).unwrap_or(self.now.time_of_day);
        }
    }

    fn note_write(&mut self) {
        self.written_at = self.now.instant;
        self.idle_timers = 0;
    }

    fn step(&mut self, input: Input) {
        // A step fails only on JSON that cannot be parsed, and an object like that has already failed its list.
        if let Ok(effects) = self.engine.step(input, self.now) {
            self.effects.extend(effects.list);
            self.wake_at = effects.wake_at;
        }
    }

    fn tell(&mut self, watch: WatchId, news: StoreNews) {
        self.step(Input::News(News::Store(watch, news)));
    }

    /// Carries out the effects, or else lets the engine work. Returns false if there is nothing to do at this time.
    async fn round(&mut self, lists: &mut Lists, on_write: &mut impl FnMut(&Engine, &PendingWrite)) -> bool {
        self.deliver();
        if self.effects.is_empty() {
            self.now.instant = self.now.instant.max(self.engine.now());
            let due = self.wake_at.filter(|time| *time <= self.now.instant + MOMENT);
            if let Some(time) = due {
                self.now.instant = self.now.instant.max(time);
                self.step(Input::Timer);
            }
            return due.is_some();
        }
        let (mut stores, mut schemas) = (BTreeMap::new(), Vec::new());
        for effect in std::mem::take(&mut self.effects) {
            match effect {
                Effect::Watch(WatchEffect::Open(id, _) | WatchEffect::Relist(id)) => {
                    stores.extend(self.engine.rules().cache.store(id).map(|store| (id, store)));
                }
                Effect::Watch(WatchEffect::OpenSchemas(id, query)) => schemas.push((id, query)),
                Effect::Watch(WatchEffect::Confirm(id, time)) => self.tell(id, StoreNews::Confirmed(time)),
                Effect::WriteTarget(write) => {
                    let answer = self.write_target(&write);
                    self.deliver();
                    self.step(Input::TargetAnswer(
                        write,
                        answer.as_deref().map(str::as_bytes).map_err(WriteError::clone),
                    ));
                }
                Effect::WriteRule(rule, write) => {
                    let answer = self.patch_rule(&write);
                    self.step(Input::RuleAnswer(rule, answer));
                }
                Effect::CheckDeletion { rule, after: Duration::ZERO, .. } => {
                    self.step(Input::DeletionAnswer(rule, Some(false)));
                }
                Effect::Report(Report::Write { write, result: Ok(()), .. }) => on_write(&self.engine, &write),
                Effect::Watch(_) | Effect::RelistTenantRules | Effect::CheckDeletion { .. } | Effect::Report(_) => {}
            }
        }
        lists.read(&stores.values().cloned().collect::<Vec<_>>()).await;
        for (id, store) in stores {
            self.open(id, &store.key, lists);
        }
        self.read_schemas(schemas, lists).await;
        true
    }

    fn memory(&mut self, cluster: &ClusterKey) -> &mut MemoryCluster {
        self.changed_sites.insert(cluster.clone());
        let new = || Site {
            memory: MemoryCluster { revision: FIRST_REVISION, ..MemoryCluster::default() },
            watches: BTreeMap::new(),
        };
        &mut self.sites.entry(cluster.clone()).or_insert_with(new).memory
    }

    fn open(&mut self, id: WatchId, key: &StoreKey, lists: &Lists) {
        let Some(list) = lists.get(key) else { return };
        self.tell(id, StoreNews::Linked { server: list.server.clone(), secret_version: String::new() });
        if let Some(resource) = &list.resource {
            self.tell(id, StoreNews::Listing(resource.clone()));
        }
        let (None, Some(resource)) = (&list.fault, &list.resource) else {
            return list.fault.iter().for_each(|fault| self.tell(id, StoreNews::Change(Change::Failed(fault.clone()))));
        };
        let place @ (cluster, kind) = &(key.access.cluster().cloned(), resource.kind.clone());
        let place = Rc::new(place.clone());
        let mut memory = std::mem::take(self.memory(cluster));
        memory.objects.entry(kind.clone()).or_default();
        for object in &list.objects {
            self.places.entry(object.uid.clone()).or_default().insert(place.clone());
            if !self.rewritten.contains(&object.uid) || memory.text(kind, &object.key).is_none() {
                memory.put(kind, &object.key, Some(object.json.clone()));
            }
        }
        let objects = memory.list(kind, key.namespace.as_deref(), memory.revision);
        *self.memory(cluster) = memory;
        self.deliver();
        for (_, json) in objects.iter().filter(|(object, _)| key.covers(object)) {
            self.tell(id, StoreNews::Change(Change::Present(json)));
        }
        self.tell(id, StoreNews::Change(Change::Listed));
        if let Some(site) = self.sites.get_mut(cluster) {
            site.watches.insert(id, (kind.clone(), key.clone()));
        }
    }

    async fn read_schemas(&mut self, queries: Vec<(WatchId, SchemaQuery)>, lists: &Lists) {
        let all = join_all(queries.iter().map(|(_, query)| lists.schemas(query))).await;
        for (schemas, (id, query)) in all.into_iter().zip(queries) {
            let atomic = self.memory(&query.access.cluster().cloned()).atomic.entry(query.kind).or_default();
            atomic.extend(schemas.iter().filter_map(|schema| schema.atomic.clone()));
            self.step(Input::News(News::Schemas(id, query.set, schemas)));
        }
    }

    /// Tells the watches what has been stored.
    fn deliver(&mut self) {
        while let Some(cluster) = self.changed_sites.pop_first() {
            let Some(site) = self.sites.get_mut(&cluster) else { continue };
            let watches = std::mem::take(&mut site.watches);
            for Stored { kind, key, after, .. } in std::mem::take(&mut site.memory.history) {
                let is_rule = |it: &RuleKind| cluster.is_none() && kind == Kind::new(API_VERSION, it.name());
                if let Some(rule_kind) = RuleKind::ALL.into_iter().find(is_rule) {
                    let rule = after.as_ref().and_then(|json| RuleObject::from_json(json).ok()).map(Box::new);
                    let event = rule.map_or_else(
                        || RuleEvent::Deleted(RuleId::new(key.namespace(), key.name()).text),
                        RuleEvent::Present,
                    );
                    self.step(Input::News(News::Rules(rule_kind, event)));
                } else if let Some(json) = after {
                    for (id, _) in watches.iter().filter(|(_, (its, store))| *its == kind && store.covers(&key)) {
                        self.tell(*id, StoreNews::Change(Change::Present(&json)));
                    }
                }
            }
            self.sites.entry(cluster).and_modify(|site| site.watches = watches);
        }
    }

    fn write_target(&mut self, write: &PendingWrite) -> Result<Arc<str>, WriteError> {
        let Some(request) = write.request().filter(|_| self.may_write) else {
            return Err(WriteError::new(RetryClass::NotBefore(self.now.instant + Duration::from_secs(1)), ""));
        };
        let (cluster, kind, target) = (request.access.cluster().cloned(), &request.resource.kind, request.target);
        let time = self.now.time_of_day;
        let memory = self.memory(&cluster);
        let managed_fields = memory.get(kind, &target.key)["metadata"]["managedFields"].as_array().cloned();
        let answer =
            memory.write(kind, &target.key, &Request::Patch(request.patch(managed_fields.unwrap_or_default())), time);
        let answer = answer.map_err(|refusal| request.classify(&error(refusal), "patch"))?;
        self.copy_to_twins(&cluster, kind, &target.key, &target.uid);
        self.note_write();
        Ok(answer)
    }

    fn patch_rule(&mut self, write: &RuleWrite) -> Result<bool, Error> {
        if !self.may_write {
            return Err(Error::Fenced);
        }
        let answer = self.write_rule(&write.object, &Request::Patch(write.patch())).map_err(error)?;
        self.note_write();
        Ok(Some(Identity::of(&answer)?.resource_version) != write.object.metadata.resource_version)
    }

    fn copy_to_twins(&mut self, cluster: &ClusterKey, kind: &Kind, key: &ObjectKey, uid: &str) {
        self.rewritten.insert(uid.into());
        let twins = self.places.get(uid).into_iter().flatten().filter(|twin| (&twin.0, &twin.1) != (cluster, kind));
        for twin in twins.cloned().collect::<Vec<_>>() {
            let mut object = self.memory(cluster).get(kind, key);
            let memory = self.memory(&twin.0);
            // Only the metadata is sure to mean the same in another version.
            if let (Value::Object(mut other), true) = (memory.get(&twin.1, key), twin.1 != *kind) {
                other.insert("metadata".to_owned(), object["metadata"].take());
                object = other.into();
            }
            memory.store(&twin.1, key, &Value::Null, object);
        }
    }
}

fn place_of(rule: &RuleObject) -> (Kind, ObjectKey) {
    (Kind::new(API_VERSION, rule.kind().name()), ObjectKey::new(rule.namespace(), rule.name()))
}

fn error(refusal: Refusal) -> Error {
    Error::Refused(Box::new(Status { code: refusal.code(), reason: format!("{refusal:?}"), ..Status::default() }))
}
