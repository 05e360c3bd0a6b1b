#![allow(clippy::doc_markdown, reason = "the doc comments are plain text for kubectl explain")]

use k8s_openapi::{
    ByteString,
    apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many targets may lose or change a key within ten minutes. A cause that would pass a limit waits for approval.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Limits {
    /// The most targets that may lose a key: a number, a percentage such as "10%" of the targets that have keys of the
    /// rule, or unlimited. With 0, every removal waits. Without it, a removal waits if an edit of the rule or a source
    /// that was created again causes it, or if more than 10 targets and more than a quarter of the rule's lose keys.
    #[schemars(with = "Option<IntOrString>")]
    pub removals: Option<IntOrPercent>,
    /// The most targets on which a value of the rule may change: a number, a percentage such as "10%", or unlimited,
    /// which is the default.
    #[schemars(with = "Option<IntOrString>")]
    pub changes: Option<IntOrPercent>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(untagged)]
pub enum IntOrPercent {
    Int(i64),
    Text(String),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum MissingSourcePolicy {
    #[default]
    Report,
    Ignore,
    Keep,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    Add,
    Change,
    Remove,
}

/// Removals and changes that wait for approval.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// The value of the annotation metasync.dev/approve that releases this hold.
    pub id: String,
    /// Targets that would lose a key.
    pub removals: i64,
    /// Targets on which a value would change.
    pub changes: i64,
    /// The keys concerned. At most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<HeldKey>,
    /// A digest of all the keys concerned.
    #[serde(default)]
    pub keys_digest: String,
    /// What would take them away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<LossCause>,
    /// It has been approved, and the counts say what is left to do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approved: bool,
    /// The generation of the spec that the id is for.
    #[serde(default)]
    pub generation: i64,
    /// The id changes when removals and changes together reach twice this number.
    #[serde(default)]
    pub baseline: i64,
    /// What was left of limits.removals when the removals were put on hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_removals: Option<i64>,
    /// What was left of limits.changes when it was passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_changes: Option<i64>,
    /// The limits that those two are of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<String>,
    /// What an approval covers, in a form that shows no value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digests: Option<HoldDigests>,
    /// Short digests of the new values, in a hold that has no digests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_digests: Option<Vec<String>>,
}

impl Hold {
    pub const MAX_KEYS: usize = 64;
}

/// Each list has four bytes for a digest, and at most 10,000 digests.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default)]
pub struct HoldDigests {
    /// Of the targets that would lose a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub removals: Option<ByteString>,
    /// Of the targets on which a value would change.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub changes: Option<ByteString>,
    /// Of the keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub keys: Option<ByteString>,
    /// Of the new values.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub values: Option<ByteString>,
    /// For each target that has only some of those keys and values, pairs of its digest and one of theirs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub pairs: Option<ByteString>,
    /// It goes into the digest of each value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub salt: Option<String>,
}

// Where several apply, the first counts.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LossCause {
    RuleDeleted,
    RuleEdited,
    SourceRecreated,
    SourceGone,
    TargetUnselected,
    SourceChanged,
    KeyRetired,
}

/// A key that is on hold.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeldKey {
    /// Change or Remove.
    pub action: Action,
    /// The map or list concerned.
    pub path: String,
    /// The key concerned.
    pub key: String,
}

/// What counts against spec.limits from one minute.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct RecentLosses {
    /// The start of the minute.
    pub minute: Time,
    /// Targets that lost a key without approval.
    pub removals: i64,
    /// Targets on which a value changed without approval.
    pub changes: i64,
    /// Digests of the targets that lost a key, so that each counts once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub removal_digests: Option<ByteString>,
    /// The same for those on which a value changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub change_digests: Option<ByteString>,
}

/// How a restart tells an edit of the rule, or a source that was created again, from an ordinary change.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    /// A digest of the source, targets and mappings. Absent while their last edit may still remove a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<String>,
    /// Digests of the targets, and of the kinds in a cluster, that have yet to be checked against it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub except: Option<ByteString>,
    /// Digests of the keys that sources have been seen with since they were created again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub source_keys: Option<ByteString>,
    /// A source that is no younger is taken to be the one that a key came from, if the key's record names no uid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources_until: Option<Time>,
    /// Digests of the Secrets that sources are read through, each with that of the server to which it led.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub source_servers: Option<ByteString>,
    /// The same for each kind of target in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub target_servers: Option<ByteString>,
}

/// How many keys wait for each action.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub struct PendingTotals {
    /// Keys to add.
    pub add: i64,
    /// Keys whose value is to change.
    pub change: i64,
    /// Keys to remove.
    pub remove: i64,
}

impl PendingTotals {
    pub fn count(&mut self, action: Action) {
        *match action {
            Action::Add => &mut self.add,
            Action::Change => &mut self.change,
            Action::Remove => &mut self.remove,
        } += 1;
    }

    /// Adds `other` so many times.
    pub fn add_times(&mut self, other: Self, times: i64) {
        self.add += other.add * times;
        self.change += other.change * times;
        self.remove += other.remove * times;
    }
}
