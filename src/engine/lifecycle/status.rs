//! A rule's status, as a function of its target sets. Nothing in it varies unless the facts do.

use std::collections::BTreeSet;

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

use super::{
    Guard,
    lateness::{Lateness, listed},
    observed::Observed,
};
use crate::{
    api::{
        ClusterCounts, Counts, DeletionPolicy, GuardReason, MAX_LISTED, MissingSourcePolicy, NO_SOURCES_MESSAGE,
        PendingTotals, Problem, Reason, Status, Summary,
    },
    cluster::ReadyCondition,
    engine::progress::Progress,
    limits::{describe_forecast, describe_hold},
    rule::{Inventory, Pairing},
    view::{LiveRule, Phase},
};

pub struct StatusReport {
    pub status: Status,
    pub verdict: ReadyCondition,
}

/// Without an `inventory`, the stored one stays. `has_passed_before` says
/// that an earlier process has taken this generation through every target.
pub(super) fn report(observed: &Observed, inventory: Option<&Inventory>, has_passed_before: bool) -> StatusReport {
    let &Observed { live, sets, ref clusters, ref limits, ref guard, time } = observed;
    // What was last known of an unreadable set is left out: a restart would not know it.
    let shown = || sets.iter().filter(|set| !set.is_unreadable());
    let counts = shown().fold(Counts::default(), |sum, Progress { counts, .. }| Counts {
        matched: sum.matched + counts.matched,
        synced: sum.synced + counts.synced,
        pending: sum.pending + counts.pending,
        failed: sum.failed + counts.failed,
        without_source: sum.without_source + counts.without_source,
        incomplete: sum.incomplete + counts.incomplete,
    });
    let mut problems: Vec<_> = shown().flat_map(|set| &set.problems).collect();
    problems.sort_by_key(|(reason, _)| *reason);
    let mut totals = PendingTotals::default();
    shown().for_each(|set| totals.add_times(set.pending_totals, 1));
    let lateness = Lateness::of(sets, clusters);
    let mut verdict = verdict(observed, counts, &lateness, problems.first().copied(), has_passed_before);
    let admission = guard.ready_condition().filter(|_| !(guard.is_pending() && has_passed_before));
    if let Some(admission) = admission.filter(|admission| admission.reason < verdict.reason) {
        verdict = admission;
    }
    if let Some(late) = lateness.message.as_deref().filter(|late| !verdict.message.contains(late)) {
        verdict.message = format!("{}; {late}", verdict.message);
    }
    if clusters.unavailable.len() > 1 {
        let (count, names) = (clusters.unavailable.len(), listed(&clusters.unavailable));
        verdict.message = format!("{}; {count} clusters are unavailable: {names}", verdict.message);
    }
    let waiting = limits.hold.as_ref().filter(|hold| !hold.approved && live.is_running() && !live.rule.dry_run);
    if let Some(hold) = waiting.filter(|_| verdict.reason != Reason::LimitExceeded) {
        verdict.message = format!("{}; also, {}", verdict.message, describe_hold(&live.object, &live.rule, hold));
    } else if totals.remove > 0 && !live.rule.dry_run && waiting.is_none() {
        let keys_are = if totals.remove == 1 { "key is" } else { "keys are" };
        verdict.message = format!("{}; {} {keys_are} to be removed", verdict.message, totals.remove);
    }
    if let Some(held) = limits.forecast.as_ref().filter(|_| live.is_running()) {
        verdict.message = format!("{}; without dryRun, {}", verdict.message, describe_forecast(&live.rule, held));
    }
    let skipped: BTreeSet<_> = shown().flat_map(|set| &set.remarks).flat_map(|remarks| &remarks.skipped).collect();
    let number = |count: usize| count.try_into().unwrap_or(i64::MAX);
    let mut status = Status {
        observed_generation: live.object.metadata.generation,
        conditions: conditions(live, &verdict, guard, time),
        targets: Some(counts),
        clusters: clusters
            .count
            .map(|it| ClusterCounts { selected: number(it), unavailable: number(lateness.unavailable_in_fleets) }),
        problems: problems.into_iter().take(MAX_LISTED).map(|(_, problem)| problem.clone()).collect(),
        pending_changes: shown().flat_map(|set| &set.pending_changes).take(MAX_LISTED).cloned().collect(),
        pending_totals: Some(totals).filter(|totals| *totals != PendingTotals::default()),
        warnings: warnings(live, sets),
        skipped_keys: skipped.into_iter().take(MAX_LISTED).map(ToString::to_string).collect(),
        inventory: live.object.status.inventory.clone(),
        fleet_inventory: live.object.status.fleet_inventory.clone(),
        source_clusters: clusters.of_sources.as_ref().unwrap_or(&live.object.status.source_clusters).clone(),
        summary: Some(summary(live, sets, counts, totals, lateness.unavailable)),
        ..Status::default()
    };
    limits.store(&mut status);
    if let Some(inventory) = inventory {
        inventory.store(&mut status);
    }
    StatusReport { status, verdict }
}

fn verdict(
    Observed { live, sets, clusters, limits, .. }: &Observed,
    counts: Counts,
    lateness: &Lateness,
    first: Option<&(Reason, Problem)>,
    has_passed_before: bool,
) -> ReadyCondition {
    let (rule, is_deleted, hold) =
        (&live.rule, live.object.is_deleted(), limits.hold.as_ref().filter(|_| !live.rule.dry_run));
    let condition = |reason, message: &str| ReadyCondition { reason, message: message.to_owned() };
    let mut conditions: Vec<_> = sets.iter().filter_map(|set| set.phase.condition()).cloned().collect();
    conditions.extend(clusters.roster.clone().err());
    conditions.extend(live.stopped.as_ref().map(|why| condition(Reason::OverBudget, why)));
    conditions.extend(first.map(|(reason, problem)| condition(*reason, &describe(*reason, problem))));
    let is_approved = hold.is_some_and(|hold| hold.approved);
    if let Some(hold) = hold.filter(|_| !is_approved) {
        conditions.push(condition(Reason::LimitExceeded, &describe_hold(&live.object, rule, hold)));
    }
    conditions.extend(lateness.message.as_ref().map(|message| condition(Reason::Progressing, message)));
    if is_deleted && rule.deletion_policy == DeletionPolicy::Orphan {
        return condition(Reason::Progressing, "the rule is being deleted; its keys stay, and only its records go");
    }
    if is_deleted {
        let Some(ReadyCondition { reason, message }) = conditions.into_iter().min() else {
            return condition(
                Reason::Progressing,
                "the rule is being deleted; its keys go once removalDelay has passed",
            );
        };
        return condition(
            reason,
            &format!("the deletion cannot finish: {message}. To let the rule go, set deletionPolicy: Orphan"),
        );
    }
    conditions.extend(
        live.invalid.as_ref().map(|invalid| condition(Reason::InvalidSpec, &format!("{:.1000}", invalid.to_string()))),
    );
    let without_source: i64 = sets.iter().filter(|set| !set.is_unreadable()).map(|set| set.without_source).sum();
    let reports_no_sources = rule.missing_source_policy == MissingSourcePolicy::Report;
    let is_blind = sets.iter().any(|set| set.is_blind);
    let is_late = lateness.message.is_some();
    let is_settled = has_passed_before || (sets.iter().all(Progress::is_settled) && clusters.roster != Ok(false));
    let others = [
        (rule.suspend, Reason::Suspended, "nothing is written while spec.suspend is true"),
        (is_blind && !is_late, Reason::Progressing, "waiting for the API server to list and watch what the rule needs"),
        (!is_blind && !is_settled && !is_late, Reason::Progressing, "going through the targets"),
        (is_approved && first.is_none(), Reason::Progressing, "carrying out what was approved"),
        (rule.dry_run, Reason::DryRun, "nothing is written while spec.dryRun is true; see status.pendingChanges"),
        (
            reports_no_sources && counts.matched > 0 && without_source == counts.matched,
            Reason::NoSources,
            NO_SOURCES_MESSAGE,
        ),
        (counts.matched == 0, Reason::NoTargets, "no object matches spec.targets"),
    ];
    conditions.extend(
        others.into_iter().filter(|(applies, ..)| *applies).map(|(_, reason, message)| condition(reason, message)),
    );
    conditions.into_iter().min().unwrap_or_else(|| condition(Reason::Synced, "the targets are in step"))
}

/// While the sources are being read or the targets planned, the stored warnings stand.
fn warnings(live: &LiveRule, sets: &[Progress]) -> Vec<String> {
    let witnesses = || sets.iter().filter_map(|set| set.witnesses.as_ref());
    let is_loading = sets.iter().any(|set| set.phase == Phase::Loading && set.witnesses.is_none());
    let are_all_planned = sets.iter().all(|set| set.has_passed || set.is_counted || set.is_unreadable());
    if (is_loading || !are_all_planned) && live.object.reported_reason().is_some() {
        return live.object.status.warnings.clone();
    }
    let remarks = sets.iter().filter(|_| are_all_planned).flat_map(|set| &set.remarks).map(|remarks| &**remarks);
    let mut warnings = live.rule.warnings(|probe| witnesses().any(|witnesses| witnesses.gives(probe)), remarks);
    warnings.truncate(MAX_LISTED);
    warnings
}

fn describe(reason: Reason, Problem { object, path, key, message, .. }: &Problem) -> String {
    match (reason, path, key) {
        (Reason::Forbidden, ..) => message.clone(),
        (_, Some(path), Some(key)) => format!("{object}, key {key:?} of {path}: {message}"),
        (_, Some(path), None) => format!("{object}, {path}: {message}"),
        (_, None, _) => format!("{object}: {message}"),
    }
}

fn conditions(live: &LiveRule, verdict: &ReadyCondition, guard: &Guard, time: Timestamp) -> Vec<Condition> {
    let (stored, generation) = (&live.object.status, live.object.metadata.generation);
    let condition = |kind: &str, status: &str, reason: String, message: &str| {
        let earlier = stored.conditions.iter().find(|earlier| earlier.type_ == kind && earlier.status == status);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason,
            message: message.to_owned(),
            observed_generation: generation,
            last_transition_time: earlier.map_or(Time(time), |c| c.last_transition_time.clone()),
        }
    };
    let of_verdict = |kind, status| condition(kind, status, verdict.reason.to_string(), &verdict.message);
    let mut conditions = vec![of_verdict("Ready", if verdict.reason.is_ready() { "True" } else { "False" })];
    match verdict.reason {
        Reason::Progressing => conditions.push(of_verdict("Reconciling", "True")),
        Reason::InvalidSpec => conditions.push(of_verdict("Stalled", "True")),
        _ => {}
    }
    let of_guard = |status| condition("Guarded", status, guard.reason.to_string(), &guard.message);
    conditions.push(match (guard.reason, stored.guarded()) {
        // What an earlier process has found of this generation stands until this one knows better.
        (GuardReason::Progressing, Some(earlier)) if earlier.observed_generation == generation => earlier.clone(),
        (GuardReason::Progressing, _) => of_guard("Unknown"),
        (GuardReason::Guarded, _) => of_guard("True"),
        _ => of_guard("False"),
    });
    conditions
}

fn summary(
    live: &LiveRule,
    sets: &[Progress],
    counts: Counts,
    totals: PendingTotals,
    unavailable_clusters: usize,
) -> Summary {
    let spec = live.object.spec.as_ref().ok();
    let mut kinds: Vec<&str> = Vec::new();
    for target in spec.iter().flat_map(|spec| &spec.targets) {
        if !kinds.contains(&&*target.kind) {
            kinds.push(&target.kind);
        }
    }
    let source = match spec.and_then(|spec| spec.source.as_ref()) {
        Some(source) => source.name.as_ref().map_or(source.kind.clone(), |name| format!("{}/{name}", source.kind)),
        None if live.rule.pairing == Pairing::Itself => "Self".to_owned(),
        None => "<none>".to_owned(),
    };
    let removals = if totals.remove > 0 { format!(", {} to remove", totals.remove) } else { String::new() };
    // Nothing says how many targets there are where the rule cannot look.
    let is_hidden =
        |set: &Progress| matches!(set.phase, Phase::Halted(_)) && live.inventory.entry_of(&set.location).is_some();
    let synced = match unavailable_clusters {
        0 if live.stopped.is_some() || sets.iter().any(is_hidden) => format!("{}/?{removals}", counts.synced),
        0 => format!("{}/{}{removals}", counts.synced, counts.matched),
        1 => format!("{}/?{removals}, 1 cluster unavailable", counts.synced),
        clusters => format!("{}/?{removals}, {clusters} clusters unavailable", counts.synced),
    };
    Summary { source, targets: kinds.join(","), synced }
}
