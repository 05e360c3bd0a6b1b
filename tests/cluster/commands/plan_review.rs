//! What `plan` prints for a whole change, and that the operator then does just that.

use serde_json::{Value, json};

use super::plan::assert_foretells;
use crate::support::{Groups, Test, Widgets, assert_mentions, column, yaml};

/// Every test's rules are on the shared control plane.
const PRUNE: &str = "--prune -l metasync.dev/shard=$ID";

#[test]
fn prune_counts_the_rules_that_the_files_lack_as_deleted() {
    let t = Widgets::on(Test::shared());
    let _operator = t.operator();
    let b = t.widget("{name: b}");
    let gone = t.install(
        "gone",
        "priority: 1, deletionPolicy: Remove, targets: [{$W}], labels: {set: {team: red, tier: web, env: prod}}",
    );
    gone.wait_synced();
    let kept = t.manifest("kept", "deletionPolicy: Remove, targets: [{$W}], labels: {set: {tier: db, env: prod}}");
    let rule = t.apply(&kept);
    rule.wait_reason("Conflict");
    b.wait_label_managers("env", &[&t.expand("metasync/$ID-gone"), &t.expand("metasync/$ID-kept")]);

    let mistyped = t.plan(&kept, "--prune -l nobody=$ID");
    assert_mentions(mistyped.stdout + &mistyped.stderr, &["Plan: no changes", "selects none of the cluster's rules"]);
    t.plan(&kept, "--prune -l a=b=c").assert_error("is not a label selector");
    let plan = t.plan(&kept, &format!("{PRUNE} -o json"));
    let plan = assert_foretells(plan, &[&b], &["Remove b team=", "Change b tier=db"], || gone.delete());
    assert_eq!((&plan["rules"][0]["deleted"], &plan["rules"][1]["deleted"]), (&json!(true), &json!(false)));
    assert_eq!(plan["problems"], json!([]));
    gone.wait_gone();

    std::fs::remove_file(t.folder.0.path().join("rules.yaml")).expect("remove the last rule");
    let plan = t.ask(&format!("plan -f . {PRUNE} -o json"));
    assert_foretells(plan, &[&b], &["Remove b env=", "Remove b tier="], || rule.delete());
}

#[test]
fn plan_refuses_to_guess_at_rules_that_it_may_not_list() {
    let t = Widgets::on(Test::shared());
    t.folder.write("rule.yaml", t.manifest("r", "targets: [{$W}], labels: {set: {team: red}}"));
    let nobody = t.account("nobody");
    let output = t.folder.ask(&nobody.kubeconfig, "plan -f rule.yaml --prune");
    output.assert_error("--prune cannot tell which rules the files lack: you may not list clustersyncrules");

    t.folder.write("source.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: default}}");
    let output = t.folder.ask(&nobody.kubeconfig, "plan -f source.yaml --with-objects");
    output.assert_error("--with-objects cannot tell which rules read these objects: you may not list");
}

#[test]
fn delete_shows_which_keys_go_and_says_why_others_stay() {
    let t = Widgets::on(Test::shared());
    let _operator = t.operator();
    let b = t.widget("{name: b}");
    let install =
        |name: &str, more: &str| t.install(name, &format!("targets: [{{$W}}], labels: {{set: {{{name}: a}}}}, {more}"));
    let rules = [install("plain", "deletionPolicy: Remove"), install("orphan", ""), install("paused", "priority: 1")];
    b.wait_labels("{plain: a, orphan: a, paused: a}");
    install("paused", "priority: 1, suspend: true").wait_reason("Suspended");
    t.install("heir", "conflictPolicy: Force, targets: [{$W}], labels: {set: {paused: b}}").wait_reason("Conflict");

    let orphan = t.ask("plan --delete csync/$ID-orphan").success();
    assert_mentions(orphan, &["is deleted. Its keys stay, because its deletionPolicy is Orphan.", "no changes"]);
    t.ask("plan --delete csync/$ID-other").assert_error("not found");
    let file = t.manifest("plain", "targets: [{$W}], labels: {set: {a: b}}");
    t.plan(&file, "--delete csync/$ID-plain").assert_error("is in the files and in --delete");

    let plan = t.ask("plan --delete csync/$ID-plain --delete csync/$ID-orphan --delete csync/$ID-paused -o json");
    assert_foretells(plan, &[&b], &["Change b paused=b", "Remove b plain="], || {
        for rule in &rules {
            rule.delete();
            rule.wait_gone();
        }
    });
}

#[test]
fn objects_count_as_applied_on_the_client_or_on_the_server() {
    let t = Widgets::on(Test::shared());
    let _operator = t.operator();
    for (name, how) in [("client", ""), ("server", "--server-side --field-manager=ci")] {
        let object = |role: &str, labels: &str, team: &str| {
            t.text(&format!(
                "---\n{{$W, metadata: {{name: {name}-{role}, labels: {{{labels}}}}}, spec: {{role: {role}, {team}}}}}\n"
            ))
        };
        let apply = |files: &str| drop(t.kubectl_with_input(&format!("apply -f - {how}"), files).success());
        let member = format!("of: {name}");
        apply(&(object("a", "team: red, tier: web", "zone: east") + &object("b", &member, "")));
        t.named(&format!("{name}-a")).by("someone").label("{env: prod}");
        let copies = "labels: {include: [team, tier, env], setFrom: {zone: spec.zone}}";
        let targets = format!("targets: [{{$W, selector: {{matchLabels: {{{member}}}}}}}]");
        t.install(name, &format!("source: {{$W, name: {name}-a}}, {targets}, {copies}")).wait_synced();

        let files = object("a", "team: blue", "") + &object("b", &member, "") + &object("c", &member, "");
        t.plan(&files, "-n $ID").assert_error("; --with-objects plans other objects too");
        let plan = yaml(t.plan(&files, "-n $ID --with-objects -o json").findings());
        let of = |object: &str| -> Value {
            let changes = plan["changes"].as_array().expect("a list").iter();
            let changes = changes.filter(|change| change["object"]["name"] == format!("{name}-{object}"));
            changes.map(|change| (change["key"].as_str().expect("a key"), change["newValue"].clone())).collect()
        };
        assert_eq!([of("b"), of("c")], ["{team: blue, tier: null, zone: null}", "{team: blue, env: prod}"].map(yaml));

        apply(&files);
        for object in ["b", "c"] {
            t.named(&format!("{name}-{object}")).wait_labels(format!("{{{member}, team: blue, env: prod}}"));
        }
        assert_eq!(t.plan(&files, "-n $ID --with-objects").success(), "Plan: no changes.\n");
    }
}

#[test]
fn a_new_owner_of_an_object_in_between_changes_the_targets_below_it() {
    let t = Widgets::on(Test::shared());
    let _operator = t.operator();
    let [red, blue] = ["red", "blue"].map(|team| t.app("Deployment", json!({"name": team, "labels": {"team": team}})));
    let replica_set = t.app("ReplicaSet", json!({"name": "web", "ownerReferences": red.as_controller()}));
    let pod = t.pod(json!({"name": "web", "ownerReferences": replica_set.as_controller()}));
    t.install(
        "r",
        "source: {apiVersion: apps/v1, kind: Deployment}, targets: [{apiVersion: v1, kind: Pod, namespace: $ID}],
         match: {by: Owner, via: [{apiVersion: apps/v1, kind: ReplicaSet}]}, labels: {include: [team]}",
    );
    pod.wait_labels("{team: red}");

    let metadata = json!({"name": "web", "ownerReferences": blue.as_controller()});
    let manifest = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata});
    let plan = t.plan(&manifest.to_string(), "-n $ID --with-objects -o json");
    assert_foretells(plan, &[&pod], &["Change web team=blue"], || drop(replica_set.merge(&manifest)));
}

#[test]
fn a_rule_whose_deletion_is_under_way_keeps_no_key_in_a_plan() {
    let t = Groups::of(&[2]);
    let mut operator = t.operator();
    t.synced_rule("{}");
    let other = t.rule_named("$ID-other", t.spec("{}"));
    other.wait_synced();
    operator.kill();
    other.delete();
    let typo = "{labels: {include: [taem, tier]}}";

    let plan = yaml(t.plan(&t.rule_file(typo), "-o json").findings());

    assert_eq!(plan["holds"][0]["removals"], 2, "{plan:#}");
    let rule = t.rule(t.spec(typo));
    operator.restart();
    other.wait_gone();
    rule.wait_hold(2, 0);
}

#[test]
fn the_empty_fields_of_a_generated_manifest_remove_nothing() {
    let t = Widgets::on(Test::shared());
    let _operator = t.operator();
    for (name, how) in [("client", ""), ("server", "--server-side")] {
        let (b, source) =
            (t.widget(&format!("{{name: {name}}}")), t.object("v1", "Namespace", &format!("{}-{name}", t.id)));
        let manifest = |team: &str| {
            let metadata =
                format!("name: $ID-{name}, creationTimestamp: null, annotations: null, labels: {{team: {team}}}");
            // An older kubectl takes a file that opens with a brace for JSON.
            format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{{metadata}}}, spec: {{}}, status: {{}}}}")
        };
        let apply = |team| drop(t.kubectl_with_input(&format!("apply -f - {how}"), &manifest(team)).success());
        apply("red");
        source.merge("{metadata: {annotations: {owner: ann}}}");
        let copies = "labels: {include: [team], setFrom: {phase: status.phase}}, annotations: {include: [owner]}";
        let from = format!("source: {{apiVersion: v1, kind: Namespace, name: $ID-{name}}}");
        t.install(name, &format!("{from}, targets: [{{$W, name: {name}}}], {copies}")).wait_synced();

        let plan = t.plan(&t.expand(manifest("blue")), "--with-objects -o json");
        assert_foretells(plan, &[&b], &[&format!("Change {name} team=blue")], || apply("blue"));
    }
}

#[test]
fn warnings_are_about_the_sources_as_they_will_be() {
    let t = Widgets::on(Test::shared());
    t.widget("{name: a, labels: {team: red}}");
    t.widget("{name: b}");
    let rule = t.manifest("r", "source: {$W, name: a}, targets: [{$W, name: b}], labels: {include: [team, tier]}");
    let files = rule + &t.text("\n---\n{$W, metadata: {name: a, labels: {tier: web}}, spec: {}}");
    let warnings =
        |args| yaml(t.plan(&files, &format!("-n $ID -o json {args}")).findings())["rules"][0]["warnings"].take();

    assert_eq!(warnings(""), json!([r#"spec.labels.include: "tier" selects no key on any source"#]));
    assert_eq!(warnings("--with-objects"), json!([]));
}

#[test]
fn a_change_to_a_source_shows_the_hold_that_it_would_cause() {
    let t = Groups::of(&[4, 1]);
    let _operator = t.operator();
    let source = |name: &str, labels: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {labels}}}}}")
    };
    for name in ["s0", "s1"] {
        t.object("v1", "ConfigMap", name).delete();
        t.apply(source(name, Groups::LABELS));
    }
    let rule = t.synced_rule("{limits: {removals: 50%}}");
    // Other tests' rules about ConfigMaps may cause warnings.
    let holds =
        |name| yaml(t.plan(&source(name, "{tier: golden}"), "-n $ID --with-objects -o json").stdout)["holds"].take();

    assert_eq!(holds("s1"), json!([]));
    let message = "removals on 4 targets pass spec.limits, and would be held for approval";
    assert_eq!(holds("s0"), json!([{"rule": t.id, "removals": 4, "changes": 0, "message": message}]));
    t.apply(source("s0", "{tier: golden}"));
    rule.wait_hold(4, 0);
}

#[test]
fn a_summary_has_a_line_for_each_key_and_fail_on_chooses_the_exit_status() {
    let t = Groups::of(&[5]);
    let _operator = t.operator();
    t.synced_rule("{}");
    t.named("n4").label("{env: theirs}");
    let (adds, loses) = ("{labels: {include: [team, tier], set: {a: b}}}", "{labels: {set: {tier: iron, env: prod}}}");
    let clashes = "{labels: {include: [team, tier], set: {env: prod}}}";
    for (changes, expected) in [("{}", [0, 0, 0]), (adds, [1, 0, 0]), (clashes, [1, 0, 1]), (loses, [1, 1, 1])] {
        let status = |gate| t.plan(&t.rule_file(changes), &format!("--fail-on {gate}")).code;
        assert_eq!(["changes", "removals", "problems"].map(status), expected.map(Some), "{changes}");
    }

    let expected = "  + env in metadata.labels on 4 objects  (rule $ID; $THREE and 1 more)
  ~ tier in metadata.labels on 5 objects  (rule $ID; $THREE and 2 more)
  ! env in metadata.labels on 1 object: Conflict: set by test; remove it there, or use adopt, or conflictPolicy TargetWins or Force  \
(rule $ID; Widget $ID/n4)
Rule $ID: 5 targets
REMOVALS
  - team in metadata.labels on 5 objects  (rule $ID; $THREE and 2 more)
! LimitExceeded: removals on 5 targets would be held for approval, because the rule was edited; \
spec.limits.removals: unlimited turns this check off  (rule $ID)
Plan: 4 to add, 5 to change, 5 to remove, on 5 objects; 1 problem.
";
    let expected = t.expand(expected.replace("$THREE", "Widget $ID/n0, Widget $ID/n1, Widget $ID/n2"));
    let plan = |args| t.plan(&t.rule_file(loses), args).findings();
    assert_eq!(plan("--summary --fail-on removals,problems"), expected);
    assert!(plan("").ends_with(&expected[expected.find("Rule ").expect("a rule")..]));
    assert_eq!(column(&yaml(plan("-o json"))["summary"], "/action"), ["Add", "Change", "Remove"]);

    t.rule(t.spec(loses)).approve_hold();
    for (selector, count) in [("env=prod", 4), ("tier=iron", 5), ("!team", 5)] {
        t.wait_count(selector, count);
    }
}
