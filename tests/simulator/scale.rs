//! The engine alone on a large fleet: its CPU and its heap, through a first sync and a status update of every Pod.
//!
//! The Pods lie in a file between two requests, and the other objects are made anew for each list. So the heap of this
//! process is the engine's.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::File,
    os::unix::fs::FileExt,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

use super::{setting, support::yaml};
use crate::{
    api::{API_VERSION, Reason, RuleKind, RuleObject},
    cache::{StoreKey, StoreNews, WatchEffect, WatchId},
    cluster::{Change, Resource},
    engine::{Effect, Engine, Input, Now, PendingWrite, Report, Settings},
    memory::{MemoryCluster, Request},
    object::{Document, ObjectKey, Str},
    rule::{Installation, Kind},
    scheduler::WriteLimits,
    view::{News, RuleEvent, Share},
};

const PODS: usize = 1000;
const PODS_PER_APP: usize = 25;
const PODS_PER_NODE: usize = 50;
const PODS_PER_NAMESPACE: usize = 250;
const SLOT_BYTES: usize = 6 << 10;
const RULES: [(&str, &str, &str); 3] = [
    ("cost", "apiVersion: v1, kind: Namespace", "{by: Namespace}"),
    ("rack", "apiVersion: v1, kind: Node", "{by: Fields, fields: [{source: metadata.name, target: spec.nodeName}]}"),
    ("release", "apiVersion: apps/v1, kind: ReplicaSet", "{by: Owner}"),
];

fn metadata(cluster: usize, namespace: Option<usize>, name: &str, labels: Value) -> Value {
    let mut metadata = json!({
        "name": name,
        "uid": format!("{cluster:08}-{name:0>27}"),
        "resourceVersion": "1",
        "creationTimestamp": "2026-01-01T00:00:00Z",
    });
    metadata["labels"] = labels;
    json_patch::merge(&mut metadata, &json!({"namespace": namespace.map(|number| format!("team-{number}"))}));
    metadata
}

fn replica_set(cluster: usize, app: usize) -> Value {
    let labels = json!({"release": format!("{cluster}.{app}")});
    metadata(cluster, Some(app * PODS_PER_APP / PODS_PER_NAMESPACE), &format!("app-{app}"), labels)
}

/// As in the benchmark, 13 of its 30 values are the same in a cluster, 13 in an app, and 4 are its own.
fn pod(cluster: usize, number: usize) -> Value {
    let app = number / PODS_PER_APP;
    let entries = |counts: [usize; 3]| {
        let values = [format!("c{cluster}"), format!("c{cluster}-a{app}"), format!("c{cluster}-p{number}")];
        let values = counts.into_iter().zip(values).flat_map(|(count, value)| std::iter::repeat_n(value, count));
        values
            .enumerate()
            .map(|(at, value)| (format!("example.com/key-{at}"), format!("{value}-value-{at}")))
            .collect::<Value>()
    };
    let mut metadata =
        metadata(cluster, Some(number / PODS_PER_NAMESPACE), &format!("pod-{number}"), entries([9, 10, 1]));
    metadata["annotations"] = entries([4, 3, 3]);
    let (owner, claims) = (replica_set(cluster, app), |map: &str| {
        metadata[map].as_object().unwrap().keys().map(|key| (format!("f:{key}"), json!({}))).collect::<Value>()
    });
    let fields = json!({"f:metadata": {"f:labels": claims("labels"), "f:annotations": claims("annotations")}});
    metadata["managedFields"] =
        json!([{"manager": "kube-controller-manager", "operation": "Update", "fieldsV1": fields}]);
    metadata["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner["name"], "uid": owner["uid"], "controller": true}]);
    let spec = json!({"nodeName": format!("node-{}", number / PODS_PER_NODE)});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

fn cluster_of(key: &StoreKey) -> usize {
    key.access.cluster().map_or(0, |secret| secret.name.parse().unwrap())
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn heap_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let field = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    field.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}

struct Fleet {
    clusters: usize,
    engine: Engine,
    now: Now,
    wake_at: Option<Instant>,
    effects: VecDeque<Effect>,
    /// What the engine's steps have taken.
    cpu: Duration,
    rules: MemoryCluster,
    pods: File,
    /// By cluster.
    pod_watches: BTreeMap<usize, WatchId>,
    revision: u64,
    writes: usize,
    synced: BTreeMap<Str, i64>,
}

impl Fleet {
    fn new(clusters: usize) -> Self {
        let now = Now { instant: Instant::now(), time_of_day: Timestamp::now() };
        let settings = Settings {
            installation: Installation { namespace: "metasync-system".into(), ..Installation::default() },
            share: Share::Shard(None),
            limits: WriteLimits { concurrency: None, writes_per_second: 0 },
            seed: 0,
            stopwatch: Box::new(|_| Duration::ZERO),
        };
        Self {
            clusters,
            engine: Engine::new(Arc::default(), settings, now),
            now,
            wake_at: None,
            effects: VecDeque::new(),
            cpu: Duration::ZERO,
            rules: MemoryCluster::default(),
            pods: tempfile::tempfile().unwrap(),
            pod_watches: BTreeMap::new(),
            revision: 1,
            writes: 0,
            synced: BTreeMap::new(),
        }
    }

    fn step(&mut self, input: Input) {
        let before = thread_time();
        let effects = self.engine.step(input, self.now).unwrap();
        self.cpu += thread_time().saturating_sub(before);
        self.effects.extend(effects.list);
        self.wake_at = effects.wake_at;
    }

    fn tell(&mut self, watch: WatchId, news: StoreNews) {
        self.step(Input::News(News::Store(watch, news)));
    }

    fn write_rule(&mut self, name: &str, request: &Request) {
        let (kind, key) = (Kind::new(API_VERSION, RuleKind::Cluster.name()), ObjectKey::new(None, name));
        let json = self.rules.write(&kind, &key, request, self.now.time_of_day).ok().unwrap();
        self.rules.history.clear();
        let rule = Box::new(RuleObject::from_json(&json).unwrap());
        self.step(Input::News(News::Rules(RuleKind::Cluster, RuleEvent::Present(rule))));
    }

    fn list(&mut self, watch: WatchId) {
        let Some(key) = self.engine.rules().cache.store(watch).map(|store| store.key.clone()) else { return };
        let (cluster, kind) = (cluster_of(&key), &*key.kind.kind);
        let named = |prefix: &str, label: &str, number: usize| {
            metadata(cluster, None, &format!("{prefix}-{number}"), json!({label: format!("{cluster}.{number}")}))
        };
        let secret = |number: usize| {
            let mut secret = metadata(number, None, &number.to_string(), json!({}));
            secret["namespace"] = json!("metasync-system");
            secret
        };
        let only_metadata = |all: Vec<Value>| all.into_iter().map(|it| json!({"metadata": it}).to_string()).collect();
        let objects: Vec<String> = match kind {
            "Secret" => only_metadata((0..self.clusters).map(secret).collect()),
            "Namespace" => only_metadata((0..PODS / PODS_PER_NAMESPACE).map(|it| named("team", "cost", it)).collect()),
            "Node" => only_metadata((0..PODS / PODS_PER_NODE).map(|it| named("node", "rack", it)).collect()),
            "ReplicaSet" => only_metadata((0..PODS / PODS_PER_APP).map(|it| replica_set(cluster, it)).collect()),
            _ => {
                self.pod_watches.insert(cluster, watch);
                (0..PODS).map(|number| self.load(cluster, number)).collect()
            }
        };
        let version = if kind == "ReplicaSet" { "apps/v1" } else { "v1" };
        let resource = Resource::known(version, kind, "plural", !matches!(kind, "Namespace" | "Node"));
        let server = key.access.cluster().map(|_| format!("https://{cluster}.example.com").into());
        self.tell(watch, StoreNews::Linked { server, secret_version: "1".into() });
        self.tell(watch, StoreNews::Listing(Arc::new(resource)));
        for json in &objects {
            self.tell(watch, StoreNews::Change(Change::Present(json)));
        }
        self.tell(watch, StoreNews::Change(Change::Listed));
    }

    fn load(&self, cluster: usize, number: usize) -> String {
        let mut slot = vec![0; SLOT_BYTES];
        let read = self.pods.read_at(&mut slot, ((cluster * PODS + number) * SLOT_BYTES) as u64).unwrap();
        slot.truncate(memchr::memchr(0, &slot).unwrap_or(read));
        if slot.is_empty() { pod(cluster, number).to_string() } else { String::from_utf8(slot).unwrap() }
    }

    /// Stores the Pod, and tells its watch.
    fn store(&mut self, cluster: usize, number: usize, json: &str) {
        assert!(json.len() < SLOT_BYTES);
        self.pods
            .write_all_at(&[json.as_bytes(), &[0]].concat(), ((cluster * PODS + number) * SLOT_BYTES) as u64)
            .unwrap();
        let before = thread_time();
        let document = Document::parse(json).unwrap();
        self.cpu += thread_time().saturating_sub(before);
        self.tell(self.pod_watches[&cluster], StoreNews::Watched(&document));
    }

    fn write_pod(&mut self, write: Box<PendingWrite>) {
        let request = write.request().unwrap();
        let (cluster, kind, key) = (cluster_of(&write.store.key), &request.resource.kind, &request.target.key);
        let number = key.name().trim_start_matches("pod-").parse().unwrap();
        let mut server = MemoryCluster { revision: self.revision, ..MemoryCluster::default() };
        server.put(kind, key, Some(self.load(cluster, number).into()));
        let json =
            server.write(kind, key, &Request::Patch(request.patch(Vec::new())), self.now.time_of_day).ok().unwrap();
        (self.revision, self.writes) = (server.revision, self.writes + 1);
        self.step(Input::TargetAnswer(write, Ok(json.as_bytes())));
        self.store(cluster, number, &json);
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Watch(WatchEffect::Open(id, _) | WatchEffect::Relist(id)) => self.list(id),
            Effect::Watch(WatchEffect::Confirm(id, time)) => self.tell(id, StoreNews::Confirmed(time)),
            Effect::WriteTarget(write) => self.write_pod(write),
            Effect::WriteRule(rule, write) => {
                self.write_rule(write.object.name(), &Request::Patch(write.patch()));
                self.step(Input::RuleAnswer(rule, Ok(true)));
            }
            Effect::Report(Report::Rule { id, reason: Reason::Synced, counts, .. }) => {
                self.synced.insert(id, counts.synced);
            }
            _ => {}
        }
    }

    /// The clock follows the engine's CPU, as if it had a core to itself and the servers answered at once.
    fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        while !is_done(self) {
            let before = self.cpu;
            while let Some(effect) = self.effects.pop_front() {
                self.carry_out(effect);
            }
            let due = self.wake_at.expect("the engine has more to do").saturating_duration_since(self.now.instant);
            let pause = due.max(self.cpu.saturating_sub(before));
            self.now = Now { instant: self.now.instant + pause, time_of_day: self.now.time_of_day + pause };
            self.step(Input::Timer);
        }
    }
}

fn measure(clusters: usize) {
    let (mut fleet, heap, pods) = (Fleet::new(clusters), heap_mib(), clusters * PODS);
    for (name, source, pairing) in RULES {
        let within = "kubeConfig: {secretSelector: {name: '*'}}";
        let object = yaml(format!(
            "{{apiVersion: {API_VERSION}, kind: ClusterSyncRule, metadata: {{name: {name}}}, spec: {{source: {{{source}, {within}}},
              targets: [{{apiVersion: v1, kind: Pod, {within}}}], match: {pairing}, labels: {{include: [{name}]}}}}}}"
        ));
        fleet.write_rule(name, &Request::Put { manager: "test".into(), object });
    }
    for kind in RuleKind::ALL {
        fleet.step(Input::News(News::Rules(kind, RuleEvent::Listed)));
    }
    fleet.run_until(|fleet| fleet.synced.values().sum::<i64>() == i64::try_from(RULES.len() * pods).unwrap());
    assert_eq!(fleet.writes, RULES.len() * pods);
    let (first_sync, heap) = (std::mem::take(&mut fleet.cpu), heap_mib().saturating_sub(heap));

    for cluster in 0..clusters {
        for number in 0..PODS {
            let mut pod: Value = serde_json::from_str(&fleet.load(cluster, number)).unwrap();
            fleet.revision += 1;
            pod["status"] = json!({"phase": "Running"});
            pod["metadata"]["resourceVersion"] = json!(fleet.revision.to_string());
            fleet.store(cluster, number, &pod.to_string());
        }
        fleet.step(Input::Timer);
    }
    assert!(!fleet.effects.iter().any(|effect| matches!(effect, Effect::WriteTarget(_))));
    println!(
        "{pods} Pods in {clusters} clusters: first sync {first_sync:.1?} of CPU, heap {heap} MiB, a status update of each {:.1?}",
        fleet.cpu
    );
}

#[test]
fn a_fleet_takes_one_write_for_each_rule_and_pod() {
    measure(2);
}

#[test]
#[ignore = "run by `make scale`"]
fn a_large_fleet() {
    measure(setting("CLUSTERS").unwrap_or(100));
}
