//! How far a build has come, and whether it is to stop.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::input::Loading;
use crate::memory::lock;
use crate::{Error, Result};

/// A part of a build that takes time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Waiting for another build of the same output to end.
    Wait,
    /// Reading word vectors, unpacking archives, or measuring lattices.
    Load,
    /// Hashing the inputs, to see whether the output is up to date; or what an earlier build has
    /// finished, to see whether it is whole.
    Check,
    /// Reading the inputs and counting their words.
    Count,
    /// Adding up counts that were taken apart.
    Merge,
    /// Writing the shards.
    Encode,
    /// Writing the examples of a view.
    Export,
}

/// A moment in a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// What this stage has dealt with: bytes of input, words in [`Stage::Merge`], or examples in
    /// [`Stage::Export`].
    pub done: u64,
    /// What it will deal with.
    pub total: u64,
}

/// The caller's part in a build.
pub(super) struct Watcher {
    pub report: Box<dyn Fn(Progress) + Send + Sync>,
    pub wants_stop: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Default for Watcher {
    fn default() -> Self {
        Self { report: Box::new(|_| ()), wants_stop: Box::new(|| false) }
    }
}

impl Watcher {
    /// Runs `work` with a meter.
    ///
    /// A stop travels as a failed read, which the layers above take for bad input, and may even
    /// skip. So it holds once it is seen, takes the place of any other error, and bars the commit.
    pub fn watch<T>(&self, work: impl FnOnce(&Meter) -> Result<T>) -> Result<T> {
        let progress = Mutex::new(Progress { stage: Stage::Count, done: 0, total: 0 });
        let meter = Meter { watcher: self, progress, is_stopped: AtomicBool::new(false) };
        work(&meter).map_err(|error| meter.check().err().unwrap_or(error))
    }
}

pub(super) struct Meter<'a> {
    watcher: &'a Watcher,
    progress: Mutex<Progress>,
    is_stopped: AtomicBool,
}

impl Meter<'_> {
    pub fn start(&self, stage: Stage, total: u64) {
        let mut progress = lock(&self.progress);
        *progress = Progress { stage, done: 0, total };
        (self.watcher.report)(*progress);
    }

    /// Reports under the lock, so that reports never go backwards. Then [checks](Self::check).
    pub fn advance(&self, bytes: u64) -> Result<()> {
        let mut progress = lock(&self.progress);
        progress.done = progress.total.min(progress.done + bytes);
        (self.watcher.report)(*progress);
        self.check()
    }

    /// Fails if the build is to stop.
    pub fn check(&self) -> Result<()> {
        if self.is_stopped.load(Relaxed) || (self.watcher.wants_stop)() {
            self.is_stopped.store(true, Relaxed);
            return Err(Error::Stopped);
        }
        Ok(())
    }
}

impl Loading for Meter<'_> {
    fn begin(&self, size: u64) {
        self.start(Stage::Load, size);
    }

    fn advance(&self, bytes: u64) -> Result<()> {
        Meter::advance(self, bytes)
    }
}
