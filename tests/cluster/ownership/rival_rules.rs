//! Rules that share or dispute a key.

use crate::support::{Object, Test, assert_mentions, yaml};

fn synced(rule: Object) -> Object {
    rule.wait_synced();
    rule
}

#[test]
fn a_shared_key_stays_until_neither_rule_wants_it() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let [first, second] = ["$ID-a", "$ID-b"].map(|name| synced(t.set_rule(name, "{team: red}", "{}")));
    target.wait_label_managers("team", &["metasync/$ID-a", "metasync/$ID-b"]);
    let revisions = target.watch();

    first.delete_with_keys();
    first.wait_gone();
    target.wait_label_managers("team", &["metasync/$ID-b"]);
    revisions.assert_label_stayed("team");

    second.delete_with_keys();
    target.wait_labels("{}");
    target.wait_released();
}

#[test]
fn a_shared_key_goes_when_both_rules_lose_it_at_once() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    for name in ["$ID-a", "$ID-b"] {
        synced(t.rule_named(name, t.copy_spec("{}")));
    }

    source.label("{team: null}");

    target.wait_labels("{}");
    target.wait_released();
}

#[test]
fn a_shared_key_follows_a_change_that_both_rules_want() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rules = ["$ID-a", "$ID-b"].map(|name| synced(t.rule_named(name, t.copy_spec("{}"))));
    let revisions = target.watch();

    source.label("{team: blue}");

    target.wait_labels("{team: blue}");
    target.wait_label_managers("team", &["metasync/$ID-a", "metasync/$ID-b"]);
    revisions.assert_label_stayed("team");
    drop(rules.map(synced));
}

#[test]
fn a_holder_whose_value_changes_lets_go_of_a_shared_key() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let [first, second] = ["$ID-a", "$ID-b"].map(|name| synced(t.set_rule(name, "{team: red}", "{}")));

    first.merge("{spec: {labels: {set: {team: blue}}}}");

    first.wait_reason("Conflict");
    target.wait_label_managers("team", &["metasync/$ID-b"]);
    assert_eq!(target.labels(), yaml("{team: red}"));
    second.wait_synced();
}

#[test]
fn on_a_tie_the_holder_keeps_the_key_even_against_force() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let mut operator = t.operator();
    let holder = synced(t.set_rule("$ID-z", "{team: red}", "{}"));

    let other = t.set_rule("$ID-a", "{team: blue, tier: gold}", "{conflictPolicy: Force}");

    assert_mentions(&other.wait_problem("Conflict")["message"], &[&holder.name]);
    other.wait_reason("Conflict");
    assert_eq!(target.labels(), yaml("{team: red, tier: gold}"));
    let revisions = target.watch();
    operator.restart();
    holder.write_through(&target);
    other.write_through(&target);
    assert!(revisions.all().iter().all(|revision| revision["metadata"]["labels"]["team"] == "red"));
    holder.wait_synced();
}

#[test]
fn the_higher_priority_wins_and_an_edit_of_the_priority_turns_the_tables() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let low = synced(t.set_rule("$ID-low", "{team: red}", "{conflictPolicy: Force}"));
    let revisions = target.watch();

    let high = synced(t.set_rule("$ID-high", "{team: blue}", "{priority: 10}"));
    assert_eq!(target.labels(), yaml("{team: blue}"));
    assert_mentions(&low.wait_problem("Conflict")["message"], &[&high.name]);

    high.merge("{spec: {priority: -1}}");
    target.wait_labels("{team: red}");
    low.wait_synced();
    high.wait_reason("Conflict");
    revisions.assert_label_stayed("team");
}

fn assert_loser_takes_over(loser_changes: &str, loser_reason: &str, let_go: impl Fn(&Object)) {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let winner = synced(t.set_rule("$ID-winner", "{team: red}", "{priority: 1}"));
    let loser = t.set_rule("$ID-loser", "{team: blue}", loser_changes);
    loser.wait_reason(loser_reason);
    let revisions = target.watch();

    let_go(&winner);

    target.wait_at("/metadata/labels/team", "blue");
    loser.wait_synced();
    target.wait_label_managers("team", &["metasync/$ID-loser"]);
    revisions.assert_label_stayed("team");
}

#[test]
fn the_loser_takes_over_without_a_blink_when_the_winner_is_deleted() {
    assert_loser_takes_over("{}", "Conflict", Object::delete_with_keys);
}

#[test]
fn the_loser_takes_over_without_a_blink_when_the_winner_drops_the_key() {
    assert_loser_takes_over("{}", "Conflict", |winner| {
        winner.merge("{spec: {labels: {set: {team: null, tier: gold}}}}");
    });
}

#[test]
fn the_loser_takes_over_without_a_blink_when_the_winner_is_pointed_elsewhere() {
    assert_loser_takes_over("{}", "Conflict", |winner| {
        winner.merge("{spec: {targets: [{apiVersion: v1, kind: Secret, namespace: $ID}]}}");
    });
}

#[test]
fn the_loser_of_a_tie_takes_over_without_a_blink() {
    assert_loser_takes_over("{priority: 1}", "Conflict", Object::delete);
}

#[test]
fn a_loser_that_yields_takes_over_without_a_blink() {
    assert_loser_takes_over("{conflictPolicy: Yield}", "Synced", Object::delete_with_keys);
}

#[test]
fn the_loser_takes_over_without_a_blink_when_the_key_is_edited_as_the_winner_leaves() {
    // The loser would leave either value to whoever made the edit, be it the one that it wants or not.
    for edited in ["green", "blue"] {
        let t = Test::shared();
        let target = t.config_map("{name: target, labels: {tier: gold}}");
        let _operator = t.operator();
        let gold = "{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {tier: gold}}}";
        synced(t.set_rule("$ID-winner", "{team: red}", &format!("{{priority: 1, targets: [{gold}]}}")));
        let loser = t.set_rule("$ID-loser", "{team: blue}", "{}");
        loser.wait_reason("Conflict");
        let revisions = target.watch();

        target.label(format!("{{team: {edited}, tier: null}}"));

        target.wait("the loser alone to have a record", |object| {
            let annotations = object["metadata"]["annotations"].to_string();
            annotations.contains(&loser.name) && !annotations.contains("-winner")
        });
        assert_eq!(target.labels(), yaml("{team: blue}"));
        revisions.assert_label_stayed("team");
    }
}

#[test]
fn after_a_wipe_the_winner_has_the_key_again() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let winner = synced(t.set_rule("$ID-winner", "{team: red}", "{}"));
    let loser = t.set_rule("$ID-loser", "{team: blue}", "{}");
    loser.wait_reason("Conflict");

    target.merge("{metadata: {labels: null, annotations: null}}");

    target.wait_labels("{team: red}");
    loser.write_through(&target);
    loser.wait_reason("Conflict");
    winner.wait_synced();
}

#[test]
fn renaming_a_rule_removes_nothing_in_either_order() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{own: x}");
    let _operator = t.operator();
    let spec = t.copy_spec("{removalDelay: 5s}");
    let first = synced(t.rule_named("$ID-first", &spec));
    let revisions = target.watch();

    let second = t.rule_named("$ID-second", &spec);
    first.delete();
    first.wait_gone();
    second.delete();
    t.rule_named("$ID-third", &spec);
    second.wait_gone();

    target.wait_label_managers("team", &["metasync/$ID-third"]);
    assert_eq!((target.record("$ID-first"), target.record("$ID-second")), (None, None));
    source.label("{team: blue}");
    target.wait_labels("{own: x, team: blue}");
    revisions.assert_label_stayed("team");
}

#[test]
fn renaming_a_rule_while_the_operator_is_down_removes_nothing_even_without_a_delay() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{own: x}");
    let mut operator = t.operator();
    let old = synced(t.copy_rule("{}"));
    operator.kill();
    old.delete();
    t.rule_named("$ID-new", t.copy_spec("{}"));
    let revisions = target.watch();

    operator.restart();

    old.wait_gone();
    target.wait_label_managers("team", &["metasync/$ID-new"]);
    revisions.assert_label_stayed("team");
    assert!(!target.record("$ID-new").unwrap().to_string().contains("found"), "it was handed over");
}

#[test]
fn a_rule_that_no_longer_exists_has_no_rank() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let dead = synced(t.set_rule("$ID-dead", "{team: red, tier: gold}", "{priority: 100}"));
    let living = t.set_rule("$ID-living", "{team: blue}", "{conflictPolicy: Force}");
    living.wait_reason("Conflict");

    dead.merge("{spec: {suspend: true}}");
    dead.delete();

    living.wait_synced();
    assert_eq!(target.labels(), yaml("{team: blue, tier: gold}"));
}

#[test]
fn a_removal_is_one_write_beside_a_rule_that_could_write_the_key_but_has_no_use_for_it() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: web}", "{}");
    let other = t.config_map("{name: other, labels: {zone: a}}");
    let _operator = t.operator();
    synced(t.copy_rule("{}"));
    synced(t.rule_named("$ID-other", t.copy_spec(format!("{{source: {}}}", other.reference()))));
    let revisions = target.watch();
    source.label("{team: null}");
    target.wait_labels("{tier: web, zone: a}");
    assert_eq!(revisions.all().len(), 1);
}

/// The reasons of a rule's Events so far.
fn reasons(rule: &Object) -> Vec<String> {
    rule.events().iter().map(|event| event["reason"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_target_that_moves_between_two_rules_does_not_wait_for_the_removal_delay() {
    let t = Test::shared();
    let target = t.config_map("{name: target, labels: {tier: gold}}");
    let namespace = t.object("v1", "Namespace", "$ID");
    namespace.label("{$ID: gold}");
    let _operator = t.operator();
    for tier in ["gold", "silver"] {
        for (key, selector) in [
            ("sla", format!("selector: {{matchLabels: {{tier: {tier}}}}}")),
            ("plan", format!("namespaceSelector: {{matchLabels: {{$ID: {tier}}}}}")),
        ] {
            let targets = format!("[{{apiVersion: v1, kind: ConfigMap, namespace: $ID, {selector}}}]");
            let changes = format!("{{targets: {targets}, removalDelay: 1h}}");
            t.set_rule(&format!("$ID-{key}-{tier}"), &format!("{{{key}: {tier}}}"), &changes);
        }
    }
    target.wait_labels("{tier: gold, sla: gold, plan: gold}");
    target.label("{tier: silver}");
    namespace.label("{$ID: silver}");
    target.wait_labels("{tier: silver, sla: silver, plan: silver}");
}

#[test]
fn a_deleted_rule_does_not_keep_its_successor_from_changing_a_key() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let old = synced(t.copy_rule("{removalDelay: 1h}"));
    synced(t.rule_named("$ID-new", t.copy_spec("{}")));
    old.delete_with_keys();
    old.wait_reason("Progressing");
    source.label("{team: blue}");
    target.wait_labels("{team: blue}");
}

#[test]
fn rules_that_change_a_shared_key_alike_never_conflict() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let rules = ["$ID-a", "$ID-b"].map(|name| synced(t.rule_named(name, t.copy_spec("{}"))));
    let revisions = target.watch();
    source.label("{team: blue}");
    target.wait_labels("{team: blue}");
    for rule in &rules {
        rule.pass_again("Synced");
        assert!(!reasons(rule).contains(&"Conflict".to_owned()));
    }
    assert_eq!(revisions.all()[0]["metadata"]["labels"]["team"], "blue");
}

#[test]
fn a_shared_key_that_one_rule_has_repaired_outlives_that_rule() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let [a, _] = ["$ID-a", "$ID-b"].map(|name| synced(t.set_rule(name, "{team: red}", "{}")));
    target.label("{team: edited}");
    target.wait_label_managers("team", &["metasync/$ID-a", "metasync/$ID-b"]);
    let revisions = target.watch();
    a.delete();
    a.wait_gone();
    revisions.assert_label_stayed("team");
}

#[test]
fn a_rule_that_was_made_again_for_another_kind_has_no_claim_on_its_old_targets() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let old = synced(t.set_rule("$ID", "{team: red}", "{}"));
    old.merge("{spec: {suspend: true}}");
    old.delete();
    old.wait_gone();
    t.set_rule("$ID", "{team: red}", "{targets: [{apiVersion: v1, kind: Service, namespace: $ID}]}");
    t.set_rule("$ID-new", "{team: blue}", "{conflictPolicy: Force}");
    target.wait_labels("{team: blue}");
}

#[test]
fn the_highest_heir_takes_a_key_and_no_lower_value_shows_on_the_way() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let top = synced(t.set_rule("$ID-top", "{team: top}", "{priority: 9}"));
    for (name, priority) in [("low", 0), ("next", 5), ("lower", -1)] {
        let rule =
            t.set_rule(&format!("$ID-{name}"), &format!("{{team: {name}}}"), &format!("{{priority: {priority}}}"));
        rule.wait_reason("Conflict");
    }
    let revisions = target.watch();
    top.delete_with_keys();
    top.wait_gone();
    target.wait_labels("{team: next}");
    let mut values: Vec<_> =
        revisions.all().iter().map(|revision| revision["metadata"]["labels"]["team"].clone()).collect();
    values.dedup();
    assert_eq!(values, ["top", "next"]);
}
