//! The files that a user names, for `check` and `plan`: finding them, and reading them as `kubectl` would.

mod node;
mod scalar;
mod text;
mod yaml;

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

pub use node::{Content, Duplicate, Entry, Map, Node, Position};
pub use scalar::{Scalar, Type};
pub use text::InputError;
use text::Parts;
use walkdir::WalkDir;
pub use yaml::{Reader, YamlError};

pub enum Input {
    Stdin,
    Named(PathBuf),
    /// Found in a folder, where not every YAML file is meant to be a manifest.
    Found(PathBuf),
}

/// What one argument stands for: standard input, a file, or the YAML and JSON files below a folder.
pub fn expand(path: &Path) -> Vec<Result<Input, InputError>> {
    if path == Path::new("-") {
        return vec![Ok(Input::Stdin)];
    }
    if !path.is_dir() {
        return vec![Ok(Input::Named(path.to_owned()))];
    }
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(visible);
    entries
        .filter_map(|entry| match entry {
            Ok(entry) => {
                let path = entry.into_path();
                (has_manifest_extension(&path) && path.is_file()).then_some(Ok(Input::Found(path)))
            }
            Err(error) => Some(Err(InputError::Io(error.path().unwrap_or(path).display().to_string(), error.into()))),
        })
        .collect()
}

pub fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

impl Input {
    pub fn name(&self) -> String {
        match self {
            Self::Stdin => "<stdin>".to_owned(),
            Self::Named(path) | Self::Found(path) => path.display().to_string(),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Stdin => None,
            Self::Named(path) | Self::Found(path) => Some(path),
        }
    }

    /// Whether a search of a folder came upon a Helm template.
    pub fn is_chart_template(&self) -> bool {
        matches!(self, Self::Found(path) if is_in_chart_templates(path))
    }

    /// Its text, cut before each YAML document.
    pub fn parts(&self) -> Result<Parts, InputError> {
        let Some(path) = self.path() else { return Ok(Parts::new(self.name(), io::stdin())) };
        let file = fs::File::open(path).map_err(|error| InputError::Io(self.name(), error))?;
        Ok(Parts::new(self.name(), file))
    }

    pub fn read(&self) -> Result<String, InputError> {
        self.parts()?.collect()
    }
}

/// A Helm template is a manifest only once it is rendered. The working folder may itself be inside the chart.
pub fn is_in_chart_templates(path: &Path) -> bool {
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    folder.unwrap_or_default().ancestors().any(|folder| {
        folder.file_name() == Some(OsStr::new("templates")) && folder.with_file_name("Chart.yaml").exists()
    })
}
