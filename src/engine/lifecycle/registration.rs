//! Whether the webhook is registered for a rule, as its status is to say.

use std::collections::BTreeMap;

use super::Guard;
use crate::{
    api::{GuardReason, Operation},
    object::Str,
    rule::{Admission, Scope},
    view::LiveRule,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Registration {
    NoWebhook,
    /// Its configuration or its Secret cannot be kept.
    Refused(String),
    /// By id. A rule of another generation has yet to be looked at.
    Rules(BTreeMap<Str, GuardCoverage>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuardCoverage {
    pub generation: Option<i64>,
    /// What keeps it from some of its targets in this cluster.
    pub obstacle: Option<Guard>,
}

impl Registration {
    pub fn unknown() -> Self {
        Self::Rules(BTreeMap::new())
    }

    pub fn covers(&self, rule: &str) -> bool {
        matches!(self, Self::Rules(rules) if rules.get(rule).is_some_and(|it| it.obstacle.is_none()))
    }

    pub fn guard(&self, live: &LiveRule) -> Guard {
        const REMOTE: &str = "targets in other clusters are repaired after a write, and not guarded from it";
        let rule = &live.rule;
        let is_remote = |scope: &Scope| scope.location.cluster.is_some();
        if rule.tenant.is_some() {
            return Guard::new(
                GuardReason::NotCovered,
                "a SyncRule's keys are repaired after a write, and not guarded from it",
            );
        }
        if rule.admission == Admission::Off {
            return Guard::new(GuardReason::Off, why_off(live));
        }
        if rule.targets.iter().all(is_remote) {
            return Guard::new(GuardReason::NotCovered, REMOTE);
        }
        if !live.concerns_webhook() {
            return Guard::new(GuardReason::NotCovered, "the rule writes only fields, and those are not guarded");
        }
        if let Some(obstacle) = self.obstacle(live) {
            return Guard { affects_ready: rule.admission.is_asked() && !live.object.is_deleted(), ..obstacle };
        }
        if rule.targets.iter().any(is_remote) {
            return Guard::new(GuardReason::NotCovered, format!("the targets in this cluster are guarded; {REMOTE}"));
        }
        let does = match [Operation::Create, Operation::Update].map(|it| rule.admission.covers(it)) {
            [true, true] => "new targets are stored with their keys, and no update can take one away",
            [true, false] => "new targets are stored with their keys; spec.admission.operations leaves updates out",
            [false, _] => "no update can take a key away",
        };
        Guard::new(GuardReason::Guarded, does)
    }

    fn obstacle(&self, live: &LiveRule) -> Option<Guard> {
        match self {
            Self::NoWebhook => Some(Guard::new(
                GuardReason::NoWebhook,
                "this operator runs no webhook; set the chart value admission.enabled, or pass --admission-listen; if \
                 it ran one before, its MutatingWebhookConfiguration may still stand",
            )),
            Self::Refused(why) => Some(Guard::new(GuardReason::Refused, why)),
            Self::Rules(rules) => match rules.get(&live.rule.id.text) {
                Some(coverage) if coverage.generation == live.object.metadata.generation => coverage.obstacle.clone(),
                _ => Some(Guard::new(GuardReason::Progressing, "registering the webhook")),
            },
        }
    }
}

fn why_off(live: &LiveRule) -> &'static str {
    if live.invalid.is_some() {
        "the spec is invalid"
    } else if live.rule.suspend {
        "nothing is guarded while spec.suspend is true"
    } else if live.rule.dry_run {
        "nothing is guarded while spec.dryRun is true"
    } else {
        "spec.admission.operations is empty"
    }
}
