//! Watches the rules of one kind, in every shard.

use std::sync::Arc;

use tracing::{error, info, warn};

use super::feed::Listener;
use crate::{
    api::{RuleKind, RuleObject},
    cluster::{Api, Change, Fault, Query, Reflector, Resource, WatchHandler},
    rule::RuleId,
    view::{News, RuleEvent},
};

pub async fn watch_rules(api: Api, kind: RuleKind, listener: Listener) {
    // Their finalizers block the deletion of the CRD until they are released.
    let query = Query { while_terminating: true, ..Query::of(&Resource::of_rules(kind), None, None) };
    Reflector::new(query).run(&api, &mut RuleWatch { kind, listener, fault: None }).await;
}

struct RuleWatch {
    kind: RuleKind,
    listener: Listener,
    fault: Option<Fault>,
}

impl RuleWatch {
    fn send(&self, event: RuleEvent) {
        let _ = (self.listener)(News::Rules(self.kind, event));
    }

    fn fail(&mut self, fault: Fault) {
        self.send(match (&fault, self.kind) {
            (Fault::KindNotFound, _) | (Fault::Forbidden { .. }, RuleKind::Tenant) => RuleEvent::Unserved,
            // Without the administrators' rules, a tenant's could take their keys.
            (Fault::Forbidden { .. }, RuleKind::Cluster) => RuleEvent::Hidden,
            _ => RuleEvent::Interrupted,
        });
        if self.fault.as_ref() == Some(&fault) {
            return;
        }
        self.fault = Some(fault.clone());
        let rules = self.kind.plural();
        match (fault, self.kind) {
            (Fault::KindNotFound, RuleKind::Tenant) => {
                info!("the CRD of {rules} is not installed; running without them");
            }
            (Fault::Forbidden { .. }, RuleKind::Tenant) => info!("not allowed to read {rules}; running without them"),
            (Fault::KindNotFound, _) => error!("the CRD of {rules} is not installed; waiting for it"),
            (Fault::Forbidden { verb, .. }, _) => error!("not allowed to {verb} {rules}; waiting for that right"),
            (Fault::Unreachable(why), _) => warn!("cannot read {rules}: {why}; trying again"),
            _ => warn!("cannot read {rules}: the API server rejects the credentials; trying again"),
        }
    }
}

impl WatchHandler for RuleWatch {
    fn listing(&mut self, _: &Arc<Resource>) -> bool {
        self.send(RuleEvent::Listing);
        true
    }

    fn change(&mut self, change: Change) -> serde_json::Result<()> {
        match change {
            Change::Present(json) => self.send(RuleEvent::Present(Box::new(RuleObject::from_json(json)?))),
            Change::Deleted(key) => {
                self.send(RuleEvent::Deleted(RuleId::new(key.namespace(), key.name()).text));
            }
            Change::Listed => {
                self.fault = None;
                self.send(RuleEvent::Listed);
                info!("watching {}", self.kind.plural());
            }
            Change::Interrupted => self.send(RuleEvent::Interrupted),
            Change::Resumed => self.send(RuleEvent::Resumed),
            Change::Failed(fault) => self.fail(fault),
        }
        Ok(())
    }
}
