//! What a rule's status, its Events and `kubectl get` say.

use std::time::Instant;

use serde_json::{Value, json};

use crate::support::{Object, Test, assert_mentions, column, eventually_eq, yaml};

const ALL: &str = "{targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID}]}";

fn targets(t: &Test, count: usize, labels: &str) -> Vec<Object> {
    (0..count).rev().map(|n| t.config_map(format!("{{name: target-{n:02}, labels: {labels}}}"))).collect()
}

#[test]
fn kubectl_wait_returns_only_when_every_target_has_the_keys_of_this_generation() {
    let t = Test::shared();
    let targets = targets(&t, 30, "{}");
    let _operator = t.operator_with(&["--max-writes-per-second", "10"]);

    for labels in ["{team: red}", "{team: blue}"] {
        t.set_rule("$ID", labels, ALL);
        t.kubectl("wait csync/$ID --for=condition=Ready --timeout=90s").success();
        let found = t.list(&targets[0].collection);
        assert!(found.iter().all(|target| target["metadata"]["labels"] == yaml(labels)), "{found:#?}");
    }
}

#[test]
fn a_long_first_pass_is_reconciling_with_counts_that_add_up_and_few_status_writes() {
    let t = Test::shared();
    targets(&t, 40, "{}");
    let rule = t.set_rule("$ID", "{team: red}", ALL);
    let (revisions, audit, start) = (rule.watch(), t.audit(), Instant::now());
    let _operator = t.operator_with(&["--max-writes-per-second", "10"]);

    let last = rule.wait_synced();

    assert_eq!(column(&last["conditions"], "/type"), ["Ready", "Guarded"]);
    assert_eq!(last["observedGeneration"], 1);
    let writes = audit.writes_to("clustersyncrules/status").len();
    assert!(writes as u64 <= start.elapsed().as_secs() + 2, "{writes} writes in {:?}", start.elapsed());
    let statuses: Vec<_> = revisions.all().into_iter().map(|mut rule| rule["status"].take()).collect();
    let progressing: Vec<_> = statuses.iter().filter(|it| it["conditions"][0]["reason"] == "Progressing").collect();
    assert!(!progressing.is_empty());
    for status in progressing {
        assert_eq!(column(&status["conditions"], "/type"), ["Ready", "Reconciling", "Guarded"]);
        assert_eq!(column(&status["conditions"], "/status"), ["False", "True", "False"]);
        let count = |state| status["targets"][state].as_i64().unwrap();
        assert_eq!(["synced", "pending", "failed", "withoutSource"].map(count).iter().sum::<i64>(), count("matched"));
    }
}

#[test]
fn ready_does_not_flicker_for_new_objects_edits_or_waiting_removals() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: gold}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{removalDelay: 2s, targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID}]}");
    rule.wait_synced();
    // The message counts the removals that wait.
    let without_messages = |mut rule: Value| {
        let mut conditions = rule["status"]["conditions"].take();
        for condition in conditions.as_array_mut().unwrap() {
            condition["message"].take();
        }
        conditions
    };
    let (conditions, revisions) = (without_messages(rule.get()), rule.watch());

    let added = targets(&t, 10, "{}");
    source.label("{team: blue, tier: null}");
    added[0].delete();
    target.wait_labels("{team: blue}");
    rule.wait("the final counts", |rule| rule["status"]["targets"]["synced"] == 10);

    assert!(revisions.all().into_iter().all(|rule| without_messages(rule) == conditions));
}

#[test]
fn no_targets_is_ready_and_no_sources_is_not() {
    let t = Test::shared();
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    let expect = |reason, status| {
        rule.wait_reason(reason);
        assert_eq!(rule.condition("Ready")["status"], status);
    };

    expect("NoTargets", "True");
    let target = t.config_map("{name: target}");
    expect("NoSources", "False");
    t.config_map("{name: source}");
    expect("Synced", "True");
    target.delete();
    expect("NoTargets", "True");
    rule.wait_counts("{}");
}

#[test]
fn lists_show_the_first_twenty_in_a_stable_order_while_counts_cover_all() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red, tier: gold}}");
    source.annotate((0..25).map(|n| (format!("k8s.io/key-{n:02}"), "x")).collect::<Value>());
    let targets = targets(&t, 25, "{team: blue}");
    let _operator = t.operator();
    let rule = t.copy_rule(
        "{dryRun: true, targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID,
          selector: {matchLabels: {team: blue}}}], labels: {include: ['*']}}",
    );
    let names = |prefix: &str, first| (first..first + 20).map(|n| format!("{prefix}-{n:02}")).collect::<Vec<_>>();

    let status = rule.wait_reason("DryRun");
    assert_eq!(column(&status["problems"], "/object/name"), names("target", 0));
    assert_eq!(column(&status["pendingChanges"], "/object/name"), names("target", 0));
    assert_eq!(column(&status["skippedKeys"], ""), names("k8s.io/key", 0));
    rule.wait_counts("{matched: 25, failed: 25}");

    targets[24].delete();
    rule.wait_counts("{matched: 24, failed: 24}");
    assert_eq!(column(&rule.at("/status/problems"), "/object/name"), names("target", 1));
}

#[test]
fn a_rule_gets_an_event_when_its_reason_changes_and_none_for_a_write() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{team: blue}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    let events = || {
        let events = rule.events().into_iter().filter(|event| event["reason"] != "Progressing");
        events.map(|event| json!([event["type"], event["reason"]])).collect::<Value>()
    };
    eventually_eq(yaml("[[Warning, Conflict]]"), events);

    for n in 0..5 {
        source.annotate(format!("{{count: n{n}}}"));
        target.wait_annotations(format!("{{count: n{n}}}"));
    }
    target.label("{team: null}");

    rule.wait_synced();
    eventually_eq(2, || events().as_array().unwrap().len());
    assert!(events().as_array().unwrap().contains(&yaml("[Normal, Synced]")));
}

#[test]
fn kubectl_get_shows_source_targets_counts_and_readiness() {
    let t = Test::shared();
    t.pair("{team: red}", "{}");
    let _operator = t.operator();
    t.copy_rule("{}").wait_synced();

    let table = t.kubectl("get csync $ID").success();

    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAME", "SOURCE", "TARGETS", "SYNCED", "READY", "REASON", "AGE"]);
    assert_eq!(rows[1][1..6], ["ConfigMap/source", "ConfigMap", "1/1", "True", "Synced"]);
    assert_mentions(t.kubectl("get metasync -o name").success(), &[&t.expand("clustersyncrule.metasync.dev/$ID")]);
}
