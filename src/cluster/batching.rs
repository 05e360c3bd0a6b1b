//! Under load, the operator takes answers and events a few at a time.
//!
//! Waking for each one costs more CPU than the work that it brings, and takes the processor from whatever shares it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// It takes about this many writes to keep an API server busy. Only those beyond can bridge a pause.
const BUSY: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// The pause holds up every place, also one in a quicker cluster.
const LONGEST_SHARED_PAUSE: Duration = Duration::from_millis(3);

static WRITES: Mutex<Writes> = Mutex::new(Writes { under_way: 0, last_took: Duration::ZERO, is_alone: false });

struct Writes {
    under_way: u32,
    last_took: Duration,
    is_alone: bool,
}

impl Writes {
    /// A small part of what a write takes anyway, so that a quick API server is not kept waiting.
    fn pause(&self) -> Duration {
        let queued = self.last_took * self.under_way.saturating_sub(BUSY) / self.under_way.max(1);
        (queued / 6).min(if self.is_alone { LONGEST_PAUSE } else { LONGEST_SHARED_PAUSE })
    }
}

/// Counts as a write that is under way, until it is dropped.
pub(super) struct UnderWay(Instant);

impl UnderWay {
    pub(super) fn begin() -> Self {
        WRITES.lock().under_way += 1;
        Self(Instant::now())
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let mut writes = WRITES.lock();
        writes.under_way -= 1;
        writes.last_took = self.0.elapsed();
    }
}

/// Whether there is only one rule, with one place.
pub fn set_alone(is_alone: bool) {
    WRITES.lock().is_alone = is_alone;
}

/// For the runtime's thread, each time that it runs out of work.
pub fn pause_under_load() {
    let pause = WRITES.lock().pause();
    std::thread::sleep(pause);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_needs_load_and_follows_the_servers_speed_up_to_a_bound() {
        // (writes under way, milliseconds of the last, alone) and those of the pause
        let cases = [
            ((0, 600, true), 0),
            ((8, 600, true), 0),
            ((12, 36, false), 2),
            ((24, 9, true), 1),
            ((24, 30_000, true), 20),
            ((24, 30_000, false), 3),
        ];
        for (case @ (under_way, took, is_alone), pause) in cases {
            let writes = Writes { under_way, last_took: Duration::from_millis(took), is_alone };
            assert_eq!(writes.pause(), Duration::from_millis(pause), "{case:?}");
        }
    }
}
