//! Changes to pod templates, which restart pods and therefore wait for approval.

use serde_json::{Value, json};

use crate::support::{Object, Revisions, Test};

const ALLOW: &str = "metasync.dev/allow-rollout";
const LABELS: &str = "/spec/template/metadata/labels";
const INTO_TEMPLATE: &str = "[{to: spec.template.metadata.labels, include: ['*']}]";

fn workload(t: &Test, kind: &str) -> Object {
    let mut template = json!({
        "metadata": {"labels": {"app": "db"}},
        "spec": {"containers": [{"name": "main", "image": "main"}]},
    });
    let (api_version, spec) = if kind == "CronJob" {
        template["spec"]["restartPolicy"] = json!("Never");
        ("batch/v1", json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}))
    } else {
        ("apps/v1", json!({"selector": {"matchLabels": {"app": "db"}}, "template": template}))
    };
    t.create(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "db"}, "spec": spec}))
}

fn allow(workload: &Object, how: &str) {
    workload.annotate(json!({ALLOW: how}));
}

/// Waits until these are the rule's pending changes, each written `<action> <path> <key>`.
#[track_caller]
fn wait_pending(rule: &Object, expected: &[String]) {
    rule.wait(&format!("pending changes {expected:?}"), |rule| {
        let line = |change: &Value| ["action", "path", "key"].map(|part| change[part].as_str().unwrap()).join(" ");
        let mut changes: Vec<_> = rule["status"]["pendingChanges"].as_array().into_iter().flatten().map(line).collect();
        changes.sort();
        changes == expected
    });
}

/// Asserts that one revision changed the spec, and that the same one used up the approval.
#[track_caller]
fn assert_one_rollout(revisions: &Revisions, spec_before: &Value) {
    let revisions = revisions.all();
    let last = revisions.last().unwrap();
    let approved = revisions.iter().position(|it| it["metadata"]["annotations"][ALLOW] == "once").unwrap();
    for (number, revision) in revisions.iter().enumerate() {
        let used_up = number > approved && revision["metadata"]["annotations"][ALLOW].is_null();
        assert_eq!(&revision["spec"], if used_up { &last["spec"] } else { spec_before }, "in revision {number}");
    }
    assert_ne!(&last["spec"], spec_before);
}

#[test]
fn a_datacenters_labels_reach_its_stateful_set_at_once_and_its_pods_on_approval() {
    let t = Test::shared();
    let datacenter =
        t.cloud("Datacenter", "{metadata: {name: dc1, labels: {team: red}}, spec: {additionalLabels: {rack: r1}}}");
    let set = workload(&t, "StatefulSet");
    let uid = datacenter.at("/metadata/uid");
    let owner = json!({"apiVersion": "cloud.example.com/v1", "kind": "Datacenter", "name": "dc1", "uid": uid});
    set.merge(json!({"metadata": {"ownerReferences": [owner]}}));
    let spec = |mapping: &str| {
        format!(
            "{{source: {{apiVersion: cloud.example.com/v1, kind: Datacenter}}, match: {{by: Owner}},
               targets: [{{apiVersion: apps/v1, kind: StatefulSet, namespace: $ID}}], {mapping}}}"
        )
    };
    let (before, revisions) = (set.at("/spec"), set.watch());
    let own_labels = t.rule_named("$ID-own", spec("labels: {include: ['*']}"));
    let rule = t.rule(spec(
        "labels: {from: spec.additionalLabels, include: ['*']},
         fields: [{to: spec.template.metadata.labels, from: spec.additionalLabels, include: ['*']}]",
    ));
    let mut operator = t.operator();

    set.wait_labels("{team: red, rack: r1}");
    own_labels.wait_synced();
    datacenter.merge("{spec: {additionalLabels: {rack: r2, zone: a}}}");
    set.wait_labels("{team: red, rack: r2, zone: a}");
    wait_pending(&rule, &["rack", "zone"].map(|key| format!("Add spec.template.metadata.labels {key}")));
    t.assert_rests(&mut operator, &rule, "AwaitingApproval", &set);

    allow(&set, "once");
    set.wait_at(LABELS, "{app: db, rack: r2, zone: a}");
    t.assert_rests(&mut operator, &rule, "Synced", &set);
    assert_one_rollout(&revisions, &before);
    assert_eq!(set.at("/metadata/generation"), 2);
    assert_eq!(set.at("/spec/selector"), before["selector"]);
}

/// Shows that additions, changes and removals in two maps of a template wait, and then happen together.
fn assert_gated(kind: &str, template: &str) {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {change: a, remove: a}, annotations: {note: a}}");
    let workload = workload(&t, kind);
    let pointer = format!("/{}/metadata", template.replace('.', "/"));
    let (labels, annotations) = (format!("{template}.metadata.labels"), format!("{template}.metadata.annotations"));
    let fields = json!([
        {"to": labels, "include": ["*"]},
        {"to": annotations, "from": "metadata.annotations", "include": ["*"]},
    ]);
    let (before, revisions) = (workload.at("/spec"), workload.watch());
    let rule = t.field_rule(&source, &workload, fields);
    let _operator = t.operator();

    rule.wait_reason("AwaitingApproval");
    allow(&workload, "once");
    workload.wait_at(&format!("{pointer}/labels"), "{app: db, change: a, remove: a}");
    rule.wait_synced();
    assert_one_rollout(&revisions, &before);

    let (before, revisions) = (workload.at("/spec"), workload.watch());
    source.merge("{metadata: {labels: {add: b, change: b, remove: null}, annotations: null}}");
    let pending = [
        format!("Add {labels} add"),
        format!("Change {labels} change"),
        format!("Remove {annotations} note"),
        format!("Remove {labels} remove"),
    ];
    wait_pending(&rule, &pending);
    rule.wait_reason("AwaitingApproval");
    allow(&workload, "once");
    workload.wait_at(&format!("{pointer}/labels"), "{app: db, add: b, change: b}");
    workload.wait_at(&format!("{pointer}/annotations/note"), "null");
    rule.pass_again("Synced");
    assert_one_rollout(&revisions, &before);
}

#[test]
fn a_stateful_sets_template_waits_for_approval() {
    assert_gated("StatefulSet", "spec.template");
}

#[test]
fn a_deployments_template_waits_for_approval() {
    assert_gated("Deployment", "spec.template");
}

#[test]
fn a_daemon_sets_template_waits_for_approval() {
    assert_gated("DaemonSet", "spec.template");
}

#[test]
fn a_cron_jobs_nested_template_waits_for_approval() {
    assert_gated("CronJob", "spec.jobTemplate.spec.template");
}

#[test]
fn always_approves_every_change_and_stays() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let deployment = workload(&t, "Deployment");
    allow(&deployment, "yes");
    let rule = t.field_rule(&source, &deployment, INTO_TEMPLATE);
    let _operator = t.operator();
    rule.wait_reason("AwaitingApproval");

    allow(&deployment, "always");
    deployment.wait_at(LABELS, "{app: db, team: red}");
    source.label("{team: null, tier: web}");
    deployment.wait_at(LABELS, "{app: db, tier: web}");
    rule.delete_with_keys();
    rule.wait_gone();
    assert_eq!(deployment.at(LABELS), json!({"app": "db"}));
    assert_eq!(deployment.annotations(), json!({ALLOW: "always"}));
}

#[test]
fn once_is_kept_until_the_template_changes() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {tier: web}}");
    let deployment = workload(&t, "Deployment");
    allow(&deployment, "once");
    let rule = t.field_rule(&source, &deployment, "[{to: spec.template.metadata.labels, include: [team]}]");
    rule.merge("{spec: {labels: {include: [tier]}}}");
    let _operator = t.operator();
    rule.wait_synced();
    assert_eq!(deployment.annotations(), json!({ALLOW: "once"}));

    source.label("{team: red}");
    deployment.wait_at(LABELS, "{app: db, team: red}");
    assert_eq!(deployment.annotations(), json!({}));
}

#[test]
fn rollout_overrides_the_default_either_way() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let (deployment, settings) = (workload(&t, "Deployment"), t.config_map("{name: settings}"));
    let _operator = t.operator();

    t.field_rule(&source, &deployment, "[{to: spec.template.metadata.labels, include: ['*'], rollout: Always}]");
    deployment.wait_at(LABELS, "{app: db, team: red}");

    let fields = json!([{"to": "data", "set": {"team": "red"}, "rollout": "OnApproval"}]);
    let rule = t.rule_named("$ID-data", json!({"targets": [settings.reference()], "fields": fields}));
    rule.wait_reason("AwaitingApproval");
    assert_eq!(settings.at("/data"), Value::Null);
    allow(&settings, "once");
    settings.wait_at("/data", "{team: red}");
}

#[test]
fn the_node_selector_of_a_template_waits_too() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {pool: gpu}}");
    let deployment = workload(&t, "Deployment");
    let rule = t.field_rule(&source, &deployment, "[{to: spec.template.spec.nodeSelector, include: ['*']}]");
    let _operator = t.operator();
    wait_pending(&rule, &["Add spec.template.spec.nodeSelector pool".to_owned()]);
    allow(&deployment, "once");
    deployment.wait_at("/spec/template/spec/nodeSelector", "{pool: gpu}");
}

#[test]
fn a_repair_of_the_template_waits_for_approval() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let deployment = workload(&t, "Deployment");
    allow(&deployment, "once");
    let rule = t.field_rule(&source, &deployment, INTO_TEMPLATE);
    rule.merge("{spec: {labels: {include: ['*']}}}");
    let _operator = t.operator();
    rule.wait_synced();

    deployment.by("editor").merge("{spec: {template: {metadata: {labels: {team: edited}}}}}");
    source.label("{team: blue}");
    deployment.wait_labels("{team: blue}");
    rule.wait_reason("AwaitingApproval");
    assert_eq!(deployment.at(LABELS), json!({"app": "db", "team": "edited"}));
    allow(&deployment, "once");
    deployment.wait_at(LABELS, "{app: db, team: blue}");
}

#[test]
fn deleting_the_rule_orphans_what_is_unapproved() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let set = workload(&t, "StatefulSet");
    allow(&set, "once");
    let rule = t.field_rule(&source, &set, INTO_TEMPLATE);
    rule.merge("{spec: {labels: {include: ['*']}}}");
    let _operator = t.operator();
    rule.wait_synced();

    let generation = set.at("/metadata/generation");
    rule.delete_with_keys();
    rule.wait_gone();
    set.wait_released();
    assert_eq!(set.labels(), json!({}));
    assert_eq!(set.at(LABELS), json!({"app": "db", "team": "red"}));
    assert_eq!(set.at("/metadata/generation"), generation);
}

#[test]
fn force_does_not_change_a_key_of_the_selector() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {app: other, team: red}}");
    let set = workload(&t, "StatefulSet");
    allow(&set, "always");
    let rule = t.field_rule(&source, &set, INTO_TEMPLATE);
    rule.merge("{spec: {conflictPolicy: Force}}");
    let (audit, _operator) = (t.audit(), t.operator());

    set.wait_at(LABELS, "{app: db, team: red}");
    rule.wait_at("/status/problems/0/key", "app");
    assert!(audit.writes_to("statefulsets").iter().all(|write| write.code != 422));
}

#[test]
fn a_held_key_that_a_selector_comes_to_use_is_neither_changed_nor_removed() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red, tier: web, zone: a}}");
    let deployment = workload(&t, "Deployment");
    allow(&deployment, "always");
    let rule = t.field_rule(&source, &deployment, INTO_TEMPLATE);
    let mut operator = t.operator();
    rule.wait_synced();

    // A selector is immutable, so the Deployment is replaced, as `kubectl replace --force` does.
    operator.kill();
    let mut copy = deployment.get();
    copy["metadata"] = json!({"name": "db", "annotations": copy["metadata"]["annotations"]});
    copy["spec"]["selector"] =
        json!({"matchLabels": {"team": "red"}, "matchExpressions": [{"key": "tier", "operator": "Exists"}]});
    deployment.delete();
    t.create(copy);
    source.label("{team: null, tier: db, zone: b}");
    operator.restart();
    deployment.wait_at(LABELS, "{app: db, team: red, tier: web, zone: b}");

    rule.delete_with_keys();
    rule.wait_gone();
    deployment.wait_released();
    assert_eq!(deployment.at(LABELS), json!({"app": "db", "team": "red", "tier": "web"}));
}

#[test]
fn one_approval_covers_a_removal_that_is_nearly_due() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red, tier: web}}");
    let set = workload(&t, "StatefulSet");
    let rule = t.field_rule(&source, &set, INTO_TEMPLATE);
    rule.merge("{spec: {removalDelay: 5s}}");
    allow(&set, "once");
    let _operator = t.operator();
    set.wait_at(LABELS, "{app: db, team: red, tier: web}");
    source.label("{team: blue, tier: null}");
    rule.wait_reason("AwaitingApproval");
    allow(&set, "once");
    set.wait_at(LABELS, "{app: db, team: blue}");
    assert_eq!(set.at("/metadata/generation"), 3);
}

#[test]
fn a_field_that_the_rule_has_dropped_keeps_its_gate() {
    let t = Test::shared();
    let (source, set) = (t.config_map("{name: source}"), workload(&t, "StatefulSet"));
    let rule = t.field_rule(&source, &set, "[{to: spec.template.metadata.labels, set: {a: x}, rollout: Always}]");
    let _operator = t.operator();
    rule.wait_synced();
    t.field_rule(&source, &set, "[{to: spec.template.metadata.labels, set: {b: x}}]");
    rule.wait_reason("AwaitingApproval");
    rule.merge("{spec: {fields: null, labels: {set: {c: x}}}}");
    wait_pending(&rule, &["Remove spec.template.metadata.labels a".to_owned()]);
    assert_eq!(set.at(LABELS), json!({"app": "db", "a": "x"}));
}

#[test]
fn the_template_of_a_controlled_replica_set_is_never_written() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let replicas = workload(&t, "ReplicaSet");
    replicas.merge(json!({"metadata": {"ownerReferences": workload(&t, "Deployment").as_controller()}}));
    allow(&replicas, "always");
    let rule = t.field_rule(&source, &replicas, INTO_TEMPLATE);
    let _operator = t.operator();
    assert_eq!(rule.wait_problem("InvalidEntry")["path"], "spec.template.metadata.labels");
    assert_eq!(replicas.at(LABELS), json!({"app": "db"}));
}

#[test]
fn a_bad_node_selector_entry_does_not_hold_up_the_others() {
    let t = Test::shared();
    let (source, set) = (t.config_map("{name: source}"), workload(&t, "StatefulSet"));
    allow(&set, "always");
    let rule = t.field_rule(&source, &set, "[{to: spec.template.spec.nodeSelector, set: {good: x, bad: no label!}}]");
    let _operator = t.operator();
    assert_eq!(rule.wait_problem("InvalidEntry")["key"], "bad");
    set.wait_at("/spec/template/spec/nodeSelector", "{good: x}");
}
