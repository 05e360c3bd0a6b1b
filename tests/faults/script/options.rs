//! Which of the four competing rules set `limits`, `missingSourcePolicy` or `deletionPolicy`.

use serde_json::json;

use super::dice::{RULES, object};
use super::{Edit, Script};
use crate::model::Kind;

/// The highest lets every key go at once. In one seed of three, the others remove their keys too, under the default
/// limit, since only rules that do so hand a key over as they are deleted.
pub fn add_to(script: &mut Script, seed: u64) {
    for edit in script.edits_mut() {
        let Edit::Rule(id, spec) = edit else { continue };
        let Some(number) = (0..RULES).find(|number| *id == object(Kind::Rule, *number)) else { continue };
        let is_highest = number == RULES - 1;
        if is_highest {
            spec["limits"] = json!({"removals": "unlimited"});
        }
        if is_highest || seed % 3 == 1 {
            (spec["missingSourcePolicy"], spec["deletionPolicy"]) = (json!("Ignore"), json!("Remove"));
        }
    }
}
