//! `metasync approve` shows what is held, asks, and sets the annotation.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{Groups, Object, Output, assert_mentions, run};

fn approve(t: &Groups, args: &str, answer: &str) -> Output {
    let mut command = t.folder.command(&t.expand(format!("approve {args}")));
    run(command.arg("--kubeconfig").arg(&t.plane.kubeconfig), answer)
}

fn approval(rule: &Object) -> Value {
    rule.annotations()["metasync.dev/approve"].take()
}

#[test]
fn it_shows_the_hold_and_approves_only_when_the_answer_is_yes() {
    let t = Groups::of(&[7]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 2}}");
    t.sources[0].label("{team: null}");
    let id = rule.wait_hold(7, 0);

    for answer in ["n\n", "\n", ""] {
        let declined = approve(&t, "csync/$ID", answer);
        assert_mentions(&declined.stdout, &[&id, "7 targets", "team", "n0"]);
        assert_ne!(declined.code, Some(0), "{declined:?}");
        assert_eq!(approval(&rule), Value::Null);
    }
    approve(&t, "csync/$ID", "y\n").success();

    assert_eq!(approval(&rule), id);
    t.wait_count("team", 0);
}

#[test]
fn it_approves_nothing_if_a_target_joins_the_hold_while_it_asks() {
    let t = Groups::of(&[3, 1, 1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 2}}");
    t.sources[0].label("{team: null}");
    rule.wait_hold(3, 0);
    t.sources[1].label("{team: null}");
    let id = rule.wait_hold(4, 0);
    let mut command = t.folder.command(&t.expand("approve csync/$ID"));
    command.arg("--kubeconfig").arg(&t.plane.kubeconfig);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut shown = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(shown.any(|line| line.unwrap().contains("4 targets")));

    t.sources[2].label("{team: null}");
    rule.wait_hold(5, 0);
    t.sources[1].label(Groups::LABELS);
    assert_eq!(rule.wait_hold(4, 0), id);
    child.stdin.take().unwrap().write_all(b"y\n").unwrap();

    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_mentions(String::from_utf8_lossy(&output.stderr), &["nothing was approved"]);
    assert_eq!(approval(&rule), Value::Null);
}

#[test]
fn with_yes_it_approves_a_tenants_rule_without_asking() {
    let t = Groups::of(&[7]);
    t.account("metasync").grant_in("$ID", "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch, patch]}]");
    let _operator = t.operator();
    let spec = t.spec("{limits: {changes: 2}}");
    let rule = t.apply(
        json!({"apiVersion": "metasync.dev/v1alpha1", "kind": "SyncRule", "metadata": {"name": "own"}, "spec": spec}),
    );
    rule.wait_synced();
    t.sources[0].label("{team: blue}");
    let id = rule.wait_hold(0, 7);

    approve(&t, "sync/own -n $ID --yes", "").success();

    assert_eq!(approval(&rule), id);
    t.wait_count("team=blue", 7);
    // Rules of tenants are not swept up after a test.
    rule.delete();
    rule.wait_gone();
}

#[test]
fn without_a_hold_or_a_rule_it_writes_nothing() {
    let t = Groups::of(&[1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 0}}");

    approve(&t, "csync/$ID --yes", "");
    approve(&t, "csync/$ID-missing --yes", "").assert_error(&t.expand("$ID-missing"));

    assert_eq!(approval(&rule), Value::Null);
}
