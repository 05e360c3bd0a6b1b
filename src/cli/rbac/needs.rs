//! What a rule reads and writes, where, and as whom.

use std::collections::BTreeMap;

use crate::rule::{Destination, Kind, Pairing, Rule, Scope, Tenant};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Operator,
    /// The account of any kubeconfig.
    Remote,
    Tenant(Tenant),
}

/// Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Read,
    /// The labels and annotations of an object, and of its pod template.
    WriteKeys,
    WriteFields,
}

pub struct Need {
    pub holder: Holder,
    pub kind: Kind,
    pub namespace: Option<String>,
    pub level: Level,
}

/// What the chart's policy lets the operator write on its default kinds.
fn is_keys(destination: &Destination) -> bool {
    let text = destination.path.text();
    let around = ["metadata.labels", "metadata.annotations"].into_iter().find_map(|map| text.strip_suffix(map));
    matches!(around, Some("" | "spec.template." | "spec.jobTemplate." | "spec.jobTemplate.spec.template."))
}

pub fn of(rule: &Rule) -> Vec<Need> {
    let need = |scope: &Scope, kind: &Kind, namespace: &Option<String>, level| {
        let holder = match (&rule.tenant, &scope.location.cluster) {
            (Some(tenant), _) => Holder::Tenant(tenant.clone()),
            (None, Some(_)) => Holder::Remote,
            (None, None) => Holder::Operator,
        };
        Need { holder, kind: kind.clone(), namespace: namespace.clone(), level }
    };
    let writes_only_keys = rule.mappings.iter().all(|mapping| is_keys(&mapping.footprint.destination));
    let level = if writes_only_keys { Level::WriteKeys } else { Level::WriteFields };
    let via = if let Pairing::Owner { via } = &rule.pairing { via.as_slice() } else { &[] };
    // The operator reads a tenant's own Namespace for it.
    let source = rule.source.as_ref().filter(|it| rule.tenant.is_none() || !it.location.kind.name.is("", "Namespace"));
    let mut needs = Vec::new();
    for target in &rule.targets {
        let namespace = &target.location.namespace;
        needs.push(need(target, &target.location.kind, namespace, level));
        needs.extend(via.iter().map(|kind| need(target, kind, namespace, Level::Read)));
        if let Some(source) = source {
            let namespace = if source.follows_target() { namespace } else { &source.location.namespace };
            needs.push(need(source, &source.location.kind, namespace, Level::Read));
        }
    }
    let selecting = rule.targets.iter().chain(source).filter(|scope| scope.needs_namespaces());
    needs.extend(selecting.map(|scope| need(scope, &Kind::namespace(), &None, Level::Read)));
    needs
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    /// `None` is everywhere.
    pub namespace: Option<String>,
    pub group: String,
    pub plural: String,
}

#[derive(Default)]
pub struct Rights(BTreeMap<Right, Level>);

impl Rights {
    pub fn add(&mut self, right: Right, level: Level) {
        let known = self.0.entry(right).or_insert(level);
        *known = level.max(*known);
    }

    /// The most that is granted there, or everywhere.
    pub fn level(&self, right: &Right) -> Option<Level> {
        self.0.get(right).max(self.0.get(&Right { namespace: None, ..right.clone() })).copied()
    }

    /// Without those that are granted everywhere anyway.
    pub fn iter(&self) -> impl Iterator<Item = (&Right, Level)> {
        let is_needed = |(right, level): &(&Right, Level)| {
            let everywhere = self.0.get(&Right { namespace: None, ..(*right).clone() });
            right.namespace.is_none() || everywhere.is_none_or(|it| *it == Level::Read && *level != Level::Read)
        };
        self.0.iter().map(|(right, level)| (right, *level)).filter(is_needed)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Right, Level)> {
        self.0.iter().map(|(right, level)| (right, *level))
    }
}
