//! Makes the script's faults happen.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{
    model::{HEARTBEAT, Id, Kind, Model, entries, label, reason, says_synced},
    network::{Extent, Trouble},
    run::{Run, Verdict},
    script::{Edit, Fault, LastingFault, Outage, Right, barrier},
    support::{Mishap, Traffic},
    world::{HUB, REMOTE, home, place},
};
use crate::{
    cluster::{Patch, PatchKind, clock},
    memory::Request,
};

/// More than a round makes, so that a watch from the lost history stays silent.
const LOST_REVISIONS: u64 = 500;
const RESTART: Duration = Duration::from_secs(3);
/// Longer than a Lease lasts.
const FREEZE: Duration = Duration::from_secs(20);
const UNTIL_ENDED: Duration = Duration::from_hours(1);

impl Run {
    pub async fn inject(&mut self, fault: &Fault) -> Verdict {
        match *fault {
            // These count when they strike.
            Fault::Requests(traffic, mishap, requests) => {
                self.world.lock().armed.extend((0..requests).map(|_| (traffic, mishap)));
                return Ok(());
            }
            Fault::FailLastWrite => return self.fail_last_write().await,
            Fault::RestartApiServer => {
                self.world.lock().begin_outage("RestartApiServer", Extent::cluster(HUB), Trouble::Down, RESTART);
                return self.pass(RESTART).await;
            }
            Fault::Watches(kind, mishap) => {
                let mut world = self.world.lock();
                if world.disturb_watches(&Extent { plural: Some(kind.plural()), ..Extent::default() }, mishap) {
                    world.tally.count("Watch", mishap);
                }
                return Ok(());
            }
            Fault::Cluster(ref event, ref edit) => {
                self.perform(edit).await;
                self.world.lock().tally.count("Cluster", event);
                return Ok(());
            }
            Fault::KillAll => self.replicas.kill_all(),
            Fault::StopLeader | Fault::KillLeader | Fault::FreezeLeader => {
                let Some(leader) = self.replicas.leader() else { return Ok(()) };
                match fault {
                    Fault::StopLeader => leader.stop.notify_one(),
                    Fault::KillLeader => self.world.lock().kill(leader.number),
                    _ => {
                        leader.frozen_until = clock::now() + FREEZE;
                        let extent = Extent { replica: Some(leader.number), ..Extent::default() };
                        self.world.lock().begin_outage("FreezeLeader", extent, Trouble::Silent, FREEZE);
                        return Ok(());
                    }
                }
            }
            Fault::CompactEtcd => {
                self.world.lock().servers.values_mut().for_each(|it| it.compacted = it.memory.revision);
            }
            Fault::RestoreEtcd => self.restore().await?,
            Fault::RotateCredentials => self.world.lock().rotate_remote_token(),
            Fault::OutrunWrite => self.outrun_write().await?,
            Fault::OvertakeWrite => self.overtake_write().await?,
        }
        self.world.lock().tally.count("", fault);
        Ok(())
    }

    pub async fn begin(&mut self, fault: &LastingFault) -> Verdict {
        match fault {
            LastingFault::BusyTarget(target) => self.start_heartbeat(target),
            LastingFault::CutOffReplica => {
                self.replicas.wanted.push(None);
                self.wait_until("a standby", |run| run.standby().is_some()).await?;
                self.cut_off = self.standby();
            }
            LastingFault::RestartWithout(..) => self.replicas.kill_all(),
            LastingFault::Revoked(_) | LastingFault::SlowServer(_) => {}
        }
        if let Some((name, extent, trouble)) = self.outage(fault) {
            self.world.lock().begin_outage(name, extent, trouble, UNTIL_ENDED);
        }
        Ok(())
    }

    pub fn end(&mut self, fault: &LastingFault) {
        let mut world = self.world.lock();
        if let Some((_, extent, trouble)) = self.outage(fault) {
            world.end_outage(&extent, trouble);
        }
        match fault {
            LastingFault::BusyTarget(_) => {
                self.heartbeat = None;
                world.tally.count("", fault);
            }
            LastingFault::CutOffReplica => {
                self.replicas.wanted.pop();
                self.cut_off.take().into_iter().for_each(|replica| world.kill(replica));
            }
            _ => {}
        }
    }

    fn standby(&self) -> Option<u64> {
        self.replicas.running.iter().find(|replica| replica.answers && !replica.leads()).map(|replica| replica.number)
    }

    fn outage(&self, fault: &LastingFault) -> Option<(&'static str, Extent, Trouble)> {
        let of = |cluster, kind: Kind, impersonated| Extent {
            plural: Some(kind.plural()),
            impersonated,
            ..Extent::cluster(cluster)
        };
        Some(match fault {
            LastingFault::Revoked(Right::Namespaces) => ("Revoked", of(HUB, Kind::Namespace, None), Trouble::Forbidden),
            LastingFault::Revoked(Right::Tenant) => ("Revoked", of(HUB, Kind::Widget, Some(true)), Trouble::Forbidden),
            LastingFault::Revoked(Right::Remote) => ("Revoked", of(REMOTE, Kind::Gizmo, None), Trouble::Forbidden),
            LastingFault::SlowServer(latency) => ("SlowServer", Extent::cluster(HUB), Trouble::Slow(*latency)),
            LastingFault::CutOffReplica => {
                ("CutOffReplica", Extent { replica: self.cut_off, ..Extent::default() }, Trouble::Silent)
            }
            LastingFault::RestartWithout(cluster, outage) => {
                let trouble = if matches!(outage, Outage::Down) { Trouble::Down } else { Trouble::Silent };
                ("RestartWithoutOneCluster", Extent::cluster(&cluster.name), trouble)
            }
            LastingFault::BusyTarget(_) => return None,
        })
    }

    /// Updates the target's status all the time, as a busy controller does.
    fn start_heartbeat(&mut self, target: &Id) {
        let (world, cluster, (kind, key)) = (self.world.clone(), home(target), place(target));
        self.heartbeat = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                sleep(Duration::from_millis(100)).await;
                let mut world = world.lock();
                let body = json!({"status": {HEARTBEAT: world.now().as_millis()}});
                let patch = Request::Patch(Patch { manager: "heartbeat".into(), kind: PatchKind::Merge, body });
                let _ = world.server(&cluster).memory.write(&kind, &key, &patch, clock::time_of_day());
                world.publish(&cluster, "heartbeat");
            }
        })));
    }

    pub fn take_snapshot(&mut self) {
        let mut world = self.world.lock();
        let memories = world.servers.iter().map(|(name, server)| (name.clone(), server.memory.clone()));
        self.snapshot = Some((world.model.clone(), memories.collect()));
        world.servers.values_mut().for_each(|server| server.memory.revision += LOST_REVISIONS);
    }

    /// Of every cluster, since the model has one history.
    async fn restore(&mut self) -> Verdict {
        let (model, memories) = self.snapshot.take().unwrap();
        {
            let mut world = self.world.lock();
            world.restores += 1;
            world.begin_outage("RestartApiServer", Extent::default(), Trouble::Down, RESTART);
            for (name, memory) in memories {
                world.server(&name).restore(memory);
            }
            world.model.rewind(&model);
            for (id, rule) in model.rule_objects().filter(|(id, _)| id.kind == Kind::Rule) {
                world.register(id, rule["metadata"]["generation"].as_i64());
            }
        }
        self.pass(RESTART).await?;
        self.perform(&Edit::Set(Id::namespace(), label("restored"), "yes".to_owned())).await;
        self.world.lock().model.forget_earlier_versions();
        Ok(())
    }

    /// Elsewhere in a run, a later edit or restart can make up for a retry that never came.
    async fn fail_last_write(&mut self) -> Verdict {
        let ([_, source, target], key) = (barrier(), label("from-source-retried"));
        self.world.lock().armed.extend([(Traffic::Writes(target.kind.plural()), Mishap::FailBefore); 2]);
        self.perform(&Edit::Set(source, key.clone(), "x".to_owned())).await;
        self.wait_for("a failed write to be tried again", |model| entries(model.object(&target)).contains_key(&key))
            .await
    }

    /// The target changes faster than a write can reach it.
    async fn outrun_write(&mut self) -> Verdict {
        let ([rule, source, target], key) = (barrier(), label("from-source-outrun"));
        let has_arrived = |model: &Model| entries(model.object(&target)).contains_key(&key);
        let faults = [LastingFault::SlowServer(Duration::from_millis(120)), LastingFault::BusyTarget(target.clone())];
        for fault in &faults {
            self.begin(fault).await?;
        }
        self.perform(&Edit::Set(source, key.clone(), "x".to_owned())).await;
        self.wait_for("the key, or word of its absence", |it| has_arrived(it) || !says_synced(it.object(&rule)))
            .await?;
        for fault in &faults {
            self.end(fault);
        }
        self.wait_for("the key to reach a target that has calmed down", has_arrived).await
    }

    /// Both keys are someone else's, the one with the wanted value too, so they must outlive those of the source.
    async fn overtake_write(&mut self) -> Verdict {
        let [rule, source, target] = barrier();
        let keys = [(label("from-source-same"), "x"), (label("from-source-other"), "y")];
        self.wait_until("the earlier writes", |run| run.world.lock().writes_under_way == 0).await?;
        self.world
            .lock()
            .armed
            .push((Traffic::Writes(target.kind.plural()), Mishap::StallBefore(Duration::from_secs(2))));
        for (key, _) in &keys {
            self.perform(&Edit::Set(source.clone(), key.clone(), "x".to_owned())).await;
        }
        self.wait_until("the write to set out", |run| run.world.lock().armed.is_empty()).await?;
        for (key, value) in &keys {
            self.perform(&Edit::Intrude(target.clone(), key.clone(), (*value).to_owned())).await;
        }
        self.wait_for("the rule to report a Conflict", |model| reason(model.object(&rule)) == Some("Conflict")).await?;
        for (key, _) in keys {
            self.perform(&Edit::Unset(source.clone(), key)).await;
        }
        self.wait_for("the Conflict to clear", |model| says_synced(model.object(&rule))).await
    }
}
