//! The counts in a rule's status while its writes are still going on.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::support::{Object, Test, Verdict, Widgets, eventually};

const TARGETS: usize = 150;
const FIRST_PART: usize = 100;

/// Lets so many writes through and holds the rest, so that the true counts stand still until the status has them.
#[derive(Default)]
struct Turnstile {
    allowed: Mutex<usize>,
    changed: Condvar,
}

impl Turnstile {
    fn allow(&self, writes: usize) {
        *self.allowed.lock() = writes;
        self.changed.notify_all();
    }

    fn pass(&self) {
        let mut allowed = self.allowed.lock();
        self.changed.wait_while(&mut allowed, |allowed| *allowed == 0);
        *allowed -= 1;
    }
}

fn counts_follow_the_writes(rule: &Object, turnstile: &Turnstile) {
    eventually("the first part to be written", || *turnstile.allowed.lock() == 0);
    rule.wait_counts(&format!("{{matched: {TARGETS}, synced: {FIRST_PART}, pending: {}}}", TARGETS - FIRST_PART));
    turnstile.allow(usize::MAX);
    rule.wait_counts(&format!("{{matched: {TARGETS}, synced: {TARGETS}}}"));
}

/// Many targets of the `ConfigMap` `source`, whose first writes get through.
fn targets_behind_a_turnstile() -> (Widgets, Arc<Turnstile>) {
    let t = Widgets::on(Test::shared());
    t.many(0..TARGETS, |_| "{}".to_owned());
    let turnstile = Arc::new(Turnstile::default());
    turnstile.allow(FIRST_PART);
    let shared = Arc::clone(&turnstile);
    t.webhook(move |_| {
        shared.pass();
        Verdict::Allow
    });
    (t, turnstile)
}

fn copy_team(t: &Widgets) -> Object {
    let source = "{apiVersion: v1, kind: ConfigMap, namespace: $ID, name: source}";
    t.install("copy", &format!("source: {source}, targets: [{{$W}}], labels: {{include: [team]}}"))
}

#[test]
fn a_new_rule_counts_every_target_from_the_start_and_each_write_as_it_is_made() {
    let (t, turnstile) = targets_behind_a_turnstile();
    t.config_map("{name: source, labels: {team: red}}");
    let rule = copy_team(&t);
    let revisions = rule.watch();

    let _operator = t.operator_with(&["--concurrency=4"]);

    counts_follow_the_writes(&rule, &turnstile);
    for revision in revisions.all() {
        // There is no count until the targets have been listed.
        let matched = &revision["status"]["targets"]["matched"];
        assert!(matched.is_null() || *matched == 0 || *matched == TARGETS, "{:#}", revision["status"]);
    }
}

#[test]
fn the_counts_keep_up_with_the_writes_after_a_source_changes() {
    let (t, turnstile) = targets_behind_a_turnstile();
    let source = t.config_map("{name: source}");
    let _operator = t.operator_with(&["--concurrency=4"]);
    let rule = copy_team(&t);
    rule.wait_synced();
    let revisions = rule.watch();

    source.label("{team: red}");

    counts_follow_the_writes(&rule, &turnstile);
    for revision in revisions.all() {
        assert_eq!(revision["status"]["targets"]["matched"], TARGETS);
    }
}
