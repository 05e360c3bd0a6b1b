//! A target that changes more often than a write can reach it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::json;

use crate::support::{Proxy, Test, Traffic, column, eventually};

const ROUND_TRIP: Duration = Duration::from_millis(80);
const UPDATE_INTERVAL: Duration = Duration::from_millis(50);

/// Another controller, which updates a target until it is dropped.
struct Churn {
    is_on: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Churn {
    fn start(proxy: &Proxy, update: impl Fn(&str) + Clone + Send + Sync + 'static) -> Self {
        let is_on = Arc::new(AtomicBool::new(true));
        let step = {
            let is_on = Arc::clone(&is_on);
            move || is_on.load(Ordering::SeqCst).then(|| update(&format!("n{}", fastrand::u64(..)))).is_some()
        };
        proxy.set_latency(ROUND_TRIP);
        // On a loaded machine the thread alone would leave gaps for a write to slip through.
        let extra_step = step.clone();
        proxy.precede(Traffic::TargetWrites, move || _ = extra_step());
        let thread = thread::spawn(move || {
            while step() {
                thread::sleep(UPDATE_INTERVAL);
            }
        });
        Self { is_on, thread: Some(thread) }
    }
}

impl Drop for Churn {
    fn drop(&mut self) {
        self.is_on.store(false, Ordering::SeqCst);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[test]
fn a_key_is_added_and_changed_on_a_target_that_never_rests() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{own: x}");
    let (rule, proxy) = (t.copy_rule("{}"), t.proxy());
    let _operator = t.operator_behind(&proxy, &[]);
    rule.wait_synced();
    let busy = target.by("controller");
    let _churn = Churn::start(&proxy, move |value| _ = busy.annotate(json!({"heartbeat": value})));

    source.label("{zone: a}");
    target.wait_labels("{own: x, team: red, zone: a}");
    source.label("{team: blue}");
    target.wait_labels("{own: x, team: blue, zone: a}");

    rule.wait_synced();
    rule.wait_counts("{matched: 1, synced: 1}");
    let writes = proxy.count(Traffic::TargetWrites);
    assert!(writes < 30, "three changes took {writes} writes");
}

#[test]
fn an_atomic_list_that_never_rests_is_reported_and_retried_ever_less_often() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let vpc = t.cloud("VPC", "{metadata: {name: vpc}, spec: {tags: [{key: theirs, value: first}]}}");
    let rule = t.field_rule(&source, &vpc, "[{to: spec.tags, format: KeyValueList, include: ['*']}]");
    let proxy = t.proxy();
    let _operator = t.operator_behind(&proxy, &[]);
    rule.wait_synced();
    let busy = vpc.by("controller");
    let churn = Churn::start(&proxy, move |value| {
        let patch = json!([{"op": "replace", "path": "/spec/tags/0/value", "value": value}]);
        busy.api.request("PATCH", &busy.url(), "application/json-patch+json", &patch).expect("update the list");
    });

    source.label("{zone: a}");
    let status = rule.wait_reason("WriteFailed");
    assert_eq!((&status["targets"]["matched"], &status["targets"]["synced"]), (&json!(1), &json!(0)));
    assert_eq!(column(&status["problems"], "/object/name"), ["vpc"]);

    let statuses = rule.watch();
    let earlier = proxy.count(Traffic::TargetWrites);
    eventually("a retry after a pause of 2 s", || {
        let writes = proxy.requests(Traffic::TargetWrites);
        writes[earlier - 1..].windows(2).any(|pair| pair[1].time - pair[0].time >= Duration::from_secs(2))
    });
    let requests = proxy.count(Traffic::TargetWrites) + proxy.count(Traffic::Gets("vpcs"));
    assert!(requests < 60, "{requests} requests came before it backed off");
    for revision in statuses.all() {
        assert_eq!(revision["status"]["targets"]["synced"], 0, "{revision:#}");
    }

    drop(churn);
    vpc.wait("the new entry", |vpc| column(&vpc["spec"]["tags"], "/key") == ["theirs", "team", "zone"]);
    rule.wait_synced();
}
