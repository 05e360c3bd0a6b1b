//! The targets of one place: what is known of each between two plans, and what is to be done next.

use std::{collections::BTreeMap, num::NonZeroU64, time::Instant};

use super::{
    backoff::{Contention, Failures},
    delivery::{Delivery, Failed, Receipt, revision_of},
    outcome::{Class, Details, Outcome, Tally},
    queue::Queue,
    status::BACKLOG,
};
use crate::{
    object::ObjectKey,
    plan::{Groups, Memory, Note, Rivals},
    survey::{Assessment, Place, Planned, Survey},
};

/// After every request, so that any write for the same entries counts as a repair.
const AT_REST: u8 = u8::MAX;

#[derive(Default)]
pub struct Tracker {
    pub queue: Queue,
    pub tally: Tally,
    pub in_flight: usize,
    /// The status may have changed.
    pub is_dirty: bool,
    targets: BTreeMap<ObjectKey, Tracked>,
    /// How many targets the current pass has yet to see through. `None` before it begins.
    unvisited: Option<usize>,
}

#[derive(Default)]
struct Tracked {
    outcome: Outcome,
    activity: Activity,
    is_unvisited: bool,
    /// The entries that the last plan wanted, and the stage of the last write towards them.
    fingerprint: u64,
    stage: Option<u8>,
    /// The revision that our write replaced. The object is left alone until the watch shows another.
    replaced: Option<NonZeroU64>,
    /// Boxed, because nearly every target has none.
    extra: Option<Box<Extra>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Activity {
    #[default]
    Idle,
    Queued,
    Writing,
}

#[derive(Default)]
struct Extra {
    memory: Memory,
    failures: Option<Failures>,
    contention: Option<Contention>,
}

impl Tracker {
    pub fn has_passed(&self) -> bool {
        self.unvisited == Some(0)
    }

    /// Whether the rule has nothing on any object here.
    pub fn is_clean(&self) -> bool {
        self.has_passed() && self.targets.is_empty()
    }

    pub fn is_backlogged(&self) -> bool {
        self.queue.waiting_since().is_some_and(|since| since.elapsed() >= BACKLOG)
    }

    pub fn details(&self, key: &ObjectKey) -> Option<&Details> {
        self.targets.get(key)?.outcome.details.as_deref()
    }

    pub fn size(&self) -> usize {
        self.targets.len()
    }

    pub fn knows(&self, key: &ObjectKey) -> bool {
        self.targets.contains_key(key)
    }

    /// Until the next pass, the outcomes say nothing of the rule as it is now.
    pub fn invalidate(&mut self) {
        self.unvisited = None;
        self.is_dirty = true;
    }

    /// Looks at every target again. Unless it was invalidated, the place keeps counting as passed meanwhile.
    pub fn begin_pass(&mut self, survey: &Survey, place: &Place) {
        for key in place.concerned(&survey.rule, None) {
            self.targets.entry(key).or_default();
        }
        let (is_first, now) = (self.unvisited.is_none(), Instant::now());
        for (key, tracked) in &mut self.targets {
            tracked.is_unvisited |= is_first;
            if tracked.activity == Activity::Idle {
                tracked.activity = Activity::Queued;
                self.queue.push(key.clone(), now);
            }
            if let Some(failures) = tracked.extra.as_mut().and_then(|extra| extra.failures.as_mut()) {
                failures.retry_at.iter().for_each(|at| self.queue.cancel_retry(key, *at));
                failures.unblock();
            }
            let is_selected =
                || place.targets.objects().get(key).is_some_and(|object| !place.matching(object).is_empty());
            if tracked.outcome.class == Class::Unmatched && is_selected() {
                let pending = Outcome { class: Class::Pending, ..tracked.outcome.clone() };
                self.tally.replace(key, &mut tracked.outcome, pending);
            }
        }
        self.unvisited.get_or_insert(self.targets.len());
        self.is_dirty = true;
    }

    /// For when time has passed in which it was not known what is wanted.
    pub fn restart_delays(&mut self) {
        for extra in self.targets.values_mut().filter_map(|tracked| tracked.extra.as_mut()) {
            extra.memory = extra.memory.without_delays();
        }
    }

    pub fn enqueue(&mut self, key: &ObjectKey, since: Instant) {
        let tracked = self.targets.entry(key.clone()).or_default();
        if tracked.activity == Activity::Idle {
            tracked.activity = Activity::Queued;
            self.queue.push(key.clone(), since);
        }
    }

    /// The known targets of `namespace`, or of all, whose outcome passes `filter`.
    pub fn enqueue_known(&mut self, namespace: Option<&str>, filter: impl Fn(&Outcome) -> bool) {
        let now = Instant::now();
        let known =
            self.targets.range_mut(ObjectKey::first_in(namespace)..).take_while(|(key, _)| key.is_in(namespace));
        for (key, tracked) in
            known.filter(|(_, tracked)| tracked.activity == Activity::Idle && filter(&tracked.outcome))
        {
            tracked.activity = Activity::Queued;
            self.queue.push(key.clone(), now);
        }
    }

    /// The object is gone or was replaced, so what was remembered of it says nothing of a namesake.
    pub fn forget_past(&mut self, key: &ObjectKey) {
        if let Some(tracked) = self.targets.get_mut(key) {
            (tracked.extra, tracked.stage) = (None, None);
        }
    }

    pub fn fire_timers(&mut self, now: Instant) {
        while let Some(key) = self.queue.pop_timer(now) {
            if self.knows(&key) {
                self.enqueue(&key, now);
            }
        }
        if let Some(key) = self.queue.pop_retry(now, true) {
            self.retry(&key, now);
        }
    }

    fn retry(&mut self, key: &ObjectKey, now: Instant) {
        if let Some(failures) = self.targets.get_mut(key).and_then(|tracked| tracked.extra.as_mut()?.failures.as_mut())
        {
            failures.unblock();
            self.enqueue(key, now);
        }
    }

    /// Plans a target that was taken from the queue. A write that it returns must be followed by
    /// [`sending`](Self::sending) or [`put_back`](Self::put_back).
    pub fn step(
        &mut self,
        survey: &Survey,
        place: &Place,
        rivals: &Rivals,
        key: &ObjectKey,
        since: Instant,
    ) -> Option<Delivery> {
        let tracked = self.targets.get_mut(key)?;
        tracked.activity = Activity::Idle;
        let revision = place.targets.objects().get(key).map(|object| revision_of(object));
        if tracked.replaced.is_some() && tracked.replaced.map(NonZeroU64::get) == revision {
            return None;
        }
        tracked.replaced = None;

        let mut extra = tracked.extra.take().map(|extra| *extra).unwrap_or_default();
        let retry_at = extra.failures.as_ref().and_then(|failures| failures.retry_at);
        let now = Instant::now();
        let (step, outcome) =
            match survey.assess(place, key, &extra.memory, rivals, Some(now).filter(|_| !survey.rule.dry_run)) {
                Assessment::Nothing => {
                    extra = Extra::default();
                    (Step::default(), Some(Outcome::default()))
                }
                Assessment::Undecided => {
                    extra.memory = extra.memory.without_delays();
                    (Step::default(), Some(Outcome { needs_history: true, ..Outcome::default() }))
                }
                Assessment::Planned(planned) => tracked.decide(&mut extra, *planned, survey, place, since, now),
            };
        if let Some(at) =
            retry_at.filter(|at| extra.failures.as_ref().and_then(|failures| failures.retry_at) != Some(*at))
        {
            self.queue.cancel_retry(key, at);
        }
        step.wake_at.into_iter().flatten().for_each(|at| self.queue.wake(key, at));
        if !extra.memory.is_empty() || extra.failures.is_some() || extra.contention.is_some() {
            tracked.extra = Some(Box::new(extra));
        }
        if let Some(outcome) = outcome {
            self.is_dirty |= self.tally.replace(key, &mut tracked.outcome, outcome);
        }
        if !step.is_unfinished && std::mem::take(&mut tracked.is_unvisited) {
            self.unvisited = self.unvisited.map(|unvisited| unvisited.saturating_sub(1));
            self.is_dirty |= self.unvisited == Some(0);
        }
        let is_behind =
            tracked.extra.as_ref().is_some_and(|extra| extra.failures.is_some() || !extra.memory.is_empty());
        let Outcome { class, needs_history, details, .. } = &tracked.outcome;
        if *class == Class::Unmatched && !needs_history && details.is_none() && !is_behind && !step.is_behind {
            self.tally.replace(key, &mut tracked.outcome, Outcome::default());
            self.targets.remove(key);
            self.is_dirty |= self.targets.is_empty();
        }
        step.delivery
    }

    pub fn sending(&mut self, key: &ObjectKey) {
        self.in_flight += 1;
        if let Some(tracked) = self.targets.get_mut(key) {
            tracked.activity = Activity::Writing;
        }
    }

    pub fn put_back(&mut self, key: ObjectKey, since: Instant) {
        if let Some(tracked) = self.targets.get_mut(&key) {
            tracked.activity = Activity::Queued;
            self.queue.put_back(key, since);
        }
    }

    pub fn sent(&mut self, place: &Place, receipt: &Receipt, result: Result<bool, Failed>) {
        self.in_flight = self.in_flight.saturating_sub(1);
        let (key, now) = (&receipt.key, Instant::now());
        let Some(tracked) = self.targets.get_mut(key) else { return };
        tracked.activity = Activity::Idle;
        let mut was_retry = false;
        match result {
            Ok(is_revised) => {
                tracked.replaced = NonZeroU64::new(receipt.revision).filter(|_| is_revised);
                tracked.stage = Some(receipt.stage);
                if receipt.is_repair {
                    let extra = tracked.extra.get_or_insert_default();
                    extra.contention = Some(Contention::after_repair(extra.contention.take(), now));
                }
                if let Some(failures) = tracked.extra.as_mut().and_then(|extra| extra.failures.as_mut()) {
                    failures.succeeded(&receipt.groups);
                    was_retry = true;
                }
            }
            Err(Failed { setback, reason, message }) => {
                let failures = tracked.extra.get_or_insert_default().failures.get_or_insert_default();
                failures.retry_at.iter().for_each(|at| self.queue.cancel_retry(key, *at));
                failures.record(&receipt.groups, setback, now, &Note::of_target(reason, message));
                failures.retry_at.iter().for_each(|at| self.queue.retry(key, *at));
            }
        }
        // Events that came during the write were not acted on, and the write's own may be among them.
        if place.targets.objects().get(key).map(|object| revision_of(object)) != tracked.replaced.map(NonZeroU64::get)
            || tracked.replaced.is_none()
        {
            self.put_back(key.clone(), receipt.since);
        }
        while let Some(other) = was_retry.then(|| self.queue.pop_retry(now, false)).flatten() {
            self.retry(&other, now);
        }
    }
}

#[derive(Default)]
struct Step {
    delivery: Option<Delivery>,
    wake_at: [Option<Instant>; 2],
    /// A write is needed, now or later.
    is_behind: bool,
    /// Status can say neither that the target is in step nor why it is not.
    is_unfinished: bool,
}

impl Tracked {
    /// Returns no outcome while an ordinary change is being written, so that status does not flicker.
    fn decide(
        &mut self,
        extra: &mut Extra,
        mut planned: Planned,
        survey: &Survey,
        place: &Place,
        since: Instant,
        now: Instant,
    ) -> (Step, Option<Outcome>) {
        let rule = &survey.rule;
        if rule.dry_run {
            *extra = Extra::default();
            let outcome = Outcome::new(&planned, Vec::new(), false, true);
            return (Step::default(), Some(outcome));
        }
        extra.memory = std::mem::take(&mut planned.plan.memory);
        let fingerprint = planned.plan.fingerprint();
        let is_new_change = std::mem::replace(&mut self.fingerprint, fingerprint) != fingerprint;
        // A source that never holds still must not keep the first pass from ending.
        let was_overtaken = is_new_change && self.stage.is_some_and(|stage| stage != AT_REST);
        if is_new_change {
            self.stage = None;
        }
        let next_write = |groups| planned.plan.next_write(rule, &place.slots, &planned.target, groups);
        let unhindered = Groups::default();
        let mut write = next_write(&unhindered);
        let mut step = Step { wake_at: [planned.plan.wake_at, None], is_behind: write.is_some(), ..Step::default() };
        let mut notes = Vec::new();

        if write.is_none() {
            self.stage = Some(AT_REST);
            extra.failures = None;
            extra.contention.take_if(|contention| contention.calm_at() <= now);
            step.wake_at[1] = extra.contention.as_ref().map(Contention::calm_at);
        } else if let Some(failures) = &mut extra.failures {
            failures.observe(revision_of(&planned.target));
            failures.observe_metadata(&planned.target);
            if is_new_change {
                failures.unblock();
            }
            notes = failures.notes(|group| planned.plan.changing_path(&place.slots, group).cloned());
            write = next_write(&failures.groups);
        }
        let is_repair =
            write.as_ref().is_some_and(|write| self.stage.is_some_and(|stage| write.request.stage() <= stage));
        if let Some(contention) = &mut extra.contention {
            if is_repair && contention.next_repair() > now {
                (write, step.wake_at[1]) = (None, Some(contention.next_repair()));
            }
            notes.extend(contention.note());
        }

        step.is_unfinished = step.is_behind && notes.is_empty() && !was_overtaken;
        let is_ordinary =
            step.is_behind && notes.is_empty() && self.outcome.class != Class::Unmatched && !self.is_unvisited;
        let outcome = (!is_ordinary).then(|| Outcome::new(&planned, notes, step.is_behind, false));
        step.delivery = write.map(|write| Delivery::new(rule, place, planned, write, is_repair, since));
        (step, outcome)
    }
}
