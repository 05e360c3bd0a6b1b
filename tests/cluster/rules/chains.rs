//! One rule's target is another's source.

use serde_json::json;

use crate::support::{Object, Test, eventually, yaml};

fn link(t: &Test, source: &Object, target: &Object, changes: &str) -> Object {
    let mut spec = t.copy_spec(changes);
    (spec["source"], spec["targets"]) = (source.reference(), json!([target.reference()]));
    t.rule_named(&format!("$ID-{}-{}", source.name, target.name), spec)
}

/// Each object has a label of its own name, and feeds the next; the last feeds the first.
fn assert_ring_settles(names: &[&str], changes: &str) {
    let t = Test::shared();
    let objects: Vec<_> =
        names.iter().map(|name| t.config_map(json!({"name": name, "labels": {*name: "one"}}))).collect();
    let mut operator = t.operator();
    let next = objects.iter().cycle().skip(1);
    let rules: Vec<_> = objects.iter().zip(next).map(|(from, to)| link(&t, from, to, changes)).collect();
    let mut labels: serde_json::Value = names.iter().map(|name| (*name, "one")).collect();
    let wait_everywhere = |labels: &serde_json::Value| objects.iter().for_each(|object| object.wait_labels(labels));
    wait_everywhere(&labels);
    let watches: Vec<_> = objects.iter().map(Object::watch).collect();

    objects[0].label("{a: two}");
    labels["a"] = json!("two");
    wait_everywhere(&labels);

    objects[0].label("{a: null}");
    labels.as_object_mut().unwrap().remove("a");
    wait_everywhere(&labels);

    let origin = watches[0].all();
    let mut after_deletion = origin.iter().skip_while(|revision| revision["metadata"]["labels"]["a"].is_string());
    assert!(after_deletion.all(|revision| revision["metadata"]["labels"]["a"].is_null()), "{origin:#?}");
    for watch in &watches {
        watch.assert_label_stayed("b");
    }
    let audit = t.audit();
    operator.restart();
    for rule in &rules {
        rule.pass_again("Synced");
    }
    assert_eq!(audit.writes_to("configmaps").len(), 0);
}

#[test]
fn a_chain_carries_additions_changes_and_removals_and_no_record() {
    let t = Test::shared();
    let [a, b, c] = ["a", "b", "c"].map(|name| t.config_map(json!({"name": name})));
    let _operator = t.operator();
    link(&t, &b, &c, "{}");
    link(&t, &a, &b, "{}");

    for entries in ["{team: red}", "{team: blue}"] {
        a.merge(format!("{{metadata: {{labels: {entries}, annotations: {entries}}}}}"));
        c.wait_labels(entries);
        assert_eq!((c.annotations(), c.record("$ID-a-b")), (yaml(entries), None));
    }
    a.merge("{metadata: {labels: null, annotations: null}}");

    c.wait_labels("{}");
    c.wait_released();
}

#[test]
fn in_a_loop_of_two_a_key_never_returns_to_its_origin() {
    assert_ring_settles(&["a", "b"], "{}");
}

#[test]
fn in_a_forced_loop_with_a_delay_a_key_never_returns_to_its_origin() {
    assert_ring_settles(&["a", "b"], "{conflictPolicy: Force, removalDelay: 1s}");
}

#[test]
fn in_a_loop_of_four_a_key_never_returns_to_its_origin() {
    assert_ring_settles(&["a", "b", "c", "d"], "{conflictPolicy: Force}");
}

#[test]
fn a_loop_that_renames_does_not_breed_keys() {
    let t = Test::shared();
    let (a, b) = t.pair("{team: red}", "{}");
    let mut operator = t.operator();
    let prefix = "{labels: {include: ['*'], rename: [{from: '*', to: 'x-*'}]}}";
    link(&t, &a, &b, prefix).wait_synced();

    let back = link(&t, &b, &a, prefix);

    t.assert_rests(&mut operator, &back, "Synced", &a);
    assert_eq!((a.labels(), b.labels()), (yaml("{team: red}"), yaml("{x-team: red}")));
}

#[test]
fn a_forced_loop_whose_ends_disagree_comes_to_rest_without_losing_the_key() {
    let t = Test::shared();
    let (a, b) = t.pair("{team: red}", "{team: blue}");
    let rules = [link(&t, &a, &b, "{conflictPolicy: Force}"), link(&t, &b, &a, "{conflictPolicy: Force}")];
    let watches = [a.watch(), b.watch()];

    // Both rules start at the same moment, so their first writes may cross.
    let mut operator = t.operator();

    for (rule, target) in rules.iter().zip([&b, &a]) {
        t.assert_rests(&mut operator, rule, "Synced", target);
    }
    assert_eq!(a.labels(), b.labels());
    for watch in watches {
        watch.assert_label_stayed("team");
    }
}

#[test]
fn a_key_deleted_at_its_origin_while_the_operator_is_down_stays_deleted() {
    let t = Test::shared();
    let (a, b) = t.pair("{team: red}", "{}");
    let mut operator = t.operator();
    link(&t, &a, &b, "{}").wait_synced();
    link(&t, &b, &a, "{}").wait_synced();
    operator.kill();
    a.label("{team: null}");
    let revisions = a.watch();

    operator.restart();

    b.wait_labels("{}");
    revisions.assert_none();
}

#[test]
fn a_wipe_of_the_records_does_not_make_a_copy_an_origin() {
    let t = Test::shared();
    let origin = t.config_map("{name: origin, labels: {team: red}}");
    let [a, b] = ["a", "b"].map(|name| t.config_map(json!({"name": name, "labels": {"own": "x"}})));
    let _operator = t.operator();
    let rules = [(&origin, &a), (&a, &b), (&b, &a)].map(|(from, to)| link(&t, from, to, "{}"));
    b.wait_labels("{own: x, team: red}");
    for _ in 0..3 {
        b.merge("{metadata: {annotations: null}}");
        for rule in &rules {
            rule.pass_again("Synced");
        }
    }
    origin.label("{team: null}");
    a.wait_labels("{own: x}");
    b.wait_labels("{own: x}");
}

#[test]
fn in_a_full_mesh_a_new_value_does_not_wait_for_the_removal_delay() {
    let t = Test::shared();
    let [a, b, c] = ["a", "b", "c"].map(|name| t.config_map(json!({"name": name, "labels": {"own": "x"}})));
    let _operator = t.operator();
    let pairs = [(&a, &b), (&a, &c), (&b, &a), (&b, &c), (&c, &a), (&c, &b)];
    let rules = pairs.map(|(from, to)| link(&t, from, to, "{removalDelay: 1h}"));
    for value in ["red", "blue", "green"] {
        a.label(json!({"team": value}));
        b.wait_labels(json!({"own": "x", "team": value}));
        c.wait_labels(json!({"own": "x", "team": value}));
        for rule in &rules {
            rule.wait_synced();
        }
    }
}

#[test]
fn a_rename_within_one_map_follows_its_key_and_leaves_the_others_alone() {
    let t = Test::shared();
    // Created empty, it has no managers, so its labels could all be adopted.
    let target = t.config_map("{name: target}");
    target.label("{old: one, other: x}");
    let mapping = "{include: ['*'], rename: [{from: old, to: new}]}";
    let rule = t.copy_rule(format!("{{source: null, annotations: null, match: {{by: Self}}, labels: {mapping}}}"));
    let mut operator = t.operator();
    target.wait_labels("{old: one, new: one, other: x}");
    target.label("{old: two}");
    target.wait_labels("{old: two, new: two, other: x}");
    t.assert_rests(&mut operator, &rule, "Synced", &target);
    rule.delete_with_keys();
    target.wait_labels("{old: two, other: x}");
}

#[test]
fn two_origins_that_overwrite_each_other_in_a_ring_agree_in_the_end() {
    let t = Test::shared();
    // The digests decide which origin stays, so each of the three objects is once the one without a value.
    let objects = [("a", "{x: a, w: a}"), ("b", "{w: b, z: b}"), ("c", "{z: c, x: c}")]
        .map(|(name, labels)| t.config_map(format!("{{name: {name}, labels: {labels}}}")));
    for (from, to) in objects.iter().zip(objects.iter().cycle().skip(1)) {
        link(&t, from, to, "{conflictPolicy: Force, removalDelay: 1s}");
    }
    let _operator = t.operator();
    eventually("the same three labels everywhere", || {
        let [a, b, c] = objects.each_ref().map(Object::labels);
        a == b && b == c && a.as_object().unwrap().len() == 3
    });
}
