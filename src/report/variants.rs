//! Which names look like variants of each other. Each function takes the most frequent first, and returns groups of
//! positions.

use std::collections::{BTreeMap, BTreeSet};

/// Only so many are compared in pairs. The rest are found only if they differ in case or punctuation.
pub const MOST_COMPARED: usize = 100;
/// In a shorter word, one letter usually makes another word.
const SHORTEST_WITH_TYPO: usize = 5;

/// Without case and punctuation, but `1.10` is not `11.0`.
fn plain(text: &str) -> String {
    let mut plain = String::new();
    for word in text.to_lowercase().split(['-', '_', '.', ' ']).filter(|word| !word.is_empty()) {
        let is_digit = |c: char| c.is_ascii_digit();
        if plain.ends_with(is_digit) && word.starts_with(is_digit) {
            plain.push('.');
        }
        plain.push_str(word);
    }
    plain
}

/// Two letters are swapped, or one is left out. Another letter is no typo: `team-a` is not `team-b`.
fn is_typo(a: &str, b: &str) -> bool {
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    a.len().min(b.len()) >= SHORTEST_WITH_TYPO
        && a.len().abs_diff(b.len()) <= 1
        && digits(a) == digits(b)
        && strsim::osa_distance(a, b) == 1
        && (a.len() != b.len() || strsim::levenshtein(a, b) == 2)
}

/// For each name, the position of the first in its group.
struct Groups(Vec<usize>);

impl Groups {
    fn by_spelling(names: &[&str]) -> Self {
        let plains: Vec<_> = names.iter().map(|name| plain(name)).collect();
        let mut firsts = BTreeMap::new();
        let mut groups = Self(plains.iter().enumerate().map(|(at, it)| *firsts.entry(it).or_insert(at)).collect());
        // `zone` and `zone-a` differ by a word, however short.
        let words = |at: usize| names[at].split(['-', '_', '.', ' ']).filter(|word| word.len() == 1).count();
        groups.join_where(|a, b| words(a) == words(b) && is_typo(&plains[a], &plains[b]));
        groups
    }

    /// Returns the positions that it has brought into another group.
    fn join_where(&mut self, are_alike: impl Fn(usize, usize) -> bool) -> Vec<usize> {
        let mut joined = Vec::new();
        for b in 0..self.0.len().min(MOST_COMPARED) {
            for a in 0..b {
                let (kept, gone) = (self.0[a].min(self.0[b]), self.0[a].max(self.0[b]));
                if kept != gone && are_alike(a, b) {
                    self.0.iter_mut().filter(|first| **first == gone).for_each(|first| *first = kept);
                    joined.push(b);
                }
            }
        }
        joined
    }

    fn into_lists(self) -> impl Iterator<Item = Vec<usize>> {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for (at, first) in self.0.into_iter().enumerate().filter(|(at, first)| at != first) {
            lists.entry(first).or_insert_with(|| vec![first]).push(at);
        }
        lists.into_values()
    }
}

pub fn of_values(values: &[&str]) -> Vec<Vec<usize>> {
    Groups::by_spelling(values).into_lists().collect()
}

/// `values` are those of the first keys. Each group comes with whether it took them to find it.
pub fn of_keys(keys: &[&str], values: &[Vec<&str>]) -> Vec<(Vec<usize>, bool)> {
    let mut groups = Groups::by_spelling(keys);
    let is_prefixed = |long: &str, short| long.split_once('/').is_some_and(|(_, name)| plain(name) == plain(short));
    groups.join_where(|a, b| is_prefixed(keys[a], keys[b]) || is_prefixed(keys[b], keys[a]));

    // As with `team` and `owner`. Numbers and answers are the same for any key.
    let is_telling = |value: &String| {
        value.chars().any(char::is_alphabetic)
            && !["true", "false", "yes", "no", "enabled", "disabled"].contains(&&**value)
    };
    let telling = |values: &Vec<&str>| values.iter().map(|it| plain(it)).filter(is_telling).collect::<BTreeSet<_>>();
    let values: Vec<_> = values.iter().map(telling).collect();
    let by_values = groups.join_where(|a, b| {
        let (Some(a), Some(b)) = (values.get(a), values.get(b)) else { return false };
        let common = a.intersection(b).count();
        common > 0 && 2 * common > a.len().min(b.len()) && (common > 1 || a.len().max(b.len()) <= 3)
    });
    groups.into_lists().map(|list| (list.clone(), list.iter().any(|at| by_values.contains(at)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_punctuation_and_typos_make_variants_and_numbering_does_not() {
        for (a, b, expected) in [
            ("payments", "Payments", true),
            ("data-eng", "data_eng", true),
            ("platform", "platfrom", true),
            ("payments", "payment", true),
            ("cost-centre", "costCenter", true),
            ("team-a", "team-b", false),
            ("worker", "worker-a", false),
            ("shard-1", "shard-11", false),
            ("1.10", "11.0", false),
            ("red", "read", false),
        ] {
            assert_eq!(of_values(&[a, b]).len(), usize::from(expected), "{a} {b}");
        }
    }

    #[test]
    fn keys_are_also_variants_by_their_domain_or_their_values() {
        let keys = ["team", "app", "Team", "owner", "example.com/app", "a.io/name", "b.io/name", "tls", "backup"];
        let values = ["red blue green", "web db", "red", "Red blue ann", "", "", "", "true false", "true false"];
        let values = values.map(|values| values.split_whitespace().collect());
        assert_eq!(of_keys(&keys, &values), [(vec![0, 2, 3], true), (vec![1, 4], false)]);
    }
}
