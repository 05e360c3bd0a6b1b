//! The clusters that keep a rule waiting without an error, as one that throttles its requests does.

use std::collections::BTreeSet;

use crate::{api::MAX_LISTED, engine::progress::Progress, fleet::ClusterHealth, rule::SecretKey};

const HINT: &str = "the API server may be overloaded, or throttling metasync";

pub(super) struct Lateness {
    /// Names the clusters that are slow to be read, and those that take no write.
    pub message: Option<String>,
    /// How many clusters cannot be read, for this or any other reason: those of a `secretSelector`, and all.
    pub unavailable_in_fleets: usize,
    pub unavailable: usize,
}

impl Lateness {
    pub fn of(sets: &[Progress], clusters: &ClusterHealth) -> Self {
        let slow = || sets.iter().flat_map(|set| &set.slow_clusters);
        let unread: BTreeSet<_> = slow().map(SecretKey::to_string).collect();
        let mut in_fleets = clusters.unavailable.clone();
        in_fleets.extend(slow().filter(|secret| secret.is_selected).map(SecretKey::to_string));

        // The sets of one cluster take turns, so one may wait for long while another is written.
        let moving: BTreeSet<_> = sets.iter().filter(|set| set.has_written).map(|set| &set.location.cluster).collect();
        let waiting = sets.iter().filter(|set| set.has_old_writes && set.phase.is_working());
        let stalled: BTreeSet<_> = waiting.map(|set| &set.location.cluster).filter(|it| !moving.contains(it)).collect();
        let unwritten: BTreeSet<_> = stalled.iter().copied().flatten().map(SecretKey::to_string).collect();

        let mut parts = Vec::new();
        if !unread.is_empty() {
            parts.push(format!("still waiting to read {}", clusters_of(&unread)));
        }
        if !unwritten.is_empty() {
            parts.push(format!("writes wait, and none goes through, in {}", clusters_of(&unwritten)));
        }
        if stalled.contains(&None) {
            parts.push("writes wait, and none goes through".to_owned());
        }
        let message = (!parts.is_empty()).then(|| format!("{}; {HINT}", parts.join("; ")));
        let all: BTreeSet<_> = in_fleets.iter().chain(&unread).chain(&clusters.other_unavailable).collect();
        Self { message, unavailable_in_fleets: in_fleets.len(), unavailable: all.len() }
    }
}

fn clusters_of(secrets: &BTreeSet<String>) -> String {
    let clusters = if secrets.len() == 1 { "the cluster of Secret" } else { "the clusters of Secrets" };
    format!("{clusters} {}", listed(secrets))
}

pub(super) fn listed(secrets: &BTreeSet<String>) -> String {
    let names: Vec<_> = secrets.iter().take(MAX_LISTED).map(String::as_str).collect();
    let more = if secrets.len() > names.len() { ", ..." } else { "" };
    format!("{}{more}", names.join(", "))
}
