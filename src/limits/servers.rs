//! Tells when a Secret has come to lead to another server, also if that happened while no operator ran.

use std::collections::BTreeMap;

use super::digests::{self, Digests, Pairs, digest, shorten};
use crate::{
    api::{Checked, LossCause},
    cache::TargetSetId,
    plan::{Loss, SourceGroup},
};

#[derive(Default)]
pub(super) struct Servers {
    /// By Secret, the server of its sources at the last complete view. Once it has led to another, both.
    of_sources: Pairs,
    /// The same, as of the last plan.
    last_of_sources: BTreeMap<u32, u32>,
    /// By the digest of a set, the server of its targets.
    of_targets: Pairs,
    /// The digests of those sets that are still there.
    sets: BTreeMap<TargetSetId, u32>,
    is_changed: bool,
}

impl Servers {
    pub fn read(stored: Option<&Checked>) -> Self {
        Self {
            of_sources: digests::read_pairs(stored.and_then(|it| it.source_servers.as_ref())),
            of_targets: digests::read_pairs(stored.and_then(|it| it.target_servers.as_ref())),
            ..Self::default()
        }
    }

    pub fn store(&self, checked: &mut Checked) {
        checked.source_servers = digests::store_pairs(&self.of_sources);
        checked.target_servers = digests::store_pairs(&self.of_targets);
    }

    /// Whether there is anything new to store since the last call.
    pub fn take_is_changed(&mut self) -> bool {
        std::mem::take(&mut self.is_changed)
    }

    /// Returns whether the Secret of one of the sources has moved since the last complete view.
    ///
    /// That is for keys whose record does not name the Secret. To the planner, a namesake on another server is then
    /// just another source.
    pub fn meet_sources(&mut self, sources: &SourceGroup) -> bool {
        let mut has_moved = false;
        for &[secret, server] in sources.servers() {
            let (secret, server) = (shorten(secret), shorten(server));
            self.last_of_sources.insert(secret, server);
            let servers = self.of_sources.entry(secret).or_default();
            if servers.len() < 2 {
                self.is_changed |= servers.insert(server);
            }
            has_moved |= servers.len() > 1;
        }
        has_moved
    }

    /// Returns whether the set was on another server before.
    pub fn meet_targets(&mut self, id: TargetSetId, set: u32, server: &str) -> bool {
        self.sets.insert(id, set);
        let server = Digests::from([digest(server)]);
        let earlier = self.of_targets.insert(set, server.clone());
        self.is_changed |= earlier.as_ref() != Some(&server);
        earlier.is_some_and(|earlier| earlier != server)
    }

    pub fn forget(&mut self, set: TargetSetId) {
        self.sets.remove(&set);
    }

    /// Every target has been planned with all that is known of the sources, and has these `losses` to come.
    pub fn seen_through<'a>(&mut self, mut losses: impl Iterator<Item = &'a Loss>) {
        if self.of_targets.len() > self.sets.len() {
            let sets: Digests = self.sets.values().copied().collect();
            self.of_targets.retain(|set, _| sets.contains(set));
            self.is_changed = true;
        }
        let may_be_due_to_move = |loss: &Loss| loss.cause == LossCause::SourceRecreated;
        if self.of_sources.values().all(|servers| servers.len() < 2) || losses.any(may_be_due_to_move) {
            return;
        }
        for (secret, server) in &self.last_of_sources {
            let earlier = self.of_sources.insert(*secret, Digests::from([*server]));
            self.is_changed |= earlier.is_some_and(|servers| servers.len() > 1);
        }
    }
}
