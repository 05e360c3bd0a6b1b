//! Runs admission in this replica, whether or not it leads.
//!
//! It has its own connections, its own cache and two threads: one keeps the cache and the registration up, and one
//! answers reviews. So no pass of the engine delays a review, or the news of a source that a review waits for.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use kube::Config;
use tokio::{
    net::TcpSocket,
    sync::{Notify, watch},
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{thread::on_own_thread, watches::Watches};
use crate::{
    admission::{Endpoint, Keeper, Reviewer, Server},
    cache::Cache,
    cluster::{Clusters, Fence, Plugins, clock, lease_name},
    engine::Registration,
    rule::Installation,
    telemetry::Readiness,
    view::{Duty, News, RuleRegistry, RuleView, Share},
};

/// How long a new replica waits for the rules' sources. Without them it can still put owned keys back.
const LONGEST_LOAD: Duration = Duration::from_secs(20);
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

pub struct WebhookOptions {
    pub listen: SocketAddr,
    pub endpoint: Endpoint,
    /// The name of the `MutatingWebhookConfiguration`, if it is not that of the Lease.
    pub configuration: Option<String>,
}

/// What the webhook has in common with the rest of the process.
pub struct Replica {
    pub config: Config,
    pub fence: Fence,
    pub plugins: Plugins,
    pub installation: Installation,
    pub shard: Option<String>,
}

pub struct Webhook {
    pub registration: watch::Receiver<Registration>,
    pub is_leader: watch::Sender<bool>,
    pub readiness: Readiness,
    pub cache: Arc<Cache>,
    stopping: CancellationToken,
    server: JoinHandle<Result<(), String>>,
}

impl Webhook {
    pub fn start(options: WebhookOptions, replica: Replica) -> Result<Self, String> {
        let WebhookOptions { listen, endpoint, configuration } = options;
        let Replica { config, fence, plugins, installation, shard } = replica;
        let socket = Server::bind(listen).map_err(|error| format!("cannot listen on {listen}: {error}"))?;
        let (is_leader, leadership) = watch::channel(false);
        let (registrations, registration) = watch::channel(Registration::unknown());
        let (stopping, readiness, cache) = (CancellationToken::new(), Readiness::default(), Arc::new(Cache::default()));
        let (shared_stopping, shared_readiness, shared_cache) = (stopping.clone(), readiness.clone(), cache.clone());
        let server = on_own_thread(async move {
            // A connection's tasks run on the thread that makes it.
            let clusters =
                Clusters::new(config, fence, plugins).map_err(|why| format!("cannot use the kubeconfig: {why}"))?;
            let rules =
                RuleRegistry::new(shared_cache, installation.clone(), Share::Shard(shard.clone()), Duty::Admission);
            let name = lease_name(shard.as_deref());
            let keeper = Keeper {
                secret: format!("{name}-admission"),
                configuration: configuration.unwrap_or(name),
                namespace: installation.namespace,
                endpoint,
                reviewer: Arc::new(Reviewer::new(rules, Arc::new(clusters))),
                rotation: Arc::default(),
                is_leader: leadership,
                rules_changed: Notify::new(),
                registration: registrations,
            };
            let server = Server {
                reviewer: keeper.reviewer.clone(),
                rotation: keeper.rotation.clone(),
                stopping: shared_stopping,
            };
            tokio::select! {
                served = on_own_thread(serve(server, socket, shared_readiness)) => served.map_err(|error| error.to_string())?,
                never = keep_views(&keeper.reviewer, &keeper.rules_changed) => match never {},
                never = keeper.run() => match never {},
            }
        });
        Ok(Self { registration, is_leader, readiness, cache, stopping, server })
    }

    /// Before [`Self::stop`], only an error ends the server.
    pub async fn ended(&mut self) -> Result<(), String> {
        (&mut self.server).await.map_err(|error| error.to_string())?
    }

    /// Answers for as long as the API server may still call this replica.
    pub async fn stop(mut self) {
        self.is_leader.send_replace(false);
        self.readiness.set(false);
        self.stopping.cancel();
        let _ = self.ended().await;
    }
}

/// A replica that answered before it knew the rules would wave wipes through.
pub fn is_prepared(rules: &RuleRegistry, age: Duration) -> bool {
    rules.is_ready() && (age > LONGEST_LOAD || !rules.views.values().any(RuleView::is_loading))
}

async fn serve(server: Server, socket: TcpSocket, readiness: Readiness) -> Result<(), String> {
    let started = Instant::now();
    while !is_prepared(&server.reviewer.rules.read(), started.elapsed())
        || server.rotation.lock().certificate().is_none()
    {
        if server.stopping.is_cancelled() {
            return Ok(());
        }
        sleep(LOOK_INTERVAL).await;
    }
    let address = socket.local_addr().map_err(|error| error.to_string())?;
    let served = server.serve(socket).map_err(|error| format!("cannot listen on {address}: {error}"))?;
    info!(%address, "answering admission reviews");
    readiness.set(true);
    served.await;
    Ok(())
}

/// Keeps the reviewer's views of the rules current, as the engine keeps its own.
pub async fn keep_views(reviewer: &Arc<Reviewer>, changed: &Notify) -> Infallible {
    let has_news = Arc::new(Notify::new());
    let cache = reviewer.rules.read().cache.clone();
    let (listener, notifier) = (reviewer.clone(), has_news.clone());
    let take_in = move |news: News| {
        let is_of_rules = matches!(news, News::Rules(..));
        let mut rules = listener.rules.write();
        rules.take_in(news, clock::now())?;
        if is_of_rules || rules.has_changes() {
            notifier.notify_one();
        }
        Ok(())
    };
    let mut watches = Watches::new(reviewer.clusters.clone(), cache.clone(), Arc::new(take_in));
    let mut was_current = false;
    loop {
        has_news.notified().await;
        let mut rules = reviewer.rules.write();
        let changes = std::iter::from_fn(|| rules.next_change()).count();
        // The keeper checks its certificate each time, which is too much for every status of every other rule.
        if changes > 0 || was_current != rules.is_current() {
            changed.notify_one();
        }
        was_current = rules.is_current();
        cache.take_effects().into_iter().for_each(|effect| watches.carry_out(effect));
    }
}
