//! A place whose writes queue up in the API server sends fewer at once, since other rules' writes wait in that queue.

use std::time::Duration;

/// An answer is late if it takes twice as long as the quickest, and this much more.
const ALLOWANCE: Duration = Duration::from_millis(20);
/// So many more late answers than timely ones halve the share. It never falls further, since slow answers may also
/// come from a webhook that only some targets meet.
const STEPS: usize = 48;

/// Of one run of writes.
#[derive(Default)]
pub struct Congestion {
    quickest: Option<Duration>,
    steps: usize,
}

impl Congestion {
    pub fn answered(&mut self, took: Duration) {
        let quickest = self.quickest.map_or(took, |quickest| quickest.min(took));
        let is_late = took > quickest * 2 + ALLOWANCE;
        self.steps = if is_late { STEPS.min(self.steps + 1) } else { self.steps.saturating_sub(1) };
        self.quickest = Some(quickest);
    }

    pub fn narrow(&self, share: usize) -> usize {
        share - share * self.steps / (2 * STEPS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_queue_narrows_the_share_and_never_below_half() {
        // Runs of (answers, milliseconds), and what is left of shares of 24 and 1
        let cases = [
            (&[][..], [24, 1]),
            (&[(1, 5), (500, 30)], [24, 1]),
            (&[(500, 200)], [24, 1]),
            (&[(1, 200), (500, 400)], [24, 1]),
            (&[(1, 5), (24, 60)], [18, 1]),
            (&[(1, 5), (500, 60)], [12, 1]),
            (&[(100, 60), (1, 5), (48, 60)], [12, 1]),
            (&[(1, 5), (500, 60), (48, 10)], [24, 1]),
            (&[(3, 5), (1, 5000)].repeat(100), [24, 1]),
        ];
        for (runs, expected) in cases {
            let mut congestion = Congestion::default();
            for &(count, millis) in runs {
                (0..count).for_each(|_| congestion.answered(Duration::from_millis(millis)));
            }
            assert_eq!([24, 1].map(|share| congestion.narrow(share)), expected, "{runs:?}");
        }
    }
}
