//! Output for programs. Text from files and clusters stays text in each format, and on a terminal.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
};

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

use super::{
    input::Type,
    terminal::{drives_terminal, print, printable, written},
};

const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// As it is made, since it may be long.
pub fn print_json(value: &impl Serialize) -> Result<(), String> {
    let mut output = EscapedJson(BufWriter::new(io::stdout().lock()));
    let result = serde_json::to_writer_pretty(&mut output, value).map_err(io::Error::from);
    written(result.and_then(|()| output.write_all(b"\n")).and_then(|()| output.flush()))
}

/// JSON has to escape only the control characters before the space. The others can only be inside a string.
struct EscapedJson<W>(W);

impl<W: Write> Write for EscapedJson<W> {
    /// The serializer never cuts a character in two.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for c in String::from_utf8_lossy(bytes).chars() {
            if c > ' ' && drives_terminal(c) {
                write!(self.0, "\\u{:04x}", u32::from(c))?;
            } else {
                self.0.write_all(c.encode_utf8(&mut [0; 4]).as_bytes())?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn print_yaml(documents: &[Value]) -> Result<(), String> {
    let options = || serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: true };
    let texts = documents.iter().map(|document| serde_saphyr::to_string_with_options(&Yaml(document), options()));
    print(texts.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?.join("---\n").as_bytes())
}

/// With its keys in order, and with quotes wherever kubectl would take text for something else.
struct Yaml<'a>(&'a Value);

impl Serialize for Yaml<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) => Text(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Yaml)),
            Value::Object(members) => {
                let sorted: BTreeMap<_, _> = members.iter().collect();
                serializer.collect_map(sorted.into_iter().map(|(key, value)| (Text(key), Yaml(value))))
            }
            other => other.serialize(serializer),
        }
    }
}

struct Text<'a>(&'a str);

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_plain = Type::of_plain(self.0) == Type::Text && !self.0.contains(drives_terminal);
        if is_plain { serializer.serialize_str(self.0) } else { DoubleQuoted(self.0).serialize(serializer) }
    }
}

/// A spreadsheet takes a cell for a formula by its first character, whether or not it is in quotes.
pub fn print_csv(rows: impl Iterator<Item = Vec<String>>) -> Result<(), String> {
    let as_text = |cell: &String| {
        // In many countries, a spreadsheet begins a new cell after each semicolon.
        let parts = cell.split(';').map(|part| {
            let is_formula =
                part.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(FORMULA_SIGNS);
            format!("{}{}", if is_formula { "'" } else { "" }, printable(part))
        });
        parts.collect::<Vec<_>>().join(";")
    };
    let mut output = csv::Writer::from_writer(Vec::new());
    for row in rows {
        output.write_record(row.iter().map(as_text)).map_err(|error| error.to_string())?;
    }
    print(&output.into_inner().map_err(|error| error.to_string())?)
}
