mod limits;
mod properties;
mod results;

use serde_json::json;

use super::{error::EvalError, *};
use crate::object::{Projection, Snapshot, WHOLE_OBJECT_KEYS};

const ALL: [Variable; 6] =
    [Variable::Object, Variable::Target, Variable::Source, Variable::Sources, Variable::Key, Variable::Value];

impl Expression {
    fn evaluate(&self, inputs: &Inputs) -> Result<Evaluated, EvalError> {
        let costs = Costs::default();
        costs.allow_for(inputs.sources.len());
        self.evaluate_within(inputs, &costs)
    }
}

/// What an expression can see of the sample.
fn visible() -> serde_json::Value {
    json!({
        "metadata": {"name": "web", "labels": {"team": "Blue", "app": "wé"}, "annotations": {"a.io/b": "x@y.z"}},
        "spec": {
            "replicas": 3, "ratio": 0.5, "args": ["b", "a"], "containers": [{"image": "app:1.2"}, {"image": "é"}],
            "template": {"metadata": {"annotations": {"team": "t"}}},
        },
        "status": {"nodeInfo": {"kubeletVersion": "v1.33.2"}},
    })
}

fn sample(expression: &Expression) -> Snapshot {
    let mut object = visible();
    for pointer in ["/metadata/annotations", "/spec/template/metadata/annotations"] {
        for key in WHOLE_OBJECT_KEYS.into_iter().chain(["applied.metasync.dev/r", "metasync.dev/x", "Metasync.dev/x"]) {
            object.pointer_mut(pointer).unwrap()[key] = "hidden".into();
        }
    }
    let mut projection = Projection::default();
    projection.read_all(expression.reads().iter().map(|(_, path)| path));
    Snapshot::parse(&object.to_string(), "v1", "Pod", &projection).unwrap()
}

/// The sample is `object`, `target` and each of the sources. There is no `source`.
fn evaluate(expression: &Expression, sources: usize) -> Result<Evaluated, EvalError> {
    let snapshot = sample(expression);
    let (object, sources) = (Some(&snapshot), &vec![&snapshot; sources]);
    expression.evaluate(&Inputs {
        object,
        target: object,
        source: None,
        sources,
        key: Some("k"),
        value: Some("Vé"),
        request: None,
    })
}

fn run_with(text: &str, sources: usize) -> String {
    match Expression::compile(text, &ALL).map(|expression| evaluate(&expression, sources)) {
        Ok(Ok(Evaluated::Text(text))) => text.to_string(),
        Ok(Ok(Evaluated::Bool(value))) => value.to_string(),
        Ok(Ok(Evaluated::Nothing)) => "nothing".into(),
        Ok(Err(error)) => format!("error: {error}"),
        Err(error) => format!("refused: {error}"),
    }
}

fn run(text: &str) -> String {
    run_with(text, 2)
}

/// Each line is an expression, ` => `, and what `actual` makes of it. `...` ends a prefix.
fn check(table: &str, actual: impl Fn(&str) -> String) {
    let wrong = table.trim().lines().filter_map(|line| {
        let (text, expected) = line.trim().split_once(" =>").unwrap();
        let (actual, expected) = (actual(text), expected.trim());
        let is_right = expected.strip_suffix("...").map_or(actual == expected, |start| actual.starts_with(start));
        (!is_right).then(|| format!("{text} => {actual}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>().join("\n"), "");
}
