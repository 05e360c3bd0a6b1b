//! The custom resources, as users write and read them. Doc comments on these types become `kubectl explain`.

mod admission;
mod crd;
mod domains;
mod limits;
mod spec;
mod status;
mod stored;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use admission::*;
pub use crd::crds;
pub use domains::{is_off_limits, is_under};
pub use limits::*;
pub use spec::*;
pub use status::*;

pub const GROUP: &str = "metasync.dev";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "metasync.dev/v1alpha1";
pub const FINALIZER: &str = "metasync.dev/cleanup";
pub const SHARD_LABEL: &str = "metasync.dev/shard";
pub const APPROVE: &str = "metasync.dev/approve";
pub const ALLOW_ROLLOUT: &str = "metasync.dev/allow-rollout";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleKind {
    Cluster,
    Tenant,
}

impl RuleKind {
    pub const ALL: [Self; 2] = [Self::Cluster, Self::Tenant];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cluster => "ClusterSyncRule",
            Self::Tenant => "SyncRule",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Cluster => "clustersyncrules",
            Self::Tenant => "syncrules",
        }
    }
}

/// Only what is needed. Users can store a time or a depth in `managedFields` that `ObjectMeta` cannot decode.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: Option<BTreeMap<String, String>>,
    /// Only the approval is kept of them.
    pub annotations: Option<Annotations>,
    pub finalizers: Option<Vec<String>>,
}

impl Metadata {
    pub fn shard(&self) -> Option<&str> {
        self.labels.as_ref()?.get(SHARD_LABEL).map(String::as_str).filter(|shard| !shard.is_empty())
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Annotations {
    #[serde(rename = "metasync.dev/approve")]
    approval: Option<String>,
}

/// Any object, for its metadata.
#[derive(Deserialize)]
pub struct AnyObject {
    pub metadata: Metadata,
}

/// A rule of either kind. A `SyncRule` is one that has a namespace.
#[derive(Clone, Debug)]
pub struct RuleObject {
    pub metadata: Metadata,
    /// An undecodable spec is one rule's problem, so it must not fail the list that it came in.
    pub spec: Result<Spec, String>,
    pub status: Status,
}

impl RuleObject {
    pub fn from_json(json: &str) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Parts {
            metadata: Metadata,
            #[serde(default)]
            spec: Value,
            #[serde(default)]
            status: Value,
        }
        let Parts { metadata, spec, status } = serde_json::from_str(json)?;
        Ok(Self {
            metadata,
            spec: serde_json::from_value(spec).map_err(|_| "does not fit the schema of this release".to_owned()),
            status: Status::read(status),
        })
    }

    pub fn to_json(&self) -> Value {
        json!({"metadata": self.metadata, "spec": self.spec.as_ref().ok(), "status": self.status})
    }

    pub fn kind(&self) -> RuleKind {
        if self.namespace().is_some() { RuleKind::Tenant } else { RuleKind::Cluster }
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty())
    }

    pub fn shard(&self) -> Option<&str> {
        self.metadata.shard()
    }

    /// The id of the hold that someone has approved.
    pub fn approval(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.approval.as_deref()
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
    }

    /// The reason of `Ready`, if the status is about the current generation.
    pub fn reported_reason(&self) -> Option<&str> {
        let current = self.status.observed_generation == self.metadata.generation;
        self.status.ready().filter(|_| current).map(|ready| ready.reason.as_str())
    }
}
