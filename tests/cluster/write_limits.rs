//! How many writes are under way, and how often one starts.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::support::{Object, Operator, PlaneOptions, Test, eventually, eventually_eq, yaml};

/// An admission webhook for the `ConfigMap`s labelled `stuck`, which never answers.
struct HungWebhook {
    configuration: Object,
    /// One for each write that waits. While this is `None`, calls are cut at once.
    calls: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl HungWebhook {
    fn install(t: &Test, stuck: &Object) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        let configuration = t.create(format!(
            r#"{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
              metadata: {{name: $ID}}, webhooks: [{{name: hung.example.com, clientConfig: {{url: "https://{}"}},
              admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 30,
              objectSelector: {{matchLabels: {{stuck: $ID}}}},
              rules: [{{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}}]}}]}}"#,
            listener.local_addr().expect("it is bound")
        ));
        let calls = Arc::<Mutex<Option<Vec<_>>>>::default();
        let held = Arc::clone(&calls);
        thread::spawn(move || {
            for call in listener.incoming().flatten() {
                if let Some(held) = &mut *held.lock() {
                    held.push(call);
                }
            }
        });
        eventually("the webhook to take effect", || !is_writable(t, stuck));
        *calls.lock() = Some(Vec::new());
        Self { configuration, calls }
    }

    fn waiting(&self) -> usize {
        self.calls.lock().as_ref().map_or(0, Vec::len)
    }

    fn waiting_at_most(&self, limit: usize, operator: &Operator) -> usize {
        let calls = self.waiting();
        // On a slow machine a write may time out, and make room for a further call.
        let has_timed_out = operator.metric("metasync_writes_total", &[r#"result="error""#]) > 0.0;
        assert!(calls <= limit || has_timed_out, "{calls} writes are under way");
        calls
    }

    /// From now on a write succeeds once its call is cut.
    fn fail_open(&self, t: &Test, stuck: &Object) {
        *self.calls.lock() = None;
        let patch = yaml("[{op: replace, path: /webhooks/0/failurePolicy, value: Ignore}]");
        t.request("PATCH", &self.configuration.url(), "application/json-patch+json", &patch).expect("edit the webhook");
        eventually("the webhook to fail open", || is_writable(t, stuck));
        *self.calls.lock() = Some(Vec::new());
    }

    /// Cuts the calls that wait now, but only after `delay`.
    fn answer_late(&self, delay: Duration) {
        let waiting = self.calls.lock().as_mut().map(std::mem::take).unwrap_or_default();
        thread::sleep(delay);
        drop(waiting);
    }

    fn remove(self) {
        self.configuration.delete();
        *self.calls.lock() = None;
    }
}

fn is_writable(t: &Test, object: &Object) -> bool {
    let trial = format!("{}?dryRun=All", object.url());
    t.request("PATCH", &trial, "application/merge-patch+json", &yaml("{data: {a: b}}")).is_ok()
}

fn targets(t: &Test, count: usize) -> Vec<Object> {
    (0..count).map(|number| t.config_map(format!("{{name: n{number}, labels: {{stuck: $ID}}}}"))).collect()
}

fn label_all(t: &Test, key: &str) -> Object {
    let targets = "[{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {stuck: $ID}}}]";
    t.set_rule(&format!("$ID-{key}"), &format!("{{{key}: x}}"), &format!("{{targets: {targets}}}"))
}

#[test]
fn rules_whose_writes_hang_leave_room_for_the_others() {
    let t = Test::shared();
    let (source, target) = t.pair("{}", "{}");
    let stuck = targets(&t, 12);
    let webhook = HungWebhook::install(&t, &stuck[0]);
    let operator = t.operator_with(&["--concurrency=8"]);
    t.copy_rule("{}").wait_synced();
    let calls_at_most = |limit| webhook.waiting_at_most(limit, &operator);
    let first = label_all(&t, "a");
    eventually("three quarters of the writes to hang", || calls_at_most(6) >= 6);
    let second = label_all(&t, "b");
    eventually("a write of the second rule to hang", || calls_at_most(7) >= 7);

    source.label("{team: blue}");

    eventually("the third rule's write", || {
        calls_at_most(7);
        target.labels()["team"] == "blue"
    });
    webhook.remove();
    first.wait_synced();
    second.wait_synced();
}

#[test]
fn a_rule_with_many_entries_that_hang_leaves_room_for_the_others() {
    let t = Test::shared();
    let (source, target) = t.pair("{}", "{}");
    let in_own_namespace = |number| {
        t.namespace(format!("{{name: $ID-{number}}}"));
        t.config_map(format!("{{name: a, namespace: $ID-{number}, labels: {{stuck: $ID}}}}"))
    };
    let stuck: Vec<_> = (0..20).map(in_own_namespace).collect();
    let webhook = HungWebhook::install(&t, &stuck[0]);
    let operator = t.operator_with(&["--concurrency=16"]);
    t.copy_rule("{}").wait_synced();
    let entry = |number| format!("{{apiVersion: v1, kind: ConfigMap, namespace: $ID-{number}}}");
    let entries = (0..stuck.len()).map(entry).collect::<Vec<_>>().join(", ");
    let rule = t.set_rule("$ID-many", "{a: x}", &format!("{{targets: [{entries}]}}"));
    eventually("all but one of the writes to hang", || webhook.waiting_at_most(15, &operator) >= 15);

    source.label("{team: blue}");

    eventually("the other rule's write", || {
        webhook.waiting_at_most(15, &operator);
        target.labels()["team"] == "blue"
    });
    webhook.remove();
    rule.wait_synced();
}

#[test]
fn rules_take_turns_at_a_single_write() {
    let t = Test::shared();
    let targets = targets(&t, 12);
    let rules = ["a", "b", "c"].map(|key| label_all(&t, key));
    let _operator = t.operator_with(&["--concurrency=1"]);
    for rule in rules {
        rule.wait_synced();
    }
    for target in targets {
        assert_eq!(target.labels(), json!({"stuck": t.id, "a": "x", "b": "x", "c": "x"}));
    }
}

#[test]
fn writes_start_no_more_often_than_the_limit_allows() {
    let t = Test::shared();
    targets(&t, 16);
    let _operator = t.operator_with(&["--max-writes-per-second=5"]);
    let start = Instant::now();
    label_all(&t, "a").wait_counts("{matched: 16, synced: 16}");
    assert!(start.elapsed() >= Duration::from_secs(3), "16 writes took {:?}", start.elapsed());
}

#[test]
fn a_large_rule_has_more_writes_under_way_only_while_it_is_the_only_one() {
    let t = Test::private(PlaneOptions::default());
    let (source, target) = t.pair("{}", "{}");
    let stuck = targets(&t, 600);
    let mut webhook = HungWebhook::install(&t, &stuck[0]);
    let mut operator = t.operator();
    let large = label_all(&t, "a");
    eventually("the usual and the spare writes to hang", || webhook.waiting_at_most(30, &operator) >= 30);

    t.copy_rule("{}").wait_synced();
    source.label("{team: blue}");
    target.wait_labels("{team: blue}");
    operator.kill();
    webhook.remove();
    webhook = HungWebhook::install(&t, stuck.last().expect("there are targets"));
    operator.restart();

    eventually("the usual writes to hang", || webhook.waiting_at_most(24, &operator) >= 24);
    source.label("{team: red}");
    target.wait_labels("{team: red}");
    webhook.waiting_at_most(24, &operator);
    large.wait_reason("Progressing");
}

#[test]
fn beside_another_rule_a_large_one_sends_fewer_writes_at_once_while_they_queue_up() {
    writes_under_way_after_late_answers_are(12, &[]);
}

#[test]
fn a_stated_concurrency_holds_while_writes_queue_up() {
    writes_under_way_after_late_answers_are(24, &["--concurrency=32"]);
}

fn writes_under_way_after_late_answers_are(expected: usize, flags: &[&str]) {
    let t = Test::private(PlaneOptions::default());
    let (source, target) = t.pair("{}", "{}");
    let stuck = targets(&t, 10 * 24 + 1);
    let webhook = HungWebhook::install(&t, &stuck[0]);
    webhook.fail_open(&t, &stuck[0]);
    let operator = t.operator_with(flags);
    t.copy_rule("{}").wait_synced();
    let successes = || operator.metric("metasync_writes_total", &[r#"result="success""#]);
    let (before, start) = (successes(), Instant::now());
    let large = label_all(&t, "a");
    eventually("the usual writes to hang", || webhook.waiting() >= 24);

    drop(webhook.calls.lock().as_mut().and_then(Vec::pop));
    eventually("the quickest answer", || successes() > before);
    let late = start.elapsed() * 2 + Duration::from_millis(50);
    eventually("enough late answers", || {
        webhook.answer_late(late);
        successes() >= before + 60.0
    });

    // Again if need be: on a slow machine a call may time out, and make room for a further one.
    eventually_eq(expected, || {
        webhook.answer_late(late);
        eventually("further writes to hang", || webhook.waiting() >= expected);
        let team = format!("t{}", successes());
        source.label(format!("{{team: {team}}}"));
        target.wait_labels(format!("{{team: {team}}}"));
        webhook.waiting()
    });
    webhook.remove();
    large.wait_synced();
}
