//! JSON that is taken apart only along the paths that are edited. An object may be nested deeper than a parser's stack
//! allows, and most of a large one is of no interest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::object::json;

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, from = "Box<RawValue>")]
pub enum Node {
    Text(Box<RawValue>),
    Leaf(Value),
    Map(BTreeMap<String, Node>),
}

impl From<Box<RawValue>> for Node {
    fn from(text: Box<RawValue>) -> Self {
        Self::Text(text)
    }
}

impl Default for Node {
    fn default() -> Self {
        Self::Map(BTreeMap::new())
    }
}

impl Node {
    /// Anything but a map becomes an empty one.
    fn open(&mut self) -> &mut BTreeMap<String, Self> {
        match self {
            Self::Map(members) => return members,
            Self::Text(text) => *self = Self::Map(serde_json::from_str(text.get()).unwrap_or_default()),
            Self::Leaf(_) => *self = Self::default(),
        }
        self.open()
    }

    /// What is missing on the way is made.
    pub fn at(&mut self, path: &[impl AsRef<str>]) -> &mut Self {
        path.iter().fold(self, |node, key| node.open().entry(key.as_ref().to_owned()).or_default())
    }

    pub fn has(&self, path: &[impl AsRef<str>]) -> bool {
        match (self, path.split_first()) {
            (_, None) => true,
            (Self::Text(text), _) => has(text.get(), path),
            (Self::Leaf(_), _) => false,
            (Self::Map(members), Some((key, rest))) => members.get(key.as_ref()).is_some_and(|below| below.has(rest)),
        }
    }

    /// Maps that it leaves empty go too. Returns whether anything is left.
    pub fn remove(&mut self, path: &[impl AsRef<str>]) -> bool {
        let Some((key, rest)) = path.split_first() else { return false };
        let members = self.open();
        let is_any_left = members.get_mut(key.as_ref()).is_some_and(|below| below.remove(rest));
        if !is_any_left {
            members.remove(key.as_ref());
        }
        !members.is_empty()
    }

    /// Applies a merge patch.
    pub fn merge(&mut self, patch: &Value) {
        let Value::Object(members) = patch else { return *self = Self::Leaf(patch.clone()) };
        for (key, below) in members {
            if below.is_null() {
                self.open().remove(key);
            } else {
                self.at(&[key]).merge(below);
            }
        }
    }
}

/// Whether a JSON text has something other than `null` at the path.
pub fn has(json: &str, path: &[impl AsRef<str>]) -> bool {
    let found = path.iter().try_fold(json, |json, key| Some(json::members(json)?.get(key.as_ref())?.get()));
    found.is_some_and(|json| json != "null")
}

/// The text of `original` after a merge patch.
pub fn merged(original: &RawValue, patch: &Value) -> serde_json::Result<Box<RawValue>> {
    let mut node = Node::Text(original.to_owned());
    node.merge(patch);
    serde_json::value::to_raw_value(&node)
}

/// One operation of a JSON patch.
#[derive(Serialize)]
pub struct PatchOperation {
    op: &'static str,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Node>,
}

impl PatchOperation {
    pub fn new(pointer: &str, value: Node) -> Self {
        Self { op: "add", path: pointer.to_owned(), value: Some(value) }
    }
}

/// The JSON patch that does to `original` what that merge patch does, which removes only what is there.
/// The API server takes no other kind.
pub fn json_patch(original: &str, patch: &Value) -> Vec<PatchOperation> {
    let mut operations = Vec::new();
    add_members(original, patch, "", &mut operations);
    operations
}

fn add_members(original: &str, patch: &Value, pointer: &str, operations: &mut Vec<PatchOperation>) {
    let members = json::members(original).unwrap_or_default();
    for (key, value) in patch.as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        match members.get(key).filter(|known| value.is_object() && known.get().starts_with('{')) {
            Some(known) => add_members(known.get(), value, &pointer, operations),
            None if value.is_null() => operations.push(PatchOperation { op: "remove", path: pointer, value: None }),
            None => operations.push(PatchOperation::new(&pointer, Node::Leaf(value.clone()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_forms_of_a_patch_do_what_the_library_does() {
        let patch = json!({"metadata": {"labels": {"a/~b": "x"}}, "spec": {"list": [1]}});
        for original in [
            json!({}),
            json!({"metadata": {"labels": null}, "spec": 7}),
            json!({"metadata": {"name": "n", "labels": {"a/~b": "old", "c": "d"}}, "spec": {"list": [2, 3]}}),
        ] {
            let (text, mut expected) = (serde_json::value::to_raw_value(&original).unwrap(), original.clone());
            json_patch::merge(&mut expected, &patch);
            assert_eq!(serde_json::from_str::<Value>(merged(&text, &patch).unwrap().get()).unwrap(), expected);
            let operations: json_patch::Patch = serde_json::from_value(json!(json_patch(text.get(), &patch))).unwrap();
            let mut patched = original;
            json_patch::patch(&mut patched, &operations).unwrap();
            assert_eq!(patched, expected);
        }
    }

    #[test]
    fn what_is_not_edited_may_be_of_any_depth() {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(10_000), "}".repeat(10_000));
        let mut node: Node = serde_json::from_str(&format!(r#"{{"deep":{deep},"x":{{"y":{{}}}}}}"#)).unwrap();
        assert!(node.has(&["x", "y"]) && !node.has(&["x", "z"]));
        assert!(node.remove(&["x", "y"]));
        assert_eq!(serde_json::to_string(&node).unwrap(), format!(r#"{{"deep":{deep}}}"#));
    }
}
