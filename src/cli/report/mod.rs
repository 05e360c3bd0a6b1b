//! `metasync report`: prints which keys objects have, or which of them lack some.

mod coverage;
mod keys;

use std::{cell::Cell, process::ExitCode};

use serde::Serialize;

use super::{
    connection::{Connection, dns_name},
    formats,
    terminal::{self, counted},
};
use crate::{
    cluster::Api,
    report::{Item, Listing, coverage::CoverageCounter, keys::KeyCounter},
    rule::syntax,
};

/// Survey the labels of a cluster's objects, or find those that lack some; it needs no rule and no operator
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metasync report deploy,sts,ds
  metasync report deploy,sts --require team,cost-centre
  metasync report pods --require cost-centre --by team -o csv > coverage.csv

Exit status: 0 clean, 1 an object lacks a required key, 2 error.")]
pub struct Report {
    /// The kinds, as kubectl takes them, with commas between them
    #[arg(required = true, value_delimiter = ',')]
    kinds: Vec<String>,
    /// Only this namespace [default: all]
    #[arg(short, long, value_parser = dns_name)]
    namespace: Option<String>,
    /// All namespaces, as without --namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Look at annotations in place of labels
    #[arg(long)]
    annotations: bool,
    /// Show how many objects have all of these keys, and list the others
    #[arg(long, value_name = "KEYS", value_delimiter = ',', value_parser = key)]
    require: Vec<String>,
    /// Count for each value of this key, in place of each namespace
    #[arg(long, value_name = "KEY", requires = "require", value_parser = key)]
    by: Option<String>,
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

#[derive(Serialize)]
struct WithErrors<'a, T> {
    #[serde(flatten)]
    report: T,
    errors: &'a [String],
}

fn key(text: &str) -> Result<String, &'static str> {
    syntax::annotation_key(text.trim()).map(|()| text.trim().to_owned())
}

impl Report {
    pub async fn execute(self) -> Result<ExitCode, String> {
        let api =
            Api::new(self.connection.config().await?).map_err(|why| format!("cannot use the kubeconfig: {why}"))?;
        let (mut keys, mut coverage) = (KeyCounter::default(), CoverageCounter::new(&self.require, self.by.as_deref()));
        let (namespace, progress) = (self.namespace.as_deref(), Cell::new(0));
        let listing = Listing { api: &api, kinds: &self.kinds, namespace, of_annotations: self.annotations, progress };
        let count = |item: &Item| if self.require.is_empty() { keys.add(item) } else { coverage.add(item) };
        let progress = || format!("Reading the cluster: {}", counted(listing.progress.get(), "object"));
        let errors = match terminal::with_progress(progress, Box::pin(listing.for_each(count))).await {
            Ok(errors) => errors,
            Err(errors) => return Ok(terminal::conclude(false, errors)),
        };

        if self.require.is_empty() {
            let report = keys.finish();
            match self.output {
                Format::Text => keys::render(&report, errors.is_empty()).print()?,
                Format::Json => formats::print_json(&WithErrors { report, errors: &errors })?,
                Format::Csv => formats::print_csv(keys::rows(&report))?,
            }
            return Ok(terminal::conclude(false, errors));
        }
        let (report, heading) = (&coverage.finish(), self.by.as_deref().unwrap_or("namespace"));
        match self.output {
            Format::Text => coverage::render(report, heading, errors.is_empty()).print()?,
            Format::Json => formats::print_json(&WithErrors { report, errors: &errors })?,
            Format::Csv => formats::print_csv(coverage::rows(report, heading))?,
        }
        Ok(terminal::conclude(!report.missing.is_empty(), errors))
    }
}
