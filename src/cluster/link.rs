//! The way to one cluster, as the reader of its Secret last found it.

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Api, Fault};

#[derive(Clone, Default)]
pub struct Link {
    /// `None` until the kubeconfig has been read.
    pub api: Option<Result<Api, Fault>>,
    /// Goes up with each new `api`.
    pub number: u64,
    /// The `resourceVersion` of the Secret from which it was made, or found unchanged.
    pub secret_version: String,
    /// That of a selected Secret, as the watch of its namespace last showed it.
    pub announced_version: String,
}

/// Unlike a `watch` channel, it wakes its readers in a fixed order, so that a simulation repeats.
#[derive(Default)]
pub struct SharedLink {
    link: Mutex<Link>,
    changed: Notify,
}

impl SharedLink {
    pub fn get(&self) -> Link {
        self.link.lock().clone()
    }

    /// The client, if the kubeconfig is usable now.
    pub fn usable_api(&self) -> Option<Api> {
        self.link.lock().api.clone()?.ok()
    }

    pub fn change(&self, change: impl FnOnce(&mut Link)) {
        change(&mut self.link.lock());
        self.changed.notify_waiters();
    }

    /// Waits until `find` gives something.
    pub async fn wait_for<T>(&self, find: impl Fn(&Link) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = find(&self.link.lock()) {
                return found;
            }
            changed.await;
        }
    }
}
