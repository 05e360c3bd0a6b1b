//! Whether a change to a target can change a rule's plan for it. Most changes cannot.

use super::TargetSet;
use crate::{
    api::ALLOW_ROLLOUT,
    object::{Claim, Entries, Manager, Path, Snapshot, Str, record},
    rule::{Pairing, Rule},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relevance {
    /// Only what the rule cannot see has changed, such as the status.
    None,
    /// Only keys have changed that the rule neither reads nor writes. A policy or another rule may go by them.
    OtherKeys,
    Relevant,
}

impl TargetSet {
    pub fn relevance(&self, rule: &Rule, old: &Snapshot, new: &Snapshot) -> Relevance {
        if (&old.uid, &old.owners, old.is_terminating) != (&new.uid, &new.owners, new.is_terminating)
            || old.declared != new.declared
            || self.targets.spec.projection.differs(old, new)
        {
            return Relevance::Relevant;
        }
        if (&old.labels, &old.annotations, old.annotation_bytes, &old.managers)
            == (&new.labels, &new.annotations, new.annotation_bytes, &new.managers)
        {
            return Relevance::None;
        }
        let pairs_differently = match &rule.pairing {
            Pairing::Itself => true,
            Pairing::Selector => old.labels != new.labels,
            Pairing::Fields(pairs) => pairs.target().any(|path| old.differs_at(new, path)),
            _ => false,
        };
        let is_selected_by = |key: &str| rule.targets.iter().any(|scope| scope.selector.uses(key));
        let is_metasyncs = |key: &str| key.starts_with(record::PREFIX) || key == ALLOW_ROLLOUT;
        let is_relevant = pairs_differently
            || rule.expression_target_paths(&self.scopes).any(|path| old.differs_at(new, path))
            || changed_keys(&old.labels, &new.labels)
                .any(|key| is_selected_by(key) || self.may_write(Path::labels().text(), key))
            || changed_keys(&old.annotations, &new.annotations)
                .any(|key| is_metasyncs(key) || self.may_write(Path::annotations().text(), key))
            || old.managers.is_empty() != new.managers.is_empty()
            || (old.managers != new.managers && !self.relevant_claims(old).eq(self.relevant_claims(new)));
        if is_relevant { Relevance::Relevant } else { Relevance::OtherKeys }
    }

    fn may_write(&self, path: &str, key: &str) -> bool {
        self.slots.iter().any(|slot| **slot.path().text() == *path && (slot.ever_wrote(key) || slot.retires(key)))
    }

    fn relevant_claims<'a>(&'a self, object: &'a Snapshot) -> impl Iterator<Item = (&'a Str, bool, &'a Claim)> {
        let is_relevant = move |manager: &Manager, claim: &Claim| {
            let is_metadata = [Path::labels(), Path::annotations()].iter().any(|map| *map.text() == claim.parent);
            let is_ours = |key: &str| key.starts_with(record::PREFIX) || self.may_write(&claim.parent, key);
            manager.is_rule || !is_metadata || claim.key().is_none_or(is_ours)
        };
        object.managers.iter().flat_map(move |manager| {
            let claims = manager.claims.iter().filter(move |claim| is_relevant(manager, claim));
            claims.map(|claim| (&manager.name, manager.applies, claim))
        })
    }
}

fn changed_keys<'a>(old: &'a Entries, new: &'a Entries) -> impl Iterator<Item = &'a str> {
    let only_in = |a: &'a Entries, b: &'a Entries| a.iter().filter(|(key, value)| b.get(key) != Some(value));
    let changed = (old != new).then(|| only_in(old, new).chain(only_in(new, old)));
    changed.into_iter().flatten().map(|(key, _)| &**key)
}
