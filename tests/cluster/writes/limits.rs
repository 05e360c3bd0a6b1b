//! How many writes are under way, and how often one starts.

use std::io::{ErrorKind, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::support::{Object, Test, eventually, eventually_eq, yaml};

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

    /// The calls that the API server has not given up on.
    fn waiting(&self) -> usize {
        let mut calls = self.calls.lock();
        let Some(calls) = &mut *calls else { return 0 };
        calls.retain_mut(|call| {
            call.set_nonblocking(true).expect("set an option of the socket");
            call.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        });
        calls.len()
    }

    fn waiting_at_most(&self, limit: usize) -> usize {
        let calls = self.waiting();
        assert!(calls <= limit, "{calls} writes are under way");
        calls
    }

    /// Fails the writes that wait now.
    fn cut(&self) {
        self.calls.lock().iter_mut().for_each(Vec::clear);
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
    let _operator = t.operator_with(&["--concurrency=8"]);
    t.copy_rule("{}").wait_synced();
    let calls_at_most = |limit| webhook.waiting_at_most(limit);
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
    let _operator = t.operator_with(&["--concurrency=16"]);
    t.copy_rule("{}").wait_synced();
    let entry = |number| format!("{{apiVersion: v1, kind: ConfigMap, namespace: $ID-{number}}}");
    let entries = (0..stuck.len()).map(entry).collect::<Vec<_>>().join(", ");
    let rule = t.set_rule("$ID-many", "{a: x}", &format!("{{targets: [{entries}]}}"));
    eventually("all but one of the writes to hang", || webhook.waiting_at_most(15) >= 15);

    source.label("{team: blue}");

    eventually("the other rule's write", || {
        webhook.waiting_at_most(15);
        target.labels()["team"] == "blue"
    });
    webhook.remove();
    rule.wait_synced();
}

#[test]
fn rules_take_turns_at_a_single_write() {
    let t = Test::shared();
    let (source, targets) = (t.bare("v1", "Secret", "{name: source}"), targets(&t, 12));
    let _operator = t.operator_with(&["--concurrency=1"]);
    let keys = ["a", "b", "c"];
    for key in keys {
        let all = yaml("[{apiVersion: v1, kind: ConfigMap, namespace: $ID}]");
        let spec = json!({"source": source.reference(), "targets": all, "labels": {"include": [key]}});
        t.rule_named(&format!("$ID-{key}"), spec).wait_synced();
    }
    let audit = t.audit();

    source.label("{a: x, b: x, c: x}");

    for target in targets {
        target.wait_labels("{stuck: $ID, a: x, b: x, c: x}");
    }
    eventually_eq(36, || audit.writes_to("configmaps").len());
    for round in audit.writes_to("configmaps").chunks(9) {
        for manager in keys.map(|key| format!("{}-{key}", t.id)) {
            assert!(round.iter().any(|write| write.uri.ends_with(&manager)), "{manager} has no turn in {round:#?}");
        }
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
fn a_stated_concurrency_holds_after_errors() {
    let t = Test::shared();
    let (source, target) = t.pair("{}", "{}");
    let stuck = targets(&t, 40);
    let webhook = HungWebhook::install(&t, &stuck[0]);
    let operator = t.operator_with(&["--concurrency=8"]);
    t.copy_rule("{}").wait_synced();
    let large = label_all(&t, "a");

    for round in 0..4 {
        eventually("the rule's share of the writes to hang", || webhook.waiting_at_most(6) == 6);
        // Any further write of the large rule would have started by the time that this one is through.
        let labels = format!("{{round: r{round}}}");
        source.label(&labels);
        target.wait_labels(&labels);
        webhook.waiting_at_most(6);
        webhook.cut();
    }

    assert!(operator.metric("metasync_writes_total", &[r#"result="error""#]) >= 12.0);
    webhook.remove();
    large.wait_synced();
}
