//! Operators and conversions, and the way to the functions of strings and lists.

use super::{
    budget::Budget,
    error::failed,
    function::Function as F,
    lists, quantities, strings, time,
    value::{Evaluated, Value, mismatch, to_double, truncate},
};

pub fn apply<'a>(function: F, operands: &[Value<'a>], budget: &mut Budget) -> Evaluated<'a> {
    use Value::{Bool, Double, Int, List, Map, Text};
    budget.scan(operands.iter().map(Value::bytes).sum())?;
    let name = function.name();
    let checked = |number: Option<i64>| number.map(Int).ok_or(failed(name, "overflow or division by zero"));
    let unreadable = failed(name, "the value cannot be converted");
    Ok(match (function, operands) {
        (F::Not, [Bool(a)]) => Bool(!a),
        (F::Negate, [Int(a)]) => checked(a.checked_neg())?,
        (F::Negate, [Double(a)]) => Double(-a),
        (F::Add, [Int(a), Int(b)]) => checked(a.checked_add(*b))?,
        (F::Subtract, [Int(a), Int(b)]) => checked(a.checked_sub(*b))?,
        (F::Multiply, [Int(a), Int(b)]) => checked(a.checked_mul(*b))?,
        (F::Divide, [Int(a), Int(b)]) => checked(a.checked_div(*b))?,
        (F::Remainder, [Int(a), Int(b)]) => checked(a.checked_rem(*b))?,
        (F::Add, [Double(a), Double(b)]) => Double(a + b),
        (F::Subtract, [Double(a), Double(b)]) => Double(a - b),
        (F::Multiply, [Double(a), Double(b)]) => Double(a * b),
        (F::Divide, [Double(a), Double(b)]) => Double(a / b),
        (F::Equal | F::NotEqual, [a, b]) => Bool(a.equals(b, budget)? == (function == F::Equal)),
        (F::Less | F::LessOrEqual | F::Greater | F::GreaterOrEqual, [a, b]) => {
            let order = a.order(b).ok_or_else(|| mismatch(name, operands))?;
            Bool(match function {
                F::Less => order.is_lt(),
                F::LessOrEqual => order.is_le(),
                F::Greater => order.is_gt(),
                _ => order.is_ge(),
            })
        }
        (F::In, [item, List(items)]) => Bool(lists::contains(items, item, budget)?),
        (F::In, [key, Map(map)]) => Bool(key.lookup_key(budget)?.is_some_and(|key| map.contains_key(&key))),
        (F::Size, [Map(map)]) => Value::count(map.len()),
        (F::Quantity | F::IsQuantity, [Text(text)]) => {
            budget.items(1).and_then(|()| quantities::read(function, text))?
        }
        (_, [Value::Quantity(first), ..]) => {
            budget.items(1).and_then(|()| quantities::apply(function, **first, operands))?
        }
        (F::Timestamp | F::Duration, _) | (_, [Value::Timestamp(_) | Value::Duration(_), ..]) => {
            time::apply(function, operands, budget)?
        }
        (F::Int, [same @ Int(_)])
        | (F::Double, [same @ Double(_)])
        | (F::String, [same @ Text(_)])
        | (F::Bool, [same @ Bool(_)]) => same.clone(),
        (F::Int, [Text(text)]) => Int(text.parse().or(Err(unreadable))?),
        (F::Int, [Double(number)]) => Int(truncate(*number).ok_or(unreadable)?),
        (F::Double, [Text(text)]) => Double(text.parse().or(Err(unreadable))?),
        (F::Double, [Int(number)]) => Double(to_double(*number)),
        (F::Bool, [Text(text)]) => match &**text {
            "1" | "t" | "true" | "TRUE" | "True" => Bool(true),
            "0" | "f" | "false" | "FALSE" | "False" => Bool(false),
            _ => return Err(unreadable),
        },
        (F::String, [value]) => Value::text(&strings::display(value).ok_or_else(|| mismatch(name, operands))?, budget)?,
        (F::ListsRange, [Int(count)]) => {
            budget.items(usize::try_from(*count).unwrap_or(0))?;
            List((0..*count).map(Int).collect())
        }
        (_, [Text(text), ..]) => strings::apply(function, text, operands, budget)?,
        (_, [List(items), ..]) => lists::apply(function, items, operands, budget)?,
        _ => return Err(mismatch(name, operands)),
    })
}
