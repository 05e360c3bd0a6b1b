//! Why a kind cannot be read or written, and what to tell the user.

use std::sync::LazyLock;

use regex::Regex;

use super::{Access, Api, Error, Resource, redact::redact};
use crate::{
    api::Reason,
    rule::{Kind, Tenant},
};

const OWN_RIGHTS: &str = "this command reads with your own credentials, so you need that right";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Unreachable(String),
    Unauthorized,
    Forbidden {
        verb: &'static str,
        group: String,
        plural: String,
        namespace: Option<String>,
        /// The reason that an authorizer gave, if any did.
        why: Option<String>,
    },
    CannotImpersonate,
    KindNotFound,
    NotWatchable,
    /// A namespace was given for a kind that has none.
    ClusterScoped,
    SecretForbidden,
    SecretGone,
    BadKubeConfig(String),
    /// A selected Secret is one of Cluster API's that has something else, such as a certificate.
    NotACluster,
}

/// What a rule needs a kind for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Source,
    Target,
    /// Either, read by a person for `plan` or `explain`.
    Preview,
}

/// A reason for `Ready=False`, with a message that stays the same for as long as its cause does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadyCondition {
    pub reason: Reason,
    pub message: String,
}

impl Fault {
    /// `attempt` is what was being done, if not discovery: the verb, the resource and the namespace.
    pub fn of(error: &Error, attempt: Option<(&'static str, &Resource, Option<&str>)>) -> Self {
        if let Error::Plugin(_) = error {
            return Self::BadKubeConfig(error.to_string());
        }
        let Error::Refused(status) = error else { return Self::Unreachable(error.to_string()) };
        match (status.code, attempt) {
            (401, _) => Self::Unauthorized,
            (403, _) if status.message.contains("cannot impersonate") => Self::CannotImpersonate,
            (403, Some((verb, resource, namespace))) => Self::Forbidden {
                verb,
                group: resource.kind.name.group.to_string(),
                plural: resource.plural.clone(),
                namespace: namespace.map(str::to_owned),
                why: authorizer_reason(&status.message),
            },
            (404, _) => Self::KindNotFound,
            (405, _) => Self::NotWatchable,
            _ => Self::Unreachable(error.to_string()),
        }
    }

    pub fn reason(&self, access: &Access) -> Reason {
        match self {
            Self::Unauthorized if matches!(access, Access::Remote(_)) => Reason::InvalidKubeConfig,
            Self::Unreachable(_) | Self::Unauthorized => Reason::ClusterUnreachable,
            Self::Forbidden { .. } | Self::CannotImpersonate | Self::SecretForbidden => Reason::Forbidden,
            Self::KindNotFound => Reason::KindNotFound,
            Self::NotWatchable | Self::ClusterScoped => Reason::InvalidSpec,
            Self::SecretGone | Self::BadKubeConfig(_) | Self::NotACluster => Reason::InvalidKubeConfig,
        }
    }

    pub fn describe(&self, access: &Access, kind: &Kind, purpose: Purpose) -> ReadyCondition {
        let (cluster, secret, secret_namespace) = match access {
            Access::Remote(secret) => {
                (format!("the cluster of Secret {secret}"), secret.to_string(), &*secret.namespace)
            }
            Access::Operator | Access::Tenant(_) => ("this cluster".to_owned(), String::new(), ""),
        };
        let account = if let Access::Tenant(tenant) = access { &*tenant.account } else { "" };
        let message = match self {
            Self::Unreachable(why) => {
                format!("cannot read {kind} in {cluster}: {why}; check the API server and the way to it")
            }
            Self::Unauthorized => format!("{cluster} rejects the credentials; renew them"),
            Self::Forbidden { verb, group, plural, namespace, why } => {
                let resource = if group.is_empty() { plural.clone() } else { format!("{plural}.{group}") };
                let scope =
                    namespace.as_ref().map_or("at the cluster scope".to_owned(), |name| format!("in namespace {name}"));
                let (refusal, grant) =
                    (format!("cannot {verb} {resource} {scope}"), grant(access, group, plural, purpose));
                match why {
                    None => format!("{refusal}; {grant}"),
                    // No Role outweighs a denial, as of GKE Autopilot in the namespaces that it manages.
                    Some(why) if why.contains("denied") => format!("{refusal}: {why}"),
                    Some(why) => format!("{refusal}: {why}; if a Role is lacking, {grant}"),
                }
            }
            Self::CannotImpersonate => format!(
                "cannot impersonate serviceaccounts named {account}; add the name to the chart value tenants.serviceAccountNames"
            ),
            Self::KindNotFound => {
                format!("{kind} is not served by {cluster}; install its CRD, or correct apiVersion and kind")
            }
            Self::NotWatchable => format!("{kind} cannot be listed and watched, so a rule cannot use it"),
            Self::ClusterScoped if matches!(access, Access::Tenant(_)) => {
                format!("{kind} is cluster-scoped, and a SyncRule works only on objects of its own namespace")
            }
            Self::ClusterScoped => format!("{kind} is cluster-scoped; leave out namespace and namespaceSelector"),
            Self::SecretForbidden if purpose == Purpose::Preview => {
                format!("cannot list secrets in namespace {secret_namespace}, to read {secret}; {OWN_RIGHTS}")
            }
            Self::SecretForbidden => format!(
                "cannot list and watch secrets in namespace {secret_namespace}, to read {secret}; add the namespace to the \
                 chart value rbac.kubeConfigNamespaces"
            ),
            Self::SecretGone => format!("Secret {secret} does not exist; create it, or correct kubeConfig.secretRef"),
            Self::NotACluster => format!("Secret {secret} holds no kubeconfig"),
            Self::BadKubeConfig(why) => format!("the kubeconfig in Secret {secret} is refused: {why}"),
        };
        ReadyCondition { reason: self.reason(access), message }
    }
}

/// For a person whose command cannot read from their cluster.
pub fn unreadable(api: &Api, error: &Error) -> String {
    match error.code() {
        Some(401) => format!("the cluster at {} rejects your credentials; log in again", api.server),
        _ => format!("cannot reach the cluster at {}: {error}", api.server),
    }
}

/// Authorizers never see a request's body, so what they say cannot quote a value.
fn authorizer_reason(message: &str) -> Option<String> {
    static PREAMBLE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(concat!(
            r#"^[^ ]+ ("[^"]*" )?is forbidden: User "[^"]*" cannot [a-z]+ resource "[^"]*" in API group "[^"]*" "#,
            r#"(in the namespace "[^"]*"|at the cluster scope): "#,
        ))
    });
    let reason = &message[PREAMBLE.as_ref().ok()?.find(message)?.end()..];
    Some(redact(reason, std::iter::empty()))
}

fn grant(access: &Access, group: &str, plural: &str, purpose: Purpose) -> String {
    let (verbs, value) = match purpose {
        Purpose::Preview => return OWN_RIGHTS.to_owned(),
        Purpose::Source => ("list and watch", "extraSources"),
        Purpose::Target => ("get, list, watch and patch", "extraTargets"),
    };
    match access {
        Access::Operator => {
            format!("add to the chart value rbac.{value}: [{{apiGroups: [{group:?}], resources: [{plural:?}]}}]")
        }
        Access::Tenant(Tenant { namespace, account }) => {
            format!("bind ServiceAccount {namespace}/{account} to a Role that allows {verbs}")
        }
        Access::Remote(secret) => format!("in the cluster of Secret {secret}, allow its user to {verbs} them"),
    }
}
