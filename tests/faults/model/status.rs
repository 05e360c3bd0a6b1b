//! A rule that has said `Synced`, with nothing pending, for 30 s has every target right.
//!
//! An edit puts a target in the wrong before any rule can know, so the flaw must have lasted those 30 s too.

use std::time::Duration;

use serde_json::Value;

use super::object::{items, text};
use super::{Flaw, Id, Model};

const GRACE: Duration = Duration::from_secs(30);

/// The reason of `Ready`, if it is about the present spec.
pub fn reason(rule: &Value) -> Option<&str> {
    let ready = items(&rule["status"]["conditions"]).find(|condition| condition["type"] == "Ready")?;
    (ready["observedGeneration"] == rule["metadata"]["generation"]).then(|| text(&ready["reason"]))
}

/// `Synced`, with nothing pending.
pub fn says_synced(rule: &Value) -> bool {
    reason(rule) == Some("Synced")
        && rule["status"]["targets"]["pending"].as_u64().unwrap_or_default() == 0
        && items(&rule["status"]["pendingChanges"]).next().is_none()
}

impl Model {
    /// A flaw counts from the first review that finds it.
    pub fn review_statuses(&mut self, now: Duration) {
        if !self.is_reviewed {
            let is_unreported =
                |flaw: &Flaw| !flaw.suspects.is_empty() && flaw.suspects.iter().all(|id| says_synced(self.object(id)));
            let unreported = self.flaws().filter(is_unreported).map(|flaw| {
                let since = self.unreported.get(&flaw).copied().unwrap_or(now);
                (flaw, since)
            });
            self.unreported = unreported.collect();
            self.is_reviewed = true;
        }
        for (flaw, _) in self.unreported.iter().filter(|(_, since)| **since + GRACE <= now) {
            self.violations.push(format!("{:?} said Synced for {GRACE:?} while {}", flaw.suspects, flaw.what));
        }
    }

    /// Starts the 30 s again. Without a leader, or without an API server, nobody can correct a status.
    pub fn excuse_statuses(&mut self) {
        self.unreported.clear();
        self.is_reviewed = false;
    }

    /// A rule may admit to a flaw between two reviews.
    pub(super) fn note_status(&mut self, id: &Id, rule: &Value) {
        if !says_synced(rule) {
            self.unreported.retain(|flaw, _| !flaw.suspects.contains(id));
        }
    }
}
