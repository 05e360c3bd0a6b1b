//! What goes into the engine, and what comes out.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;

use super::{PendingWrite, Registration, RuleWrite};
use crate::{
    api::{Counts, PendingTotals, Reason},
    cache::WatchEffect,
    cluster::{DeletionCheck, Error, WriteError},
    object::Str,
    view::{LiveRule, News},
};

#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub time_of_day: Timestamp,
}

/// Tells a rule from an earlier one of its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleUid {
    pub id: Str,
    uid: Option<String>,
}

impl RuleUid {
    pub(super) fn of(live: &LiveRule) -> Self {
        Self { id: live.rule.id.text.clone(), uid: live.object.metadata.uid.clone() }
    }
}

pub enum Input<'a> {
    News(News<'a>),
    /// The time of [`Effects::wake_at`] has come. Only this makes the engine plan and write.
    Timer,
    /// With the JSON of the target as it was stored.
    TargetAnswer(Box<PendingWrite>, Result<&'a [u8], WriteError>),
    /// Whether the rule got a new revision.
    RuleAnswer(RuleUid, Result<bool, Error>),
    /// Whether the rule is to skip its cleanup. `None` if that could not be found out.
    DeletionAnswer(RuleUid, Option<bool>),
    Registration(Registration),
}

pub struct Effects {
    /// To be begun at once, in this order.
    pub list: Vec<Effect>,
    /// It replaces any earlier time.
    pub wake_at: Option<Instant>,
}

/// Each write and each check must be answered.
pub enum Effect {
    Watch(WatchEffect),
    RelistTenantRules,
    WriteTarget(Box<PendingWrite>),
    WriteRule(RuleUid, Box<RuleWrite>),
    CheckDeletion { rule: RuleUid, check: DeletionCheck, after: Duration },
    Report(Report),
}

/// For the log and the metrics.
pub enum Report {
    Write {
        write: Box<PendingWrite>,
        result: Result<(), WriteError>,
        is_guarded: bool,
    },
    Rule {
        id: Str,
        reason: Reason,
        counts: Counts,
        totals: PendingTotals,
    },
    RuleGone(Str),
    /// There is no room even to report on this stopped rule, and perhaps on others since the last report.
    RuleDropped(Str),
    /// Whether all the rules are known.
    Ready(bool),
    /// The plans since the last report, and how many targets are behind.
    Work {
        plans: u64,
        backlog: i64,
    },
}
