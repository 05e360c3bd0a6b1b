//! `metasync status`: the rules, their Lease, and every target that needs attention.

use serde_json::json;

use crate::support::{
    Groups, Test, Verdict, Widgets, assert_mentions, column, copy_labels, eventually, here, through, yaml,
};

#[test]
fn every_problem_and_every_target_without_a_source_is_listed() {
    const MANY: usize = 200;
    let t = Groups::of(&[1]);
    t.many(100..100 + MANY, |_| "{labels: {app: bulk, team: theirs}, spec: {source: s0}}".to_owned());
    t.many(1..31, |number| format!("{{labels: {{app: bulk}}, spec: {{source: gone{number}}}}}"));
    let _operator = t.operator();
    let rule = t.rule(t.spec("{}"));
    rule.wait_counts(&format!("{{matched: 231, synced: 1, failed: {MANY}, withoutSource: 30}}"));
    rule.wait_reason("Conflict");

    let status = yaml(t.ask("status $ID --problems --without-source -o json").findings());
    assert_eq!(column(&status["problems"], "/reason"), ["Conflict"; MANY]);
    assert_eq!(column(&status["withoutSource"], "/object/name").len(), 30);
    assert_eq!(status["rules"][0]["targets"]["failed"], MANY);

    let text = t.ask("status csync/$ID --problems --without-source").findings();
    let lines = [
        "Widget $ID/n200, metadata.labels, team: Conflict: set by test;",
        "\n200 problems.\n",
        r#"Widget $ID/n30: looked for a ConfigMap whose metadata.name is "gone30" (its spec.source), in namespace $ID"#,
        "\n30 targets without a source.\n",
        "\ncsync/$ID   False   Conflict   1/231    0         200      30          False (NoWebhook)\n",
    ];
    assert_mentions(text, &lines.map(|line| t.expand(line)).each_ref().map(String::as_str));
}

#[test]
fn refused_writes_are_listed_beyond_those_that_fit_into_the_rules_status() {
    let t = Widgets::on(Test::shared());
    t.many(0..25, |_| "{}".to_owned());
    t.webhook(|widget| if widget["metadata"]["name"] == "n7" { Verdict::Allow } else { Verdict::Refuse });
    let _operator = t.operator();
    t.install("r", "targets: [{$W}], labels: {set: {team: red}}").wait_counts("{matched: 25, synced: 1, failed: 24}");

    let status = yaml(t.ask("status $ID-r --problems -o json").findings());
    assert_eq!(column(&status["problems"], "/reason"), ["WriteFailed"; 24]);
    assert!(!column(&status["problems"], "/object/name").contains(&"n7"));
}

#[test]
fn it_says_whether_an_operator_holds_the_lease() {
    let t = Widgets::on(Test::shared());
    let rule = t.install("r", "targets: [{$W}], labels: {set: {team: red}}");
    let status = || t.ask("status $ID-r --operator-namespace $ID");
    let vacant = t.expand("No operator holds the Lease $ID/metasync-$ID");
    assert_mentions(status().findings(), &["has no status for its current spec", &vacant]);

    let mut operator = t.operator_with(&["--leader-elect"]);
    rule.wait_reason("NoTargets");
    eventually("the Lease to be fresh", || status().code == Some(0));
    operator.terminate();
    assert_mentions(status().findings(), &[&vacant, "the last one has stopped"]);

    let lease = t.object("coordination.k8s.io/v1", "Lease", "metasync-$ID");
    lease.merge("{spec: {holderIdentity: crashed, renewTime: '2020-01-01T00:00:00.000000Z'}}");
    assert_mentions(status().findings(), &[&vacant, "crashed has stopped renewing it"]);
    t.ask("status csync/$ID-other").assert_error("not found");
}

#[test]
fn a_user_of_one_namespace_gets_its_lists_and_names_stay_text() {
    const NAME: &str = "a\u{1b}[2J\u{9b}\nb";
    let t = Widgets::on(Test::shared());
    let (roles, metadata) =
        ("rbac.authorization.k8s.io/v1", json!({"name": NAME, "labels": {"team": "theirs", "app": "$ID"}}));
    t.post(
        &format!("/apis/{roles}/namespaces/$ID/roles"),
        &t.parse(json!({"metadata": metadata}).to_string().replace('\u{9b}', "\\u009b")),
    )
    .expect("create a Role");
    t.object("v1", "Namespace", "$ID").label("{team: red}");
    let targets = format!("targets: [{{apiVersion: {roles}, kind: Role, selector: {{matchLabels: {{app: $ID}}}}}}]");
    let spec = |source: &str| format!("{source}, {targets}, labels: {{include: [team]}}");
    let by_name = spec("source: {$W}, match: {by: Name}");
    for (name, spec) in
        [("own", &spec("source: {apiVersion: v1, kind: Namespace}, match: {by: Namespace}")), ("twin", &by_name)]
    {
        t.apply(t.manifest(name, spec).replace("ClusterSyncRule", "SyncRule"));
    }
    let user = t.account("user");
    user.grant_in("$ID", r#"[{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]"#);
    let status =
        |args: &str| t.folder.ask(&user.kubeconfig, &t.expand(format!("status --problems --without-source {args}")));

    let text = status("-n $ID");
    assert_eq!(text.code, Some(1), "{text:?}");
    assert_mentions(&text.stderr, &["you may not list clustersyncrules"]);
    let shown = r"a\u{1b}[2J\u{9b}\nb";
    assert_mentions(
        &text.stdout,
        &[&format!("{shown}, metadata.labels, team: Conflict"), &format!("looked for a Widget named {shown}")],
    );
    let json = status("-n $ID -o json").stdout;
    assert!(!(text.stdout + &json).contains(['\u{1b}', '\u{9b}']));
    assert_eq!(column(&yaml(json)["problems"], "/object/name"), [NAME]);

    t.install("everywhere", &by_name);
    user.grant("[{apiGroups: [metasync.dev], resources: [clustersyncrules], verbs: [list]}]");
    assert_mentions(status("csync/$ID-everywhere -n $ID").findings(), &["\n1 target without a source."]);
    let mut config = yaml(std::fs::read_to_string(&user.kubeconfig).expect("read the kubeconfig"));
    config["contexts"][0]["context"]["namespace"] = json!(t.id);
    std::fs::write(&user.kubeconfig, config.to_string()).expect("write the kubeconfig");
    let own = status("csync/$ID-everywhere");
    assert_mentions(own.stdout + &own.stderr, &["\n1 target without a source.", "you may not list all its targets"]);
}

#[test]
fn problems_include_a_hold_an_unavailable_cluster_and_both_values_of_a_conflict() {
    let t = Widgets::on(Test::shared());
    let (source, _) = t.pair("{team: red, tier: gold}", "{team: theirs}");
    let _operator = t.operator();
    let rule = t.copy_rule("{limits: {removals: 0}}");
    rule.wait_reason("Conflict");
    source.label("{tier: null}");
    rule.wait_hold(1, 0);
    let problems = &yaml(t.ask("status $ID --problems -o json").findings())["problems"];
    assert_eq!(column(problems, "/reason"), ["LimitExceeded", "Conflict"]);
    assert_eq!([&problems[1]["currentValue"], &problems[1]["wantedValue"]], ["theirs", "red"]);
    let text = t.ask("status $ID --problems").findings();
    assert_mentions(text, &[r#"it is "theirs", and the rule wants "red""#, "\n2 problems.\n"]);

    t.kubeconfig_secret("broken", "no kubeconfig");
    let remote = t.rule_named("$ID-remote", copy_labels(&here("source"), &[through("broken", "target")]));
    remote.wait_reason("InvalidKubeConfig");
    let status = yaml(t.ask("status $ID-remote --problems --operator-namespace $ID -o json").stdout);
    assert_eq!(column(&status["problems"], "/reason"), ["InvalidKubeConfig"]);
}
