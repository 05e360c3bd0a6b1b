//! The state machine of one target of one rule.
//!
//! ```text
//!          event, timer          planned: a write is needed        its turn: planned again
//! AtRest ───────────────▶ Unplanned ─────────────────────────▶ Waiting ─────────────────▶ Writing
//!   ▲                      │  ▲                                                              │
//!   └── planned: in step ──┘  └────────────────────── answered ──────────────────────────────┘
//! ```
//!
//! A target is *behind* from the event until a plan finds it in step or its problem is reported.

use std::time::{Duration, Instant};

use super::outcome::{Class, Outcome};
use crate::{
    cluster::{RetryClass, WriteError},
    limits::Acquaintance,
    object::Str,
    plan::{Group, Groups, KeyStates, Note, Request, Write},
    scheduler::{Attempt, Cause, Circumstances, Contention, Retry, Revision, WriteBackoff},
};

/// Within this time a watch shows a write that was stored, or is found to have stalled and is replaced.
const LONGEST_WATCH_LAG: Duration = Duration::from_secs(30);

/// What the state machine needs of a plan.
pub trait PlanSummary {
    /// Differs when the entries to own do, which tells a real change from a repair.
    fn fingerprint(&self) -> u64;
    fn revision(&self) -> Revision;
    /// A digest of the target's labels and annotations.
    fn metadata(&self) -> u64;
    /// When a delay runs out.
    fn wake_at(&self) -> Option<Instant>;
    fn next_write(&self, groups: &Groups) -> Option<Write>;
    fn changing_path(&self, group: Group) -> Option<Str>;
    /// Whether a write is put off only until the rule's limits have been checked, or its successor has written.
    fn awaits_answer(&self) -> bool;
    /// Whether a source seems gone, or may be, while its kind has not been confirmed as served since `time`.
    fn misses_source_unconfirmed(&self, time: Instant) -> bool;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    AtRest,
    /// `since` is the time of the oldest event that no plan has taken in.
    Unplanned { behind_since: Instant, since: Instant },
    /// For its turn, a retry, its rule's limits or another rule.
    Waiting { behind_since: Instant },
    /// `overtaken_at` is the time of the first event during the write.
    Writing { behind_since: Instant, overtaken_at: Option<Instant> },
}

impl State {
    pub fn behind_since(self) -> Option<Instant> {
        match self {
            Self::AtRest => None,
            Self::Unplanned { behind_since, .. }
            | Self::Waiting { behind_since }
            | Self::Writing { behind_since, .. } => Some(behind_since),
        }
    }

    pub fn unplanned_since(self) -> Option<Instant> {
        match self {
            Self::AtRest | Self::Waiting { .. } => None,
            Self::Unplanned { since, .. } => Some(since),
            Self::Writing { overtaken_at, .. } => overtaken_at,
        }
    }

    pub fn has_use_for_turn(self) -> bool {
        matches!(self, Self::Unplanned { .. } | Self::Waiting { .. })
    }

    fn unplanned(self, now: Instant) -> Self {
        Self::Unplanned {
            behind_since: self.behind_since().unwrap_or(now),
            since: self.unplanned_since().unwrap_or(now),
        }
    }
}

/// The requests of one change come in this order. One that does not come later than the last is a repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Trim,
    Patch,
    Apply,
    Disown,
    InStep,
}

impl Stage {
    fn of(write: &Write) -> Self {
        match write.request {
            Request::Trim { .. } => Self::Trim,
            Request::Disown(_) => Self::Disown,
            Request::Patch(_) => Self::Patch,
            Request::Apply(_) => Self::Apply,
        }
    }
}

#[derive(Default)]
pub struct Target {
    pub outcome: Outcome,
    pub state: State,
    pub cause: Cause,
    /// The first pass of this generation has yet to see it through.
    pub is_unvisited: bool,
    pub acquaintance: Acquaintance,
    /// The most urgent of the turns that it has asked the scheduler for.
    asked: Option<Cause>,
    /// A digest of the object's uid. What is remembered of it does not apply to a new object of the same name.
    uid: u32,
    fingerprint: u64,
    /// The stage of the last write for the change that has this fingerprint.
    stage: Option<Stage>,
    /// Boxed, because nearly every target has none.
    extra: Option<Box<Extra>>,
}

#[derive(Default)]
struct Extra {
    key_states: KeyStates,
    wake_at: Option<Instant>,
    backoff: Option<WriteBackoff>,
    contention: Option<Contention>,
    /// The revision from which a write set out whose answer was lost, and until when the watch may yet show its result.
    unanswered: Option<(Revision, Instant)>,
    /// Since when a removal has been due because the source is gone.
    source_missing_since: Option<Instant>,
    awaits_confirmation: bool,
    /// From when it is reported for keeping keys without a source.
    reports_source_at: Option<Instant>,
}

/// What a plan comes to.
pub struct Next {
    /// The write that may go now.
    pub write: Option<Write>,
    /// The problems of writing, and whether a write is needed, for a new outcome. `None` while an ordinary change is
    /// being written, so that the status does not flicker.
    pub outcome: Option<(Vec<Note>, bool)>,
}

/// A write that is under way.
pub struct Sent {
    pub attempt: Attempt,
    pub is_unconditional: bool,
    stage: Stage,
    pub is_repair: bool,
    /// Of the failure that it retries.
    pub retried_cohort: Option<u64>,
}

impl Target {
    pub fn key_states(&self) -> Option<&KeyStates> {
        self.extra.as_ref().map(|extra| &extra.key_states)
    }

    /// The memory that it takes beyond its own size.
    pub fn bytes(&self) -> usize {
        self.outcome.bytes() + self.extra.as_ref().map_or(0, |extra| 2 * size_of::<Extra>() + extra.key_states.bytes())
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let extra = self.extra.as_ref()?;
        extra.wake_at.into_iter().chain(extra.unanswered.map(|(_, until)| until)).min()
    }

    pub fn retry(&self) -> Option<Retry> {
        self.backoff()?.retry
    }

    pub fn awaits_confirmation(&self) -> bool {
        self.extra.as_ref().is_some_and(|extra| extra.awaits_confirmation)
    }

    pub fn awaits_revision(&self) -> bool {
        self.backoff().is_some_and(WriteBackoff::awaits_revision)
    }

    /// To be called with each plan. Returns whether a write whose answer was lost may have followed this revision.
    pub fn may_have_unseen_write(&mut self, revision: Option<Revision>) -> bool {
        let Some(extra) = &mut self.extra else { return false };
        extra.unanswered = extra.unanswered.filter(|(sent_from, _)| Some(*sent_from) == revision);
        extra.unanswered.is_some()
    }

    /// Whether it has no problem, no timer and no other rule to look out for.
    pub fn is_plain(&self) -> bool {
        self.extra.is_none() && self.outcome.details.is_none() && !self.outcome.has_rivals
    }

    /// Whether the rule is done with it, and has nothing on it.
    pub fn is_finished(&self) -> bool {
        let Outcome { class, needs_history, details, .. } = &self.outcome;
        *class == Class::Unmatched
            && !needs_history
            && details.is_none()
            && self.state == State::AtRest
            && self.backoff().is_none()
            && self.key_states().is_none_or(KeyStates::is_empty)
    }

    fn backoff(&self) -> Option<&WriteBackoff> {
        self.extra.as_ref()?.backoff.as_ref()
    }

    /// Something has happened that may change its plan. Without a `cause`, the last one stands.
    pub fn touch(&mut self, cause: Option<Cause>, now: Instant) {
        let is_news = |cause: &Cause| !self.state.has_use_for_turn() || cause.is_more_urgent_than(self.cause);
        self.cause = cause.filter(is_news).unwrap_or(self.cause);
        match &mut self.state {
            State::Writing { overtaken_at, .. } => *overtaken_at = overtaken_at.or(cause.map(|_| now)),
            state => *state = state.unplanned(now),
        }
    }

    /// The time of [`wake_at`](Self::wake_at) has come.
    pub fn wake(&mut self, now: Instant) {
        if let Some(extra) = &mut self.extra {
            extra.wake_at = None;
            extra.unanswered = extra.unanswered.filter(|(_, until)| now < *until);
        }
        self.touch(None, now);
    }

    pub fn unblock(&mut self) {
        self.extra.iter_mut().filter_map(|extra| extra.backoff.as_mut()).for_each(WriteBackoff::unblock);
    }

    /// Delays run on while the target cannot be planned. An offer does not, since its heir could not answer it.
    pub fn pause_offers(&mut self, now: Instant) {
        self.extra.iter_mut().for_each(|extra| extra.key_states = extra.key_states.with_offers_paused(Some(now)));
    }

    /// It has changed while no watch was open, perhaps by a restore of etcd.
    pub fn forget_claims(&mut self) {
        self.extra.iter_mut().for_each(|extra| extra.key_states = extra.key_states.without_claims());
    }

    pub fn identify(&mut self, uid: u32) {
        if self.uid != uid {
            self.uid = uid;
            self.extra = None;
            self.stage = None;
            self.acquaintance = Acquaintance::default();
        }
    }

    /// To be called with each plan. `delay` is how long a missing source has to come back, if one is missing. Returns
    /// when that runs out.
    pub fn miss_source(&mut self, delay: Option<Duration>, now: Instant) -> Option<Instant> {
        let Some(delay) = delay else {
            self.extra.iter_mut().for_each(|extra| extra.reports_source_at = None);
            return None;
        };
        let at = &mut self.extra.get_or_insert_default().reports_source_at;
        *at = Some(at.map_or(now + delay, |at| at.min(now + delay)));
        *at
    }

    /// There is nothing to write. An undecided target keeps its key states, so that its delays go on.
    pub fn rest(&mut self, keeps_key_states: bool) {
        let Extra { key_states, unanswered, .. } = self.extra.take().map(|it| *it).unwrap_or_default();
        let key_states = if keeps_key_states { key_states } else { KeyStates::default() };
        let extra = Extra { key_states, unanswered, ..Extra::default() };
        self.extra = (!extra.is_empty()).then(|| Box::new(extra));
        self.state = State::AtRest;
        self.is_unvisited = false;
    }

    /// `key_states` is what the plan leaves for the next.
    pub fn planned(&mut self, plan: &impl PlanSummary, key_states: KeyStates, now: Instant) -> Next {
        let mut extra =
            Extra { key_states, wake_at: plan.wake_at(), ..self.extra.take().map(|it| *it).unwrap_or_default() };
        let fingerprint = plan.fingerprint();
        let is_new_change = self.fingerprint != fingerprint;
        // A source that keeps changing must not keep the first pass from ending.
        let was_overtaken = is_new_change && self.stage.is_some_and(|stage| stage != Stage::InStep);
        if is_new_change {
            self.fingerprint = fingerprint;
            self.stage = None;
        }

        let (mut write, mut notes) = (plan.next_write(&Groups::default()), Vec::new());
        let needs_write = write.is_some() || plan.awaits_answer();
        if !needs_write {
            self.stage = Some(Stage::InStep);
            extra.backoff = None;
            extra.source_missing_since = None;
            extra.contention = extra.contention.filter(|contention| now < contention.calm_at());
            extra.wake_by(extra.contention.as_ref().map(Contention::calm_at));
        } else if let Some(backoff) = &mut extra.backoff {
            backoff.observe(plan.revision(), plan.metadata());
            if is_new_change {
                backoff.unblock();
            }
            notes = backoff.notes(|group| plan.changing_path(group));
            write = plan.next_write(&backoff.groups);
        }
        if let Some(contention) = &mut extra.contention {
            let is_repair = write.as_ref().is_some_and(|write| self.is_repair(write));
            let not_before = is_repair.then(|| contention.next_repair()).filter(|time| now < *time);
            notes.extend(contention.note());
            write = write.filter(|_| not_before.is_none());
            extra.wake_by(not_before);
        }
        // The additions wait for the answer too, so that one change takes one write.
        write = write.filter(|write| !plan.awaits_answer() || self.is_repair(write));
        let removes_unconfirmed = |write: &Write| {
            write.has_losses && plan.misses_source_unconfirmed(extra.source_missing_since.unwrap_or(now))
        };
        extra.awaits_confirmation = write.as_ref().is_some_and(removes_unconfirmed);
        if extra.awaits_confirmation {
            write = None;
            extra.source_missing_since.get_or_insert(now);
        }

        let is_unexplained = needs_write && notes.is_empty();
        let is_ordinary = is_unexplained && self.outcome.class != Class::Unmatched && !self.is_unvisited;
        self.is_unvisited &= is_unexplained && !was_overtaken;
        let behind_since = self.state.behind_since().unwrap_or(now);
        self.state = if is_unexplained || write.is_some() { State::Waiting { behind_since } } else { State::AtRest };
        self.extra = (!extra.is_empty()).then(|| Box::new(extra));
        Next { write, outcome: (!is_ordinary).then_some((notes, needs_write)) }
    }

    fn is_repair(&self, write: &Write) -> bool {
        self.stage.is_some_and(|stage| Stage::of(write) <= stage)
    }

    /// Returns whether it needs a further turn, rather than has one coming that is as urgent.
    pub fn ask(&mut self) -> bool {
        let is_needed = self.asked.is_none_or(|asked| self.cause.is_more_urgent_than(asked));
        self.asked = if is_needed { Some(self.cause) } else { self.asked };
        is_needed
    }

    /// One of its turns has come. Returns whether it may have a use for it.
    pub fn take_turn(&mut self) -> bool {
        self.asked.take().is_some() && self.state.has_use_for_turn()
    }

    pub fn start(&mut self, write: &Write, revision: Revision, jitter: f32, now: Instant) -> Sent {
        self.state = State::Writing { behind_since: self.state.behind_since().unwrap_or(now), overtaken_at: None };
        // Without its precondition, it could undo a write of our own whose answer was lost.
        let is_in_doubt = self.extra.as_ref().is_some_and(|extra| extra.unanswered.is_some());
        Sent {
            attempt: Attempt { groups: write.groups.clone(), revision, sent_at: now, jitter },
            is_unconditional: write.may_skip_precondition
                && !is_in_doubt
                && self.backoff().is_some_and(WriteBackoff::keeps_losing_races),
            stage: Stage::of(write),
            is_repair: self.is_repair(write),
            retried_cohort: self.backoff().and_then(|backoff| backoff.cohort),
        }
    }

    pub fn answered(&mut self, sent: &Sent, result: Result<(), (&WriteError, Circumstances)>, now: Instant) {
        self.state = self.state.unplanned(now);
        match result {
            Ok(()) => {
                self.stage = Some(sent.stage);
                if sent.is_repair {
                    let extra = self.extra.get_or_insert_default();
                    extra.contention = Some(Contention::after_repair(extra.contention.take(), now));
                }
                if let Some(backoff) = self.extra.as_mut().and_then(|extra| extra.backoff.as_mut()) {
                    backoff.succeeded(&sent.attempt.groups);
                }
            }
            Err((WriteError { class: RetryClass::NotBefore(_), .. }, _)) => {}
            Err((error, circumstances)) => {
                // The retry is urgent: the write has waited its turn, and the change that beat it may be a wipe.
                if error.class == RetryClass::Stale {
                    self.cause = Cause::Target(0);
                }
                let extra = self.extra.get_or_insert_default();
                if error.class == RetryClass::Transient {
                    extra.unanswered = Some((sent.attempt.revision, now + LONGEST_WATCH_LAG));
                }
                extra.backoff.get_or_insert_default().record(&sent.attempt, error, circumstances, now);
            }
        }
    }
}

impl Extra {
    fn wake_by(&mut self, time: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }

    fn is_empty(&self) -> bool {
        self.key_states.is_empty()
            && self.wake_at.is_none()
            && self.backoff.is_none()
            && self.contention.is_none()
            && self.unanswered.is_none()
            && self.source_missing_since.is_none()
            && self.reports_source_at.is_none()
    }
}
