use std::fmt;

/// Why a text is not an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct CompileError {
    pub message: String,
    /// The line and the column in characters, both from 1.
    pub position: Option<(usize, usize)>,
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some((line, column)) => write!(f, "line {line}, column {column}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// A compile error at a byte offset.
pub struct Refusal(pub usize, pub String);

impl Refusal {
    pub fn locate(self, text: &str) -> CompileError {
        let lines = text.get(..self.0).unwrap_or(text).split('\n');
        let position = lines.enumerate().last().map(|(index, line)| (index + 1, line.chars().count() + 1));
        CompileError { message: self.1, position }
    }
}

pub fn refuse<T>(at: usize, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(at, message.into()))
}

/// Why an evaluation failed. It holds only static text, so it cannot quote a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("the expression passed the {0} limit")]
    Limit(&'static str),
    #[error("{0} cannot be applied to these types; the first is {1}")]
    Types(&'static str, &'static str),
    #[error("{0} failed: {1}")]
    Failed(&'static str, &'static str),
    #[error("the result is {0}, but must be a string, a finite number or a boolean")]
    Result(&'static str),
}

/// Why a part of an expression has no value.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Missing,
    Error(EvalError),
}

pub const fn failed(function: &'static str, why: &'static str) -> Stop {
    Stop::Error(EvalError::Failed(function, why))
}

pub const HAS_NO_FIELDS: Stop =
    failed("reading a field", "a list or a single value has none; name an element, or use a macro");
pub const NOT_COMPARABLE: &str = "an optional is never equal to a plain value; use orValue() or hasValue()";
