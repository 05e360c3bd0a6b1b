//! What the chart renders from its values, and which values it refuses.

use std::fs;

use serde_json::json;

use crate::support::chart::{EVERY_OPTION, HELMS, arguments, documents, of_kind, render, template};
use crate::support::{repository, run, tool, yaml};

#[test]
fn both_helms_find_the_chart_clean_and_render_the_same_objects() {
    let [four, three] = HELMS.map(|helm| {
        run(tool(helm).args(["lint", "--strict"]).arg(repository("charts/metasync")), "").success();
        // The two put webhook configurations in different places.
        let mut objects = documents(&template(helm, EVERY_OPTION).success());
        objects.sort_by_key(|object| object["kind"].to_string());
        objects
    });
    assert_eq!(four, three);
}

#[test]
fn the_chart_has_the_version_of_the_program() {
    let chart = yaml(fs::read_to_string(repository("charts/metasync/Chart.yaml")).expect("read Chart.yaml"));
    assert_eq!(chart["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_chart_installs_the_generated_crds_and_keeps_them() {
    let objects = render("{}");
    let rendered = of_kind(&objects, "CustomResourceDefinition");
    assert_eq!(rendered.len(), 2);
    for (crd, file) in rendered.into_iter().zip(["crds/clustersyncrules.yaml", "crds/syncrules.yaml"]) {
        let generated = yaml(fs::read_to_string(repository(file)).expect("read a CRD"));
        assert_eq!(crd["metadata"]["name"], generated["metadata"]["name"]);
        assert!(crd["spec"] == generated["spec"], "the chart's copy of {file} is stale; run `make crds`");
        assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    }
    assert!(of_kind(&render("crds: {enabled: false}"), "CustomResourceDefinition").is_empty());
}

#[test]
fn a_mistaken_value_is_refused_by_its_key() {
    let cases = [
        ("podAnnotations: {scrape-port: 8080}", "scrape-port"),
        ("podLabels: {spot: true}", "spot"),
        ("replicas: 3", "replicas"),
        ("operator: {logFormat: xml}", "logFormat"),
        ("operator: {concurrency: 65536}", "concurrency"),
        ("rbac: {extraTargets: [{resources: [nodes]}]}", "apiGroups"),
        ("rbac: {extraSources: [{apiGroups: [''], resources: [secrets], verbs: [delete]}]}", "verbs"),
        ("tenants: {serviceAccountNames: ['']}", "serviceAccountNames"),
        ("tenants: {serviceAccountNames: [metasync-operator]}", "the operator's own account"),
        ("serviceAccount: {name: metasync}", "the operator's own account"),
        ("shards: [{name: a}, {name: a}]", r#"shards lists "a" twice"#),
        ("rules: {cost: {targets: []}}", "cost"),
        ("rules: {cost: {shard: absent, spec: {}}}", "rules.cost.shard"),
        ("rules: {cost: {spec: {dryrun: true}}}", r#"rules.cost.spec has no field "dryrun""#),
        ("rules: {cost: {spec: {targets: [{namspace: a}]}}}", "rules.cost.spec.targets[0]"),
        ("credentialPlugins: [{command: aws, path: aws}]", "path"),
        ("admission: {enabled: true, port: 8080}", "admission.port"),
        ("replicaCount: null", "replicaCount"),
    ];
    for helm in HELMS {
        for (values, named) in cases {
            let message = template(helm, values).failure();
            assert!(message.contains(named), "{helm} on {values} does not name {named}: {message}");
        }
    }
}

#[test]
fn each_shard_has_its_own_pods_budget_and_spreading() {
    let objects = render(EVERY_OPTION);
    let deployments = of_kind(&objects, "Deployment");
    let budgets = of_kind(&objects, "PodDisruptionBudget");
    assert_eq!((deployments.len(), budgets.len()), (2, 2));
    for ((deployment, budget), (shard, replicas)) in deployments.iter().zip(budgets).zip([("", 2), ("big", 0)]) {
        let spec = &deployment["spec"];
        assert_eq!(spec["replicas"], replicas);
        assert_eq!(spec["selector"]["matchLabels"]["metasync.dev/shard"], shard);
        assert_eq!(budget["spec"]["selector"], spec["selector"]);
        assert_eq!(spec["template"]["spec"]["topologySpreadConstraints"][0]["labelSelector"], spec["selector"]);
        assert_eq!(spec["template"]["metadata"]["annotations"]["example.com/note"], "a: b # {{ c }}");
        let flag = arguments(deployment).into_iter().find_map(|argument| argument.strip_prefix("--shard="));
        assert_eq!(flag.unwrap_or_default(), shard);
    }
    let resources = &deployments[1]["spec"]["template"]["spec"]["containers"][0]["resources"];
    assert_eq!(*resources, json!({"limits": {"memory": "1Gi"}}));
}

#[test]
fn a_template_has_the_rules_as_plain_objects_and_no_hook() {
    let objects = render(EVERY_OPTION);
    let rule = of_kind(&objects, "ClusterSyncRule")[0];
    assert_eq!(rule["spec"], yaml(EVERY_OPTION)["rules"]["50"]["spec"]);
    assert_eq!(rule["metadata"]["labels"]["metasync.dev/shard"], "big");
    assert!(objects.iter().all(|object| object["metadata"]["annotations"]["helm.sh/hook"].is_null()));
}

#[test]
fn a_change_of_the_login_plugins_replaces_the_pods_that_mount_them() {
    let [one, other] = ["a", "b"].map(|name| render(format!("credentialPlugins: [{{command: {name}, path: /a}}]")));
    let pod = &of_kind(&one, "Deployment")[0]["spec"]["template"];
    assert_ne!(*pod, of_kind(&other, "Deployment")[0]["spec"]["template"]);
    assert_eq!(pod["spec"]["volumes"][0]["configMap"]["name"], of_kind(&one, "ConfigMap")[0]["metadata"]["name"]);
    assert_eq!(pod["spec"]["containers"][0]["volumeMounts"][0]["mountPath"], "/etc/metasync");
}

#[test]
fn a_digest_takes_the_place_of_the_tag() {
    let digest = format!("sha256:{}", "ab".repeat(32));
    let objects = render(json!({"image": {"repository": "example.com/m", "tag": "1", "digest": digest}}));
    let container = &of_kind(&objects, "Deployment")[0]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], format!("example.com/m@{digest}"));
}

#[test]
fn a_log_filter_in_extra_env_takes_the_place_of_the_level() {
    let objects = render("extraEnv: [{name: RUST_LOG, value: metasync=debug}]");
    let container = &of_kind(&objects, "Deployment")[0]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["env"], json!([{"name": "RUST_LOG", "value": "metasync=debug"}]));
}
