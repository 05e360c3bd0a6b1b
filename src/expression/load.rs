//! The value at a path of a snapshot, without the annotations that no expression may see.

use std::{collections::BTreeMap, rc::Rc};

use serde_json::Value as Json;

use super::{
    budget::Budget,
    error::{HAS_NO_FIELDS, Stop, failed},
    value::{Evaluated, Key, Value},
};
use crate::{
    api::is_off_limits,
    object::{Path, Snapshot},
};

pub fn load<'a>(snapshot: &Snapshot, path: &Path, budget: &mut Budget) -> Evaluated<'a> {
    budget.scan(path.text().len())?;
    if path.keys().zip(path.keys().skip(1)).any(|(map, key)| map == "annotations" && is_off_limits(key)) {
        return Err(Stop::Missing);
    }
    let annotations = path.ends_with(&["annotations"]);
    if let Some(entries) = snapshot.metadata_map(path) {
        budget.items(entries.len())?;
        let shown = entries.iter().filter(|(key, _)| !(annotations && is_off_limits(key)));
        return Ok(Value::Map(Rc::new(shown.map(|(k, v)| (Key::Text(k.clone()), Value::Text(v.clone()))).collect())));
    }
    if snapshot.has_no_fields_on_the_way(path) {
        return Err(HAS_NO_FIELDS);
    }
    let Some(json) = snapshot.json(path) else {
        return snapshot.value(path).ok().flatten().map(Value::Text).ok_or(Stop::Missing);
    };
    budget.scan(json.len())?;
    budget.bytes(json.len() * 2)?;
    budget.items(count_items(json))?;
    let json = serde_json::from_str(json).map_err(|_| failed("reading a field", "it is too deep or out of range"))?;
    Ok(convert(json, annotations))
}

/// How many elements' worth of memory the parsed text takes. The smallest map has room for several.
fn count_items(json: &str) -> usize {
    let (mut count, mut quoted, mut escaped) = (0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b',' | b':' | b'[' if !quoted => count += 1,
            b'{' if !quoted => count += 8,
            _ => {}
        }
    }
    count
}

fn convert<'a>(json: Json, annotations: bool) -> Value<'a> {
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(value),
        Json::Number(n) => n.as_i64().map(Value::Int).or_else(|| n.as_f64().map(Value::Double)).unwrap_or(Value::Null),
        Json::String(text) => Value::Text(text.into()),
        Json::Array(items) => Value::List(items.into_iter().map(|item| convert(item, annotations)).collect()),
        Json::Object(members) => {
            let mut map = BTreeMap::new();
            for (key, member) in members {
                if !(member.is_null() || annotations && is_off_limits(&key)) {
                    let value = convert(member, key == "annotations");
                    map.insert(Key::Text(key.into()), value);
                }
            }
            Value::Map(Rc::new(map))
        }
    }
}
