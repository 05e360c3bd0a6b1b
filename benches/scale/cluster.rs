//! A control plane, the operator on it, and the API server's own counts of what the operator does.

use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use futures::StreamExt;
use serde_json::{Value, json};

use crate::Options;
use crate::meter::{cpu_ms, process_cpu_ms};
use crate::population::{LABELS, Population, SETUP_CONCURRENCY};
use crate::support::{Api, Object, Operator, PlaneOptions, Test, admission_flags, runtime};
use crate::wire::{self, Call, JSON, call};

/// Every client gets this long for one step.
pub const PATIENCE: Duration = Duration::from_mins(10);
/// The operator renews each watch once in this time.
pub const WATCH_RENEWAL: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);
const PATCHES: [&str; 2] = ["APPLY", "PATCH"];

pub struct Cluster {
    pub test: Test,
    /// The operator's account, which the baselines use too: the administrator would skip fairness queues and RBAC.
    pub account: Api,
    binary: PathBuf,
    has_guard: bool,
}

impl Cluster {
    pub fn start(options: &Options) -> Self {
        Self::start_with(options, &[])
    }

    pub fn start_with(options: &Options, apiserver_args: &'static [&'static str]) -> Self {
        let test = Test::private(PlaneOptions { without_audit: true, apiserver_args, ..PlaneOptions::default() });
        Self {
            account: test.operator_account().api(),
            test,
            binary: options.binary.clone(),
            has_guard: !options.is_earlier,
        }
    }

    /// With the chart's default settings.
    pub fn operator(&self) -> Operator {
        let [listen, url] = admission_flags();
        if self.has_guard { self.operator_with(&[&listen, &url]) } else { self.operator_with(&[]) }
    }

    /// For when no operator runs, so that the next client does not pay for its webhook.
    pub fn unregister(&self) {
        let url = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
        self.test.request("DELETE", url, JSON, &Value::Null).expect("delete the configuration");
    }

    pub fn server_cpu_ms(&self) -> f64 {
        process_cpu_ms(self.test.plane.apiserver_pid())
    }

    pub fn operator_with(&self, args: &[&str]) -> Operator {
        let usual = self.test.operator_command(&self.test.operator_account().kubeconfig, args);
        let mut command = Command::new(&self.binary);
        command.args(usual.get_args());
        let mut operator = Operator::spawn(command);
        operator.wait_ready();
        operator
    }

    pub fn kubectl(&self, namespace: &str) -> Command {
        let mut command = self.test.command("kubectl");
        command.env("KUBECONFIG", &self.test.operator_account().kubeconfig).arg(format!("--namespace={namespace}"));
        command
    }

    /// As the administrator, many at a time.
    pub fn send(&self, calls: impl IntoIterator<Item = Call>) {
        wire::send_all(&self.test.client, SETUP_CONCURRENCY, calls);
    }

    /// Takes the name and the spec of each.
    pub fn create_rules(&self, rules: impl IntoIterator<Item = (String, Value)>) {
        self.send(rules.into_iter().map(|(name, spec)| {
            let version = "metasync.dev/v1alpha1";
            let rule =
                json!({"apiVersion": version, "kind": "ClusterSyncRule", "metadata": {"name": name}, "spec": spec});
            call("POST", &format!("/apis/{version}/clustersyncrules?fieldValidation=Strict"), JSON, &rule)
        }));
    }

    /// Patches and applies to a resource, refused ones too, since the API server started. Not those to its status,
    /// and not dry runs, such as the webhook's probe.
    pub fn patches(&self, resource: &str) -> f64 {
        self.metric("apiserver_request_total", resource, &PATCHES, &[r#",subresource="""#, r#"dry_run="""#])
    }

    pub fn status_patches(&self, resource: &str) -> f64 {
        self.metric("apiserver_request_total", resource, &PATCHES, &[r#",subresource="status""#])
    }

    /// Those of the `patches` that were answered with 409.
    pub fn conflicts(&self, resource: &str) -> f64 {
        self.metric("apiserver_request_total", resource, &PATCHES, &[r#",subresource="""#, r#"code="409""#])
    }

    /// For where the operator's CPU is measured, which a request for its own metrics would add to.
    pub fn wait_for_patches(&self, resource: &str, total: f64) {
        wait_for(&format!("{total} writes to {resource}"), Duration::from_secs(1), || self.patches(resource) >= total);
    }

    /// The open watches on sources and targets, the API server's own included.
    pub fn watches(&self) -> f64 {
        ["secrets", "configmaps"]
            .map(|it| self.metric("apiserver_longrunning_requests", it, &["WATCH"], &[]))
            .iter()
            .sum()
    }

    fn metric(&self, name: &str, resource: &str, verbs: &[&str], labels: &[&str]) -> f64 {
        let Ok(Value::String(page)) = self.test.get("/metrics") else { panic!("the API server has no metrics") };
        let has = |line: &str, label: &str, value: &str| line.contains(&format!(r#",{label}="{value}""#));
        let samples = page.lines().filter(|line| line.starts_with(name) && has(line, "resource", resource));
        let samples = samples.filter(|line| verbs.iter().any(|verb| has(line, "verb", verb)));
        let samples = samples.filter(|line| labels.iter().all(|label| line.contains(label)));
        samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).fold(0.0, |sum, sample| sum + sample)
    }

    /// Restarts the API server, after which no watch can resume, and waits until the operator is back at work.
    pub fn force_relist(&self, operator: &Operator, population: &Population) {
        let targets = population.targets();
        let version = runtime().block_on(wire::version(&self.test.client, &targets));
        operator.freeze();
        // The new server's history begins after these edits. The second is only seen at the very end of a list.
        self.test.object("v1", "Namespace", population.namespace).label(json!({"edit": version}));
        let last = format!("{}/{}", population.namespace, crate::population::name(population.size - 1));
        let last = self.test.object("v1", "ConfigMap", &last);
        last.label(json!({LABELS[0]: null}));
        self.test.plane.kill_apiserver();
        self.test.plane.start_apiserver();
        let answer =
            runtime().block_on(async { wire::watch(&self.test.client, &targets, &version).await.next().await });
        assert!(answer.is_some_and(|event| event.contains(r#""code":410"#)), "the watches could resume");
        operator.thaw();
        wait_for("a repair after the relist", POLL, || last.labels()[LABELS[0]].is_string());
        wait_until_idle(operator, population.size);
    }
}

/// Deletes a rule while no operator runs, so that its keys stay.
pub fn discard(rule: &Object) {
    rule.merge("{metadata: {finalizers: null}}");
    rule.delete();
}

/// Those that succeeded, by the operator's own count.
pub fn writes(operator: &Operator) -> f64 {
    operator.metric("metasync_writes_total", &[r#"result="success""#])
}

/// Runs `cause`, and returns the seconds from its start until the operator has made so many more writes.
///
/// A watch would add to the load on the API server, so this asks the operator; callers then verify the targets.
pub fn time_writes(operator: &Operator, count: usize, cause: impl FnOnce()) -> f64 {
    let goal = writes(operator) + count as f64;
    let start = Instant::now();
    cause();
    loop {
        let left = goal - writes(operator);
        if left <= 0.0 {
            return start.elapsed().as_secs_f64();
        }
        assert!(start.elapsed() < PATIENCE, "{left} writes never came");
        // Seldom while there is much to do, but too often to miss the end at any rate below 5,000 a second.
        sleep(Duration::from_secs_f64((left / 5000.0).clamp(0.003, 1.0)));
    }
}

/// Sends updates one at a time, so that each is an event of its own. Returns the CPU for each, and the plans for all.
pub fn cost_of_updates(cluster: &Cluster, operator: &Operator, updates: Vec<Call>) -> (f64, f64) {
    let plans = || operator.metric("metasync_plans_total", &[]);
    let (count, plans_before, cpu) = (updates.len() as f64, plans(), cpu_ms(operator));
    wire::send_all(&cluster.test.client, 1, updates);
    wait_for_no_cpu(operator);
    ((cpu_ms(operator) - cpu) / count, plans() - plans_before)
}

/// Waits until the operator counts so many targets as synced.
pub fn wait_until_synced(operator: &Operator, targets: usize) {
    let synced = || operator.metric("metasync_rule_targets", &[r#"state="synced""#]);
    wait_for("every target to be synced", POLL, || (synced() - targets as f64).abs() < 0.5);
}

pub fn wait_until_idle(operator: &Operator, targets: usize) {
    wait_until_synced(operator, targets);
    wait_for_no_cpu(operator);
}

pub fn wait_for_no_cpu(operator: &Operator) {
    wait_for("the operator to be idle", Duration::ZERO, || {
        let before = cpu_ms(operator);
        // Longer than the pause between two writes of a status.
        sleep(Duration::from_millis(1200));
        cpu_ms(operator) - before <= 10.0
    });
}

fn wait_for(what: &str, pause: Duration, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(pause);
    }
}
