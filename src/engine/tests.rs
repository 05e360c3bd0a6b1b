//! The state machines of a target set, against a server that is a few numbers, on a clock that the test moves.

use std::time::{Duration, Instant};

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::{
    outcome::{Class, Details, Outcome},
    target::{PlanSummary, Sent, Target},
    targets::TargetStates,
};
use crate::{
    api::Reason,
    cluster::{RetryClass, WriteError},
    object::{ObjectKey, Str},
    plan::{Group, Groups, KeyStates, Request, Write},
    scheduler::{Cause, Circumstances, Revision},
};

/// One value that the rule wants and one that the target has. 0 is none, because the source is gone.
#[derive(Clone, Copy, Default)]
struct Object {
    wanted: u64,
    stored: u64,
    revision: u64,
    confirmed_at: Option<Instant>,
}

impl PlanSummary for Object {
    fn fingerprint(&self) -> u64 {
        self.wanted
    }

    fn revision(&self) -> Revision {
        Revision(self.revision)
    }

    fn metadata(&self) -> u64 {
        self.stored
    }

    fn wake_at(&self) -> Option<Instant> {
        None
    }

    fn next_write(&self, groups: &Groups) -> Option<Write> {
        let write = Write {
            request: Request::Apply(json!(self.wanted)),
            groups: vec![0],
            has_losses: self.wanted == 0,
            may_skip_precondition: true,
        };
        (self.wanted != self.stored && groups.blocked.is_empty()).then_some(write)
    }

    fn changing_path(&self, _: Group) -> Option<Str> {
        None
    }

    fn awaits_answer(&self) -> bool {
        false
    }

    fn misses_source_unconfirmed(&self, time: Instant) -> bool {
        self.confirmed_at < Some(time)
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Want(u64),
    Wipe,
    Confirm,
    /// Sends the write, if there is one.
    Turn,
    Succeed,
    Fail(RetryClass),
    Wait(u64),
}

struct Run {
    states: TargetStates,
    key: ObjectKey,
    object: Object,
    now: Instant,
    turns: usize,
    under_way: Option<(Sent, u64)>,
    /// Whether each write went without its precondition.
    writes: Vec<bool>,
}

impl Run {
    fn synced() -> Self {
        let (key, object) = (ObjectKey::new(None, "a"), Object { wanted: 1, stored: 1, ..Object::default() });
        let (states, now) = (TargetStates::default(), Instant::now());
        let mut run = Self { states, key, object, now, turns: 0, under_way: None, writes: Vec::new() };
        run.step(Step::Want(1));
        run
    }

    fn plan(&mut self) -> Option<Write> {
        self.states.update_with_outcome(&self.key, |target| {
            let next = target.planned(&self.object, KeyStates::default(), self.now);
            let outcome = next.outcome.map(|(problems, is_behind)| Outcome {
                class: match (problems.is_empty(), is_behind) {
                    (false, _) => Class::Failed,
                    (_, true) => Class::Pending,
                    (_, false) => Class::Synced,
                },
                details: (!problems.is_empty()).then(|| Box::new(Details { problems, ..Details::default() })),
                ..Outcome::default()
            });
            (outcome, next.write)
        })
    }

    fn answer(&mut self, failure: Option<RetryClass>) {
        let Some((sent, value)) = self.under_way.take() else { return };
        self.object.stored = if failure.is_none() { value } else { self.object.stored };
        self.object.revision += u64::from(matches!(failure, None | Some(RetryClass::Stale)));
        let error = failure.map(|class| WriteError::new(class, ""));
        let result = error.as_ref().map_or(Ok(()), |error| Err((error, Circumstances::default())));
        self.states.update(&self.key, |target| target.answered(&sent, result, self.now));
    }

    fn step(&mut self, step: Step) {
        self.now += Duration::from_millis(1);
        let (key, now) = (self.key.clone(), self.now);
        match step {
            Step::Want(value) => {
                self.object.wanted = value;
                self.states.touch(&key, Some(Cause::Source(0)), now);
            }
            Step::Wipe => {
                (self.object.stored, self.object.revision) = (9, self.object.revision + 1);
                self.states.touch(&key, Some(Cause::Target(0)), now);
            }
            Step::Confirm => {
                self.object.confirmed_at = Some(now);
                self.states.sources_confirmed(now);
            }
            Step::Turn if self.turns > 0 => {
                self.turns -= 1;
                if self.states.update(&key, Target::take_turn)
                    && let Some(write) = self.plan()
                {
                    let revision = self.object.revision();
                    let sent = self.states.update(&key, |target| target.start(&write, revision, 1.25, now));
                    self.writes.push(sent.is_unconditional);
                    assert!(self.under_way.replace((sent, self.object.wanted)).is_none(), "two writes at once");
                }
            }
            Step::Turn => {}
            Step::Succeed => self.answer(None),
            Step::Fail(class) => self.answer(Some(class)),
            Step::Wait(seconds) => self.now += Duration::from_secs(seconds),
        }
        if self.states.wake_at().is_some_and(|time| time <= self.now) {
            self.states.fire_timers(self.now);
        }
        while self.states.next_unplanned().is_some() {
            if self.plan().is_some() {
                self.turns += usize::from(self.states.update(&key, Target::ask));
            }
        }
    }

    fn problem(&self) -> Option<Reason> {
        self.states.tally.with_problem.first().map(|(reason, _)| *reason)
    }
}

#[test]
fn each_answer_leads_to_its_own_next_step() {
    use Step::{Confirm, Fail, Succeed, Turn, Wait, Want, Wipe};
    let [stale, transient, refused] = [RetryClass::Stale, RetryClass::Transient, RetryClass::Refused].map(Fail);
    let (paused, failed) = (Fail(RetryClass::NotBefore(Instant::now())), Some(Reason::WriteFailed));
    // The steps; then the writes, whether the target is still behind, and its problem
    let cases: [(&[Step], &[bool], bool, _); 13] = [
        (&[Want(2), Turn, Succeed, Turn], &[false], false, None),
        (&[Want(2), Want(1), Turn], &[], false, None),
        (&[Want(2), Turn, Want(3), Turn, Succeed, Turn, Succeed], &[false; 2], false, None),
        (&[Want(2), Turn, paused, Turn], &[false; 2], true, None),
        (&[Want(2), Turn, transient, Turn], &[false], true, None),
        (&[Want(2), Turn, Wait(35), transient], &[false], false, failed),
        (&[Want(2), Turn, refused, Turn], &[false], false, failed),
        (&[Want(2), Turn, refused, Wait(2), Turn, Succeed], &[false; 2], false, None),
        (&[Want(2), Turn, stale, Turn, stale, Turn, Succeed], &[false, false, true], false, None),
        (&[Want(2), Turn, refused, Wait(2), Turn, stale, Turn], &[false; 2], false, failed),
        (&[Confirm, Want(0), Turn, Wait(60), Turn], &[], true, None),
        (&[Want(0), Confirm, Turn, Succeed], &[false], false, None),
        (&[Wipe, Turn, Succeed].repeat(11), &[false; 10], false, Some(Reason::Contended)),
    ];
    for (steps, writes, is_behind, problem) in cases {
        let mut run = Run::synced();
        for step in steps {
            run.step(*step);
        }
        assert_eq!(
            (&run.writes[..], run.states.backlog.all == 1, run.problem()),
            (writes, is_behind, problem),
            "{steps:?}"
        );
    }
}

fn any_step() -> impl Strategy<Value = Step> {
    let classes = [RetryClass::Stale, RetryClass::Transient, RetryClass::Refused];
    prop_oneof![
        1 => (0..3_u64).prop_map(Step::Want),
        1 => Just(Step::Wipe),
        1 => Just(Step::Confirm),
        4 => Just(Step::Turn),
        2 => Just(Step::Succeed),
        2 => prop::sample::select(classes.to_vec()).prop_map(Step::Fail),
        1 => (0..10_u64).prop_map(Step::Wait),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
    #[test]
    fn a_wrong_target_is_always_behind_or_reported_and_is_right_within_30_s_of_the_last_fault(
        steps in prop::collection::vec(any_step(), 0..120),
    ) {
        let mut run = Run::synced();
        for step in steps {
            run.step(step);
            let is_accounted_for = run.states.backlog.all == 1 || run.problem().is_some();
            prop_assert!(run.object.wanted == run.object.stored || is_accounted_for);
        }
        for _ in 0..29 {
            for step in [Step::Succeed, Step::Confirm, Step::Turn, Step::Turn, Step::Turn, Step::Succeed, Step::Wait(1)] {
                run.step(step);
            }
        }
        prop_assert_eq!(run.object.stored, run.object.wanted);
        prop_assert_eq!((run.problem(), run.states.tally.counts.synced, run.states.backlog.all), (None, 1, 0));
        run.step(Step::Wait(10));
        prop_assert_eq!(run.states.wake_at(), None);
    }
}
