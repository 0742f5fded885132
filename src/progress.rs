//! Progress reporting and cancellation.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};
use crate::util::lock;

/// A stage of a build, as shown in progress reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Waiting for another build of the same output to end.
    Wait,
    /// Reading word vectors, unpacking archives, or measuring lattices.
    Load,
    /// Hashing the inputs to see whether the output is up to date, or verifying an earlier build's
    /// work.
    Check,
    /// Reading the inputs and counting their words.
    Count,
    /// Adding up word counts that were spilled to disk or made on several machines.
    Merge,
    /// Writing the shards.
    Encode,
    /// Writing the examples of a view.
    Export,
    /// Comparing a filter's rows with each other, or with an evaluation set.
    Compare,
}

/// A snapshot of a build's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The current stage.
    pub stage: Stage,
    /// The work done in this stage: bytes of input, words in [`Stage::Merge`], examples in
    /// [`Stage::Export`], or tasks in [`Stage::Compare`].
    pub done: u64,
    /// The total work of this stage, in the same unit as `done`.
    pub total: u64,
}

/// The caller's callbacks for progress and cancellation.
pub(crate) struct Callbacks {
    pub on_progress: Box<dyn Fn(Progress) + Send + Sync>,
    pub wants_stop: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Default for Callbacks {
    fn default() -> Self {
        Self { on_progress: Box::new(|_| ()), wants_stop: Box::new(|| false) }
    }
}

impl Callbacks {
    /// Runs `work` with a progress tracker.
    ///
    /// Cancellation travels as a failed read, which the layers above may take for bad input and
    /// even skip. So once seen it stays set, replaces any other error, and prevents the commit.
    pub fn with_progress<T>(&self, work: impl FnOnce(&ProgressTracker) -> Result<T>) -> Result<T> {
        let progress = Mutex::new(Progress { stage: Stage::Count, done: 0, total: 0 });
        let progress =
            ProgressTracker { callbacks: self, progress, is_stopped: AtomicBool::new(false) };
        work(&progress).map_err(|error| progress.check_cancelled().err().unwrap_or(error))
    }
}

pub(crate) struct ProgressTracker<'a> {
    callbacks: &'a Callbacks,
    progress: Mutex<Progress>,
    is_stopped: AtomicBool,
}

impl ProgressTracker<'_> {
    pub fn start(&self, stage: Stage, total: u64) {
        let mut progress = lock(&self.progress);
        *progress = Progress { stage, done: 0, total };
        (self.callbacks.on_progress)(*progress);
    }

    /// Adds to the work done, then [checks for cancellation](Self::check_cancelled). Reports under
    /// the lock, so that progress never goes backwards.
    pub fn advance(&self, bytes: u64) -> Result<()> {
        let mut progress = lock(&self.progress);
        progress.done = progress.total.min(progress.done + bytes);
        (self.callbacks.on_progress)(*progress);
        self.check_cancelled()
    }

    /// Fails with [`Error::Stopped`] if the build has been cancelled.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.is_stopped.load(Relaxed) || (self.callbacks.wants_stop)() {
            self.is_stopped.store(true, Relaxed);
            return Err(Error::Stopped);
        }
        Ok(())
    }
}
