//! The steps of a plan, in their order.

use std::cell::LazyCell;

use super::{
    Decision, KeyStates, Note, Plan, PlanInput, Rival, Source, TargetMatch, Verdict, Wait, claims::Claims,
    contents::Contents, guard, layout::TargetLayout, rollout, table, taints, wants,
};
use crate::{
    api::{Action, MissingSourcePolicy, Reason},
    object::record,
};

pub fn plan(input: &PlanInput) -> Plan {
    let PlanInput { rule, slots, target, .. } = *input;
    let claims = Claims::new(input);
    let mut plan = Plan { has_rivals: target.object.rule_ids().any(|id| *id != *rule.id.text), ..Plan::default() };
    plan.may_retire =
        rule.retires_keys() && matches!(input.target_match, TargetMatch::Matched(..) | TargetMatch::Unclear(_));
    let mut contents: Vec<_> = slots.iter().map(|slot| Contents::read(slot, target.object)).collect();
    taints::choose_owned(slots, &mut contents, &claims);
    if let Some(note) = reason_to_keep_off(input, &claims) {
        plan.notes.push(note);
        plan.key_states = input.key_states.with_offers_paused(input.now);
        plan.needs_history = target.object.rule_ids().any(|id| *id == *rule.id.text);
        note_lacking_keys(input, &contents, &mut plan);
        return plan;
    }

    let mut wants = wants::of(input, &contents, &claims, &mut plan);
    taints::choose_wanted(slots, &mut contents, &mut wants);
    guard::refuse_unwritable(input, &contents, &claims, &mut wants);
    let intact = LazyCell::new(|| claims.is_record_intact(&contents));
    let is_intact = &|| *intact;
    // Once for all keys, since there may be a thousand rules.
    let outranks = |rival: &&Rival| rival.rule.rank() > rule.rank() && rival.may_select(target);
    let higher = LazyCell::new(|| input.rivals.values().filter(outranks).collect::<Vec<_>>());
    let higher_rivals = &|| higher.as_slice();
    for (index, ((slot, contents), wants)) in slots.iter().zip(&contents).zip(wants).enumerate() {
        for (key, want) in wants {
            let claimants = claims.on(slot, contents, &key, want.is_value());
            table::Row {
                input,
                index,
                slot,
                contents,
                key,
                claimants,
                record: claims.our_record(),
                is_intact,
                higher_rivals,
            }
            .decide(want, &mut plan);
        }
    }
    plan.key_states.finish();
    if is_done_with_target(input, &plan) {
        plan.key_states = KeyStates::default();
        plan.needs_history = false;
    }
    report_missing_source(input, &mut plan);
    retire_last(input, &mut plan.decisions);
    rollout::hold_back(input, &mut plan.decisions);
    note_lacking_keys(input, &contents, &mut plan);
    plan.layout = Some(TargetLayout::new(input, contents, &claims));
    plan
}

/// When one key takes the place of another, no revision may have neither.
fn retire_last(input: &PlanInput, decisions: &mut [Decision]) {
    let is_awaited = |decision: &Decision| {
        let is_to_come = decision.wanted.is_some() && decision.verdict == Verdict::Owned && input.now.is_some();
        let is_invalid = matches!(decision.verdict, Verdict::Invalid(_) | Verdict::Ambiguous);
        decision.current.is_none() && (is_to_come || is_invalid) && input.slots[decision.slot].destination.is_metadata()
    };
    if input.rule.retires_keys() && decisions.iter().any(is_awaited) {
        for decision in decisions.iter_mut().filter(|it| it.verdict == Verdict::Retired && it.change.is_some()) {
            (decision.change, decision.pending) = (None, Some((Action::Remove, Wait::Replacement)));
        }
    }
}

fn note_lacking_keys(input: &PlanInput, contents: &[Contents], plan: &mut Plan) {
    for (slot, contents) in input.slots.iter().zip(contents) {
        let named = slot.mapping.iter().flat_map(|mapping| mapping.footprint.keys.in_full());
        for key in named.filter(|key| contents.entries.get(key).is_none()) {
            if plan.decision(slot.path(), key).is_some_and(|decision| decision.change == Some(Action::Add)) {
                plan.adds_named_key = true;
            } else {
                plan.leaves_named_key_out = true;
            }
        }
    }
}

/// No write and no timer will bring another plan, so anything that was left would keep a deleted rule waiting for ever.
fn is_done_with_target(input: &PlanInput, plan: &Plan) -> bool {
    !matches!(input.target_match, TargetMatch::Matched(..))
        && !input.target.object.is_marked_by(&input.rule.id.text)
        && plan.decisions.iter().all(|decision| decision.owned_after.is_none() && decision.change.is_none())
}

/// A target that never had a key from a source has lost nothing, and one that is being deleted will not need it.
fn report_missing_source(input: &PlanInput, plan: &mut Plan) {
    const WHY: &str = "its source is gone or no longer pairs with it, so it keeps the keys that it had; bring the \
                       source back, correct spec.match, or set missingSourcePolicy to Keep (they stay, quietly) or \
                       Ignore (they go)";
    plan.misses_source = input.rule.missing_source_policy == MissingSourcePolicy::Report
        && !input.target.object.is_terminating
        && plan.keeps_keys_without_source();
    if plan.misses_source {
        plan.notes.push(Note::of_target(Reason::SourceMissing, WHY.to_owned()));
    }
}

fn reason_to_keep_off(input: &PlanInput, claims: &Claims) -> Option<Note> {
    match (input.target_match, &claims.record) {
        (TargetMatch::Orphaned, _) => None,
        (_, Some(Err(record::Unusable::LaterVersion(version)))) => Some(Note::of_target(
            Reason::WriteFailed,
            format!(
                "its record has version {version}, from a later release; upgrade metasync, or remove the annotation {}",
                input.rule.id.record_key
            ),
        )),
        (TargetMatch::Matched(Source::Ambiguous, _), _) => Some(Note::of_target(
            Reason::AmbiguousSource,
            "several objects could be its source; narrow spec.source or spec.match until one is left, or set match.multiple: Merge".to_owned(),
        )),
        (TargetMatch::Unclear(why), _) => Some(Note::of_target(Reason::InvalidEntry, why.to_owned())),
        _ => None,
    }
}
