//! Which source a target takes, and how that follows changes.

use serde_json::json;

use crate::support::{Test, column, yaml};

const CONFIG_MAPS: &str = "[{apiVersion: v1, kind: ConfigMap, namespace: $ID}]";
const OWN_NAMESPACES: &str = "{matchLabels: {test: $ID}}";

#[test]
fn a_named_source_feeds_every_target_but_itself() {
    let t = Test::shared();
    let (source, early) = t.pair("{team: red}", "{}");
    let revisions = source.watch();
    let _operator = t.operator();
    let rule = t.copy_rule(format!(
        "{{targets: {CONFIG_MAPS}, labels: {{include: ['*'], rename: [{{from: '*', to: 'from-*'}}]}}}}"
    ));
    rule.wait_synced();

    let late = t.config_map("{name: late}");

    late.wait_labels("{from-team: red}");
    assert_eq!(early.labels(), yaml("{from-team: red}"));
    revisions.assert_none();
}

#[test]
fn a_config_map_feeds_cluster_scoped_targets() {
    let t = Test::shared();
    t.config_map("{name: source, labels: {team: red}}");
    let target = t.namespace("{name: $ID-a, labels: {test: $ID}}");
    let _operator = t.operator();

    t.copy_rule(format!("{{targets: [{{apiVersion: v1, kind: Namespace, selector: {OWN_NAMESPACES}}}]}}"))
        .wait_synced();

    assert_eq!(target.labels(), t.parse("{kubernetes.io/metadata.name: $ID-a, test: $ID, team: red}"));
}

#[test]
fn a_source_without_a_namespace_is_looked_for_beside_each_target() {
    for pairing in [
        "source: {apiVersion: v1, kind: Secret, name: web}",
        "source: {apiVersion: v1, kind: Secret}, match: {by: Name}",
    ] {
        let t = Test::shared();
        let [a, b, without] = ["a", "b", "c"].map(|name| {
            t.namespace(format!("{{name: $ID-{name}, labels: {{test: $ID}}}}"));
            t.config_map(format!("{{name: web, namespace: $ID-{name}}}"))
        });
        t.bare("v1", "Secret", "{name: web, namespace: $ID-a, labels: {team: red}}");
        t.bare("v1", "Secret", "{name: web, namespace: $ID-b, labels: {team: blue}}");
        t.bare("v1", "Secret", "{name: other, namespace: $ID-c, labels: {team: green}}");
        let _operator = t.operator();

        let rule = t.copy_rule(format!(
            "{{{pairing}, targets: [{{apiVersion: v1, kind: ConfigMap, name: web, namespaceSelector: {OWN_NAMESPACES}}}]}}"
        ));

        rule.wait_synced();
        assert_eq!(json!([a.labels(), b.labels(), without.labels()]), yaml("[{team: red}, {team: blue}, {}]"));
        rule.wait_counts("{matched: 3, synced: 2, withoutSource: 1}");
    }
}

#[test]
fn several_candidates_leave_the_target_as_it_is_until_one_is_left() {
    let t = Test::shared();
    let source = |namespace, team| {
        t.namespace(format!("{{name: {namespace}}}"));
        t.bare("v1", "Secret", format!("{{name: $ID-web, namespace: {namespace}, labels: {{team: {team}}}}}"))
    };
    let (first, target) = (source("$ID-a", "red"), t.config_map("{name: $ID-web}"));
    let _operator = t.operator();
    let rule = t.copy_rule(format!(
        "{{source: {{apiVersion: v1, kind: Secret, namespaceSelector: {{}}}}, match: {{by: Name}}, targets: {CONFIG_MAPS}}}"
    ));
    rule.wait_synced();
    let revisions = target.watch();

    source("$ID-b", "blue");
    assert_eq!(column(&rule.wait_reason("AmbiguousSource")["problems"], "/object/name"), [&target.name]);
    revisions.assert_none();

    first.delete();
    target.wait_labels("{team: blue}");
    rule.wait_synced();
}

#[test]
fn a_namespace_feeds_the_targets_of_every_kind_in_it() {
    let t = Test::shared();
    let red = t.namespace("{name: $ID-red, labels: {test: $ID, team: red}}");
    t.namespace("{name: $ID-blue, labels: {test: $ID, team: blue}}");
    let in_red =
        [t.config_map("{name: $ID, namespace: $ID-red}"), t.app("Deployment", "{name: $ID, namespace: $ID-red}")];
    let in_blue = t.config_map("{name: $ID, namespace: $ID-blue}");
    let _operator = t.operator();
    let rule = t.copy_rule(format!(
        "{{source: {{apiVersion: v1, kind: Namespace}}, match: {{by: Namespace}}, labels: {{include: [team]}}, targets: [
          {{apiVersion: v1, kind: ConfigMap, name: $ID, namespaceSelector: {OWN_NAMESPACES}}},
          {{apiVersion: apps/v1, kind: Deployment, name: $ID, namespaceSelector: {OWN_NAMESPACES}}}]}}"
    ));
    rule.wait_synced();
    assert!(in_red.iter().all(|target| target.labels() == yaml("{team: red}")));

    for (edit, labels) in [("{team: pink}", "{team: pink}"), ("{test: null}", "{}"), ("{test: $ID}", "{team: pink}")] {
        red.label(edit);
        for target in &in_red {
            target.wait_labels(labels);
        }
    }
    assert_eq!(in_blue.labels(), yaml("{team: blue}"));
}

#[test]
fn selectors_on_source_and_targets_follow_changes() {
    let t = Test::shared();
    let source = t.bare("v1", "Secret", "{name: web, labels: {team: red}}");
    let target = t.config_map("{name: web, labels: {tier: gold, frozen: ''}}");
    let _operator = t.operator();
    let rule = t.copy_rule(
        "{source: {apiVersion: v1, kind: Secret, namespace: $ID,
                   selector: {matchExpressions: [{key: export, operator: Exists}]}},
          targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchExpressions: [
            {key: tier, operator: In, values: [gold, silver]}, {key: env, operator: NotIn, values: [dev]},
            {key: frozen, operator: DoesNotExist}]}}],
          match: {by: Name}, labels: {include: [team]}}",
    );
    rule.wait_reason("NoTargets");

    target.label("{frozen: null}");
    rule.wait_reason("NoSources");
    source.label("{export: ''}");
    target.wait_labels("{tier: gold, team: red}");
    target.label("{env: dev}");
    target.wait_labels("{tier: gold, env: dev}");
    target.label("{env: prod}");
    target.wait_labels("{tier: gold, env: prod, team: red}");
    source.label("{export: null}");
    rule.wait_reason("SourceMissing");
}

#[test]
fn a_target_that_two_entries_select_counts_once() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{test: $ID}");
    let _operator = t.operator();
    let everywhere = t.parse(format!("{{apiVersion: v1, kind: ConfigMap, selector: {OWN_NAMESPACES}}}"));
    let rule = t.copy_rule(json!({"targets": [target.reference(), everywhere]}));
    rule.wait_synced();
    rule.wait_counts("{matched: 1, synced: 1}");
    let revisions = target.watch();

    for only in [everywhere, target.reference()] {
        rule.merge(json!({"spec": {"targets": [only]}}));
        rule.wait_synced();
    }

    revisions.assert_none();
}

#[test]
fn a_pod_gets_the_labels_of_its_node_once_it_is_scheduled() {
    let t = Test::shared();
    let node = t.bare("v1", "Node", "{name: $ID-node, labels: {topology.kubernetes.io/zone: a}}");
    let pod = t.pod("{name: web}");
    let _operator = t.operator();
    let rule = t.copy_rule(
        "{source: {apiVersion: v1, kind: Node}, targets: [{apiVersion: v1, kind: Pod, namespace: $ID}],
          match: {by: Fields, fields: [{source: metadata.name, target: spec.nodeName}]},
          labels: {include: [topology.kubernetes.io/zone], rename: [{from: '*', to: zone}]}}",
    );
    rule.wait_reason("NoSources");

    let binding = t.parse("{metadata: {name: web}, target: {kind: Node, name: $ID-node}}");
    t.post(&format!("{}/binding", pod.url()), &binding).unwrap();

    pod.wait_labels("{zone: a}");
    node.label("{topology.kubernetes.io/zone: b}");
    pod.wait_labels("{zone: b}");
    rule.wait_synced();
}

#[test]
fn every_pair_of_fields_must_be_equal_and_an_empty_value_matches_nothing() {
    let t = Test::shared();
    t.crd("$ID.example.com", "Widget", "Cluster", "{}");
    let widget = |name, spec| {
        t.create(format!("{{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {{name: {name}}}, spec: {spec}}}"))
    };
    let source = |name, data| t.config_map(format!("{{name: {name}, labels: {{from: {name}}}}}")).merge(data);
    source("a", "{data: {id: one, port: '80'}}");
    source("b", "{data: {id: two, port: '80'}}");
    source("empty", "{data: {id: '', port: '80'}}");
    source("absent", "{data: {port: '80'}}");
    let target = widget("both", "{id: one, ports: [80]}");
    let unpaired = [
        widget("half", "{id: one, ports: [81]}"),
        widget("empty", "{id: '', ports: [80]}"),
        widget("absent", "{ports: [80]}"),
    ];
    let _operator = t.operator();
    let rule = t.copy_rule(
        "{source: {apiVersion: v1, kind: ConfigMap, namespace: $ID},
          targets: [{apiVersion: $ID.example.com/v1, kind: Widget}], match: {by: Fields, fields: [
            {source: data.id, target: spec.id}, {source: data.port, target: 'spec.ports[0]'}]}}",
    );

    rule.wait_synced();
    assert_eq!(target.labels(), yaml("{from: a}"));
    assert!(unpaired.iter().all(|widget| widget.labels() == json!({})));

    target.merge("{spec: {id: two}}");
    target.wait_labels("{from: b}");
    t.object("v1", "ConfigMap", "b").merge("{data: {port: '443'}}");
    assert_eq!(rule.wait_problem("SourceMissing")["object"]["name"], "both");
}

#[test]
fn a_stateful_set_feeds_what_its_label_selector_selects() {
    let t = Test::shared();
    t.app("StatefulSet", "{name: db, labels: {team: red}}");
    t.app("StatefulSet", "{name: cache, labels: {team: blue}}");
    let target = t.config_map("{name: data-db-0, labels: {app: db}}");
    let _operator = t.operator();
    t.copy_rule(format!(
        "{{source: {{apiVersion: apps/v1, kind: StatefulSet}}, match: {{by: Selector}}, targets: {CONFIG_MAPS},
          missingSourcePolicy: Ignore}}"
    ));

    target.wait_labels("{app: db, team: red}");
    target.label("{app: cache}");
    target.wait_labels("{app: cache, team: blue}");
    target.label("{app: null}");
    target.wait_labels("{}");
}

#[test]
fn a_plain_map_selects_too_and_an_empty_one_selects_nothing() {
    let t = Test::shared();
    let service = |name, selector| {
        t.create(format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: {name}, labels: {{service: {name}}}}},
              spec: {{clusterIP: None, selector: {selector}}}}}"
        ))
    };
    let (web, _) = (service("web", "{app: a}"), service("external", "{}"));
    let [a, b] = ["a", "b"].map(|name| t.pod(format!("{{name: {name}, labels: {{app: {name}}}}}")));
    let _operator = t.operator();
    let rule = t.copy_rule(
        "{source: {apiVersion: v1, kind: Service}, match: {by: Selector}, missingSourcePolicy: Ignore,
          targets: [{apiVersion: v1, kind: Pod, namespace: $ID}]}",
    );
    rule.wait_synced();
    assert_eq!((a.labels(), b.labels()), (yaml("{app: a, service: web}"), yaml("{app: b}")));

    web.merge("{spec: {selector: {app: b}}}");
    a.wait_labels("{app: a}");
    b.wait_labels("{app: b, service: web}");

    service("second", "{app: b}");
    rule.wait_reason("AmbiguousSource");
    assert_eq!(b.labels(), yaml("{app: b, service: web}"));
}

#[test]
fn a_pod_takes_its_deployment_through_the_replica_set_whenever_that_is_linked() {
    let t = Test::shared();
    let [red, blue] = ["red", "blue"].map(|team| t.app("Deployment", json!({"name": team, "labels": {"team": team}})));
    let replica_set = t.app("ReplicaSet", "{name: web, labels: {team: between}}");
    let pod = t.pod(json!({"name": "web", "ownerReferences": replica_set.as_controller()}));
    let _operator = t.operator();
    let rule = t.copy_rule(
        "{source: {apiVersion: apps/v1, kind: Deployment}, targets: [{apiVersion: v1, kind: Pod, namespace: $ID}],
          match: {by: Owner, via: [{apiVersion: apps/v1, kind: ReplicaSet}]}}",
    );
    rule.wait_reason("NoSources");

    for owner in [&red, &blue] {
        replica_set.merge(json!({"metadata": {"ownerReferences": owner.as_controller()}}));
        pod.wait_labels(json!({"team": owner.name}));
    }
    blue.label("{team: navy}");
    pod.wait_labels("{team: navy}");

    replica_set.delete();
    rule.wait_reason("SourceMissing");
    assert_eq!(pod.labels(), yaml("{team: navy}"));
}

#[test]
fn an_owner_that_the_rule_sees_after_its_child_is_found_and_a_namesake_is_not() {
    let t = Test::shared();
    let owner = t.app("Deployment", "{name: web, labels: {team: red}}");
    let child = t.config_map(json!({"name": "child", "ownerReferences": owner.as_controller()}));
    let _operator = t.operator();
    let rule = t.copy_rule(format!(
        "{{source: {{apiVersion: apps/v1, kind: Deployment, selector: {{matchLabels: {{export: 'yes'}}}}}},
          match: {{by: Owner}}, labels: {{include: [team]}}, targets: {CONFIG_MAPS}}}"
    ));
    rule.wait_reason("NoSources");

    owner.label("{export: 'yes'}");
    child.wait_labels("{team: red}");

    owner.restore();
    owner.label("{team: blue}");
    rule.wait_reason("SourceMissing");
    rule.pass_again("SourceMissing");
    assert_eq!(child.labels(), yaml("{team: red}"));
}

#[test]
fn the_nearest_owner_counts_even_when_owners_form_a_circle() {
    let t = Test::shared();
    let far = t.config_map("{name: far, labels: {from: far}}");
    let between = t.bare("v1", "Secret", json!({"name": "between", "ownerReferences": far.as_controller()}));
    let near = t.config_map("{name: near, labels: {from: near}}");
    let mut owners = json!([between.as_controller()[0], near.as_controller()[0]]);
    owners[1]["controller"] = json!(false);
    let pod = t.pod(json!({"name": "web", "ownerReferences": owners}));
    let circle = t.bare("v1", "Secret", "{name: circle}");
    circle.merge(json!({"metadata": {"ownerReferences": circle.as_controller()}}));
    t.pod(json!({"name": "lost", "ownerReferences": circle.as_controller()}));
    let _operator = t.operator();

    let rule = t.copy_rule(
        "{source: {apiVersion: v1, kind: ConfigMap}, targets: [{apiVersion: v1, kind: Pod, namespace: $ID}],
          match: {by: Owner, via: [{apiVersion: v1, kind: Secret}]}}",
    );

    rule.wait_counts("{matched: 2, synced: 1, withoutSource: 1}");
    assert_eq!(pod.labels(), yaml("{from: near}"));
}

#[test]
fn a_cluster_scoped_owner_feeds_a_namespaced_child() {
    let t = Test::shared();
    let owner = t.bare("v1", "Node", "{name: $ID-node, labels: {team: red}}");
    let child = t.config_map(json!({"name": "child", "ownerReferences": owner.as_controller()}));
    let _operator = t.operator();

    t.copy_rule(format!("{{source: {{apiVersion: v1, kind: Node}}, match: {{by: Owner}}, targets: {CONFIG_MAPS}}}"));

    child.wait_labels("{team: red}");
}

#[test]
fn an_object_feeds_itself_when_asked() {
    let t = Test::shared();
    let target = t.config_map("{name: target, annotations: {team: red}}");
    let mut operator = t.operator();
    let rule = t.copy_rule(
        "{source: null, match: {by: Self}, annotations: null,
          labels: {from: metadata.annotations, include: ['*'], setFrom: {name: metadata.name}}}",
    );
    target.wait_labels("{team: red, name: target}");

    target.annotate("{team: null, tier: gold}");

    target.wait_labels("{tier: gold, name: target}");
    t.assert_rests(&mut operator, &rule, "Synced", &target);
}

#[test]
fn a_target_without_a_source_gets_only_the_literals() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let rule = t.copy_rule("{labels: {include: ['*'], set: {managed: 'yes'}, setFrom: {source: metadata.name}}}");

    rule.wait_reason("NoSources");
    assert_eq!(target.labels(), yaml("{managed: 'yes'}"));
    rule.wait_counts("{matched: 1, withoutSource: 1}");

    t.config_map("{name: source, labels: {team: red}}");
    target.wait_labels("{managed: 'yes', source: source, team: red}");
    rule.wait_synced();
}
