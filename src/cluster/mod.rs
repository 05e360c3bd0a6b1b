//! Everything that talks to an API server.
//!
//! A [`Cluster`] is one [`Access`]: the operator's own identity, a tenant's, or a kubeconfig in a Secret. A
//! [`Reflector`] lists and watches through it, and [`TargetWrite`] is the only code that changes a target.

mod access;
mod argocd;
mod body;
pub mod clock;
mod clusters;
mod credentials;
mod deletion;
mod discovery;
mod error;
mod exec;
mod fault;
mod fence;
mod http;
mod kind_names;
mod kubeconfig;
mod link;
mod login;
mod lookup;
mod pacing;
mod paging;
mod patch;
mod plugins;
mod pool;
mod redact;
mod reflector;
mod schema;
mod secret;
mod tls;
mod watch;
mod write;

pub use access::Access;
pub use clusters::{Cluster, Clusters};
pub use deletion::DeletionCheck;
pub use discovery::{Resource, discover};
pub use error::{Error, unless};
pub use fault::{Fault, Purpose, ReadyCondition, unreadable};
pub use fence::{Fence, lease_name};
pub use http::{APPLY_PATCH, Api, JSON, MERGE_PATCH, METADATA, METADATA_LIST};
pub use kind_names::KindNames;
pub use lookup::latest_revisions;
pub use pacing::{jitter, jittered};
pub use paging::{for_each_item, list_all};
pub use patch::{Patch, PatchKind};
pub use plugins::Plugins;
pub use reflector::Reflector;
pub use schema::{declared_field_schemas, field_schemas, first_field_schemas};
#[cfg(test)]
pub use tls::prefer_cheap_handshakes;
pub use watch::{Change, Identity, Query, WatchHandler, WithMetadata, is_older};
pub use write::{RetryClass, TargetWrite, WriteError};
