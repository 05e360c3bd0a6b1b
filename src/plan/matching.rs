//! Whether a write would make the target stop matching the rule.

use super::{PlanInput, Slot, Source};
use crate::{
    expression::Variable,
    object::{Entries, Path, Snapshot, Step, Str},
    rule::{Evaluations, Formula, Pairing, Scope, Selector},
};

/// Each label is judged together with those before it, since two may do what neither does alone. So each selector
/// comes with the number of its terms that the labels fail so far.
pub(super) struct Matching<'a> {
    labels: &'a Entries,
    scopes: Vec<(&'a Selector, usize)>,
    /// That of the source, which pairs the two.
    selector: Option<(Selector, usize)>,
    /// The target's side of `match.fields`, if it has a source.
    fields: Vec<&'a Path>,
    /// The `where` of each scope, if all have one, and the target with the entries so far.
    conditions: Option<(Vec<&'a Formula>, Snapshot)>,
    evaluations: &'a Evaluations,
}

impl<'a> Matching<'a> {
    pub fn new(input: &PlanInput<'a>, source: Source, scopes: &[&'a Scope]) -> Self {
        let (labels, pairing) = (&input.target.object.labels, &input.rule.pairing);
        let paired = source.group().and_then(|sources| sources.first()).map(|source| &*source.object);
        let conditions: Option<Vec<_>> = scopes.iter().map(|scope| scope.condition.as_ref()).collect();
        let selector = paired.filter(|_| *pairing == Pairing::Selector).and_then(Selector::of_source);
        Self {
            labels,
            scopes: scopes.iter().map(|scope| (&scope.selector, scope.selector.misses(labels))).collect(),
            selector: selector.map(|selector| {
                let misses = selector.misses(labels);
                (selector, misses)
            }),
            fields: match pairing {
                Pairing::Fields(pairs) if paired.is_some() => pairs.target().collect(),
                _ => Vec::new(),
            },
            conditions: conditions.map(|conditions| (conditions, input.target.object.clone())),
            evaluations: input.evaluations,
        }
    }

    /// If not, the entry counts as written. No key may be asked about twice.
    pub fn breaks(&mut self, slot: &Slot, key: &Str, value: &Str) -> bool {
        if self.fields.iter().any(|path| slot.path().contains(path) && path.keys().next_back() == Some(key))
            || self.breaks_conditions(slot, key, value)
        {
            return true;
        }
        let pairing = self.selector.iter().map(|(selector, _)| selector);
        let mut selectors = self.scopes.iter().map(|(selector, _)| *selector).chain(pairing);
        if slot.path() != Path::labels() || !selectors.any(|selector| selector.uses(key)) {
            return false;
        }
        let current = self.labels.get(key);
        let after = |selector: &Selector, misses: usize| {
            (misses + selector.misses_on(key, Some(value))).saturating_sub(selector.misses_on(key, current))
        };
        if self.scopes.iter().all(|(selector, misses)| after(selector, *misses) > 0)
            || self.selector.as_ref().is_some_and(|(selector, misses)| after(selector, *misses) > 0)
        {
            return true;
        }
        for (selector, misses) in &mut self.scopes {
            *misses = after(selector, *misses);
        }
        if let Some((_, misses)) = &mut self.selector {
            *misses = 0;
        }
        false
    }

    /// A field is not tried out. An entry that a `where` might read there counts as breaking it.
    fn breaks_conditions(&mut self, slot: &Slot, key: &Str, value: &Str) -> bool {
        let Some((conditions, target)) = &mut self.conditions else { return false };
        let reads_entry = |path: &Path| {
            let member = path.steps().get(slot.path().steps().len());
            path.contains(slot.path())
                || (slot.path().contains(path) && member.and_then(Step::key).is_none_or(|it| it == key))
        };
        if !conditions.iter().flat_map(|formula| formula.paths(&[Variable::Object])).any(reads_entry) {
            return false;
        }
        if !self.evaluations.costs.spend(target.labels.len() + target.annotations.len()) {
            return true;
        }
        let mut after = target.clone();
        if slot.path() == Path::labels() {
            after.labels = after.labels.with(key, Some(value));
        } else if slot.path() == Path::annotations() {
            after.annotations = after.annotations.with(key, Some(value));
        } else {
            return true;
        }
        let is_still_true = conditions.iter().any(|formula| formula.is_true_of(&after, self.evaluations) == Ok(true));
        if is_still_true {
            *target = after;
        }
        !is_still_true
    }
}
