//! `metasync plan`: reads rules from files, and prints their [`Forecast`].

use std::{collections::HashMap, path::PathBuf, process::ExitCode};

use serde_json::Value;

use super::{
    check::{
        Findings, manifest,
        rule::{RuleChecker, is_rule},
    },
    connection::dns_name,
    input::{self, Input, InputError, Node},
    plan_text,
    preview::PreviewFlags,
    rule_name, terminal,
};
use crate::{
    api::{RuleKind, RuleObject},
    object::Str,
    preview::{changes::KeySummary, forecast::Forecast, proposal::Proposal},
};

/// Show what a change to rules or objects would do in the cluster, without writing anything
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metasync plan -f rule.yaml
  metasync plan --delete csync/cost-labels --summary
  kustomize build . | metasync plan -f - --prune --with-objects --fail-on removals,problems

A rule that the cluster already has is planned as an edit of it.
Exit status: 0 nothing to do, 1 changes or problems, 2 error.")]
pub struct Plan {
    /// A YAML or JSON file of rules, a folder to search for them, or - for standard input; may be repeated
    #[arg(short, long, required_unless_present = "delete", num_args = 1.., value_name = "PATH")]
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    filename: Vec<PathBuf>,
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
    #[command(flatten)]
    flags: PreviewFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Gate {
    Changes,
    Removals,
    Problems,
}

impl Gate {
    fn stops(self, forecast: &Forecast) -> bool {
        match self {
            Self::Changes => !forecast.summary.is_empty(),
            Self::Removals => forecast.summary.iter().any(KeySummary::is_removal),
            Self::Problems => !forecast.problems.is_empty() || !forecast.holds.is_empty(),
        }
    }
}

impl Plan {
    pub async fn execute(self) -> Result<ExitCode, String> {
        // A mistake in the files is reported first, since it needs no cluster.
        let config = self.flags.reading.connection.config().await;
        let of_context = config.as_ref().map_or("default", |config| &config.default_namespace);
        let namespace = self.namespace.as_deref().unwrap_or(of_context).to_owned();
        let mut files = RuleFiles { objects: self.with_objects.then(Vec::new), ..RuleFiles::default() };
        files.read(&self.filename, &namespace).map_err(|error| error.to_string())?;
        if !files.errors.is_empty() {
            return Ok(terminal::conclude(false, files.errors));
        }
        let (rules, objects) = (files.rules, files.objects.unwrap_or_default());
        if rules.is_empty() && objects.is_empty() && !self.prune && self.delete.is_empty() {
            let paths: Vec<_> = self.filename.iter().map(|path| path.display().to_string()).collect();
            let hint = if files.has_others { "; --with-objects plans other objects too" } else { "" };
            return Err(format!("there is no ClusterSyncRule or SyncRule in {}{hint}", paths.join(", ")));
        }
        let mut deletions = Vec::new();
        for text in &self.delete {
            let (kind, name) = rule_name::parse(text)?;
            deletions.push(((kind == RuleKind::Tenant).then(|| namespace.clone()), name.to_owned()));
        }
        let prune = self.prune.then(|| self.selector.clone().unwrap_or_default());
        let proposal = Proposal { rules, deletions, prune, objects, namespace };
        let forecast = self.flags.reading.ask(config?, async |preview| preview.forecast(proposal).await).await?;
        if forecast.has_planned || forecast.errors.is_empty() {
            self.flags.print(&forecast, || plan_text::render(&forecast, self.summary))?;
        }
        Ok(terminal::conclude(self.fail_on.iter().any(|gate| gate.stops(&forecast)), forecast.errors))
    }
}

#[derive(Default)]
struct RuleFiles {
    rules: Vec<RuleObject>,
    /// The other manifests, if they are asked for.
    objects: Option<Vec<Value>>,
    has_others: bool,
    errors: Vec<String>,
    /// Where each rule is written, by id.
    places: HashMap<Str, String>,
}

impl RuleFiles {
    fn read(&mut self, paths: &[PathBuf], namespace: &str) -> Result<(), InputError> {
        let checker = RuleChecker::new();
        let inputs = paths.iter().flat_map(|path| input::expand(path)).collect::<Result<Vec<Input>, _>>()?;
        for input in inputs.iter().filter(|input| !input.is_chart_template()) {
            let (name, mut findings) = (input.name(), Findings::default());
            let (rules, others): (Vec<_>, Vec<_>) =
                manifest::objects(input, &mut findings)?.into_iter().partition(is_rule);
            for node in &rules {
                let Some((object, rule)) = checker.check(node, namespace, &mut findings) else { continue };
                let earlier = self.places.insert(rule.id.text.clone(), format!("{name}:{}", node.at));
                if let Some(first) = earlier {
                    findings.add(node.at, format!("rule {} is also at {first}; keep only one", rule.id));
                }
                self.rules.push(object);
            }
            self.has_others |= !others.is_empty();
            if let Some(objects) = &mut self.objects {
                objects.extend(others.iter().map(Node::to_json));
            }
            self.errors.extend(findings.0.iter().map(|finding| format!("{name}:{}: {}", finding.at, finding.message)));
        }
        Ok(())
    }
}
