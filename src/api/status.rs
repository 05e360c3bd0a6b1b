#![allow(clippy::doc_markdown, reason = "the doc comments are plain text for kubectl explain")]

use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, Checked, Format, Hold, PendingTotals, RecentLosses, Rename, Rollout, SecretRef, WhenEmpty};

/// The most entries that a list in a status shows.
pub const MAX_LISTED: usize = 20;
pub const NO_SOURCES_MESSAGE: &str = "no target has a source; check spec.source and spec.match";

/// What the rule has done, and what it could not do.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready and Guarded are always there; Reconciling and Stalled only while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How many targets are in which state. Synced, pending, failed and withoutSource add up to matched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Counts>,
    /// The clusters that the rule's secretSelectors select.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<ClusterCounts>,
    /// What could not be done. At most 20, in a stable order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// Changes held back by a dry run, the removal delay, a limit or a missing approval. At most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending_changes: Vec<PendingChange>,
    /// How many keys are behind pendingChanges, all of them. Absent if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_totals: Option<PendingTotals>,
    /// What waits for approval, or else what was approved last and is not done yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// Other holds that were approved, and are not done yet. At most 4.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_holds: Vec<Hold>,
    /// What counts against spec.limits, by minute. An entry counts for ten minutes after the end of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent_losses: Vec<RecentLosses>,
    /// What a share in a limit is of: the targets that had keys of the rule before any loss that now waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_base: Option<i64>,
    /// The spec and the sources that are known to remove no key by accident.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked: Option<Checked>,
    /// Patterns, paths and expressions that give nothing on any source, and managers that keep wanted keys. At most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// System keys that a wildcard passed over. At most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped_keys: Vec<String>,
    /// Where and what the rule writes or once wrote, so that it can clean up after an edit or a restart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<InventoryEntry>,
    /// The same for the clusters of a secretSelector. Those that have the same entries are listed together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fleet_inventory: Vec<FleetInventory>,
    /// The selected Secrets, as namespace/name, in whose clusters the rule has looked for sources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source_clusters: Vec<String>,
    /// The columns of kubectl get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
}

impl Status {
    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == "Ready")
    }

    pub fn guarded(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == "Guarded")
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// Targets that the rule selects.
    pub matched: i64,
    /// Targets that are in step.
    pub synced: i64,
    /// Targets with a change still to come.
    pub pending: i64,
    /// Targets with a problem.
    pub failed: i64,
    /// Targets for which there is no source.
    pub without_source: i64,
    /// Targets that lack a key which the rule names in full. They are among the other counts too.
    #[serde(default)]
    pub incomplete: i64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub struct ClusterCounts {
    /// How many there are.
    pub selected: i64,
    /// Those in which the rule cannot read what it needs. The Ready condition names them.
    pub unavailable: i64,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Summary {
    /// The source's kind.
    pub source: String,
    /// The targets' kinds.
    pub targets: String,
    /// Targets in step, out of those matched, then any keys that wait for their removal, and any clusters that are
    /// unavailable.
    pub synced: String,
}

/// A target.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// The namespace and name of the kubeconfig Secret, for an object in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// Its API version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ", self.kind)?;
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        f.write_str(&self.name)?;
        self.cluster.iter().try_for_each(|cluster| write!(f, " in cluster {cluster}"))
    }
}

/// Something that could not be done to a target.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Problem {
    pub object: ObjectRef,
    /// The map or list concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The key concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// One of the reasons of the Ready condition.
    pub reason: String,
    /// What is wrong, and what to do.
    pub message: String,
}

/// A change that waits.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct PendingChange {
    pub object: ObjectRef,
    /// The map or list concerned.
    pub path: String,
    /// The key concerned.
    pub key: String,
    /// Add, Change or Remove.
    pub action: Action,
}

/// A place that may hold keys of the rule.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct InventoryEntry {
    /// API version of the targets.
    pub api_version: String,
    /// Kind of the targets.
    pub kind: String,
    /// Their namespace, if the rule is confined to one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Their cluster, if not the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_config: Option<InventoryCluster>,
    /// The keys that may have been written there.
    pub writes: Vec<Writes>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct InventoryCluster {
    /// The Secret that holds its credentials.
    pub secret_ref: SecretRef,
}

/// Clusters that may hold keys of the rule in the same places.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct FleetInventory {
    /// The namespace of their Secrets.
    pub namespace: String,
    /// The key in those.
    pub key: String,
    /// The names of those.
    pub secrets: Vec<String>,
    /// The places in each cluster.
    pub entries: Vec<InventoryEntry>,
}

/// The part of a mapping that decides which keys it writes, and where. It holds no values.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Writes {
    /// The map or list written to.
    pub path: String,
    /// As in spec.fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// As in spec.fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_field: Option<String>,
    /// As in spec.fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_field: Option<String>,
    /// As in spec.fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_empty: Option<WhenEmpty>,
    /// As in spec.fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// As in the mapping.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    /// As in the mapping.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// As in the mapping.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rename: Vec<Rename>,
    /// As in the mapping.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replace_in_keys: BTreeMap<String, String>,
    /// The keys of set, setFrom, compute and defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// The mapping has transform.key, which may make any key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub transforms_keys: bool,
}

/// The reasons of `Ready`. When several apply, the first one is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    InvalidSpec,
    OverBudget,
    Suspended,
    InvalidKubeConfig,
    ClusterUnreachable,
    KindNotFound,
    Forbidden,
    LimitExceeded,
    Progressing,
    DryRun,
    AdmissionUnavailable,
    WriteFailed,
    Contended,
    Conflict,
    InvalidEntry,
    AmbiguousSource,
    SourceMissing,
    AwaitingApproval,
    NoSources,
    NoTargets,
    Synced,
}

impl Reason {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Synced | Self::NoTargets)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The reasons of `Guarded`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardReason {
    Guarded,
    /// Its status is `Unknown`.
    Progressing,
    NoWebhook,
    Unreachable,
    Refused,
    NotCovered,
    Off,
}

impl fmt::Display for GuardReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
