//! Tracks the metadata of the files that a build depends on, to detect changes without reading the
//! files.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use rayon::prelude::*;
use shardc_reader::format::folder;

use super::Input;
use crate::error::{Error, Result};
use crate::storage::bucket::{self, Watch};
use crate::storage::{self, FileInfo, FileVersion};
use crate::util::lock;

/// The paths that a build depends on, each with its version from before it was read.
#[derive(Debug)]
pub(crate) struct FileTracker {
    /// The canonical path of the output folder.
    output: PathBuf,
    listed: Mutex<Vec<(PathBuf, FileVersion)>>,
    /// The paths that options and inputs refer to: vocabularies, archives, and places where such a
    /// file was missing.
    others: Mutex<Vec<(PathBuf, FileVersion)>>,
    /// The time from which [`Self::check_throttled`] checks again.
    next_check: Mutex<Instant>,
    /// Notices failed requests, which the build may have taken for a missing or unreadable file.
    pub watch: Watch,
}

impl FileTracker {
    pub fn new(output: &Path, watch: Watch) -> Self {
        Self {
            output: output.into(),
            listed: Mutex::default(),
            others: Mutex::default(),
            next_check: Instant::now().into(),
            watch,
        }
    }

    pub(crate) fn add_input(&self, file: &Input) {
        lock(&self.listed).push((file.path.clone(), file.version));
    }

    /// Starts tracking `path`, and returns its metadata if it exists.
    pub fn track(&self, path: &Path) -> Option<FileInfo> {
        let found = storage::stat(path).ok();
        lock(&self.others)
            .push((path.into(), found.map_or(FileVersion::ABSENT, |info| info.version)));
        found
    }

    /// Returns the version tags of all paths passed to [`Self::track`], or `None` if one has no
    /// tag.
    pub fn tags(&self) -> Option<Vec<(PathBuf, u64)>> {
        let tag = |(path, version): &(PathBuf, FileVersion)| {
            Some((path.clone(), version.tag_with(path)?))
        };
        lock(&self.others).iter().map(tag).collect()
    }

    /// Returns whether every path still has the given version tag.
    pub fn tags_match(tags: &[(PathBuf, u64)]) -> bool {
        tags.par_iter().all(|(path, tag)| FileVersion::at(path).tag_with(path) == Some(*tag))
    }

    /// Returns whether `path` is in the output folder or in the build's work folder.
    pub(crate) fn is_output(&self, path: &Path) -> bool {
        storage::real_path(path).is_ok_and(|path| {
            path.starts_with(&self.output) || path.starts_with(folder::work_folder(&self.output))
        })
    }

    /// Fails if the build would replace a path that was passed to [`Self::track`].
    pub fn check_outside_output(&self) -> Result<()> {
        let others = lock(&self.others);
        let within = others.par_iter().find_first(|(path, _)| self.is_output(path));
        within.map_or(Ok(()), |(path, _)| Err(in_output_error(path)))
    }

    /// Fails if any tracked path has changed.
    pub fn check(&self) -> Result<()> {
        self.watch.check()?;
        bucket::refresh()?;
        let listed = lock(&self.listed);
        let others = lock(&self.others);
        let all = listed.par_iter().chain(others.par_iter());
        let other = all.find_first(|(path, version)| version.has_changed(path));
        self.watch.check()?;
        other.map_or(Ok(()), |(path, _)| Err(changed_error(path.display())))
    }

    /// Like [`Self::check`], but on this thread only, and skipped as needed to use at most a
    /// twentieth of the time. It asks no bucket, as each read of an object checks its version.
    pub fn check_throttled(&self) -> Result<()> {
        let start = Instant::now();
        let Some(mut next_check) =
            self.next_check.try_lock().ok().filter(|next_check| **next_check <= start)
        else {
            return Ok(());
        };
        let listed = lock(&self.listed);
        let others = lock(&self.others);
        let other =
            listed.iter().chain(others.iter()).find(|(path, version)| version.has_changed(path));
        *next_check = start + 20 * start.elapsed();
        other.map_or(Ok(()), |(path, _)| Err(changed_error(path.display())))
    }
}

impl Input {
    /// Fails if the file has changed since it was listed.
    pub fn check_unchanged(&self) -> Result<()> {
        if !self.is_copy() && self.version.has_changed(&self.path) {
            Err(changed_error(self.path.display()))
        } else {
            Ok(())
        }
    }
}

pub(crate) fn changed_error(file: impl Display) -> Error {
    Error::input(
        file,
        "the file changed during the build. Compile again when nothing is writing to it",
    )
}

pub(crate) fn in_output_error(path: &Path) -> Error {
    let message =
        "this input is inside the output folder, which the build would replace. Choose another -o";
    Error::input(path.display(), message)
}
