//! The API server's structural validation, for the keywords that the CRDs use, on nodes that know their place.

use regex::Regex;
use serde_json::Value;

use super::Findings;
use crate::cli::{
    input::{Content, Node, Position},
    terminal::excerpt,
};

/// A value, with the path and the place under which to report it.
pub struct Field<'a> {
    pub path: String,
    pub at: Position,
    pub node: &'a Node,
}

impl Field<'_> {
    fn report(&self, problem: &str, findings: &mut Findings) {
        findings.add(self.at, format!("{}: {problem}", self.path));
    }
}

pub fn check(schema: &Value, field: &Field, findings: &mut Findings) {
    let node = field.node;
    let scalar = if let Content::Scalar(scalar) = &node.content { scalar.to_json() } else { Value::Null };
    let mut expected = |what: &str| field.report(&format!("must be {what}, not {}", node.type_name()), findings);
    match (schema["type"].as_str(), &node.content, &scalar) {
        (Some("object"), Content::Map(_), _) => check_map(schema, field, findings),
        (Some("object"), ..) => expected("a map"),
        (Some("array"), Content::List(items), _) => {
            check_size(schema, ["minItems", "maxItems"], items.len(), "entries", field, findings);
            for (index, item) in items.iter().enumerate() {
                check(
                    &schema["items"],
                    &Field { path: format!("{}[{index}]", field.path), at: item.at, node: item },
                    findings,
                );
            }
        }
        (Some("array"), ..) => expected("a list"),
        (Some("string"), _, Value::String(text)) => check_text(schema, text, field, findings),
        (Some("string"), ..) => findings.not_text(field.at, &field.path, node),
        (Some("integer"), _, Value::Number(number)) => {
            let min = schema["minimum"].as_f64().unwrap_or(i32::MIN.into());
            let max = schema["maximum"].as_f64().unwrap_or(i32::MAX.into());
            if !number.is_i64() || !number.as_f64().is_some_and(|number| (min..=max).contains(&number)) {
                field.report(&format!("must be a whole number from {min} to {max}"), findings);
            }
        }
        (Some("integer"), ..) => expected("a whole number"),
        (Some("boolean"), ..) if !scalar.is_boolean() => expected("true or false"),
        _ if schema["x-kubernetes-int-or-string"] == true && !(scalar.is_i64() || scalar.is_string()) => {
            expected("a whole number, a percentage or unlimited");
        }
        _ => {}
    }
}

fn check_map(schema: &Value, field: &Field, findings: &mut Findings) {
    let node = field.node;
    let known = schema["properties"].as_object();
    let path_of = |key: &str| match known {
        Some(_) if field.path.is_empty() => key.to_owned(),
        Some(_) => format!("{}.{key}", field.path),
        None => format!("{}[{}]", field.path, excerpt(key)),
    };
    for duplicate in node.duplicates() {
        findings.duplicate(&path_of(&duplicate.key), duplicate);
    }
    for name in strings(&schema["required"]).filter(|name| node.get(name).is_none()) {
        findings.add(field.at, format!("{}: is required", path_of(name)));
    }
    check_size(schema, ["minProperties", "maxProperties"], node.entries().len(), "entries", field, findings);
    for entry in node.entries() {
        let child = Field { path: path_of(&entry.written_key.text), at: entry.at, node: &entry.value };
        let Some(known) = known else {
            findings.misread_key(&child.path, entry);
            check(&schema["additionalProperties"], &child, findings);
            continue;
        };
        match known.get(&*entry.key) {
            Some(_) if entry.value.is_null() => {}
            Some(schema) => check(schema, &child, findings),
            None => child
                .report(&format!("unknown field; {}", advice(&entry.key, known.keys().map(String::as_str))), findings),
        }
    }
}

fn check_text(schema: &Value, text: &str, field: &Field, findings: &mut Findings) {
    check_size(schema, ["minLength", "maxLength"], text.chars().count(), "characters", field, findings);
    if schema["enum"].is_array() && !strings(&schema["enum"]).any(|allowed| allowed == text) {
        field
            .report(&format!("{} is not allowed; {}", excerpt(text), advice(text, strings(&schema["enum"]))), findings);
    }
    if let Some(pattern) = schema["pattern"].as_str()
        && Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text))
    {
        field.report(&format!("{} must match {pattern}", excerpt(text)), findings);
    }
}

fn check_size(schema: &Value, [min, max]: [&str; 2], size: usize, unit: &str, field: &Field, findings: &mut Findings) {
    match (schema[min].as_u64(), schema[max].as_u64(), size as u64) {
        (Some(1..), _, 0) => field.report("cannot be empty", findings),
        (Some(min), _, size) if size < min => field.report(&format!("needs at least {min} {unit}"), findings),
        (_, Some(max), size) if size > max => {
            field.report(&format!("can have at most {max} {unit}, not {size}"), findings);
        }
        _ => {}
    }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The choice that `given` is a slip for, or else all of them.
pub fn advice<'a>(given: &str, choices: impl Iterator<Item = &'a str>) -> String {
    let given = format!("{given:.80}").to_lowercase();
    let choices: Vec<_> = choices.collect();
    let distances = choices.iter().map(|choice| (strsim::osa_distance(&given, &choice.to_lowercase()), choice));
    match distances.min() {
        Some((distance, choice)) if distance <= choice.len() / 3 => format!("did you mean {choice}?"),
        _ => format!("use one of {}", choices.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_understood(schema: &Value) {
        const CHECKED: &str = "type required enum pattern minimum maximum minLength maxLength minItems maxItems \
                               minProperties maxProperties x-kubernetes-validations x-kubernetes-int-or-string";
        for (keyword, value) in schema.as_object().unwrap() {
            match keyword.as_str() {
                "description" | "default" => {}
                "properties" => value.as_object().unwrap().values().for_each(assert_understood),
                "items" | "additionalProperties" => assert_understood(value),
                "format" => assert_eq!(value, "int32"),
                "pattern" => drop(Regex::new(value.as_str().unwrap()).unwrap()),
                _ => assert!(CHECKED.split(' ').any(|checked| checked == keyword), "check ignores {keyword}"),
            }
        }
    }

    #[test]
    fn the_crds_use_no_keyword_that_check_ignores() {
        for (_, crd) in crate::api::crds() {
            assert_understood(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
        }
    }
}
