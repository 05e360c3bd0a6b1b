//! What tenants' rules take, which of them has to stop when that is too much, and for how long.
//!
//! A rule that is stopped is like one whose spec is invalid: it watches nothing, and its keys and its hold stay.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    api::{Objects, RuleObject},
    cache::WatchId,
    object::Str,
    rule::TenantMemory,
};

const RULE_BYTES: usize = 8 << 10;
const SET_BYTES: usize = 4 << 10;
/// Beyond this, a stopped rule does without its inventory, or its finalizers.
const MOST_KEPT_BYTES: usize = 16 << 10;
const FIRST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

pub(super) const TOO_MUCH_TIME: &str = "the rules of this namespace pass the time limit for tenants; have fewer or \
                                        smaller rules, or read objects that are smaller or change less often";

/// The memory that a document takes once it is decoded.
fn weigh(value: &Value) -> usize {
    const NODE_BYTES: usize = 48;
    match value {
        Value::Null => 0,
        Value::String(text) => NODE_BYTES + text.len(),
        Value::Array(items) => NODE_BYTES + items.iter().map(weigh).sum::<usize>(),
        Value::Object(members) => {
            let set = members.iter().filter(|(_, member)| !member.is_null());
            NODE_BYTES + set.map(|(key, member)| key.len() + weigh(member)).sum::<usize>()
        }
        Value::Bool(_) | Value::Number(_) => NODE_BYTES,
    }
}

/// What a rule takes before it has any object, but for its expressions. Each target set has its own copy of the mappings.
pub(super) fn rule_bytes(object: &RuleObject, has_sets: bool) -> usize {
    let json = object.to_json();
    let (metadata, spec, status) = (weigh(&json["metadata"]), weigh(&json["spec"]), weigh(&json["status"]));
    let entries = object.spec.as_ref().map_or(0, |spec| spec.targets.len()).max(object.status.inventory.len());
    let sets = if has_sets { entries } else { 0 };
    let of_each_set = SET_BYTES + 3 * spec.saturating_sub(weigh(&json["spec"]["targets"]));
    RULE_BYTES + 2 * metadata + 4 * (spec + status) + sets * of_each_set
}

/// Leaves what it takes to report on the rule, and to let it go. A status is written as a patch, so what is dropped of
/// it here stays on the server.
pub(super) fn shrink(object: &mut RuleObject) {
    if let Ok(spec) = &mut object.spec {
        for objects in spec.source.iter_mut().chain(&mut spec.targets) {
            *objects = Objects { kind: objects.kind.clone(), name: objects.name.take(), ..Objects::default() };
        }
        (spec.labels, spec.annotations, spec.fields, spec.pairing) = (None, None, None, None);
    }
    let metadata = &mut object.metadata;
    metadata.labels.iter_mut().for_each(|labels| labels.retain(|key, _| key == crate::api::SHARD_LABEL));
    if weigh(&json!([metadata.finalizers, metadata.annotations])) > MOST_KEPT_BYTES {
        (metadata.finalizers, metadata.annotations) = (None, None);
    }
    if weigh(&json!(object.status.inventory)) > MOST_KEPT_BYTES {
        object.status.inventory = Vec::new();
    }
}

/// What is left after [`shrink`], with the rule's view, state and metrics.
pub(super) fn stub_bytes(object: &RuleObject) -> usize {
    RULE_BYTES + 2 * weigh(&object.to_json())
}

pub(super) fn mib(count: u32) -> usize {
    usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(1 << 20)
}

/// Why so many bytes are too many for one tenant, if they are.
pub(super) fn passes_own_budget(memory: TenantMemory, bytes: usize) -> Option<Str> {
    let TenantMemory { each, .. } = memory;
    let why = || {
        format!(
            "the rules of this namespace pass the memory limit of {each} MiB for one tenant, and this one takes the most; \
             read fewer or smaller objects and fields, or have the chart value tenants.memoryMiB.each raised"
        )
    };
    (bytes > mib(each)).then(|| why().into())
}

fn passes_total(memory: TenantMemory, bytes: usize) -> Option<Str> {
    let TenantMemory { total, .. } = memory;
    let why = || {
        format!(
            "all tenants together pass their memory limit of {total} MiB, and this namespace takes the most; read fewer \
             or smaller objects and fields, or have the chart value tenants.memoryMiB.total raised"
        )
    };
    (bytes > mib(total)).then(|| why().into())
}

/// What one rule that runs takes.
pub(super) struct Usage<'a> {
    pub id: &'a Str,
    pub tenant: &'a str,
    pub created: Option<&'a str>,
    pub own_bytes: usize,
    /// Its tenant's other rules may share these.
    pub stores: BTreeMap<WatchId, usize>,
}

/// What each tenant's rules take together.
pub(super) fn totals<'a>(rules: &[Usage<'a>]) -> BTreeMap<&'a str, usize> {
    let (mut tenants, mut counted) = (BTreeMap::new(), BTreeSet::new());
    for rule in rules {
        let stores = rule.stores.iter().filter(|(id, _)| counted.insert(**id)).map(|(_, bytes)| bytes);
        *tenants.entry(rule.tenant).or_default() += rule.own_bytes + stores.sum::<usize>();
    }
    tenants
}

/// Why so many more bytes would stop a rule of this tenant, if they would. A much larger tenant has to make room.
pub(super) fn lack_of_room(
    memory: TenantMemory,
    totals: &BTreeMap<Str, usize>,
    tenant: &str,
    bytes: usize,
) -> Option<Str> {
    let own = totals.get(tenant).unwrap_or(&0) + bytes;
    let is_among_largest = totals.values().all(|other| *other <= own + bytes);
    let of_all = || passes_total(memory, totals.values().sum::<usize>() + bytes).filter(|_| is_among_largest);
    passes_own_budget(memory, own).or_else(of_all)
}

/// The rule to stop next, and why. Whoever takes the most goes first, so a modest tenant is safe from a greedy one.
pub(super) fn offender(memory: TenantMemory, rules: &[Usage]) -> Option<(Str, Str)> {
    let tenants = totals(rules);
    let (tenant, bytes) = tenants.iter().max_by_key(|(_, bytes)| **bytes)?;
    let why = passes_own_budget(memory, *bytes).or_else(|| passes_total(memory, tenants.values().sum()))?;
    let size = |rule: &&Usage| (rule.own_bytes + rule.stores.values().sum::<usize>(), rule.created.map(str::to_owned));
    Some((rules.iter().filter(|rule| rule.tenant == *tenant).max_by_key(size)?.id.clone(), why))
}

#[derive(Clone)]
struct Stop {
    why: Str,
    until: Instant,
    /// In a row.
    times: u32,
}

impl Stop {
    fn after(earlier: Option<&Self>, why: Str, now: Instant) -> Self {
        let times = earlier.filter(|it| now < it.until + LONGEST_PAUSE).map_or(0, |it| it.times);
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(times)).min(LONGEST_PAUSE);
        Self { why, until: now + pause, times: times.saturating_add(1) }
    }
}

#[derive(Default)]
pub(super) struct Stops {
    /// The last of each, even if it is over.
    of_rules: BTreeMap<Str, Stop>,
    of_tenants: BTreeMap<Str, Stop>,
    ends: BTreeSet<(Instant, Str)>,
    /// What a rule took before it had any object, where that is known. It need not be compiled to see that it has no room.
    pub least_bytes: BTreeMap<Str, usize>,
}

impl Stops {
    fn put(&mut self, rule: &Str, stop: Stop) {
        self.ends.insert((stop.until, rule.clone()));
        let until = stop.until;
        if let Some(earlier) = self.of_rules.insert(rule.clone(), stop).filter(|earlier| earlier.until != until) {
            self.ends.remove(&(earlier.until, rule.clone()));
        }
    }

    pub fn stop_rule(&mut self, rule: &Str, why: Str, now: Instant) {
        self.put(rule, Stop::after(self.of_rules.get(rule), why, now));
    }

    /// Unlike that of one rule, no edit ends it.
    pub fn stop_tenant(&mut self, tenant: &Str, why: Str, now: Instant) {
        self.of_tenants.retain(|_, stop| now < stop.until + LONGEST_PAUSE);
        self.of_tenants.insert(tenant.clone(), Stop::after(self.of_tenants.get(tenant), why, now));
    }

    /// Why the rule may not run now, if it may not.
    pub fn standing(&mut self, rule: &Str, tenant: &str, is_edited: bool, now: Instant) -> Option<Str> {
        if is_edited {
            self.least_bytes.remove(rule);
        }
        if let Some(stop) = self.of_tenants.get(tenant).filter(|stop| now < stop.until).cloned() {
            self.put(rule, stop.clone());
            return Some(stop.why);
        }
        let stop = self.of_rules.get_mut(rule).filter(|stop| now < stop.until)?;
        if is_edited {
            self.ends.remove(&(stop.until, rule.clone()));
            stop.until = now;
            return None;
        }
        Some(stop.why.clone())
    }

    /// Ends the rule's own stop early.
    pub fn hasten(&mut self, rule: &Str, tenant: &str, now: Instant) {
        let is_tenant_stopped = self.of_tenants.get(tenant).is_some_and(|stop| now < stop.until);
        if let Some(stop) = self.of_rules.get(rule).filter(|stop| now < stop.until && !is_tenant_stopped) {
            self.put(rule, Stop { until: now, ..stop.clone() });
        }
    }

    pub fn forget(&mut self, rule: &Str) {
        self.least_bytes.remove(rule);
        if let Some(stop) = self.of_rules.remove(rule) {
            self.ends.remove(&(stop.until, rule.clone()));
        }
    }

    pub fn next_end(&self) -> Option<Instant> {
        self.ends.first().map(|(until, _)| *until)
    }

    /// A rule whose stop is over, and what its status is to say now. That differs from all that it has said before.
    pub fn pop_ended(&mut self, now: Instant) -> Option<(Str, Str)> {
        self.next_end().filter(|until| *until <= now)?;
        let (_, rule) = self.ends.pop_first()?;
        let Stop { why, times, .. } = self.of_rules.get(&rule)?;
        Some((rule, format!("{why}; trying again (attempt {})", times.saturating_add(1)).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_rule_of_the_largest_tenant_stops_first() {
        let memory = TenantMemory { each: 10, total: 20 };
        for (sizes, expected) in [
            (&[("a_1", 5), ("a_2", 5), ("b_1", 10)][..], None),
            (&[("a_1", 6), ("a_2", 5), ("b_1", 7)], Some(("a_1", "for one tenant"))),
            (&[("a_1", 4), ("a_2", 5), ("b_1", 8), ("c_1", 4)], Some(("a_2", "all tenants"))),
        ] {
            let ids: Vec<Str> = sizes.iter().map(|(id, _)| (*id).into()).collect();
            let rules = ids.iter().zip(sizes).map(|(id, (_, size))| Usage {
                id,
                tenant: &id[..1],
                created: None,
                own_bytes: mib(*size),
                stores: BTreeMap::new(),
            });
            let found = offender(memory, &rules.collect::<Vec<_>>());
            assert_eq!(found.as_ref().map(|(id, _)| &**id), expected.map(|(id, _)| id));
            assert!(found.zip(expected).is_none_or(|((_, why), (_, named))| why.contains(named)));
        }
    }

    #[test]
    fn a_stopped_rule_has_room_within_both_limits_or_at_the_cost_of_a_much_larger_tenant() {
        let memory = TenantMemory { each: 10, total: 20 };
        for (own, others, more, expected) in [
            (6, [0, 0], 4, true),
            (7, [0, 0], 4, false),
            (2, [9, 9], 2, true),
            // Or the two would stop each other's rules in turn.
            (6, [9, 5], 2, false),
        ] {
            let totals = ["a", "b", "c"].map(Str::from).into_iter().zip([own, others[0], others[1]].map(mib)).collect();
            assert_eq!(lack_of_room(memory, &totals, "a", mib(more)).is_none(), expected, "{own} {others:?} {more}");
        }
    }

    #[test]
    fn a_stop_lasts_longer_each_time_and_an_edit_ends_only_that_of_a_rule() {
        let (mut stops, rule, mut now) = (Stops::default(), Str::from("a_1"), Instant::now());
        for seconds in [20, 40, 80, 160, 300, 300] {
            stops.stop_rule(&rule, "memory".into(), now);
            assert!(stops.standing(&rule, "a", false, now).is_some() && stops.pop_ended(now).is_none());
            now += Duration::from_secs(seconds);
            assert_eq!(stops.next_end(), Some(now));
            assert!(stops.pop_ended(now).is_some() && stops.standing(&rule, "a", false, now).is_none());
        }
        stops.stop_rule(&rule, "memory".into(), now);
        assert_eq!((stops.standing(&rule, "a", true, now), stops.next_end()), (None, None));
        stops.stop_tenant(&"a".into(), "time".into(), now);
        assert_eq!(stops.standing(&rule, "a", true, now).as_deref(), Some("time"));
        assert_eq!(stops.standing(&"b_1".into(), "b", true, now), None);
    }
}
