//! Other writers undo a rule's keys, and the rule puts them back.

use crate::support::{Test, eventually, yaml};

#[test]
fn keys_are_back_in_the_next_revision_after_a_controller_replaces_the_metadata() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    source.annotate("{owner: ann}");
    let _operator = t.operator();
    t.copy_rule("{}").wait_synced();
    let (record, revisions) = (target.record("$ID"), target.watch());

    target.by("controller").update(|object| {
        object["metadata"]["labels"] = yaml("{theirs: x}");
        object["metadata"]["annotations"] = yaml("{theirs: y}");
    });

    target.wait_labels("{theirs: x, team: red}");
    assert_eq!(target.annotations(), yaml("{theirs: y, owner: ann}"));
    assert_eq!(target.record("$ID"), record);
    assert_eq!(revisions.all().len(), 2);
}

#[test]
fn a_few_edits_by_hand_are_undone_without_a_word_in_status() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    let status = rule.watch();

    for edit in ["team=blue --overwrite", "team-", "team=green --overwrite", "team-", "team= --overwrite"] {
        t.kubectl(&format!("label configmap target {edit}")).success();
        target.wait_labels("{team: red}");
        target.wait_label_managers("team", &["metasync/$ID"]);
    }

    status.assert_none();
}

#[test]
fn a_key_that_the_source_loses_for_a_moment_never_leaves_the_target() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{removalDelay: 1h}");
    rule.wait_synced();
    let revisions = target.watch();

    source.label("{team: null}");
    rule.wait_at("/status/pendingChanges/0/action", "Remove");
    source.label("{team: red}");
    rule.wait_at("/status/pendingChanges", "null");

    source.delete();
    rule.wait_reason("NoSources");
    t.config_map("{name: source, labels: {team: red}}");

    rule.wait_synced();
    revisions.assert_none();
}

#[test]
fn a_key_that_waits_for_its_removal_is_still_repaired() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{removalDelay: 1h}");
    rule.wait_synced();
    source.label("{team: null}");
    rule.wait_at("/status/pendingChanges/0/key", "team");

    target.label("{team: blue}");
    target.wait_labels("{team: red}");
    target.merge("{metadata: {labels: null, annotations: null}}");
    target.wait_labels("{team: red}");

    rule.merge("{spec: {removalDelay: 0s}}");
    target.wait_labels("{}");
    target.wait_released();
}

#[test]
fn a_writer_that_keeps_undoing_a_key_is_reported_and_slows_only_that_target() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let quiet = t.config_map("{name: quiet}");
    let _operator = t.operator();
    let rule = t.copy_rule("{targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID}]}");
    rule.wait_synced();
    let audit = t.audit();

    let mut undone = 0;
    eventually("the reason Contended", || {
        if target.labels()["team"] == "red" {
            target.by("stubborn").label("{team: blue}");
            undone += 1;
        }
        rule.condition("Ready")["reason"] == "Contended"
    });

    assert_eq!(rule.wait_problem("Contended")["object"]["name"], "target");
    rule.wait_counts("{matched: 3, synced: 1, failed: 1, withoutSource: 1}");
    assert!((6..20).contains(&undone), "undone {undone} times");
    assert!(audit.writes_to("configmaps").len() <= undone);
    source.label("{tier: gold}");
    quiet.wait_labels("{team: red, tier: gold}");

    rule.wait_synced();
    assert_eq!(target.labels(), yaml("{team: red, tier: gold}"));
}

#[test]
fn a_busy_source_is_no_contention() {
    let t = Test::shared();
    let (source, target) = t.pair("{count: n}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    let status = rule.watch();

    for count in 0..30 {
        let labels = format!("{{count: n{count}}}");
        source.label(&labels);
        target.wait_labels(&labels);
    }

    assert!(status.all().iter().all(|rule| rule["status"]["conditions"][0]["reason"] == "Synced"));
}
