//! Through which selected Secrets each object is seen. Two may lead to one cluster, and this tells so without a look
//! at every cluster.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use super::WatchId;
use crate::{object::record::digest, rule::SecretKey};

/// The digest of a uid, and the watch that has shown it.
type Sighted = (u64, Option<WatchId>);

#[derive(Default)]
pub struct Census(Mutex<BTreeMap<Sighted, Arc<SecretKey>>>);

impl Census {
    pub fn clusters_with(&self, uid: &str) -> Vec<Arc<SecretKey>> {
        let uid = digest(uid);
        let seen = self.0.lock();
        seen.range((uid, None)..).take_while(|((it, _), _)| *it == uid).map(|(_, cluster)| cluster.clone()).collect()
    }
}

/// One store's part in the census.
pub(super) struct Counter {
    census: Arc<Census>,
    watch: WatchId,
    cluster: Arc<SecretKey>,
}

impl Counter {
    pub fn new(census: &Arc<Census>, watch: WatchId, cluster: &SecretKey) -> Self {
        Self { census: census.clone(), watch, cluster: Arc::new(cluster.clone()) }
    }

    /// Each is a uid.
    pub fn replace(&self, old: Option<&str>, new: Option<&str>) {
        if old == new {
            return;
        }
        let mut seen = self.census.0.lock();
        if let Some(uid) = old {
            seen.remove(&(digest(uid), Some(self.watch)));
        }
        if let Some(uid) = new {
            seen.insert((digest(uid), Some(self.watch)), self.cluster.clone());
        }
    }
}
