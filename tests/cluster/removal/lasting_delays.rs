//! Only a restart begins a removal delay again.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Account, Object, Remote, Test, Traffic, WatchMishap, copy_labels, eventually, here, through};

const DELAY: Duration = Duration::from_secs(6);

fn delayed(target: Value) -> Value {
    let mut spec = copy_labels(&here("source"), &[target]);
    spec["removalDelay"] = json!(format!("{}s", DELAY.as_secs()));
    spec
}

/// Takes `old` from the source, and disturbs the operator again and again until the target has lost it too. A delay
/// that began again each time would never end.
#[track_caller]
fn assert_delay_outlasts(source: &Object, target: &Object, mut disturb: impl FnMut(u32)) {
    target.wait_labels("{old: x}");
    let (start, mut round) = (Instant::now(), 0);
    source.label("{old: null}");
    eventually("the delay to end", || {
        round += 1;
        disturb(round);
        // The operator is back at work before the next disturbance.
        source.label(format!("{{round: r{round}}}"));
        target.wait_at("/metadata/labels/round", format!("r{round}"));
        target.labels()["old"].is_null()
    });
    assert!(start.elapsed() >= DELAY, "the key went after {:?}", start.elapsed());
}

fn assert_delay_outlasts_watches_that(mishap: WatchMishap) {
    let t = Test::shared();
    let (source, target) = t.pair("{old: x}", "{}");
    t.rule(delayed(here("target")));
    let proxy = t.proxy();
    let _operator = t.operator_behind(&proxy, &[]);
    assert_delay_outlasts(&source, &target, |_| {
        let watches = proxy.count(Traffic::Watch("configmaps"));
        eventually("a watch to disturb", || proxy.disturb_watches("configmaps", mishap));
        eventually("another watch", || proxy.count(Traffic::Watch("configmaps")) > watches);
    });
}

#[test]
fn a_delay_outlasts_watches_that_are_cut() {
    assert_delay_outlasts_watches_that(WatchMishap::Cut);
}

#[test]
fn a_delay_outlasts_watches_that_expire() {
    assert_delay_outlasts_watches_that(WatchMishap::Expire);
}

#[test]
fn a_delay_outlasts_new_rules_that_read_more_of_the_kind() {
    let t = Test::shared();
    let (source, target) = t.pair("{old: x}", "{}");
    t.config_map("{name: other}");
    t.rule(delayed(here("target")));
    let _operator = t.operator();
    assert_delay_outlasts(&source, &target, |round| {
        let labels = json!({"setFrom": {format!("key{round}"): format!("data.key{round}")}});
        let spec = json!({"source": here("source"), "targets": [here("other")], "labels": labels});
        t.rule_named(&format!("$ID-reader-{round}"), spec).wait_synced();
    });
}

#[test]
fn a_delay_outlasts_new_tokens() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let (source, target) = (t.config_map("{name: source, labels: {old: x}}"), remote.config_map("{name: target}"));
    t.rule(delayed(through("remote", "target")));
    let _operator = t.operator();
    assert_delay_outlasts(&source, &target, |_| {
        t.kubeconfig_secret("remote", Account::new(&remote.plane, &remote, "$ID", "remote").config());
    });
}

#[test]
fn new_credentials_resume_the_watch_without_a_list() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let (source, target) = (remote.config_map("{name: source, labels: {team: red}}"), t.config_map("{name: target}"));
    let rule = t.rule(copy_labels(&through("remote", "source"), &[here("target")]));
    let _operator = t.operator();
    rule.wait_synced();

    // Another account, so that the audit log tells the new credentials from the old.
    let successor = Remote::on(&remote.plane, &t, "successor");
    let audit = successor.audit();
    t.kubeconfig_secret("remote", successor.account.config());
    eventually("a watch with the new credentials", || audit.requests().iter().any(|request| request.verb == "watch"));
    source.label("{team: blue}");
    target.wait_labels("{team: blue}");

    let mut lists = audit.requests();
    lists.retain(|request| request.verb == "list" && !request.uri.split(['?', '&']).any(|pair| pair == "limit=1"));
    assert!(lists.is_empty(), "{lists:#?}");
}
