//! From a Secret to its [`Credentials`], and from those to a client.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::Deserialize;

use super::{
    argocd,
    error::Error,
    fault::Fault,
    fence::Fence,
    http::Api,
    kubeconfig::{self, Vetted},
    login::Login,
    plugins::Plugins,
};
use crate::rule::SecretKey;

pub type Dial = Box<dyn Fn(kube::Config) -> Result<Api, Error> + Send + Sync>;

/// The parts of a Secret's JSON that say how to reach a cluster.
#[derive(Deserialize)]
pub(super) struct SecretData {
    pub metadata: Metadata,
    r#type: Option<String>,
    data: Option<BTreeMap<String, ByteString>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub resource_version: String,
    labels: Option<BTreeMap<String, String>>,
}

impl SecretData {
    fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    fn value(&self, key: &str) -> Option<&[u8]> {
        self.data.as_ref()?.get(key).map(|bytes| &*bytes.0)
    }

    /// A selected one may have been deselected by losing its label, and its cluster still has to be cleaned up.
    fn is_argocds(&self, secret: &SecretKey) -> bool {
        let looks_so = self.value(&secret.key).is_none() && self.value("server").is_some();
        self.label(argocd::LABEL) == Some("cluster") || (secret.is_selected && looks_so)
    }

    /// Cluster API labels a cluster's certificates and bootstrap data as it does the kubeconfig. A broken kubeconfig is
    /// told from those by its name or its beginning. Some providers add one for people, which runs a login plugin.
    pub fn is_other_of_cluster_api(&self, secret: &SecretKey) -> bool {
        let is_its = self.r#type.as_deref() == Some("cluster.x-k8s.io/secret")
            || self.label("cluster.x-k8s.io/cluster-name").is_some();
        let text = self.value(&secret.key).map(String::from_utf8_lossy);
        let is_other = match secret.name.strip_suffix("-kubeconfig") {
            Some(cluster) => {
                cluster.ends_with("-user") && text.is_some_and(|text| text.contains("exec") && text.contains("command"))
            }
            None => !text.is_some_and(|text| kubeconfig::is_meant_as_one(&text)),
        };
        is_its && is_other && !self.is_argocds(secret)
    }
}

/// Equal credentials need no new client, whatever else has changed in their Secret.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Credentials {
    /// The operator's own, in its own cluster.
    Operator,
    Remote(Box<Vetted>),
}

impl Credentials {
    /// An error is for [`Fault::BadKubeConfig`].
    pub fn read(secret: &SecretData, key: &SecretKey, plugins: &Plugins) -> Result<Self, String> {
        let data = |key: &str| secret.value(key).ok_or_else(|| format!("the Secret has no key {key:?}"));
        let vetted = if secret.is_argocds(key) {
            argocd::vet(data("server")?, data("config").unwrap_or_default(), plugins)?
        } else {
            Some(kubeconfig::vet(data(&key.key)?, plugins)?)
        };
        Ok(vetted.map_or(Self::Operator, |vetted| Self::Remote(Box::new(vetted))))
    }
}

/// What it takes to read and use the credentials of any Secret.
pub(super) struct Connector {
    /// The operator's own identity in its own cluster.
    pub api: Api,
    pub fence: Fence,
    pub plugins: Plugins,
    pub dial: Dial,
}

impl Connector {
    /// Starts the login plugin, if there is one. That is kept running for as long as the link's client is in use.
    pub fn link(&self, credentials: &Credentials) -> Result<Api, Fault> {
        let Credentials::Remote(vetted) = credentials else { return Ok(self.api.clone()) };
        let unusable = |error| match error {
            Error::OldCertificate => error.to_string(),
            _ => "its server, certificate, key or token cannot be used".to_owned(),
        };
        let config = vetted.config().map_err(Fault::BadKubeConfig)?;
        let api = (self.dial)(config).map_err(|error| Fault::BadKubeConfig(unusable(error)))?;
        Ok(api.behind(self.fence.clone()).with_login(vetted.plugin.clone().map(Login::start)))
    }
}
