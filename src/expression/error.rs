/// A compile error at a byte offset.
pub struct Refusal(pub usize, pub String);

impl Refusal {
    /// The message, after its line and its column in characters, both from 1.
    pub fn locate(self, text: &str) -> String {
        let Self(at, message) = self;
        let before = text.get(..at).unwrap_or(text);
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        format!("line {line}, column {column}: {message}")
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
