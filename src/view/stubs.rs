//! What is kept of stopped rules. Each takes little, but a tenant can make any number of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::{
    LiveRule,
    budgets::{mib, stub_bytes},
};
use crate::{api::Reason, object::Str, rule::TenantMemory};

/// Together they may take this part of the tenants' total, on top of it. While some are not settled, twice as much.
const PART: usize = 3;
const BETWEEN_LISTS: Duration = Duration::from_secs(10);

/// In the order in which they deserve to be kept.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Stub {
    /// Its status says that it is stopped, and it is not being deleted. So nothing is left to do for it.
    is_settled: bool,
    /// Without its finalizer, it has written nothing.
    has_never_run: bool,
    created: Option<String>,
    id: Str,
    tenant: Str,
    bytes: usize,
}

#[derive(Default)]
struct OfTenant {
    bytes: usize,
    stubs: BTreeSet<Stub>,
}

#[derive(Default)]
pub(super) struct Stubs {
    bytes: usize,
    by_id: BTreeMap<Str, Stub>,
    by_tenant: BTreeMap<Str, OfTenant>,
    /// Since the rules were last listed.
    pub has_dropped_any: bool,
    next_list: Option<Instant>,
}

impl Stubs {
    /// Takes the rule as it now is, if it still exists.
    pub fn update(&mut self, id: &Str, live: Option<&LiveRule>) {
        self.remove(id);
        if let Some(LiveRule { object, stopped: Some(_), .. }) = live {
            self.insert(Stub {
                is_settled: object.reported_reason() == Some(&Reason::OverBudget.to_string()) && !object.is_deleted(),
                has_never_run: !object.has_finalizer(),
                created: object.metadata.creation_timestamp.clone(),
                id: id.clone(),
                tenant: object.namespace().unwrap_or_default().into(),
                bytes: stub_bytes(object),
            });
        }
    }

    fn insert(&mut self, stub: Stub) {
        let of_tenant = self.by_tenant.entry(stub.tenant.clone()).or_default();
        self.bytes += stub.bytes;
        of_tenant.bytes += stub.bytes;
        of_tenant.stubs.insert(stub.clone());
        self.by_id.insert(stub.id.clone(), stub);
    }

    fn remove(&mut self, id: &Str) {
        let Some(stub) = self.by_id.remove(id) else { return };
        let of_tenant = self.by_tenant.entry(stub.tenant.clone()).or_default();
        self.bytes -= stub.bytes;
        of_tenant.bytes -= stub.bytes;
        of_tenant.stubs.remove(&stub);
        if of_tenant.stubs.is_empty() {
            self.by_tenant.remove(&stub.tenant);
        }
    }

    /// The rule to drop next, while there are too many. It is of the tenant that has the most.
    pub fn excess(&self, memory: TenantMemory) -> Option<Str> {
        let limit = mib(memory.total) / PART;
        if self.bytes <= limit {
            return None;
        }
        let last = self.by_tenant.values().max_by_key(|tenant| tenant.bytes)?.stubs.last()?;
        (last.is_settled || self.bytes > limit.saturating_mul(2)).then(|| last.id.clone())
    }

    /// When to list the rules again, if there is room for some of those that were dropped.
    pub fn next_list(&self, memory: TenantMemory, now: Instant) -> Option<Instant> {
        (self.has_dropped_any && self.bytes <= mib(memory.total) / PART / 2).then(|| self.next_list.unwrap_or(now))
    }

    pub fn list_begun(&mut self, now: Instant) {
        (self.has_dropped_any, self.next_list) = (false, Some(now + BETWEEN_LISTS));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_tenant_loses_first_its_newest_rule_that_never_ran() {
        let mut stubs = Stubs::default();
        for (id, has_never_run, created) in [
            ("a_old", true, "1"),
            ("a_new", true, "2"),
            ("a_ran", false, "3"),
            ("a_first", false, "0"),
            ("b_1", true, "4"),
        ] {
            let (created, tenant) = (Some(created.to_owned()), id[..1].into());
            stubs.insert(Stub { is_settled: true, has_never_run, created, id: id.into(), tenant, bytes: mib(1) });
        }
        let mut dropped = Vec::new();
        while let Some(id) = stubs.excess(TenantMemory { each: 6, total: 6 }) {
            stubs.remove(&id);
            dropped.push(id);
        }
        assert_eq!(dropped, ["a_new", "a_old", "a_ran"]);
    }
}
