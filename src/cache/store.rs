//! The objects of one watch, and whether they are current.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use super::{
    Event, OpenWatch, StoreKey, TargetSetId, WatchEffect, WatchId, WatchSpec,
    census::{Census, Counter},
    objects::{ListNumber, Objects},
    outbox::Outbox,
    routes::Routes,
};
use crate::{
    cluster::{Access, Change, Fault, Resource, is_older},
    object::{
        Document, Excerpt, ObjectKey, Path, Projection, RecentManagers, Snapshot, Str, is_sweep_due, sweep_interned,
    },
};

/// What an open watch takes, with its task and its buffers.
const WATCH_BYTES: usize = 24 << 10;
/// A tenant's object is not even made if the paths that its rules read would take more.
const MAX_TENANT_BODY_BYTES: usize = 8 << 20;
/// More than any budget.
const TOO_MANY_BYTES: usize = 1 << 40;

/// What a driver tells a store of its watch.
pub enum StoreNews<'a> {
    /// A list begins.
    Listing(Arc<Resource>),
    Change(Change<'a>),
    /// An object from the watch, rather than from a list.
    Watched(&'a Document<'a>),
    /// The answer to [`WatchEffect::Confirm`], if the kind is served.
    Confirmed(Instant),
    /// The URL of another cluster while its kubeconfig is usable, and the `resourceVersion` of the Secret that has it.
    Linked {
        server: Option<Str>,
        secret_version: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// Listing, or briefly out of touch. The objects are not to be acted on.
    #[default]
    Loading,
    Live,
    Failed(Fault),
}

pub struct Store {
    pub key: StoreKey,
    /// It is read with a person's credentials, to be shown.
    pub is_preview: bool,
    pub(super) watch: OpenWatch,
    inner: RwLock<Inner>,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not states")]
struct Inner {
    outbox: Arc<Outbox>,
    state: State,
    resource: Option<Arc<Resource>>,
    /// What the current list and watch keep, and what every object is known to have been kept with.
    projection: Projection,
    loaded: Option<Projection>,
    is_outgrown: bool,
    is_listing: bool,
    /// False until the first list has ended. Subscribers go through everything then, so they need no events before.
    sends_events: bool,
    confirmation_requested_at: Option<Instant>,
    /// When discovery was last asked, of the times that it said that the kind is served.
    confirmed_at: Option<Instant>,
    last_deletion: Option<Instant>,
    server: Option<Str>,
    /// The same, as of the last whole list.
    listed_server: Option<Str>,
    /// The `resourceVersion` of the Secret whose cluster the objects are of, and the latest that a roster has seen.
    secret_version: String,
    announced_secret_version: String,
    /// An object was too large to be kept.
    is_overfull: bool,
    objects: Objects,
    recent_managers: RecentManagers,
    routes: Routes,
}

impl Inner {
    fn broadcast(&self, event: fn(TargetSetId) -> Event) {
        self.outbox.events.lock().extend(self.routes.specs().map(|spec| event(spec.tag.set)));
    }

    fn tell(&self, old: Option<&Arc<Snapshot>>, new: Option<&Arc<Snapshot>>, is_relisted: bool) {
        self.outbox.events.lock().extend(self.routes.events(old, new, is_relisted));
    }

    fn report_growth(&self, bytes: usize) {
        if self.objects.weight.is_some() {
            self.outbox.tenants_growth.fetch_add(bytes, Ordering::Relaxed);
        }
    }

    fn set_state(&mut self, state: State) {
        if self.state != state {
            self.state = state;
            self.broadcast(Event::State);
        }
    }

    fn interrupt(&mut self) {
        if self.state == State::Live {
            self.set_state(State::Loading);
        }
    }

    fn fail(&mut self, fault: Fault) {
        // What was last seen of a cluster may still repair a target. What may no longer be read is forgotten.
        if !matches!(fault, Fault::Unreachable(_)) {
            self.objects.clear();
            self.loaded = None;
            self.sends_events = false;
        }
        self.set_state(State::Failed(fault));
    }

    fn put(&mut self, object: (Snapshot, u64), is_ahead_of_watch: bool) -> Arc<Snapshot> {
        let before = self.objects.bytes();
        let (old, new) = self.objects.put(object, is_ahead_of_watch);
        self.report_growth(self.objects.bytes().saturating_sub(before));
        if is_sweep_due() {
            sweep_interned();
        }
        if self.sends_events && old.as_ref().is_none_or(|old| !Arc::ptr_eq(old, &new)) {
            self.tell(old.as_ref(), Some(&new), self.is_listing);
        }
        new
    }

    /// Also returns the digest of its excerpt. With `may_be_quiet`, a new revision that nobody needs to hear of is
    /// taken in at once, and not returned.
    fn parse(
        &mut self,
        object: &Document,
        key: &ObjectKey,
        may_be_quiet: bool,
    ) -> serde_json::Result<Option<(Snapshot, u64)>> {
        let kind = self.resource.as_ref().map(|resource| &resource.kind);
        let api_version = kind.map(crate::rule::Kind::api_version).unwrap_or_default();
        let excerpt = Excerpt::of(object, &api_version, kind.map_or("", |kind| &kind.name.kind), &self.projection);
        if self.objects.weight.is_some() && excerpt.body_bytes(self.objects.indexes()) > MAX_TENANT_BODY_BYTES {
            self.is_overfull = true;
            self.report_growth(TOO_MANY_BYTES);
            return Err(serde::de::Error::custom("it is too large"));
        }
        let digest = excerpt.digest();
        // Only the revision of a Secret tells that it has new credentials.
        let may_be_quiet = may_be_quiet && !kind.is_some_and(|kind| kind.name.is("", "Secret"));
        if may_be_quiet && self.objects.revise(key, digest, object.resource_version()) {
            return Ok(None);
        }
        Ok(Some(match self.objects.made_from(key, digest) {
            Some(earlier) => (excerpt.revise(earlier), digest),
            None => (excerpt.into_snapshot(&mut self.recent_managers)?, digest),
        }))
    }

    fn present(&mut self, object: &Document, is_watched: bool) -> serde_json::Result<()> {
        let key = object.key();
        if !(is_watched && self.objects.catch_up(&key, object.resource_version()))
            && let Some(object) = self.parse(object, &key, is_watched)?
        {
            self.put(object, false);
        }
        Ok(())
    }

    fn change(&mut self, change: Change, now: Instant) -> serde_json::Result<()> {
        match change {
            Change::Present(json) => self.present(&Document::parse(json)?, false)?,
            Change::Deleted(key) => {
                if let Some(old) = self.objects.remove(key) {
                    self.last_deletion = Some(now);
                    self.tell(Some(&old), None, false);
                }
            }
            Change::Listed | Change::Resumed if self.is_outgrown => {}
            Change::Listed => {
                for old in self.objects.end_list() {
                    self.last_deletion = Some(now);
                    self.tell(Some(&old), None, true);
                }
                self.loaded = Some(self.projection.clone());
                self.listed_server.clone_from(&self.server);
                self.sends_events = true;
                self.is_listing = false;
                self.set_state(State::Live);
            }
            Change::Resumed => self.set_state(State::Live),
            Change::Interrupted => self.interrupt(),
            Change::Failed(fault) => self.fail(fault),
        }
        Ok(())
    }
}

impl Store {
    /// `server` is that of its cluster, if another store knows it already.
    pub(super) fn new(
        key: StoreKey,
        outbox: &Arc<Outbox>,
        census: &Arc<Census>,
        server: Option<Str>,
        is_preview: bool,
    ) -> Self {
        let watch = outbox.open(|id| WatchEffect::Open(id, key.clone()));
        let mut inner = Inner { outbox: outbox.clone(), server, ..Inner::default() };
        let selected = key.access.cluster().filter(|secret| secret.is_selected);
        inner.objects.counter = selected.map(|secret| Counter::new(census, watch.id, secret));
        // A tenant's own Namespace is read as the operator.
        let is_tenants =
            matches!(key.access, Access::Tenant(_)) || (key.kind.is("", "Namespace") && key.name.is_some());
        inner.objects.weight = (is_tenants && !is_preview).then_some(0);
        inner.report_growth(WATCH_BYTES);
        Self { key, is_preview, watch, inner: RwLock::new(inner) }
    }

    /// Fails if an object cannot be read.
    pub fn take_in(&self, news: StoreNews, now: Instant) -> serde_json::Result<()> {
        match news {
            StoreNews::Change(change) => return self.inner.write().change(change, now),
            StoreNews::Watched(object) => return self.inner.write().present(object, true),
            StoreNews::Listing(resource) => {
                let projection = self.wanted();
                let mut inner = self.inner.write();
                inner.loaded = inner.loaded.take().filter(|loaded| projection.covers(loaded));
                inner.projection = projection;
                inner.recent_managers = RecentManagers::default();
                inner.resource = Some(resource);
                inner.is_outgrown = false;
                inner.is_listing = true;
                inner.objects.begin_list();
            }
            StoreNews::Confirmed(time) => {
                let mut inner = self.inner.write();
                inner.confirmed_at = Some(time);
                inner.broadcast(Event::Confirmed);
            }
            StoreNews::Linked { server, secret_version } => {
                let mut inner = self.inner.write();
                if inner.server != server || inner.secret_version != secret_version {
                    inner.server = server;
                    inner.secret_version = secret_version;
                    inner.broadcast(Event::State);
                }
            }
        }
        Ok(())
    }

    // One plan may read a store as its source's and as its target's.
    fn read(&self) -> RwLockReadGuard<'_, Inner> {
        self.inner.read_recursive()
    }

    pub fn state(&self) -> State {
        self.read().state.clone()
    }

    /// The memory that it takes, if it is a tenant's.
    pub fn bytes(&self) -> usize {
        let inner = self.read();
        if inner.is_overfull { TOO_MANY_BYTES } else { WATCH_BYTES + inner.objects.bytes() }
    }

    pub fn id(&self) -> WatchId {
        self.watch.id
    }

    pub fn is_live(&self) -> bool {
        self.read().state == State::Live
    }

    pub fn resource(&self) -> Option<Arc<Resource>> {
        self.read().resource.clone()
    }

    /// Whether the objects, current or not, come from a whole list that kept what `projection` needs.
    pub fn has_loaded(&self, projection: &Projection) -> bool {
        self.read().loaded.as_ref().is_some_and(|loaded| loaded.covers(projection))
    }

    /// The objects as they were last seen. Draw no conclusion from an absence here: that takes [`Self::current`].
    pub fn objects(&self) -> MappedRwLockReadGuard<'_, Objects> {
        RwLockReadGuard::map(self.read(), |inner| &inner.objects)
    }

    /// The objects, if they are current.
    pub fn current(&self) -> Option<MappedRwLockReadGuard<'_, Objects>> {
        RwLockReadGuard::try_map(self.read(), |inner| (inner.state == State::Live).then_some(&inner.objects)).ok()
    }

    /// The URL of another cluster, while its kubeconfig is usable.
    pub fn server(&self) -> Option<Str> {
        self.read().server.clone()
    }

    /// The URL of the cluster that the objects are of, though its Secret may lead elsewhere by now, or nowhere.
    pub fn server_of_objects(&self) -> Option<Str> {
        let inner = self.read();
        inner.listed_server.clone().or_else(|| inner.server.clone())
    }

    /// What its subscribers need of an object. A preview shows long annotations too.
    pub fn wanted(&self) -> Projection {
        let mut projection = Projection::default();
        projection.read_all(self.is_preview.then(Path::annotations));
        self.read().routes.specs().for_each(|spec| projection.merge(&spec.projection));
        projection
    }

    /// Whether the current list and watch have to bring whole objects.
    pub fn needs_body(&self) -> bool {
        self.read().projection.needs_body()
    }

    /// Takes in the answer to a write that was sent during `list`, and returns it as a snapshot.
    pub(super) fn put_answer(&self, list: ListNumber, answer: &Document) -> serde_json::Result<Option<Arc<Snapshot>>> {
        let mut inner = self.inner.write();
        // A later list may be of another history, or keep other paths.
        let key = answer.key();
        let known = inner.objects.get(&key).filter(|_| inner.objects.list_number() == list);
        let Some(known) = known.cloned() else { return Ok(None) };
        if *known.resource_version == *answer.resource_version() {
            return Ok(Some(known));
        }
        let Some((answer, digest)) = inner.parse(answer, &key, false)? else { return Ok(None) };
        let is_news = answer.uid == known.uid && is_older(&known.resource_version, &answer.resource_version);
        Ok(Some(if is_news { inner.put((answer, digest), true) } else { Arc::new(answer) }))
    }

    /// The object's next revision makes an event, even if nothing else of it changes.
    pub fn await_revision(&self, key: &ObjectKey) {
        self.inner.write().objects.await_revision(key);
    }

    /// Deleting a CRD looks like the deletion of every object, until discovery is asked. [`Event::Confirmed`] follows,
    /// or the state [`State::Failed`].
    pub fn request_confirmation(&self, now: Instant) {
        let mut inner = self.inner.write();
        if inner.confirmation_requested_at != Some(now) {
            inner.confirmation_requested_at = Some(now);
            self.watch.ask(WatchEffect::Confirm(self.watch.id, now));
        }
    }

    /// A time at which the kind was still served.
    pub fn confirmed_at(&self) -> Option<Instant> {
        self.read().confirmed_at
    }

    /// Whether an object has gone since the kind was last known to be served.
    pub fn has_unconfirmed_deletion(&self) -> bool {
        let inner = self.read();
        inner.last_deletion > inner.confirmed_at
    }

    /// Whether it is known to be of the cluster to which that version of its Secret leads, or a later one.
    pub fn knows_secret_at(&self, resource_version: &str) -> bool {
        let inner = self.read();
        inner.state != State::Live || !is_older(&inner.secret_version, resource_version)
    }

    /// A selected Secret has no watch of its own, so its roster says when to read it again.
    pub fn announce_secret(&self, resource_version: &str) {
        let mut inner = self.inner.write();
        if inner.announced_secret_version != resource_version {
            resource_version.clone_into(&mut inner.announced_secret_version);
            self.watch.ask(WatchEffect::SecretRevised(self.watch.id, resource_version.to_owned()));
        }
    }

    pub(super) fn add(&self, spec: WatchSpec) -> u64 {
        let mut inner = self.inner.write();
        if inner.resource.is_some() && !inner.projection.covers(&spec.projection) {
            inner.is_outgrown = true;
            inner.interrupt();
            self.watch.ask(WatchEffect::Relist(self.watch.id));
        }
        if let Some(index) = &spec.index {
            let before = inner.objects.bytes();
            inner.objects.use_index(index);
            inner.report_growth(inner.objects.bytes().saturating_sub(before));
        }
        inner.routes.add(spec)
    }

    pub(super) fn remove(&self, id: u64) {
        let mut inner = self.inner.write();
        if let Some(index) = inner.routes.remove(id).and_then(|spec| spec.index) {
            inner.objects.release_index(&index);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        cache::{EventFilter, Role, Tag},
        object::GroupKind,
    };

    fn object(resource_version: u32) -> String {
        json!({"metadata": {"name": "a", "uid": "u", "resourceVersion": resource_version.to_string()}}).to_string()
    }

    #[derive(Clone, Copy, Debug)]
    enum Step {
        List(u32),
        Watch(u32),
        /// To a write that was sent during the first list.
        Answer(u32),
    }

    #[test]
    fn a_revision_alone_makes_an_event_only_if_it_is_awaited_or_of_a_secret() {
        for (kind, is_awaited, expected) in [("Node", false, 0), ("Node", true, 1), ("Secret", false, 2)] {
            let (resource, outbox) = (Resource::known("v1", kind, "plural", false), Arc::<Outbox>::default());
            let kind = resource.kind.name.clone();
            let key = StoreKey { access: Access::Operator, kind, version: None, namespace: None, name: None };
            let store = Store::new(key, &outbox, &Arc::default(), None, false);
            let tag = Tag { set: TargetSetId::default(), role: Role::Targets };
            store.add(WatchSpec {
                projection: Projection::default(),
                index: None,
                filter: EventFilter::everything(),
                tag,
            });
            let tell = |news: StoreNews| store.take_in(news, Instant::now()).unwrap();
            tell(StoreNews::Listing(resource.into()));
            tell(StoreNews::Change(Change::Present(&object(1))));
            tell(StoreNews::Change(Change::Listed));
            outbox.events.lock().clear();
            if is_awaited {
                store.await_revision(&ObjectKey::new(None, "a"));
            }
            for version in [2, 3] {
                tell(StoreNews::Watched(&Document::parse(&object(version)).unwrap()));
            }
            assert_eq!(outbox.events.lock().len(), expected);
            assert_eq!(&*store.objects().within(None).next().unwrap().resource_version, "3");
        }
    }

    #[test]
    fn a_watch_never_takes_back_the_answer_to_a_write_but_a_list_does() {
        use Step::{Answer, List, Watch};
        let cases = [
            (&[Answer(11)][..], "11"),
            (&[Answer(11), Answer(12), Watch(11)], "12"),
            (&[Answer(11), Watch(11), Watch(13)], "13"),
            (&[Watch(11), Watch(12), Answer(11)], "12"),
            (&[Answer(11), List(5)], "5"),
            (&[Answer(11), List(5), Watch(6)], "6"),
            (&[List(5), Answer(11)], "5"),
            (&[Answer(11), Watch(11), Watch(3)], "3"),
        ];
        for (steps, expected) in cases {
            let (kind, resource) = (GroupKind::new("v1", "Node"), Resource::known("v1", "Node", "nodes", false));
            let key = StoreKey { access: Access::Operator, kind, version: None, namespace: None, name: None };
            let store = Store::new(key, &Arc::default(), &Arc::default(), None, false);
            let (resource, mut first) = (Arc::new(resource), None);
            let change = |change: Change| store.take_in(StoreNews::Change(change), Instant::now()).unwrap();
            for step in [List(10)].iter().chain(steps) {
                let (List(version) | Watch(version) | Answer(version)) = *step;
                let json = object(version);
                let document = Document::parse(&json).unwrap();
                match step {
                    List(_) => {
                        store.take_in(StoreNews::Listing(resource.clone()), Instant::now()).unwrap();
                        change(Change::Present(&json));
                        change(Change::Listed);
                        first.get_or_insert(store.objects().list_number());
                    }
                    Watch(_) => store.take_in(StoreNews::Watched(&document), Instant::now()).unwrap(),
                    Answer(_) => drop(store.put_answer(first.unwrap(), &document).unwrap()),
                }
            }
            assert_eq!(&*store.objects().within(None).next().unwrap().resource_version, expected, "{steps:?}");
        }
    }
}
