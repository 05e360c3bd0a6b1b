//! What a kind's OpenAPI schema says of the fields that a rule writes.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Cluster, discovery::group_version_path, http::JSON, pacing::jittered};
use crate::{
    plan::{Constraints, FieldSchema},
    rule::{Destination, Kind, Layout},
};

/// The schema of a new CRD appears a moment after the CRD. After this many tries, labels stop waiting for it.
const TRIES: u32 = 8;
const RETRY: Duration = Duration::from_millis(500);

/// In the order of `fields`. If the server gives none, they say so.
pub async fn first_field_schemas(cluster: &Cluster, kind: &Kind, fields: &[Destination]) -> Vec<FieldSchema> {
    for _ in 0..TRIES {
        if let Some(schemas) = field_schemas(cluster, kind, fields).await {
            return schemas;
        }
        tokio::time::sleep(jittered(RETRY)).await;
    }
    let misfit = format!("the server gives no OpenAPI v3 schema for {kind}, so no field can be written safely");
    vec![FieldSchema { misfit: Some(misfit), ..FieldSchema::default() }; fields.len()]
}

/// `None` if the server cannot be asked, or has no schema for the kind.
pub async fn field_schemas(cluster: &Cluster, kind: &Kind, fields: &[Destination]) -> Option<Vec<FieldSchema>> {
    let url = format!("/openapi/v3{}", group_version_path(&kind.name.group, &kind.version));
    let bytes = cluster.api().await.ok()?.read(&url, JSON).await.ok()?;
    let document = Document::deserialize(&mut serde_json::Deserializer::from_slice(&bytes)).ok()?;
    document.components.field_schemas(kind, fields)
}

/// The same from the schema that a CRD declares.
pub fn declared_field_schemas(root: &Value, kind: &Kind, fields: &[Destination]) -> Vec<FieldSchema> {
    Components { schemas: BTreeMap::new() }.describe_all(root, kind, fields)
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    components: Components<'a>,
}

#[derive(Deserialize)]
struct Components<'a> {
    #[serde(borrow)]
    schemas: BTreeMap<String, &'a RawValue>,
}

fn is_free_form(node: &Value) -> bool {
    node["x-kubernetes-preserve-unknown-fields"] == true || node["additionalProperties"] == true
}

fn takes_string(node: &Value) -> bool {
    node["type"].as_str().is_none_or(|name| name == "string")
}

impl Components<'_> {
    fn field_schemas(&self, kind: &Kind, fields: &[Destination]) -> Option<Vec<FieldSchema>> {
        #[derive(Deserialize)]
        struct Tagged {
            #[serde(rename = "x-kubernetes-group-version-kind")]
            kinds: Vec<kube::core::GroupVersionKind>,
        }
        let wanted = kube::core::GroupVersionKind::gvk(&kind.name.group, &kind.version, &kind.name.kind);
        let is_wanted =
            |schema: &RawValue| serde_json::from_str(schema.get()).is_ok_and(|t: Tagged| t.kinds.contains(&wanted));
        let root = serde_json::from_str(self.schemas.values().find(|schema| is_wanted(schema))?.get()).ok()?;
        Some(self.describe_all(&root, kind, fields))
    }

    fn describe_all(&self, root: &Value, kind: &Kind, fields: &[Destination]) -> Vec<FieldSchema> {
        let describe = |field| {
            let misfit =
                |why| FieldSchema { misfit: Some(format!("{} {why}", kind.name.kind)), ..FieldSchema::default() };
            self.describe(root, field).unwrap_or_else(misfit)
        };
        fields.iter().map(describe).collect()
    }

    /// The node with what it refers to merged in.
    fn resolve(&self, node: &Value) -> Value {
        let reference = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str());
        let target = reference.and_then(|reference| self.schemas.get(reference.rsplit('/').next()?));
        let mut merged: serde_json::Map<_, _> =
            target.and_then(|target| serde_json::from_str(target.get()).ok()).unwrap_or_default();
        merged.extend(node.as_object().cloned().unwrap_or_default());
        merged.into()
    }

    /// The schema of a member of an object.
    fn member(&self, node: &Value, key: &str) -> Option<Value> {
        let declared =
            [&node["properties"][key], &node["additionalProperties"]].into_iter().find(|node| node.is_object());
        let free_form =
            || is_free_form(node).then(|| serde_json::json!({"x-kubernetes-preserve-unknown-fields": true}));
        declared.map(|declared| self.resolve(declared)).or_else(free_form)
    }

    fn describe(&self, root: &Value, field: &Destination) -> Result<FieldSchema, &'static str> {
        let (mut node, mut atomic, mut required_parent) = (root.clone(), None, None);
        for (depth, key) in field.path.keys().enumerate() {
            if depth > 0 && Constraints::lacking(&node, &[key]).is_some() {
                required_parent = Some(field.path.prefix(depth));
            }
            node = self.member(&node, key).ok_or("has no such field in its schema; correct fields[].to")?;
            if atomic.is_none() && node["x-kubernetes-map-type"] == "atomic" {
                atomic = Some(field.path.prefix(depth + 1));
            }
        }
        let items = self.resolve(&node["items"]);
        let has_string = |node, key| self.member(node, key).is_some_and(|member| takes_string(&member));
        let fits = match &field.layout {
            _ if node["type"].is_null() && is_free_form(&node) => true,
            Layout::Map => node["type"] == "object" && has_string(&node, ""),
            Layout::StringList => node["type"] == "array" && takes_string(&items),
            Layout::KeyValueList { key_field, value_field } => {
                node["type"] == "array" && has_string(&items, key_field) && has_string(&items, value_field)
            }
            Layout::TaintList => {
                node["type"] == "array" && field.layout.item_fields().iter().all(|it| has_string(&items, it))
            }
        };
        if !fits {
            return Err(match field.layout {
                Layout::Map => "has another type here than a map of strings; correct fields[].to or format",
                Layout::StringList => "has another type here than a list of strings; correct fields[].to or format",
                Layout::TaintList => "has another type here than a list of taints; correct fields[].to or format",
                Layout::KeyValueList { .. } => {
                    "has another type here than a list of keys and values; correct fields[].to, format, keyField or valueField"
                }
            });
        }
        let is_map = field.layout == Layout::Map;
        if !is_map && !matches!(node["x-kubernetes-list-type"].as_str(), Some("map" | "set")) {
            atomic.get_or_insert_with(|| field.path.clone());
        }
        let constraints = Constraints::new(&field.layout, &node, &items, required_parent);
        let lacking = Constraints::lacking(&items, &field.layout.item_fields()).filter(|_| !is_map);
        let lacking = lacking
            .map(|name| format!("each element of {} needs {name:.100}, which this format does not write", field.path));
        Ok(FieldSchema { misfit: None, lacking, is_granular_map: is_map && atomic.is_none(), atomic, constraints })
    }
}
