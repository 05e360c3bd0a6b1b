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
    registry::{Metric, Registry},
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
    build: Family<Label, Gauge>,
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

/// Makes metrics that are registered already. They are served in the order in which they are made.
struct Registrar(Registry);

impl Registrar {
    fn add<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        self.add_as(name, help, M::default())
    }

    fn add_as<M: Metric + Clone>(&mut self, name: &str, help: &str, metric: M) -> M {
        self.0.register(name, help, metric.clone());
        metric
    }
}

impl Metrics {
    fn new() -> Self {
        let write_time = Histogram::new(exponential_buckets(0.002, 2.0, 18));
        let review_time = Histogram::new([0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0]);
        let mut names = Registrar(Registry::with_prefix("metasync"));
        let all = Self {
            reviews: names.add("admission_reviews", "Requests to the webhook, by result"),
            review_time: names.add_as("admission_review_seconds", "From a review's arrival to its answer", review_time),
            missed_reviews: names.add("admission_missed", "Repairs of keys that admission was to guard"),
            build: names.add("build_info", "The version that is running"),
            leader: names.add("leader", "1 if this process runs rules, 0 if it stands by"),
            rule_targets: names.add("rule_targets", "Targets of a rule, by state"),
            rule_incomplete_targets: names
                .add("rule_incomplete_targets", "Targets that lack a key which the rule names in full"),
            rule_pending_changes: names.add("rule_pending_changes", "Keys of a rule that wait, by action"),
            rule_ready: names.add("rule_ready", "1 if the rule is ready, 0 if not, with the reason"),
            writes: names.add("writes", "Write requests to targets, by result"),
            event_to_write: names.add_as("event_to_write_seconds", "From an event to the end of its write", write_time),
            plans: names.add("plans", "Plans of one rule for one target"),
            queue_depth: names.add("queue_depth", "Targets waiting to be planned or written"),
            cache_objects: names.add("cache_objects", "Sources and targets in the cache"),
            watches: names.add("watches", "Watches of sources and targets"),
            watch_errors: names.add("watch_errors", "Failed lists and watches, by reason"),
            reasons: Mutex::default(),
            registry: names.0,
        };
        all.build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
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
