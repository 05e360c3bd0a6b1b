//! Clusters that join a rule's fleet, leave it, or change their Secrets.

use serde_json::json;

use crate::support::fleet::{Member, in_fleet};
use crate::support::{
    Account, Object, Operator, Remote, Test, Traffic, assert_mentions, copy_labels, eventually, here,
};

/// `steady` is on the second control plane. Any other member is the first, reached like a remote one.
struct Fleet {
    operator: Operator,
    rule: Object,
    source: Object,
    steady: Member,
    t: Test,
}

impl Fleet {
    fn new() -> Self {
        let t = Test::shared();
        let (source, steady) =
            (t.config_map("{name: source, labels: {team: red}}"), Member::new(Remote::shared(&t), "{}"));
        let rule = t.rule(copy_labels(&here("source"), &[in_fleet("object")]));
        let operator = t.operator();
        rule.wait_counts("{matched: 1, synced: 1}");
        Self { operator, rule, source, steady, t }
    }

    fn join(&self) -> Member {
        Member::new(Remote::on(&self.t.plane, &self.t, "second"), "{}")
    }

    fn wait_members(&self, count: usize) {
        self.rule.wait_clusters(count, 0);
        self.rule.wait_counts(&format!("{{matched: {count}, synced: {count}}}"));
        eventually("the inventory to follow", || {
            self.rule.at("/status/fleetInventory/0/secrets").as_array().map(Vec::len) == Some(count)
        });
        self.rule.wait_synced();
    }

    /// Does something while the operator runs, or while it is down.
    fn act<T>(&mut self, is_down: bool, action: impl FnOnce(&Self) -> T) -> T {
        if is_down {
            self.operator.kill();
        }
        let result = action(self);
        if is_down {
            self.operator.restart();
        }
        result
    }
}

fn join_rotate_deselect_and_leave(is_down: bool) {
    let mut fleet = Fleet::new();
    let steady = fleet.steady.observe();
    let second = fleet.act(is_down, Fleet::join);
    second.object.wait_labels("{team: red}");
    fleet.wait_members(2);

    let (rotated, account) = (second.observe(), &second.remote.account);
    let rotation = second.remote.audit();
    let renewed = Account::new(&second.remote.plane, &second.remote, "$ID", &account.name);
    fleet.act(is_down, |fleet| fleet.t.kubeconfig_secret("second", renewed.config()));
    eventually("a watch with the new token", || rotation.requests().iter().any(|it| it.verb == "watch"));
    if is_down {
        rotated.assert_no_write();
    } else {
        rotated.assert_no_request();
    }

    fleet.act(is_down, |_| second.remote.secret.label("{fleet: null}"));
    second.object.wait_released();
    assert_eq!(second.object.labels(), json!({}));
    fleet.wait_members(1);

    second.remote.secret.label("{fleet: 'yes'}");
    fleet.wait_members(2);
    let left = second.observe();
    fleet.act(is_down, |_| second.remote.secret.delete());
    fleet.wait_members(1);
    if is_down {
        steady.assert_no_write();
    } else {
        steady.assert_no_request();
    }

    fleet.rule.delete_with_keys();
    fleet.rule.wait_gone();
    left.assert_no_write();
    assert_eq!([fleet.steady.object.labels(), second.object.labels()], [json!({}), json!({"team": "red"})]);
}

#[test]
fn what_happens_to_one_cluster_causes_no_request_to_another() {
    join_rotate_deselect_and_leave(false);
}

#[test]
fn the_same_while_the_operator_is_down_causes_no_write_but_where_it_must() {
    join_rotate_deselect_and_leave(true);
}

#[test]
fn a_bad_secret_is_named_and_holds_up_no_other_and_no_secret_means_no_targets() {
    let fleet = Fleet::new();
    let bad = fleet.t.kubeconfig_secret("bad", "not: [a kubeconfig");
    bad.label("{fleet: 'yes'}");
    fleet.rule.wait_reason("InvalidKubeConfig");
    fleet.rule.wait_clusters(2, 1);
    assert_mentions(fleet.rule.ready_message(), &["/bad"]);
    fleet.source.label("{team: null, env: prod}");
    fleet.steady.object.wait_labels("{env: prod}");

    bad.delete();
    fleet.steady.remote.secret.delete();
    fleet.rule.wait_reason("NoTargets");
    fleet.rule.wait_clusters(0, 0);
    assert_eq!(fleet.steady.object.labels(), json!({"env": "prod"}));
}

#[test]
fn deselecting_a_cluster_is_held_by_the_limits() {
    let fleet = Fleet::new();
    fleet.rule.merge("{spec: {limits: {removals: 0}}}");
    fleet.rule.wait_synced();
    let steady = fleet.steady.observe();
    fleet.steady.remote.secret.label("{fleet: null}");
    let hold = fleet.rule.wait_hold(1, 0);
    steady.assert_no_write();
    fleet.rule.approve(&hold);
    fleet.steady.object.wait_labels("{}");
    fleet.rule.wait_reason("NoTargets");
}

#[test]
fn two_secrets_for_one_cluster_do_not_fight_even_over_different_values() {
    let t = Test::shared();
    let first = Member::new(Remote::shared(&t), "{}");
    let twin = Remote::on(&first.remote.plane, &t, "twin");
    twin.secret.label("{fleet: 'yes'}");
    for name in ["remote", "twin"] {
        t.config_map(json!({"name": name, "labels": {"through": name}}));
    }
    let mut spec =
        copy_labels(&json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "$ID"}), &[in_fleet("object")]);
    spec["match"] =
        json!({"by": "Fields", "fields": [{"source": "metadata.name", "target": "$cluster.metadata.name"}]});
    let rule = t.rule(spec);
    let mut operator = t.operator();
    first.object.wait_labels("{through: remote}");
    rule.wait_counts("{matched: 1, synced: 1}");

    let revisions = first.object.watch();
    operator.restart();
    rule.pass_again("Synced");
    revisions.assert_none();
    first.remote.secret.label("{fleet: null}");
    first.object.wait_labels("{through: twin}");
    rule.wait_clusters(1, 0);
    rule.pass_again("Synced");
    revisions.assert_label_stayed("through");
}

#[test]
fn a_secret_that_leads_to_another_cluster_is_a_leave_and_a_join() {
    let fleet = Fleet::new();
    let other = Remote::on(&fleet.t.plane, &fleet.t, "other");
    let (object, left) = (other.config_map("{name: object}"), fleet.steady.observe());
    fleet.t.kubeconfig_secret("remote", other.account.config());
    object.wait_labels("{team: red}");
    fleet.source.label("{team: null}");
    object.wait_released();
    fleet.wait_members(1);
    left.assert_no_write();
}

#[test]
fn one_watch_serves_the_namespace_and_only_selected_secrets_are_read() {
    let t = Test::shared();
    t.config_map("{name: source, labels: {team: red}}");
    let _members = [Member::new(Remote::shared(&t), "{}"), Member::new(Remote::on(&t.plane, &t, "second"), "{}")];
    t.kubeconfig_secret("unrelated", "a password");
    let (rule, proxy) = (t.rule(copy_labels(&here("source"), &[in_fleet("object")])), t.proxy());
    let _operator = t.operator_behind(&proxy, &[]);
    rule.wait_counts("{matched: 2, synced: 2}");

    let mut requests = proxy.requests(Traffic::All);
    requests.retain(|request| request.resource == "secrets");
    let mut whole: Vec<_> = requests.iter().filter(|it| !it.is_metadata_only).map(|it| it.name.as_str()).collect();
    whole.sort_unstable();
    assert_eq!(whole, ["remote", "second"]);
    assert_eq!(proxy.count(Traffic::Lists("secrets")), 1);
}
