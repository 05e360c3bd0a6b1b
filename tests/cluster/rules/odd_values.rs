//! Input that is legal, and unlike what anyone expects.

use serde_json::{Map, json};

use crate::support::{PlaneOptions, Test, eventually, here};

#[test]
fn every_annotation_value_arrives_as_it_is_and_then_rests() {
    let t = Test::shared();
    let values = [
        "",
        " padded ",
        "null",
        "0x1F",
        "two\r\nlines\t\\n\"",
        "\0\u{1b}[31m\u{7f}",
        "a\u{85}b\u{9f}",
        "a \u{2028} b \u{2029} c",
        "\u{feff}\u{fffe}\u{ffff}",
        "é \u{1f600} </script> {{ x }} %2F",
    ];
    let entries: Map<_, _> =
        values.iter().enumerate().map(|(index, value)| (format!("v{index}"), json!(value))).collect();
    let (source, target) = (t.config_map("{name: source}"), t.config_map("{name: target}"));
    let patch = json!({"metadata": {"annotations": entries}});
    t.request("PATCH", &source.url(), "application/merge-patch+json", &patch).unwrap();
    let rule =
        t.rule(json!({"source": here("source"), "targets": [here("target")], "annotations": {"include": ["*"]}}));
    let mut operator = t.operator();
    rule.wait_synced();
    assert_eq!(target.annotations(), json!(entries));
    t.assert_rests(&mut operator, &rule, "Synced", &target);
}

#[test]
fn managed_fields_that_are_hard_to_decode_stop_no_rule() {
    // The harness of other tests could not list these objects.
    let t = Test::private(PlaneOptions::default());
    let (source, target) = t.pair("{team: red}", "{tier: web}");
    let rule = t.copy_rule("{}");
    let deep = (0..140).fold(json!({}), |inner, _| json!({"f:a": inner}));
    for object in [&rule, &source, &target] {
        let entry = json!({
            "manager": "odd", "operation": "Update", "apiVersion": object.api_version,
            "time": "9999-12-31T23:59:59Z", "fieldsType": "FieldsV1", "fieldsV1": deep,
        });
        let patch = json!([{"op": "add", "path": "/metadata/managedFields/-", "value": entry}]);
        t.request("PATCH", &object.url(), "application/json-patch+json", &patch).unwrap();
    }
    let operator = t.operator();
    eventually("the rule to be ready", || operator.metric("metasync_rule_ready", &[]) > 0.0);
    let text = t.kubectl("get configmap target -o jsonpath={.metadata.labels.team}").success();
    assert_eq!(text, "red");
    t.kubectl("delete csync $ID").success();
}

#[test]
fn a_rule_with_the_longest_name_gets_its_events() {
    let t = Test::shared();
    t.config_map("{name: target}");
    let rule = t.set_rule(&format!("{:x<253}", t.id), "{team: red}", "{}");
    let _operator = t.operator();
    eventually("an event", || rule.events().iter().any(|event| event["reason"] == "Synced"));
}
