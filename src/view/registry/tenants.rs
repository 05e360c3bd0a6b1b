//! Keeps tenants' rules within their budgets.

use std::{collections::BTreeMap, time::Instant};

use super::{News, RuleEvent, RuleRegistry};
use crate::{
    api::RuleObject,
    cluster::Access,
    object::Str,
    rule::TenantMemory,
    view::{
        Duty, LiveRule, TargetSet,
        budgets::{TOO_MUCH_TIME, Usage, lack_of_room, offender, passes_own_budget, rule_bytes, totals},
    },
};

/// Tenants' budgets are checked whenever they have together grown by this much.
const GROWTH_BETWEEN_CHECKS: usize = 512 << 10;
/// The webhook keeps only the outlines of tenants' rules, within this part of their total.
const WEBHOOKS_PART: u32 = 8;

impl RuleRegistry {
    pub(super) fn tenant_memory(&self) -> Option<TenantMemory> {
        let memory = self.installation.tenant_memory?;
        let part = if self.duty == Duty::Admission { WEBHOOKS_PART } else { 1 };
        Some(TenantMemory { total: memory.total.div_ceil(part), ..memory })
    }

    pub(super) fn load_within(
        &mut self,
        memory: TenantMemory,
        id: &Str,
        object: RuleObject,
        earlier: Option<&LiveRule>,
        now: Instant,
    ) -> LiveRule {
        let is_edited = earlier.is_none_or(|earlier| {
            earlier.object.metadata.generation != object.metadata.generation
                || earlier.object.is_deleted() != object.is_deleted()
        });
        if let Some(why) = self.stops.standing(id, object.namespace().unwrap_or_default(), is_edited, now) {
            return LiveRule::stopped(object, why, &self.installation);
        }
        let bytes = rule_bytes(&object, self.duty == Duty::Sync && object.shard() == self.shard());
        if let Some(why) = passes_own_budget(memory, bytes) {
            self.stops.stop_rule(id, why.clone(), now);
            return LiveRule::stopped(object, why, &self.installation);
        }
        let mut live = self.load(object, earlier);
        live.bytes = bytes + live.rule.compiled_bytes;
        self.tenants_growth += live.bytes.saturating_sub(earlier.map_or(0, |earlier| earlier.bytes));
        live
    }

    /// Such a rule is as good as deleted until its next event or the next list, but it keeps its keys.
    pub(super) fn drop_excess_stubs(&mut self) {
        let Some(memory) = self.tenant_memory() else { return };
        while let Some(id) = self.stubs.excess(memory) {
            self.remove(&id);
            self.dropped = Some(id);
            self.stubs.has_dropped_any = true;
        }
    }

    /// Whether tenants' rules are now to be listed again, to take up those that were dropped.
    pub fn begins_list(&mut self, now: Instant) -> bool {
        let is_due = self.next_list(now).is_some_and(|due| due <= now);
        if is_due {
            self.stubs.list_begun(now);
        }
        is_due
    }

    fn next_list(&self, now: Instant) -> Option<Instant> {
        self.stubs.next_list(self.tenant_memory()?, now)
    }

    /// The namespace whose rules alone the news is for, if it is a tenant's.
    pub fn tenant_of(&self, news: &News) -> Option<String> {
        match news {
            News::Rules(_, RuleEvent::Present(object)) => object.namespace().map(str::to_owned),
            News::Store(watch, _) => match &self.cache.store(*watch)?.key.access {
                Access::Tenant(tenant) => Some(tenant.namespace.clone()),
                Access::Operator | Access::Remote(_) => None,
            },
            News::Rules(..) | News::Schemas(..) => None,
        }
    }

    /// Stops rules until every tenant is within its memory. `kept` gives what the caller keeps for a rule's targets,
    /// and `growth` is by how much that has grown since the last call.
    pub fn keep_budgets(&mut self, growth: usize, kept: impl Fn(&str) -> usize, now: Instant) {
        self.tenants_growth += growth + self.cache.take_tenants_growth();
        let Some(memory) = self.tenant_memory().filter(|_| self.tenants_growth >= GROWTH_BETWEEN_CHECKS) else {
            return;
        };
        self.tenants_growth = 0;
        while let Some((id, why)) = offender(memory, &self.usage(&kept)) {
            self.stops.stop_rule(&id, why.clone(), now);
            self.stop(&id, why);
        }
    }

    fn usage(&self, kept: impl Fn(&str) -> usize) -> Vec<Usage<'_>> {
        let mut usage = Vec::new();
        for (id, live) in self.rules.iter().filter(|(_, live)| live.stopped.is_none()) {
            let Some(tenant) = live.object.namespace() else { continue };
            let sets = self.views.get(id).map_or(&[][..], |view| &view.sets);
            usage.push(Usage {
                id,
                tenant,
                created: live.object.metadata.creation_timestamp.as_deref(),
                own_bytes: live.bytes + kept(id) + sets.iter().map(TargetSet::group_bytes).sum::<usize>(),
                stores: sets.iter().flat_map(TargetSet::subscriptions).map(|it| (it.id(), it.bytes())).collect(),
            });
        }
        usage
    }

    /// For taking too much time.
    pub fn stop_tenant(&mut self, tenant: &Str, now: Instant) {
        self.stops.stop_tenant(tenant, TOO_MUCH_TIME.into(), now);
        let running = self.rules.iter().filter(|(_, it)| it.object.namespace() == Some(tenant) && it.stopped.is_none());
        for id in running.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            if let Some(why) = self.stops.standing(&id, tenant, false, now) {
                self.stop(&id, why);
            }
        }
    }

    fn stop(&mut self, id: &Str, why: Str) {
        if let Some(live) = self.rules.get(id) {
            self.stops.least_bytes.insert(id.clone(), live.bytes);
            self.replace(id, LiveRule::stopped(live.object.clone(), why, &self.installation));
        }
    }

    /// The other rules of its namespace need not wait out their stops when this one has gone.
    pub(super) fn offer_room_of(&mut self, id: &Str, now: Instant) {
        let running = self.rules.get(id).filter(|live| live.stopped.is_none());
        let Some(tenant) = running.and_then(|live| live.object.namespace()) else { return };
        for (id, _) in self.rules.iter().filter(|(_, live)| live.object.namespace() == Some(tenant)) {
            self.stops.hasten(id, tenant, now);
        }
    }

    /// When [`Self::end_stops`] or [`Self::begins_list`] has something to do.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        self.stops.next_end().into_iter().chain(self.next_list(now)).min()
    }

    /// Only the server has a stopped rule's spec. So this gives the rule a new status, whose event brings all of it back.
    /// The smallest go first, and only those that have room: trying the others would only cost the tenant time.
    pub fn end_stops(&mut self, kept: impl Fn(&str) -> usize, now: Instant) {
        let mut ended: Vec<_> = std::iter::from_fn(|| self.stops.pop_ended(now)).collect();
        let Some(memory) = self.tenant_memory().filter(|_| !ended.is_empty()) else { return };
        let mut taken: BTreeMap<Str, _> =
            totals(&self.usage(kept)).into_iter().map(|(tenant, bytes)| (tenant.into(), bytes)).collect();
        ended.sort_by_key(|(id, _)| self.stops.least_bytes.get(id).copied());
        for (id, trying) in ended {
            let Some(live) = self.rules.get(&id).filter(|live| live.stopped.is_some()).cloned() else { continue };
            let tenant = live.object.namespace().unwrap_or_default();
            let bytes = self.stops.least_bytes.get(&id).copied().unwrap_or_default();
            let lack = lack_of_room(memory, &taken, tenant, bytes);
            match &lack {
                Some(why) => self.stops.stop_rule(&id, why.clone(), now),
                None => *taken.entry(tenant.into()).or_default() += bytes,
            }
            let why = lack.unwrap_or(trying);
            if live.stopped.as_ref() != Some(&why) {
                self.replace(&id, LiveRule { stopped: Some(why), ..LiveRule::clone(&live) });
            }
        }
    }
}
