//! `plan`, a dry run and `explain` tell of a hold.

use serde_json::Value;

use crate::support::{Groups, assert_mentions, yaml};

fn mistyped(limit: u32, more: &str) -> String {
    format!("{{labels: {{include: [taem, tier]}}, limits: {{removals: {limit}}}, {more}}}")
}

#[test]
fn plan_says_when_a_change_would_be_held() {
    let t = Groups::of(&[6]);
    let _operator = t.operator();
    t.synced_rule("{}");
    let plan = |changes: &str, args| t.plan(&t.rule_file(changes), args).findings();
    let held = |changes: &str| yaml(plan(changes, "-o json"))["rules"][0]["held"].take();

    assert_eq!(held(&mistyped(5, "")), yaml("{removals: 6, changes: 0}"));
    assert_eq!(held(&mistyped(6, "")), Value::Null);
    assert_eq!(held("{labels: {set: {team: a, tier: b}}, limits: {changes: 50%}}"), yaml("{removals: 0, changes: 6}"));
    assert_mentions(plan(&mistyped(5, ""), ""), &["would be held"]);
    assert!(!plan(&mistyped(6, ""), "").contains("held"));
}

#[test]
fn plan_counts_what_the_rule_has_lost_of_late() {
    let t = Groups::of(&[3, 4]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 5}}");
    t.sources[0].label("{team: null}");
    t.wait_count("team", 4);
    t.let_a_target_pass(&rule);

    let plan = yaml(t.plan(&t.rule_file(&mistyped(5, "")), "-o json").findings());

    assert_eq!(plan["rules"][0]["held"], yaml("{removals: 4, changes: 0}"));
    t.rule(t.spec(&mistyped(5, ""))).wait_hold(4, 0);
}

#[test]
fn a_target_without_its_source_makes_neither_plan_nor_a_restart_hold_an_ordinary_removal() {
    let t = Groups::of(&[2, 1]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{}");
    t.sources[1].delete();
    rule.wait_reason("SourceMissing");
    let harmless = "{labels: {include: [team, tier, more]}}";
    t.rule(t.spec(harmless));
    rule.wait("a check of the others", |rule| rule["status"]["checked"]["except"].is_string());
    operator.kill();

    t.sources[0].label("{team: null}");

    let plan = yaml(t.plan(&t.rule_file(harmless), "-o json").findings());
    assert_eq!(plan["rules"][0]["held"], Value::Null);
    operator.restart();
    t.wait_count("team", 1);
    t.config_map("{name: s1, labels: {tier: golden}}");
    rule.wait_hold(1, 0);
}

#[test]
fn a_dry_run_says_when_a_change_would_be_held() {
    let t = Groups::of(&[6]);
    let _operator = t.operator();
    t.synced_rule("{}");
    let versions = t.versions();

    for (limit, is_held) in [(5, true), (6, false)] {
        let rule = t.rule(t.spec(&mistyped(limit, "dryRun: true")));
        rule.wait_reason("DryRun");
        rule.wait_at("/status/pendingTotals/remove", 6);
        assert_eq!(rule.ready_message().contains("would be held"), is_held, "{}", rule.ready_message());
    }

    assert_eq!(t.versions(), versions);
}

#[test]
fn explain_names_the_hold_that_keeps_a_key() {
    let t = Groups::of(&[6, 1]);
    let _operator = t.operator();
    let rule = t.synced_rule("{limits: {removals: 2}}");
    t.sources[0].label("{team: null}");
    let id = rule.wait_hold(6, 0);
    let explain = |name| t.ask(&format!("explain widgets.$ID.example.com/{name} -n $ID")).success();

    assert_mentions(explain("n0"), &["team", &id]);
    assert!(!explain("n6").contains(&id), "{}", explain("n6"));
}

#[test]
fn plan_a_dry_run_and_the_operator_count_the_same_targets_once() {
    let t = Groups::of(&[4, 2]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{limits: {changes: 5}}");
    t.sources[0].label("{team: blue}");
    t.wait_count("team=blue", 4);
    operator.restart();

    // The first edit changes the same four targets, and the second all six.
    for (team, held) in [("crimson", Value::Null), ("green", yaml("{removals: 0, changes: 6}"))] {
        let edit =
            |more| format!("{{labels: {{include: [tier], set: {{team: {team}}}}}, limits: {{changes: 5}}, {more}}}");
        assert_eq!(yaml(t.plan(&t.rule_file(&edit("")), "-o json").findings())["rules"][0]["held"], held);
        t.rule(t.spec(&edit("dryRun: true"))).wait_reason("DryRun");
        assert_eq!(rule.ready_message().contains("would be held"), !held.is_null(), "{}", rule.ready_message());
        t.rule(t.spec(&edit(""))).wait_reason(if held.is_null() { "Synced" } else { "LimitExceeded" });
    }
    assert_eq!(t.count("team=crimson"), 6);
}
