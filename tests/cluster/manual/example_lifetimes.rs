//! The files of `examples/` that are about the birth and the end of objects and keys, beside the real controllers.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::example::{Example, create, install, workload};
use crate::support::{Object, PlaneOptions, Test, assert_mentions, column, eventually, eventually_eq, yaml};

/// Each has a cluster of its own, since their rules reach every namespace or Node.
fn place(name: &str) -> Test {
    let cluster = Test::private(PlaneOptions { controller_manager: true, ..PlaneOptions::default() });
    Test::on(Arc::clone(&cluster.plane), name)
}

fn kubectl(t: &Test, args: &str, manifest: &str) {
    t.kubectl_with_input(&format!("{args} -f -"), &format!("---\n{manifest}")).success();
}

fn deployment(metadata: &str) -> String {
    let template = "{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}";
    let spec = format!("{{selector: {{matchLabels: {{app: a}}}}, template: {template}}}");
    format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {metadata}, spec: {spec}}}")
}

#[test]
fn retire_keys() {
    let t = place("retire-keys");
    t.object("v1", "Namespace", "$ID").label("{team: red}");
    let stray = ["Deployment", "StatefulSet", "DaemonSet"]
        .map(|kind| workload(&t, kind, "{name: stray, labels: {Team: Red, owner: ann}}"));
    kubectl(&t, "apply", &deployment("{name: declared, labels: {owner: bob}}"));
    let declared = t.object("apps/v1", "Deployment", "declared");
    t.namespace("{name: lab}");
    let teamless = workload(&t, "Deployment", "{name: teamless, namespace: lab, labels: {owner: eve}}");
    let revisions = stray.each_ref().map(Object::watch);

    let mut example = Example::run(t);
    example.rule.wait_hold(3, 0);
    example.operator.restart();
    example.rule.pass_again("LimitExceeded");
    for workload in &stray {
        workload.wait_labels("{team: red, Team: Red, owner: ann}");
    }
    assert_mentions(example.rule.ready_message(), &["the rule is new", "metasync approve"]);
    example.rule.wait_hold(3, 0);
    example.ask("approve csync/retire-keys --yes").success();
    for (workload, revisions) in stray.iter().zip(revisions) {
        workload.wait_labels("{team: red}");
        let has_one = |it: &Value| ["team", "Team"].iter().any(|key| it["metadata"]["labels"][key].is_string());
        assert!(revisions.all().iter().all(has_one));
    }
    assert_mentions(example.rule.wait_problem("Conflict"), &["declared", "owner", "a manifest has it"]);
    assert_eq!((declared.labels(), teamless.labels()), (yaml("{team: red, owner: bob}"), yaml("{owner: eve}")));

    // One more needs no approval.
    stray[0].label("{owner: ann}");
    stray[0].wait_labels("{team: red}");
}

/// Without those of Kubernetes, which come and go.
fn taints(node: &Value) -> Vec<String> {
    let all = node["spec"]["taints"].as_array().into_iter().flatten();
    let text = |it: &Value, field: &str| it[field].as_str().unwrap_or_default().to_owned();
    let mut texts: Vec<_> =
        all.map(|it| format!("{}={}:{}", text(it, "key"), text(it, "value"), text(it, "effect"))).collect();
    texts.retain(|text| !text.starts_with("node.kubernetes.io/"));
    texts.sort();
    texts
}

#[test]
fn pool_taints() {
    const THEIRS: &str = "gpu=draining:PreferNoSchedule";
    let t = place("pool-taints");
    install(
        &t,
        "karpenter.sh/v1",
        "NodePool",
        "Cluster",
        "{template: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
    );
    let spec = |taints: &str| format!("spec: {{template: {{spec: {{taints: [{taints}]}}}}}}");
    let first = "{key: gpu, value: a100, effect: NoSchedule}, {key: spot, effect: NoExecute}";
    let pool = create(&t, "karpenter.sh/v1", "NodePool", &format!("metadata: {{name: gpu}}, {}", spec(first)));
    let manifest = |name: &str| {
        let metadata = json!({"name": name, "labels": {"karpenter.sh/nodepool": "gpu"}});
        let theirs = json!({"key": "gpu", "value": "draining", "effect": "PreferNoSchedule"});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": [theirs], "unschedulable": true}})
    };
    let mut registered = manifest("older");
    registered["spec"]["taints"].as_array_mut().unwrap().push(yaml("{key: gpu, value: a100, effect: NoSchedule}"));
    let older = t.by("kubelet").create(registered);

    let mut example = Example::run(t);
    example.rule.wait_guard("Guarded");
    let wanted = ["gpu=a100:NoSchedule", THEIRS, "spot=:NoExecute"];
    eventually_eq(wanted, || taints(&example.t.post("/api/v1/nodes?dryRun=All", &manifest("born")).unwrap()));
    assert_eq!(taints(&example.t.post("/api/v1/nodes", &manifest("born")).unwrap()), wanted);
    let nodes = [older, example.t.object("v1", "Node", "born")];
    let wait_taints = |expected: &[&str]| nodes.iter().for_each(|node| eventually_eq(expected, || taints(&node.get())));
    wait_taints(&wanted);
    let is_cordoned =
        |node: &Value| column(&node["spec"]["taints"], "/key").contains(&"node.kubernetes.io/unschedulable");
    for node in &nodes {
        node.wait("Kubernetes' own taint", is_cordoned);
    }
    let revisions = nodes.each_ref().map(Object::watch);

    example.operator.kill();
    pool.merge(format!("{{{}}}", spec("{key: gpu, value: h100, effect: NoExecute}")));
    example.operator.restart();
    wait_taints(&[THEIRS, "gpu=h100:NoExecute"]);
    pool.delete();
    wait_taints(&[THEIRS]);
    for revision in revisions.iter().flat_map(|it| it.all()) {
        assert!(taints(&revision).contains(&THEIRS.to_owned()));
        assert!(is_cordoned(&revision));
    }
}

#[test]
fn created_by() {
    const KEY: &str = "example.com/created-by";
    let t = place("created-by");
    let ann = t.account("ann");
    ann.grant("[{apiGroups: [''], resources: [namespaces], verbs: ['*']}]");
    let older = t.namespace("{name: older}");
    let mut example = Example::run(t);
    example.rule.wait_guard("Guarded");
    older.wait_annotations(json!({KEY: "unknown"}));

    let forged =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "annotations": {KEY: "bob"}}});
    let creator = |namespace: &Value| namespace["metadata"]["annotations"][KEY].clone();
    eventually("admission to take effect", || {
        ann.api().post("/api/v1/namespaces?dryRun=All", &forged).is_ok_and(|it| creator(&it) == ann.user)
    });
    assert_eq!(creator(&ann.api().post("/api/v1/namespaces", &forged).unwrap()), ann.user);
    let shop = ann.api().object("v1", "Namespace", "shop");
    let revisions = shop.watch();
    let tamper = || {
        let mut forged_record = shop.record("created-by").unwrap().to_string();
        forged_record = forged_record.replace(&ann.user, "bob");
        shop.annotate(json!({KEY: null}));
        shop.annotate(json!({KEY: "bob"}));
        shop.annotate(json!({KEY: "bob", "applied.metasync.dev/created-by": forged_record}));
        shop.annotate(json!({"applied.metasync.dev/created-by": null}));
        shop.update(|it| it["metadata"] = json!({"name": "shop", "managedFields": [{}]}));
        kubectl(&example.t, "apply --server-side --force-conflicts", &forged.to_string());
        kubectl(&example.t, "apply", &forged.to_string());
        older.annotate(json!({KEY: "bob"}));
        assert_eq!(older.annotations()[KEY], "unknown");
    };
    tamper();

    example.operator.kill();
    assert!(shop.try_merge(json!({"metadata": {"annotations": {KEY: null}}})).is_err());
    example.operator.restart();
    example.apply(&example.text().replace("username}", "username + '!'}"));
    example.rule.wait_guard("Guarded");
    example.rule.wait_synced();
    eventually("the webhook to answer", || shop.try_merge(json!({"metadata": {"annotations": {KEY: null}}})).is_ok());

    example.rule.delete();
    example.rule.wait_gone();
    assert_eq!(shop.record("created-by"), None);
    example.apply(&example.text());
    example.rule.wait_guard("Guarded");
    example.assert_settled();
    let removal = json!({"metadata": {"annotations": {KEY: null}}});
    eventually("the guard to be back", || {
        let url = format!("{}?dryRun=All", shop.url());
        ann.api()
            .request("PATCH", &url, "application/merge-patch+json", &removal)
            .is_ok_and(|it| creator(&it) == ann.user)
    });
    shop.annotate(json!({KEY: "bob"}));
    assert!(revisions.all().iter().chain([&shop.get()]).all(|it| creator(it) == ann.user), "{:#?}", revisions.all());
}

#[test]
fn template_labels() {
    const TEAM: &str = "/spec/template/metadata/labels/team";
    let t = place("template-labels");
    let namespace = t.object("v1", "Namespace", "$ID");
    namespace.label("{team: red}");
    let job_spec = "{template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}";
    let job = |name| format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {job_spec}}}");
    let cron_job = format!(
        "{{apiVersion: batch/v1, kind: CronJob, metadata: {{name: a}}, spec: {{schedule: '0 3 1 1 *', jobTemplate: {{spec: {job_spec}}}}}}}"
    );
    let older = t.create(job("older"));

    let example = Example::run(t);
    let t = &example.t;
    let of_cron_jobs = t.object("metasync.dev/v1alpha1", "ClusterSyncRule", "template-labels-of-cronjobs");
    for manifest in [&deployment("{name: web}"), &job("born"), &cron_job] {
        eventually("admission to take effect", || {
            t.kubectl_with_input("create --dry-run=server -o yaml -f -", &format!("---\n{manifest}"))
                .stdout
                .contains("team: red")
        });
        kubectl(t, "create", manifest);
    }
    let (web, born, cron) = (
        t.object("apps/v1", "Deployment", "web"),
        t.object("batch/v1", "Job", "born"),
        t.object("batch/v1", "CronJob", "a"),
    );
    assert_eq!(born.labels()["batch.kubernetes.io/job-name"], "born");
    kubectl(t, "replace", &deployment("{name: web}"));
    kubectl(t, "replace", &cron_job);
    let teams = || [web.at(TEAM), born.at(TEAM), cron.at(&format!("/spec/jobTemplate{TEAM}"))];
    assert_eq!(teams(), ["red"; 3]);
    let in_namespace = |path: &str, plural: &str| t.list(&t.expand(format!("{path}/namespaces/$ID/{plural}")));
    eventually_eq(2, || {
        in_namespace("/api/v1", "pods").iter().filter(|it| it["metadata"]["labels"]["team"] == "red").count()
    });
    example.assert_settled();
    assert_eq!((in_namespace("/apis/apps/v1", "replicasets").len(), cron.at("/metadata/generation")), (1, json!(1)));

    namespace.label("{team: blue}");
    assert_mentions(example.rule.wait_problem("AwaitingApproval"), &["web"]);
    of_cron_jobs.wait_reason("AwaitingApproval");
    kubectl(t, "replace", &deployment("{name: web}"));
    assert_eq!(teams(), ["red"; 3]);
    web.annotate("{metasync.dev/allow-rollout: once}");
    cron.annotate("{metasync.dev/allow-rollout: once}");
    example.rule.wait_synced();
    of_cron_jobs.wait_synced();
    assert_eq!((teams(), older.at(TEAM)), (["blue", "red", "blue"].map(Value::from), Value::Null));
}

#[test]
fn remember_node_labels() {
    let t = place("remember-node-labels");
    t.namespace("{name: node-labels}");
    let saved = t.config_map("{name: worker, namespace: node-labels}");
    let node = t.bare("v1", "Node", "{name: worker}");
    let mut example = Example::run(t);
    node.label("{example.com/rack: r7, example.com/row: '2', example.com/old: x}");
    saved.wait_labels(node.labels());

    let delete_label = |key: &str| {
        node.label(json!({key: null}));
        let revisions = node.watch();
        saved.wait("the label to go", |it| it["metadata"]["labels"][key].is_null());
        assert!(revisions.all().iter().chain([&node.get()]).all(|it| it["metadata"]["labels"][key].is_null()));
    };
    delete_label("example.com/old");
    let labels = node.labels();
    let revisions = saved.watch();
    for is_running in [true, false] {
        if !is_running {
            example.operator.kill();
        }
        node.delete();
        node.wait_gone();
        example.t.bare("v1", "Node", "{name: worker}");
        if !is_running {
            example.operator.restart();
        }
        node.wait_labels(&labels);
        example.rule.wait_no_hold();
        example.assert_settled();
    }
    revisions.assert_label_stayed("example.com/rack");

    delete_label("example.com/row");
    node.label("{example.com/rack: r8}");
    saved.wait_labels("{example.com/rack: r8}");
    example.assert_settled();
    assert_eq!(node.labels(), yaml("{example.com/rack: r8}"));
}
