//! Decides when a rule's finalizer and status are written. They go one at a time, each from the latest revision.

use std::time::{Duration, Instant};

use super::{inventory, observed::Observed, status, write::Action};
use crate::{
    api::{Counts, DeletionPolicy, PendingTotals, Reason},
    cluster::Error,
    engine::progress::Progress,
    rule::Location,
    view::{LiveRule, Phase},
};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// A pass that takes less than this is not announced, and sets that load within it share one inventory write.
const BRIEF: Duration = Duration::from_millis(500);
/// After a restore of etcd, the event of our own write never comes.
const LONGEST_ECHO: Duration = Duration::from_secs(5);
/// While events keep coming, there may be no moment at which every target is planned.
const LONGEST_COUNT: Duration = Duration::from_secs(15);
/// A replica that has yet to hear of a rule's deletion may add its keys to an object that is stored this much later.
const LAST_ADMISSION: Duration = Duration::from_secs(3);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Step {
    pub action: Option<Action>,
    /// When to ask again, even if nothing changes.
    pub wake_at: Option<Instant>,
    /// For the metrics, which need not wait for the status to be written.
    pub state: Option<(Reason, Counts, PendingTotals)>,
}

pub struct Lifecycle {
    edited_at: Instant,
    last_status: Option<Instant>,
    /// The stored status is of this generation, from an earlier process. It stands until there is evidence.
    inherited: Option<Inherited>,
    request: Request,
    failures: u32,
    /// Of a deleted rule. `None` until that is known.
    skips_cleanup: Option<bool>,
}

#[derive(Clone, Copy)]
struct Inherited {
    is_ready: bool,
    is_outdated: bool,
}

enum Request {
    None,
    /// To this revision.
    UnderWay(Option<String>),
    /// The watch has yet to show a revision other than this.
    Answered(Option<String>, Instant),
    Failed(Instant),
}

impl Lifecycle {
    pub fn new(live: &LiveRule, now: Instant) -> Self {
        let has_passed = live.object.reported_reason().is_some_and(|reason| reason != Reason::Progressing.to_string());
        let is_ready = live.object.status.ready().is_some_and(|ready| ready.status == "True");
        Self {
            edited_at: now,
            last_status: None,
            inherited: has_passed.then_some(Inherited { is_ready, is_outdated: false }),
            request: Request::None,
            failures: 0,
            skips_cleanup: None,
        }
    }

    pub fn edited(&mut self, now: Instant) {
        self.edited_at = now;
        self.inherited = None;
    }

    pub fn deletion_checked(&mut self, skips_cleanup: bool) {
        self.skips_cleanup = Some(skips_cleanup);
    }

    /// Whether the rule may write to the targets at a location. It must first be sure to find them again.
    pub fn may_write(&self, live: &LiveRule, at: &Location, is_retired: bool) -> bool {
        if live.object.is_deleted() {
            return self.skips_cleanup == Some(false);
        }
        let is_on_record = is_retired || live.inventory.covers(&live.rule, at);
        live.rule.dry_run || (live.object.has_finalizer() && is_on_record)
    }

    /// `result` says whether the last action gave the rule a new revision.
    pub fn answered(&mut self, result: &Result<bool, Error>, jitter: f32, now: Instant) {
        let Request::UnderWay(resource_version) = std::mem::replace(&mut self.request, Request::None) else { return };
        let is_revised = result.as_ref().map_or_else(|error| matches!(error.code(), Some(404 | 409)), |it| *it);
        self.failures = if is_revised { 0 } else { self.failures.saturating_add(1) };
        let wait = STATUS_INTERVAL.saturating_mul(self.failures).min(LONGEST_RETRY).mul_f32(jitter);
        self.request = match result {
            _ if is_revised => Request::Answered(resource_version, now + LONGEST_ECHO),
            // Tries again as soon as the pause ends. Later, a write to a target may have brought the next pause, and the
            // status could never report the throttling.
            Err(Error::Throttled(until)) => {
                self.last_status = None;
                Request::Failed(*until)
            }
            _ => Request::Failed(now + wait),
        };
    }

    /// An action that it returns must be followed by [`answered`](Self::answered).
    pub fn next_action(&mut self, observed: &Observed, now: Instant) -> Step {
        let live = observed.live;
        let resource_version = &live.object.metadata.resource_version;
        let wait_until = |time| Step { wake_at: Some(time), ..Step::default() };
        match &self.request {
            Request::UnderWay(_) => return Step::default(),
            Request::Answered(sent, until) if sent == resource_version && now < *until => return wait_until(*until),
            Request::Failed(until) if now < *until => return wait_until(*until),
            _ => {}
        }
        let act = |action| Step { action: Some(action), ..Step::default() };
        let step = match (live.object.is_deleted(), live.object.has_finalizer()) {
            (false, false) if live.is_running() && !live.rule.dry_run => act(Action::AddFinalizer),
            (true, true) if self.has_cleaned_up(observed) => {
                let last_admission = self.edited_at + LAST_ADMISSION;
                if live.rule.admission.is_asked() && now < last_admission {
                    wait_until(last_admission)
                } else {
                    act(Action::RemoveFinalizer)
                }
            }
            (true, false) => Step::default(),
            _ => self.report(observed, now),
        };
        self.request = if step.action.is_some() { Request::UnderWay(resource_version.clone()) } else { Request::None };
        step
    }

    fn report(&mut self, observed: &Observed, now: Instant) -> Step {
        let &Observed { live, sets, ref clusters, ref limits, ref guard, .. } = observed;
        let stored = &live.inventory;
        let keeps_inventory = !live.is_running() || live.rule.dry_run || live.object.is_deleted();
        let is_unlisted =
            |set: &Progress| set.phase.is_working() && !set.is_retired && !stored.covers(&live.rule, &set.location);
        let blocks_writes = !keeps_inventory && sets.iter().any(is_unlisted);
        let is_registering = guard.is_pending() && guard.affects_ready;
        let is_settled = sets.iter().all(Progress::is_settled) && !is_registering && clusters.roster != Ok(false);
        // Losses go ahead only once they are counted there, and a hold outlasts a crash only once it is there.
        let stored_hold = live.object.status.hold.as_ref();
        let has_new_limits = limits.recent_losses != live.object.status.recent_losses
            || limits.hold.as_ref().map(|it| (&it.id, it.approved)) != stored_hold.map(|it| (&it.id, it.approved));
        let is_overtaken = has_new_limits && self.inherited.is_some_and(|inherited| !inherited.is_ready);
        let is_late = |set: &Progress| set.is_blind || !set.slow_clusters.is_empty();
        if is_settled || blocks_writes || is_overtaken || sets.iter().any(is_late) {
            self.inherited = None;
        }
        if let Some(Inherited { is_ready, is_outdated }) = &mut self.inherited {
            // Edits that were made while no operator ran are ordinary edits: they show in the counts only.
            let is_counted =
                now >= self.edited_at + LONGEST_COUNT || sets.iter().all(|set| set.is_counted || set.is_unreadable());
            *is_outdated |= *is_ready && is_counted && sets.iter().any(|set| set.is_overdue);
            *is_outdated |= *is_ready && sets.iter().any(|set| set.phase.condition().is_some());
            *is_outdated |= has_new_limits;
            if !*is_outdated {
                return Step::default();
            }
        }

        let inventory =
            (!keeps_inventory).then(|| inventory::updated(stored, &live.rule, sets, clusters.roster == Ok(true)));
        let report = status::report(observed, inventory.as_ref(), self.inherited.is_some());
        let (counts, totals) = (report.status.targets.unwrap_or_default(), report.status.pending_totals);
        let mut step =
            Step { state: Some((report.verdict.reason, counts, totals.unwrap_or_default())), ..Step::default() };
        let next_status = self.last_status.map_or(now, |last| last + STATUS_INTERVAL);
        let earliest = match (blocks_writes, is_settled && !guard.is_pending()) {
            (true, _) if sets.iter().any(|set| set.phase == Phase::Loading) => self.edited_at + BRIEF,
            (true, _) => now,
            (false, true) => next_status,
            (false, false) => next_status.max(self.edited_at + BRIEF),
        };
        if report.status == live.object.status {
            // Nothing to write.
        } else if now < earliest {
            step.wake_at = Some(earliest);
        } else {
            step.action = Some(Action::WriteStatus(Box::new(report)));
            self.last_status = Some(now);
        }
        step
    }

    /// Whether the deleted rule has done what it can and must.
    fn has_cleaned_up(&self, Observed { live, sets, clusters, .. }: &Observed) -> bool {
        let orphans = live.rule.deletion_policy == DeletionPolicy::Orphan;
        let is_done = |set: &Progress| match set.phase {
            Phase::Gone => true,
            Phase::Loading => orphans && (set.is_blind || !set.slow_clusters.is_empty()),
            Phase::Halted(_) => orphans || live.inventory.entry_of(&set.location).is_none(),
            Phase::Working(_) => {
                set.is_clean() || (orphans && (set.has_passed || (set.has_old_writes && !set.has_written)))
            }
        };
        let knows_clusters = clusters.roster == Ok(true)
            || (orphans && clusters.roster.is_err())
            || live.inventory.iter().all(|(at, _)| at.selected_cluster().is_none());
        let is_finished = if live.stopped.is_some() { orphans } else { knows_clusters && sets.iter().all(is_done) };
        !live.has_work() || self.skips_cleanup == Some(true) || is_finished
    }
}
