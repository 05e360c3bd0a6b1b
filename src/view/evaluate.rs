//! Plans one object for one rule, from what the rule's view shows now. The object need not be in the cache.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use super::{Phase, RuleView, TargetSet, groups::Candidates, subscriber::cluster_name};
use crate::{
    api::{DeletionPolicy, ObjectRef, Reason},
    object::{Path, Snapshot, Str},
    plan::{
        Decision, FoundSource, Intent, KeyStates, Located, Loss, Plan, PlanInput, Rival, Rivals, Source, SourceGroup,
        TargetMatch, plan,
    },
    rule::{Evaluations, Pairing, Remarks, Rule, Scope},
};

/// What deciding on one key takes.
const STEPS_PER_DECISION: usize = 16;
/// Other rules do not look up what a tenant's rule wants once a plan of it has taken more. That would be on their time.
const COSTLY_STEPS: usize = 20_000;

#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// As if every delay had run out, and every hold were approved.
    Preview,
    /// The same, but it is known what the rules that run in this process want.
    DryRun { views: &'a BTreeMap<Str, RuleView> },
    Live {
        now: Instant,
        /// From the last plan of this target.
        key_states: &'a KeyStates,
        is_allowed: &'a dyn Fn(&Loss) -> bool,
        /// The rules that run in this process, by id. Looking up what they want saves offers and waiting.
        views: &'a BTreeMap<Str, RuleView>,
    },
    /// For an object that has yet to be stored, and that is known to belong to the set. Whatever is in doubt, the
    /// keys that are owned or `guarded` stay.
    Admission { now: Instant, guarded: &'a KeyStates, request: Option<&'a Snapshot> },
}

pub enum Evaluation {
    /// The object is none of this set's business.
    Nothing,
    /// It belongs to another set of the rule.
    LeftToAnother,
    /// Its Namespace is unknown, or it may belong to another set that cannot be read now.
    Undecided,
    Planned(Box<Planned>),
}

pub struct Planned {
    pub target: Arc<Snapshot>,
    /// More than one only if they are merged.
    pub sources: Arc<SourceGroup>,
    pub pairing: Paired,
    pub plan: Plan,
    pub remarks: Remarks,
}

impl Planned {
    /// Whether the target has keys of the rule whose fate shows only once its source does.
    pub fn may_hide_losses(&self) -> bool {
        let has_keys =
            self.plan.needs_history || self.plan.may_retire || self.plan.decisions.iter().any(Decision::is_owned);
        self.plan.misses_source || (has_keys && matches!(self.pairing, Paired::Unknown | Paired::Ambiguous))
    }

    /// If it has just one.
    pub fn source(&self, rule: &Rule, set: &TargetSet) -> Option<ObjectRef> {
        if let [source] = &self.sources[..] { Some(source.reference(rule, &set.location)) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paired {
    /// The rule does not select the object, but has left something on it.
    Unmatched,
    /// It has its source, or needs none.
    Sourced,
    NoSource,
    Ambiguous,
    /// The sources cannot be read, or a `where` has failed.
    Unknown,
}

impl RuleView {
    pub fn evaluate(&self, set: &TargetSet, target: &Arc<Snapshot>, rivals: &Rivals, mode: Mode) -> Evaluation {
        self.evaluate_counting(set, target, rivals, mode, &Evaluations::default())
    }

    /// Of every target that can be read.
    pub fn plans<'a>(&'a self, rivals: &'a Rivals, mode: Mode<'a>) -> impl Iterator<Item = (&'a TargetSet, Planned)> {
        let sets = self.sets.iter().filter(|set| set.phase.is_working());
        let targets = sets.flat_map(|set| set.concerned(self.rule()).into_iter().map(move |key| (set, key)));
        targets.filter_map(move |(set, key)| match self.evaluate(set, &set.target(&key)?, rivals, mode) {
            Evaluation::Planned(planned) => Some((set, *planned)),
            _ => None,
        })
    }

    /// `evaluations` tells afterwards what the expressions have cost.
    pub fn evaluate_counting(
        &self,
        set: &TargetSet,
        target: &Arc<Snapshot>,
        rivals: &Rivals,
        mode: Mode,
        evaluations: &Evaluations,
    ) -> Evaluation {
        let (rule, no_key_states) = (&**self.rule(), KeyStates::default());
        let (now, key_states, is_allowed): (_, _, &dyn Fn(&Loss) -> bool) = match mode {
            Mode::Preview | Mode::DryRun { .. } => (None, &no_key_states, &|_| true),
            Mode::Live { now, key_states, is_allowed, .. } => (Some(now), key_states, is_allowed),
            Mode::Admission { now, guarded, .. } => (Some(now), guarded, &|_| false),
        };
        let is_admission = matches!(mode, Mode::Admission { .. });
        let Some(scopes) = set.matching(target).or(is_admission.then(Vec::new)) else { return Evaluation::Undecided };
        let (scopes, failure) = meeting_conditions(scopes, target, evaluations);
        let is_selected = !scopes.is_empty() || (failure.is_some() && !is_admission);
        if !is_selected && key_states.is_empty() && !target.is_marked_by(&rule.id.text) {
            return Evaluation::Nothing;
        }
        if !is_admission && let Some(evaluation) = self.left_to_another_set(set, target, is_selected, evaluations) {
            return evaluation;
        }

        let (server, kind) = (cluster_name(&set.targets), &set.location.kind.name);
        let Candidates { found, is_stale, failure } = match &set.sources {
            _ if scopes.is_empty() => Candidates { failure, ..Candidates::default() },
            Some(sources) => sources.find(rule, set.reached(target), evaluations),
            None if rule.pairing == Pairing::Itself => {
                let itself = FoundSource {
                    object: target.clone(),
                    kind: kind.clone(),
                    cluster: None,
                    secret: set.secret.clone(),
                    server: server.clone(),
                };
                Candidates { found: Arc::new(SourceGroup::new(vec![itself])), ..Candidates::default() }
            }
            None => Candidates::default(),
        };
        let is_ambiguous = found.len() > 1 && !rule.merges;
        let sources = if is_ambiguous || failure.is_some() { Arc::default() } else { found };
        let (source, pairing) = match is_ambiguous {
            _ if is_stale || failure.is_some() => (Source::Unknown(&sources), Paired::Unknown),
            true if is_admission => (Source::Unknown(&sources), Paired::Ambiguous),
            true => (Source::Ambiguous, Paired::Ambiguous),
            false if !sources.is_empty() => (Source::Found(&sources), Paired::Sourced),
            false if rule.pairing == Pairing::Nothing => (Source::Unneeded, Paired::Sourced),
            false => (Source::Missing, Paired::NoSource),
        };
        let (target_match, pairing) = match (self.live.object.is_deleted(), rule.deletion_policy, &failure) {
            (true, DeletionPolicy::Remove, _) => (TargetMatch::Deleted, Paired::Unmatched),
            (true, DeletionPolicy::Orphan, _) => (TargetMatch::Orphaned, Paired::Unmatched),
            (.., Some(why)) if !is_admission => (TargetMatch::Unclear(why), Paired::Unknown),
            _ if scopes.is_empty() => (TargetMatch::Unmatched, Paired::Unmatched),
            _ => (TargetMatch::Matched(source, &scopes), pairing),
        };
        let forecasts = RefCell::new(BTreeMap::new());
        let intent = &|rival: &Rival, path: &Path, key: &str| {
            let (Mode::Live { views, .. } | Mode::DryRun { views }) = mode else { return Intent::Unknown };
            let Some(view) = views.get(&rival.rule.id.text) else { return Intent::Unknown };
            let mut forecasts = forecasts.borrow_mut();
            let forecast = forecasts.entry(rival.rule.id.text.clone());
            forecast.or_insert_with(|| view.forecast(set, target, rivals, evaluations)).intent(path, key)
        };
        let plan = plan(&PlanInput {
            rule,
            slots: &set.slots,
            target: Located { object: target, kind, cluster: &server, secret: set.secret.as_deref() },
            target_match,
            rivals,
            intent,
            key_states,
            evaluations,
            is_allowed,
            is_admission,
            request: if let Mode::Admission { request, .. } = mode { request } else { None },
            now,
        });
        evaluations.costs.spend(plan.decisions.len() * STEPS_PER_DECISION);
        if rule.tenant.is_some() && evaluations.costs.steps() > COSTLY_STEPS {
            self.is_costly.store(true, Ordering::Relaxed);
        }
        let remarks =
            Remarks { yields: evaluations.yields(), keeper: plan.keeper.clone(), skipped: plan.skipped.clone() };
        Evaluation::Planned(Box::new(Planned { target: target.clone(), sources, pairing, plan, remarks }))
    }

    /// What this rule would do to another rule's target. It is evaluated as a preview, so it asks nobody in turn. The
    /// other rule pays for that from its `evaluations`.
    fn forecast(&self, set: &TargetSet, target: &Snapshot, rivals: &Rivals, evaluations: &Evaluations) -> Forecast {
        let (mut plans, mut answer) = (Vec::new(), Intent::Nothing);
        if self.is_costly.load(Ordering::Relaxed) || !evaluations.costs.spend(0) {
            return Forecast { plans, otherwise: Intent::Unknown };
        }
        for ours in self.sets_that_may_have(set, [target].into_iter()) {
            if ours.is_retired() || ours.phase == Phase::Gone || !target.key.is_in(ours.location.namespace.as_deref()) {
                continue;
            }
            let unsure = self.intent_while_unread(ours);
            let copy = ours.copy_of(target);
            if !ours.phase.is_working() || (copy.is_none() && ours.location.cluster == set.location.cluster) {
                answer = unsure;
                continue;
            }
            let own = Evaluations::default();
            let evaluation = copy.map(|copy| self.evaluate_counting(ours, &copy, rivals, Mode::Preview, &own));
            evaluations.costs.spend(own.costs.steps());
            match evaluation {
                Some(Evaluation::Planned(planned)) => {
                    if planned.pairing == Paired::Unknown {
                        answer = unsure;
                    }
                    plans.push(planned.plan);
                }
                Some(Evaluation::Undecided) => answer = unsure,
                Some(Evaluation::Nothing | Evaluation::LeftToAnother) | None => {}
            }
        }
        Forecast { plans, otherwise: answer }
    }

    /// Another cluster may be down for long, and must not hold up the other rules.
    fn intent_while_unread(&self, set: &TargetSet) -> Intent {
        let is_source_local = self.rule().source.as_ref().is_none_or(|source| source.location.cluster.is_none());
        let is_local = is_source_local && set.location.cluster.is_none();
        match set.phase.condition() {
            None => Intent::Loading,
            Some(condition) if is_local && condition.reason == Reason::ClusterUnreachable => Intent::Retrying,
            Some(_) => Intent::Unknown,
        }
    }
}

struct Forecast {
    plans: Vec<Plan>,
    /// For a key that none of them wants.
    otherwise: Intent,
}

impl Forecast {
    /// If no rule had the key.
    fn intent(&self, path: &Path, key: &str) -> Intent {
        let mut intents = self.plans.iter().map(|plan| plan.intent(path, key));
        intents.find(|intent| *intent != Intent::Nothing).unwrap_or_else(|| self.otherwise.clone())
    }
}

/// The scopes whose `where` is true. If there is none, also why one has failed.
fn meeting_conditions<'a>(
    mut scopes: Vec<&'a Scope>,
    target: &Snapshot,
    evaluations: &Evaluations,
) -> (Vec<&'a Scope>, Option<Str>) {
    let mut failure = None;
    scopes.retain(|scope| match scope.meets_condition(target, evaluations) {
        Ok(is_met) => is_met,
        Err(why) => {
            failure = Some(why);
            false
        }
    });
    let failure = failure.filter(|_| scopes.is_empty());
    (scopes, failure)
}
