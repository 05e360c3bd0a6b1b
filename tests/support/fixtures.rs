//! The objects and rules that most tests begin with.

use std::fmt::Display;

use serde_json::{Value, json};

use super::{Api, Object};

impl Api {
    /// Creates the `ConfigMap`s `source` and `target`, with these labels.
    #[track_caller]
    pub fn pair(&self, source_labels: &str, target_labels: &str) -> (Object, Object) {
        let create = |name, labels| self.config_map(format!("{{name: {name}, labels: {labels}}}"));
        (create("source", source_labels), create("target", target_labels))
    }

    /// A spec that copies every label and annotation of the `pair` and removes without delay. The fields of
    /// `changes` replace its own, and `null` drops one.
    #[track_caller]
    pub fn copy_spec(&self, changes: impl Display) -> Value {
        let mut spec = self.parse(
            "source: {apiVersion: v1, kind: ConfigMap, namespace: $ID, name: source}
targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID, name: target}]
labels: {include: ['*']}
annotations: {include: ['*']}
removalDelay: 0s",
        );
        let fields = spec.as_object_mut().expect("a spec is a map");
        fields.extend(self.parse(changes).as_object().cloned().expect("the changes are a map"));
        fields.retain(|_, value| !value.is_null());
        spec
    }

    /// Applies `copy_spec` as the rule `$ID`.
    #[track_caller]
    pub fn copy_rule(&self, changes: impl Display) -> Object {
        self.rule(self.copy_spec(changes))
    }

    /// Applies a rule that sets these labels on the `ConfigMap` `target`, with `changes` as in `copy_spec`.
    #[track_caller]
    pub fn set_rule(&self, name: &str, labels: &str, changes: &str) -> Object {
        let mut spec = json!({"source": null, "annotations": null, "labels": {"set": self.parse(labels)}});
        for (field, value) in self.parse(changes).as_object().expect("the changes are a map") {
            spec[field] = value.clone();
        }
        self.rule_named(name, self.copy_spec(spec))
    }

    /// Applies a `ValidatingAdmissionPolicy` with this spec, and returns the binding that enforces it.
    #[track_caller]
    pub fn policy(&self, spec: &str) -> Object {
        // Kubernetes 1.29 has these only as a beta, which the control plane turns on.
        let is_stable = self.get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies").is_ok();
        let version = format!("admissionregistration.k8s.io/{}", if is_stable { "v1" } else { "v1beta1" });
        let apply = |kind, spec: &str| {
            self.apply(
                json!({"apiVersion": version, "kind": kind, "metadata": {"name": "$ID"}, "spec": self.parse(spec)}),
            )
        };
        apply("ValidatingAdmissionPolicy", spec);
        apply("ValidatingAdmissionPolicyBinding", "{policyName: $ID, validationActions: [Deny]}")
    }

    /// Creates an object of a kind that needs no spec.
    #[track_caller]
    pub fn bare(&self, api_version: &str, kind: &str, metadata: impl Display) -> Object {
        self.create(json!({"apiVersion": api_version, "kind": kind, "metadata": self.parse(metadata)}))
    }

    #[track_caller]
    pub fn pod(&self, metadata: impl Display) -> Object {
        self.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": self.parse(metadata), "spec": pod_spec()}))
    }

    /// Creates a workload of `apps/v1` whose pods have the label `app: <its name>`.
    #[track_caller]
    pub fn app(&self, kind: &str, metadata: impl Display) -> Object {
        let metadata = self.parse(metadata);
        let labels = json!({"app": metadata["name"]});
        let template = json!({"metadata": {"labels": labels}, "spec": pod_spec()});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        self.create(json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}))
    }
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "app:1"}]})
}

impl Object {
    /// The `ownerReferences` of an object that this one controls.
    #[track_caller]
    pub fn as_controller(&self) -> Value {
        let uid = self.at("/metadata/uid");
        json!([{"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "uid": uid, "controller": true}])
    }

    /// Without `managedFields`, as a backup tool keeps it.
    #[track_caller]
    pub fn export(&self) -> Value {
        let mut export = self.get();
        let metadata = export["metadata"].as_object_mut().expect("metadata is a map");
        metadata.retain(|field, _| matches!(field.as_str(), "name" | "namespace" | "labels" | "annotations"));
        export
    }

    /// Deletes the object, and creates it again from an export.
    #[track_caller]
    pub fn restore(&self) {
        let export = self.export();
        self.delete();
        self.api.by("backup").create(export);
    }

    /// Waits until these are the field managers of a label.
    #[track_caller]
    pub fn wait_label_managers(&self, key: &str, expected: &[&str]) {
        let mut expected: Vec<_> = expected.iter().map(|manager| self.api.expand(manager)).collect();
        expected.sort();
        self.wait(&format!("{key} to be managed by {expected:?}"), |object| {
            let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
            let owners =
                entries.filter(|entry| entry["fieldsV1"]["f:metadata"]["f:labels"][format!("f:{key}")].is_object());
            let mut names: Vec<_> = owners.filter_map(|entry| entry["manager"].as_str()).collect();
            names.sort_unstable();
            names == expected
        });
    }

    /// A barrier: has this rule write a new annotation to `target`, and waits for it. A write needs the latest
    /// revision, so the rule has then decided on all that was done to the target before.
    #[track_caller]
    pub fn write_through(&self, target: &Object) {
        let (key, value) = (format!("barrier-{}", self.name), format!("n{}", fastrand::u32(..)));
        self.merge(json!({"spec": {"annotations": {"set": {&key: value}}}}));
        target.wait_at(&format!("/metadata/annotations/{key}"), value);
    }

    /// Waits for these counts of a rule's status; those left out must be 0, but for `incomplete`.
    #[track_caller]
    pub fn wait_counts(&self, counts: &str) {
        let mut expected = json!({"matched": 0, "synced": 0, "pending": 0, "failed": 0, "withoutSource": 0});
        for (state, count) in self.api.parse(counts).as_object().expect("the counts are a map") {
            expected[state] = count.clone();
        }
        self.wait(&format!("the counts {expected}"), |rule| {
            expected.as_object().into_iter().flatten().all(|(state, count)| rule["status"]["targets"][state] == *count)
        });
    }
}

/// One field of each item of a list, such as the keys of `status.problems`. An absent list has no items.
#[track_caller]
pub fn column<'a>(list: &'a Value, pointer: &str) -> Vec<&'a str> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| item.pointer(pointer).and_then(Value::as_str).unwrap_or_default()).collect()
}

#[track_caller]
pub fn assert_mentions(text: impl Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}
