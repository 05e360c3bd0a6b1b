//! One write, from its plan to its result.

use std::{sync::Arc, time::Instant};

use tracing::{debug, warn};

use super::backoff::Setback;
use crate::{
    api::Reason,
    cache::Store,
    cluster::{
        Fence, Permit, Purpose,
        write::{Attempt, Failure},
    },
    object::{ObjectKey, Snapshot, Str},
    plan::{Group, Write},
    rule::Rule,
    survey::{Paired, Place, Planned},
    telemetry::metrics,
};

pub struct Delivery {
    pub receipt: Receipt,
    write: Write,
    rule: Arc<Rule>,
    store: Arc<Store>,
    target: Arc<Snapshot>,
    values: Vec<Str>,
    /// To be asked first whether the source's kind is still served.
    witnesses: Vec<Arc<Store>>,
}

/// What the tracker needs to know of a write when it ends.
pub struct Receipt {
    pub place: u32,
    pub key: ObjectKey,
    pub revision: u64,
    pub groups: Vec<Group>,
    pub stage: u8,
    pub is_repair: bool,
    pub since: Instant,
    pub sent_at: Instant,
}

pub struct Failed {
    pub setback: Setback,
    pub reason: Reason,
    pub message: String,
}

pub fn revision_of(object: &Snapshot) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(&object.resource_version)
}

impl Delivery {
    pub fn new(
        rule: &Arc<Rule>,
        place: &Place,
        planned: Planned,
        write: Write,
        is_repair: bool,
        since: Instant,
    ) -> Self {
        let Planned { target, plan, pairing, .. } = planned;
        let values =
            plan.decisions.into_iter().flat_map(|decision| [decision.current, decision.hold.map(|hold| hold.value)]);
        Self {
            receipt: Receipt {
                place: place.id,
                key: target.key.clone(),
                revision: revision_of(&target),
                groups: write.groups.clone(),
                stage: write.request.stage(),
                is_repair,
                since,
                sent_at: Instant::now(),
            },
            witnesses: if write.removes_keys && pairing == Paired::NoSource {
                place.source_stores()
            } else {
                Vec::new()
            },
            write,
            rule: rule.clone(),
            store: Arc::clone(&place.targets),
            values: values.flatten().collect(),
            target,
        }
    }

    /// Returns whether the target got a new revision.
    pub async fn send(self, fence: Fence, _permit: Permit) -> (Receipt, Result<bool, Failed>) {
        let (kind, object) = (&self.store.key.kind.kind, &self.target.key);
        let result = self.attempt(&fence).await;
        match &result {
            Ok(_) => {
                metrics().event_to_write.observe(self.receipt.since.elapsed().as_secs_f64());
                debug!(%kind, %object, "written");
            }
            Err(Failed { setback: Setback::Stale(_), .. }) => debug!(%kind, %object, "changed before the write"),
            Err(failed) => warn!(%kind, %object, why = failed.message, "write failed"),
        }
        (self.receipt, result)
    }

    async fn attempt(&self, fence: &Fence) -> Result<bool, Failed> {
        let failed = |setback, message| Failed { setback, reason: Reason::WriteFailed, message };
        let passing = |message: &str| failed(Setback::Passing, message.to_owned());
        for witness in &self.witnesses {
            witness.confirm_served().await.map_err(|_| passing("cannot confirm that the source is gone"))?;
        }
        let (api, resource) = (self.store.cluster.api().await.ok(), self.store.resource());
        let (api, resource) = api.zip(resource).ok_or_else(|| passing("the cluster is out of reach"))?;
        let attempt = Attempt {
            api: &api,
            fence,
            resource: &resource,
            rule: &self.rule.id,
            target: &self.target,
            values: &self.values,
        };
        attempt.send(self.write.request.clone()).await.map_err(|failure| match failure {
            Failure::Stale => failed(
                Setback::Stale(self.receipt.revision),
                "the API server keeps answering 409 Conflict or 404 Not Found".to_owned(),
            ),
            Failure::Passing(message) => failed(Setback::Passing, message),
            Failure::Refused(message) => failed(Setback::Refused, message),
            Failure::Denied(fault) => {
                let trouble = fault.describe(&self.store.key.access, &resource.kind, Purpose::Target);
                Failed { setback: Setback::Refused, reason: trouble.reason, message: trouble.message }
            }
        })
    }
}
