//! Tenants that take all the memory and time that they can, and what that costs an administrator.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cluster::{Cluster, PATIENCE};
use crate::meter::peak_mib;
use crate::population::{Population, Shape};
use crate::results::Results;
use crate::support::{Greed, Object, admission_flags, poll};
use crate::{Options, Row, wire};

const TARGETS: usize = 100;

/// An administrator's edit and its reviews, first alone and then beside 20 tenants.
pub fn beside_an_administrator(options: &Options, results: &Results) {
    let (cluster, [listen, url]) = (Cluster::start(options), admission_flags());
    let (t, series) = (&cluster.test, results.series("metasync", None, TARGETS));
    let population = Population::create(t, "bench", TARGETS, 0, &[Shape::OneSource]);
    let tenants: Vec<_> = (0..options.shrunk(20)).map(|number| (format!("greedy-{number}"), greed(number))).collect();
    for (namespace, greed) in &tenants {
        t.prepare_tenant(namespace, greed);
    }
    let operator = cluster.operator_with(&[&listen, &url]);
    let rule = t.rule_named("bench", population.rule(Shape::OneSource));
    rule.wait_synced();
    rule.wait_guard("Guarded");

    let writes = || operator.logs().matches(r#"written rule="bench""#).count();
    let wipe = json!({"metadata": {"labels": null}});
    let url = format!("{}/{}?dryRun=All", population.targets(), crate::population::name(0));
    let measure = |edit: &str, review: &str| {
        for _ in 0..5 * options.trials {
            sleep(Duration::from_millis(700));
            let (goal, start) = (writes() + TARGETS, Instant::now());
            cluster.send([population.edit_source(Shape::OneSource, 0).0]);
            while writes() < goal {
                assert!(start.elapsed() < PATIENCE, "the writes never came");
                sleep(Duration::from_millis(5));
            }
            series.record(edit, start.elapsed().as_secs_f64() * 1000.0);
            let start = Instant::now();
            let answer = t.request("PATCH", &url, wire::MERGE, &wipe).expect("a dry run");
            assert!(answer["metadata"]["labels"].is_object(), "the review came too late");
            series.record(review, start.elapsed().as_secs_f64() * 1000.0);
        }
    };
    measure("lone_edit_ms", "lone_review_ms");
    options.pause_before(&[Row::GreedyTenants], &operator);
    for (namespace, greed) in &tenants {
        t.tenant_rules(namespace, &greed.specs);
    }
    measure("crowded_edit_ms", "crowded_review_ms");
    assert!(operator.metric("metasync_queue_depth", &[]) > 0.0, "the tenants had too little to do");
    population.verify(Shape::OneSource, |_| ());
    series.record("crowded_peak_mib", peak_mib(&operator));
}

fn greed(number: usize) -> Greed {
    match number % 10 {
        0 => Greed::dry_runs(8, 300),
        // Small enough not to be stopped, so that they plan throughout.
        1 => Greed::dry_runs(8, 150),
        2 => Greed::regular_expressions(),
        3 => Greed::long_keys(150),
        4 => Greed::large_values(),
        5 => Greed::large_objects(45),
        6 => Greed::large_rules(12),
        _ => Greed::random(number as u64, 4),
    }
}

/// Each tenant has random rules at the documented maxima. Each rule must work, or say what keeps it from that.
pub fn search(options: &Options, results: &Results) {
    const AT_ONCE: u64 = 4;
    let cluster = Cluster::start(options);
    let (t, operator) = (&cluster.test, cluster.operator());
    let rounds = options.shrunk(3 * options.trials as usize) as u64;
    let (mut count, mut limited) = (0, 0);
    for round in 0..rounds {
        let seeds = round * AT_ONCE..(round + 1) * AT_ONCE;
        let rules: Vec<_> = seeds.flat_map(|seed| t.tenant(&format!("seed-{seed}"), &Greed::random(seed, 3))).collect();
        for rule in &rules {
            let status = final_status(rule);
            let (ready, text) = (&status["conditions"][0], status.to_string());
            let works = ["Synced", "DryRun", "Conflict", "InvalidEntry", "AmbiguousSource"]
                .iter()
                .any(|it| ready["reason"] == *it);
            let names_limit =
                ["the limit of", "step limit", "memory limit", "time limit"].iter().any(|it| text.contains(it));
            assert!(works || names_limit, "{}: {ready}", rule.url());
            (count, limited) = (count + 1, limited + u32::from(names_limit));
        }
        rules.iter().for_each(Object::delete);
    }
    let series = results.series("metasync", None, count);
    series.record("search_peak_mib", peak_mib(&operator));
    series.record("search_limited_rules", limited.into());
}

fn final_status(rule: &Object) -> Value {
    poll(|| {
        let status = rule.at("/status");
        let reason = status["conditions"][0]["reason"].as_str().unwrap_or("Progressing");
        if reason == "Progressing" { Err(format!("{}: {}", rule.url(), status["conditions"][0])) } else { Ok(status) }
    })
}
