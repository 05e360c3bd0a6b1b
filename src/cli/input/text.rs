//! The text of a file, one YAML document at a time, so that memory follows the largest of them.

use std::io::{self, BufRead, BufReader, Read, Take};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::YamlError;

const MAX_FILE_MIB: u64 = 32;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("cannot read {0}: {1}")]
    Io(String, io::Error),
    #[error("{0} is larger than the limit of {MAX_FILE_MIB} MiB")]
    TooLarge(String),
    #[error("{0} is not UTF-8 text; save it as UTF-8")]
    NotText(String),
    #[error("{0}:{1}")]
    Limit(String, YamlError),
}

/// Cuts before each `---`, as kubectl does. Together the parts are the whole text.
pub struct Parts {
    name: String,
    source: Take<Box<dyn BufRead>>,
    /// What has been read of the next part.
    next: Vec<u8>,
}

impl Parts {
    pub fn new(name: String, source: impl Read + 'static) -> Self {
        // Like kubectl, this follows a byte-order mark: PowerShell's `>` writes UTF-16.
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let source: Box<dyn BufRead> = Box::new(BufReader::new(decoded));
        Self { name, source: source.take((MAX_FILE_MIB << 20) + 1), next: Vec::new() }
    }

    fn read(&mut self) -> Result<String, InputError> {
        let mut part = std::mem::take(&mut self.next);
        // A directive, such as `%YAML 1.2`, belongs to the document after it.
        let mut follows_directive = false;
        loop {
            let start = part.len();
            self.source.read_until(b'\n', &mut part).map_err(|error| InputError::Io(self.name.clone(), error))?;
            match &part[start..] {
                _ if self.source.limit() == 0 => return Err(InputError::TooLarge(self.name.clone())),
                [] => break,
                [b'%', ..] => follows_directive = true,
                [b'-', b'-', b'-', ..] if follows_directive => follows_directive = false,
                [b'-', b'-', b'-', b' ' | b'\t' | b'\r' | b'\n', ..] if start > 0 => {
                    self.next = part.split_off(start);
                    break;
                }
                _ => {}
            }
        }
        String::from_utf8(part).map_err(|_| InputError::NotText(self.name.clone()))
    }
}

impl Iterator for Parts {
    type Item = Result<String, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.read()).filter(|part| !part.as_ref().is_ok_and(String::is_empty))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_before_each_document() {
        let cases: [&[&str]; 5] = [
            &[],
            &["a: 1\n", "--- # b\nb: 2\n", "---\r\nc: 3"],
            &["---\na: |\n  ---\n----: b\n"],
            &["%YAML 1.2\n---\na: 1\n", "---\nb: 2\n"],
            &["a\n", "---\n", "---\n"],
        ];
        for expected in cases {
            let source = io::Cursor::new(expected.concat());
            let parts: Vec<_> = Parts::new(String::new(), source).map(Result::unwrap).collect();
            assert_eq!(parts, expected);
        }
    }
}
