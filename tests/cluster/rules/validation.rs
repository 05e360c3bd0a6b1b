//! Mistakes in a rule: refused at apply where the API server can tell, and else shown in its status.

use serde_json::json;

use crate::support::{Test, assert_mentions, column, yaml};

#[test]
fn kubectl_apply_refuses_an_unquoted_number_by_its_key() {
    let t = Test::shared();
    let manifest = "{apiVersion: metasync.dev/v1alpha1, kind: ClusterSyncRule, metadata: {name: $ID}, spec: {
        targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID}], annotations: {set: {fine: text, order: 50}}}}";

    for mode in ["", "--server-side"] {
        let refusal = t.kubectl_with_input(&format!("apply {mode} -f -"), &yaml(manifest).to_string()).failure();
        assert_mentions(refusal, &["spec.annotations.set.order", "string"]);
    }
}

#[test]
fn the_api_server_refuses_a_mistake_and_names_its_field() {
    let t = Test::shared();
    let too_many = json!({"targets": vec![yaml("{apiVersion: v1, kind: Pod}"); 33]}).to_string();
    for (changes, field) in [
        ("{labels: null, annotations: null}", "writes nothing"),
        ("{labels: {exclude: [a]}, annotations: {include: []}}", "writes nothing"),
        ("{labels: {set: {enabled: true}}}", "spec.labels.set.enabled"),
        ("{match: {by: Fields}}", "match.fields"),
        ("{match: {by: Name, via: [{apiVersion: v1, kind: Pod}]}}", "match.via"),
        ("{match: {by: Luck}}", "spec.match.by"),
        ("{match: {by: Self}}", "source must be left out"),
        ("{match: {by: Namespace}}", "source must be v1 Namespace"),
        ("{source: null}", "source is needed"),
        ("{source: {apiVersion: v1, kind: ConfigMap}}", "source.name"),
        ("{targets: []}", "spec.targets"),
        ("{targets: [{kind: Pod}]}", "spec.targets[0].apiVersion"),
        (&too_many, "spec.targets"),
        ("{removalDelay: soon}", "spec.removalDelay"),
        ("{removalDelay: -1s}", "spec.removalDelay"),
        ("{removalDelay: 10}", "spec.removalDelay"),
        ("{conflictPolicy: force}", "spec.conflictPolicy"),
        ("{deletionPolicy: Keep}", "spec.deletionPolicy"),
        ("{labels: {include: ['*'], from: 'spec..tags'}}", "spec.labels.from"),
        ("{labels: {include: ['*'], rename: [{from: a, to: 'b*'}]}}", "spec.labels.rename[0]"),
        ("{source: {apiVersion: v1, kind: Secret, name: a}, labels: {from: data, include: ['*']}}", "Secret's data"),
        ("{source: {apiVersion: v1, kind: Secret, name: a}, labels: {setFrom: {a: data.a}}}", "Secret's data"),
        ("{serviceAccountName: admin}", "serviceAccountName"),
    ] {
        let manifest = json!({
            "apiVersion": "metasync.dev/v1alpha1",
            "kind": "ClusterSyncRule",
            "metadata": {"name": "$ID"},
            "spec": t.copy_spec(changes),
        });
        let refusal = t.try_create(manifest).err().unwrap_or_else(|| panic!("{changes} was accepted"));
        assert_eq!(refusal.code, 422, "{refusal:?}");
        assert_mentions(refusal.message, &[field]);
    }
}

#[test]
fn a_bad_path_is_refused_with_an_example_wherever_it_is() {
    let t = Test::shared();
    let spec = t.copy_spec(
        "{match: {by: Fields, fields: [{source: .metadata.name, target: 'metadata.labels[team]'}]},
          labels: {from: spec..tags, include: [a]}, annotations: {setFrom: {a: ''}},
          fields: [{to: spec.tags., setFrom: {b: a b}}]}",
    );
    let message = t.try_rule("$ID", spec).err().expect("a refusal").message;
    let fields = ["fields[0].source", "fields[0].target", "labels.from", "setFrom[a]", "fields[0].to", "setFrom[b]"];
    assert_mentions(&message, &fields);
    assert_eq!(message.matches("as in spec.containers[0].image").count(), fields.len(), "{message}");
    assert!(!message.contains('^'), "{message}");
}

#[test]
fn the_longest_paths_in_the_most_places_fit_the_servers_budget_for_cel() {
    let t = Test::shared();
    let paths: serde_json::Value = (0..64).map(|n| (format!("k{n}"), "a".repeat(512))).collect();
    let fields: Vec<_> = (0..16).map(|n| json!({"to": format!("spec.f{n}"), "setFrom": paths})).collect();
    let spec = json!({"labels": {"setFrom": paths}, "annotations": {"setFrom": paths}, "fields": fields});
    assert_eq!(t.copy_rule(spec).at("/spec/fields/15/to"), "spec.f15");
}

#[test]
fn the_defaults_are_stored_and_kubectl_explains_the_fields() {
    let t = Test::shared();
    let spec = t.copy_rule("{removalDelay: null}").at("/spec");

    let defaults = yaml(
        "{conflictPolicy: Report, priority: 0, removalDelay: 10s, deletionPolicy: Orphan, suspend: false, dryRun: false}",
    );
    for (field, value) in defaults.as_object().unwrap() {
        assert_eq!(spec[field], *value, "{field}");
    }
    assert_mentions(t.kubectl("explain csync.spec.removalDelay").success(), &["must stay unwanted"]);
}

#[test]
fn what_only_the_operator_can_tell_stalls_that_rule_alone_until_it_is_mended() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let good = t.copy_rule("{}");

    for (changes, field) in [
        // A cluster-scoped target has no namespace in which to look for this source.
        (
            "{source: {apiVersion: v1, kind: ConfigMap, name: source}, targets: [{apiVersion: v1, kind: Node}]}",
            "namespace",
        ),
        (
            r#"{source: {apiVersion: v1, kind: Secret, name: a}, labels: {setFrom: {a: "['data'].password"}}}"#,
            "spec.labels.setFrom",
        ),
        (
            r#"{labels: {setFrom: {a: "metadata.annotations['kubectl.kubernetes.io/last-applied-configuration']"}}}"#,
            "spec.labels.setFrom",
        ),
    ] {
        let bad = t.rule_named("$ID-bad", t.copy_spec(changes));
        bad.wait_reason("InvalidSpec");
        let stalled = bad.condition("Stalled");
        assert_eq!((&stalled["status"], &stalled["reason"]), (&json!("True"), &json!("InvalidSpec")));
        assert_mentions(bad.ready_message(), &[field]);
    }
    source.label("{team: blue}");
    target.wait_labels("{team: blue}");
    good.wait_synced();

    let mended = t.set_rule("$ID-bad", "{mended: 'yes'}", "{}");
    assert_eq!(column(&mended.wait_synced()["conditions"], "/type"), ["Ready", "Guarded"]);
    assert_eq!(target.labels(), yaml("{team: blue, mended: 'yes'}"));
}
