//! The task that keeps a store current.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use crate::{
    cache::{Cache, StoreKey, StoreNews, WatchId},
    cluster::{Api, Change, Cluster, Fault, Reflector, Resource, WatchHandler, clock, discover, jittered},
    object::Document,
    view::News,
};

/// Deletions come in bursts, and one answer does for all that came before it.
const CONFIRMATION_INTERVAL: Duration = Duration::from_millis(50);
const CONFIRMATION_RETRY: Duration = Duration::from_secs(1);
/// An answer that takes longer may have overtaken events that were delayed with it, so it is asked for once more.
const PROMPT: Duration = Duration::from_secs(2);

/// Fails if an object cannot be read.
pub type Listener = Arc<dyn Fn(News) -> serde_json::Result<()> + Send + Sync>;

pub struct Feed {
    id: WatchId,
    key: StoreKey,
    cluster: Arc<Cluster>,
    cache: Arc<Cache>,
    listener: Listener,
    relist: Notify,
    /// The latest time for which the kind is yet to be confirmed as served.
    unconfirmed: Mutex<Option<Instant>>,
    confirm: Notify,
}

impl Feed {
    pub fn new(id: WatchId, key: StoreKey, cluster: Arc<Cluster>, cache: Arc<Cache>, listener: Listener) -> Self {
        Self {
            id,
            key,
            cluster,
            cache,
            listener,
            relist: Notify::new(),
            unconfirmed: Mutex::default(),
            confirm: Notify::new(),
        }
    }

    pub fn relist(&self) {
        self.relist.notify_one();
    }

    pub fn confirm(&self, time: Instant) {
        *self.unconfirmed.lock() = Some(time);
        self.confirm.notify_one();
    }

    pub fn secret_revised(&self, resource_version: String) {
        self.cluster.link.change(|link| link.announced_version = resource_version);
    }

    /// Only news of an object can fail.
    fn tell(&self, news: StoreNews) {
        let _ = (self.listener)(News::Store(self.id, news));
    }

    pub async fn run(self: Arc<Self>) {
        let mut reflector = Reflector::new(self.key.query());
        loop {
            let link = self.cluster.link.get();
            let relinked = self.cluster.link.wait_for(|now| (now.number != link.number).then_some(()));
            match link.api {
                Some(Ok(api)) => {
                    let mut handler = &*self;
                    tokio::select! {
                        biased;
                        () = relinked => continue,
                        () = self.relist.notified() => {}
                        () = self.confirm_while_served(&api) => self.fail(Fault::KindNotFound),
                        never = reflector.run(&api, &mut handler) => match never {},
                        // Last, so that a new link has interrupted the store by then.
                        never = self.report_link(&api) => match never {},
                    }
                }
                Some(Err(fault)) => {
                    self.tell(StoreNews::Linked { server: None, secret_version: link.secret_version });
                    self.fail(fault);
                    relinked.await;
                }
                None => relinked.await,
            }
            reflector.forget_position();
        }
    }

    fn fail(&self, fault: Fault) {
        *self.unconfirmed.lock() = None;
        self.tell(StoreNews::Change(Change::Failed(fault)));
    }

    async fn report_link(&self, api: &Api) -> Infallible {
        let server = self.key.access.cluster().map(|_| api.server.clone());
        loop {
            let known = self.cluster.link.get().secret_version;
            self.tell(StoreNews::Linked { server: server.clone(), secret_version: known.clone() });
            self.cluster.link.wait_for(|link| (link.secret_version != known).then_some(())).await;
        }
    }

    /// Returns once the kind is no longer served.
    async fn confirm_while_served(&self, api: &Api) {
        let mut is_second_try = false;
        loop {
            let Some(time) = *self.unconfirmed.lock() else {
                self.confirm.notified().await;
                continue;
            };
            let asked = clock::now();
            match Box::pin(discover(api, &self.key.kind, self.key.version.as_deref())).await {
                Ok(Some(resource)) if !resource.is_terminating => {
                    is_second_try = !is_second_try && clock::now() > asked + PROMPT;
                    if !is_second_try {
                        self.unconfirmed.lock().take_if(|latest| *latest == time);
                        self.tell(StoreNews::Confirmed(time));
                    }
                    sleep(CONFIRMATION_INTERVAL).await;
                }
                Ok(_) => return,
                // The watch reports a cluster that stays out of reach.
                Err(_) => sleep(jittered(CONFIRMATION_RETRY)).await,
            }
        }
    }
}

impl WatchHandler for &Feed {
    fn listing(&mut self, resource: &Arc<Resource>) -> bool {
        self.tell(StoreNews::Listing(resource.clone()));
        self.cache.store(self.id).is_some_and(|store| store.needs_body())
    }

    fn change(&mut self, change: Change) -> serde_json::Result<()> {
        match change {
            Change::Failed(fault) => self.fail(fault),
            change => (self.listener)(News::Store(self.id, StoreNews::Change(change)))?,
        }
        Ok(())
    }

    fn watched(&mut self, _: &str, object: &Document) -> serde_json::Result<()> {
        (self.listener)(News::Store(self.id, StoreNews::Watched(object)))
    }
}
