//! The promises of a hold, under random causes, with a crash after any step and any of the sets unknown.

use std::collections::BTreeSet;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Run, Step, Subject, TARGETS};
use crate::limits::{Coverage, Minute};

/// A step, and how far the operator gets before the next.
#[derive(Clone, Debug)]
struct Turn {
    step: Step,
    /// 0: it does not run. 1: it works. 2: its status is stored too. 3: it works again. 4: and stores again.
    progress: u8,
    writes: usize,
    /// It crashes afterwards, and comes back with these sets unknown.
    crash: Option<[bool; 3]>,
}

/// Knows what was shown and approved, and judges each write by that alone.
struct Judge {
    /// In targets.
    limits: [usize; 2],
    is_default: bool,
    /// The losses of the stored hold.
    held: BTreeSet<Subject>,
    /// Since it was stored: some of its cause has been undone, and these of its targets have not been seen.
    is_undone: bool,
    unseen: BTreeSet<u8>,
    approved: BTreeSet<Subject>,
    /// Those of them that are to be finished whatever happens.
    owed: BTreeSet<Subject>,
    unapproved: Vec<(Minute, Subject)>,
}

impl Judge {
    fn stored(&mut self, run: &Run) {
        let coverage = run.waiting_hold().map(Coverage::of).unwrap_or_default();
        let is_held = |subject: &Subject| coverage.may_have(&format!("target-{}", subject.0), &run.loss(*subject));
        let known = |subject: &&Subject| run.is_visible(subject.0) || self.held.contains(subject);
        let subjects = run.subjects();
        self.held =
            subjects.iter().filter(known).copied().filter(is_held).filter(|it| !self.approved.contains(it)).collect();
        // What was undone out of sight still counts as held, and will end the hold once it is seen.
        self.is_undone &= run.hidden != [false; 3] || !run.unpaired.is_empty();
        self.unseen = self.held.iter().map(|(target, ..)| *target).collect();
    }

    fn before(&mut self, run: &Run, step: &Step) {
        match step {
            Step::Undo(_) | Step::Change(..) | Step::DropAndChange(..) => self.is_undone = true,
            Step::Approve => {
                let Some(hold) = run.waiting_hold().filter(|hold| hold.generation == run.generation) else { return };
                // Targets may have joined under the same id since it was stored, but no key and no value.
                let coverage = Coverage::of(hold);
                let shown = |subject: &Subject| coverage.has_key_and_value(&run.loss(*subject));
                self.approved.extend(run.subjects().into_iter().filter(shown));
                let is_current = run.process.as_ref().is_none_or(|it| it.ledger.status().hold.as_ref() == Some(hold));
                self.owed.extend(self.held.iter().filter(|_| is_current));
                self.is_undone = true;
            }
            // An approval that no stored status has taken in is for an earlier generation.
            Step::Edit(_) if run.waiting_hold().is_some_and(|hold| run.approval.as_ref() == Some(&hold.id)) => {
                self.owed.clear();
            }
            _ => {}
        }
    }

    fn work(&mut self, run: &mut Run, writes: usize) -> Result<(), TestCaseError> {
        self.unseen.retain(|target| !run.is_visible(*target));
        for subject @ (_, key, value) in run.work(writes) {
            if self.approved.contains(&subject) {
                continue;
            }
            prop_assert!(!self.held.contains(&subject) || self.is_undone, "{subject:?} was on hold");
            prop_assert!(!(self.is_default && matches!(key, "edited" | "recreated")), "{subject:?} was an accident");
            self.unapproved.push((run.minute, subject));
            let recent =
                self.unapproved.iter().filter(|(at, it)| at.counts_at(run.minute) && it.2.is_some() == value.is_some());
            let targets: BTreeSet<_> = recent.map(|(_, (target, ..))| target).collect();
            prop_assert!(targets.len() <= self.limits[usize::from(value.is_some())], "{subject:?} passed the limit");
        }
        let subjects = run.subjects();
        self.owed.retain(|subject| subjects.contains(subject));
        Ok(())
    }
}

fn play(limits: &(Value, [usize; 2]), turns: &[Turn]) -> Result<(), TestCaseError> {
    let mut run = Run::new(&limits.0);
    let (held, unseen, approved, owed, unapproved) = Default::default();
    let is_default = limits.0["removals"].is_null();
    let mut judge = Judge { limits: limits.1, is_default, held, is_undone: false, unseen, approved, owed, unapproved };
    for Turn { step, progress, writes, crash } in turns {
        let was_running = run.process.is_some();
        judge.before(&run, step);
        run.happen(step);
        if matches!(step, Step::Suspend) && was_running {
            judge.stored(&run);
        }
        let subjects = run.subjects();
        // A target that loses its source keeps its keys, whatever was approved.
        judge.owed.retain(|subject| subjects.contains(subject) && !run.unpaired.contains(&subject.0));
        for stage in 1..=*progress {
            if stage % 2 == 1 {
                judge.work(&mut run, *writes)?;
                continue;
            }
            let was_waiting = run.waiting_hold().is_some_and(|hold| run.approval.as_ref() != Some(&hold.id));
            let has_unseen = !judge.unseen.is_empty()
                && run
                    .process
                    .as_ref()
                    .is_some_and(|it| judge.unseen.iter().any(|target| !it.known.contains_key(target)));
            run.store();
            prop_assert!(!(was_waiting && has_unseen) || run.waiting_hold().is_some(), "a hold ended in the dark");
            judge.stored(&run);
        }
        if let Some(hidden) = crash {
            run.happen(&Step::Crash);
            run.happen(&Step::Hide(*hidden));
        }
    }
    run.happen(&Step::Hide([false; 3]));
    run.happen(&Step::Unpair(0..0));
    for _ in 0..3 {
        judge.work(&mut run, usize::MAX)?;
        run.store();
        judge.stored(&run);
    }
    judge.owed.retain(|subject| run.loss(*subject).is_due);
    prop_assert!(judge.owed.is_empty(), "{:?} were approved, and are not done", judge.owed);
    Ok(())
}

fn any_limits() -> impl Strategy<Value = (Value, [usize; 2])> {
    let all = usize::from(TARGETS);
    prop::sample::select(vec![
        (Value::Null, [15, all]),
        (json!({"changes": 6}), [15, 6]),
        (json!({"removals": 0, "changes": 0}), [0, 0]),
        (json!({"removals": 7}), [7, all]),
        (json!({"removals": "20%", "changes": 9}), [12, 9]),
    ])
}

fn any_targets() -> impl Strategy<Value = std::ops::Range<u8>> {
    (0..TARGETS, prop_oneof![1..6_u8, 6..30_u8]).prop_map(|(first, count)| first..TARGETS.min(first + count))
}

fn any_cause() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (any_targets(), prop::sample::select(&["a", "b"][..])).prop_map(|(targets, key)| Step::Drop(targets, key)),
        2 => (any_targets(), prop::sample::select(&["b", "c"][..])).prop_map(|(targets, to)| Step::Change(targets, to)),
        1 => (any_targets(), any_targets()).prop_map(|(dropped, changed)| Step::DropAndChange(dropped, changed)),
        1 => any_targets().prop_map(Step::Edit),
        1 => (any_targets(), any::<bool>()).prop_map(|(targets, has_key)| Step::Recreate(targets, has_key)),
    ]
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => any_cause(),
        1 => any_targets().prop_map(Step::DropLater),
        1 => any_targets().prop_map(Step::Undo),
        1 => Just(Step::Undo(0..TARGETS)),
        1 => Just(Step::Suspend),
        1 => prop_oneof![any_targets(), Just(0..0)].prop_map(Step::Unpair),
        3 => Just(Step::Approve),
        2 => (0..8_i64).prop_map(Step::Wait),
        2 => any::<[bool; 3]>().prop_map(Step::Hide),
    ]
}

/// `crashes` is how likely one is after each step.
fn any_turns(crashes: f64) -> impl Strategy<Value = Vec<Turn>> {
    let hidden = prop::array::uniform3(prop::bool::weighted(0.25));
    let progress = prop_oneof![1 => 0..4_u8, 1 => Just(4)];
    let turn = (any_step(), progress, 0..30_usize, prop::bool::weighted(crashes), hidden);
    let turn = turn.prop_map(|(step, progress, writes, crashes, hidden)| Turn {
        step,
        progress,
        writes,
        crash: crashes.then_some(hidden),
    });
    prop::collection::vec(turn, 0..25)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
    #[test]
    fn they_hold_with_a_crash_after_every_step(limits in any_limits(), turns in any_turns(1.0)) {
        play(&limits, &turns)?;
    }

    #[test]
    fn they_hold_with_a_crash_now_and_then(limits in any_limits(), turns in any_turns(0.2)) {
        play(&limits, &turns)?;
    }

    #[test]
    fn a_forecast_from_the_status_is_what_the_operator_then_does(
        (limits, _) in any_limits(),
        causes in prop::collection::vec((any_cause(), 0..7_i64), 1..8),
        unpaired in prop_oneof![Just(0..0), any_targets()],
    ) {
        let mut run = Run::new(&limits);
        run.happen(&Step::Unpair(unpaired));
        for (cause, minutes) in causes {
            run.happen(&Step::Wait(minutes));
            run.happen(&cause);
            let forecast = run.forecast();
            run.come_to_rest(usize::MAX);
            prop_assert_eq!(forecast, run.held());
            run.happen(&Step::Approve);
            run.come_to_rest(usize::MAX);
        }
    }
}
