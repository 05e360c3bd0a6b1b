//! `metasync plan`: reads rules from files, and prints their [`Forecast`].

use std::{path::PathBuf, process::ExitCode};

use super::{
    connection::dns_name,
    formats, plan_text,
    preview::ReadingFlags,
    rule_files::{Others, RuleFiles, no_rule_in},
    rule_name, terminal,
};
use crate::{
    api::RuleKind,
    preview::{changes::KeySummary, forecast::Forecast, offline, proposal::Proposal},
};

/// Show what a change to rules or objects would do in the cluster, without writing anything
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metasync plan -f rule.yaml
  metasync plan --offline -f rule.yaml -f objects.yaml -o yaml | diff expected.yaml -
  metasync plan --delete csync/cost-labels --summary
  kustomize build . | metasync plan -f - --prune --with-objects --fail-on removals,problems,selectors

A rule that the cluster already has is planned as an edit of it.
Exit status: 0 nothing to do, 1 changes or problems, 2 error.")]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Plan {
    /// A YAML or JSON file of rules, a folder to search for them, or - for standard input; may be repeated
    #[arg(short, long, required_unless_present = "delete", num_args = 1.., value_name = "PATH")]
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    filename: Vec<PathBuf>,
    /// Plan the files' rules against the files' objects, with no cluster
    #[arg(long, conflicts_with_all = ["prune", "delete"])]
    offline: bool,
    /// Count the cluster's rules that the files lack as deleted
    #[arg(long, requires = "filename")]
    prune: bool,
    /// With --prune, only the rules that this label selector selects
    #[arg(short = 'l', long, requires = "prune")]
    selector: Option<String>,
    /// Count this rule as deleted: csync/NAME or sync/NAME; may be repeated
    #[arg(long, value_name = "KIND/NAME")]
    delete: Vec<String>,
    /// Count the other objects in the files as applied over their live versions
    #[arg(long, requires = "filename")]
    with_objects: bool,
    /// Print a line for each rule, key and action, in place of one for each object
    #[arg(long)]
    summary: bool,
    /// Exit with status 1 only for these
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "changes,problems")]
    fail_on: Vec<Gate>,
    /// The namespace of a tenant's rule or an object that names none [default: that of the context]
    #[arg(short, long, value_parser = dns_name)]
    namespace: Option<String>,
    /// The format of the output; with --offline, yaml prints the objects as they would be
    #[arg(short, long, value_name = "FORMAT", default_value = "text", requires_if("yaml", "offline"))]
    output: Format,
    #[command(flatten)]
    flags: ReadingFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Gate {
    Changes,
    Removals,
    Problems,
    Selectors,
}

impl Gate {
    fn stops(self, forecast: &Forecast) -> bool {
        match self {
            Self::Changes => !forecast.summary.is_empty(),
            Self::Removals => forecast.summary.iter().any(KeySummary::is_removal),
            Self::Problems => !forecast.problems.is_empty() || !forecast.holds.is_empty(),
            Self::Selectors => forecast.selectors.iter().any(|selector| !selector.loses.is_empty()),
        }
    }
}

impl Plan {
    pub async fn execute(self) -> Result<ExitCode, String> {
        if self.offline {
            return self.execute_offline().await;
        }
        // A mistake in the files is reported first, since it needs no cluster.
        let config = self.flags.connection.config().await;
        let of_context = config.as_ref().map_or("default", |config| &config.default_namespace);
        let namespace = self.namespace.as_deref().unwrap_or(of_context).to_owned();
        let others = if self.with_objects { Others::Kept } else { Others::Ignored };
        let RuleFiles { rules, objects, has_others, errors } = RuleFiles::read(&self.filename, &namespace, others)?;
        if !errors.is_empty() {
            return Ok(terminal::conclude(false, errors));
        }
        if rules.is_empty() && objects.is_empty() && !self.prune && self.delete.is_empty() {
            let hint = if has_others { "; --with-objects plans other objects too" } else { "" };
            return Err(no_rule_in(&self.filename) + hint);
        }
        let mut deletions = Vec::new();
        for text in &self.delete {
            let (kind, name) = rule_name::parse(text)?;
            deletions.push(((kind == RuleKind::Tenant).then(|| namespace.clone()), name.to_owned()));
        }
        let prune = self.prune.then(|| self.selector.clone().unwrap_or_default());
        let objects = objects.into_iter().map(|manifest| manifest.json).collect();
        let proposal = Proposal { rules, deletions, prune, objects, namespace };
        let forecast = self.flags.ask(config?, async |preview| preview.forecast(proposal).await).await?;
        self.conclude(forecast)
    }

    /// It reads no kubeconfig, so that every machine gets the same result.
    async fn execute_offline(&self) -> Result<ExitCode, String> {
        let namespace = self.namespace.as_deref().unwrap_or("default");
        let RuleFiles { rules, objects, errors, .. } = RuleFiles::read(&self.filename, namespace, Others::Offline)?;
        if !errors.is_empty() {
            return Ok(terminal::conclude(false, errors));
        }
        if rules.is_empty() {
            return Err(no_rule_in(&self.filename));
        }
        let result = Box::pin(offline::forecast(&self.flags.installation(), rules, &objects, namespace)).await?;
        terminal::warn(&result.warnings);
        if self.output == Format::Yaml && result.forecast.errors.is_empty() {
            formats::print_yaml(&result.objects)?;
            for problem in &result.forecast.problems {
                terminal::note(format_args!("{problem} (rule {})", problem.rule));
            }
        }
        self.conclude(result.forecast)
    }

    fn conclude(&self, forecast: Forecast) -> Result<ExitCode, String> {
        if forecast.has_planned || forecast.errors.is_empty() {
            match self.output {
                Format::Text => plan_text::render(&forecast, self.summary).print()?,
                Format::Json => formats::print_json(&forecast)?,
                Format::Yaml => {}
            }
        }
        Ok(terminal::conclude(self.fail_on.iter().any(|gate| gate.stops(&forecast)), forecast.errors))
    }
}
