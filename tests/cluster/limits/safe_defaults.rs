//! A rule with no option set loses no label by accident, however many targets it has, and whether or not an operator
//! runs when the accident happens.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    Groups, Object, Operator, PlaneOptions, Remote, Test, assert_mentions, column, copy_labels, here, through, yaml,
};

const NO_OPTIONS: &str = "{removalDelay: null}";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Accident {
    MistypedKey,
    MistypedSelector,
    RecreatedSource,
    DeletedSource,
    /// Only where that is many targets.
    DroppedKey,
}

impl Accident {
    fn happen(self, t: &Groups, rule: &Object) {
        match self {
            Self::MistypedKey => drop(rule.merge("{spec: {labels: {include: [taem, tier]}}}")),
            Self::MistypedSelector => drop(rule.merge(json!({"spec": {"targets": t.targets("blk")}}))),
            Self::RecreatedSource => {
                t.sources[0].delete();
                t.config_map("{name: s0, labels: {tier: golden}}");
            }
            Self::DeletedSource => t.sources[0].delete(),
            Self::DroppedKey => drop(t.sources[0].label("{team: null}")),
        }
    }

    fn undo(self, t: &Groups, rule: &Object) {
        match self {
            Self::MistypedKey | Self::MistypedSelector => drop(rule.merge(json!({"spec": t.spec(NO_OPTIONS)}))),
            Self::RecreatedSource | Self::DroppedKey => drop(t.sources[0].label(Groups::LABELS)),
            Self::DeletedSource => drop(t.create_source("s0")),
        }
    }

    fn wait_until_reported(self, rule: &Object, targets: usize) {
        let cause = match self {
            Self::MistypedKey | Self::MistypedSelector => "the rule was edited",
            Self::RecreatedSource => "deleted and created again",
            Self::DroppedKey => "more than a quarter",
            Self::DeletedSource => {
                rule.wait_reason("SourceMissing");
                rule.wait_counts(&format!("{{matched: {targets}, withoutSource: {targets}}}"));
                return assert_mentions(rule.ready_message(), &["Keep", "Ignore"]);
            }
        };
        rule.wait_hold(targets, 0);
        let approve = format!("metasync approve csync/{}", rule.name);
        assert_mentions(rule.ready_message(), &[cause, "team", &approve, "limits.removals: unlimited"]);
    }
}

fn while_down(operator: &mut Operator, is_down: bool, action: impl FnOnce()) {
    if is_down {
        operator.kill();
    }
    action();
    if is_down {
        operator.restart();
    }
}

fn lose_nothing(t: &Groups, targets: usize, is_down: bool) {
    use Accident::{DeletedSource, DroppedKey, MistypedKey, MistypedSelector, RecreatedSource};
    let mut operator = t.operator();
    let rule = t.rule(t.spec(NO_OPTIONS));
    // In stages, so that a slow machine has the time of several waits.
    for part in 1..=4 {
        rule.wait("progress", |rule| rule["status"]["targets"]["synced"].as_u64() >= Some((part * targets / 4) as u64));
    }
    rule.wait_no_hold();
    let versions = t.versions();

    let accidents = [MistypedKey, MistypedSelector, RecreatedSource, DeletedSource, DroppedKey];
    for accident in accidents.into_iter().filter(|it| *it != DroppedKey || targets > 10) {
        println!("{accident:?}");
        while_down(&mut operator, is_down, || accident.happen(t, &rule));
        accident.wait_until_reported(&rule, targets);
        accident.undo(t, &rule);
        rule.wait_no_hold();
        // A key that goes before a target has met the new source counts as one that the source came back without.
        rule.wait_counts(&format!("{{matched: {targets}, synced: {targets}}}"));
        assert!(t.versions() == versions, "a target has a new revision");
    }

    let revisions = t.named("n1").watch();
    while_down(&mut operator, is_down, || rule.delete());
    // In stages too. The targets are written in the order of their names.
    let names: BTreeSet<_> = (1..targets).map(|number| format!("n{number}")).collect();
    for name in names.iter().step_by(250) {
        t.named(name).wait_released();
    }
    rule.wait_gone();
    revisions.assert_label_stayed("team");
    assert_eq!(t.count("team=crimson,tier=golden"), targets);
}

#[test]
fn two_targets_lose_nothing() {
    lose_nothing(&Groups::of(&[2]), 2, false);
}

#[test]
fn two_targets_lose_nothing_to_what_happens_while_no_operator_runs() {
    lose_nothing(&Groups::of(&[2]), 2, true);
}

#[test]
fn two_thousand_targets_lose_nothing_whether_or_not_an_operator_runs() {
    let t = Groups::on(Test::private(PlaneOptions::default()), &[2000]);
    lose_nothing(&t, 2000, false);
    t.request("DELETE", &t.named("any").collection, "application/json", &json!(null)).unwrap();
    t.many(0..2000, |_| "{labels: {app: bulk}, spec: {source: s0}}".to_owned());
    lose_nothing(&t, 2000, true);
}

#[test]
fn a_source_whose_secret_comes_to_lead_to_another_cluster_takes_no_key_away() {
    for is_down in [false, true] {
        let t = Test::shared();
        let (wrong, right) = (Remote::on(&t.plane, &t, "wrong"), Remote::shared(&t));
        // It is the older one, so its age gives nothing away.
        wrong.config_map("{name: source, labels: {tier: gold}}");
        right.config_map("{name: source, labels: {team: red, tier: gold}}");
        let target = t.config_map("{name: target}");
        let mut operator = t.operator();
        let rule = t.rule(copy_labels(&through("remote", "source"), &[here("target")]));
        rule.wait_synced();
        let revisions = target.watch();

        while_down(&mut operator, is_down, || drop(t.kubeconfig_secret("remote", wrong.account.config())));

        let id = rule.wait_hold(1, 0);
        assert_mentions(rule.ready_message(), &["its Secret leads to another server"]);
        revisions.assert_label_stayed("team");
        rule.approve(&id);
        target.wait_labels("{tier: gold}");
    }
}

#[test]
fn a_source_whose_secret_leads_back_takes_no_key_away_while_another_target_lacks_its_source() {
    let t = Test::shared();
    let (second, first) = (Remote::on(&t.plane, &t, "second"), Remote::shared(&t));
    let source = first.config_map("{name: source, labels: {team: red, tier: gold}}");
    first.config_map("{name: other, labels: {team: red}}");
    second.config_map("{name: source, labels: {team: red, tier: silver}}");
    let target = t.config_map("{name: target, labels: {from: source}}");
    t.config_map("{name: orphan, labels: {from: other}}");
    let _operator = t.operator();
    let rule = t.rule(
        "{source: {apiVersion: v1, kind: ConfigMap, namespace: $ID, kubeConfig: {secretRef: {name: remote}}},
          targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchExpressions: [{key: from, operator: Exists}]}}],
          match: {by: Fields, fields: [{source: metadata.name, target: metadata.labels.from}]},
          labels: {include: [team, tier]}, removalDelay: 0s}",
    );
    rule.wait_synced();
    t.kubeconfig_secret("remote", second.account.config());
    target.wait_labels("{from: source, team: red, tier: silver}");
    rule.wait_reason("SourceMissing");

    source.label("{team: null}");
    t.kubeconfig_secret("remote", first.account.config());

    rule.wait_hold(1, 0);
    target.wait_labels("{from: source, team: red, tier: gold}");
}

#[test]
fn a_cluster_that_its_secret_leads_back_to_loses_no_key_to_what_happened_meanwhile() {
    let t = Test::shared();
    let (second, first) = (Remote::on(&t.plane, &t, "second"), Remote::shared(&t));
    let source = t.config_map("{name: source, labels: {team: red}}");
    let (target, twin) = (first.config_map("{name: target}"), second.config_map("{name: target}"));
    let mut operator = t.operator();
    let rule = t.rule(copy_labels(&here("source"), &[through("remote", "target")]));
    rule.wait_synced();
    let server = |rule: &Value| rule["status"]["checked"]["targetServers"].clone();
    let earlier = server(&rule.wait("a known server", |rule| server(rule).is_string()));
    let revisions = target.watch();

    while_down(&mut operator, true, || {
        t.kubeconfig_secret("remote", second.account.config());
        source.delete();
        t.config_map("{name: source, labels: {tier: gold}}");
    });
    twin.wait_labels("{tier: gold}");
    rule.wait("the other server", |rule| server(rule) != earlier);
    while_down(&mut operator, true, || drop(t.kubeconfig_secret("remote", first.account.config())));

    rule.wait_hold(1, 0);
    assert_mentions(rule.ready_message(), &["a cluster has come back"]);
    revisions.assert_label_stayed("team");
}

#[test]
fn the_additions_and_changes_of_an_edit_go_ahead_and_its_removals_when_they_are_approved() {
    let t = Groups::of(&[2]);
    let _operator = t.operator();
    let rule = t.synced_rule("{}");
    let edit = "{labels: {include: [taem], set: {tier: silver, added: x}}}";
    let plan = t.plan(&t.rule_file(edit), "").findings();
    assert_mentions(plan, &["removals on 2 targets would be held", "the rule was edited", "unlimited"]);

    t.rule(t.spec(edit));

    let id = rule.wait_hold(2, 0);
    t.wait_count("team=crimson,tier=silver,added=x", 2);
    rule.approve(&id);
    t.wait_count("team", 0);
    rule.wait_no_hold();
}

#[test]
fn the_field_that_the_message_names_turns_the_hold_off() {
    let t = Groups::of(&[12]);
    let _operator = t.operator();
    let rule = t.synced_rule("{}");
    rule.merge("{spec: {labels: {include: [tier]}}}");
    rule.wait_hold(12, 0);

    rule.merge("{spec: {limits: {removals: unlimited}}}");

    t.wait_count("team", 0);
    t.sources[0].label("{tier: null}");
    t.wait_count("tier", 0);
    rule.wait_no_hold();
}

#[test]
fn a_hold_outlasts_a_suspension_and_a_dry_run() {
    let t = Groups::of(&[2]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{}");
    let versions = t.versions();
    rule.merge(json!({"spec": {"targets": t.targets("blk")}}));
    rule.wait_hold(2, 0);

    for (field, reason) in [("suspend", "Suspended"), ("dryRun", "DryRun")] {
        rule.merge(json!({"spec": {field: true}}));
        rule.wait_reason(reason);
        operator.restart();
        rule.merge(json!({"spec": {field: false}}));
        rule.wait_hold(2, 0);
    }

    assert_eq!(t.versions(), versions);
}

#[test]
fn more_than_ten_targets_and_more_than_a_quarter_are_held() {
    // The targets that lose a key, and the others
    for (losing, others, is_held) in [(10, 1, false), (11, 1, true), (12, 36, false), (13, 36, true)] {
        let t = Groups::of(&[losing, others]);
        let source = |labels| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: s0, labels: {labels}}}}}");
        t.sources[0].delete();
        t.apply(source(Groups::LABELS));
        let _operator = t.operator();
        let rule = t.synced_rule("{}");
        let plan = yaml(t.plan(&source("{tier: silver}"), "-n $ID --with-objects -o json").stdout);
        assert_eq!(plan["holds"][0]["removals"], json!(is_held.then_some(losing)), "{losing} of {others}");

        t.apply(source("{tier: silver}"));

        t.wait_count("tier=silver", losing);
        if is_held {
            rule.wait_hold(losing, 0);
        }
        t.wait_count("team", if is_held { losing + others } else { others });
    }
}

#[test]
fn only_a_limit_that_the_rule_sets_holds_a_deletion_that_removes() {
    let t = Groups::of(&[12]);
    let _operator = t.operator();
    let rule = t.synced_rule("{deletionPolicy: Remove}");
    t.sources[0].label("{team: null}");
    rule.wait_hold(12, 0);

    rule.delete();

    rule.wait_gone();
    assert_eq!((t.count("team"), t.count("tier")), (0, 0));
}

#[test]
fn a_missing_source_is_reported_for_targets_that_keep_keys_and_each_remedy_works() {
    let t = Groups::of(&[2, 1]);
    let mut operator = t.operator();
    t.create_target("never-paired", "none");
    let leaving = t.named("n1");
    leaving.merge("{metadata: {finalizers: [example.com/linger]}}");
    leaving.delete();
    let rule = t.synced_rule("{removalDelay: 2s}");

    t.sources[0].delete();

    assert_eq!(column(&rule.wait_reason("SourceMissing")["problems"], "/object/name"), ["n0"]);
    let revisions = rule.watch();
    operator.restart();
    t.let_a_target_pass(&rule);
    assert!(revisions.all().iter().all(|rule| rule["status"]["conditions"][0]["reason"] == "SourceMissing"));
    rule.merge("{spec: {missingSourcePolicy: Keep}}");
    rule.wait_no_hold();
    assert_eq!(t.count("team"), 3);
    rule.merge("{spec: {missingSourcePolicy: Ignore}}");
    t.wait_count("team", 1);
}

#[test]
fn undoing_a_cause_bit_by_bit_releases_none_of_its_rest() {
    let t = Groups::of(&[1; 12]);
    let mut operator = t.operator();
    let rule = t.synced_rule("{}");
    let versions = t.versions();
    while_down(&mut operator, true, || t.sources.iter().for_each(|source| drop(source.label("{team: null}"))));

    for (restored, source) in t.sources.iter().enumerate() {
        rule.wait_hold(12 - restored, 0);
        source.label(Groups::LABELS);
    }

    rule.wait_no_hold();
    assert_eq!((t.versions(), rule.at("/status/recentLosses")), (versions, json!(null)));
}

#[test]
fn a_source_that_stops_pairing_for_a_while_hides_no_accident() {
    let t = Groups::of(&[2]);
    let mut operator = t.operator();
    let unpaired = json!({"matchExpressions": [{"key": "away", "operator": "DoesNotExist"}]});
    let source = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "$ID", "selector": unpaired});
    let labels = json!({"setFrom": {"team": "metadata.labels.team"}});
    let rule = t.synced_rule(&json!({"source": source, "labels": labels}).to_string());
    let versions = t.versions();
    t.sources[0].label("{away: x}");
    rule.wait_reason("SourceMissing");
    rule.merge("{spec: {labels: {setFrom: {team: metadata.labels.taem}}}}");
    rule.wait_reason("SourceMissing");
    operator.restart();
    t.sources[0].label("{away: null}");
    let id = rule.wait_hold(2, 0);

    t.sources[0].label("{away: x}");
    rule.wait_counts("{matched: 2, withoutSource: 2}");
    operator.restart();
    t.sources[0].label("{away: null}");

    rule.wait_counts("{matched: 2, pending: 2}");
    assert_eq!((rule.wait_hold(2, 0), t.versions()), (id, versions));
}

#[test]
fn an_edit_during_the_delay_is_held_only_if_it_would_remove_the_key_itself() {
    let t = Groups::of(&[2]);
    let _operator = t.operator();
    let rule = t.synced_rule("{removalDelay: 1h}");
    t.sources[0].label("{team: null}");
    rule.wait_at("/status/pendingTotals/remove", 2);
    let is_held = |edit| yaml(t.plan(&t.rule_file(edit), "-o json").findings())["holds"] != json!([]);
    let (harmless, harmful) = ("{labels: {include: [team, tier, zone]}}", "{labels: {include: [tier]}}");
    assert_eq!((is_held(harmless), is_held(harmful)), (false, true));

    t.rule(t.spec(harmful));

    rule.wait_hold(2, 0);
}
