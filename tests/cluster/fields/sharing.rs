//! Fields that others write too, above all atomic maps and lists, which an apply would replace whole.

use std::thread;

use serde_json::{Value, json};

use crate::support::{Object, Test};

const TAG_LIST: &str = "[{to: spec.tags, format: KeyValueList, include: ['*']}]";
const TAG_MAP: &str = "[{to: spec.tags, include: ['*']}]";

fn tags(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

fn append_tag(vpc: &Object, key: &str) {
    vpc.update(|vpc| vpc["spec"]["tags"].as_array_mut().unwrap().push(json!({"key": key, "value": "theirs"})));
}

#[test]
fn entries_of_others_keep_their_order_in_an_atomic_list() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let vpc = t.cloud("VPC", json!({"metadata": {"name": "vpc"}, "spec": {"tags": tags(&[("z", "1"), ("a", "2")])}}));
    let rule = t.field_rule(&source, &vpc, TAG_LIST);
    let mut operator = t.operator();
    vpc.wait_at("/spec/tags", tags(&[("z", "1"), ("a", "2"), ("team", "red")]));

    append_tag(&vpc, "m");
    source.label("{team: blue}");
    vpc.wait_at("/spec/tags", tags(&[("z", "1"), ("a", "2"), ("team", "blue"), ("m", "theirs")]));

    vpc.update(|vpc| vpc["spec"]["tags"].as_array_mut().unwrap().reverse());
    t.assert_rests(&mut operator, &rule, "Synced", &vpc);

    source.label("{team: null}");
    vpc.wait_at("/spec/tags", tags(&[("m", "theirs"), ("a", "2"), ("z", "1")]));
    vpc.wait_released();
}

/// Adds, changes and removes our entries while `edit` adds one of someone else's, thirty times.
fn edit_at_once(source: &Object, edit: impl Fn(&str) + Send) -> Vec<String> {
    let keys: Vec<_> = (0..30).rev().map(|round| format!("other-{round}")).collect();
    thread::scope(|scope| {
        let keys = &keys;
        scope.spawn(move || keys.iter().for_each(|key| edit(key)));
        for round in 0..60 {
            source.label(json!({"team": format!("team-{round}"), "passing": (round % 2 == 0).then_some("yes")}));
        }
    });
    source.label("{team: last}");
    keys
}

#[test]
fn nothing_is_lost_from_an_atomic_list_that_someone_edits_at_the_same_time() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let vpc = t.cloud("VPC", "{metadata: {name: vpc}, spec: {}}");
    let rule = t.field_rule(&source, &vpc, TAG_LIST);
    let _operator = t.operator();
    rule.wait_synced();

    let theirs = edit_at_once(&source, |key| append_tag(&vpc, key));
    let mut expected = vec![("team", "last")];
    expected.extend(theirs.iter().map(|key| (key.as_str(), "theirs")));
    vpc.wait_at("/spec/tags", tags(&expected));
    rule.wait_synced();
}

#[test]
fn nothing_is_lost_from_an_atomic_map_that_someone_edits_at_the_same_time() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let bucket = t.cloud("Bucket", "{metadata: {name: bucket}, spec: {tags: {owner: ann}}}");
    let rule = t.field_rule(&source, &bucket, TAG_MAP);
    let mut operator = t.operator();
    bucket.wait_at("/spec/tags", "{owner: ann, team: red}");

    let theirs = edit_at_once(&source, |key| drop(bucket.merge(json!({"spec": {"tags": {key: "theirs"}}}))));
    let mut expected: Value = theirs.into_iter().map(|key| (key, "theirs")).chain([("owner".into(), "ann")]).collect();
    let without_ours = expected.clone();
    expected["team"] = json!("last");
    bucket.wait_at("/spec/tags", expected);
    t.assert_rests(&mut operator, &rule, "Synced", &bucket);

    source.label("{team: null}");
    bucket.wait_at("/spec/tags", without_ours);
    bucket.wait_released();
}

#[test]
fn keys_with_slashes_tildes_dots_spaces_and_accents_work_in_every_format() {
    let t = Test::shared();
    let keys = ["-", "0", "Cost Centre", "a.b", "a/b/c", "a~1b", "café", "it's [\"x\"]", "~0/~"];
    let map = |value: &str| keys.iter().map(|key| (*key, value)).collect::<Value>();
    let source = t.cloud("ManagedCluster", json!({"metadata": {"name": "source"}, "spec": {"tags": map("é = 1")}}));
    let pool = t.cloud("AgentPool", "{metadata: {name: pool}, spec: {}}");
    let bucket = t.cloud("Bucket", "{metadata: {name: bucket}, spec: {}}");
    let field = |to, format| json!({"to": to, "format": format, "from": "spec.tags", "include": ["*"]});
    t.field_rule(&source, &pool, json!([field("spec.tags", "Map"), field("spec.nodeTaints", "StringList")]));
    t.rule_named(
        "$ID-bucket",
        json!({
            "source": source.reference(),
            "targets": [bucket.reference()],
            "fields": [field("spec.tags", "Map"), field("spec.tagging.tagSet", "KeyValueList")],
            "removalDelay": "0s",
        }),
    );
    let _operator = t.operator();

    for value in ["é = 1", ""] {
        source.merge(json!({"spec": {"tags": map(value)}}));
        let strings = keys.map(|key| format!("{key}={value}"));
        pool.wait_at("/spec", json!({"tags": map(value), "nodeTaints": strings}));
        bucket
            .wait_at("/spec", json!({"tags": map(value), "tagging": {"tagSet": tags(&keys.map(|key| (key, value)))}}));
    }
    source.merge("{spec: {tags: null}}");
    pool.wait_at("/spec", "{tags: {}, nodeTaints: []}");
    bucket.wait_at("/spec", "{tags: {}, tagging: {tagSet: []}}");
}

#[test]
fn key_field_and_value_field_rename_the_two_and_other_fields_of_an_item_survive() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let bucket = t.cloud("Bucket", "{metadata: {name: bucket}, spec: {options: [{note: nameless}, {name: bare}]}}");
    let fields = "[{to: spec.options, format: KeyValueList, keyField: name, valueField: setting, include: ['*']}]";
    t.field_rule(&source, &bucket, fields);
    let _operator = t.operator();
    bucket.wait_at("/spec/options", "[{note: nameless}, {name: bare}, {name: team, setting: red}]");

    bucket.update(|bucket| bucket["spec"]["options"][2]["note"] = json!("kept"));
    source.label("{team: blue}");
    bucket.wait_at("/spec/options", "[{note: nameless}, {name: bare}, {name: team, setting: blue, note: kept}]");
    source.label("{team: null}");
    bucket.wait_at("/spec/options", "[{note: nameless}, {name: bare}]");
}

#[test]
fn a_keyed_list_is_shared_with_a_manager_that_applies_other_items() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let bucket = t.cloud("Bucket", "{metadata: {name: bucket}, spec: {}}");
    bucket.by("helm").try_apply("{spec: {keyed: [{key: owner, value: ann}]}}").unwrap();
    t.field_rule(&source, &bucket, "[{to: spec.keyed, format: KeyValueList, include: ['*']}]");
    let _operator = t.operator();
    bucket.wait_at("/spec/keyed", tags(&[("owner", "ann"), ("team", "red")]));

    bucket.by("helm").try_apply("{spec: {keyed: [{key: owner, value: bob}]}}").unwrap();
    source.label("{team: null}");
    bucket.wait_at("/spec/keyed", tags(&[("owner", "bob")]));
    bucket.wait_released();
}

#[test]
fn an_entry_of_someone_else_follows_the_conflict_policy() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {same: x, team: red, tier: web}}");
    let theirs = tags(&[("team", "green"), ("same", "x")]);
    let vpc = t.cloud("VPC", json!({"metadata": {"name": "vpc"}, "spec": {"tags": theirs}}));
    let rule = t.field_rule(&source, &vpc, TAG_LIST);
    let _operator = t.operator();

    let problem = rule.wait_problem("Conflict");
    assert_eq!((&problem["path"], &problem["key"]), (&json!("spec.tags"), &json!("team")));
    let reported = tags(&[("team", "green"), ("same", "x"), ("tier", "web")]);
    vpc.wait_at("/spec/tags", &reported);
    rule.pass_again("Conflict");

    rule.merge("{spec: {conflictPolicy: Yield}}");
    rule.wait_synced();
    assert_eq!(vpc.at("/spec/tags"), reported);

    rule.merge("{spec: {conflictPolicy: Force}}");
    vpc.wait_at("/spec/tags", tags(&[("team", "red"), ("same", "x"), ("tier", "web")]));

    rule.delete_with_keys();
    rule.wait_gone();
    assert_eq!(vpc.at("/spec/tags"), tags(&[("same", "x")]));
}

#[test]
fn an_atomic_field_that_another_manager_applies_is_theirs() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let vpc = t.cloud("VPC", "{metadata: {name: vpc}, spec: {}}");
    let bucket = t.cloud("Bucket", "{metadata: {name: bucket}, spec: {}}");
    let _operator = t.operator();

    let cases = [
        (&vpc, TAG_LIST, tags(&[("owner", "ann")]), tags(&[("owner", "ann"), ("team", "red")])),
        (&bucket, TAG_MAP, json!({"owner": "ann"}), json!({"owner": "ann", "team": "red"})),
    ];
    for (target, fields, theirs, forced) in cases {
        target.by("flux").try_apply(json!({"spec": {"tags": theirs}})).unwrap();
        let revisions = target.watch();
        let rule = t.field_rule(&source, target, fields);
        let problem = rule.wait_problem("Conflict");
        assert!(problem["message"].as_str().unwrap().contains("flux"), "{problem}");
        revisions.assert_none();

        rule.merge("{spec: {conflictPolicy: Force}}");
        target.wait_at("/spec/tags", forced);
        rule.delete_with_keys();
        rule.wait_gone();
        assert_eq!(target.at("/spec/tags"), theirs);
    }
}

#[test]
fn two_rules_share_an_atomic_list() {
    let t = Test::shared();
    let vpc = t.cloud("VPC", "{metadata: {name: vpc}, spec: {}}");
    let rule = |name, priority, set| {
        let fields = json!([{"to": "spec.tags", "format": "KeyValueList", "set": set}]);
        t.rule_named(
            name,
            json!({"targets": [vpc.reference()], "fields": fields, "priority": priority, "removalDelay": "0s"}),
        )
    };
    let _operator = t.operator();
    let low = rule("$ID-low", 0, json!({"both": "x", "team": "low"}));
    low.wait_synced();
    let revisions = vpc.watch();

    let high = rule("$ID-high", 1, json!({"both": "x", "own": "high", "team": "high"}));
    vpc.wait_at("/spec/tags", tags(&[("both", "x"), ("team", "high"), ("own", "high")]));
    low.wait_reason("Conflict");

    high.delete_with_keys();
    high.wait_gone();
    vpc.wait_at("/spec/tags", tags(&[("both", "x"), ("team", "low")]));
    for revision in revisions.all() {
        let list = &revision["spec"]["tags"];
        assert_eq!([&list[0]["key"], &list[1]["key"]], ["both", "team"], "a key blinked");
    }
}

#[test]
fn an_entry_whose_manager_was_lost_to_our_patch_is_not_adopted() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let vpc = t.cloud("VPC", json!({"metadata": {"name": "vpc"}, "spec": {"tags": tags(&[("theirs", "1")])}}));
    let rule = t.field_rule(&source, &vpc, TAG_LIST);
    let _operator = t.operator();
    rule.wait_synced();
    source.label("{team: null}");
    vpc.wait_released();

    for labels in ["{theirs: '1'}", "{theirs: null}"] {
        source.label(labels);
        rule.write_through(&vpc);
    }
    assert_eq!(vpc.at("/spec/tags"), tags(&[("theirs", "1")]));
}

#[test]
fn an_item_that_someone_applies_is_theirs_however_the_server_spells_the_claim() {
    let t = Test::shared();
    let source = t.config_map("{name: source}");
    let bucket = t.cloud("Bucket", "{metadata: {name: bucket}, spec: {}}");
    bucket.by("argo").try_apply("{spec: {keyed: [{key: R&D, value: x}, {key: <b>, value: x}]}}").unwrap();
    let rule = t.field_rule(&source, &bucket, "[{to: spec.keyed, format: KeyValueList, set: {R&D: x, <b>: other}}]");
    let _operator = t.operator();
    assert!(rule.wait_problem("Conflict")["message"].as_str().unwrap().contains("argo"));
    rule.delete();
    rule.wait_gone();
    assert_eq!(bucket.at("/spec/keyed"), tags(&[("R&D", "x"), ("<b>", "x")]));
}

#[test]
fn entries_of_an_atomic_list_stay_held_when_the_record_is_wiped() {
    let t = Test::shared();
    let source = t.config_map("{name: source, labels: {team: red}}");
    let vpc = t.cloud("VPC", json!({"metadata": {"name": "vpc"}, "spec": {"tags": tags(&[("theirs", "1")])}}));
    let rule = t.field_rule(&source, &vpc, TAG_LIST);
    let _operator = t.operator();
    rule.wait_synced();
    vpc.merge("{metadata: {annotations: null}}");
    vpc.wait("the record", |_| vpc.record("$ID").is_some());
    source.label("{team: null}");
    vpc.wait_at("/spec/tags", tags(&[("theirs", "1")]));
}

#[test]
fn a_place_that_the_rule_has_left_is_not_cleaned_by_its_new_mappings() {
    let t = Test::shared();
    let secret = t.create("{apiVersion: v1, kind: Secret, metadata: {name: target}, stringData: {pw: x}}");
    let rule = t.rule(json!({"targets": [secret.reference()], "labels": {"set": {"a": "b"}}, "removalDelay": "0s"}));
    let mut operator = t.operator();
    rule.wait_synced();
    operator.kill();
    let mut record = secret.record("$ID").unwrap();
    record["held"].as_array_mut().unwrap().push(json!({"path": "data", "keys": ["pw"]}));
    secret.by(&t.expand("metasync/$ID")).annotate(json!({"applied.metasync.dev/$ID": record.to_string()}));
    let config_map = t.config_map("{name: target}");
    rule.merge(json!({"spec": {"targets": [config_map.reference()], "fields": [{"to": "data", "set": {"pw": "y"}}]}}));
    operator.restart();
    rule.approve_hold();
    secret.wait_released();
    assert_eq!(secret.at("/data/pw"), "eA==");
}

/// A rule that takes over an equal key in a patch gets no claim on it, and the other rule then drops its own.
#[test]
fn a_key_that_only_a_record_claims_goes_to_a_higher_rule() {
    let t = Test::shared();
    let pool = t.cloud("AgentPool", "{metadata: {name: pool}, spec: {location: here}}");
    let rule = |name: &str, priority: i32, fields: &str| {
        let fields = t.parse(fields);
        t.rule_named(
            name,
            json!({"targets": [pool.reference()], "fields": fields, "priority": priority, "removalDelay": "0s"}),
        )
    };
    let fields = "[{to: spec.tags, set: {team: red}}, {to: spec.nodeTaints, format: StringList, set: {spot: x}}]";
    let holder = rule("$ID-holder", 0, fields);
    let _operator = t.operator();
    holder.wait_synced();
    pool.update(|pool| {
        for entry in pool["metadata"]["managedFields"].as_array_mut().unwrap() {
            entry.pointer_mut("/fieldsV1/f:spec").and_then(Value::as_object_mut).map(|spec| spec.remove("f:tags"));
        }
    });

    rule("$ID-high", 1, "[{to: spec.tags, set: {team: blue}}]").wait_synced();
    assert_eq!(pool.at("/spec/tags/team"), "blue");
    holder.wait_reason("Conflict");
}

#[test]
fn a_taint_goes_when_its_new_effect_is_someone_elses() {
    let t = Test::shared();
    let theirs = json!({"key": "gpu", "value": "a", "effect": "NoSchedule"});
    let node =
        t.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": t.id}, "spec": {"taints": [theirs]}}));
    let fields = |taint: &str| json!([{"to": "spec.taints", "format": "TaintList", "set": {"gpu": taint}}]);
    let targets = json!([{"apiVersion": "v1", "kind": "Node", "name": t.id}]);
    let _operator = t.operator();
    let limits = json!({"removals": "unlimited"});
    let rule =
        t.rule(json!({"targets": targets, "fields": fields("a:NoExecute"), "removalDelay": "0s", "limits": limits}));
    node.wait("the rule's taint", |node| node["spec"]["taints"].to_string().contains("NoExecute"));

    rule.merge(json!({"spec": {"fields": fields("b:NoSchedule")}}));
    rule.wait_problem("Conflict");
    let taints = node.at("/spec/taints");
    assert_eq!(taints.as_array().unwrap().iter().filter(|it| it["key"] == "gpu").collect::<Vec<_>>(), [&theirs]);
}
