//! `/metrics`, and the chart's alerts and dashboard that read it.

use std::collections::BTreeSet;
use std::fs;

use crate::support::chart::{of_kind, render};
use crate::support::{Object, Operator, Test, eventually, eventually_eq, repository, run, tool};

const MONITORING: &str = "
admission: {enabled: true}
shards: [{name: big}]
metrics: {serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}, dashboard: {enabled: true}}";

/// A rule with two targets in step, one in conflict and one without a source.
fn rule_with_targets_in_each_state(t: &Test) -> Object {
    for name in ["apple", "banana", "cherry"] {
        t.create(format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, labels: {{team: crimson}}}}}}"));
    }
    for metadata in ["{name: apple}", "{name: banana}", "{name: cherry, labels: {team: theirs}}", "{name: damson}"] {
        t.config_map(metadata);
    }
    t.rule(
        "source: {apiVersion: v1, kind: Secret, namespace: $ID}
targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID}]
match: {by: Name}
labels: {include: [team]}
removalDelay: 0s",
    )
}

#[track_caller]
fn wait_metric(operator: &Operator, name: &str, labels: &[&str], expected: u32) {
    eventually_eq(f64::from(expected), || operator.metric(name, labels));
}

/// An operator that has something to show for every metric: it may not read Services.
fn busy_operator(t: &Test) -> Operator {
    let account = t.account("operator");
    account.grant_operator_basics();
    account.grant_in("$ID", "[{apiGroups: [''], resources: [secrets, configmaps], verbs: [get, list, watch, patch]}]");
    let operator = t.operator_as(&account, &[]);
    rule_with_targets_in_each_state(t).wait_reason("Conflict");
    t.rule_named("$ID-refused", "{targets: [{apiVersion: v1, kind: Service, namespace: $ID}], labels: {set: {a: b}}}")
        .wait_reason("Forbidden");
    eventually("a watch error to be counted", || operator.metric("metasync_watch_errors_total", &[]) > 0.0);
    operator
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|next: char| !next.is_ascii_alphanumeric() && next != '_');
    words.filter(|word| word.starts_with("metasync_")).collect()
}

#[test]
fn metrics_follow_a_rule_from_its_first_write_to_its_deletion() {
    let t = Test::shared();
    let operator = t.operator();
    let audit = t.audit();
    let rule = rule_with_targets_in_each_state(&t);
    let id = t.expand(r#"rule="$ID""#);
    rule.wait_reason("Conflict");

    for (state, count) in [("synced", 2), ("failed", 1), ("without_source", 1), ("pending", 0)] {
        wait_metric(&operator, "metasync_rule_targets", &[&id, &format!(r#"state="{state}""#)], count);
    }
    assert!(operator.http("/metrics").1.contains(&format!(r#"metasync_rule_ready{{{id},reason="Conflict"}} 0"#)));
    let writes = u32::try_from(audit.writes_to("configmaps").len()).expect("a few writes");
    assert!(writes >= 2);
    wait_metric(&operator, "metasync_writes_total", &[r#"result="success""#], writes);
    wait_metric(&operator, "metasync_queue_depth", &[], 0);
    wait_metric(&operator, "metasync_leader", &[], 1);
    wait_metric(&operator, "metasync_build_info", &[concat!("version=\"", env!("CARGO_PKG_VERSION"), "\"")], 1);
    assert!(operator.metric("metasync_cache_objects", &[]) >= 7.0);
    assert!(operator.metric("metasync_watches", &[]) >= 2.0);

    let timed = operator.metric("metasync_event_to_write_seconds_count", &[]);
    t.object("v1", "ConfigMap", "cherry").label("{team: null}");
    wait_metric(&operator, "metasync_rule_ready", &[&id, r#"reason="Synced""#], 1);
    eventually_eq(timed + 1.0, || operator.metric("metasync_event_to_write_seconds_count", &[]));
    assert!(!operator.http("/metrics").1.contains(r#"reason="Conflict""#), "the old reason is still exported");

    rule.delete();
    eventually("the rule's series to go", || !operator.http("/metrics").1.contains(&id));
    wait_metric(&operator, "metasync_cache_objects", &[], 0);
    wait_metric(&operator, "metasync_watches", &[], 0);
}

#[test]
fn the_page_passes_promtool_and_names_no_object_or_value() {
    let t = Test::shared();
    let (_, page) = busy_operator(&t).http("/metrics");
    run(tool("promtool").args(["check", "metrics"]), &page).success();
    assert!(page.lines().all(|line| line.starts_with('#') || line.starts_with("metasync_")), "{page}");
    for word in ["apple", "cherry", "crimson", "theirs"] {
        assert!(!page.contains(word), "{word} is in {page}");
    }
}

#[test]
fn the_alerts_dashboard_and_manual_use_the_metrics_that_exist() {
    let t = Test::shared();
    let (_, page) = busy_operator(&t).http("/metrics");
    let exported = metric_names(&page);
    let objects = render(MONITORING);
    for kind in ["PrometheusRule", "ConfigMap"] {
        let text = of_kind(&objects, kind)[0].to_string().replace("\\n", " ");
        let used = metric_names(&text);
        assert!(!used.is_empty() && used.is_subset(&exported), "{kind} uses {used:?} of {exported:?}");
    }
    let manual = fs::read_to_string(repository("docs/operations.md")).expect("read the manual");
    let declared = page.lines().filter(|line| line.starts_with("# TYPE")).flat_map(metric_names);
    assert_eq!(metric_names(&manual), declared.collect());
}

#[test]
fn the_alerts_fire_when_they_should() {
    let folder = tempfile::tempdir().expect("make a folder");
    let objects = render(MONITORING);
    let rules = &of_kind(&objects, "PrometheusRule")[0]["spec"];
    fs::write(folder.path().join("rules.json"), rules.to_string()).expect("write the rules");
    fs::copy(repository("tests/cluster/reporting/alerts.yaml"), folder.path().join("alerts.yaml"))
        .expect("copy the cases");
    run(tool("promtool").args(["check", "rules", "rules.json"]).current_dir(&folder), "").success();
    run(tool("promtool").args(["test", "rules", "alerts.yaml"]).current_dir(&folder), "").success();
}

#[test]
fn every_query_of_the_dashboard_parses() {
    let objects = render(MONITORING);
    let text = of_kind(&objects, "ConfigMap")[0]["data"]["metasync.json"].as_str().expect("a dashboard");
    let dashboard: serde_json::Value = serde_json::from_str(&text.replace("$__rate_interval", "1m")).expect("JSON");
    let panels = dashboard["panels"].as_array().expect("panels");
    let queries = panels.iter().flat_map(|panel| panel["targets"].as_array().expect("queries"));
    let rules: Vec<_> = queries.map(|query| serde_json::json!({"record": "query", "expr": query["expr"]})).collect();
    let file = serde_json::json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string();
    let report = run(tool("promtool").args(["check", "rules", "--lint=none", "/dev/stdin"]), &file).success();
    assert!(!rules.is_empty() && report.contains(&format!("{} rules found", rules.len())), "{report}");
}
