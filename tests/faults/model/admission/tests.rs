//! Here a stand-in for the webhook misbehaves.

use serde_json::json;

use crate::model::scene::{Scene, id};
use crate::model::{Kind, label, set_entry};

type Change = (&'static str, Option<&'static str>);
/// The policy, an edit, the webhook's amendments, whether the call failed, and a part of the expected verdict.
type Case<'a> = (&'a str, Change, &'a [Change], bool, Option<&'a str>);

impl Scene {
    fn guarded(policy: &str) -> Self {
        Self::new(policy).with_spec("{admission: {}, labels: {include: [k*], set: {fixed: x}}}")
    }

    fn failing_closed() -> Self {
        Self::guarded("Report").with_spec("{admission: {failurePolicy: Fail}}")
    }

    /// Someone changes a label of the target, and the webhook amends that.
    fn request(&mut self, (key, value): Change, amendments: &[Change], has_failed_open: bool) {
        let mut object = self.model.object(&id(Kind::Widget)).clone();
        object["kind"] = json!("Widget");
        set_entry(&mut object, &label(key), value);
        self.stamp(&mut object);
        self.model.announce_request(&id(Kind::Widget), &object);
        for (key, value) in amendments {
            set_entry(&mut object, &label(key), *value);
        }
        self.observe(Kind::Widget, object);
        self.model.conclude_request(has_failed_open);
    }
}

#[test]
fn an_update_that_was_answered_keeps_every_held_key_and_takes_nothing() {
    let (wipe, edit, put_back): (Change, Change, Change) = (("k0", None), ("k0", Some("own")), ("k0", Some("x")));
    let cases: [Case; 11] = [
        ("Report", wipe, &[put_back], false, None),
        ("Report", wipe, &[], true, None),
        ("Report", wipe, &[], false, Some("passed admission, but has (Labels, \"k0\") = None")),
        ("Report", edit, &[put_back], false, None),
        ("Report", edit, &[], false, Some("passed admission")),
        ("Report", ("k1", None), &[], false, None),
        ("Report", ("k1", Some("new")), &[("k1", Some("x"))], false, Some("someone else's")),
        ("Report", ("k2", None), &[("k2", Some("x"))], false, Some("which no rule wanted")),
        ("TargetWins", edit, &[], false, None),
        ("TargetWins", edit, &[put_back], false, Some("someone else's")),
        ("TargetWins", wipe, &[], false, Some("passed admission")),
    ];
    for case @ (policy, change, amendments, has_failed_open, verdict) in cases {
        println!("{case:?}");
        let mut scene = Scene::guarded(policy);
        scene.request(change, amendments, has_failed_open);
        scene.assert_verdict(verdict);
    }
}

#[test]
fn a_key_that_waits_for_its_removal_is_neither_let_go_nor_removed_at_admission() {
    let mut scene = Scene::guarded("Report");
    scene.edit_label(Kind::Source, "k0", None);
    scene.request(("k0", None), &[], false);
    scene.assert_verdict(Some("passed admission"));

    let mut scene = Scene::new("Report").with_spec("{admission: {operations: []}}");
    scene.edit_label(Kind::Source, "k0", None);
    scene.wait(10);
    scene.request(("k2", None), &[("k0", None)], false);
    scene.assert_verdict(Some("admission removed"));
}

#[test]
fn a_rule_without_options_is_guarded_and_under_fail_no_failed_call_excuses_a_lost_key() {
    for (mut scene, has_failed_open, verdict) in [
        (Scene::new("Report"), false, Some("passed admission")),
        (Scene::new("Report").with_spec("{admission: {operations: []}}"), false, None),
        (Scene::failing_closed(), true, Some("passed admission")),
    ] {
        scene.request(("k0", None), &[], has_failed_open);
        scene.assert_verdict(verdict);
    }
}

#[test]
fn under_fail_a_new_object_has_its_literal_keys() {
    for (amendments, verdict) in [(&[("fixed", Some("x"))][..], None), (&[], Some("was created without"))] {
        let mut scene = Scene::failing_closed();
        scene.delete(Kind::Widget);
        scene.request(("k1", Some("own")), amendments, false);
        scene.assert_verdict(verdict);
    }
}
