//! What `plan`, `status`, `explain` and `approve` have in common.

use kube::Config;
use serde::Serialize;

use super::{
    connection::{Connection, dns_name, plugins_in},
    formats,
    terminal::{self, Page, counted},
};
use crate::{
    cluster::Plugins,
    preview::{Preview, Reading},
    rule::{Installation, SystemKeys},
};

#[derive(clap::Args)]
pub struct PreviewFlags {
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    pub reading: ReadingFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl PreviewFlags {
    pub fn print(&self, answer: &impl Serialize, as_text: impl FnOnce() -> Page) -> Result<(), String> {
        match self.output {
            Format::Text => as_text().print(),
            Format::Json => formats::print_json(answer),
        }
    }
}

/// How to read what the operator reads.
#[derive(clap::Args)]
pub struct ReadingFlags {
    #[command(flatten)]
    pub connection: Connection,
    /// Where the operator runs, and so where its Lease is, and a kubeconfig Secret for which a rule names no namespace
    #[arg(long, value_name = "NAMESPACE", default_value = "metasync-system", value_parser = dns_name)]
    operator_namespace: String,
    /// A list of the login plugins that a cluster's Secret may run [default: none]
    #[arg(long, value_name = "FILE", value_parser = plugins_in)]
    credential_plugins: Option<Plugins>,
    /// A --system-domain that the operator runs with; may be repeated
    #[arg(long, value_name = "DOMAIN", value_parser = dns_name, value_delimiter = ',')]
    system_domain: Vec<String>,
}

impl ReadingFlags {
    pub fn installation(&self) -> Installation {
        let system_keys = SystemKeys::new(&self.system_domain);
        Installation { namespace: self.operator_namespace.clone(), system_keys, ..Installation::default() }
    }

    pub async fn ask<T>(
        &self,
        config: Config,
        question: impl AsyncFnOnce(&mut Preview) -> Result<T, String>,
    ) -> Result<T, String> {
        let plugins = self.credential_plugins.clone().unwrap_or_default();
        let mut preview = Preview::new(config, plugins, self.installation())?;
        let progress = preview.progress();
        let answer = terminal::with_progress(|| describe(&progress.lock()), Box::pin(question(&mut preview))).await?;
        terminal::warn(&preview.warnings);
        Ok(answer)
    }
}

fn describe(Reading { objects, other_clusters }: &Reading) -> String {
    let objects = counted(*objects, "object");
    let done = other_clusters.values().filter(|under_way| **under_way == 0).count();
    match other_clusters.len() {
        0 => format!("Reading the cluster: {objects}"),
        all => format!("Reading clusters: {done} of {all} done, {objects}"),
    }
}
