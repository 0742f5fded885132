//! Tracks the archives that hold the records, numbered in order of first use.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::locate::{Locator, canonical_path};
use crate::error::{Error, Result};
use crate::input::{Input, RecordError, common_folder, name_from_bytes};
use crate::options::{Config, Sizes};
use crate::storage::paths::relative_path;
use crate::storage::url::is_url;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Archives {
    pub all: Vec<Input>,
    #[serde(skip)]
    canonical_paths: Vec<PathBuf>,
    #[serde(skip)]
    numbers: HashMap<PathBuf, u32>,
}

impl Archives {
    /// Returns the number of `archive`, adding it if it is new.
    pub fn register(&mut self, archive: &Input) -> u32 {
        *self.numbers.entry(canonical_path(archive)).or_insert_with_key(|path| {
            self.canonical_paths.push(path.clone());
            self.all.push(archive.clone());
            self.all.len() as u32 - 1
        })
    }

    pub fn contains(&self, file: &Input) -> bool {
        self.numbers.contains_key(&canonical_path(file))
    }

    /// Returns the deepest folder that holds all archives.
    fn common_parent(&self) -> &Path {
        common_folder(self.canonical_paths.iter().filter_map(|path| path.parent()))
    }

    /// Returns the path of each archive, relative to their common folder.
    pub fn names(&self) -> Vec<String> {
        let folder = self.common_parent();
        let name = |path: &PathBuf| {
            name_from_bytes(
                path.strip_prefix(folder).unwrap_or(path).as_os_str().as_encoded_bytes(),
            )
        };
        self.canonical_paths.iter().map(name).collect()
    }

    /// Returns the path from `output` to the archives' common folder, for `--index-only`. Fails if
    /// a reader could not map one of the archives.
    pub fn relative_folder(&self, output: &Path) -> Result<String> {
        for (archive, path) in self.all.iter().zip(&self.canonical_paths) {
            let cause = match (archive.is_copy(), path.to_str()) {
                (true, _) => "it is compressed, is a pipe, or is text with line ends other than LF",
                _ if is_url(path) || is_url(output) => "it or the output is in a bucket",
                (_, None) => "its path is not UTF-8",
                _ => continue,
            };
            let message = format!(
                "--index-only cannot read this archive in place: {cause}. Remove --index-only"
            );
            return Err(Error::input(&archive.origin, message));
        }
        Ok(relative_path(output, self.common_parent()).to_string_lossy().into())
    }
}

/// Resolves the archive paths in one TOC or scp to archive numbers.
pub(crate) struct ArchiveResolver<'a> {
    pub index: &'a Input,
    pub config: &'a Config,
    pub locator: &'a Locator<'a>,
    pub archives: &'a mut Archives,
    /// Two maps: from each path, as written, to its archive number, and from each number to the
    /// first such path.
    pub known: (HashMap<&'a str, u32>, HashMap<u32, &'a str>),
}

impl<'a> ArchiveResolver<'a> {
    /// Returns the number of the archive that the index calls `written`. The inner error belongs to
    /// the index's line.
    pub fn resolve(&mut self, written: &'a str) -> Result<Result<u32, RecordError>> {
        if let Some(&number) = self.known.0.get(written) {
            return Ok(Ok(number));
        }
        let Some(archive) = self.locator.find(written, self.index) else {
            let cause = self.locator.not_found_message("archive", written);
            let remedy = if self.index.origin.display_name.contains("::") {
                "If it is in the same tar or zip archive, pass that whole archive as the input"
            } else {
                "Correct the path, or pass its folder as --root"
            };
            return Ok(Err(RecordError::fatal(cause, remedy)));
        };
        if self.config.lattice.sizes != Sizes::Gap && archive.is_packed()? {
            let cause = format!(
                "the archive {} is compressed, so offsets cannot point into it",
                archive.origin
            );
            return Ok(Err(RecordError::fatal(
                cause,
                "Unpack it or, if it is an ark, compile it directly",
            )));
        }
        let number = self.archives.register(&archive);
        let first = *self.known.1.entry(number).or_insert(written);
        // Under a --root, two different paths with the same suffix can resolve to one file.
        let is_suffix = |a: &str, b: &str| Path::new(a).ends_with(b.trim_start_matches("./"));
        if self.config.input.root.is_some()
            && !is_suffix(first, written)
            && !is_suffix(written, first)
        {
            let cause = format!("{first:?} and {written:?} both lead to {}", archive.origin);
            return Ok(Err(RecordError::fatal(
                cause,
                "Set --root to a folder above those in which the two paths differ",
            )));
        }
        self.known.0.insert(written, number);
        Ok(Ok(number))
    }
}
