//! Two operators that elect a leader and serve the webhook, each replaced when it ends, as their Deployment would do.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use crate::model::Kind;
use crate::support::{Balancer, Operator, Proxy, Refusal, Test, Traffic, WatchMishap, poll};

const SIGKILL: i32 = 9;

pub struct Replicas<'a> {
    test: &'a Test,
    kubeconfig: &'a Path,
    running: Vec<Operator>,
    frozen: Option<Operator>,
    /// They go on answering reviews for seconds, which their successors do not wait for.
    stopping: Vec<Operator>,
    /// One more, whose way to the API server leads through a proxy that passes nothing on.
    cut_off: Option<(Operator, Proxy)>,
    balancer: &'a Balancer,
    ended_logs: String,
}

impl<'a> Replicas<'a> {
    pub fn start(test: &'a Test, kubeconfig: &'a Path, balancer: &'a Balancer) -> Self {
        let (running, stopping, ended_logs) = Default::default();
        let mut replicas =
            Self { test, kubeconfig, running, frozen: None, stopping, cut_off: None, balancer, ended_logs };
        replicas.supervise();
        replicas
    }

    /// Replaces those that have ended, and wakes a frozen leader once another has taken over.
    pub fn supervise(&mut self) {
        let has_ended = |replica: &mut Operator| !replica.is_running();
        for mut ended in self.running.extract_if(.., has_ended).chain(self.stopping.extract_if(.., has_ended)) {
            let (status, logs) = (ended.wait_exit(), ended.logs());
            self.ended_logs += &logs;
            // Otherwise the restart would hide the crash, and repair whatever was stuck.
            let is_expected = status.signal() == Some(SIGKILL)
                || (status.success() && logs.contains("process: stopping"))
                || (status.code() == Some(2) && logs.contains("lost the Lease"));
            assert!(is_expected, "an operator ended by itself, with {status}");
            assert!(!logs.contains("panicked"), "an operator panicked");
        }
        if self.frozen.is_some() && self.leader().is_some() {
            self.running.extend(self.frozen.take().inspect(Operator::thaw));
        }
        while self.running.len() + usize::from(self.frozen.is_some()) < 2 {
            self.running.push(self.spawn(self.kubeconfig));
        }
        // The leader's probe may come at any time, and the port of a replica that has ended is anyone's.
        self.balancer.route(&self.answering());
    }

    fn spawn(&self, kubeconfig: &Path) -> Operator {
        let url = format!("--admission-url=https://{}", self.balancer.address);
        Operator::spawn(
            self.test.operator_command(kubeconfig, &["--leader-elect", "--admission-listen=127.0.0.1:0", &url]),
        )
    }

    /// Any that has begun to answer, even a frozen one. One that is cut off takes every call.
    fn answering(&self) -> Vec<&Operator> {
        match &self.cut_off {
            Some((replica, _)) => vec![replica],
            None => self.running.iter().chain(&self.frozen).filter(|it| has_webhook(it)).collect(),
        }
    }

    /// The next call takes a new connection, and so goes to the next replica.
    pub fn route_calls(&self) {
        self.route_to(&self.answering());
    }

    /// Starts a standby, and cuts it off from the API server without its knowing.
    pub fn cut_off(&mut self) {
        self.wait_for_leader();
        let proxy = Proxy::start(self.kubeconfig);
        let mut replica = self.spawn(&proxy.kubeconfig);
        replica.wait_ready();
        proxy.hold(Traffic::All);
        for kind in Kind::ALL {
            proxy.disturb_watches(kind.plural(), WatchMishap::Stall(Duration::from_mins(2)));
        }
        self.cut_off = Some((replica, proxy));
    }

    pub fn end_cut_off(&mut self) {
        let ended = self.cut_off.take();
        self.route_calls();
        self.ended_logs.extend(ended.map(|(replica, _)| replica.logs()));
    }

    /// Whether `call` succeeds with each of two replicas.
    pub fn each_answers(&self, call: impl Fn() -> bool) -> bool {
        let answers = |replica| {
            self.route_to(&[replica]);
            call()
        };
        self.frozen.is_none() && self.running.iter().all(|replica| has_webhook(replica) && answers(replica))
    }

    fn route_to(&self, replicas: &[&Operator]) {
        self.balancer.route(replicas);
        self.balancer.close_connections();
    }

    pub fn kill_all(&mut self) {
        self.running.extend(self.frozen.take());
        self.running.iter_mut().chain(&mut self.stopping).for_each(Operator::kill);
        let lease = "/apis/coordination.k8s.io/v1/namespaces/$ID/leases/metasync";
        match self.test.request("DELETE", lease, "application/json", &Value::Null) {
            Ok(_) | Err(Refusal { code: 404, .. }) => self.supervise(),
            Err(refusal) => panic!("cannot delete the Lease: {refusal:?}"),
        }
    }

    pub fn stop_leader(&mut self) {
        let leader = self.wait_for_leader();
        self.running[leader].ask_to_stop();
        self.stopping.push(self.running.remove(leader));
    }

    pub fn kill_leader(&mut self) {
        let leader = self.wait_for_leader();
        self.running[leader].kill();
    }

    pub fn freeze_leader(&mut self) {
        let leader = self.wait_for_leader();
        self.frozen.insert(self.running.remove(leader)).freeze();
    }

    fn wait_for_leader(&mut self) -> usize {
        poll(|| {
            self.supervise();
            self.leader().filter(|_| self.frozen.is_none()).ok_or_else(|| "a leader".to_owned())
        })
    }

    pub fn logs(&self) -> String {
        self.stopping
            .iter()
            .chain(&self.running)
            .chain(&self.frozen)
            .fold(self.ended_logs.clone(), |all, replica| all + &replica.logs())
    }

    pub fn leader(&self) -> Option<usize> {
        // A replica may exit while it is being asked.
        let leads = |replica: &Operator| catch_unwind(AssertUnwindSafe(|| replica.metric("metasync_leader", &[])));
        let mut replicas = self.running.iter();
        replicas.position(|it| it.logs().contains("listening") && leads(it).is_ok_and(|gauge| gauge > 0.0))
    }
}

fn has_webhook(replica: &Operator) -> bool {
    replica.logs().contains("answering admission reviews")
}
