//! Changes that restart pods wait for the target's approval.

use std::time::Duration;

use super::{Decision, PlanInput, Wait};
use crate::{api::ALLOW_ROLLOUT, object::Snapshot};

/// How long changes that are approved once wait for a removal, which would otherwise need a restart of its own.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Approval {
    None,
    Once,
    Always,
}

impl Approval {
    pub fn of(target: &Snapshot) -> Self {
        match target.annotations.get(ALLOW_ROLLOUT).map(|value| &**value) {
            Some("once") => Self::Once,
            Some("always") => Self::Always,
            _ => Self::None,
        }
    }
}

pub(super) fn hold_back(input: &PlanInput, decisions: &mut [Decision]) {
    // Admission writes a field only for a new object, or to put a key back. Neither restarts anything.
    if input.is_admission {
        return;
    }
    let is_gated = |decision: &Decision| input.slots[decision.slot].destination.needs_approval;
    let is_nearly_due = |decision: &Decision| match (decision.pending, input.now) {
        (Some((_, Wait::Delay(due))), Some(now)) => due <= now + LONGEST_WAIT,
        (Some((_, Wait::Limit)), _) => true,
        _ => false,
    };
    let wait = match Approval::of(input.target.object) {
        Approval::None => Wait::Approval,
        Approval::Once if decisions.iter().any(|decision| is_gated(decision) && is_nearly_due(decision)) => {
            Wait::Companion
        }
        Approval::Once | Approval::Always => return,
    };
    for decision in decisions.iter_mut().filter(|decision| is_gated(decision)) {
        if let Some(action) = decision.change.take() {
            decision.owned_after.clone_from(&decision.owned_before);
            decision.pending = Some((action, wait));
        }
    }
}
