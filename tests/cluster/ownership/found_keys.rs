//! Keys that a target had before the rule, with the rule's value and without a manager.

use serde_json::json;

use crate::support::{Object, Test, Widgets, assert_mentions, column, yaml};

/// Gives the object labels that no manager owns, as a mutating webhook does.
fn admit(object: &Object, labels: &str) {
    object.by("webhook").label(labels);
    object.update(|object| {
        let entries = object["metadata"]["managedFields"].as_array_mut().unwrap();
        entries.retain(|entry| entry["manager"] != "webhook");
    });
}

/// The source has `zone` and `team`. The target has `zone` without a manager, and `own`.
fn pair(t: &Test) -> (Object, Object) {
    let (source, target) = t.pair("{zone: a, team: red}", "{own: x}");
    admit(&target, "{zone: a}");
    (source, target)
}

#[track_caller]
fn assert_left_as_found(target: &Object) {
    target.wait_released();
    assert_eq!(target.labels(), yaml("{own: x, zone: a}"));
}

#[test]
fn every_cause_of_removal_but_the_sources_loss_leaves_it_also_after_a_restart() {
    let causes: [fn(&Test, &Object, &Object); 6] = [
        |_, rule, _| rule.delete(),
        |_, _, source| source.delete(),
        |_, rule, _| drop(rule.merge("{spec: {labels: {include: [other]}}}")),
        |_, rule, _| drop(rule.merge("{spec: {labels: {from: data}}}")),
        |t, rule, _| drop(rule.merge(json!({"spec": {"targets": [t.config_map("{name: other}").reference()]}}))),
        |t, rule, _| drop(rule.merge(json!({"spec": {"source": t.config_map("{name: other}").reference()}}))),
    ];
    for cause in causes {
        let t = Test::shared();
        let (source, target) = pair(&t);
        let mut operator = t.operator();
        let rule = t.copy_rule("{deletionPolicy: Remove, missingSourcePolicy: Ignore, limits: {removals: unlimited}}");
        rule.wait_synced();
        target.wait_label_managers("zone", &["metasync/$ID"]);
        let revisions = target.watch();

        operator.kill();
        cause(&t, &rule, &source);
        operator.restart();

        assert_left_as_found(&target);
        target.wait_label_managers("zone", &[]);
        revisions.assert_label_stayed("zone");
    }
}

#[test]
fn it_follows_the_source_and_is_the_rules_own_once_changed() {
    let t = Test::shared();
    let (source, target) = t.pair("{lost: a, old: a, changed: a, same: a}", "{own: x}");
    admit(&target, "{lost: a, new: a, changed: a, same: a}");
    let mut operator = t.operator();
    let rule = t.copy_rule("{labels: {include: ['*'], rename: [{from: old, to: new}]}}");
    t.assert_rests(&mut operator, &rule, "Synced", &target);

    source.label("{lost: null, old: null, changed: b}");
    target.wait_labels("{own: x, changed: b, same: a}");
    source.label("{changed: a}");
    target.wait_labels("{own: x, changed: a, same: a}");

    rule.delete_with_keys();
    target.wait_released();
    assert_eq!(target.labels(), yaml("{own: x, same: a}"));
}

#[test]
fn it_stays_found_through_a_wipe_an_edit_and_a_restore() {
    let t = Test::shared();
    let (_, target) = pair(&t);
    let mut operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    let synced = "{own: x, zone: a, team: red}";
    // The operator has then seen its own write.
    rule.write_through(&target);

    target.merge("{metadata: {annotations: null, labels: {zone: null, team: null}}}");
    target.wait_labels(synced);
    operator.kill();
    target.label("{zone: edited}");
    operator.restart();
    target.wait_labels(synced);
    operator.kill();
    target.restore();
    rule.delete_with_keys();
    operator.restart();

    assert_left_as_found(&target);
}

#[test]
fn the_last_of_the_rules_that_share_it_leaves_it() {
    let t = Test::shared();
    let (_, target) = pair(&t);
    let _operator = t.operator();
    let rules = ["$ID-first", "$ID-second"].map(|name| {
        let rule = t.rule_named(name, t.copy_spec("{}"));
        rule.wait_synced();
        rule
    });
    for rule in rules {
        rule.delete_with_keys();
        rule.wait_gone();
    }
    assert_left_as_found(&target);
}

#[test]
fn a_rule_that_lost_it_takes_over_when_the_winner_lets_go() {
    let t = Test::shared();
    let (_, target) = pair(&t);
    let _operator = t.operator();
    let winner = t.copy_rule("{priority: 1}");
    winner.wait_synced();
    t.set_rule("$ID-loser", "{zone: b}", "{}").wait_reason("Conflict");
    let revisions = target.watch();

    winner.delete_with_keys();

    target.wait_labels("{own: x, zone: b}");
    revisions.assert_label_stayed("zone");
}

#[test]
fn plan_and_explain_say_that_it_stays() {
    let t = Widgets::on(Test::shared());
    let (source, target) = (t.widget("{name: a, labels: {zone: a, team: red}}"), t.widget("{name: b}"));
    admit(&target, "{zone: a}");
    let mut operator = t.operator();
    let spec = |keys| format!("source: {{$W, name: a}}, targets: [{{$W, name: b}}], labels: {{include: [{keys}]}}");
    t.install("r", &spec("zone, team")).wait_synced();
    operator.kill();

    let plan = yaml(t.plan(&t.manifest("r", &spec("other")), "-o json --operator-namespace $ID").stdout);
    assert_eq!(column(&plan["changes"], "/key"), ["team"]);
    t.install("r", &format!("{}, missingSourcePolicy: Ignore", spec("zone, team")));
    source.delete();
    assert_mentions(t.ask("explain widgets.$ID.example.com/b -n $ID").success(), &["it was there before the rule"]);
}
