//! Admission of updates: keys are put back, by the ownership table.

use serde_json::{Value, json};

use crate::support::{Admitting, Object, Operator, Test, assert_mentions, eventually, yaml};

/// The widget `a` has `team` from the rule, and `equal` and `other` from its creator.
fn scene(t: &Admitting, args: &[&str], changes: &str) -> (Operator, Object, Object, Object) {
    let source =
        t.config_map("{name: source, labels: {team: crimson, equal: x, other: ours}, annotations: {owner: ann}}");
    let widget = t.widget("{name: a, labels: {equal: x, other: theirs}}");
    let (replica, rule) = (t.replica(args), t.guard("copy", changes));
    rule.wait_reason("Conflict");
    t.wait_admitted(&rule, "{}");
    (replica, rule, source, widget)
}

fn labels(answer: &Value) -> &Value {
    &answer["metadata"]["labels"]
}

#[test]
fn a_wipe_or_an_edit_is_undone_with_a_warning_and_other_peoples_keys_stay_theirs() {
    let t = Admitting::on(Test::shared());
    let (replica, rule, _, widget) = scene(&t, &[], "{}");
    let (audit, revisions, reviews) = (t.audit(), widget.watch(), replica.reviews());

    widget.merge("{spec: {size: 1}}");
    assert_eq!(replica.reviews(), reviews, "no key changed, so there is no call");
    widget.label("{team: null}");
    widget.by("editor").label("{team: blue}");
    widget.merge("{metadata: {annotations: null}}");
    widget.annotate("{applied.metasync.dev/$ID-copy: nonsense, owner: bob}");
    let said = t.kubectl("label widgets.$ID.example.com a team-");
    assert_mentions(&said.stderr, &["Warning", "\"team\"", &rule.name]);
    assert!(!said.stderr.contains("crimson") && said.code == Some(0), "{said:?}");
    // A field manager's name does not make a write metasync's own.
    assert_eq!(widget.by("metasync/other").label("{team: null}")["metadata"]["labels"]["team"], "crimson");
    assert_eq!(revisions.all().len(), 1, "{:#?}", revisions.all());

    let mixed = widget.label("{team: null, equal: edited, other: edited, new: x}");
    assert_eq!(*labels(&mixed), yaml("{team: crimson, equal: edited, other: edited, new: x}"));
    widget.label("{equal: x}");
    let wiped = widget.merge("{metadata: {labels: null, annotations: null, managedFields: [{}]}}");
    assert_eq!(*labels(&wiped), yaml("{team: crimson, equal: x, other: ours}"));
    rule.wait_synced();
    assert_eq!(audit.writes_to("widgets").len(), 0);
    rule.assert_keeps_secret(&replica, &["crimson"]);
}

#[test]
fn what_a_delay_or_a_limit_holds_back_is_put_back_as_it_was() {
    let t = Admitting::on(Test::shared());
    let (_replica, rule, source, widget) = scene(&t, &[], "{removalDelay: 1h, limits: {changes: 0}}");
    source.merge("{metadata: {labels: {team: blue}, annotations: {owner: null}}}");
    rule.wait_reason("LimitExceeded");
    let revisions = widget.watch();
    widget.merge("{metadata: {labels: {team: null}, annotations: null}}");
    widget.label("{team: green}");
    revisions.assert_none();
    assert_eq!(widget.label("{new: x}")["metadata"]["labels"]["team"], "crimson");

    rule.merge("{spec: {suspend: true}}");
    rule.wait_reason("Suspended");
    eventually("the rule to let go", || labels(&widget.label("{team: null}"))["team"].is_null());
}

#[test]
fn held_keys_are_put_back_with_no_leader_and_no_source() {
    let t = Admitting::on(Test::shared());
    let (mut first, _, _, widget) = scene(&t, &[], "{}");
    t.balancer.route(&[]);
    first.kill();
    t.create(
        "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: metasync-$ID},
          spec: {holderIdentity: nobody, leaseDurationSeconds: 3600, renewTime: '2100-01-01T00:00:00.000000Z'}}",
    );
    let blind = t.account("blind");
    blind.grant_operator_basics();
    blind.grant(
        "[{apiGroups: [$ID.example.com, '', admissionregistration.k8s.io],
           resources: [widgets, secrets, mutatingwebhookconfigurations], verbs: [list, watch]}]",
    );
    let standby = t.replica_as(&blind, &["--leader-elect"]);

    let revisions = widget.watch();
    widget.merge("{metadata: {labels: {team: null}, annotations: null}}");
    widget.label("{team: blue}");
    revisions.assert_none();
    assert!(standby.metric("metasync_leader", &[]) < 1.0);
}

/// The server keeps the keys of a custom resource through such a write, but would drop their managers.
#[test]
fn a_wipe_through_the_status_of_a_custom_resource_leaves_the_rule_its_claims() {
    let t = Admitting::on(Test::shared());
    let crd = t.object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.$ID.example.com");
    crd.update(|crd| crd["spec"]["versions"][0]["subresources"] = json!({"status": {}}));
    let (_replica, _, _, widget) = scene(&t, &[], "{}");
    let (before, patch) = (widget.get(), yaml("{metadata: {labels: null, annotations: null}}"));
    let after = t.request("PATCH", &format!("{}/status", widget.url()), "application/merge-patch+json", &patch);
    let after = after.expect("patch the status");
    for map in ["labels", "annotations"] {
        assert_eq!(after["metadata"][map], before["metadata"][map]);
    }
    let ours = &after["metadata"]["managedFields"][0];
    assert_eq!(ours["manager"], t.expand("metasync/$ID-copy"));
    assert_mentions(&ours["fieldsV1"], &["f:team", "f:owner"]);
}

#[test]
fn a_forced_apply_of_another_value_is_a_conflict_and_the_key_is_back_in_the_write_that_drops_it() {
    let t = Admitting::on(Test::shared());
    let (_replica, _, _, widget) = scene(&t, &[], "{}");
    let apply = |labels: &str| {
        let (url, manifest) = (
            format!("{}?force=true", widget.url()),
            t.text(&format!("{{$W, metadata: {{name: a, labels: {labels}}}}}")),
        );
        t.by("applier").request("PATCH", &url, "application/apply-patch+yaml", &t.parse(manifest)).expect("apply")
    };
    let revisions = widget.watch();
    assert_eq!(labels(&apply("{team: blue}"))["team"], "blue");
    assert_eq!(labels(&apply("{}"))["team"], "crimson");
    revisions.assert_label_stayed("team");
}
