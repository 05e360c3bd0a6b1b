//! CEL expressions over snapshots.
//!
//! The parser and evaluator are our own, because a tenant writes the text: the `cel` crate has no limit on memory,
//! iterates maps in random order, and quotes values in its errors. The tests compare the results with those of `kube-cel`.

mod budget;
mod costs;
mod error;
mod evaluate;
mod fields;
mod function;
mod lexer;
mod lists;
mod load;
mod macros;
mod operators;
mod optionals;
mod parser;
mod pattern;
mod program;
mod quantities;
mod quantity;
mod reads;
mod strings;
#[cfg(test)]
mod tests;
mod time;
mod tree;
mod value;

pub use costs::Costs;
pub use evaluate::Inputs;
pub use program::{Evaluated, Expression};
pub use tree::Variable;
