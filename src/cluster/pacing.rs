//! How long to wait before the next request.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::clock;

/// A longer `Retry-After` is taken for a mistake.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

/// A factor for a wait, up to a quarter above 1, so that requests which failed together are not retried together.
pub fn jitter(random: &mut fastrand::Rng) -> f32 {
    1.0 + random.f32() / 4.0
}

pub fn jittered(wait: Duration) -> Duration {
    wait.mul_f32(jitter(&mut fastrand::Rng::new()))
}

/// The pause that a server has asked for with `Retry-After`.
#[derive(Default)]
pub(super) struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    /// Returns when the pause ends.
    pub fn pause(&self, length: Duration) -> Instant {
        let mut until = self.0.lock();
        let end = clock::now() + length.min(LONGEST_PAUSE);
        *until = (*until).max(Some(end));
        until.unwrap_or(end)
    }

    pub fn paused_until(&self) -> Option<Instant> {
        self.0.lock().filter(|until| clock::now() < *until)
    }
}
