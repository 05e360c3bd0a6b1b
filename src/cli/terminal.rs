//! Output for people. Text from files and clusters goes through here, so it can never drive the terminal.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    pin::pin,
    process::ExitCode,
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use tokio::time::timeout;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

/// Lines for standard output.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, style: Style, text: &str) {
        self.parts(&[(style, text)]);
    }

    /// One line, in several styles.
    pub fn parts(&mut self, parts: &[(Style, &str)]) {
        let styled = parts.iter().map(|(style, text)| format!("{style}{}{style:#}", printable(text)));
        self.0.extend(styled.chain(["\n".to_owned()]));
    }

    /// Rows whose cells line up below the heading.
    pub fn table(&mut self, heading: &[&str], body: impl Iterator<Item = (Style, Vec<String>)>) {
        let mut rows = vec![(BOLD, heading.iter().map(ToString::to_string).collect())];
        rows.extend(body);
        let width = |column| {
            rows.iter().filter_map(|(_, row)| row.get(column)).map(|it: &String| printable(it).chars().count()).max()
        };
        let widths: Vec<_> = (0..).map_while(width).collect();
        for (style, row) in &rows {
            let pad = |(cell, width): (&String, &usize)| {
                let cell = printable(cell);
                let gap = " ".repeat(width - cell.chars().count());
                cell + &gap
            };
            self.line(*style, row.iter().zip(&widths).map(pad).collect::<Vec<_>>().join("   ").trim_end());
        }
    }

    /// In colour if it goes to a terminal and `NO_COLOR` is not set.
    pub fn print(&self) -> Result<(), String> {
        written(anstream::stdout().write_all(self.0.as_bytes()))
    }
}

pub fn print(bytes: &[u8]) -> Result<(), String> {
    written(io::stdout().write_all(bytes))
}

/// Leaves the cursor after the question.
pub fn prompt(question: &str) -> Result<(), String> {
    print(printable(question).as_bytes())?;
    written(io::stdout().flush())
}

/// A reader that has seen enough, such as `head`, changes neither the result nor the exit status.
pub fn written(result: io::Result<()>) -> Result<(), String> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot write the output: {error}")),
        _ => Ok(()),
    }
}

/// While `work` takes long, a terminal shows how far it is.
pub async fn with_progress<T>(progress: impl Fn() -> String, work: impl Future<Output = T>) -> T {
    const ERASE_LINE: &str = "\r\x1b[K";
    let mut work = pin!(work);
    if !io::stderr().is_terminal() {
        return work.await;
    }
    loop {
        let result = timeout(PROGRESS_INTERVAL, &mut work).await;
        let _ = write!(io::stderr(), "{ERASE_LINE}");
        match result {
            Ok(result) => return result,
            Err(_) => drop(write!(io::stderr(), "{}", progress())),
        }
    }
}

/// A line on standard error. If even that cannot be written, there is nobody left to tell.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "metasync: {}", printable(&text.to_string()));
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        note(format_args!("warning: {warning}"));
    }
}

pub fn drives_terminal(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders
}

pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if drives_terminal(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// The text in quotes, cut short if it is long.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(320) {
        Some(_) => format!("{:?}...", format!("{text:.60}")),
        None => format!("{text:?}"),
    }
}

/// "1 file", "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Reports each error in one line, and gives the exit status.
pub fn conclude(has_findings: bool, errors: impl IntoIterator<Item = impl Display>) -> ExitCode {
    let mut status = u8::from(has_findings);
    for error in errors {
        note(error);
        status = 2;
    }
    status.into()
}
