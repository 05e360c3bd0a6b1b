//! What a rule wants of each key: the steps of its mappings, in their order.

mod computed;

use std::{
    cell::{Cell, LazyCell, OnceCell},
    collections::{BTreeMap, btree_map},
};

use super::{
    Located, Note, Plan, PlanInput, Slot, Source, SourceGroup, TargetMatch,
    bare::without_owned_keys,
    claims::Claims,
    contents::Contents,
    memo::{Copies, Known, Memo},
    trails::Trails,
    want::{Want, Wants},
};
use crate::{
    api::{MAX_LISTED, MissingSourcePolicy, Reason},
    expression::Inputs,
    object::{Snapshot, Str, record::Trail, same_value},
    rule::{Context, Entry, Formula, MAX_KEYS, Mapping, Origin, Pairing, TOO_MANY_KEYS},
};

struct Steps<'a> {
    input: &'a PlanInput<'a>,
    claims: &'a Claims<'a>,
    sources: &'a SourceGroup,
    /// Unless a key of some source has come through this target, and so must not return to it.
    memo: Option<&'a Memo>,
    /// By source.
    trails: OnceCell<Vec<OnceCell<Trails<'a>>>>,
    /// The target and the sources as expressions see them. Both take time to make.
    bare_target: &'a dyn Fn() -> &'a Snapshot,
    seen_sources: OnceCell<Vec<&'a Snapshot>>,
    /// How many the slots so far have copied.
    copied_keys: Cell<usize>,
    is_unknown: bool,
    /// There is no source, and what came from one is to stay.
    keeps_keys: bool,
}

/// For each slot, every key that the rule selects or may own.
pub(super) fn of(input: &PlanInput, contents: &[Contents], claims: &Claims, plan: &mut Plan) -> Vec<Wants> {
    let source = if let TargetMatch::Matched(source, _) = input.target_match { Some(source) } else { None };
    let no_sources = SourceGroup::default();
    let sources = source.and_then(Source::group).unwrap_or(&no_sources);
    plan.has_rivals |= sources.rule_ids().iter().any(|id| *id != input.rule.id.text);
    // An expression that saw the rule's own keys could feed on its result.
    let bare = LazyCell::new(|| without_owned_keys(input, contents, claims));
    let steps = Steps {
        input,
        claims,
        sources,
        memo: usable_memo(input, sources),
        trails: OnceCell::new(),
        bare_target: &|| &*bare,
        seen_sources: OnceCell::new(),
        copied_keys: Cell::new(0),
        is_unknown: matches!(source, Some(Source::Unknown(_))),
        keeps_keys: input.rule.missing_source_policy != MissingSourcePolicy::Ignore
            && matches!(source, Some(Source::Missing)),
    };
    let of_slot = |(slot, contents): (&Slot, &Contents)| {
        if is_frozen(input, slot) {
            let want =
                |key: &Str| if source.is_some() && slot.writes_now(key) { Want::AsCreated } else { Want::Disowned };
            return claims.our_keys(slot).into_iter().map(|key| (key.clone(), want(&key))).collect();
        }
        let mut wants = Wants::new();
        let mut otherwise = match input.target_match {
            TargetMatch::Orphaned => Want::Disowned,
            _ if steps.is_unknown => Want::Unknown,
            _ => Want::Unwanted,
        };
        if let (Some(_), Some(mapping)) = (source, &slot.mapping) {
            let problems = plan.notes.len();
            if let Some(why) = unwritable_field(input.target, slot, contents) {
                plan.notes.push(Note::of_path(Reason::InvalidEntry, slot.path().text(), why));
            } else {
                wants = steps.wants(slot, mapping, plan);
                wants.retain(|key, _| !mapping.retired.contains(key));
            }
            if plan.notes.len() > problems {
                otherwise = Want::Unknown;
            }
        }
        for key in claims.our_keys(slot) {
            if key != input.rule.id.record_key {
                let is_kept = steps.keeps_keys
                    && slot.writes_now(&key)
                    && !slot.retires(&key)
                    && !steps.needs_no_source(slot, &key);
                wants.entry(key).or_insert_with(|| if is_kept { Want::Kept } else { otherwise.clone() });
            }
        }
        let retired = slot.mapping.iter().flat_map(|mapping| &mapping.retired);
        for key in retired.filter(|key| source.is_some() && !input.is_admission && contents.entries.get(key).is_some())
        {
            if !claims.on(slot, contents, key, false).ours {
                wants.insert(key.clone(), Want::Retired);
            }
        }
        wants
    };
    let wants: Vec<_> = input.slots.iter().zip(contents).map(of_slot).collect();
    plan.skipped.sort();
    plan.skipped.dedup();
    plan.skipped.truncate(MAX_LISTED);
    wants
}

/// The API server refuses any change to a Job's template.
fn is_frozen(input: &PlanInput, slot: &Slot) -> bool {
    input.request.is_none() && input.target.kind.is("batch", "Job") && slot.path().starts_with(&["spec", "template"])
}

fn usable_memo<'a>(input: &PlanInput, sources: &'a SourceGroup) -> Option<&'a Memo> {
    let memo = sources.memo.as_deref()?;
    let writes = |id| input.rivals.get(id).map(super::Rival::writes_at_all);
    memo.confirm(sources.rule_ids().iter().map(writes).collect());
    let may_return = !sources.rule_ids().is_empty() && sources.has_come_through(&input.target.step(None));
    (!may_return).then_some(memo)
}

fn merge(wants: &mut Wants, key: Str, want: Want) {
    match wants.entry(key) {
        btree_map::Entry::Vacant(vacant) => drop(vacant.insert(want)),
        btree_map::Entry::Occupied(mut known) => known.get_mut().merge(want),
    }
}

fn with_source(mut context: Context, index: usize) -> Context {
    context.inputs.source = context.inputs.sources.get(index).copied();
    context
}

impl<'a> Steps<'a> {
    /// For these formulas.
    fn context<'f>(&self, mut formulas: impl Iterator<Item = &'f Formula> + Clone) -> Context<'_> {
        let sees_bare_source = self.input.rule.pairing == Pairing::Itself;
        let mut inputs = Inputs { request: self.input.request, ..Inputs::default() };
        if formulas.clone().any(Formula::reads_sources) {
            let seen = self.sources.iter().map(|it| if sees_bare_source { (self.bare_target)() } else { &*it.object });
            inputs.sources = self.seen_sources.get_or_init(|| seen.collect());
        }
        inputs.target = formulas.any(Formula::reads_target).then(self.bare_target);
        Context { inputs, evaluations: self.input.evaluations }
    }

    /// If the work `is_for_any_target`, the other targets of these sources take its result.
    fn once<K: Ord, T: Clone>(
        &self,
        is_for_any_target: bool,
        table: fn(&mut Known) -> &mut BTreeMap<K, T>,
        key: K,
        work: impl FnOnce() -> T,
    ) -> T {
        match self.memo.filter(|_| is_for_any_target) {
            Some(memo) => memo.recall(table, key, self.input.evaluations, work),
            None => work(),
        }
    }

    fn copies(&self, slot: &Slot, mapping: &Mapping) -> Result<Copies, &'static str> {
        let context = self.context(mapping.transform_key.iter().chain(&mapping.transform_value));
        let mut copies = Copies::default();
        for (index, source) in self.sources.iter().enumerate() {
            let selection = mapping.select(source.reached(), with_source(context, index))?;
            copies.failure = copies.failure.or(selection.failure);
            copies.skipped.extend(selection.skipped);
            copies.earlier.extend(selection.earlier_copies);
            for (key, entry) in selection.entries {
                let trail = self.trails(index).extend(&entry.origin, slot, &key, self.claims);
                merge(&mut copies.wants, key.clone(), self.want(slot, &key, entry, trail));
            }
            if self.copied_keys.get() + copies.wants.len() + copies.skipped.len() > MAX_KEYS {
                return Err(TOO_MANY_KEYS);
            }
        }
        Ok(copies)
    }

    fn wants(&self, slot: &Slot, mapping: &Mapping, plan: &mut Plan) -> Wants {
        let Copies { mut wants, failure, skipped, earlier } = if mapping.reads().next().is_some() {
            let is_for_any_target =
                !mapping.transform_key.iter().chain(&mapping.transform_value).any(Formula::reads_target);
            // A part of the sources would not do: the others may disagree.
            let cut_short = |why: &str| Copies { failure: Some((None, why.into())), ..Copies::default() };
            let copy = || self.copies(slot, mapping).unwrap_or_else(cut_short);
            self.once(is_for_any_target, |known| &mut known.copies, slot.path().text().clone(), copy)
        } else {
            Copies::default()
        };
        self.copied_keys.set(self.copied_keys.get() + wants.len());
        plan.skipped.extend(skipped);
        // A copy of what has since become a system key may be an identity that is in use, so it is left there.
        for (key, copy) in earlier {
            let is_named = copy == key || mapping.defaults.contains_key(&copy) || slot.once_asked_for(&key);
            if self.claims.recorded(slot, &copy).is_some() && !is_named {
                merge(&mut wants, copy, Want::Disowned);
            }
        }
        for (key, formula) in mapping.compute.iter().filter(|(key, _)| !mapping.set.contains_key(*key)) {
            wants.extend(self.computed(slot, key, formula).map(|want| (key.clone(), want)));
        }
        let literal = |key, value: &Str, origin| {
            self.want(slot, key, Entry { value: Ok(value.clone()), origin }, Ok(Trail::new()))
        };
        wants.extend(mapping.set.iter().map(|(key, value)| (key.clone(), literal(key, value, Origin::Rule))));
        for (key, value) in mapping.defaults.iter().filter(|_| !self.is_unknown && failure.is_none()) {
            if wants.get(key).is_none_or(|want| matches!(want, Want::Returning)) && !self.is_kept(slot, key, value) {
                wants.insert(key.clone(), literal(key, value, Origin::Default));
            }
        }
        if let Some((key, why)) = failure {
            plan.notes.push(Note { key, ..Note::of_path(Reason::InvalidEntry, slot.path().text(), why.to_string()) });
        }
        wants
    }

    fn trails(&self, source: usize) -> &Trails<'a> {
        let all = self.trails.get_or_init(|| self.sources.iter().map(|_| OnceCell::new()).collect());
        all[source].get_or_init(|| Trails::new(self.input, self.sources[source].located()))
    }

    /// Whether the key has its value from a source that is gone, and is to keep it in place of its `default`.
    fn is_kept(&self, slot: &Slot, key: &Str, default: &Str) -> bool {
        let target = self.claims.target();
        // Without a record there is no trail, and only the value shows that it is not the default.
        let has_other_value = || {
            let value = target.metadata_map(slot.path()).and_then(|map| map.get(key));
            value.is_some_and(|value| !same_value(value, default)) && self.claims.our_keys(slot).contains(key)
        };
        self.keeps_keys && self.claims.trail(slot, key).map_or_else(has_other_value, |trail| !trail.is_empty())
    }

    fn came_from_source(&self, slot: &Slot, key: &Str) -> bool {
        self.claims.trail(slot, key).is_some_and(|trail| !trail.is_empty())
    }

    /// Whether the key was computed from the target alone.
    fn needs_no_source(&self, slot: &Slot, key: &Str) -> bool {
        let formula = slot.mapping.as_ref().and_then(|mapping| mapping.compute.get(key));
        formula.is_some_and(|formula| !formula.reads_sources()) && !self.came_from_source(slot, key)
    }

    fn want(&self, slot: &Slot, key: &str, Entry { value, origin }: Entry, trail: Result<Trail, Want>) -> Want {
        match (trail, value) {
            (Err(Want::Returning), _) if self.is_unknown => Want::Unknown,
            (Err(want), _) => want,
            (_, Err(why)) => Want::Invalid(why),
            (Ok(trail), Ok(value)) => match slot.destination.check(key, &value) {
                Ok(()) => Want::Value { value, origin, trail },
                Err(why) => Want::Invalid(why.into()),
            },
        }
    }
}

/// Why no entry at all can be written to the slot.
fn unwritable_field(target: Located, slot: &Slot, contents: &Contents) -> Option<String> {
    if contents.is_wrong_type && slot.schema.misfit.is_none() {
        Some("the field has another type; check format".to_owned())
    } else if slot.destination.in_pod_template && target.kind.is("apps", "ReplicaSet") && target.object.is_controlled()
    {
        Some(
            "its controller would answer a change of the template with a new ReplicaSet; target the controller"
                .to_owned(),
        )
    } else {
        slot.schema.misfit.clone()
    }
}
