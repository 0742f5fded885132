//! Tracks the metadata of the files that a build depends on, to detect changes without reading the
//! files.

use std::fmt::Display;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use shardc_reader::format::{Checksum, folder};

use super::Input;
use crate::util::lock;
use crate::{Error, Result};

/// File times advance in ticks, so two writes may get the same time. This duration outlasts a tick
/// of the kernel.
const FINE_TICK: Duration = Duration::from_millis(20);
/// A duration that outlasts a tick of a file system whose times have no fractions of a second.
const COARSE_TICK: Duration = Duration::from_secs(3);

/// Identifies the version of whatever is at a path. The default means unknown, as for a pipe.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FileVersion {
    /// A hash of a file's size, mtime and ctime.
    version: u64,
    /// The inode number. Some file systems make up a new one now and then, so it is not compared
    /// during a build.
    inode: u64,
    /// Whether the last change is over a tick old, so that any later change will show in the times.
    is_stable: bool,
}

impl FileVersion {
    const NOTHING: Self = Self { version: 1, inode: 0, is_stable: true };
    /// The version of any folder. The files in a folder are tracked separately, by name.
    const FOLDER: Self = Self { version: 2, ..Self::NOTHING };

    pub fn of(file: &Metadata) -> Self {
        Self::stable_since(file, file.ctime(), file.ctime_nsec())
    }

    /// Returns the version of a file that a build has written. Judges its age by mtime, because the
    /// build's renames give it a fresh ctime, while a write would change the mtime too.
    pub fn of_output(file: &Metadata) -> Self {
        Self::stable_since(file, file.mtime(), file.mtime_nsec())
    }

    fn stable_since(file: &Metadata, seconds: i64, nanoseconds: i64) -> Self {
        if !file.is_file() {
            return if file.is_dir() { Self::FOLDER } else { Self::default() };
        }
        let facts =
            [file.len() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
        let changed = Duration::new(seconds.max(0) as u64, nanoseconds as u32);
        let tick = if nanoseconds % 10_000_000 == 0 { COARSE_TICK } else { FINE_TICK };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            version: Checksum::of(bytemuck::cast_slice(&facts)).0,
            inode: file.ino(),
            is_stable: now.saturating_sub(changed) > tick,
        }
    }

    pub(crate) fn at(path: &Path) -> Self {
        path.metadata().map_or(Self::NOTHING, |found| Self::of(&found))
    }

    /// Returns whether `path` is known to have changed since this version.
    fn has_changed(&self, path: &Path) -> bool {
        self.version != Self::default().version && Self::at(path).version != self.version
    }

    /// Returns a hash that is equal for all paths to one file.
    pub fn identity(&self) -> u64 {
        Checksum::of(bytemuck::cast_slice(&[self.version, self.inode])).0
    }

    /// Returns a version tag, which changes whenever the bytes do. Returns `None` if a change could
    /// go unnoticed.
    pub fn mark(&self) -> Option<u64> {
        self.is_stable.then(|| self.identity())
    }

    /// Returns the version tag combined with the canonical form of `path`, so that it also changes
    /// when a link is redirected.
    fn tag_with(&self, path: &Path) -> Option<u64> {
        let real = path.canonicalize().unwrap_or_default();
        Some(self.mark()? ^ Checksum::of(real.as_os_str().as_encoded_bytes()).0)
    }
}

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
}

impl FileTracker {
    pub fn new(output: &Path) -> Self {
        Self {
            output: output.into(),
            listed: Mutex::default(),
            others: Mutex::default(),
            next_check: Instant::now().into(),
        }
    }

    pub(crate) fn add_input(&self, file: &Input) {
        lock(&self.listed).push((file.path.clone(), file.state));
    }

    /// Starts tracking `path`, and returns its metadata if it exists.
    pub fn track(&self, path: &Path) -> Option<Metadata> {
        let found = path.metadata().ok();
        lock(&self.others)
            .push((path.into(), found.as_ref().map_or(FileVersion::NOTHING, FileVersion::of)));
        found
    }

    /// Returns the version tags of all paths passed to [`Self::track`], or `None` if one has no
    /// tag.
    pub fn tags(&self) -> Option<Vec<(PathBuf, u64)>> {
        let tag =
            |(path, state): &(PathBuf, FileVersion)| Some((path.clone(), state.tag_with(path)?));
        lock(&self.others).iter().map(tag).collect()
    }

    /// Returns whether every path still has the given version tag.
    pub fn tags_match(tags: &[(PathBuf, u64)]) -> bool {
        tags.par_iter().all(|(path, tag)| FileVersion::at(path).tag_with(path) == Some(*tag))
    }

    /// Returns whether `path` is in the output folder or in the build's work folder.
    pub(crate) fn is_output(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| {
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
        let (listed, others) = (lock(&self.listed), lock(&self.others));
        let all = listed.par_iter().chain(others.par_iter());
        let other = all.find_first(|(path, state)| state.has_changed(path));
        other.map_or(Ok(()), |(path, _)| Err(changed_error(path.display())))
    }

    /// Like [`Self::check`], but on this thread only, and skipped as needed to use at most a
    /// twentieth of the time.
    pub fn check_throttled(&self) -> Result<()> {
        let start = Instant::now();
        let Some(mut next_check) =
            self.next_check.try_lock().ok().filter(|next_check| **next_check <= start)
        else {
            return Ok(());
        };
        let (listed, others) = (lock(&self.listed), lock(&self.others));
        let other =
            listed.iter().chain(others.iter()).find(|(path, state)| state.has_changed(path));
        *next_check = start + 20 * start.elapsed();
        other.map_or(Ok(()), |(path, _)| Err(changed_error(path.display())))
    }
}

impl Input {
    /// Fails if the file has changed since it was listed.
    pub fn check_unchanged(&self) -> Result<()> {
        match !self.is_copy() && self.state.has_changed(&self.path) {
            true => Err(changed_error(self.path.display())),
            false => Ok(()),
        }
    }
}

pub(crate) fn changed_error(file: impl Display) -> Error {
    Error::input(file, "it changed during the build. Compile again when nothing writes to it")
}

pub(crate) fn in_output_error(path: &Path) -> Error {
    let message = "it lies in the output folder, which a build replaces. Choose another -o";
    Error::input(path.display(), message)
}
