//! What a rule wants on a target, for the part of the spec that the script uses.

use serde_json::Value;

use super::mapping::{self, Step};
use super::object::{CLUSTER, Entries, Id, Key, Kind, NAMESPACE, Path, items, pairs, text};

/// The path by which the fleet's rule pairs.
pub const SOURCE_OF_CLUSTER: &str = "$cluster.metadata.labels['source']";

/// A target, and the objects that decide whether a rule selects it. Any may be null, for one that does not exist.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub target: &'a Value,
    pub namespace: &'a Value,
    /// That of its cluster, if that is one of the fleet's.
    pub secret: &'a Value,
}

pub fn secret_of(target: &Value) -> Option<Id> {
    target["metadata"]["labels"][CLUSTER].as_str().map(|name| Id::new(Kind::Secret, name))
}

/// The source that a rule would pair with a target, whether it exists or not.
pub fn source_of(rule: &Value, Placed { target, secret, .. }: Placed) -> Id {
    let pairing = &rule["spec"]["match"];
    let name = match text(&pairing["by"]) {
        "Namespace" => return Id::namespace(),
        "Name" => &target["metadata"]["name"],
        "Fields" if pairing["fields"][0]["target"] == SOURCE_OF_CLUSTER => &secret["metadata"]["labels"]["source"],
        "Fields" => &target["metadata"]["labels"]["source"],
        _ => &rule["spec"]["source"]["name"],
    };
    Id::new(Kind::Source, text(name))
}

/// The rule and the source may be null too.
pub fn wanted(rule: &Value, source: &Value, placed: Placed) -> Entries {
    let mappings = mappings(rule).filter(|_| selects_target(rule, placed));
    let keys =
        mappings.flat_map(|(path, it)| mapping::keys(it, copied_map(source, path)).map(move |key| (path, key.clone())));
    keys.filter_map(|key| wanted_value(rule, source, placed, &key).map(|(value, _)| (key, value))).collect()
}

pub fn wanted_value(rule: &Value, source: &Value, placed: Placed, (path, key): &Key) -> Option<(String, Step)> {
    if is_deleted(rule) || !selects_target(rule, placed) {
        return None;
    }
    let source = paired(rule, source, placed);
    let (_, steps) = mappings(rule).find(|(to, _)| to == path)?;
    mapping::value(steps, key, copied_map(source, *path), source, placed.target)
}

/// The source, or null unless the rule selects both it and the target.
pub fn paired<'a>(rule: &Value, source: &'a Value, placed: Placed) -> &'a Value {
    let is_paired = selects(&rule["spec"]["source"], source, placed.namespace) && selects_target(rule, placed);
    if is_paired { source } else { &Value::Null }
}

/// Whether the target lacks its source, and is to keep what it had from one for this key.
pub fn keeps(rule: &Value, source: &Value, placed: Placed, key: &Key) -> bool {
    may_write(rule, text(&placed.target["kind"]), key) && misses_source(rule, source, placed)
}

fn misses_source(rule: &Value, source: &Value, placed: Placed) -> bool {
    rule["spec"]["source"].is_object()
        && rule["spec"]["missingSourcePolicy"] != "Ignore"
        && !is_deleted(rule)
        && !selects(&rule["spec"]["source"], source, placed.namespace)
        && selects_target(rule, placed)
}

pub fn reports_missing_sources(rule: &Value) -> bool {
    rule["spec"]["missingSourcePolicy"].as_str().is_none_or(|policy| policy == "Report")
}

pub fn is_deleted(rule: &Value) -> bool {
    !rule["metadata"]["deletionTimestamp"].is_null()
}

pub fn cleans_up(rule: &Value) -> bool {
    rule["spec"]["deletionPolicy"] == "Remove"
}

/// Whether this version leaves every key as it is. So does a rule that does not exist.
pub fn orphans(rule: &Value) -> bool {
    rule.is_null() || (is_deleted(rule) && !cleans_up(rule))
}

pub fn forces(rule: &Value) -> bool {
    rule["spec"]["conflictPolicy"] == "Force"
}

pub fn default<'a>(rule: &'a Value, (path, key): &Key) -> Option<&'a str> {
    mappings(rule).find(|(to, _)| to == path)?.1["defaults"][key].as_str()
}

fn copied_map(source: &Value, to: Path) -> &Value {
    &source["metadata"][if to == Path::Annotations { "annotations" } else { "labels" }]
}

/// All that a rule reads of a target, besides its kind and its name.
pub fn labels_read(target: &Value) -> [Option<&str>; 3] {
    ["tier", "source", CLUSTER].map(|key| target["metadata"]["labels"][key].as_str())
}

fn selects_target(rule: &Value, Placed { target, namespace, secret }: Placed) -> bool {
    items(&rule["spec"]["targets"])
        .any(|it| selects(it, target, namespace) && has_labels(secret, &it["kubeConfig"]["secretSelector"]["selector"]))
}

/// Whether the rule names the key on this kind, whatever its sources have.
pub fn may_write(rule: &Value, kind: &str, (path, key): &Key) -> bool {
    has_target(rule, kind) && mappings(rule).any(|(to, steps)| to == *path && mapping::may_write(steps, key))
}

pub fn has_target(rule: &Value, kind: &str) -> bool {
    items(&rule["spec"]["targets"]).any(|selection| selection["kind"] == kind)
}

pub fn sets(rule: &Value, (path, key): &Key) -> bool {
    mappings(rule).any(|(to, steps)| to == *path && steps["set"][key].is_string())
}

pub fn lets_target_win(rule: &Value) -> bool {
    rule["spec"]["conflictPolicy"] == "TargetWins"
}

fn mappings(rule: &Value) -> impl Iterator<Item = (Path, &Value)> {
    let spec = &rule["spec"];
    let fields = items(&spec["fields"]).map(|it| (if it["to"] == "spec.map" { Path::Map } else { Path::List }, it));
    [(Path::Labels, &spec["labels"]), (Path::Annotations, &spec["annotations"])].into_iter().chain(fields)
}

/// How records and field managers name a rule.
pub fn written_id(rule: &Id) -> String {
    if rule.kind == Kind::TenantRule { format!("{NAMESPACE}_{}", rule.name) } else { rule.name.clone() }
}

/// The higher rank wins a key.
pub fn rank(id: &Id, rule: &Value) -> (bool, Option<i64>) {
    (id.kind == Kind::Rule, rule["spec"]["priority"].as_i64())
}

pub fn has_namespace_selector(rule: &Value) -> bool {
    selections(rule).any(|selection| selection["namespaceSelector"].is_object())
}

/// A key is offered only for seconds to a tenant, and to a rule that cannot read its objects. The script takes rights
/// from no other rules than these.
pub fn may_miss_a_handover(rule: &Value) -> bool {
    rule["kind"] == Kind::TenantRule.name()
        || has_namespace_selector(rule)
        || selections(rule).any(|selection| selection["kubeConfig"].is_object())
}

fn selections(rule: &Value) -> impl Iterator<Item = &Value> {
    items(&rule["spec"]["targets"]).chain([&rule["spec"]["source"]])
}

fn selects(selection: &Value, object: &Value, namespace: &Value) -> bool {
    let metadata = &object["metadata"];
    selection["kind"] == object["kind"]
        && (selection["name"].is_null() || selection["name"] == metadata["name"])
        && has_labels(object, &selection["selector"])
        && has_labels(namespace, &selection["namespaceSelector"])
}

pub fn has_labels(object: &Value, selector: &Value) -> bool {
    pairs(&selector["matchLabels"]).all(|(key, value)| object["metadata"]["labels"][key] == *value)
}
