//! What `metasync explain` says of the keys that an object has, and of those that it has not.

use serde_json::json;

use crate::support::{Test, Widgets, assert_mentions, yaml};

#[track_caller]
fn assert_says(t: &Widgets, object: &str, expected: &[&str]) {
    let report = t.ask(&format!("explain {object} -n $ID")).success();
    for words in expected {
        assert!(report.contains(&t.expand(words)), "no {words:?} in:\n{report}");
    }
}

#[test]
fn each_key_has_its_rule_and_source_or_its_manager_and_each_one_passed_over_has_its_reason() {
    let t = Widgets::on(Test::shared());
    let _operator = t.operator();
    let labels = "team: red, old: a, env: test, tier: web, same: a, secret: a, k8s.io/x: a";
    t.widget(&format!("{{name: a, labels: {{{labels}}}, annotations: {{note: a, other: a}}}}"));
    let b = t.widget("{name: b, labels: {tier: db, same: a}, annotations: {kapp.k14s.io/original: hidden}}");
    let labels = "{include: ['*'], exclude: [secret], rename: [{from: old, to: new}], set: {env: prod}}";
    let more = "annotations: {include: [note], setFrom: {zone: spec.zone}}, fields: [{to: spec.tags, include: [team]}]";
    let rule =
        t.install("r", &format!("source: {{$W, name: a}}, targets: [{{$W, name: b}}], labels: {labels}, {more}"));
    t.install("s", "targets: [{$W, selector: {matchLabels: {app: web}}}], labels: {set: {a: b}}");
    rule.wait_reason("Conflict");
    b.wait_at("/spec/tags", "{team: red}");

    let expected = r#"Widget $ID/b ($ID.example.com/v1)
  metadata.labels
    env: "prod"  (rule $ID-r, from its set)
    new: "a"  (rule $ID-r, from metadata.labels.old of Widget $ID/a)
    same: "a"  (manager test)
    team: "red"  (rule $ID-r, from Widget $ID/a)
    tier: "db"  (manager test)
  metadata.annotations
    kapp.k14s.io/original: (not read)  (manager test)
    note: "a"  (rule $ID-r, from Widget $ID/a)
  spec.tags
    team: "red"  (rule $ID-r, from metadata.labels.team of Widget $ID/a)

Rule $ID-r, with source Widget $ID/a
  passed over for metadata.labels
    env: set or setFrom gives env its value
    k8s.io/x: a system key; name it, or its domain, in include
    same: already has this value from test, and is left to it
    secret: a pattern of exclude matches it
    tier: Conflict: set by test; remove it there, or use adopt, or conflictPolicy TargetWins or Force
  passed over for metadata.annotations
    other: no pattern of include matches it
    zone: the source has no value at spec.zone
  passed over for spec.tags
    env: no pattern of include matches it
    k8s.io/x: no pattern of include matches it
    old: no pattern of include matches it
    same: no pattern of include matches it
    secret: no pattern of include matches it
    tier: no pattern of include matches it
Rule $ID-s: does not select this object: its selector does not match
"#;
    assert_eq!(t.ask("explain widget.$ID.example.com/b -n $ID").success(), t.expand(expected));

    let explanation = yaml(t.ask("explain widget.$ID.example.com/b -n $ID -o json").success());
    let source = t.text("{$W, namespace: $ID, name: a}");
    let holder = format!("{{rule: $ID-r, source: {source}, from: metadata.labels.old}}");
    let entry = format!("{{path: metadata.labels, key: new, value: a, heldBy: [{holder}], managers: []}}");
    assert_eq!(explanation["entries"][1], t.parse(entry));
    assert_eq!(
        [&explanation["rules"][0]["selects"], &explanation["rules"][1]["selects"]],
        [&json!(true), &json!(false)]
    );
}

#[test]
fn a_key_on_its_way_out_and_one_of_a_rule_that_is_gone_are_told_apart() {
    let t = Widgets::on(Test::shared());
    let mut operator = t.operator();
    let b = t.widget("{name: b, labels: {app: web}}");
    let rule = t.install("r", "targets: [{$W, selector: {matchLabels: {app: web}}}], labels: {set: {team: red}}");
    rule.wait_synced();
    operator.kill();

    b.label("{app: null}");
    assert_says(
        &t,
        "widget.$ID.example.com/b",
        &["(rule $ID-r: no longer wanted; it goes after removalDelay)", "selector does not match"],
    );
    rule.merge("{metadata: {finalizers: null}}");
    rule.delete();
    assert_says(
        &t,
        "widget.$ID.example.com/b",
        &["(manager metasync/$ID-r)", "Rule $ID-r: is not among this cluster's rules"],
    );
}

#[test]
fn a_rule_that_writes_nothing_says_why() {
    let t = Widgets::on(Test::shared());
    t.widget("{name: b}");
    t.widget("{name: one, labels: {id: b}}");
    t.widget("{name: two, labels: {id: b}}");
    let by_id = "source: {$W}, match: {by: Fields, fields: [{source: metadata.labels.id, target: metadata.name}]}";
    let cases = [
        ("suspend: true, targets: [{$W}]", "is suspended"),
        ("dryRun: true, targets: [{$W}]", "is a dry run"),
        ("targets: [{$W}]", "check that an operator runs its shard"),
        ("targets: [{$W}]", "team: the rule's value is not written yet"),
        ("targets: [{$W, namespace: other}]", "it targets namespace other"),
        ("targets: [{$W, name: other}]", "it targets the name other"),
        ("targets: [{$W, namespaceSelector: {matchLabels: {a: b}}}]", "its namespaceSelector does not match"),
        ("targets: [{$W}], source: {$W, name: missing}", "finds no source for this object"),
        ("targets: [{$W}], source: {apiVersion: v1, kind: Gadget, name: a}", "v1 Gadget is not served"),
        (&format!("targets: [{{$W}}], {by_id}"), "AmbiguousSource: "),
        ("targets: [{$W}], fields: [{to: spec.a}, {to: spec.a.b}]", "InvalidSpec: "),
    ];
    for (spec, words) in cases {
        t.install("r", &format!("{spec}, labels: {{set: {{team: red}}}}"));
        assert_says(&t, "widget.$ID.example.com/b", &[words]);
    }
}

#[test]
fn an_invalid_rule_for_a_namesake_of_the_kind_in_another_group_or_cluster_is_left_out() {
    let t = Widgets::on(Test::shared());
    t.widget("{name: b}");
    let invalid = "fields: [{to: spec.a, set: {a: b}}, {to: spec.a.b, set: {a: b}}]";
    t.install("group", &format!("targets: [{{apiVersion: other.example.com/v1, kind: Widget}}], {invalid}"));
    t.install("cluster", &format!("targets: [{{$W, kubeConfig: {{secretRef: {{name: edge}}}}}}], {invalid}"));
    t.install("version", &format!("targets: [{{apiVersion: $ID.example.com/v2, kind: Widget}}], {invalid}"));
    let explanation = yaml(t.ask("explain widget.$ID.example.com/b -n $ID -o json").success());
    let rules: Vec<_> = explanation["rules"].as_array().expect("a list").iter().map(|it| &it["rule"]).collect();
    assert_eq!(rules, [&t.text("$ID-version")]);
}

#[test]
fn what_only_the_operator_can_know_comes_from_the_rules_status() {
    let t = Widgets::on(Test::shared());
    let account = t.account("narrow");
    account.grant_operator_basics();
    let _operator = t.operator_as(&account, &[]);
    t.widget("{name: b}");
    t.install("r", "targets: [{$W}], labels: {set: {team: red}}").wait_reason("Forbidden");
    assert_says(&t, "widget.$ID.example.com/b", &["Forbidden: cannot list widgets.$ID.example.com"]);
}

#[test]
fn kinds_are_taken_as_kubectl_takes_them() {
    let t = Widgets::on(Test::shared());
    t.widget("{name: b}");
    t.create("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}}");
    t.crd("$ID.example.com", "PodDisruptionBudget", "Cluster", "{}");
    t.create("{apiVersion: $ID.example.com/v1, kind: PodDisruptionBudget, metadata: {name: b}}");
    let kinds = "pdb pdb.policy poddisruptionbudget PodDisruptionBudget poddisruptionbudgets.v1.policy \
                 poddisruptionbudgets.$ID.example.com Widget.$ID.example.com widgets.v1.$ID.example.com widgets.$ID";
    for kind in kinds.split(' ') {
        let object = &yaml(t.ask(&format!("explain {kind}/b -n $ID -o json")).success())["object"];
        let expected = yaml(t.kubectl(&format!("get {kind}/b -o json")).success());
        let expected = [&expected["apiVersion"], &expected["kind"], &expected["metadata"]["namespace"]];
        assert_eq!([&object["apiVersion"], &object["kind"], &object["namespace"]], expected, "{kind}");
    }
}

#[test]
fn an_unknown_kind_a_missing_object_and_a_missing_right_are_one_line_each() {
    let t = Widgets::on(Test::shared());
    t.ask("explain gizmo/a").assert_error(r#"the cluster has no kind "gizmo""#);
    t.ask("explain cm/a?b -n $ID").assert_error(&t.expand("ConfigMap $ID/a?b not found"));
    t.ask("explain cm").assert_error("is not KIND/NAME");
    t.folder
        .ask(&t.account("nobody").kubeconfig, "explain ns/default")
        .assert_error("you may not get Namespace default");
}

#[test]
fn key_narrows_the_answer_and_rules_that_do_not_select_share_a_line() {
    let t = Widgets::on(Test::shared());
    t.widget("{name: b, labels: {team: theirs, tier: db}}");
    t.install("polite", "conflictPolicy: Yield, targets: [{$W}], labels: {set: {team: red, tier: web}}");
    t.install("lost", "targets: [{$W}], source: {$W, name: missing}, labels: {include: [env]}");
    for (name, key) in [("x", "team"), ("y", "a"), ("z", "b")] {
        t.install(name, &format!("targets: [{{$W, name: other}}], labels: {{set: {{{key}: a}}}}"));
    }
    let all = [
        "\n3 rules do not select this object: $ID-x, $ID-y, $ID-z",
        "it looks for a Widget named missing, in namespace $ID",
    ];
    assert_says(&t, "widget.$ID.example.com/b", &all);

    let team = [
        "team: yielded: set by test; the rule's conflictPolicy leaves it so\n",
        "does not write team",
        "Rule $ID-x: does not select this object: it targets the name other\n2 rules do not select this object",
    ];
    assert_says(&t, "widget.$ID.example.com/b --key team", &team);
    assert_says(&t, "widget.$ID.example.com/b --key env", &["has no key env"]);
    for format in ["text", "json"] {
        let report = t.ask(&format!("explain widget.$ID.example.com/b -n $ID --key team -o {format}")).success();
        assert!(!report.contains("tier"), "{report}");
    }
}

#[test]
fn a_rule_that_the_user_may_not_list_is_not_said_to_be_gone() {
    let t = Widgets::on(Test::shared());
    let _operator = t.operator();
    t.widget("{name: b}");
    t.install("r", "targets: [{$W}], labels: {set: {team: red}}").wait_synced();
    let user = t.account("user");
    user.grant_in("$ID", "[{apiGroups: [$ID.example.com], resources: [widgets], verbs: [get]}]");

    let report = t.folder.ask(&user.kubeconfig, &t.expand("explain widget.$ID.example.com/b -n $ID")).success();

    assert!(report.contains("you may not list clustersyncrules") && !report.contains("gone"), "{report}");
}

#[test]
fn a_lookup_without_a_value_blames_the_side_that_lacks_something() {
    let t = Widgets::on(Test::shared());
    let (source, target) = t.pair("{}", "{}");
    source.merge("{data: {red: '1001'}}");
    t.copy_rule(r#"{labels: {compute: {centre: "source.data[target.metadata.labels['team']]"}}}"#);
    let explain = || t.ask("explain configmap target -n $ID --key centre").success();
    let text = explain();
    assert!(text.contains("reads metadata.labels.team of this object") && !text.contains("its source has"), "{text}");
    target.label("{team: blue}");
    assert_mentions(explain(), &["its expression gives no value"]);
}
