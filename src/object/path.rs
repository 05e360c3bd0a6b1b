//! Paths into an object: `spec.containers[0].image`, `metadata.labels['example.com/team']`.

use std::{
    fmt,
    str::FromStr,
    sync::{Arc, LazyLock},
};

use super::{Str, intern};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Key(Str),
    Index(usize),
    /// `[*]`: any element of a list.
    Any,
}

impl Step {
    pub fn key(&self) -> Option<&Str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Index(_) | Self::Any => None,
        }
    }

    fn is(&self, key: &str) -> bool {
        self.key().is_some_and(|own| **own == *key)
    }
}

/// A parsed path. Two spellings of one path are equal, and have the same [`text`](Self::text).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path {
    text: Str,
    steps: Arc<[Step]>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("is not a path: write it like spec.nodeName, spec.containers[0].image or metadata.labels['example.com/team']")]
pub struct InvalidPath;

fn is_punctuation(c: char) -> bool {
    matches!(c, '.' | '[' | ']' | '\'' | '"' | ' ')
}

impl Path {
    pub fn labels() -> &'static Self {
        static PATH: LazyLock<Path> = LazyLock::new(|| Path::of(&["metadata", "labels"]));
        &PATH
    }

    pub fn annotations() -> &'static Self {
        static PATH: LazyLock<Path> = LazyLock::new(|| Path::of(&["metadata", "annotations"]));
        &PATH
    }

    pub fn of(keys: &[&str]) -> Self {
        Self::from_steps(keys.iter().map(|key| Step::Key(intern(key))).collect())
    }

    fn from_steps(steps: Vec<Step>) -> Self {
        let mut text = String::new();
        for step in &steps {
            match step {
                Step::Index(index) => text.extend(["[", &index.to_string(), "]"]),
                Step::Any => text.push_str("[*]"),
                Step::Key(key) => Self::push_key(&mut text, key),
            }
        }
        Self { text: intern(&text), steps: steps.into() }
    }

    /// Appends one step to the text of a path.
    pub fn push_key(text: &mut String, key: &str) {
        text.extend(match key {
            _ if key.contains('\'') => ["[\"", key, "\"]"],
            _ if key.is_empty() || key.contains(is_punctuation) => ["['", key, "']"],
            _ if text.is_empty() => ["", key, ""],
            _ => [".", key, ""],
        });
    }

    pub fn text(&self) -> &Str {
        &self.text
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The steps that are keys. For a path without a list index, that is all of them.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.steps.iter().filter_map(Step::key).map(|key| &**key)
    }

    pub fn starts_with(&self, keys: &[&str]) -> bool {
        self.steps.len() >= keys.len() && self.steps.iter().zip(keys).all(|(step, key)| step.is(key))
    }

    pub fn ends_with(&self, keys: &[&str]) -> bool {
        self.steps.len() >= keys.len() && self.steps.iter().rev().zip(keys.iter().rev()).all(|(step, key)| step.is(key))
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.steps.starts_with(&self.steps)
    }

    pub fn has_wildcard(&self) -> bool {
        self.steps.contains(&Step::Any)
    }

    /// For a path that begins with `$cluster`, the rest: a path on the Secret through which an object was reached.
    pub fn on_secret(&self) -> Option<Self> {
        self.starts_with(&["$cluster"]).then(|| Self::from_steps(self.steps[1..].to_vec()))
    }

    /// The path of the first `length` steps.
    pub fn prefix(&self, length: usize) -> Self {
        Self::from_steps(self.steps.iter().take(length).cloned().collect())
    }

    pub fn child(&self, key: &str) -> Self {
        Self::from_steps(self.steps.iter().cloned().chain([Step::Key(intern(key))]).collect())
    }

    /// The map and the key, for a path that ends in a key.
    pub fn split_key(&self) -> Option<(Self, &Str)> {
        Some((self.prefix(self.steps.len().checked_sub(1)?), self.steps.last()?.key()?))
    }
}

impl FromStr for Path {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        let (mut rest, mut steps) = (text, Vec::new());
        while !rest.is_empty() || steps.is_empty() {
            let (step, after) = next_step(rest, steps.is_empty()).ok_or(InvalidPath)?;
            steps.push(step);
            rest = after;
        }
        Ok(Self::from_steps(steps))
    }
}

fn next_step(text: &str, first: bool) -> Option<(Step, &str)> {
    let (key, rest) = if let Some(quoted) = text.strip_prefix("['") {
        quoted.split_once("']").filter(|(key, _)| !key.contains('\''))?
    } else if let Some(quoted) = text.strip_prefix("[\"") {
        quoted.split_once("\"]").filter(|(key, _)| !key.contains('"'))?
    } else if let Some(bracketed) = text.strip_prefix('[') {
        let (index, rest) = bracketed.split_once(']')?;
        if index == "*" && !first {
            return Some((Step::Any, rest));
        }
        let digits = !first && index.bytes().all(|byte| byte.is_ascii_digit());
        return Some((Step::Index(index.parse().ok().filter(|_| digits)?), rest));
    } else {
        let plain = if first { text } else { text.strip_prefix('.')? };
        plain.split_at(plain.find(is_punctuation).unwrap_or(plain.len()))
    };
    (!key.is_empty()).then(|| (Step::Key(intern(key)), rest))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_path_has_one_canonical_text() {
        for (written, canonical) in [
            ("spec.nodeName", "spec.nodeName"),
            ("spec['nodeName']", "spec.nodeName"),
            ("['spec'].containers[0].image", "spec.containers[0].image"),
            ("metadata.labels[\"a.io/b\"]", "metadata.labels['a.io/b']"),
            ("data[\"it's\"]", "data[\"it's\"]"),
            ("data['a]b']", "data['a]b']"),
            ("spec.tls[*]['secretName']", "spec.tls[*].secretName"),
            ("spec.étiquettes", "spec.étiquettes"),
        ] {
            let path: Path = written.parse().unwrap();
            assert_eq!(&**path.text(), canonical);
            assert_eq!(canonical.parse(), Ok(path));
        }
    }

    #[test]
    fn an_index_is_a_step_like_any_other() {
        let keys = ["metadata", "labels"];
        for (text, expected) in [
            ("metadata.labels", [true, true]),
            ("metadata.labels[0]", [true, false]),
            ("items[0].metadata.labels", [false, true]),
            ("metadata[0].labels", [false, false]),
            ("metadata[0]", [false, false]),
        ] {
            let path: Path = text.parse().unwrap();
            assert_eq!([path.starts_with(&keys), path.ends_with(&keys)], expected, "{text}");
        }
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in
            ["", ".", ".a", "a.", "a..b", "a[", "a[]", "a[x]", "a[+1]", "a['']", "a['b", "[0]", "a b", "a['b']c"]
        {
            assert_eq!(text.parse::<Path>(), Err(InvalidPath), "{text}");
        }
    }
}
