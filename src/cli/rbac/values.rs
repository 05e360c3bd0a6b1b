//! The operator's rights as chart values: only what the chart's defaults lack.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::needs::{Level, Right, Rights};
use crate::{
    api::DEFAULT_SERVICE_ACCOUNT,
    rule::{Installation, Rule},
};

/// What the chart grants with its default values.
fn by_default(right: &Right) -> Option<Level> {
    match (&*right.group, &*right.plural) {
        ("", "configmaps" | "persistentvolumeclaims" | "pods" | "services")
        | ("apps", "daemonsets" | "deployments" | "replicasets" | "statefulsets")
        | ("batch", "cronjobs" | "jobs")
        | ("networking.k8s.io", "ingresses") => Some(Level::WriteKeys),
        ("", "namespaces" | "nodes") => Some(Level::Read),
        _ => None,
    }
}

fn secrets_in(namespace: &str) -> Right {
    Right { namespace: Some(namespace.to_owned()), group: String::new(), plural: "secrets".to_owned() }
}

pub fn of(rules: &[Rule], needed: &Rights, installation: &Installation) -> Value {
    let mut rights = Rights::default();
    for (right, level) in needed.all().filter(|(right, level)| by_default(right) < Some(*level)) {
        // Other kinds are granted everywhere, so that the chart can be installed before their namespaces exist.
        let namespace = right.namespace.clone().filter(|_| right.group.is_empty() && right.plural == "secrets");
        if level != Level::Read || *right != secrets_in(&installation.namespace) {
            rights.add(Right { namespace, ..right.clone() }, level);
        }
    }
    let mut entries = BTreeMap::<_, BTreeSet<_>>::new();
    for (right, level) in rights.iter() {
        let list = if level == Level::Read { "extraSources" } else { "extraTargets" };
        entries.entry((list, &right.group, &right.namespace)).or_default().insert(&right.plural);
    }
    let mut rbac = BTreeMap::<_, Vec<_>>::new();
    for ((list, group, namespace), resources) in entries {
        let mut entry = json!({"apiGroups": [group], "resources": resources});
        if let Some(namespace) = namespace {
            entry["namespaces"] = json!([namespace]);
        }
        rbac.entry(list).or_default().push(entry);
    }
    let scopes = rules.iter().flat_map(|rule| rule.targets.iter().chain(&rule.source));
    let of_kubeconfigs: BTreeSet<_> = scopes.filter_map(|it| Some(&it.location.cluster.as_ref()?.namespace)).collect();
    for namespace in of_kubeconfigs {
        if *namespace != installation.namespace && rights.level(&secrets_in(namespace)).is_none() {
            rbac.entry("kubeConfigNamespaces").or_default().push(json!(namespace));
        }
    }

    let mut values = json!({});
    if !rbac.is_empty() {
        values["rbac"] = json!(rbac);
    }
    let accounts: BTreeSet<_> = rules.iter().filter_map(|rule| Some(&*rule.tenant.as_ref()?.account)).collect();
    if accounts.iter().any(|account| *account != DEFAULT_SERVICE_ACCOUNT) {
        values["tenants"] = json!({"serviceAccountNames": accounts});
    }
    values
}
