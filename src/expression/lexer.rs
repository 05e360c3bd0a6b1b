//! Splits a text into CEL's tokens.

use super::error::{Refusal, refuse};

const MARKS: [&str; 24] = [
    "||", "&&", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Mark(&'static str),
    Name(&'a str),
    Int(u64),
    Double(f64),
    Text(String),
    End,
}

/// Each token with its byte offset.
pub fn tokens(text: &str) -> Result<Vec<(usize, Token<'_>)>, Refusal> {
    let (mut rest, mut tokens) = (text.trim_start(), Vec::new());
    while !rest.is_empty() {
        if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after.trim_start());
            continue;
        }
        let at = text.len() - rest.len();
        let (token, after) = token(rest).or_else(|message| refuse(at, message))?;
        tokens.push((at, token));
        rest = after.trim_start();
    }
    Ok(tokens)
}

type Lexed<'a> = Result<(Token<'a>, &'a str), &'static str>;

fn split_while(text: &str, wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()))
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn token(text: &str) -> Lexed<'_> {
    if starts_with_digit(text.strip_prefix('.').unwrap_or(text)) {
        return number(text);
    }
    let (name, rest) = split_while(text, |c| c.is_ascii_alphanumeric() || c == '_');
    match (name, rest.starts_with(['\'', '"'])) {
        ("" | "r" | "R", true) => string(rest, !name.is_empty()),
        ("b" | "B", true) => Err("bytes are not supported"),
        ("", false) => MARKS.iter().find_map(|mark| Some((Token::Mark(mark), text.strip_prefix(mark)?))).ok_or(
            if text.starts_with('`') {
                "quoted field names are not supported; write a['b']"
            } else {
                "unexpected character"
            },
        ),
        ("in", _) => Ok((Token::Mark("in"), rest)),
        _ => Ok((Token::Name(name), rest)),
    }
}

fn number(text: &str) -> Lexed<'_> {
    const INVALID: &str = "the number is out of range";
    const UNSIGNED: &str = "unsigned integers are not supported";
    if let Some(hex) = text.strip_prefix("0x") {
        let (digits, rest) = split_while(hex, |c| c.is_ascii_hexdigit());
        if rest.starts_with(['u', 'U']) {
            return Err(UNSIGNED);
        }
        return Ok((Token::Int(u64::from_str_radix(digits, 16).or(Err(INVALID))?), rest));
    }
    let digits = |text| split_while(text, |c| c.is_ascii_digit());
    let (whole, mut rest) = digits(text);
    if let Some(fraction) = rest.strip_prefix('.').filter(|after| starts_with_digit(after)) {
        rest = digits(fraction).1;
    }
    let exponent = rest.strip_prefix(['e', 'E']).map(|after| after.strip_prefix(['+', '-']).unwrap_or(after));
    if let Some(exponent) = exponent.filter(|after| starts_with_digit(after)) {
        rest = digits(exponent).1;
    }
    let number = &text[..text.len() - rest.len()];
    if rest.starts_with(['u', 'U']) {
        Err(UNSIGNED)
    } else if number == whole {
        Ok((Token::Int(number.parse().or(Err(INVALID))?), rest))
    } else {
        Ok((Token::Double(number.parse().or(Err(INVALID))?), rest))
    }
}

fn string(text: &str, raw: bool) -> Lexed<'_> {
    let (quote, mut rest) = text.split_at(if text.starts_with("'''") || text.starts_with("\"\"\"") { 3 } else { 1 });
    let mut value = String::new();
    loop {
        if let Some(after) = rest.strip_prefix(quote) {
            return Ok((Token::Text(value), after));
        }
        let next = rest.chars().next().filter(|c| quote.len() == 3 || *c != '\n').ok_or("the string is not closed")?;
        let (mut c, mut after) = (next, &rest[next.len_utf8()..]);
        if c == '\\' && !raw {
            (c, after) = escape(after).ok_or(r"the string has an unknown escape: write \\ for a backslash")?;
        }
        value.push(c);
        rest = after;
    }
}

fn escape(text: &str) -> Option<(char, &str)> {
    let code = |start: usize, end: usize, radix| {
        let digits = text.get(start..end).filter(|digits| !digits.starts_with('+'))?;
        Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, text.get(end..)?))
    };
    let c = match text.chars().next()? {
        'x' | 'X' => return code(1, 3, 16),
        'u' => return code(1, 5, 16),
        'U' => return code(1, 9, 16),
        '0'..='3' => return code(0, 3, 8),
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        c @ ('\\' | '?' | '"' | '\'' | '`') => c,
        _ => return None,
    };
    Some((c, text.get(1..)?))
}
