//! Which requests each rule needs the webhook to see.

use std::collections::BTreeSet;

use super::namespaces::Namespaces;
use crate::{
    api::Operation,
    cache::State,
    cluster::{Fault, Purpose},
    object::{Projection, Str},
    rule::{Kind, Rule, Scope, Term},
    view::{RuleView, TargetSet},
};

/// Kubernetes calls no webhook for these kinds, so that none can lock itself in.
const UNSEEN_GROUP: &str = "admissionregistration.k8s.io";

/// Requests for one kind. Rules that need the same share one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub kind: Kind,
    pub plural: String,
    pub namespaces: Namespaces,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Review(Requests, Level),
    /// Refuse these operations on the objects of this name and selector, unless they were reviewed.
    Require {
        operations: BTreeSet<Operation>,
        name: Option<String>,
        selector: Vec<Term>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requests {
    Updates,
    Creates,
    Bindings,
}

/// Each does all that the later ones do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// For a rule with `Fail`.
    Proven,
    Asked,
    /// Only updates that remove or alter a key.
    Default,
}

pub struct RuleNeeds {
    pub id: Str,
    pub generation: Option<i64>,
    pub needs: Vec<Need>,
    /// Why some of its targets in this cluster cannot be covered.
    pub gap: Option<String>,
}

impl Need {
    pub fn fails_closed(&self) -> bool {
        matches!(self.action, Action::Require { .. } | Action::Review(_, Level::Proven))
    }
}

/// The oldest rule comes first. `None` while it is unknown how some kind is served: leaving it out would unguard it.
pub fn of_rules<'a>(views: impl Iterator<Item = &'a RuleView>) -> Option<Vec<RuleNeeds>> {
    let mut views: Vec<_> = views.collect();
    views.sort_by_key(|view| (&view.live.object.metadata.creation_timestamp, &view.rule().id.text));
    views.into_iter().map(of_rule).collect()
}

fn of_rule(view: &RuleView) -> Option<RuleNeeds> {
    let (mut needs, mut gap) = (Vec::new(), None);
    for set in &view.sets {
        let (store, kind) = (&set.targets, &set.location.kind);
        // A review shows the whole object, so it is only for what the operator could list anyway.
        let resource = store.resource().filter(|_| store.has_loaded(&Projection::default()));
        let why_not = match (store.state(), resource) {
            _ if kind.name.group == UNSEEN_GROUP => format!("Kubernetes calls no webhook for {kind}"),
            (_, Some(resource)) => {
                needs.extend(of_set(view.rule(), set, &resource.kind, &resource.plural));
                continue;
            }
            (State::Failed(fault @ (Fault::KindNotFound | Fault::Forbidden { .. })), None) => {
                fault.describe(&store.key.access, kind, Purpose::Target).message
            }
            (State::Failed(_), None) => format!("{kind} cannot be listed"),
            (State::Loading | State::Live, None) => return None,
        };
        if !set.is_retired() {
            gap.get_or_insert(why_not);
        }
    }
    Some(RuleNeeds { id: view.rule().id.text.clone(), generation: view.live.object.metadata.generation, needs, gap })
}

fn of_set(rule: &Rule, set: &TargetSet, kind: &Kind, plural: &str) -> Vec<Need> {
    let admission = &rule.admission;
    let need = |scope: Option<&Scope>, action| {
        let selector = scope.and_then(|scope| scope.namespace_selector.as_ref()).map_or(&[][..], |it| it.terms());
        let namespaces = Namespaces::new(set.location.namespace.as_deref(), selector);
        Need { kind: kind.clone(), plural: plural.to_owned(), namespaces, action }
    };
    let level = if admission.is_asked() { Level::Asked } else { Level::Default };
    if set.is_retired() {
        let updates = need(None, Action::Review(Requests::Updates, level));
        return admission.covers(Operation::Update).then_some(updates).into_iter().collect();
    }
    let operations: BTreeSet<_> =
        [Operation::Create, Operation::Update].into_iter().filter(|it| admission.covers(*it)).collect();
    let mut needs = Vec::new();
    for scope in &set.scopes {
        for (operation, requests) in [(Operation::Create, Requests::Creates), (Operation::Update, Requests::Updates)] {
            if operations.contains(&operation) {
                let level = if admission.fails_closed() { Level::Proven } else { level };
                needs.push(need(Some(scope), Action::Review(requests, level)));
            }
        }
        if operations.contains(&Operation::Create) && kind.name.is("", "Pod") && rule.pairs_by_node() {
            needs.push(need(Some(scope), Action::Review(Requests::Bindings, Level::Asked)));
        }
        if admission.fails_closed() {
            let (operations, name, selector) =
                (operations.clone(), scope.name.clone(), scope.selector.terms().to_vec());
            needs.push(need(Some(scope), Action::Require { operations, name, selector }));
        }
    }
    needs
}
