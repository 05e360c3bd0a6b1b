use k8s_openapi::jiff::Timestamp;

use super::Guard;
use crate::{engine::progress::Progress, fleet::ClusterHealth, limits::LimitStatus, view::LiveRule};

/// All that a rule's finalizer and status depend on.
pub struct Observed<'a> {
    pub live: &'a LiveRule,
    pub sets: &'a [Progress],
    pub clusters: ClusterHealth,
    pub limits: LimitStatus,
    pub guard: Guard,
    /// The time of day, for conditions.
    pub time: Timestamp,
}
