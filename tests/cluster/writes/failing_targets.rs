//! Many targets whose writes a webhook refuses or undoes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::support::{Test, Verdict, Widgets, column, eventually};

const SET_TEAM: &str = "targets: [{$W}], labels: {set: {team: red}}";

#[test]
fn a_target_that_was_refused_twice_does_not_wait_for_those_that_always_are() {
    const HOPELESS: usize = 450;
    /// Retries that fit into the 30 s in which a problem must clear, at ten a second.
    const MOST_AHEAD: usize = 300;
    let t = Widgets::on(Test::shared());
    t.many(0..HOPELESS, |_| "{}".to_owned());
    // For each call: when it came, and whether it was for the target `unlucky`.
    let calls = Arc::new(Mutex::new(Vec::<(Instant, bool)>::new()));
    let log = Arc::clone(&calls);
    t.webhook(move |widget| {
        let (mut calls, is_unlucky) = (log.lock(), widget["metadata"]["name"] == "unlucky");
        let is_forgiven = is_unlucky && calls.iter().filter(|(_, was_unlucky)| *was_unlucky).count() >= 2;
        calls.push((Instant::now(), is_unlucky));
        if is_forgiven { Verdict::Allow } else { Verdict::Refuse }
    });
    let _operator = t.operator();
    t.install("team", SET_TEAM).wait_counts(&format!("{{matched: {HOPELESS}, failed: {HOPELESS}}}"));

    t.widget("{name: unlucky}").wait_labels("{team: red}");

    let calls = calls.lock();
    let attempts: Vec<_> = calls.iter().enumerate().filter(|(_, (_, is_unlucky))| *is_unlucky).collect();
    assert_eq!(attempts.len(), 3);
    for ((refusal, (refused_at, _)), (retry, (retried_at, _))) in attempts.iter().zip(&attempts[1..]) {
        let (ahead, delay) = (retry - refusal - 1, *retried_at - *refused_at);
        // A long delay behind few retries is the machine's fault, and many retries in a short time do no harm.
        assert!(ahead < MOST_AHEAD || delay < Duration::from_secs(30), "it waited {delay:?}, behind {ahead} retries");
    }
}

#[test]
fn a_key_that_a_webhook_strips_is_a_failed_write_from_the_first_answer_and_backs_off() {
    const TARGETS: usize = 30;
    let t = Widgets::on(Test::shared());
    t.many(0..TARGETS, |_| "{}".to_owned());
    let webhook = t.webhook(|widget| match widget["metadata"]["labels"].get("team") {
        Some(_) => Verdict::Patch(json!([{"op": "remove", "path": "/metadata/labels/team"}])),
        None => Verdict::Allow,
    });
    let operator = t.operator();
    let (audit, start) = (t.audit(), Instant::now());
    // As after a refusal, a target is tried about once a second at most.
    let paced_writes = || {
        let (writes, seconds) = (audit.writes_to("widgets").len(), usize::try_from(start.elapsed().as_secs()).unwrap());
        assert!(writes <= TARGETS * (seconds + 2), "{writes} writes to {TARGETS} targets in {seconds} s");
        writes
    };

    let rule = t.install("team", SET_TEAM);

    rule.wait_counts(&format!("{{matched: {TARGETS}, failed: {TARGETS}}}"));
    paced_writes();
    assert_eq!(rule.condition("Ready")["reason"], "WriteFailed");
    let problems = rule.at("/status/problems");
    assert_eq!((column(&problems, "/object/name")[0], column(&problems, "/reason")[0]), ("n0", "WriteFailed"));
    let counted = |result| operator.metric("metasync_writes_total", &[&format!(r#"result="{result}""#)]);
    assert!(counted("error") >= 1.0 && counted("success") < 1.0, "{}", operator.http("/metrics").1);
    eventually("the targets to be tried again", || paced_writes() >= 2 * TARGETS);

    webhook.delete();
    rule.wait_counts(&format!("{{matched: {TARGETS}, synced: {TARGETS}}}"));
    assert_eq!(t.named("n0").labels(), json!({"team": "red"}));
}
