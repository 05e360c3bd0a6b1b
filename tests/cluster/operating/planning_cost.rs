//! How much work the operator does for what needs no write.

use serde_json::json;

use crate::support::{Object, Operator, Test, Widgets, poll};

/// The processor time of all its threads so far, in clock ticks.
#[cfg(target_os = "linux")]
fn processor_time(operator: &Operator) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", operator.pid())).unwrap();
    let after_name = stat.rsplit_once(") ").unwrap().1;
    after_name.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

#[test]
#[cfg(target_os = "linux")]
fn pairing_by_selector_costs_in_proportion_to_the_objects_whichever_label_they_have_in_common() {
    let t = Widgets::on(Test::shared());
    // Each selects the one before it. The common labels sort before and after the one that tells them apart.
    let labels = |number| json!({"area": "shop", "name": format!("a{number}"), "zone": "prod"});
    let describe = |number| json!({"labels": labels(number + 1), "spec": {"selector": labels(number)}}).to_string();
    let rule = t.install("copy", "source: {$W}, targets: [{$W}], match: {by: Selector}, labels: {include: [team]}");
    let cost_of_a_start = |objects: usize| {
        let operator = t.operator();
        rule.wait_counts(&format!("{{matched: {objects}, synced: {}, withoutSource: 1}}", objects - 1));
        processor_time(&operator)
    };

    t.many(0..60, describe);
    let few = cost_of_a_start(60);
    t.many(60..600, describe);
    let many = cost_of_a_start(600);

    // Linear is a factor of 10 at most, since a part of the cost is fixed. Quadratic is up to 100.
    assert!(many < few * 20, "60 objects took {few} ticks, and 600 took {many}");
}

#[test]
#[cfg(target_os = "linux")]
fn merged_sources_are_gone_through_once_and_not_for_each_target() {
    let t = Widgets::on(Test::shared());
    let describe = |number: usize| {
        let role = if number.is_multiple_of(2) { "source" } else { "target" };
        json!({"labels": {"role": role, "group": "all", "zone": "a"}}).to_string()
    };
    let side = |role| format!("{{$W, selector: {{matchLabels: {{role: {role}}}}}}}");
    let by_group =
        "by: Fields, multiple: Merge, fields: [{source: metadata.labels.group, target: metadata.labels.group}]";
    let compute = "{sources: 'size(sources)', zones: 'sources.map(s, s.metadata.labels.zone).distinct().join()'}";
    let rules = [("all", "by: All"), ("merge", by_group)].map(|(name, pairing)| {
        let (source, target) = (side("source"), side("target"));
        let mapping = format!("{{from: metadata.labels, include: [zone], compute: {compute}}}");
        t.install(
            name,
            &format!(
                "source: {source}, targets: [{target}], match: {{{pairing}}}, annotations: {mapping}, dryRun: true"
            ),
        )
    });
    let cost_of_a_start = |targets: usize| {
        let operator = t.operator();
        for rule in &rules {
            rule.wait_counts(&format!("{{matched: {targets}, pending: {targets}}}"));
        }
        processor_time(&operator)
    };

    t.many(0..80, describe);
    let few = cost_of_a_start(40);
    t.many(80..800, describe);
    let many = cost_of_a_start(400);

    assert!(many < few * 20, "40 pairs took {few} ticks, and 400 took {many}");
}

const TARGETS: u32 = 40;

/// Two rules at rest that hold a key each on many targets. Holding keys side by side makes them care about other rules.
struct AtRest {
    operator: Operator,
    t: Widgets,
    source: Object,
}

impl AtRest {
    fn new() -> Self {
        let t = Widgets::on(Test::shared());
        let source = t.config_map("{name: source, labels: {team: red}}");
        t.many(0..TARGETS as usize, |_| "{}".to_owned());
        let operator = t.operator();
        let from = "source: {apiVersion: v1, kind: ConfigMap, namespace: $ID, name: source}";
        t.install("copy", &format!("{from}, targets: [{{$W}}], labels: {{include: [team]}}")).wait_synced();
        t.install("set", "targets: [{$W}], labels: {set: {tier: web}}").wait_synced();
        Self { operator, t, source }
    }

    /// Has a wiped key repaired, which comes after every earlier event of the targets.
    fn barrier(&self) {
        let target = self.t.named("n0");
        target.label("{team: null, tier: null}");
        target.wait_labels("{team: red, tier: web}");
    }

    /// Asserts that `action` leads to far fewer plans than there are targets; the barrier itself takes some.
    /// It is tried again, because the events of earlier writes may still be arriving.
    #[track_caller]
    fn assert_plans_nothing(&self, action: impl Fn(u32)) {
        let plans = || self.operator.metric("metasync_plans_total", &[]);
        assert!(plans() >= f64::from(TARGETS), "the plans so far were not counted");
        let mut rounds = 0..;
        poll(|| {
            let before = plans();
            action(rounds.next().unwrap());
            self.barrier();
            let made = plans() - before;
            if made < f64::from(TARGETS / 2) { Ok(()) } else { Err(format!("next to no plans; last saw {made}")) }
        });
    }
}

#[test]
fn a_change_to_something_that_no_rule_reads_plans_nothing() {
    let rest = AtRest::new();
    let any = rest.t.named("n0");
    rest.assert_plans_nothing(|round| {
        rest.source.merge(json!({"data": {"round": round.to_string()}}));
        for number in 0..TARGETS {
            Object { name: format!("n{number}"), ..any.clone() }.merge(json!({"spec": {"round": round}}));
        }
    });
}

#[test]
fn a_new_rule_for_another_kind_plans_none_of_the_other_rules_targets() {
    let rest = AtRest::new();
    rest.assert_plans_nothing(|round| {
        let name = format!("$ID-unrelated-{round}");
        let rule = rest.t.set_rule(&name, "{team: blue}", "{}");
        rule.wait_reason("NoTargets");
        rule.delete();
        rule.wait_gone();
    });
}
