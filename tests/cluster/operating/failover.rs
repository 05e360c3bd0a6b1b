//! `--leader-elect`: one process writes at a time, and another takes over without a trace.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::support::{Account, Object, Operator, Test, eventually};

const TARGETS: usize = 12;

struct Scene {
    source: Object,
    targets: Vec<Object>,
    rule: Object,
    lease: Object,
}

impl Scene {
    fn new(t: &Test) -> Self {
        let target = |index| t.config_map(format!("{{name: target-{index}, labels: {{role: target}}}}"));
        Self {
            source: t.config_map("{name: source, labels: {team: red}}"),
            targets: (0..TARGETS).map(target).collect(),
            rule: t.rule(
                "source: {apiVersion: v1, kind: ConfigMap, namespace: $ID, name: source}
targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {role: target}}}]
labels: {include: [team]}
removalDelay: 0s",
            ),
            lease: t.object("coordination.k8s.io/v1", "Lease", "metasync-$ID"),
        }
    }

    fn wait_for_team(&self, team: &str) {
        for target in &self.targets {
            target.wait_at("/metadata/labels/team", team);
        }
    }

    fn count_team(&self, team: &str) -> usize {
        self.targets.iter().filter(|target| target.labels()["team"] == team).count()
    }
}

fn leads(operator: &Operator) -> bool {
    operator.metric("metasync_leader", &[]) > 0.0
}

/// A second operator, under an account of its own so that the audit log tells the two apart.
fn start_standby(t: &Test) -> (Account, Operator) {
    let account = t.account("standby");
    account.grant_operator_basics();
    account.grant_in("$ID", "[{apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, patch]}]");
    let operator = t.operator_as(&account, &["--leader-elect"]);
    (account, operator)
}

fn time(lease: &Value, field: &str) -> Timestamp {
    lease["spec"][field].as_str().and_then(|text| text.parse().ok()).expect("a time")
}

fn duration(lease: &Value) -> SignedDuration {
    SignedDuration::from_secs(lease["spec"]["leaseDurationSeconds"].as_i64().expect("a duration"))
}

#[test]
fn a_standby_is_ready_but_neither_reads_nor_writes_targets() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    let leader = t.operator_with(&["--leader-elect"]);
    scene.rule.wait_synced();
    let audit = t.audit_of("system:serviceaccount:$ID:standby");
    let (_, standby) = start_standby(&t);

    scene.source.label("{team: blue}");
    scene.wait_for_team("blue");
    eventually("the standby to look at the Lease", || audit.requests().iter().any(|it| it.resource == "leases"));
    assert!(leads(&leader) && !leads(&standby));
    assert_eq!(standby.http("/healthz").0, 200);
    audit.assert_no_writes();
    assert!(audit.requests().iter().all(|request| request.resource != "configmaps"));
}

#[test]
fn a_leader_that_is_told_to_stop_gives_up_the_lease_and_its_successor_rewrites_nothing() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    let mut leader = t.operator_with(&["--leader-elect"]);
    scene.rule.wait_synced();
    let (account, standby) = start_standby(&t);
    let audit = t.audit_of(&account.user);
    let holder = scene.lease.at("/spec/holderIdentity");

    assert!(leader.terminate().success());
    assert_ne!(scene.lease.at("/spec/holderIdentity"), holder, "it left the Lease to run out");
    eventually("the standby to count every target", || {
        standby.metric("metasync_rule_targets", &[r#"state="synced""#]).to_string() == TARGETS.to_string()
    });
    audit.assert_no_writes();

    scene.source.label("{team: blue}");
    scene.wait_for_team("blue");
    assert_eq!(audit.writes_to("configmaps").len(), TARGETS);
}

#[test]
fn after_a_crash_the_standby_waits_out_the_lease_and_catches_up() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    let mut leader = t.operator_with(&["--leader-elect"]);
    scene.rule.wait_synced();
    let _standby = start_standby(&t);
    let revisions = scene.targets[0].watch();

    leader.kill();
    let abandoned = scene.lease.get();
    scene.source.label("{team: blue}");
    scene.wait_for_team("blue");

    let waited = time(&scene.lease.get(), "acquireTime").duration_since(time(&abandoned, "renewTime"));
    assert!(waited >= duration(&abandoned), "it took the Lease after {waited}");
    assert!(duration(&abandoned) <= SignedDuration::from_secs(15), "too long for a handover in 20 s");
    assert_eq!(revisions.all().len(), 1);
}

#[test]
fn a_leader_frozen_past_its_lease_writes_nothing_when_it_resumes() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    let (_, mut first) = start_standby(&t);
    scene.rule.wait_synced();
    first.terminate();
    // Slow, so that it is frozen with writes still to make.
    let mut leader = t.operator_with(&["--leader-elect", "--max-writes-per-second=1"]);
    eventually("it to lead", || leads(&leader));
    first.restart();

    scene.source.label("{team: stale}");
    eventually("the first write", || scene.count_team("stale") > 0);
    leader.freeze();
    assert!(scene.count_team("stale") < TARGETS, "no write was left waiting");
    scene.source.label("{team: fresh}");
    scene.wait_for_team("fresh");

    let audit = t.audit();
    let holder = scene.lease.at("/spec/holderIdentity");
    leader.thaw();
    assert!(!leader.wait_exit().success());
    // The freeze may have caught a status on its way out. That holds only if the rule is unchanged since.
    let writes = audit.writes_to("configmaps");
    assert!(writes.is_empty(), "it wrote: {writes:#?}");
    assert_eq!(scene.count_team("fresh"), TARGETS);
    assert_eq!(scene.lease.at("/spec/holderIdentity"), holder);
}

#[test]
fn a_leader_that_cannot_renew_stops_before_another_can_start() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    let account = t.account("leader");
    account.grant(
        "[{apiGroups: ['', metasync.dev, events.k8s.io], resources: ['*'], verbs: [get, list, watch, create, patch]}]",
    );
    let leases =
        account.grant("[{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]");
    let mut leader = t.operator_as(&account, &["--leader-elect"]);
    scene.rule.wait_synced();
    let (_, standby) = start_standby(&t);

    leases.delete();
    eventually("the standby to lead", || leads(&standby));
    assert!(!leader.is_running(), "two leaders ran at once");
    scene.source.label("{team: blue}");
    scene.wait_for_team("blue");
}

#[test]
fn a_leader_whose_lease_was_taken_does_not_take_it_back() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    let mut leader = t.operator_with(&["--leader-elect"]);
    scene.rule.wait_synced();

    scene.lease.merge("{spec: {holderIdentity: another}}");
    assert!(!leader.wait_exit().success());
    assert_eq!(scene.lease.at("/spec/holderIdentity"), "another");
}
