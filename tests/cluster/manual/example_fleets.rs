//! The files of `examples/` that serve a fleet: here a hub and two further control planes.

use std::sync::{Arc, LazyLock};

use serde_json::json;

use crate::support::example::{Example, create, install, workload};
use crate::support::{Api, PlaneOptions, Test, assert_mentions, eventually};

const NAMES: [&str; 2] = ["prod", "test"];

struct Planes {
    hub: Test,
    members: [Test; 2],
}

/// With the Secrets that Cluster API and Argo CD would make for each member.
static PLANES: LazyLock<Planes> = LazyLock::new(|| {
    let options = PlaneOptions { without_audit: true, ..PlaneOptions::default() };
    let (hub, members) =
        (Test::private(options), NAMES.map(|_| Test::private(PlaneOptions { without_crds: true, ..options })));
    for name in ["clusters", "argocd"] {
        hub.namespace(json!({"name": name}));
    }
    for (name, member) in NAMES.iter().zip(&members) {
        let account = member.operator_account();
        let of_cluster_api = [
            ("kubeconfig", json!({"value": account.config().to_string()})),
            ("ca", json!({"tls.crt": "a certificate", "tls.key": "its key"})),
            ("md-0-bootstrap", json!({"value": "#cloud-config\nruncmd: [kubeadm join]", "format": "cloud-config"})),
        ];
        for (suffix, data) in of_cluster_api {
            let labels = json!({"cluster.x-k8s.io/cluster-name": name});
            hub.create(json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "type": "cluster.x-k8s.io/secret",
                "metadata": {"namespace": "clusters", "name": format!("{name}-{suffix}"), "labels": labels},
                "stringData": data,
            }));
        }
        // Cluster API's Azure provider and Kamaji add these, without its label.
        for (suffix, key) in [("aso-kubeconfig", "value"), ("admin-kubeconfig", "admin.conf")] {
            let metadata = json!({"namespace": "clusters", "name": format!("{name}-{suffix}")});
            let data = json!({key: account.config().to_string()});
            hub.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
        }
        let (server, config) = account.for_argocd(json!({"bearerToken": account.token()}));
        Api::new(&hub.plane.kubeconfig, "argocd").argocd_secret(&format!("cluster-{name}"), &server, &config);
    }
    Planes { hub, members }
});

fn place(name: &str) -> Test {
    Test::on(Arc::clone(&PLANES.hub.plane), name)
}

#[test]
fn fleet_down() {
    let t = place("fleet-down");
    install(&t, "cluster.x-k8s.io/v1beta2", "Cluster", "Namespaced", "{}");
    for name in NAMES {
        t.bare(
            "cluster.x-k8s.io/v1beta2",
            "Cluster",
            json!({"name": name, "namespace": "clusters", "labels": {"env": name}}),
        );
    }
    let nodes = PLANES.members.each_ref().map(|member| member.bare("v1", "Node", "{name: worker}"));

    let example = Example::run(t);
    for ((name, member), node) in NAMES.iter().zip(&PLANES.members).zip(&nodes) {
        node.wait_labels(json!({"env": name}));
        member.object("v1", "Namespace", "default").wait_at("/metadata/labels/env", name);
    }
    example.assert_settled();
    assert_eq!(example.rule.at("/status/clusters"), json!({"selected": 2, "unavailable": 0}));
    let explanation = example.ask("explain node/worker --secret test-kubeconfig").success();
    assert_mentions(explanation, &["clusters/test-kubeconfig", "rule fleet-down, from Cluster clusters/test"]);

    let cluster = example.t.object("cluster.x-k8s.io/v1beta2", "Cluster", "clusters/test");
    cluster.label("{env: staging}");
    nodes[1].wait_labels("{env: staging}");

    let secret = example.t.object("v1", "Secret", "clusters/test-kubeconfig");
    let is_in_inventory = || example.rule.at("/status/fleetInventory").to_string().contains("test-kubeconfig");
    assert!(is_in_inventory());
    // Too few targets lose their keys for that to need approval.
    secret.label("{example.com/leaving: 'true'}");
    eventually("the cluster to leave the inventory", || !is_in_inventory());
    nodes[1].wait_released();
    nodes[0].wait_labels("{env: prod}");
    secret.label("{example.com/leaving: null}");
    nodes[1].wait_labels("{env: staging}");

    // This selects the certificates and the bootstrap data too.
    let selector = json!({"matchExpressions": [{"key": "cluster.x-k8s.io/cluster-name", "operator": "Exists"}]});
    let by_label = json!({"secretSelector": {"namespace": "clusters", "selector": selector}});
    let revisions = nodes[0].watch();
    example.rule.merge(json!({"spec": {"targets": [
        {"apiVersion": "v1", "kind": "Node", "kubeConfig": by_label},
        {"apiVersion": "v1", "kind": "Namespace", "kubeConfig": by_label},
    ]}}));
    assert_eq!(example.rule.wait_synced()["clusters"], json!({"selected": 2, "unavailable": 0}));
    revisions.assert_none();
}

#[test]
fn fleet_up() {
    let t = place("fleet-up");
    let statuses = [
        "{nodeInfo: {kubeletVersion: v1.32.1}, capacity: {nvidia.com/gpu: '1'}}",
        "{nodeInfo: {kubeletVersion: v1.34.0}, capacity: {cpu: '1'}}",
    ];
    for (member, status) in PLANES.members.iter().zip(statuses) {
        create(member, "v1", "Node", &format!("metadata: {{name: large}}, status: {status}"));
        create(member, "v1", "Node", "metadata: {name: small}, status: {nodeInfo: {kubeletVersion: v1.33.0}}");
    }
    let [prod, test] = NAMES.map(|name| t.object("v1", "Secret", &format!("argocd/cluster-{name}")));

    let example = Example::run(t);
    let marker = "argocd.argoproj.io/secret-type: cluster";
    prod.wait_labels(format!("{{{marker}, example.com/has-gpu: 'true', example.com/kubernetes-minor: '32'}}"));
    test.wait_labels(format!("{{{marker}, example.com/has-gpu: 'false', example.com/kubernetes-minor: '33'}}"));
    example.assert_settled();
    let explanation = example.ask("explain secret/cluster-prod -n argocd").success();
    assert_mentions(explanation, &["by `sources.exists(", "sources, such as Node large", "argocd/cluster-prod"]);
}

#[test]
fn fleet_within() {
    let t = place("fleet-within");
    let deployments = [0, 1].map(|index| {
        let member = &PLANES.members[index];
        member.namespace(json!({"name": "shop", "labels": {"team": NAMES[index]}}));
        workload(member, "Deployment", "{name: web, namespace: shop}")
    });

    let example = Example::run(t);
    for (name, deployment) in NAMES.iter().zip(&deployments) {
        deployment.wait_labels(json!({"team": name}));
    }
    example.assert_settled();
    let explanation = example.ask("explain deploy/web -n shop --secret clusters/prod-kubeconfig --key team").success();
    assert_mentions(explanation, &["rule fleet-within, from Namespace shop"]);
    example
        .ask("explain deploy/web --secret nowhere/else")
        .assert_error("no rule leads to an existing Secret nowhere/else");
}
