//! Random edits go on while the operator, its API server and the network between them fail, and a model that
//! shares no code with the operator checks every revision.
//!
//! A seed fixes the edits and the faults, not their timing, so a failure may take a few runs to come back:
//! `make soak SEED=<seed> FAULTS=1` runs one seed.

#[path = "../support/mod.rs"]
mod support;

mod accounts;
mod editor;
mod fleet;
mod heartbeat;
mod history;
mod model;
mod replicas;
mod run;
mod script;
mod soak;
mod tally;
mod webhook_calls;

use std::process::Command;

use script::Script;
use support::repository;

/// Each of these seeds once failed, in the way that its name rules out. Each takes minutes, so `make test` runs four.
macro_rules! seeds {
    ($($(#[$attribute:meta])* $seed:literal => $name:ident,)*) => {
        const SEEDS: &[u64] = &[$($seed),*];
        $(
            #[test]
            $(#[$attribute])*
            fn $name() {
                run::seed($seed, None);
            }
        )*
    };
}

seeds! {
    #[ignore = "run by `make faults`"]
    3 => a_users_entry_in_an_atomic_list_outlives_the_rules_that_shared_it,
    #[ignore = "run by `make faults`"]
    4 => a_shared_key_that_one_rule_repaired_outlives_that_rule,
    #[ignore = "run by `make faults`"]
    7 => a_rule_that_is_edited_while_it_is_being_deleted_still_goes,
    #[ignore = "run by `make faults`"]
    20 => a_key_waits_for_an_heir_that_is_listing_its_sources,
    22 => a_key_that_is_edited_while_two_rules_let_go_of_it_goes,
    #[ignore = "run by `make faults`"]
    24 => a_removal_that_meets_a_relist_is_finished,
    105 => a_key_that_is_edited_while_on_offer_reaches_its_heir,
    #[ignore = "run by `make faults`"]
    106 => writes_go_on_after_a_late_renewal_of_the_lease,
    672_795 => a_key_that_is_edited_as_its_rule_is_deleted_reaches_its_heir,
    #[ignore = "run by `make faults`"]
    103_803 => a_hold_outlasts_the_deletion_of_a_rule_that_shares_its_key,
    #[ignore = "run by `make faults`"]
    869_683 => a_key_that_only_a_record_claimed_goes_with_its_heir,
    869_694 => a_key_that_a_cluster_brings_back_may_be_repaired_before_it_goes,
}

#[test]
fn the_seeds_include_the_faults_that_only_some_have() {
    let scripts = format!("{:?}", SEEDS.iter().map(|seed| Script::new(*seed).rounds).collect::<Vec<_>>());
    let rights = ["Revoked(Namespaces)", "Revoked(Tenant)", "Revoked(Remote)"];
    let fleet = ["Joins", "Leaves", "Deselected", "Reselected", "Rotates"];
    let rare = ["KillLeader", "FreezeLeader", "RestoreEtcd", "SlowServer(1.6s)", "Silent", "\"Fail\""];
    for fault in rare.into_iter().chain(rights).chain(fleet) {
        assert!(scripts.contains(fault), "no seed has {fault}");
    }
}

#[test]
fn each_breakage_still_applies_to_the_source() {
    support::run(Command::new(repository("scripts/run_breakages.py")).arg("--check"), "").success();
}
