//! Selected Secrets that break, lose their labels, or double one another.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::fleet::{Member, in_fleet};
use crate::support::{Folder, Object, Remote, Test, copy_labels, eventually, here, through};

/// Each cluster's object gets the labels of the `ConfigMap` that its Secret's label `of` names.
fn down_rule(t: &Test) -> Object {
    for name in ["a", "b"] {
        t.config_map(json!({"name": name, "labels": {"env": name}}));
    }
    let mut spec =
        copy_labels(&json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "$ID"}), &[in_fleet("object")]);
    spec["match"] =
        json!({"by": "Fields", "fields": [{"source": "metadata.name", "target": "$cluster.metadata.labels.of"}]});
    t.rule(spec)
}

#[test]
fn a_second_secret_without_a_source_takes_no_key_though_it_comes_first_or_the_other_breaks() {
    let t = Test::shared();
    let member = Member::new(Remote::shared(&t), "{}");
    member.remote.secret.label("{of: a}");
    let rule = down_rule(&t);
    let mut operator = t.operator();
    member.object.wait_labels("{env: a}");
    let revisions = member.object.watch();

    Remote::on(&member.remote.plane, &t, "admin").secret.label("{fleet: 'yes'}");
    rule.wait_clusters(2, 0);
    rule.pass_again("Synced");
    t.kubeconfig_secret("remote", "broken");
    rule.wait_clusters(2, 1);
    operator.restart();
    rule.pass_again("InvalidKubeConfig");
    revisions.assert_none();
}

#[test]
fn one_edit_that_leads_to_another_cluster_writes_nothing_to_the_one_of_before() {
    let t = Test::shared();
    let member = Member::new(Remote::shared(&t), "{}");
    let other = Remote::on(&t.plane, &t, "other");
    let object = other.config_map("{name: object}");
    member.remote.secret.label("{of: a}");
    let rule = down_rule(&t);
    let _operator = t.operator();
    member.object.wait_labels("{env: a}");
    rule.wait_synced();

    let left = member.observe();
    let value = other.account.config().to_string();
    member.remote.secret.merge(json!({"metadata": {"labels": {"of": "b"}}, "stringData": {"value": value}}));
    object.wait_labels("{env: b}");
    left.assert_no_write();
    member.remote.secret.label("{of: a}");
    object.wait_labels("{env: a}");
}

#[test]
fn a_broken_kubeconfig_is_not_taken_for_one_of_cluster_apis_other_secrets() {
    let t = Test::shared();
    let member = Member::new(Remote::shared(&t), "{team: red}");
    let of_cluster_api = "{fleet: 'yes', cluster.x-k8s.io/cluster-name: prod}";
    member.remote.secret.label(of_cluster_api);
    let mut for_people = member.remote.account.config();
    for_people["users"][0]["user"] = json!({"exec": {"command": "aws-iam-authenticator"}});
    t.kubeconfig_secret("prod-user-kubeconfig", for_people).label(of_cluster_api);
    let target = t.config_map("{name: target}");
    let rule = t.rule(copy_labels(&in_fleet("object"), &[here("target")]));
    let mut operator = t.operator();
    target.wait_labels("{team: red}");
    assert_eq!(rule.wait_synced()["clusters"], json!({"selected": 1, "unavailable": 0}));

    t.kubeconfig_secret("remote", "garbage");
    rule.wait_reason("InvalidKubeConfig");
    t.kubeconfig_secret("remote", "apiVersion: v1\nclusters: [{cluster: {server: 'https://");
    operator.restart();
    rule.pass_again("InvalidKubeConfig");
    assert_eq!(target.labels(), json!({"team": "red"}));
}

#[test]
fn a_secret_that_has_led_to_a_cluster_stays_one_after_a_restart_however_broken_it_is() {
    let t = Test::shared();
    let member = Member::new(Remote::shared(&t), "{team: red}");
    member.remote.secret.label("{cluster.x-k8s.io/cluster-name: prod}");
    let target = t.config_map("{name: target}");
    let mut up = copy_labels(&in_fleet("object"), &[here("target")]);
    up["missingSourcePolicy"] = json!("Ignore");
    let down = json!({"targets": [in_fleet("object")], "annotations": {"set": {"a": "b"}}});
    let rules = [t.rule_named("$ID-up", up), t.rule_named("$ID-down", down)];
    let mut operator = t.operator();
    target.wait_labels("{team: red}");
    for rule in &rules {
        rule.wait_synced();
    }
    let revisions = target.watch();

    operator.kill();
    t.kubeconfig_secret("remote", "garbage");
    operator.restart();

    for rule in &rules {
        rule.pass_again("InvalidKubeConfig");
        rule.wait_clusters(1, 1);
    }
    revisions.assert_none();
    member.remote.secret.delete();
    target.wait_labels("{}");
    rules[0].wait_at("/status/sourceClusters", "null");
}

#[test]
fn one_secret_has_one_limit_on_writes_whether_a_rule_names_or_selects_it() {
    const EACH: u32 = 15;
    let t = Test::shared();
    let member = Member::new(Remote::shared(&t), "{}");
    let mut sides = [("named", through("remote", "")), ("selected", in_fleet(""))];
    for (side, targets) in &mut sides {
        json_patch::merge(targets, &json!({"name": null, "selector": {"matchLabels": {"side": side}}}));
        for number in 0..EACH {
            member.remote.config_map(json!({"name": format!("{side}-{number}"), "labels": {"side": side}}));
        }
        t.rule_named(&format!("$ID-{side}"), json!({"targets": [targets], "labels": {"set": {"team": "red"}}}));
    }

    let start = Instant::now();
    let _operator = t.operator_with(&["--max-writes-per-second=2"]);
    let url = format!("{}?labelSelector=team=red", member.object.collection);
    eventually("every write", || member.remote.list(&url).len() == 2 * EACH as usize);

    assert!(start.elapsed() > Duration::from_millis(480) * (2 * EACH - 1), "{:?}", start.elapsed());
}

#[test]
fn an_argo_cd_secret_that_loses_its_type_label_is_cleaned_up() {
    let t = Test::shared();
    let (remote, key) = (Remote::shared(&t), "argocd.argoproj.io/secret-type");
    let object = remote.config_map("{name: object}");
    let (server, config) = remote.account.for_argocd(json!({"bearerToken": remote.account.token()}));
    let secret = t.argocd_secret("prod", &server, &config);
    let mut targets = in_fleet("object");
    targets["kubeConfig"]["secretSelector"]["selector"]["matchLabels"] = json!({key: "cluster"});
    let rule = t.rule(json!({"targets": [targets], "labels": {"set": {"a": "b"}}, "removalDelay": "0s"}));
    let _operator = t.operator();
    object.wait_labels("{a: b}");

    secret.label(json!({key: Value::Null}));

    object.wait_released();
    rule.wait_reason("NoTargets");
}

#[test]
fn with_limits_a_cluster_that_never_answers_does_not_hold_up_changes_until_it_is_reported() {
    let t = Test::shared();
    let (source, member) = (t.config_map("{name: source, labels: {team: red}}"), Member::new(Remote::shared(&t), "{}"));
    let second = Member::new(Remote::on(&t.plane, &t, "second"), "{}");
    let mut spec = copy_labels(&here("source"), &[in_fleet("object")]);
    spec["limits"] = json!({"changes": 100});
    let rule = t.rule(spec);
    let mut operator = t.operator();
    rule.wait_counts("{matched: 2, synced: 2}");
    operator.kill();
    let (listener, mut config) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), second.remote.account.config());
    config["clusters"][0]["cluster"]["server"] = json!(format!("https://{}", listener.local_addr().unwrap()));
    t.kubeconfig_secret("second", config);
    source.label("{team: blue}");
    operator.restart();

    member.object.wait_labels("{team: blue}");
    rule.wait_reason("ClusterUnreachable");
    eventually("the hang to be logged", || operator.logs().contains("ClusterUnreachable"));
    let logs = operator.logs();
    assert!(logs.rfind("metasync::change") < logs.find("ClusterUnreachable"), "{logs}");
}

#[test]
fn plan_does_not_call_the_deselection_of_a_secret_no_change() {
    let t = Test::shared();
    let _member = Member::new(Remote::shared(&t), "{}");
    let rule = down_rule(&t);
    let secret = |labels: &str| {
        t.expand(format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: remote, namespace: $ID, labels: {labels}}}}}"
        ))
    };
    let folder = Folder::new();
    let plan = |labels| {
        let args = t.expand("plan -f secret.yaml --with-objects --operator-namespace $ID");
        folder.write("secret.yaml", secret(labels)).ask(&t.plane.kubeconfig, &args)
    };
    let mention = format!("rule {}: the files change how it takes Secret", rule.name);
    for (labels, is_reported) in [("{fleet: 'no'}", true), ("{of: b}", true), ("{other: x}", false)] {
        let output = plan(labels);
        assert_eq!(
            (output.stderr.contains(&mention), output.code == Some(2)),
            (is_reported, is_reported),
            "{output:?}"
        );
    }
}
