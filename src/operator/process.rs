//! From the start of the process to its end.

use std::{convert::Infallible, process::ExitCode, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use kube::Config;
use rustix::time::{ClockId, clock_gettime};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::sleep,
};
use tracing::{error, info};

use super::{
    driver::drive,
    lease::Election,
    webhook::{Replica, Webhook, WebhookOptions},
};
use crate::{
    cache::Cache,
    cluster::{Clusters, Fence, Plugins, lease_name},
    engine::{Registration, Settings},
    object::sweep_interned,
    rule::Installation,
    scheduler::{Stopwatch, WriteLimits},
    telemetry::{self, LogFormat, Readiness, metrics},
    view::Share,
};

const FAILURE: u8 = 2;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub struct Options {
    pub config: Config,
    pub plugins: Plugins,
    pub installation: Installation,
    pub limits: WriteLimits,
    pub listen: String,
    pub leader_elect: bool,
    pub shard: Option<String>,
    pub log_format: LogFormat,
    pub webhook: Option<WebhookOptions>,
}

pub async fn run(options: Options) -> Result<ExitCode, String> {
    let Options { config, plugins, installation, limits, listen, leader_elect, shard, log_format, webhook } = options;
    let listen_for = |kind| signal(kind).map_err(|error| format!("cannot listen for signals: {error}"));
    let (mut terminate, mut interrupt) = (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);
    let (fence, readiness) = (Fence::default(), Readiness::default());
    let clusters = Clusters::new(config.clone(), fence.clone(), plugins.clone());
    let clusters = Arc::new(clusters.map_err(|why| format!("cannot use the kubeconfig: {why}"))?);
    let cache = Arc::new(Cache::default());
    let cannot_listen = |error| format!("cannot listen on {listen}: {error}");
    let listener = TcpListener::bind(&listen).await.map_err(cannot_listen)?;
    telemetry::start_logging(log_format);
    exit_on_panic();
    info!(address = %listener.local_addr().map_err(cannot_listen)?, version = env!("CARGO_PKG_VERSION"), "listening");

    tokio::spawn(sweep());

    let replica = Replica {
        config: config.clone(),
        fence: fence.clone(),
        plugins,
        installation: installation.clone(),
        shard: shard.clone(),
    };
    let mut webhook = webhook.map(|options| Webhook::start(options, replica)).transpose()?;
    let (registration, is_leader) = match &webhook {
        Some(webhook) => (webhook.registration.clone(), webhook.is_leader.clone()),
        None => (watch::channel(Registration::NoWebhook).1, watch::Sender::new(false)),
    };
    let parts = [readiness.clone()].into_iter().chain(webhook.as_ref().map(|webhook| webhook.readiness.clone()));
    let (own_cache, webhook_cache) = (cache.clone(), webhook.as_ref().map(|webhook| webhook.cache.clone()));
    let measure_caches = move || measure(&own_cache, webhook_cache.as_deref());
    let mut server = tokio::spawn(telemetry::serve(listener, parts.collect(), measure_caches));
    let name = lease_name(shard.as_deref());
    let mut election =
        leader_elect.then(|| Election::start(config, fence, &installation.namespace, name, readiness.clone()));
    let settings =
        Settings { installation, share: Share::Shard(shard), limits, seed: fastrand::u64(..), stopwatch: stopwatch() };
    let lead = async {
        if let Some(election) = &mut election {
            election.won().await?;
        }
        metrics().leader.set(1);
        is_leader.send_replace(true);
        let lost = async {
            match &mut election {
                Some(election) => election.lost().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            result = lost => result,
            never = drive(clusters, cache, settings, readiness, registration) => match never {},
        }
    };
    let is_deposed = tokio::select! {
        result = lead => result.map(|()| true)?,
        Ok(Err(error)) = &mut server => return Err(cannot_listen(error)),
        Some(Err(error)) = OptionFuture::from(webhook.as_mut().map(Webhook::ended)) => return Err(error),
        _ = terminate.recv() => false,
        _ = interrupt.recv() => false,
    };
    if is_deposed {
        error!("lost the Lease, so another replica may lead now; stopping");
    } else {
        info!("stopping");
    }
    metrics().leader.set(0);
    let resign = OptionFuture::from(election.filter(|_| !is_deposed).map(Election::resign));
    tokio::join!(resign, OptionFuture::from(webhook.map(Webhook::stop)));
    Ok(if is_deposed { ExitCode::from(FAILURE) } else { ExitCode::SUCCESS })
}

/// It counts CPU time, so that no tenant is blamed for a throttled container or a busy node.
fn stopwatch() -> Stopwatch {
    let mut last = Duration::ZERO;
    Box::new(move |_| {
        let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or(last);
        now.saturating_sub(std::mem::replace(&mut last, now))
    })
}

/// Otherwise only the task would end, and its rules would go on saying that they are synced. The panic's message is
/// left out, since it may quote a value.
fn exit_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string).unwrap_or_default();
        error!(location, "an internal error occurred; stopping");
        std::process::exit(FAILURE.into());
    }));
}

async fn sweep() -> Infallible {
    loop {
        sleep(SWEEP_INTERVAL).await;
        sweep_interned();
        // By itself it returns pages only while the process is busy.
        mimalloc::collect(true);
    }
}

fn measure(cache: &Cache, webhook_cache: Option<&Cache>) {
    let mut stores = cache.stores();
    stores.extend(webhook_cache.into_iter().flat_map(Cache::stores));
    let objects: usize = stores.iter().map(|store| store.objects().len()).sum();
    metrics().cache_objects.set(objects.try_into().unwrap_or(i64::MAX));
    metrics().watches.set(stores.len().try_into().unwrap_or(i64::MAX));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It runs itself in a process of its own, which is the one that panics.
    #[tokio::test]
    async fn a_panic_in_any_task_ends_the_process_without_its_message() {
        const IS_CHILD: &str = "METASYNC_TEST_PANIC";
        if std::env::var_os(IS_CHILD).is_some() {
            telemetry::start_logging(LogFormat::Text);
            exit_on_panic();
            let _ = tokio::spawn(async { panic!("s3cret") }).await;
            return;
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.args(["a_panic_in_any_task", "--nocapture"]).env(IS_CHILD, "1").output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2));
        assert!(log.contains("process.rs") && !log.contains("s3cret"), "{log}");
    }
}
