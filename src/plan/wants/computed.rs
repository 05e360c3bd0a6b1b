//! The keys of `compute`, and their trails.

use std::cell::LazyCell;

use super::{Steps, with_source};
use crate::{
    api::{ConflictPolicy, MissingSourcePolicy},
    expression::Variable,
    object::{Path, Str, is_digest, record::Trail},
    plan::{
        PlanInput, Slot,
        trails::{ALL_SOURCES, MAX_TRAIL, Trails},
        want::Want,
    },
    rule::{Context, Entry, Formula, Origin, Pairing},
};

impl Steps<'_> {
    pub(super) fn computed(&self, slot: &Slot, key: &Str, formula: &Formula) -> Option<Want> {
        if formula.reads_request && self.input.request.is_none() {
            return self
                .claims
                .our_keys(slot)
                .contains(key)
                .then_some(Want::AsCreated)
                .or_else(|| self.as_orphaned(slot, key));
        }
        // Under `Report`, an expression that has a value without a source stays current.
        let is_kept = self.keeps_keys
            && self.input.rule.missing_source_policy == MissingSourcePolicy::Keep
            && self.came_from_source(slot, key);
        if formula.reads_sources() && (is_kept || (self.is_unknown && self.sources.is_empty())) {
            return None;
        }
        let evaluate = || self.evaluate(slot, key, formula);
        match self.once(
            !formula.reads_target() && !formula.reads_request,
            |known| &mut known.computed,
            formula.number,
            evaluate,
        ) {
            Some(Want::Value { value, origin, trail }) => Some(match self.without_loop(slot, key, formula, trail) {
                Ok(trail) => Want::Value { value, origin, trail },
                Err(want) => want,
            }),
            Some(want) => Some(want),
            None => self.has_hidden_its_input(slot, key, formula),
        }
    }

    /// No request comes twice. So a rule that is applied again takes up the values that its forerunner has left.
    fn as_orphaned(&self, slot: &Slot, key: &Str) -> Option<Want> {
        let target = self.input.target.object;
        let value = target.metadata_map(slot.path())?.get(key)?.clone();
        let claim = slot.claim(key);
        if target.managers.iter().any(|manager| manager.owns(&claim)) {
            return None;
        }
        Some(if is_digest(&value) {
            Want::Unknown
        } else {
            Want::Value { value, origin: Origin::Computed, trail: Vec::new() }
        })
    }

    /// An expression on `source` is evaluated for each of several, and the results are merged.
    fn evaluate(&self, slot: &Slot, key: &Str, formula: &Formula) -> Option<Want> {
        let context = self.context([formula].into_iter());
        let entry = |context: Context| {
            let value = formula.text(&context.inputs, context.evaluations)?;
            Some(Entry { value, origin: Origin::Computed })
        };
        let has_one_source =
            formula.expression.uses(Variable::Source) || (formula.reads_sources() && !self.input.rule.merges);
        if self.sources.is_empty() || !has_one_source {
            let trail = (formula.reads_sources() && !self.sources.is_empty()).then(|| ALL_SOURCES.into());
            return Some(self.want(slot, key, entry(context)?, Ok(trail.into_iter().collect())));
        }
        let each = (0..self.sources.len()).filter_map(|index| {
            let entry = entry(with_source(context, index))?;
            Some(self.want(slot, key, entry, self.computed_trail(index, slot, key, formula)))
        });
        each.reduce(|mut merged, want| {
            merged.merge(want);
            merged
        })
    }

    /// A rule that has overwritten the very key that it reads can no longer see it. Removing it would lose it for good.
    fn has_hidden_its_input(&self, slot: &Slot, key: &Str, formula: &Formula) -> Option<Want> {
        const WHY: &str = "its expression reads this same key, which it cannot see while the rule owns it; write to \
                           another key";
        let (rule, own) = (self.input.rule, slot.path().child(key));
        let overwrites = rule.conflict_policy == ConflictPolicy::Force || !rule.adopt.is_empty();
        let on_target = if rule.pairing == Pairing::Itself {
            &[Variable::Target, Variable::Source][..]
        } else {
            &[Variable::Target]
        };
        let reads_it = overwrites && formula.paths(on_target).any(|path| *path == own);
        (reads_it && self.claims.recorded(slot, key).is_some()).then(|| Want::Invalid(WHY.into()))
    }

    /// A value may also be computed from rules' keys on the target, or on merged sources. Then its trail takes in the
    /// longest of theirs, and a step for this key, so that the key can tell when it depends on itself.
    fn without_loop(&self, slot: &Slot, key: &str, formula: &Formula, mut trail: Trail) -> Result<Trail, Want> {
        const WHY: &str = "its expression reads a key that is computed from this one, so it would never come to rest";
        let PlanInput { rule, target, slots, .. } = *self.input;
        let named = |variables| formula.paths(variables).filter_map(Path::split_key);
        let is_hidden =
            |map: &Path, key| slots.iter().any(|it| it.path() == map && self.claims.recorded(it, key).is_some());
        let of_target = LazyCell::new(|| Trails::new(self.input, target));
        let has_other_rules = target.object.rule_ids().any(|id| *id != *rule.id.text);
        let on_target = named(&[Variable::Target]).filter(|(map, key)| has_other_rules && !is_hidden(map, key));
        let mut inherited: Vec<_> = on_target.filter_map(|(map, key)| of_target.inherited(&map, key)).collect();
        let reads_marked_sources = rule.merges && !self.sources.rule_ids().is_empty();
        if inherited.is_empty() && !reads_marked_sources {
            return Ok(trail);
        }
        let own = target.step(Some(&slot.path().child(key)));
        let on_sources = || {
            let marked = (0..self.sources.len()).filter(|index| self.sources[*index].object.records().next().is_some());
            let keys = named(&[Variable::Sources]).filter(|_| reads_marked_sources);
            let of_key = |(map, key): (Path, &Str)| -> Vec<_> {
                marked.clone().filter_map(|index| self.trails(index).inherited(&map, key)).collect()
            };
            keys.flat_map(of_key).collect::<Vec<_>>()
        };
        let longest_on_sources;
        if self.memo.is_some() && !self.sources.has_come_through(&own) {
            let find = || longest_of(&on_sources()).cloned();
            longest_on_sources = self.once(true, |known| &mut known.longest_trails, formula.number, find);
            inherited.extend(&longest_on_sources);
        } else {
            inherited.extend(on_sources());
        }
        let Some(longest) = longest_of(&inherited) else { return Ok(trail) };
        if inherited.iter().any(|trail| trail.contains(&own)) || longest.len() + trail.len() >= MAX_TRAIL {
            return Err(Want::Invalid(WHY.into()));
        }
        trail.splice(0..0, longest.iter().cloned().chain([own]));
        Ok(trail)
    }

    /// The longest trail among the keys that the expression names, so that a loop through it ends too.
    fn computed_trail(&self, source: usize, slot: &Slot, key: &str, formula: &Formula) -> Result<Trail, Want> {
        let trails = self.trails(source);
        let mut longest = trails.extend(&Origin::Computed, slot, key, self.claims)?;
        let variables =
            if self.input.rule.merges { &[Variable::Source][..] } else { &[Variable::Source, Variable::Sources] };
        let is_copied =
            self.input.rule.pairing != Pairing::Itself && self.sources[source].object.rule_ids().next().is_some();
        for (map, named) in formula.paths(variables).filter(|_| is_copied).filter_map(|path| path.split_key()) {
            let trail = trails.extend(&Origin::Key(map, named.clone()), slot, key, self.claims)?;
            if trail.len() > longest.len() {
                longest = trail;
            }
        }
        Ok(longest)
    }
}

fn longest_of<'a>(trails: &[&'a Trail]) -> Option<&'a Trail> {
    trails.iter().copied().max_by_key(|trail| (trail.len(), *trail))
}
