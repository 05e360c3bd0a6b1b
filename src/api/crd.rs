//! The CRDs: the schema of the types, plus the checks that span several fields, in CEL.

use kube::core::schema::{OptionalEnum, StructuralSchemaRewriter};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{DEFAULT_SERVICE_ACCOUNT, GROUP, RuleKind, Spec, Status, VERSION};

/// The server's estimate of a rule's cost grows with the length of this, and `fields[].setFrom` takes half of the limit.
const PATH: &str = r#"^([^.\[\]'" ]+|\['[^']+'\]|\["[^"]+"\])(\.[^.\[\]'" ]+|\[[0-9]+\]|\['[^']+'\]|\["[^"]+"\])*$"#;
const NOT_A_PATH: &str = "is not a path: put one dot between keys and none in front, and only a list index or a quoted key \
                          in brackets, as in spec.containers[0].image or metadata.labels['example.com/team']";

/// The definition of each kind of rule, as `crds/` holds it.
pub fn crds() -> [(RuleKind, Value); 2] {
    RuleKind::ALL.map(|kind| (kind, crd(kind)))
}

fn crd(kind: RuleKind) -> Value {
    let (scope, short_name, description) = match kind {
        RuleKind::Cluster => ("Cluster", "csync", "Keeps labels and annotations of targets in step with sources."),
        RuleKind::Tenant => (
            "Namespaced",
            "sync",
            "Keeps labels and annotations in step inside one namespace, with the rights of a ServiceAccount.",
        ),
    };
    let column = |name, path| json!({"name": name, "type": "string", "jsonPath": path});
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let guarded = r#".status.conditions[?(@.type=="Guarded")].status"#;
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{GROUP}", kind.plural())},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {
                "kind": kind.name(),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "shortNames": [short_name],
                "categories": ["metasync"],
            },
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Source", ".status.summary.source".to_owned()),
                    column("Targets", ".status.summary.targets".to_owned()),
                    column("Synced", ".status.summary.synced".to_owned()),
                    column("Ready", ready("status")),
                    column("Reason", ready("reason")),
                    {"name": "Guarded", "type": "string", "jsonPath": guarded, "priority": 1},
                    {"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": description,
                    "required": ["spec"],
                    "properties": {"spec": spec_schema(kind), "status": status_schema()},
                }},
            }],
        },
    })
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(StructuralSchemaRewriter).with_transform(OptionalEnum).into_generator();
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    tidy(&mut schema);
    schema
}

/// Without `nullable`, the API server drops a `null`, so `labels:` on a line of its own reads as absent.
fn tidy(schema: &mut Value) {
    let Some(node) = schema.as_object_mut() else { return };
    node.remove("nullable");
    node.remove("title");
    for (keyword, value) in node {
        match (keyword.as_str(), value) {
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", child) => tidy(child),
            _ => {}
        }
    }
    require_path(schema);
}

fn status_schema() -> Value {
    let mut schema = schema_of::<Status>();
    // Tools that follow kstatus take a rule without any status for a healthy one.
    schema["default"] = json!({"observedGeneration": -1});
    schema
}

/// Adds a CEL rule to the node at `path`, in which `[]` stands for the items of a list.
fn require(schema: &mut Value, path: &[&str], rule: &str, message: &str) {
    let node = path.iter().fold(schema, |node, step| match *step {
        "[]" => &mut node["items"],
        name => &mut node["properties"][name],
    });
    let rule = json!({"rule": rule, "message": message});
    match &mut node["x-kubernetes-validations"] {
        Value::Array(rules) => rules.push(rule),
        absent => *absent = json!([rule]),
    }
}

/// Checks the syntax of a `PathText`. A `pattern` would cost less, but the server would quote it as the message.
fn require_path(schema: &mut Value) {
    let Some(node) = schema.as_object_mut() else { return };
    let syntax = match node.get("format").and_then(Value::as_str) {
        Some("path") => PATH.to_owned(),
        Some("pair-path") => PATH.replace("[0-9]+", "([0-9]+|[*])"),
        _ => return,
    };
    node.remove("format");
    require(schema, &[], &format!("self.matches({})", json!(syntax)), NOT_A_PATH);
}

/// CEL for: some mapping of the spec passes `test`.
fn any_mapping(test: impl Fn(&str) -> String) -> String {
    format!(
        "((has(self.labels) && ({})) || (has(self.annotations) && ({})) || \
         (has(self.fields) && self.fields.exists(f, {})))",
        test("self.labels"),
        test("self.annotations"),
        test("f"),
    )
}

fn filled(field: &str) -> String {
    format!("(has({field}) && size({field}) > 0)")
}

fn reads_source(mapping: &str) -> String {
    format!("{} || {}", filled(&format!("{mapping}.include")), filled(&format!("{mapping}.setFrom")))
}

fn spec_schema(kind: RuleKind) -> Value {
    let mut spec = schema_of::<Spec>();
    let steps = ["include", "setFrom", "set", "compute", "defaults"];
    let writes = any_mapping(|mapping| steps.map(|step| filled(&format!("{mapping}.{step}"))).join(" || "));
    let removes =
        ["self.labels", "self.annotations"].map(|map| format!("(has({map}) && {})", filled(&format!("{map}.remove"))));
    let writes = format!("{writes} || {}", removes.join(" || "));
    if let Some(of_field) = spec["properties"]["fields"]["items"]["properties"].as_object_mut() {
        of_field.remove("remove");
    }
    require(
        &mut spec,
        &[],
        &writes,
        "the rule writes nothing: labels, annotations or fields needs include, set, setFrom, compute, defaults or remove",
    );
    require(
        &mut spec,
        &["removalDelay"],
        r"self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+)$') && duration(self) <= duration('8760h')",
        "removalDelay must be a duration such as 10s, 5m or 1h30m, from 0s to 8760h",
    );
    for limit in ["removals", "changes"] {
        require(
            &mut spec,
            &["limits", limit],
            "string(self).matches('^([0-9]{1,9}|([0-9]{1,2}|100)%|unlimited)$')",
            &format!(
                "{limit} must be a number of targets from 0 to 999999999, a percentage from 0% to 100%, or unlimited"
            ),
        );
    }
    require_pairing(&mut spec);
    require_fields(&mut spec);
    require_no_secret_data(&mut spec);
    for mapping in [&["labels"][..], &["annotations"], &["fields", "[]"]] {
        let rename = [mapping, &["rename", "[]"]].concat();
        require(
            &mut spec,
            &rename,
            "self.from.contains('*') || !self.to.contains('*')",
            "to has a * but from has none",
        );
    }
    for objects in [&["source"][..], &["targets", "[]"]] {
        require(
            &mut spec,
            &[objects, &["kubeConfig"]].concat(),
            "has(self.secretRef) != has(self.secretSelector)",
            "kubeConfig needs either secretRef or secretSelector",
        );
        require(
            &mut spec,
            &[objects, &["kubeConfig", "secretSelector"]].concat(),
            "has(self.name) || has(self.selector)",
            "secretSelector needs name, selector or both",
        );
        for selector in [&["selector"][..], &["namespaceSelector"], &["kubeConfig", "secretSelector", "selector"]] {
            require(
                &mut spec,
                &[objects, selector, &["matchExpressions", "[]"]].concat(),
                &format!("(self.operator in ['In', 'NotIn']) == {}", filled("self.values")),
                "values is needed for In and NotIn, and not allowed for Exists and DoesNotExist",
            );
        }
        if kind == RuleKind::Tenant {
            for field in ["kubeConfig", "namespaceSelector"] {
                require(&mut spec, objects, &format!("!has(self.{field})"), &format!("a SyncRule cannot have {field}"));
            }
        }
    }
    match kind {
        RuleKind::Tenant => {
            spec["properties"]["serviceAccountName"]["default"] = json!(DEFAULT_SERVICE_ACCOUNT);
            require(&mut spec, &[], "!has(self.admission)", "only a ClusterSyncRule can have admission");
        }
        RuleKind::Cluster => {
            require(
                &mut spec,
                &[],
                "!has(self.admission) || (has(self.admission.operations) && size(self.admission.operations) == 0) || \
                 self.targets.exists(t, !has(t.kubeConfig))",
                "admission needs a target in the operator's own cluster",
            );
            require(&mut spec, &[], "!has(self.serviceAccountName)", "only a SyncRule can have serviceAccountName");
        }
    }
    spec
}

fn require_pairing(spec: &mut Value) {
    let by = |how: &str| format!("(has(self.match) && self.match.by == '{how}')");
    let rules = [
        (
            format!("has(self.source) || {} || !(has(self.match) || {})", by("Self"), any_mapping(reads_source)),
            "source is needed, unless match.by is Self or the rule only has set, compute and defaults",
        ),
        (format!("!(has(self.source) && {})", by("Self")), "source must be left out when match.by is Self"),
        (
            "!has(self.source) || has(self.match) || has(self.source.name)".to_owned(),
            "source.name is needed when match is left out",
        ),
        (
            format!(
                "!has(self.source) || !{} || (self.source.apiVersion == 'v1' && self.source.kind == 'Namespace')",
                by("Namespace")
            ),
            "source must be v1 Namespace when match.by is Namespace",
        ),
    ];
    for (rule, message) in rules {
        require(spec, &[], &rule, message);
    }
    require(
        spec,
        &["match"],
        &format!("(self.by == 'Fields') == {}", filled("self.fields")),
        "match.fields is needed when match.by is Fields, and not allowed otherwise",
    );
    require(
        spec,
        &["match"],
        &format!("self.by == 'Owner' || !{}", filled("self.via")),
        "match.via is only for match.by: Owner",
    );
    require(
        spec,
        &["match"],
        "self.by != 'All' || !has(self.multiple) || self.multiple == 'Merge'",
        "match.multiple cannot be Refuse when match.by is All",
    );
}

fn require_fields(spec: &mut Value) {
    let to = ["fields", "[]", "to"];
    require(
        spec,
        &to,
        r"!self.matches('^(metadata|status|spec[.]selector|apiVersion|kind)($|[.\\[])')",
        "to cannot be under metadata, status or spec.selector",
    );
    require(spec, &to, r"!self.matches('\\[[0-9]+\\]')", "to cannot have a list index");
    require(spec, &["fields"], "self.all(a, self.exists_one(b, a.to == b.to))", "two entries have the same to");
    require(
        spec,
        &["fields", "[]"],
        "self.format == 'KeyValueList' || !(has(self.keyField) || has(self.valueField))",
        "keyField and valueField are only for format: KeyValueList",
    );
}

fn require_no_secret_data(spec: &mut Value) {
    let secret = |objects: &str| format!("{objects}.apiVersion == 'v1' && {objects}.kind == 'Secret'");
    let data = |path: &str| format!(r"{path}.matches('^(data|stringData)($|[.\\[])')");
    let reads = any_mapping(|mapping| {
        let (from, each) = (data(&format!("{mapping}.from")), data(&format!("{mapping}.setFrom[k]")));
        format!("(has({mapping}.from) && {from}) || (has({mapping}.setFrom) && {mapping}.setFrom.exists(k, {each}))")
    });
    require(
        spec,
        &[],
        &format!("!(has(self.source) && {} && {reads})", secret("self.source")),
        "from and setFrom cannot read a Secret's data or stringData",
    );
    require(
        spec,
        &[],
        &format!(
            "!(has(self.fields) && self.targets.exists(t, {}) && self.fields.exists(f, {}))",
            secret("t"),
            data("f.to")
        ),
        "fields cannot write a Secret's data or stringData",
    );
}

#[cfg(test)]
mod tests {
    use std::{env, fs, path::Path};

    #[test]
    fn crds_are_current() {
        for (kind, crd) in super::crds() {
            let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("crds/{}.yaml", kind.plural()));
            let yaml = format!("# Generated from src/api by `make crds`.\n{}", serde_yaml::to_string(&crd).unwrap());
            if env::var_os("UPDATE_CRDS").is_some() {
                fs::write(&file, &yaml).unwrap();
            }
            assert!(fs::read_to_string(&file).unwrap() == yaml, "{} is out of date: run `make crds`", file.display());
        }
    }
}
