//! Keys that belong to tools. Copying them causes pruning, hot loops and privilege changes.

use std::sync::Arc;

use crate::api::{is_off_limits, is_under};

const DOMAINS: [&str; 17] = [
    "kubernetes.io",
    "k8s.io",
    "x-k8s.io",
    "cattle.io",
    "helm.sh",
    "argoproj.io",
    "fluxcd.io",
    "k14s.io",
    "tanka.dev",
    "crossplane.io",
    "istio.io",
    "open-cluster-management.io",
    "gke.io",
    "k8s.aws",
    "karpenter.sh",
    "kubernetes.azure.com",
    "serviceoperator.azure.com",
];
const KEYS: [&str; 5] =
    ["pod-template-hash", "pod-template-generation", "controller-revision-hash", "controller-uid", "job-name"];
/// An object's identity and runtime state: a domain, and a pattern for the name.
const IDENTITY: [(&str, &str); 6] = [
    ("eks.amazonaws.com", "role-arn"),
    ("azure.workload.identity", "*"),
    ("openshift.io", "sa.scc.*"),
    ("cloud.google.com", "neg-status"),
    ("cni.projectcalico.org", "*"),
    ("k8s.ovn.org", "*"),
];
const ORDINARY: [&str; 3] = ["app.kubernetes.io/part-of", "app.kubernetes.io/version", "app.kubernetes.io/component"];

#[derive(Clone, Debug, Default)]
pub struct SystemKeys {
    extra_domains: Arc<[String]>,
}

impl SystemKeys {
    pub fn new(extra_domains: &[String]) -> Self {
        Self { extra_domains: extra_domains.into() }
    }

    pub fn contains(&self, key: &str) -> bool {
        KEYS.contains(&key)
            || is_off_limits(key)
            || is_identity(key)
            || is_under(key, &self.extra_domains)
            || (!ORDINARY.contains(&key) && is_under(key, &DOMAINS))
    }
}

fn is_identity(key: &str) -> bool {
    let Some((prefix, name)) = key.split_once('/') else { return false };
    IDENTITY.iter().any(|(domain, pattern)| {
        prefix.eq_ignore_ascii_case(domain)
            && pattern.strip_suffix('*').map_or(name == *pattern, |start| name.starts_with(start))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identity_keys_do_not_take_in_their_neighbours() {
        for (key, is_system) in [
            ("eks.amazonaws.com/role-arn", true),
            ("EKS.amazonaws.com/role-arn", true),
            ("eks.amazonaws.com/nodegroup", false),
            ("azure.workload.identity/client-id", true),
            ("openshift.io/sa.scc.uid-range", true),
            ("openshift.io/display-name", false),
            ("cloud.google.com/neg-status", true),
            ("cloud.google.com/neg", false),
            ("cni.projectcalico.org/podIP", true),
            ("projectcalico.org/name", false),
            ("k8s.ovn.org/pod-networks", true),
        ] {
            assert_eq!(SystemKeys::default().contains(key), is_system, "{key}");
        }
    }

    #[test]
    fn system_keys_are_found_by_domain_and_by_name() {
        let system = SystemKeys::new(&["corp.example".to_owned()]);
        for key in ["kubernetes.io/x", "a.b.k8s.io/x", "app.kubernetes.io/name", "job-name", "it.corp.example/x"] {
            assert!(system.contains(key) && !is_off_limits(key), "{key}");
        }
        for key in ["provider.cattle.io", "app.kubernetes.io/part-of", "notk8s.io/x", "k8s.io.evil/x", "ék8s.io/x"] {
            assert!(!system.contains(key), "{key}");
        }
        for key in ["metasync.dev/shard", "applied.metasync.dev/r", "kapp.k14s.io/original"] {
            assert!(system.contains(key) && is_off_limits(key), "{key}");
        }
    }
}
