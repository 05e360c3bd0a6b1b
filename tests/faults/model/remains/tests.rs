//! What may happen to the keys of a source that is gone, and to those of a rule that is deleted.

use serde_json::json;

use crate::model::Kind;
use crate::model::scene::{Case, Scene, check, id};

const OUTLASTS: Option<&str> = Some("was to outlast its source or its rule");
const THEIRS: Option<&str> = Some("someone else's");
const WITH_DEFAULT: &str = "{labels: {include: [k*], defaults: {k0: fallback}}}";

impl Scene {
    fn say(&mut self, reason: &str) {
        self.report(&format!("{{conditions: [{{type: Ready, reason: {reason}}}]}}"));
    }

    fn lose_source(&mut self) {
        self.delete(Kind::Source);
        self.wait(10);
    }

    /// The rule is deleted, and the cluster settles. Then another wants this value for `k0`.
    fn succeed(&mut self, policy: &str, value: &str) {
        let mut rule = self.model.object(&id(Kind::Rule)).clone();
        self.delete_rule();
        self.model.settle();
        rule["spec"]["conflictPolicy"] = json!(policy);
        self.edit_label(Kind::Source, "k1", None);
        self.edit_label(Kind::Source, "k0", Some(value));
        self.model.settle();
        self.edit(Kind::Rule, rule);
    }
}

#[test]
fn the_keys_of_a_missing_source_stay_unless_the_rule_ignores_it() {
    let remove = |scene: &mut Scene| {
        scene.lose_source();
        scene.write("k0", None);
    };
    check(|| Scene::new("Report").with_spec("{missingSourcePolicy: Ignore}"), &[("Ignore", None, remove)]);
    check(|| Scene::new("Report").with_spec("{missingSourcePolicy: Keep}"), &[("Keep", OUTLASTS, remove)]);
    let cases: [Case; 5] = [
        ("deleted", OUTLASTS, remove),
        ("a round later", OUTLASTS, |scene| {
            scene.lose_source();
            scene.model.settle();
            scene.write("k0", None);
        }),
        ("its default", OUTLASTS, |scene| {
            *scene = Scene::new("Report").with_spec(WITH_DEFAULT);
            scene.lose_source();
            scene.write("k0", Some("fallback"));
        }),
        ("a repair, a round later", None, |scene| {
            scene.lose_source();
            scene.model.settle();
            scene.edit_label(Kind::Widget, "k0", None);
            scene.write("k0", Some("x"));
        }),
        ("the target leaves the rule", None, |scene| {
            scene.edit_label(Kind::Widget, "tier", Some("gold"));
            scene.edit_spec("{targets: [{kind: Widget, selector: {matchLabels: {tier: gold}}}]}");
            scene.lose_source();
            scene.model.settle();
            scene.edit_label(Kind::Widget, "tier", None);
            scene.wait(10);
            scene.write("k0", None);
        }),
    ];
    check(|| Scene::new("Report"), &cases);
}

#[test]
fn a_rule_reports_a_missing_source_exactly_while_it_keeps_keys() {
    let mut scene = Scene::new("Report");
    scene.say("SourceMissing");
    assert_eq!(scene.model.outstanding(), ["ClusterSyncRule/a still reports SourceMissing"]);
    scene.lose_source();
    assert_eq!(scene.model.outstanding(), [""; 0]);
    scene.model.settle();
    assert_eq!(scene.model.outstanding(), [""; 0]);
    scene.say("Synced");
    assert_eq!(scene.model.outstanding(), ["ClusterSyncRule/a does not report the missing source of Widget/a"]);
}

#[test]
fn a_missing_source_excuses_no_key_that_the_rule_never_had_from_it() {
    let mut scene = Scene::new("Report");
    scene.edit_label(Kind::Source, "k0", None);
    scene.model.settle();
    scene.lose_source();
    assert_eq!(scene.model.outstanding(), [r#"Widget/a has (Labels, "k0") = Some("x"), not None"#]);
}

#[test]
fn the_keys_of_a_deleted_rule_stay_unless_it_removes_them() {
    for (spec, verdict, outstanding) in [("{}", OUTLASTS, 0), ("{deletionPolicy: Remove}", None, 1)] {
        let mut scene = Scene::new("Report").with_spec(spec);
        scene.delete_rule();
        assert_eq!(scene.model.outstanding().len(), outstanding);
        scene.wait(10);
        scene.write("k0", None);
        scene.assert_verdict(verdict);
    }
}

#[test]
fn a_later_rule_meets_an_orphan_as_a_found_key_or_as_someone_elses() {
    let cases: [Case; 5] = [
        ("no rule", THEIRS, |scene| {
            scene.delete_rule();
            scene.model.settle();
            scene.write("k0", None);
        }),
        ("another value", THEIRS, |scene| {
            scene.succeed("Report", "y");
            assert_eq!(scene.model.outstanding(), [""; 0]);
            scene.write("k0", Some("y"));
        }),
        ("another value, by force", None, |scene| {
            scene.succeed("Force", "y");
            assert_eq!(scene.model.outstanding().len(), 1);
            scene.write("k0", Some("y"));
        }),
        ("found, and changed with its source", None, |scene| {
            scene.succeed("Report", "x");
            scene.edit_label(Kind::Source, "k0", Some("y"));
            scene.write("k0", Some("y"));
        }),
        ("found, and dropped by its source", None, |scene| {
            scene.succeed("Report", "x");
            scene.model.settle();
            scene.edit_label(Kind::Source, "k0", None);
            scene.wait(10);
            scene.write("k0", None);
        }),
    ];
    check(|| Scene::new("Report"), &cases);
}
