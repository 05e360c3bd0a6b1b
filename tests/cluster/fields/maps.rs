//! `fields[]` onto the tags, node labels and taints of cloud resources.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{Object, Test};

/// An agent pool and a managed cluster, each with a rule that feeds it from one `ConfigMap`.
struct Azure {
    source: Object,
    pool: Object,
    cluster: Object,
    pool_rule: Object,
    cluster_rule: Object,
}

impl Azure {
    fn new(t: &Test, when_empty: Option<&str>) -> Self {
        let source = t.config_map(
            "{name: source, labels: {cost.example.com/team: red, tier: web}, annotations: {gpu: 'true:NoSchedule'}}",
        );
        let pool = t.cloud("AgentPool", "{metadata: {name: pool}, spec: {location: north}}");
        let cluster = t.cloud("ManagedCluster", "{metadata: {name: cluster}, spec: {location: north}}");
        let mut fields = t.parse(
            "
            - {to: spec.tags, include: ['*'], replaceInKeys: {/: _}}
            - {to: spec.nodeLabels, include: [tier]}
            - {to: spec.nodeTaints, format: StringList, from: metadata.annotations, include: ['*']}",
        );
        if let Some(when_empty) = when_empty {
            for field in fields.as_array_mut().unwrap() {
                field["whenEmpty"] = json!(when_empty);
            }
        }
        let spec = json!({
            "source": source.reference(), "targets": [cluster.reference()], "fields": [fields[0]], "removalDelay": "0s",
        });
        let cluster_rule = t.rule_named("$ID-cluster", spec);
        Self { pool_rule: t.field_rule(&source, &pool, fields), source, pool, cluster, cluster_rule }
    }

    fn wait_filled(&self) {
        self.pool.wait_at(
            "/spec",
            "{location: north, tags: {cost.example.com_team: red, tier: web}, nodeLabels: {tier: web},
              nodeTaints: ['gpu=true:NoSchedule']}",
        );
        self.cluster.wait_at("/spec/tags", "{cost.example.com_team: red, tier: web}");
    }

    fn empty_the_source(&self) {
        self.source.merge("{metadata: {labels: null, annotations: null}}");
    }
}

#[test]
fn tags_node_labels_and_taints_fill_change_and_end_explicitly_empty() {
    let t = Test::shared();
    let azure = Azure::new(&t, None);
    let mut operator = t.operator();
    azure.wait_filled();
    t.assert_rests(&mut operator, &azure.pool_rule, "Synced", &azure.pool);

    azure
        .source
        .merge("{metadata: {labels: {cost.example.com/team: null, tier: db}, annotations: {gpu: 'a:NoExecute'}}}");
    azure.pool.wait_at(
        "/spec",
        "{location: north, tags: {tier: db}, nodeLabels: {tier: db}, nodeTaints: ['gpu=a:NoExecute']}",
    );
    azure.cluster.wait_at("/spec/tags", "{tier: db}");
    assert_eq!(azure.pool.at("/metadata/generation"), 3, "maps and lists change in one request");

    let revisions = azure.pool.watch();
    azure.empty_the_source();
    azure.pool.wait_at("/spec", "{location: north, tags: {}, nodeLabels: {}, nodeTaints: []}");
    azure.cluster.wait_at("/spec", "{location: north, tags: {}}");
    azure.pool.wait_released();
    azure.cluster.wait_released();
    t.assert_rests(&mut operator, &azure.pool_rule, "Synced", &azure.pool);
    t.assert_rests(&mut operator, &azure.cluster_rule, "Synced", &azure.cluster);
    for revision in revisions.all() {
        assert_eq!(revision["spec"].as_object().unwrap().len(), 4, "a field was absent from {revision:#}");
    }
}

#[test]
fn omit_removes_the_field_with_its_last_entry() {
    let t = Test::shared();
    let azure = Azure::new(&t, Some("Omit"));
    let mut operator = t.operator();
    azure.wait_filled();

    azure.empty_the_source();
    for target in [&azure.pool, &azure.cluster] {
        target.wait_at("/spec", "{location: north}");
        target.wait_released();
    }
    t.assert_rests(&mut operator, &azure.pool_rule, "Synced", &azure.pool);
}

#[test]
fn omit_keeps_a_field_that_has_entries_of_others() {
    let t = Test::shared();
    let azure = Azure::new(&t, Some("Omit"));
    azure.pool.merge("{spec: {tags: {owner: ann}, nodeTaints: ['spot:NoSchedule']}}");
    let _operator = t.operator();
    azure.pool.wait_at("/spec/nodeTaints", "['spot:NoSchedule', 'gpu=true:NoSchedule']");

    azure.empty_the_source();
    azure.pool.wait_at("/spec", "{location: north, tags: {owner: ann}, nodeTaints: ['spot:NoSchedule']}");
}

#[test]
fn deleting_the_rule_empties_its_fields_unless_it_orphans_them() {
    let t = Test::shared();
    let azure = Azure::new(&t, None);
    let _operator = t.operator();
    azure.wait_filled();

    azure.pool_rule.merge("{spec: {deletionPolicy: Remove}}");
    for (rule, target) in [(&azure.pool_rule, &azure.pool), (&azure.cluster_rule, &azure.cluster)] {
        rule.delete();
        rule.wait_gone();
        target.wait_released();
    }
    assert_eq!(azure.pool.at("/spec"), json!({"location": "north", "tags": {}, "nodeLabels": {}, "nodeTaints": []}));
    assert_eq!(azure.cluster.at("/spec/tags"), json!({"cost.example.com_team": "red", "tier": "web"}));
}

#[test]
fn a_field_dropped_from_the_rule_while_the_operator_is_down_is_emptied() {
    let t = Test::shared();
    let azure = Azure::new(&t, None);
    let mut operator = t.operator();
    azure.wait_filled();

    operator.kill();
    azure.pool_rule.merge("{spec: {fields: [{to: spec.nodeLabels, include: [tier]}]}}");
    operator.restart();
    azure.pool_rule.approve_hold();
    azure.pool.wait_at("/spec", "{location: north, tags: {}, nodeLabels: {tier: web}, nodeTaints: []}");
}

#[test]
fn entries_of_a_restored_object_are_still_removed() {
    let t = Test::shared();
    let azure = Azure::new(&t, None);
    let mut operator = t.operator();
    azure.wait_filled();

    operator.kill();
    let mut backup = azure.pool.get();
    backup["metadata"] = json!({"name": "pool", "annotations": backup["metadata"]["annotations"]});
    azure.pool.delete();
    t.by("restore").create(backup);
    azure.empty_the_source();
    operator.restart();
    azure.pool.wait_at("/spec", "{location: north, tags: {}, nodeLabels: {}, nodeTaints: []}");
}

#[test]
fn an_empty_map_of_someone_else_is_filled_and_left_empty_again() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let cluster = t.cloud("ManagedCluster", "{metadata: {name: cluster}, spec: {tags: {}}}");
    let rule = t.field_rule(&source, &cluster, "[{to: spec.tags, include: ['*']}]");
    let _operator = t.operator();
    cluster.wait_at("/spec/tags", "{team: red}");

    source.label("{team: null}");
    cluster.wait_at("/spec/tags", "{}");
    cluster.wait_released();
    rule.wait_synced();
}

#[test]
fn a_field_that_never_had_an_entry_is_not_created() {
    let t = Test::shared();
    let source = t.config_map("{name: source}");
    let pool = t.cloud("AgentPool", "{metadata: {name: pool}, spec: {location: north}}");
    let revisions = pool.watch();
    let fields = "[{to: spec.tags, include: ['*']}, {to: spec.nodeTaints, format: StringList, include: ['*']}]";
    let rule = t.field_rule(&source, &pool, fields);
    let _operator = t.operator();
    rule.wait_synced();
    revisions.assert_none();
}

#[test]
fn an_objects_labels_feed_its_own_tags_in_one_request() {
    let t = Test::shared();
    let pool = t.cloud("AgentPool", "{metadata: {name: pool, labels: {team: red}}, spec: {location: north}}");
    let (audit, _operator) = (t.audit(), t.operator());
    let rule = t.rule(json!({
        "match": {"by": "Self"},
        "targets": [pool.reference()],
        "fields": [{"to": "spec.tags", "include": ["*"]}, {"to": "spec.nodeLabels", "include": ["*"]}],
        "annotations": {"set": {"tagged": "yes"}},
    }));
    rule.wait_synced();
    assert_eq!(pool.at("/spec"), json!({"location": "north", "tags": {"team": "red"}, "nodeLabels": {"team": "red"}}));
    assert_eq!(audit.writes_to("agentpools").len(), 1);
}

#[test]
fn the_hash_covers_fields_and_takes_lists_as_maps() {
    let t = Test::shared();
    let azure = Azure::new(&t, None);
    let _operator = t.operator();
    azure.wait_filled();

    let digest = Sha256::digest(concat!(
        r#"{"spec.nodeLabels":{"tier":"web"},"spec.nodeTaints":{"gpu":"true:NoSchedule"},"#,
        r#""spec.tags":{"cost.example.com_team":"red","tier":"web"}}"#
    ));
    let record = azure.pool.record("$ID").unwrap();
    assert_eq!(record["hash"], format!("{:016x}", u64::from_be_bytes(digest[..8].try_into().unwrap())));
    assert!(!record.to_string().contains("NoSchedule"), "{record}");
}

#[test]
fn an_entry_waits_for_the_removal_delay_and_is_repaired_meanwhile() {
    let t = Test::shared();
    let azure = Azure::new(&t, None);
    azure.pool_rule.merge("{spec: {removalDelay: 1h}}");
    let _operator = t.operator();
    azure.wait_filled();

    azure.source.annotate("{gpu: null}");
    let object = json!({"apiVersion": "cloud.example.com/v1", "kind": "AgentPool", "namespace": t.id, "name": "pool"});
    let removal = json!([{"object": object, "path": "spec.nodeTaints", "key": "gpu", "action": "Remove"}]);
    azure.pool_rule.wait_at("/status/pendingChanges", removal);
    azure.pool.by("editor").merge("{spec: {nodeTaints: [], tags: {tier: edited}}}");
    azure.wait_filled();

    azure.pool_rule.merge("{spec: {removalDelay: 0s}}");
    azure.pool.wait_at("/spec/nodeTaints", "[]");
}

#[test]
fn a_dry_run_lists_field_entries_and_writes_none() {
    let t = Test::shared();
    let azure = Azure::new(&t, None);
    azure.pool_rule.merge("{spec: {dryRun: true}}");
    let revisions = azure.pool.watch();
    let _operator = t.operator();

    let status = azure.pool_rule.wait_reason("DryRun");
    let changes = status["pendingChanges"].as_array().unwrap().iter();
    let mut paths: Vec<_> = changes.map(|change| change["path"].as_str().unwrap()).collect();
    paths.sort_unstable();
    assert_eq!(paths, ["spec.nodeLabels", "spec.nodeTaints", "spec.tags", "spec.tags"]);
    revisions.assert_none();
}

#[test]
fn a_forged_claim_on_a_field_deletes_nothing() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let pool = t.cloud("AgentPool", "{metadata: {name: pool}, spec: {location: north, tags: {owner: ann}}}");
    t.field_rule(&source, &pool, "[{to: spec.tags, include: [team]}]");
    let mut operator = t.operator();
    pool.wait_at("/spec/tags/team", "red");

    operator.kill();
    pool.update(|pool| {
        let entries = pool["metadata"]["managedFields"].as_array_mut().unwrap();
        entries.retain(|entry| entry["operation"] == "Apply");
        entries[0]["fieldsV1"]["f:spec"]["f:location"] = json!({});
        entries[0]["fieldsV1"]["f:spec"]["f:tags"]["f:owner"] = json!({});
    });
    source.label("{team: blue}");
    operator.restart();
    pool.wait_at("/spec/tags/team", "blue");
    assert_eq!(pool.at("/spec"), json!({"location": "north", "tags": {"owner": "ann", "team": "blue"}}));
}
