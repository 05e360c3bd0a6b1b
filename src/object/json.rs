//! Reading parts of a JSON text without building the rest. Numbers keep the spelling that the server gave them.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::value::RawValue;

use super::{Path, Step, Str};

pub type Members<'a> = BTreeMap<String, &'a RawValue>;

/// A map or a list, where one value was expected.
#[derive(Debug, PartialEq, Eq)]
pub struct Nested;

pub fn members(json: &str) -> Option<Members<'_>> {
    serde_json::from_str(json).ok()
}

pub fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

/// The text of the value at `path`. A `null` counts as absent. For a path with `[*]`, it is a list of all the values.
pub fn descend<'a>(root: &Members<'a>, path: &Path) -> Option<Cow<'a, str>> {
    descend_among(root, path, 0, &mut Parsed::default())
}

/// The large maps and lists of one text, by their address, since a thousand paths may lead through each.
#[derive(Default)]
pub(super) struct Parsed<'a> {
    maps: BTreeMap<usize, Option<Members<'a>>>,
    lists: BTreeMap<usize, Option<Vec<&'a RawValue>>>,
    /// A step has asked a list for a field, or a single value for anything.
    pub has_misstep: bool,
}

impl<'a> Parsed<'a> {
    fn below(&mut self, node: &'a RawValue, step: &Step) -> Vec<&'a RawValue> {
        const LARGE: usize = 4096;
        let (json, mut passing) = (node.get(), Self::default());
        self.has_misstep |= !json.starts_with(['{', 'n']) && (step.key().is_some() || !json.starts_with('['));
        let kept = if json.len() > LARGE { self } else { &mut passing };
        if let Step::Key(key) = step {
            let map = kept.maps.entry(json.as_ptr().addr()).or_insert_with(|| members(json));
            return map.iter().filter_map(|map| map.get(&**key).copied()).collect();
        }
        let list = kept.lists.entry(json.as_ptr().addr()).or_insert_with(|| items(json)).as_deref().unwrap_or_default();
        match step {
            Step::Index(index) => list.get(*index).copied().into_iter().collect(),
            _ => list.to_vec(),
        }
    }
}

/// `root` is what lies so many steps along the path.
pub(super) fn descend_among<'a>(
    root: &Members<'a>,
    path: &Path,
    depth: usize,
    parsed: &mut Parsed<'a>,
) -> Option<Cow<'a, str>> {
    let (first, rest) = path.steps().get(depth..)?.split_first()?;
    let top = vec![*root.get(&**first.key()?)?];
    let found =
        rest.iter().fold(top, |nodes, step| nodes.into_iter().flat_map(|node| parsed.below(node, step)).collect());
    if path.has_wildcard() {
        return serde_json::to_string(&found).ok().map(Cow::Owned);
    }
    found.first().map(|node| Cow::Borrowed(node.get())).filter(|json| json != "null")
}

/// The entries of a map, or of a list of `{key, value}`, `{name, value}` or `"key=value"`. A nested value is `None`.
pub fn entries(json: &str) -> Option<Vec<(Str, Option<Str>)>> {
    entries_of(json, false)
}

/// The same, but an item with an `effect` has the value `value:effect`.
pub fn taints(json: &str) -> Option<Vec<(Str, Option<Str>)>> {
    entries_of(json, true)
}

fn entries_of(json: &str, with_effects: bool) -> Option<Vec<(Str, Option<Str>)>> {
    let entry = |key: Str, value: &RawValue| Some((key, scalar(value.get()).transpose()?.ok()));
    if let Some(members) = members(json) {
        return Some(members.into_iter().filter_map(|(key, value)| entry(key.into(), value)).collect());
    }
    let (items, mut entries, mut has_keys) = (items(json)?, Vec::new(), false);
    for item in &items {
        if let Ok(text) = serde_json::from_str::<String>(item.get()) {
            has_keys = true;
            entries.extend(text.split_once('=').map(|(key, value)| (key.into(), Some(value.into()))));
            continue;
        }
        // A toleration may have no key.
        let item = members(item.get())?;
        let Some(key) = item.get("key").or(item.get("name")).and_then(|key| scalar(key.get()).ok()?) else { continue };
        has_keys = true;
        let text = |field| item.get(field).and_then(|value| scalar(value.get()).ok()?);
        match item.get("value") {
            _ if let Some(effect) = text("effect").filter(|_| with_effects) => {
                entries.push((key, Some(format!("{}:{effect}", text("value").unwrap_or_default()).into())));
            }
            Some(value) => entries.extend(entry(key, value)),
            // The server leaves out an empty value.
            None => entries.extend((!item.contains_key("valueFrom")).then(|| (key, Some(Str::default())))),
        }
    }
    (has_keys || items.is_empty()).then_some(())?;
    entries.sort();
    entries.dedup();
    Some(entries)
}

/// A string as it is, a number or boolean as its JSON text, and `null` as nothing.
pub fn scalar(json: &str) -> Result<Option<Str>, Nested> {
    match json.as_bytes().first() {
        Some(b'{' | b'[') => Err(Nested),
        Some(b'"') => serde_json::from_str::<String>(json).map(|text| Some(text.into())).map_err(|_| Nested),
        Some(b'n') | None => Ok(None),
        Some(_) => Ok(Some(json.into())),
    }
}
