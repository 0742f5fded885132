//! What the file system says of the files that a build depends on, by which a change shows without
//! reading them.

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
use crate::memory::lock;
use crate::{Error, Result};

/// Times go in ticks, so a write may get those of the write before it. These outlast a tick of the
/// kernel, and one of a file system that has no fractions of a second.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(3);

/// What is at a path. The default is that of a pipe, of which nothing can be known.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// A hash of a file's size, mtime and ctime.
    version: u64,
    /// Some file systems make up a new one now and then, so it is not asked to hold during a build.
    inode: u64,
    /// Whether any later change will show.
    is_settled: bool,
}

impl State {
    const NOTHING: Self = Self { version: 1, inode: 0, is_settled: true };
    /// What it holds is watched by name.
    const FOLDER: Self = Self { version: 2, ..Self::NOTHING };

    pub fn of(file: &Metadata) -> Self {
        Self::settled_since(file, file.ctime(), file.ctime_nsec())
    }

    /// The same for a file that a build has written. The build's renames give it a fresh ctime, but
    /// a write would show in the mtime too.
    pub fn of_output(file: &Metadata) -> Self {
        Self::settled_since(file, file.mtime(), file.mtime_nsec())
    }

    fn settled_since(file: &Metadata, seconds: i64, nanoseconds: i64) -> Self {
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
            is_settled: now.saturating_sub(changed) > tick,
        }
    }

    pub(super) fn at(path: &Path) -> Self {
        path.metadata().map_or(Self::NOTHING, |found| Self::of(&found))
    }

    /// Whether what is at `path` is known to differ by now.
    fn has_changed(&self, path: &Path) -> bool {
        self.version != Self::default().version && Self::at(path).version != self.version
    }

    /// A number that is the same for all paths to one file.
    pub fn identity(&self) -> u64 {
        Checksum::of(bytemuck::cast_slice(&[self.version, self.inode])).0
    }

    /// A number that stays the same only while the bytes do, if there is one.
    pub fn mark(&self) -> Option<u64> {
        self.is_settled.then(|| self.identity())
    }

    /// The same, with where the links in `path` lead.
    fn mark_with(&self, path: &Path) -> Option<u64> {
        let real = path.canonicalize().unwrap_or_default();
        Some(self.mark()? ^ Checksum::of(real.as_os_str().as_encoded_bytes()).0)
    }
}

/// The paths that a build has looked at, each with what was there before it was read.
#[derive(Debug)]
pub(crate) struct Watch {
    /// A canonical path.
    output: PathBuf,
    listed: Mutex<Vec<(PathBuf, State)>>,
    /// What options and inputs lead to: vocabularies, archives, and places where there was none.
    others: Mutex<Vec<(PathBuf, State)>>,
    /// When [`Self::check_now_and_then`] is next to look.
    due: Mutex<Instant>,
}

impl Watch {
    pub fn new(output: &Path) -> Self {
        Self {
            output: output.into(),
            listed: Mutex::default(),
            others: Mutex::default(),
            due: Instant::now().into(),
        }
    }

    pub(super) fn add(&self, file: &Input) {
        lock(&self.listed).push((file.path.clone(), file.state));
    }

    /// What is at `path`, which is watched from now on.
    pub fn look(&self, path: &Path) -> Option<Metadata> {
        let found = path.metadata().ok();
        lock(&self.others).push((path.into(), found.as_ref().map_or(State::NOTHING, State::of)));
        found
    }

    /// The marks of all that was [looked](Self::look) at, if each has one.
    pub fn marks(&self) -> Option<Vec<(PathBuf, u64)>> {
        let mark = |(path, state): &(PathBuf, State)| Some((path.clone(), state.mark_with(path)?));
        lock(&self.others).iter().map(mark).collect()
    }

    /// Whether a new look would give those marks.
    pub fn finds(marks: &[(PathBuf, u64)]) -> bool {
        marks.par_iter().all(|(path, mark)| State::at(path).mark_with(path) == Some(*mark))
    }

    /// Whether the build replaces what is at `path`, or works there.
    pub(super) fn is_output(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| {
            path.starts_with(&self.output) || path.starts_with(folder::work(&self.output))
        })
    }

    /// Fails if the build would replace something that was [looked](Self::look) at.
    pub fn refuse_output(&self) -> Result<()> {
        let others = lock(&self.others);
        let within = others.par_iter().find_first(|(path, _)| self.is_output(path));
        within.map_or(Ok(()), |(path, _)| Err(in_output(path)))
    }

    /// Fails if anything is not as it was.
    pub fn check(&self) -> Result<()> {
        let (listed, others) = (lock(&self.listed), lock(&self.others));
        let all = listed.par_iter().chain(others.par_iter());
        let other = all.find_first(|(path, state)| state.has_changed(path));
        other.map_or(Ok(()), |(path, _)| Err(changed(path.display())))
    }

    /// The same on this thread alone, unless that would take over a twentieth of its time.
    pub fn check_now_and_then(&self) -> Result<()> {
        let start = Instant::now();
        let Some(mut due) = self.due.try_lock().ok().filter(|due| **due <= start) else {
            return Ok(());
        };
        let (listed, others) = (lock(&self.listed), lock(&self.others));
        let other =
            listed.iter().chain(others.iter()).find(|(path, state)| state.has_changed(path));
        *due = start + 20 * start.elapsed();
        other.map_or(Ok(()), |(path, _)| Err(changed(path.display())))
    }
}

impl Input {
    /// Fails if its file is not as it was found.
    pub fn check_unchanged(&self) -> Result<()> {
        match !self.is_copy() && self.state.has_changed(&self.path) {
            true => Err(changed(self.path.display())),
            false => Ok(()),
        }
    }
}

pub(crate) fn changed(file: impl Display) -> Error {
    Error::input(file, "it changed during the build. Compile again when nothing writes to it")
}

pub(super) fn in_output(path: &Path) -> Error {
    let message = "it lies in the output folder, which a build replaces. Choose another -o";
    Error::input(path.display(), message)
}
