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
    if let Some(resource) = look_up(api, kind, version).await? {
        return Ok(Some(resource));
    }
    // A proxy without its backend answers 404 too, which must not pass for the end of a kind.
    if unless(&[404], api.get::<APIVersions>("/api").await)?.is_none() {
        return Err(Error::Transport("the server answers 404 for /api".to_owned()));
    }
    // So does a server that is starting, for custom kinds. It may have become ready since the first answer.
    match api.read("/readyz", "*/*").await {
        Err(error) if error.code().is_none_or(|code| code >= 500) => Err(error),
        _ => look_up(api, kind, version).await,
    }
}

async fn look_up(api: &Api, kind: &GroupKind, version: Option<&str>) -> Result<Option<Resource>, Error> {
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
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::{
        convert::Infallible,
        sync::{
            Arc,
            atomic::{AtomicBool, Ordering},
        },
    };

    use axum::body::Body;
    use http::{Request, Response};
    use kube::{Client, Config};
    use serde_json::json;

    use super::*;

    /// It lists the kind, if it ever does, only once it has been asked whether it is ready.
    fn server(readiness: u16, has_kind: bool) -> Api {
        let was_asked = Arc::new(AtomicBool::new(false));
        let service = tower::service_fn(move |request: Request<_>| {
            let resource =
                json!({"kind": "Widget", "name": "widgets", "singularName": "", "namespaced": true, "verbs": []});
            let (code, body) = match request.uri().path() {
                "/api" => (200, json!({"versions": [], "serverAddressByClientCIDRs": []}).to_string()),
                "/readyz" => {
                    was_asked.store(true, Ordering::Relaxed);
                    (readiness, "some text".to_owned())
                }
                _ if has_kind && was_asked.load(Ordering::Relaxed) => {
                    (200, json!({"groupVersion": "example.com/v1", "resources": [resource]}).to_string())
                }
                _ => (404, "404 page not found".to_owned()),
            };
            async move { Ok::<_, Infallible>(Response::builder().status(code).body(Body::from(body)).unwrap()) }
        });
        Api::over(Client::new(service, "default"), &Config::new("https://127.0.0.1".parse().unwrap()))
    }

    #[tokio::test]
    async fn only_a_server_that_is_ready_can_say_that_a_kind_is_gone() {
        for (readiness, has_kind, expected) in
            [(500, true, None), (200, true, Some(true)), (200, false, Some(false)), (403, false, Some(false))]
        {
            let kind = GroupKind::new("example.com/v1", "Widget");
            let found = discover(&server(readiness, has_kind), &kind, Some("v1")).await;
            assert_eq!(found.ok().map(|found| found.is_some()), expected, "{readiness} {has_kind}");
        }
    }
}
