//! Services, `PodDisruptionBudget`s and `NetworkPolicy`s.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    reader::{Found, Reader, Wanted, items},
    subject::{Both, SelectorChange, Subject},
};
use crate::{object::Entries, rule::Selector};

const SERVICES: Wanted = Wanted { group: "", kind: "Service", fields: &["spec.selector", "spec.type"] };
const BUDGETS: Wanted = Wanted { group: "policy", kind: "PodDisruptionBudget", fields: &["spec.selector"] };
const POLICIES: Wanted = Wanted { group: "networking.k8s.io", kind: "NetworkPolicy", fields: &["spec"] };

/// By namespace.
type Pods<'a> = BTreeMap<Option<&'a str>, Vec<&'a Subject>>;

pub(super) async fn changes(reader: &mut Reader<'_>, subjects: &[Subject]) -> Vec<SelectorChange> {
    let of_kind = |kind| subjects.iter().filter(|subject| subject.kind.is("", kind)).collect::<Vec<_>>();
    let (pods, namespaces) = (of_kind("Pod"), of_kind("Namespace"));
    let mut by_namespace = Pods::new();
    for pod in &pods {
        by_namespace.entry(pod.object.namespace.as_deref()).or_default().push(pod);
    }
    let mut changes = Vec::new();
    if !pods.is_empty() {
        for service in reader.read(&SERVICES, &pods).await {
            changes.extend(among_own_pods(&service, "spec.selector", &by_namespace, of_service));
        }
        for budget in reader.read(&BUDGETS, &pods).await {
            let selector = |spec: &Value| Selector::of_json(&spec["selector"]);
            changes.extend(among_own_pods(&budget, "spec.selector", &by_namespace, selector));
        }
    }
    if pods.is_empty() && namespaces.is_empty() {
        return changes;
    }
    let policies = reader.read(&POLICIES, &pods).await;
    let all_peers =
        policies.iter().flat_map(|policy| peer_lists(&policy.json.before).into_values().flat_map(|list| list.peers));
    let needs_labels = !pods.is_empty() && all_peers.into_iter().any(|peer| peer.namespaces.is_some());
    let labels = if needs_labels { reader.namespaces(subjects).await } else { BTreeMap::new() };
    for policy in &policies {
        let selector = |spec: &Value| Selector::of_json(spec.get("podSelector").unwrap_or(&json!({})));
        changes.extend(among_own_pods(policy, "spec.podSelector", &by_namespace, selector));
        changes.extend(of_peers(policy, &by_namespace, &namespaces, &labels));
    }
    changes
}

/// An empty selector leaves the endpoints to someone else.
fn of_service(spec: &Value) -> Option<Selector> {
    let selector = Selector::of_json(&json!({"matchLabels": spec["selector"]}))?;
    (spec["type"] != "ExternalName" && !selector.selects_all()).then_some(selector)
}

fn among_own_pods(
    found: &Found,
    field: &str,
    pods: &Pods,
    selector_of: impl Fn(&Value) -> Option<Selector>,
) -> Option<SelectorChange> {
    let pods = pods.get(&found.object.namespace.as_deref())?;
    let selectors = found.json.map(|object| selector_of(&object["spec"]));
    SelectorChange::of(&found.object, field, pods.iter().copied(), |pod| {
        selectors.zip(&pod.labels).map(|(selector, labels)| selector.iter().any(|it| it.matches(labels)))
    })
}

struct Peer {
    /// `None` is the policy's own.
    namespaces: Option<Selector>,
    pods: Selector,
}

/// One rule of a policy. Traffic to its ports is allowed if any of its peers matches.
struct PeerList {
    direction: &'static str,
    ports: Vec<Value>,
    peers: Vec<Peer>,
    allows_everyone: bool,
}

impl PeerList {
    fn has_ports_of(&self, other: &Self) -> bool {
        let has_each = !other.ports.is_empty() && other.ports.iter().all(|port| self.ports.contains(port));
        self.direction == other.direction && (self.ports.is_empty() || has_each)
    }
}

/// By field.
fn peer_lists(policy: &Value) -> BTreeMap<String, PeerList> {
    let mut lists = BTreeMap::new();
    for (direction, side) in [("ingress", "from"), ("egress", "to")] {
        for (index, rule) in items(&policy["spec"][direction]).iter().enumerate() {
            let peers = items(&rule[side]).iter().filter(|peer| peer["ipBlock"].is_null()).map(|peer| Peer {
                namespaces: Selector::of_json(&peer["namespaceSelector"]),
                pods: Selector::of_json(&peer["podSelector"]).unwrap_or_default(),
            });
            let (ports, allows_everyone) = (items(&rule["ports"]).to_vec(), items(&rule[side]).is_empty());
            let list = PeerList { direction, ports, peers: peers.collect(), allows_everyone };
            lists.insert(format!("spec.{direction}[{index}].{side}"), list);
        }
    }
    lists
}

fn of_peers(
    policy: &Found,
    pods: &Pods,
    namespaces: &[&Subject],
    labels: &BTreeMap<String, Both<Entries>>,
) -> Vec<SelectorChange> {
    let (own, lists) = (policy.object.namespace.as_deref(), policy.json.map(peer_lists));
    let reaches = |peer: &Peer, name: &str, labels: &Entries| match &peer.namespaces {
        Some(selector) => selector.matches(labels),
        None => own == Some(name),
    };
    let unknown = Both::default();
    let mut changes = Vec::new();
    for (field, before) in &lists.before {
        let Some(after) = lists.after.get(field) else { continue };
        let list = Both { before, after };
        let covering = lists.zip(&list);
        let covering = covering.map(|(all, list)| all.values().filter(|it| it.has_ports_of(list)).collect::<Vec<_>>());
        if covering.before.iter().any(|it| it.allows_everyone) && covering.after.iter().any(|it| it.allows_everyone) {
            continue;
        }
        let own_peers = list.map(|list| list.peers.iter().collect::<Vec<_>>());
        let all_peers = covering.map(|lists| lists.iter().flat_map(|list| &list.peers).collect::<Vec<_>>());
        let crosses_namespaces = before.peers.iter().chain(&after.peers).any(|peer| peer.namespaces.is_some());
        let pods = pods.iter().filter(|(namespace, _)| crosses_namespaces || **namespace == own);
        let subjects = namespaces.iter().chain(pods.flat_map(|(_, pods)| pods)).copied();
        changes.extend(SelectorChange::of(&policy.object, field, subjects, |subject| {
            if let Some(name) = &subject.object.namespace {
                let of_both = subject.labels.zip(labels.get(name).unwrap_or(&unknown));
                let [here, anywhere] = [&own_peers, &all_peers].map(|peers| {
                    peers.zip(&of_both).map(|(peers, (of_pod, of_namespace))| {
                        peers.iter().any(|peer| peer.pods.matches(of_pod) && reaches(peer, name, of_namespace))
                    })
                });
                return here.unless(&anywhere);
            }
            // A Namespace is lost if some of its Pods are.
            let name = &subject.object.name;
            let [here, anywhere] = [&own_peers, &all_peers].map(|peers| {
                peers.zip(&subject.labels).map(|(peers, labels)| {
                    let admitting = peers.iter().filter(|peer| reaches(peer, name, labels));
                    admitting.map(|peer| &peer.pods).collect::<Vec<_>>()
                })
            });
            let has_more = |these: &[&Selector], those: &[&Selector]| {
                these.iter().any(|this| !those.iter().any(|that| that == this || that.selects_all()))
            };
            let loses = has_more(&here.before, &anywhere.after);
            Both { before: loses, after: !loses && has_more(&here.after, &anywhere.before) }
        }));
    }
    changes
}
