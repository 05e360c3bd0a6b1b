//! The operator's processes: the real driver, Lease and reviewer, each replaced when it ends.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures::FutureExt;
use kube::Config;
use tokio::{sync::Notify, task::JoinHandle};

use super::{
    network::dial,
    world::{HUB, OPERATOR_NAMESPACE, SharedWorld},
};
use crate::{
    admission::Reviewer,
    cluster::{Clusters, Fence, Plugins, clock, lease_name},
    engine::Settings,
    operator::{
        driver::drive,
        lease::Lease,
        webhook::{is_prepared, keep_views},
    },
    rule::{Installation, TenantMemory},
    scheduler::{Stopwatch, WriteLimits},
    telemetry::Readiness,
    view::{Duty, RuleRegistry, Share},
};

pub struct Replica {
    pub number: u64,
    pub shard: Option<String>,
    pub reviewer: Arc<Reviewer>,
    pub started: Instant,
    /// Its webhook has begun to answer.
    pub answers: bool,
    pub frozen_until: Instant,
    pub stop: Arc<Notify>,
    leads: Arc<AtomicBool>,
    process: JoinHandle<()>,
}

impl Replica {
    pub fn leads(&self) -> bool {
        self.leads.load(Ordering::Relaxed)
    }
}

pub struct Replicas {
    world: SharedWorld,
    /// The shard of each replica that is to run.
    pub wanted: Vec<Option<String>>,
    pub limits: WriteLimits,
    pub tenant_memory: TenantMemory,
    /// What each step of a plan takes.
    pub step_time: Duration,
    pub running: Vec<Replica>,
    started: u64,
}

impl Replicas {
    pub fn new(world: SharedWorld, wanted: Vec<Option<String>>) -> Self {
        let limits = WriteLimits { concurrency: None, writes_per_second: 0 };
        Self {
            world,
            wanted,
            limits,
            tenant_memory: TenantMemory::DEFAULT,
            step_time: Duration::from_nanos(100),
            running: Vec::new(),
            started: 0,
        }
    }

    pub fn supervise(&mut self) {
        let mut missing = self.wanted.clone();
        let mut world = self.world.lock();
        self.running.retain_mut(|replica| {
            if replica.process.is_finished() {
                world.processes.remove(&replica.number);
            }
            replica.answers =
                replica.answers || is_prepared(&replica.reviewer.rules.read(), clock::now() - replica.started);
            world.processes.contains_key(&replica.number)
        });
        drop(world);
        for replica in &self.running {
            if let Some(position) = missing.iter().position(|shard| *shard == replica.shard) {
                missing.remove(position);
            }
        }
        for shard in missing {
            self.start(shard);
        }
    }

    pub fn leader(&mut self) -> Option<&mut Replica> {
        self.running.iter_mut().find(|replica| replica.shard.is_none() && replica.leads())
    }

    pub fn are_all_shards_led(&self) -> bool {
        self.wanted.iter().all(|shard| self.running.iter().any(|replica| replica.shard == *shard && replica.leads()))
    }

    /// Nothing waits for their Leases to run out.
    pub fn kill_all(&mut self) {
        let mut world = self.world.lock();
        for replica in self.running.drain(..) {
            world.kill(replica.number);
            world.free_lease(&lease_name(replica.shard.as_deref()));
        }
    }

    fn start(&mut self, shard: Option<String>) {
        self.started += 1;
        let (number, name) = (self.started, lease_name(shard.as_deref()));
        let config = Config::new(format!("https://{HUB}").parse().unwrap());
        let fence = Fence::default();
        fence.close();
        let clusters = || {
            let (world, name) = (self.world.clone(), name.clone());
            let dial = Box::new(move |config| Ok(dial(&world, number, &name, &config)));
            Arc::new(Clusters::dialled(config.clone(), fence.clone(), Plugins::default(), dial).unwrap())
        };
        let installation = Installation {
            namespace: OPERATOR_NAMESPACE.to_owned(),
            tenant_memory: Some(self.tenant_memory),
            ..Installation::default()
        };
        let rules =
            RuleRegistry::new(Arc::default(), installation.clone(), Share::Shard(shard.clone()), Duty::Admission);
        let reviewer = Arc::new(Reviewer::new(rules, clusters()));
        let settings = Settings {
            installation,
            share: Share::Shard(shard.clone()),
            limits: self.limits,
            seed: fastrand::u64(..),
            stopwatch: stopwatch(self.step_time),
        };
        let registration = self.world.lock().watch_registration();
        let engine = drive(clusters(), Arc::default(), settings, Readiness::default(), registration);
        let api = dial(&self.world, number, &name, &config);
        let mut lease = Lease::new(api, fence, OPERATOR_NAMESPACE.to_owned(), name);

        let (leads, stop) = (Arc::new(AtomicBool::new(false)), Arc::new(Notify::new()));
        let (own_leads, own_stop, own_reviewer, world) =
            (leads.clone(), stop.clone(), reviewer.clone(), self.world.clone());
        let process = tokio::spawn(async move {
            let lead = async {
                lease.acquire(&Readiness::default()).await;
                own_leads.store(true, Ordering::Relaxed);
                world.lock().note(format!("replica {number} leads"));
                tokio::select! {
                    biased;
                    () = lease.keep_renewing() => world.lock().note(format!("replica {number} has lost its Lease")),
                    never = engine => match never {},
                }
            };
            let unheard = Notify::new();
            tokio::select! {
                biased;
                () = own_stop.notified() => lease.release().await,
                () = lead => {}
                // Only rules without a shard have targets that the webhook sees.
                never = keep_views(&own_reviewer, &unheard), if own_reviewer.rules.read().shard().is_none() => match never {},
            }
        });
        self.world.lock().processes.insert(number, process.abort_handle());
        let started = clock::now();
        self.running.push(Replica {
            number,
            shard,
            reviewer,
            started,
            answers: false,
            frozen_until: started,
            stop,
            leads,
            process,
        });
    }
}

/// The whole world waits while the engine works.
fn stopwatch(step_time: Duration) -> Stopwatch {
    Box::new(move |steps| {
        let time = step_time * u32::try_from(steps).unwrap();
        if steps > 0 {
            // It has moved the clock by the time that it first yields.
            tokio::time::advance(time).now_or_never();
        }
        time
    })
}

/// How long the API server waits for a review.
pub const REVIEW_TIMEOUT: Duration = Duration::from_secs(2);
