//! The files of `examples/` that compute their values.

use std::fs;
use std::sync::{Arc, LazyLock};

use serde_json::json;

use crate::support::example::{Example, claim, create, install, workload};
use crate::support::{Folder, Object, PlaneOptions, Test, assert_mentions, column, eventually, repository, yaml};

static CLUSTER: LazyLock<Test> = LazyLock::new(|| Test::private(PlaneOptions::default()));

fn place(name: &str) -> Test {
    Test::on(Arc::clone(&CLUSTER.plane), name)
}

#[test]
fn cost_defaults() {
    let t = place("cost-defaults");
    let namespace = t.object("v1", "Namespace", "$ID");
    namespace.label("{team: Green}");
    namespace.annotate("{example.com/owner: ann@example.com}");
    let plain = workload(&t, "Deployment", "{name: plain}");
    let own = workload(&t, "StatefulSet", "{name: own, labels: {cost-centre: '7'}}");

    let example = Example::run(t);
    plain.wait_labels("{team: green, owner: ann_example.com, cost-centre: unallocated}");
    own.wait_labels("{team: green, owner: ann_example.com, cost-centre: '7'}");
    namespace.label("{cost-centre: CC-1}");
    plain.wait_labels("{team: green, owner: ann_example.com, cost-centre: cc-1}");
    example.t.kubectl("label --overwrite deploy/plain team=mine").success();
    own.label("{cost-centre: null}");
    own.wait_labels("{team: green, owner: ann_example.com, cost-centre: cc-1}");
    example.assert_settled();
    assert_eq!(plain.labels()["team"], "mine");
}

/// On a cluster of its own, since the example's rule reaches every namespace.
#[test]
fn a_typo_in_cost_defaults_is_held_and_fails_the_documented_gate() {
    let cluster = Test::private(PlaneOptions { without_audit: true, ..PlaneOptions::default() });
    let t = Test::on(Arc::clone(&cluster.plane), "cost-defaults");
    t.object("v1", "Namespace", "$ID").label("{cost-centre: cc-1}");
    let targets: Vec<_> = (0..20).map(|number| workload(&t, "Deployment", &format!("{{name: d{number}}}"))).collect();
    let example = Example::run(t);
    example.assert_settled();
    let revisions: Vec<_> = targets.iter().map(Object::watch).collect();

    let page = fs::read_to_string(repository("docs/gitops.md")).expect("read the page");
    let arguments = page.lines().filter_map(|line| line.strip_prefix("metasync plan ")).next_back().expect("the gate");
    let gate = |rule: &str| {
        Folder::new().write("rendered.yaml", rule).ask(&example.t.plane.kubeconfig, &format!("plan {arguments}"))
    };
    for limits in ["", "  limits: {removals: '10%'}\n"] {
        let right = example.text() + limits;
        let typo = right.replace("include: [team, cost-centre]", "include: [team, cost-center]");
        gate(&right).success();
        assert_mentions(gate(&typo).findings(), &["falls back to its default on 20 objects", "would be held"]);

        example.apply(&typo);
        example.rule.wait_hold(20, 0);
        example.apply(&right);
        example.rule.wait_no_hold();
    }
    for (target, revisions) in targets.iter().zip(revisions) {
        assert_eq!(target.labels()["cost-centre"], "cc-1");
        revisions.assert_none();
    }
}

#[test]
fn cost_centre_table() {
    let t = place("cost-centre-table");
    t.namespace("{name: finance}");
    let table = create(
        &t,
        "v1",
        "ConfigMap",
        "metadata: {name: cost-centres, namespace: finance}, data: {red: '1', blue: '2'}",
    );
    let [red, also_red, blue, unlisted] = [("r1", "red"), ("r2", "red"), ("b1", "blue"), ("x1", "grey")]
        .map(|(name, team)| t.namespace(json!({"name": name, "labels": {"team": team}})));
    let centre = "/metadata/labels/example.com~1cost-centre";

    let example = Example::run(t);
    example.assert_settled();
    assert_eq!(
        [&red, &also_red, &blue, &unlisted].map(|it| it.at(centre)),
        [json!("1"), json!("1"), json!("2"), json!(null)]
    );
    let audit = example.audit();
    table.merge("{data: {red: '3'}}");
    red.wait_at(centre, "'3'");
    also_red.wait_at(centre, "'3'");
    example.assert_settled();
    let mut names: Vec<_> = audit.writes_to("namespaces").into_iter().map(|write| write.name).collect();
    names.sort_unstable();
    assert_eq!(names, ["r1", "r2"]);

    unlisted.label("{team: blue}");
    unlisted.wait_at(centre, "'2'");
}

#[test]
fn nodepool_to_nodes() {
    let t = place("nodepool-to-nodes");
    install(
        &t,
        "karpenter.sh/v1",
        "NodePool",
        "Cluster",
        "{template: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
    );
    let born = "example.com/pool: gpu, example.com/old: x";
    let spec = format!("metadata: {{name: gpu}}, spec: {{template: {{metadata: {{labels: {{{born}}}}}}}}}");
    let pool = create(&t, "karpenter.sh/v1", "NodePool", &spec);
    let node = t.by("karpenter").bare(
        "v1",
        "Node",
        format!("{{name: gpu-1, labels: {{{born}, karpenter.sh/nodepool: gpu}}}}"),
    );
    let on_aws =
        t.by("kubelet").bare("v1", "Node", format!("{{name: gpu-2, labels: {{{born}, karpenter.sh/nodepool: gpu}}}}"));
    let revisions = node.watch();

    let plan = Folder::new()
        .ask(&t.plane.kubeconfig, &format!("plan -f {}", repository("examples/nodepool-to-nodes.yaml").display()));
    assert_mentions(plan.success(), &["takes over 4 keys without a change"]);

    let example = Example::run(t);
    example.assert_settled();
    revisions.assert_label_stayed("example.com/old");
    pool.merge("{spec: {template: {metadata: {labels: {example.com/old: null}}}}}");
    node.wait_labels("{example.com/pool: gpu, karpenter.sh/nodepool: gpu}");
    on_aws.wait_labels(node.labels());
    revisions.assert_label_stayed("example.com/pool");
    example.assert_settled();
}

#[test]
fn claim_names() {
    let t = place("claim-names");
    let claim = claim(&t, "{name: data}");

    let example = Example::run(t);
    claim.wait_annotations("{example.com/claim: $ID/data}");
    example.assert_settled();
}

#[test]
fn ingress_to_secrets() {
    let t = place("ingress-to-secrets");
    t.namespace("{name: shop}");
    let [shared, single, other] =
        ["shared", "single", "other"].map(|name| t.bare("v1", "Secret", json!({"name": name, "namespace": "shop"})));
    let ingress = |name: &str, annotations: &str, tls: &str| {
        let spec = format!("{{tls: {tls}, defaultBackend: {{service: {{name: a, port: {{number: 80}}}}}}}}");
        let body = format!("metadata: {{name: {name}, namespace: shop, annotations: {annotations}}}, spec: {spec}");
        create(&t, "networking.k8s.io/v1", "Ingress", &body)
    };
    ingress(
        "a",
        "{backup.example.com/every: day}",
        "[{secretName: shared}, {hosts: [a.example.com]}, {secretName: single}]",
    );
    let second =
        ingress("b", "{backup.example.com/every: day, backup.example.com/keep: '7'}", "[{secretName: shared}]");

    let example = Example::run(t);
    shared.wait_annotations("{backup.example.com/every: day, backup.example.com/keep: '7'}");
    single.wait_annotations("{backup.example.com/every: day}");
    example.assert_settled();
    assert_eq!(other.annotations(), json!({}));

    second.annotate("{backup.example.com/every: hour, backup.example.com/keep: '8'}");
    shared.wait_annotations("{backup.example.com/every: day, backup.example.com/keep: '8'}");
    let status = example.rule.wait_reason("AmbiguousSource");
    assert_eq!(column(&status["problems"], "/key"), ["backup.example.com/every"]);
}

#[test]
fn node_facts() {
    let t = place("node-facts");
    eventually("kube-public", || t.object("v1", "Namespace", "kube-public").exists());
    let facts = t.config_map("{name: cluster-facts, namespace: kube-public}");
    let node =
        |name: &str, status: &str| create(&t, "v1", "Node", &format!("metadata: {{name: {name}}}, status: {status}"));
    let old = node("old", "{nodeInfo: {kubeletVersion: v1.9.2}, capacity: {cpu: '2'}}");
    let new = node("new", "{nodeInfo: {kubeletVersion: v1.33.0-eks-1}, capacity: {cpu: '2'}}");
    node("joining", "{}");
    let set_status = |node: &Object, status: &str| {
        let url = format!("{}/status", node.url());
        node.api.request("PATCH", &url, "application/merge-patch+json", &json!({"status": yaml(status)})).unwrap();
    };

    let example = Example::run(t);
    facts.wait_labels("{example.com/has-gpu: 'false', example.com/kubernetes-minor: '9'}");
    old.delete();
    set_status(&new, "{capacity: {nvidia.com/gpu: '1'}}");
    facts.wait_labels("{example.com/has-gpu: 'true', example.com/kubernetes-minor: '33'}");
    example.assert_settled();

    let plans = || example.operator.metric("metasync_plans_total", &[]);
    let before = plans();
    for round in 0..50 {
        set_status(&new, &format!("{{conditions: [{{type: Ready, status: 'True', message: beat {round}}}]}}"));
    }
    set_status(&new, "{nodeInfo: {kubeletVersion: v1.34.0}}");
    facts.wait_at("/metadata/labels/example.com~1kubernetes-minor", "'34'");
    assert!(plans() - before < 10.0, "heartbeats caused {} plans", plans() - before);
}

#[test]
fn evictable_pods() {
    let t = place("evictable-pods");
    t.object("v1", "Namespace", "$ID").label("{example.com/evictable: 'true'}");
    let pod = |name: &str, volumes: &str| {
        let spec = format!("{{containers: [{{name: a, image: a}}], volumes: {volumes}}}");
        create(&t, "v1", "Pod", &format!("metadata: {{name: {name}}}, spec: {spec}"))
    };
    let scratch = pod("scratch", "[{name: a, configMap: {name: a}}, {name: b, emptyDir: {}}]");
    let others = [pod("configured", "[{name: a, configMap: {name: a}}]"), pod("bare", "[]")];

    let example = Example::run(t);
    scratch.wait_annotations("{cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'}");
    example.assert_settled();
    example.rule.wait_counts("{matched: 1, synced: 1}");
    assert_eq!(others.map(|pod| pod.annotations()), [json!({}), json!({})]);
    assert_mentions(
        example.ask("explain pod/bare -n $ID").success(),
        &["its namespaceSelector or its where does not match"],
    );
}
