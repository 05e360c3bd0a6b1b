//! What the API server makes of a new object's labels after admission. There, a key is left to an ordinary write.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::object::{Path, json};

fn read<T: DeserializeOwned + Default>(object: &json::Members, keys: &[&str]) -> T {
    json::descend(object, &Path::of(keys)).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

/// A Job without labels shares those of its pod template, to which the server has yet to add `job-name` and
/// `controller-uid`. Any patch would part the two, unless it leaves the Job without labels again.
pub fn shares_labels_with_its_pods(job: &str) -> bool {
    let job = json::members(job).unwrap_or_default();
    let own: BTreeMap<String, String> = read(&job, &["metadata", "labels"]);
    own.is_empty() || own == read(&job, &["spec", "template", "metadata", "labels"])
}

/// The server adds a Pod's values of these labels to its selectors, and refuses it if they have the label already.
pub fn match_label_keys(pod: &str) -> Vec<String> {
    let pod = json::members(pod).unwrap_or_default();
    let mut parts: Vec<Value> = ["affinity", "topologySpreadConstraints"].map(|it| read(&pod, &["spec", it])).into();
    let mut keys = Vec::new();
    while let Some(part) = parts.pop() {
        for list in ["matchLabelKeys", "mismatchLabelKeys"].iter().filter_map(|name| part[name].as_array()) {
            keys.extend(list.iter().filter_map(Value::as_str).map(str::to_owned));
        }
        match part {
            Value::Array(items) => parts.extend(items),
            Value::Object(members) => parts.extend(members.into_values()),
            _ => {}
        }
    }
    keys
}
