use std::collections::BTreeSet;

use crate::cli::{
    input::{Content, Duplicate, Entry, Node, Position, Type},
    terminal::excerpt,
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub at: Position,
    pub message: String,
}

/// The findings of one file, in the file's order. A mistake inside an anchor counts once, however often it is used.
#[derive(Debug, Default)]
pub struct Findings(pub BTreeSet<Finding>);

impl Findings {
    pub fn add(&mut self, at: Position, mut message: String) {
        if message.contains("{{") && !message.contains("render it first") {
            message.push_str("; if this is a template, render it first");
        }
        self.0.insert(Finding { at, message });
    }

    pub fn duplicate(&mut self, subject: &str, duplicate: &Duplicate) {
        let line = duplicate.lost.line;
        self.add(duplicate.kept, format!("{subject}: duplicate key, so the one on line {line} is lost; keep only one"));
    }

    /// Reports a key that YAML turns into another one.
    pub fn misread_key(&mut self, subject: &str, entry: &Entry) {
        let written = &entry.written_key;
        if written.text != entry.key || written.read_as == Type::Null {
            let (key, mend) = (&entry.key, excerpt(&written.text));
            self.add(entry.at, format!("{subject}: the key is read as {key}; quote it: {mend}"));
        }
    }

    /// Reports a value that should be text and is not.
    pub fn not_text(&mut self, at: Position, subject: &str, value: &Node) {
        let problem = match &value.content {
            Content::Scalar(scalar) if scalar.read_as == Type::Null => {
                r#"the value is null, which drops or empties the key; write "" or a value"#.to_owned()
            }
            Content::Scalar(scalar) => {
                format!(
                    "{:.80} is read as {}, not as text; quote it: {}",
                    scalar.text,
                    value.type_name(),
                    excerpt(&scalar.text)
                )
            }
            _ => format!("the value is {}, not text; put it in quotes", value.type_name()),
        };
        self.add(at, format!("{subject}: {problem}"));
    }
}
