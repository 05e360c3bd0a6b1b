//! The way from a replica to a cluster, and what befalls a request on it.

use std::{
    io,
    time::{Duration, Instant},
};

use axum::body::Body;
use http::{Method, Request, Response};
use kube::{Client, Config};
use serde_json::json;
use tokio::time::sleep;

use super::{
    server::{Call, failure},
    support::{
        Traffic, WatchMishap,
        mishap::{Answer, endless, suffer},
    },
    world::{SharedWorld, World},
};
use crate::cluster::{Api, clock};

/// A request that meets no fault arrives within this time.
const PROMPT: Duration = Duration::from_millis(10);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Caller {
    pub replica: u64,
    /// The name of its shard's Lease.
    pub lease: String,
    pub cluster: String,
    token: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Down,
    /// Requests are answered once it is over.
    Silent,
    Slow(Duration),
    Forbidden,
    /// No answer ever ends.
    Endless,
}

/// Each field that is set narrows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extent {
    pub replica: Option<u64>,
    pub cluster: Option<String>,
    pub plural: Option<&'static str>,
    pub impersonated: Option<bool>,
}

impl Extent {
    pub fn cluster(name: &str) -> Self {
        Self { cluster: Some(name.to_owned()), ..Self::default() }
    }

    fn has(&self, replica: u64, cluster: &str, plural: &str, impersonated: bool) -> bool {
        self.replica.is_none_or(|it| it == replica)
            && self.cluster.as_ref().is_none_or(|it| it == cluster)
            && self.plural.is_none_or(|it| it == plural)
            && self.impersonated.is_none_or(|it| it == impersonated)
    }
}

pub struct Outage {
    pub extent: Extent,
    pub trouble: Trouble,
    pub until: Instant,
    /// What it is counted as, once it has struck.
    pub name: Option<&'static str>,
}

impl World {
    pub fn begin_outage(&mut self, name: &'static str, extent: Extent, trouble: Trouble, length: Duration) {
        self.note(format!("{name}: {trouble:?} for {length:?} {extent:?}"));
        // The API server checks rights only when a watch opens.
        let has_struck = match trouble {
            Trouble::Down | Trouble::Forbidden | Trouble::Endless => self.disturb_watches(&extent, WatchMishap::Cut),
            Trouble::Silent => self.disturb_watches(&extent, WatchMishap::Stall(length)),
            Trouble::Slow(_) => false,
        };
        if has_struck {
            self.tally.count_named(name);
        }
        self.outages.push(Outage {
            extent,
            trouble,
            until: clock::now() + length,
            name: Some(name).filter(|_| !has_struck),
        });
    }

    pub fn end_outage(&mut self, extent: &Extent, trouble: Trouble) {
        self.note(format!("no longer {trouble:?}: {extent:?}"));
        self.outages.retain(|outage| (&outage.extent, outage.trouble) != (extent, trouble));
    }

    /// Returns whether there was one.
    pub fn disturb_watches(&mut self, extent: &Extent, mishap: WatchMishap) -> bool {
        let mut has_struck = false;
        for (cluster, server) in &self.servers {
            for watch in server.watches.iter().filter(|it| extent.has(it.replica, cluster, &it.plural, it.impersonated))
            {
                has_struck |= watch.mishaps.send(mishap).is_ok();
            }
        }
        has_struck
    }

    fn troubles(&mut self, caller: &Caller, call: &Call) -> Vec<Trouble> {
        self.outages.retain(|outage| clock::now() < outage.until);
        let mut troubles = Vec::new();
        for outage in &mut self.outages {
            if outage.extent.has(caller.replica, &caller.cluster, &call.arrival.resource, call.impersonated) {
                outage.name.take().into_iter().for_each(|name| self.tally.count_named(name));
                troubles.push(outage.trouble);
            }
        }
        troubles
    }

    /// The next leader may already have found the rule's targets clean, and would never look there again.
    fn is_unforeseeable(&self, caller: &Caller, call: &Call) -> bool {
        !self.processes.contains_key(&caller.replica) && self.servers[&caller.cluster].is_first_write(call)
    }

    fn serve(&mut self, caller: &Caller, call: &Call) -> Response<Body> {
        if self.tokens.get(&caller.cluster) != caller.token.as_ref() {
            return failure(401, &json!({}));
        }
        let response = self.server(&caller.cluster).answer(call, caller.replica);
        if call.arrival.method != Method::GET {
            let manager = call.parameter("fieldManager").unwrap_or_default();
            self.publish(&caller.cluster, &format!("{manager} in replica {}", caller.replica));
        }
        response
    }
}

/// The cluster is the one that the host of the server's URL names.
pub fn dial(world: &SharedWorld, replica: u64, lease: &str, config: &Config) -> Api {
    let caller = Caller {
        replica,
        lease: lease.to_owned(),
        cluster: config.cluster_url.host().unwrap().to_owned(),
        token: json!(config.auth_info)["token"].as_str().map(str::to_owned),
    };
    let world = world.clone();
    let service = tower::service_fn(move |request| send(world.clone(), caller.clone(), request));
    Api::over(Client::new(service, "default"), config)
}

fn cut() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

async fn send(world: SharedWorld, caller: Caller, request: Request<kube::client::Body>) -> Answer {
    let call = Call::read(request).await;
    let is_write = call.arrival.is(Traffic::TargetWrites) || call.arrival.is(Traffic::RuleWrites);
    let mishap = {
        let mut world = world.lock();
        if !world.processes.contains_key(&caller.replica) {
            return Err(cut());
        }
        world.writes_under_way += usize::from(is_write);
        world.mishap_for(&caller, &call)
    };
    let is_read = call.arrival.method == Method::GET;
    let forward = forward(world.clone(), caller, call);
    let travel = async move {
        let answer = match mishap {
            Some(mishap) => suffer(mishap, forward).await,
            None => forward.await,
        };
        if is_write {
            let mut world = world.lock();
            world.writes_under_way -= 1;
            world.last_write = clock::now();
        }
        answer
    };
    // A write goes on even if its sender gives up, or dies.
    if is_read { travel.await } else { tokio::spawn(travel).await? }
}

/// Each way takes a few milliseconds, so requests and answers overtake each other.
fn forward(world: SharedWorld, caller: Caller, call: Call) -> impl Future<Output = Answer> {
    let sent_at = clock::now();
    let (restores, [there, back]) = {
        let mut world = world.lock();
        (world.restores, [(); 2].map(|()| Duration::from_millis(world.random.u64(..8))))
    };
    async move {
        sleep(there).await;
        let mut troubles = world.lock().troubles(&caller, &call);
        for trouble in &troubles {
            if let Trouble::Slow(time) = trouble {
                sleep(*time).await;
            }
        }
        while troubles.contains(&Trouble::Silent) {
            sleep(LOOK_INTERVAL).await;
            troubles = world.lock().troubles(&caller, &call);
        }
        if troubles.contains(&Trouble::Down) || world.lock().restores != restores {
            return Err(cut());
        }
        if clock::now() > sent_at + PROMPT && world.lock().is_unforeseeable(&caller, &call) {
            return Err(cut());
        }
        let response = if troubles.contains(&Trouble::Forbidden) {
            failure(403, &json!({"message": format!("User cannot {} resource", call.verb())}))
        } else if troubles.contains(&Trouble::Endless) {
            endless()
        } else {
            world.lock().serve(&caller, &call)
        };
        sleep(back).await;
        Ok(response)
    }
}
