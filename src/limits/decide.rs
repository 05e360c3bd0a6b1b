//! Whether the losses of one kind that wait may go ahead.

use crate::rule::Limit;

/// Under the default limit, so many targets may lose keys, or else a quarter of them.
pub(super) const FEW_TARGETS: i64 = 10;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    /// The targets that wait, and those of them that have not been counted in the last ten minutes.
    pub waiting: i64,
    pub uncounted: i64,
    /// One of the losses is due to an edit of the rule, or to a source that was created again.
    pub may_be_accident: bool,
    /// The targets that have been counted in the last ten minutes.
    pub spent: i64,
    /// What a share is of.
    pub base: i64,
    /// What was left of this limit when they were put on hold. Time alone never ends a hold.
    pub left_when_held: Option<i64>,
    /// One of the losses that passed this limit still waits. Whoever undoes a cause bit by bit must not release its rest.
    pub has_founder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Permission {
    Allow,
    /// With what is left of the limit. That is below zero if the limit has been lowered.
    Hold {
        left: i64,
    },
}

pub(super) fn decide(limit: Limit, demand: Demand) -> Permission {
    let targets = match limit {
        Limit::Unlimited => return Permission::Allow,
        Limit::Default => FEW_TARGETS.max(demand.base / 4),
        Limit::Targets(targets) => targets.into(),
        Limit::Percent(percent) => (demand.base * i64::from(percent) + 99) / 100,
    };
    let left_now = targets - demand.spent;
    let left = demand.left_when_held.unwrap_or(left_now);
    let passes_limit = demand.has_founder || demand.uncounted > left.min(left_now);
    if demand.waiting > 0 && (passes_limit || (limit == Limit::Default && demand.may_be_accident)) {
        Permission::Hold { left }
    } else {
        Permission::Allow
    }
}
