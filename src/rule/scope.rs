//! Which objects a rule means: where they are, and which of those there.

use std::fmt;

use super::{Evaluations, Fleet, Formula, SecretKey, Selector};
use crate::{
    api::ObjectRef,
    object::{GroupKind, ObjectKey, Snapshot, Str},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub name: GroupKind,
    pub version: Str,
}

impl Kind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        let version = api_version.rsplit_once('/').map_or(api_version, |(_, version)| version);
        Self { name: GroupKind::new(api_version, kind), version: version.into() }
    }

    pub fn namespace() -> Self {
        Self::new("v1", "Namespace")
    }

    pub fn api_version(&self) -> String {
        if self.name.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.name.group, self.version)
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.api_version(), self.name.kind)
    }
}

/// The ServiceAccount that a `SyncRule` acts as.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tenant {
    pub namespace: String,
    pub account: String,
}

/// A kind in a cluster, in one namespace or in all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// `None` is the operator's own.
    pub cluster: Option<SecretKey>,
    pub kind: Kind,
    pub namespace: Option<String>,
}

impl Location {
    /// The same for all locations that hold the same objects, whatever the API version and however the Secret is found.
    #[must_use]
    pub fn objects(&self) -> Self {
        Self {
            cluster: self.cluster.as_ref().map(SecretKey::plain),
            kind: Kind { name: self.kind.name.clone(), version: Str::default() },
            namespace: self.namespace.clone(),
        }
    }

    pub fn selected_cluster(&self) -> Option<&SecretKey> {
        self.cluster.as_ref().filter(|secret| secret.is_selected)
    }

    pub fn object(&self, key: &ObjectKey) -> ObjectRef {
        ObjectRef {
            cluster: self.cluster.as_ref().map(ToString::to_string),
            api_version: self.kind.api_version(),
            kind: self.kind.name.kind.to_string(),
            namespace: key.namespace().map(str::to_owned),
            name: key.name().to_owned(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Scope {
    /// For a fleet, its cluster has the pattern of the Secrets' names in place of one name.
    pub location: Location,
    pub fleet: Option<Fleet>,
    pub name: Option<String>,
    pub selector: Selector,
    pub namespace_selector: Option<Selector>,
    /// Its `where`.
    pub condition: Option<Formula>,
}

impl Scope {
    /// Everything but the namespace selector, which needs the Namespace, and `where`, which takes time and may fail.
    pub fn selects(&self, object: &Snapshot) -> bool {
        object.key.is_in(self.location.namespace.as_deref())
            && self.name.as_ref().is_none_or(|name| name == object.key.name())
            && self.selector.matches(&object.labels)
    }

    /// The way into the cluster of that Secret, if it may be one of the scope's. The Secret's labels are not looked at.
    pub fn way_through(&self, secret: &ObjectKey) -> Option<SecretKey> {
        let Some(fleet) = &self.fleet else { return self.location.cluster.clone().filter(|it| it.object() == *secret) };
        (secret.is_in(Some(&fleet.namespace)) && fleet.name.matches(secret.name()))
            .then(|| fleet.cluster(secret.name()))
    }

    pub fn meets_condition(&self, object: &Snapshot, evaluations: &Evaluations) -> Result<bool, Str> {
        self.condition.as_ref().map_or(Ok(true), |formula| formula.is_true_of(object, evaluations))
    }

    pub fn needs_namespaces(&self) -> bool {
        self.namespace_selector.as_ref().is_some_and(|selector| !selector.selects_all())
    }

    /// For a source: whether it is looked for in the target's own namespace.
    pub fn follows_target(&self) -> bool {
        self.location.namespace.is_none() && self.namespace_selector.is_none()
    }
}
