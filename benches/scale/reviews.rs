//! What a review costs the operator as more and more rules select the object, and which writes take a review at all.

use serde_json::{Value, json};

use crate::Options;
use crate::cluster::{Cluster, wait_for_no_cpu};
use crate::meter::cpu_ms;
use crate::results::Results;
use crate::support::{Object, admission_flags};

const REVIEWS: usize = 100;

/// The requests are dry runs, so that no watch event adds to the CPU.
pub fn cpu(options: &Options, results: &Results) {
    let (cluster, [listen, url]) = (Cluster::start(options), admission_flags());
    let (t, operator) = (&cluster.test, cluster.operator_with(&[&listen, &url]));
    t.namespace("{name: shop, labels: {team: red}}");
    let keys = |count| -> Value { (0..count).map(|number| (format!("example.com/own-{number}"), "value")).collect() };
    let metadata = |name| json!({"name": name, "namespace": "shop", "labels": keys(20), "annotations": keys(10)});
    let pod = t.pod(metadata("stored"));
    let new_pod = json!({"metadata": metadata("new"), "spec": {"containers": [{"name": "main", "image": "app:1"}]}});
    let rule = |number: usize, asks_for_admission: bool| {
        let mut spec = json!({
            "source": {"apiVersion": "v1", "kind": "Namespace"},
            "targets": [{"apiVersion": "v1", "kind": "Pod", "namespace": "shop"}],
            "match": {"by": "Namespace"},
            "labels": {"include": ["team"], "rename": [{"from": "team", "to": format!("team-{number}")}]},
        });
        if asks_for_admission {
            spec["admission"] = json!({});
        }
        t.rule_named(&format!("rule-{number}"), spec)
    };
    let wait_guarded = |rule: &Object| {
        rule.wait_synced();
        rule.wait_guard("Guarded");
    };

    wait_guarded(&rule(0, false));
    for number in 0..options.shrunk(REVIEWS) {
        pod.merge(json!({"metadata": {"labels": {format!("added-{number}"): "x"}}}));
        pod.merge(json!({"spec": {"activeDeadlineSeconds": 10_000 - number}}));
    }
    results.series("metasync", None, 2 * REVIEWS).record("harmless_write_reviews", operator.reviews() as f64);
    pod.delete();
    let pod = t.pod(metadata("stored"));

    for count in [1, 10, 100] {
        (0..count).map(|number| rule(number, true)).collect::<Vec<_>>().iter().for_each(wait_guarded);
        let nulls: Value = (0..count).map(|number| (format!("team-{number}"), Value::Null)).collect();
        let (wipe, url) = (json!({"metadata": {"labels": nulls}}), format!("{}?dryRun=All", pod.url()));
        let requests: [(_, &dyn Fn() -> _); 2] = [
            ("create_review_cpu_ms", &|| t.post(&format!("{}?dryRun=All", pod.collection), &new_pod)),
            ("wipe_review_cpu_ms", &|| t.request("PATCH", &url, "application/merge-patch+json", &wipe)),
        ];
        for _ in 0..options.trials {
            for (measure, send) in requests {
                wait_for_no_cpu(&operator);
                let (cpu, reviews) = (cpu_ms(&operator), operator.reviews());
                for _ in 0..options.shrunk(REVIEWS) {
                    let labels = send().expect("a dry run")["metadata"]["labels"].take();
                    assert_eq!(labels.as_object().map(serde_json::Map::len), Some(20 + count), "it lacks keys");
                }
                let each = (cpu_ms(&operator) - cpu) / (operator.reviews() - reviews) as f64;
                results.series("metasync", None, count).record(measure, each);
            }
        }
    }
}
