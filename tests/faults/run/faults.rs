//! Makes the script's faults happen, and counts those that struck.

use std::time::{Duration, Instant};

use super::Run;
use crate::heartbeat::Heartbeat;
use crate::model::{Id, Kind, label, reason};
use crate::script::{Edit, Fault, LastingFault, Report, Right};
use crate::support::{Traffic, WatchMishap};

/// More than a round makes, so that a watch from the lost history stays silent.
const LOST_REVISIONS: usize = 500;

impl Run<'_> {
    pub(super) fn inject(&mut self, fault: &Fault) {
        match *fault {
            // The proxy counts these when they strike.
            Fault::Requests(traffic, mishap, requests) => return self.proxy.arm(traffic, mishap, requests),
            Fault::Watches(kind, mishap) => {
                if self.proxy.disturb_watches(kind.plural(), mishap) {
                    self.tally.count("Watch", mishap);
                }
                return;
            }
            Fault::Cluster(ref event, ref edit) => {
                self.editor.perform(edit);
                return self.tally.count("Cluster", event);
            }
            Fault::KillAll => self.replicas.kill_all(),
            Fault::StopLeader => self.replicas.stop_leader(),
            Fault::KillLeader => self.replicas.kill_leader(),
            Fault::FreezeLeader => self.replicas.freeze_leader(),
            Fault::CompactEtcd => self.test.plane.compact(),
            Fault::RestartApiServer => {
                self.test.plane.kill_apiserver();
                self.test.plane.start_apiserver();
                self.editor.wait_until_served();
            }
            Fault::RestoreEtcd => self.restore_etcd(),
            Fault::RotateCredentials => self.accounts.rotate_remote_token(),
            // Not counted here, since the proxy counts its mishap.
            Fault::FailLastWrite => return self.fail_last_write(),
            Fault::OutrunWrite => self.outrun_write(),
            Fault::OvertakeWrite => self.overtake_write(),
        }
        if fault.is_outage() {
            self.history.model.lock().excuse_statuses();
        }
        self.tally.count("", fault);
    }

    pub(super) fn begin(&mut self, fault: &LastingFault) {
        match fault {
            LastingFault::Revoked(right) => {
                self.accounts.revoke(*right);
                // The API server checks rights only when a watch opens.
                match right {
                    Right::Namespaces => _ = self.proxy.disturb_watches(Kind::Namespace.plural(), WatchMishap::Cut),
                    Right::Tenant => _ = self.proxy.disturb_watches(Kind::Widget.plural(), WatchMishap::Cut),
                    Right::Remote => self.accounts.rotate_remote_token(),
                }
            }
            LastingFault::SlowServer(latency) => {
                self.proxy.set_latency(*latency);
                self.slow_since = Instant::now();
            }
            LastingFault::CutOffReplica => self.replicas.cut_off(),
            LastingFault::BusyTarget(target) => self.heartbeat = Some(Heartbeat::start(self.test, target)),
            LastingFault::RestartWithout(cluster, outage) => {
                self.editor.fleet.begin_outage(cluster, *outage);
                self.replicas.kill_all();
                self.history.model.lock().excuse_statuses();
            }
        }
    }

    pub(super) fn end(&mut self, fault: &LastingFault) {
        match fault {
            LastingFault::Revoked(right) => {
                let rule = right.rule();
                self.wait_for("the rule to say Forbidden", |model| reason(model.object(&rule)) == Some("Forbidden"));
                self.accounts.grant(*right);
                self.tally.count("Revoked", right);
            }
            LastingFault::SlowServer(_) => {
                let (proxy, since) = (self.proxy, self.slow_since);
                self.wait_for("a slow request", |_| proxy.requests(Traffic::All).iter().any(|it| it.time > since));
                self.proxy.set_latency(Duration::ZERO);
                self.tally.count("", fault);
            }
            LastingFault::CutOffReplica => {
                self.replicas.end_cut_off();
                self.tally.count("", fault);
            }
            LastingFault::BusyTarget(_) => {
                if self.heartbeat.take().is_some_and(Heartbeat::stop) {
                    self.tally.count("", fault);
                }
            }
            LastingFault::RestartWithout(cluster, outage) => {
                if self.editor.fleet.end_outage(cluster) {
                    self.tally.count("RestartWithOneCluster", outage);
                }
            }
        }
    }

    pub(super) fn await_report(&mut self, id: &Id, report: Report) {
        self.wait_for(&format!("{id:?} to report {report:?}"), |model| report.is_made_by(model.object(id)));
    }

    pub(super) fn snapshot_etcd(&mut self) {
        self.snapshot = Some(self.history.model.lock().clone());
        self.test.plane.snapshot_etcd();
        self.history.skip_revisions(LOST_REVISIONS);
    }

    fn restore_etcd(&mut self) {
        self.test.plane.restore_etcd();
        self.history.note("history went back");
        self.history.rewind(&self.snapshot.take().expect("a snapshot comes before a restore"));
        self.editor.wait_until_served();
        // Whatever was in flight has landed by now, and the model sees it before this edit.
        self.editor.perform(&Edit::Set(Id::namespace(), label("restored"), "yes".to_owned()));
        self.history.model.lock().forget_earlier_versions();
        self.history.note("the lost history excuses nothing from here on");
    }
}
