//! How far some targets have been checked against the edits of their rule, and against its sources.

use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::digests::{self, Digests, digest};
use crate::{api::LossCause, object::Snapshot, plan::Loss};

/// If more sources than this were created in one second, the status does not list them.
const MAX_OF_A_SECOND: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Mark {
    /// The edits that each of them that has keys has been planned for.
    pub edits: u16,
    /// They have all been planned since the last edit. For a new rule, that may be none of them.
    pub is_edit_seen_through: bool,
    pub sources: Option<SourcesUntil>,
}

impl Mark {
    /// The next plan of the loss's target is to find the same cause.
    pub fn stop_short_of(&mut self, loss: &Loss) {
        let Some(source) = loss.source.as_ref().filter(|_| loss.cause == LossCause::SourceRecreated) else { return };
        let earlier = self.sources.take().filter(|until| !until.has(source.created, &source.uid));
        self.sources = earlier.or(Some(SourcesUntil { second: source.created.saturating_sub(1), only: None }));
    }
}

/// The sources that were created before a second, and some or all of that second's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SourcesUntil {
    second: u32,
    only: Option<Digests>,
}

impl SourcesUntil {
    pub fn read(time: Option<&Time>, only: Option<&ByteString>) -> Option<Self> {
        let only = only.map(|stored| digests::read(Some(stored)));
        Some(Self { second: time?.0.as_second().try_into().ok()?, only })
    }

    pub fn time(&self) -> Option<Time> {
        Timestamp::from_second(self.second.into()).ok().map(Time)
    }

    pub fn newest(&self) -> Option<ByteString> {
        digests::store(self.only.as_ref()?, MAX_OF_A_SECOND)
    }

    pub fn has(&self, created: u32, uid: &str) -> bool {
        created < self.second
            || (created == self.second && self.only.as_ref().is_none_or(|it| it.contains(&digest(uid))))
    }

    pub fn with(known: Option<Self>, source: &Snapshot) -> Self {
        let mut known = match known {
            Some(known) if known.has(source.created, &source.uid) => return known,
            Some(known) if known.second == source.created => known,
            _ => Self { second: source.created, only: Some(Digests::new()) },
        };
        known.only.iter_mut().for_each(|only| only.extend([digest(&source.uid)]));
        known.only = known.only.filter(|only| only.len() <= MAX_OF_A_SECOND);
        known
    }
}
