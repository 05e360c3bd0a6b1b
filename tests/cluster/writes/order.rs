//! Which write goes next when many are due, judged by the order in the audit log.

use std::collections::HashSet;

use serde_json::{Map, json};

use crate::support::{Audit, Object, Operator, Test, Widgets, eventually, poll};

/// How many of its rule's other writes an urgent one may wait for.
const MOST_AHEAD: usize = 200;

#[test]
fn a_new_target_of_many_rules_takes_one_request_from_each() {
    let t = Widgets::on(Test::shared());
    let _operator = t.operator();
    let labels: Map<_, _> = (0..12).map(|number| (format!("key-{number}"), json!("x"))).collect();
    let install = |key: &String| t.install(key, &format!("targets: [{{$W}}], labels: {{set: {{{key}: x}}}}"));
    let rules: Vec<_> = labels.keys().map(install).collect();
    for rule in &rules {
        rule.wait_reason("NoTargets");
    }
    let audit = t.audit();

    t.widget("{name: target}").wait_labels(json!(labels));

    for rule in &rules {
        rule.wait_counts("{matched: 1, synced: 1}");
    }
    let answers: Vec<_> = audit.writes_to("widgets").iter().map(|write| write.code).collect();
    assert!(answers.len() <= rules.len(), "{} rules got these answers: {answers:?}", rules.len());
}

/// One rule at rest, with the source `large` of many targets and the source `small` of the target `single`.
struct TwoSources {
    _operator: Operator,
    t: Widgets,
    large: Object,
    small: Object,
}

impl TwoSources {
    /// The rate of writes is limited, so that a change of `large` takes long on any machine.
    fn new(many: usize, writes_per_second: u32) -> Self {
        let t = Widgets::on(Test::shared());
        let (large, small) = (t.config_map("{name: large}"), t.config_map("{name: small}"));
        t.many(0..many, |_| "{labels: {source: large}}".to_owned());
        t.widget("{name: single, labels: {source: small}}");
        let operator = t.operator_with(&[&format!("--max-writes-per-second={writes_per_second}")]);
        let rule = t.install(
            "copy",
            "source: {apiVersion: v1, kind: ConfigMap, namespace: $ID}, targets: [{$W}], labels: {include: [team]},
             match: {by: Fields, fields: [{source: metadata.name, target: metadata.labels.source}]}",
        );
        rule.wait_counts(&format!("{{matched: {0}, synced: {0}}}", many + 1));
        Self { _operator: operator, t, large, small }
    }
}

/// The targets of the writes so far, in order.
fn written(audit: &Audit) -> Vec<String> {
    audit.writes_to("widgets").into_iter().map(|write| write.name).collect()
}

/// How many writes came between the first `start` and the one to `name`.
fn waited(writes: &[String], start: usize, name: &str) -> Option<usize> {
    Some(writes.iter().position(|written| written == name)?.saturating_sub(start))
}

#[test]
fn a_new_a_wiped_and_a_separately_changed_target_go_ahead_of_their_rules_backlog() {
    let sources = TwoSources::new(450, 20);
    let (t, audit) = (&sources.t, sources.t.audit());
    sources.large.label("{team: red}");
    let first = poll(|| written(&audit).into_iter().nth(10).ok_or_else(|| "the writes to begin".to_owned()));
    let (wiped, audit) = (t.named(&first), t.audit());

    wiped.label("{team: null}");
    let new = t.widget("{name: new, labels: {source: large}}");
    sources.small.label("{team: red}");
    let start = written(&audit).len();

    let waits = [wiped, new, t.named("single")].map(|target| {
        target.wait_at("/metadata/labels/team", "red");
        poll(|| waited(&written(&audit), start, &target.name).ok_or_else(|| "the write in the audit log".to_owned()))
    });
    assert!(waits.iter().all(|ahead| *ahead < MOST_AHEAD), "the wiped, new and changed target waited for {waits:?}");
}

#[test]
fn a_source_that_never_holds_still_starves_no_target() {
    const MANY: usize = 300;
    let sources = TwoSources::new(MANY, 30);
    let audit = sources.t.audit();
    let change_and_look = || {
        sources.large.label(format!("{{team: t{}}}", fastrand::u32(..)));
        written(&audit)
    };
    eventually("the writes to begin", || change_and_look().len() >= 10);

    sources.small.label("{team: red}");
    let start = written(&audit).len();

    let ahead = poll(|| waited(&change_and_look(), start, "single").ok_or_else(|| "the other source's write".into()));
    assert!(ahead < MOST_AHEAD, "the other source's target waited for {ahead} writes");
    eventually("a write to every target", || HashSet::<String>::from_iter(change_and_look()).len() == MANY + 1);
}
