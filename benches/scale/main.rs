//! Measures the release binary on a real control plane, beside a client that only sends the same writes ("the
//! limit") and `kubectl label`. `docs/benchmark.md` gives the method. Linux only: it reads `/proc`.

#![allow(clippy::cast_precision_loss, reason = "counts here stay far below 2^52")]

#[path = "../../tests/support/mod.rs"]
mod support;

mod admission;
mod cluster;
mod expressions;
mod extremes;
mod fleet;
mod greedy;
mod growth;
mod installation;
mod latency;
mod limit;
mod meter;
mod options;
mod population;
mod removal_limit;
mod results;
mod reviews;
mod sync;
mod tenants;
mod wire;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitCode};
use std::time::Instant;

use clap::Parser;
use options::{Options, Row};
use results::Results;
use support::repository;

/// Rows that share a population, and what measures them.
type Case = (&'static [Row], fn(&Options, &Results));

const CASES: [Case; 19] = [
    (&installation::ROWS, installation::measure),
    (&[Row::KeyGrowth], growth::keys),
    (&[Row::RuleGrowth], growth::rules),
    (&[Row::Tenants], tenants::measure),
    (&[Row::GreedyTenants], greedy::beside_an_administrator),
    (&[Row::GreedySearch], greedy::search),
    (&[Row::MergedSources], expressions::merged_sources),
    (&[Row::Fleet], fleet::measure),
    (&[Row::Expressions], expressions::cpu_per_target),
    (&[Row::NodeStatus], expressions::node_status),
    (&[Row::DefaultLimit], removal_limit::cpu),
    (&[Row::BusySources], removal_limit::delay),
    (&sync::ROWS, sync::measure),
    (&[Row::LargeObjects], extremes::large_objects),
    (&[Row::ManyRules], extremes::many_rules),
    (&[Row::Churn], extremes::churn),
    (&[Row::Admission], admission::creates),
    (&[Row::Reviews], reviews::cpu),
    (&[Row::AdmissionUnderLoad], admission::beside_a_bulk_sync),
];

fn main() -> ExitCode {
    let options = Options::parse();
    let results = Results::create(&options);
    let mut failed = Vec::<Row>::new();
    for (rows, measure) in CASES.into_iter().filter(|(rows, _)| options.wants_any(rows)) {
        let (rows, start) = (rows.iter().filter(|&&row| options.wants(row)).collect::<Vec<_>>(), Instant::now());
        // One failure should not cost the rest of a long run.
        let measure_all = || options.builds().iter().for_each(|build| measure(build, &results.of(build)));
        let outcome = catch_unwind(AssertUnwindSafe(measure_all));
        eprintln!("{rows:?} took {:.0?}", start.elapsed());
        if outcome.is_err() {
            failed.extend(rows);
        }
    }
    let report = Command::new(repository("benches/report.py")).arg("--all").arg(&options.output).status();
    assert!(report.expect("run benches/report.py").success(), "the report failed");
    if failed.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("these rows failed, and their samples are incomplete: {failed:?}");
    ExitCode::FAILURE
}
