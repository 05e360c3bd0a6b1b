//! `metasync rbac`: prints the rights that rules need, as chart values or as manifests.

mod accounts;
mod needs;
mod values;

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use self::needs::{Holder, Need, Right, Rights};
use super::{
    connection::{Connection, dns_name},
    formats,
    rule_files::{Others, RuleFiles, no_rule_in},
    terminal,
};
use crate::{
    cluster::{Api, Resource, discover, unreadable},
    preview::definitions::Definitions,
    rule::{Installation, Kind, Rule},
};

/// Print the chart values that rules need, or the account and roles for another cluster or a tenant
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metasync rbac -f rules/ > rbac-values.yaml
  metasync rbac -f rules/ --for remote | kubectl --context prod apply -f -
  metasync rbac -f contacts.yaml --for tenant | kubectl apply -f -

The cluster is asked only about a custom kind whose CRD is not in the files.")]
pub struct Rbac {
    /// A YAML or JSON file of rules, a folder to search for them, or - for standard input; may be repeated
    #[arg(short, long, required = true, num_args = 1.., value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    filename: Vec<PathBuf>,
    /// Whose rights to print
    #[arg(long = "for", value_name = "WHOM", default_value = "operator")]
    whom: Whom,
    /// The namespace of the remote account [default: kube-system], or of a tenant's rule that names none [default: that
    /// of the context]
    #[arg(short, long, value_parser = dns_name)]
    namespace: Option<String>,
    /// Where the operator runs
    #[arg(long, value_name = "NAMESPACE", default_value = "metasync-system", value_parser = dns_name)]
    operator_namespace: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Whom {
    Operator,
    Remote,
    Tenant,
}

impl Rbac {
    pub async fn execute(self) -> Result<ExitCode, String> {
        let config = self.connection.config().await;
        let of_context = config.as_ref().map_or("default", |config| &config.default_namespace);
        let files = RuleFiles::read(&self.filename, self.namespace.as_deref().unwrap_or(of_context), Others::Offline)?;
        if !files.errors.is_empty() {
            return Ok(terminal::conclude(false, files.errors));
        }
        if files.rules.is_empty() {
            return Err(no_rule_in(&self.filename));
        }
        let installation = Installation { namespace: self.operator_namespace, ..Installation::default() };
        let rules = files.rules.iter().map(|object| Rule::parse(object, &installation));
        let rules = rules.collect::<Result<Vec<_>, _>>().map_err(|invalid| invalid.to_string())?;
        let is_asked_for = |need: &Need| {
            matches!(
                (self.whom, &need.holder),
                (Whom::Operator, Holder::Operator) | (Whom::Remote, Holder::Remote) | (Whom::Tenant, Holder::Tenant(_))
            )
        };
        let definitions = Definitions::new(files.objects.iter().map(|manifest| &manifest.json));
        let (mut resources, mut rights) = (BTreeMap::new(), BTreeMap::<_, Rights>::new());
        for Need { holder, kind, namespace, level } in rules.iter().flat_map(needs::of).filter(is_asked_for) {
            let resource = match resources.get(&kind).cloned().or_else(|| definitions.resource(&kind)) {
                Some(resource) => resource,
                None => ask_cluster(config.clone(), &kind).await.map_err(|why| {
                    format!("{kind} is not built in; add its CRD with -f, or name a cluster that has it: {why}")
                })?,
            };
            let namespace = namespace.filter(|_| resource.is_namespaced);
            let right = Right { namespace, group: kind.name.group.to_string(), plural: resource.plural.clone() };
            rights.entry(holder).or_default().add(right, level);
            resources.insert(kind, resource);
        }

        let documents = match self.whom {
            Whom::Operator => {
                vec![values::of(&rules, &rights.remove(&Holder::Operator).unwrap_or_default(), &installation)]
            }
            Whom::Remote if rights.is_empty() => return Err("no rule in the files has a kubeConfig".to_owned()),
            Whom::Tenant if rights.is_empty() => return Err("there is no SyncRule in the files".to_owned()),
            Whom::Remote | Whom::Tenant => {
                let namespace = self.namespace.as_deref().unwrap_or("kube-system");
                rights.iter().flat_map(|(holder, rights)| accounts::of(holder, rights, namespace)).collect()
            }
        };
        formats::print_yaml(&documents).map(|()| ExitCode::SUCCESS)
    }
}

async fn ask_cluster(config: Result<kube::Config, String>, kind: &Kind) -> Result<Resource, String> {
    let api = Api::new(config?).map_err(|why| format!("cannot use the kubeconfig: {why}"))?;
    let found = discover(&api, &kind.name, None).await.map_err(|error| unreadable(&api, &error))?;
    found.ok_or_else(|| format!("the one at {} does not", api.server))
}
