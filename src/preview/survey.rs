//! Every target that has a problem or no source. A status lists only a few, so the targets are planned again here.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;

use super::{Preview, changes::Problem, remarks::is_same_object};
use crate::{
    api::{self, Action, MAX_LISTED, ObjectRef, Reason},
    cluster::ReadyCondition,
    limits::describe_hold,
    object::Str,
    plan::{Groups, Note, Rivals},
    rule::{Location, Rule, Scope},
    view::{LiveRule, Mode, Paired, Planned, RuleView, TargetSet},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    #[serde(flatten)]
    pub problem: Problem,
    /// For a target with several sources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub looked_for: Option<String>,
    /// The two sides of a conflict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_value: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted_value: Option<Str>,
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self { problem, looked_for: None, current_value: None, wanted_value: None }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unsourced {
    pub rule: Str,
    pub object: ObjectRef,
    pub looked_for: String,
}

#[derive(Default)]
pub(super) struct Survey {
    pub problems: Vec<Finding>,
    pub without_source: Vec<Unsourced>,
    pub errors: BTreeSet<String>,
}

impl Preview {
    /// With `only`, the targets of that namespace. A rule whose targets the caller may not list everywhere is
    /// looked at in their `own`.
    pub(super) async fn survey(&mut self, rules: &[LiveRule], only: Option<&str>, own: &str) -> Survey {
        let mut namespaces = vec![only; rules.len()];
        let mut sandbox = self.inspect(rules.iter().map(|live| confined(live, only))).await;
        let is_refused = |set: &TargetSet| {
            let is_forbidden = set.phase.condition().is_some_and(|it| it.reason == Reason::Forbidden);
            is_forbidden
                && !set.phase.is_working()
                && set.location.cluster.is_none()
                && set.location.namespace.is_none()
        };
        for (live, namespace) in rules.iter().zip(&mut namespaces).filter(|_| only.is_none()) {
            let id = &live.rule.id;
            if sandbox.view(&id.text).is_some_and(|view| !view.sets.is_empty() && view.sets.iter().all(is_refused)) {
                self.warnings.push(format!(
                    "rule {id}: you may not list all its targets, so these are those in namespace {own}"
                ));
                *namespace = Some(own);
            }
        }
        if namespaces.iter().any(|namespace| *namespace != only) {
            sandbox =
                self.inspect(rules.iter().zip(&namespaces).map(|(live, namespace)| confined(live, *namespace))).await;
        }
        let mut survey = Survey::default();
        for (live, namespace) in rules.iter().zip(namespaces) {
            if let Some(view) = sandbox.view(&live.rule.id.text) {
                survey.add(view, namespace, &sandbox.engine.rules().rivals);
            }
        }
        survey
    }
}

/// The rule as far as it is about one namespace of this cluster.
fn confined(live: &LiveRule, namespace: Option<&str>) -> LiveRule {
    let mut confined = live.clone();
    if let Some(namespace) = namespace {
        let is_here = |at: &Location| at.cluster.is_none() && at.namespace.as_ref().is_none_or(|it| it == namespace);
        let narrowed = |at: &Location| Location { namespace: Some(namespace.to_owned()), ..at.clone() };
        let targets = live.rule.targets.iter().filter(|scope| is_here(&scope.location));
        let targets = targets.map(|scope| Scope { location: narrowed(&scope.location), ..scope.clone() });
        confined.rule = Arc::new(Rule { targets: targets.collect(), ..Rule::clone(&live.rule) });
        let here = live.inventory.iter().filter(|(at, _)| is_here(at));
        confined.inventory = here.map(|(at, writes)| (narrowed(at), writes.clone())).collect();
    }
    confined
}

impl Survey {
    fn add(&mut self, view: &RuleView, namespace: Option<&str>, rivals: &Rivals) {
        let (rule, status, first) = (&**view.rule(), &view.live.object.status, self.problems.len());
        // Confined to a namespace, a kind that has none reads as an invalid spec. It just has no targets there.
        let is_error = |condition: &&ReadyCondition| namespace.is_none() || condition.reason != Reason::InvalidSpec;
        let errors: Vec<_> = view.sets.iter().filter_map(|set| set.phase.condition()).filter(is_error).collect();
        self.errors.extend(errors.iter().map(|error| format!("rule {}: {}", rule.id, error.message)));

        let of_rule = |it: ReadyCondition| Problem::new(rule, None, Note::of_target(it.reason, it.message)).into();
        self.problems.extend(hold(&view.live).into_iter().chain(unavailable_clusters(view)).map(of_rule));

        // Only the operator knows of writes that fail. If its list is full, more targets may share their fate.
        let of_writes = [Reason::WriteFailed, Reason::Contended, Reason::Forbidden].map(|reason| reason.to_string());
        let is_of_writes = |problem: &&api::Problem| of_writes.contains(&problem.reason);
        let overflow = status.problems.last().filter(|last| status.problems.len() >= MAX_LISTED && is_of_writes(last));
        for (set, planned) in view.plans(rivals, Mode::Preview) {
            let object = set.location.object(&planned.target.key);
            self.add_target(rule, set, &planned, &object);
            let is_listed = || status.problems.iter().any(|problem| is_same_object(&problem.object, &object));
            if let Some(like) = overflow.filter(|_| !is_listed() && is_overdue(&view.live, set, &planned)) {
                let message = format!("is not written either, probably for the same cause as {}", like.object);
                let (reason, path, key) = (like.reason.clone(), None, None);
                self.problems.push(reported(rule, &api::Problem { object, path, key, reason, message }));
            }
        }
        for problem in status.problems.iter().filter(|problem| is_of_writes(problem) || !errors.is_empty()) {
            let ObjectRef { cluster, namespace: its, .. } = &problem.object;
            let finding = reported(rule, problem);
            if (namespace.is_none() || (cluster.is_none() && its.as_deref() == namespace))
                && !self.problems[first..].iter().any(|known| known.problem == finding.problem)
            {
                self.problems.push(finding);
            }
        }
        self.problems[first..].sort_by(|a, b| a.problem.object.cmp(&b.problem.object));
    }

    fn add_target(&mut self, rule: &Rule, set: &TargetSet, planned: &Planned, object: &ObjectRef) {
        let sought = || set.sought(rule, &planned.target);
        let decisions: BTreeMap<_, _> = planned.plan.decisions.iter().map(|it| ((&it.path, &it.key), it)).collect();
        for note in planned.plan.problems() {
            let entry = note.path.as_ref().zip(note.key.as_ref()).filter(|_| note.reason == Reason::Conflict);
            let conflict = entry.and_then(|entry| decisions.get(&entry).copied());
            self.problems.push(Finding {
                looked_for: (note.reason == Reason::AmbiguousSource).then(sought).flatten(),
                current_value: conflict.and_then(|decision| decision.current.clone()),
                wanted_value: conflict.and_then(|decision| Some(decision.wanted.as_ref()?.0.clone())),
                problem: Problem::new(rule, Some(object.clone()), note),
            });
        }
        if planned.pairing == Paired::NoSource {
            let (rule, object) = (rule.id.text.clone(), object.clone());
            self.without_source.push(Unsourced { rule, object, looked_for: sought().unwrap_or_default() });
        }
    }
}

fn hold(live: &LiveRule) -> Option<ReadyCondition> {
    let hold = live.object.status.hold.as_ref().filter(|hold| !hold.approved)?;
    Some(ReadyCondition { reason: Reason::LimitExceeded, message: describe_hold(&live.object, &live.rule, hold) })
}

/// Those that cannot be read now. If the caller finds none, the operator may still have: it has its own network.
fn unavailable_clusters(view: &RuleView) -> BTreeSet<ReadyCondition> {
    const REASONS: [Reason; 2] = [Reason::ClusterUnreachable, Reason::InvalidKubeConfig];
    let conditions = view.sets.iter().filter_map(|set| set.phase.condition());
    let mut found: BTreeSet<_> = conditions.filter(|it| REASONS.contains(&it.reason)).cloned().collect();
    let status = &view.live.object.status;
    if let Some(ready) = status.ready().filter(|_| found.is_empty()) {
        let reason = REASONS.into_iter().find(|reason| reason.to_string() == ready.reason);
        let of_fleet = status.clusters.filter(|it| it.unavailable > 0).map(|_| Reason::ClusterUnreachable);
        found.extend(reason.or(of_fleet).map(|reason| ReadyCondition { reason, message: ready.message.clone() }));
    }
    found
}

/// Whether the target needs a write that no delay and no hold explains.
fn is_overdue(live: &LiveRule, set: &TargetSet, planned: &Planned) -> bool {
    let waiting = live.object.status.pending_totals.unwrap_or_default();
    let may_wait = |action| match action {
        Action::Add => false,
        Action::Change => waiting.change > 0,
        Action::Remove => waiting.remove > 0,
    };
    let mut changes = planned.plan.decisions.iter().filter_map(|decision| decision.change).peekable();
    (changes.peek().is_none() || !changes.all(may_wait))
        && planned.plan.next_write(&live.rule, &set.slots, &planned.target, &Groups::default()).is_some()
}

fn reported(rule: &Rule, problem: &api::Problem) -> Finding {
    let api::Problem { object, path, key, reason, message } = problem.clone();
    let (object, path, key, rule) = (Some(object), path.map(Str::from), key.map(Str::from), rule.id.text.clone());
    Problem { object, path, key, rule, reason, message }.into()
}
