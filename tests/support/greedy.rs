//! What a tenant may do, within the documented limits, to take the most memory or time. All of it is about `ConfigMap`s.

use fastrand::Rng;
use serde_json::{Value, json};

/// The objects and the rules' specs of one namespace.
pub struct Greed {
    pub objects: Vec<Value>,
    pub specs: Vec<Value>,
}

fn config_maps(role: &str, count: usize, labels: usize, data: &Value) -> Vec<Value> {
    let mut labels: Value = (0..labels).map(|number| (format!("key-{number}"), "value")).collect();
    labels["role"] = json!(role);
    let metadata = |number| json!({"name": format!("{role}-{number}"), "labels": labels});
    let object = |number| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(number), "data": data});
    (0..count).map(object).collect()
}

fn with_role(role: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"role": role}}})
}

fn keyed(count: usize, value: impl Fn(usize) -> String) -> Value {
    (0..count).map(|number| (format!("k{number}"), value(number))).collect()
}

/// An expression whose result has 1,000 times so many bytes.
fn text_of(kilobytes: usize) -> String {
    format!("'{}'.replace('a', '{}')", "a".repeat(kilobytes.div_ceil(2)), "b".repeat(2000))
}

impl Greed {
    pub fn regular_expressions() -> Self {
        let text = [r"target.metadata.name.matches(r'\pL{3}')"; 16].join(" || ");
        let spec = json!({"targets": [with_role("target")], "labels": {"compute": keyed(64, |_| text.clone())}});
        Self { objects: Vec::new(), specs: vec![spec; 2] }
    }

    pub fn long_keys(targets: usize) -> Self {
        let spec = |kilobytes| {
            let labels = json!({"include": ["role"], "transform": {"key": text_of(kilobytes)}});
            json!({"targets": [with_role("target")], "match": {"by": "Self"}, "labels": labels})
        };
        Self { objects: config_maps("target", targets, 0, &json!({})), specs: vec![spec(3750), spec(900)] }
    }

    pub fn large_values() -> Self {
        let spec = |kilobytes| json!({"targets": [with_role("target")], "annotations": {"compute": keyed(64, |_| text_of(kilobytes))}});
        Self { objects: config_maps("target", 1, 0, &json!({})), specs: vec![spec(4000), spec(1000)] }
    }

    /// Each of `size` objects, with as many labels, takes the labels of all the others.
    pub fn dry_runs(rules: usize, size: usize) -> Self {
        let all = with_role("target");
        let spec = json!({"source": all, "targets": [all], "match": {"by": "All"}, "labels": {"include": ["*"]}, "dryRun": true});
        Self { objects: config_maps("target", size, size, &json!({})), specs: vec![spec; rules] }
    }

    /// Each has 900 KB of its own, which the rule reads.
    pub fn large_objects(count: usize) -> Self {
        let mut objects = config_maps("target", count, 0, &json!({}));
        for (number, object) in objects.iter_mut().enumerate() {
            object["data"] = json!({"text": format!("{number}{}", "x".repeat(900_000))});
        }
        let spec =
            json!({"targets": [with_role("target")], "labels": {"compute": {"has-text": "'text' in target.data"}}});
        Self { objects, specs: vec![spec] }
    }

    /// Each of them is accepted, and takes over 3 MiB.
    pub fn large_rules(count: usize) -> Self {
        let text = format!("size([{}1])", "1,".repeat(2000));
        let spec = json!({"targets": [with_role("none")], "labels": {"compute": keyed(24, |_| text.clone())}});
        Self { objects: Vec::new(), specs: vec![spec; count] }
    }

    /// Rules in which each part is either small or at its documented maximum.
    pub fn random(seed: u64, rules: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        let data = match random.u8(..3) {
            0 => json!({"k0": "x".repeat(900_000)}),
            1 => keyed(9000, |number| number.to_string()),
            _ => keyed(10, |_| "small".to_owned()),
        };
        let sources = config_maps("source", either(&mut random, 1, 8), either(&mut random, 3, 3000), &data);
        let targets = config_maps("target", 3, either(&mut random, 0, 3000), &json!({}));
        Self { objects: [sources, targets].concat(), specs: (0..rules).map(|_| random_spec(&mut random)).collect() }
    }
}

fn either<T>(random: &mut Rng, small: T, most: T) -> T {
    if random.u8(..3) == 0 { most } else { small }
}

fn random_expression(random: &mut Rng) -> String {
    match random.u8(..8) {
        0 => text_of(random.usize(1..4000)),
        1 => "lists.range(999).all(a, lists.range(999).all(b, a + b >= 0))".to_owned(),
        2 => [r"target.metadata.name.matches('^.{1,253}$')"; 16].join(" && "),
        3 => format!("size([{}1])", "1,".repeat(2000)),
        4 => (0..120)
            .map(|number| format!("has(source.data.k{number})"))
            .collect::<Vec<_>>()
            .chunks(40)
            .map(|some| format!("({})", some.join("||")))
            .collect::<Vec<_>>()
            .join("&&"),
        5 => "sources.map(s, s.metadata.labels.map(k, k + target.metadata.name)).flatten().join()".to_owned(),
        6 => "source.data.map(k, source.data[k]).join()".to_owned(),
        _ => "target.metadata.name".to_owned(),
    }
}

fn random_mapping(random: &mut Rng, expressions: usize) -> Value {
    let long = "p".repeat(either(random, 1, 200));
    let patterns = |count: usize| (0..count).map(|number| format!("*{long}*{number}")).collect::<Vec<_>>();
    let mut include = patterns(either(random, 0, 255));
    include.push(either(random, "key-1", "*").to_owned());
    let rename = |number| json!({"from": format!("*{number}"), "to": format!("{long}*")});
    let mut mapping = json!({
        "include": include,
        "exclude": patterns(either(random, 0, 256)),
        "rename": (0..either(random, 0, 64)).map(rename).collect::<Vec<_>>(),
        "set": keyed(either(random, 0, 256), |_| long.clone()),
        "setFrom": keyed(either(random, 0, 64), |number| format!("data.k{number}")),
        "from": either(random, "metadata.labels", "data"),
    });
    let texts: Vec<_> = (0..random.usize(1..4)).map(|_| random_expression(random)).collect();
    mapping["compute"] = keyed(either(random, 1, expressions - 1), |number| texts[number % texts.len()].clone());
    if random.u8(..3) == 0 {
        mapping["transform"] = json!({either(random, "value", "key"): random_expression(random)});
    }
    mapping
}

fn random_spec(random: &mut Rng) -> Value {
    let mut spec = json!({
        "source": with_role("source"),
        "targets": vec![with_role("target"); either(random, 1, 32)],
        "match": {"by": "All"},
        "labels": random_mapping(random, 21),
        "annotations": random_mapping(random, 21),
        "dryRun": random.bool(),
    });
    if random.bool() {
        spec["fields"] = json!([random_mapping(random, 21)]);
        spec["fields"][0]["to"] = json!("data");
    }
    spec
}
