//! Random rules and requests. Admission keeps to the ownership table, and leaves the operator nothing to write.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::support::{Admitting, Object, Test};

const SEED: u64 = 1;
const GROUPS: usize = 6;
const WIDGETS: usize = 8;
const UPDATES: usize = 4;
const MAPS: [&str; 2] = ["labels", "annotations"];

fn pick<T: Copy>(dice: &mut Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())]
}

/// Few keys and values, so that rules and writers meet often.
fn entries(dice: &mut Rng, values: &[Option<&str>]) -> Map<String, Value> {
    let entry = |key: &str| dice.bool().then(|| (key.to_owned(), json!(pick(dice, values))));
    ["a", "b", "c"].into_iter().filter_map(entry).collect()
}

fn metadata(dice: &mut Rng, values: &[Option<&str>]) -> Value {
    MAPS.into_iter().map(|map| (map, entries(dice, values))).collect()
}

struct Rule {
    object: Object,
    wants: Value,
    forces: bool,
}

fn rule(t: &Admitting, dice: &mut Rng, group: usize, number: usize) -> Rule {
    let (name, mut wants) = (format!("g{group}-{number}"), metadata(dice, &[Some("x"), Some("y")]));
    wants["name"] = json!(name);
    t.config_map(&wants);
    let policy = pick(dice, &["Report", "Yield", "Force"]);
    let changes = format!(
        "{{source: {{apiVersion: v1, kind: ConfigMap, namespace: $ID, name: {name}}}, conflictPolicy: {policy},
          targets: [{{$W, selector: {{matchLabels: {{group: g{group}}}}}}}], priority: {}}}",
        dice.u8(..3)
    );
    Rule { object: t.guard(&name, &changes), wants, forces: policy == "Force" }
}

fn is_held(object: &Value, map: &str, key: &str) -> bool {
    object["metadata"]["managedFields"].as_array().into_iter().flatten().any(|entry| {
        entry["manager"].as_str().is_some_and(|name| name.starts_with("metasync/"))
            && entry["fieldsV1"]["f:metadata"][format!("f:{map}")][format!("f:{key}")].is_object()
    })
}

/// `sent` has the keys that the request set, and a null for those that it took away.
fn check(rules: &[Rule], before: &Value, sent: &Value, after: &Value) -> Result<(), String> {
    for (map, key) in MAPS.into_iter().flat_map(|map| ["a", "b", "c"].map(|key| (map, key))) {
        let (old, new) = (&before["metadata"][map][key], &after["metadata"][map][key]);
        let asked = sent[map].get(key).unwrap_or(old);
        let wanting = || rules.iter().filter(|rule| rule.wants[map][key].is_string());
        let is_right = if wanting().next().is_none() {
            new == asked
        } else if is_held(before, map, key) {
            new == old
        } else if asked.is_null() || wanting().any(|rule| rule.forces) {
            wanting().any(|rule| rule.wants[map][key] == *new)
        } else {
            new == asked
        };
        if !is_right {
            return Err(format!("{map} {key}"));
        }
    }
    Ok(())
}

#[test]
fn whatever_admission_lets_through_is_in_step_and_keeps_other_peoples_keys() {
    let seed = std::env::var("SEED").map_or(SEED, |seed| seed.parse().expect("a number"));
    let (t, dice) = (Admitting::on(Test::shared()), &mut Rng::with_seed(seed));
    let _replica = t.replica(&[]);
    let groups: Vec<Vec<_>> = (0..GROUPS)
        .map(|group| (0..=group % 4 + group / 4 * 2).map(|number| rule(&t, dice, group, number)).collect())
        .collect();
    for rule in groups.iter().flatten() {
        rule.object.wait_reason("NoTargets");
    }
    let probe =
        t.guard("probe", "{source: null, annotations: null, labels: {set: {a: b}}, targets: [{$W, name: trial}]}");
    probe.wait_reason("NoTargets");
    t.wait_admitted(&probe, "{}");

    let (audit, mut histories) = (t.audit(), Map::new());
    for (group, rules) in groups.iter().enumerate() {
        let wants: Vec<_> = rules
            .iter()
            .map(|rule| json!([rule.wants, rule.object.at("/spec/conflictPolicy"), rule.object.at("/spec/priority")]))
            .collect();
        for number in 0..=WIDGETS {
            let widget = t.named(&format!("g{group}-{number}"));
            let mut sent = metadata(dice, &[Some("x"), Some("y"), Some("z")]);
            (sent["name"], sent["labels"]["group"]) = (json!(widget.name), json!(format!("g{group}")));
            let manifest = json!({"apiVersion": widget.api_version, "kind": "Widget", "metadata": sent});
            let born = if dice.bool() { widget.try_apply(&manifest) } else { t.post(&widget.collection, &manifest) };
            let (mut before, mut after, mut history) = (Value::Null, born.expect("create"), vec![json!(wants)]);
            // The last one is not updated. Once a rule counts it, the rule has seen every update.
            for update in (0..=if number == WIDGETS { 0 } else { UPDATES }).rev() {
                history.push(json!({"sent": sent, "stored": after["metadata"]}));
                if let Err(key) = check(rules, &before, &sent, &after) {
                    panic!("seed {seed}, {key}: {}", json!(history));
                }
                if update > 0 {
                    sent = metadata(dice, &[Some("x"), Some("y"), Some("z"), None, None, None]);
                    let mut patch = json!({"metadata": sent});
                    for rule in rules.iter().filter(|_| dice.u8(..4) == 0) {
                        patch["metadata"]["annotations"][format!("applied.metasync.dev/{}", rule.object.name)] =
                            Value::Null;
                    }
                    history.push(patch.clone());
                    before = std::mem::replace(&mut after, widget.by("editor").merge(patch));
                }
            }
            histories.insert(widget.name, json!(history));
        }
    }
    for rule in groups.iter().flatten() {
        rule.object.wait_at("/status/targets/matched", WIDGETS + 1);
        rule.object.wait_at("/status/targets/pending", 0);
    }
    let writes = audit.writes_to("widgets");
    if let Some(write) = writes.first() {
        panic!("seed {seed}: {} writes, first {} after {}", writes.len(), write.uri, histories[&write.name]);
    }
}
