//! One run: rounds of edits and faults, after each of which the cluster must come right and fall quiet.

mod faults;
mod races;

use std::path::PathBuf;
use std::thread::{panicking, sleep};
use std::time::{Duration, Instant};

use crate::accounts::Accounts;
use crate::editor::{Editor, install_kinds};
use crate::fleet::Fleet;
use crate::heartbeat::Heartbeat;
use crate::history::History;
use crate::model::{Kind, Model, NAMESPACE, STAMP};
use crate::replicas::Replicas;
use crate::script::{Edit, STAGE, Script, Step, cluster_secrets};
use crate::support::{Balancer, PlaneOptions, Proxy, Test, eventually, poll};
use crate::tally::Tally;
use crate::webhook_calls::WebhookCalls;

/// Longer than the removal delay and than the pause between two writes of a status.
const QUIET: Duration = Duration::from_secs(2);
/// Longer than any backoff, and than the life of a watch.
pub const LONG_QUIET: Duration = Duration::from_secs(35);
/// A review after every edit would space the edits out.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

/// Panics at the first violation. After the last round, nothing may be written for `last_quiet`.
pub fn seed(seed: u64, last_quiet: Option<Duration>) -> Tally {
    let script = Script::new(seed);
    let webhook_calls = WebhookCalls::new();
    let [audit_policy, audit_log] = webhook_calls.apiserver_args().map(|flag| &*flag.leak());
    // The model reads the Namespace and the Secrets from etcd too.
    let apiserver_args = vec!["--storage-media-type=application/json", audit_policy, audit_log].leak();
    let test = Test::private(PlaneOptions { without_audit: true, apiserver_args, ..PlaneOptions::default() });
    test.namespace(format!("{{name: {NAMESPACE}, labels: {{{STAGE}: live}}, annotations: {{{STAMP}: '1'}}}}"));
    install_kinds(&test);
    let accounts = Accounts::create(&test);
    let history = History::follow(&test.plane, Model::new(script.removal_delay));
    let proxy = Proxy::start(&accounts.operator.kubeconfig);
    proxy.use_small_pages();
    let fleet = Fleet::start(&test, cluster_secrets());
    let balancer = &Balancer::start();
    let mut run = Run {
        seed,
        test: &test,
        history: &history,
        proxy: &proxy,
        editor: Editor { api: &test, history: &history, fleet: &fleet, webhook_calls: &webhook_calls, balancer },
        replicas: Replicas::start(&test, &proxy.kubeconfig, balancer),
        accounts,
        heartbeat: None,
        slow_since: Instant::now(),
        snapshot: None,
        last_review: Instant::now(),
        tally: Tally::default(),
    };
    for edit in &script.setup {
        run.editor.perform(edit);
    }
    // Nothing has failed yet, so no write is left in flight to wait for.
    run.converge();
    history.model.lock().settle();
    for round in &script.rounds {
        for (pause, step) in round {
            sleep(*pause);
            run.take(step);
        }
        run.settle();
    }
    if let Some(time) = last_quiet {
        run.stay_quiet(time);
    }
    assert!(!run.replicas.logs().contains("panicked"), "an operator panicked");

    let model = history.model.lock();
    let tally = run.tally.with_counts_of(&model);
    println!("seed {seed}: {tally}");
    assert!(tally.fault_count() > 0 && tally.removals > 0, "the run tried nothing");
    assert!(tally.approvals > 0, "nothing was held");
    assert!(tally.answered > tally.unanswered, "the webhook seldom answered");
    tally
}

struct Run<'a> {
    seed: u64,
    test: &'a Test,
    history: &'a History,
    proxy: &'a Proxy,
    editor: Editor<'a>,
    replicas: Replicas<'a>,
    accounts: Accounts<'a>,
    heartbeat: Option<Heartbeat>,
    slow_since: Instant,
    /// The model as of etcd's snapshot.
    snapshot: Option<Model>,
    last_review: Instant,
    tally: Tally,
}

impl Run<'_> {
    fn take(&mut self, step: &Step) {
        self.supervise();
        if !matches!(step, Step::Edit(_)) {
            self.history.note(&format!("{step:?}"));
        }
        match step {
            Step::Edit(edit) => {
                if edit.subject().kind == Kind::Doodad {
                    self.replicas.route_calls();
                }
                self.editor.perform(edit);
                self.tally.edits += 1;
            }
            Step::Fault(fault) => self.inject(fault),
            Step::Begin(fault) => self.begin(fault),
            Step::End(fault) => self.end(fault),
            Step::Snapshot => self.snapshot_etcd(),
            Step::Await(rule, report) => self.await_report(rule, *report),
        }
    }

    fn settle(&mut self) {
        for mishap in self.proxy.heal() {
            self.tally.count("", mishap);
        }
        self.history.note("the faults are over");
        self.converge();
        let mut last_write = (self.writes(), Instant::now());
        eventually("the writes to stop", || {
            if self.writes() != last_write.0 || !self.outstanding().is_empty() {
                last_write = (self.writes(), Instant::now());
            }
            last_write.1.elapsed() >= QUIET
        });
        self.history.model.lock().settle();
        self.history.note("settled");
    }

    fn converge(&mut self) {
        // First without the barrier, whose edits could make up for an event that the operator has missed.
        self.wait_until_right();
        let mark = self.editor.raise_barrier();
        self.wait_until_right();
        // A standby has a view of its own.
        eventually("each replica to admit with the barrier's keys", || {
            self.supervise();
            self.replicas.each_answers(|| self.editor.is_admitted_with(&mark))
        });
    }

    fn stay_quiet(&mut self, time: Duration) {
        let (writes, start) = (self.writes(), Instant::now());
        eventually("the quiet to last", || {
            assert_eq!(self.outstanding(), Vec::<String>::new());
            assert_eq!(self.writes(), writes, "the operator wrote while nothing changed");
            start.elapsed() >= time
        });
    }

    fn wait_until_right(&mut self) {
        poll(|| match self.outstanding() {
            outstanding if outstanding.is_empty() => Ok(()),
            outstanding => Err(format!("every target to be right:\n{}", outstanding.join("\n"))),
        });
    }

    #[track_caller]
    fn wait_for(&mut self, what: &str, condition: impl Fn(&Model) -> bool) {
        eventually(what, || {
            self.supervise();
            condition(&self.history.model.lock())
        });
    }

    /// Writes to the remote cluster do not pass the proxy, so they count only if they change something.
    fn writes(&self) -> (usize, u64) {
        (self.proxy.writes(), self.history.model.lock().operator_revisions)
    }

    /// Approves each hold that keeps the cluster from coming right.
    fn outstanding(&mut self) -> Vec<String> {
        self.supervise();
        let held = self.history.model.lock().awaiting_approval();
        for rule in held {
            self.editor.perform(&Edit::Approve(rule));
        }
        self.history.model.lock().outstanding()
    }

    fn supervise(&mut self) {
        self.replicas.supervise();
        if self.last_review.elapsed() >= REVIEW_INTERVAL {
            self.last_review = Instant::now();
            if self.replicas.leader().is_some() {
                self.history.model.lock().review_statuses(self.history.now());
            } else {
                self.history.model.lock().excuse_statuses();
            }
        }
        self.history.assert_sound();
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("faults-{}.log", self.seed));
        let evidence = format!("{}\n\n{}", self.history.journal(), self.replicas.logs());
        if std::fs::write(&path, evidence).is_ok() && panicking() {
            eprintln!("seed {} failed; its revisions, faults and logs are in {}", self.seed, path.display());
        }
    }
}
