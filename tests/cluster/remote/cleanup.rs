//! What is removed from another cluster, and what is not, when a rule or its Secret changes.

use serde_json::json;

use crate::support::{Object, Operator, Remote, Test, copy_labels, here, through};

/// A local source whose label has reached a remote target.
struct Synced {
    operator: Operator,
    source: Object,
    target: Object,
    rule: Object,
    remote: Remote,
}

impl Synced {
    fn new(t: &Test) -> Self {
        let remote = Remote::shared(t);
        let source = t.config_map("{name: source, labels: {team: red}}");
        let target = remote.config_map("{name: target}");
        let rule = t.rule(copy_labels(&here("source"), &[through("remote", "target")]));
        let operator = t.operator();
        rule.wait_synced();
        assert_eq!(target.labels(), json!({"team": "red"}));
        Self { operator, source, target, rule, remote }
    }

    fn point_at(&self, secret: &str) {
        self.rule.merge(json!({"spec": {"targets": [through(secret, "target")]}}));
    }
}

#[test]
fn pointing_a_rule_at_another_cluster_cleans_the_old_one() {
    let t = Test::shared();
    let mut synced = Synced::new(&t);
    let new_target = Remote::on(&t.plane, &t, "other").config_map("{name: target}");

    synced.point_at("other");
    new_target.wait_labels("{team: red}");
    synced.rule.approve_hold();
    synced.target.wait_labels("{}");
    synced.target.wait_released();
    synced.rule.wait("the old cluster to leave the inventory", |rule| {
        !rule["status"]["inventory"].to_string().contains("remote")
    });

    synced.operator.kill();
    synced.point_at("remote");
    synced.operator.restart();
    synced.target.wait_labels("{team: red}");
    synced.rule.approve_hold();
    new_target.wait_labels("{}");
    new_target.wait_released();
}

#[test]
fn another_secret_for_the_same_cluster_removes_nothing() {
    let t = Test::shared();
    let mut synced = Synced::new(&t);
    let renewed = Remote::on(&synced.remote.plane, &t, "renewed");
    let revisions = synced.target.watch();
    let wait_forgotten = |rule: &Object, secret: &str| {
        rule.wait_synced();
        rule.wait("the old Secret to leave the inventory", |rule| {
            !rule["status"]["inventory"].to_string().contains(secret)
        });
    };

    synced.point_at("renewed");
    wait_forgotten(&synced.rule, "remote");
    revisions.assert_none();

    synced.operator.kill();
    synced.point_at("remote");
    synced.operator.restart();
    wait_forgotten(&synced.rule, "renewed");
    revisions.assert_none();

    let audit = renewed.audit();
    synced.source.label("{team: blue}");
    synced.target.wait_labels("{team: blue}");
    audit.assert_no_writes();
}

#[test]
fn replacing_a_secret_by_another_for_the_same_cluster_removes_nothing_and_leaves_the_rule_ready() {
    let t = Test::shared();
    let synced = Synced::new(&t);
    Remote::on(&synced.remote.plane, &t, "renewed");
    let revisions = synced.target.watch();

    synced.remote.secret.delete();
    synced.rule.wait_reason("InvalidKubeConfig");
    synced.point_at("renewed");
    synced.rule.wait_synced();
    revisions.assert_none();

    synced.rule.delete_with_keys();
    synced.rule.wait_gone();
    assert_eq!(synced.target.labels(), json!({}));
}

#[test]
fn reaching_the_local_cluster_through_a_kubeconfig_instead_removes_nothing() {
    let t = Test::shared();
    Remote::on(&t.plane, &t, "itself");
    t.config_map("{name: source, labels: {team: red}}");
    let target = t.config_map("{name: target}");
    let rule = t.rule(copy_labels(&here("source"), &[here("target")]));
    let _operator = t.operator();
    rule.wait_synced();
    let revisions = target.watch();

    for place in [through("itself", "target"), here("target")] {
        rule.merge(json!({"spec": {"targets": [place]}}));
        rule.wait_synced();
        rule.pass_again("Synced");
    }
    revisions.assert_label_stayed("team");
}

#[test]
fn a_secret_that_comes_to_name_another_cluster_is_followed() {
    let t = Test::shared();
    let synced = Synced::new(&t);
    let other = Remote::on(&t.plane, &t, "other");
    let new_target = other.config_map("{name: target}");

    t.kubeconfig_secret("remote", other.account.config());
    new_target.wait_labels("{team: red}");
    synced.source.label("{team: blue}");
    new_target.wait_labels("{team: blue}");
    assert_eq!(synced.rule.pass_again("Synced")["targets"]["matched"], 1);
    assert_ne!(synced.target.labels()["team"], "blue");
}

#[test]
fn deleting_a_rule_whose_secret_is_gone_removes_nothing() {
    let t = Test::shared();
    let synced = Synced::new(&t);
    let local = t.config_map("{name: target}");
    synced.rule.merge(json!({"spec": {"targets": [through("remote", "target"), here("target")]}}));
    synced.rule.wait_synced();
    let revisions = [synced.target.watch(), local.watch()];

    synced.remote.secret.delete();
    synced.rule.wait_reason("InvalidKubeConfig");
    synced.rule.delete();
    synced.rule.wait_gone();
    for target in revisions {
        target.assert_none();
    }
}

#[test]
fn a_rule_deleted_while_the_operator_is_down_is_cleaned_from_the_remote_cluster() {
    let t = Test::shared();
    let mut synced = Synced::new(&t);
    synced.operator.kill();
    synced.rule.delete_with_keys();
    synced.operator.restart();
    synced.rule.wait_gone();
    assert_eq!(synced.target.labels(), json!({}));
    synced.target.wait_released();
}

#[test]
fn orphan_leaves_remote_keys_without_record_or_manager() {
    let t = Test::shared();
    let synced = Synced::new(&t);
    synced.rule.merge("{spec: {deletionPolicy: Orphan}}");
    synced.rule.delete();
    synced.rule.wait_gone();
    synced.target.wait_released();
    assert_eq!(synced.target.labels(), json!({"team": "red"}));
}

#[test]
fn losing_the_secret_of_a_source_removes_nothing() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let source = remote.config_map("{name: source, labels: {team: red}}");
    let target = t.config_map("{name: target}");
    let rule = t.rule(copy_labels(&through("remote", "source"), &[here("target")]));
    let mut operator = t.operator();
    rule.wait_synced();
    let revisions = target.watch();

    remote.secret.delete();
    rule.wait_reason("InvalidKubeConfig");
    source.label("{team: blue}");
    operator.restart();
    rule.pass_again("InvalidKubeConfig");
    revisions.assert_none();

    t.kubeconfig_secret("remote", remote.account.config());
    target.wait_labels("{team: blue}");
    revisions.assert_label_stayed("team");
}
