//! The condition `Guarded`, and what it means for `Ready`.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

use crate::{
    api::{GuardReason, Reason},
    cluster::ReadyCondition,
    view::LiveRule,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    pub reason: GuardReason,
    pub message: String,
    /// The rule has asked for admission, and this is what stands in the way.
    pub affects_ready: bool,
}

impl Guard {
    pub fn new(reason: GuardReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), affects_ready: false }
    }

    pub(super) fn is_pending(&self) -> bool {
        self.reason == GuardReason::Progressing
    }

    pub(super) fn ready_condition(&self) -> Option<ReadyCondition> {
        let condition = if self.is_pending() {
            ReadyCondition { reason: Reason::Progressing, message: self.message.clone() }
        } else {
            let message = format!("{}. The rule syncs without admission", self.message);
            ReadyCondition { reason: Reason::AdmissionUnavailable, message }
        };
        self.affects_ready.then_some(condition)
    }

    /// What an earlier process has found of this generation stands until this one knows better.
    pub(super) fn condition(&self, live: &LiveRule, time: Timestamp) -> Condition {
        let (stored, generation) = (live.object.status.guarded(), live.object.metadata.generation);
        if let Some(stored) = stored.filter(|stored| self.is_pending() && stored.observed_generation == generation) {
            return stored.clone();
        }
        let status = match self.reason {
            GuardReason::Guarded => "True",
            GuardReason::Progressing => "Unknown",
            _ => "False",
        };
        let unchanged = stored.filter(|stored| stored.status == status);
        Condition {
            type_: "Guarded".to_owned(),
            status: status.to_owned(),
            reason: self.reason.to_string(),
            message: self.message.clone(),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(Time(time), |stored| stored.last_transition_time.clone()),
        }
    }
}
