//! The command line.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

use crate::population::Shape;
use crate::support::Operator;

const USUAL_ROWS: &str = "pod-sync,pod-latency,pod-heap,pod-status,pod-admission,pod-growth,key-growth,rule-growth,\
                          tenants,greedy-tenants,merged-sources,fleet,expressions,node-status,memory,\
                          admission,reviews,admission-under-load";

#[derive(Clone, Parser)]
#[command(name = "make bench")]
pub struct Options {
    /// What to measure
    #[arg(long, value_delimiter = ',', default_value = USUAL_ROWS)]
    rows: Vec<Row>,
    /// Numbers of small targets, for the rows from first-sync to memory, and for admission-under-load
    #[arg(long, value_delimiter = ',', default_value = "1000")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(100..=1_000_000))]
    pub sizes: Vec<usize>,
    #[arg(long, value_delimiter = ',', default_value = "one-source,source-each")]
    pub shapes: Vec<Shape>,
    /// Divide every other population by this, to try a row out; the report then judges no goal
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=100))]
    pub shrink: usize,
    /// How often to time each client; the slowest measures are taken three times at most, or once
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    pub trials: u32,
    /// How many writes the limit has under way
    #[arg(long, value_name = "N", default_value = "128")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub limit_concurrency: usize,
    /// Give the limit the best of six concurrencies, which takes minutes to find
    #[arg(long, conflicts_with = "limit_concurrency")]
    pub calibrate: bool,
    /// Where to write the samples, as JSON lines
    #[arg(long, default_value = "target/bench.jsonl")]
    pub output: PathBuf,
    /// Another build of metasync to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_metasync"))]
    pub binary: PathBuf,
    /// A build to measure first, for the ratios of `report.py --all`; it runs without the guard, as 0.1 does by default
    #[arg(long, value_name = "BINARY")]
    earlier: Option<PathBuf>,
    #[arg(skip)]
    pub is_earlier: bool,
    /// Wait for Enter before timing these rows, to attach a profiler or to stop other work
    #[arg(long, value_delimiter = ',', value_name = "ROWS", hide_possible_values = true)]
    pause: Vec<Row>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Row {
    /// The installation: the first sync of 10,000 Pods under three of its 20 rules, beside the limit
    PodSync,
    /// A new Pod, and the edit of one source, during that sync
    PodLatency,
    /// That sync without the limit: its writes, conflicts and CPU, and the heap for each Pod
    PodHeap,
    /// CPU for a Pod's status update that concerns no rule
    PodStatus,
    /// Writes to Pods that are born through admission
    PodAdmission,
    /// CPU and heap for 10,000 Pods, against 1,000
    PodGrowth,
    /// CPU and heap for 100 keys on each target, against 10
    KeyGrowth,
    /// CPU and heap for 500 rules, against 50
    RuleGrowth,
    /// Memory and open files for 300 tenants with four kinds each
    Tenants,
    /// An administrator's 100 writes and a review beside 20 tenants that take all they can, against none
    GreedyTenants,
    /// Peak memory under random rules of tenants, at the documented maxima
    GreedySearch,
    /// CPU for a new source with 1,000 merged sources and targets, against 100
    MergedSources,
    /// Start-up, memory and open files for 200 clusters, against 20; an edit while 20 of them hang
    Fleet,
    /// CPU for each target with three expressions, against none
    Expressions,
    /// Plans and CPU for a status update of one of 1,000 Nodes under `by: All`
    NodeStatus,
    /// CPU of a rule with no options, against one with `limits.removals: unlimited`
    DefaultLimit,
    /// How long a change takes under a limit while the sources keep changing, against none
    BusySources,
    /// Small targets: from a new rule to its last write, with another rule present, beside the limit
    FirstSync,
    /// Adds `kubectl label` to the first sync and the latency
    Kubectl,
    /// From the edit of a source to the revision of its target
    Latency,
    /// The same while another rule syncs
    LatencyUnderLoad,
    /// Writes after an edit and after a restart; writes and CPU at rest
    Rest,
    /// Peak memory, through a first sync, a relist and a restart
    Memory,
    /// Peak memory with 1,500 targets of 60 KB, alone and after small ones
    LargeObjects,
    /// Watches, and CPU per event, with 1,000 rules
    ManyRules,
    /// Memory after 50,000 targets were created, synced and deleted, twice
    Churn,
    /// A create with 1 rule and with 100, beside a webhook that returns a fixed patch
    Admission,
    /// CPU for a review, with 1, 10 and 100 rules that all select the object
    Reviews,
    /// The time of a review while another rule syncs, and a standby's memory
    AdmissionUnderLoad,
}

impl Options {
    /// Those for each build that is to be measured.
    pub fn builds(&self) -> Vec<Self> {
        let earlier =
            self.earlier.iter().map(|binary| Self { binary: binary.clone(), is_earlier: true, ..self.clone() });
        earlier.chain([self.clone()]).collect()
    }

    pub fn wants(&self, row: Row) -> bool {
        self.rows.contains(&row)
    }

    pub fn wants_any(&self, rows: &[Row]) -> bool {
        rows.iter().any(|&row| self.wants(row))
    }

    pub fn few_trials(&self) -> u32 {
        self.trials.min(3)
    }

    pub fn shrunk(&self, count: usize) -> usize {
        count.div_ceil(self.shrink)
    }

    /// Pauses if asked to for any of these rows, which share what is timed next.
    pub fn pause_before(&self, rows: &[Row], operator: &Operator) {
        if let Some(row) = rows.iter().find(|row| self.pause.contains(row)) {
            eprintln!("paused before {row:?}; the operator is process {}; press Enter", operator.pid());
            std::io::stdin().read_line(&mut String::new()).expect("read the input");
        }
    }
}
