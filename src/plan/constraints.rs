//! What a kind's schema demands of a field. At admission, an entry that fails it would have someone else's request
//! refused.

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    object::Path,
    rule::{Layout, syntax::split_taint},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints {
    /// Something around the field that has other required fields, so that it cannot be made for this one.
    pub required_parent: Option<Path>,
    /// The field has validation rules, or its items require more than a key and a value.
    is_unpredictable: bool,
    most_entries: Option<u64>,
    key: Text,
    /// In a list of strings, that of the whole item.
    value: Text,
    effect: Text,
}

/// The schema of a string.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
struct Text {
    min_length: usize,
    max_length: Option<usize>,
    pattern: Option<String>,
    r#enum: Option<Vec<String>>,
}

impl Text {
    fn allows(&self, text: &str) -> bool {
        let length = text.chars().count();
        (self.min_length..=self.max_length.unwrap_or(usize::MAX)).contains(&length)
            && self.r#enum.as_ref().is_none_or(|allowed| allowed.iter().any(|allowed| allowed == text))
            && self.pattern.as_ref().is_none_or(|pattern| Regex::new(pattern).is_ok_and(|it| it.is_match(text)))
    }
}

impl Constraints {
    /// From the schemas of the field and of its items, which a map does not have.
    pub fn new(layout: &Layout, field: &Value, items: &Value, required_parent: Option<Path>) -> Self {
        let of_item = |name: &str| &items["properties"][name];
        let (key, value, effect) = match layout {
            Layout::Map => (&Value::Null, &field["additionalProperties"], &Value::Null),
            Layout::StringList => (&Value::Null, items, &Value::Null),
            Layout::KeyValueList { key_field, value_field } => (of_item(key_field), of_item(value_field), &Value::Null),
            Layout::TaintList => (of_item("key"), of_item("value"), of_item("effect")),
        };
        let has_rules =
            [field, items, key, value, effect].iter().any(|schema| schema["x-kubernetes-validations"].is_array());
        Self {
            required_parent,
            is_unpredictable: has_rules || Self::lacking(items, &layout.item_fields()).is_some(),
            most_entries: field["maxProperties"].as_u64().or(field["maxItems"].as_u64()),
            key: Text::deserialize(key).unwrap_or_default(),
            value: Text::deserialize(value).unwrap_or_default(),
            effect: Text::deserialize(effect).unwrap_or_default(),
        }
    }

    /// A field that the schema requires, and that an object lacks if it has only the `written` ones.
    pub fn lacking<'a>(schema: &'a Value, written: &[&str]) -> Option<&'a str> {
        // Built-in kinds give an empty string as the default of a required one.
        let has_default = |name: &str| schema["properties"][name].get("default").is_some_and(|default| default != "");
        let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        required.find(|name| !written.contains(name) && !has_default(name))
    }

    /// Whether the server would take these keys and values, in a field that then has so many entries.
    pub(super) fn allow<'a>(
        &self,
        layout: &Layout,
        entries: usize,
        mut written: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> bool {
        let is_allowed = |(key, value)| match layout {
            Layout::StringList => self.value.allows(&format!("{key}={value}")),
            Layout::TaintList => {
                let (value, effect) = split_taint(value);
                self.key.allows(key) && self.value.allows(value) && self.effect.allows(effect)
            }
            _ => self.key.allows(key) && self.value.allows(value),
        };
        !self.is_unpredictable && self.most_entries.is_none_or(|most| entries as u64 <= most) && written.all(is_allowed)
    }
}
