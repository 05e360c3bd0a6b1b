//! Keys whose values the API server checks. At admission, a bad one would have someone else's request refused.

use crate::{object::GroupKind, rule::Pattern};

const POD_SECURITY: &str = "pod-security.kubernetes.io/";
/// By kind. What the server takes here depends on the rest of the object, so these are left to an ordinary write.
const UNPREDICTABLE: [(&str, &str); 13] = [
    ("Pod", "container.apparmor.security.beta.kubernetes.io/*"),
    ("Pod", "*seccomp.security.alpha.kubernetes.io/*"),
    ("Pod", "kubernetes.io/config.mirror"),
    ("Pod", "scheduler.alpha.kubernetes.io/tolerations"),
    ("Node", "scheduler.alpha.kubernetes.io/*"),
    ("Service", "service.beta.kubernetes.io/load-balancer-source-ranges"),
    ("Service", "service.kubernetes.io/topology-*"),
    ("Ingress", "kubernetes.io/ingress.class"),
    ("PersistentVolumeClaim", "volume.beta.kubernetes.io/*"),
    ("Namespace", "kubernetes.io/metadata.name"),
    ("Job", "batch.kubernetes.io/*"),
    ("Job", "job-name"),
    ("Job", "controller-uid"),
];

/// Whether the server might refuse an object of this kind for this entry.
pub(super) fn may_be_refused(kind: &GroupKind, key: &str, value: &str) -> bool {
    let is_number = |text: &str| text.parse::<i32>().is_ok_and(|number| number.to_string() == text);
    match key.strip_prefix(POD_SECURITY).filter(|_| kind.is("", "Namespace")) {
        Some("enforce" | "audit" | "warn") => !matches!(value, "privileged" | "baseline" | "restricted"),
        Some("enforce-version" | "audit-version" | "warn-version") => {
            value != "latest"
                && !value.strip_prefix("v1.").is_some_and(|minor| is_number(minor) && !minor.starts_with('-'))
        }
        Some(_) => true,
        None if key == "controller.kubernetes.io/pod-deletion-cost" => !is_number(value),
        None => UNPREDICTABLE.iter().any(|(of, keys)| *kind.kind == **of && Pattern::new(*keys).matches(key)),
    }
}

/// `NodeRestriction` takes a label that a webhook adds for the kubelet's own, and lets a kubelet set few of these.
pub(super) fn is_restricted_for_kubelets(label: &str) -> bool {
    let domain = label.split_once('/').map_or("", |(domain, _)| domain);
    ["kubernetes.io", "k8s.io"]
        .iter()
        .any(|reserved| domain.strip_suffix(reserved).is_some_and(|below| below.is_empty() || below.ends_with('.')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_server_is_sure_to_take_passes() {
        for (kind, key, value, expected) in [
            ("Pod", "team", "anything", false),
            ("Pod", "controller.kubernetes.io/pod-deletion-cost", "-5", false),
            ("Pod", "controller.kubernetes.io/pod-deletion-cost", "+5", true),
            ("Pod", "controller.kubernetes.io/pod-deletion-cost", "high", true),
            ("Pod", "container.apparmor.security.beta.kubernetes.io/main", "runtime/default", true),
            ("Namespace", "pod-security.kubernetes.io/enforce", "baseline", false),
            ("Namespace", "pod-security.kubernetes.io/enforce", "strict", true),
            ("Namespace", "pod-security.kubernetes.io/warn-version", "v1.34", false),
            ("Namespace", "pod-security.kubernetes.io/warn-version", "1.34", true),
            ("Namespace", "pod-security.kubernetes.io/other", "baseline", true),
            ("ConfigMap", "pod-security.kubernetes.io/enforce", "strict", false),
        ] {
            assert_eq!(may_be_refused(&GroupKind::new("v1", kind), key, value), expected, "{key}={value}");
        }
    }
}
