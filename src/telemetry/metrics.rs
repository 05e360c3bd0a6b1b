//! The names here are a promise. No label is ever made from a target's name.

use std::{collections::HashMap, fmt, sync::LazyLock};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::api::{Counts, PendingTotals, Reason};

type Label = [(&'static str, &'static str); 1];
type RuleLabels = [(&'static str, String); 2];

pub struct Metrics {
    pub event_to_write: Histogram,
    pub review_time: Histogram,
    pub missed_reviews: Counter,
    pub plans: Counter,
    pub queue_depth: Gauge,
    pub cache_objects: Gauge,
    pub watches: Gauge,
    pub leader: Gauge,
    writes: Family<Label, Counter>,
    reviews: Family<Label, Counter>,
    watch_errors: Family<Label, Counter>,
    rule_targets: Family<RuleLabels, Gauge>,
    rule_incomplete_targets: Family<[(&'static str, String); 1], Gauge>,
    rule_pending_changes: Family<RuleLabels, Gauge>,
    rule_ready: Family<RuleLabels, Gauge>,
    /// Each rule's one series of `rule_ready`.
    reasons: Mutex<HashMap<String, Reason>>,
    registry: Registry,
}

pub fn metrics() -> &'static Metrics {
    static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);
    &METRICS
}

fn states(counts: Counts) -> [(&'static str, i64); 4] {
    let Counts { synced, pending, failed, without_source, .. } = counts;
    [("synced", synced), ("pending", pending), ("failed", failed), ("without_source", without_source)]
}

fn actions(PendingTotals { add, change, remove }: PendingTotals) -> [(&'static str, i64); 3] {
    [("add", add), ("change", change), ("remove", remove)]
}

fn labels(rule: &str, name: &'static str, value: impl fmt::Display) -> RuleLabels {
    [("rule", rule.to_owned()), (name, value.to_string())]
}

impl Metrics {
    fn new() -> Self {
        let mut all = Self {
            event_to_write: Histogram::new(exponential_buckets(0.002, 2.0, 18)),
            review_time: Histogram::new([0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0]),
            missed_reviews: Counter::default(),
            reviews: Family::default(),
            plans: Counter::default(),
            queue_depth: Gauge::default(),
            cache_objects: Gauge::default(),
            watches: Gauge::default(),
            leader: Gauge::default(),
            writes: Family::default(),
            watch_errors: Family::default(),
            rule_targets: Family::default(),
            rule_incomplete_targets: Family::default(),
            rule_pending_changes: Family::default(),
            rule_ready: Family::default(),
            reasons: Mutex::default(),
            registry: Registry::with_prefix("metasync"),
        };
        let build = Family::<Label, Gauge>::default();
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        // A counter that first appears at 1 has no rate.
        for result in ["success", "conflict", "deferred", "error"] {
            all.writes.get_or_create_owned(&[("result", result)]);
        }
        for reason in ["expired", "timeout", "too_large", "unreachable", "not_found", "refused", "throttled"] {
            all.watch_errors.get_or_create_owned(&[("reason", reason)]);
        }
        for result in ["patched", "unchanged", "error", "malformed", "unauthorized"] {
            all.reviews.get_or_create_owned(&[("result", result)]);
        }
        let registry = &mut all.registry;
        registry.register("admission_reviews", "Requests to the webhook, by result", all.reviews.clone());
        registry.register("admission_review_seconds", "From a review's arrival to its answer", all.review_time.clone());
        registry.register(
            "admission_missed",
            "Repairs of keys that admission was to guard",
            all.missed_reviews.clone(),
        );
        registry.register("build_info", "The version that is running", build);
        registry.register("leader", "1 if this process runs rules, 0 if it stands by", all.leader.clone());
        registry.register("rule_targets", "Targets of a rule, by state", all.rule_targets.clone());
        registry.register(
            "rule_incomplete_targets",
            "Targets that lack a key which the rule names in full",
            all.rule_incomplete_targets.clone(),
        );
        registry.register(
            "rule_pending_changes",
            "Keys of a rule that wait, by action",
            all.rule_pending_changes.clone(),
        );
        registry.register("rule_ready", "1 if the rule is ready, 0 if not, with the reason", all.rule_ready.clone());
        registry.register("writes", "Write requests to targets, by result", all.writes.clone());
        registry.register(
            "event_to_write_seconds",
            "From an event to the end of its write",
            all.event_to_write.clone(),
        );
        registry.register("plans", "Plans of one rule for one target", all.plans.clone());
        registry.register("queue_depth", "Targets waiting to be planned or written", all.queue_depth.clone());
        registry.register("cache_objects", "Sources and targets in the cache", all.cache_objects.clone());
        registry.register("watches", "Watches of sources and targets", all.watches.clone());
        registry.register("watch_errors", "Failed lists and watches, by reason", all.watch_errors.clone());
        all
    }

    pub fn count_write(&self, result: &'static str) {
        self.writes.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_review(&self, result: &'static str) {
        self.reviews.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_watch_error(&self, reason: &'static str) {
        self.watch_errors.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn set_rule(&self, rule: &str, reason: Reason, counts: Counts, totals: PendingTotals) {
        let earlier = self.reasons.lock().insert(rule.to_owned(), reason);
        if let Some(earlier) = earlier.filter(|earlier| *earlier != reason) {
            self.rule_ready.remove(&labels(rule, "reason", earlier));
        }
        self.rule_ready.get_or_create(&labels(rule, "reason", reason)).set(reason.is_ready().into());
        self.rule_incomplete_targets.get_or_create(&[("rule", rule.to_owned())]).set(counts.incomplete);
        for (action, count) in actions(totals) {
            self.rule_pending_changes.get_or_create(&labels(rule, "action", action)).set(count);
        }
        for (state, count) in states(counts) {
            self.rule_targets.get_or_create(&labels(rule, "state", state)).set(count);
        }
    }

    pub fn forget_rule(&self, rule: &str) {
        if let Some(reason) = self.reasons.lock().remove(rule) {
            self.rule_ready.remove(&labels(rule, "reason", reason));
        }
        self.rule_incomplete_targets.remove(&[("rule", rule.to_owned())]);
        for (action, _) in actions(PendingTotals::default()) {
            self.rule_pending_changes.remove(&labels(rule, "action", action));
        }
        for (state, _) in states(Counts::default()) {
            self.rule_targets.remove(&labels(rule, "state", state));
        }
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &self.registry);
        text
    }
}
