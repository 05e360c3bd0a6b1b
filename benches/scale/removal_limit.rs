//! What a limit costs while it is not reached: CPU in ordinary life, and delay while the sources never hold still.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::Options;
use crate::cluster::{Cluster, PATIENCE, discard, wait_for_no_cpu, wait_until_idle};
use crate::meter::cpu_ms;
use crate::population::{LABELS, Population, Shape, name, source};
use crate::results::Results;
use crate::wire::{self, JSON, MERGE, call};

const SHAPE: Shape = Shape::SourceEach;
const NODE_INTERVAL: Duration = Duration::from_millis(1500);

/// A rule with no options and one with `unlimited` take turns on the same targets.
pub fn cpu(options: &Options, results: &Results) {
    let cluster = Cluster::start(options);
    let population = Population::create(&cluster.test, "bench", options.shrunk(2000), 0, &[SHAPE]);
    // A fifth stays within the default limit.
    let (size, losing) = (population.size, population.size / 5);
    let patch_source =
        |number, patch: &Value| call("PATCH", &format!("{}/{}", population.sources(SHAPE), name(number)), MERGE, patch);
    let mut unlimited = population.rule(SHAPE);
    unlimited["limits"] = json!({"removals": "unlimited"});
    let mut turns = [("default", population.rule(SHAPE)), ("unlimited", unlimited)];
    for _ in 0..options.trials {
        for (limit, spec) in &turns {
            let operator = cluster.operator();
            let (patches, start) = (cluster.patches("configmaps"), cpu_ms(&operator));
            let wait_for = |writes: usize| {
                cluster.wait_for_patches("configmaps", patches + writes as f64);
                wait_for_no_cpu(&operator);
                cpu_ms(&operator)
            };
            let rule = cluster.test.rule_named("bench", spec);
            wait_for(size);
            cluster.send((0..size).map(|number| population.edit_source(SHAPE, number).0));
            let before_removals = wait_for(2 * size);
            cluster.send(
                (0..losing).map(|number| patch_source(number, &json!({"metadata": {"labels": {LABELS[1]: null}}}))),
            );
            let end = wait_for(2 * size + losing);
            drop(operator);
            population.verify(SHAPE, |_| ());

            let series = results.series("metasync", None, size);
            series.record(&format!("{limit}_life_cpu_ms"), end - start);
            series.record(&format!("{limit}_removal_cpu_ms"), (end - before_removals) / losing as f64);
            discard(&rule);
            population.reset(size);
            cluster.send((0..losing).map(|number| patch_source(number, &source(number))));
        }
        turns.reverse();
    }
}

/// Each new Node changes a value on every target.
pub fn delay(options: &Options, results: &Results) {
    let (cluster, mut nodes) = (Cluster::start(options), options.shrunk(1000));
    let population = Population::create(&cluster.test, "bench", options.shrunk(100), 0, &[]);
    let node = |number| call("POST", "/api/v1/nodes", JSON, &json!({"metadata": {"name": name(number)}}));
    cluster.send((0..nodes).map(node));
    for (limit, changes) in [("unlimited", json!("unlimited")), ("limited", json!(population.size))] {
        let operator = cluster.operator();
        let rule = cluster.test.rule(json!({
            "source": {"apiVersion": "v1", "kind": "Node"},
            "targets": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": population.namespace}],
            "match": {"by": "All"},
            "labels": {"compute": {"nodes": "size(sources.filter(n, n.metadata.name.startsWith('service')))"}},
            "limits": {"changes": changes},
        }));
        wait_until_idle(&operator, population.size);
        let (is_done, start, before) = (AtomicBool::new(false), Instant::now(), nodes);
        scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) && start.elapsed() < PATIENCE {
                    wire::send_all(&cluster.test.client, 1, [node(nodes)]);
                    nodes += 1;
                    sleep(NODE_INTERVAL);
                }
            });
            let outdated = format!("{}?labelSelector=nodes={before}", population.targets());
            while !cluster.test.list(&outdated).is_empty() && start.elapsed() < PATIENCE {
                sleep(Duration::from_millis(100));
            }
            results
                .series("metasync", None, population.size)
                .record(&format!("{limit}_busy_s"), start.elapsed().as_secs_f64());
            is_done.store(true, Ordering::Relaxed);
        });
        drop(operator);
        discard(&rule);
        population.reset(population.size);
    }
}
