//! The harness itself: other tests conclude much from its seeing nothing, so it must be shown to see.

use std::process::Command;

use serde_json::Value;

use crate::support::{PlaneOptions, Test, eventually, run, yaml};

#[test]
fn the_audit_log_and_the_watch_see_writes_across_a_restart_and_no_server_is_left() {
    let t = Test::private(PlaneOptions { without_crds: true, ..PlaneOptions::default() });
    let object = t.config_map("{name: a}");
    let account = t.account("writer");
    let as_writer = account.api().object("v1", "ConfigMap", "a");
    let (audit, revisions) = (t.audit_of(&account.user), object.watch());
    revisions.assert_none();

    assert_eq!(as_writer.try_merge("{data: {a: b}}").unwrap_err().code, 403);
    account.grant_in("$ID", r#"[{apiGroups: [""], resources: [configmaps], verbs: [patch]}]"#);
    as_writer.label("{before: restart}");
    assert_eq!(revisions.all().len(), 1);

    t.plane.freeze_apiserver();
    t.plane.thaw_apiserver();
    t.plane.kill_apiserver();
    t.plane.compact();
    t.plane.start_apiserver();
    as_writer.label("{after: restart}");

    assert_eq!(object.labels(), yaml("{before: restart, after: restart}"));
    assert_eq!(revisions.all().len(), 2);
    assert_eq!(audit.writes_to("configmaps").iter().map(|write| write.code).collect::<Vec<_>>(), [403, 200, 200]);
    assert_eq!(t.kubectl("get configmap a -o name").success(), "configmap/a\n");

    let (servers, directory) = ([t.plane.apiserver_pid(), t.plane.etcd_pid()], t.plane.directory.clone());
    drop(t);
    for pid in servers {
        let probe = || run(Command::new("sh").args(["-c", &format!("kill -0 {pid}")]), "");
        eventually("the server to end", || probe().code != Some(0));
    }
    assert!(!directory.exists());
}

#[test]
fn a_write_is_in_the_audit_as_soon_as_it_can_be_seen_and_not_in_one_that_starts_then() {
    let t = Test::shared();
    let object = t.config_map("{name: a}");
    let account = t.account("writer");
    account.grant_in("$ID", r#"[{apiGroups: [""], resources: [configmaps], verbs: [patch]}]"#);
    let as_writer = account.api().object("v1", "ConfigMap", "a");
    let mut audit = t.audit_of(&account.user);

    for step in 0..50 {
        let labels = format!("{{step: s{step}}}");
        let (writes, later) = std::thread::scope(|scope| {
            let writer = scope.spawn(|| as_writer.label(&labels));
            while object.labels() != yaml(&labels) && !writer.is_finished() {}
            (audit.writes().len(), t.audit_of(&account.user))
        });
        assert_eq!(writes, 1);
        audit = later;
    }
}

#[test]
fn a_restore_takes_objects_and_revisions_back() {
    let t = Test::private(PlaneOptions { without_crds: true, ..PlaneOptions::default() });
    let version = |object: Value| object["metadata"]["resourceVersion"].as_str()?.parse::<u64>().ok();
    let object = t.config_map("{name: a, labels: {step: kept}}");
    t.plane.snapshot_etcd();
    let lost = (0..100).map(|step| version(object.label(format!("{{step: lost-{step}}}")))).max().flatten();

    t.plane.restore_etcd();

    assert_eq!(object.labels(), yaml("{step: kept}"));
    assert!(version(object.label("{step: new}")) < lost);
}
