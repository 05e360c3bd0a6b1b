//! What a store tells its subscribers.

use std::sync::Arc;

use crate::object::Snapshot;

/// Names the target set that a subscription is for. It is never used twice in one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetSetId {
    /// Of its rule's view.
    pub view: u32,
    pub number: u32,
}

/// Tells a subscriber's events apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub set: TargetSetId,
    pub role: Role,
}

/// Tells the clusters of one set's sources apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClusterId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Targets,
    TargetNamespaces,
    Sources(ClusterId),
    SourceNamespaces(ClusterId),
    /// The Secrets that lead to a rule's clusters. The tag names the rule's roster, not a set.
    Secrets,
    /// One of the sources' clusters has come, gone or changed its state. The object is its Secret.
    SourceCluster,
    /// The nth kind of `match.via`.
    Via(usize),
}

pub enum Event {
    /// One of the set's stores has another state, or its schemas have changed.
    State(TargetSetId),
    /// Discovery has confirmed that the kind of one of the set's stores is still served.
    Confirmed(TargetSetId),
    Object(ObjectEvent),
}

pub struct ObjectEvent {
    pub tag: Tag,
    pub old: Option<Arc<Snapshot>>,
    pub new: Option<Arc<Snapshot>>,
    /// It comes from a list, so `new` may be of another history than `old`.
    pub is_relisted: bool,
}
