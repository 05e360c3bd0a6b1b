use std::{net::SocketAddr, process::ExitCode};

use super::connection::{Connection, dns_name, plugins_in};
use crate::{
    admission::Endpoint,
    cluster::Plugins,
    operator::{self, Options, webhook::WebhookOptions},
    rule::{Installation, SystemKeys, TenantMemory},
    scheduler::WriteLimits,
    telemetry::LogFormat,
};

const MOST_MIB: i64 = 1_000_000;

/// Run the operator
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metasync run --context staging
  metasync run --leader-elect --shard eu --listen 0.0.0.0:8080 --log-format json

The variable RUST_LOG sets the log level: error, warn, info (the default) or debug.")]
pub struct Run {
    #[command(flatten)]
    connection: Connection,
    /// The operator's own namespace, for the Lease and kubeconfig Secrets [default: that of the context or the pod]
    #[arg(long, value_parser = dns_name)]
    namespace: Option<String>,
    /// A list of the login plugins that a cluster's Secret may run [default: none]
    #[arg(long, value_name = "FILE", value_parser = plugins_in)]
    credential_plugins: Option<Plugins>,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Run rules only while holding a Lease, so that other replicas can stand by
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: bool,
    /// Run the rules labelled metasync.dev/shard=NAME, instead of the unlabelled ones
    #[arg(long, value_name = "NAME", value_parser = dns_name)]
    shard: Option<String>,
    /// The most writes under way to one cluster [default: 16 to 128, by the server's speed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: Option<u16>,
    /// The most writes a second to one cluster; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_writes_per_second: u32,
    /// The memory that the SyncRules of one namespace may take, in MiB
    #[expect(clippy::doc_markdown, reason = "it is plain text for --help")]
    #[arg(long, value_name = "MIB", default_value_t = TenantMemory::DEFAULT.each)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MOST_MIB))]
    tenant_memory: u32,
    /// The same for all namespaces together
    #[arg(long, value_name = "MIB", default_value_t = TenantMemory::DEFAULT.total)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MOST_MIB))]
    all_tenants_memory: u32,
    /// Another domain whose keys a wildcard passes over; may be repeated
    #[arg(long, value_name = "DOMAIN", value_parser = dns_name, value_delimiter = ',')]
    system_domain: Vec<String>,
    /// Where to serve the admission webhook, such as 0.0.0.0:9443 [default: no webhook]
    #[arg(long, value_name = "ADDR", requires = "admission_endpoint")]
    admission_listen: Option<SocketAddr>,
    /// The Service in the operator's namespace whose port 443 leads to the webhook
    #[arg(long, value_name = "NAME", value_parser = dns_name, group = "admission_endpoint", requires = "admission_listen")]
    admission_service: Option<String>,
    /// The base URL at which the API server reaches the webhook, in place of a Service
    #[arg(long, value_name = "URL", value_parser = Endpoint::parse_url, group = "admission_endpoint")]
    #[arg(requires = "admission_listen")]
    admission_url: Option<Endpoint>,
    /// The name of the webhook's configuration, which decides its place among other webhooks [default: metasync, or
    /// metasync-SHARD]
    #[arg(long, value_name = "NAME", value_parser = dns_name, requires = "admission_listen")]
    admission_configuration: Option<String>,
    /// The format of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// Add old and new values to the change log
    #[arg(long)]
    log_values: bool,
}

impl Run {
    pub async fn execute(self) -> Result<ExitCode, String> {
        let config = self.connection.config().await?;
        let installation = Installation {
            namespace: self.namespace.unwrap_or_else(|| config.default_namespace.clone()),
            system_keys: SystemKeys::new(&self.system_domain),
            tenant_memory: Some(TenantMemory { each: self.tenant_memory, total: self.all_tenants_memory }),
            logs_values: self.log_values,
        };
        let limits = WriteLimits { concurrency: self.concurrency, writes_per_second: self.max_writes_per_second };
        let service = |name| Endpoint::Service { namespace: installation.namespace.clone(), name };
        let endpoint = self.admission_url.or(self.admission_service.map(service));
        let configuration = self.admission_configuration;
        let webhook = self.admission_listen.zip(endpoint).map(|(listen, endpoint)| WebhookOptions {
            listen,
            endpoint,
            configuration,
        });
        let plugins = self.credential_plugins.unwrap_or_default();
        let Self { listen, leader_elect, shard, log_format, .. } = self;
        operator::run(Options {
            config,
            plugins,
            installation,
            limits,
            listen,
            leader_elect,
            shard,
            log_format,
            webhook,
        })
        .await
    }
}
