//! `conflictPolicy: TargetWins`: a target's own value wins, whenever and however it was set.

use serde_json::json;

use crate::support::{Admitting, Object, Test, Widgets, chart::HELMS, run, yaml};

const WINS: &str = "source: {apiVersion: v1, kind: ConfigMap, namespace: $ID, name: source}, targets: [{$W}], \
                    conflictPolicy: TargetWins, labels: {include: [team], defaults: {tier: low}}";
const TOOLS: [&str; 5] = ["label", "client", "server", HELMS[0], HELMS[1]];

/// Has the tool's own widget say `team: own`, or say nothing of the team. No tool uses force.
fn declare(t: &Widgets, tool: &str, team: Option<&str>) {
    let name = tool;
    let labels = team.map_or(json!({}), |team| json!({"team": team}));
    let manifest =
        yaml(t.text(&format!("{{$W, metadata: {{name: {name}, labels: {labels}}}, spec: {{}}}}"))).to_string();
    match tool {
        "label" if !t.named(name).exists() => drop(t.create(manifest)),
        "label" => {
            let change = team.map_or("team-".to_owned(), |team| format!("team={team}"));
            t.kubectl(&format!("label --overwrite widgets.$ID.example.com/{name} {change}")).success();
        }
        "client" | "server" => {
            let is_server_side = tool == "server";
            t.kubectl_with_input(&format!("apply --validate=false --server-side={is_server_side} -f -"), &manifest)
                .success();
        }
        _ => {
            t.folder.write("Chart.yaml", "{apiVersion: v2, name: widget, version: 1.0.0}");
            t.folder.write("templates/widget.yaml", manifest);
            let mut command = t.command(tool);
            run(
                command.args(["upgrade", "--install", "--disable-openapi-validation", name]).arg(t.folder.0.path()),
                "",
            )
            .success();
        }
    }
}

fn declare_all(t: &Widgets, team: Option<&str>) {
    for tool in TOOLS {
        declare(t, tool, team);
    }
}

fn wait_teams(t: &Widgets, rule: &Object, team: &str) {
    for tool in TOOLS {
        t.named(tool).wait_at("/metadata/labels/team", team);
    }
    rule.pass_again("Synced");
    for tool in TOOLS {
        let labels = t.named(tool).labels();
        assert_eq!((&labels["team"], &labels["tier"]), (&json!(team), &json!("low")), "{tool}");
    }
}

/// `restart` is called while the rule's value stands, and while the targets' do.
fn take_turns(t: &Widgets, rule: &Object, source: &Object, mut restart: impl FnMut()) {
    declare_all(t, Some("first"));
    wait_teams(t, rule, "first");
    declare_all(t, None);
    wait_teams(t, rule, "red");
    restart();
    declare_all(t, Some("later"));
    wait_teams(t, rule, "later");
    source.label("{team: blue}");
    restart();
    wait_teams(t, rule, "later");
    declare_all(t, None);
    wait_teams(t, rule, "blue");
}

#[test]
fn an_own_value_wins_by_every_tool_and_the_rules_returns_when_it_goes() {
    let t = Widgets::on(Test::shared());
    let (source, rule) = (t.config_map("{name: source, labels: {team: red}}"), t.install("wins", WINS));
    let mut operator = t.operator();
    take_turns(&t, &rule, &source, || operator.restart());
    t.assert_rests(&mut operator, &rule, "Synced", &t.named("server"));
}

#[test]
fn the_same_holds_with_admission() {
    let t = Admitting::on(Test::shared());
    let source = t.config_map("{name: source, labels: {team: red}}");
    let rule = t.install("wins", &format!("{WINS}, admission: {{}}"));
    let mut replica = t.replica(&[]);
    t.wait_admitted(&rule, "{}");
    take_turns(&t, &rule, &source, || {
        replica.restart();
        t.balancer.route(&[&replica]);
        t.wait_admitted(&rule, "{}");
    });

    let born = t.widget("{name: born}");
    assert_eq!(born.labels(), yaml("{team: blue, tier: low}"));
    rule.wait_counts("{matched: 6, synced: 6}");
    let revisions = born.watch();
    born.merge("{metadata: {labels: null}}");
    revisions.assert_label_stayed("team");
    born.by("owner").try_apply("{metadata: {labels: {team: own}}}").unwrap();
    rule.pass_again("Synced");
    assert_eq!(born.labels(), yaml("{team: own, tier: low}"));
}

#[test]
fn a_restore_without_managers_keeps_apart_whose_value_each_is() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red, env: prod}", "{}");
    let rule = t.copy_rule("{conflictPolicy: TargetWins}");
    let mut operator = t.operator();
    target.wait_labels("{team: red, env: prod}");
    rule.wait_synced();
    target.label("{team: own}");
    operator.kill();
    target.restore();
    source.label("{team: blue, env: test}");
    operator.restart();

    target.wait_labels("{team: own, env: test}");
    rule.pass_again("Synced");
    target.by("owner").try_apply("{metadata: {labels: {env: own}}}").expect("the rule's value causes no conflict");
    target.label("{team: null}");
    target.wait_labels("{team: blue, env: own}");
    rule.delete_with_keys();
    target.wait_released();
    assert_eq!(target.labels(), json!({"env": "own"}));
}

#[test]
fn a_default_does_not_undo_an_owners_stricter_choice() {
    let t = Test::shared();
    let (namespace, key) = (t.object("v1", "Namespace", "$ID"), "pod-security.kubernetes.io/enforce");
    let rule = t.rule(format!(
        "{{targets: [{{apiVersion: v1, kind: Namespace, name: $ID}}], conflictPolicy: TargetWins, \
          labels: {{defaults: {{{key}: baseline}}}}}}"
    ));
    let _operator = t.operator();
    rule.wait_synced();
    assert_eq!(namespace.labels()[key], "baseline");
    t.kubectl(&format!("label --overwrite namespace $ID {key}=restricted")).success();
    rule.pass_again("Synced");
    assert_eq!(namespace.labels()[key], "restricted");
}

#[test]
fn a_rule_changes_its_policy_both_ways_without_losing_a_key() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let rule = t.copy_rule("{}");
    let _operator = t.operator();
    target.wait_label_managers("team", &["metasync/$ID"]);
    let revisions = target.watch();
    rule.merge("{spec: {conflictPolicy: TargetWins}}");
    target.wait_label_managers("team", &[]);
    rule.merge("{spec: {conflictPolicy: Report}}");
    target.wait_label_managers("team", &["metasync/$ID"]);
    revisions.assert_label_stayed("team");
    source.label("{team: null}");
    target.wait_labels("{}");
}

#[test]
fn the_stale_record_of_a_suspended_rule_does_not_take_a_key_without_a_manager() {
    let t = Widgets::on(Test::shared());
    t.many(0..1, |_| "{}".to_owned());
    let (target, _operator) = (t.named("n0"), t.operator());
    let suspended = t.install("old", "targets: [{$W}], labels: {set: {team: red}}");
    suspended.wait_synced();
    suspended.merge("{spec: {suspend: true}}");
    suspended.wait_reason("Suspended");
    target.label("{team: null}");

    let rule = t.install("new", "targets: [{$W}], conflictPolicy: TargetWins, labels: {set: {team: blue}}");
    target.wait_at("/metadata/labels/team", "blue");
    rule.merge("{spec: {labels: {set: {team: green}}}}");
    target.wait_at("/metadata/labels/team", "green");
    rule.delete_with_keys();
    rule.wait_gone();
    assert_eq!(target.labels()["team"], json!(null));
}

#[test]
fn an_earlier_record_that_comes_back_does_not_turn_the_rules_value_into_an_override() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: first, tier: gold}}");
    let target = t.app("Deployment", "{name: web}");
    let rule = t.copy_rule(json!({"targets": [target.reference()], "conflictPolicy": "TargetWins"}));
    let mut operator = t.operator();
    rule.wait_synced();
    let earlier = target.at("/metadata/annotations");
    source.label("{team: second}");
    target.wait_at("/metadata/labels/team", "second");
    target.wait_label_managers("team", &[]);
    operator.kill();

    // As `kubectl rollout undo` does, from the annotations of an earlier ReplicaSet.
    target.by("kubectl").merge(json!({"metadata": {"annotations": earlier}}));
    target.label("{tier: own}");
    source.label("{team: third, tier: silver}");
    operator.restart();

    target.wait_labels("{team: third, tier: own}");
    rule.pass_again("Synced");
}
