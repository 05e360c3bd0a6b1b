//! Tenants that would take all the memory or all the time.

use serde_json::{Value, json};

use crate::support::{
    Folder, Greed, Object, PlaneOptions, Test, Widgets, assert_mentions, eventually, metasync, run, yaml,
};

fn private() -> Test {
    Test::private(PlaneOptions { without_audit: true, ..PlaneOptions::default() })
}

fn reason(rule: &Object) -> String {
    rule.condition("Ready")["reason"].as_str().unwrap_or_default().to_owned()
}

#[test]
fn large_expressions_keys_and_values_are_refused_by_the_name_of_their_limit() {
    let t = private();
    let mut operator = t.operator();
    let expected = [
        (Greed::regular_expressions(), "InvalidSpec", ["limit of 4 MiB"; 2]),
        (Greed::long_keys(20), "InvalidEntry", ["limit of 1 MiB", "limit of 1,024 bytes"]),
        (Greed::large_values(), "InvalidEntry", ["limit of 1 MiB", "memory limit"]),
    ];
    for (number, (greed, reason, named)) in expected.iter().enumerate() {
        for (rule, named) in t.tenant(&format!("greedy-{number}"), greed).iter().zip(named) {
            assert_mentions(rule.wait_reason(reason), &[named]);
        }
    }
    operator.assert_within_memory_limit();

    operator.restart();
    let target = t.config_map("{name: target}");
    let compute = json!({"fits": "target.metadata.name.matches('^.{1,253}$')"});
    t.rule(json!({"targets": [target.reference()], "labels": {"compute": compute}}));
    target.wait_labels("{fits: 'true'}");
    operator.assert_within_memory_limit();
}

#[test]
fn a_rule_whose_objects_are_too_large_stops_keeps_its_keys_and_comes_back_by_itself() {
    let t = private();
    let mut operator = t.operator_with(&["--tenant-memory=4"]);
    let (few, many) = (Greed::large_objects(1), Greed::large_objects(8));
    let rule = t.tenant("greedy", &few).remove(0);
    let modest = t.tenant("modest", &few).remove(0);
    let first = t.object("v1", "ConfigMap", "greedy/target-0");
    first.wait_labels("{role: target, has-text: 'true'}");
    rule.wait_synced();
    let revisions = first.watch();

    many.objects[1..].iter().for_each(|object| drop(t.post(&first.collection, object).unwrap()));
    let status = rule.wait_reason("OverBudget");
    assert_mentions(rule.ready_message(), &["memory limit of 4 MiB", "tenants.memoryMiB.each"]);
    assert_eq!(
        (&status["inventory"][0]["kind"], &status["summary"]["targets"]),
        (&json!("ConfigMap"), &json!("ConfigMap"))
    );
    assert_eq!(status["summary"]["synced"], "0/?");
    let explained = Folder::new().ask(&t.plane.kubeconfig, "explain configmap/target-0 --namespace greedy");
    assert_mentions(explained.stderr, &["the operator has stopped rule greedy_rule-0", "memory limit of 4 MiB"]);
    operator.restart();
    modest.pass_again("Synced");
    rule.pass_again("OverBudget");

    (1..8).for_each(|number| t.object("v1", "ConfigMap", &format!("greedy/target-{number}")).delete());
    rule.wait_synced();
    revisions.assert_none();
}

#[test]
fn a_stopped_rule_keeps_its_hold_and_its_deletion_waits_only_if_it_has_keys_to_remove() {
    let t = private();
    let mut operator = t.operator_with(&["--tenant-memory=4"]);
    let (mut few, many) = (Greed::large_objects(1), Greed::large_objects(8));
    few.specs[0]["deletionPolicy"] = json!("Remove");
    few.specs[0]["labels"]["set"] = json!({"team": "red"});
    let rule = t.tenant("greedy", &few).remove(0);
    let first = t.object("v1", "ConfigMap", "greedy/target-0");
    rule.wait_synced();
    rule.merge("{spec: {removalDelay: 0s, labels: {set: null}}}");
    let hold = rule.wait_reason("LimitExceeded")["hold"]["id"].clone();

    many.objects[1..].iter().for_each(|object| drop(t.post(&first.collection, object).unwrap()));
    rule.wait_reason("OverBudget");
    operator.restart();
    eventually("another try", || operator.logs().matches("watching syncrules").count() == 2);
    assert_eq!((rule.at("/status/hold/id"), &first.labels()["team"]), (hold, &json!("red")));
    (1..8).for_each(|number| t.object("v1", "ConfigMap", &format!("greedy/target-{number}")).delete());
    rule.wait_reason("LimitExceeded");
    assert_eq!(first.labels()["team"], "red");

    // With so little, not even its cleanup can run.
    drop(operator);
    let mut large = Greed::large_rules(1).specs.remove(0);
    large["labels"]["set"] = (0..256).map(|number| (format!("k{number}"), "v".repeat(4000))).collect();
    rule.merge(json!({"spec": {"annotations": large["labels"]}}));
    rule.delete();
    let _operator = t.operator_with(&["--tenant-memory=1"]);
    rule.wait_reason("OverBudget");
    assert_mentions(rule.ready_message(), &["the deletion cannot finish", "Orphan"]);
    rule.merge("{spec: {deletionPolicy: Orphan}}");
    rule.wait_gone();
    assert_eq!(first.labels()["team"], "red");
}

#[test]
fn when_all_tenants_together_take_too_much_the_largest_stop_and_a_modest_one_runs() {
    let t = private();
    let operator = t.operator_with(&["--all-tenants-memory=12"]);
    let modest = t.tenant("modest", &Greed::large_objects(1)).remove(0);
    modest.wait_synced();
    let rules: Vec<_> =
        (0..3).flat_map(|number| t.tenant(&format!("greedy-{number}"), &Greed::large_rules(3))).collect();

    eventually("most of them to be stopped", || rules.iter().filter(|rule| reason(rule) == "OverBudget").count() >= 5);
    eventually("the limit to be named", || {
        rules.iter().any(|rule| rule.ready_message().contains("all tenants together pass their memory limit of 12"))
    });
    modest.pass_again("Synced");
    operator.assert_within_memory_limit();
}

#[test]
fn a_rule_that_reads_too_much_does_not_stop_one_that_reads_little_of_the_same_objects() {
    let t = private();
    let _operator = t.operator_with(&["--tenant-memory=4"]);
    let mut greed = Greed::large_objects(8);
    let light = json!({"targets": greed.specs[0]["targets"], "labels": {"set": {"team": "red"}}});
    let heavy = std::mem::replace(&mut greed.specs, vec![light; 2]).remove(0);
    let rules = t.tenant("greedy", &greed);
    rules[0].wait_counts("{matched: 8, synced: 8}");
    let revisions = rules[0].watch();

    rules[1].merge(json!({"spec": heavy}));

    rules[1].wait_reason("OverBudget");
    rules[0].pass_again("Synced");
    assert!(!json!(revisions.all()).to_string().contains("OverBudget"));
}

#[test]
fn a_rule_that_had_no_room_runs_as_soon_as_another_has_gone_and_not_before() {
    let t = private();
    let _operator = t.operator_with(&["--tenant-memory=6"]);
    let greed = Greed::large_rules(3);
    let rules = t.tenant("greedy", &greed);
    let with = |wanted: &str| rules.iter().filter(|rule| reason(rule) == wanted).collect::<Vec<_>>();
    eventually("one of them to run", || (with("NoTargets").len(), with("OverBudget").len()) == (1, 2));
    let revisions: Vec<_> = with("OverBudget").into_iter().map(|rule| (rule, rule.watch())).collect();

    with("NoTargets")[0].delete();

    eventually("the next to run", || revisions.iter().any(|(rule, _)| reason(rule) == "NoTargets"));
    let (_, of_the_last) = revisions.into_iter().find(|(rule, _)| reason(rule) == "OverBudget").unwrap();
    assert!(!json!(of_the_last.all()).to_string().contains("trying again"));
}

#[test]
fn costly_dry_runs_do_not_stall_an_administrators_rule() {
    let t = Widgets::on(private());
    t.many(0..100, |_| "{}".to_owned());
    let operator = t.operator();
    t.tenant("greedy", &Greed::dry_runs(8, 150));
    eventually("the dry runs to begin", || operator.metric("metasync_plans_total", &[]) > 0.0);

    t.install("team", "targets: [{$W}], labels: {set: {team: red}}").wait_counts("{matched: 100, synced: 100}");

    let (plans, backlog) = (operator.metric("metasync_plans_total", &[]), operator.metric("metasync_queue_depth", &[]));
    assert!(plans < 400.0, "{plans} plans were made, with {backlog} to go");
    operator.assert_within_memory_limit();
}

#[test]
fn a_tenants_rules_that_fill_more_than_one_answer_stop_neither_the_commands_nor_an_uninstall() {
    let t = private();
    let values: Value = (0..256).map(|number| (format!("k{number}"), "v".repeat(4000))).collect();
    let spec = json!({"targets": [{"apiVersion": "v1", "kind": "ConfigMap"}], "annotations": {"set": values}});
    let rules = t.tenant("greedy", &Greed { objects: Vec::new(), specs: vec![spec; 18] });
    let last = &rules[9];
    last.merge("{metadata: {finalizers: [metasync.dev/cleanup]}}");

    let listed = yaml(Folder::new().ask(&t.plane.kubeconfig, "status -o json").stdout);
    assert_eq!(listed["rules"].as_array().map(Vec::len), Some(rules.len()));
    run(metasync().args(["helm-hook", "--kubeconfig"]).arg(&t.plane.kubeconfig).arg("uninstall"), "").success();
    assert_eq!(last.at("/metadata/finalizers"), Value::Null);
}

#[test]
fn past_the_limit_on_stopped_rules_only_the_tenant_that_floods_is_ignored() {
    const RULES: usize = 200;
    let t = private();
    let mut operator = t.operator_with(&["--tenant-memory=1", "--all-tenants-memory=3"]);
    let greed = Greed::large_objects(3);
    let stopped = t.tenant("modest", &greed).remove(0);
    stopped.wait_reason("OverBudget");

    let spec = json!({"targets": [{"apiVersion": "v1", "kind": "ConfigMap"}], "labels": {"set": {"a": "b"}}});
    t.namespace("{name: flood}");
    t.tenant_rules("flood", &vec![spec; RULES]);
    eventually("a rule to be dropped", || operator.logs().contains("stopped rules pass their limit"));
    for _ in 0..2 {
        stopped.pass_again("OverBudget");
        eventually("a quarter of the rules to be dropped", || {
            let (_, metrics) = operator.http("/metrics");
            metrics.matches("metasync_rule_ready{rule=\"flood_").count() < RULES * 3 / 4
        });
        operator.restart();
    }
    assert!(!operator.logs().lines().any(|line| line.contains("pass their limit") && line.contains("modest")));
}

#[test]
fn a_rule_that_is_ignored_says_so_first_and_is_taken_up_again_when_there_is_room() {
    const URL: &str = "/apis/metasync.dev/v1alpha1/namespaces/flood/syncrules";
    let t = private();
    let mut operator = t.operator_with(&["--tenant-memory=1", "--all-tenants-memory=3"]);
    t.prepare_tenant("flood", &Greed::large_objects(0));
    let targets = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    let spec = json!({"targets": targets, "labels": {"set": {"a": "b"}}, "deletionPolicy": "Remove"});
    let rules = t.tenant_rules("flood", &vec![spec; 120]);
    eventually("every rule to be known or to say that it is stopped", || {
        let (_, metrics) = operator.http("/metrics");
        t.list(URL).iter().all(|rule| {
            let series = format!("metasync_rule_ready{{rule=\"flood_{}\"", rule["metadata"]["name"].as_str().unwrap());
            rule["status"]["conditions"][0]["reason"] == "OverBudget" || metrics.contains(&series)
        })
    });

    operator.kill();
    for number in 0..200 {
        let metadata = json!({"name": format!("late-{number}"), "finalizers": ["metasync.dev/cleanup"]});
        let mut rule = rules[0].get();
        rule["metadata"] = metadata;
        t.post(URL, &rule).expect("create a rule");
    }
    t.request("DELETE", URL, "application/json", &json!(null)).expect("delete the rules");
    operator.restart();
    eventually("every rule to go", || t.list(URL).is_empty());
    assert!(operator.logs().contains("stopped rules pass their limit"));
}
