//! What a kind's schema demands of a field. At admission, an entry that fails it would have someone else's request
//! refused.

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::{object::Path, rule::Layout};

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
        let (key, value, written) = match layout {
            Layout::Map => (&Value::Null, &field["additionalProperties"], Vec::new()),
            Layout::StringList => (&Value::Null, items, Vec::new()),
            Layout::KeyValueList { key_field, value_field } => {
                (&items["properties"][key_field], &items["properties"][value_field], vec![&**key_field, &**value_field])
            }
        };
        let has_rules = [field, items, key, value].iter().any(|schema| schema["x-kubernetes-validations"].is_array());
        Self {
            required_parent,
            is_unpredictable: has_rules || Self::requires_more(items, &written),
            most_entries: field["maxProperties"].as_u64().or(field["maxItems"].as_u64()),
            key: Text::deserialize(key).unwrap_or_default(),
            value: Text::deserialize(value).unwrap_or_default(),
        }
    }

    /// Whether an object that has only the `written` fields lacks one that its schema requires.
    pub fn requires_more(schema: &Value, written: &[&str]) -> bool {
        // Built-in kinds give an empty string as the default of a required one.
        let has_default = |name: &str| schema["properties"][name].get("default").is_some_and(|default| default != "");
        let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        required.any(|name| !written.contains(&name) && !has_default(name))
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
            _ => self.key.allows(key) && self.value.allows(value),
        };
        !self.is_unpredictable && self.most_entries.is_none_or(|most| entries as u64 <= most) && written.all(is_allowed)
    }
}
