//! Each key, with its objects, values and managers. The types are the JSON output of `report`.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{listing::Item, variants};
use crate::{object::record, rule::SystemKeys};

/// Some keys have another value on every object. Past these, a further value is only counted.
const MOST_VALUES_OF_KEY: usize = 1000;
const MOST_VALUES: usize = 100_000;
const LONGEST_VALUE: usize = 100;

#[derive(Default)]
pub struct KeyCounter {
    objects: usize,
    values: usize,
    /// Until the end, only the map has their names, and their counts are sorted by name.
    keys: BTreeMap<String, Key>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyReport {
    pub objects: usize,
    /// The most frequent first, here and below.
    pub keys: Vec<Key>,
    pub key_variants: Vec<KeyVariants>,
    pub value_variants: Vec<ValueVariants>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    #[serde(rename = "key")]
    pub name: String,
    pub objects: usize,
    /// Lists, since most keys of a messy cluster have one value and one manager, and a map takes a page even then.
    pub values: Vec<Count>,
    /// The objects whose value is not listed.
    pub with_other_values: usize,
    pub managers: Vec<Count>,
}

#[derive(Clone, Serialize)]
pub struct Count {
    pub name: String,
    pub objects: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyVariants {
    pub keys: Vec<Count>,
    /// Some of them are alike only in their values.
    pub by_values: bool,
}

#[derive(Serialize)]
pub struct ValueVariants {
    pub key: String,
    pub values: Vec<Count>,
}

/// Returns false if the name is new, and may not be added.
fn count(counts: &mut Vec<Count>, name: &str, may_add: bool) -> bool {
    match counts.binary_search_by(|count| count.name.as_str().cmp(name)) {
        Ok(position) => counts[position].objects += 1,
        Err(position) if may_add => {
            counts.reserve_exact(1);
            counts.insert(position, Count { name: name.to_owned(), objects: 1 });
        }
        Err(_) => return false,
    }
    true
}

/// A long value keeps its start, and a digest that tells it from others.
pub(super) fn shortened(value: &str) -> String {
    match value.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}...{:016x}", &value[..end], record::digest(value)),
        None => value.to_owned(),
    }
}

impl KeyCounter {
    pub fn add(&mut self, item: &Item) {
        self.objects += 1;
        for (key, value) in &item.entries {
            let tally = self.keys.entry(key.clone()).or_default();
            tally.objects += 1;
            let known = tally.values.len();
            let may_add = known == 0 || (known < MOST_VALUES_OF_KEY && self.values < MOST_VALUES);
            tally.with_other_values += usize::from(!count(&mut tally.values, &shortened(value), may_add));
            self.values += tally.values.len() - known;
            for manager in item.managers_of(key) {
                let may_add = tally.managers.len() < MOST_VALUES_OF_KEY;
                count(&mut tally.managers, manager, may_add);
            }
        }
    }

    pub fn finish(self) -> KeyReport {
        let mut keys: Vec<_> = self.keys.into_iter().map(|(name, key)| Key { name, ..key }).collect();
        for key in &mut keys {
            key.values.sort_by_key(|count| Reverse(count.objects));
            key.managers.sort_by_key(|count| Reverse(count.objects));
        }
        keys.sort_by_key(|key| Reverse(key.objects));
        // Nobody chose the spelling of the others.
        let system = SystemKeys::default();
        let chosen: Vec<_> = keys.iter().filter(|it| !system.contains(&it.name)).collect();
        let (key_variants, value_variants) = (key_variants(&chosen), value_variants(&chosen));
        KeyReport { objects: self.objects, keys, key_variants, value_variants }
    }
}

fn names(counts: &[Count]) -> Vec<&str> {
    counts.iter().map(|count| &*count.name).collect()
}

fn key_variants(keys: &[&Key]) -> Vec<KeyVariants> {
    let spellings: Vec<_> = keys.iter().map(|it| &*it.name).collect();
    let values: Vec<_> = keys.iter().take(variants::MOST_COMPARED).map(|it| names(&it.values)).collect();
    let groups = variants::of_keys(&spellings, &values).into_iter().map(|(members, by_values)| {
        let counts = members.iter().map(|at| Count { name: keys[*at].name.clone(), objects: keys[*at].objects });
        KeyVariants { keys: counts.collect(), by_values }
    });
    groups.collect()
}

fn value_variants(keys: &[&Key]) -> Vec<ValueVariants> {
    let mut all = Vec::new();
    for Key { name: key, values, .. } in keys {
        for members in variants::of_values(&names(values)) {
            all.push(ValueVariants {
                key: key.clone(),
                values: members.iter().map(|at| values[*at].clone()).collect(),
            });
        }
    }
    all
}
