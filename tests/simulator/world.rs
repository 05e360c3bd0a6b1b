//! The clusters, and the model that sees every revision in them.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::watch, task::AbortHandle};

use super::{
    journal::Journal,
    model::{self, Id, Model, NAMESPACE, Revision},
    network::Outage,
    script::cluster_secrets,
    server::Server,
    support::{Mishap, Traffic},
    tally::Tally,
    weather::Weather,
};
use crate::{
    cluster::{Resource, clock},
    engine::{GuardCoverage, Registration},
    memory::Stored,
    object::ObjectKey,
    rule::Kind,
};

/// The operator's own cluster, and the one that a rule names. Those of the fleet are called as their Secrets are.
pub const HUB: &str = "hub";
pub use super::script::REMOTE;
pub const OPERATOR_NAMESPACE: &str = "operator";

pub type SharedWorld = Arc<Mutex<World>>;

pub struct World {
    pub servers: BTreeMap<String, Server>,
    /// The one that each cluster accepts, by its name.
    pub tokens: BTreeMap<String, String>,
    pub model: Model,
    pub journal: Journal,
    pub tally: Tally,
    pub random: Rng,
    pub weather: Weather,
    /// Each befalls the next request of its sort.
    pub armed: Vec<(Traffic, Mishap)>,
    pub outages: Vec<Outage>,
    /// The replicas that live, by their number.
    pub processes: BTreeMap<u64, AbortHandle>,
    /// It follows the rules at once. The webhook's configuration and certificate are not simulated.
    registration: Registration,
    /// One for each replica, since a channel wakes several readers in a random order.
    registered: Vec<watch::Sender<Registration>>,
    /// Writes to targets and rules that the operator has sent, and when the last one ended.
    pub writes_under_way: usize,
    pub last_write: Instant,
    /// Until then, a stalled request may keep a status from being written.
    pub stalled_until: Instant,
    pub restores: u32,
    began: Instant,
}

pub fn place(id: &Id) -> (Kind, ObjectKey) {
    (
        Kind::new(&id.kind.api_version(), id.kind.name()),
        ObjectKey::new(id.kind.is_namespaced().then_some(NAMESPACE), &id.name),
    )
}

/// The cluster in which the model knows the object.
pub fn home(id: &Id) -> String {
    match id.kind {
        model::Kind::Gizmo => REMOTE.to_owned(),
        model::Kind::Unit => {
            let (secrets, number) = (cluster_secrets(), id.name.trim_start_matches("object").parse::<usize>().unwrap());
            secrets[number % secrets.len()].name.clone()
        }
        _ => HUB.to_owned(),
    }
}

impl World {
    pub fn new(model: Model, mut random: Rng) -> Self {
        let names = [HUB, REMOTE].map(str::to_owned).into_iter().chain(cluster_secrets().map(|secret| secret.name));
        let largest_page = random.choice([2, 5, 500]).unwrap();
        Self {
            servers: names.map(|name| (name.clone(), Server::new(&name, largest_page))).collect(),
            tokens: BTreeMap::new(),
            model,
            journal: Journal::default(),
            tally: Tally::default(),
            random,
            weather: Weather::default(),
            armed: Vec::new(),
            outages: Vec::new(),
            processes: BTreeMap::new(),
            registration: Registration::unknown(),
            registered: Vec::new(),
            writes_under_way: 0,
            last_write: clock::now(),
            stalled_until: clock::now(),
            restores: 0,
            began: clock::now(),
        }
    }

    pub fn now(&self) -> Duration {
        clock::now() - self.began
    }

    pub fn server(&mut self, cluster: &str) -> &mut Server {
        self.servers.get_mut(cluster).unwrap()
    }

    pub fn note(&mut self, what: String) {
        self.journal.note(self.now(), what);
    }

    /// To be called after each write.
    pub fn publish(&mut self, cluster: &str, writer: &str) {
        for Stored { revision, kind, key, after, .. } in self.server(cluster).publish() {
            let known = model::Kind::ALL.into_iter().find(|it| kind.name.kind == it.name());
            let Some(id) = known.map(|kind| Id::new(kind, key.name())) else { continue };
            if key.namespace().is_some_and(|namespace| namespace != NAMESPACE) || home(&id) != cluster {
                continue;
            }
            let object: Value = after.as_ref().map(|text| serde_json::from_str(text).unwrap()).unwrap_or_default();
            if id.kind == model::Kind::Rule {
                self.register(&id, object["metadata"]["generation"].as_i64());
            }
            self.journal.revision(self.now(), revision, id.clone(), writer, after);
            self.model.observe(Revision { id, number: revision, object, seen_at: self.now() });
        }
    }

    pub fn register(&mut self, rule: &Id, generation: Option<i64>) {
        let Registration::Rules(rules) = &mut self.registration else { return };
        let coverage = GuardCoverage { generation, obstacle: None };
        if rules.insert(rule.name.as_str().into(), coverage.clone()) != Some(coverage) {
            self.registered.retain(|replica| replica.send(self.registration.clone()).is_ok());
        }
    }

    pub fn watch_registration(&mut self) -> watch::Receiver<Registration> {
        let (sender, receiver) = watch::channel(self.registration.clone());
        self.registered.push(sender);
        receiver
    }

    /// What it has sent still arrives.
    pub fn kill(&mut self, replica: u64) {
        if let Some(process) = self.processes.remove(&replica) {
            process.abort();
            self.note(format!("replica {replica} is killed"));
            self.model.excuse_statuses();
        }
    }

    /// Spares the wait for the Lease of a leader that is dead.
    pub fn free_lease(&mut self, name: &str) {
        let (kind, key) = (Resource::of_leases().kind, ObjectKey::new(Some(OPERATOR_NAMESPACE), name));
        let memory = &mut self.server(HUB).memory;
        let mut lease = memory.get(&kind, &key);
        if !lease.is_null() {
            lease["spec"]["holderIdentity"] = Value::Null;
            memory.store(&kind, &key, &Value::Null, lease);
        }
    }
}
