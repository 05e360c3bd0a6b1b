//! The model is worth something only if it can fail: here a stand-in for the operator misbehaves.

use std::time::Duration;

use serde_json::{Value, json};

use super::scene::{Scene, id};
use super::{HEARTBEAT, Id, Kind, SOURCE_AND_TIER, UPPER_CASE, label};
use crate::support::yaml;

/// A part of the expected verdict, and what brings it about.
type Case = (&'static str, fn(&mut Scene));

#[test]
fn each_kind_of_wrong_write_is_caught() {
    let cases: [Case; 9] = [
        ("wanted all along", |scene| scene.write("k0", None)),
        ("wanted all along", |scene| {
            scene.edit_label(Kind::Source, "k0", Some("y"));
            scene.write("k0", None);
        }),
        ("before the removal delay", |scene| {
            scene.edit_label(Kind::Source, "k0", None);
            scene.now += Duration::from_secs(9);
            scene.write("k0", None);
        }),
        ("someone else's", |scene| scene.write("k1", Some("x"))),
        ("someone else's", |scene| scene.write("k1", None)),
        ("which no rule wanted", |scene| scene.write("k0", Some("y"))),
        ("which no rule wanted", |scene| {
            scene.edit_label(Kind::Widget, "k0", Some("edited"));
            scene.edit_label(Kind::Source, "k0", None);
            scene.now += Duration::from_secs(11);
            scene.write("k0", None);
            scene.write("k0", Some("edited"));
        }),
        ("deleted the object", |scene| scene.observe(Kind::Widget, Value::Null)),
        ("created the object", |scene| {
            scene.model.announce_deletion(&Id::new(Kind::Widget, "a"));
            scene.observe(Kind::Widget, Value::Null);
            scene.write("k0", Some("x"));
        }),
    ];
    for (verdict, misbehave) in cases {
        let mut scene = Scene::new("Report");
        misbehave(&mut scene);
        scene.assert_verdict(Some(verdict));
    }
}

#[test]
fn a_lagging_view_excuses_a_removal_only_until_the_cluster_settles() {
    for (settles, violations) in [(false, 0), (true, 1)] {
        let mut scene = Scene::new("Report");
        scene.edit_label(Kind::Source, "k0", None);
        scene.edit_label(Kind::Source, "k0", Some("x"));
        if settles {
            scene.model.settle();
        }
        scene.now += Duration::from_secs(10);
        scene.write("k0", None);
        assert_eq!(scene.model.violations.len(), violations);
    }
}

#[test]
fn a_repair_may_put_back_an_edited_value_but_no_other() {
    for (value, violations) in [("edited", 0), ("invented", 1)] {
        let mut scene = Scene::new("Report");
        scene.edit_label(Kind::Widget, "k0", Some("edited"));
        scene.edit_label(Kind::Source, "k0", None);
        scene.edit_label(Kind::Widget, "k0", None);
        scene.write("k0", Some(value));
        assert_eq!(scene.model.violations.len(), violations);
    }
}

#[test]
fn force_must_overwrite_a_key_but_may_not_remove_it() {
    let mut scene = Scene::new("Force");
    assert_eq!(scene.model.outstanding().len(), 1);
    scene.write("k1", Some("x"));
    assert_eq!((scene.model.outstanding(), scene.model.violations), (vec![], vec![]));

    let mut scene = Scene::new("Force");
    scene.write("k1", None);
    assert_eq!(scene.model.violations.len(), 1);
}

#[test]
fn work_left_undone_is_outstanding() {
    let cases: [Case; 6] = [
        (r#"Some("x"), not Some("y")"#, |scene| scene.edit_label(Kind::Source, "k0", Some("y"))),
        (r#"Some("x"), not None"#, |scene| scene.edit_label(Kind::Source, "k0", None)),
        (r#"Some("y"), not Some("x")"#, |scene| scene.edit_label(Kind::Widget, "k0", Some("y"))),
        ("still reports Contended", |scene| scene.report("{conditions: [{type: Ready, reason: Contended}]}")),
        ("still reports nothing of its present spec", |scene| {
            let mut rule = scene.model.object(&Id::new(Kind::Rule, "a")).clone();
            rule["metadata"]["generation"] = json!(2);
            scene.edit(Kind::Rule, rule);
        }),
        ("record or field manager of gone", |scene| scene.write("applied.metasync.dev/gone", Some("{}"))),
    ];
    for (verdict, change) in cases {
        let mut scene = Scene::new("Report");
        assert_eq!(scene.model.outstanding(), [""; 0]);
        change(&mut scene);
        let found = scene.model.outstanding();
        assert!(matches!(&found[..], [only] if only.contains(verdict)), "expected {verdict:?}, found {found:?}");
    }
}

#[test]
fn a_rule_that_says_synced_for_30_s_over_a_wrong_target_is_caught() {
    let cases: [Case; 4] = [
        (r#"Some("x"), not Some("y")"#, |scene| scene.edit_label(Kind::Source, "k0", Some("y"))),
        (r#"None, not Some("x")"#, |scene| scene.edit_label(Kind::Widget, "k0", None)),
        (r#"Some("x"), not None"#, |scene| {
            scene.write("applied.metasync.dev/a", Some("{}"));
            scene.edit_label(Kind::Source, "k0", None);
        }),
        (r#"Some("x"), not Some("y")"#, |scene| {
            scene.edit_label(Kind::Source, "k0", Some("y"));
            let mut target = scene.model.object(&id(Kind::Widget)).clone();
            target["status"][HEARTBEAT] = json!(1);
            scene.observe(Kind::Widget, target);
            assert_eq!(scene.model.operator_revisions, 1);
        }),
    ];
    for (flaw, change) in cases {
        let mut scene = Scene::new("Report");
        scene.wait(60);
        change(&mut scene);
        scene.wait(29);
        scene.assert_verdict(None);
        scene.wait(1);
        scene.assert_verdict(Some("{ClusterSyncRule/a} said Synced for 30s"));
        scene.assert_verdict(Some(flaw));
    }
}

#[test]
fn the_30_s_start_again_after_an_admission_a_repair_or_an_outage() {
    const SYNCED: &str = "conditions: [{type: Ready, reason: Synced}]";
    let interruptions: [fn(&mut Scene); 5] = [
        |scene| scene.report("{conditions: [{type: Ready, reason: WriteFailed}]}"),
        |scene| scene.report(&format!("{{{SYNCED}, targets: {{pending: 1}}}}")),
        |scene| scene.report(&format!("{{{SYNCED}, pendingChanges: [{{key: k0}}]}}")),
        |scene| {
            scene.write("k0", Some("y"));
            scene.edit_label(Kind::Source, "k0", Some("z"));
        },
        |scene| scene.model.excuse_statuses(),
    ];
    for interrupt in interruptions {
        let mut scene = Scene::new("Report");
        scene.edit_label(Kind::Source, "k0", Some("y"));
        scene.wait(20);
        interrupt(&mut scene);
        scene.report(&format!("{{{SYNCED}}}"));
        scene.wait(29);
        scene.assert_verdict(None);
        scene.wait(1);
        scene.assert_verdict(Some("said Synced"));
    }
}

#[test]
fn a_rule_answers_only_for_its_own_keys() {
    let mut scene = Scene::new("Report").with_tenant();
    scene.report("{conditions: [{type: Ready, reason: Forbidden}]}");
    scene.edit_label(Kind::Widget, "k0", None);
    scene.wait(60);
    scene.assert_verdict(None);
    scene.edit_label(Kind::Widget, "k2", None);
    scene.wait(30);
    scene.assert_verdict(Some("{SyncRule/a} said Synced"));
}

#[test]
fn a_tenant_keeps_its_own_keys_and_loses_disputed_ones() {
    let mut scene = Scene::new("Report").with_tenant();
    scene.write("k2", None);
    scene.assert_verdict(Some("SyncRule/a wanted all along"));

    let mut scene = Scene::new("Report").with_tenant();
    scene.edit_label(Kind::Source, "k2", Some("x"));
    assert!(matches!(&scene.model.outstanding()[..], [only] if only.contains(r#"Some("t"), not Some("x")"#)));
}

#[test]
fn only_a_relabelled_namespace_excuses_a_removal() {
    for (stage, verdict) in [("live", Some("wanted all along")), ("idle", None)] {
        let mut scene = Scene::new("Report");
        scene.edit_label(Kind::Namespace, "stage", Some("live"));
        let mut rule = scene.model.object(&id(Kind::Rule)).clone();
        rule["spec"]["targets"][0]["namespaceSelector"] = yaml("{matchLabels: {stage: live}}");
        scene.edit(Kind::Rule, rule);
        scene.model.settle();
        scene.edit_label(Kind::Namespace, "stage", Some(stage));
        scene.now += Duration::from_secs(10);
        scene.write("k0", None);
        scene.assert_verdict(verdict);
    }
}

#[test]
fn lost_history_excuses_only_a_removal_that_was_in_flight() {
    for (is_in_flight, verdict) in [(true, None), (false, Some("wanted all along"))] {
        let mut scene = Scene::new("Report");
        let snapshot = scene.model.clone();
        scene.edit_label(Kind::Source, "k0", None);
        scene.now += Duration::from_secs(10);
        scene.model.rewind(&snapshot);
        assert_eq!(scene.model.outstanding(), [""; 0]);
        if !is_in_flight {
            scene.model.forget_earlier_versions();
        }
        scene.write("k0", None);
        scene.assert_verdict(verdict);
        assert_eq!(scene.model.outstanding().len(), 1);
    }
}

#[test]
fn a_wanted_key_is_theirs_who_add_it_before_any_rule() {
    let mut scene = Scene::new("Report");
    scene.edit_label(Kind::Widget, "k0", None);
    scene.edit_label(Kind::Source, "k2", Some("x"));
    assert_eq!(["k0", "k2"].map(|key| scene.model.is_unclaimed(&id(Kind::Widget), &label(key))), [false, true]);
    scene.edit_label(Kind::Widget, "k2", Some("y"));
    scene.write("k2", Some("x"));
    scene.assert_verdict(Some("someone else's"));
}

#[test]
fn under_target_wins_a_later_value_stays_and_the_rules_returns_when_it_goes() {
    let mut scene = Scene::new("TargetWins");
    scene.edit_label(Kind::Widget, "k0", Some("own"));
    assert_eq!(scene.model.outstanding(), [""; 0]);
    scene.edit_label(Kind::Widget, "k0", None);
    assert_eq!(scene.model.outstanding(), [r#"Widget/a has (Labels, "k0") = None, not Some("x")"#]);
    scene.write("k0", Some("x"));
    scene.assert_verdict(None);
    scene.edit_label(Kind::Widget, "k0", Some("own"));
    scene.write("k0", Some("x"));
    scene.assert_verdict(Some("someone else's"));
}

#[test]
fn a_default_stands_in_only_for_a_key_that_the_source_lacks() {
    for (source_has, verdict) in [(None, None), (Some("x"), Some("which no rule wanted"))] {
        let mut scene = Scene::new("Report").with_spec("{labels: {include: [k*], defaults: {k0: fallback}}}");
        scene.edit_label(Kind::Source, "k0", source_has);
        scene.now += Duration::from_secs(10);
        scene.write("k0", Some("fallback"));
        scene.assert_verdict(verdict);
        assert_eq!(scene.model.outstanding().is_empty(), verdict.is_none());
    }
}

#[test]
fn expressions_give_their_values_and_none_for_a_missing_key() {
    let labels = json!({"include": ["k0"], "transform": {"value": UPPER_CASE}, "compute": {"both": SOURCE_AND_TIER}});
    let mut scene = Scene::new("Report").with_spec(&json!({"labels": labels}).to_string());
    assert_eq!(scene.model.outstanding(), [r#"Widget/a has (Labels, "k0") = Some("x"), not Some("X")"#]);
    scene.write("k0", Some("X"));
    scene.edit_label(Kind::Widget, "tier", Some("gold"));
    assert_eq!(scene.model.outstanding(), [r#"Widget/a has (Labels, "both") = None, not Some("x-gold")"#]);
}
