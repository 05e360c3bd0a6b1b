//! Leading through an API server that is slow to answer.

use std::time::Duration;

use crate::support::{Arrival, Operator, Test, Traffic, eventually};

const LATENCY: Duration = Duration::from_millis(1600);

fn is_renewal(request: &Arrival) -> bool {
    request.is(Traffic::Writes("leases")) && request.code() == Some(200)
}

#[test]
fn a_renewal_is_one_request() {
    let t = Test::shared();
    let proxy = t.proxy();
    let _operator = t.operator_behind(&proxy, &["--leader-elect"]);
    // Not all of them: after one that timed out, the Lease has to be read.
    eventually("three renewals with no read in between", || {
        proxy.requests(Traffic::Lease).windows(3).any(|requests| requests.iter().all(is_renewal))
    });
}

#[test]
fn a_leader_goes_on_leading_and_syncing_when_every_request_becomes_slow() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let (rule, proxy) = (t.copy_rule("{}"), t.proxy());
    let mut operator = t.operator_behind(&proxy, &["--leader-elect"]);
    rule.wait_synced();

    proxy.set_latency(LATENCY);
    let earlier = proxy.count(Traffic::Lease);
    eventually("renewals for longer than the Lease lasts", || {
        assert!(operator.is_running(), "the leader exited");
        let requests = proxy.requests(Traffic::Lease).split_off(earlier);
        requests.iter().any(|request| is_renewal(request) && request.time - requests[0].time > Duration::from_secs(15))
    });
    source.label("{team: blue}");
    target.wait_labels("{team: blue}");
    assert!(operator.is_running());
}

#[test]
fn a_successor_whose_every_request_is_slow_takes_over_and_syncs() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let rule = t.copy_rule("{}");
    let mut leader = t.operator_with(&["--leader-elect"]);
    rule.wait_synced();
    leader.terminate();
    source.label("{team: blue}");

    let proxy = t.proxy();
    proxy.set_latency(LATENCY);
    let mut successor = Operator::spawn(t.operator_command(&proxy.kubeconfig, &["--leader-elect"]));
    target.wait_labels("{team: blue}");
    assert!(successor.is_running());
}
