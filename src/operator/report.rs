//! Tells the log and the metrics what the engine reports.

use tracing::{debug, info, warn};

use crate::{
    cluster::{Access, RetryClass, WriteError},
    engine::{ChangeCause, ChangeEntry, PendingWrite, Report},
    telemetry::{Readiness, metrics},
};

pub fn report(report: Report, readiness: &Readiness) {
    match report {
        Report::Write { write, result, is_guarded } => report_write(&write, &result, is_guarded),
        Report::Rule { id, reason, counts, totals } => metrics().set_rule(&id, reason, counts, totals),
        Report::RuleGone(id) => metrics().forget_rule(&id),
        Report::RuleDropped(id) => warn!(
            rule = id.as_str(),
            "stopped rules pass their limit, a third of tenants.memoryMiB.total; ignoring this one, and perhaps others, until there is room"
        ),
        Report::Ready(is_ready) => readiness.set(is_ready),
        Report::Work { plans, backlog } => {
            metrics().plans.inc_by(plans);
            metrics().queue_depth.set(backlog);
        }
    }
}

fn report_write(write: &PendingWrite, result: &Result<(), WriteError>, is_guarded: bool) {
    let ChangeEntry { object, source, cause, added, changed, removed, values } = &write.change;
    let rule = write.rule.id.text.as_str();
    match result.as_ref().map_err(|error| (error.class, &error.note.message)) {
        Ok(()) => {
            metrics().count_write("success");
            let has_lost_key =
                *cause == ChangeCause::Repair && [added, changed].iter().any(|it| it.starts_with("metadata."));
            if is_guarded && has_lost_key && write.store.key.access == Access::Operator {
                metrics().missed_reviews.inc();
            }
            metrics().event_to_write.observe(write.event_at.elapsed().as_secs_f64());
            info!(target: "metasync::change", rule, object, source, ?cause, added, changed, removed, values, "written");
        }
        Err((RetryClass::Stale, _)) => {
            metrics().count_write("conflict");
            debug!(rule, object, "changed before the write");
        }
        Err((RetryClass::NotBefore(_), why)) => {
            metrics().count_write("deferred");
            debug!(rule, object, why, "write deferred");
        }
        // With its keys, since the server may have carried out a write whose answer was lost.
        Err((_, why)) => {
            metrics().count_write("error");
            warn!(rule, object, source, ?cause, added, changed, removed, values, why, "write failed");
        }
    }
}
