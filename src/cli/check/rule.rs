//! Validates a rule in the order that a cluster would: the CRD's schema, its CEL rules, then the operator's parser.

use std::sync::{LazyLock, OnceLock};

use kube::core::cel::{self, CompiledSchema, ErrorKind};
use serde_json::{Value, json};

use super::{
    Findings, metadata,
    schema::{self, Field},
};
use crate::{
    api::{self, RuleKind, RuleObject},
    cli::{input::Node, terminal::excerpt},
    rule::{Installation, Rule, syntax},
};

const METADATA_FIELDS: &str = "name generateName namespace labels annotations finalizers ownerReferences uid \
    resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink";

/// Whether the object is meant as a rule, though perhaps with a slip in its kind or version.
pub fn is_rule(object: &Node) -> bool {
    let group = object.text("apiVersion").unwrap_or_default().split('/').next().unwrap_or_default();
    group == api::GROUP || (kind_of(object).is_some() && (group.contains("metasync") || !group.contains('.')))
}

fn kind_of(object: &Node) -> Option<RuleKind> {
    RuleKind::ALL.into_iter().find(|kind| object.text("kind") == Some(kind.name()))
}

struct Definition {
    kind: RuleKind,
    schema: Value,
    /// Compiled on first use, since most runs see no rule.
    cel: OnceLock<CompiledSchema>,
}

static DEFINITIONS: LazyLock<[Definition; 2]> = LazyLock::new(|| {
    api::crds().map(|(kind, crd)| {
        let mut schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
        let mut metadata: Value = METADATA_FIELDS.split(' ').map(|field| (field, json!({}))).collect();
        (metadata["name"], metadata["namespace"]) = (json!({"type": "string"}), json!({"type": "string"}));
        // The server knows these fields without the schema, and ignores the status of what is applied.
        schema["properties"] = json!({
            "apiVersion": {"type": "string", "enum": [api::API_VERSION]},
            "kind": {},
            "metadata": {"type": "object", "required": ["name"], "properties": metadata},
            "spec": schema["properties"]["spec"],
            "status": {},
        });
        schema["required"] = json!(["metadata", "spec"]);
        Definition { kind, schema, cel: OnceLock::new() }
    })
});

/// The rule, as stored and as parsed, if it is valid. A `SyncRule` that names no namespace gets `namespace`.
pub fn check(object: &Node, namespace: &str, findings: &mut Findings) -> Option<(RuleObject, Rule)> {
    let Some(definition) = DEFINITIONS.iter().find(|definition| Some(definition.kind) == kind_of(object)) else {
        let kinds = RuleKind::ALL.into_iter().map(RuleKind::name);
        let advice = schema::advice(object.text("kind").unwrap_or_default(), kinds);
        findings.add(object.locate("kind"), format!("kind: no such kind in {}; {advice}", api::GROUP));
        return None;
    };
    // Each step relies on the one before, so a step with findings is the last.
    let mut own = Findings::default();
    metadata::check_own(object, &mut own);
    check_names(object, &mut own);
    schema::check(&definition.schema, &Field { path: String::new(), at: object.at, node: object }, &mut own);
    if own.0.is_empty() {
        check_cel(definition, object, &mut own);
    }
    let rule = if own.0.is_empty() { parse(definition, object, namespace, &mut own) } else { None };
    findings.0.append(&mut own.0);
    rule
}

fn check_cel(definition: &Definition, object: &Node, findings: &mut Findings) {
    let compiled = definition.cel.get_or_init(|| cel::compile_schema(&definition.schema));
    let errors = cel::validate_compiled(compiled, &object.to_json(), None).err();
    for error in errors.into_iter().flatten() {
        let message = if error.kind == ErrorKind::ValidationFailure {
            error.to_string()
        } else {
            format!("{}: cannot be checked: {}", error.field_path, error.message)
        };
        findings.add(object.locate(&error.field_path), message);
    }
}

fn parse(
    definition: &Definition,
    object: &Node,
    namespace: &str,
    findings: &mut Findings,
) -> Option<(RuleObject, Rule)> {
    let mut json = cel::apply_defaults(&definition.schema, &object.to_json());
    let named = object.get("metadata").and_then(|metadata| metadata.text("namespace")).filter(|name| !name.is_empty());
    json["metadata"]["namespace"] = json!((definition.kind == RuleKind::Tenant).then_some(named.unwrap_or(namespace)));
    json["status"] = Value::Null;
    let rule = RuleObject::from_json(&json.to_string())
        .map_err(|error| findings.add(object.locate("metadata"), format!("metadata: {error}")))
        .ok()?;
    let parsed = Rule::parse(&rule, &Installation::default())
        .map_err(|invalid| findings.add(object.locate(&invalid.field), invalid.to_string()))
        .ok()?;
    Some((rule, parsed))
}

fn check_names(object: &Node, findings: &mut Findings) {
    let Some(metadata) = object.get("metadata") else { return };
    if let Some(name) = metadata.text("name").filter(|name| !syntax::is_dns_name(name)) {
        let why = "must be at most 253 lower-case letters, digits, '-' and '.'";
        findings.add(metadata.locate("name"), format!("metadata.name: {} {why}", excerpt(name)));
    }
    let is_valid =
        |name: &str| name.is_empty() || (syntax::is_dns_name(name) && !name.contains('.') && name.len() <= 63);
    if let Some(name) = metadata.text("namespace").filter(|name| !is_valid(name)) {
        let why = "must be at most 63 lower-case letters, digits and '-'";
        findings.add(metadata.locate("namespace"), format!("metadata.namespace: {} {why}", excerpt(name)));
    }
}

/// Reports literal keys and values that no target could take. The operator would run the rule, and report each.
pub fn check_literals(object: &Node, rule: &Rule, findings: &mut Findings) {
    let has = |field: &&str| object.get("spec").is_some_and(|spec| spec.get(field).is_some());
    let metadata = ["labels", "annotations"].into_iter().filter(has).map(str::to_owned);
    for (field, mapping) in metadata.chain((0..).map(|index| format!("fields[{index}]"))).zip(&rule.mappings) {
        let literals = [("set", &mapping.set), ("defaults", &mapping.defaults)];
        let literals =
            literals.into_iter().flat_map(|(part, map)| map.iter().map(move |(key, value)| (part, key, &**value)));
        let named = mapping.set_from.keys().map(|key| ("setFrom", key, ""));
        for (part, key, value) in literals.chain(named).chain(mapping.compute.keys().map(|key| ("compute", key, ""))) {
            if let Err(why) = mapping.footprint.destination.check(key, value) {
                let at = object.locate(&format!("spec.{field}.{part}.{key}"));
                findings.add(at, format!("spec.{field}.{part}[{}]: {why}", excerpt(key)));
            }
        }
    }
}

/// Offline, a `SyncRule` without a namespace may be bound for any. This is the one that its spec speaks of.
pub fn implied_namespace(object: &Node) -> &str {
    let part = |name| object.get("spec").and_then(|spec| spec.get(name));
    let mut places = part("source").into_iter().chain(part("targets").map(Node::items).unwrap_or_default());
    let field = |objects: &Node| if objects.text("kind") == Some("Namespace") { "name" } else { "namespace" };
    places.find_map(|objects| objects.text(field(objects))).unwrap_or("default")
}
