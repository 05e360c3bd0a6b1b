//! Leader election on a Lease.
//!
//! Every change is a compare-and-swap. A standby judges expiry by its own clock, from when it saw the Lease last
//! change. The leader stops writing [`RENEW_DEADLINE`] after it *sent* its last good renewal, which is well before.

use std::time::{Duration, Instant};

use http::Method;
use k8s_openapi::{
    api::coordination::v1::{self, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::Config;
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{sleep, sleep_until, timeout},
};
use tracing::{info, warn};

use super::thread::on_own_thread;
use crate::{
    api::AnyObject,
    cluster::{Api, Error, Fence, Resource, clock, unless},
    telemetry::Readiness,
};

const DURATION_SECONDS: u16 = 15;
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(750);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
const _: () = assert!(
    RENEW_INTERVAL.as_secs() + 2 * REQUEST_TIMEOUT.as_secs() <= RENEW_DEADLINE.as_secs()
        && RENEW_DEADLINE.as_secs() < DURATION_SECONDS as u64,
    "a renewal gets a second try, and the leader stops before a standby starts"
);

/// This process's part in the election, which runs on a thread of its own.
pub struct Election {
    won: oneshot::Receiver<()>,
    resign: oneshot::Sender<()>,
    thread: JoinHandle<Result<(), String>>,
}

impl Election {
    pub fn start(config: Config, fence: Fence, namespace: &str, name: String, readiness: Readiness) -> Self {
        fence.close();
        let (namespace, (win, won), (resign, resigned)) =
            (namespace.to_owned(), oneshot::channel(), oneshot::channel());
        let campaign = async move {
            let api = Api::for_lease(config).map_err(|why| format!("cannot use the kubeconfig: {why}"))?;
            let mut lease = Lease::new(api, fence, namespace, name);
            let lead = async {
                lease.acquire(&readiness).await;
                let _ = win.send(());
                lease.keep_renewing().await;
            };
            tokio::select! {
                () = lead => {}
                _ = resigned => lease.release().await,
            }
            Ok(())
        };
        Self { won, resign, thread: on_own_thread(campaign) }
    }

    pub async fn won(&mut self) -> Result<(), String> {
        if (&mut self.won).await.is_ok() { Ok(()) } else { self.lost().await }
    }

    pub async fn lost(&mut self) -> Result<(), String> {
        (&mut self.thread).await.map_err(|error| error.to_string())?
    }

    /// Lets a standby take over at once.
    pub async fn resign(self) {
        drop(self.resign);
        let _ = self.thread.await;
    }
}

pub struct Lease {
    api: Api,
    fence: Fence,
    namespace: String,
    name: String,
    identity: String,
    /// The Lease as last seen, and since when it has been so.
    seen: Option<(v1::Lease, Instant)>,
    /// As this process last wrote it. A renewal starts from this, and so takes one request.
    written: Option<v1::Lease>,
}

impl Lease {
    pub fn new(api: Api, fence: Fence, namespace: String, name: String) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "metasync".to_owned());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        Self { api, fence, namespace, name, identity, seen: None, written: None }
    }

    /// A standby is ready as long as it can read the Lease.
    pub async fn acquire(&mut self, readiness: &Readiness) {
        info!(lease = self.name, identity = self.identity, "waiting to lead");
        let mut last_failure = None;
        loop {
            match self.claim().await {
                Ok(true) => return info!(lease = self.name, "leading"),
                Ok(false) => {
                    readiness.set(true);
                    last_failure = None;
                }
                Err(error) if error.code() == Some(409) => {}
                Err(error) => {
                    readiness.set(false);
                    let failure = Some(error.to_string());
                    if failure != last_failure {
                        warn!("cannot get, create or update Lease {}/{}: {error}", self.namespace, self.name);
                    }
                    last_failure = failure;
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Returns when leadership is lost.
    pub async fn keep_renewing(&mut self) {
        let mut next_try = clock::now();
        loop {
            sleep_until(next_try.into()).await;
            if !self.fence.is_open() {
                return;
            }
            let started = clock::now();
            next_try = match self.claim().await {
                Ok(true) => started + RENEW_INTERVAL,
                Ok(false) => return self.fence.close(),
                Err(error) => {
                    warn!("cannot renew Lease {}/{}: {error}", self.namespace, self.name);
                    started + POLL_INTERVAL
                }
            };
        }
    }

    pub async fn release(&mut self) {
        self.fence.close();
        let release = async {
            if let Some(mut lease) = self.read().await?.filter(|lease| holder(lease) == Some(&self.identity)) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.write(lease).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = release.await {
            warn!("cannot release the Lease, so it has to expire: {error}");
        }
    }

    /// Takes or renews the Lease. Returns false if another process has it.
    async fn claim(&mut self) -> Result<bool, Error> {
        let mut lease = match self.written.clone() {
            Some(lease) => lease,
            None => self.read().await?.unwrap_or_else(|| v1::Lease {
                metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
                spec: None,
            }),
        };
        if !self.may_take(&lease) {
            return Ok(false);
        }
        let (now, is_ours) = (Some(MicroTime(clock::time_of_day())), holder(&lease) == Some(&self.identity));
        let earlier = lease.spec.take().unwrap_or_default();
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION_SECONDS.into()),
            acquire_time: if is_ours { earlier.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(earlier.lease_transitions.map_or(0, |n| n.saturating_add((!is_ours).into()))),
            ..LeaseSpec::default()
        });
        let sent = clock::now();
        self.write(lease).await?;
        self.fence.open_until(sent + RENEW_DEADLINE);
        Ok(true)
    }

    fn may_take(&mut self, lease: &v1::Lease) -> bool {
        // Deleting the Lease does not stop its holder, so it counts as held until it would have expired.
        let is_deleted = lease.metadata.resource_version.is_none();
        let unchanged = self.seen.take().filter(|(seen, _)| is_deleted || seen.spec == lease.spec);
        let (lease, since) = self.seen.insert(unchanged.unwrap_or_else(|| (lease.clone(), clock::now())));
        let seconds = lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        holder(lease).is_none_or(|holder| *holder == self.identity)
            || clock::now() - *since >= Duration::from_secs(seconds.unwrap_or(DURATION_SECONDS.into()))
    }

    async fn read(&self) -> Result<Option<v1::Lease>, Error> {
        let url = Resource::of_leases().object_url(Some(&self.namespace), &self.name);
        unless(&[404], timeout(REQUEST_TIMEOUT, self.api.get(&url)).await.unwrap_or(Err(Error::Timeout)))
    }

    async fn write(&mut self, mut lease: v1::Lease) -> Result<(), Error> {
        let (method, url) = match lease.metadata.resource_version {
            Some(_) => (Method::PUT, Resource::of_leases().object_url(Some(&self.namespace), &self.name)),
            None => (Method::POST, Resource::of_leases().collection_url(Some(&self.namespace))),
        };
        // Left out, they stay as the server has them.
        lease.metadata.managed_fields = None;
        let body = serde_json::to_value(&lease)?;
        let answer = timeout(REQUEST_TIMEOUT, self.api.write(method, &url, "application/json", &body)).await;
        let answer = answer.unwrap_or(Err(Error::Timeout));
        self.written.take_if(|_| answer.as_ref().is_err_and(|error| matches!(error.code(), Some(404 | 409))));
        let stored = serde_json::from_slice::<AnyObject>(&answer?)?.metadata;
        (lease.metadata.resource_version, lease.metadata.uid) = (stored.resource_version, stored.uid);
        (self.seen, self.written) = (Some((lease.clone(), clock::now())), Some(lease));
        Ok(())
    }
}

fn holder(lease: &v1::Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}
