//! Finds the resource behind a kind. It asks for one group only, so a broken aggregated API harms no other.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList, APIVersions};

use super::{Api, Error, http::encode, unless};
use crate::{
    api::{API_VERSION, RuleKind},
    object::GroupKind,
    rule::Kind,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub kind: Kind,
    pub plural: String,
    pub is_namespaced: bool,
    /// Its CRD is being deleted, and its objects with it.
    pub is_terminating: bool,
}

/// What discovery lists for a CRD that is being deleted.
const TERMINATING_VERBS: [&str; 5] = ["delete", "deletecollection", "get", "list", "watch"];

pub(super) fn group_version_path(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{}", encode(version))
    } else {
        format!("/apis/{}/{}", encode(group), encode(version))
    }
}

impl Resource {
    /// For a kind that needs no discovery.
    pub fn known(api_version: &str, kind: &str, plural: &str, is_namespaced: bool) -> Self {
        Self { kind: Kind::new(api_version, kind), plural: plural.to_owned(), is_namespaced, is_terminating: false }
    }

    pub fn of_rules(kind: RuleKind) -> Self {
        Self::known(API_VERSION, kind.name(), kind.plural(), kind == RuleKind::Tenant)
    }

    pub fn of_secrets() -> Self {
        Self::known("v1", "Secret", "secrets", true)
    }

    pub fn of_leases() -> Self {
        Self::known("coordination.k8s.io/v1", "Lease", "leases", true)
    }

    pub fn of_webhook_configurations() -> Self {
        let (version, kind) = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
        Self::known(version, kind, "mutatingwebhookconfigurations", false)
    }

    pub fn collection_url(&self, namespace: Option<&str>) -> String {
        let (base, plural) = (group_version_path(&self.kind.name.group, &self.kind.version), encode(&self.plural));
        match namespace {
            Some(namespace) => format!("{base}/namespaces/{}/{plural}", encode(namespace)),
            None => format!("{base}/{plural}"),
        }
    }

    pub fn object_url(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.collection_url(namespace), encode(name))
    }
}

/// `None` if the server says that it does not serve the kind. Without a version, any that is served will do.
pub async fn discover(api: &Api, kind: &GroupKind, version: Option<&str>) -> Result<Option<Resource>, Error> {
    let versions = match version {
        Some(version) => vec![version.to_owned()],
        None if kind.group.is_empty() => vec!["v1".to_owned()],
        None => {
            let group = unless(&[404], api.get::<APIGroup>(&format!("/apis/{}", encode(&kind.group))).await)?;
            group.into_iter().flat_map(|group| group.versions).map(|served| served.version).collect()
        }
    };
    for version in versions {
        let list = unless(&[404], api.get::<APIResourceList>(&group_version_path(&kind.group, &version)).await)?;
        let mut resources = list.into_iter().flat_map(|list| list.resources);
        if let Some(mut found) = resources.find(|found| *found.kind == *kind.kind && !found.name.contains('/')) {
            found.verbs.sort();
            return Ok(Some(Resource {
                kind: Kind { name: kind.clone(), version: version.into() },
                plural: found.name,
                is_namespaced: found.namespaced,
                is_terminating: found.verbs == TERMINATING_VERBS,
            }));
        }
    }
    // A proxy without its backend answers 404 too, which must not pass for the end of a kind.
    let root = unless(&[404], api.get::<APIVersions>("/api").await)?;
    root.map(|_| None).ok_or_else(|| Error::Transport("the server answers 404 for /api".to_owned()))
}
