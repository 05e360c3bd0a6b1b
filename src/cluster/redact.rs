//! A server's refusal tells the user what to mend, but may quote the values that were sent.

use std::collections::HashSet;

use crate::{
    object::{Record, Snapshot, Str, record},
    rule::RuleId,
};

/// A long message keeps its start, which says who refused, and its end, which says why.
const HEAD_BYTES: usize = 250;
const TAIL_BYTES: usize = 150;
/// A word of a value that is this long is hidden even inside a longer word.
const DISTINCTIVE: usize = 4;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// The labels and annotations that rules own. `None` if another rule owns a field, which may not be cached.
pub fn synced_values<'a>(target: &'a Snapshot, ours: &RuleId) -> Option<Vec<&'a Str>> {
    let mut values = Vec::new();
    for (id, _) in target.records() {
        let record =
            target.record(&[record::PREFIX, id].concat()).and_then(|text| serde_json::from_str::<Record>(&text).ok());
        for owned in record.iter().flat_map(|record| &record.held) {
            match target.metadata_map(&owned.path.parse().ok()?) {
                Some(map) => values.extend(owned.keys.iter().filter_map(|key| map.get(key))),
                None if *id == *ours.text => {}
                None => return None,
            }
        }
    }
    Some(values)
}

/// The reason in `message`, on one line and without any word of `values`. Going by words works however the server has
/// quoted, escaped or wrapped them.
pub fn redact<'a>(message: &str, values: impl Iterator<Item = &'a str>) -> String {
    let secret: HashSet<_> = values.flat_map(words).map(str::to_lowercase).collect();
    let is_secret = |word: &str| {
        let word = word.to_lowercase();
        secret.contains(&word) || secret.iter().any(|secret| secret.len() >= DISTINCTIVE && word.contains(secret))
    };
    let line: Vec<_> = without_objects(&statement(message)).chars().filter(|c| !c.is_control()).collect();
    let mut runs = line.chunk_by(|a, b| a.is_alphanumeric() == b.is_alphanumeric()).map(|run| {
        let run: String = run.iter().collect();
        if is_secret(&run) { "***".to_owned() } else { run }
    });
    let (mut head, mut tail) = (String::new(), String::new());
    while head.len() < HEAD_BYTES
        && let Some(run) = runs.next()
    {
        head.extend(run.chars().take(HEAD_BYTES - head.len()));
    }
    for run in runs.rev() {
        if tail.len() + run.len() > TAIL_BYTES {
            return format!("{head}...{tail}");
        }
        tail.insert_str(0, &run);
    }
    head + &tail
}

/// The first line, since a diff of the object may follow. A line that ends in a colon only announces the reason.
fn statement(message: &str) -> String {
    let first = message.lines().next().unwrap_or_default();
    if first.trim_end().ends_with(':') {
        message.split_whitespace().collect::<Vec<_>>().join(" ")
    } else {
        first.to_owned()
    }
}

/// Before its reason, the server prints the whole field that it refuses, such as a pod template with its environment.
fn without_objects(message: &str) -> String {
    const INVALID: &str = "Invalid value";
    let (mut kept, mut rest) = (String::new(), message);
    while let Some(start) = rest.find(INVALID) {
        let (before, after) = rest.split_at(start + INVALID.len());
        kept.push_str(before);
        rest = after.strip_prefix(": ").and_then(after_object).unwrap_or(after);
    }
    kept + rest
}

/// What follows the map or list at the start of `text`, which is in JSON or, from older servers, in Go's syntax.
fn after_object(text: &str) -> Option<&str> {
    let (mut depth, mut is_quoted, mut is_escaped) = (0_usize, false, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if is_escaped => is_escaped = false,
            '"' | ' ' | ':' if depth == 0 => return text[..at].ends_with(['}', ']']).then(|| &text[at..]),
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            '{' | '[' if !is_quoted => depth += 1,
            '}' | ']' if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    text.contains(['{', '[']).then_some("")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_word_of_a_value_survives_however_it_is_quoted() {
        for (message, value, expected) in [
            ("policy p denied team=blue", "blue", "policy p denied team=***"),
            ("got \"first\\nsecond\"", "first\nsecond", "got \"***\\***\""),
            ("got \\u003cTOKEN\\u003e", "<token>", "got \\***\\u003e"),
            ("order 7 is not in 70", "7", "order *** is not in 70"),
            ("immutable\n- old\n+ new", "", "immutable"),
        ] {
            assert_eq!(redact(message, [value].into_iter()), expected);
        }
    }

    #[test]
    fn the_reason_survives_wherever_it_is() {
        for (message, expected) in [
            (r#"a: Invalid value: {"b":["}: \"{"]}: is immutable"#, "a: Invalid value: is immutable"),
            (r#"Invalid value: []core.Env{core.Env{Name:"a", From:(*core.From)(nil)}}: no"#, "Invalid value: no"),
            (
                r#"[Invalid value: map[string]string{"a":"b"}: c, Invalid value: "{": d]"#,
                r#"[Invalid value: c, Invalid value: "{": d]"#,
            ),
            ("Invalid value: 5: too low", "Invalid value: 5: too low"),
            ("denied the request: \n\npolicy:\n  rule: no", "denied the request: policy: rule: no"),
        ] {
            assert_eq!(redact(message, [].into_iter()), expected);
        }
        for filler in ["é ", "é", "-"] {
            let cut = redact(&format!("who {} why", filler.repeat(500)), [].into_iter());
            assert!(cut.starts_with("who") && cut.ends_with("why") && cut.chars().count() <= 403, "{cut}");
        }
    }
}
