//! Values, and how they compare.

use std::{cmp::Ordering, collections::BTreeMap, rc::Rc};

use k8s_openapi::jiff::civil::DateTime;

use super::{
    budget::Budget,
    error::{EvalError, NOT_COMPARABLE, Stop, failed},
    fields::Fields,
    quantity::Quantity,
};
use crate::object::{Snapshot, Str};

const MAX_DEPTH: usize = 128;

pub type Evaluated<'a> = Result<Value<'a>, Stop>;

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    Text(Str),
    Quantity(Rc<Quantity>),
    /// In UTC.
    Timestamp(DateTime),
    /// In nanoseconds.
    Duration(i64),
    Optional(Option<Rc<Value<'a>>>),
    List(Rc<[Value<'a>]>),
    Map(Rc<BTreeMap<Key, Value<'a>>>),
    /// An object, or a part of one, on the way to a field that is read.
    Object(&'a Snapshot, &'a Fields),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Bool(bool),
    Int(i64),
    Text(Str),
}

impl Key {
    pub fn value<'a>(&self) -> Value<'a> {
        match self {
            Self::Bool(key) => Value::Bool(*key),
            Self::Int(key) => Value::Int(*key),
            Self::Text(key) => Value::Text(key.clone()),
        }
    }
}

/// What comes of operands that a function does not take. No value gives no value.
pub fn mismatch(function: &'static str, operands: &[Value]) -> Stop {
    match operands.first() {
        Some(first) if !operands.iter().any(Value::is_null) => Stop::Error(EvalError::Types(function, first.kind())),
        _ => Stop::Missing,
    }
}

#[expect(clippy::cast_precision_loss, reason = "CEL rounds too")]
pub fn to_double(number: i64) -> f64 {
    number as f64
}

#[expect(clippy::cast_possible_truncation, reason = "the range is checked")]
pub fn truncate(number: f64) -> Option<i64> {
    (number.abs() < to_double(i64::MAX)).then_some(number as i64)
}

impl Value<'_> {
    pub fn text(text: &str, budget: &mut Budget) -> Result<Self, Stop> {
        budget.bytes(text.len() + 16)?;
        Ok(Self::Text(text.into()))
    }

    pub fn count(count: usize) -> Self {
        Self::Int(count.try_into().unwrap_or(i64::MAX))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Double(_) => "a double",
            Self::Text(_) => "a string",
            Self::Quantity(_) => "a quantity",
            Self::Timestamp(_) => "a timestamp",
            Self::Duration(_) => "a duration",
            Self::Optional(_) => "an optional",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Object(..) => "a map",
        }
    }

    pub fn key(&self, budget: &mut Budget) -> Result<Key, Stop> {
        match self {
            Self::Bool(key) => Ok(Key::Bool(*key)),
            Self::Int(key) => Ok(Key::Int(*key)),
            // A lookup compares the key several times.
            Self::Text(key) => budget.scan(key.len() * 2).map(|()| Key::Text(key.clone())),
            _ => Err(mismatch("a map's key", std::slice::from_ref(self))),
        }
    }

    /// The same for a lookup, in which a whole double finds the integer. `None` if no map can have it.
    pub fn lookup_key(&self, budget: &mut Budget) -> Result<Option<Key>, Stop> {
        match self {
            Self::Double(number) => Ok(truncate(*number).filter(|_| number.fract() == 0.0).map(Key::Int)),
            _ => self.key(budget).map(Some),
        }
    }

    pub fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Int(a), Self::Int(b)) | (Self::Duration(a), Self::Duration(b)) => Some(a.cmp(b)),
            (Self::Timestamp(a), Self::Timestamp(b)) => Some(a.cmp(b)),
            (Self::Int(a), Self::Double(b)) => to_double(*a).partial_cmp(b),
            (Self::Double(a), Self::Int(b)) => a.partial_cmp(&to_double(*b)),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    /// The length of a string, and 0 for anything else.
    pub fn bytes(&self) -> usize {
        if let Self::Text(text) = self { text.len() } else { 0 }
    }

    pub fn equals(&self, other: &Self, budget: &mut Budget) -> Result<bool, Stop> {
        self.equals_within(other, MAX_DEPTH, budget)
    }

    fn equals_within(&self, other: &Self, depth: usize, budget: &mut Budget) -> Result<bool, Stop> {
        let depth = depth.checked_sub(1).ok_or(Stop::Error(EvalError::Limit("depth")))?;
        budget.scan(self.bytes().min(other.bytes()))?;
        match (self, other) {
            (Self::Null, Self::Null) => {}
            (Self::Quantity(a), Self::Quantity(b)) => return Ok(a == b),
            (Self::Optional(Some(a)), Self::Optional(Some(b))) => return a.equals_within(b, depth, budget),
            (Self::Optional(a), Self::Optional(b)) => return Ok(a.is_none() && b.is_none()),
            (Self::Optional(_), _) | (_, Self::Optional(_)) => return Err(failed("a comparison", NOT_COMPARABLE)),
            (Self::List(a), Self::List(b)) if a.len() == b.len() => {
                for (a, b) in a.iter().zip(b.iter()) {
                    if !a.equals_within(b, depth, budget)? {
                        return Ok(false);
                    }
                }
            }
            (Self::Map(a), Self::Map(b)) if a.len() == b.len() => {
                for ((a_key, a), (b_key, b)) in a.iter().zip(b.iter()) {
                    if !a_key.value().equals(&b_key.value(), budget)? || !a.equals_within(b, depth, budget)? {
                        return Ok(false);
                    }
                }
            }
            _ => return Ok(self.order(other) == Some(Ordering::Equal)),
        }
        Ok(true)
    }
}
