//! Which limits the API server and `metasync check` accept.

use serde_json::{Value, json};

use crate::support::{Test, assert_mentions, metasync, run};

const KINDS: [&str; 2] = ["ClusterSyncRule", "SyncRule"];

fn manifest(t: &Test, kind: &str, changes: &str) -> Value {
    let (metadata, spec) = (json!({"name": t.id}), t.copy_spec(changes));
    json!({"apiVersion": "metasync.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn try_to_create(t: &Test, manifest: &Value) -> Result<(), String> {
    let collection = t.object("metasync.dev/v1alpha1", manifest["kind"].as_str().unwrap(), "$ID").collection;
    t.post(&format!("{collection}?dryRun=All"), manifest).map(drop).map_err(|refusal| refusal.message)
}

#[track_caller]
fn assert_refused(t: &Test, changes: &str, field: &str) {
    for manifest in KINDS.map(|kind| manifest(t, kind, changes)) {
        let refusal = try_to_create(t, &manifest).err().unwrap_or_else(|| panic!("{changes} was accepted"));
        assert_mentions(refusal, &[field]);
    }
    let file = manifest(t, KINDS[0], changes).to_string();
    assert_mentions(run(metasync().args(["check", "-"]), &file).findings(), &[field]);
}

#[test]
fn a_negative_malformed_or_excessive_limit_is_refused_by_its_field() {
    let t = Test::shared();
    for field in ["removals", "changes"] {
        for limit in ["-1", "'-1%'", "'101%'", "'1000%'", "ten", "'10 %'", "'10%%'", "'%'", "''", "1.5", "true"] {
            assert_refused(&t, &format!("{{limits: {{{field}: {limit}}}}}"), &format!("spec.limits.{field}"));
        }
    }
}

#[test]
fn an_unknown_policy_for_missing_sources_is_refused_by_its_field() {
    assert_refused(&Test::shared(), "{missingSourcePolicy: keep}", "spec.missingSourcePolicy");
}

#[test]
fn numbers_from_zero_and_percentages_up_to_a_hundred_are_accepted() {
    let t = Test::shared();
    for limit in ["0", "5000", "'0%'", "'7%'", "'100%'"] {
        let changes = format!("{{limits: {{removals: {limit}, changes: {limit}}}}}");
        for manifest in KINDS.map(|kind| manifest(&t, kind, &changes)) {
            assert_eq!(try_to_create(&t, &manifest), Ok(()));
        }
        run(metasync().args(["check", "-"]), &manifest(&t, KINDS[0], &changes).to_string()).success();
    }
}
