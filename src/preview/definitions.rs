//! What is known of kinds without a cluster: the built-in ones, and the CRDs in the files.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    cluster::{Resource, declared_field_schemas},
    object::GroupKind,
    plan::FieldSchema,
    rule::{Destination, Kind, Layout, builtin},
};

/// The `spec` of each CRD.
pub struct Definitions(BTreeMap<GroupKind, Value>);

impl Definitions {
    pub fn new<'a>(manifests: impl Iterator<Item = &'a Value>) -> Self {
        let specs = manifests.filter(|it| it["kind"] == "CustomResourceDefinition").map(|crd| &crd["spec"]);
        let named = specs.filter_map(|spec| {
            let name =
                GroupKind { group: spec["group"].as_str()?.into(), kind: spec["names"]["kind"].as_str()?.into() };
            Some((name, spec.clone()))
        });
        Self(named.collect())
    }

    pub fn resource(&self, kind: &Kind) -> Option<Resource> {
        let (plural, is_namespaced) = match self.0.get(&kind.name) {
            Some(spec) => (spec["names"]["plural"].as_str()?.to_owned(), spec["scope"] != "Cluster"),
            None => (builtin::plural(&kind.name.kind), builtin::is_namespaced(&kind.name)?),
        };
        Some(Resource { kind: kind.clone(), plural, is_namespaced, is_terminating: false })
    }

    pub(super) fn lacks_version(&self, kind: &Kind) -> bool {
        let versions = self.0.get(&kind.name).and_then(|spec| spec["versions"].as_array());
        versions.is_some_and(|all| !all.iter().any(|it| it["name"] == *kind.version && it["served"] != false))
    }

    /// Without a schema, every field exists, and is as Kubernetes has it by default: a list has one manager as a whole.
    pub(super) fn field_schemas(&self, kind: &Kind, fields: &[Destination]) -> Vec<FieldSchema> {
        let mut versions = self.0.get(&kind.name).and_then(|spec| spec["versions"].as_array()).into_iter().flatten();
        let root = versions.find(|it| it["name"] == *kind.version).map(|it| &it["schema"]["openAPIV3Schema"]);
        if let Some(root) = root.filter(|root| root.is_object()) {
            return declared_field_schemas(root, kind, fields);
        }
        let usual = |field: &Destination| {
            let is_map = field.layout == Layout::Map;
            FieldSchema {
                is_granular_map: is_map,
                atomic: (!is_map).then(|| field.path.clone()),
                ..FieldSchema::default()
            }
        };
        fields.iter().map(usual).collect()
    }
}
