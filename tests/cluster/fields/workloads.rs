//! Deployments and their pods, also under the real kube-controller-manager.

use serde_json::{Value, json};

use crate::support::{Object, PlaneOptions, Test, column, eventually, eventually_eq, yaml};

const REPLICA_SETS: &str = "/apis/apps/v1/namespaces/$ID/replicasets";
const PODS: &str = "/api/v1/namespaces/$ID/pods";

/// Waits until the one pod has this image and team, and what its controllers gave it.
fn wait_for_pod(t: &Test, image: &str, team: &str) {
    eventually_eq(json!([[image, team, "web"]]), || {
        let describe = |pod: &Value| {
            let labels = &pod["metadata"]["labels"];
            json!([pod["spec"]["containers"][0]["image"], labels["team"], labels["app"]])
        };
        t.list(PODS).iter().map(describe).collect::<Value>()
    });
}

fn wait_observed(deployment: &Object) {
    deployment.wait("its controller", |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]);
}

/// How many objects the controllers have made, by their Events, which outlast the objects.
fn created(t: &Test, controller: &str) -> usize {
    t.list(&format!(
        "/api/v1/namespaces/$ID/events?fieldSelector=involvedObject.kind={controller},reason=SuccessfulCreate"
    ))
    .len()
}

#[test]
fn a_forced_chain_from_namespace_to_pod_settles_under_real_controllers_and_survives_a_rollout_undo() {
    let t = Test::private(PlaneOptions { controller_manager: true, ..PlaneOptions::default() });
    let namespace = t.object("v1", "Namespace", "$ID");
    // `app` is what the ReplicaSet selects its pods by.
    namespace.merge("{metadata: {labels: {team: red, app: shop}, annotations: {owner: ann, early: x}}}");
    eventually("the default account", || t.object("v1", "ServiceAccount", "default").exists());
    let deployment = t.app("Deployment", "{name: web, labels: {app: web}}");
    deployment.merge("{spec: {strategy: {type: Recreate, rollingUpdate: null}}}");
    let mut operator = t.operator();
    let to_deployments = t.copy_rule(
        "{source: {apiVersion: v1, kind: Namespace}, match: {by: Namespace}, conflictPolicy: Force,
          targets: [{apiVersion: apps/v1, kind: Deployment}]}",
    );
    let to_pods = t.rule_named(
        "pods",
        t.copy_spec(
            "{source: {apiVersion: apps/v1, kind: Deployment}, targets: [{apiVersion: v1, kind: Pod}],
              match: {by: Owner, via: [{apiVersion: apps/v1, kind: ReplicaSet}]}, conflictPolicy: Force}",
        ),
    );
    let mut assert_rests_with = |replica_sets, pods_ever| {
        wait_observed(&deployment);
        to_deployments.wait_synced();
        assert_eq!(column(&to_pods.wait_reason("Conflict")["problems"], "/key"), ["app"]);
        let (audit, generation) = (t.audit(), deployment.at("/metadata/generation"));
        operator.restart();
        to_deployments.pass_again("Synced");
        to_pods.pass_again("Conflict");
        for resource in ["deployments", "replicasets", "pods"] {
            let writes = audit.writes_to(resource);
            assert!(writes.is_empty(), "{writes:#?}");
        }
        assert_eq!(deployment.at("/metadata/generation"), generation);
        assert_eq!((t.list(REPLICA_SETS).len(), t.list(PODS).len()), (replica_sets, 1));
        eventually_eq(pods_ever, || created(&t, "ReplicaSet"));
    };

    wait_for_pod(&t, "app:1", "red");
    assert_eq!(deployment.labels(), yaml("{app: shop, team: red}"));
    assert_rests_with(1, 1);
    let first_record = deployment.record("$ID");

    t.kubectl("set image deployment/web main=app:2").success();
    wait_for_pod(&t, "app:2", "red");
    namespace.merge("{metadata: {labels: {team: blue, late: x}, annotations: {owner: bob, early: null}}}");
    wait_for_pod(&t, "app:2", "blue");
    let second_record = deployment.record("$ID");
    assert_ne!(first_record, second_record);

    // This brings back the annotations of the first ReplicaSet, with the first record among them.
    t.kubectl("rollout undo deployment/web").success();
    wait_for_pod(&t, "app:1", "blue");
    deployment.wait_annotations("{deployment.kubernetes.io/revision: '3', owner: bob}");
    assert_eq!(deployment.labels(), yaml("{app: shop, team: blue, late: x}"));
    assert_eq!(deployment.record("$ID"), second_record);
    // The pod may have got the old annotations first.
    let pod = t.list(PODS)[0]["metadata"]["name"].clone();
    t.object("v1", "Pod", pod.as_str().expect("a pod has a name")).wait_annotations("{owner: bob}");
    assert_rests_with(2, 3);

    to_deployments.delete_with_keys();
    deployment.wait_released();
    assert_eq!(deployment.labels(), json!({}));
}

#[test]
fn a_deployment_with_a_repeated_env_name_is_synced_and_its_spec_is_untouched() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}, annotations: {owner: ann}}");
    let deployment = t.app("Deployment", "{name: web}");
    deployment.merge(
        "{spec: {template: {spec: {containers: [
          {name: main, image: 'app:1', env: [{name: A, value: one}, {name: A, value: two}]}]}}}}",
    );
    let spec = deployment.at("/spec");
    let mut operator = t.operator();
    let rule = t.copy_rule(json!({"targets": [deployment.reference()]}));

    deployment.wait_labels("{team: red}");
    t.assert_rests(&mut operator, &rule, "Synced", &deployment);
    source.merge("{metadata: {labels: null, annotations: null}}");

    deployment.wait_released();
    assert_eq!(deployment.at("/spec"), spec);
}
