//! A file of `examples/`, run by an operator that has only what the chart grants with the example's values.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use super::chart::documents;
use super::{Api, Audit, Object, Operator, Output, Test, admission_flags, metasync, repository, run};

/// Those of the files of `examples/`.
pub fn names() -> Vec<String> {
    let files = fs::read_dir(repository("examples")).expect("the examples").map(|entry| entry.expect("an entry"));
    let names = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".yaml")?.to_owned()));
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

/// `folder` is `""` for the rule, or else `objects/`, `expected/` or `values/`. Empty if there is no such file.
pub fn file(folder: &str, name: &str) -> String {
    fs::read_to_string(repository(&format!("examples/{folder}{name}.yaml"))).unwrap_or_default()
}

/// A CRD with no more than the name and scope of the kind, for each custom kind of the objects.
pub fn definitions(objects: &[Value]) -> Vec<Value> {
    let is_custom = |group: &str| group.contains('.') && !["networking.k8s.io", "storage.k8s.io"].contains(&group);
    let mut crds = BTreeMap::new();
    for object in objects {
        let version = object["apiVersion"].as_str().and_then(|it| it.split_once('/'));
        let (Some((group, version)), Some(kind)) = (version.filter(|it| is_custom(it.0)), object["kind"].as_str())
        else {
            continue;
        };
        let scope = if object["metadata"]["namespace"].is_null() { "Cluster" } else { "Namespaced" };
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        crds.insert((group, kind), definition(group, version, kind, scope, &schema));
    }
    crds.into_values().collect()
}

fn definition(group: &str, version: &str, kind: &str, scope: &str, schema: &Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

pub struct Example {
    pub t: Test,
    pub rule: Object,
    pub operator: Operator,
}

impl Example {
    /// Runs the example that the test is named after, until its rule has met a target.
    pub fn run(t: Test) -> Self {
        let values = Some("--values examples/values/$ID.yaml")
            .filter(|_| repository(&t.expand("examples/values/$ID.yaml")).exists());
        let minor = t.get("/version").expect("a version")["minor"].as_str().expect("a minor version").to_owned();
        let admission = if minor == "29" { "--set admission.enabled=true" } else { "" };
        let chart = t.helm(&format!(
            "template metasync charts/metasync --kube-version 1.{minor}.0 {admission} {} \
             --set fullnameOverride=$ID,serviceAccount.name=metasync-operator,shards[0].name=$ID",
            values.unwrap_or_default()
        ));
        let mut flags = vec!["--shard=$ID".to_owned()];
        for object in documents(&chart.success()) {
            let is_webhook = object["kind"] == "MutatingWebhookConfiguration"
                && object["metadata"]["name"] == t.expand("metasync-$ID");
            // The other policy would keep the webhook from its address on loopback.
            let is_policy = object["metadata"]["name"] == t.expand("$ID-targets");
            if is_webhook || is_policy || object["apiVersion"] == "rbac.authorization.k8s.io/v1" {
                t.apply(object);
            }
            flags.extend(is_webhook.then(admission_flags).into_iter().flatten());
        }
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let account = t.account("metasync-operator");

        let rule = apply(&t, &text(&t));
        let example = Self { operator: t.operator_as(&account, &flags), t, rule };
        example.rule.wait("a first pass", |rule| rule["status"]["targets"]["matched"].as_i64() > Some(0));
        example
    }

    /// The example's file.
    pub fn text(&self) -> String {
        text(&self.t)
    }

    /// Applies that file, or an edit of it.
    pub fn apply(&self, text: &str) {
        apply(&self.t, text);
    }

    /// The requests that its operator makes from now on.
    pub fn audit(&self) -> Audit {
        self.t.audit_of("system:serviceaccount:$ID:metasync-operator")
    }

    /// Runs a command of metasync as the administrator.
    pub fn ask(&self, args: &str) -> Output {
        let mut command = metasync();
        command.current_dir(repository("")).args(self.t.expand(args).split_whitespace());
        run(command.arg("--kubeconfig").arg(&self.t.plane.kubeconfig), "")
    }

    /// Asserts that the rule settles, and that `plan` then has nothing to add.
    #[track_caller]
    pub fn assert_settled(&self) {
        self.rule.wait_synced();
        self.ask("plan -f examples/$ID.yaml").success();
    }
}

fn text(t: &Test) -> String {
    fs::read_to_string(repository(&t.expand("examples/$ID.yaml"))).expect("read the example")
}

/// Returns the rule, which is put in the test's shard.
fn apply(t: &Test, text: &str) -> Object {
    let mut api = Api::clone(t);
    api.shard = Some(t.id.clone());
    api.apply_all(&text.replace("metasync-system", "$ID")).remove(0)
}

/// A CRD with the name, scope and `spec` schema of a real one.
pub fn install(t: &Test, api_version: &str, kind: &str, scope: &str, spec_properties: &str) {
    let (group, version) = api_version.split_once('/').expect("a group and a version");
    let schema = json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": t.parse(spec_properties)},
        "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }});
    t.apply(definition(group, version, kind, scope, &schema));
}

pub fn create(t: &Test, api_version: &str, kind: &str, body: &str) -> Object {
    t.create(format!("{{apiVersion: {api_version}, kind: {kind}, {body}}}"))
}

pub fn workload(t: &Test, kind: &str, metadata: &str) -> Object {
    let template = "{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}";
    create(
        t,
        "apps/v1",
        kind,
        &format!("metadata: {metadata}, spec: {{selector: {{matchLabels: {{app: a}}}}, template: {template}}}"),
    )
}

pub fn claim(t: &Test, metadata: &str) -> Object {
    let spec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    create(t, "v1", "PersistentVolumeClaim", &format!("metadata: {metadata}, spec: {spec}"))
}
