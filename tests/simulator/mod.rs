//! The operator, with its watches, Lease and reviews, on clusters in memory and in virtual time.
//!
//! It is a module of the binary's unit tests, since the crate has no public API. It plays the script of the fault test,
//! adds `weather` of its own, and has that test's model judge every revision. A seed repeats exactly.

mod differential;
mod editor;
mod faults;
#[allow(dead_code, reason = "the cluster tests use the rest")]
#[path = "../support/greedy.rs"]
mod greedy;
mod isolation;
mod journal;
#[allow(dead_code, reason = "the fault test uses the rest")]
#[path = "../faults/model/mod.rs"]
pub mod model;
mod network;
mod replicas;
mod run;
mod scale;
mod scenarios;
#[allow(dead_code, reason = "the fault test uses the rest")]
#[path = "../faults/script/mod.rs"]
pub mod script;
mod server;
#[path = "../faults/tally.rs"]
mod tally;
mod weather;
mod world;

/// The parts of `tests/support` that need no process.
#[allow(dead_code, reason = "the fault proxy uses the rest")]
#[path = "../support/proxy"]
pub mod support {
    pub mod mishap;
    pub mod traffic;

    pub use mishap::{Mishap, WatchMishap};
    pub use traffic::Traffic;

    pub fn yaml(document: impl std::fmt::Display) -> serde_json::Value {
        serde_yaml::from_str(&document.to_string()).unwrap()
    }
}

use std::{num::NonZero, thread, time::Instant};

use parking_lot::Mutex;
use tally::Tally;

/// Each of these seeds once failed, in the way that its name rules out.
macro_rules! seeds {
    ($($seed:literal => $name:ident,)*) => {$(
        #[test]
        fn $name() {
            run::seed($seed).unwrap_or_else(|failure| panic!("{failure}"));
        }
    )*};
}

seeds! {
    93 => a_write_without_a_precondition_undoes_none_whose_answer_was_lost,
    212 => an_approval_ends_though_a_target_was_wiped_in_a_cluster_that_leaves,
    215 => a_restart_keeps_the_cause_of_a_removal_that_waits_for_other_rules,
    225 => a_write_whose_answer_was_lost_hides_no_accident,
    304 => a_new_rule_takes_no_key_of_its_namesake_after_a_restart,
    586 => a_write_whose_answer_was_lost_leaves_no_key_behind_after_an_edit,
    1235 => a_key_that_admission_took_over_can_be_overridden,
    2_000_018 => a_target_that_is_seen_late_loses_no_key_to_a_new_source,
    2_000_187 => a_key_that_is_seen_late_is_not_lost_to_a_new_source,
    2_000_202 => a_target_stays_behind_while_its_cluster_cannot_be_read,
    2_000_365 => a_late_write_of_a_former_leader_is_not_undone,
    2_000_602 => an_offer_outlasts_a_reset_of_the_heirs_list,
    2_000_745 => an_offer_outlasts_a_stall_of_the_heirs_watch,
    2_001_110 => a_hold_ends_with_its_last_target_while_another_lacks_its_source,
    2_001_203 => a_target_that_is_first_seen_after_an_outage_loses_no_key_to_a_new_source,
    2_001_209 => a_new_rule_that_cannot_read_at_first_takes_no_key_of_its_namesake,
    2_001_213 => a_deletion_ends_though_keys_of_an_earlier_spec_were_wiped_and_taken,
    2_001_374 => a_source_that_is_created_again_in_the_first_second_of_a_rule_takes_no_key,
}

#[test]
fn a_seed_repeats_exactly() {
    let [first, second] = [(); 2].map(|()| run::seed(1).unwrap_or_else(|failure| panic!("{failure}")));
    assert!(first.tally.fault_count() > 100, "{}", first.tally);
    let [first, second] = [first, second].map(|outcome| outcome.journal.whole());
    assert_eq!(first.lines().zip(second.lines()).find(|(first, second)| first != second), None);
}

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text}")))
}

#[derive(Default)]
struct Progress {
    started: u64,
    failed: Vec<u64>,
    total: Tally,
}

/// Runs the seeds from `SEED` on, `JOBS` at a time, until `FAULTS` faults have struck or `FAILURES` seeds have failed.
#[test]
#[ignore = "run by `make simulate`"]
fn no_key_is_lost_in_a_long_simulation() {
    let first = setting("SEED").unwrap_or_else(|| fastrand::u64(..1_000_000_000));
    let wanted = setting("FAULTS").map_or(50_000, NonZero::<u64>::get);
    let most_failures = setting("FAILURES").map_or(1, NonZero::<usize>::get);
    let jobs = setting("JOBS").or(thread::available_parallelism().ok()).filter(|_| wanted > 1).map_or(1, NonZero::get);
    let (progress, began) = (Mutex::new(Progress::default()), Instant::now());
    let next_seed = || {
        let mut progress = progress.lock();
        let goes_on = progress.total.fault_count() < wanted && progress.failed.len() < most_failures;
        progress.started += u64::from(goes_on);
        goes_on.then(|| first + progress.started - 1)
    };
    let work = || {
        while let Some(seed) = next_seed() {
            match run::seed(seed) {
                Ok(outcome) => progress.lock().total.add(outcome.tally),
                Err(failure) => {
                    println!("{failure}");
                    progress.lock().failed.push(seed);
                }
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..jobs {
            scope.spawn(work);
        }
    });

    let Progress { started, failed, total } = progress.into_inner();
    let pace = u128::from(total.fault_count()) * 1000 / began.elapsed().as_millis().max(1) / jobs as u128;
    println!("{started} seeds from {first} on, {pace} faults a second for each of {jobs} jobs: {total}");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
