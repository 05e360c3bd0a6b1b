//! Checks one file, a document at a time.

use std::{collections::BTreeSet, ops::AddAssign, path::Path};

use super::{
    Findings, bundle, kinds,
    kustomize::{self, Patches},
    manifest, metadata, rule,
    string_map::find_variables,
};
use crate::cli::input::{self, Input, InputError, Node, Position, Reader, YamlError};

/// What was looked at, and what was not.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub files: usize,
    pub objects: usize,
    pub passed_over: usize,
    pub ignored: usize,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.objects += other.objects;
        self.passed_over += other.passed_over;
        self.ignored += other.ignored;
    }
}

#[derive(Default)]
pub struct Report {
    pub findings: Findings,
    pub counts: Counts,
}

impl Report {
    fn passed_over() -> Self {
        Self { counts: Counts { passed_over: 1, ..Counts::default() }, ..Self::default() }
    }
}

/// The verdict depends on the file and where it is, never on whether it or its folder was named.
pub fn check(input: &Input, patches: &mut Patches) -> Result<Report, InputError> {
    // A pipe, as from `<(helm template)`, is in no folder, and is meant to have manifests.
    let path = input.path().filter(|path| path.is_file());
    if path.is_some_and(input::is_in_chart_templates) {
        return Ok(Report::passed_over());
    }
    let is_yaml = path.is_none_or(input::has_manifest_extension);
    let role = match path {
        Some(path) if patches.contains(path) => Role::Patch,
        Some(path) => Role::by_name(&std::path::absolute(path).unwrap_or_default()),
        None => Role::Manifests,
    };
    let mut file = File { role, has_manifest: path.is_none(), ..File::default() };
    let (mut reader, mut is_empty) = (Reader::default(), true);
    for part in input.parts()? {
        let read =
            part.and_then(|text| file.text(&mut reader, &text).map_err(|error| InputError::Limit(input.name(), error)));
        match read {
            Ok(Read::Broken) | Err(InputError::NotText(_)) if !is_yaml => return Ok(Report::passed_over()),
            read => is_empty &= read? == Read::Empty,
        }
    }
    if is_empty {
        file.report.findings.add(Position::START, manifest::EMPTY.to_owned());
    }
    file.report.counts.files = 1;
    Ok(file.finish(&reader.ignored_lines))
}

#[derive(PartialEq)]
enum Read {
    Empty,
    Documents,
    Broken,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Role {
    #[default]
    Manifests,
    Kustomization,
    Patch,
}

impl Role {
    fn by_name(path: &Path) -> Self {
        let is_fleet_patch = path.iter().any(|folder| folder == "overlays")
            && path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b"_patch"));
        match (kustomize::is_kustomization_file(path), is_fleet_patch) {
            (true, _) => Self::Kustomization,
            (_, true) => Self::Patch,
            _ => Self::Manifests,
        }
    }
}

#[derive(Default)]
struct File {
    role: Role,
    is_embedded: bool,
    /// Until some document looks like one, the report is provisional.
    has_manifest: bool,
    report: Report,
}

impl File {
    /// Fails only at a limit.
    fn text(&mut self, reader: &mut Reader, text: &str) -> Result<Read, YamlError> {
        let (mut read, mut bundles) = (Read::Empty, Vec::new());
        let parsed = reader.for_each_document(text, &mut |document| {
            read = Read::Documents;
            let objects = self.document(document).into_iter();
            bundles.extend(objects.filter(|object| !self.is_embedded && bundle::is_bundle(object)));
        });
        for bundle in &bundles {
            self.bundle(bundle, reader)?;
        }
        match parsed {
            Ok(()) => Ok(read),
            Err(error) if error.is_limit() => Err(error),
            Err(error) => {
                self.has_manifest |= manifest::mentions_type(text);
                self.report.findings.add(error.at, error.cause.to_string());
                Ok(Read::Broken)
            }
        }
    }

    /// Returns its objects.
    fn document(&mut self, document: Node) -> Vec<Node> {
        let (findings, mut objects) = (&mut self.report.findings, Vec::new());
        if self.role == Role::Kustomization && document.as_map().is_some() && document.get("apiVersion").is_none() {
            metadata::check_kustomization(&document, findings);
            self.has_manifest = true;
            self.report.counts.objects += 1;
            return objects;
        }
        self.has_manifest |= manifest::looks_like_manifest(&document);
        let is_patch = self.role == Role::Patch;
        // A patch may leave its type to the `target` in the kustomization.
        manifest::unpack(document, !is_patch, &mut objects, findings);
        self.report.counts.objects += objects.len();
        for object in &objects {
            if rule::is_rule(object) && !is_patch {
                self.rule(object);
            } else {
                kinds::check_own(object, &mut self.report.findings);
                metadata::check_all(object, is_patch, &mut self.report.findings);
            }
        }
        objects
    }

    fn rule(&mut self, object: &Node) {
        let (mut findings, mut variables) = (Findings::default(), BTreeSet::new());
        if let Some((_, rule)) = rule::check(object, rule::implied_namespace(object), &mut findings) {
            rule::check_literals(object, &rule, &mut findings);
        }
        kinds::check_rule(object, &mut findings);
        find_variables(object, &mut variables);
        self.report.findings.0.extend(findings.0.into_iter().filter(|finding| !variables.contains(&finding.at)));
    }

    fn bundle(&mut self, bundle: &Node, reader: &mut Reader) -> Result<(), YamlError> {
        for embedded in bundle::embedded(bundle) {
            let mut file = Self { role: Role::by_name(Path::new(embedded.name)), is_embedded: true, ..Self::default() };
            let report = reader.embedded(embedded.first_line(), |reader| {
                let read = file.text(reader, embedded.text);
                read.map_err(|error| YamlError { at: embedded.place(error.at).0, ..error })?;
                Ok(file.finish(&reader.ignored_lines))
            })?;
            self.report.counts += report.counts;
            for finding in report.findings.0 {
                let (at, context) = embedded.place(finding.at);
                self.report.findings.add(at, format!("{} ({context})", finding.message));
            }
        }
        Ok(())
    }

    fn finish(self, ignored_lines: &BTreeSet<usize>) -> Report {
        let Self { has_manifest: true, mut report, .. } = self else { return Report::passed_over() };
        let all = report.findings.0.len();
        report.findings.0.retain(|finding| !ignored_lines.contains(&finding.at.line));
        report.counts.ignored += all - report.findings.0.len();
        report
    }
}
