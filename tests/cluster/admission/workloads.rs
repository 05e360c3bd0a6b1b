//! Admission of built-in kinds, under the real controller manager and scheduler.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Admitting, PlaneOptions, Test, eventually, poll, yaml};

const PODS: &str = "/api/v1/pods";

fn install_rules(t: &Admitting) {
    // With Fail, a call that times out on a loaded machine is made again by the controller or the scheduler.
    let pods = "targets: [{apiVersion: v1, kind: Pod}], admission: {failurePolicy: Fail}";
    let selected = "namespaceSelector: {matchLabels: {team: red}}";
    let owner =
        |kind| format!("{{source: {kind}, {pods}, labels: {{include: [tier]}}, annotations: null, match: {{by: Owner");
    let rules = [
        t.guard(
            "namespace",
            &format!(
                "{{source: {{apiVersion: v1, kind: Namespace}}, match: {{by: Namespace}}, annotations: {{include: [owner]}},
                  targets: [{{apiVersion: v1, kind: Pod, {selected}}}, {{apiVersion: apps/v1, kind: Deployment, {selected}}},
                    {{apiVersion: apps/v1, kind: ReplicaSet, {selected}}}, {{apiVersion: batch/v1, kind: Job, {selected}}}]}}"
            ),
        ),
        t.guard(
            "deployment",
            &(owner("{apiVersion: apps/v1, kind: Deployment}") + ", via: [{apiVersion: apps/v1, kind: ReplicaSet}]}}"),
        ),
        t.guard("job", &(owner("{apiVersion: batch/v1, kind: Job}") + "}}")),
        t.guard(
            "node",
            &format!(
                "{{source: {{apiVersion: v1, kind: Node}}, {pods}, annotations: {{include: [rack]}},
                  match: {{by: Fields, fields: [{{source: metadata.name, target: spec.nodeName}}]}}}}"
            ),
        ),
    ];
    for rule in rules {
        rule.wait_reason("NoTargets");
    }
}

/// Applies a Namespace, a Deployment and a Job at once. Returns the Pods' first revisions and those that bound them.
fn deploy(t: &Admitting, namespace: &str) -> Vec<(Value, Value)> {
    let trial = yaml("{metadata: {name: a}, spec: {nodeName: node, containers: [{name: a, image: a}]}}");
    eventually("admission to take effect", || {
        let pod = t.post("/api/v1/namespaces/default/pods?dryRun=All", &trial);
        pod.is_ok_and(|pod| pod["metadata"]["annotations"]["rack"] == "r1")
    });
    let since = t.get(PODS).expect("list")["metadata"]["resourceVersion"].as_str().expect("a version").to_owned();
    // No kubelet lifts the Node's taints.
    let pod = "tolerations: [{operator: Exists}], containers: [{name: main, image: 'app:1'}]";
    let manifests = format!(
        "---
{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}, labels: {{team: red}}, annotations: {{owner: ann}}}}}}
---
{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web, namespace: {namespace}, labels: {{tier: web}}}},
  spec: {{replicas: 3, selector: {{matchLabels: {{app: web}}}}, template: {{metadata: {{labels: {{app: web}}}}, spec: {{{pod}}}}}}}}}
---
{{apiVersion: batch/v1, kind: Job, metadata: {{name: job, namespace: {namespace}, labels: {{tier: job}}}},
  spec: {{parallelism: 2, template: {{spec: {{restartPolicy: Never, {pod}}}}}}}}}"
    );
    let mut command = crate::support::tool("kubectl");
    command.arg("--kubeconfig").arg(&t.plane.kubeconfig).env("HOME", t.plane.directory.join(&t.id));
    crate::support::run(command.args(["apply", "--validate=false", "-f", "-"]), &manifests).success();
    poll(|| {
        let url = format!("/api/v1/namespaces/{namespace}/pods?watch=true&timeoutSeconds=1&resourceVersion={since}");
        let mut pods = BTreeMap::<String, Vec<Value>>::new();
        for line in t.get(&url).expect("watch").as_str().unwrap_or_default().lines() {
            let pod = yaml(line)["object"].take();
            pods.entry(pod["metadata"]["name"].to_string()).or_default().push(pod);
        }
        let ends =
            |all: &Vec<Value>| Some((all[0].clone(), all.iter().find(|it| it["spec"]["nodeName"] == "node")?.clone()));
        let bound: Vec<_> = pods.values().filter_map(ends).collect();
        if bound.len() == 5 { Ok(bound) } else { Err(format!("5 bound pods in {pods:?}")) }
    })
}

fn check_pods(t: &Admitting, namespace: &str, pods_so_far: usize, binding_has_labels: bool) {
    let audit = t.audit();
    for (first, bound) in deploy(t, namespace) {
        let (first, bound) = (&first["metadata"], &bound["metadata"]);
        let keys = json!([first["labels"]["team"], first["annotations"]["owner"], first["labels"]["tier"]]);
        assert_eq!(keys, json!(["red", "ann", first["name"].as_str().map(|name| &name[..3])]), "{first:#}");
        assert_eq!(bound["annotations"]["rack"], "r1");
        assert_eq!(bound["labels"]["zone"] == "a", binding_has_labels);
    }
    let rule = |name| t.object("metasync.dev/v1alpha1", "ClusterSyncRule", &format!("$ID-{name}"));
    rule("node").wait_counts(&format!("{{matched: {pods_so_far}, synced: {pods_so_far}}}"));
    rule("namespace").wait_counts(&format!("{{matched: {0}, synced: {0}}}", pods_so_far / 5 * 8));
    let mut writes = audit.writes();
    // A write that lost a race with the scheduler or a controller stored nothing.
    writes.retain(|write| write.namespace == namespace && (binding_has_labels || write.code != 409));
    assert_eq!(writes.len(), if binding_has_labels { 0 } else { 5 }, "{writes:#?}");
    assert_eq!(t.list(&format!("{PODS}?labelSelector=zone=a")).len(), pods_so_far);
}

fn check_subresources(t: &Admitting) {
    let pod = t.list("/api/v1/namespaces/shop/pods?labelSelector=tier=job").remove(0);
    let pod = t.object("v1", "Pod", &format!("shop/{}", pod["metadata"]["name"].as_str().expect("a name")));
    let deployment = t.object("apps/v1", "Deployment", "shop/web");
    let patch = yaml("{metadata: {labels: {team: null, zone: b}, annotations: null}}");
    for object in [&pod, &deployment] {
        let answer = t.request("PATCH", &format!("{}/status", object.url()), "application/merge-patch+json", &patch);
        let metadata = &answer.expect("patch the status")["metadata"];
        assert_eq!(json!([metadata["labels"]["team"], metadata["annotations"]["owner"]]), json!(["red", "ann"]));
        object.wait_label_managers("team", &["metasync/$ID-namespace"]);
    }
    assert_eq!(pod.labels()["zone"], "a");
    t.request(
        "PATCH",
        &format!("{}/scale", deployment.url()),
        "application/merge-patch+json",
        &yaml("spec: {replicas: 3}"),
    )
    .expect("scale");
}

#[test]
fn pods_are_born_with_the_keys_of_namespace_and_owner_and_bound_with_those_of_their_node() {
    let options = PlaneOptions { controller_manager: true, scheduler: true, ..PlaneOptions::default() };
    let t = Admitting::on(Test::private(options));
    let minor = t.get("/version").expect("a version")["minor"].as_str().and_then(|text| text.parse::<u8>().ok());
    t.create(
        "{apiVersion: v1, kind: Node, metadata: {name: node, labels: {zone: a}, annotations: {rack: r1}},
          status: {capacity: {pods: '100'}}}",
    );
    let replica = t.replica(&[]);
    install_rules(&t);

    check_pods(&t, "shop", 5, minor >= Some(35));
    check_subresources(&t);
    assert!(replica.metric("metasync_admission_missed_total", &[]) < 1.0, "every review was answered");
    // Before 1.33 there is no such gate.
    if minor >= Some(33) {
        let is_on = minor < Some(35);
        t.plane.restart_apiserver_with(&format!("--feature-gates=PodTopologyLabelsAdmission={is_on}"));
        for rule in t.list("/apis/metasync.dev/v1alpha1/clustersyncrules") {
            let name = rule["metadata"]["name"].as_str().expect("a name");
            t.object("metasync.dev/v1alpha1", "ClusterSyncRule", name).pass_again("Synced");
        }
        check_pods(&t, "bank", 10, is_on);
    }
}
