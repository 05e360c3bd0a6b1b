//! A Namespace that cannot be read is neither selected nor unselected.

use serde_json::{Map, Value, json};

use crate::support::{Proxy, Test, WatchMishap, eventually};

/// Enough targets and keys for a pass to take a while, though it writes nothing.
const TARGETS: usize = 300;
const KEYS: usize = 10;
/// The refusal has to fall between two particular steps of the pass, which takes luck.
const ATTEMPTS: usize = 4;
const READ_NAMESPACES: &str = "[{apiGroups: [''], resources: [namespaces], verbs: [watch, list, get]}]";

#[test]
fn losing_the_right_to_read_namespaces_in_the_middle_of_a_pass_removes_nothing() {
    let t = Test::shared();
    let account = t.account("limited");
    account.grant(
        "- {apiGroups: [metasync.dev, events.k8s.io], resources: ['*'], verbs: [get, list, watch, create, patch]}
- {apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, patch]}",
    );
    let mut right = account.grant(READ_NAMESPACES);
    let namespace = t.object("v1", "Namespace", "$ID");
    for index in 0..TARGETS {
        t.config_map(format!("{{name: target-{index}}}"));
    }
    let labels: Map<String, Value> = (0..KEYS).map(|index| (format!("key-{index}"), json!("x"))).collect();
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "$ID"}});
    let rule = t.rule(json!({
        "targets": [{"apiVersion": "v1", "kind": "ConfigMap", "namespaceSelector": selector}],
        "labels": {"set": labels},
        "removalDelay": "0s",
    }));
    let proxy = Proxy::start(&account.kubeconfig);
    let _operator = t.operator_behind(&proxy, &[]);
    rule.wait_synced();
    let audit = t.audit_of(&account.user);

    for attempt in 0..ATTEMPTS {
        right.delete();
        eventually("the right to go", || !account.can("watch", "", "namespaces", ""));
        // The open watch goes on, and each new label of the Namespace has every target planned again.
        for round in 0..3 {
            namespace.label(format!("{{round: r{attempt}-{round}}}"));
        }
        proxy.disturb_watches("namespaces", WatchMishap::End);
        rule.wait_reason("Forbidden");

        right = account.grant(READ_NAMESPACES);
        assert_eq!(rule.wait_synced()["targets"]["synced"], TARGETS);
        let writes = audit.writes_to("configmaps");
        assert!(writes.is_empty(), "{} writes, such as {:#?}", writes.len(), writes[0]);
    }
}
