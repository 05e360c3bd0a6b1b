//! The tasks of the watches that a cache asks for, and of those on the rules.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{
    feed::{Feed, Listener},
    rule_watch::watch_rules,
};
use crate::{
    api::RuleKind,
    cache::{Cache, SchemaQuery, WatchEffect, WatchId},
    cluster::{Cluster, Clusters, field_schemas, first_field_schemas},
    view::News,
};

/// The server has no watch for schemas, so they are read again.
const WHILE_MISFIT: Duration = Duration::from_secs(10);
const OTHERWISE: Duration = Duration::from_mins(5);

pub struct Watches {
    clusters: Arc<Clusters>,
    cache: Arc<Cache>,
    listener: Listener,
    feeds: BTreeMap<WatchId, Arc<Feed>>,
    tasks: BTreeMap<WatchId, AbortOnDropHandle<()>>,
    rules: BTreeMap<RuleKind, AbortOnDropHandle<()>>,
}

fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(task))
}

impl Watches {
    pub fn new(clusters: Arc<Clusters>, cache: Arc<Cache>, listener: Listener) -> Self {
        let mut watches =
            Self { clusters, cache, listener, feeds: BTreeMap::new(), tasks: BTreeMap::new(), rules: BTreeMap::new() };
        for kind in RuleKind::ALL {
            watches.watch_rules_anew(kind);
        }
        watches
    }

    /// It begins with a list.
    pub fn watch_rules_anew(&mut self, kind: RuleKind) {
        self.rules.insert(kind, spawn(watch_rules(self.clusters.api.clone(), kind, self.listener.clone())));
    }

    pub fn carry_out(&mut self, effect: WatchEffect) {
        match effect {
            WatchEffect::Open(id, key) => {
                let cluster = self.clusters.get(&key.access);
                let feed = Arc::new(Feed::new(id, key, cluster, self.cache.clone(), self.listener.clone()));
                self.tasks.insert(id, spawn(feed.clone().run()));
                self.feeds.insert(id, feed);
            }
            WatchEffect::OpenSchemas(id, query) => {
                let cluster = self.clusters.get(&query.access);
                self.tasks.insert(id, spawn(watch_schemas(id, query, cluster, self.listener.clone())));
            }
            WatchEffect::Relist(id) => self.with_feed(id, Feed::relist),
            WatchEffect::Confirm(id, time) => self.with_feed(id, |feed| feed.confirm(time)),
            WatchEffect::SecretRevised(id, version) => self.with_feed(id, |feed| feed.secret_revised(version)),
            WatchEffect::Close(id) => {
                self.feeds.remove(&id);
                self.tasks.remove(&id);
            }
        }
    }

    fn with_feed(&self, id: WatchId, action: impl FnOnce(&Feed)) {
        if let Some(feed) = self.feeds.get(&id) {
            action(feed);
        }
    }
}

async fn watch_schemas(id: WatchId, query: SchemaQuery, cluster: Arc<Cluster>, listener: Listener) {
    let mut schemas = first_field_schemas(&cluster, &query.kind, &query.fields).await;
    let mut is_settled = true;
    loop {
        is_settled &= schemas.iter().all(|schema| schema.misfit.is_none());
        let _ = listener(News::Schemas(id, query.set, schemas.clone()));
        sleep(if is_settled { OTHERWISE } else { WHILE_MISFIT }).await;
        let latest = field_schemas(&cluster, &query.kind, &query.fields).await;
        is_settled = latest.is_some();
        schemas = latest.unwrap_or(schemas);
    }
}
