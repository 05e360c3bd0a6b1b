//! Which keys are copied, under which names, and with which values.

use serde_json::{Value, json};

use crate::support::{Test, yaml};

/// Each row is a mapping and the entries that it gives, on labels and on annotations alike. Returns the last status.
fn assert_maps(source_entries: &str, rows: &[(&str, &str)]) -> Value {
    let t = Test::shared();
    let (source, target) = t.pair(source_entries, "{}");
    source.annotate(source_entries);
    let _operator = t.operator();
    let mut status = Value::Null;
    for (mapping, entries) in rows {
        status = t
            .copy_rule(format!("{{labels: {mapping}, annotations: {mapping}, limits: {{removals: unlimited}}}}"))
            .wait_synced();
        target.wait_labels(entries);
        target.wait_annotations(entries);
    }
    status
}

#[test]
fn include_selects_and_exclude_wins() {
    assert_maps(
        "{team: a, teams: b, example.com/team: c, empty: ''}",
        &[
            ("{include: [team, empty]}", "{team: a, empty: ''}"),
            ("{include: ['*team']}", "{team: a, example.com/team: c}"),
            ("{include: ['*e*m*'], exclude: [teams, 'em*']}", "{team: a, example.com/team: c}"),
            ("{include: [team, 'team.', 'tea?s'], exclude: [team]}", "{}"),
            ("{exclude: [team], set: {only: this}}", "{only: this}"),
        ],
    );
}

#[test]
fn the_first_rename_applies_and_then_characters_are_replaced() {
    assert_maps(
        "{cost.example.com/centre: a, cost.example.com/id: b, example.com/team: c}",
        &[
            (
                "{include: ['*'], rename: [{from: cost.example.com/id, to: id}, {from: 'cost.example.com/*', to: 'billing-*'}]}",
                "{billing-centre: a, id: b, example.com/team: c}",
            ),
            (
                "{include: ['*/id', '*/team'], rename: [{from: 'cost.example.com/*', to: 'cost/*'}], replaceInKeys: {/: _}}",
                "{cost_id: b, example.com_team: c}",
            ),
        ],
    );
}

#[test]
fn set_wins_over_set_from_and_copies() {
    assert_maps(
        "{a: copied, b: copied, example.com/c: copied}",
        &[(
            r#"{include: [a, b], set: {a: literal, d: literal},
                setFrom: {a: metadata.name, b: metadata.name, c: "metadata.labels['example.com/c']", absent: data.none}}"#,
            "{a: literal, b: source, c: copied, d: literal}",
        )],
    );
}

#[test]
fn a_system_key_is_selected_only_by_a_pattern_that_spells_it_out() {
    let status = assert_maps(
        "{topology.kubernetes.io/zone: a, helm.sh/chart: b, job-name: c, app.kubernetes.io/name: d,
          app.kubernetes.io/part-of: e, notkubernetes.io/x: f, metasync.dev/shard: g}",
        &[
            ("{include: ['topology.kubernetes.io/*', job-name]}", "{topology.kubernetes.io/zone: a, job-name: c}"),
            ("{include: ['*/zone', 'helm*', 'job-*', 'metasync.dev/*', metasync.dev/shard]}", "{}"),
            ("{include: ['not*'], rename: [{from: 'not*', to: '*'}]}", "{}"),
            ("{include: ['not*'], rename: [{from: 'notkubernetes.io/*', to: 'k8s.io/*'}]}", "{k8s.io/x: f}"),
            ("{include: ['*'], exclude: ['metasync.dev/*']}", "{app.kubernetes.io/part-of: e, notkubernetes.io/x: f}"),
        ],
    );
    let skipped = json!(["app.kubernetes.io/name", "helm.sh/chart", "job-name", "topology.kubernetes.io/zone"]);
    assert_eq!(status["skippedKeys"], skipped);
}

#[test]
fn annotations_that_hold_a_whole_object_are_never_copied() {
    let t = Test::shared();
    let (source, target) = t.pair("{}", "{}");
    let keys = [
        "kubectl.kubernetes.io/last-applied-configuration",
        "objectset.rio.cattle.io/applied",
        "kapp.k14s.io/original",
    ];
    for key in keys {
        source.annotate(json!({key: "a secret"}));
    }
    let revisions = target.watch();
    let _operator = t.operator();

    for rename in ["[]", "[{from: '*/original', to: harmless}]"] {
        t.copy_rule(json!({"annotations": {"include": keys, "rename": yaml(rename)}})).wait_synced();
    }

    revisions.assert_none();
}

#[test]
fn a_map_in_the_body_gives_its_scalars_as_text_and_no_keys_when_null_empty_or_absent() {
    let t = Test::shared();
    t.crd("$ID.example.com", "Widget", "Namespaced", "{}");
    let source = t.bare("$ID.example.com/v1", "Widget", "{name: source}");
    let set_spec = |spec: &str| source.update(|object| object["spec"] = yaml(spec));
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let labels = yaml("{from: spec.tags, include: ['*'], setFrom: {port: 'spec.ports[1].number'}}");
    let rule = t.copy_rule(json!({"source": source.reference(), "labels": labels}));

    for empty in ["{tags: null}", "{tags: {}}", "{}"] {
        set_spec(
            "{tags: {order: 50, big: 9007199254740993, ratio: 1.5, enabled: true, blank: '', unset: null},
              ports: [{number: 80}, {number: 443}]}",
        );
        target.wait_labels(
            "{order: '50', big: '9007199254740993', ratio: '1.5', enabled: 'true', blank: '', port: '443'}",
        );
        set_spec(empty);
        target.wait_labels("{}");
        target.wait_released();
    }
    rule.wait_synced();
}

#[test]
fn annotation_values_arrive_unaltered() {
    let t = Test::shared();
    let (source, target) = t.pair("{}", "{}");
    let values = json!({
        "yaml": "null", "number": "0x10", "blank": " ", "lines": "a\r\nb\n\tc", "json": r#"{"a": ["\\"]}"#,
        "unicode": "é 😀 \u{a0}", "long": "x".repeat(100_000),
    });
    source.annotate(&values);
    let mut operator = t.operator();
    let rule = t.copy_rule("{}");

    rule.wait_synced();
    assert!(target.annotations() == values);
    target.annotate(json!({"long": "y".repeat(100_000)}));
    target.wait_annotations(&values);
    t.assert_rests(&mut operator, &rule, "Synced", &target);
}
