//! The files of `examples/` that copy keys as they are.

use std::fs;
use std::sync::{Arc, LazyLock};

use serde_json::json;

use crate::support::example::{Example, claim, create, install, workload};
use crate::support::{PlaneOptions, Test, eventually, repository};

/// The examples' rules reach across namespaces, so they get a cluster of their own. Each runs in its own shard.
static CLUSTER: LazyLock<Test> = LazyLock::new(|| {
    let t = Test::private(PlaneOptions { without_audit: true, ..PlaneOptions::default() });
    for name in ["clusters", "argocd", "shop"] {
        t.namespace(json!({"name": name}));
    }
    t
});

fn place(name: &str) -> Test {
    Test::on(Arc::clone(&CLUSTER.plane), name)
}

#[test]
fn rancher_to_fleet() {
    let t = place("rancher-to-fleet");
    install(&t, "management.cattle.io/v3", "Cluster", "Cluster", "{displayName: {type: string}}");
    install(&t, "fleet.cattle.io/v1alpha1", "Cluster", "Namespaced", "{}");
    let keys =
        "labels: {env: prod, provider.cattle.io: rke2, objectset.rio.cattle.io/hash: a1}, annotations: {order: '50'}";
    let body = format!("metadata: {{name: c-m-1, {keys}}}, spec: {{displayName: shop}}");
    let rancher = create(&t, "management.cattle.io/v3", "Cluster", &body);
    let names = ["management.cattle.io/cluster-name", "management.cattle.io/cluster-display-name"];
    let from_rancher = json!({names[0]: "c-m-1", names[1]: "shop", "env": "prod", "provider.cattle.io": "rke2"});
    let fleet =
        t.by("rancher").bare("fleet.cattle.io/v1alpha1", "Cluster", json!({"name": "prod", "labels": from_rancher}));

    let example = Example::run(t);
    fleet.wait_annotations("{order: '50'}");
    example.assert_settled();
    example.rule.wait_guard("Guarded");

    let (labels, revisions) = (fleet.labels(), fleet.watch());
    fleet.by("fleetcontroller").label(json!({names[0]: null, names[1]: null, "env": null, "provider.cattle.io": null}));
    fleet.by("someone").label("{env: dev}");
    // A tenth of one cluster rounds up to that cluster.
    example.apply(&example.text().replace("10%", "0%"));
    example.rule.wait_synced();
    rancher.label("{env: test}");
    example.rule.wait_hold(0, 1);
    fleet.label("{env: test}");
    assert!(revisions.all().iter().all(|revision| revision["metadata"]["labels"] == labels));
    example.rule.pass_again("LimitExceeded");
    example.rule.delete();
    example.rule.wait_gone();
    assert_eq!(fleet.labels(), labels);
}

#[test]
fn cost_labels() {
    let t = place("cost-labels");
    let namespace = t.object("v1", "Namespace", "$ID");
    namespace.label("{team: red, cost.example.com/centre: '42', other: x}");
    namespace.annotate("{example.com/owner: Team Red}");
    let targets =
        [workload(&t, "Deployment", "{name: a}"), workload(&t, "StatefulSet", "{name: a}"), claim(&t, "{name: a}")];

    let example = Example::run(t);
    for target in targets {
        target.wait_labels("{team: red, cost.example.com/centre: '42'}");
        target.wait_annotations("{example.com/owner: Team Red}");
    }
    example.assert_settled();
}

#[test]
fn node_zone_to_pods() {
    let t = place("node-zone-to-pods");
    let wanted = "topology.kubernetes.io/zone: a, node.kubernetes.io/instance-type: m5, example.com/rack: r1";
    create(&t, "v1", "Node", &format!("metadata: {{name: n1, labels: {{{wanted}, kubernetes.io/os: linux}}}}"));
    let pod = create(&t, "v1", "Pod", "metadata: {name: a}, spec: {nodeName: n1, containers: [{name: a, image: a}]}");

    let example = Example::run(t);
    pod.wait_labels(format!("{{{wanted}}}"));
    example.assert_settled();
}

#[test]
fn statefulset_to_pvcs() {
    let t = place("statefulset-to-pvcs");
    workload(&t, "StatefulSet", "{name: db, labels: {backup.example.com/schedule: daily}}");
    let (own, other) = (claim(&t, "{name: data-db-0, labels: {app: a}}"), claim(&t, "{name: other, labels: {app: b}}"));

    let example = Example::run(t);
    own.wait_labels("{app: a, backup.example.com/schedule: daily}");
    example.assert_settled();
    assert_eq!(other.labels(), json!({"app": "b"}));
}

#[test]
fn machine_to_node() {
    let (t, remote) = (place("machine-to-node"), Test::shared());
    let node = create(&remote, "v1", "Node", "metadata: {name: $ID}");
    let account = remote.account("metasync");
    account.grant(r#"[{apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}]"#);
    t.create(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "prod-kubeconfig", "namespace": "clusters"},
        "stringData": {"value": fs::read_to_string(&account.kubeconfig).expect("read the kubeconfig")},
    }));
    install(&t, "cluster.x-k8s.io/v1beta2", "Machine", "Namespaced", "{}");
    let metadata =
        "{name: m, namespace: clusters, labels: {cluster.x-k8s.io/cluster-name: prod, example.com/pool: gpu}}";
    let body = format!("metadata: {metadata}, status: {{nodeRef: {{name: {}}}}}", node.name);
    create(&t, "cluster.x-k8s.io/v1beta2", "Machine", &body);

    let example = Example::run(t);
    node.wait_labels("{example.com/pool: gpu}");
    example.assert_settled();
}

#[test]
fn cluster_to_argocd() {
    let t = place("cluster-to-argocd");
    install(&t, "cluster.x-k8s.io/v1beta2", "Cluster", "Namespaced", "{}");
    create(
        &t,
        "cluster.x-k8s.io/v1beta2",
        "Cluster",
        "metadata: {name: prod, namespace: clusters, labels: {env: prod}}",
    );
    let marker = "argocd.argoproj.io/secret-type: cluster, cluster.x-k8s.io/cluster-name: prod";
    let secret = create(
        &t,
        "v1",
        "Secret",
        &format!("metadata: {{name: cluster-10.0.0.1-42, namespace: argocd, labels: {{{marker}}}}}"),
    );

    let example = Example::run(t);
    secret.wait_labels(format!("{{{marker}, env: prod}}"));
    example.assert_settled();
}

#[test]
fn azure_tags() {
    let t = place("azure-tags");
    let (version, kind) = ("containerservice.azure.com/v1api20250801", "ManagedClustersAgentPool");
    let map = "{type: object, additionalProperties: {type: string}}";
    let spec = format!("{{tags: {map}, nodeLabels: {map}, nodeTaints: {{type: array, items: {{type: string}}}}}}");
    install(&t, version, kind, "Namespaced", &spec);
    let keys =
        "labels: {team: red, cost.example.com/centre: '42'}, annotations: {taint.example.com/gpu: 'true:NoSchedule'}";
    let pool = create(&t, version, kind, &format!("metadata: {{name: gpu, {keys}}}, spec: {{}}"));
    let of_cluster_api = "metadata: {name: owned, labels: {team: red, cluster.x-k8s.io/cluster-name: prod}}, spec: {}";
    let of_cluster_api = create(&t, version, kind, of_cluster_api);

    let example = Example::run(t);
    pool.wait_at(
        "/spec",
        "{tags: {team: red, cost.example.com_centre: '42'}, nodeLabels: {team: red}, nodeTaints: ['gpu=true:NoSchedule']}",
    );
    example.assert_settled();
    assert_eq!(of_cluster_api.at("/spec"), json!({}));
}

#[test]
fn aws_tags() {
    let t = place("aws-tags");
    let tags = "{tags: {type: array, items: {type: object, properties: {key: {type: string}, value: {type: string}}}}}";
    install(&t, "ec2.services.k8s.aws/v1alpha1", "VPC", "Namespaced", tags);
    t.object("v1", "Namespace", "$ID").label("{cost.example.com/centre: '42'}");
    let body = "metadata: {name: main}, spec: {tags: [{key: Name, value: main}]}";
    let vpc = create(&t, "ec2.services.k8s.aws/v1alpha1", "VPC", body);

    let example = Example::run(t);
    vpc.wait_at(
        "/spec/tags",
        "[{key: Name, value: main}, {key: 'cost:centre', value: '42'}, {key: namespace, value: $ID}]",
    );
    example.assert_settled();
}

#[test]
fn cassandra_racks() {
    let t = place("cassandra-racks");
    let (version, kind) = ("cassandra.datastax.com/v1beta1", "CassandraDatacenter");
    install(&t, version, kind, "Namespaced", "{}");
    let uid = create(&t, version, kind, "metadata: {name: dc1, labels: {team: red}}").at("/metadata/uid");
    let owner = format!("{{apiVersion: {version}, kind: {kind}, name: dc1, uid: {uid}, controller: true}}");
    let managed = "app.kubernetes.io/managed-by: cass-operator";
    let rack = workload(&t, "StatefulSet", &format!("{{name: r1, labels: {{{managed}}}, ownerReferences: [{owner}]}}"));

    let example = Example::run(t);
    rack.wait_labels(format!("{{{managed}, team: red}}"));
    example.assert_settled();
    assert_eq!(rack.at("/spec/template/metadata/labels"), json!({"app": "a"}));

    let metadata = json!({"name": "r1-0", "labels": example.t.parse(format!("{{{managed}}}")), "ownerReferences": rack.as_controller()});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    eventually("a new Pod to be born with the label", || {
        let born = example.t.post("/api/v1/namespaces/$ID/pods?dryRun=All", &pod).expect("create a Pod");
        born["metadata"]["labels"]["team"] == "red"
    });
}

#[test]
fn tenant() {
    let t = place("tenant");
    create(&t, "v1", "ConfigMap", "metadata: {name: contacts, namespace: shop}, data: {chat: '#shop'}");
    let service = create(&t, "v1", "Service", "metadata: {name: a, namespace: shop}, spec: {clusterIP: None}");
    let deployment = workload(&t, "Deployment", "{name: a, namespace: shop}");

    let example = Example::run(t);
    let (targets, wanted) = ([service, deployment], json!({"contact.example.com/chat": "#shop"}));
    for target in &targets {
        target.wait_annotations(&wanted);
    }
    example.assert_settled();

    // The account loses its Role while the rule is being deleted, or before.
    let delete = "delete --namespace=shop -f examples/tenant.yaml --timeout=60s";
    example.t.kubectl(delete).success();
    assert!(!example.rule.exists());

    example.apply(&example.text());
    example.assert_settled();
    example.t.kubectl("delete --namespace=shop role/metasync").success();
    example.rule.wait_reason("Forbidden");
    example.t.kubectl(&format!("{delete} --ignore-not-found")).success();
    assert!(!example.rule.exists());
    for target in &targets {
        assert_eq!(target.annotations(), wanted);
    }
}

#[test]
fn every_example_has_a_test_and_is_in_the_cookbook() {
    let cookbook = fs::read_to_string(repository("docs/cookbook.md")).expect("read the cookbook");
    let tests = [
        include_str!("examples.rs"),
        include_str!("example_lifetimes.rs"),
        include_str!("example_values.rs"),
        include_str!("example_fleets.rs"),
    ]
    .concat();
    for entry in fs::read_dir(repository("examples")).expect("list the examples") {
        let file = entry.expect("list the examples").file_name().into_string().expect("a plain name");
        if let Some(name) = file.strip_suffix(".yaml") {
            assert!(tests.contains(&format!("place({name:?})")), "{file} has no test");
            assert!(cookbook.contains(&format!("(../examples/{file})")), "{file} is not in the cookbook");
        }
    }
}
