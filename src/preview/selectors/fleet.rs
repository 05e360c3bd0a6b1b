//! How Fleet's `GitRepo`s and Bundles choose their clusters.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    reader::{Found, Reader, Wanted, items, labels_of},
    subject::{Both, SelectorChange, Subject},
};
use crate::{object::Entries, rule::Selector};

const GROUP: &str = "fleet.cattle.io";
const DISPLAY_NAME: &str = "management.cattle.io/cluster-display-name";
const GROUPS: Wanted = Wanted { group: GROUP, kind: "ClusterGroup", fields: &["spec.selector"] };
const MAPPINGS: Wanted =
    Wanted { group: GROUP, kind: "BundleNamespaceMapping", fields: &["bundleSelector", "namespaceSelector"] };

pub(super) async fn changes(reader: &mut Reader<'_>, subjects: &[Subject]) -> Vec<SelectorChange> {
    let clusters: Vec<_> = subjects.iter().filter(|subject| subject.kind.is(GROUP, "Cluster")).collect();
    if clusters.is_empty() {
        return Vec::new();
    }
    let (groups, mappings) = (reader.read(&GROUPS, &clusters).await, reader.read(&MAPPINGS, &clusters).await);
    let namespaces = if mappings.is_empty() { BTreeMap::new() } else { reader.namespaces(subjects).await };
    let groups: Vec<_> = groups.iter().map(|group| (group, group.json.map(Group::new))).collect();
    let memberships = clusters.iter().map(|cluster| {
        let mut of_cluster = Both::<Vec<&Group>>::default();
        for (_, group) in groups.iter().filter(|(found, _)| found.object.namespace == cluster.object.namespace) {
            of_cluster.before.extend(Some(&group.before).filter(|it| it.has(&cluster.labels.before)));
            of_cluster.after.extend(Some(&group.after).filter(|it| it.has(&cluster.labels.after)));
        }
        (&cluster.object, of_cluster)
    });
    let memberships: BTreeMap<_, _> = memberships.collect();

    let mut changes = Vec::new();
    for kind in ["GitRepo", "Bundle"] {
        let wanted = Wanted { group: GROUP, kind, fields: &["spec.targets", "spec.targetRestrictions"] };
        for found in reader.read(&wanted, &clusters).await {
            let targets = found.json.map(|object| Targets::new(&object["spec"], kind == "GitRepo"));
            let mapped = mapped_namespaces(&found, &mappings);
            let is_in_reach = |cluster: &&Subject| {
                let labels = cluster.object.namespace.as_ref().and_then(|name| namespaces.get(name));
                cluster.object.namespace == found.object.namespace
                    || labels.is_some_and(|labels| mapped.iter().any(|it| it.matches(&labels.before)))
            };
            let in_reach = clusters.iter().copied().filter(is_in_reach);
            changes.extend(SelectorChange::of(&found.object, "spec.targets", in_reach, |cluster| {
                let Some(groups) = memberships.get(&cluster.object) else { return Both::default() };
                let state = cluster.labels.zip(groups);
                targets
                    .zip(&state)
                    .map(|(targets, (labels, groups))| targets.select(&cluster.object.name, labels, groups))
            }));
        }
    }
    changes
}

/// The selectors of the other namespaces whose clusters it may choose. A `GitRepo` passes its labels on to its Bundles.
fn mapped_namespaces(found: &Found, mappings: &[Found]) -> Vec<Selector> {
    let labels = labels_of(&found.json.before);
    let own = mappings.iter().filter(|it| it.object.namespace == found.object.namespace).map(|it| &it.json.before);
    let fitting = own.filter(|it| Selector::of_json(&it["bundleSelector"]).is_some_and(|it| it.matches(&labels)));
    fitting.filter_map(|mapping| Selector::of_json(&mapping["namespaceSelector"])).collect()
}

#[derive(Default)]
struct Group {
    name: String,
    labels: Entries,
    selector: Option<Selector>,
}

impl Group {
    fn new(object: &Value) -> Self {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        Self { name, labels: labels_of(object), selector: Selector::of_json(&object["spec"]["selector"]) }
    }

    fn has(&self, cluster: &Entries) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(cluster))
    }
}

struct Target {
    cluster_name: Option<String>,
    cluster_selector: Option<Selector>,
    group_name: Option<String>,
    group_selector: Option<Selector>,
    deploys: bool,
}

impl Target {
    fn new(json: &Value) -> Self {
        let text = |field| json[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        Self {
            cluster_name: text("clusterName"),
            cluster_selector: Selector::of_json(&json["clusterSelector"]),
            group_name: text("clusterGroup"),
            group_selector: Selector::of_json(&json["clusterGroupSelector"]),
            deploys: json["doNotDeploy"] != true,
        }
    }

    /// All that it sets must hold, and it must set something.
    fn matches(&self, name: &str, labels: &Entries, group: &Group) -> bool {
        let is_named = |wanted: &String| wanted == name || labels.get(DISPLAY_NAME).is_some_and(|it| **it == **wanted);
        let criteria = [
            self.cluster_name.as_ref().map(is_named),
            self.cluster_selector.as_ref().map(|selector| selector.matches(labels)),
            self.group_name.as_ref().map(|wanted| *wanted == group.name),
            self.group_selector.as_ref().map(|selector| selector.matches(&group.labels)),
        ];
        criteria.contains(&Some(true)) && !criteria.contains(&Some(false))
    }
}

struct Targets {
    targets: Vec<Target>,
    /// If there are any, one must match too.
    restrictions: Vec<Target>,
}

impl Targets {
    fn new(spec: &Value, is_git_repo: bool) -> Self {
        let read = |field| items(&spec[field]).iter().map(Target::new).collect::<Vec<_>>();
        let mut targets = read("targets");
        if targets.is_empty() && is_git_repo {
            targets.push(Target::new(&json!({"clusterGroup": "default"})));
        }
        Self { targets, restrictions: read("targetRestrictions") }
    }

    /// Fleet tries a cluster once for each of its groups, or once without any. The first target that matches decides.
    fn select(&self, name: &str, labels: &Entries, groups: &[&Group]) -> bool {
        let none = Group::default();
        let first = groups.iter().copied().chain(groups.is_empty().then_some(&none)).find_map(|group| {
            let matches = |target: &&Target| target.matches(name, labels, group);
            let is_allowed = self.restrictions.is_empty() || self.restrictions.iter().any(|it| matches(&it));
            self.targets.iter().find(matches).filter(|_| is_allowed)
        });
        first.is_some_and(|target| target.deploys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_is_chosen_as_fleet_chooses_it() {
        let labels = labels_of(&json!({"metadata": {"labels": {"env": "prod", DISPLAY_NAME: "shop"}}}));
        let group = |name: &str| Group::new(&json!({"metadata": {"name": name, "labels": {"of": name}}}));
        let (default, eu) = (group("default"), group("eu"));
        let by = |key: &str, value: &str| json!({"matchLabels": {key: value}});
        let (prod, test) =
            (json!({"clusterSelector": by("env", "prod")}), json!({"clusterSelector": by("env", "test")}));
        for (spec, expected) in [
            (json!({}), true),
            (json!({"targets": [{"name": "nothing"}]}), false),
            (json!({"targets": [{"clusterSelector": {}}]}), true),
            (json!({"targets": [test, prod]}), true),
            (json!({"targets": [{"clusterName": "shop"}]}), true),
            (json!({"targets": [{"clusterName": "c-1", "clusterSelector": by("env", "test")}]}), false),
            (json!({"targets": [{"clusterGroup": "eu", "clusterGroupSelector": by("of", "eu")}]}), true),
            (json!({"targets": [{"clusterGroup": "eu", "clusterGroupSelector": by("of", "default")}]}), false),
            (json!({"targets": [prod], "targetRestrictions": [test]}), false),
            (json!({"targets": [{"clusterName": "c-1", "doNotDeploy": true}, prod]}), false),
        ] {
            assert_eq!(Targets::new(&spec, true).select("c-1", &labels, &[&default, &eu]), expected, "{spec}");
        }
        assert!(!Targets::new(&json!({}), true).select("c-1", &labels, &[]));
        assert!(!Targets::new(&json!({}), false).select("c-1", &labels, &[&default]));
    }
}
