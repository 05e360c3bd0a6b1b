//! `failurePolicy: Fail`, and a replica that is cut off from the API server.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Admitting, Mishap, PlaneOptions, Test, Traffic, WatchMishap, assert_mentions, eventually, yaml};

const FAIL: &str = "admission: {failurePolicy: Fail}";

fn set(name: &str, more: &str) -> String {
    format!("{{source: null, annotations: null, labels: {{set: {{{name}: x}}}}, {more}}}")
}

#[test]
fn a_write_that_was_not_reviewed_is_refused_without_a_word_of_the_token() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: crimson}}");
    t.namespace("{name: $ID-app}");
    let replica = t.replica(&[]);
    t.guard("copy", &format!("{{{FAIL}}}")).wait_guard("Guarded");
    let (widget, manifest) = (t.named("$ID-app/a"), t.parse(t.text("{$W, metadata: {name: a}}")));
    let mut expected =
        vec!["annotations", "creationTimestamp", "generation", "labels", "managedFields", "name", "namespace", "uid"];
    let fields = |object: Value| -> Vec<String> { object["metadata"].as_object().unwrap().keys().cloned().collect() };
    assert_eq!(fields(t.trial(&widget.collection, &manifest)), expected);
    expected.insert(7, "resourceVersion");
    assert_eq!(fields(t.post(&widget.collection, &manifest).unwrap()), expected);
    let revisions = widget.watch();
    widget.label("{team: null}");
    revisions.assert_none();

    let url = t.configuration.at("/webhooks/0/clientConfig/url");
    let token = url.as_str().unwrap().split('/').nth(3).unwrap();
    replica.freeze();
    let refusal = widget.try_merge("{metadata: {labels: {team: null}, selfLink: metasync/guess}}").unwrap_err().message;
    assert!(refusal.contains("/unreviewed") && !refusal.contains(token), "{refusal}");
    replica.thaw();

    // One replica misses the review, and another takes the call that follows.
    let silent = t.balancer.swallow();
    thread::scope(|scope| {
        let wipe = scope.spawn(|| widget.try_merge("{metadata: {labels: {team: null}}}"));
        let _first_call = silent.accept().unwrap();
        t.balancer.route(&[&replica]);
        let answer = wipe.join().unwrap();
        assert!(answer.as_ref().err().is_none_or(|refusal| refusal.message.contains("try again")), "{answer:?}");
    });
    revisions.assert_none();
}

#[test]
fn any_number_of_selectors_takes_one_call_and_costs_no_rule_its_guard() {
    let t = Admitting::on(Test::shared());
    t.namespace("{name: $ID-app}");
    let mut replica = t.replica(&[]);
    let rule_with = |rule: usize, selector: &str| {
        let targets: Vec<_> =
            (0..32).map(|entry| format!("{{$W, {selector}: {{matchLabels: {{k{rule}-{entry}: x}}}}}}")).collect();
        t.guard(&rule.to_string(), &set(&format!("r{rule}"), &format!("{FAIL}, targets: [{}]", targets.join(", "))))
    };
    let rules: Vec<_> = (0..32).map(|rule| rule_with(rule, "selector")).collect();
    for rule in &rules {
        rule.wait_guard("Guarded");
    }
    let create = |name: &str, labels: &Value| {
        t.try_create(t.text(&format!("{{$W, metadata: {{name: {name}, namespace: $ID-app, labels: {labels}}}}}")))
    };
    let (before, selecting) = (replica.reviews(), (0..20).map(|rule| (format!("k{rule}-7"), "x")).collect());
    assert_eq!(create("a", &selecting).unwrap().labels().as_object().unwrap().len(), 40);
    assert_eq!(replica.reviews(), before + 1);

    // Selectors of namespaces take a webhook each, and those are limited.
    rule_with(32, "namespaceSelector").wait_guard("Guarded");
    let greedy = rule_with(33, "namespaceSelector");
    assert_mentions(greedy.wait_guard("Refused"), &["namespaceSelector"]);
    rules[31].wait_guard("Guarded");

    t.balancer.route(&[]);
    replica.kill();
    assert!(create("b", &json!({"k31-31": "x"})).is_err());
    create("b", &json!({"k31-31": "other"})).unwrap();
}

#[test]
fn an_object_of_any_depth_is_admitted_with_its_keys() {
    let t = Admitting::on(Test::shared());
    t.namespace("{name: $ID-app}");
    let _replica = t.replica(&[]);
    t.guard("set", &set("team", FAIL)).wait_guard("Guarded");
    let spec = format!("{}1{}", r#"{"a":"#.repeat(300), "}".repeat(300));
    let manifest =
        format!(r#"{{"apiVersion":"$ID.example.com/v1","kind":"Widget","metadata":{{"name":"a"}},"spec":{spec}}}"#);
    let team = "-n $ID-app -o jsonpath={.metadata.labels.team}";
    assert_eq!(t.kubectl_with_input(&format!("create --validate=false -f - {team}"), &manifest).success(), "x");
    assert_mentions(t.kubectl("label widgets.$ID.example.com a team- own=a -n $ID-app").stderr, &["put back"]);
    assert_eq!(t.kubectl(&format!("get widgets.$ID.example.com a {team}")).success(), "x");
}

#[test]
fn a_binding_is_refused_if_its_pod_cannot_be_read_and_the_network_can_start_without_a_replica() {
    let t = Admitting::on(Test::private(PlaneOptions { without_audit: true, ..PlaneOptions::default() }));
    t.namespace("{name: calico-system}");
    t.bare("v1", "Node", "{name: node, annotations: {rack: r1}}");
    let proxy = t.proxy();
    let mut replica = t.replica_behind(&proxy, &[]);
    let pairing = "match: {by: Fields, fields: [{source: metadata.name, target: spec.nodeName}]}";
    let pods = "source: {apiVersion: v1, kind: Node}, targets: [{apiVersion: v1, kind: Pod}]";
    t.guard("node", &format!("{{{pods}, {pairing}, {FAIL}}}")).wait_guard("Guarded");
    let create = |name: &str, spec: &str| {
        let metadata = format!("{{name: {name}, namespace: calico-system}}");
        t.try_create(format!(
            "{{apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {{containers: [{{name: a, image: a}}], {spec}}}}}"
        ))
    };
    let bind = |name: &str| {
        let binding = json!({"metadata": {"name": name}, "target": {"kind": "Node", "name": "node"}});
        t.post(&format!("/api/v1/namespaces/calico-system/pods/{name}/binding"), &binding)
    };

    let pod = create("a", "").unwrap();
    proxy.arm(Traffic::Gets("pods"), Mishap::FailBefore, 1);
    assert_mentions(bind("a").unwrap_err().message, &["try again"]);
    proxy.hold(Traffic::TargetWrites);
    bind("a").unwrap();
    assert_eq!(pod.annotations(), yaml("{rack: r1}"));

    t.balancer.route(&[]);
    replica.kill();
    assert!(create("b", "").is_err());
    for (name, spec) in [
        ("node", "priorityClassName: system-node-critical"),
        ("cluster", "priorityClassName: system-cluster-critical"),
        ("host", "hostNetwork: true"),
    ] {
        create(name, spec).unwrap();
        bind(name).unwrap();
    }
}

#[test]
fn a_replica_that_is_cut_off_or_ahead_of_the_leader_only_puts_keys_back() {
    let t = Admitting::on(Test::shared());
    let mut leader = t.replica(&["--leader-elect"]);
    let rules = ["kept", "deleted", "suspended"].map(|name| t.guard(name, &set(name, "")));
    for rule in &rules {
        rule.wait_guard("Guarded");
    }
    let proxy = t.proxy();
    let standby = t.replica_behind(&proxy, &["--leader-elect"]);
    t.balancer.close_connections();
    let widget = t.widget("{name: a}");
    assert_eq!(widget.labels(), yaml("{kept: x, deleted: x, suspended: x}"));
    let born =
        || t.trial(&widget.collection, &t.parse(t.text("{$W, metadata: {name: b}}")))["metadata"]["labels"].take();

    proxy.hold(Traffic::All);
    proxy.disturb_watches("clustersyncrules", WatchMishap::Stall(Duration::from_secs(15)));
    rules[1].delete();
    rules[2].merge("{spec: {suspend: true}}");
    rules[1].wait_gone();
    assert_eq!(born(), Value::Null);
    assert_eq!(widget.label("{kept: null}")["metadata"]["labels"]["kept"], "x");
    assert!(standby.metric("metasync_admission_reviews_total", &[r#"result="error""#]) > 0.0);
    proxy.release();

    // Nobody stores the finalizer and the inventory of a new rule.
    t.object("coordination.k8s.io/v1", "Lease", "metasync-$ID")
        .merge("{spec: {holderIdentity: nobody, leaseDurationSeconds: 3600}}");
    leader.kill();
    t.guard("new", &set("new", ""));
    eventually("the standby to catch up", || !born().is_null());
    assert_eq!(born(), yaml("{kept: x}"));
}
