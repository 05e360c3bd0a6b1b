//! Reads a status as the API server stores it. One bad field must not cost the inventory or a hold.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Status;

impl Status {
    /// Each field is read on its own, and each list item by item.
    pub fn read(stored: Value) -> Self {
        let Value::Object(mut fields) = stored else { return Self::default() };
        Self::deserialize(&fields).unwrap_or_else(|_| {
            let fits = |part: Value| Self::deserialize(part).is_ok();
            fields.retain(|name, value| {
                if let Value::Array(items) = value {
                    items.retain(|item| fits(json!({name: [item]})));
                }
                fits(json!({name: value}))
            });
            Self::deserialize(&fields).unwrap_or_default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_value_costs_only_its_own_field_or_item() {
        let change = |action| {
            let object = json!({"apiVersion": "v1", "kind": "Pod", "name": "a"});
            json!({"object": object, "path": "p", "key": "k", "action": action})
        };
        let entry = json!({"apiVersion": "v1", "kind": "Pod", "writes": []});
        let status = Status::read(json!({
            "observedGeneration": 3,
            "targets": "many",
            "later": true,
            "pendingChanges": [change("Rename"), change("Add")],
            "inventory": [entry],
        }));
        let expected = json!({"observedGeneration": 3, "pendingChanges": [change("Add")], "inventory": [entry]});
        assert_eq!(json!(status), expected);
    }
}
