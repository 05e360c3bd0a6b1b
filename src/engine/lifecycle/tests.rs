//! A rule's life, against a server that stores what it is told, on a clock that the test moves.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::{Action, Lifecycle, Observed};
use crate::{
    api::{Counts, FINALIZER, PendingTotals, Reason, RuleObject},
    cluster::{Error, ReadyCondition},
    engine::progress::Progress,
    fleet::ClusterHealth,
    limits::LimitStatus,
    rule::Installation,
    view::{LiveRule, Phase},
};

/// How the rule's one target set is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Set {
    Loading,
    Blind,
    Unreachable,
    Passing,
    /// Counted, but its first writes take long.
    Overdue,
    InStep,
    Clean,
}

struct Run {
    live: LiveRule,
    lifecycle: Lifecycle,
    now: Instant,
    /// The server's copy, which the watch has yet to deliver.
    stored: Option<RuleObject>,
}

impl Run {
    fn new() -> Self {
        let spec = json!({"targets": [{"apiVersion": "v1", "kind": "Pod"}], "labels": {"set": {"a": "b"}}, "deletionPolicy": "Remove"});
        let json = json!({"metadata": {"name": "r", "generation": 1, "resourceVersion": "1"}, "spec": spec});
        let live = LiveRule::new(RuleObject::from_json(&json.to_string()).unwrap(), &Installation::default());
        Self { lifecycle: Lifecycle::new(&live, Instant::now()), live, now: Instant::now(), stored: None }
    }

    fn synced() -> Self {
        let mut run = Self::new();
        run.actions(&[Set::Loading, Set::Passing, Set::InStep]);
        run
    }

    fn progress(&self, set: Set) -> Progress {
        let unreachable = ReadyCondition { reason: Reason::ClusterUnreachable, message: String::new() };
        let (matched, synced) = (i64::from(set != Set::Clean), i64::from(set == Set::InStep));
        Progress {
            location: self.live.rule.targets[0].location.clone(),
            phase: match set {
                Set::Loading | Set::Blind => Phase::Loading,
                Set::Unreachable => Phase::Halted(unreachable),
                _ => Phase::Working(None),
            },
            is_retired: self.live.object.is_deleted(),
            history: Vec::new(),
            is_counted: matches!(set, Set::Overdue | Set::InStep | Set::Clean),
            has_passed: matches!(set, Set::Blind | Set::InStep | Set::Clean),
            is_empty: set == Set::Clean,
            needs_history: false,
            is_overdue: set == Set::Overdue,
            is_blind: set == Set::Blind,
            counts: Counts { matched, synced, pending: matched - synced, ..Counts::default() },
            without_source: 0,
            problems: Vec::new(),
            pending_changes: Vec::new(),
            pending_totals: PendingTotals::default(),
            slow_clusters: Vec::new(),
            has_old_writes: false,
            has_written: false,
            witnesses: None,
            remarks: Vec::new(),
        }
    }

    fn may_write(&self) -> bool {
        self.lifecycle.may_write(&self.live, &self.live.rule.targets[0].location, false)
    }

    /// Carries out the next action, if there is one, and names it.
    fn act(&mut self, set: Set, fails: bool) -> Option<String> {
        let sets = &[self.progress(set)];
        let observed = Observed {
            live: &self.live,
            clusters: ClusterHealth::default(),
            sets,
            limits: LimitStatus::default(),
            guard: super::Guard::new(crate::api::GuardReason::Off, ""),
            time: Timestamp::UNIX_EPOCH,
        };
        let (action, mut object) = (self.lifecycle.next_action(&observed, self.now).action?, self.live.object.clone());
        let name = match action {
            Action::AddFinalizer => {
                object.metadata.finalizers = Some(vec![FINALIZER.to_owned()]);
                "add".to_owned()
            }
            Action::RemoveFinalizer => {
                object.metadata.finalizers = None;
                "remove".to_owned()
            }
            Action::WriteStatus(report) => {
                object.status = report.status;
                format!("{} {}", report.verdict.reason, object.status.summary.as_ref().unwrap().synced)
            }
        };
        object.metadata.resource_version.as_mut().unwrap().push('1');
        self.lifecycle.answered(&if fails { Err(Error::Timeout) } else { Ok(true) }, 1.0, self.now);
        self.stored = if fails { self.stored.take() } else { Some(object) };
        Some(name)
    }

    fn deliver(&mut self) {
        if let Some(object) = self.stored.take() {
            self.live = self.live.revised(object, &Installation::default());
        }
    }

    /// One look every two seconds.
    fn actions(&mut self, sets: &[Set]) -> Vec<String> {
        let look = |set: &Set| {
            self.now += Duration::from_secs(2);
            let action = self.act(*set, false);
            self.deliver();
            action
        };
        sets.iter().filter_map(look).collect()
    }
}

#[test]
fn the_finalizer_and_the_inventory_are_stored_before_the_first_write() {
    let mut run = Run::new();
    let steps =
        [Set::Passing, Set::Passing, Set::InStep, Set::InStep].map(|set| (run.actions(&[set]), run.may_write()));
    let expected = [(&["add"][..], false), (&["Progressing 0/1"], true), (&["Synced 1/1"], true), (&[], true)];
    for (step, expected) in steps.iter().zip(expected) {
        assert!(step.0 == expected.0 && step.1 == expected.1, "{steps:?}");
    }
}

#[test]
fn after_a_restart_the_stored_status_stands_only_until_there_is_evidence_against_it() {
    let cases: [(&[Set], &[&str]); 4] = [
        (&[Set::Loading, Set::Passing, Set::InStep], &[]),
        (&[Set::Passing, Set::Overdue, Set::InStep], &["Synced 0/1", "Synced 1/1"]),
        (&[Set::Loading, Set::Blind], &["Progressing 0/1"]),
        (&[Set::Loading, Set::Unreachable], &["ClusterUnreachable 0/?"]),
    ];
    for (sets, expected) in cases {
        let mut run = Run::synced();
        run.lifecycle = Lifecycle::new(&run.live, run.now);
        assert_eq!(run.actions(sets), expected, "{sets:?}");
    }
}

#[test]
fn a_deleted_rule_goes_once_it_is_clean_or_need_not_be() {
    // Whether it skips its cleanup and how its set is doing; then whether it may write, and whether it goes
    let cases = [
        ((None, Set::Passing), (false, false)),
        ((Some(false), Set::Passing), (true, false)),
        ((Some(false), Set::Unreachable), (true, false)),
        ((Some(false), Set::Clean), (true, true)),
        ((Some(true), Set::Passing), (false, true)),
    ];
    for (case @ (skips_cleanup, set), expected) in cases {
        let mut run = Run::synced();
        run.live.object.metadata.deletion_timestamp = Some(String::new());
        if let Some(skips) = skips_cleanup {
            run.lifecycle.deletion_checked(skips);
        }
        assert_eq!((run.may_write(), run.actions(&[set]) == ["remove"]), expected, "{case:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
    #[test]
    fn synced_is_written_only_with_evidence_at_most_once_a_second_and_at_last(
        steps in prop::collection::vec((0..5_usize, 0..1500_u64, 0..6_u8), 0..60),
    ) {
        let (mut run, mut last_status) = (Run::synced(), None);
        for (set, millis, mishap) in steps {
            let set = [Set::Loading, Set::Blind, Set::Unreachable, Set::Passing, Set::InStep][set];
            run.now += Duration::from_millis(millis);
            if let Some(status) = run.act(set, mishap == 0) {
                prop_assert_eq!(status.starts_with("Synced"), set == Set::InStep);
                prop_assert!(last_status.replace(run.now).is_none_or(|last| run.now - last >= Duration::from_secs(1)));
            }
            match mishap {
                // The watch is late, or a restore has taken the write back.
                1 => {}
                2 => run.stored = None,
                _ => run.deliver(),
            }
            prop_assert!(run.may_write());
        }
        run.actions(&[Set::InStep; 8]);
        prop_assert_eq!(run.live.object.reported_reason(), Some("Synced"));
        prop_assert!(run.actions(&[Set::InStep]).is_empty());
    }
}
