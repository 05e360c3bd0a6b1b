//! An API server that answers 429, and says how long to stay away.

use std::time::{Duration, Instant};

use crate::support::{Arrival, Mishap, Object, Operator, Proxy, Revisions, Test, Traffic, WatchMishap, eventually};

const TARGETS: usize = 12;
const RETRY_AFTER: Duration = Duration::from_secs(8);
const THROTTLE: Mishap = Mishap::ThrottleFor(RETRY_AFTER.as_secs());

struct Scene {
    _operator: Operator,
    proxy: Proxy,
    source: Object,
    targets: Vec<Object>,
    rule: Object,
    statuses: Revisions,
    lists_at_first: usize,
}

impl Scene {
    fn new(t: &Test) -> Self {
        let source = t.config_map("{name: source, labels: {team: red}}");
        let target = |index| t.config_map(format!("{{name: target-{index}, labels: {{role: target}}}}"));
        let targets = (0..TARGETS).map(target).collect();
        let rule = t.copy_rule(
            "targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {role: target}}}]",
        );
        let proxy = t.proxy();
        // One write at a time, so that no other is under way when one is refused.
        let operator = t.operator_behind(&proxy, &["--concurrency=1"]);
        rule.wait_synced();
        let (statuses, lists_at_first) = (rule.watch(), count_lists(&proxy));
        Self { _operator: operator, proxy, source, targets, rule, statuses, lists_at_first }
    }

    /// When each 429 to the targets' kind went out. The API server has its own for a kind whose cache is starting.
    fn refusals(&self) -> Vec<Instant> {
        let requests = self.proxy.requests(Traffic::All).into_iter().filter(|request| request.resource == "configmaps");
        requests.filter_map(|request| request.answer).filter(|(code, _)| *code == 429).map(|(_, time)| time).collect()
    }

    /// The requests that came during the wait that a refusal asked for, each with how long after it.
    fn requests_after(&self, refusal: Instant) -> Vec<(Duration, Arrival)> {
        let requests = self.proxy.requests(Traffic::All).into_iter();
        let later = requests.filter_map(|request| Some((request.time.checked_duration_since(refusal)?, request)));
        later.filter(|(after, _)| *after < RETRY_AFTER).collect()
    }

    fn assert_catches_up_without_a_fuss(&self) {
        for target in &self.targets {
            target.wait_at("/metadata/labels/team", "blue");
        }
        self.rule.wait_synced();
        let new_lists = count_lists(&self.proxy) - self.lists_at_first;
        let was_unreachable = self.statuses.all().iter().any(|rule| rule.to_string().contains("ClusterUnreachable"));
        assert_eq!((new_lists, was_unreachable), (0, false), "new lists, and whether it said ClusterUnreachable");
    }

    /// Requests that were under way may arrive late on a loaded machine, but they are few, and not that late.
    fn assert_stayed_away(&self, refusal: Instant) {
        let requests = self.requests_after(refusal);
        let is_late = requests.iter().any(|(after, _)| *after > RETRY_AFTER / 2);
        assert!(requests.len() <= 5 && !is_late, "{} requests came too early: {requests:#?}", requests.len());
    }
}

fn count_lists(proxy: &Proxy) -> usize {
    ["configmaps", "clustersyncrules", "syncrules"].map(|resource| proxy.count(Traffic::Lists(resource))).iter().sum()
}

#[test]
fn one_throttled_write_makes_every_request_to_that_cluster_wait() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    scene.proxy.arm(Traffic::TargetWrites, THROTTLE, 1);
    scene.source.label("{team: blue}");
    scene.assert_catches_up_without_a_fuss();

    let refusal = scene.refusals()[0];
    let early = scene.requests_after(refusal).iter().filter(|(_, request)| request.is(Traffic::TargetWrites)).count();
    assert_eq!(early, 0, "writes came too early");
    scene.assert_stayed_away(refusal);
}

#[test]
fn a_throttled_watch_waits_and_keeps_its_position() {
    let t = Test::shared();
    let scene = Scene::new(&t);
    scene.proxy.arm(Traffic::Watch("configmaps"), THROTTLE, u32::MAX);
    scene.proxy.disturb_watches("configmaps", WatchMishap::End);
    eventually("a refusal", || !scene.refusals().is_empty());
    scene.source.label("{team: blue}");
    eventually("a refusal after the first wait", || {
        let refusals = scene.refusals();
        refusals.iter().any(|refusal| refusal.saturating_duration_since(refusals[0]) >= RETRY_AFTER)
    });
    scene.proxy.heal();

    scene.assert_catches_up_without_a_fuss();
    for refusal in scene.refusals() {
        scene.assert_stayed_away(refusal);
    }
}

#[test]
fn the_lease_is_renewed_while_other_requests_wait() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let (rule, proxy) = (t.copy_rule("{}"), t.proxy());
    let mut operator = t.operator_behind(&proxy, &["--leader-elect"]);
    rule.wait_synced();

    // Longer than the Lease lasts.
    let (start, wait) = (Instant::now(), Duration::from_secs(16));
    proxy.arm(Traffic::TargetWrites, Mishap::ThrottleFor(wait.as_secs()), 1);
    source.label("{team: blue}");
    target.wait_labels("{team: blue}");
    assert!(start.elapsed() >= wait, "it wrote again after {:?}", start.elapsed());
    assert!(operator.is_running());
}
