//! `failurePolicy: Fail`.
//!
//! A review leaves a proof on the object, in `selfLink`: nothing reads that field, and the API server never stores it.
//! A further webhook, as narrow as the rule's scope, matches only the requests that lack the proof. It refuses them,
//! whether or not a replica answers. So it is not called while all is well, and its path needs to hide nothing.
//!
//! It leaves out whatever it takes to start a replica: its namespace, `kube-system`, a Node, and that Node's network.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    document::{Node, PatchOperation},
    namespaces::Namespaces,
    needs::{Action, Need},
};
use crate::{
    api::{LabelOperator, Operation},
    rule::{Kind, Rule, Term},
    view::RuleRegistry,
};

pub const REFUSAL: &str =
    "metasync could not review this request, and a rule with failurePolicy Fail covers it; try again";
/// The API server goes through all of them for each request, and the configuration must fit into etcd.
pub const MAX_WEBHOOKS: usize = 64;
/// Of the selectors in one condition. The API server takes no expression of more than 100,000.
const MAX_CONDITION_BYTES: usize = 8 << 10;
const SYSTEM_NAMESPACE: &str = "kube-system";

pub fn leave_proof(proof: &str) -> PatchOperation {
    PatchOperation::new("/metadata/selfLink", Node::Leaf(json!(proof)))
}

/// A binding does not say whether its Pod is critical. So it is refused only by a replica that runs.
pub fn covers_bindings(rules: &RuleRegistry, namespace: &str) -> bool {
    let is_strict =
        |rule: &Rule| rule.admission.fails_closed() && rule.admission.covers(Operation::Create) && rule.pairs_by_node();
    let mut sets = rules.views.values().filter(|view| is_strict(view.rule())).flat_map(|view| &view.sets);
    ![SYSTEM_NAMESPACE, &rules.installation.namespace].contains(&namespace)
        && sets.any(|set| set.location.kind.name.is("", "Pod") && set.may_select_in(namespace))
}

/// What one webhook refuses.
pub struct Barrier<'a> {
    pub kind: &'a Kind,
    pub plural: &'a str,
    pub operations: &'a BTreeSet<Operation>,
    namespaces: Namespaces,
    /// CEL, any of which selects the object `o`.
    selectors: Vec<String>,
    pub needs: Vec<&'a Need>,
}

/// In the order of their first needs.
pub fn barriers<'a>(needs: &[&'a Need]) -> Vec<Barrier<'a>> {
    let mut by_namespaces: Vec<Barrier> = Vec::new();
    let mut open = BTreeMap::<_, usize>::new();
    for &need in needs {
        let Need { kind, plural, namespaces, action: Action::Require { operations, name, selector } } = need else {
            continue;
        };
        let selector = selects(name.as_deref(), selector);
        let has_room = |index: &usize| {
            by_namespaces[*index].selectors.iter().map(String::len).sum::<usize>() + selector.len()
                < MAX_CONDITION_BYTES
        };
        let key = (kind, operations, namespaces);
        if let Some(index) = open.get(&key).copied().filter(has_room) {
            by_namespaces[index].selectors.push(selector);
            by_namespaces[index].needs.push(need);
        } else {
            open.insert(key, by_namespaces.len());
            let (namespaces, selectors) = (namespaces.clone(), vec![selector]);
            by_namespaces.push(Barrier { kind, plural, operations, namespaces, selectors, needs: vec![need] });
        }
    }
    let mut barriers: Vec<Barrier> = Vec::new();
    for barrier in by_namespaces {
        let can_absorb = |known: &&mut Barrier| {
            known.kind == barrier.kind
                && known.operations == barrier.operations
                && known.selectors == barrier.selectors
                && known.namespaces.can_join(&barrier.namespaces)
        };
        if let Some(known) = barriers.iter_mut().take(MAX_WEBHOOKS).find(can_absorb) {
            known.namespaces.join(&barrier.namespaces);
            known.needs.extend(barrier.needs);
        } else {
            barriers.push(barrier);
        }
    }
    barriers
}

fn selects(name: Option<&str>, selector: &[Term]) -> String {
    let term = |Term { key, operator, values }: &Term| {
        let label = format!("o.metadata.?labels[?{}]", json!(key));
        match operator {
            // No label has this value.
            LabelOperator::In => format!("{label}.orValue('/') in {}", json!(values)),
            LabelOperator::NotIn => format!("!({label}.orValue('/') in {})", json!(values)),
            LabelOperator::Exists => format!("{label}.hasValue()"),
            LabelOperator::DoesNotExist => format!("!{label}.hasValue()"),
        }
    };
    let named = name.map(|name| format!("o.metadata.?name.orValue('') == {}", json!(name)));
    let terms: Vec<_> = named.into_iter().chain(selector.iter().map(term)).collect();
    if terms.is_empty() { "true".to_owned() } else { terms.join(" && ") }
}

impl Barrier<'_> {
    pub fn namespace_selector(&self, own_namespace: &str) -> Value {
        self.namespaces.clone().except([SYSTEM_NAMESPACE, own_namespace]).to_json()
    }

    /// One expression, so that it ends at the proof.
    pub fn condition(&self, proof: &str) -> String {
        let mut parts = vec![
            format!("object.metadata.?selfLink.orValue('') != {}", json!(proof)),
            format!("[object, oldObject].exists(o, o != null && ({}))", self.selectors.join(" || ")),
        ];
        let exemptions: &[&str] = match (&*self.kind.name.group, &*self.kind.name.kind) {
            ("", "Node") => &[
                "has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups",
                // A cloud controller or an autoscaler labels a new Node in the write that lets pods onto it.
                "oldObject != null && object.?spec.?taints != oldObject.?spec.?taints",
            ],
            ("", "Pod") => &[
                "object.?spec.?hostNetwork.orValue(false)",
                "object.?spec.?priorityClassName.orValue('') in ['system-node-critical', 'system-cluster-critical']",
            ],
            // A review leaves such a Job alone, and so without a proof.
            ("batch", "Job") => &["oldObject == null && (!has(object.metadata.labels) || \
                                   object.metadata.?labels == object.?spec.?template.?metadata.?labels)"],
            _ => &[],
        };
        parts.extend(exemptions.iter().map(|exemption| format!("!({exemption})")));
        parts.join(" && ")
    }
}
