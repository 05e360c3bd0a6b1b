//! The operator.
//!
//! The [`supervisor`] watches the rules and runs a [`worker`] for each one of its shard. A worker has a
//! [`tracker`] for each place of its rule: a queue of targets, and the outcome of each. Everything runs on one thread,
//! since the API server is the limit, and no task ever waits for a request in line.

mod backoff;
mod congestion;
mod delivery;
mod departure;
mod inventory;
mod lease;
mod outcome;
mod queue;
mod reporter;
mod rule_api;
mod status;
mod supervisor;
mod tracker;
mod worker;

use std::sync::Arc;

pub use lease::Lease;
use parking_lot::RwLock;
pub use supervisor::supervise;
use tokio::sync::{Semaphore, watch};

use crate::{cache::Cache, plan::Rivals, rule::Installation, survey::Neighbours};

/// Each request under way takes a connection, so a thousand new rules must not all report at once.
const RULE_WRITES: usize = 8;

/// What all workers share.
pub struct Context {
    pub cache: Arc<Cache>,
    pub installation: Installation,
    pub shard: Option<String>,
    rivals: RwLock<Rivals>,
    neighbours: Arc<Neighbours>,
    rivals_changed: watch::Sender<()>,
    rule_writes: Semaphore,
}

impl Context {
    pub fn new(cache: Arc<Cache>, installation: Installation, shard: Option<String>) -> Self {
        Self {
            cache,
            installation,
            shard,
            rivals: RwLock::default(),
            neighbours: Arc::default(),
            rivals_changed: watch::Sender::new(()),
            rule_writes: Semaphore::new(RULE_WRITES),
        }
    }
}
