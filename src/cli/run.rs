use std::{process::ExitCode, sync::Arc};

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::{error, info};

use super::connection::{Connection, dns_name};
use crate::{
    cache::Cache,
    cluster::{Clusters, Fence, Limits},
    controller::{Context, Lease, supervise},
    rule::{Installation, SystemKeys},
    telemetry::{self, LogFormat, Readiness, metrics},
};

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
    /// The most writes under way to one cluster [default: 32, adapted to the server's speed; up to 120 for a lone rule]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: Option<u16>,
    /// The most writes a second to one cluster; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_writes_per_second: u32,
    /// Another domain whose keys a wildcard passes over; may be repeated
    #[arg(long, value_name = "DOMAIN", value_parser = dns_name, value_delimiter = ',')]
    system_domain: Vec<String>,
    /// The format of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

impl Run {
    pub async fn execute(self) -> Result<ExitCode, String> {
        let listen_for = |kind| signal(kind).map_err(|error| format!("cannot listen for signals: {error}"));
        let (mut terminate, mut interrupt) =
            (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);
        let context = Arc::new(self.context().await?);
        let cannot_listen = |error| format!("cannot listen on {}: {error}", self.listen);
        let listener = TcpListener::bind(&self.listen).await.map_err(cannot_listen)?;
        telemetry::start_logging(self.log_format);
        info!(address = %listener.local_addr().map_err(cannot_listen)?, version = env!("CARGO_PKG_VERSION"), "listening");

        let (readiness, cache, Clusters { api, fence, .. }) =
            (Readiness::default(), context.cache.clone(), &context.cache.clusters);
        let server = telemetry::serve(listener, readiness.clone(), move || measure(&cache));
        let namespace = &context.installation.namespace;
        let mut lease =
            self.leader_elect.then(|| Lease::new(api.clone(), fence.clone(), namespace, self.shard.as_deref()));
        let lead = async {
            if let Some(lease) = &mut lease {
                lease.acquire(&readiness).await;
            }
            metrics().leader.set(1);
            let hold = async {
                match &mut lease {
                    Some(lease) => lease.hold().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = hold => {}
                never = supervise(context.clone(), readiness.clone()) => match never {},
            }
        };
        tokio::select! {
            () = lead => {
                error!("lost the Lease, so another replica may lead now; stopping");
                return Ok(ExitCode::from(2));
            }
            Err(error) = server => return Err(cannot_listen(error)),
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
        if let Some(lease) = &mut lease {
            lease.release().await;
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn context(&self) -> Result<Context, String> {
        let config = self.connection.config().await?;
        let installation = Installation {
            namespace: self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
            system_keys: SystemKeys::new(&self.system_domain),
        };
        let limits = Limits::new(self.concurrency, self.max_writes_per_second);
        let clusters = Clusters::new(config, limits, Fence::default())
            .map_err(|why| format!("cannot use the kubeconfig: {why}"))?;
        Ok(Context::new(Arc::new(Cache::new(clusters)), installation, self.shard.clone()))
    }
}

fn measure(cache: &Cache) {
    let stores = cache.stores();
    let objects: usize = stores.iter().map(|store| store.objects().len()).sum();
    metrics().cache_objects.set(objects.try_into().unwrap_or(i64::MAX));
    metrics().watches.set(stores.len().try_into().unwrap_or(i64::MAX));
}
