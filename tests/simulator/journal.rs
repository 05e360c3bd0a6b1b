//! What has happened in a run, to be read after a failure.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::model::{APPROVE, Id, entries, reason};

#[derive(Default)]
pub struct Journal(Vec<(Duration, Entry)>);

enum Entry {
    Note(String),
    Revision { number: u64, id: Id, writer: String, object: Option<Arc<str>> },
}

impl Journal {
    pub fn note(&mut self, time: Duration, what: String) {
        self.0.push((time, Entry::Note(what)));
    }

    pub fn revision(&mut self, time: Duration, number: u64, id: Id, writer: &str, object: Option<Arc<str>>) {
        self.0.push((time, Entry::Revision { number, id, writer: writer.to_owned(), object }));
    }

    pub fn whole(&self) -> String {
        let lines: Vec<_> = self.0.iter().map(|(time, entry)| line(*time, entry, true)).collect();
        lines.join("\n")
    }

    /// The last revisions of the objects that a verdict names, and the last faults.
    pub fn about(&self, verdict: &str) -> String {
        const REVISIONS: usize = 12;
        const NOTES: usize = 6;
        let is_named = |id: &Id| verdict.split([' ', ',', '{', '}', '[', ']']).any(|word| word == format!("{id:?}"));
        let last = || self.0.iter().rev();
        let revisions = last().filter(|(_, entry)| matches!(entry, Entry::Revision { id, .. } if is_named(id)));
        let notes = last().filter(|(_, entry)| matches!(entry, Entry::Note(_)));
        let mut chosen: Vec<_> = revisions.take(REVISIONS).chain(notes.take(NOTES)).collect();
        chosen.reverse();
        chosen.sort_by_key(|(time, _)| *time);
        let lines: Vec<_> = chosen.iter().map(|(time, entry)| format!("{:.240}", line(*time, entry, false))).collect();
        lines.join("\n")
    }
}

fn line(time: Duration, entry: &Entry, is_whole: bool) -> String {
    let text = match entry {
        Entry::Note(what) => what.clone(),
        Entry::Revision { number, id, writer, object: None } => format!("{number} {id:?} by {writer}: deleted"),
        Entry::Revision { number, id, writer, object: Some(text) } => {
            format!("{number} {id:?} by {writer}: {}", content(id, &serde_json::from_str(text).unwrap(), is_whole))
        }
    };
    format!("{:8.3} {text}", time.as_secs_f64())
}

fn content(id: &Id, object: &Value, is_whole: bool) -> String {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    if !id.kind.is_rule() {
        let shown = entries(object).into_iter().filter(|((_, key), _)| is_whole || !key.contains('/'));
        return shown.map(|((path, key), value)| format!("{path:?}.{key}={value}")).collect::<Vec<_>>().join(" ");
    }
    let state = format!(
        "generation={} {} deleted={} hold={} approval={}",
        metadata["generation"],
        reason(object).unwrap_or("-"),
        metadata["deletionTimestamp"],
        status["hold"]["id"],
        metadata["annotations"][APPROVE],
    );
    if is_whole {
        format!("{state} labels={} spec={} status={status}", metadata["labels"], object["spec"])
    } else {
        state
    }
}
