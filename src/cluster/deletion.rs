//! Whether a deleted rule cleans up after itself.

use std::sync::Arc;

use super::{Access, Cluster, Clusters, Error, Fault, Resource, discover};
use crate::{
    api::{self, AnyObject, RuleKind},
    object::GroupKind,
    rule::{Rule, SecretKey},
};

/// Asked again and again while a deletion lasts.
pub struct DeletionCheck {
    /// That of a `SyncRule`.
    namespace: Option<String>,
    named_secrets: Vec<SecretKey>,
}

impl DeletionCheck {
    pub fn new(rule: &Rule, namespace: Option<&str>) -> Self {
        let secrets = rule.targets.iter().chain(&rule.source).filter_map(|scope| scope.location.cluster.clone());
        Self { namespace: namespace.map(str::to_owned), named_secrets: secrets.filter(|it| !it.is_selected).collect() }
    }

    /// While these are kept, their Secrets are not read anew for each check.
    pub fn open(&self, clusters: &Clusters) -> Vec<Arc<Cluster>> {
        self.named_secrets.iter().map(|secret| clusters.get(&Access::Remote(secret.clone()))).collect()
    }

    /// In each of these cases something bigger is being taken down, and nobody asked for keys to be removed.
    pub async fn skips_cleanup(&self, clusters: &Clusters) -> Result<bool, Error> {
        for cluster in self.open(clusters) {
            if matches!(cluster.api().await, Err(Fault::SecretGone)) {
                return Ok(true);
            }
        }
        let kind = if self.namespace.is_some() { RuleKind::Tenant } else { RuleKind::Cluster };
        let crd = discover(&clusters.api, &GroupKind::new(api::API_VERSION, kind.name()), Some(api::VERSION)).await?;
        if crd.is_none_or(|crd| crd.is_terminating) {
            return Ok(true);
        }
        let Some(namespace) = &self.namespace else { return Ok(false) };
        let url = Resource::known("v1", "Namespace", "namespaces", false).object_url(None, namespace);
        match clusters.api.get::<AnyObject>(&url).await {
            Ok(namespace) => Ok(namespace.metadata.deletion_timestamp.is_some()),
            Err(error) if error.code() == Some(403) => Ok(false),
            Err(error) if error.code() == Some(404) => Ok(true),
            Err(error) => Err(error),
        }
    }
}
