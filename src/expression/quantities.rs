//! The functions on quantities.

use super::{
    error::failed,
    function::Function as F,
    quantity::Quantity,
    value::{Evaluated, Value, mismatch},
};

/// `quantity` and `isQuantity`.
pub fn read<'a>(function: F, text: &str) -> Evaluated<'a> {
    match (function, Quantity::parse(text)) {
        (F::IsQuantity, parsed) => Ok(Value::Bool(parsed != Ok(None))),
        (_, Ok(Some(quantity))) => Ok(Value::Quantity(quantity.into())),
        (_, Ok(None)) => Err(failed("quantity", "the text is not a quantity")),
        (_, Err(())) => Err(failed("quantity", "it passes the limit of 38 digits")),
    }
}

/// `quantity` is the first of `operands`.
pub fn apply<'a>(function: F, quantity: Quantity, operands: &[Value<'a>]) -> Evaluated<'a> {
    use Value::{Bool, Double, Int};
    let name = function.name();
    let sum = |other: Quantity| {
        let sum = quantity.plus(if function == F::Minus { other.negated() } else { other });
        sum.map(|sum| Value::Quantity(sum.into())).ok_or(failed(name, "the result passes the limit of 38 digits"))
    };
    Ok(match (function, operands) {
        (F::Sign, [_]) => Int(quantity.sign() as i64),
        (F::IsInteger, [_]) => Bool(quantity.integer().is_some()),
        (F::AsInteger, [_]) => Int(quantity.integer().ok_or(failed(name, "it is no whole number, or too large"))?),
        (F::AsApproximateFloat, [_]) => Double(quantity.approximate()),
        (F::Plus | F::Minus, [_, Value::Quantity(other)]) => sum(**other)?,
        (F::Plus | F::Minus, [_, Int(other)]) => sum((*other).into())?,
        (F::IsLessThan, [_, Value::Quantity(other)]) => Bool(quantity < **other),
        (F::IsGreaterThan, [_, Value::Quantity(other)]) => Bool(quantity > **other),
        (F::CompareTo, [_, Value::Quantity(other)]) => Int(quantity.cmp(other) as i64),
        _ => return Err(mismatch(name, operands)),
    })
}
