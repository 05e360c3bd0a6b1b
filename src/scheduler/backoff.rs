//! When to delay a target's writes: after the server refused them, or another writer kept undoing them.

use std::time::{Duration, Instant};

use crate::{
    api::Reason,
    cluster::{RetryClass, WriteError},
    object::Str,
    plan::{Group, Groups, Note},
};

/// With its jitter, each leaves time for a problem to clear within 30 s of its cause.
const LONGEST_RETRY: Duration = Duration::from_secs(20);
const CALM: Duration = Duration::from_secs(8);

/// A failure that may pass by itself is reported after so many tries, or so much time.
const QUIET_FAILURES: u32 = 2;
const QUIET_TIME: Duration = Duration::from_secs(5);
/// After losing so many races against another writer, a write goes without its precondition if that is safe.
const RACES_WITH_PRECONDITION: u32 = 2;
/// After so many, a newer revision no longer earns a try at once.
const FREE_RACES: u32 = 5;
const FREE_REPAIRS: u32 = 10;

fn doubled(first: Duration, times: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times)).min(LONGEST_RETRY)
}

/// A digest of a target's `resourceVersion`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(pub u64);

/// One write, as far as its failure matters.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub groups: Vec<Group>,
    pub revision: Revision,
    pub sent_at: Instant,
    /// Between 1 and 1.25. It stretches the wait for a retry.
    pub jitter: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    pub at: Instant,
    pub attempts: u32,
    /// When the first of them was sent.
    pub since: Instant,
    pub circumstances: Circumstances,
}

/// Digests of what a failed write may have in common with others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Circumstances {
    /// Of the error. Targets that failed alike will probably recover together.
    pub cohort: u64,
    pub source: u32,
}

/// The failed writes of one target.
#[derive(Debug, Default)]
pub struct WriteBackoff {
    pub groups: Groups,
    pub retry: Option<Retry>,
    /// Of the last failure.
    pub cohort: Option<u64>,
    notes: Vec<(Group, Note)>,
    attempts: u32,
    since: Option<Instant>,
    /// The revision that the server said was out of date.
    stale: Option<Revision>,
    lost_races: u32,
    /// Of a target that has been refused: the earliest time for a try that a lost race earns.
    rematch_at: Option<Instant>,
    /// A digest of the target's labels and annotations.
    metadata: Option<u64>,
}

impl WriteBackoff {
    pub fn record(&mut self, attempt: &Attempt, error: &WriteError, circumstances: Circumstances, now: Instant) {
        self.attempts += 1;
        let since = *self.since.get_or_insert(attempt.sent_at);
        let is_lasting = now - since >= QUIET_TIME;
        let is_repeated = self.attempts > QUIET_FAILURES;
        let (is_reported, wait) = match error.class {
            RetryClass::Refused => (true, doubled(Duration::from_secs(1), self.attempts - 1)),
            RetryClass::Stale => {
                let paid = self.attempts - self.lost_races.min(FREE_RACES).min(self.attempts - 1);
                (is_repeated && is_lasting, doubled(Duration::from_secs(1), paid - 1))
            }
            RetryClass::Transient | RetryClass::NotBefore(_) => {
                (is_repeated || is_lasting, doubled(Duration::from_millis(250), self.attempts - 1))
            }
        };
        if error.class == RetryClass::Refused || self.rematch_at.is_some() {
            self.rematch_at = Some(now + Duration::from_secs(1));
        }
        // Our own write may have changed the metadata, which is no reason for a further try.
        self.metadata = None;
        self.cohort = Some(circumstances.cohort);
        if is_reported && attempt.groups.len() > 1 {
            self.groups.isolate = true;
            return;
        }
        if is_reported {
            self.notes.retain(|(group, _)| !attempt.groups.contains(group));
            self.notes.extend(attempt.groups.iter().map(|group| (*group, error.note.clone())));
        }
        self.groups.blocked.extend(&attempt.groups);
        self.stale = Some(attempt.revision).filter(|_| error.class == RetryClass::Stale);
        self.retry =
            Some(Retry { at: now + wait.mul_f32(attempt.jitter), attempts: self.attempts, since, circumstances });
    }

    pub fn succeeded(&mut self, groups: &[Group]) {
        self.notes.retain(|(group, _)| !groups.contains(group));
        if self.notes.is_empty() && self.groups.blocked.is_empty() {
            *self = Self { groups: std::mem::take(&mut self.groups), ..Self::default() };
        }
    }

    pub fn awaits_revision(&self) -> bool {
        self.stale.is_some()
    }

    /// A newer revision earns a try out of turn. So do other labels or annotations, which a policy often goes by.
    pub fn observe(&mut self, revision: Revision, metadata: u64) {
        let has_lost_race = self.stale.take_if(|stale| *stale != revision).is_some();
        self.lost_races += u32::from(has_lost_race);
        let is_edited = self.metadata.replace(metadata).is_some_and(|earlier| earlier != metadata);
        match (&mut self.retry, self.rematch_at) {
            _ if self.lost_races > FREE_RACES => {}
            (Some(retry), Some(time)) if has_lost_race && !is_edited => retry.at = retry.at.min(time),
            _ if has_lost_race || is_edited => self.unblock(),
            _ => {}
        }
    }

    pub fn keeps_losing_races(&self) -> bool {
        self.lost_races >= RACES_WITH_PRECONDITION
    }

    pub fn unblock(&mut self) {
        self.groups.blocked.clear();
        self.retry = None;
    }

    /// The problems of the groups that still have something to write.
    pub fn notes(&self, changing_path: impl Fn(Group) -> Option<Str>) -> Vec<Note> {
        let current = self.notes.iter().filter_map(|(group, note)| {
            Some(Note {
                path: if *group == 0 { note.path.clone() } else { Some(changing_path(*group)?) },
                ..note.clone()
            })
        });
        current.collect()
    }
}

/// The repairs of one target that did not last.
#[derive(Debug)]
pub struct Contention {
    repairs: u32,
    last_repair: Instant,
    is_reported: bool,
}

impl Contention {
    pub fn after_repair(earlier: Option<Self>, now: Instant) -> Self {
        let (repairs, is_reported) = earlier.map_or((0, false), |earlier| (earlier.repairs, earlier.is_reported));
        Self { repairs: repairs.saturating_add(1), last_repair: now, is_reported }
    }

    /// Another repair is needed. Returns when it may be sent.
    pub fn next_repair(&mut self) -> Instant {
        let excess = self.repairs.checked_sub(FREE_REPAIRS);
        self.is_reported |= excess.is_some();
        self.last_repair + excess.map_or(Duration::ZERO, |excess| doubled(Duration::from_secs(1), excess))
    }

    /// When the contention is over, if the last repair has lasted until then.
    pub fn calm_at(&self) -> Instant {
        self.last_repair + CALM
    }

    pub fn note(&self) -> Option<Note> {
        let message = "another writer keeps undoing this rule's keys, so repairs are slowed down; stop that writer, or \
                       exclude the keys";
        self.is_reported.then(|| Note::of_target(Reason::Contended, message.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(backoff: &mut WriteBackoff, class: RetryClass, groups: &[Group], revision: u64, now: Instant) {
        let attempt = Attempt { groups: groups.to_vec(), revision: Revision(revision), sent_at: now, jitter: 1.0 };
        backoff.record(&attempt, &WriteError::new(class, ""), Circumstances::default(), now);
    }

    fn is_reported(backoff: &WriteBackoff) -> bool {
        !backoff.notes(|_| Some(Str::default())).is_empty()
    }

    #[test]
    fn repairs_are_free_at_first_and_then_slow_down_to_a_limit() {
        let now = Instant::now();
        let mut contention = None;
        let waits: Vec<_> = std::iter::repeat_with(|| {
            let next = Contention::after_repair(contention.take(), now);
            let contention = contention.insert(next);
            ((contention.next_repair() - now).as_secs(), contention.note().is_some())
        })
        .take(100)
        .collect();
        assert_eq!(
            waits[8..16],
            [(0, false), (1, true), (2, true), (4, true), (8, true), (16, true), (20, true), (20, true)]
        );
        assert_eq!(waits[99], (20, true));
    }

    #[test]
    fn a_refusal_of_several_groups_is_tried_again_one_by_one() {
        let mut backoff = WriteBackoff::default();
        fail(&mut backoff, RetryClass::Refused, &[0, 2], 0, Instant::now());
        assert_eq!(backoff.groups, Groups { blocked: vec![], isolate: true });
        fail(&mut backoff, RetryClass::Refused, &[2], 0, Instant::now());
        assert_eq!(backoff.groups.blocked, [2]);
        assert_eq!((backoff.notes(|_| Some(Str::default())).len(), backoff.notes(|_| None).len()), (1, 0));
    }

    #[test]
    fn races_for_a_busy_object_are_free_at_first_and_then_back_off_and_are_reported() {
        let (mut backoff, mut now) = (WriteBackoff::default(), Instant::now());
        let rounds: Vec<_> = (0..11)
            .map(|revision| {
                fail(&mut backoff, RetryClass::Stale, &[0], revision, now);
                backoff.observe(Revision(revision), 0);
                assert_eq!(backoff.groups.blocked, [0]);
                backoff.observe(Revision(revision + 1), revision + 1);
                let wait = backoff.retry.map_or(Duration::ZERO, |retry| retry.at - now);
                now += wait;
                backoff.unblock();
                (wait.as_secs(), backoff.keeps_losing_races(), is_reported(&backoff))
            })
            .collect();
        assert_eq!(rounds[..2], [(0, false, false), (0, true, false)]);
        let later = [(0, false), (1, false), (2, false), (4, false), (8, true), (16, true), (20, true)];
        assert_eq!(rounds[4..], later.map(|(wait, is_reported)| (wait, true, is_reported)));
    }
}
