//! A YAML document as `kubectl` would send it, with the place of everything in its file.
//!
//! Aliases and merges are resolved; cloning a node shares its contents.

use std::{fmt, rc::Rc};

use serde_json::Value;

use super::{Scalar, Type};

/// Line and column, both from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Scalar),
    List(Rc<[Node]>),
    Map(Rc<Map>),
}

#[derive(Debug, Default)]
pub struct Map {
    pub entries: Vec<Entry>,
    pub duplicates: Vec<Duplicate>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: Position,
    /// The key that reaches the server.
    pub key: Rc<str>,
    pub written_key: Scalar,
    pub value: Node,
}

/// A key that one map has twice. `kubectl` keeps the later value and says nothing.
#[derive(Clone, Debug)]
pub struct Duplicate {
    pub key: Rc<str>,
    pub lost: Position,
    pub kept: Position,
}

impl Node {
    /// A map gets those of these texts that it lacks.
    pub fn with_defaults(&self, defaults: &[(&str, Option<&str>)]) -> Self {
        let Some(map) = self.as_map() else { return self.clone() };
        let (at, mut entries) = (self.at, map.entries.clone());
        let scalar = |text: &str| Scalar { text: text.into(), read_as: Type::Text, is_block: false, is_merge: false };
        for (key, text) in defaults.iter().filter(|(key, _)| self.get(key).is_none()) {
            let value = text.map(|text| Self { at, content: Content::Scalar(scalar(text)) });
            entries.extend(value.map(|value| Entry { at, key: (*key).into(), written_key: scalar(key), value }));
        }
        Self { at, content: Content::Map(Map { entries, duplicates: map.duplicates.clone() }.into()) }
    }

    pub fn as_map(&self) -> Option<&Map> {
        match &self.content {
            Content::Map(map) => Some(map),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(Scalar { text, read_as: Type::Text, .. }) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Scalar { read_as: Type::Null, .. }))
    }

    /// The entries of a map; none for anything else.
    pub fn entries(&self) -> &[Entry] {
        self.as_map().map_or(&[], |map| &map.entries)
    }

    pub fn duplicates(&self) -> &[Duplicate] {
        self.as_map().map_or(&[], |map| &map.duplicates)
    }

    /// The items of a list; none for anything else.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    /// The entry with this key. A null counts as absent, as it does for the server.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| *entry.key == *key && !entry.value.is_null())
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// What this is, for a message: "a list".
    pub fn type_name(&self) -> &'static str {
        match &self.content {
            Content::Map(_) => "a map",
            Content::List(_) => "a list",
            Content::Scalar(scalar) => match scalar.read_as {
                Type::Null => "null",
                Type::Boolean(_) => "a boolean",
                Type::Integer(_) | Type::Float(_) => "a number",
                Type::Text => "text",
            },
        }
    }

    /// The JSON that the server would store: without null entries.
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(scalar) => scalar.to_json(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(map) => {
                let present = map.entries.iter().filter(|entry| !entry.value.is_null());
                present.map(|entry| (&*entry.key, entry.value.to_json())).collect()
            }
        }
    }

    /// Where a field such as `spec.targets[1].kind` is written, or else the nearest field around it.
    pub fn locate(&self, path: &str) -> Position {
        self.locate_below(path).unwrap_or(self.at)
    }

    fn locate_below(&self, path: &str) -> Option<Position> {
        let path = path.trim_start_matches(['.', '[', ']', '\'', '"']);
        let (at, child, rest) = if let Content::List(items) = &self.content {
            let (index, rest) = path.split_once(']')?;
            let item = items.get(index.parse::<usize>().ok()?)?;
            (item.at, item, rest)
        } else {
            // Keys may hold dots, so the document says where one ends.
            let fitting = self.entries().iter().filter_map(|entry| {
                let rest = path.strip_prefix(&*entry.key)?;
                (rest.is_empty() || rest.starts_with(['.', '[', ']', '\'', '"'])).then_some((
                    entry.at,
                    &entry.value,
                    rest,
                ))
            });
            fitting.min_by_key(|(_, _, rest)| rest.len())?
        };
        Some(child.locate_below(rest).unwrap_or(at))
    }
}
