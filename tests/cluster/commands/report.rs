//! `metasync report`, on a cluster without an operator.

use serde_json::json;

use crate::support::{Test, Widgets, assert_mentions, column, yaml};

fn messy() -> Widgets {
    let t = Widgets::on(Test::shared());
    let labels = [
        "{team: payments, cost-centre: '1'}",
        "{team: payments}",
        "{team: Payments}",
        "{team: search, cost-centre: '2'}",
        "{Team: search}",
        "{owner: payments}",
        "{owner: search}",
    ];
    t.many(0..labels.len(), |number| format!("{{labels: {}}}", labels[number]));
    t
}

#[test]
fn the_survey_has_each_key_with_its_values_and_managers_and_finds_variants() {
    let t = messy();
    let text = t.ask("report widgets.$ID.example.com").success();
    let variants = ["team (4), owner (2), Team (1)", "values of team: payments (2), Payments (1)"];
    assert_mentions(&text, &variants);
    assert_mentions(&text, &["payments (2), Payments (1), search (1)", "test (4)", "4 keys on 7 objects."]);
    let report = yaml(t.ask("report widgets.$ID.example.com -n $ID -o json").success());
    assert_eq!(column(&report["keys"], "/key"), ["team", "cost-centre", "owner", "Team"]);
}

#[test]
fn required_keys_give_the_coverage_and_every_object_that_lacks_one() {
    let t = messy();
    let ask =
        |args: &str| t.ask(&format!("report widgets.$ID.example.com --require team,cost-centre {args}")).findings();
    let report = yaml(ask("-o json"));
    assert_eq!((&report["objects"], &report["complete"]), (&json!(7), &json!(2)));
    assert_eq!(column(&report["missing"], "/object/name"), ["n1", "n2", "n4", "n5", "n6"]);
    assert_eq!(report["missing"][2]["keys"], json!(["team", "cost-centre"]));
    let text = ask("");
    assert_mentions(&text, &[&t.expand("Widget $ID/n1 lacks cost-centre"), "Complete: 2 of 7 objects (28%)."]);
    assert!(!text.contains('█'));
    assert_mentions(
        ask("--by team -o csv"),
        &["team,objects,complete,percent,object,missing\n(none),3,0,0,,\n", "\npayments,2,1,50,,\n"],
    );
    t.ask("report namespaces --require kubernetes.io/metadata.name").success();
}

#[test]
fn it_lists_only_metadata_in_pages_and_names_a_kind_that_it_may_not_list() {
    let t = Widgets::on(Test::shared());
    t.many(0..120, |_| "{labels: {team: red}}".to_owned());
    let reader = t.account("reader");
    reader.grant("[{apiGroups: [$ID.example.com], resources: [widgets], verbs: [list]}]");
    let audit = t.audit_of(&reader.user);
    let output = t.folder.ask(&reader.kubeconfig, &t.expand("report widgets.$ID.example.com,secrets --require team"));
    assert_eq!((output.code, &*output.stderr), (Some(2), "metasync: you may not list secrets in all namespaces\n"));
    assert_mentions(output.stdout, &["Complete: 120 of 120 objects that could be listed"]);
    let pages: Vec<_> = audit.requests().into_iter().filter(|request| request.resource == "widgets").collect();
    assert!(
        pages.len() > 1 && pages.iter().all(|page| page.verb == "list" && page.uri.contains("limit=")),
        "{pages:?}"
    );
    t.folder.ask(&t.plane.kubeconfig, "report deploy -n mistyped --require a").assert_error("no namespace mistyped");
}

#[test]
fn no_value_becomes_a_formula_and_no_secret_is_shown() {
    let t = Widgets::on(Test::shared());
    let values = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\n=1", "a,\"b\""];
    for (number, value) in values.iter().enumerate() {
        let annotations = json!({"note": value, "kubectl.kubernetes.io/last-applied-configuration": "hunter2"});
        t.config_map(json!({"name": format!("n{number}"), "annotations": annotations}));
    }
    for args in ["", "--require other --by note"] {
        let text = t.ask(&format!("report cm -n $ID --annotations -o csv {args}")).stdout;
        let mut cells = text.split([',', ';', '\n']).map(|cell| cell.trim_start_matches([' ', '"', '\t']));
        assert!(!cells.any(|cell| cell.starts_with(['=', '+', '-', '@'])) && !text.contains("hunter2"), "{text}");
        assert_mentions(text, &["'=1+1", r#""a,""b""""#]);
    }
}
