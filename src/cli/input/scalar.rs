//! What `kubectl` makes of a scalar.
//!
//! It reads YAML 1.1 with Go's number syntax, so `off` is a boolean and `1_000` a number, while `12:30` and
//! `2024-01-02` stay text. YAML 1.2 libraries disagree on just the cases that `check` exists for.

use std::rc::Rc;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text,
}

impl Type {
    /// The type of an unquoted scalar.
    pub fn of_plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Boolean(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
                Self::Boolean(false)
            }
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ if text.starts_with('.') => float(text).map_or(Self::Text, Self::Float),
            _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
                let digits = text.replace('_', "");
                integer(&digits).map(Self::Integer).or_else(|| float(&digits).map(Self::Float)).unwrap_or(Self::Text)
            }
            _ => Self::Text,
        }
    }
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let (radix, digits) = [(16, "0x"), (8, "0o"), (2, "0b"), (8, "0")]
        .into_iter()
        .find_map(|(radix, prefix)| Some((radix, unsigned.strip_prefix(prefix).filter(|rest| !rest.is_empty())?)))
        .unwrap_or((10, &unsigned));
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let magnitude = i64::try_from(u64::from_str_radix(digits, radix).ok()?).unwrap_or(i64::MAX);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// A number too large for a float stays text, as many a short commit hash does: `1e999`.
fn float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

#[derive(Clone, Debug)]
pub struct Scalar {
    /// As the user wrote it, less quotes and escapes.
    pub text: Rc<str>,
    pub read_as: Type,
    /// Written as a `|` block, whose lines are lines of the file.
    pub is_block: bool,
    /// Written as `<<`, without quotes. As a key, that merges maps.
    pub is_merge: bool,
}

impl Scalar {
    pub fn to_json(&self) -> Value {
        match self.read_as {
            Type::Null => Value::Null,
            Type::Boolean(value) => value.into(),
            Type::Integer(value) => value.into(),
            // Go prints `5.0` as `5`, so the server takes it for an integer.
            Type::Float(value) => value.to_string().parse::<i64>().map_or_else(|_| value.into(), Value::from),
            Type::Text => (*self.text).into(),
        }
    }

    /// The key that this scalar turns into on the way to JSON: `on` arrives as `true`, `010` as `8`.
    pub(super) fn to_key(&self) -> Rc<str> {
        match self.read_as {
            Type::Text => self.text.clone(),
            _ => self.to_json().to_string().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_scalars_get_the_type_that_kubectl_gives_them() {
        let cases = [
            ("50", Type::Integer(50)),
            ("0", Type::Integer(0)),
            ("+1", Type::Integer(1)),
            ("1_000", Type::Integer(1000)),
            ("010", Type::Integer(8)),
            ("0o17", Type::Integer(15)),
            ("0X1f", Type::Integer(31)),
            ("-0b11", Type::Integer(-3)),
            ("08", Type::Float(8.0)),
            ("1.10", Type::Float(1.1)),
            ("1e3", Type::Float(1000.0)),
            (".5", Type::Float(0.5)),
            ("-.inf", Type::Float(f64::NEG_INFINITY)),
            ("y", Type::Boolean(true)),
            ("OFF", Type::Boolean(false)),
            ("~", Type::Null),
            ("", Type::Null),
        ];
        for (text, expected) in cases {
            assert_eq!(Type::of_plain(text), expected, "{text}");
        }
    }

    #[test]
    fn what_only_resembles_a_number_or_boolean_stays_text() {
        for text in ["yEs", "1.2.3", "12:30:45", "2024-01-02", "1e999", "1e", "_1", "0x", "0x+1", "+inf", "-", "._5"] {
            assert_eq!(Type::of_plain(text), Type::Text, "{text}");
        }
    }
}
