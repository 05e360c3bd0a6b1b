//! Tells when the Secret of a source has come to lead to another server.
//!
//! A key's trail names the server of its source. So to the planner, a namesake on another server is just another
//! source, and its age says nothing.

use k8s_openapi::ByteString;

use super::digests::{self, Digests, Pairs, shorten};
use crate::{
    api::LossCause,
    plan::{Loss, SourceGroup},
};

/// The digest of one server for that of each Secret.
pub(super) struct SourceServers {
    /// As of the last complete view, and as of the last plan.
    checked: Pairs,
    seen: Pairs,
}

impl SourceServers {
    pub fn read(stored: Option<&ByteString>) -> Self {
        let checked = digests::read_pairs(stored);
        Self { seen: checked.clone(), checked }
    }

    pub fn store(&self) -> Option<ByteString> {
        digests::store_pairs(&self.checked)
    }

    /// Returns whether one of the sources is on another server than was checked.
    pub fn see(&mut self, sources: &SourceGroup) -> bool {
        let mut has_moved = false;
        for &[secret, server] in sources.servers() {
            let (secret, server) = (shorten(secret), shorten(server));
            has_moved |= !self.checked.entry(secret).or_insert_with(|| [server].into()).contains(&server);
            let seen = self.seen.entry(secret).or_default();
            if !seen.contains(&server) {
                *seen = Digests::from([server]);
            }
        }
        has_moved
    }

    /// Every target has been planned with all that is known of the sources, and has these `losses` to come. Returns
    /// whether that changes the status.
    pub fn seen_through<'a>(&mut self, mut losses: impl Iterator<Item = &'a Loss>) -> bool {
        let is_due_to_move = |loss: &Loss| loss.cause == LossCause::SourceRecreated && loss.source.is_none();
        if self.checked == self.seen || losses.any(is_due_to_move) {
            return false;
        }
        self.checked.clone_from(&self.seen);
        true
    }
}
