//! Builds [`Node`]s from the parser's events, within limits that no honest manifest reaches.

use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Tag};

use super::{Content, Duplicate, Entry, Map, Node, Position, Scalar, Type};

const IGNORE: &str = "metasync:ignore";
const MAX_DEPTH: usize = 200;
const MAX_VALUES: usize = 5_000_000;
const MAX_TEXT_MIB: usize = 128;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{at}: {cause}")]
pub struct YamlError {
    pub at: Position,
    pub cause: Cause,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("not valid YAML: {0}")]
    Syntax(String),
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("past the limit of {MAX_VALUES} values in a file, with aliases expanded")]
    TooManyValues,
    #[error("past the limit of {MAX_TEXT_MIB} MiB of text in a file, with aliases expanded")]
    TooMuchText,
}

impl YamlError {
    pub fn is_limit(&self) -> bool {
        !matches!(self.cause, Cause::Syntax(_))
    }

    fn syntax(at: Position, message: &str) -> Self {
        Self { at, cause: Cause::Syntax(message.to_owned()) }
    }
}

/// How much there is of something once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
}

/// Reads one file. The manifests that the file embeds go through the same reader, and so share its limits.
#[derive(Default)]
pub struct Reader {
    read: Size,
    /// How many lines of the file come before the text being read.
    lines_before: usize,
    /// The lines with the comment `# metasync:ignore`.
    pub ignored_lines: BTreeSet<usize>,
}

/// A finished node, with what an alias of it would cost.
#[derive(Clone)]
struct Built {
    node: Node,
    size: Size,
    height: usize,
}

/// A map or list whose end has not come yet.
struct Open {
    at: Position,
    anchor: usize,
    read_before: Size,
    height: usize,
    children: Vec<Node>,
}

impl Reader {
    /// The documents of `text`, without the empty ones.
    pub fn documents(&mut self, text: &str) -> Result<Vec<Node>, YamlError> {
        let mut documents = Vec::new();
        self.for_each_document(text, &mut |document| documents.push(document))?;
        Ok(documents)
    }

    /// Hands over each document as soon as it ends. `text` is the next part of the file.
    pub fn for_each_document(&mut self, text: &str, each: &mut dyn FnMut(Node)) -> Result<(), YamlError> {
        let lines_after = self.lines_before + text.matches('\n').count();
        let parsed = json_objects(text).unwrap_or_else(|| vec![text]).into_iter().try_for_each(|part| {
            self.parse(part, each)?;
            self.lines_before += part.matches('\n').count();
            Ok(())
        });
        self.lines_before = lines_after;
        parsed
    }

    /// Lends `read` a reader for a text that the file embeds.
    pub fn embedded<T>(&mut self, first_line: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut inner = Self { read: self.read, lines_before: first_line.saturating_sub(1), ..Self::default() };
        let result = read(&mut inner);
        self.read = inner.read;
        result
    }

    fn parse(&mut self, text: &str, each: &mut dyn FnMut(Node)) -> Result<(), YamlError> {
        let options = granit_parser::options! {
            emit_comments: text.contains(IGNORE),
            max_buffered_comment_events: MAX_VALUES,
        };
        // What looks like a whole document may yet turn out to be the start of a syntax error.
        let mut document = None;
        let mut open: Vec<Open> = Vec::new();
        let mut anchors: HashMap<usize, Built> = HashMap::new();
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| self.describe(&error, text))?;
            let at = self.position(&span.start);
            let (built, anchor) = match event {
                Event::MappingStart(_, anchor, _) | Event::SequenceStart(_, anchor, _) => {
                    open.push(Open { at, anchor, read_before: self.read, height: 1, children: Vec::new() });
                    self.count(at, Size { values: 1, bytes: 0 }, open.len())?;
                    continue;
                }
                Event::MappingEnd | Event::SequenceEnd => {
                    let Some(Open { at, anchor, read_before, height, children }) = open.pop() else { continue };
                    let content = match event {
                        Event::MappingEnd => Content::Map(Rc::new(map_of(children)?)),
                        _ => Content::List(children.into()),
                    };
                    let size = Size {
                        values: self.read.values - read_before.values,
                        bytes: self.read.bytes - read_before.bytes,
                    };
                    (Built { node: Node { at, content }, size, height }, anchor)
                }
                Event::Scalar(text, style, anchor, tag) => {
                    let size = Size { values: 1, bytes: text.len() };
                    self.count(at, size, open.len())?;
                    let content = Content::Scalar(scalar(&text, style, tag.as_deref()));
                    (Built { node: Node { at, content }, size, height: 0 }, anchor)
                }
                Event::Alias(anchor) => {
                    let inside_itself = || YamlError::syntax(at, "this alias is inside its own anchor");
                    let built = anchors.get(&anchor).ok_or_else(inside_itself)?.clone();
                    self.count(at, built.size, open.len() + built.height)?;
                    (built, 0)
                }
                Event::DocumentStart(..) | Event::StreamEnd => {
                    if let Some(document) = document.take() {
                        each(document);
                    }
                    continue;
                }
                Event::Comment(comment, _) if comment.split([' ', '\t', '#', ',']).any(|word| word == IGNORE) => {
                    self.ignored_lines.insert(at.line);
                    continue;
                }
                _ => continue,
            };
            if anchor != 0 {
                anchors.insert(anchor, built.clone());
            }
            match open.last_mut() {
                Some(parent) => {
                    parent.height = parent.height.max(built.height + 1);
                    parent.children.push(built.node);
                }
                None if built.node.is_null() => {}
                None => document = Some(built.node),
            }
        }
        Ok(())
    }

    fn position(&self, marker: &Marker) -> Position {
        Position { line: self.lines_before + marker.line(), column: marker.col() + 1 }
    }

    fn describe(&self, error: &ScanError, text: &str) -> YamlError {
        // The parser trips on the line of these mistakes or the one after, and its own words do not name them.
        let near = text.lines().zip(1..=error.marker().line()).skip(error.marker().line().saturating_sub(2));
        let mut hints = near.filter_map(|(line, number)| {
            let hint = match line.trim_start_matches([' ', '\t']) {
                line if line.contains('\u{a0}') => "has a no-break space, so type a plain one",
                line if line.contains("{{") => "looks like a template, so render it first",
                line if line.starts_with("```") => "is a Markdown fence, so remove it",
                line if line.starts_with("//") => "is a // comment, which neither YAML nor JSON has",
                _ => return None,
            };
            Some(format!("; line {} {hint}", self.lines_before + number))
        });
        let cause = match error.kind() {
            ErrorKind::RecursionLimitExceeded => Cause::TooDeep,
            ErrorKind::UnknownAnchor | ErrorKind::MissingAnchorOrAliasName => {
                Cause::Syntax("this names no anchor; text that starts with * or & needs quotes".to_owned())
            }
            _ => Cause::Syntax(error.info() + &hints.next().unwrap_or_default()),
        };
        YamlError { at: self.position(error.marker()), cause }
    }

    fn count(&mut self, at: Position, size: Size, depth: usize) -> Result<(), YamlError> {
        self.read.values += size.values;
        self.read.bytes += size.bytes;
        let cause = if depth > MAX_DEPTH {
            Cause::TooDeep
        } else if self.read.values > MAX_VALUES {
            Cause::TooManyValues
        } else if self.read.bytes > MAX_TEXT_MIB << 20 {
            Cause::TooMuchText
        } else {
            return Ok(());
        };
        Err(YamlError { at, cause })
    }
}

/// `kubectl` takes JSON objects one after another, as `jq` prints them, though that is no YAML.
fn json_objects(text: &str) -> Option<Vec<&str>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(object) = stream.next() {
        let end = object.ok().map(|_| stream.byte_offset())?;
        parts.push(text.get(std::mem::replace(&mut start, end)..end).filter(|part| part.ends_with('}'))?);
    }
    Some(parts)
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Scalar {
    let is_typed = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => style == ScalarStyle::Plain,
    };
    let read_as = if is_typed { Type::of_plain(text) } else { Type::Text };
    let is_merge = text == "<<" && style == ScalarStyle::Plain;
    Scalar { text: text.into(), read_as, is_block: style == ScalarStyle::Literal, is_merge }
}

/// Pairs up keys and values. As in `kubectl`, whatever comes later wins, even a `<<` after a key of the map's own.
fn map_of(children: Vec<Node>) -> Result<Map, YamlError> {
    let mut builder = MapBuilder::default();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let Content::Scalar(written_key) = key.content else {
            return Err(YamlError::syntax(key.at, "a map or list as a key; if this is a template, render it first"));
        };
        if written_key.is_merge {
            builder.merge(key.at, &value)?;
        } else {
            builder.insert(Entry { at: key.at, key: written_key.to_key(), written_key, value }, None);
        }
    }
    Ok(builder.map)
}

#[derive(Default)]
struct MapBuilder {
    map: Map,
    /// For each key, its place in the entries and whether it came by a merge.
    seen: HashMap<Rc<str>, (usize, bool)>,
}

impl MapBuilder {
    fn merge(&mut self, at: Position, value: &Node) -> Result<(), YamlError> {
        let sources = if let Content::List(items) = &value.content { &**items } else { std::slice::from_ref(value) };
        // Within one merge, the first map wins.
        for source in sources.iter().rev() {
            let source = source.as_map().ok_or_else(|| YamlError::syntax(at, "<< takes a map or a list of maps"))?;
            for entry in &source.entries {
                self.insert(entry.clone(), Some(at));
            }
            self.map.duplicates.extend_from_slice(&source.duplicates);
        }
        Ok(())
    }

    fn insert(&mut self, entry: Entry, merged_at: Option<Position>) {
        let next = self.map.entries.len();
        let (index, is_merged) = self.seen.entry(entry.key.clone()).or_insert((next, true));
        match self.map.entries.get_mut(*index) {
            Some(earlier) => {
                // To override a merged key is what merges are for.
                if !*is_merged {
                    let kept = merged_at.unwrap_or(entry.at);
                    self.map.duplicates.push(Duplicate { key: entry.key.clone(), lost: earlier.at, kept });
                }
                *earlier = entry;
            }
            None => self.map.entries.push(entry),
        }
        *is_merged = merged_at.is_some();
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn read(text: &str) -> Result<Vec<Node>, YamlError> {
        Reader::default().documents(text)
    }

    fn json_of(text: &str) -> Value {
        read(text).unwrap().iter().map(Node::to_json).collect()
    }

    #[test]
    fn documents_become_the_json_that_kubectl_would_send() {
        let cases = [
            ("---\n---\n# nothing\n---\na: 1\n---\n", json!([{"a": 1}])),
            (
                "a: off\nb: 'off'\nc: !!str 5\nd: !!int '5'\ne: 5.0",
                json!([{"a": false, "b": "off", "c": "5", "d": 5, "e": 5}]),
            ),
            ("{on: a, 010: b, 1.10: c}", json!([{"true": "a", "8": "b", "1.1": "c"}])),
            ("{\"a\": 1}\n{\"a\": 2}{}\n", json!([{"a": 1}, {"a": 2}, {}])),
            ("{\"a\": 1}\n---\n{a: 2}", json!([{"a": 1}, {"a": 2}])),
            ("a: &x {k: v}\nb: *x", json!([{"a": {"k": "v"}, "b": {"k": "v"}}])),
            ("{<<: [{a: first}, {a: second, b: c}], b: own}", json!([{"a": "first", "b": "own"}])),
            ("{a: own, <<: {a: merged}}", json!([{"a": "merged"}])),
            ("{\"<<\": \"text\"}", json!([{"<<": "text"}])),
            ("a: |\r\n  x\r\n  y\r\n", json!([{"a": "x\ny\n"}])),
            ("{\n\t\"a\":\t\"\\/\\ud83d\\ude00\"\n}", json!([{"a": "/😀"}])),
        ];
        for (text, expected) in cases {
            assert_eq!(json_of(text), expected, "{text}");
        }
    }

    #[test]
    fn a_repeated_key_is_a_duplicate_but_an_overridden_merge_is_not() {
        let duplicates = |text| {
            let documents = read(text).unwrap();
            documents[0].as_map().unwrap().duplicates.iter().map(|d| (d.lost.line, d.kept.line)).collect::<Vec<_>>()
        };
        assert_eq!(duplicates("a: 1\nb: 2\na: 3"), [(1, 3)]);
        assert_eq!(duplicates("a: 1\n<<: {a: 2}"), [(1, 2)]);
        assert_eq!(duplicates("<<: {a: 2}\na: 1"), []);
    }

    #[test]
    fn a_field_path_leads_to_its_line_or_the_nearest_one() {
        let documents = read("spec:\n  list:\n  - a: 1\n  - a: 2\n    b.c/d: 3\n").unwrap();
        let cases = [("spec.list[1].a", "4:5"), ("spec.list[1].b.c/d", "5:5"), ("spec.list[1]['b.c/d']", "5:5")];
        for (path, expected) in cases.into_iter().chain([("spec.list[7]", "2:3"), ("spec.lis", "1:1"), ("", "1:1")]) {
            assert_eq!(documents[0].locate(path).to_string(), expected, "{path}");
        }
    }

    #[test]
    fn a_syntax_error_names_a_cause_that_is_hard_to_see() {
        let cases = [
            ("a:\u{a0}1\nb: 2", "line 1 has a no-break space"),
            ("a: {{ .Values.a }}-b", "render it first"),
            ("a: {{ .Values.a }}", "render it first"),
            ("```yaml\na: 1\n```", "line 1 is a Markdown fence"),
            ("// a\n{\"a\": 1}", "line 1 is a // comment"),
            ("a: [*.example.com]", "needs quotes"),
        ];
        for (text, cause) in cases {
            let message = read(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    /// Anchors `a1` to `a<levels>`, each of which is `shape` with `*` standing for the one before.
    fn chain(first: &str, levels: usize, shape: &str) -> String {
        (1..=levels).fold(format!("a0: &a0 {first}\n"), |mut text, level| {
            writeln!(text, "a{level}: &a{level} {}", shape.replace('*', &format!("*a{}", level - 1))).unwrap();
            text
        })
    }

    #[test]
    fn each_limit_holds_with_aliases_expanded() {
        let cases = [
            ("[".repeat(100_000), Cause::TooDeep),
            ("- ".repeat(MAX_DEPTH + 1), Cause::TooDeep),
            (chain("x", MAX_DEPTH, "[*]"), Cause::TooDeep),
            (chain("x", 30, "[*, *, *, *, *, *, *, *, *]"), Cause::TooManyValues),
            (chain(&"x".repeat(10_000), 15, "[*, *]"), Cause::TooMuchText),
        ];
        for (text, expected) in cases {
            assert_eq!(read(&text).unwrap_err().cause, expected);
        }
        assert!(read(&"- ".repeat(MAX_DEPTH)).is_ok());
        assert!(!read("&a [*a]").unwrap_err().is_limit());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn json_reads_back_as_it_was_written(map in prop::collection::btree_map("[ -;=-~]{0,8}", "\\PC{0,20}", 0..6)) {
            prop_assert_eq!(json_of(&json!(map).to_string()), json!([map]));
        }
    }
}
