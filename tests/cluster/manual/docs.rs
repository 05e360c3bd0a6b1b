//! The Markdown pages: their rules are valid, and their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::chart::{documents, template};
use crate::support::{Test, metasync, repository, run};

pub struct Page {
    path: PathBuf,
    /// The lines outside the blocks.
    prose: String,
    pub blocks: Vec<Block>,
}

/// A fenced code block.
pub struct Block {
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn read(path: &Path) -> Self {
        let mut page = Self { path: path.to_owned(), prose: String::new(), blocks: Vec::new() };
        let mut open: Option<Block> = None;
        for line in fs::read_to_string(path).expect("read the page").split_inclusive('\n') {
            match (line.trim().strip_prefix("```"), &mut open) {
                (Some(language), None) => open = Some(Block { language: language.to_owned(), text: String::new() }),
                (Some(_), Some(_)) => page.blocks.extend(open.take()),
                (None, Some(block)) => block.text.push_str(line),
                (None, None) => page.prose.push_str(line),
            }
        }
        assert!(open.is_none(), "{} has a block without an end", path.display());
        page
    }

    fn all() -> Vec<Self> {
        let entries = ["", "docs"].into_iter().flat_map(|folder| fs::read_dir(repository(folder)).expect("a folder"));
        let paths = entries.map(|entry| entry.expect("an entry").path());
        paths.filter(|path| is_page(path)).map(|path| Self::read(&path)).collect()
    }

    /// Its YAML blocks, and the here-documents of its shell blocks.
    fn yaml(&self) -> Vec<&str> {
        let here_document = Regex::new(r"(?s)<<'END'\n(.*?\n)END\n").expect("a valid pattern");
        let mut texts = Vec::new();
        for Block { language, text } in &self.blocks {
            match language.as_str() {
                "yaml" => texts.push(text.as_str()),
                "sh" => texts.extend(here_document.captures_iter(text).map(|found| found.extract::<1>().1[0])),
                _ => {}
            }
        }
        texts
    }

    /// The anchors that GitHub makes of its headings.
    fn anchors(&self) -> Vec<String> {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let anchor = |heading: &str| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
        };
        headings.map(anchor).collect()
    }

    fn relative_links(&self) -> Vec<&str> {
        let links = self.prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        links.filter(|link| !link.contains("://")).collect()
    }

    fn leads_somewhere(&self, link: &str) -> bool {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = if file.is_empty() { self.path.clone() } else { self.path.with_file_name(file) };
        path.exists() && (anchor.is_empty() || Self::read(&path).anchors().iter().any(|known| known == anchor))
    }
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

#[test]
fn every_whole_rule_passes_check_and_a_server_side_dry_run() {
    let t = Test::shared();
    let mut count = 0;
    for page in Page::all() {
        for text in page.yaml() {
            println!("{}:\n{text}", page.path.display());
            let is_rule = |kind: Option<&str>| kind.is_some_and(|kind| kind.ends_with("SyncRule"));
            for rule in documents(text).iter().filter(|object| is_rule(object["kind"].as_str())) {
                run(metasync().args(["check", "-"]), text).success();
                t.kubectl_with_input("create --dry-run=server --validate=strict -f -", &rule.to_string()).success();
                count += 1;
            }
        }
    }
    assert!(count >= 10, "only {count} rules were found");
}

#[test]
fn every_block_of_chart_values_renders() {
    let defaults = documents(&fs::read_to_string(repository("charts/metasync/values.yaml")).unwrap()).remove(0);
    let pages = Page::all();
    let is_values = |text: &&str| {
        let first = documents(text).remove(0);
        first.as_object().and_then(|map| map.keys().next()).is_some_and(|key| defaults.get(key).is_some())
    };
    let blocks: Vec<_> = pages.iter().flat_map(Page::yaml).filter(is_values).collect();
    assert!(!blocks.is_empty());
    for values in blocks {
        run(metasync().args(["check", "-"]), &template("helm", values).success()).success();
    }
}

#[test]
fn every_relative_link_resolves() {
    let pages = Page::all();
    let links: Vec<_> =
        pages.iter().flat_map(|page| page.relative_links().into_iter().map(move |to| (page, to))).collect();
    let broken = links.iter().filter(|(page, link)| !page.leads_somewhere(link));
    let broken: Vec<_> = broken.map(|(page, link)| format!("{}: {link}", page.path.display())).collect();
    assert!(!links.is_empty() && broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_is_listed_in_the_readme_or_for_contributors() {
    let indexes = ["README.md", "CONTRIBUTING.md"].map(|name| Page::read(&repository(name)));
    let listed: Vec<_> = indexes.iter().flat_map(Page::relative_links).map(repository).collect();
    for page in Page::all().iter().filter(|page| !page.path.ends_with("README.md")) {
        assert!(listed.contains(&page.path), "{} is not listed", page.path.display());
    }
}
