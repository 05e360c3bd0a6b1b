//! What a rule writes to one map or list, and which entries it takes from a source for that.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use super::{Choice, Destination, Evaluations, Formula, Keys, Layout, SystemKeys};
use crate::{
    api::Writes,
    expression::Inputs,
    object::{Path, Reached, Snapshot, Str, json, record},
};

/// Where a mapping writes and which keys, without its values. The inventory keeps this of every mapping.
#[derive(Clone, Debug)]
pub struct Footprint {
    pub destination: Destination,
    pub keys: Keys,
    pub stored: Writes,
}

impl Footprint {
    pub fn new(stored: Writes, system: &SystemKeys) -> Result<Self, String> {
        let metadata = [Path::labels(), Path::annotations()].into_iter().find(|path| **path.text() == *stored.path);
        let destination =
            metadata.map_or_else(|| Destination::field(&stored), |path| Ok(Destination::metadata(path)))?;
        Ok(Self { destination, keys: Keys::new(&stored, system), stored })
    }
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub footprint: Footprint,
    pub from: Path,
    pub transform_key: Option<Formula>,
    pub transform_value: Option<Formula>,
    pub set_from: BTreeMap<Str, Path>,
    pub compute: BTreeMap<Str, Formula>,
    pub set: BTreeMap<Str, Str>,
    pub defaults: BTreeMap<Str, Str>,
    /// The keys of `remove`.
    pub retired: BTreeSet<Str>,
    /// The source is the target itself.
    pub is_reflexive: bool,
}

/// What expressions see.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub inputs: Inputs<'a>,
    pub evaluations: &'a Evaluations,
}

/// What a mapping takes from one source.
#[derive(Debug, Default)]
pub struct Selection {
    pub entries: BTreeMap<Str, Entry>,
    /// System keys that a wildcard passed over.
    pub skipped: Vec<Str>,
    /// The same, each with the name that a copy of it would have.
    pub earlier_copies: Vec<(Str, Str)>,
    /// Why it is unknown which keys it would select.
    pub failure: Option<(Option<Str>, Str)>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// Or why it cannot be written.
    pub value: Result<Str, Str>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A literal of `set`.
    Rule,
    Default,
    /// The expression of `compute`.
    Computed,
    /// This key of this map on the source.
    Key(Path, Str),
    /// An item of a list on the source.
    Value(Path),
}

const NESTED: &str = "the source's value is a map or a list";
/// That one rule copies to one target.
pub const MAX_KEYS: usize = 10_000;
pub const TOO_MANY_KEYS: &str = "the sources give more keys than the limit of 10,000 for one target; narrow include";
const TOO_MANY_STEPS: &str =
    "going through the sources passes the step limit for one target; narrow spec.source or from";
/// Three times the longest key of a label.
const MAX_KEY_BYTES: usize = 1024;
const TOO_LONG: &str = "the key, or what the rule makes of it, passes the limit of 1,024 bytes";
/// How much text a step reads, how many patterns it tries, and how many it takes to copy a key.
const BYTES_PER_STEP: usize = 16;
const PATTERNS_PER_STEP: usize = 4;
const STEPS_PER_COPY: usize = 8;

impl Mapping {
    /// The paths that it reads on a source, other than by expressions.
    pub fn reads(&self) -> impl Iterator<Item = &Path> {
        self.footprint.keys.copies_any().then_some(&self.from).into_iter().chain(self.set_from.values())
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.transform_key.iter().chain(&self.transform_value).chain(self.compute.values())
    }

    /// Whether a source may have a say in this key.
    pub fn may_read_source_for(&self, key: &str) -> bool {
        let is_computed_from_it = self.compute.get(key).is_some_and(Formula::reads_sources);
        !self.set.contains_key(key)
            && (is_computed_from_it || (!self.compute.contains_key(key) && self.reads().next().is_some()))
    }

    /// Whether targets of one source may differ in this key.
    pub fn reads_target_for(&self, key: &str) -> bool {
        self.transform_key.iter().chain(&self.transform_value).chain(self.compute.get(key)).any(Formula::reads_target)
    }

    /// The keys that get their value from the request that creates the target, and keep it.
    pub fn keys_of_request(&self) -> impl Iterator<Item = &Str> {
        let computed =
            self.compute.iter().filter(|(key, formula)| formula.reads_request && !self.set.contains_key(*key));
        computed.map(|(key, _)| key)
    }

    /// The keys at `from` with their values, `None` for a nested one. Nothing if `from` is no map or list of entries.
    pub fn candidates(&self, source: Reached) -> Option<Vec<(Str, Option<Str>)>> {
        let Some((source, from)) = source.resolve(&self.from) else { return Some(Vec::new()) };
        if let Some(map) = source.metadata_map(&from) {
            let ordinary = map.iter().filter(|(key, _)| !key.starts_with(record::PREFIX));
            return Some(ordinary.map(|(key, value)| (key.clone(), Some(value.clone()))).collect());
        }
        let entries = if self.footprint.destination.layout == Layout::TaintList { json::taints } else { json::entries };
        source.json(&from).map_or_else(|| matches!(source.value(&from), Ok(None)).then(Vec::new), entries)
    }

    /// Whether two revisions of a source are the same to it, expressions aside.
    pub fn reads_alike(&self, old: &Snapshot, new: &Snapshot) -> bool {
        let selected = |source: &Snapshot| {
            let mut entries = self.candidates(source.into())?;
            entries.retain_mut(|(key, value)| match self.footprint.keys.passes_over(key) {
                Some(Choice::System(_)) => {
                    *value = None;
                    true
                }
                refusal => refusal.is_none(),
            });
            Some(entries)
        };
        self.set_from.values().all(|path| old.value(path) == new.value(path))
            && (!self.footprint.keys.copies_any() || selected(old) == selected(new))
    }

    /// The steps up to `setFrom`. An error names the limit that has cut them short.
    pub fn select(&self, source: Reached, context: Context) -> Result<Selection, &'static str> {
        let mut selection = Selection::default();
        if self.footprint.keys.copies_any() {
            self.copy(source, context, &mut selection)?;
        }
        // Many keys may name one large value.
        let mut values = BTreeMap::new();
        for (key, path) in &self.set_from {
            if !values.contains_key(path) {
                spend(context, steps_to_read(source, path))?;
            }
            let value = values.entry(path).or_insert_with(|| source.value(path).map_err(|_| NESTED.into()));
            let Some(value) = value.clone().transpose() else { continue };
            if path.split_key().is_some_and(|(map, from)| self.is_same_entry(&map, from, key)) {
                continue;
            }
            let origin = path.split_key().map(|(map, key)| Origin::Key(map, key.clone()));
            let origin = origin.unwrap_or_else(|| Origin::Value(path.clone()));
            selection.entries.insert(key.clone(), Entry { value, origin });
        }
        Ok(selection)
    }

    /// Whether a value at this path of the source would be written as `name`.
    pub fn takes(&self, path: &Path, name: &str) -> bool {
        let is_copied = |key: &str| match self.transform_key {
            Some(_) => self.footprint.keys.passes_over(key).is_none(),
            None => matches!(self.footprint.keys.choose(key), Choice::Copy(copy) if copy == name),
        };
        self.set_from.get(name) == Some(path)
            || self.compute.contains_key(name)
            || path.split_key().is_some_and(|(map, key)| map == self.from && is_copied(key))
    }

    /// An entry cannot be its own source.
    fn is_same_entry(&self, map: &Path, key: &str, name: &str) -> bool {
        self.is_reflexive && key == name && *map == self.footprint.destination.path
    }

    fn copy(&self, source: Reached, context: Context, selection: &mut Selection) -> Result<(), &'static str> {
        spend(context, steps_to_read(source, &self.from))?;
        let (keys, candidates) = (&self.footprint.keys, self.candidates(source));
        if candidates.is_none() {
            let why = format!("{} is not a map on the source, nor a list of keys and values; check from", self.from);
            selection.failure = Some((None, why.into()));
        }
        for (key, value) in candidates.into_iter().flatten() {
            spend(context, (1 + keys.patterns() / PATTERNS_PER_STEP) * (1 + key.len() / 256))?;
            let too_long = || Some((Some(format!("{key:.64}").into()), TOO_LONG.into()));
            let inputs = Inputs { key: Some(&key), value: value.as_deref(), ..context.inputs };
            let transformed = |formula: &Formula| formula.text(&inputs, context.evaluations);
            let choice = match (keys.passes_over(&key), &self.transform_key) {
                (Some(refusal), _) => refusal,
                _ if key.len() > MAX_KEY_BYTES => {
                    selection.failure = too_long();
                    continue;
                }
                (None, None) => keys.name(&key, &key),
                (None, Some(formula)) => match transformed(formula) {
                    Some(Ok(transformed)) if transformed.len() > MAX_KEY_BYTES => {
                        selection.failure = too_long();
                        continue;
                    }
                    Some(Ok(transformed)) => keys.name(&key, &transformed),
                    Some(Err(why)) => {
                        selection.failure = Some((Some(key), why));
                        continue;
                    }
                    None => continue,
                },
            };
            let name = match choice {
                Choice::NotIncluded | Choice::Excluded => continue,
                Choice::System(name) => {
                    selection.skipped.push(if self.transform_key.is_some() { key.clone() } else { name.into() });
                    selection.earlier_copies.extend(keys.earlier_copy(&key).map(|copy| (key, copy.into())));
                    continue;
                }
                Choice::Copy(name) if name.len() > MAX_KEY_BYTES => {
                    selection.failure = too_long();
                    continue;
                }
                Choice::Copy(name) if self.is_same_entry(&self.from, &key, &name) => continue,
                Choice::Copy(name) if *name == *key => key.clone(),
                Choice::Copy(name) => name.into(),
            };
            spend(context, STEPS_PER_COPY)?;
            if selection.entries.len() > MAX_KEYS {
                return Err(TOO_MANY_KEYS);
            }
            let value = match (&value, &self.transform_value) {
                (None, _) => Some(Err(NESTED.into())),
                (Some(_), Some(formula)) => transformed(formula),
                (Some(value), None) => Some(Ok(value.clone())),
            };
            let Some(value) = value else { continue };
            match selection.entries.entry(name) {
                btree_map::Entry::Vacant(vacant) => {
                    vacant.insert(Entry { value, origin: Origin::Key(self.from.clone(), key) });
                }
                btree_map::Entry::Occupied(mut taken) => {
                    if let Entry { value, origin: Origin::Key(_, first) } = taken.get_mut() {
                        *value = Err(if *first == key {
                            "the source's list has this key more than once".into()
                        } else {
                            format!("the source's {first:?} and {key:?} both get this name").into()
                        });
                    }
                }
            }
        }
        Ok(())
    }
}

fn spend(context: Context, steps: usize) -> Result<(), &'static str> {
    if context.evaluations.costs.spend(steps) { Ok(()) } else { Err(TOO_MANY_STEPS) }
}

fn steps_to_read(source: Reached, path: &Path) -> usize {
    1 + source.object.json(path).map_or(0, str::len) / BYTES_PER_STEP
}
