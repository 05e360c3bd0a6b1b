use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use serde_json::Value;

use super::syntax;
use crate::{
    api::{LabelOperator, LabelSelector},
    object::{Entries, Path, Snapshot, Str},
};

/// A label selector. It is evaluated here, because one on the server would hide a target that stopped matching.
/// Its terms are sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    pub key: String,
    pub operator: LabelOperator,
    pub values: Vec<String>,
}

impl Term {
    fn accepts(&self, value: Option<&Str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| **listed == **value));
        match self.operator {
            LabelOperator::In => listed(),
            LabelOperator::NotIn => !listed(),
            LabelOperator::Exists => value.is_some(),
            LabelOperator::DoesNotExist => value.is_none(),
        }
    }
}

impl Selector {
    pub fn parse(selector: &LabelSelector) -> Result<Self, String> {
        let selector = Self::unchecked(selector.clone());
        for Term { key, operator, values } in &selector.0 {
            let valid = syntax::label_key(key).and(values.iter().try_for_each(|value| syntax::label_value(value)));
            valid.map_err(|why| format!("{key:?}: {why}"))?;
            if matches!(operator, LabelOperator::In | LabelOperator::NotIn) == values.is_empty() {
                return Err(format!("{key:?}: only In and NotIn have values, and they need some"));
            }
        }
        Ok(selector)
    }

    /// The selector in a workload's or Service's JSON: a label selector or a plain map. An empty one selects nothing.
    pub fn of_workload(json: &str) -> Option<Self> {
        let selector = match serde_json::from_str::<BTreeMap<String, Value>>(json).ok()? {
            plain if plain.values().all(Value::is_string) => {
                LabelSelector { match_labels: serde_json::from_str(json).ok(), match_expressions: None }
            }
            _ => serde_json::from_str(json).ok()?,
        };
        Some(Self::unchecked(selector)).filter(|selector| !selector.selects_all())
    }

    /// A label selector in any object. An empty one selects everything, and an absent or invalid one is `None`.
    pub fn of_json(json: &Value) -> Option<Self> {
        Self::parse(&LabelSelector::deserialize(json).ok()?).ok()
    }

    /// The terms whose keys have this prefix, without it.
    #[must_use]
    pub fn below(&self, prefix: &str) -> Self {
        let below = |term: &Term| Some(Term { key: term.key.strip_prefix(prefix)?.to_owned(), ..term.clone() });
        Self(self.0.iter().filter_map(below).collect())
    }

    /// The selector by which `match.by: Selector` pairs a source.
    pub fn of_source(source: &Snapshot) -> Option<Self> {
        Self::of_workload(source.json(Self::path())?)
    }

    pub fn path() -> &'static Path {
        static PATH: LazyLock<Path> = LazyLock::new(|| Path::of(&["spec", "selector"]));
        &PATH
    }

    fn unchecked(selector: LabelSelector) -> Self {
        let labels = selector.match_labels.into_iter().flatten();
        let labels = labels.map(|(key, value)| Term { key, operator: LabelOperator::In, values: vec![value] });
        let expressions = selector.match_expressions.into_iter().flatten().map(|requirement| Term {
            key: requirement.key,
            operator: requirement.operator,
            values: requirement.values.unwrap_or_default(),
        });
        let mut terms: Vec<_> = labels.chain(expressions).collect();
        terms.sort_by(|a, b| a.key.cmp(&b.key));
        Self(terms)
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn matches(&self, labels: &Entries) -> bool {
        self.0.iter().all(|term| term.accepts(labels.get(&term.key)))
    }

    /// How many of its terms the labels fail.
    pub fn misses(&self, labels: &Entries) -> usize {
        self.0.iter().filter(|term| !term.accepts(labels.get(&term.key))).count()
    }

    /// How many of its terms on `key` this value fails.
    pub fn misses_on(&self, key: &str, value: Option<&Str>) -> usize {
        self.terms_on(key).filter(|term| !term.accepts(value)).count()
    }

    fn terms_on(&self, key: &str) -> impl Iterator<Item = &Term> {
        self.0.iter().skip(self.0.partition_point(|term| *term.key < *key)).take_while(move |term| term.key == key)
    }

    pub fn selects_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn uses(&self, key: &str) -> bool {
        self.terms_on(key).next().is_some()
    }

    /// For indexes: each key that a match must have, with the values that it may have there (empty for any).
    pub fn required(&self) -> impl Iterator<Item = (&str, &[String])> {
        let required = self.0.iter().filter(|term| matches!(term.operator, LabelOperator::In | LabelOperator::Exists));
        required.map(|term| (term.key.as_str(), term.values.as_slice()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workloads_selector_may_have_either_form_and_an_empty_one_selects_nothing() {
        let labels: Entries = [("app".into(), "db".into())].into_iter().collect();
        for (json, selects) in [
            (r#"{"app":"db"}"#, true),
            (r#"{"app":"web"}"#, false),
            (r#"{"matchLabels":{"app":"db"}}"#, true),
            (r#"{"matchExpressions":[{"key":"app","operator":"Exists"}]}"#, true),
            (r#"{"matchExpressions":[{"key":"app","operator":"DoesNotExist"}]}"#, false),
            (r#"{"matchExpressions":[{"key":"app","operator":"NotIn","values":["db"]}]}"#, false),
            (r#"{"matchExpressions":[{"key":"tier","operator":"NotIn","values":["db"]}]}"#, true),
            (r#"{"matchLabels":{}}"#, false),
            ("{}", false),
            (r#""app=db""#, false),
        ] {
            assert_eq!(Selector::of_workload(json).is_some_and(|s| s.matches(&labels)), selects, "{json}");
        }
    }
}
