//! The Helm chart, rendered without a cluster.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::Value;

use super::{Output, repository, run, tool};

pub const HELMS: [&str; 2] = ["helm", "helm3"];

/// Runs `helm template` for the release `metasync` in the namespace `metasync-system`.
pub fn template(helm: &str, values: impl Display) -> Output {
    let mut command = tool(helm);
    command.args(["template", "metasync", "--namespace=metasync-system", "--values=-"]);
    run(command.arg(repository("charts/metasync")), &values.to_string())
}

/// The objects that Helm 4 renders from these values.
#[track_caller]
pub fn render(values: impl Display) -> Vec<Value> {
    documents(&template("helm", values).success())
}

pub fn documents(stream: &str) -> Vec<Value> {
    let documents = serde_yaml::Deserializer::from_str(stream).map(|one| Value::deserialize(one).expect("YAML"));
    documents.filter(|document| !document.is_null()).collect()
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

pub const EVERY_OPTION: &str = r#"
image: {repository: registry.example.com/metasync, tag: "1.0"}
imagePullSecrets: [{name: registry}]
shards: [{name: big, replicaCount: 0, resources: {limits: {memory: 1Gi}}}]
operator: {concurrency: 4, maxWritesPerSecond: 1000000, systemDomains: [a.example.com, b.example.com], port: 9090}
serviceAccount: {annotations: {example.com/role: reader}}
podAnnotations: {example.com/note: "a: b # {{ c }}"}
podLabels: {team: "1", app.kubernetes.io/name: other}
commonLabels: {owner: platform}
tolerations: [{operator: Exists}]
affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}
priorityClassName: system-cluster-critical
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
extraEnv: [{name: NO_PROXY, value: example.com}]
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
extraInitContainers: [{name: copy, image: example.com/plugin, volumeMounts: [{name: scratch, mountPath: /to}]}]
credentialPlugins: [{command: login, path: /scratch/login, args: [--name, "*", "1"]}]
podDisruptionBudget: {maxUnavailable: 50%}
flowSchema: {enabled: true}
admission: {enabled: true, port: 10250}
networkPolicy: {enabled: true, metricsFrom: [{namespaceSelector: {}}], admissionFrom: [{ipBlock: {cidr: 10.0.0.0/28}}]}
metrics: {dashboard: {enabled: true}}
rules:
  "50":
    shard: big
    spec: {targets: [{apiVersion: v1, kind: ConfigMap}], priority: 1000, labels: {set: {order: "50", flag: "no"}}}
"#;

pub fn arguments(deployment: &Value) -> Vec<&str> {
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().expect("arguments");
    arguments.iter().filter_map(Value::as_str).collect()
}
