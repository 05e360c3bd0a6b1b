//! A create succeeds with admission whenever it does without, and gives the same object but for the rules' keys.

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Admitting, PlaneOptions, Test, eventually_eq, yaml};

const KUBELET: &str = "--as=system:node:a --as-group=system:nodes --as-group=system:masters";
const POD: &str = "{containers: [{name: a, image: a}], restartPolicy: RESTART}";

/// The kind, the rest of the manifest, who creates it, and whether it is born with the label `team`.
fn cases() -> Vec<(&'static str, String, &'static str, bool)> {
    let pod = |restart| POD.replace("RESTART", restart);
    let template = |restart| format!("template: {{metadata: {{labels: {{app: a}}}}, spec: {}}}", pod(restart));
    let app = format!("spec: {{selector: {{matchLabels: {{app: a}}}}, {}}}", template("Always"));
    let (job, bare_job) = (template("Never"), format!("template: {{spec: {}}}", pod("Never")));
    let named = |rest: &str| format!("metadata: {{name: a}}, {rest}");
    let term = "{topologyKey: z, labelSelector: {matchLabels: {team: b}}, matchLabelKeys: [team]}";
    let affinity =
        format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let backend = "spec: {defaultBackend: {service: {name: a, port: {number: 80}}}, ingressClassName: a}";
    vec![
        ("v1 Pod", named(&format!("spec: {}", pod("Always"))), "", true),
        ("v1 Pod", format!("metadata: {{generateName: a-}}, spec: {}", pod("Always")), "", true),
        ("v1 Pod", named(&format!("spec: {{containers: [{{name: a, image: a}}], {affinity}}}")), "", false),
        ("v1 ReplicationController", named(&format!("spec: {{{}}}", template("Always"))), "", true),
        ("apps/v1 Deployment", named(&app), "", true),
        ("apps/v1 ReplicaSet", named(&app), "", true),
        ("apps/v1 StatefulSet", named(&app), "", true),
        ("apps/v1 DaemonSet", named(&app), "", true),
        ("batch/v1 Job", format!("metadata: {{name: a, labels: {{own: a}}}}, spec: {{{job}}}"), "", true),
        ("batch/v1 Job", named(&format!("spec: {{{job}}}")), "", false),
        ("batch/v1 Job", named(&format!("spec: {{{bare_job}}}")), "", false),
        (
            "batch/v1 CronJob",
            named(&format!("spec: {{schedule: '@daily', jobTemplate: {{spec: {{{job}}}}}}}")),
            "",
            true,
        ),
        ("v1 Service", named("spec: {clusterIP: None, ports: [{port: 80}]}"), "", true),
        ("v1 PersistentVolumeClaim", named(claim), "", true),
        ("networking.k8s.io/v1 Ingress", named(backend), "", true),
        ("v1 Node", named("spec: {}"), "", true),
        ("v1 Node", named("spec: {}"), KUBELET, true),
    ]
}

/// Without what differs from one create to the next, and without what the rules have added.
fn comparable(mut object: Value, theirs: &Value) -> String {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| !matches!(field.as_str(), "creationTimestamp" | "resourceVersion" | "managedFields"));
    for map in ["labels", "annotations"] {
        let entries = metadata.entry(map).or_insert(json!({})).as_object_mut().unwrap();
        entries.retain(|key, _| theirs[map][key].is_null() && !key.starts_with("applied.metasync.dev/"));
    }
    let random = Regex::new(r#"[0-9a-f-]{36}|"a-\w{5}""#).unwrap();
    random.replace_all(&object.to_string(), "").into_owned()
}

#[test]
fn every_built_in_kind_is_stored_as_without_admission_but_for_the_rules_keys() {
    let t = Admitting::on(Test::private(PlaneOptions { without_audit: true, ..PlaneOptions::default() }));
    t.namespace("{name: shop}");
    let create_all = || -> Vec<Value> {
        let create = |(kind, rest, user, _): &(&str, String, &str, bool)| {
            let (version, kind) = kind.split_once(' ').unwrap();
            let manifest = yaml(format!("{{apiVersion: {version}, kind: {kind}, {rest}}}")).to_string();
            let born = t.kubectl_with_input(&format!("create -n shop --validate=false -f - -o json {user}"), &manifest);
            let name = yaml(born.success())["metadata"]["name"].take();
            let object = t.object(version, kind, &format!("shop/{}", name.as_str().unwrap()));
            let stored = object.get();
            t.request(
                "DELETE",
                &format!("{}?propagationPolicy=Background", object.url()),
                "application/json",
                &Value::Null,
            )
            .unwrap();
            stored
        };
        cases().iter().map(create).collect()
    };
    let plain = create_all();

    let mut replica = t.replica(&["--leader-elect"]);
    let ours = yaml(
        "labels: {team: red, node-role.kubernetes.io/worker: '', node-restriction.kubernetes.io/pool: a}
annotations: {owner: ann, kubernetes.io/ingress.class: other, volume.beta.kubernetes.io/storage-class: other}",
    );
    let mut kinds: Vec<_> = cases().iter().map(|(kind, ..)| kind.split_once(' ').unwrap()).collect();
    kinds.dedup();
    let targets: Vec<_> = kinds.iter().map(|(version, kind)| json!({"apiVersion": version, "kind": kind})).collect();
    let keys =
        json!({"targets": targets, "labels": {"set": ours["labels"]}, "annotations": {"set": ours["annotations"]}});
    let taints = yaml(
        "{targets: [{apiVersion: v1, kind: Node}], fields: [{to: spec.taints, format: TaintList, set: {a: 'b:Sometimes'}}]}",
    );
    for (name, mut spec) in [("keys", keys), ("taints", taints)] {
        spec["admission"] = json!({"failurePolicy": "Fail"});
        t.rule_named(name, spec).wait_guard("Guarded");
    }
    // With a standby alone, no ordinary write follows a create.
    let _standby = t.replica(&["--leader-elect"]);
    t.balancer.close_connections();
    t.object("coordination.k8s.io/v1", "Lease", "metasync")
        .merge("{spec: {holderIdentity: nobody, leaseDurationSeconds: 3600}}");
    replica.kill();

    for ((case, plain), admitted) in cases().iter().zip(plain).zip(create_all()) {
        let (labels, (.., user, is_labelled)) = (&admitted["metadata"]["labels"], case);
        assert_eq!(labels["team"] == "red", *is_labelled, "{case:?}");
        if case.0 == "v1 Node" {
            assert_eq!(labels["node-role.kubernetes.io/worker"].is_string(), user.is_empty());
        }
        assert_eq!(comparable(admitted, &ours), comparable(plain, &ours), "{case:?}");
    }
}

#[test]
fn a_field_that_the_schema_would_refuse_is_left_to_an_ordinary_write() {
    let t = Admitting::on(Test::shared());
    let map = |values: &str, more: &str| {
        format!("{{type: object, additionalProperties: {{type: string, {values}}}, {more}}}")
    };
    let schema = format!(
        "{{type: object, properties: {{fits: {}, short: {}, listed: {}, lower: {}, few: {},
           block: {{type: object, required: [id], properties: {{id: {{type: string}}, tags: {}}}}}}}}}",
        map("maxLength: 3", ""),
        map("maxLength: 2", ""),
        map("enum: [a]", ""),
        map("pattern: '^[a-z]+$'", ""),
        map("", "maxProperties: 0"),
        map("", ""),
    );
    t.crd("$ID.example.com", "Gadget", "Namespaced", schema);
    let _replica = t.replica(&[]);
    let fields = ["fits", "short", "listed", "lower", "few", "block.tags"]
        .map(|to| json!({"to": format!("spec.{to}"), "set": {"k": "Red"}}));
    let kind = json!({"apiVersion": "$ID.example.com/v1", "kind": "Gadget"});
    t.rule(json!({"targets": [kind], "fields": fields, "admission": {}})).wait_guard("Guarded");

    let gadgets = t.object("$ID.example.com/v1", "Gadget", "a").collection;
    let born = |spec: &str| {
        let gadget =
            t.parse(format!("{{apiVersion: $ID.example.com/v1, kind: Gadget, metadata: {{name: a}}, spec: {spec}}}"));
        t.trial(&gadgets, &gadget)["spec"].take()
    };
    eventually_eq(yaml("{fits: {k: Red}}"), || born("{}"));
    assert_eq!(born("{block: {id: a}}"), yaml("{fits: {k: Red}, block: {id: a, tags: {k: Red}}}"));
}

#[test]
fn the_server_generates_the_name_and_a_rule_that_reads_it_waits_for_that() {
    let t = Admitting::on(Test::shared());
    let _replica = t.replica(&[]);
    let labels =
        |name: &str, mapping: &str| t.guard(name, &format!("{{source: null, annotations: null, labels: {mapping}}}"));
    labels("set", "{set: {team: red}}").wait_guard("Guarded");
    labels("name", "{compute: {name: target.metadata.name}}").wait_guard("Guarded");

    let born = t.post(&t.named("a").collection, &t.parse(t.text("{$W, metadata: {generateName: made-}}"))).unwrap();
    assert_eq!(born["metadata"]["labels"], yaml("{team: red}"));
    let name = born["metadata"]["name"].as_str().unwrap();
    t.named(name).wait_labels(json!({"team": "red", "name": name}));
    assert_eq!(t.named(name).label("{team: null}")["metadata"]["labels"]["team"], "red");
}
