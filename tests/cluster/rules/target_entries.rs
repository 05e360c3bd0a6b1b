//! Several entries of `targets` on one kind.

use serde_json::json;

use crate::support::{Test, here};

#[test]
fn a_version_that_is_not_served_is_reported_and_does_not_stop_its_sibling() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let mut unserved = here("other");
    unserved["apiVersion"] = json!("v2");
    let _operator = t.operator();
    for (team, targets) in [("red", [unserved.clone(), here("target")]), ("blue", [here("target"), unserved])] {
        let changes = json!({"targets": targets}).to_string();
        let rule = t.set_rule("$ID", &json!({team: "x"}).to_string(), &changes);
        if team == "blue" {
            rule.approve_hold();
        }
        target.wait_labels(json!({team: "x"}));
        rule.wait_reason("KindNotFound");
    }
    t.object("metasync.dev/v1alpha1", "ClusterSyncRule", "$ID").delete();
    target.wait_released();
}

#[test]
fn keys_that_only_together_would_unmatch_the_target_are_not_all_written() {
    let t = Test::shared();
    let target = t.config_map("{name: target}");
    let targets = ["a", "b"].map(|key| {
        let mut lacking = here("target");
        lacking["selector"] = json!({"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]});
        lacking
    });
    let rule = t.set_rule("$ID", "{a: x, b: x}", &json!({"targets": targets}).to_string());
    let mut operator = t.operator();
    assert_eq!(rule.wait_problem("InvalidEntry")["key"], "b");
    t.assert_rests(&mut operator, &rule, "InvalidEntry", &target);
    assert_eq!(target.labels(), json!({"a": "x"}));
}
