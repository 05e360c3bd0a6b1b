//! The state machines of one target set, with what is derived from them: the queue to plan, timers and totals.
//!
//! Every change of a target goes through [`TargetStates::update`], so none of those can fall out of step with it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Instant,
};

use super::{
    outcome::{Class, Details, Outcome, Tally},
    target::{State, Target},
};
use crate::{
    object::ObjectKey,
    scheduler::{Cause, Queue, Retries, Retry, Turns},
};

#[derive(Default)]
pub struct TargetStates {
    pub tally: Tally,
    pub backlog: Backlog,
    /// The status may have changed.
    pub is_changed: bool,
    /// Boxed, because the nodes of a B-tree are often half empty.
    targets: BTreeMap<ObjectKey, Box<Target>>,
    /// May have keys that no longer need a plan.
    unplanned: Turns<Cause, VecDeque<ObjectKey>>,
    timers: BTreeSet<(Instant, ObjectKey)>,
    retries: Retries,
    awaiting_confirmation: BTreeSet<ObjectKey>,
    /// Those that an event has come for during their write.
    pub overtaken: BTreeSet<ObjectKey>,
    /// What the targets take beyond their own size.
    extra_bytes: usize,
}

/// Counts of the targets that are behind.
#[derive(Default)]
pub struct Backlog {
    pub all: i64,
    pub unvisited: i64,
    /// Those whose outcome says that they are synced, or without a source.
    pub synced: i64,
    pub without_source: i64,
    pub behind_since: Times,
    /// Of the events that no plan has taken in.
    pub unplanned_since: Times,
}

/// How many targets have each time.
#[derive(Default)]
pub struct Times(BTreeMap<Instant, i64>);

impl Times {
    pub fn oldest(&self) -> Option<Instant> {
        self.0.first_key_value().map(|(time, _)| *time)
    }

    fn replace(&mut self, before: Option<Instant>, after: Option<Instant>) {
        for (time, step) in [(after, 1), (before, -1)].into_iter().filter(|_| before != after) {
            let Some(time) = time else { continue };
            let count = self.0.entry(time).or_default();
            *count += step;
            if *count == 0 {
                self.0.remove(&time);
            }
        }
    }
}

/// What is derived from one target.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Mark {
    class: Class,
    behind_since: Option<Instant>,
    is_unvisited: bool,
    unplanned: Option<Cause>,
    unplanned_since: Option<Instant>,
    is_overtaken: bool,
    wake_at: Option<Instant>,
    retry: Option<Retry>,
    awaits_confirmation: bool,
    bytes: usize,
}

impl Mark {
    fn of(target: &Target) -> Self {
        Self {
            class: target.outcome.class,
            behind_since: target.state.behind_since(),
            is_unvisited: target.is_unvisited,
            unplanned: matches!(target.state, State::Unplanned { .. }).then_some(target.cause),
            unplanned_since: target.state.unplanned_since(),
            is_overtaken: matches!(target.state, State::Writing { overtaken_at: Some(_), .. }),
            wake_at: target.wake_at(),
            retry: target.retry(),
            awaits_confirmation: target.awaits_confirmation(),
            bytes: target.bytes(),
        }
    }
}

impl Backlog {
    fn count(&mut self, mark: &Mark, step: i64) {
        self.unvisited += step * i64::from(mark.is_unvisited);
        if mark.behind_since.is_some() {
            self.all += step;
            self.synced += step * i64::from(mark.class == Class::Synced);
            self.without_source += step * i64::from(mark.class == Class::WithoutSource);
        }
    }
}

impl TargetStates {
    pub fn get(&self, key: &ObjectKey) -> Option<&Target> {
        self.targets.get(key).map(|target| &**target)
    }

    pub fn details(&self, key: &ObjectKey) -> Option<&Details> {
        self.get(key)?.outcome.details.as_deref()
    }

    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    /// The memory that it takes, with each target's places in the queues.
    pub fn bytes(&self) -> usize {
        self.targets.len() * (size_of::<Target>() + 128) + self.extra_bytes
    }

    /// The keys of the targets of `namespace`, or of all, that pass `filter`.
    pub fn keys(&self, namespace: Option<&str>, filter: impl Fn(&ObjectKey, &Target) -> bool) -> Vec<ObjectKey> {
        let within = self.targets.range(ObjectKey::first_in(namespace)..).take_while(|(key, _)| key.is_in(namespace));
        within.filter(|(key, target)| filter(key, target)).map(|(key, _)| key.clone()).collect()
    }

    /// A target that the rule is finished with is dropped.
    pub fn update<T>(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Target) -> T) -> T {
        self.update_with_outcome(key, |target| (None, change(target)))
    }

    /// The same, for a `change` that may return a new outcome.
    pub fn update_with_outcome<T>(
        &mut self,
        key: &ObjectKey,
        change: impl FnOnce(&mut Target) -> (Option<Outcome>, T),
    ) -> T {
        let target = self.targets.entry(key.clone()).or_default();
        let before = Mark::of(target);
        let (outcome, result) = change(target);
        if let Some(outcome) = outcome {
            self.is_changed |= self.tally.replace(key, &mut target.outcome, outcome);
        }
        let mut after = Mark::of(target);
        if target.is_finished() {
            self.tally.replace(key, &mut target.outcome, Outcome::default());
            self.targets.remove(key);
            self.is_changed |= self.targets.is_empty();
            after = Mark::default();
        }
        if before != after {
            self.reindex(key, &before, &after);
        }
        result
    }

    fn reindex(&mut self, key: &ObjectKey, before: &Mark, after: &Mark) {
        self.extra_bytes = (self.extra_bytes + after.bytes).saturating_sub(before.bytes);
        self.backlog.count(after, 1);
        self.backlog.count(before, -1);
        self.backlog.behind_since.replace(before.behind_since, after.behind_since);
        self.backlog.unplanned_since.replace(before.unplanned_since, after.unplanned_since);
        if after.is_overtaken {
            self.overtaken.insert(key.clone());
        } else if before.is_overtaken {
            self.overtaken.remove(key);
        }
        self.is_changed |= before.is_unvisited != after.is_unvisited;
        if let Some(cause) = after.unplanned.filter(|_| before.unplanned != after.unplanned) {
            self.unplanned.queue(&cause).push_back(key.clone());
        }
        if before.wake_at != after.wake_at {
            if let Some(at) = before.wake_at {
                self.timers.remove(&(at, key.clone()));
            }
            self.timers.extend(after.wake_at.map(|at| (at, key.clone())));
        }
        if before.retry != after.retry {
            before.retry.into_iter().for_each(|retry| self.retries.remove(key, retry));
            after.retry.into_iter().for_each(|retry| self.retries.add(key, retry));
        }
        if after.awaits_confirmation {
            self.awaiting_confirmation.insert(key.clone());
        } else if before.awaits_confirmation {
            self.awaiting_confirmation.remove(key);
        }
    }

    pub fn touch(&mut self, key: &ObjectKey, cause: Option<Cause>, now: Instant) {
        self.update(key, |target| target.touch(cause, now));
    }

    fn retry(&mut self, key: &ObjectKey, now: Instant) {
        self.update(key, |target| {
            target.unblock();
            target.touch(None, now);
        });
    }

    pub fn retry_worked(&mut self, cohort: u64, now: Instant) {
        self.retries.after_success(cohort).iter().for_each(|key| self.retry(key, now));
    }

    pub fn sources_confirmed(&mut self, now: Instant) {
        self.awaiting_confirmation.clone().iter().for_each(|key| self.touch(key, None, now));
    }

    pub fn fire_timers(&mut self, now: Instant) {
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.update(&key, |target| target.wake(now));
        }
        if let Some(key) = self.retries.pop_due(now) {
            self.retry(&key, now);
        }
    }

    pub fn wake_at(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at).into_iter().chain(self.retries.wake_at()).min()
    }

    pub fn has_unplanned(&self) -> bool {
        !self.unplanned.is_empty()
    }

    /// The target must then be planned. Causes take turns, so a single edit never waits for a whole pass.
    pub fn next_unplanned(&mut self) -> Option<ObjectKey> {
        let mut keys = std::iter::from_fn(|| self.unplanned.next(|_, keys| keys.pop_front()));
        keys.find(|key| self.targets.get(key).is_some_and(|target| matches!(target.state, State::Unplanned { .. })))
    }
}
