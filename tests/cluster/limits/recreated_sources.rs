//! A source that is created again without a key takes it from no target, however late that target is seen. One that
//! comes back with its keys costs no write, and may drop them like any other.

use serde_json::{Value, json};

use crate::support::{Groups, Object, Remote, Test, assert_mentions, copy_labels, here, through, yaml};

/// Deletes a target, and returns what a backup has of it.
fn take_away(target: &Object) -> Value {
    let export = target.export();
    target.delete();
    export
}

#[test]
fn a_key_from_the_earlier_source_is_held_on_a_target_that_is_restored_while_no_operator_runs() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: gold}", "{}");
    let mut operator = t.operator();
    // A copied key has its source's uid on record for another reason too.
    let labels = "{include: [team], compute: {level: \"source.metadata.labels[?'tier']\"}}";
    let rule = t.copy_rule(format!("{{labels: {labels}, targets: [{}, {}]}}", here("target"), here("other")));
    target.wait_labels("{team: red, level: gold}");
    let backup = take_away(&target);
    source.delete();
    t.config_map("{name: source, labels: {team: red}}");
    t.config_map("{name: other}").wait_labels("{team: red}");
    rule.pass_again("Synced");
    operator.kill();

    let revisions = t.by("backup").create(backup).watch();
    operator.restart();

    let id = rule.wait_hold(1, 0);
    assert_mentions(rule.ready_message(), &["created again", "level"]);
    revisions.assert_label_stayed("level");
    rule.approve(&id);
    target.wait_labels("{team: red}");
}

#[test]
fn so_is_a_key_from_the_cluster_that_a_secret_used_to_lead_to() {
    let t = Test::shared();
    let (second, first) = (Remote::on(&t.plane, &t, "second"), Remote::shared(&t));
    first.config_map("{name: source, labels: {team: red, tier: gold}}");
    second.config_map("{name: source, labels: {tier: silver}}");
    let target = t.config_map("{name: target}");
    let mut operator = t.operator();
    let rule = t.rule(copy_labels(&through("remote", "source"), &[here("target"), here("other")]));
    target.wait_labels("{team: red, tier: gold}");
    let backup = take_away(&target);
    t.kubeconfig_secret("remote", second.account.config());
    let other = t.config_map("{name: other}");
    other.wait_at("/metadata/labels/tier", "silver");
    other.delete();
    t.config_map("{name: other}").wait_labels("{tier: silver}");
    rule.pass_again("Synced");
    operator.kill();

    t.by("backup").create(backup);
    operator.restart();

    rule.wait_hold(1, 0);
    target.wait_labels("{team: red, tier: silver}");
}

#[test]
fn a_table_that_comes_back_without_one_targets_row_takes_nothing_from_that_target() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {listed: red, forgotten: red}}");
    let [listed, forgotten] = ["listed", "forgotten"].map(|name| t.config_map(json!({"name": name})));
    let mut operator = t.operator();
    let labels = "{compute: {team: 'source.metadata.labels[?target.metadata.name]'}}";
    let rule = t.copy_rule(format!("{{labels: {labels}, targets: [{}, {}]}}", here("listed"), here("forgotten")));
    forgotten.wait_labels("{team: red}");
    rule.wait_synced();
    let backup = take_away(&forgotten);
    source.delete();
    t.config_map("{name: source, labels: {listed: red}}");
    rule.wait("the new source's key", |rule| rule["status"]["checked"]["sourceKeys"].is_string());
    operator.kill();

    t.by("backup").create(backup);
    operator.restart();

    rule.wait_hold(1, 0);
    assert_eq!([listed.labels(), forgotten.labels()], [yaml("{team: red}"), yaml("{team: red}")]);
}

#[test]
fn a_source_that_comes_back_with_its_keys_costs_no_write_and_may_drop_one_while_no_operator_runs() {
    let t = Groups::of(&[3]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{}");
    let (versions, revisions) = (t.versions(), rule.watch());

    t.sources[0].delete();
    t.create_source("s0");
    rule.wait("the new source's keys", |rule| rule["status"]["checked"]["sourceKeys"].is_string());
    rule.wait_no_hold();
    assert!(t.versions() == versions, "a target has a new revision");

    operator.kill();
    t.sources[0].label("{team: null}");
    assert_eq!(yaml(t.plan(&t.rule_file("{}"), "-o json").findings())["rules"][0]["held"], Value::Null);
    operator.restart();
    t.wait_count("team", 0);
    rule.wait_no_hold();
    revisions.assert_never_held();

    // That write has brought the records up to date, so the status has nothing left to remember.
    operator.kill();
    operator.restart();
    rule.wait("the keys to be forgotten", |rule| rule["status"]["checked"]["sourceKeys"].is_null());
}

#[test]
fn the_status_forgets_the_keys_of_a_source_that_is_gone() {
    let t = Groups::of(&[1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{}");
    t.sources[0].delete();
    let successor = t.create_source("s0");
    rule.wait("the new source's keys", |rule| rule["status"]["checked"]["sourceKeys"].is_string());

    successor.delete();

    rule.wait("the keys to be forgotten", |rule| rule["status"]["checked"]["sourceKeys"].is_null());
}

#[test]
fn a_server_that_has_the_same_uids_is_still_another_one() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let source = remote.config_map("{name: source, labels: {team: red, tier: gold}}");
    let target = t.config_map("{name: target}");
    let mut operator = t.operator();
    let rule = t.rule(copy_labels(&through("remote", "source"), &[here("target")]));
    rule.wait_synced();
    operator.kill();

    // As if the keys had come from the server that this one was restored from.
    let mut record = target.record("$ID").unwrap();
    record["held"][0]["via"] = json!(["0123456789abcdef"]);
    target.by("backup").annotate(json!({"applied.metasync.dev/$ID": record.to_string()}));
    source.label("{team: null}");
    operator.restart();

    rule.wait_hold(1, 0);
}

#[test]
fn without_a_uid_on_record_a_source_that_is_younger_than_target_and_rule_counts_as_new() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, tier: gold}", "{}");
    let mut operator = t.operator();
    let rule = t.copy_rule("{}");
    rule.wait_synced();
    operator.kill();

    target.by("person").annotate("{applied.metasync.dev/$ID: null}");
    let rule_created = rule.at("/metadata/creationTimestamp");
    source.wait("a source of a later second", |_| {
        source.delete();
        t.config_map("{name: source, labels: {tier: gold}}").at("/metadata/creationTimestamp") != rule_created
    });
    operator.restart();

    rule.wait_hold(1, 0);
    assert_eq!(target.labels(), yaml("{team: red, tier: gold}"));
}

#[test]
fn a_secret_that_has_moved_is_remembered_for_a_wiped_record_through_a_crash_during_the_delay() {
    let t = Test::shared();
    let (second, first) = (Remote::on(&t.plane, &t, "second"), Remote::shared(&t));
    second.config_map("{name: source}");
    first.config_map("{name: source, labels: {team: red}}");
    let target = t.config_map("{name: target}");
    let mut operator = t.operator();
    let mut spec = copy_labels(&through("remote", "source"), &[here("target")]);
    spec["removalDelay"] = json!("5s");
    let rule = t.rule(spec);
    rule.wait_synced();
    operator.kill();

    target.by("person").annotate("{applied.metasync.dev/$ID: null}");
    t.kubeconfig_secret("remote", second.account.config());
    operator.restart();
    rule.wait_at("/status/pendingTotals/remove", "1");
    operator.kill();
    operator.restart();

    rule.wait_hold(1, 0);
}

#[test]
fn a_source_is_not_taken_to_have_moved_while_its_secret_leads_nowhere() {
    let t = Test::shared();
    let remote = Remote::shared(&t);
    let source = remote.config_map("{name: source, labels: {team: red, tier: gold}}");
    let target = t.config_map("{name: target}");
    let _operator = t.operator();
    let rule = t.rule(copy_labels(&through("remote", "source"), &[here("target")]));
    rule.wait_synced();
    let (revisions, of_rule) = (target.watch(), rule.watch());
    let mut elsewhere = remote.account.config();
    elsewhere["clusters"][0]["cluster"]["server"] = json!("https://127.0.0.1:1");

    for broken in [elsewhere, json!("no kubeconfig")] {
        t.kubeconfig_secret("remote", broken);
        rule.wait("a fault", |rule| rule["status"]["conditions"][0]["status"] == "False");
        t.kubeconfig_secret("remote", remote.account.config());
        rule.wait_synced();
    }
    revisions.assert_none();

    source.label("{team: null}");
    target.wait_labels("{tier: gold}");
    of_rule.assert_never_held();
}

/// Its sources are all that have the label `role: source`.
fn merging_rule(t: &Test, labels: &str) -> Object {
    let source = "{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {role: source}}}";
    t.copy_rule(format!(
        "{{source: {source}, match: {{by: All}}, labels: {labels}, annotations: null, removalDelay: null}}"
    ))
}

#[test]
fn one_of_several_sources_that_returns_during_the_delay_takes_no_key_away() {
    let t = Test::shared();
    let (source, target) = t.pair("{role: source, team: red}", "{}");
    t.config_map("{name: other, labels: {role: source}}");
    let _operator = t.operator();
    let rule = merging_rule(&t, "{include: [team]}");
    rule.wait_synced();

    source.delete();
    rule.wait_at("/status/pendingTotals/remove", "1");
    t.config_map("{name: source, labels: {role: source}}");

    rule.wait_hold(1, 0);
    assert_eq!(target.labels(), yaml("{team: red}"));
}

#[test]
fn nor_does_the_only_source_of_an_expression_over_all() {
    let t = Test::shared();
    let (source, target) = t.pair("{role: source, team: red}", "{}");
    let mut operator = t.operator();
    let rule = merging_rule(&t, "{compute: {team: \"sources[0].metadata.labels[?'team']\"}}");
    target.wait_labels("{team: red}");
    rule.wait_synced();
    operator.kill();

    source.delete();
    t.config_map("{name: source, labels: {role: source}}");
    operator.restart();

    rule.wait_hold(1, 0);
}
