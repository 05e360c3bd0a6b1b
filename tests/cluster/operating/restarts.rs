//! A target that is in step gets no request, however the operator stops and starts.

use serde_json::json;

use crate::support::{Object, Test, yaml};

/// A second rule, whose write shows that the operator has started up and read the `ConfigMap`s.
fn canary(t: &Test) -> impl Fn() {
    let object = t.config_map("{name: canary}");
    t.set_rule("$ID-canary", "{alive: 'yes'}", &json!({"targets": [object.reference()]}).to_string()).wait_synced();
    move || {
        object.label("{alive: null}");
        object.wait_labels("{alive: 'yes'}");
    }
}

fn hash(target: &Object) -> serde_json::Value {
    target.record("$ID").unwrap()["hash"].clone()
}

#[test]
fn ten_kills_and_restarts_write_nothing_to_targets_or_rules() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, kubernetes.io/skipped: x}", "{own: label}");
    source.annotate("{owner: ann}");
    let disputed = t.config_map("{name: disputed, labels: {team: blue}}");
    let mut operator = t.operator();
    let rule = t.copy_rule("{}");
    let troubled = t.rule_named("$ID-troubled", t.copy_spec(json!({"targets": [disputed.reference()]})));
    let wait_until_working = canary(&t);
    rule.wait_synced();
    troubled.wait_reason("Conflict");
    let (hash_before, managers) = (hash(&target), target.at("/metadata/managedFields"));
    let (audit, watches) = (t.audit(), [&target, &disputed, &rule, &troubled].map(Object::watch));

    for _ in 0..10 {
        operator.restart();
        wait_until_working();
    }
    // A new rule's status takes at least as long as a wrong one of the old rules would.
    t.set_rule("$ID-canary-2", "{a: b}", "{targets: [{apiVersion: v1, kind: Pod, namespace: $ID}]}")
        .wait_reason("NoTargets");

    let mut writes = audit.writes();
    writes.retain(|write| !write.name.contains("canary"));
    assert!(writes.is_empty(), "{writes:#?}");
    for watch in watches {
        watch.assert_none();
    }
    assert_eq!((hash(&target), target.at("/metadata/managedFields")), (hash_before, managers));
    assert_eq!(target.managers(), [t.expand("metasync/$ID"), "test".to_owned()]);
}

#[test]
fn a_restart_catches_up_in_one_request() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {kept: a, changed: a, removed: a}}");
    // A kind of its own: a key that another test's rule might want is offered first, in a request of its own.
    t.crd("$ID.example.com", "Widget", "Namespaced", "{}");
    let target = t.bare("$ID.example.com/v1", "Widget", "{name: target}");
    let mut operator = t.operator();
    t.copy_rule(json!({"targets": [target.reference()]})).wait_synced();
    operator.kill();
    source.merge("{metadata: {labels: {changed: b, removed: null, added: b}, annotations: {note: b}}}");
    let (audit, revisions) = (t.audit(), target.watch());

    operator.restart();

    target.wait_labels("{kept: a, changed: b, added: b}");
    assert_eq!(target.annotations(), yaml("{note: b}"));
    assert_eq!((revisions.all().len(), audit.writes_to("widgets").len()), (1, 1));
}

#[test]
fn edits_that_change_nothing_for_a_rule_cost_no_request() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    t.copy_rule("{labels: {include: [team]}}").wait_synced();
    let audit = t.audit();

    source.label("{unselected: x}");
    source.merge("{data: {a: b}}");
    target.label("{own: x}");
    target.merge("{data: {a: b}}");
    source.label("{team: blue}");

    target.wait_labels("{team: blue, own: x}");
    let mut requests = audit.requests();
    requests.retain(|request| request.verb != "watch" && request.resource == "configmaps");
    assert_eq!(requests.len(), 1, "{requests:#?}");
    assert!(requests[0].user_agent.starts_with("metasync/"));
}

#[test]
fn sigterm_stops_it_cleanly_and_leaves_everything_in_place() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let mut operator = t.operator_with(&["--log-format", "json"]);
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    assert_eq!((operator.http("/healthz").0, operator.http("/readyz").0), (200, 200));
    let (audit, revisions) = (t.audit(), target.watch());

    assert_eq!(operator.terminate().code(), Some(0));

    audit.assert_no_writes();
    revisions.assert_none();
    assert_eq!(rule.at("/metadata/finalizers"), json!(["metasync.dev/cleanup"]));
    for line in operator.logs().lines() {
        let entry: serde_json::Value = serde_json::from_str(line).expect("each line is JSON");
        assert_eq!(entry["level"], "INFO", "{line}");
    }
}

#[test]
fn a_first_sync_that_sigterm_interrupts_is_finished_by_the_next_start() {
    let t = Test::shared();
    let targets: Vec<_> = (0..20).map(|n| t.config_map(format!("{{name: target-{n:02}}}"))).collect();
    let mut slow = t.operator_with(&["--max-writes-per-second", "1"]);
    let audit = t.audit();
    let rule = t.set_rule("$ID", "{team: red}", "{targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID}]}");
    targets[0].wait_labels("{team: red}");

    assert_eq!(slow.terminate().code(), Some(0));
    assert!(audit.writes_to("configmaps").len() < targets.len());
    let _operator = t.operator();

    rule.wait_synced();
    assert!(targets.iter().all(|target| target.labels() == yaml("{team: red}")));
}

#[test]
fn a_page_that_is_too_large_is_asked_for_again_and_nothing_is_missed() {
    let t = Test::shared();
    // Sixty of these are more than a page may hold.
    let (count, ballast) = (60, "x".repeat(100_000));
    for number in 0..count {
        t.config_map(json!({"name": format!("large-{number:02}"), "annotations": {"ballast": ballast}}));
    }
    let (audit, _operator) = (t.audit(), t.operator());

    let rule = t.set_rule("$ID", "{a: b}", "{targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID}]}");

    rule.wait_counts(&format!("{{matched: {count}, synced: {count}}}"));
    let mut first_pages = audit.requests();
    first_pages.retain(|request| request.resource == "configmaps" && request.uri.ends_with("&continue="));
    let queries: Vec<_> = first_pages.iter().filter_map(|request| request.uri.rsplit('?').next()).collect();
    assert!(queries.contains(&"limit=12&continue="), "{queries:?}");
    assert_eq!(audit.writes_to("configmaps").len(), count);
}
