//! Finds the labels and annotations of a manifest. A false alarm is worse than a miss, so in a custom resource a
//! place counts only if it is surely Kubernetes metadata.

use super::{
    Findings, kustomize,
    string_map::{Keys, MapChecker},
};
use crate::cli::input::Node;

/// Under these names, custom resources take labels and annotations for the objects that they make.
const METADATA_FIELDS: [&str; 7] = [
    "podMetadata",
    "commonMetadata",
    "inheritedMetadata",
    "serviceMetadata",
    "managedNamespaceMetadata",
    "workflowMetadata",
    "secretTemplate",
];

/// Under these names, custom resources have Helm values, schemas and patterns, which only resemble manifests.
const FREE_FORM_FIELDS: [&str; 8] =
    ["values", "valuesObject", "valuesInline", "schema", "openAPIV3Schema", "parameters", "pattern", "anyPattern"];

/// Checks the object's own labels and annotations.
pub fn check_own(object: &Node, findings: &mut Findings) {
    MapChecker { findings, is_custom: false, is_patch: false }.metadata_of(object);
}

/// Checks those of its templates too, and the labels that it selects.
pub fn check_all(object: &Node, is_patch: bool, findings: &mut Findings) {
    let group = object.text("apiVersion").and_then(|version| version.split_once('/')).map_or("", |(group, _)| group);
    if group == kustomize::GROUP {
        return check_kustomization(object, findings);
    }
    let mut checker = MapChecker { findings, is_custom: false, is_patch: is_patch || kustomize::is_partial(object) };
    checker.metadata_of(object);
    let in_spec = |field| object.get("spec").and_then(|spec| spec.entry(field));
    match (group, object.text("kind"), in_spec("selector"), in_spec("infrastructure")) {
        // There, `metadata` and `matchLabels` name parts of a schema.
        ("apiextensions.k8s.io", ..) => return,
        ("", Some("Service" | "ReplicationController"), Some(selector), _) => checker.map(selector, Keys::Selected),
        ("gateway.networking.k8s.io", Some("Gateway"), _, Some(infrastructure)) => {
            checker.maps_of(&infrastructure.value);
        }
        _ => {}
    }
    checker.is_custom = !(matches!(group, "" | "apps" | "batch" | "policy" | "autoscaling" | "extensions")
        || group.ends_with(".k8s.io"));
    for entry in object.entries().iter().filter(|entry| !matches!(&*entry.key, "metadata" | "status")) {
        checker.nested(&entry.key, &entry.value, false);
    }
}

/// Checks the labels and annotations that a kustomization gives to its objects.
pub fn check_kustomization(kustomization: &Node, findings: &mut Findings) {
    let mut checker = MapChecker { findings, is_custom: false, is_patch: false };
    checker.metadata_of(kustomization);
    for entry in kustomization.entries() {
        let items = entry.value.items().iter();
        match &*entry.key {
            "commonLabels" => checker.map(entry, Keys::Labels),
            "commonAnnotations" => checker.map(entry, Keys::Annotations),
            "labels" => items.filter_map(|item| item.entry("pairs")).for_each(|pairs| checker.map(pairs, Keys::Labels)),
            "generatorOptions" => checker.maps_of(&entry.value),
            "configMapGenerator" | "secretGenerator" => {
                items.filter_map(|item| item.get("options")).for_each(|options| checker.maps_of(options));
            }
            _ => {}
        }
    }
}

impl MapChecker<'_> {
    /// `node` is the value of the field `name`, or an item of it.
    fn nested(&mut self, name: &str, node: &Node, is_in_template: bool) {
        let is_custom = self.is_custom;
        if is_custom && FREE_FORM_FIELDS.contains(&name) {
            return;
        }
        let is_in_template = is_in_template || name.contains("template") || name.contains("Template");
        if !is_custom || is_in_template || node.get("spec").is_some() || node.get("apiVersion").is_some() {
            self.metadata_of(node);
        }
        if METADATA_FIELDS.contains(&name) {
            self.maps_of(node);
        }
        let is_pod_spec = node.get("containers").is_some_and(|containers| !containers.items().is_empty());
        for entry in node.entries() {
            match &*entry.key {
                // Either may be a key of someone's data.
                "matchLabels" | "nodeSelector" if entry.value.as_str().is_some() && !is_pod_spec => {}
                "matchExpressions" => entry.value.items().iter().for_each(|item| self.requirement(item)),
                "matchLabels" => self.map(entry, Keys::Selected),
                "nodeSelector" if !is_custom && entry.value.get("nodeSelectorTerms").is_none() => {
                    self.map(entry, Keys::Selected);
                }
                "metadata" => {}
                name => self.nested(name, &entry.value, is_in_template),
            }
        }
        for item in node.items() {
            self.nested(name, item, is_in_template);
        }
    }

    fn metadata_of(&mut self, parent: &Node) {
        self.repeated(parent, &["metadata"]);
        if let Some(metadata) = parent.get("metadata") {
            self.maps_of(metadata);
        }
    }

    fn maps_of(&mut self, metadata: &Node) {
        self.repeated(metadata, &["labels", "annotations"]);
        for (field, keys) in [("labels", Keys::Labels), ("annotations", Keys::Annotations)] {
            if let Some(entry) = metadata.entry(field) {
                self.map(entry, keys);
            }
        }
    }

    fn repeated(&mut self, parent: &Node, fields: &[&str]) {
        for duplicate in parent.duplicates().iter().filter(|duplicate| fields.contains(&&*duplicate.key)) {
            self.findings.duplicate(&duplicate.key, duplicate);
        }
    }
}
