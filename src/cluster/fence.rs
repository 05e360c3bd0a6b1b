//! The proof that this process still leads.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;

use super::clock;

pub fn lease_name(shard: Option<&str>) -> String {
    shard.map_or("metasync".to_owned(), |shard| format!("metasync-{shard}"))
}

/// Until when this process may write. It is read before every write, so a process that was frozen past its Lease
/// sends nothing, whichever task wakes first.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub fn open_until(&self, deadline: Instant) {
        *self.0.lock() = Some(deadline);
    }

    pub fn close(&self) {
        self.open_until(clock::now());
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().is_none_or(|deadline| clock::now() < deadline)
    }
}
