//! The entries that one mapping gives, for the steps and expressions that the script uses.

use serde_json::Value;

use super::object::{items, pairs, text};

/// For `transform.value`.
pub const UPPER_CASE: &str = "value.upperAscii()";
/// For `compute`.
pub const SOURCE_AND_TIER: &str = "source.metadata.labels['k0'] + '-' + target.metadata.labels['tier']";

/// The part of a mapping that gives a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Set,
    /// It is copied, or computed.
    Source,
    Default,
}

/// Every key that it might give a value. `from` is the map of the source that it copies.
pub fn keys<'a>(mapping: &'a Value, from: &'a Value) -> impl Iterator<Item = &'a String> {
    [from, &mapping["compute"], &mapping["set"], &mapping["defaults"]].into_iter().flat_map(pairs).map(|(key, _)| key)
}

pub fn value(mapping: &Value, key: &str, from: &Value, source: &Value, target: &Value) -> Option<(String, Step)> {
    let literal = |step: &str| mapping[step][key].as_str().map(str::to_owned);
    let computed = || compute(mapping["compute"][key].as_str()?, source, target);
    let copied = || {
        let value = from[key].as_str().filter(|_| includes(mapping, key))?;
        Some(transform(&mapping["transform"]["value"], value))
    };
    let set = literal("set").zip(Some(Step::Set));
    set.or_else(|| computed().or_else(copied).zip(Some(Step::Source)))
        .or_else(|| literal("defaults").zip(Some(Step::Default)))
}

pub fn may_write(mapping: &Value, key: &str) -> bool {
    includes(mapping, key) || ["compute", "set", "defaults"].into_iter().any(|step| !mapping[step][key].is_null())
}

fn includes(mapping: &Value, key: &str) -> bool {
    let matches = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == key, |prefix| key.starts_with(prefix));
    items(&mapping["include"]).map(text).any(matches)
}

fn transform(expression: &Value, value: &str) -> String {
    match expression.as_str() {
        None => value.to_owned(),
        Some(UPPER_CASE) => value.to_ascii_uppercase(),
        Some(other) => panic!("the model cannot evaluate {other}"),
    }
}

fn compute(expression: &str, source: &Value, target: &Value) -> Option<String> {
    assert_eq!(expression, SOURCE_AND_TIER, "the model can evaluate no other");
    let (first, second) = (&source["metadata"]["labels"]["k0"], &target["metadata"]["labels"]["tier"]);
    Some(format!("{}-{}", first.as_str()?, second.as_str()?))
}
