//! The reasons that `explain` gives.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::{
    api::{Action, ObjectRef, Reason, is_off_limits},
    expression::{Inputs, Variable},
    limits::Coverage,
    object::{GroupKind, Path, Reached, Snapshot, Str},
    plan::{Decision, Verdict},
    rule::{Choice, Context, Evaluations, Location, LossKind, Mapping, Origin, Rule, Scope},
    view::{LiveRule, Planned},
};

pub(super) const UNREPORTED: &str = "has no status for its current spec; check that an operator runs its shard";

#[derive(Serialize)]
pub struct PassedOver {
    /// Where it would have been written.
    pub path: Str,
    pub key: Str,
    pub why: String,
}

pub(super) fn scopes<'a>(rule: &'a Rule, at: &'a Location) -> impl Iterator<Item = &'a Scope> {
    let is_there = |scope: &Scope| match &at.cluster {
        Some(secret) => scope.way_through(&secret.object()).is_some(),
        None => scope.location.cluster.is_none(),
    };
    rule.targets.iter().filter(move |scope| is_there(scope) && scope.location.kind.name == at.kind.name)
}

/// What there is to say of a key, unless it is simply in step.
pub(super) fn remark(decision: &Decision) -> Option<String> {
    let verdict = &decision.verdict;
    Some(match (decision.problem(), decision.change) {
        (Some(problem), _) => format!("{}: {}", problem.reason, problem.message),
        (_, Some(Action::Remove)) => format!("{verdict}; it goes after removalDelay"),
        (_, Some(_)) if decision.falls_back => "it falls back to its default after removalDelay".to_owned(),
        (_, Some(_)) => "the rule's value is not written yet".to_owned(),
        _ if *verdict == Verdict::Owned && decision.is_owned() => return None,
        _ if *verdict == Verdict::Owned => {
            "it has the rule's value already, and the rule does not hold it yet".to_owned()
        }
        _ if matches!(verdict, Verdict::Yielded(_)) => format!("yielded: {verdict}"),
        _ => verdict.to_string(),
    })
}

/// Names the hold that keeps a key as it is, and the value that waits.
pub(super) fn on_hold(live: &LiveRule, planned: &Planned, decision: &Decision) -> Option<String> {
    let hold =
        live.object.status.hold.as_ref().filter(|hold| !hold.approved && live.object.approval() != Some(&hold.id))?;
    let loss = planned.plan.losses.iter().find(|loss| (&loss.path, &loss.key) == (&decision.path, &decision.key))?;
    let what = match (loss.kind, &loss.value) {
        (LossKind::Change, Some(value)) => format!("change to {:?}", format!("{value:.200}")),
        (LossKind::Removal, Some(value)) => format!("fall back to the default {:?}", format!("{value:.200}")),
        (_, None) => "removal".to_owned(),
    };
    Coverage::of(hold)
        .may_have(&planned.target.uid, loss)
        .then(|| format!("its {what} waits in hold {}; undo the cause, or see metasync approve", hold.id))
}

/// The keys of the source that never get as far as a decision.
pub(super) fn unselected(mapping: &Mapping, source: Reached, target: &Snapshot) -> Vec<PassedOver> {
    let inputs =
        Inputs { target: Some(target), source: Some(source.object), sources: &[source.object], ..Inputs::default() };
    let keys = &mapping.footprint.keys;
    let selection =
        mapping.select(source, Context { inputs, evaluations: &Evaluations::default() }).unwrap_or_default();
    let is_overridden = |name: &str, key: &Str| {
        let entry = selection.entries.get(name).filter(|entry| entry.value.is_ok());
        mapping.set.contains_key(name)
            || entry.is_some_and(|entry| entry.origin != Origin::Key(mapping.from.clone(), key.clone()))
    };
    let candidates = mapping.candidates(source).filter(|_| keys.copies_any()).into_iter().flatten();
    let copies = candidates.filter_map(|(key, _)| {
        let choice = if mapping.transform_key.is_some() { keys.passes_over(&key)? } else { keys.choose(&key) };
        let why = match choice {
            Choice::NotIncluded => "no pattern of include matches it".to_owned(),
            Choice::Excluded => "a pattern of exclude matches it".to_owned(),
            Choice::System(name) if is_off_limits(&name) => format!("no rule ever reads or writes {name}"),
            Choice::System(name) if *name == *key => "a system key; name it, or its domain, in include".to_owned(),
            Choice::System(name) => format!("it would become the system key {name}; spell that domain out in rename"),
            Choice::Copy(name) if is_overridden(&name, &key) => format!("set or setFrom gives {name} its value"),
            Choice::Copy(name) if mapping.transform_value.is_some() && !selection.entries.contains_key(&*name) => {
                "transform.value gives no value for it".to_owned()
            }
            Choice::Copy(_) => return None,
        };
        Some((key, why))
    });
    let absent = mapping
        .set_from
        .iter()
        .filter(|(key, _)| !selection.entries.contains_key(*key) && !mapping.set.contains_key(*key));
    let absent = absent.map(|(key, path)| (key.clone(), format!("the source has no value at {path}")));
    let path = mapping.footprint.destination.path.text();
    copies.chain(absent).map(|(key, why)| PassedOver { path: path.clone(), key, why }).collect()
}

/// The keys of `compute` whose expressions give no value.
pub(super) fn uncomputed(mapping: &Mapping, planned: &Planned) -> Vec<PassedOver> {
    let path = &mapping.footprint.destination.path;
    let without_value = mapping.compute.iter().filter(|(key, _)| planned.plan.decision(path, key).is_none());
    let explained = without_value.map(|(key, formula)| {
        let lacks = |object: &Snapshot, variable: &'static [Variable]| {
            let is_absent = |path: &&Path| !path.has_wildcard() && object.value(path) == Ok(None);
            formula.paths(variable).find(is_absent).cloned()
        };
        let of_source = planned.sources.first().and_then(|source| lacks(&source.object, &[Variable::Source]));
        let why = match (lacks(&planned.target, &[Variable::Target]), of_source) {
            _ if formula.reads_request => "only an object that is created under the rule gets it".to_owned(),
            (Some(path), _) => format!("its expression reads {path} of this object, which has none"),
            (_, Some(path)) => format!("its expression reads {path} of the source, which has none"),
            _ => format!("its expression gives no value: `{:.320}`", formula.expression.text()),
        };
        PassedOver { path: path.text().clone(), key: key.clone(), why }
    });
    explained.collect()
}

pub(super) fn mismatch(rule: &Rule, at: &Location, object: &Snapshot, is_cluster_selected: bool) -> String {
    let reasons = scopes(rule, at).map(|scope| match (&scope.location.namespace, &scope.name) {
        (Some(namespace), _) if !object.key.is_in(Some(namespace)) => format!("it targets namespace {namespace}"),
        (_, Some(name)) if name != object.key.name() => format!("it targets the name {name}"),
        _ if !scope.selects(object) => "its selector does not match".to_owned(),
        _ if scope.fleet.is_some() && !is_cluster_selected => "its secretSelector does not match".to_owned(),
        _ if scope.condition.is_some() && scope.needs_namespaces() => {
            "its namespaceSelector or its where does not match".to_owned()
        }
        _ if scope.condition.is_some() => "its where is false".to_owned(),
        _ => "its namespaceSelector does not match".to_owned(),
    });
    let reasons = Vec::from_iter(reasons.collect::<BTreeSet<_>>());
    match (reasons.is_empty(), rule.targets.iter().any(|scope| scope.location.kind.name == at.kind.name)) {
        (false, _) => reasons.join("; "),
        (true, true) => "it does not target this cluster".to_owned(),
        (true, false) => "it does not target this kind".to_owned(),
    }
}

/// Why the operator may not have done what the rule says. Only its status knows of refusals and rights.
pub(super) fn state(live: &LiveRule, object: &ObjectRef) -> Vec<String> {
    let status = &live.object.status;
    let flags = [
        (live.object.is_deleted(), "is being deleted"),
        (live.rule.suspend, "is suspended, so it writes nothing"),
        (live.rule.dry_run, "is a dry run, so it writes nothing"),
        (live.object.reported_reason().is_none(), UNREPORTED),
    ];
    let mut notes: Vec<_> =
        flags.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect();
    notes.extend(live.invalid.as_ref().map(|invalid| format!("{}: {invalid}", Reason::InvalidSpec)));
    notes.extend(
        status
            .ready()
            .filter(|ready| ready.reason == Reason::Forbidden.to_string())
            .map(|ready| format!("{}: {}", ready.reason, ready.message)),
    );
    let of_writes = [Reason::WriteFailed, Reason::Contended].map(|reason| reason.to_string());
    let problems = status.problems.iter().filter(|problem| is_same_object(&problem.object, object));
    let problems = problems.filter(|problem| of_writes.contains(&problem.reason));
    notes.extend(problems.map(|problem| format!("{}: {}", problem.reason, problem.message)));
    notes
}

pub(super) fn is_same_object(a: &ObjectRef, b: &ObjectRef) -> bool {
    (&a.cluster, &a.namespace, &a.name) == (&b.cluster, &b.namespace, &b.name)
        && GroupKind::new(&a.api_version, &a.kind) == GroupKind::new(&b.api_version, &b.kind)
}
