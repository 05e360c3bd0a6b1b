//! The account, roles and bindings of a tenant, or of the operator in another cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::needs::{Holder, Level, Rights};

const REMOTE_ACCOUNT: &str = "metasync-remote";
const RBAC: &str = "rbac.authorization.k8s.io";

pub fn of(holder: &Holder, rights: &Rights, remote_namespace: &str) -> Vec<Value> {
    let (namespace, name) = match holder {
        Holder::Tenant(tenant) => (&*tenant.namespace, &*tenant.account),
        Holder::Operator | Holder::Remote => (remote_namespace, REMOTE_ACCOUNT),
    };
    let account = json!({"name": name, "namespace": namespace});
    let mut objects = vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})];
    if *holder == Holder::Remote {
        // Kubernetes fills it with a token that lasts until it is deleted.
        let annotations = json!({"kubernetes.io/service-account.name": name});
        let metadata = json!({"name": name, "namespace": namespace, "annotations": annotations});
        let r#type = "kubernetes.io/service-account-token";
        objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": r#type}));
    }

    let mut roles = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
    for (right, level) in rights.iter() {
        let verbs: &[&str] = if level == Level::Read { &["list", "watch"] } else { &["get", "list", "watch", "patch"] };
        // A tenant's rule cannot use a kind without namespaces, so it is never given a ClusterRole.
        if right.namespace.is_some() || *holder == Holder::Remote {
            roles.entry(&right.namespace).or_default().entry((&right.group, verbs)).or_default().insert(&right.plural);
        }
    }
    for (within, rules) in roles {
        let (kind, metadata) = match within {
            Some(within) => ("Role", json!({"name": name, "namespace": within})),
            None => ("ClusterRole", json!({"name": name})),
        };
        let rules = rules
            .iter()
            .map(|((group, verbs), resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs}));
        let version = format!("{RBAC}/v1");
        objects.push(
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules.collect::<Vec<_>>()}),
        );
        objects.push(json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }));
    }
    objects
}
