//! `metasync check`: finds, offline, what Kubernetes or the operator would refuse or misread.

mod bundle;
mod exclude;
mod file;
mod finding;
pub mod kinds;
mod kustomize;
pub mod manifest;
mod metadata;
pub mod rule;
mod schema;
mod string_map;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use exclude::Exclude;
use file::Counts;
pub use finding::Findings;
use kustomize::Patches;

use super::{
    input::{self, Input, InputError},
    terminal::{BOLD, PLAIN, Page, conclude, counted},
};

const EXAMPLES: &str = "\
Examples:
  metasync check rule.yaml
  metasync check manifests/ rules/
  metasync check . --exclude vendor --exclude '*.gen.yaml'
  helm template shop ./chart | metasync check -

The comment `# metasync:ignore` silences the findings of its line.

Exit status: 0 clean, 1 findings, 2 error.";

/// Check rules, and the labels and annotations of any manifests, without a cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Check {
    /// YAML or JSON files, folders to search for them, or - for standard input
    #[arg(required = true, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// Leave out the files and folders that match, at any depth; can be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Exclude>,
}

impl Check {
    pub fn execute(&self) -> Result<ExitCode, String> {
        let mut patches = Patches::default();
        let (mut page, mut errors) = (Page::default(), Vec::new());
        let (mut counts, mut found, mut excluded) = (Counts::default(), 0, 0);
        for input in self.paths.iter().flat_map(|path| input::expand(path)) {
            if self.excludes(&input) {
                excluded += usize::from(input.is_ok());
                continue;
            }
            match input.and_then(|input| Ok((input.name(), file::check(&input, &mut patches)?))) {
                Ok((name, report)) => {
                    counts += report.counts;
                    found += report.findings.0.len();
                    for finding in report.findings.0 {
                        page.parts(&[(BOLD, &format!("{name}:{}: ", finding.at)), (PLAIN, &finding.message)]);
                    }
                }
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() {
            page.line(PLAIN, &summary(counts, found, excluded));
        }
        page.print()?;
        Ok(conclude(found > 0, errors))
    }

    /// A folder that is left out need not be readable.
    fn excludes(&self, input: &Result<Input, InputError>) -> bool {
        let path = match input {
            Ok(input) => input.path(),
            Err(InputError::Io(folder, _)) => Some(Path::new(folder)),
            Err(_) => None,
        };
        path.is_some_and(|path| self.exclude.iter().any(|pattern| pattern.covers(path)))
    }
}

fn summary(counts: Counts, found: usize, excluded: usize) -> String {
    let Counts { files, objects, passed_over, ignored } = counts;
    let verdict = if found == 0 { "no findings".to_owned() } else { counted(found, "finding") };
    let checked = match (files, passed_over + excluded) {
        (0, 0) => "Nothing was checked: there is no .yaml, .yml or .json file.".to_owned(),
        (0, _) => "Nothing was checked.".to_owned(),
        _ => format!("Checked {} in {}: {verdict}.", counted(objects, "object"), counted(files, "file")),
    };
    let rest = [
        (ignored, format!(" Ignored {}.", counted(ignored, "finding"))),
        (excluded, format!(" Excluded {}.", counted(excluded, "file"))),
        (passed_over, format!(" Passed over {} with no plain manifest.", counted(passed_over, "file"))),
    ];
    rest.iter().filter(|(count, _)| *count > 0).fold(checked, |line, (_, sentence)| line + sentence)
}
