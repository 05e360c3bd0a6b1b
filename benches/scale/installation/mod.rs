//! The main case: 20 rules, three of them on the same 10,000 Pods. Its rows share one population and one first sync.

mod apps;
mod estate;
pub mod nodes;
mod pods;
mod probe;
mod rules;

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::cluster::{Cluster, cost_of_updates, discard, time_writes, wait_for_no_cpu, writes};
use crate::meter::{cpu_ms, peak_mib, settled_heap_mib};
use crate::results::{Results, Series};
use crate::support::{Object, Operator, eventually, runtime};
use crate::wire::{self, Call};
use crate::{Options, Row, limit};
use estate::Estate;
use probe::Probe;

pub const ROWS: [Row; 6] =
    [Row::PodLatency, Row::PodSync, Row::PodHeap, Row::PodStatus, Row::PodAdmission, Row::PodGrowth];
/// A binding carries labels to its Pod, as it does by default from Kubernetes 1.35.
const APISERVER_ARGS: &[&str] = &["--feature-gates=PodTopologyLabelsAdmission=true"];
/// Between two status updates during a first sync.
const STATUS_PAUSE: Duration = Duration::from_millis(200);

struct Installation<'a> {
    options: &'a Options,
    results: &'a Results,
    cluster: &'a Cluster,
    estate: Estate<'a>,
    series: Series<'a>,
}

pub fn measure(options: &Options, results: &Results) {
    let size = options.shrunk(10_000);
    let start = || Cluster::start_with(options, APISERVER_ARGS);
    Installation::create(options, results, &start(), size).measure();
    if options.wants(Row::PodGrowth) {
        let cluster = start();
        let tenth = Installation::create(options, results, &cluster, size / 10);
        tenth.first_sync(&tenth.operator());
    }
}

impl<'a> Installation<'a> {
    fn create(options: &'a Options, results: &'a Results, cluster: &'a Cluster, size: usize) -> Self {
        let estate = Estate::create(cluster, size);
        cluster.create_rules(rules::others(&cluster.test));
        Self { options, results, cluster, estate, series: results.series("metasync", None, size) }
    }

    fn measure(&self) {
        let options = self.options;
        if options.wants(Row::PodLatency) {
            self.latency();
        }
        if !options.wants_any(&ROWS[1..]) {
            return;
        }
        let operator = self.operator();
        let (rules, writes) = self.first_sync(&operator);
        if options.wants(Row::PodStatus) {
            self.status_updates(&operator);
        }
        if options.wants(Row::PodAdmission) && !options.is_earlier {
            self.births(&operator, &rules);
        }
        drop(operator);
        self.cluster.unregister();
        if options.wants(Row::PodSync) {
            self.limit(&writes);
        }
    }

    /// Returns once the 17 rules that do not write to Pods have done their work.
    fn operator(&self) -> Operator {
        let operator = self.cluster.operator();
        for (name, _) in rules::others(&self.cluster.test) {
            self.rule(&name).wait_synced();
        }
        wait_for_no_cpu(&operator);
        operator
    }

    fn rule(&self, name: &str) -> Object {
        self.cluster.test.object("metasync.dev/v1alpha1", "ClusterSyncRule", name)
    }

    fn pod_rules(&self) -> Vec<Object> {
        rules::on_pods(&self.cluster.test).iter().map(|(name, _)| self.rule(name)).collect()
    }

    /// Returns the three rules, and the writes that they made.
    fn first_sync(&self, operator: &Operator) -> (Vec<Object>, Vec<Call>) {
        let (cluster, series, rules) = (self.cluster, self.series, self.pod_rules());
        let (pods, due) = (self.estate.size as f64, self.estate.size * rules.len());
        let heap = settled_heap_mib(operator);
        self.options.pause_before(&[Row::PodSync, Row::PodHeap, Row::PodGrowth], operator);
        let (patches, conflicts, cpu) = (cluster.patches("pods"), cluster.conflicts("pods"), cpu_ms(operator));
        let create = || cluster.create_rules(rules::on_pods(&cluster.test));
        let server_cpu = cluster.server_cpu_ms();
        series.record("pod_sync_s", self.amid_status_updates(|| time_writes(operator, due, create)));
        series.record("pod_server_cpu_per_write_ms", (cluster.server_cpu_ms() - server_cpu) / due as f64);
        for rule in &rules {
            rule.wait_synced();
        }
        wait_for_no_cpu(operator);

        let (cpu, heap) = (cpu_ms(operator) - cpu, settled_heap_mib(operator) - heap);
        let (patches, conflicts) = (cluster.patches("pods") - patches, cluster.conflicts("pods") - conflicts);
        series.record("pod_writes_per_rule", (patches - conflicts) / due as f64);
        series.record("pod_conflicts_percent", 100.0 * conflicts / patches);
        series.record("pod_cpu_per_write_ms", cpu / due as f64);
        series.record("pod_heap_kib", heap * 1024.0 / pods);
        series.record("pod_peak_mib", peak_mib(operator));
        series.record("pods_cpu_ms", cpu);
        series.record("pods_heap_mib", heap);

        // By rule, so that the limit never has two writes to one Pod under way.
        let mut writes = vec![Vec::new(); rules.len()];
        self.estate.verify(self.estate.size, |pod| {
            for (rule, writes) in rules.iter().zip(&mut writes) {
                writes.push(limit::write_of_rule(pod, "Pod", &rule.name));
            }
        });
        (rules, writes.concat())
    }

    fn limit(&self, writes: &[Call]) {
        let (client, series) = (&self.cluster.account.client, self.results.series("limit", None, self.estate.size));
        let concurrency = limit::concurrency(self.options, series, client, writes, |_| self.estate.reset());
        self.estate.reset();
        let server_cpu = self.cluster.server_cpu_ms();
        series.record("pod_sync_s", self.amid_status_updates(|| limit::send(client, concurrency, writes)));
        series.record("pod_server_cpu_per_write_ms", (self.cluster.server_cpu_ms() - server_cpu) / writes.len() as f64);
    }

    /// Kubelets go on reporting while `work` runs.
    fn amid_status_updates<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let work = scope.spawn(work);
            while !work.is_finished() {
                self.cluster.send([self.estate.pod(fastrand::usize(..self.estate.size)).report_status()]);
                sleep(STATUS_PAUSE);
            }
            work.join().expect("the sync to end")
        })
    }

    /// A first sync of its own, so that the probes do not slow the timed one. It is cut short, and undone.
    fn latency(&self) {
        let (cluster, rules) = (self.cluster, self.pod_rules());
        let probe = Probe::create(cluster, &self.estate);
        let operator = self.operator();
        self.options.pause_before(&[Row::PodLatency], &operator);
        let (start, before) = (Instant::now(), writes(&operator));
        cluster.create_rules(rules::on_pods(&cluster.test));
        eventually("the first write", || writes(&operator) > before);
        self.series.record("pod_first_write_s", start.elapsed().as_secs_f64());
        // An edit that comes before a rule's first pass is only a part of that pass.
        for rule in &rules {
            rule.wait("a synced Pod", |rule| rule["status"]["targets"]["synced"].as_u64() > Some(0));
        }
        let end = before + (self.estate.size * rules.len()) as f64;
        self.amid_status_updates(|| probe.measure(self.series, rules.len(), || writes(&operator) < end));
        drop(operator);
        cluster.unregister();
        rules.iter().for_each(discard);
        probe.delete_pods();
        self.estate.reset();
    }

    fn status_updates(&self, operator: &Operator) {
        let count = self.options.shrunk(1000);
        let updates = (0..count).map(|turn| self.estate.pod(turn * self.estate.size / count).report_status()).collect();
        self.options.pause_before(&[Row::PodStatus], operator);
        let server_cpu = self.cluster.server_cpu_ms();
        let (cpu, plans) = cost_of_updates(self.cluster, operator, updates);
        self.series.record("pod_status_server_cpu_ms", (self.cluster.server_cpu_ms() - server_cpu) / count as f64);
        self.series.record("pod_status_cpu_ms", cpu);
        self.series.record("pod_status_plans", plans);
    }

    /// Gives the three rules `admission`, then creates and binds Pods as a ReplicaSet and the scheduler do.
    fn births(&self, operator: &Operator, rules: &[Object]) {
        let (test, size) = (&self.cluster.test, self.estate.size);
        for rule in rules {
            rule.merge("{spec: {admission: {}}}");
        }
        for rule in rules {
            rule.wait_synced();
        }
        let send =
            |call| serde_json::from_str::<Value>(&runtime().block_on(wire::send(&test.client, call))).expect("JSON");
        eventually("the webhook to take effect", || {
            let mut trial = self.estate.pod(size).create();
            *trial.uri_mut() = format!("{}&dryRun=All", trial.uri()).parse().expect("a URL");
            let annotations = &send(trial)["metadata"]["annotations"];
            rules.iter().all(|rule| annotations[format!("applied.metasync.dev/{}", rule.name)].is_string())
        });
        wait_for_no_cpu(operator);

        self.options.pause_before(&[Row::PodAdmission], operator);
        let (patches, born) = (self.cluster.patches("pods"), self.options.shrunk(200));
        for pod in (size..size + born).map(|number| self.estate.pod(number)) {
            send(pod.bind(send(pod.create_pending())["metadata"]["name"].as_str().expect("a name")));
        }
        wait_for_no_cpu(operator);
        self.series.record("pod_admitted_writes", self.cluster.patches("pods") - patches);
        self.estate.verify(size + born, |_| ());
    }
}
