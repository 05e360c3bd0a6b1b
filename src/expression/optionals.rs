//! Optional values. Unlike in CEL, a function that takes none takes the value inside, and a missing field counts as
//! an empty one.

use std::rc::Rc;

use super::{
    error::{Stop, failed},
    value::{Evaluated, Value},
};

pub fn of(value: Option<Value>) -> Value {
    Value::Optional(value.map(Rc::new))
}

/// What an optional has. Any other value stands for itself, and `null` for nothing.
pub fn inside(evaluated: Evaluated) -> Result<Option<Value>, Stop> {
    match evaluated {
        Ok(Value::Optional(value)) => Ok(value.map(Rc::unwrap_or_clone)),
        Ok(Value::Null) | Err(Stop::Missing) => Ok(None),
        other => other.map(Some),
    }
}

/// For where a plain value is needed.
pub fn plain(value: Value) -> Evaluated {
    match value {
        Value::Optional(value) => value.map(Rc::unwrap_or_clone).ok_or(Stop::Missing),
        other => Ok(other),
    }
}

pub fn value(evaluated: Evaluated) -> Evaluated {
    inside(evaluated)?.ok_or(failed("value", "there is none; use orValue()"))
}

pub fn of_non_zero(evaluated: Evaluated) -> Evaluated {
    let value = match evaluated {
        Err(Stop::Missing) => {
            return Err(failed("optional.ofNonZeroValue", "a field or key is missing; use orValue()"));
        }
        other => other?,
    };
    let is_zero = match &value {
        Value::Null | Value::Bool(false) | Value::Int(0) | Value::Duration(0) => true,
        Value::Double(number) => *number == 0.0,
        Value::Text(text) => text.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Map(map) => map.is_empty(),
        _ => false,
    };
    Ok(of(Some(value).filter(|_| !is_zero)))
}
