//! Falling back to a default is a removal.

use serde_json::json;

use crate::support::{Groups, assert_mentions, run, yaml};

const WITH_DEFAULT: &str = "labels: {include: [team, tier], defaults: {team: nobody}}";

#[test]
fn it_waits_for_the_delay_and_then_needs_no_approval() {
    let t = Groups::of(&[2]);
    let _operator = t.operator();
    let rule = t.synced_rule(&format!("{{{WITH_DEFAULT}, removalDelay: 1h, limits: {{changes: 0}}}}"));

    t.sources[0].label("{team: null}");

    rule.wait_at("/status/pendingTotals", "{add: 0, change: 0, remove: 2}");
    t.named("n0").label("{team: null}");
    t.wait_count("team=crimson", 2);
    rule.merge("{spec: {removalDelay: 0s}}");
    t.wait_count("team=nobody", 2);
    rule.wait_no_hold();
}

#[test]
fn it_counts_against_the_limit_on_removals_and_trips_that_gate() {
    for limits in ["null", "{removals: 10%}"] {
        let t = Groups::of(&[20]);
        let _operator = t.operator();
        let rule = t.synced_rule(&format!("{{{WITH_DEFAULT}, limits: {limits}}}"));
        let versions = t.versions();
        let typo = format!("{{labels: {{include: [taem, tier], defaults: {{team: nobody}}}}, limits: {limits}}}");
        let plan = yaml(t.plan(&t.rule_file(&typo), "--fail-on removals -o json").findings());
        assert_eq!((&plan["holds"][0]["removals"], &plan["changes"][0]["fallsBack"]), (&json!(20), &json!(true)));

        t.rule(t.spec(&typo));

        rule.wait_hold(20, 0);
        assert_eq!(t.versions(), versions);
        assert_mentions(t.ask("explain widgets.$ID.example.com/n0 -n $ID").success(), &[r#"default "nobody" waits"#]);
        let mut approve = t.folder.command(&t.expand("approve csync/$ID --yes"));
        assert_mentions(run(approve.arg("--kubeconfig").arg(&t.plane.kubeconfig), "").success(), &["nobody"]);
        t.wait_count("team=nobody", 20);
    }
}

#[test]
fn a_new_default_is_a_change_and_a_missing_source_brings_none() {
    let t = Groups::of(&[1]);
    let unpaired = t.create_target("unpaired", "none");
    let _operator = t.operator();
    let rule = t.synced_rule(&format!("{{{WITH_DEFAULT}}}"));

    t.sources[0].delete();
    rule.merge("{spec: {labels: {defaults: {team: unknown}}}}");

    unpaired.wait_labels("{app: bulk, team: unknown}");
    assert!(rule.wait_reason("SourceMissing")["hold"].is_null());
    assert_eq!(t.named("n0").labels()["team"], "crimson");
}

#[test]
fn a_key_that_two_rules_share_falls_back_only_once_both_allow_it() {
    let t = Groups::of(&[2]);
    let _operator = t.operator();
    let strict = t.synced_rule(&format!("{{{WITH_DEFAULT}, limits: {{removals: 0}}}}"));
    let other = t.rule_named("$ID-other", t.spec(&format!("{{{WITH_DEFAULT}}}")));
    other.wait_no_hold();

    t.sources[0].label("{team: null}");

    let id = strict.wait_hold(2, 0);
    t.named("n0").wait_label_managers("team", &["metasync/$ID"]);
    assert_eq!(t.count("team=crimson"), 2);
    strict.approve(&id);
    t.wait_count("team=nobody", 2);
}

#[test]
fn giving_way_to_another_rules_default_is_a_fall_back_too() {
    let t = Groups::of(&[2]);
    let _operator = t.operator();
    t.synced_rule("{}");
    let other = t.rule_named("$ID-other", t.spec("{source: null, match: null, labels: {defaults: {team: nobody}}}"));
    other.wait_reason("Conflict");
    let rule = t.synced_rule("{}");

    for typo in ["{labels: {include: [taem, tier]}}".to_owned(), json!({"targets": t.targets("blk")}).to_string()] {
        let plan = yaml(t.plan(&t.rule_file(&typo), "--fail-on removals -o json").findings());
        assert_eq!(plan["holds"][0]["removals"], 2, "{typo}");
        t.rule(t.spec(&typo)).wait_hold(2, 0);
        other.write_through(&t.named("n0"));
        assert_eq!(t.count("team=crimson"), 2);
        t.synced_rule("{}");
    }

    let revisions = t.named("n0").watch();
    t.sources[0].label("{team: null}");
    t.wait_count("team=nobody", 2);
    rule.wait_no_hold();
    revisions.assert_label_stayed("team");
}
