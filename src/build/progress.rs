//! How far a build has come.

use std::sync::Mutex;

use crate::input::Loading;
use crate::memory::lock;

/// A part of a build that takes time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading word vectors, unpacking archives, or measuring lattices.
    Load,
    /// Hashing the inputs, to see whether the output is up to date.
    Check,
    /// Reading the inputs and counting their words.
    Count,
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
    /// What this stage has dealt with: bytes of input, or examples in [`Stage::Export`].
    pub done: u64,
    /// What it will deal with.
    pub total: u64,
}

pub(super) struct Meter<'a> {
    report: &'a (dyn Fn(Progress) + Sync),
    progress: Mutex<Progress>,
}

impl<'a> Meter<'a> {
    pub fn new(report: &'a (dyn Fn(Progress) + Sync)) -> Self {
        Self { report, progress: Mutex::new(Progress { stage: Stage::Count, done: 0, total: 0 }) }
    }

    pub fn start(&self, stage: Stage, total: u64) {
        *lock(&self.progress) = Progress { stage, done: 0, total };
        self.advance(0);
    }

    /// Reports under the lock, so that reports never go backwards.
    pub fn advance(&self, bytes: u64) {
        let mut progress = lock(&self.progress);
        progress.done = progress.total.min(progress.done + bytes);
        (self.report)(*progress);
    }
}

impl Loading for Meter<'_> {
    fn begin(&self, size: u64) {
        self.start(Stage::Load, size);
    }

    fn advance(&self, bytes: u64) {
        Meter::advance(self, bytes);
    }
}
