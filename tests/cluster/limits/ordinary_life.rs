//! What a rule with no limits does without asking anyone.

use serde_json::json;

use crate::support::{Groups, Object, Test};

#[test]
fn a_source_drops_a_key_and_then_its_last_also_while_no_operator_runs() {
    let t = Groups::of(&[3]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{removalDelay: null}");
    let revisions = rule.watch();

    t.sources[0].label("{team: null}");
    t.wait_count("team", 0);
    operator.kill();
    t.sources[0].label("{tier: null}");
    operator.restart();

    t.named("n0").wait_released();
    t.wait_count("tier", 0);
    revisions.assert_never_held();
}

#[test]
fn a_source_that_comes_back_with_its_keys_costs_no_write_and_may_drop_one_later() {
    let t = Groups::of(&[2]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{}");
    let (revisions, versions) = (rule.watch(), t.versions());
    t.sources[0].delete();
    rule.wait_reason("SourceMissing");
    t.create_source("s0");
    rule.wait_no_hold();
    assert_eq!(t.versions(), versions);

    t.sources[0].label("{team: null}");
    t.wait_count("team", 0);
    operator.kill();
    t.sources[0].label("{tier: null}");
    operator.restart();

    t.wait_count("tier", 0);
    revisions.assert_never_held();
}

#[test]
fn a_target_opts_out_or_moves_to_another_source_after_a_harmless_edit() {
    let t = Groups::of(&[3]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{}");
    let revisions = rule.watch();
    t.synced_rule("{labels: {include: [team, tier, zone]}}");

    t.named("n0").label("{app: other}");
    t.named("n0").wait_labels("{app: other}");
    t.config_map("{name: bare}");
    t.named("n1").merge("{spec: {source: bare}}");
    t.named("n1").wait_labels("{app: bulk}");
    operator.kill();
    t.named("n2").label("{app: other}");
    operator.restart();

    t.named("n2").wait_labels("{app: other}");
    revisions.assert_never_held();
}

#[test]
fn namespaces_and_their_pods_come_and_go() {
    let t = Test::shared();
    let _operator = t.operator();
    let rule = t.rule(
        "source: {apiVersion: v1, kind: Namespace}
targets: [{apiVersion: v1, kind: Pod, namespaceSelector: {matchLabels: {test: $ID}}}]
match: {by: Namespace}
labels: {include: [team]}",
    );
    let revisions = rule.watch();

    for round in 0..3 {
        let namespace = t.namespace(format!("{{name: $ID-{round}, labels: {{test: $ID, team: red}}}}"));
        let pods: Vec<_> = (0..12).map(|it| t.pod(format!("{{name: pod-{it}, namespace: $ID-{round}}}"))).collect();
        for pod in &pods {
            pod.wait_labels("{team: red}");
        }
        namespace.delete();
        pods.iter().for_each(Object::delete);
    }

    rule.wait_reason("NoTargets");
    revisions.assert_never_held();
    assert!(revisions.all().iter().all(|rule| rule["status"]["problems"].is_null()));
}

#[test]
fn a_rule_is_renamed_in_either_order_and_its_successor_follows_the_source() {
    for is_old_deleted_first in [false, true] {
        let t = Groups::of(&[12, 1]);
        let _operator = t.operator();
        let old = t.synced_rule("{removalDelay: null}");
        let of_target = t.named("n0").watch();
        if is_old_deleted_first {
            old.delete();
            old.wait_gone();
        }
        let new = t.rule_named("$ID-new", t.spec("{}"));
        let of_rule = new.watch();
        new.wait_no_hold();
        if !is_old_deleted_first {
            old.delete();
            old.wait_gone();
        }

        t.sources[0].label("{team: blue}");
        t.sources[1].label("{team: null}");

        t.wait_count("team=blue", 12);
        t.wait_count("team", 12);
        of_target.assert_label_stayed("team");
        of_rule.assert_never_held();
    }
}

#[test]
fn the_number_of_sources_falls_to_zero() {
    let t = Test::shared();
    let sources = ["a", "b"].map(|name| t.config_map(json!({"name": name, "labels": {"counted": "yes"}})));
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let rule = t.copy_rule(
        "source: {apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {counted: 'yes'}}}
match: {by: All}
labels: {compute: {sources: size(sources)}}
annotations: null",
    );
    let revisions = rule.watch();

    for (left, source) in sources.iter().enumerate().rev() {
        target.wait_labels(format!("{{sources: '{}'}}", left + 1));
        source.delete();
    }

    target.wait_labels("{sources: '0'}");
    assert!(rule.wait_reason("NoSources")["problems"].is_null());
    revisions.assert_never_held();
}
