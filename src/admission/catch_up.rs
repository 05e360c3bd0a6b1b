//! A new object's source may be so new that the watch has yet to deliver it. The server says whether there is one.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use crate::{
    cluster::{Clusters, Identity, is_older, latest_revisions},
    view::Gap,
};

/// A source without a name to go by is looked for only among this many objects.
const MOST_LISTED: usize = 500;
const LOOK_INTERVAL: Duration = Duration::from_millis(1);

/// Returns once the cache has what the server has, in every gap that `find` gives. The caller sets the deadline.
pub async fn catch_up(clusters: &Clusters, find: impl Fn() -> Vec<Gap>) {
    let mut closed: Vec<Gap> = Vec::new();
    loop {
        let known = closed.len();
        for gap in find() {
            if !closed.contains(&gap) {
                closed.push(gap);
            }
        }
        if closed.len() == known {
            return;
        }
        join_all(closed[known..].iter().map(|gap| close(clusters, gap))).await;
    }
}

async fn close(clusters: &Clusters, Gap { store, namespace, name }: &Gap) -> Option<()> {
    let is_small = || store.objects().within(namespace.as_deref()).nth(MOST_LISTED).is_none();
    let resource = store.resource().filter(|_| store.is_live() && (name.is_some() || is_small()))?;
    let api = clusters.get(&store.key.access).link.usable_api()?;
    let mut missing =
        latest_revisions(&api, &resource, namespace.as_deref(), name.as_deref(), MOST_LISTED).await.ok()?;
    let is_missing = |latest: &Identity| {
        let objects = store.objects();
        objects.get(&latest.key()).is_none_or(|known| is_older(&known.resource_version, &latest.resource_version))
    };
    loop {
        missing.retain(is_missing);
        if missing.is_empty() || !store.is_live() {
            return Some(());
        }
        sleep(LOOK_INTERVAL).await;
    }
}
