//! A [`Coverage`] as text, and for a spreadsheet.

use std::io::{self, IsTerminal};

use crate::{
    cli::terminal::{BOLD, PLAIN, Page, YELLOW, counted},
    report::coverage::{Coverage, Group},
};

const BAR_WIDTH: usize = 20;

/// Rounded down, so that only all of them make 100.
fn percent(complete: usize, objects: usize) -> usize {
    (100 * complete).checked_div(objects).unwrap_or(100)
}

fn name(group: &Group) -> String {
    group.name.as_deref().unwrap_or("(none)").to_owned()
}

/// The table comes last, so that it stays on the screen.
pub fn render(report: &Coverage, heading: &str, is_whole: bool) -> Page {
    let mut page = Page::default();
    for missing in &report.missing {
        page.line(PLAIN, &format!("{} lacks {}", missing.object(), missing.keys.join(", ")));
    }
    if !report.missing.is_empty() {
        page.line(PLAIN, "");
    }
    let has_bars = io::stdout().is_terminal();
    let rows = report.groups.iter().map(|group| {
        let percent = percent(group.complete, group.objects);
        let filled = percent * BAR_WIDTH / 100;
        let name = Some(name(group)).filter(|name| !name.is_empty()).unwrap_or_else(|| "\"\"".to_owned());
        let mut row = vec![name, group.objects.to_string(), group.complete.to_string(), format!("{percent:3}%")];
        row.extend(has_bars.then(|| "█".repeat(filled) + &"░".repeat(BAR_WIDTH - filled)));
        (if percent == 100 { PLAIN } else { YELLOW }, row)
    });
    if !report.groups.is_empty() {
        page.table(&[&heading.to_uppercase(), "OBJECTS", "COMPLETE", "COVERAGE"], rows);
        page.line(PLAIN, "");
    }
    let (objects, percent) = (counted(report.objects, "object"), percent(report.complete, report.objects));
    let part = if is_whole { "" } else { " that could be listed" };
    page.line(BOLD, &format!("Complete: {} of {objects}{part} ({percent}%).", report.complete));
    page
}

/// A row with the counts of each group, and after those a row for each object that lacks a key.
pub fn rows<'a>(report: &'a Coverage, heading: &str) -> impl Iterator<Item = Vec<String>> + use<'a> {
    let heading = [heading, "objects", "complete", "percent", "object", "missing"].map(str::to_owned).to_vec();
    let empty = String::new;
    let groups = report.groups.iter().map(move |group| {
        let counts = [group.objects, group.complete, percent(group.complete, group.objects)].map(|it| it.to_string());
        [name(group)].into_iter().chain(counts).chain([empty(), empty()]).collect()
    });
    let missing = report.missing.iter().map(move |missing| {
        let group = missing.group.as_deref().unwrap_or("(none)").to_owned();
        vec![group, empty(), empty(), empty(), missing.object().to_string(), missing.keys.join(" ")]
    });
    [heading].into_iter().chain(groups).chain(missing)
}
