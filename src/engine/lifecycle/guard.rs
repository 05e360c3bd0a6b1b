//! The condition `Guarded`, and what it means for `Ready`.

use crate::{
    api::{GuardReason, Reason},
    cluster::ReadyCondition,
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
}
