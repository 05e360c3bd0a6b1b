//! What expressions cost: for each target, and for an update that changes nothing that they read.

use serde_json::json;

use crate::cluster::{Cluster, cost_of_updates, discard, wait_for_no_cpu, wait_until_idle};
use crate::installation::nodes;
use crate::meter::cpu_ms;
use crate::population::{LABELS, Population, Shape};
use crate::results::Results;
use crate::wire::{JSON, call};
use crate::{Options, Row};

const SHAPE: Shape = Shape::OneSource;

/// Two rules that write the same entries take turns on the same targets.
pub fn cpu_per_target(options: &Options, results: &Results) {
    let cluster = Cluster::start(options);
    let population = Population::create(&cluster.test, "bench", options.shrunk(2000), 0, &[SHAPE]);
    let [release, team, cost_centre] = LABELS;
    let mut computing = population.rule(SHAPE);
    computing["labels"] = json!({"compute": {
        release: format!("toLabel(source.metadata.labels['{release}'])"),
        team: format!("source.metadata.labels[?'{team}'].orValue('nobody').lowerAscii()"),
        cost_centre: format!("target.metadata.name.matches('^service-') ? source.metadata.labels['{cost_centre}'] : 'shared'"),
    }});
    let mut turns = [("copied_cpu_per_target_ms", population.rule(SHAPE)), ("computed_cpu_per_target_ms", computing)];
    for trial in 0..options.trials {
        for (turn, (measure, spec)) in turns.iter().enumerate() {
            if trial > 0 || turn > 0 {
                population.reset(population.size);
            }
            let operator = cluster.operator();
            if spec["labels"]["compute"].is_object() {
                options.pause_before(&[Row::Expressions], &operator);
            }
            let (patches, cpu) = (cluster.patches("configmaps"), cpu_ms(&operator));
            let rule = cluster.test.rule_named("bench", spec);
            cluster.wait_for_patches("configmaps", patches + population.size as f64);
            wait_for_no_cpu(&operator);
            let spent = cpu_ms(&operator) - cpu;
            drop(operator);
            population.verify(SHAPE, |_| ());
            results.series("metasync", None, population.size).record(measure, spent / population.size as f64);
            discard(&rule);
        }
        turns.reverse();
    }
}

/// The rule reads two fields of each Node's status, and a heartbeat changes others.
pub fn node_status(options: &Options, results: &Results) {
    let (cluster, count) = (Cluster::start(options), options.shrunk(1000));
    nodes::create(&cluster, count);
    let facts = cluster.test.config_map("{name: facts}");
    let operator = cluster.operator();
    cluster.test.rule(json!({
        "source": {"apiVersion": "v1", "kind": "Node"},
        "targets": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "$ID", "name": "facts"}],
        "match": {"by": "All"},
        "labels": {"compute": {
            "has-gpu": "sources.exists(n, 'nvidia.com/gpu' in n.status.capacity)",
            "minor": "sources.map(n, int(n.status.nodeInfo.kubeletVersion.split('.')[1])).min()",
        }},
    }));
    facts.wait_labels("{has-gpu: 'false', minor: '34'}");
    wait_until_idle(&operator, 1);

    options.pause_before(&[Row::NodeStatus], &operator);
    let (cpu, plans) = cost_of_updates(&cluster, &operator, (0..count).map(nodes::heartbeat).collect());
    // An operator that had missed the updates would have looked cheap.
    cluster.send([nodes::patch_status(0, &json!({"capacity": {"nvidia.com/gpu": "1"}}))]);
    facts.wait_labels("{has-gpu: 'true', minor: '34'}");
    let series = results.series("metasync", None, count);
    series.record("node_status_cpu_ms", cpu);
    series.record("node_status_plans", plans);
}

/// Each target takes the keys of all the sources, and then a source is added.
pub fn merged_sources(options: &Options, results: &Results) {
    let by_group = json!([{"source": "metadata.labels.group", "target": "metadata.labels.group"}]);
    let pairings = [
        ("all_added_cpu_ms", json!({"by": "All"})),
        ("merge_added_cpu_ms", json!({"by": "Fields", "multiple": "Merge", "fields": by_group})),
    ];
    for size in [options.shrunk(100), 10 * options.shrunk(100)] {
        let cluster = Cluster::start(options);
        let create = |resource: &str, number: usize| {
            let object = json!({"metadata": {"name": format!("n{number}"), "labels": {"group": "a", "zone": "b"}}});
            call("POST", &format!("/api/v1/namespaces/{}/{resource}", cluster.test.id), JSON, &object)
        };
        cluster.send((0..size).flat_map(|number| [create("secrets", number), create("configmaps", number)]));
        let (operator, mut sources) = (cluster.operator(), size);
        for (measure, pairing) in &pairings {
            let rule = cluster.test.rule(json!({
                "source": {"apiVersion": "v1", "kind": "Secret", "namespace": "$ID"},
                "targets": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "$ID"}],
                "match": pairing,
                "annotations": {
                    "from": "metadata.labels",
                    "include": ["zone"],
                    "compute": {"has-gpu": "sources.exists(s, 'gpu' in s.metadata.labels)"},
                },
            }));
            rule.wait_synced();
            wait_until_idle(&operator, size);
            for _ in 0..options.trials {
                let (cpu, plans) = cost_of_updates(&cluster, &operator, vec![create("secrets", sources)]);
                assert!(plans >= size as f64, "the new source was missed");
                results.series("metasync", None, size).record(measure, cpu);
                sources += 1;
            }
        }
    }
}
