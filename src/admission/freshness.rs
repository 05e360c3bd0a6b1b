//! A replica that is cut off from the API server may not know it for half a minute. If it added keys for a rule that
//! has been deleted or suspended meanwhile, nothing would ever remove them. So it asks before it adds any.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::RwLock;
use serde::Deserialize;
use tokio::{sync::Mutex, time::sleep};

use crate::{
    api::{AnyObject, Metadata, RuleKind, SHARD_LABEL},
    cluster::{Api, Error, METADATA_LIST, Resource, clock, is_older},
    view::RuleRegistry,
};

/// One answer does for a burst of reviews: for ten times as long as it took, within these bounds.
const SHORTEST_TRUST: Duration = Duration::from_millis(250);
const LONGEST_TRUST: Duration = Duration::from_secs(1);
/// For the watch to bring what the list has shown. After that, it may be a rule in the list that has gone.
const WATCH_LAG: Duration = Duration::from_millis(50);
const LOOK_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Freshness {
    trusted_until: Mutex<Option<Instant>>,
}

#[derive(Deserialize)]
struct List {
    metadata: Metadata,
    items: Option<Vec<AnyObject>>,
}

impl Freshness {
    /// Returns once the rules of this shard are known to be current. The caller sets the deadline.
    pub async fn confirm(&self, api: &Api, rules: &RwLock<RuleRegistry>) -> Result<(), Error> {
        let asked = clock::now();
        let mut trusted_until = self.trusted_until.lock().await;
        while trusted_until.is_none_or(|until| until <= asked) {
            let selector = rules.read().shard().map(|shard| format!("?labelSelector={SHARD_LABEL}%3D{shard}"));
            let url = Resource::of_rules(RuleKind::Cluster).collection_url(None) + &selector.unwrap_or_default();
            let sent = clock::now();
            let list: List = serde_json::from_slice(&api.read(&url, METADATA_LIST).await?)?;
            let took = clock::now() - sent;
            while clock::now() - sent < took + WATCH_LAG {
                if list.is_reached_by(&rules.read()) {
                    *trusted_until = Some(sent + (took * 10).clamp(SHORTEST_TRUST, LONGEST_TRUST));
                    return Ok(());
                }
                sleep(LOOK_INTERVAL).await;
            }
        }
        Ok(())
    }
}

impl List {
    /// Whether the watch has brought all that the list shows. An edit and a deletion both raise a rule's generation.
    fn is_reached_by(&self, rules: &RuleRegistry) -> bool {
        let is_here = |rule: &&Metadata| rule.shard() == rules.shard();
        let listed = self.items.iter().flatten().map(|rule| &rule.metadata).filter(is_here);
        let mut listed: HashMap<_, _> = listed.map(|rule| (&rule.uid, rule.generation)).collect();
        for known in rules.cluster_rules().map(|rule| &rule.metadata).filter(is_here) {
            let is_as_new = match listed.remove(&known.uid) {
                Some(generation) => generation <= known.generation,
                None => self.metadata.resource_version.iter().zip(&known.resource_version).any(|(a, b)| is_older(a, b)),
            };
            if !is_as_new {
                return false;
            }
        }
        rules.is_current() && listed.is_empty()
    }
}
