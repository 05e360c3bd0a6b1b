//! How the clusters of a rule's `secretSelector`s are doing.

use std::collections::BTreeSet;

use super::Roster;
use crate::{
    cache::{State, Store},
    cluster::ReadyCondition,
    rule::{Rule, SecretKey},
};

#[derive(Clone, Debug)]
pub struct ClusterHealth {
    /// `Ok(true)` once it is known which they are.
    pub roster: Result<bool, ReadyCondition>,
    /// `None` if the rule has no `secretSelector`.
    pub count: Option<usize>,
    /// By the namespace and name of their Secrets.
    pub unavailable: BTreeSet<String>,
    /// The same for the clusters that the rule names, or no longer selects.
    pub other_unavailable: BTreeSet<String>,
    /// For `status.sourceClusters`. `None` while that is to stay as it is.
    pub of_sources: Option<Vec<String>>,
}

impl Default for ClusterHealth {
    fn default() -> Self {
        Self {
            roster: Ok(true),
            count: None,
            unavailable: BTreeSet::new(),
            other_unavailable: BTreeSet::new(),
            of_sources: None,
        }
    }
}

impl ClusterHealth {
    /// `wanted` are the stores that the rule's spec leads to. `all` also has those that it only cleans up.
    pub fn new<'a>(
        rule: &Rule,
        roster: &Roster,
        is_running: bool,
        wanted: impl Iterator<Item = &'a Store>,
        all: impl Iterator<Item = &'a Store>,
    ) -> Self {
        let fleets: Vec<_> = rule.targets.iter().chain(&rule.source).filter_map(|scope| scope.fleet.as_ref()).collect();
        let selected = fleets.iter().flat_map(|fleet| roster.clusters(fleet));
        let mut clusters: BTreeSet<_> = selected.map(|secret| secret.object()).collect();
        let mut unavailable = BTreeSet::new();
        for store in wanted {
            let Some(secret) = store.key.access.cluster().filter(|it| it.is_selected) else { continue };
            if roster.passes_over(store) {
                clusters.remove(&secret.object());
            } else if matches!(store.state(), State::Failed(_)) {
                unavailable.insert(secret.object());
            }
        }
        unavailable.retain(|secret| clusters.contains(secret));
        let failed = all.filter(|store| matches!(store.state(), State::Failed(_)) && !roster.passes_over(store));
        let others = failed.filter_map(|store| store.key.access.cluster()).map(SecretKey::object);
        let others = others.filter(|secret| !unavailable.contains(secret));
        let roster = roster.readiness();
        Self {
            other_unavailable: others.map(|secret| secret.to_string()).collect(),
            count: (!fleets.is_empty() && is_running && roster != Ok(false)).then_some(clusters.len()),
            unavailable: unavailable.iter().map(ToString::to_string).collect(),
            roster,
            of_sources: None,
        }
    }
}
