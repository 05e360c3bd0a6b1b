//! Sources and targets in other clusters.

use serde_json::{Value, json};

use crate::support::{Remote, Test, copy_labels, here, through};

#[test]
fn a_machine_feeds_its_node_in_a_workload_cluster() {
    let t = Test::shared();
    let workload = Remote::shared(&t);
    workload.account.grant(r#"[{apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}]"#);
    t.crd("$ID.example.com", "Machine", "Namespaced", "{}");
    let machine = t.create(
        "{apiVersion: $ID.example.com/v1, kind: Machine, status: {nodeRef: {name: $ID-a}},
          metadata: {name: machine, labels: {node.cluster.x-k8s.io/pool: gpu}, annotations: {rack: r1}}}",
    );
    let [node, other] = ["a", "b"].map(|name| {
        workload
            .create(format!("{{apiVersion: v1, kind: Node, metadata: {{name: $ID-{name}, labels: {{test: $ID}}}}}}"))
    });
    let rule = t.rule(
        "
        source: {apiVersion: $ID.example.com/v1, kind: Machine, namespace: $ID}
        targets:
        - {apiVersion: v1, kind: Node, selector: {matchLabels: {test: $ID}}, kubeConfig: {secretRef: {name: remote}}}
        match: {by: Fields, fields: [{source: status.nodeRef.name, target: metadata.name}]}
        labels: {include: [node.cluster.x-k8s.io/*]}
        annotations: {include: ['*']}
        missingSourcePolicy: Ignore
        removalDelay: 0s",
    );
    let mut operator = t.operator();

    let status = rule.wait_synced();
    assert_eq!(
        status["targets"],
        json!({"matched": 2, "synced": 1, "pending": 0, "failed": 0, "withoutSource": 1, "incomplete": 0})
    );
    assert_eq!(node.labels(), t.parse("{test: $ID, node.cluster.x-k8s.io/pool: gpu}"));
    assert_eq!(node.annotations(), json!({"rack": "r1"}));
    assert_eq!(node.record("$ID").unwrap()["v"], 1);
    assert!(node.managers().contains(&t.expand("metasync/$ID")));

    let audit = workload.audit();
    operator.restart();
    rule.pass_again("Synced");
    audit.assert_no_writes();

    node.label("{node.cluster.x-k8s.io/pool: edited}");
    node.wait_labels("{test: $ID, node.cluster.x-k8s.io/pool: gpu}");

    machine.merge("{status: {nodeRef: {name: $ID-b}}}");
    other.wait_annotations("{rack: r1}");
    node.wait_labels("{test: $ID}");
    node.wait_released();

    other.label("{test: null}");
    other.wait_labels("{}");
    other.wait_released();
}

#[test]
fn a_remote_source_feeds_a_local_target() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let source = remote.config_map("{name: source, labels: {team: red, tier: web}}");
    t.config_map("{name: source, labels: {team: namesake}}");
    let target = t.config_map("{name: target}");
    let rule = t.rule(copy_labels(&through("remote", "source"), &[here("target")]));
    let (audit, _operator) = (remote.audit(), t.operator());

    target.wait_labels("{team: red, tier: web}");
    source.label("{team: blue, tier: null}");
    target.wait_labels("{team: blue}");
    source.delete();
    rule.wait_reason("SourceMissing");
    assert_eq!(target.labels(), json!({"team": "blue"}));
    rule.merge("{spec: {missingSourcePolicy: Ignore}}");
    target.wait_labels("{}");
    target.wait_released();
    audit.assert_no_writes();
}

#[test]
fn one_rule_writes_to_two_clusters_and_status_names_the_remote_one() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    t.config_map("{name: source, labels: {team: red, tier: web}}");
    let targets = [&*t, &*remote].map(|cluster| cluster.config_map("{name: target, labels: {team: theirs}}"));
    let rule = t.rule(copy_labels(&here("source"), &[here("target"), through("remote", "target")]));
    let _operator = t.operator();

    let status = rule.wait_reason("Conflict");
    assert_eq!(status["targets"]["matched"], 2);
    let problems = status["problems"].as_array().unwrap();
    let mut clusters: Vec<_> = problems.iter().map(|problem| problem["object"]["cluster"].as_str()).collect();
    clusters.sort_unstable();
    assert_eq!(clusters, [None, Some(&*t.expand("$ID/remote"))]);
    for target in &targets {
        assert_eq!(target.labels(), json!({"team": "theirs", "tier": "web"}));
    }

    rule.delete_with_keys();
    rule.wait_gone();
    for target in &targets {
        assert_eq!(target.labels(), json!({"team": "theirs"}));
        target.wait_released();
    }
}

#[test]
fn a_namespace_selector_and_a_namespace_source_are_read_in_their_own_cluster() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    remote.account.grant(r#"[{apiGroups: [""], resources: [namespaces, configmaps], verbs: [get, list, watch]}]"#);
    t.object("v1", "Namespace", "$ID").label("{team: local}");
    let namespace = remote.object("v1", "Namespace", "$ID");
    namespace.label("{team: remote, selected: $ID}");
    let target = remote.config_map("{name: target}");
    t.rule(
        "
        source: {apiVersion: v1, kind: Namespace}
        targets:
        - apiVersion: v1
          kind: ConfigMap
          namespaceSelector: {matchLabels: {selected: $ID}}
          kubeConfig: {secretRef: {name: remote}}
        match: {by: Namespace}
        labels: {include: [team]}
        removalDelay: 0s",
    );
    let _operator = t.operator();

    target.wait_labels("{team: local}");
    namespace.label("{selected: null}");
    target.wait_labels("{}");
}

#[test]
fn owners_are_followed_and_fields_are_written_in_a_remote_cluster() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let list = "{type: object, properties: {taints: {type: array, items: {type: string}}}}";
    remote.crd("$ID.example.com", "Pool", "Namespaced", list);
    let rights = "[{apiGroups: [$ID.example.com], resources: [pools], verbs: [get, list, watch, patch]},
                   {apiGroups: [''], resources: [serviceaccounts], verbs: [list, watch]}]";
    remote.account.grant_in("$ID", rights);
    let source = remote.config_map("{name: source, labels: {gpu: a}}");
    let between = remote.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: between}}");
    let pool =
        remote.create("{apiVersion: $ID.example.com/v1, kind: Pool, metadata: {name: pool}, spec: {taints: [x]}}");
    for (owned, owner) in [(&between, &source), (&pool, &between)] {
        let owner =
            json!({"apiVersion": "v1", "kind": owner.kind, "name": owner.name, "uid": owner.at("/metadata/uid")});
        owned.merge(json!({"metadata": {"ownerReferences": [owner]}}));
    }
    t.rule(
        "
        source: {apiVersion: v1, kind: ConfigMap, kubeConfig: {secretRef: {name: remote}}}
        targets: [{apiVersion: $ID.example.com/v1, kind: Pool, namespace: $ID, kubeConfig: {secretRef: {name: remote}}}]
        match: {by: Owner, via: [{apiVersion: v1, kind: ServiceAccount}]}
        fields: [{to: spec.taints, format: StringList, include: ['*']}]
        removalDelay: 0s",
    );
    let _operator = t.operator();

    pool.wait_at("/spec/taints", "[x, gpu=a]");
    source.label("{gpu: null}");
    pool.wait_at("/spec/taints", "[x]");
}

#[test]
fn twins_in_two_clusters_feed_each_other_and_come_to_rest() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let near = t.config_map("{name: twin, labels: {near: a}}");
    let far = remote.config_map("{name: twin, labels: {far: a}}");
    let by_name = |source: Value, target| {
        let mut spec = copy_labels(&source, &[target]);
        spec["source"].as_object_mut().unwrap().remove("name");
        spec["match"] = json!({"by": "Name"});
        spec
    };
    let out = t.rule_named("$ID-out", by_name(here("twin"), through("remote", "twin")));
    let back = t.rule_named("$ID-back", by_name(through("remote", "twin"), here("twin")));
    let mut operator = t.operator();
    let wait_both = |labels| [&near, &far].map(|twin| twin.wait_labels(labels));
    wait_both("{near: a, far: a}");

    near.label("{near: b}");
    far.label("{far: b}");
    wait_both("{near: b, far: b}");

    near.label("{near: null}");
    wait_both("{far: b}");

    operator.kill();
    far.label("{far: null, last: c}");
    operator.restart();
    wait_both("{last: c}");

    let settle = || [&out, &back].map(|rule| rule.pass_again("Synced"));
    settle();
    let revisions = [near.watch(), far.watch()];
    settle();
    for twin in revisions {
        twin.assert_none();
    }
}

#[test]
fn rules_are_ranked_on_a_remote_target_although_they_do_not_exist_there() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let target = remote.config_map("{name: target}");
    let rule = |team: &str, priority| {
        let (targets, labels) = ([through("remote", "target")], json!({"set": {"team": team}}));
        let spec = json!({"targets": targets, "labels": labels, "priority": priority, "removalDelay": "0s"});
        t.rule_named(&format!("$ID-{team}"), spec)
    };
    let _operator = t.operator();
    let low = rule("low", 0);
    low.wait_synced();
    let revisions = target.watch();

    let high = rule("high", 1);
    target.wait_labels("{team: high}");
    low.wait_reason("Conflict");
    high.delete_with_keys();
    target.wait_labels("{team: low}");
    revisions.assert_label_stayed("team");
}

#[test]
fn two_installations_take_each_others_keys_as_someone_elses() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let target = t.config_map("{name: target}");
    let first = t.rule(json!({"targets": [here("target")], "labels": {"set": {"team": "first"}}}));
    let _first = t.operator();
    first.wait_synced();

    // The second installation runs in the other cluster, and reaches into this one.
    let there = Test::on(remote.plane.clone(), &t.expand("$ID-second"));
    there.kubeconfig_secret("remote", Remote::on(&t.plane, &t, "second").account.config());
    let labels = json!({"set": {"team": "second", "tier": "web"}});
    let spec = json!({"targets": [through("remote", "target")], "labels": labels, "priority": 9, "removalDelay": "0s"});
    let second = there.rule(t.expand(spec));
    let _second = there.operator();

    assert_eq!(second.wait_problem("Conflict")["key"], "team");
    first.pass_again("Synced");
    assert_eq!(target.labels(), json!({"team": "first", "tier": "web"}));
    assert!(target.record("$ID-second").is_some());

    second.delete_with_keys();
    second.wait_gone();
    assert_eq!(target.labels(), json!({"team": "first"}));
    assert!(target.record("$ID").is_some());
}

#[test]
fn a_missing_right_or_kind_in_a_remote_cluster_stops_only_that_target() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    t.config_map("{name: source, labels: {team: red}}");
    let target = t.config_map("{name: target}");
    let mut widgets = through("remote", "widget");
    widgets["apiVersion"] = json!("$ID.example.com/v1");
    widgets["kind"] = json!("Widget");
    let rule = t.rule(copy_labels(&here("source"), &[widgets, here("target")]));
    let _operator = t.operator();
    rule.wait_reason("KindNotFound");
    target.wait_labels("{team: red}");

    remote.crd("$ID.example.com", "Widget", "Namespaced", "{}");
    let widget = remote.create("{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: widget}}");
    rule.wait_reason("Forbidden");
    let message = rule.ready_message();
    assert!(message.contains("widgets") && message.contains(&t.expand("$ID/remote")), "{message}");

    remote
        .account
        .grant_in("$ID", "[{apiGroups: [$ID.example.com], resources: [widgets], verbs: [get, list, watch, patch]}]");
    widget.wait_labels("{team: red}");
    rule.wait_synced();
}
