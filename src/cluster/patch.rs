//! A patch of one object, as an API server and the in-memory cluster both take it.

use serde_json::Value;

use crate::object::Str;

#[derive(Clone, Debug)]
pub struct Patch {
    pub manager: Str,
    pub kind: PatchKind,
    pub body: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchKind {
    Apply,
    ForcedApply,
    Merge,
    /// A merge patch that fails on a field that the schema lacks.
    StrictMerge,
    /// A merge patch of the subresource `status`.
    Status,
}
