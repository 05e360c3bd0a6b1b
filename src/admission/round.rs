//! In one round of a review, all rules plan the same revision of the object. A rule plans again only if another has
//! written what it reads, or what it has decided on.

use std::collections::BTreeMap;

use crate::{
    object::{Path, Step, Str},
    plan::{Amendment, Entry, Plan},
    rule::Rule,
    view::TargetSet,
};

/// The keys that rules have set or claimed in a round, with their values, by path.
#[derive(Default)]
pub struct Round(BTreeMap<Path, BTreeMap<Str, Str>>);

impl Round {
    pub fn add(&mut self, amendment: &Amendment, plan: &Plan) {
        for (path, key) in &amendment.claimed {
            if let Some(value) = plan.owned_value(path, key) {
                self.0.entry(path.clone()).or_default().insert(key.clone(), value.clone());
            }
        }
        for Entry { path, key, value, .. } in &amendment.entries {
            self.0.entry(path.clone()).or_default().insert(key.clone(), value.clone());
        }
    }

    pub fn has(&self, entry: &Entry) -> bool {
        self.0.get(&entry.path).is_some_and(|values| values.contains_key(&entry.key))
    }

    /// Whether the amendment would replace a whole field that has been written.
    pub fn has_field_of(&self, amendment: &Amendment) -> bool {
        amendment.entries.iter().any(|entry| !entry.is_granular && self.0.contains_key(&entry.path))
    }

    /// Rules that come to own a key with the same value agree.
    pub fn upsets(&self, plan: &Plan) -> bool {
        plan.decisions.iter().any(|decision| {
            let values = self.0.iter().find(|(path, _)| *path.text() == decision.path);
            let written = values.and_then(|(_, values)| values.get(&decision.key));
            written.is_some_and(|written| decision.owned_after.as_ref().is_none_or(|owned| owned.value != *written))
        })
    }

    pub fn is_read_by(&self, rule: &Rule, sets: &[&TargetSet]) -> bool {
        let labels = self.0.get(Path::labels());
        let is_written = |read: &Path| {
            self.0.iter().any(|(path, values)| {
                let key = read.steps().get(path.steps().len()).and_then(Step::key);
                read.contains(path) || (path.contains(read) && key.is_none_or(|key| values.contains_key(key)))
            })
        };
        sets.iter().any(|set| {
            let mut terms = set.scopes.iter().flat_map(|scope| scope.selector.terms());
            terms.any(|term| labels.is_some_and(|labels| labels.contains_key(term.key.as_str())))
                || set.read_paths(rule).into_iter().any(is_written)
        })
    }
}
