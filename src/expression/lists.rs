//! The functions of lists.

use std::{cmp::Ordering, collections::BTreeSet, mem::discriminant, slice};

use super::{
    budget::Budget,
    error::{Stop, failed},
    function::Function as F,
    optionals,
    value::{Evaluated, Value, mismatch},
};

/// `items` is the first of `operands`.
pub fn apply<'a>(function: F, items: &[Value<'a>], operands: &[Value<'a>], budget: &mut Budget) -> Evaluated<'a> {
    use Value::{Bool, Int, List, Text};
    let name = function.name();
    Ok(match (function, operands) {
        (F::Size, _) => Value::count(items.len()),
        (F::First, _) => optionals::of(items.first().cloned()),
        (F::Last, _) => optionals::of(items.last().cloned()),
        (F::Add, [_, List(more)]) => concat(&[items, more], budget)?,
        (F::Reverse, _) => budget.items(items.len()).map(|()| List(items.iter().rev().cloned().collect()))?,
        (F::Slice, [_, Int(start), Int(end)]) => {
            let range = usize::try_from(*start).ok().zip(usize::try_from(*end).ok());
            let part = range.and_then(|(start, end)| items.get(start..end));
            concat(&[part.ok_or(failed(name, "the position is out of range"))?], budget)?
        }
        (F::Flatten, _) => {
            budget.steps(items.len())?;
            let parts = items.iter().map(|item| if let List(inner) = item { inner } else { slice::from_ref(item) });
            concat(&parts.collect::<Vec<_>>(), budget)?
        }
        (F::IndexOf, [_, item]) => position(items.iter().enumerate(), item, budget)?.map_or(Int(-1), Value::count),
        (F::LastIndexOf, [_, item]) => {
            position(items.iter().enumerate().rev(), item, budget)?.map_or(Int(-1), Value::count)
        }
        (F::Join, [_]) => join(items, "", budget)?,
        (F::Join, [_, Text(separator)]) => join(items, separator, budget)?,
        (F::Sum, _) => sum(items, budget)?,
        (F::Min | F::Max, _) => {
            let wanted = if function == F::Min { Ordering::Less } else { Ordering::Greater };
            let mut best = items.first().ok_or(failed(name, "the list is empty"))?;
            for item in items {
                if order(name, item, best, budget)? == wanted {
                    best = item;
                }
            }
            best.clone()
        }
        (F::IsSorted, _) => {
            let mut pairs = items.iter().zip(items.iter().skip(1));
            Bool(pairs.try_fold(true, |sorted, (a, b)| order(name, a, b, budget).map(|it| sorted && it.is_le()))?)
        }
        (F::Sort, _) => sort_by(items, items, budget)?,
        (F::Distinct, _) => distinct(items, budget)?,
        (F::SetsContains, [_, List(other)]) => Bool(!any_is(false, other, items, budget)?),
        (F::SetsIntersects, [_, List(other)]) => Bool(any_is(true, other, items, budget)?),
        (F::SetsEquivalent, [_, List(other)]) => {
            Bool(!any_is(false, other, items, budget)? && !any_is(false, items, other, budget)?)
        }
        _ => return Err(mismatch(name, operands)),
    })
}

fn concat<'a>(parts: &[&[Value<'a>]], budget: &mut Budget) -> Evaluated<'a> {
    budget.items(parts.iter().map(|part| part.len()).sum())?;
    Ok(Value::List(parts.concat().into()))
}

fn position<'v, 'a: 'v>(
    items: impl Iterator<Item = (usize, &'v Value<'a>)>,
    wanted: &Value<'a>,
    budget: &mut Budget,
) -> Result<Option<usize>, Stop> {
    for (index, item) in items {
        if item.equals(wanted, budget)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

pub fn contains<'a>(items: &[Value<'a>], wanted: &Value<'a>, budget: &mut Budget) -> Result<bool, Stop> {
    budget.steps(1)?;
    Ok(position(items.iter().enumerate(), wanted, budget)?.is_some())
}

/// Whether any of `items` is in `set`, or for `false`, is not.
fn any_is<'a>(inside: bool, items: &[Value<'a>], set: &[Value<'a>], budget: &mut Budget) -> Result<bool, Stop> {
    for item in items {
        if contains(set, item, budget)? == inside {
            return Ok(true);
        }
    }
    Ok(false)
}

fn order<'a>(name: &'static str, a: &Value<'a>, b: &Value<'a>, budget: &mut Budget) -> Result<Ordering, Stop> {
    budget.scan(a.bytes())?;
    a.order(b).ok_or(failed(name, "the elements cannot be compared"))
}

fn join<'a>(items: &[Value<'a>], separator: &str, budget: &mut Budget) -> Evaluated<'a> {
    budget.steps(items.len())?;
    budget.bytes(items.iter().map(|item| item.bytes() + separator.len()).sum())?;
    let texts = items.iter().map(|item| match item {
        Value::Text(text) => Ok(&**text),
        _ => Err(mismatch("join", slice::from_ref(item))),
    });
    Ok(Value::Text(texts.collect::<Result<Vec<_>, _>>()?.join(separator).into()))
}

fn sum<'a>(items: &[Value<'a>], budget: &mut Budget) -> Evaluated<'a> {
    budget.steps(items.len())?;
    let zero = match items.first() {
        Some(Value::Double(_)) => Value::Double(0.0),
        Some(Value::Duration(_)) => Value::Duration(0),
        _ => Value::Int(0),
    };
    items.iter().try_fold(zero, |sum, item| match (sum, item) {
        (Value::Int(a), Value::Int(b)) => a.checked_add(*b).map(Value::Int).ok_or(failed("sum", "overflow")),
        (Value::Duration(a), Value::Duration(b)) => {
            a.checked_add(*b).map(Value::Duration).ok_or(failed("sum", "overflow"))
        }
        (Value::Double(a), Value::Double(b)) => Ok(Value::Double(a + b)),
        _ => Err(mismatch("sum", slice::from_ref(item))),
    })
}

pub fn sort_by<'a>(items: &[Value<'a>], keys: &[Value<'a>], budget: &mut Budget) -> Evaluated<'a> {
    let rounds = keys.len().checked_ilog2().unwrap_or(0) as usize;
    budget.items(keys.len())?;
    for key in keys {
        budget.scan((key.bytes() + 8) * rounds)?;
        // The standard sort panics unless the order is total.
        if key.order(key).is_none() || keys.first().map(discriminant) != Some(discriminant(key)) {
            return Err(failed("sort", "the elements cannot be compared"));
        }
    }
    let mut pairs: Vec<_> = keys.iter().zip(items).collect();
    pairs.sort_by(|a, b| a.0.order(b.0).unwrap_or(Ordering::Equal));
    Ok(Value::List(pairs.into_iter().map(|(_, item)| item.clone()).collect()))
}

fn distinct<'a>(items: &[Value<'a>], budget: &mut Budget) -> Evaluated<'a> {
    budget.items(items.len())?;
    let (mut texts, mut kept) = (BTreeSet::new(), Vec::new());
    for item in items {
        // Strings are the usual case, and need not be compared pair by pair.
        let is_new = match item {
            Value::Text(_) => texts.insert(item.key(budget)?),
            _ => !contains(&kept, item, budget)?,
        };
        if is_new {
            kept.push(item.clone());
        }
    }
    Ok(Value::List(kept.into()))
}
