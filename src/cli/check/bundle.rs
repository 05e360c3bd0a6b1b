//! The manifests that a Fleet `Bundle` embeds as text.

use std::path::Path;

use crate::cli::input::{self, Content, Node, Position, Scalar};

pub struct Embedded<'a> {
    pub name: &'a str,
    /// Empty if there is nothing to check: the content is compressed, a Helm template, or no YAML.
    pub text: &'a str,
    /// The content's first line, if its lines are lines of the file.
    block: Option<Position>,
    at: Position,
}

impl Embedded<'_> {
    /// The number to give the first line of the embedded text, so that messages name lines of the file.
    pub fn first_line(&self) -> usize {
        self.block.map_or(1, |start| start.line)
    }

    /// Where a place in the embedded text is in the file, and what a message must add to point at it.
    pub fn place(&self, inner: Position) -> (Position, String) {
        match self.block {
            Some(start) => (Position { column: start.column - 1 + inner.column, ..inner }, format!("in {}", self.name)),
            None => (self.at, format!("in {}:{inner}", self.name)),
        }
    }
}

pub fn is_bundle(object: &Node) -> bool {
    object.text("kind") == Some("Bundle")
        && object.text("apiVersion").is_some_and(|version| version.starts_with("fleet.cattle.io/"))
}

pub fn embedded(bundle: &Node) -> impl Iterator<Item = Embedded<'_>> {
    let resources = bundle.get("spec").and_then(|spec| spec.get("resources"));
    resources.map(Node::items).unwrap_or_default().iter().filter_map(|resource| {
        let (content, name) = (resource.entry("content")?, resource.text("name"));
        let Content::Scalar(Scalar { text, is_block, .. }) = &content.value.content else { return None };
        let is_plain = resource.text("encoding").is_none_or(str::is_empty);
        let is_manifest = name.map(Path::new).is_none_or(|path| {
            input::has_manifest_extension(path) && !(path.iter().any(|part| part == "templates") && text.contains("{{"))
        });
        // The parser places a block at its first character, which is after any empty lines.
        let empty_lines = text.len() - text.trim_start_matches('\n').len();
        let start = content.value.at;
        Some(Embedded {
            name: name.unwrap_or("content"),
            text: if is_plain && is_manifest { text } else { "" },
            block: is_block.then(|| Position { line: start.line.saturating_sub(empty_lines), ..start }),
            at: content.at,
        })
    })
}
