//! The namespaces that a webhook covers. A webhook has one selector, so rules with several need several webhooks.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{api::LabelOperator, rule::Term};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The terms of a selector. Without any, it is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespaces(Vec<Term>);

impl Namespaces {
    pub fn new(name: Option<&str>, selector: &[Term]) -> Self {
        let named = name.map(|name| term_on_names(LabelOperator::In, [name]));
        Self(named.into_iter().chain(selector.iter().cloned()).collect())
    }

    pub fn except<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.push(term_on_names(LabelOperator::NotIn, names));
        self
    }

    /// If it is just a list of values for one label. Those of one label can be joined.
    fn listed_key(&self) -> Option<&str> {
        match &self.0[..] {
            [Term { key, operator: LabelOperator::In, .. }] => Some(key),
            _ => None,
        }
    }

    /// Whether one selector could say both.
    pub fn can_join(&self, other: &Self) -> bool {
        self == other || (self.listed_key().is_some() && self.listed_key() == other.listed_key())
    }

    /// Only for one that it [can join](Self::can_join).
    pub fn join(&mut self, other: &Self) {
        if let ([ours @ Term { operator: LabelOperator::In, .. }], [theirs]) = (&mut self.0[..], &other.0[..]) {
            let values: BTreeSet<_> = ours.values.iter().chain(&theirs.values).cloned().collect();
            ours.values = values.into_iter().collect();
        }
    }

    /// The operator may be allowed to list a kind in the named namespaces alone, so those stay.
    fn widened(&self) -> Self {
        let is_name = |term: &&Term| term.key == NAME_LABEL && term.operator == LabelOperator::In;
        Self(self.0.iter().find(is_name).cloned().into_iter().collect())
    }

    /// Only a single term has an opposite that a selector can say.
    fn opposite(&self) -> Option<Term> {
        let [term] = &self.0[..] else { return None };
        let operator = match term.operator {
            LabelOperator::In => LabelOperator::NotIn,
            LabelOperator::NotIn => LabelOperator::In,
            LabelOperator::Exists => LabelOperator::DoesNotExist,
            LabelOperator::DoesNotExist => LabelOperator::Exists,
        };
        Some(Term { operator, ..term.clone() })
    }

    pub fn to_json(&self) -> Value {
        let term = |Term { key, operator, values }: &Term| json!({"key": key, "operator": operator, "values": values});
        json!({"matchExpressions": self.0.iter().map(term).collect::<Vec<_>>()})
    }
}

fn term_on_names<'a>(operator: LabelOperator, names: impl IntoIterator<Item = &'a str>) -> Term {
    Term { key: NAME_LABEL.to_owned(), operator, values: names.into_iter().map(str::to_owned).collect() }
}

fn joined(all: impl Iterator<Item = Namespaces>) -> Vec<Namespaces> {
    let mut joined: Vec<Namespaces> = Vec::new();
    for namespaces in all {
        if namespaces.0.is_empty() {
            return vec![namespaces];
        }
        match joined.iter_mut().find(|known| known.can_join(&namespaces)) {
            Some(known) => known.join(&namespaces),
            None => joined.push(namespaces),
        }
    }
    joined
}

/// Few selectors that cover each group, and overlap as little as selectors can. What an earlier group covers, a later
/// one need not. A group that would take more than `most` covers more than it asks for.
pub fn cover<G: Copy>(groups: &[(G, &BTreeSet<&Namespaces>)], most: usize) -> Vec<(G, Namespaces)> {
    let (mut selectors, mut covered) = (Vec::new(), Vec::new());
    for &(group, asked) in groups {
        let mut few = joined(asked.iter().copied().cloned());
        if few.len() > most {
            few = joined(few.iter().map(Namespaces::widened));
        }
        for namespaces in few {
            selectors.push((group, Namespaces([namespaces.0.as_slice(), &covered].concat())));
            if namespaces.0.is_empty() {
                return selectors;
            }
            covered.extend(namespaces.opposite());
        }
    }
    selectors
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has(Namespaces(terms): &Namespaces, labels: &[(&str, String)]) -> bool {
        terms.iter().all(|Term { key, operator, values }| {
            let value = labels.iter().find(|(name, _)| name == key).map(|(_, value)| value);
            match operator {
                LabelOperator::In => value.is_some_and(|value| values.contains(value)),
                LabelOperator::NotIn => value.is_none_or(|value| !values.contains(value)),
                LabelOperator::Exists => value.is_some(),
                LabelOperator::DoesNotExist => value.is_none(),
            }
        })
    }

    #[test]
    fn a_cover_has_all_that_was_asked_for_and_no_more_unless_it_is_widened() {
        let mut dice = fastrand::Rng::with_seed(1);
        let operators = [LabelOperator::In, LabelOperator::NotIn, LabelOperator::Exists, LabelOperator::DoesNotExist];
        for _ in 0..2000 {
            let most_terms = dice.usize(1..3);
            let mut random = || {
                let term = |dice: &mut fastrand::Rng| Term {
                    key: dice.choice(["a", "b", NAME_LABEL]).unwrap().to_owned(),
                    operator: dice.choice(operators).unwrap(),
                    values: vec![dice.u8(..3).to_string()],
                };
                Namespaces((0..dice.usize(1..=most_terms)).map(|_| term(&mut dice)).collect())
            };
            let all = [random(), random(), random(), random(), random()];
            let (first, second) = (all[..2].iter().collect(), all[2..].iter().collect());
            let labels: Vec<_> = ["a", "b", NAME_LABEL].map(|key| (key, dice.u8(..3).to_string())).into();
            let labels = &labels[dice.usize(..3)..];
            let asked = all.iter().position(|it| has(it, labels)).map(|index| usize::from(index >= 2));
            let calls = |most| -> Vec<_> {
                let selectors = cover(&[(0, &first), (1, &second)], most);
                selectors.into_iter().filter(|(_, it)| has(it, labels)).map(|(group, _)| group).collect()
            };
            assert_eq!(calls(8).first().copied(), asked, "{all:?} {labels:?}");
            assert!(most_terms > 1 || calls(8).len() <= 1, "{all:?} {labels:?}");
            assert!(asked.is_none_or(|asked| calls(0).first().is_some_and(|group| *group <= asked)));
        }
    }

    #[test]
    fn named_namespaces_are_never_widened() {
        let selector = |key: &str| [Term { key: key.to_owned(), operator: LabelOperator::Exists, values: Vec::new() }];
        let all = [Namespaces::new(Some("x"), &selector("a")), Namespaces::new(Some("y"), &selector("b"))];
        let expected = Namespaces(vec![term_on_names(LabelOperator::In, ["x", "y"])]);
        assert_eq!(cover(&[((), &all.iter().collect())], 1), [((), expected)]);
    }
}
