//! The kinds that Kubernetes itself serves, for the commands that have no cluster to ask.

use crate::object::GroupKind;

/// Each group, its kinds that have namespaces, and those that have none.
const GROUPS: [(&str, &str, &str); 21] = [
    (
        "",
        "Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "ComponentStatus Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration ValidatingAdmissionPolicy \
         ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "", "APIService"),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("authentication.k8s.io", "", "SelfSubjectReview TokenReview"),
    (
        "authorization.k8s.io",
        "LocalSubjectAccessReview",
        "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    ),
    ("autoscaling", "HorizontalPodAutoscaler", ""),
    ("batch", "CronJob Job", ""),
    ("certificates.k8s.io", "PodCertificateRequest", "CertificateSigningRequest ClusterTrustBundle"),
    ("coordination.k8s.io", "Lease LeaseCandidate", ""),
    ("discovery.k8s.io", "EndpointSlice", ""),
    ("events.k8s.io", "Event", ""),
    ("flowcontrol.apiserver.k8s.io", "", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io", "Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io", "", "RuntimeClass"),
    ("policy", "PodDisruptionBudget", ""),
    ("rbac.authorization.k8s.io", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io", "ResourceClaim ResourceClaimTemplate", "DeviceClass DeviceTaintRule ResourceSlice"),
    ("scheduling.k8s.io", "", "PriorityClass"),
    ("storage.k8s.io", "CSIStorageCapacity", "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
];

/// Empty for a group that is not built in.
pub fn kinds_of(group: &str) -> impl Iterator<Item = &'static str> {
    let groups = GROUPS.into_iter().filter(move |(name, ..)| *name == group);
    groups.flat_map(|(_, namespaced, others)| namespaced.split_whitespace().chain(others.split_whitespace()))
}

pub fn group_of(kind: &str) -> Option<&'static str> {
    GROUPS.into_iter().map(|(group, ..)| group).find(|group| kinds_of(group).any(|known| known == kind))
}

/// `None` for a kind that is not built in.
pub fn is_namespaced(kind: &GroupKind) -> Option<bool> {
    let (_, namespaced, others) = GROUPS.into_iter().find(|(group, ..)| **group == *kind.group)?;
    let has = |kinds: &str| kinds.split_whitespace().any(|known| *known == *kind.kind);
    (has(namespaced) || has(others)).then(|| has(namespaced))
}

/// Right for every built-in kind.
pub fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind == "endpoints" => kind,
        None if kind.ends_with('s') => kind + "es",
        None => kind + "s",
    }
}
