//! Which keys a mapping selects, and what it calls them on the target.

use std::collections::BTreeSet;

use super::{SystemKeys, pattern::Pattern};
use crate::api::{Writes, is_off_limits};

#[derive(Clone, Debug)]
pub struct Keys {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
    rename: Vec<(Pattern, Pattern)>,
    /// Longest first.
    replace: Vec<(String, String)>,
    /// Replacing cannot be undone, so the patterns are replaced too. That errs towards accepting a claim.
    replaced_outputs: Vec<Pattern>,
    named: BTreeSet<String>,
    /// The names that keys get which a pattern spells out without a wildcard.
    spelled_out: BTreeSet<String>,
    is_transformed: bool,
    system: SystemKeys,
}

/// What a mapping makes of one key of the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    NotIncluded,
    Excluded,
    /// Passed over, because this key (the source's, or its new name) is a system key.
    System(String),
    Copy(String),
}

impl Keys {
    pub fn new(writes: &Writes, system: &SystemKeys) -> Self {
        let mut replace: Vec<_> =
            writes.replace_in_keys.clone().into_iter().filter(|(old, _)| !old.is_empty()).collect();
        replace.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));
        let mut keys = Self {
            include: writes.include.iter().map(Pattern::new).collect(),
            exclude: writes.exclude.iter().map(Pattern::new).collect(),
            rename: writes.rename.iter().map(|rename| (Pattern::new(&rename.from), Pattern::new(&rename.to))).collect(),
            replace,
            replaced_outputs: Vec::new(),
            named: writes.keys.iter().cloned().collect(),
            spelled_out: BTreeSet::new(),
            is_transformed: writes.transforms_keys,
            system: system.clone(),
        };
        let replaced = |pattern: &Pattern| {
            Pattern::new(pattern.as_str().split('*').map(|part| keys.replace_in(part)).collect::<Vec<_>>().join("*"))
        };
        if !keys.replace.is_empty() {
            keys.replaced_outputs =
                keys.include.iter().chain(keys.rename.iter().map(|(_, to)| to)).map(replaced).collect();
        }
        let whole = keys.include.iter().chain(keys.rename.iter().map(|(from, _)| from)).filter(|it| !it.has_wildcard());
        let copies = whole.filter_map(|pattern| match keys.choose(pattern.as_str()) {
            Choice::Copy(name) if !keys.is_transformed => Some(name),
            _ => None,
        });
        keys.spelled_out = copies.collect();
        keys
    }

    /// The keys that the rule names in full, as they are called on the target.
    pub fn in_full(&self) -> impl Iterator<Item = &String> {
        self.named.iter().chain(&self.spelled_out)
    }

    pub fn copies_any(&self) -> bool {
        !self.include.is_empty()
    }

    /// How many patterns a key is held against, at worst.
    pub(super) fn patterns(&self) -> usize {
        self.include.len() + self.exclude.len() + self.rename.len() + self.replace.len()
    }

    pub fn choose(&self, key: &str) -> Choice {
        self.choose_among(key, |key| self.system.contains(key))
    }

    /// Whether the pattern of `include` at this index gets the key copied.
    pub(super) fn copies_by(&self, index: usize, key: &str) -> bool {
        self.include.get(index).is_some_and(|pattern| pattern.matches(key) && self.permits(pattern, key))
            && self.passes_over(key).is_none()
            && (self.is_transformed || matches!(self.choose(key), Choice::Copy(_)))
    }

    /// The name that a copy of the key has if it was made before that became a system key.
    pub(super) fn earlier_copy(&self, key: &str) -> Option<String> {
        match self.choose_among(key, is_off_limits) {
            Choice::Copy(name) => Some(name),
            _ => None,
        }
    }

    fn choose_among(&self, key: &str, is_system: impl Fn(&str) -> bool) -> Choice {
        self.refusal(key, &is_system).unwrap_or_else(|| self.name_among(key, key, &is_system))
    }

    /// Why the key is not selected, if it is not.
    pub fn passes_over(&self, key: &str) -> Option<Choice> {
        self.refusal(key, &|key| self.system.contains(key))
    }

    /// The name of a selected key, which `transform.key` has made into `transformed`.
    pub(super) fn name(&self, key: &str, transformed: &str) -> Choice {
        self.name_among(key, transformed, &|key| self.system.contains(key))
    }

    fn refusal(&self, key: &str, is_system: &impl Fn(&str) -> bool) -> Option<Choice> {
        if !self.include.iter().any(|pattern| pattern.matches(key)) {
            return Some(Choice::NotIncluded);
        }
        if self.exclude.iter().any(|pattern| pattern.matches(key)) {
            return Some(Choice::Excluded);
        }
        let is_asked_for = || self.include.iter().any(|pattern| pattern.matches(key) && asks_for(pattern, key));
        (is_system(key) && !is_asked_for()).then(|| Choice::System(key.to_owned()))
    }

    fn name_among(&self, key: &str, transformed: &str, is_system: &impl Fn(&str) -> bool) -> Choice {
        let renamed = self.rename.iter().find_map(|(from, to)| Some((to, to.fill(from.capture(transformed)?))));
        let name = self.replace_in(renamed.as_ref().map_or(transformed, |(_, name)| name));
        if name == key || !is_system(&name) || renamed.is_some_and(|(to, _)| asks_for(to, &name)) {
            Choice::Copy(name)
        } else {
            Choice::System(name)
        }
    }

    fn permits(&self, pattern: &Pattern, key: &str) -> bool {
        !self.system.contains(key) || asks_for(pattern, key)
    }

    /// One pass, so that a replacement is never replaced in turn.
    fn replace_in(&self, key: &str) -> String {
        let (mut name, mut rest) = (String::with_capacity(key.len()), key.chars());
        loop {
            let text = rest.as_str();
            if let Some((new, after)) = self.replace.iter().find_map(|(old, new)| Some((new, text.strip_prefix(old)?)))
            {
                name.push_str(new);
                rest = after.chars();
            } else if let Some(kept) = rest.next() {
                name.push(kept);
            } else {
                return name;
            }
        }
    }

    /// Whether some source could make the mapping write `name`. A claim on any other key is forged.
    pub fn may_write(&self, name: &str) -> bool {
        if is_off_limits(name) {
            return false;
        }
        let comes_from = |key: &str| matches!(self.choose(key), Choice::Copy(copy) if copy == name);
        self.named.contains(name)
            || comes_from(name)
            || self.rename.iter().any(|(from, to)| match to.capture(name) {
                Some(_) if from.has_wildcard() && !to.has_wildcard() => self.copies_any() && self.permits(to, name),
                captured => captured.is_some_and(|captured| comes_from(&from.fill(captured))),
            })
            || self.may_write_with_replacements(name)
            || (self.is_transformed && self.may_write_transformed(name))
    }

    fn may_write_transformed(&self, name: &str) -> bool {
        let mut patterns = self.include.iter().chain(self.rename.iter().map(|(_, to)| to));
        self.copies_any() && (!self.system.contains(name) || patterns.any(|it| it.matches(name) && asks_for(it, name)))
    }

    fn may_write_with_replacements(&self, name: &str) -> bool {
        self.replace.iter().any(|(_, new)| name.contains(new))
            && self.replaced_outputs.iter().any(|output| output.matches(name) && self.permits(output, name))
    }
}

fn asks_for(pattern: &Pattern, system_key: &str) -> bool {
    pattern.spells_out(system_key) && !is_off_limits(system_key)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn keys(mut writes: Value) -> Keys {
        writes["path"] = json!("metadata.labels");
        Keys::new(&serde_json::from_value(writes).unwrap(), &SystemKeys::default())
    }

    #[test]
    fn keys_are_selected_then_renamed_then_replaced() {
        let copy = |name: &str| Choice::Copy(name.to_owned());
        let system = |name: &str| Choice::System(name.to_owned());
        let rename =
            |from, to| json!({"include": ["*"], "rename": [{"from": from, "to": to}, {"from": "*", "to": "z"}]});
        for (mapping, key, choice) in [
            (json!({}), "a", Choice::NotIncluded),
            (json!({"include": ["*"], "exclude": ["a*"]}), "ab", Choice::Excluded),
            (json!({"include": ["*"]}), "k8s.io/a", system("k8s.io/a")),
            (json!({"include": ["*", "k8s.io/*"]}), "k8s.io/a", copy("k8s.io/a")),
            (json!({"include": ["metasync.dev/shard"]}), "metasync.dev/shard", system("metasync.dev/shard")),
            (rename("cost.io/*", "billing-*"), "cost.io/id", copy("billing-id")),
            (rename("x-*", "*"), "x-job-name", system("job-name")),
            (rename("*", "k8s.io/*"), "a", copy("k8s.io/a")),
            (rename("*", "metasync.dev/*"), "shard", system("metasync.dev/shard")),
            (json!({"include": ["*"], "replaceInKeys": {"/": "_", "_": "-"}}), "a/b_c", copy("a_b-c")),
            (json!({"include": ["*"], "replaceInKeys": {"_": "/"}}), "k8s.io_a", system("k8s.io/a")),
        ] {
            assert_eq!(keys(mapping.clone()).choose(key), choice, "{mapping} on {key}");
        }
    }

    #[test]
    fn claims_outside_the_mapping_are_not_accepted() {
        let renaming = json!({"include": ["a*"], "exclude": ["ax"], "rename": [{"from": "a*", "to": "b*"}]});
        for (mapping, name, accepted) in [
            (json!({"include": ["*"]}), "pod-template-hash", false),
            (json!({"keys": ["pod-template-hash"]}), "pod-template-hash", true),
            (json!({"include": ["a/*"], "replaceInKeys": {"/": "_"}}), "a_b", true),
            (json!({"include": ["a/*"], "replaceInKeys": {"/": "_"}}), "c_b", false),
            (renaming.clone(), "b1", true),
            (renaming.clone(), "a1", false),
            (renaming, "bx", false),
        ] {
            assert_eq!(keys(mapping.clone()).may_write(name), accepted, "{mapping} on {name}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn whatever_a_mapping_writes_it_may_later_remove(
            include in "[ab/]{0,2}\\*[ab/]?",
            rename in prop::option::of(("[ab/]?\\*[ab/]?", "[ab/]\\*?[ab/]?")),
            replacement in prop::option::of("[a_]{0,2}"),
            key in "[ab/]{1,4}",
        ) {
            let rename: Vec<_> = rename.iter().map(|(from, to)| json!({"from": from, "to": to})).collect();
            let replace = replacement.map_or(json!({}), |new| json!({"/": new}));
            let keys = keys(json!({"include": [include], "rename": rename, "replaceInKeys": replace}));
            if let Choice::Copy(name) = keys.choose(&key) {
                prop_assert!(keys.may_write(&name));
            }
        }
    }
}
