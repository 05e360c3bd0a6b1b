#![allow(clippy::doc_markdown, clippy::doc_link_with_quotes, reason = "doc comments are text for kubectl explain")]
#![allow(clippy::struct_field_names, reason = "the names are those of the CRD")]

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Admission, Limits, MissingSourcePolicy};

const API_VERSION: &str = r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const KIND: &str = r"^[A-Za-z][-A-Za-z0-9]*$";
const DNS_LABEL: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const DNS_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

pub const DEFAULT_REMOVAL_DELAY: &str = "10s";
pub const DEFAULT_SERVICE_ACCOUNT: &str = "metasync";
pub const MAX_REMOVED: usize = 64;
/// Bounds how much `replaceInKeys` can make of a key.
pub const MAX_REPLACEMENT: usize = 16;

/// What to copy, from where to where.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The objects to copy from. Leave it out when the rule only has `set`, `compute` and `defaults`, or with `match.by: Self`.
    pub source: Option<Objects>,
    /// The objects to write to. A failing entry does not stop the others.
    #[schemars(length(min = 1, max = 32))]
    pub targets: Vec<Objects>,
    /// Which source a target takes. Without it, every target takes the object named by `source.name`.
    #[serde(rename = "match")]
    pub pairing: Option<Match>,
    /// What to write to the target's labels.
    pub labels: Option<Mapping>,
    /// What to write to the target's annotations.
    pub annotations: Option<Mapping>,
    /// What to write to other string maps and lists of the target, such as cloud tags or a pod template.
    #[schemars(length(max = 16))]
    pub fields: Option<Vec<Field>>,
    /// What to do about a key that someone else has set to another value. Report: leave it and report a Conflict.
    /// Yield: leave it quietly, but undo later edits of a key that the rule has written. TargetWins: as Yield, and a
    /// later edit of a label or annotation wins too. Force: overwrite it.
    #[serde(default)]
    pub conflict_policy: ConflictPolicy,
    /// Patterns of field managers whose keys the rule takes over if it wants them, so that it can also remove them.
    /// "*" includes keys without a manager.
    #[schemars(length(max = 16), inner(length(min = 1, max = 128)))]
    pub adopt: Option<Vec<String>>,
    /// The higher rule wins a key that two rules disagree on.
    #[serde(default)]
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub priority: i32,
    /// How long a key must stay unwanted before it is removed, such as 30s or 5m. A fall back to a default waits
    /// too. Additions and changes never do.
    #[serde(default = "default_removal_delay")]
    #[schemars(length(max = 32))]
    pub removal_delay: String,
    /// How many targets may lose or change a key within ten minutes. A cause that would pass a limit is held until
    /// someone approves it; see status.hold. Removals have a limit even without this field.
    pub limits: Option<Limits>,
    /// For a target without a source. Report: it keeps the keys that it had from its source, and is reported as
    /// SourceMissing after removalDelay. Keep: they stay, quietly. Ignore: they go. Default: Report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_source_policy: Option<MissingSourcePolicy>,
    /// Unset, the operator's webhook puts back the keys that an update removes. With {}, it also gives new targets
    /// their keys before they are stored. With {operations: []}, it does nothing. Only for a ClusterSyncRule, and for
    /// targets in the operator's own cluster.
    pub admission: Option<Admission>,
    /// What happens to the rule's keys when the rule is deleted. Orphan: they stay. Remove: they go.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Write nothing to targets.
    #[serde(default)]
    pub suspend: bool,
    /// Write nothing to targets, and show in status.pendingChanges what would change.
    #[serde(default)]
    pub dry_run: bool,
    /// SyncRule only: the ServiceAccount of the rule's namespace whose rights the rule has.
    #[schemars(length(max = 253), regex(pattern = DNS_NAME))]
    pub service_account_name: Option<String>,
}

fn default_removal_delay() -> String {
    DEFAULT_REMOVAL_DELAY.to_owned()
}

/// Objects of one kind.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Objects {
    /// API version of the kind, such as v1 or apps/v1.
    #[schemars(length(max = 317), regex(pattern = API_VERSION))]
    pub api_version: String,
    /// The kind, such as Deployment.
    #[schemars(length(max = 63), regex(pattern = KIND))]
    pub kind: String,
    /// Only objects in this namespace. A namespaced source with neither this nor namespaceSelector is looked for in
    /// the target's namespace.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
    /// Only objects of this name.
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// Only objects with these labels.
    pub selector: Option<LabelSelector>,
    /// Only objects in namespaces with these labels. {} means every namespace.
    pub namespace_selector: Option<LabelSelector>,
    /// Only objects for which this CEL expression on `object` is true.
    #[serde(rename = "where")]
    pub condition: Option<ExpressionText>,
    /// The cluster that the objects are in, if not the operator's own. Not for a SyncRule.
    pub kube_config: Option<KubeConfig>,
}

/// A Kubernetes label selector. Every term must hold.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must have exactly these values.
    #[schemars(extend("maxProperties" = 64))]
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Requirements on labels.
    #[schemars(length(max = 64))]
    pub match_expressions: Option<Vec<LabelRequirement>>,
}

/// A requirement on one label.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct LabelRequirement {
    /// The label's key.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: LabelOperator,
    /// The values for In and NotIn.
    #[schemars(length(max = 1024))]
    pub values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Access to other clusters. It has either secretRef or secretSelector.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct KubeConfig {
    /// A Secret that holds a kubeconfig with inline credentials, or is one of Argo CD's cluster Secrets.
    pub secret_ref: Option<SecretRef>,
    /// Every such Secret that this selects. Clusters join and leave with their Secrets.
    pub secret_selector: Option<SecretSelector>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct SecretSelector {
    /// The Secrets' namespace. Default: the operator's.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
    /// A pattern of the Secrets' names; * matches any run of characters.
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// Only Secrets with these labels.
    pub selector: Option<LabelSelector>,
    /// The key in each Secret.
    #[serde(default = "default_secret_key")]
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(length(max = 253), regex(pattern = DNS_NAME))]
    pub name: String,
    /// The Secret's namespace. Default: the operator's.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The key in the Secret.
    #[serde(default = "default_secret_key")]
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

fn default_secret_key() -> String {
    "value".to_owned()
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Match {
    /// The target's source is: Name, the one with the target's name. Namespace, the Namespace that it lives in.
    /// Owner, its nearest owner of the source's kind. Selector, the one whose spec.selector selects it. Fields, the
    /// one for which every pair in `fields` is equal. Self, the target itself. All, every source, merged.
    pub by: MatchBy,
    /// For a target with several candidates. Refuse: it is left as it is, and reported. Merge: it takes the keys of
    /// all, and only a key on which they disagree is reported. Default: Refuse, or Merge with by: All.
    pub multiple: Option<Multiple>,
    /// With by: Owner, the kinds between the target and its source, such as ReplicaSet.
    #[schemars(length(max = 8))]
    pub via: Option<Vec<Via>>,
    /// With by: Fields, the paths that must be equal. An absent or empty value matches nothing.
    #[schemars(length(max = 8))]
    pub fields: Option<Vec<FieldPair>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum MatchBy {
    Name,
    Namespace,
    Owner,
    Selector,
    Fields,
    #[serde(rename = "Self")]
    Itself,
    All,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Multiple {
    Refuse,
    Merge,
}

/// A kind of owner.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Via {
    /// API version of the kind, such as apps/v1.
    #[schemars(length(max = 317), regex(pattern = API_VERSION))]
    pub api_version: String,
    /// The kind, such as ReplicaSet.
    #[schemars(length(max = 63), regex(pattern = KIND))]
    pub kind: String,
}

/// Two paths whose values must be equal.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct FieldPair {
    /// Path on the source, such as metadata.name. [*] stands for any element of a list.
    pub source: PairPathText,
    /// Path on the target, such as spec.nodeName or metadata.labels['example.com/node'].
    pub target: PairPathText,
}

// `crd.rs` turns the format into a rule on the syntax.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(transparent)]
pub struct PathText(#[schemars(length(max = 512), extend("format" = "path"))] pub String);

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(transparent)]
pub struct PairPathText(#[schemars(length(max = 512), extend("format" = "pair-path"))] pub String);

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(transparent)]
pub struct ExpressionText(#[schemars(length(min = 1, max = 4096))] pub String);

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Mapping {
    /// Path of a string map on the source, or of a list of {key, value}, of {name, value} or of "key=value". Default: metadata.annotations for `annotations`, else metadata.labels.
    pub from: Option<PathText>,
    /// Patterns of the keys to copy; * matches any run of characters. Nothing is copied without it. A system key is
    /// copied only by a pattern that spells out its domain.
    #[schemars(length(max = 256), inner(length(min = 1, max = 512)))]
    pub include: Option<Vec<String>>,
    /// Patterns of keys to leave out. Wins over include.
    #[schemars(length(max = 256), inner(length(min = 1, max = 512)))]
    pub exclude: Option<Vec<String>>,
    /// CEL expressions for each selected entry. They see key, value, source, sources and target.
    pub transform: Option<Transform>,
    /// New names for the selected keys. The first match wins.
    #[schemars(length(max = 64))]
    pub rename: Option<Vec<Rename>>,
    /// Characters to replace in the keys after renaming, such as {"/": "_"}.
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = {"type": "string", "maxLength": MAX_REPLACEMENT}))]
    pub replace_in_keys: Option<BTreeMap<String, String>>,
    /// Literal entries. They win over the others. Quote numbers and booleans.
    #[schemars(extend("maxProperties" = 256))]
    pub set: Option<BTreeMap<String, String>>,
    /// Key to the path of one value on the source. An absent value is an absent key.
    #[schemars(extend("maxProperties" = 64))]
    pub set_from: Option<BTreeMap<String, PathText>>,
    /// Key to a CEL expression on source, sources, target and request.userInfo. It wins over all but set. A null, or a missing field or
    /// key, gives no value.
    #[schemars(extend("maxProperties" = 64))]
    pub compute: Option<BTreeMap<String, ExpressionText>>,
    /// Literal entries for keys to which nothing else gives a value, also for want of a source.
    #[schemars(extend("maxProperties" = 256))]
    pub defaults: Option<BTreeMap<String, String>>,
    /// Whole keys that no target should have. Their removal is delayed and limited like any other. One that a
    /// manifest or another rule has stays, as a conflict.
    #[schemars(length(max = MAX_REMOVED), inner(length(min = 1, max = 317)))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Transform {
    /// The entry's new key, before rename. Without a value, the entry is left out.
    pub key: Option<ExpressionText>,
    /// The entry's new value, such as value.lowerAscii(). Without one, the entry is left out.
    pub value: Option<ExpressionText>,
}

/// A new name for a key.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Rename {
    /// The key, with at most one *.
    #[schemars(length(min = 1, max = 512), regex(pattern = r"^[^*]*\*?[^*]*$"))]
    pub from: String,
    /// Its new name. A * stands for what the * in `from` matched.
    #[schemars(length(min = 1, max = 512), regex(pattern = r"^[^*]*\*?[^*]*$"))]
    pub to: String,
}

/// A mapping onto a string map or list of the target.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Field {
    /// Path on the target, such as spec.tags. No list index; not under metadata, status or spec.selector.
    pub to: PathText,
    /// How the field holds its entries. Map. KeyValueList: [{key, value}]. StringList: ["key=value"]. TaintList:
    /// [{key, value, effect}], of entries such as gpu: "true:NoSchedule".
    #[serde(default)]
    pub format: Format,
    /// For KeyValueList, the name of the key's field. Default: key.
    #[schemars(length(min = 1, max = 63))]
    pub key_field: Option<String>,
    /// For KeyValueList, the name of the value's field. Default: value.
    #[schemars(length(min = 1, max = 63))]
    pub value_field: Option<String>,
    /// Once the last entry is gone, Keep leaves an explicit {} or [], and Omit removes the field.
    #[serde(default)]
    pub when_empty: WhenEmpty,
    /// OnApproval: a change waits until the target has the annotation metasync.dev/allow-rollout, set to always or
    /// once. Default: OnApproval inside a pod template, else Always.
    pub rollout: Option<Rollout>,
    #[serde(flatten)]
    pub mapping: Mapping,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Format {
    #[default]
    Map,
    KeyValueList,
    StringList,
    TaintList,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum WhenEmpty {
    #[default]
    Keep,
    Omit,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Rollout {
    Always,
    OnApproval,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum ConflictPolicy {
    #[default]
    Report,
    Yield,
    Force,
    TargetWins,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum DeletionPolicy {
    Remove,
    #[default]
    Orphan,
}
