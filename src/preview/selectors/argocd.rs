//! The cluster generators of Argo CD's `ApplicationSet`s.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    reader::{Reader, Wanted, items},
    subject::{Both, SelectorChange, Subject},
};
use crate::{object::Entries, rule::Selector};

const SETS: Wanted = Wanted { group: "argoproj.io", kind: "ApplicationSet", fields: &["spec.generators"] };
const CONFIG_MAPS: Wanted = Wanted { group: "", kind: "ConfigMap", fields: &[] };

fn is_cluster(labels: &Entries) -> bool {
    labels.get("argocd.argoproj.io/secret-type").is_some_and(|value| **value == *"cluster")
}

pub(super) async fn changes(reader: &mut Reader<'_>, subjects: &[Subject]) -> Vec<SelectorChange> {
    let secrets = subjects.iter().filter(|subject| subject.kind.is("", "Secret"));
    let secrets: Vec<_> = secrets.filter(|it| is_cluster(&it.labels.before) || is_cluster(&it.labels.after)).collect();
    if secrets.is_empty() {
        return Vec::new();
    }
    // An ApplicationSet outside Argo CD's namespace takes the clusters of that namespace.
    let installations = reader.namespaces_with(&CONFIG_MAPS, "argocd-cm").await;
    let has_argocd = |namespace: &Option<String>| namespace.as_ref().is_some_and(|it| installations.contains(it));
    let mut changes = Vec::new();
    for set in reader.read(&SETS, &secrets).await {
        let generators = set.json.map(|object| {
            let mut found = BTreeMap::new();
            find_generators(&object["spec"], "spec", &[], &mut found);
            found
        });
        let is_in_reach = |secret: &&Subject| {
            let (its, own) = (&secret.object.namespace, &set.object.namespace);
            its == own || (has_argocd(its) && !has_argocd(own))
        };
        for (field, before) in &generators.before {
            let Some(after) = generators.after.get(field) else { continue };
            if before.selectors.is_none() || after.selectors.is_none() {
                reader.notes.insert(format!("{field} of {} is not checked: it is a template, or invalid", set.object));
                continue;
            }
            let this = Both { before, after };
            changes.extend(SelectorChange::of(&set.object, field, secrets.iter().copied().filter(is_in_reach), |it| {
                let here = this.zip(&it.labels).map(|(generator, labels)| generator.selects(labels));
                let anywhere = generators.zip(&this).zip(&it.labels).map(|((all, this), labels)| {
                    all.values().any(|other| other.result == this.result && other.selects(labels))
                });
                here.unless(&anywhere)
            }));
        }
    }
    changes
}

struct Generator {
    /// Those that a cluster must match: its own, and those that filter its results or the results of a matrix or merge
    /// around it. `None` if one cannot be read.
    selectors: Option<Vec<Selector>>,
    /// Two generators make the same Application of a cluster if this is equal.
    result: Value,
}

impl Generator {
    fn selects(&self, labels: &Entries) -> bool {
        is_cluster(labels) && self.selectors.as_ref().is_some_and(|all| all.iter().all(|it| it.matches(labels)))
    }
}

/// By field.
fn find_generators(parent: &Value, path: &str, outer: &[Selector], found: &mut BTreeMap<String, Generator>) {
    // The others of a merge only override the values of the first.
    let deciding = if path.ends_with("merge") { 1 } else { usize::MAX };
    for (index, generator) in items(&parent["generators"]).iter().enumerate().take(deciding) {
        let is_nested = path != "spec";
        let path = format!("{path}.generators[{index}]");
        let mut filters = outer.to_vec();
        filters.extend(Selector::of_json(&generator["selector"]).map(|selector| selector.below("metadata.labels.")));
        for nested in ["matrix", "merge"] {
            find_generators(&generator[nested], &format!("{path}.{nested}"), &filters, found);
        }
        if let Some(mut clusters) = generator["clusters"].as_object().cloned() {
            let own = Selector::of_json(&clusters.remove("selector").unwrap_or(json!({})));
            let result = if is_nested { json!(path) } else { clusters.into() };
            found.insert(
                format!("{path}.clusters"),
                Generator { selectors: own.map(|own| [filters, vec![own]].concat()), result },
            );
        }
    }
}
