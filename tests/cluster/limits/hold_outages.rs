//! A hold, and a limit, while some of the targets are unknown, slow or never at rest.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::fleet::private_plane;
use crate::support::throttler::Throttler;
use crate::support::{
    Api, Groups, Mishap, Object, Operator, Remote, Test, Traffic, assert_mentions, eventually, eventually_eq, here,
};

/// Two clusters whose targets take `team` from one source.
struct Fleet {
    operator: Operator,
    rule: Object,
    source: Object,
    steady: Remote,
    shaky: Remote,
    t: Test,
}

impl Fleet {
    fn new([in_steady, in_shaky]: [usize; 2], limit: u32) -> Self {
        let t = Test::shared();
        let source = t.config_map("{name: source, labels: {team: red}}");
        let (steady, shaky) = (Remote::shared(&t), Remote::on(&private_plane(), &t, "shaky"));
        for (remote, targets) in [(&steady, in_steady), (&shaky, in_shaky)] {
            remote.secret.label("{fleet: 'yes'}");
            (0..targets).for_each(|it| drop(remote.config_map(format!("{{name: n{it}, labels: {{role: target}}}}"))));
        }
        let targets = t.parse(
            "[{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {role: target}},
               kubeConfig: {secretSelector: {selector: {matchLabels: {fleet: 'yes'}}}}}]",
        );
        let changes = json!({"targets": targets, "annotations": null, "limits": {"removals": limit}});
        let (rule, operator) = (t.copy_rule(changes), t.operator());
        rule.wait_counts(&format!("{{matched: {0}, synced: {0}}}", in_steady + in_shaky));
        Self { operator, rule, source, steady, shaky, t }
    }

    /// A barrier: a target comes to the steady cluster, is counted, and goes.
    fn let_a_target_pass(&self) {
        let matched = self.steady.list("/api/v1/namespaces/$ID/configmaps?labelSelector=role=target").len();
        let passing = self.steady.config_map("{name: passing, labels: {role: target}}");
        self.rule.wait_at("/status/targets/matched", matched + 1);
        passing.delete();
        self.rule.wait_at("/status/targets/matched", matched);
    }
}

fn with_team(cluster: &Api) -> usize {
    cluster.list("/api/v1/namespaces/$ID/configmaps?labelSelector=team").len()
}

#[test]
fn a_restart_while_a_cluster_is_slow_or_down_releases_nothing_and_an_approval_is_finished_later() {
    let mut fleet = Fleet::new([10, 10], 15);
    fleet.source.label("{team: null}");
    let id = fleet.rule.wait_hold(20, 0);
    let revisions = fleet.rule.watch();

    fleet.shaky.plane.freeze_apiserver();
    fleet.operator.restart();
    fleet.rule.wait_clusters(2, 1);
    fleet.let_a_target_pass();
    assert_eq!(fleet.rule.at("/status/summary/synced"), "0/?, 10 to remove, 1 cluster unavailable");
    fleet.shaky.plane.kill_apiserver();
    fleet.operator.restart();
    fleet.let_a_target_pass();

    assert_eq!(with_team(&fleet.steady), 10);
    for hold in revisions.all().iter().map(|rule| &rule["status"]["hold"]) {
        assert_eq!((&hold["id"], &hold["removals"]), (&json!(id), &json!(20)));
    }
    fleet.rule.approve(&id);
    eventually_eq(0, || with_team(&fleet.steady));
    fleet.operator.restart();
    fleet.shaky.plane.start_apiserver();
    fleet.rule.wait_no_hold();
    assert_eq!((with_team(&fleet.shaky), fleet.rule.at("/status/recentLosses")), (0, Value::Null));
}

#[test]
fn a_hold_in_a_cluster_that_is_down_lets_no_trickle_past_the_limit() {
    let mut fleet = Fleet::new([12, 6], 5);
    fleet.operator.kill();
    let leave =
        |cluster: &Api, number: usize| cluster.object("v1", "ConfigMap", &format!("n{number}")).label("{role: none}");
    (0..6).for_each(|number| drop(leave(&fleet.shaky, number)));
    fleet.operator.restart();
    fleet.rule.wait_hold(6, 0);
    fleet.shaky.plane.kill_apiserver();
    fleet.operator.restart();

    for number in 0..12 {
        leave(&fleet.steady, number);
        fleet.rule.wait_at("/status/hold/removals", 7 + number);
    }

    assert_eq!(with_team(&fleet.steady), 12);
}

#[test]
fn a_failover_while_one_of_two_kinds_is_forbidden_releases_nothing() {
    let t = Groups::of(&[4]);
    let maps: Vec<_> = (0..4).map(|it| t.config_map(format!("{{name: map-{it}, labels: {{app: bulk}}}}"))).collect();
    let mut targets = t.targets("bulk");
    let of_maps = "{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {app: bulk}}}";
    targets.as_array_mut().unwrap().push(t.parse(of_maps));
    let mut first = t.operator();
    let changes = json!({"source": here("s0"), "match": null, "targets": targets, "limits": {"removals": 6}});
    let rule = t.synced_rule(&changes.to_string());
    t.sources[0].label("{team: null}");
    let id = rule.wait_hold(8, 0);

    first.kill();
    let lesser = t.account("lesser");
    lesser.grant("[{apiGroups: ['', metasync.dev, events.k8s.io], resources: ['*'], verbs: ['*']}]");
    let _second = t.operator_as(&lesser, &[]);

    rule.wait_reason("Forbidden");
    t.sources[0].label("{tier: silver}");
    for map in &maps {
        map.wait_labels("{app: bulk, team: crimson, tier: silver}");
    }
    assert_eq!((rule.at("/status/hold/id"), rule.at("/status/hold/removals")), (json!(id), json!(8)));
}

#[test]
fn a_cluster_that_throttles_holds_up_the_others_once_and_is_named() {
    let Fleet { mut operator, rule, source, steady, shaky, t } = Fleet::new([2, 2], 5);
    source.label("{tier: gold}");
    eventually("the second key", || shaky.list("/api/v1/namespaces/$ID/configmaps?labelSelector=tier").len() == 2);
    operator.kill();
    let (throttler, mut config) = (Throttler::start(), shaky.account.config());
    config["clusters"][0]["cluster"] = throttler.cluster.clone();
    t.kubeconfig_secret("shaky", config);
    source.label("{team: null}");

    operator.restart();

    eventually_eq(0, || with_team(&steady));
    rule.wait_clusters(2, 1);
    assert_mentions(rule.ready_message(), &["/shaky"]);
    assert_eq!(rule.condition("Ready")["status"], "False");
    let start = Instant::now();
    source.label("{tier: null}");
    steady.object("v1", "ConfigMap", "n0").wait_labels("{role: target}");
    assert!(start.elapsed() < Duration::from_secs(15), "it waited again, for {:?}", start.elapsed());
}

#[test]
fn a_rule_whose_writes_do_not_move_is_not_ready() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let (rule, proxy) = (t.copy_rule("{}"), t.proxy());
    let _operator = t.operator_behind(&proxy, &[]);
    rule.wait_synced();

    proxy.arm(Traffic::TargetWrites, Mishap::Throttle, u32::MAX);
    source.label("{team: blue}");

    rule.wait_reason("Progressing");
    assert_mentions(rule.ready_message(), &["none goes through"]);
    proxy.heal();
    target.wait_labels("{team: blue}");
    rule.wait_synced();
}

#[test]
fn sources_that_never_hold_still_do_not_starve_a_limit_that_is_not_reached() {
    let t = Groups::of(&[40]);
    (0..300).for_each(|it| drop(t.config_map(format!("{{name: node-{it}}}"))));
    let _operator = t.operator();
    let sum = "sources.filter(s, s.metadata.name.startsWith('node')).map(s, s.metadata.name + '.').size()";
    let spec = json!({"match": {"by": "All"}, "labels": {"compute": {"nodes": sum}}, "limits": {"changes": 40}});
    let rule = t.synced_rule(&spec.to_string());
    let (revisions, is_done) = (rule.watch(), AtomicBool::new(false));

    scope(|scope| {
        scope.spawn(|| {
            for number in (300..900).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                t.config_map(format!("{{name: node-{number}}}"));
                // The pace of the churn, not a wait for anything.
                sleep(Duration::from_millis(200));
            }
        });
        t.wait_count("nodes=300", 0);
        is_done.store(true, Ordering::Relaxed);
    });

    revisions.assert_never_held();
}
