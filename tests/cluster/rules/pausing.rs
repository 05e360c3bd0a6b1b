//! `suspend` and `dryRun`.

use crate::support::{Test, column, yaml};

#[test]
fn a_suspended_rule_neither_changes_repairs_nor_removes_until_it_resumes() {
    let t = Test::shared();
    let (source, target) = t.pair("{changed: a, edited: a, removed: a}", "{}");
    let mut operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();

    rule.merge("{spec: {suspend: true}}");
    rule.wait_reason("Suspended");
    let audit = t.audit();
    source.label("{changed: b, removed: null}");
    target.label("{edited: b}");
    operator.restart();
    rule.pass_again("Suspended");
    assert_eq!(audit.writes_to("configmaps").len(), 0);
    assert_eq!(rule.condition("Ready")["status"], "False");

    rule.merge("{spec: {suspend: false}}");
    rule.wait_synced();
    target.wait_labels("{changed: b, edited: a}");
}

#[test]
fn a_dry_run_shows_what_the_rule_then_does() {
    let t = Test::shared();
    let (source, target) = t.pair("{changed: a, removed: a, same: a}", "{}");
    let _operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    let revisions = target.watch();

    rule.merge("{spec: {dryRun: true}}");
    rule.wait_reason("DryRun");
    source.label("{added: b, changed: b, removed: null}");

    rule.wait_counts("{matched: 1, pending: 1}");
    let pending = rule.at("/status/pendingChanges");
    assert_eq!(column(&pending, "/key"), ["added", "changed", "removed"]);
    assert_eq!(column(&pending, "/action"), ["Add", "Change", "Remove"]);
    revisions.assert_none();

    rule.merge("{spec: {dryRun: false}}");
    rule.wait_synced();
    rule.wait_at("/status/pendingChanges", "null");
    assert_eq!(target.labels(), yaml("{added: b, changed: b, same: a}"));
}

#[test]
fn a_new_dry_run_reports_conflicts_and_takes_no_key_from_another_rule() {
    let t = Test::shared();
    let target = t.config_map("{name: target, labels: {theirs: a}}");
    let _operator = t.operator();
    let live = t.set_rule("$ID-live", "{team: red}", "{}");
    live.wait_synced();
    let revisions = target.watch();

    let trial = t.set_rule("$ID-trial", "{team: blue, theirs: b}", "{dryRun: true, priority: 1}");

    let status = trial.wait_reason("DryRun");
    assert_eq!(column(&status["pendingChanges"], "/key"), ["team"]);
    assert_eq!(column(&status["problems"], "/key"), ["theirs"]);
    trial.delete();
    trial.wait_gone();
    live.wait_synced();
    revisions.assert_none();
}
