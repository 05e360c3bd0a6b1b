//! Entries that are valid in themselves, but cannot go on this target.

use super::{
    Located, PlanInput, TargetMatch,
    claims::Claims,
    contents::Contents,
    matching::Matching,
    want::{Want, Wants},
};
use crate::{
    object::same_value,
    rule::{
        Layout, Origin,
        syntax::{self, MAX_ANNOTATION_BYTES},
    },
};

/// Generous bounds on the record's size: once, for each group of keys, and for each step of a trail.
const RECORD_OVERHEAD: usize = 128;
const GROUP_OVERHEAD: usize = 160;
const STEP_SIZE: usize = 19;
/// Beyond the names, for the digest of a found or unowned key, and for a found key's origin.
const FOUND_OVERHEAD: usize = 22;

/// No object can be much larger, so this refuses nothing that the server would take.
const MAX_FIELD_BYTES: usize = 1 << 20;

pub(super) fn refuse_unwritable(input: &PlanInput, contents: &[Contents], claims: &Claims, wants: &mut [Wants]) {
    let TargetMatch::Matched(source, scopes) = input.target_match else { return };
    let record_size = record_size(input, wants) + found_size(input, contents, claims, wants);
    let mut matching = None;
    for ((slot, contents), wants) in input.slots.iter().zip(contents).zip(wants) {
        for (key, want) in wants.iter_mut() {
            let Want::Value { value, .. } = want else { continue };
            if input.target.kind.is("", "ConfigMap")
                && !slot.destination.is_metadata()
                && let Err(why) = syntax::config_map_key(key)
            {
                *want = Want::Invalid(why.into());
            } else if input.target.kind.is("", "Node")
                && slot.destination.layout == Layout::TaintList
                && let Err(why) = syntax::node_taint(key, value)
            {
                *want = Want::Invalid(why.into());
            } else if contents.is_repeated(key) {
                if !contents.repeats(key, value) {
                    *want = Want::Invalid("the list has this key more than once; remove all but one".into());
                }
            } else if contents.entries.get(key).is_none_or(|current| !same_value(current, value))
                && matching.get_or_insert_with(|| Matching::new(input, source, scopes)).breaks(slot, key, value)
            {
                *want = Want::Invalid("writing it would make the target stop matching the rule".into());
            }
        }
        if slot.destination.is_of_annotations() {
            let target = input.target.object;
            let used = if slot.destination.is_metadata() {
                let record_key = &input.rule.id.record_key;
                let stored = target.record(record_key).map_or(0, |record| record_key.len() + record.len());
                target.annotation_bytes.saturating_sub(stored) + record_size
            } else {
                contents.entries.bytes()
            };
            refuse_oversize(contents, wants, MAX_ANNOTATION_BYTES.saturating_sub(used), "the annotations past 256 KiB");
        } else if !slot.destination.is_metadata() {
            refuse_oversize(
                contents,
                wants,
                MAX_FIELD_BYTES.saturating_sub(contents.entries.bytes()),
                "the field past 1 MiB",
            );
        }
    }
}

/// An upper bound that does not depend on what has been written so far, so that the same entries fit every time.
fn record_size(input: &PlanInput, wants: &[Wants]) -> usize {
    let Located { object, kind, .. } = input.target;
    let names = [&*input.rule.id.record_key, object.key.as_str(), &kind.group, &kind.kind];
    let slots = input.slots.iter().zip(wants).filter(|(_, wants)| !wants.is_empty()).map(|(slot, wants)| {
        let group = GROUP_OVERHEAD + slot.path().text().len();
        let keys = wants.iter().map(|(key, want)| match want {
            Want::Value { trail, .. } if trail.len() > 1 || input.rule.merges => {
                key.len() + 3 + group + STEP_SIZE * trail.len()
            }
            _ => key.len() + 3,
        });
        let digests = wants.keys().filter(|_| slot.is_unmanaged_by(input.rule)).map(|key| key.len() + FOUND_OVERHEAD);
        let recorded = wants.iter().filter(|(key, _)| slot.records_value(key));
        let values = recorded.map(|(key, want)| group + key.len() + 2 * want.text_bytes());
        3 * group + keys.chain(digests).chain(values).sum::<usize>()
    });
    RECORD_OVERHEAD + names.map(str::len).iter().sum::<usize>() + slots.sum::<usize>()
}

/// What found keys add to the record.
fn found_size(input: &PlanInput, contents: &[Contents], claims: &Claims, wants: &[Wants]) -> usize {
    let mut size = 0;
    for ((slot, contents), wants) in input.slots.iter().zip(contents).zip(wants) {
        for (key, want) in wants {
            let Want::Value { value, origin, .. } = want else { continue };
            if contents.entries.get(key).is_some_and(|current| same_value(current, value))
                && claims.may_be_found(slot, key)
            {
                let entry = key.len() + FOUND_OVERHEAD;
                size += match origin {
                    Origin::Key(map, from) if map != slot.path() || from != key => {
                        2 * entry + map.text().len() + from.len()
                    }
                    Origin::Value(path) => 2 * entry + path.text().len(),
                    _ => entry,
                };
            }
        }
    }
    size
}

/// The smallest entries go first, so that one huge value costs only itself.
fn refuse_oversize(contents: &Contents, wants: &mut Wants, mut room: usize, limit: &str) {
    let growing = wants.iter_mut().filter_map(|(key, want)| {
        let Want::Value { value, .. } = want else { return None };
        let growth = match contents.entries.get(key) {
            Some(current) if same_value(current, value) => 0,
            Some(current) => value.len().saturating_sub(current.len()),
            None => key.len() + value.len(),
        };
        Some((growth, want))
    });
    let mut growing: Vec<_> = growing.collect();
    growing.sort_by_key(|(growth, _)| *growth);
    for (growth, want) in growing {
        match room.checked_sub(growth) {
            Some(left) => room = left,
            None => *want = Want::Invalid(format!("it would take {limit}").into()),
        }
    }
}
