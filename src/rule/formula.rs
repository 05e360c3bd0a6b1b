//! An expression in its place in a rule.

use std::cell::Cell;

use crate::{
    expression::{Costs, Evaluated, Expression, Inputs, Variable},
    object::{Path, Snapshot, Str},
};

/// No object has room for more.
const MAX_VALUE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Formula {
    pub expression: Expression,
    /// Such as `spec.labels.compute['owner']`.
    pub field: Str,
    /// Tells it from the rule's other formulas. It is below [`Formula::MOST`].
    pub number: u32,
    pub reads_request: bool,
}

/// The evaluations of one rule for one target.
#[derive(Default)]
pub struct Evaluations {
    pub costs: Costs,
    yields: Cell<Yields>,
}

/// Sets of formulas, with a bit for each number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Yields {
    tried: u64,
    /// Those that gave something, if only an error.
    fruitful: u64,
}

impl Evaluations {
    pub fn yields(&self) -> Yields {
        self.yields.get()
    }

    /// For evaluations that were made for another target, and count for this one too.
    pub fn take_over(&self, yields: Yields) {
        self.yields.update(|own| own.and(yields));
    }
}

impl Yields {
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self { tried: self.tried | other.tried, fruitful: self.fruitful | other.fruitful }
    }

    pub fn is_futile(self, formula: &Formula) -> bool {
        (self.tried & !self.fruitful) >> formula.number & 1 == 1
    }
}

impl Formula {
    pub const MOST: u32 = u64::BITS;

    pub fn reads_sources(&self) -> bool {
        self.expression.uses(Variable::Source) || self.expression.uses(Variable::Sources)
    }

    pub fn reads_target(&self) -> bool {
        self.expression.uses(Variable::Target)
    }

    pub fn paths(&self, variables: &'static [Variable]) -> impl Iterator<Item = &Path> {
        self.expression.reads().iter().filter(|(variable, _)| variables.contains(variable)).map(|(_, path)| path)
    }

    fn evaluate(&self, inputs: &Inputs, evaluations: &Evaluations) -> Result<Evaluated, Str> {
        let result = self.expression.evaluate_within(inputs, &evaluations.costs);
        let tried = u64::from(!inputs.sources.is_empty() || !self.reads_sources()) << self.number;
        let fruitful = u64::from(result != Ok(Evaluated::Nothing)) << self.number;
        evaluations.yields.update(|own| own.and(Yields { tried, fruitful }));
        result.map_err(|error| format!("{}: {error}", self.field).into())
    }

    /// `None` is no value.
    pub fn text(&self, inputs: &Inputs, evaluations: &Evaluations) -> Option<Result<Str, Str>> {
        match self.evaluate(inputs, evaluations) {
            Ok(Evaluated::Nothing) => None,
            Ok(Evaluated::Text(text)) if text.len() > MAX_VALUE_BYTES => {
                Some(Err(format!("{}: the result passes the limit of 1 MiB", self.field).into()))
            }
            Ok(Evaluated::Text(text)) => Some(Ok(text)),
            Ok(Evaluated::Bool(value)) => Some(Ok(value.to_string().into())),
            Err(why) => Some(Err(why)),
        }
    }

    /// As a `where`.
    pub fn is_true_of(&self, object: &Snapshot, evaluations: &Evaluations) -> Result<bool, Str> {
        match self.evaluate(&Inputs { object: Some(object), ..Inputs::default() }, evaluations)? {
            Evaluated::Bool(holds) => Ok(holds),
            Evaluated::Nothing => Ok(false),
            Evaluated::Text(_) => Err(format!("{}: the result must be true or false", self.field).into()),
        }
    }
}
