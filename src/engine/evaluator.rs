//! Evaluates one object for the leader, and adds up what that takes.

use std::{sync::Arc, time::Instant};

use super::target::Target;
use crate::{
    cache::TargetSetId,
    object::Snapshot,
    plan::{KeyStates, Loss},
    rule::{Evaluations, Yields},
    view::{Evaluation, Mode, RuleRegistry, RuleView, TargetSet},
};

/// A target set, with its rule and all the others.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub rules: &'a RuleRegistry,
    pub view: &'a RuleView,
    pub set: &'a TargetSet,
}

impl<'a> Scene<'a> {
    pub fn of(rules: &'a RuleRegistry, set: TargetSetId) -> Option<Self> {
        let (view, set) = rules.set(set)?;
        Some(Self { rules, view, set })
    }
}

pub(super) struct Evaluator<'a> {
    scene: Scene<'a>,
    object: Option<&'a Arc<Snapshot>>,
    now: Instant,
    pub steps: usize,
    pub yields: Yields,
}

impl<'a> Evaluator<'a> {
    pub fn new(scene: Scene<'a>, object: Option<&'a Arc<Snapshot>>, yields: Yields, now: Instant) -> Self {
        Self { scene, object, now, steps: 0, yields }
    }

    pub fn evaluate(&mut self, target: &Target, is_allowed: &dyn Fn(&Loss) -> bool) -> Evaluation {
        let Some(object) = self.object else { return Evaluation::Nothing };
        let Scene { rules, view, set } = self.scene;
        let (no_key_states, evaluations) = (KeyStates::default(), Evaluations::default());
        let key_states = target.key_states().unwrap_or(&no_key_states);
        let live = Mode::Live { now: self.now, key_states, is_allowed, views: &rules.views };
        let mode = if view.rule().dry_run { Mode::DryRun { views: &rules.views } } else { live };
        let evaluation = view.evaluate_counting(set, object, &rules.rivals, mode, &evaluations);
        self.steps += evaluations.costs.steps();
        if matches!(evaluation, Evaluation::Nothing) {
            self.yields = self.yields.and(evaluations.yields());
        }
        evaluation
    }
}
