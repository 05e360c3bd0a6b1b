//! `metasync plan --offline`.

use serde_json::{Value, json};

use crate::support::chart::documents;
use crate::support::example::{definitions, file, names};
use crate::support::{Folder, Output, assert_mentions, column, metasync, run, yaml};

pub fn offline(text: &str, args: &str) -> Output {
    run(metasync().args(["plan", "--offline", "-f", "-"]).args(args.split_whitespace()), text)
}

pub fn rule(spec: &str) -> String {
    format!(
        "{{apiVersion: metasync.dev/v1alpha1, kind: ClusterSyncRule, metadata: {{name: r}}, spec: {{{spec}}}}}\n---\n"
    )
}

const FROM_NAMESPACE: &str = "source: {apiVersion: v1, kind: Namespace}, match: {by: Namespace}, \
                              targets: [{apiVersion: v1, kind: ConfigMap}], labels: {include: [team]}";
const SHOP: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: red}}}\n---\n";

fn config_map(metadata: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{{metadata}}}}}\n---\n")
}

#[test]
fn every_example_gives_its_expected_objects_with_and_without_crds() {
    for name in names() {
        let (rule, objects, expected) = (file("", &name), file("objects/", &name), file("expected/", &name));
        let rule = rule.split("\n---\n").filter(|it| it.contains("SyncRule\n")).collect::<Vec<_>>().join("\n---\n");
        let text = format!("{rule}\n---\n{objects}");
        let planned = |text: &str| {
            let output = offline(text, "-o yaml --fail-on problems");
            // The first removals of a new rule are held.
            if rule.contains(" remove: ") { output.findings() } else { output.success() }
        };
        assert_eq!(planned(&text), expected, "{name}");
        assert_ne!(documents(&objects), documents(&expected), "{name}");

        let crds = definitions(&documents(&objects));
        let with_crds = crds.iter().fold(text, |text, crd| format!("{text}\n---\n{crd}"));
        assert!(planned(&with_crds).starts_with(&expected), "{name}");
    }
}

#[test]
fn a_manifest_declares_its_keys_and_an_export_has_its_own_managers() {
    let managers = "[{manager: old, operation: Update, fieldsV1: {'f:metadata': {'f:labels': {'f:team': {}}}}}]";
    let text = [
        rule(&format!("{FROM_NAMESPACE}, adopt: [old]")),
        SHOP.to_owned(),
        config_map("name: declared, labels: {team: blue}"),
        config_map(&format!("name: exported, labels: {{team: blue}}, managedFields: {managers}")),
    ];
    let output = offline(&text.concat(), "-n shop -o yaml");
    assert_mentions(&output.stderr, &["ConfigMap shop/declared, metadata.labels, team: Conflict: declared in"]);
    let objects = documents(&output.stdout);
    assert_eq!(objects[1]["metadata"], yaml("{name: declared, labels: {team: blue}}"));
    assert_eq!((output.code, &objects[2]["metadata"]), (Some(1), &yaml("{name: exported, labels: {team: red}}")));
}

#[test]
fn a_summary_has_a_line_for_each_cause_of_a_conflict() {
    let managers = "[{manager: old, operation: Update, fieldsV1: {'f:metadata': {'f:labels': {'f:team': {}}}}}]";
    let by_hand = config_map(&format!("name: b, labels: {{team: blue}}, managedFields: {managers}"));
    let text = [&rule(FROM_NAMESPACE), SHOP, &config_map("name: a, labels: {team: blue}"), &by_hand].concat();
    let summary = offline(&text, "-n shop --summary").findings();
    assert_mentions(summary, &["on 1 object: Conflict: declared in", "on 1 object: Conflict: set by old"]);
}

#[test]
fn the_schema_of_a_crd_in_the_files_counts() {
    let widget = yaml("{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {}}");
    let spec = "targets: [{apiVersion: example.com/v1, kind: Widget}], fields: [{to: spec.tags, set: {a: b}}]";
    let text = format!("{}{widget}", rule(spec));
    assert_eq!(documents(&offline(&text, "-o yaml").findings())[0]["spec"], yaml("{tags: {a: b}}"));
    let mut crd = definitions(&[widget]).remove(0);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        yaml("{type: object, properties: {spec: {type: object}}}");
    assert_mentions(offline(&format!("{text}\n---\n{crd}"), "").findings(), &["has no such field"]);
}

#[test]
fn mistakes_in_the_files_are_named() {
    let (rule, object) = (rule(FROM_NAMESPACE), config_map("name: a, namespace: shop"));
    offline(&[&*rule, &object, &object].concat(), "")
        .assert_error("<stdin>:5:1: ConfigMap shop/a is also at <stdin>:3:1");
    offline(&(rule.clone() + &config_map("name: a, labels: {order: 5}")), "")
        .assert_error("\"order\" in its labels is no string");
    offline(&(rule.clone() + &config_map("namespace: shop")), "").assert_error("this ConfigMap has no metadata.name");
    let custom = rule.replace("v1, kind: ConfigMap", "example.com/v2, kind: Widget");
    assert_mentions(offline(&custom, "").stderr, &["the files have no", "Widget"]);
    let crd = definitions(&[yaml("{apiVersion: example.com/v1, kind: Widget}")]).remove(0);
    offline(&format!("{custom}{crd}"), "").assert_error("does not serve that version");
    offline(&rule.replace("ConfigMap", "ConfigMpa"), "").assert_error("did you mean ConfigMap?");
    offline(&object, "").assert_error("there is no ClusterSyncRule or SyncRule");
    offline(&rule, "--prune").assert_error("cannot be used with");
    Folder::new().write("rule.yaml", &rule).metasync("plan -f rule.yaml -o yaml").assert_error("--offline");
    assert_mentions(offline(&(rule + &object), "").stderr, &["the files lack these Namespaces", "shop"]);
}

#[test]
fn what_is_printed_is_read_back_as_it_was() {
    let texts =
        ["yes", "on", "N", "010", "1_000", "1e3", "0x1F", "~", "", " a", "a: b", "#a", "a\nb\n", "\u{1b}[2J", "<<"];
    let data: Value =
        texts.iter().map(|text| (format!("{text}."), json!(text))).chain([("on".to_owned(), json!("a"))]).collect();
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data});
    let rule = rule("targets: [{apiVersion: v1, kind: Pod}], labels: {set: {a: b}}");
    let printed = offline(&format!("{rule}{object}"), "-o yaml").success();
    assert!(!printed.contains('\u{1b}'));
    assert_eq!(documents(&printed), [object]);
    assert_eq!(offline(&format!("{rule}{printed}"), "-o yaml").success(), printed);
}

#[test]
fn a_file_gives_the_same_plan_however_it_is_saved() {
    let text = [rule(FROM_NAMESPACE), SHOP.to_owned(), config_map("name: a, namespace: shop")].concat();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": documents(&text)});
    let expected = offline(&text, "-o json").findings();
    assert_eq!(column(&yaml(&expected)["changes"], "/newValue"), ["red"]);
    let typed = "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a, namespace: shop}}]}";
    let typed = [&rule(FROM_NAMESPACE), SHOP, typed].concat();
    for variant in [text.replace('\n', "\r\n"), format!("\u{feff}---\n---\n{text}"), list.to_string(), typed] {
        assert_eq!(offline(&variant, "-o json").findings(), expected);
    }
}
