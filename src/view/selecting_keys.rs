//! What a rule reads on a target, and by which of its keys it selected and paired it.

use std::collections::BTreeSet;

use super::{Paired, Planned, TargetSet};
use crate::{
    expression::Variable,
    object::{Path, Snapshot, Str},
    rule::{Evaluations, Formula, Pairing, Rule, Selector},
};

/// Labels and annotations, each with its map.
#[derive(Default)]
pub struct SelectingKeys {
    pub all: BTreeSet<(Path, Str)>,
    /// Those of `match.fields`, if the target may have a source.
    pub pairing: BTreeSet<(Path, Str)>,
}

impl TargetSet {
    /// The paths that `rule` reads on the targets here, but for the labels of its own selectors.
    pub fn read_paths<'a>(&'a self, rule: &'a Rule) -> Vec<&'a Path> {
        let mut paths: Vec<_> = rule.expression_target_paths(&self.scopes).collect();
        match &rule.pairing {
            Pairing::Itself => paths.extend(rule.source_paths()),
            Pairing::Fields(pairs) => paths.extend(pairs.target()),
            Pairing::Selector => paths.push(Path::labels()),
            _ => {}
        }
        paths
    }

    /// `changed` are the keys to try out, where a `where` reads a whole map.
    pub fn selecting_keys(&self, rule: &Rule, planned: &Planned, changed: &BTreeSet<(Path, Str)>) -> SelectingKeys {
        let (target, mut keys) = (&*planned.target, SelectingKeys::default());
        let required = |selector: &Selector| -> Vec<(Path, Str)> {
            selector.required().map(|(key, _)| (Path::labels().clone(), key.into())).collect()
        };
        // Without the Namespace's part, which may be unknown.
        let scopes: Vec<_> = self.scopes.iter().filter(|scope| scope.selects(target)).collect();
        if scopes.is_empty() || (planned.pairing == Paired::Unmatched && self.matching(target).is_some()) {
            return keys;
        }
        for scope in scopes {
            keys.all.extend(required(&scope.selector));
            let Some(condition) = &scope.condition else { continue };
            for path in condition.paths(&[Variable::Object, Variable::Target]) {
                keys.all.extend(key_at(target, path));
                let in_map = changed.iter().filter(|(map, _)| map == path);
                keys.all.extend(in_map.filter(|(map, key)| !is_true_without(condition, target, map, key)).cloned());
            }
        }
        match &rule.pairing {
            Pairing::Fields(pairs) => {
                let pairing: Vec<_> = pairs.target().filter_map(|path| key_at(target, path)).collect();
                if planned.pairing != Paired::NoSource {
                    keys.pairing.extend(pairing.iter().cloned());
                }
                keys.all.extend(pairing);
            }
            Pairing::Selector => {
                for selector in planned.sources.iter().filter_map(|source| Selector::of_source(&source.object)) {
                    keys.all.extend(required(&selector));
                }
            }
            _ => {}
        }
        keys
    }
}

/// If `path` is that of one label or annotation.
fn key_at(target: &Snapshot, path: &Path) -> Option<(Path, Str)> {
    let (map, key) = path.split_key()?;
    target.metadata_map(&map)?.get(key)?;
    Some((map, key.clone()))
}

fn is_true_without(condition: &Formula, target: &Snapshot, map: &Path, key: &Str) -> bool {
    let mut without = target.clone();
    let entries = if map == Path::labels() { &mut without.labels } else { &mut without.annotations };
    *entries = entries.with(key, None);
    condition.is_true_of(&without, &Evaluations::default()) == Ok(true)
}
