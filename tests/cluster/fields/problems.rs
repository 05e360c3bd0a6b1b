//! Paths that cannot be written.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::support::{Folder, Object, RefusedBy, Test, assert_mentions, why_invalid};

const VALUE: &str = "confidential";

/// Shows that a rule with this field reports it, loses nothing, syncs labels and annotations, and backs off.
#[track_caller]
fn assert_reported(t: &Test, target: &Object, field: &str, reason: &str) {
    let content = || [target.at("/spec"), target.at("/data")];
    let (before, mut field) = (content(), t.parse(field));
    field["include"] = json!(["team"]);
    let source = t.config_map(json!({"name": "source", "labels": {"team": VALUE, "tier": "web"}}));
    let rule = t.rule(json!({
        "source": source.reference(),
        "targets": [target.reference()],
        "labels": {"include": ["tier"]},
        "annotations": {"from": "metadata.labels", "include": ["tier"]},
        "fields": [field],
        "removalDelay": "0s",
    }));
    let operator = t.operator();

    let problem = rule.wait_problem(reason);
    assert_eq!(problem["path"], field["to"], "{problem}");
    rule.wait_reason(reason);
    for tier in ["web", "db"] {
        source.label(json!({"tier": tier}));
        target.wait_at("/metadata/labels/tier", tier);
        target.wait_at("/metadata/annotations/tier", tier);
    }

    // A rate can only be seen over time. A tight loop would send hundreds.
    let audit = t.audit();
    sleep(Duration::from_secs(3));
    let mut writes = audit.writes();
    writes.retain(|write| write.uri.starts_with(&target.url()));
    assert!(writes.len() <= 8, "{writes:#?}");
    rule.assert_keeps_secret(&operator, &[VALUE]);

    rule.delete();
    rule.wait_gone();
    target.wait_released();
    assert_eq!(content(), before);
}

fn pool(t: &Test) -> Object {
    t.cloud("AgentPool", "{metadata: {name: pool}, spec: {location: north, tags: {owner: ann}}}")
}

#[test]
fn a_map_that_the_schema_lacks_is_reported() {
    let t = Test::shared();
    assert_reported(&t, &pool(&t), "{to: spec.tagz}", "InvalidEntry");
}

#[test]
fn a_list_that_the_schema_lacks_is_reported_rather_than_pruned() {
    let t = Test::shared();
    assert_reported(&t, &pool(&t), "{to: spec.taints, format: StringList}", "InvalidEntry");
}

#[test]
fn a_path_that_a_built_in_kind_lacks_is_reported() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    assert_reported(&t, &target, "{to: spec.tags, format: KeyValueList}", "InvalidEntry");
}

#[test]
fn a_key_field_that_the_schema_lacks_is_reported() {
    let t = Test::shared();
    let vpc = t.cloud("VPC", "{metadata: {name: vpc}, spec: {tags: [{key: owner, value: ann}]}}");
    assert_reported(&t, &vpc, "{to: spec.tags, format: KeyValueList, keyField: name}", "InvalidEntry");
}

#[test]
fn a_string_is_not_replaced_by_a_map() {
    let t = Test::shared();
    assert_reported(&t, &pool(&t), "{to: spec.location}", "InvalidEntry");
}

#[test]
fn a_map_is_not_replaced_by_a_list() {
    let t = Test::shared();
    assert_reported(&t, &pool(&t), "{to: spec.tags, format: KeyValueList}", "InvalidEntry");
}

#[test]
fn an_absent_list_is_not_written_as_a_map() {
    let t = Test::shared();
    assert_reported(&t, &pool(&t), "{to: spec.nodeTaints}", "InvalidEntry");
}

#[test]
fn an_immutable_field_of_a_custom_resource_is_reported() {
    let t = Test::shared();
    let bucket = t.cloud("Bucket", "{metadata: {name: bucket}, spec: {sealed: {owner: ann}}}");
    assert_reported(&t, &bucket, "{to: spec.sealed}", "WriteFailed");
}

#[test]
fn the_immutable_template_of_a_job_is_no_problem() {
    let t = Test::shared();
    let job = t.create(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: job},
          spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: main}]}}}}",
    );
    let (source, revisions) = (t.config_map("{name: source, labels: {team: red}}"), job.watch());
    let _operator = t.operator();
    t.field_rule(&source, &job, "[{to: spec.template.metadata.labels, include: [team], rollout: Always}]")
        .wait_synced();
    revisions.assert_none();
    let explained = Folder::new().ask(&t.plane.kubeconfig, &t.expand("explain job/job -n $ID --key team")).success();
    assert!(explained.contains("only at its creation") && !explained.contains("has nothing"), "{explained}");
}

#[test]
fn a_format_that_lacks_a_required_field_is_invalid() {
    let t = Test::shared();
    let _operator = t.operator();
    let item = "{type: object, required: [key, scope], properties: {key: {type: string}, value: {type: string}, scope: {type: string}}}";
    let schema = format!("{{type: object, properties: {{tags: {{type: array, items: {item}}}}}}}");
    t.crd("$ID.example.com", "Gadget", "Namespaced", schema);
    for (name, target, to, named) in [
        ("$ID-a", "apiVersion: v1, kind: Node, name: $ID", "spec.taints", "TaintList"),
        ("$ID-b", "apiVersion: $ID.example.com/v1, kind: Gadget", "spec.tags", "scope"),
    ] {
        let rule = t.rule_named(
            name,
            format!("{{targets: [{{{target}}}], fields: [{{to: {to}, format: KeyValueList, set: {{a: b}}}}]}}"),
        );
        rule.wait_reason("InvalidSpec");
        assert_mentions(rule.ready_message(), &[named]);
    }
}

#[test]
fn a_value_that_the_schema_refuses_is_reported_without_being_quoted() {
    let t = Test::shared();
    let bucket = t.cloud("Bucket", "{metadata: {name: bucket}, spec: {short: {owner: me}}}");
    assert_reported(&t, &bucket, "{to: spec.short}", "WriteFailed");
}

#[test]
fn a_bad_field_does_not_block_the_rules_other_fields() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let bucket = t.cloud("Bucket", "{metadata: {name: bucket}, spec: {sealed: {owner: ann}}}");
    let fields = ["spec.missing", "spec.sealed", "spec.tags"].map(|to| json!({"to": to, "include": ["*"]}));
    let rule = t.field_rule(&source, &bucket, json!(fields));
    let _operator = t.operator();
    bucket.wait_at("/spec", "{sealed: {owner: ann}, tags: {team: red}}");

    rule.merge(json!({"spec": {"fields": [fields[2]]}}));
    assert_eq!(rule.wait_synced()["problems"].as_array().map_or(0, Vec::len), 0);
}

#[test]
fn a_field_is_written_once_the_schema_gains_it() {
    let t = Test::shared();
    let install = |properties| {
        t.crd("$ID.example.com", "Disk", "Namespaced", json!({"type": "object", "properties": properties}))
    };
    install(json!({"size": {"type": "string"}}));
    let source = t.config_map("{name: source, labels: {team: red}}");
    let disk = t.create("{apiVersion: $ID.example.com/v1, kind: Disk, metadata: {name: disk}, spec: {size: big}}");
    let rule = t.field_rule(&source, &disk, "[{to: spec.tags, include: ['*']}]");
    let _operator = t.operator();
    rule.wait_reason("InvalidEntry");

    install(
        json!({"size": {"type": "string"}, "tags": {"type": "object", "additionalProperties": {"type": "string"}}}),
    );
    disk.wait_at("/spec", "{size: big, tags: {team: red}}");
    rule.wait_synced();
}

#[test]
fn a_key_with_an_equals_sign_is_kept_out_of_a_string_list() {
    let t = Test::shared();
    let pool = pool(&t);
    let fields = json!([{"to": "spec.nodeTaints", "format": "StringList", "set": {"a=b": "c", "gpu": "true"}}]);
    let rule = t.rule(json!({"targets": [pool.reference()], "fields": fields}));
    let _operator = t.operator();
    assert_eq!(rule.wait_problem("InvalidEntry")["key"], "a=b");
    pool.wait_at("/spec/nodeTaints", "[gpu=true]");
}

#[test]
fn paths_that_no_rule_may_write_make_it_invalid() {
    let t = Test::shared();
    let _operator = t.operator();
    let cases = [
        ("ConfigMap", "metadata.labels", RefusedBy::Crd),
        ("Service", "status.tags", RefusedBy::Crd),
        ("Service", "spec.selector", RefusedBy::Crd),
        ("Pod", "spec.containers[0].env", RefusedBy::Crd),
        ("Secret", "data", RefusedBy::Crd),
        ("Secret", "stringData", RefusedBy::Crd),
        // The CRD compares the text of a path, so it knows only the dotted spelling.
        ("ConfigMap", "['metadata'].annotations", RefusedBy::Operator),
        ("Service", "spec['selector'].matchLabels", RefusedBy::Operator),
    ];
    for (number, (kind, to, refused_by)) in cases.into_iter().enumerate() {
        let target = json!({"apiVersion": "v1", "kind": kind, "namespace": "$ID"});
        let spec = json!({"targets": [target], "fields": [{"to": to, "set": {"a": "b"}}]});
        let why = why_invalid(refused_by, t.try_rule(&format!("$ID-{number}"), spec));
        assert!(why.contains("fields"), "{to}: {why}");
    }
}

#[test]
fn a_key_that_a_config_map_cannot_have_does_not_hold_up_the_others() {
    let t = Test::shared();
    let (source, target) = t.pair("{example.com/team: red, tier: web}", "{}");
    let rule = t.field_rule(&source, &target, "[{to: data, include: ['*']}]");
    let _operator = t.operator();
    assert_eq!(rule.wait_problem("InvalidEntry")["key"], "example.com/team");
    target.wait_at("/data", "{tier: web}");
}

#[test]
fn an_entry_that_would_take_a_field_past_1_mib_does_not_hold_up_the_others() {
    let t = Test::shared();
    let (source, target) = t.pair("{}", "{}");
    source.merge(json!({"data": {"large": "a".repeat(600_000), "small": "b"}}));
    target.merge(json!({"data": {"own": "c".repeat(600_000)}}));
    let rule = t.field_rule(&source, &target, "[{to: data, from: data, include: ['*']}]");
    let _operator = t.operator();
    let problem = rule.wait_problem("InvalidEntry");
    assert_eq!(problem["key"], "large");
    assert_mentions(&problem["message"], &["1 MiB"]);
    target.wait_at("/data/small", "b");
}
