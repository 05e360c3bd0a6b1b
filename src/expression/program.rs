use std::{fmt, sync::Arc};

use super::{
    costs::Costs,
    error::{EvalError, Stop},
    evaluate::{Inputs, Roots, evaluate},
    parser, reads,
    tree::{Node, Variable},
    value::Value,
};
use crate::object::{Path, Str};

const MAX_LENGTH: usize = 4096;
/// Each step of a path may take a node of a B-tree.
const STEP_BYTES: usize = 900;

/// A compiled expression, cheap to clone.
#[derive(Clone)]
pub struct Expression(Arc<Program>);

struct Program {
    text: Box<str>,
    root: Node,
    reads: Vec<(Variable, Path)>,
    roots: Roots,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evaluated {
    /// A string, or a number as its JSON text.
    Text(Str),
    Bool(bool),
    /// `null`, or a field, key or element that is missing.
    Nothing,
}

impl Expression {
    pub fn compile(text: &str, variables: &[Variable]) -> Result<Self, String> {
        if text.chars().nth(MAX_LENGTH).is_some() {
            return Err(format!("the expression passes the limit of {MAX_LENGTH} characters"));
        }
        let root = parser::parse(text, variables).map_err(|refusal| refusal.locate(text))?;
        let reads = reads::reads(&root).map_err(|refusal| refusal.locate(text))?;
        let mut roots = Roots::new();
        for (variable, path) in &reads {
            roots.entry(*variable).or_default().insert(path);
        }
        Ok(Self(Arc::new(Program { text: text.into(), root, reads, roots })))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let steps: usize = self.reads().iter().map(|(_, path)| path.steps().len()).sum();
        size_of::<Program>() + self.text().len() + self.0.root.bytes() + (self.0.roots.len() + steps) * STEP_BYTES
    }

    /// Every path that an evaluation can see, sorted. Those of `sources` are paths in each element.
    pub fn reads(&self) -> &[(Variable, Path)] {
        &self.0.reads
    }

    pub fn uses(&self, variable: Variable) -> bool {
        self.0.root.uses(variable)
    }

    pub fn evaluate_within(&self, inputs: &Inputs, costs: &Costs) -> Result<Evaluated, EvalError> {
        match costs.charge(Arc::as_ptr(&self.0).addr(), |budget| evaluate(&self.0.root, &self.0.roots, inputs, budget))
        {
            Ok(Value::Null) | Err(Stop::Missing) => Ok(Evaluated::Nothing),
            Ok(Value::Bool(value)) => Ok(Evaluated::Bool(value)),
            Ok(Value::Text(text)) => Ok(Evaluated::Text(text)),
            Ok(Value::Int(number)) => Ok(Evaluated::Text(number.to_string().into())),
            Ok(Value::Double(number)) if number.is_finite() => {
                Ok(Evaluated::Text(serde_json::Value::from(number).to_string().into()))
            }
            Ok(other) => Err(EvalError::Result(other.kind())),
            Err(Stop::Error(error)) => Err(error),
        }
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.text()).finish()
    }
}
