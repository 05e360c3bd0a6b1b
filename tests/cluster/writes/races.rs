//! The target changes between the operator's last look at it and its write.

use serde_json::json;

use crate::support::{Object, Operator, Proxy, Test, Traffic, eventually, yaml};

/// Has the operator write from a stale view of the target, and then calls `check`.
///
/// The write is held on its way to the server while `change` is made.
fn race(t: &Test, change: impl Fn(&Object), check: impl Fn(&Object)) {
    let source = t.bare("v1", "Secret", "{name: source, labels: {team: red}}");
    let target = t.config_map("{name: target, labels: {sync: 'on'}}");
    let proxy = Proxy::start(&t.operator_account().kubeconfig);
    let _operator = Operator::spawn(t.operator_command(&proxy.kubeconfig, &[]));
    let targets = yaml("[{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {sync: 'on'}}}]");
    let rule = t.copy_rule(json!({"source": source.reference(), "targets": targets}));
    rule.wait_synced();
    let audit = t.audit();

    proxy.hold(Traffic::TargetWrites);
    source.label("{tier: gold}");
    eventually("the write to be on its way", || proxy.held() == 1);
    change(&target);
    proxy.release();

    eventually("the write from a stale view to be refused", || {
        audit.writes().iter().any(|write| write.name == target.name && matches!(write.code, 404 | 409 | 422))
    });
    // This comes after the change in the same watch.
    let later = t.config_map("{name: later, labels: {sync: 'on'}}");
    later.wait_labels("{sync: 'on', team: red, tier: gold}");
    rule.write_through(&later);
    check(&target);
    assert!(rule.events().iter().all(|event| event["reason"] != "WriteFailed"));
}

#[test]
fn a_target_deleted_just_before_the_write_is_not_created_again() {
    race(&Test::shared(), Object::delete, |target| assert!(!target.exists()));
}

#[test]
fn a_namesake_that_replaced_the_target_gets_none_of_its_keys() {
    let t = Test::shared();
    let replace = |target: &Object| {
        target.delete();
        t.config_map(json!({"name": target.name}));
    };
    race(&t, replace, |target| assert_eq!((target.labels(), target.record("$ID")), (json!({}), None)));
}

#[test]
fn a_key_that_someone_set_just_before_the_write_is_not_overwritten() {
    let set = |target: &Object| drop(target.by("person").label("{tier: mine}"));
    race(&Test::shared(), set, |target| assert_eq!(target.labels()["tier"], "mine"));
}
