//! Expressions in a running operator: what they may read, what they may cost, and how they fail.

use serde_json::json;

use crate::support::{Folder, RefusedBy, Test, Traffic, Widgets, assert_mentions, column, eventually, why_invalid};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[test]
fn no_spelling_reaches_a_secrets_data_or_a_whole_object_annotation() {
    let t = Test::shared();
    let metadata = json!({"name": "source", "annotations": {LAST_APPLIED: "hunter2", "note": "private-note"}});
    t.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"k": "hunter2"}}));
    let target = t.config_map("{name: target}");
    let operator = t.operator();
    let source = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "$ID", "name": "source"});
    let spec = |compute| t.copy_spec(json!({"source": source, "labels": null, "annotations": {"compute": compute}}));
    for expression in [
        "source.data.k",
        "source['da' + 'ta'].k",
        "source.?data.k.orValue('')",
        "sources.map(s, s.data.k)[0]",
        "[source][0].data.k",
        "cel.bind(s, source, s['stringData'].k)",
        "dyn(source).data.k",
        "'%s'.format([source])",
        "source.map(field, source[field]).size()",
        &format!("source.metadata.annotations['{LAST_APPLIED}']"),
    ] {
        let why = why_invalid(RefusedBy::Operator, t.try_rule("$ID", spec(json!({"leak": expression}))));
        assert_mentions(why, &["spec.annotations.compute['leak']"]);
    }

    let rule = t.rule(spec(json!({
        "all": "source.metadata.annotations.map(key, key).join(',')",
        "joined": "source.metadata.annotations['kubectl.kubernetes.io/' + 'last-applied-configuration']",
        "error": "int(source.metadata.annotations.note)",
    })));
    assert_eq!(rule.wait_problem("InvalidEntry")["key"], "error");
    target.wait_annotations("{all: note}");
    rule.assert_keeps_secret(&operator, &["hunter2", "aHVudGVyMg", "private-note"]);
}

#[test]
fn a_costly_expression_is_stopped_by_name_while_the_other_keys_and_rules_go_on() {
    let t = Test::shared();
    let (source, target) = t.pair("{team: red}", "{}");
    let costly = json!({
        "nested": "lists.range(999).all(a, lists.range(999).all(b, lists.range(999).all(c, a + b + c >= 0)))",
        "grown": format!("'aaaa'{}", ".replace('a', 'aaaaaaaaaaaaaaaa')".repeat(20)),
        "range": "size(lists.range(9000000000000))",
        "chained": format!("size([1]{})", ".map(a, [a, a, a, a, a, a, a, a]).flatten()".repeat(20)),
        "cheap": "1 + 1",
    });
    let rule = t.rule_named("$ID-costly", t.copy_spec(json!({"annotations": null, "labels": {"compute": costly}})));
    let other = t.copy_rule("{}");
    let _operator = t.operator();
    let status = rule.wait_reason("InvalidEntry");
    assert_eq!(column(&status["problems"], "/key"), ["chained", "grown", "nested", "range"]);
    for message in column(&status["problems"], "/message") {
        assert_mentions(message, &["limit"]);
    }
    source.label("{team: blue}");
    target.wait_labels("{team: blue, cheap: '2'}");
    other.wait_synced();
}

#[test]
fn an_error_keeps_the_last_good_value_and_a_missing_field_takes_it_away() {
    let t = Test::shared();
    let (source, target) = t.pair("{n: '1'}", "{}");
    let rule =
        t.copy_rule("{labels: {compute: {next: 'int(source.metadata.labels.n) + 1', typo: source.metdata.name}}}");
    let _operator = t.operator();
    target.wait_labels("{next: '2'}");
    assert_mentions(&rule.wait_synced()["warnings"], &["compute['typo']", "source.metdata.name"]);
    source.label("{n: many}");
    assert_eq!(rule.wait_problem("InvalidEntry")["key"], "next");
    target.label("{next: null}");
    target.wait_labels("{next: '2'}");
    source.label("{n: null}");
    target.wait_labels("{}");
}

#[test]
fn where_selects_on_both_sides_and_an_error_in_it_leaves_the_object_as_it_is() {
    let t = Widgets::on(Test::shared());
    let source = t.config_map("{name: source, labels: {team: red}, annotations: {ready: 'yes'}}");
    let widget = t.widget("{name: a}");
    let rule = t.install(
        "where",
        r#"source: {apiVersion: v1, kind: ConfigMap, name: source, where: "object.metadata.annotations.ready == 'yes'"},
           targets: [{$W, where: "int(object.spec.size) > 0"}], labels: {include: [team]}, missingSourcePolicy: Ignore"#,
    );
    let _operator = t.operator();
    rule.wait_reason("NoTargets");
    widget.merge("{spec: {size: 1}}");
    widget.wait_labels("{team: red}");
    widget.merge("{spec: {size: large}}");
    assert_mentions(rule.wait_problem("InvalidEntry"), &["spec.targets[0].where"]);
    assert_eq!(widget.labels(), json!({"team": "red"}));
    widget.merge("{spec: {size: 0}}");
    widget.wait_released();
    widget.merge("{spec: {size: 2}}");
    widget.wait_labels("{team: red}");
    source.annotate("{ready: 'no'}");
    widget.wait_labels("{}");
}

#[test]
fn an_expression_does_not_see_the_rules_own_keys_and_needs_only_metadata() {
    let t = Test::shared();
    let (_, target) = t.pair("{Team: Red, k8s: x}", "{own: a}");
    let rule = t.copy_rule(
        r#"labels:
  include: ['*']
  transform: {key: "key == 'k8s' ? 'kubernetes.io/os' : key.lowerAscii()", value: "value.upperAscii()"}
  compute: {count: "size(target.metadata.labels)"}"#,
    );
    let mut operator = t.operator();
    target.wait_labels("{own: a, team: RED, count: '1'}");
    t.assert_rests(&mut operator, &rule, "Synced", &target);
    operator.kill();

    let proxy = t.proxy();
    let _operator = t.operator_behind(&proxy, &[]);
    rule.pass_again("Synced");
    let watches = proxy.requests(Traffic::Watch("configmaps"));
    assert!(!watches.is_empty() && watches.iter().all(|watch| watch.is_metadata_only), "{watches:#?}");
}

#[test]
fn check_and_the_operator_give_the_place_of_a_syntax_error() {
    let t = Test::shared();
    let _operator = t.operator();
    let rule = "apiVersion: metasync.dev/v1alpha1\nkind: ClusterSyncRule\nmetadata: {name: $ID}\nspec:\n  \
                targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID}]\n  labels:\n    compute:\n      \
                a: \"target.metadata.name + * 2\"\n";
    assert_mentions(why_invalid(RefusedBy::Operator, t.try_apply(rule)), &["compute['a']", "line 1, column 24"]);
    let findings = Folder::new().write("rule.yaml", t.expand(rule)).metasync("check rule.yaml").findings();
    assert_mentions(findings, &["rule.yaml:8:", "line 1, column 24"]);
}

#[test]
fn explain_and_plan_show_the_expression_or_default_behind_a_key() {
    let t = Widgets::on(Test::shared());
    t.config_map("{name: source, labels: {team: Red}}");
    let widget = t.widget("{name: a}");
    let spec = r#"source: {apiVersion: v1, kind: ConfigMap, name: source}, targets: [{$W}], labels: {include: [team],
        transform: {value: "value.lowerAscii()"}, compute: {name: target.metadata.name, typo: source.nothing}, defaults: {tier: low}}"#;
    let plan = t.plan(&t.manifest("values", spec), "");
    assert_mentions(plan.stdout + &plan.stderr, &["red", "low", "compute['typo']: gives no value"]);
    t.install("values", spec);
    let _operator = t.operator();
    widget.wait_labels("{team: red, name: a, tier: low}");
    let explanation = t.ask("explain widgets.$ID.example.com/a -n $ID").success();
    assert_mentions(explanation, &["by `value.lowerAscii()`", "by `target.metadata.name`", "from its defaults"]);
}

#[test]
fn keys_that_are_computed_from_each_other_come_to_rest_and_are_reported() {
    let t = Test::shared();
    let (a, b) = (t.config_map("{name: a, labels: {ring: x}}"), t.config_map("{name: b, labels: {ring: x}}"));
    let target = t.config_map("{name: target}");
    let ring = "{apiVersion: v1, kind: ConfigMap, namespace: $ID, selector: {matchLabels: {ring: x}}}";
    let total = "sources.map(s, int(s.metadata.annotations[?'total'].orValue('0'))).sum() + 1";
    let over_sources = t.rule(format!(
        r#"{{source: {ring}, targets: [{ring}], match: {{by: All}}, annotations: {{compute: {{total: "{total}"}}}}}}"#
    ));
    let mirrors = [("x", "y"), ("y", "x")].map(|(key, other)| {
        let compute = json!({key: format!("int(target.metadata.labels[?'{other}'].orValue('0')) + 1")});
        t.rule_named(&format!("$ID-{key}"), json!({"targets": [target.reference()], "labels": {"compute": compute}}))
    });
    let mut operator = t.operator();

    assert_mentions(over_sources.wait_problem("InvalidEntry"), &["never come to rest"]);
    eventually("one mirror to stop", || mirrors.iter().any(|it| it.condition("Ready")["reason"] == "InvalidEntry"));
    t.assert_rests(&mut operator, &over_sources, "InvalidEntry", &a);
    for value in [&b.annotations()["total"], &target.labels()["x"]] {
        assert!(value.as_str().unwrap().parse::<u32>().unwrap() < 10, "{value}");
    }
}

#[test]
fn a_key_that_is_computed_from_itself_is_not_lost_and_a_typo_in_where_is_named() {
    let t = Test::shared();
    let (_, target) = t.pair("{}", "{team: Alpha}");
    let rule =
        t.copy_rule("{conflictPolicy: Force, labels: {compute: {team: 'target.metadata.labels.team.lowerAscii()'}}}");
    let _operator = t.operator();
    assert_mentions(rule.wait_problem("InvalidEntry"), &["this same key"]);
    assert_eq!(target.labels(), json!({"team": "alpha"}));

    let targets = "[{apiVersion: v1, kind: ConfigMap, namespace: $ID, where: 'object.metdata.name != \"\"'}]";
    let typo = t.set_rule("$ID-typo", "{a: b}", &format!("{{targets: {targets}}}"));
    typo.wait("a warning", |rule| rule["status"]["warnings"].to_string().contains("spec.targets[0].where"));
}

#[test]
fn a_mistake_that_once_gave_no_value_keeps_the_key() {
    let t = Test::shared();
    let (_, target) = t.pair("{team: red}", "{}");
    let _operator = t.operator();
    let spec =
        |expression: &str| json!({"labels": {"compute": {"team": expression}}, "limits": {"removals": "unlimited"}});
    let rule = t.copy_rule(spec("source.metadata.labels.team"));
    target.wait_labels("{team: red}");
    target.merge("{metadata: {finalizers: [example.com/list]}}");
    for expression in ["source.metadata.labels[?'nope'].value()", "target.metadata.finalizers.name"] {
        rule.merge(json!({"spec": spec(expression)}));
        rule.wait_problem("InvalidEntry");
        assert_eq!(target.labels()["team"], "red");
    }
}
