//! A remote API server that hangs, dies, loses its history or never returns.
//!
//! Each outage needs a control plane of its own, and mostly waits, so each test takes one through several.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Object, Operator, PlaneOptions, Remote, Revisions, Test, copy_labels, here, through};

/// The promised 30 s, and an allowance for a loaded machine.
const NOTICE: Duration = Duration::from_secs(40);

/// Three clusters, of which `shaky` is about to fail.
struct Fleet {
    operator: Operator,
    /// Local source; targets in all three clusters.
    outward: Object,
    source: Object,
    healthy_targets: [Object; 2],
    shaky_targets: Vec<Object>,
    /// Source in the shaky cluster; target in the healthy remote one.
    onward: Object,
    shaky_source: Object,
    fed_by_shaky: Object,
    /// Has nothing to do with the shaky cluster.
    bystander: Object,
    bystander_target: Object,
    shaky: Remote,
}

impl Fleet {
    fn new(t: &Test) -> Self {
        let healthy = Remote::shared(t);
        let plane = Test::private(PlaneOptions { without_crds: true, ..PlaneOptions::default() }).plane;
        let shaky = Remote::on(&plane, t, "shaky");
        // More targets than writes in flight, so that stuck writes would use up permits that clusters shared.
        let names = ["a", "b", "c", "d"];
        let mut targets = names.map(|name| through("shaky", name)).to_vec();
        targets.extend([here("target"), through("remote", "target")]);
        let fleet = Self {
            source: t.config_map("{name: source, labels: {team: red, round: '0'}}"),
            healthy_targets: [t.config_map("{name: target}"), healthy.config_map("{name: target}")],
            shaky_targets: names.iter().map(|name| shaky.config_map(json!({"name": name}))).collect(),
            shaky_source: shaky.config_map("{name: source, labels: {zone: a, old: x}}"),
            fed_by_shaky: healthy.config_map("{name: fed}"),
            bystander_target: t.config_map("{name: bystander}"),
            outward: t.rule_named("$ID-outward", copy_labels(&here("source"), &targets)),
            onward: t.rule_named("$ID-onward", copy_labels(&through("shaky", "source"), &[through("remote", "fed")])),
            bystander: t.rule_named("$ID-bystander", copy_labels(&here("source"), &[here("bystander")])),
            operator: t.operator_with(&["--concurrency=2"]),
            shaky,
        };
        fleet.wait_caught_up();
        fleet
    }

    /// Shows that the other clusters are served, and that status tells of the outage that has just begun.
    fn assert_outage_is_contained(&self) {
        let (start, untouched) = (Instant::now(), self.fed_by_shaky.watch());
        self.assert_others_are_served();
        for rule in [&self.outward, &self.onward] {
            rule.wait_reason("ClusterUnreachable");
            let message = rule.ready_message();
            assert!(message.contains("/shaky"), "{message}");
            rule.assert_keeps_secret(&self.operator, &[&self.shaky.account.token()]);
        }
        assert!(start.elapsed() < NOTICE, "noticed after {:?}", start.elapsed());
        self.assert_others_are_served();
        assert_eq!(self.bystander.condition("Ready")["reason"], "Synced");
        assert_eq!(self.operator.http("/readyz").0, 200);
        untouched.assert_none();
    }

    fn assert_others_are_served(&self) {
        let start = Instant::now();
        for _ in 0..10 {
            let round = json!(format!("r{}", fastrand::u32(..)));
            self.source.label(json!({"round": round}));
            for target in self.healthy_targets.iter().chain([&self.bystander_target]) {
                target.wait_at("/metadata/labels/round", &round);
            }
        }
        // Not a measure of speed: rounds that waited for the deadline of a request would take longer than this.
        assert!(start.elapsed() < NOTICE, "ten rounds took {:?}", start.elapsed());
    }

    fn wait_caught_up(&self) {
        for target in &self.shaky_targets {
            target.wait_labels(self.source.labels());
        }
        self.fed_by_shaky.wait_labels(self.shaky_source.labels());
        for rule in [&self.outward, &self.onward, &self.bystander] {
            rule.wait_synced();
        }
    }

    /// Watches a key on each side that is wanted throughout.
    fn watch_lasting_keys(&self) -> [(Revisions, &'static str); 2] {
        [(self.shaky_targets[0].watch(), "team"), (self.fed_by_shaky.watch(), "zone")]
    }
}

#[test]
fn a_frozen_cluster_is_reported_slows_nothing_and_catches_up() {
    let t = Test::shared();
    let fleet = Fleet::new(&t);
    let lasting = fleet.watch_lasting_keys();

    fleet.shaky.plane.freeze_apiserver();
    fleet.assert_outage_is_contained();
    fleet.shaky.plane.thaw_apiserver();
    fleet.shaky_source.label("{zone: b, old: null}");
    fleet.wait_caught_up();
    for (revisions, key) in lasting {
        revisions.assert_label_stayed(key);
    }
}

#[test]
fn a_killed_cluster_catches_up_from_a_compacted_history_and_its_rules_can_go_when_it_is_gone_for_good() {
    let t = Test::shared();
    let mut fleet = Fleet::new(&t);
    let lasting = fleet.watch_lasting_keys();

    fleet.shaky.plane.kill_apiserver();
    fleet.assert_outage_is_contained();

    // The operator must miss these changes, and find them gone from the history.
    fleet.operator.freeze();
    fleet.shaky.plane.start_apiserver();
    fleet.shaky_source.label("{zone: b, old: null}");
    fleet.shaky_targets.pop().unwrap().delete();
    fleet.shaky_targets[1].label("{team: edited}");
    fleet.shaky.plane.kill_apiserver();
    fleet.shaky.plane.compact();
    fleet.shaky.plane.start_apiserver();
    fleet.operator.thaw();
    fleet.wait_caught_up();
    fleet.outward.wait_at("/status/targets/matched", "5");
    for (revisions, key) in lasting {
        revisions.assert_label_stayed(key);
    }

    // A start during an outage knows nothing of that cluster, which is not the same as its being empty.
    let untouched = fleet.fed_by_shaky.watch();
    fleet.shaky.plane.kill_apiserver();
    fleet.operator.restart();
    fleet.assert_outage_is_contained();
    untouched.assert_none();

    let stuck = t.rule_named("$ID-stuck", copy_labels(&here("source"), &[through("shaky", "never-reached")]));
    stuck.wait_reason("ClusterUnreachable");
    fleet.outward.delete_with_keys();
    for target in &fleet.healthy_targets {
        target.wait_labels("{}");
    }
    fleet.outward.wait_reason("ClusterUnreachable");
    fleet.outward.merge("{spec: {deletionPolicy: Orphan}}");
    fleet.outward.wait_gone();

    // Only the source is out of reach, so its keys can be removed.
    fleet.onward.delete_with_keys();
    fleet.onward.wait_gone();
    assert_eq!(fleet.fed_by_shaky.labels(), json!({}));

    stuck.delete();
    fleet.shaky.secret.delete();
    stuck.wait_gone();
}
