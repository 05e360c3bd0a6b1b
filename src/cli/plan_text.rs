//! A [`Forecast`] as text. It ends in what a reviewer must not miss: removals, selectors, holds and the totals.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;

use super::terminal::{BOLD, DIM, GREEN, PLAIN, Page, RED, YELLOW, counted, excerpt};
use crate::{
    api::{Action, ObjectRef, Reason},
    object::Str,
    preview::{
        changes::{Change, Delay, KeySummary, MAX_EXAMPLES, Problem},
        forecast::{ExpectedHold, Forecast, RuleSummary},
        selectors::SelectorChange,
    },
};

/// A change or a problem, below the name of its object.
struct Line<'a> {
    path: Option<&'a Str>,
    key: Option<&'a Str>,
    style: Style,
    text: String,
    cause: String,
}

pub fn render(forecast: &Forecast, is_summary: bool) -> Page {
    let mut page = if is_summary { by_key(forecast) } else { by_object(forecast) };
    for summary in &forecast.rules {
        page.line(PLAIN, &describe(summary));
        for warning in &summary.warnings {
            page.line(YELLOW, &format!("  warning: {warning}"));
        }
        let of_rule = |problem: &&Problem| problem.object.is_none() && problem.rule == summary.rule;
        for Problem { reason, message, .. } in forecast.problems.iter().filter(of_rule) {
            page.line(RED, &format!("  ! {reason}: {message}"));
        }
    }
    for (index, removal) in forecast.summary.iter().filter(|key| key.is_removal()).enumerate() {
        if index == 0 {
            page.line(RED.bold(), "REMOVALS");
        }
        render_key(removal, &mut page);
    }
    render_selectors(&forecast.selectors, &forecast.notes, &mut page);
    for ExpectedHold { rule, message, .. } in &forecast.holds {
        let text = format!("! LimitExceeded: {message}");
        page.parts(&[(RED, &text), (DIM, &format!("  (rule {rule})"))]);
    }
    render_total(forecast, &mut page);
    page
}

pub fn render_selectors(changes: &[SelectorChange], notes: &BTreeSet<String>, page: &mut Page) {
    if !changes.is_empty() {
        page.line(BOLD, "SELECTORS");
    }
    for SelectorChange { object, field, loses, gains } in changes {
        for (objects, style, sign, verb) in [(loses, RED, '-', "stop"), (gains, GREEN, '+', "start")] {
            if !objects.is_empty() {
                let text =
                    format!("  {sign} {object} would {verb} selecting {}", examples(objects.iter(), objects.len()));
                page.parts(&[(style, &text), (DIM, &format!("  ({field})"))]);
            }
        }
    }
    for note in notes {
        page.line(DIM, &format!("note: {note}"));
    }
}

/// Removals are left for the end.
fn by_key(forecast: &Forecast) -> Page {
    let mut page = Page::default();
    let mut problems: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Problem { object, path, key, rule, reason, message } in &forecast.problems {
        if let Some(object) = object {
            // A conflict's remedy depends on its manager. Other messages may differ for each object.
            let remedy = (*reason == Reason::Conflict.to_string()).then_some(message);
            problems.entry((rule, reason, path, key, remedy)).or_default().push((object, message));
        }
    }
    for key in forecast.summary.iter().filter(|key| !key.is_removal()) {
        render_key(key, &mut page);
    }
    for ((rule, reason, path, key, _), found) in problems {
        let key = key.as_ref().map(|key| format!("{key:.320} ")).unwrap_or_default();
        let path = path.as_ref().map(|path| format!("in {path} ")).unwrap_or_default();
        let message = found.first().map_or("", |(_, message)| message);
        let text = format!("  ! {key}{path}on {}: {reason}: {message}", counted(found.len(), "object"));
        let examples = examples(found.iter().map(|(object, _)| *object), found.len());
        page.parts(&[(RED, &text), (DIM, &format!("  (rule {rule}; {examples})"))]);
    }
    page
}

fn render_key(summary: &KeySummary, page: &mut Page) {
    let KeySummary { rule, path, key, action, waits_for, count, .. } = summary;
    let (style, sign, wait) = marks(*action, *waits_for);
    let how = if summary.falls_back { " falls back to its default" } else { "" };
    let text = format!("  {sign} {key:.320} in {path}{how} on {}", counted(*count, "object"));
    let examples = examples(summary.examples.iter(), *count);
    page.parts(&[(style, &text), (DIM, &format!("  (rule {rule}{wait}; {examples})"))]);
}

fn examples<'a>(objects: impl Iterator<Item = &'a ObjectRef>, count: usize) -> String {
    let shown: Vec<_> = objects.take(MAX_EXAMPLES).map(ToString::to_string).collect();
    let more = if count > shown.len() { format!(" and {} more", count - shown.len()) } else { String::new() };
    shown.join(", ") + &more
}

fn marks(action: Action, waits_for: Option<Delay>) -> (Style, char, &'static str) {
    let (style, sign) = match action {
        Action::Add => (GREEN, '+'),
        Action::Change => (YELLOW, '~'),
        Action::Remove => (RED, '-'),
    };
    match waits_for {
        Some(Delay::Approval) => (DIM, sign, "; waits for approval"),
        Some(Delay::DryRun) => (DIM, sign, "; dry run"),
        None => (style, sign, ""),
    }
}

fn by_object(forecast: &Forecast) -> Page {
    let mut by_object: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for change in forecast.changes.iter().chain(&forecast.pending_changes) {
        by_object.entry(&change.object).or_default().push(change_line(change));
    }
    for problem in &forecast.problems {
        if let Some(object) = &problem.object {
            by_object.entry(object).or_default().push(problem_line(problem));
        }
    }
    let mut page = Page::default();
    for (object, mut lines) in by_object {
        page.line(BOLD, &object.to_string());
        lines.sort_by_key(|line| (line.path, line.key));
        for lines in lines.chunk_by(|a, b| a.path == b.path) {
            if let Some(path) = lines[0].path {
                page.line(PLAIN, &format!("  {path}"));
            }
            for line in lines {
                page.parts(&[(line.style, &line.text), (DIM, &line.cause)]);
            }
        }
        page.line(PLAIN, "");
    }
    page
}

fn change_line(change: &Change) -> Line<'_> {
    let [old, new] = [&change.old_value, &change.new_value].map(|value| excerpt(value.as_deref().unwrap_or_default()));
    let value = match change.action {
        Action::Add => new,
        Action::Change => format!("{old} -> {new}"),
        Action::Remove => old,
    };
    let source = change.source.as_ref().map(|source| format!(", from {source}")).unwrap_or_default();
    let (style, sign, wait) = marks(change.action, change.waits_for);
    let cause = format!("  (rule {}{source}{wait})", change.rule);
    let text = format!("    {sign} {}: {value}", change.key);
    Line { path: Some(&change.path), key: Some(&change.key), style, text, cause }
}

fn problem_line(Problem { path, key, rule, reason, message, .. }: &Problem) -> Line<'_> {
    let indent = if path.is_some() { "    " } else { "  " };
    let subject = key.as_ref().map(|key| format!("{key:.320}: ")).unwrap_or_default();
    let text = format!("{indent}! {subject}{reason}: {message}");
    Line { path: path.as_ref(), key: key.as_ref(), style: RED, text, cause: format!("  (rule {rule})") }
}

fn describe(summary: &RuleSummary) -> String {
    let RuleSummary { rule, suspended, incomplete, matched, without_source, skipped_keys, .. } = summary;
    if summary.deleted && !incomplete {
        let keys = summary.keeps_keys.map(|why| format!(" Its keys stay, because {why}.")).unwrap_or_default();
        return format!("Rule {rule} is deleted.{keys}");
    }
    if *suspended {
        return format!("Rule {rule} is suspended, so it changes nothing.");
    }
    if *incomplete {
        return format!("Rule {rule} could not be planned in full.");
    }
    let mut parts = vec![counted(*matched, "target")];
    parts.extend((*without_source > 0).then(|| format!("{without_source} without a source")));
    parts.extend(summary.adopted_keys.map(|keys| format!("takes over {} without a change", counted(keys, "key"))));
    let skipped: Vec<_> = skipped_keys.iter().map(|key| &**key).collect();
    parts.extend((!skipped.is_empty()).then(|| format!("system keys passed over: {}", skipped.join(", "))));
    format!("Rule {rule}: {}", parts.join("; "))
}

fn render_total(Forecast { changes, pending_changes, problems, errors, .. }: &Forecast, page: &mut Page) {
    let count = |action| changes.iter().filter(|change| change.action == action).count();
    let [add, change, remove] = [Action::Add, Action::Change, Action::Remove].map(count);
    let title = if errors.is_empty() { "Plan" } else { "Incomplete plan" };
    let (start, removals, mut end) = match changes.chunk_by(|a, b| a.object == b.object).count() {
        0 => (format!("{title}: no changes"), String::new(), vec![String::new()]),
        objects => (
            format!("{title}: {add} to add, {change} to change, "),
            format!("{remove} to remove"),
            vec![format!(", on {}", counted(objects, "object"))],
        ),
    };
    end.extend((!pending_changes.is_empty()).then(|| format!("{} held back", pending_changes.len())));
    end.extend((!problems.is_empty()).then(|| counted(problems.len(), "problem")));
    let style = if remove > 0 { RED.bold() } else { BOLD };
    page.parts(&[(BOLD, &start), (style, &removals), (BOLD, &(end.join("; ") + "."))]);
}
