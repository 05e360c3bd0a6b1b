//! The rows that are measured at each size. They share one population, and take turns on it.

use std::cell::OnceCell;
use std::thread::sleep;
use std::time::Instant;

use crate::cluster::{Cluster, WATCH_RENEWAL, discard, time_writes, wait_until_idle, wait_until_synced};
use crate::latency::{self, Probe, percentile};
use crate::meter::{cpu_ms, peak_mib};
use crate::population::{LABELS, Population, Shape, fresh_value};
use crate::results::{Results, Series};
use crate::support::{Object, Operator, run};
use crate::wire::{self, Call};
use crate::{Options, Row, limit};

/// Above this size, what takes a further write to every target is done as seldom as it can be.
const MODERATE: usize = 10_000;
pub const ROWS: [Row; 5] = [Row::FirstSync, Row::Latency, Row::LatencyUnderLoad, Row::Rest, Row::Memory];

struct Bench<'a> {
    options: &'a Options,
    results: &'a Results,
    cluster: &'a Cluster,
    population: Population<'a>,
    size: usize,
    /// The operator's first sync, for the limit to repeat.
    writes: OnceCell<Vec<Call>>,
    concurrency: OnceCell<usize>,
}

pub fn measure(options: &Options, results: &Results) {
    for &size in &options.sizes {
        measure_at(options, results, size);
    }
}

fn measure_at(options: &Options, results: &Results, size: usize) {
    let cluster = Cluster::start(options);
    let population = Population::create(&cluster.test, "bench", size, 0, &options.shapes);
    let (writes, concurrency) = Default::default();
    let bench = Bench { options, results, cluster: &cluster, population, size, writes, concurrency };
    // It has nothing to do, but hardly any installation has only one rule.
    let other_rule = options.wants(Row::FirstSync).then(|| cluster.test.set_rule("other", "{a: b}", "{}"));
    let trials = if options.wants(Row::FirstSync) && size <= MODERATE { options.trials } else { 1 };
    for trial in 1..=trials {
        // By turns, so that neither shape always follows the limit's run.
        let mut shapes = options.shapes.clone();
        if trial % 2 == 0 {
            shapes.reverse();
        }
        for (turn, shape) in shapes.into_iter().enumerate() {
            let (operator, rule) = bench.first_sync(shape, other_rule.as_ref());
            if trial == trials {
                bench.after_first_sync(operator, shape);
            } else {
                drop(operator);
            }
            discard(&rule);
            cluster.unregister();
            // Between the shapes, to be close in time to both.
            if turn == 0 && options.wants(Row::FirstSync) {
                bench.limit_first_sync();
            }
        }
        if options.wants(Row::FirstSync) && options.wants(Row::Kubectl) && size <= MODERATE && trial == 1 {
            bench.kubectl_first_sync();
        }
    }
    if options.wants(Row::LatencyUnderLoad) {
        bench.latency_under_load();
    }
}

impl Bench<'_> {
    fn series(&self, client: &'static str, shape: Option<Shape>) -> Series<'_> {
        self.results.series(client, shape, self.size)
    }

    fn create_rule(&self, population: &Population, shape: Shape) -> Object {
        self.cluster.test.rule_named(population.namespace, population.rule(shape))
    }

    fn first_sync(&self, shape: Shape, other_rule: Option<&Object>) -> (Operator, Object) {
        if self.writes.get().is_some() {
            self.population.reset(self.size);
        }
        let operator = self.cluster.operator();
        if let Some(rule) = other_rule {
            rule.wait_reason("NoTargets");
        }
        self.options.pause_before(&[Row::FirstSync, Row::Memory, Row::Rest], &operator);
        let (patches, cpu) = (self.cluster.patches("configmaps"), cpu_ms(&operator));
        let (server_cpu, mut rule) = (self.cluster.server_cpu_ms(), None);
        let seconds = time_writes(&operator, self.size, || rule = Some(self.create_rule(&self.population, shape)));
        wait_until_idle(&operator, self.size);

        let (series, size) = (self.series("metasync", Some(shape)), self.size as f64);
        if self.options.wants(Row::FirstSync) {
            series.record("first_sync_s", seconds);
        }
        series.record("server_cpu_per_target_ms", (self.cluster.server_cpu_ms() - server_cpu) / size);
        series.record("cpu_per_target_ms", (cpu_ms(&operator) - cpu) / size);
        series.record("first_sync_writes_per_target", (self.cluster.patches("configmaps") - patches) / size);
        let mut writes = Vec::new();
        self.population
            .verify(shape, |target| writes.push(limit::write_of_rule(target, "ConfigMap", self.population.namespace)));
        self.writes.get_or_init(|| writes);
        (operator, rule.expect("it was created"))
    }

    fn known_writes(&self) -> &[Call] {
        self.writes.get().expect("the operator goes first")
    }

    /// Finding it out rewrites the first targets.
    fn best_concurrency(&self) -> usize {
        *self.concurrency.get_or_init(|| {
            let (series, client) = (self.series("limit", None), &self.cluster.account.client);
            limit::concurrency(self.options, series, client, self.known_writes(), |count| self.population.reset(count))
        })
    }

    /// Leaves the targets reset, and returns what sends the writes.
    fn prepare_limit(&self) -> impl FnOnce() -> f64 + Send {
        let (client, writes, concurrency) =
            (&self.cluster.account.client, self.known_writes(), self.best_concurrency());
        self.population.reset(self.size);
        move || limit::send(client, concurrency, writes)
    }

    fn limit_first_sync(&self) {
        let (series, send, server_cpu) =
            (self.series("limit", None), self.prepare_limit(), self.cluster.server_cpu_ms());
        series.record("first_sync_s", send());
        series.record("server_cpu_per_target_ms", (self.cluster.server_cpu_ms() - server_cpu) / self.size as f64);
    }

    /// One command can give the targets only the same values, and no annotation, so it does less than the others.
    fn kubectl_first_sync(&self) {
        self.population.reset(self.size);
        let mut command = self.cluster.kubectl(self.population.namespace);
        command.args(["label", "configmaps", "--all"]).args(LABELS.map(|key| format!("{key}={}", fresh_value())));
        let start = Instant::now();
        let output = run(&mut command, "").success();
        self.series("kubectl", None).record("first_sync_s", start.elapsed().as_secs_f64());
        assert_eq!(output.lines().filter(|line| line.ends_with(" labeled")).count(), self.size);
    }

    fn after_first_sync(&self, mut operator: Operator, shape: Shape) {
        let series = self.series("metasync", Some(shape));
        if self.options.wants(Row::Rest) && self.size <= MODERATE {
            self.edit(&operator, shape);
        }
        if self.options.wants(Row::Memory) {
            self.cluster.force_relist(&operator, &self.population);
        }
        let peak = peak_mib(&operator);
        if self.options.wants(Row::Memory) || self.options.wants(Row::Rest) {
            let (writes, start) = (self.all_writes(), Instant::now());
            operator.restart();
            wait_until_synced(&operator, self.size);
            series.record("restart_s", start.elapsed().as_secs_f64());
            wait_until_idle(&operator, self.size);
            series.record("restart_writes", self.all_writes() - writes);
        }
        if self.options.wants(Row::Memory) {
            series.record("peak_memory_mib", peak.max(peak_mib(&operator)));
        }
        if self.options.wants(Row::Rest) {
            let (writes, cpu) = (self.all_writes(), cpu_ms(&operator));
            sleep(WATCH_RENEWAL);
            series.record("rest_cpu_percent", (cpu_ms(&operator) - cpu) / WATCH_RENEWAL.as_secs_f64() / 10.0);
            series.record("rest_writes", self.all_writes() - writes);
        }
        if self.options.wants(Row::Latency) {
            self.options.pause_before(&[Row::Latency], &operator);
            match shape {
                Shape::OneSource => self.latency_of_one_source(operator),
                Shape::SourceEach => self.latency_of_pairs(operator),
            }
        }
    }

    /// To targets, rules and their status.
    fn all_writes(&self) -> f64 {
        let rules = "clustersyncrules";
        self.cluster.patches("configmaps") + self.cluster.patches(rules) + self.cluster.status_patches(rules)
    }

    /// Edits the one source, or some of the many.
    fn edit(&self, operator: &Operator, shape: Shape) {
        let (sources, changed) = match shape {
            Shape::OneSource => (vec![0], self.size),
            Shape::SourceEach => (latency::pairs(&self.population), latency::PAIRS),
        };
        let edits = sources.into_iter().map(|number| self.population.edit_source(shape, number).0).collect::<Vec<_>>();
        let patches = self.cluster.patches("configmaps");
        let seconds = time_writes(operator, changed, || wire::send_all(&self.cluster.test.client, 1, edits));
        if shape == Shape::OneSource {
            self.series("metasync", Some(shape)).record("edit_to_last_write_s", seconds);
        }
        wait_until_idle(operator, self.size);
        let per_target = (self.cluster.patches("configmaps") - patches) / changed as f64;
        self.series("metasync", Some(shape)).record("edit_writes_per_target", per_target);
        self.population.verify(shape, |_| ());
    }

    /// An edit is due on every target, so the median is the time that half of them take.
    fn latency_of_one_source(&self, mut operator: Operator) {
        let record = |client, seconds| {
            self.series(client, Some(Shape::OneSource)).record("latency_median_ms", seconds * 1000.0);
        };
        let trials = match self.size {
            ..MODERATE => self.options.trials,
            MODERATE => self.options.few_trials(),
            _ => 1,
        };
        for trial in 0..trials {
            if trial > 0 {
                operator.restart();
                wait_until_idle(&operator, self.size);
            }
            let (edit, half) = (self.population.edit_source(Shape::OneSource, 0).0, self.size / 2);
            record("metasync", time_writes(&operator, half, || wire::send_all(&self.cluster.test.client, 1, [edit])));
            operator.kill();
            record(
                "limit",
                limit::fan_out(&self.cluster.account.client, self.best_concurrency(), &self.population, half),
            );
        }
    }

    fn latency_of_pairs(&self, mut operator: Operator) {
        let record = |client, median| self.series(client, Some(Shape::SourceEach)).record("latency_median_ms", median);
        for trial in 0..self.options.trials {
            if trial > 0 {
                operator.restart();
                wait_until_idle(&operator, self.size);
            }
            record("metasync", Probe::new(&self.population).median_ms());
            operator.kill();
            let relay = limit::relay(&self.cluster.account.client, &self.population, &latency::pairs(&self.population));
            record("limit", Probe::new(&self.population).median_ms());
            drop(relay);
        }
        if self.options.wants(Row::Kubectl) {
            record("kubectl", Probe::new(&self.population).kubectl_median_ms(self.cluster));
        }
    }

    /// A small rule's latency while the large one makes its first sync; for the limit, a relay's while it sends.
    fn latency_under_load(&self) {
        let record = |client, shape, samples: Vec<f64>| {
            self.series(client, shape).record("loaded_latency_samples", samples.len() as f64);
            self.series(client, shape).record("loaded_latency_p99_ms", percentile(samples, 99));
        };
        let small = Population::create(&self.cluster.test, "probe", latency::PAIRS, 0, &[Shape::SourceEach]);
        self.create_rule(&small, Shape::SourceEach);
        let trials = 0..self.options.few_trials();
        for &shape in &self.options.shapes {
            let samples = trials.clone().flat_map(|_| self.latency_during_first_sync(&small, shape));
            record("metasync", Some(shape), samples.collect());
        }
        let _relay = limit::relay(&self.cluster.account.client, &small, &latency::pairs(&small));
        let samples = trials.flat_map(|_| {
            let send = self.prepare_limit();
            Probe::new(&small).during(send)
        });
        record("limit", None, samples.collect());
    }

    fn latency_during_first_sync(&self, small: &Population, shape: Shape) -> Vec<f64> {
        self.population.reset(self.size);
        let operator = self.cluster.operator();
        wait_until_idle(&operator, small.size);
        self.options.pause_before(&[Row::LatencyUnderLoad], &operator);
        let (test, population, mut rule) = (&self.cluster.test, &self.population, None);
        let samples = Probe::new(small).during(|| {
            rule = Some(test.rule_named(population.namespace, population.rule(shape)));
            wait_until_synced(&operator, small.size + population.size);
        });
        drop(operator);
        discard(&rule.expect("it was created"));
        samples
    }
}
