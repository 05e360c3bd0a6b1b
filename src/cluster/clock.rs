//! The time, for all code that does I/O. It is the runtime's, so that the simulator can move it.

use std::time::Instant;

use k8s_openapi::jiff::Timestamp;

#[cfg(test)]
thread_local! {
    /// A moment, and the time of day that the simulator gives it.
    pub static EPOCH: std::cell::Cell<Option<(Instant, Timestamp)>> = const { std::cell::Cell::new(None) };
}

pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

pub fn time_of_day() -> Timestamp {
    #[cfg(test)]
    if let Some((moment, time)) = EPOCH.get() {
        return time + (now() - moment);
    }
    Timestamp::now()
}
