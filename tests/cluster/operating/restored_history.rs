//! etcd is restored from a snapshot, so what the operator has seen since never happened.

use serde_json::Value;

use crate::support::{Object, Operator, PlaneOptions, Revisions, Test};

/// Far more than a restart and a test's own edits make up for.
const LOST_WRITES: usize = 200;

/// The snapshot has `zone` on source and target. The lost history removes it, and adds a rule that sets `lost`.
struct Scene {
    operator: Operator,
    source: Object,
    target: Object,
    rule: Object,
    unrelated: Object,
    target_in_snapshot: Value,
    t: Test,
}

impl Scene {
    fn new() -> Self {
        let t = Test::private(PlaneOptions { without_audit: true, ..PlaneOptions::default() });
        let (source, target) = t.pair("{team: red, zone: a}", "{}");
        let (rule, unrelated) = (t.copy_rule("{}"), t.config_map("{name: unrelated}"));
        let operator = t.operator();
        rule.wait_synced();
        let target_in_snapshot = target.get();
        t.plane.snapshot_etcd();

        for _ in 0..LOST_WRITES {
            touch(&unrelated);
        }
        source.label("{zone: null}");
        t.set_rule("lost", "{lost: 'yes'}", "{}").wait_synced();
        target.wait_labels("{team: red, lost: 'yes'}");
        Self { operator, source, target, rule, unrelated, target_in_snapshot, t }
    }

    /// Returns the target's revisions from the snapshot on.
    fn restore(&self) -> Revisions {
        self.t.plane.restore_etcd();
        let revisions = self.target.watch();
        assert_eq!(self.target.get(), self.target_in_snapshot, "it wrote from its old cache");
        revisions
    }

    fn assert_follows_the_new_history(&self, revisions: &Revisions) {
        self.target.wait_labels("{team: blue, zone: a}");
        self.rule.wait_synced();
        self.rule.write_through(&self.target);
        revisions.assert_label_stayed("zone");
        for revision in revisions.all() {
            assert!(revision["metadata"]["labels"]["lost"].is_null(), "a rule that is gone wrote {revision:#}");
        }
    }
}

/// Returns the revision that this made.
fn touch(object: &Object) -> u64 {
    let object = object.annotate(format!("{{touched: n{}}}", fastrand::u64(..)));
    object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).expect("a revision")
}

#[test]
fn a_restore_with_a_quick_restart_is_noticed() {
    let scene = Scene::new();
    let revisions = scene.restore();
    scene.source.label("{team: blue}");
    scene.assert_follows_the_new_history(&revisions);
}

#[test]
fn a_restore_is_noticed_though_no_request_failed() {
    let scene = Scene::new();
    scene.operator.freeze();
    let revisions = scene.restore();
    scene.operator.thaw();
    scene.source.label("{team: blue}");
    scene.assert_follows_the_new_history(&revisions);
}

#[test]
fn a_restore_is_noticed_though_the_new_history_has_passed_the_old() {
    let scene = Scene::new();
    scene.operator.freeze();
    let position = touch(&scene.unrelated);
    let revisions = scene.restore();

    // A watch that resumes at its old position misses the source's edit, and sees the target's.
    scene.source.label("{team: blue}");
    while touch(&scene.unrelated) <= position {}
    touch(&scene.target);
    scene.operator.thaw();
    scene.assert_follows_the_new_history(&revisions);
}

#[test]
fn a_restore_is_noticed_though_every_watch_had_ended_in_peace() {
    let scene = Scene::new();
    scene.operator.freeze();
    let position = touch(&scene.unrelated);
    // It began later than the operator's watches, and lasts as long.
    scene.t.get("/api/v1/namespaces/$ID/secrets?watch=true&timeoutSeconds=20").expect("watch");
    let revisions = scene.restore();

    scene.source.label("{team: blue}");
    while touch(&scene.unrelated) <= position {}
    touch(&scene.target);
    // A shorter stall is put down to load.
    scene.t.get("/api/v1/namespaces/$ID/secrets?watch=true&timeoutSeconds=5").expect("watch");
    scene.operator.thaw();
    scene.assert_follows_the_new_history(&revisions);
}
