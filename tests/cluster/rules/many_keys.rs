//! The operator's work grows with the number of keys, not with its square.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Operator, Test};

/// In clock ticks.
fn cpu_time(operator: &Operator) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", operator.pid())).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

/// What it costs to add, change and remove this many labels on each of this many targets.
fn cost(keys: usize, targets: usize) -> u64 {
    let t = Test::shared();
    let source = t.config_map("{name: source}");
    let targets: Vec<_> =
        (0..targets).map(|n| t.config_map(format!("{{name: t{n}, annotations: {{own: x}}}}"))).collect();
    let operator = t.operator();
    t.copy_rule("{targets: [{apiVersion: v1, kind: ConfigMap, namespace: $ID}], limits: {removals: unlimited}}")
        .wait_synced();
    let before = cpu_time(&operator);
    for value in [json!("a"), json!("b"), Value::Null] {
        let labels: Value = (0..keys).map(|n| (format!("k{n}"), value.clone())).collect();
        source.merge(json!({"metadata": {"labels": labels}}));
        for target in &targets {
            target.wait("the labels", |target| target["metadata"]["labels"]["k0"] == value);
        }
    }
    cpu_time(&operator) - before
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn keys_cost_about_as_much_on_one_target_as_spread_over_many() {
    let (spread, together) = (cost(150, 20), cost(3000, 1));
    println!("{together} ticks on one target, {spread} on many");
    assert!(together < 4 * spread.max(10));
}
