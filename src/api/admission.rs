#![allow(clippy::doc_markdown, reason = "the doc comments are plain text for kubectl explain")]

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator's webhook does for a rule.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    /// Create: a new target is stored with its keys. Update: no write can take a label or an annotation away. An
    /// empty list: nothing.
    #[serde(default = "all_operations")]
    #[schemars(length(max = 2))]
    pub operations: Vec<Operation>,
    /// For a request that no replica answers within 2 s. Ignore: it goes through, and is repaired afterwards. Fail: it
    /// is refused, unless it may be needed to start a replica.
    #[serde(default)]
    pub failure_policy: FailurePolicy,
}

fn all_operations() -> Vec<Operation> {
    vec![Operation::Create, Operation::Update]
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Create,
    Update,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum FailurePolicy {
    #[default]
    Ignore,
    Fail,
}
