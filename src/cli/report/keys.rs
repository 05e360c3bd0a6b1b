//! A [`KeyReport`] as text, and for a spreadsheet.

use crate::{
    cli::terminal::{BOLD, PLAIN, Page, YELLOW, counted},
    report::keys::{Count, Key, KeyReport},
};

const VALUES_WIDTH: usize = 48;
const MANAGERS_WIDTH: usize = 32;
const VARIANTS_WIDTH: usize = 100;

/// As many as fit into about `width`, and at least one.
fn listed(counts: &[Count], width: usize, has_others: bool) -> String {
    let (mut text, mut shown) = (String::new(), 0);
    for Count { name, objects } in counts {
        let cut = if name.chars().count() > width { "..." } else { "" };
        let name = if name.is_empty() { "\"\"" } else { name };
        let part = format!("{}{name:.width$}{cut} ({objects})", if shown == 0 { "" } else { ", " });
        if shown > 0 && text.len() + part.len() > width {
            break;
        }
        text.push_str(&part);
        shown += 1;
    }
    match (counts.len() - shown, has_others) {
        (0, false) => text,
        (more, false) => format!("{text}, {more} more"),
        (more, true) => format!("{text}, over {more} more"),
    }
}

pub fn render(report: &KeyReport, is_whole: bool) -> Page {
    let mut page = Page::default();
    let rows = report.keys.iter().map(|Key { name: key, objects, values, with_other_values, managers }| {
        let values = listed(values, VALUES_WIDTH, *with_other_values > 0);
        (PLAIN, vec![key.clone(), objects.to_string(), values, listed(managers, MANAGERS_WIDTH, false)])
    });
    if !report.keys.is_empty() {
        page.table(&["KEY", "OBJECTS", "VALUES", "MANAGERS"], rows);
        page.line(PLAIN, "");
    }
    if !(report.key_variants.is_empty() && report.value_variants.is_empty()) {
        page.line(BOLD, "LIKELY VARIANTS");
        for variants in &report.key_variants {
            let why = if variants.by_values { "keys with the same values" } else { "keys" };
            page.line(YELLOW, &format!("  {why}: {}", listed(&variants.keys, VARIANTS_WIDTH, false)));
        }
        for variants in &report.value_variants {
            page.line(
                YELLOW,
                &format!("  values of {}: {}", variants.key, listed(&variants.values, VARIANTS_WIDTH, false)),
            );
        }
        page.line(PLAIN, "");
    }
    let part = if is_whole { "" } else { " that could be listed" };
    page.line(BOLD, &format!("{} on {}{part}.", counted(report.keys.len(), "key"), counted(report.objects, "object")));
    page
}

/// A row for each value of each key.
pub fn rows(report: &KeyReport) -> impl Iterator<Item = Vec<String>> {
    let rows = report.keys.iter().flat_map(|Key { name: key, values, with_other_values, managers, .. }| {
        let managers = managers.iter().take(10).map(|manager| &*manager.name).collect::<Vec<_>>().join(" ");
        let values = values.iter().map(|value| (&*value.name, value.objects));
        let others = Some(("(other values)", *with_other_values)).filter(|(_, objects)| *objects > 0);
        let row = move |(value, objects): (&str, usize)| {
            vec![key.clone(), value.to_owned(), objects.to_string(), managers.clone()]
        };
        values.chain(others).map(row)
    });
    [["key", "value", "objects", "managers of the key"].map(str::to_owned).to_vec()].into_iter().chain(rows)
}
