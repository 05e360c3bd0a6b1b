//! What the chart's Jobs do. The image has no shell or kubectl to do it with.
//!
//! Every step can be repeated, so a failure is left to the Job's next try.

use std::{process::ExitCode, time::Duration};

use http::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::connection::Connection;
use crate::{
    api::{AnyObject, FINALIZER, RuleKind},
    cluster::{Api, Error, MERGE_PATCH, METADATA_LIST, Resource, list_all, unless},
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct HelmHook {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Unregister the webhook, stop the operator, take its finalizer off every rule, then delete some rules
    Uninstall(Uninstall),
    /// Patch cluster-scoped rules
    EditRules {
        /// A JSON object with the name of a `rule` and a JSON `patch`
        #[arg(value_parser = |text: &str| serde_json::from_str::<Edit>(text))]
        edits: Vec<Edit>,
    },
}

#[derive(clap::Args)]
struct Uninstall {
    #[arg(long = "delete-webhook-configuration", value_name = "NAME")]
    configurations: Vec<String>,
    /// A Deployment of the operator, in the current namespace
    #[arg(long = "deployment", value_name = "NAME")]
    deployments: Vec<String>,
    #[arg(long = "delete-rule", value_name = "NAME")]
    rules: Vec<String>,
}

#[derive(Clone, Deserialize)]
struct Edit {
    rule: String,
    patch: Value,
}

impl HelmHook {
    pub async fn execute(self) -> Result<ExitCode, String> {
        let config = self.connection.config().await?;
        let namespace = config.default_namespace.clone();
        let api = Api::new(config).map_err(|why| format!("cannot use the kubeconfig: {why}"))?;
        match self.task {
            Task::Uninstall(what) => uninstall(&api, &namespace, &what).await?,
            Task::EditRules { edits } => {
                for Edit { rule, patch } in edits {
                    let url =
                        format!("{}?fieldManager=helm", Resource::of_rules(RuleKind::Cluster).object_url(None, &rule));
                    let edited = api.write(Method::PATCH, &url, "application/json-patch+json", &patch).await;
                    edited.map_err(|why| match why {
                        // Only the server can say which field of the user's values is wrong.
                        Error::Refused(status) => format!("cannot edit the rule {rule}: {}", status.message),
                        why => format!("cannot edit the rule {rule}: {why}"),
                    })?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn uninstall(api: &Api, namespace: &str, what: &Uninstall) -> Result<(), String> {
    let Uninstall { configurations, deployments, rules } = what;
    // First, or a rule with `Fail` would refuse writes once the pods have gone. The operator may not create it again.
    for name in configurations {
        let deleted = delete(api, &Resource::of_webhook_configurations().object_url(None, name), "Background").await;
        deleted.map_err(|why| format!("cannot delete MutatingWebhookConfiguration {name}: {why}"))?;
    }
    for name in deployments {
        stop(api, namespace, name).await.map_err(|why| format!("cannot stop Deployment {namespace}/{name}: {why}"))?;
    }
    for kind in RuleKind::ALL {
        release(api, &Resource::of_rules(kind))
            .await
            .map_err(|why| format!("cannot release the {}: {why}", kind.plural()))?;
    }
    for name in rules {
        let deleted = delete(api, &Resource::of_rules(RuleKind::Cluster).object_url(None, name), "Background").await;
        deleted.map_err(|why| format!("cannot delete the rule {name}: {why}"))?;
    }
    Ok(())
}

/// Returns when its pods have gone: one that still ran would put the finalizers back.
async fn stop(api: &Api, namespace: &str, name: &str) -> Result<(), Error> {
    let url = Resource::known("apps/v1", "Deployment", "deployments", true).object_url(Some(namespace), name);
    delete(api, &url, "Foreground").await?;
    while unless(&[404], api.get::<IgnoredAny>(&url).await)?.is_some() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

async fn release(api: &Api, rules: &Resource) -> Result<(), Error> {
    let url = rules.collection_url(None) + "?";
    loop {
        let listed = list_all(api, &url, METADATA_LIST, |json| serde_json::from_str(json)).await;
        let mut is_done = true;
        for AnyObject { metadata } in unless(&[404], listed)?.unwrap_or_default() {
            let mut finalizers = metadata.finalizers.unwrap_or_default();
            if !finalizers.iter().any(|name| name == FINALIZER) {
                continue;
            }
            finalizers.retain(|name| name != FINALIZER);
            let url = rules.object_url(metadata.namespace.as_deref(), &metadata.name.unwrap_or_default());
            let patch = json!({"metadata": {"finalizers": finalizers, "resourceVersion": metadata.resource_version}});
            let answer = api.write(Method::PATCH, &url, MERGE_PATCH, &patch).await;
            is_done &= unless(&[404, 409], answer)?.is_some();
        }
        if is_done {
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn delete(api: &Api, url: &str, propagation: &str) -> Result<(), Error> {
    let options = json!({"propagationPolicy": propagation});
    unless(&[404], api.write(Method::DELETE, url, "application/json", &options).await).map(drop)
}
