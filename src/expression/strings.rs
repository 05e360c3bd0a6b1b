//! The functions of strings. Positions count characters.

use sha2::{Digest, Sha256};

use super::{
    budget::Budget,
    error::{Stop, failed},
    function::Function as F,
    value::{Evaluated, Value, mismatch, to_double},
};

const MAX_LABEL: usize = 63;
const KEPT_OF_LONG_LABEL: usize = 54;
const OUT_OF_RANGE: Stop = failed("a string function", "the position is out of range");

/// `text` is the first of `operands`, and reading them once is paid for.
pub fn apply<'a>(function: F, text: &str, operands: &[Value<'a>], budget: &mut Budget) -> Evaluated<'a> {
    use Value::{Bool, Int, List, Text};
    let rest = operands.get(1..).unwrap_or_default();
    let limit = if let Some(Int(limit)) = rest.last() { usize::try_from(*limit).ok() } else { None };
    let mut rewrite = |growth: usize, build: &dyn Fn() -> String| {
        budget.bytes(text.len() * growth + 16).map(|()| Text(build().into()))
    };
    match (function, rest) {
        (F::Size, []) => Ok(Value::count(text.chars().count())),
        (F::Contains, [Text(part)]) => Ok(Bool(text.contains(&**part))),
        (F::StartsWith, [Text(part)]) => Ok(Bool(text.starts_with(&**part))),
        (F::EndsWith, [Text(part)]) => Ok(Bool(text.ends_with(&**part))),
        (F::LowerAscii, []) => rewrite(1, &|| text.to_ascii_lowercase()),
        (F::UpperAscii, []) => rewrite(1, &|| text.to_ascii_uppercase()),
        (F::Reverse, []) => rewrite(1, &|| text.chars().rev().collect()),
        (F::ToLabel, []) => rewrite(2, &|| to_label(text)),
        (F::StringsQuote, []) => rewrite(2, &|| quote(text)),
        (F::Trim, []) => Value::text(text.trim(), budget),
        (F::Add, [Text(more)]) => budget.bytes(text.len() + more.len()).map(|()| Text([text, more].concat().into())),
        (F::CharAt, [Int(index)]) => {
            let after = &text[offset(text, *index)?..];
            Value::text(&after[..after.chars().next().map_or(0, char::len_utf8)], budget)
        }
        (F::Substring, [Int(start)]) => Value::text(&text[offset(text, *start)?..], budget),
        (F::Substring, [Int(start), Int(end)]) => {
            Value::text(text.get(offset(text, *start)?..offset(text, *end)?).ok_or(OUT_OF_RANGE)?, budget)
        }
        (F::IndexOf, [Text(part)]) => Ok(position(text, text.find(&**part))),
        (F::LastIndexOf, [Text(part)]) => Ok(position(text, text.rfind(&**part))),
        (F::IndexOf, [Text(part), Int(start)]) => {
            let start = offset(text, *start)?;
            Ok(position(text, text[start..].find(&**part).map(|found| start + found)))
        }
        (F::LastIndexOf, [Text(part), Int(start)]) => {
            let end = text.floor_char_boundary(offset(text, *start)? + part.len());
            Ok(position(text, text[..end].rfind(&**part)))
        }
        (F::Replace, [Text(old), Text(new)] | [Text(old), Text(new), Int(_)]) => {
            let count = text.matches(&**old).take(limit.unwrap_or(usize::MAX)).count();
            budget.steps(count)?;
            budget.bytes(count.saturating_mul(new.len()).saturating_add(text.len()))?;
            Ok(Text(text.replacen(&**old, new, count).into()))
        }
        (F::Split, [Text(separator)] | [Text(separator), Int(_)]) => {
            split(text, separator, limit.unwrap_or(usize::MAX), budget)
        }
        (F::Format, [List(arguments)]) => format(text, arguments, budget),
        _ => Err(mismatch(function.name(), operands)),
    }
}

/// The byte offset of a character, or of the end.
fn offset(text: &str, index: i64) -> Result<usize, Stop> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    usize::try_from(index).ok().and_then(|index| offsets.nth(index)).ok_or(OUT_OF_RANGE)
}

fn position<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    offset.map_or(Value::Int(-1), |offset| Value::count(text[..offset].chars().count()))
}

fn split<'a>(text: &str, separator: &str, limit: usize, budget: &mut Budget) -> Evaluated<'a> {
    let (mut parts, mut rest) = (Vec::new(), Some(text).filter(|text| !(text.is_empty() && separator.is_empty())));
    while let Some(text) = rest.filter(|_| parts.len() < limit) {
        let cut = match separator {
            _ if parts.len() + 1 == limit => None,
            "" => text.char_indices().nth(1).map(|(second, _)| text.split_at(second)),
            _ => text.split_once(separator),
        };
        budget.items(1)?;
        parts.push(Value::text(cut.map_or(text, |(part, _)| part), budget)?);
        rest = cut.map(|(_, after)| after);
    }
    Ok(Value::List(parts.into()))
}

fn to_label(text: &str) -> String {
    let allowed = text.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.'), "_");
    let label = allowed.trim_matches(|c: char| !c.is_ascii_alphanumeric());
    if label.len() <= MAX_LABEL {
        return label.to_owned();
    }
    let digest = Sha256::digest(text).iter().take(4).fold(0, |digest, byte| digest << 8 | u32::from(*byte));
    format!("{}-{digest:08x}", &label[..KEPT_OF_LONG_LABEL])
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(c).and_then(|index| "abfnrtv\\\"".chars().nth(index)) {
            Some(escape) => quoted.extend(['\\', escape]),
            None => quoted.push(c),
        }
    }
    quoted + "\""
}

/// The text of a boolean or number.
pub fn display(value: &Value) -> Option<String> {
    match value {
        Value::Bool(value) => Some(value.to_string()),
        Value::Int(number) => Some(number.to_string()),
        Value::Double(number) if number.is_infinite() => Some(if *number < 0.0 { "-Inf" } else { "+Inf" }.into()),
        Value::Double(number) => Some(number.to_string()),
        _ => None,
    }
}

/// What `%s` gives for anything but a list.
fn formatted(value: &Value) -> Option<String> {
    match value {
        Value::Text(text) => Some(text.to_string()),
        Value::Double(number) if number.is_infinite() => {
            Some(if *number < 0.0 { "-Infinity" } else { "Infinity" }.into())
        }
        _ => display(value),
    }
}

fn format<'a>(template: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Evaluated<'a> {
    let invalid = failed("format", "a clause does not fit its argument");
    budget.bytes(template.len())?;
    let (mut out, mut rest, mut arguments) = (String::new(), template, arguments.iter());
    while let Some((before, clause)) = rest.split_once('%') {
        budget.steps(1)?;
        out.push_str(before);
        if let Some(after) = clause.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        let (precision, clause) = match clause.strip_prefix('.') {
            Some(after) => {
                let (digits, clause) = after.split_at(after.find(|c: char| !c.is_ascii_digit()).ok_or(invalid)?);
                (usize::from(digits.parse::<u8>().or(Err(invalid))?), clause)
            }
            None => (6, clause),
        };
        let (verb, after) = clause.split_at_checked(1).ok_or(invalid)?;
        let argument = arguments.next().ok_or(invalid)?;
        budget.bytes(argument.bytes())?;
        let sign = |number: &i64| if *number < 0 { "-" } else { "" };
        let part = match (verb, argument) {
            (_, Value::Null) => return Err(Stop::Missing),
            ("s", Value::List(items)) => {
                budget.bytes(items.iter().map(|item| item.bytes() + 32).sum())?;
                format!("[{}]", items.iter().map(formatted).collect::<Option<Vec<_>>>().ok_or(invalid)?.join(", "))
            }
            ("s", _) | ("d", Value::Int(_)) => formatted(argument).ok_or(invalid)?,
            ("d" | "f", Value::Double(number)) if !number.is_finite() => formatted(argument).ok_or(invalid)?,
            ("f", Value::Double(number)) => budget.steps(200).map(|()| format!("{number:.precision$}"))?,
            ("f", Value::Int(number)) => budget.steps(200).map(|()| format!("{:.precision$}", to_double(*number)))?,
            ("x", Value::Int(number)) => format!("{}{:x}", sign(number), number.unsigned_abs()),
            ("X", Value::Int(number)) => format!("{}{:X}", sign(number), number.unsigned_abs()),
            ("o", Value::Int(number)) => format!("{}{:o}", sign(number), number.unsigned_abs()),
            ("b", Value::Int(number)) => format!("{}{:b}", sign(number), number.unsigned_abs()),
            ("e", _) => return Err(failed("format", "%e is not supported")),
            _ => return Err(invalid),
        };
        budget.bytes(part.len())?;
        out.push_str(&part);
        rest = after;
    }
    Ok(Value::Text((out + rest).into()))
}
