//! What the webhook adds to a create, how long a review takes beside a bulk sync, and what a standby holds.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cluster::{Cluster, time_writes, wait_for_no_cpu};
use crate::latency::percentile;
use crate::meter::peak_mib;
use crate::population::{ANNOTATION, LABELS, Population, Shape};
use crate::results::Results;
use crate::support::{Operator, Verdict, admission_flags, eventually, runtime, start_webhook};
use crate::wire::{self, JSON, call};
use crate::{Options, Row};

const SHAPE: Shape = Shape::OneSource;
const CREATES: usize = 200;
/// Lets the work that follows one create end before the next.
const PAUSE: Duration = Duration::from_millis(5);
/// Of the further rules, so many select the new objects.
const SELECTING: usize = 2;

/// The baseline and the operator take turns, each on a control plane of its own.
pub fn creates(options: &Options, results: &Results) {
    let (plain, guarded) = (Cluster::start(options), Cluster::start(options));
    let [mut baseline, mut targets] = [&plain, &guarded].map(empty_population);
    register_fixed_patch(&plain);
    wait_for_webhook(&baseline);
    let operator = start_operator(&guarded);
    guard(&guarded, &targets);
    for (measure, further_rules) in [("create_median_ms", 0), ("create_100_rules_median_ms", 99)] {
        add_rules(&guarded, &targets, further_rules);
        wait_for_no_cpu(&operator);
        options.pause_before(&[Row::Admission], &operator);
        let writes = guarded.patches("configmaps");
        for trial in 0..=options.trials {
            for (client, cluster, population) in
                [("limit", &plain, &mut baseline), ("metasync", &guarded, &mut targets)]
            {
                let numbers = population.size..population.size + options.shrunk(CREATES);
                population.size = numbers.end;
                let median = percentile(create_ms(cluster, population, numbers).collect(), 50);
                // The first trial warms up.
                if trial > 0 {
                    results.series(client, Some(SHAPE), CREATES).record(measure, median);
                }
            }
        }
        wait_for_no_cpu(&operator);
        targets.verify(SHAPE, |_| ());
        results
            .series("metasync", Some(SHAPE), CREATES)
            .record("create_writes", guarded.patches("configmaps") - writes);
    }
}

pub fn beside_a_bulk_sync(options: &Options, results: &Results) {
    for &size in &options.sizes {
        beside_a_sync_of(options, results, size);
    }
}

fn beside_a_sync_of(options: &Options, results: &Results, size: usize) {
    let (cluster, series) = (Cluster::start(options), results.series("metasync", Some(SHAPE), size));
    let (bulk, targets) = (Population::create(&cluster.test, "bulk", size, 0, &[SHAPE]), empty_population(&cluster));
    let leader = start_operator(&cluster);
    guard(&cluster, &targets);
    let standby = start_operator(&cluster);

    options.pause_before(&[Row::AdmissionUnderLoad], &leader);
    let before = review_buckets(&leader);
    thread::scope(|scope| {
        let sync =
            scope.spawn(|| time_writes(&leader, size, || drop(cluster.test.rule_named("bulk", bulk.rule(SHAPE)))));
        create_ms(&cluster, &targets, 0..usize::MAX).find(|_| sync.is_finished());
    });
    let during: Vec<_> =
        review_buckets(&leader).iter().zip(before).map(|(&(bound, now), (_, then))| (bound, now - then)).collect();
    let reviews = during.last().expect("a histogram has buckets").1;
    let (p99, _) = during.iter().find(|(_, count)| *count >= 0.99 * reviews).expect("the last bucket has all");
    series.record("loaded_reviews", reviews);
    series.record("loaded_review_p99_ms", p99 * 1000.0);

    bulk.verify(SHAPE, |_| ());
    series.record("standby_peak_mib", peak_mib(&standby));
    series.record("leader_peak_mib", peak_mib(&leader));
}

fn empty_population(cluster: &Cluster) -> Population<'_> {
    Population::create(&cluster.test, "born", 0, 0, &[SHAPE])
}

/// The first one leads.
fn start_operator(cluster: &Cluster) -> Operator {
    let [listen, url] = admission_flags();
    cluster.operator_with(&["--leader-elect", &listen, &url])
}

fn guard(cluster: &Cluster, targets: &Population) {
    let mut spec = targets.rule(SHAPE);
    spec["admission"] = json!({});
    cluster.test.rule_named("born", spec).wait_reason("NoTargets");
    wait_for_webhook(targets);
}

/// Each copies a key of its own to the targets of one tier.
fn add_rules(cluster: &Cluster, targets: &Population, count: usize) {
    let rules = (0..count).map(|number| {
        let tier = if number < SELECTING { "backend".to_owned() } else { format!("tier-{number}") };
        let mut spec = targets.rule(SHAPE);
        spec["targets"][0]["selector"] = json!({"matchLabels": {"tier": tier}});
        spec["labels"] =
            json!({"include": [LABELS[1]], "rename": [{"from": LABELS[1], "to": format!("team-{number}")}]});
        spec["admission"] = json!({});
        spec.as_object_mut().expect("a spec").remove("annotations");
        cluster.test.rule_named(&format!("further-{number}"), spec)
    });
    for (number, rule) in rules.collect::<Vec<_>>().iter().enumerate() {
        rule.wait_reason(if number < SELECTING { "Synced" } else { "NoTargets" });
    }
}

fn register_fixed_patch(cluster: &Cluster) {
    let add = |map, key: &str| json!({"op": "add", "path": format!("/metadata/{map}/{}", key.replace('/', "~1")), "value": "fixed"});
    let patch: Value = LABELS.iter().map(|key| add("labels", key)).chain([add("annotations", ANNOTATION)]).collect();
    cluster.test.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "fixed"},
        "webhooks": [{
            "name": "fixed.example.com",
            "clientConfig": start_webhook(move |_| Verdict::Patch(patch.clone())),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        }],
    }));
}

fn wait_for_webhook(targets: &Population) {
    let url = format!("{}?dryRun=All", targets.targets());
    eventually("the webhook to take effect", || {
        targets.admin.post(&url, &targets.target(0)).is_ok_and(|born| born["metadata"]["labels"][LABELS[0]].is_string())
    });
}

/// Creates a target for each sample that is drawn.
fn create_ms(cluster: &Cluster, targets: &Population, numbers: Range<usize>) -> impl Iterator<Item = f64> {
    numbers.map(|number| {
        thread::sleep(PAUSE);
        let create = call("POST", &targets.targets(), JSON, &targets.target(number));
        let start = Instant::now();
        let born = runtime().block_on(wire::send(&cluster.account.client, create));
        let elapsed = start.elapsed();
        assert!(born.contains(LABELS[0]), "a target was stored without its keys: {born}");
        elapsed.as_secs_f64() * 1000.0
    })
}

/// The upper bound of each bucket in seconds, and the reviews within it.
fn review_buckets(operator: &Operator) -> Vec<(f64, f64)> {
    let bucket = |line: &str| {
        let (bound, count) = line.strip_prefix("metasync_admission_review_seconds_bucket{le=\"")?.split_once("\"} ")?;
        Some((bound.parse().ok()?, count.parse().ok()?))
    };
    operator.http("/metrics").1.lines().filter_map(bucket).collect()
}
