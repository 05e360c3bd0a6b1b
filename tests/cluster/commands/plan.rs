//! What `metasync plan` prints, and that the operator then does just that.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Object, Output, PlaneOptions, Test, Widgets, eventually_eq, run, yaml};

const A_TO_B: &str = "source: {$W, name: a}, targets: [{$W, name: b}]";
const ALL: &str = "labels: {include: ['*']}";

fn widgets() -> Widgets {
    Widgets::on(Test::shared())
}

/// Every value that these tests' rules could write, by object, path and key.
fn state(objects: &[&Object]) -> BTreeMap<[String; 3], Value> {
    let mut state = BTreeMap::new();
    for object in objects {
        let maps = [object.labels(), object.annotations(), object.at("/spec/tags")];
        for (path, map) in ["metadata.labels", "metadata.annotations", "spec.tags"].into_iter().zip(maps) {
            let entries = map.as_object().cloned().into_iter().flatten();
            state.extend(entries.map(|(key, value)| ([object.name.clone(), path.to_owned(), key], value)));
        }
    }
    state
}

fn list<'a>(plan: &'a Value, name: &str) -> &'a [Value] {
    plan[name].as_array().expect("a list")
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Asserts that a plan in JSON lists `expected`, and that `act` changes that and nothing else. Returns the plan. An
/// operator must be running.
#[track_caller]
pub fn assert_foretells(first: Output, objects: &[&Object], expected: &[&str], act: impl FnOnce()) -> Value {
    // Where other tests' rules are about the same kind, there may be warnings.
    assert_eq!(first.code, Some(1), "{first:?}");
    let plan = yaml(first.stdout);
    let (mut predicted, mut listed) = (state(objects), Vec::new());
    for change in list(&plan, "changes") {
        let entry = [&change["object"]["name"], &change["path"], &change["key"]].map(text);
        listed.push(format!("{} {} {}={}", text(&change["action"]), entry[0], entry[2], text(&change["newValue"])));
        let old = match &change["newValue"] {
            Value::Null => predicted.remove(&entry),
            new => predicted.insert(entry, new.clone()),
        };
        assert_eq!(old.unwrap_or_default(), change["oldValue"], "{change}");
    }
    assert_eq!(listed, expected, "{plan:#}");

    act();
    eventually_eq(predicted, || state(objects));
    plan
}

/// The same for applying rules, after which `plan` must list no change.
#[track_caller]
fn assert_comes_true(t: &Widgets, rules: &str, objects: &[&Object], expected: &[&str]) -> Value {
    let (first, mut applied) = (t.plan(rules, "-o json --operator-namespace $ID"), Vec::new());
    let plan = assert_foretells(first, objects, expected, || applied = t.apply_all(rules));
    let predicted = state(objects);
    for rule in applied {
        let problem = list(&plan, "problems").iter().find(|problem| problem["rule"] == rule.name);
        problem.map_or_else(|| rule.wait_synced(), |problem| rule.wait_reason(&text(&problem["reason"])));
    }
    let again = t.plan(rules, "-o json --operator-namespace $ID");
    assert_eq!((&yaml(&again.stdout)["changes"], state(objects)), (&json!([]), predicted));
    let has_problems = !list(&yaml(&again.stdout), "problems").is_empty();
    assert_eq!(again.code, Some(has_problems.into()));
    assert!(!has_problems || !list(&plan, "problems").is_empty(), "{}", again.stdout);
    plan
}

#[test]
fn a_new_rule_is_shown_as_a_diff_by_object_with_its_problems() {
    let t = widgets();
    t.widget("{name: a, labels: {team: red, tier: web, k8s.io/x: a}, annotations: {note: \"two\\nlines\"}}");
    let targets = [t.widget("{name: b, labels: {tier: db}}"), t.widget("{name: c, labels: {team: red}}")];
    let copies = "labels: {include: ['*'], set: {env: prod}}, annotations: {include: [note]}";
    let rule =
        t.manifest("r", &format!("source: {{$W, name: a}}, targets: [{{$W, name: b}}, {{$W, name: c}}], {copies}"));
    let expected = r#"Widget $ID/b
  metadata.annotations
    + note: "two\nlines"  (rule $ID-r, from Widget $ID/a)
  metadata.labels
    + env: "prod"  (rule $ID-r)
    + team: "red"  (rule $ID-r, from Widget $ID/a)
    ! tier: Conflict: set by test; remove it there, or use adopt, or conflictPolicy TargetWins or Force  (rule $ID-r)

Widget $ID/c
  metadata.annotations
    + note: "two\nlines"  (rule $ID-r, from Widget $ID/a)
  metadata.labels
    + env: "prod"  (rule $ID-r)
    + tier: "web"  (rule $ID-r, from Widget $ID/a)

Rule $ID-r: 2 targets; system keys passed over: k8s.io/x
  warning: wanted keys stay with the field manager "test", so the rule will neither change nor remove them; to take them over, add it to spec.adopt
Plan: 6 to add, 0 to change, 0 to remove, on 2 objects; 1 problem.
"#;
    assert_eq!(t.plan(&rule, "").findings(), t.expand(expected));

    let _operator = t.operator();
    let on_b = ["Add b note=two\nlines", "Add b env=prod", "Add b team=red"];
    let on_c = ["Add c note=two\nlines", "Add c env=prod", "Add c tier=web"];
    assert_comes_true(&t, &rule, &targets.each_ref(), &[on_b, on_c].concat());
    let forced = rule.replace("removalDelay", "conflictPolicy: Force, removalDelay");
    assert!(t.plan(&forced, "").findings().contains(r#"~ tier: "db" -> "web""#));
    assert_comes_true(&t, &forced, &targets.each_ref(), &["Change b tier=web"]);
    assert!(t.plan(&forced, "").success().ends_with("Plan: no changes.\n"));
}

#[test]
fn an_edit_shows_removals_also_where_the_rule_no_longer_points() {
    let t = widgets();
    let _operator = t.operator();
    t.widget("{name: a, labels: {team: red, tier: web}}");
    let (b, map) = (t.widget("{name: b}"), t.config_map("{name: map}"));
    let earlier = "targets: [{$W, name: b}, {apiVersion: v1, kind: ConfigMap, namespace: $ID}]";
    let tags = "fields: [{to: spec.tags, include: [team]}]";
    t.install("r", &format!("source: {{$W, name: a}}, {earlier}, {ALL}, {tags}"));
    map.wait_labels("{team: red, tier: web}");
    b.wait_at("/spec/tags", "{team: red}");

    let edit = t.manifest("r", &format!("{A_TO_B}, labels: {{include: [team]}}, limits: {{removals: unlimited}}"));
    let report = t.plan(&edit, "").stdout;
    assert!(report.contains(&t.expand("ConfigMap $ID/map\n  metadata.labels\n    - team: \"red\"")), "{report}");
    let expected = ["Remove b tier=", "Remove b team=", "Remove map team=", "Remove map tier="];
    assert_comes_true(&t, &edit, &[&b, &map], &expected);
}

#[test]
fn a_chain_is_followed_through_the_files_and_the_rules_of_the_cluster() {
    let t = widgets();
    let _operator = t.operator();
    let objects = ["{name: a, labels: {team: red}}", "{name: b}", "{name: c}", "{name: d}"].map(|it| t.widget(it));
    // It reads a field, and in one namespace, so it shares no list with the others.
    let last = "source: {$W, name: c, namespace: $ID}, targets: [{$W, name: d, namespace: $ID}]";
    t.install("last", &format!("{last}, annotations: {{from: spec.tags, include: ['*']}}")).wait_synced();

    let second = "source: {$W, name: b}, targets: [{$W, name: c}], fields: [{to: spec.tags, include: ['*']}]";
    let rules = t.manifest("second", second) + &t.manifest("first", &format!("{A_TO_B}, {ALL}"));
    let plan =
        assert_comes_true(&t, &rules, &objects.each_ref(), &["Add b team=red", "Add c team=red", "Add d team=red"]);
    assert_eq!(plan["changes"][2]["rule"], t.expand("$ID-last"));
}

#[test]
fn a_loop_comes_to_rest() {
    let t = widgets();
    let _operator = t.operator();
    let (a, b) = (t.widget("{name: a, labels: {one: '1'}}"), t.widget("{name: b, labels: {two: '2'}}"));
    let back = format!("source: {{$W, name: b}}, targets: [{{$W, name: a}}], {ALL}");
    let rules = t.manifest("there", &format!("{A_TO_B}, {ALL}")) + &t.manifest("back", &back);
    assert_comes_true(&t, &rules, &[&a, &b], &["Add a two=2", "Add b one=1"]);
}

#[test]
fn rivals_win_lose_and_take_over_as_they_will_in_the_cluster() {
    let t = widgets();
    let _operator = t.operator();
    let b = t.widget("{name: b}");
    let rule = |name: &str, priority: i32, set: &str| {
        t.manifest(name, &format!("priority: {priority}, targets: [{{$W}}], labels: {{set: {{{set}}}}}"))
    };
    let both = rule("low", 1, "tier: low") + &rule("high", 2, "tier: high");
    let plan = assert_comes_true(&t, &both, &[&b], &["Add b tier=high"]);
    assert_eq!(plan["problems"][0]["rule"], t.expand("$ID-low"));

    assert_comes_true(&t, &rule("high", 0, "tier: high"), &[&b], &["Change b tier=low"]);
    assert_comes_true(&t, &rule("low", 1, "other: x"), &[&b], &["Add b other=x", "Change b tier=high"]);
}

#[test]
fn a_change_that_needs_approval_is_held_back_until_it_has_it() {
    let t = widgets();
    let _operator = t.operator();
    let b = t.widget("{name: b}");
    let rule = t.manifest("r", "targets: [{$W}], fields: [{to: spec.tags, rollout: OnApproval, set: {team: red}}]");
    let plan = yaml(t.plan(&rule, "-o json").findings());
    assert_eq!((&plan["changes"], &plan["problems"][0]["reason"]), (&json!([]), &json!("AwaitingApproval")));
    let object = "{apiVersion: $ID.example.com/v1, kind: Widget, namespace: $ID, name: b}";
    let pending = "path: spec.tags, key: team, action: Add, newValue: red, rule: $ID-r, waitsFor: Approval";
    assert_eq!(plan["pendingChanges"], t.parse(format!("[{{object: {object}, {pending}}}]")));

    b.annotate("{metasync.dev/allow-rollout: once}");
    assert_comes_true(&t, &rule, &[&b], &["Remove b metasync.dev/allow-rollout=", "Add b team=red"]);
}

#[test]
fn a_dry_run_a_suspended_rule_and_a_rule_without_sources_say_so() {
    let t = widgets();
    t.widget("{name: b}");
    let plan = |spec: &str| t.plan(&t.manifest("r", &format!("{A_TO_B}, {spec}")), "");
    let report = plan(ALL).findings();
    assert!(report.contains("1 target; 1 without a source\n  ! NoSources: "), "{report}");

    t.widget("{name: a, labels: {team: red}}");
    let report = plan(&format!("{ALL}, dryRun: true")).findings();
    assert!(report.contains("; dry run)") && report.ends_with("Plan: no changes; 1 held back.\n"), "{report}");
    assert!(plan(&format!("{ALL}, suspend: true")).success().contains("is suspended, so it changes nothing"));
}

#[test]
fn targets_in_another_cluster_are_read_with_the_rules_secret() {
    let t = widgets();
    let _operator = t.operator();
    let b = t.widget("{name: b}");
    let rule = t.manifest("r", "targets: [{$W, kubeConfig: {secretRef: {name: edge}}}], labels: {set: {team: red}}");
    let value = fs::read_to_string(&t.operator_account().kubeconfig).expect("read the kubeconfig");
    t.create(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "edge"}, "stringData": {"value": value}}),
    );
    t.plan(&rule, "").assert_error("Secret metasync-system/edge does not exist");

    let plan = assert_comes_true(&t, &rule, &[&b], &["Add b team=red"]);
    assert_eq!(plan["changes"][0]["object"]["cluster"], t.expand("$ID/edge"));
}

#[test]
fn a_tenant_who_may_only_list_can_plan_and_nothing_is_written() {
    let t = widgets();
    t.widget("{name: b}");
    let reader = t.account("reader");
    let rule = t.manifest("r", "targets: [{$W}], labels: {set: {team: red}}").replace("ClusterSyncRule", "SyncRule");
    let plan = || t.folder.write("rule.yaml", &rule).ask(&reader.kubeconfig, &t.expand("plan -f rule.yaml -n $ID"));
    reader.grant("[{apiGroups: [metasync.dev], resources: [clustersyncrules], verbs: [list]}]");
    let cause = "cannot list widgets.$ID.example.com in namespace $ID; this command reads with your own credentials";
    plan().assert_error(&t.expand(cause));

    reader.grant_in("$ID", "[{apiGroups: [$ID.example.com], resources: [widgets], verbs: [list]}]");
    let audit = t.audit_of(&reader.user);
    let output = plan();
    assert!(output.stdout.contains(&t.expand(r#"+ team: "red"  (rule $ID_$ID-r)"#)), "{output:?}");
    assert!(output.stderr.starts_with(&t.expand("metasync: warning: you may not list syncrules in namespace $ID")));
    let requests = audit.requests();
    assert!(requests.iter().any(|request| request.resource == "widgets"));
    assert!(
        requests.iter().all(|it| matches!(&*it.verb, "get" | "list") && it.impersonated.is_empty()),
        "{requests:#?}"
    );
}

#[test]
fn the_commands_need_no_crds_but_a_cluster_that_answers() {
    let t = Widgets::on(Test::private(PlaneOptions { without_crds: true, ..PlaneOptions::default() }));
    t.widget("{name: b}");
    let rule = t.manifest("r", "targets: [{$W}], labels: {set: {team: red}}");
    assert!(t.plan(&rule, "").findings().contains(r#"+ team: "red""#));
    assert!(t.ask("explain widget/b -n $ID").success().contains("No rule is known to select this object."));

    t.plane.kill_apiserver();
    t.plan(&rule, "").assert_error("cannot reach the cluster at https://127.0.0.1:");
    t.ask("explain widget/b").assert_error("cannot reach the cluster at https://127.0.0.1:");
}

#[test]
fn an_unknown_kind_is_an_error_that_does_not_hide_the_rest_of_the_plan() {
    let t = widgets();
    t.widget("{name: b}");
    let (unknown, cause) = ("{apiVersion: v1, kind: Gadget}", "v1 Gadget is not served by this cluster");
    let plan = |spec: String| t.plan(&t.manifest("r", &format!("{spec}, labels: {{set: {{team: red}}}}")), "");
    plan(format!("targets: [{unknown}]")).assert_error(cause);
    plan(format!("source: {unknown}, match: {{by: Name}}, targets: [{{$W}}]")).assert_error(cause);

    let output = plan(format!("targets: [{unknown}, {{$W}}]"));
    assert_eq!((output.code, output.stderr.lines().count()), (Some(2), 1));
    assert!(output.stdout.contains("could not be planned in full.\nIncomplete plan: 1 to add"), "{}", output.stdout);
}

#[test]
fn a_rule_gives_the_same_plan_however_it_was_saved() {
    let t = widgets();
    t.widget("{name: b}");
    let rule = t.manifest("r", "targets: [{$W}], labels: {set: {team: red}}, annotations: {set: {team: red}}");
    let expected = t.plan(&rule, "").findings();
    assert!(expected.contains("2 to add"), "{expected}");
    let forms = [
        rule.replace('\n', "\r\n"),
        format!("\u{feff}{rule}"),
        format!("---\n# nothing\n{rule}---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: a}}\n---\n"),
        rule.replace("labels: ", "labels: &both ").replace("annotations: {set: {team: red}}", "annotations: *both"),
        format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": [yaml(&rule)]})),
    ];
    for form in forms {
        assert_eq!(t.plan(&form, "").findings(), expected, "{form}");
    }
    t.folder.write("values.yaml", "replicas: 3\n");
    assert_eq!(t.ask("plan -f .").findings(), expected);
    let piped = run(t.folder.command("plan -f -").env("KUBECONFIG", &t.plane.kubeconfig), &rule);
    assert_eq!(piped.findings(), expected);
}

#[test]
fn a_problem_that_another_rule_has_anyway_is_no_part_of_the_plan() {
    let t = widgets();
    t.widget("{name: b, labels: {team: theirs}}");
    t.apply(t.manifest("standing", "targets: [{$W}], labels: {set: {team: red}}"));
    let plan = t.plan(&t.manifest("r", "targets: [{$W}], labels: {set: {tier: web}}"), "").findings();
    assert!(plan.contains("1 to add") && !plan.contains("Conflict"), "{plan}");
}

#[test]
fn a_remote_account_without_rights_is_told_all_that_it_needs() {
    let t = Widgets::on(Test::shared());
    let _remote = crate::support::Remote::shared(&t);
    let target = "{apiVersion: v1, kind: Service, kubeConfig: {secretRef: {name: remote, namespace: $ID}}}";
    let rule = t.manifest("r", &format!("targets: [{target}], labels: {{set: {{a: b}}}}"));
    t.plan(&rule, "").assert_error("allow its user to get, list, watch and patch them");
}
