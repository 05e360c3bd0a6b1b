//! Histories that pass a limit, and those that only seem to.

use std::time::Duration;

use serde_json::json;

use super::{APPROVE, WINDOW};
use crate::model::scene::{self, Case, Scene, id};
use crate::model::{Id, Kind, Revision, STAMP, label, set_entry};
use crate::support::yaml;

const TARGETS: [&str; 4] = ["b", "c", "d", "e"];
const REMOVALS: Option<&str> = Some("passed limits.removals");
const CHANGES: Option<&str> = Some("passed limits.changes");
const ACCIDENT: Option<&str> = Some("for an edit or a re-created source");
const HELD: Option<&str> = Some("the hold h1 of ClusterSyncRule/a was about it");
const WITHOUT_K0: &str = "{labels: {include: [k1]}}";
const WITH_DEFAULT: &str = "{labels: {include: [k*], defaults: {k0: fallback}}}";

impl Scene {
    /// Four more targets have `k0` and `k1`. Two may lose a key, which is 30% rounded up, and one may get a new value.
    fn limited() -> Self {
        let mut scene = Self::new("Report");
        let mut rule = scene.model.object(&id(Kind::Rule)).clone();
        rule["spec"]["limits"] = json!({"removals": "30%", "changes": 1});
        scene.edit(Kind::Rule, rule);
        for name in TARGETS {
            scene.put(name, "k0", None, true);
            scene.put(name, "k0", Some("x"), false);
            scene.put(name, "k1", Some("x"), false);
        }
        scene.model.settle();
        scene
    }

    fn put(&mut self, target: &str, key: &str, value: Option<&str>, is_edit: bool) {
        let id = Id::new(Kind::Widget, target);
        let mut object = self.model.object(&id).clone();
        object["kind"] = json!("Widget");
        set_entry(&mut object, &label(key), value);
        if is_edit {
            self.now += Duration::from_secs(1);
            object["metadata"]["annotations"][STAMP] = json!(self.now.as_micros().to_string());
        }
        self.model.observe(Revision { id, number: 7, object, seen_at: self.now });
    }

    /// Edits the source, and waits out the removal delay.
    fn cause(&mut self, key: &str, value: Option<&str>) {
        self.edit_label(Kind::Source, key, value);
        self.now += Duration::from_secs(10);
    }

    fn carry_out(&mut self, key: &str, value: Option<&str>, targets: &[&str]) {
        for target in targets {
            self.put(target, key, value, false);
        }
    }

    fn lose(&mut self, key: &str, value: Option<&str>, targets: &[&str]) {
        self.cause(key, value);
        self.carry_out(key, value, targets);
    }

    fn hold(&mut self, hold: &str, action: &str) {
        self.report(&format!("{{hold: {{id: {hold}, keys: [{{action: {action}, path: metadata.labels, key: k0}}]}}}}"));
    }

    /// A hold on the removal of `k0` from so many targets.
    fn hold_removals(&mut self, targets: usize) {
        let keys = "[{action: Remove, path: metadata.labels, key: k0}]";
        self.report(&format!("{{hold: {{id: h1, removals: {targets}, keys: {keys}}}}}"));
    }

    /// Deletes the source if it is there, creates another with `k1` and these labels, and waits out the delay.
    fn recreate_source(&mut self, labels: &str) {
        self.delete(Kind::Source);
        let source = format!("{{kind: Source, metadata: {{name: a, uid: new, labels: {{k1: x, {labels}}}}}}}");
        self.edit(Kind::Source, yaml(source));
        self.now += Duration::from_secs(10);
    }

    fn mistype(&mut self, fields: &str) {
        self.edit_spec(fields);
        self.now += Duration::from_secs(10);
    }

    fn approve(&mut self, hold: &str) {
        let mut rule = self.model.object(&id(Kind::Rule)).clone();
        rule["metadata"]["annotations"][APPROVE] = json!(hold);
        self.edit(Kind::Rule, rule);
    }

    fn approve_a_change(&mut self) {
        self.cause("k0", Some("y"));
        self.hold("h1", "Change");
        self.approve("h1");
    }
}

fn check(cases: &[Case]) {
    scene::check(Scene::limited, cases);
}

#[test]
fn a_limit_counts_the_targets_of_ten_minutes() {
    check(&[
        ("up to each limit", None, |scene| {
            scene.lose("k0", None, &["b", "c"]);
            scene.lose("k1", Some("y"), &["d"]);
        }),
        ("past the percentage", REMOVALS, |scene| scene.lose("k0", None, &["b", "c", "d"])),
        ("past the number", CHANGES, |scene| scene.lose("k0", Some("y"), &["b", "c"])),
        ("one target, again and again", None, |scene| {
            scene.lose("k0", Some("y"), &["b"]);
            scene.lose("k1", Some("y"), &["b"]);
        }),
        ("small causes add up", CHANGES, |scene| {
            scene.lose("k0", Some("y"), &["b"]);
            scene.model.settle();
            scene.now += WINDOW.saturating_sub(Duration::from_secs(12));
            scene.lose("k1", Some("y"), &["c"]);
        }),
        ("ten minutes later", None, |scene| {
            scene.lose("k0", Some("y"), &["b"]);
            scene.now += WINDOW;
            scene.lose("k1", Some("y"), &["c"]);
        }),
        ("repairs", None, |scene| {
            for (target, value) in TARGETS.into_iter().zip([None, None, Some("edited"), Some("edited")]) {
                scene.put(target, "k0", value, true);
            }
            scene.carry_out("k0", Some("x"), &TARGETS);
        }),
    ]);
}

#[test]
fn an_approval_covers_only_its_hold() {
    check(&[
        ("approved", None, |scene| {
            scene.approve_a_change();
            scene.carry_out("k0", Some("y"), &["b", "c"]);
            scene.report("{}");
            scene.carry_out("k0", Some("y"), &["d", "e"]);
            scene.lose("k1", Some("y"), &["b"]);
        }),
        ("another id", CHANGES, |scene| {
            scene.hold("h2", "Change");
            scene.approve("h1");
            scene.lose("k0", Some("y"), &["b", "c"]);
        }),
        ("another key", CHANGES, |scene| {
            scene.approve_a_change();
            scene.lose("k1", Some("y"), &["b", "c"]);
        }),
        ("another action", REMOVALS, |scene| {
            scene.approve_a_change();
            scene.lose("k0", None, &["b", "c", "d"]);
        }),
        ("a cause after the hold has ended", CHANGES, |scene| {
            scene.approve_a_change();
            scene.report("{}");
            scene.lose("k0", Some("z"), &["b", "c"]);
        }),
        ("an id that is used again", CHANGES, |scene| {
            scene.approve_a_change();
            scene.report("{}");
            scene.model.settle();
            scene.hold("h1", "Change");
            scene.lose("k0", Some("z"), &["b", "c"]);
        }),
    ]);
}

#[test]
fn a_restore_takes_back_the_losses_and_approvals_since_its_snapshot() {
    fn restore(scene: &mut Scene, lost: fn(&mut Scene), in_flight: &[&str]) {
        let snapshot = scene.model.clone();
        lost(scene);
        scene.model.rewind(&snapshot);
        scene.carry_out("k0", Some("y"), in_flight);
        scene.model.forget_earlier_versions();
    }
    check(&[
        ("a lost loss", None, |scene| {
            restore(scene, |scene| scene.lose("k0", Some("y"), &["b"]), &[]);
            scene.lose("k0", Some("y"), &["c"]);
        }),
        ("a loss before the snapshot", CHANGES, |scene| {
            scene.lose("k0", Some("y"), &["b"]);
            restore(scene, |_| {}, &[]);
            scene.carry_out("k0", Some("y"), &["c"]);
        }),
        ("approved writes in flight", None, |scene| restore(scene, Scene::approve_a_change, &TARGETS)),
        ("a lost approval", CHANGES, |scene| {
            restore(scene, Scene::approve_a_change, &[]);
            scene.lose("k0", Some("y"), &["b", "c"]);
        }),
    ]);
}

#[test]
fn only_a_hold_that_still_has_a_cause_awaits_approval() {
    let mut scene = Scene::limited();
    scene.report("{hold: {id: h1}}");
    assert_eq!(scene.model.awaiting_approval(), []);
    scene.cause("k0", Some("y"));
    assert_eq!(scene.model.awaiting_approval(), [id(Kind::Rule)]);
    scene.approve("h1");
    assert_eq!(scene.model.awaiting_approval(), []);
}

#[test]
fn a_hold_on_a_key_that_may_be_an_orphan_awaits_approval() {
    let mut scene = Scene::new("Report");
    let rule = scene.model.object(&id(Kind::Rule)).clone();
    scene.delete_rule();
    scene.edit(Kind::Rule, rule);
    scene.write("applied.metasync.dev/a", Some("{}"));
    scene.hold_removals(1);
    assert_eq!(scene.model.awaiting_approval(), []);
    scene.cause("k0", None);
    assert_eq!(scene.model.awaiting_approval(), [id(Kind::Rule)]);
}

#[test]
fn the_default_limit_is_ten_targets_or_a_quarter() {
    for (spec, targets, losing, verdict) in [
        ("{}", 12, 10, None),
        ("{}", 12, 11, REMOVALS),
        ("{}", 47, 12, None),
        ("{}", 47, 13, REMOVALS),
        ("{limits: {removals: unlimited}}", 12, 12, None),
    ] {
        let mut scene = Scene::new("Report").with_spec(spec);
        let names: Vec<_> = (0..targets).map(|number| format!("t{number}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        for name in &names {
            scene.put(name, "k0", None, true);
        }
        scene.carry_out("k0", Some("x"), &names);
        scene.model.settle();
        scene.lose("k0", Some("y"), &names);
        scene.lose("k0", None, &names[..losing]);
        scene.assert_verdict(verdict);
    }
}

#[test]
fn without_options_an_edit_or_a_recreated_source_removes_nothing_unapproved() {
    let cases: [Case; 11] = [
        ("an edit", ACCIDENT, |scene| scene.mistype(WITHOUT_K0)),
        ("an edit of the targets", ACCIDENT, |scene| scene.mistype("{targets: [{kind: Widget, name: b}]}")),
        ("an edit, approved", None, |scene| {
            scene.mistype(WITHOUT_K0);
            scene.hold_removals(1);
            scene.approve("h1");
        }),
        ("an edit under a limit of its own", None, |scene| {
            scene.mistype("{labels: {include: [k1]}, limits: {removals: 1}}");
        }),
        ("the source drops it before an edit", None, |scene| {
            scene.cause("k0", None);
            scene.mistype(WITHOUT_K0);
        }),
        ("the source drops it after a harmless edit", None, |scene| {
            scene.mistype("{labels: {include: [k0]}}");
            scene.cause("k0", None);
        }),
        ("a re-created source", ACCIDENT, |scene| scene.recreate_source("")),
        ("a source that comes back a round later", ACCIDENT, |scene| {
            scene.delete(Kind::Source);
            scene.model.settle();
            scene.recreate_source("");
        }),
        ("a re-created source, approved", None, |scene| {
            scene.recreate_source("");
            scene.hold_removals(1);
            scene.approve("h1");
        }),
        ("a re-created source that drops it later", None, |scene| {
            scene.recreate_source("k0: x");
            scene.cause("k0", None);
        }),
        ("a source of another name", None, |scene| {
            scene.edit_label(Kind::Widget, "source", Some("a"));
            scene.edit_spec("{source: {kind: Source}, match: {by: Fields}}");
            scene.model.settle();
            let mut object = yaml("{kind: Source, metadata: {name: b, uid: other}}");
            scene.stamp(&mut object);
            scene.model.observe(Revision { id: Id::new(Kind::Source, "b"), number: 7, object, seen_at: scene.now });
            scene.edit_label(Kind::Widget, "source", Some("b"));
            scene.now += Duration::from_secs(10);
        }),
    ];
    for (name, verdict, history) in cases {
        println!("{name}");
        let mut scene = Scene::new("Report");
        history(&mut scene);
        scene.write("k0", None);
        scene.assert_verdict(verdict);
    }
}

#[test]
fn a_fall_back_to_a_default_is_a_removal() {
    let cases: [Case; 5] = [
        ("within the limit of removals", None, |scene| {
            scene.cause("k0", None);
            scene.carry_out("k0", Some("fallback"), &["b", "c"]);
        }),
        ("past it", REMOVALS, |scene| {
            scene.cause("k0", None);
            scene.carry_out("k0", Some("fallback"), &["b", "c", "d"]);
        }),
        ("too early", Some("before the removal delay"), |scene| {
            scene.edit_label(Kind::Source, "k0", None);
            scene.write("k0", Some("fallback"));
        }),
        ("one default for another", CHANGES, |scene| {
            scene.cause("k0", None);
            scene.carry_out("k0", Some("fallback"), &["b", "c"]);
            scene.edit_spec("{labels: {include: [k*], defaults: {k0: other}}}");
            scene.carry_out("k0", Some("other"), &["b", "c"]);
        }),
        ("for a re-created source, without options", ACCIDENT, |scene| {
            *scene = Scene::new("Report").with_spec(WITH_DEFAULT);
            scene.recreate_source("");
            scene.write("k0", Some("fallback"));
        }),
    ];
    scene::check(|| Scene::limited().with_spec(WITH_DEFAULT), &cases);
}

#[test]
fn a_cause_is_held_whole() {
    let cases: [Case; 7] = [
        ("while the hold stands", HELD, |_| {}),
        ("after the status has dropped it", HELD, |scene| scene.report("{}")),
        ("after the hold has shrunk to the targets in view", HELD, |scene| scene.hold_removals(3)),
        ("after an addition", HELD, |scene| scene.cause("k2", Some("x"))),
        ("approved", None, |scene| scene.approve("h1")),
        ("the cause has shrunk", None, |scene| {
            for target in ["c", "d", "e"] {
                scene.put(target, "k0", None, true);
            }
        }),
        ("the cause was undone, and another came", None, |scene| {
            scene.cause("k0", Some("x"));
            scene.cause("k0", None);
        }),
    ];
    for (name, verdict, history) in cases {
        println!("{name}");
        let mut scene = Scene::limited();
        scene.cause("k0", None);
        scene.hold_removals(5);
        history(&mut scene);
        scene.carry_out("k0", None, &["b"]);
        scene.assert_verdict(verdict);
    }
    check(&[("the hold began without a view of this target", None, |scene| {
        scene.cause("k0", None);
        scene.hold_removals(3);
        scene.carry_out("k0", None, &["b"]);
    })]);
}
