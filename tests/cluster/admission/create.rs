//! Admission of new objects: they are stored with their keys, and the operator has nothing left to write.

use serde_json::json;

use crate::support::{Admitting, Test, assert_mentions, eventually, yaml};

#[test]
fn a_new_object_is_stored_with_the_keys_records_and_managers_of_every_rule() {
    let t = Admitting::on(Test::shared());
    let source = t.config_map("{name: source, labels: {team: red}, annotations: {owner: ann}}");
    let _replica = t.replica(&[]);
    let rules = [
        t.guard(
            "copy",
            "{fields: [{to: spec.tags, include: [team]}, {to: spec.list, format: StringList, set: {a: b}}]}",
        ),
        // It selects by the other's key, and is planned before it.
        t.guard(
            "chained",
            "{source: null, annotations: null, labels: {set: {tier: gold}}, priority: 1,
              targets: [{$W, selector: {matchLabels: {team: red}}}]}",
        ),
    ];
    for rule in &rules {
        rule.wait_reason("NoTargets");
        t.wait_admitted(rule, "{}");
    }
    let (audit, named) = (t.audit(), t.named("named"));
    let create = |metadata| {
        let widget = t.parse(t.text(&format!("{{$W, metadata: {metadata}, spec: {{list: [own=entry]}}}}")));
        t.post(&named.collection, &widget).expect("create")
    };
    let born = [
        create("{name: named}"),
        create("{generateName: made-}"),
        create(&format!("{{generateName: {}}}", "long".repeat(20))),
        t.named("applied").try_apply("{spec: {}}").expect("apply"),
    ];

    for rule in &rules {
        rule.wait_counts("{matched: 4, synced: 4}");
    }
    assert_eq!(audit.writes_to("widgets").len(), 0);
    assert_eq!(
        t.named(born[1]["metadata"]["name"].as_str().unwrap()).record("$ID-copy").unwrap()["object"],
        t.expand("$ID.example.com/Widget/$ID/made-*")
    );
    let widgets = born.map(|first| {
        let widget = t.named(first["metadata"]["name"].as_str().expect("it has a name"));
        assert_eq!(widget.get(), first);
        assert_eq!((widget.labels(), widget.annotations()), (yaml("{team: red, tier: gold}"), yaml("{owner: ann}")));
        let own = if widget.name == "applied" { "" } else { "own=entry, " };
        assert_eq!(first["spec"], yaml(format!("{{tags: {{team: red}}, list: [{own}a=b]}}")));
        widget.wait_label_managers("team", &["metasync/$ID-copy"]);
        widget
    });

    // The operator's own changes and removals pass.
    source.annotate("{owner: bob}");
    named.wait_annotations("{owner: bob}");
    rules.iter().for_each(crate::support::Object::delete_with_keys);
    for widget in widgets {
        widget.wait_released();
        assert_eq!(widget.labels(), json!({}));
    }
    assert_eq!(named.at("/spec/list"), json!(["own=entry"]));
}

#[test]
fn a_source_and_a_namespace_that_were_created_an_instant_earlier_count() {
    let t = Admitting::on(Test::shared());
    let _replica = t.replica(&[]);
    t.config_map("{name: trial, labels: {team: red}}");
    let by_name = t.guard("name", "{source: {apiVersion: v1, kind: ConfigMap}, match: {by: Name}}");
    let by_namespace = t.guard(
        "namespace",
        "{source: {apiVersion: v1, kind: Namespace}, match: {by: Namespace},
          targets: [{$W, namespaceSelector: {matchLabels: {zone: $ID}}}]}",
    );
    by_namespace.wait_reason("NoTargets");
    t.wait_admitted(&by_name, "{}");
    let audit = t.audit();
    for number in 0..10 {
        let (name, widget) = (format!("{}-{number}", t.id), t.named(&format!("$ID-{number}/a")));
        t.post("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": {"zone": t.id}}})).expect("create");
        let source = yaml("{metadata: {name: a, labels: {team: red}}}");
        t.post(&format!("/api/v1/namespaces/{name}/configmaps"), &source).expect("create");
        let born = widget.try_apply("{spec: {}}").expect("apply");
        assert_eq!(born["metadata"]["labels"], t.parse("{team: red, zone: $ID}"));
    }
    by_name.wait_counts("{matched: 10, synced: 10}");
    by_namespace.wait_counts("{matched: 10, synced: 10}");
    assert_eq!(audit.writes_to("widgets").len(), 0);
}

#[test]
fn a_policy_that_requires_the_synced_label_admits_new_objects() {
    let t = Admitting::on(Test::shared());
    t.policy(
        r#"{matchConstraints: {resourceRules: [
              {apiGroups: [$ID.example.com], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [widgets]}]},
            validations: [{expression: "has(object.metadata.labels) && 'team' in object.metadata.labels", message: no team}]}"#,
    );
    let (widget, manifest) = (t.named("a"), t.parse(t.text("{$W, metadata: {name: a}}")));
    let trial = || t.post(&format!("{}?dryRun=All", widget.collection), &manifest);
    eventually("the policy to take effect", || trial().is_err_and(|refusal| refusal.message.contains("no team")));

    t.config_map("{name: source, labels: {team: red}}");
    let _replica = t.replica(&[]);
    t.guard("copy", "{}");
    eventually("admission to take effect", || trial().is_ok());
    t.create(&manifest);
    assert_mentions(&widget.label("{team: null}")["metadata"]["labels"], &["red"]);
}

#[test]
fn a_rule_that_may_not_write_yet_or_at_all_gives_a_new_object_nothing() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source}");
    let _replica = t.replica(&[]);
    let set = |key: &str, more: &str| t.guard(key, &format!("{{labels: {{set: {{{key}: x}}}}, {more}}}"));
    set("suspended", "suspend: true").wait_reason("Suspended");
    set("dry", "dryRun: true").wait_reason("DryRun");
    set("updates", "admission: {operations: [Update]}").wait_reason("NoTargets");
    set("plain", "admission: null").wait_reason("NoTargets");
    let working = set("working", "fields: [{to: spec.tags, set: {a: b}, rollout: OnApproval}]");
    working.wait_reason("NoTargets");
    t.wait_admitted(&working, "{}");

    let trial = |annotations| {
        let widget = t.text(&format!("{{$W, metadata: {{name: a, annotations: {annotations}}}, spec: {{}}}}"));
        t.trial(&t.named("a").collection, &yaml(widget))
    };
    let born = trial("{}");
    assert_eq!((&born["metadata"]["labels"], &born["spec"]), (&yaml("{working: x}"), &yaml("{tags: {a: b}}")));
    // With no room for a record, the request still succeeds.
    let full = trial(&format!("{{big: {}}}", "x".repeat((256 << 10) - 10)));
    assert_eq!(full["metadata"]["annotations"].as_object().map(serde_json::Map::len), Some(1));
}
