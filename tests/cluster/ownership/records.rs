//! The record, its hash, and claims that cannot be taken at their word.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Object, Test, assert_mentions, yaml};

fn short_sha256(text: &str) -> String {
    format!("{:016x}", u64::from_be_bytes(Sha256::digest(text)[..8].try_into().unwrap()))
}

fn write_record(target: &Object, text: &str) {
    target.by("forger").annotate(json!({"applied.metasync.dev/$ID": text}));
}

/// Changes what `managedFields` gives to the rule `$ID`.
fn forge_claims(target: &Object, forge: impl Fn(&mut Value)) {
    let manager = target.api.expand("metasync/$ID");
    target.by("forger").update(|object| {
        let entries = object["metadata"]["managedFields"].as_array_mut().unwrap();
        entries.retain(|entry| entry["manager"] == manager);
        forge(&mut entries[0]["fieldsV1"]);
    });
}

#[test]
fn the_hash_is_that_of_the_held_entries_and_the_record_has_no_value_or_uid() {
    let t = Test::shared();
    let (source, target) = t.pair("{a: first-value, theirs: same}", "{theirs: same}");
    source.annotate(r#"{b: "é \"quoted\"\n"}"#);
    let _operator = t.operator();
    t.copy_rule("{}").wait_synced();

    let record = target.record("$ID").unwrap();
    let entries = r#"{"metadata.annotations":{"b":"é \"quoted\"\n"},"metadata.labels":{"a":"first-value"}}"#;
    assert_eq!((&record["v"], &record["hash"]), (&json!(1), &json!(short_sha256(entries))));
    assert_eq!(record["object"], t.expand("/ConfigMap/$ID/target"));
    for absent in ["first-value", "quoted", target.at("/metadata/uid").as_str().unwrap()] {
        assert!(!record.to_string().contains(absent), "{record}");
    }

    source.annotate("{b: null}");
    target.wait_annotations("{}");
    assert_eq!(target.record("$ID").unwrap()["hash"], short_sha256(r#"{"metadata.labels":{"a":"first-value"}}"#));
}

#[test]
fn a_long_name_is_shortened_to_an_id_that_fits() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let name = |length: usize| format!("{}-{}", t.id, "x".repeat(length - t.id.len() - 1));
    let shortened = |name: &str| format!("{}-{}", &name[..46], short_sha256(name));

    for (name, id) in [(name(63), name(63)), (name(64), shortened(&name(64))), (name(253), shortened(&name(253)))] {
        let rule = t.set_rule(&name, "{team: red}", "{}");
        rule.wait_synced();
        assert!(target.record(&id).is_some());
        target.wait_label_managers("team", &[&format!("metasync/{id}")]);
        rule.delete_with_keys();
        target.wait_released();
    }
}

#[test]
fn the_keys_of_a_restored_target_are_still_changed_and_repaired() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: gold}", "{theirs: a}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();

    target.restore();
    let revisions = target.watch();
    source.label("{team: blue}");
    target.wait_labels("{theirs: a, team: blue, tier: gold}");
    target.by("person").label("{tier: edited}");
    target.wait_labels("{theirs: a, team: blue, tier: gold}");

    rule.wait_synced();
    revisions.assert_label_stayed("team");
}

#[test]
fn a_record_copied_onto_another_object_is_inert() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    let annotations = target.at("/metadata/annotations");
    let copy = t.config_map(json!({"name": "copy", "labels": {"team": "red"}, "annotations": annotations}));
    let revisions = copy.watch();

    source.label("{team: null, tier: gold}");
    target.wait_labels("{tier: gold}");
    revisions.assert_none();

    rule.merge(json!({"spec": {"targets": [copy.reference()]}}));
    copy.wait_labels("{team: red, tier: gold}");
    assert_eq!(copy.record("$ID").unwrap()["object"], t.expand("/ConfigMap/$ID/copy"));
    rule.delete_with_keys();
    rule.wait_gone();
    assert_eq!(copy.labels(), yaml("{team: red}"));
}

#[test]
fn a_missing_or_unreadable_record_is_written_again() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    let (annotations, revisions) = (target.at("/metadata/annotations"), target.watch());

    for text in ["not JSON", "", "[]", r#"{"v":1}"#, r#"{"v":"1","held":7}"#] {
        write_record(&target, text);
        target.wait_at("/metadata/annotations", &annotations);
    }
    target.merge("{metadata: {annotations: null}}");
    target.wait_at("/metadata/annotations", &annotations);

    revisions.assert_label_stayed("team");
    rule.wait_synced();
}

#[test]
fn the_field_manager_alone_is_enough_to_remove_a_key() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let mut operator = t.operator();
    t.copy_rule("{}").wait_synced();
    operator.kill();
    write_record(&target, "not JSON");
    source.label("{team: null}");

    operator.restart();

    target.wait_labels("{}");
    target.wait_released();
}

#[test]
fn a_target_with_a_record_of_a_later_version_is_left_alone_and_reported() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();

    write_record(&target, r#"{"v":2,"hash":"0123456789abcdef"}"#);
    let revisions = target.watch();
    source.label("{team: null, tier: gold}");

    assert_mentions(&rule.wait_problem("WriteFailed")["message"], &["version 2", "upgrade"]);
    rule.pass_again("WriteFailed");
    revisions.assert_none();
    target.merge("{metadata: {annotations: null}}");
    target.wait_labels("{tier: gold}");
    rule.wait_synced();
}

#[test]
fn a_rule_that_is_created_again_picks_up_what_its_namesake_left() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: gold}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    rule.merge("{spec: {suspend: true}}");
    rule.delete();
    rule.wait_gone();
    source.label("{team: blue, tier: null}");

    // Nothing says that the new spec is the earlier one, so it counts as an edit.
    t.copy_rule("{}").approve_hold();

    target.wait_labels("{team: blue}");
}

#[test]
fn a_key_forged_into_the_record_is_not_removed() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{protected: a}");
    let _operator = t.operator();
    let rule = t.copy_rule("{labels: {include: [team]}}");
    rule.wait_synced();
    let mut record = target.record("$ID").unwrap();
    record["held"][0]["keys"] = json!(["protected", "team"]);

    write_record(&target, &record.to_string());
    source.label("{team: null}");

    target.wait_released();
    assert_eq!(target.labels(), yaml("{protected: a}"));
}

#[test]
fn keys_and_paths_forged_into_the_field_manager_are_not_removed() {
    let change: fn(&Object, &Object) = |source, _| drop(source.label("{team: blue}"));
    for (cause, team) in [(change, json!("blue")), (|_, rule| rule.delete_with_keys(), json!(null))] {
        let t = Test::shared();
        let (source, target) = t.pair("{team: red}", "{protected: a, kubernetes.io/system: b}");
        target.merge("{data: {setting: c}, metadata: {finalizers: [example.com/hold]}}");
        let _operator = t.operator();
        let rule = t.copy_rule("{labels: {include: ['*'], exclude: [protected]}}");
        rule.wait_synced();

        forge_claims(&target, |claims| {
            claims["f:data"] = json!({"f:setting": {}});
            claims["f:metadata"]["f:finalizers"] = json!({"v:\"example.com/hold\"": {}});
            claims["f:metadata"]["f:labels"]["f:protected"] = json!({});
            claims["f:metadata"]["f:labels"]["f:kubernetes.io/system"] = json!({});
        });
        cause(&source, &rule);

        target.wait_at("/metadata/labels/team", team);
        let (object, labels) = (target.get(), target.labels());
        assert_eq!((&labels["protected"], &labels["kubernetes.io/system"]), (&json!("a"), &json!("b")));
        assert_eq!(object["data"], yaml("{setting: c}"));
        assert_eq!(object["metadata"]["finalizers"], json!(["example.com/hold"]));
    }
}

#[test]
fn a_claim_in_the_name_of_a_rule_that_does_not_write_the_key_lends_no_priority() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    t.set_rule("$ID-mighty", "{other: x}", "{priority: 100, suspend: true}").wait_reason("Suspended");
    target.by(&t.expand("metasync/$ID-mighty")).try_apply("{metadata: {labels: {team: forged}}}").unwrap();

    t.set_rule("$ID", "{team: red}", "{conflictPolicy: Force}").wait_synced();

    assert_eq!(target.labels(), yaml("{team: red}"));
}
