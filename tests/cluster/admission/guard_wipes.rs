//! The guard that a rule has without any option: what comes back after a wipe, and what may go on purpose.

use serde_json::{Value, json};

use crate::support::{Admitting, Object, Remote, Test, assert_mentions, run, yaml};

const PAIRING: &str = "management.cattle.io/cluster-name";

/// Like `Admitting::guard`, without `admission`. It waits until the rule is guarded.
fn plain(t: &Admitting, name: &str, changes: &str) -> Object {
    let mut spec = t.parse(t.text(changes));
    (spec["admission"], spec["removalDelay"]) = (Value::Null, spec["removalDelay"].take());
    let rule = t.guard(name, &spec.to_string());
    rule.wait_guard("Guarded");
    rule
}

fn labels_after(target: &Object, patch: &str) -> Value {
    target.label(patch)["metadata"]["labels"].take()
}

#[test]
fn fleets_restart_takes_nothing_that_the_rule_copies_or_pairs_by_whoever_wrote_it_first() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: c-m-1, labels: {env: prod, tier: gold}, annotations: {owner: ann}}");
    t.config_map("{name: bare}");
    let by_rancher = |name: &str, mut labels: Value| {
        labels[PAIRING] = json!(if name == "bare" { "bare" } else { "c-m-1" });
        labels["management.cattle.io/cluster-display-name"] = json!("shop");
        let widget = t.by("rancher").bare("$ID.example.com/v1", "Widget", json!({"name": name, "labels": labels}));
        (widget, labels)
    };
    let targets = [
        by_rancher("rancher-first", json!({"env": "prod", "tier": "gold"})),
        by_rancher("both", json!({"env": "prod"})),
        by_rancher("rule-first", json!({})),
        by_rancher("outdated", json!({"env": "earlier"})),
        by_rancher("bare", json!({})),
    ];
    let _replica = t.replica(&[]);
    let pairing =
        format!(r#"{{by: Fields, fields: [{{source: metadata.name, target: "metadata.labels['{PAIRING}']"}}]}}"#);
    let rule = plain(&t, "copy", &format!("{{source: {{apiVersion: v1, kind: ConfigMap}}, match: {pairing}}}"));
    rule.wait_reason("Conflict");
    rule.wait_counts("{matched: 5, synced: 4, failed: 1}");

    for (target, ranchers) in &targets {
        let (revisions, fleet) = (target.watch(), target.by("fleetcontroller"));
        let nulls: Value = ranchers.as_object().unwrap().keys().map(|key| (key.clone(), Value::Null)).collect();
        for _ in 0..2 {
            fleet.label(&nulls);
            target.label(json!({"management.cattle.io/cluster-display-name": "shop"}));
        }
        fleet.update(|object| {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.retain(|field, _| matches!(field.as_str(), "name" | "namespace" | "resourceVersion"));
        });
        for revision in revisions.all() {
            let (labels, owner) = (&revision["metadata"]["labels"], &revision["metadata"]["annotations"]["owner"]);
            let expected = if target.name == "bare" {
                json!(["bare", null, null, null])
            } else {
                json!(["c-m-1", "prod", "gold", "ann"])
            };
            assert_eq!(json!([labels[PAIRING], labels["env"], labels["tier"], owner]), expected, "{revision:#}");
        }
        target.wait_label_managers(PAIRING, &["rancher"]);
    }
    rule.wait_counts("{matched: 5, synced: 5}");
    assert_eq!(t.widget("{name: new, labels: {management.cattle.io/cluster-name: none}}").annotations(), json!({}));
}

#[test]
fn the_labels_that_select_a_target_come_back_after_a_wipe_and_can_be_removed_alone() {
    let where_on = |condition: &str| format!(r#"{{targets: [{{$W, where: "{condition}"}}]}}"#);
    let selector = "targets: [{$W, selector: {matchLabels: {sync: x}}}]";
    for (source_labels, changes) in [
        ("{team: red}", format!("{{{selector}}}")),
        // The rule wants that label too, or even owns it.
        ("{team: red, sync: x}", format!("{{{selector}}}")),
        ("{team: red, sync: x}", format!("{{{selector}, adopt: [test]}}")),
        ("{team: red}", where_on("object.metadata.labels.sync == 'x'")),
        ("{team: red}", where_on("object.metadata.labels.exists(k, k.startsWith('sy'))")),
    ] {
        println!("{source_labels} {changes}");
        let t = Admitting::on(Test::shared());
        t.config_map(format!("{{name: source, labels: {source_labels}}}"));
        let widget = t.widget("{name: a, labels: {sync: x, own: a}}");
        let _replica = t.replica(&[]);
        let mut spec = t.parse(t.text(&changes));
        spec["removalDelay"] = json!("0s");
        plain(&t, "copy", &spec.to_string()).wait_counts("{matched: 1, synced: 1}");

        let said = t.kubectl("label widgets.$ID.example.com a sync- team- own-").stderr;
        assert_mentions(said, &[r#""sync""#, "remove it alone", r#""team""#]);
        assert_eq!(widget.labels(), yaml("{sync: x, team: red}"));

        assert_eq!(labels_after(&widget, "{sync: null}"), yaml("{team: red}"));
        widget.wait_labels("{}");
        widget.wait_released();
    }
}

#[test]
fn a_manifest_that_drops_the_selector_label_takes_its_target_out_whatever_else_it_drops() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red, cost: x}}");
    let _replica = t.replica(&[]);
    let rule = plain(&t, "copy", "{targets: [{$W, selector: {matchLabels: {sync: x}}}], removalDelay: 0s}");
    t.folder.write("Chart.yaml", "{apiVersion: v2, name: widget, version: 1.0.0}");
    for tool in ["kubectl", "helm", "helm3"] {
        let deploy = |labels: &str| {
            let manifest = yaml(t.text(&format!("{{$W, metadata: {{name: {tool}, {labels}}}}}"))).to_string();
            t.folder.write("templates/widget.yaml", &manifest);
            let mut command = t.command(tool);
            match tool {
                "kubectl" => command.args(["apply", "-f", "-"]),
                _ => {
                    command.args(["upgrade", "--install", "--disable-openapi-validation", tool]).arg(t.folder.0.path())
                }
            };
            run(&mut command, &manifest).success();
        };
        deploy("labels: {sync: x, team: red}");
        rule.wait_counts("{matched: 1, synced: 1}");
        deploy("");
        assert_eq!(t.named(tool).labels()["sync"], Value::Null, "{tool}");
        rule.wait_counts("{}");
        t.named(tool).wait_released();
    }
}

#[test]
fn a_replica_that_has_never_seen_the_source_keeps_the_keys_that_the_rule_might_want() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {env: prod, example.com/tier: gold}}");
    let labels = "{pair: source, env: prod, example.com/tier: gold, example.com/own: a, other: a}";
    let widget = t.widget(&format!("{{name: a, labels: {labels}}}"));
    let blind = t.account("blind");
    blind.grant_operator_basics();
    blind.grant(
        "[{apiGroups: [$ID.example.com, '', admissionregistration.k8s.io],
                   resources: [widgets, secrets, mutatingwebhookconfigurations], verbs: ['*']}]",
    );
    let _replica = t.replica_as(&blind, &[]);
    let pairing = "match: {by: Fields, fields: [{source: metadata.name, target: metadata.labels.pair}]}";
    let copied = "labels: {include: [env, example.com/*]}";
    plain(&t, "copy", &format!("{{source: {{apiVersion: v1, kind: ConfigMap}}, {pairing}, {copied}}}"))
        .wait_reason("Forbidden");

    assert_eq!(labels_after(&widget, "{env: null}"), yaml(labels));
    widget.label("{example.com/own: null}");
    assert_eq!(labels_after(&widget, "null"), yaml("{pair: source, env: prod, example.com/tier: gold}"));
}

#[test]
fn a_wipe_that_is_wholly_undone_makes_no_revision() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    let widget = t.widget("{name: a, labels: {sync: x}}");
    let _replica = t.replica(&[]);
    plain(&t, "copy", "{targets: [{$W, selector: {matchLabels: {sync: x}}}]}").wait_synced();
    let revisions = widget.watch();
    widget.merge("{metadata: {labels: null, annotations: null}}");
    revisions.assert_none();
}

#[test]
fn each_remedy_for_a_conflict_works_under_the_guard() {
    let t = Admitting::on(Test::shared());
    t.config_map("{name: source, labels: {team: red}}");
    let (by_hand, overridden) =
        (t.widget("{name: a, labels: {team: blue}}"), t.widget("{name: b, labels: {team: blue}}"));
    let manifest = |labels| t.text(&format!("{{$W, metadata: {{name: declared, labels: {labels}}}}}"));
    t.kubectl_with_input("apply -f -", &yaml(manifest("{team: blue}")).to_string()).success();
    let _replica = t.replica(&[]);
    let rule = plain(&t, "copy", "{}");
    rule.wait_counts("{matched: 3, failed: 3}");

    assert_eq!(labels_after(&by_hand, "{team: null}"), yaml("{team: red}"));
    t.kubectl_with_input("apply -f -", &yaml(manifest("{}")).to_string()).success();
    assert_eq!(t.named("declared").labels(), yaml("{team: red}"));
    rule.wait_counts("{matched: 3, synced: 2, failed: 1}");

    rule.merge("{spec: {conflictPolicy: TargetWins}}");
    rule.wait_synced();
    assert_eq!(labels_after(&by_hand, "{team: green}"), yaml("{team: green}"));
    rule.merge("{spec: {conflictPolicy: Force}}");
    overridden.wait_labels("{team: red}");

    // What a later release has left.
    let record = t.expand("applied.metasync.dev/$ID-copy");
    let operator = t.operator_account().api().by("metasync/later").object("$ID.example.com/v1", "Widget", "a");
    operator.annotate(json!({&record: r#"{"v":2}"#}));
    assert_mentions(&rule.wait_problem("WriteFailed")["message"], &["remove the annotation"]);
    by_hand.annotate(json!({&record: null}));
    rule.wait_synced();
}

#[test]
fn while_a_change_is_on_hold_no_writer_brings_the_new_value() {
    let t = Admitting::on(Test::shared());
    let (source, widget) = (t.config_map("{name: source, labels: {team: red}}"), t.widget("{name: a}"));
    let _replica = t.replica(&[]);
    let rule = plain(&t, "copy", "{limits: {changes: 0}}");
    rule.wait_synced();
    source.label("{team: blue}");
    rule.wait_hold(0, 1);

    let revisions = widget.watch();
    widget.by("rancher").label("{team: blue}");
    for value in ["blue", "green"] {
        t.by("applier").apply(t.text(&format!("{{$W, metadata: {{name: a, labels: {{team: {value}}}}}}}")));
    }
    revisions.assert_none();
    rule.pass_again("LimitExceeded");
    rule.approve_hold();
    widget.wait_labels("{team: blue}");
}

#[test]
fn a_key_that_rules_share_comes_back_to_both_and_a_disputed_one_to_its_winner() {
    let t = Admitting::on(Test::shared());
    let widget = t.widget("{name: a}");
    let _replica = t.replica(&[]);
    let set = |name: &str, priority: u8| {
        let labels = format!("{{set: {{shared: x, disputed: {name}, {name}: x}}}}");
        plain(&t, name, &format!("{{source: null, annotations: null, labels: {labels}, priority: {priority}}}"))
    };
    set("winner", 1).wait_synced();
    set("loser", 0).wait_reason("Conflict");
    let revisions = widget.watch();
    widget.merge("{metadata: {labels: null, annotations: null}}");
    widget.label("{disputed: loser, shared: edited}");
    revisions.assert_none();
}

#[test]
fn a_rule_that_reaches_its_own_cluster_as_another_user_can_remove_its_keys() {
    let t = Admitting::on(Test::shared());
    let itself = Remote::on(&t.plane, &t, "itself");
    itself.account.grant("[{apiGroups: [$ID.example.com], resources: [widgets], verbs: [get, list, watch, patch]}]");
    t.config_map("{name: source, labels: {team: red}}");
    let widget = t.widget("{name: a}");
    let _replica = t.replica(&[]);
    let through = "kubeConfig: {secretRef: {name: itself}}";
    let rule = t.guard("copy", &format!("{{targets: [{{$W, {through}}}, {{$W}}], deletionPolicy: Remove}}"));
    rule.wait_synced();
    assert_mentions(rule.wait_guard("NotCovered"), &["in this cluster are guarded"]);
    assert_eq!(labels_after(&widget, "{team: null}"), yaml("{team: red}"));

    rule.delete();
    rule.wait_gone();
    assert_eq!(widget.labels(), json!({}));
}
