//! Answers that never end, and connections that the server ends.

use serde_json::json;

use crate::support::{Admitting, Mishap, PlaneOptions, Test, Traffic, Widgets, assert_mentions, eventually};

#[test]
fn an_answer_that_never_ends_is_given_up_on_while_other_rules_go_on() {
    let t = Widgets::on(Test::shared());
    let (widget, (source, target)) = (t.widget("{name: a}"), t.pair("{step: '0'}", "{}"));
    let proxy = t.proxy();
    let mut operator = t.operator_behind(&proxy, &[]);
    let rule = t.install("set", "targets: [{$W}], labels: {set: {team: red}}");
    t.copy_rule("{}");
    widget.wait_labels("{team: red}");

    let lists = [Traffic::Lists("widgets"), Traffic::Probes("widgets")];
    for (step, sorts) in [&lists[..], &[Traffic::Watch("widgets")]].into_iter().enumerate() {
        for traffic in sorts {
            proxy.arm(*traffic, Mishap::Endless, u32::MAX);
        }
        operator.restart();
        let status = rule.wait_reason("ClusterUnreachable");
        assert_mentions(status, &["size limit", "16 MiB"]);
        source.label(json!({"step": format!("after-{step}")}));
        target.wait_labels(json!({"step": format!("after-{step}")}));
        operator.assert_within_memory_limit();
        proxy.heal();
        rule.wait_synced();
    }

    proxy.arm(Traffic::Writes("widgets"), Mishap::Endless, 1);
    widget.label("{team: null}");
    eventually("the answer to be given up on", || {
        operator.logs().contains("size limit") && proxy.count(Traffic::Writes("widgets")) > 1
    });
    widget.wait_labels("{team: red}");
    operator.assert_within_memory_limit();
}

#[test]
fn objects_that_fill_a_page_each_are_listed() {
    let t = Test::shared();
    let kind = Widgets::on(t);
    let text = "x".repeat(1_000_000);
    kind.many(0..20, |_| json!({"spec": {"text": text, "tier": "gold"}}).to_string());
    let _operator = kind.operator();
    let rule =
        kind.install("self", "targets: [{$W}], match: {by: Self}, labels: {setFrom: {tier: spec.tier}}, dryRun: true");
    rule.wait_counts("{matched: 20, pending: 20}");
}

#[test]
fn no_request_fails_and_nothing_is_listed_again_when_the_server_keeps_ending_connections() {
    const PODS: usize = 250;
    let options = PlaneOptions { apiserver_args: &["--goaway-chance=0.02"], ..PlaneOptions::default() };
    let rounds = std::env::var("GOAWAY_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let t = Admitting::on(Test::private(options));
    let node = t.bare("v1", "Node", "{name: worker, labels: {round: '0'}}");
    let operator = t.replica(&[]);
    let rule = t.rule(json!({
        "source": {"apiVersion": "v1", "kind": "Node"},
        "targets": [{"apiVersion": "v1", "kind": "Pod", "namespace": "$ID"}],
        "match": {"by": "Fields", "fields": [{"source": "metadata.name", "target": "spec.nodeName"}]},
        "labels": {"include": ["round"]},
        "admission": {},
    }));
    let pods: Vec<_> = (0..PODS).map(|number| t.pod(json!({"name": format!("p{number}")}))).collect();
    rule.wait_guard("Guarded");
    rule.wait_counts(&format!("{{matched: {PODS}, withoutSource: {PODS}}}"));
    // The operator first looks for Nodes in the namespace of the Pods.
    let (audit, early_watch_errors) = (t.audit(), operator.metric("metasync_watch_errors_total", &[]));

    for pod in &pods {
        let binding = json!({"metadata": {"name": pod.name}, "target": {"kind": "Node", "name": "worker"}});
        t.post(&format!("{}/binding", pod.url()), &binding).unwrap();
    }
    for round in 1..=rounds {
        node.label(json!({"round": round.to_string()}));
        eventually("every Pod to follow", || {
            t.list(&format!("{}?labelSelector=round={round}", pods[0].collection)).len() == PODS
        });
    }

    let failures = [
        operator.metric("metasync_writes_total", &[r#"result="error""#]),
        operator.metric("metasync_watch_errors_total", &[]) - early_watch_errors,
        operator.metric("metasync_admission_reviews_total", &[r#"result="error""#]),
    ];
    assert!(failures.iter().all(|count| *count < 1.0), "{failures:?}: {}", operator.http("/metrics").1);
    assert!(operator.reviews() >= PODS as u64);
    let is_list = |it: &crate::support::Request| it.verb == "list" && it.uri.contains("continue=");
    assert_eq!(audit.requests().iter().filter(|it| is_list(it)).map(|it| &it.uri).collect::<Vec<_>>(), [""; 0]);
}
