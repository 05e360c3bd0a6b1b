//! What the chart's roles let a tenant do itself, and what happens when a right is taken back.

use serde_json::json;

use crate::chart::permissions::{can, install};
use crate::support::{Account, Api, Object, Operator, Test, eventually};

const READ: &str = "[{apiGroups: [''], resources: [configmaps], verbs: [get, list, watch]}]";
const PATCH: &str = "[{apiGroups: [''], resources: [configmaps], verbs: [patch]}]";
const VALUES: &str = "{shards: [{name: $ID}]}";

/// A `SyncRule` that has copied a label, under an operator with the chart's roles.
struct Synced {
    _operator: Operator,
    source: Object,
    target: Object,
    rule: Object,
    right_to_patch: Object,
}

impl Synced {
    fn new(t: &Test, author: &Api) -> Self {
        let operator = t.operator_as(&install(t, VALUES), &[]);
        let account = t.account("metasync");
        account.grant_in("$ID", READ);
        let right_to_patch = account.grant_in("$ID", PATCH);
        let (source, target) = (t.config_map("{name: source, labels: {team: red}}"), t.config_map("{name: target}"));
        let spec = json!({
            "source": source.reference(),
            "targets": [target.reference()],
            "labels": {"include": ["team"]},
            "removalDelay": "0s",
        });
        let metadata = json!({"name": "copy"});
        let rule = author.apply(
            json!({"apiVersion": "metasync.dev/v1alpha1", "kind": "SyncRule", "metadata": metadata, "spec": spec}),
        );
        rule.wait_synced();
        Self { _operator: operator, source, target, rule, right_to_patch }
    }
}

/// An account with the chart's part of a built-in role, in every namespace.
fn person(t: &Test, role: &str) -> Account {
    let account = t.account(role);
    let binding = format!("$ID-{role} --clusterrole=$ID-metasync-{role} --user={}", account.user);
    t.kubectl(&format!("create clusterrolebinding {binding}")).success();
    eventually("the binding to take effect", || can(t, &account, "list syncrules"));
    account
}

#[test]
fn an_editor_writes_sync_rules_but_not_their_status_or_cluster_sync_rules() {
    let t = Test::shared();
    install(&t, VALUES);
    let (editor, viewer) = (person(&t, "edit"), person(&t, "view"));
    let synced = Synced::new(&t, &editor.api());
    assert_eq!(synced.target.labels(), json!({"team": "red"}));

    for request in ["patch syncrules --subresource=status", "create clustersyncrules", "patch clustersyncrules"] {
        assert!(!can(&t, &editor, request), "{request}");
    }
    for request in ["create syncrules", "patch syncrules", "delete syncrules", "patch clustersyncrules"] {
        assert!(!can(&t, &viewer, request), "{request}");
    }
}

#[test]
fn without_the_right_to_patch_nothing_is_written_and_a_deletion_waits_for_orphan() {
    let t = Test::shared();
    let synced = Synced::new(&t, &t);
    let revisions = synced.target.watch();

    synced.right_to_patch.delete();
    let account = t.account("metasync");
    eventually("the right to go", || !account.can("patch", "", "configmaps", "$ID"));
    synced.source.label("{team: blue}");
    synced.rule.wait_reason("Forbidden");

    synced.rule.delete_with_keys();
    synced.rule.wait("a word on Orphan", |rule| rule["status"]["conditions"].to_string().contains("Orphan"));
    synced.rule.merge("{spec: {deletionPolicy: Orphan}}");
    synced.rule.wait_gone();
    revisions.assert_none();
}

#[test]
fn taking_an_account_off_the_charts_list_stops_its_rules_until_it_is_back() {
    let t = Test::shared();
    let synced = Synced::new(&t, &t);
    let revisions = synced.target.watch();

    install(&t, "{shards: [{name: $ID}], tenants: {serviceAccountNames: []}}");
    synced.rule.wait_reason("Forbidden");
    assert!(synced.rule.ready_message().contains("tenants.serviceAccountNames"), "{}", synced.rule.ready_message());
    synced.source.label("{team: blue}");
    synced.rule.pass_again("Forbidden");
    revisions.assert_none();

    install(&t, VALUES);
    synced.target.wait_labels("{team: blue}");
}
