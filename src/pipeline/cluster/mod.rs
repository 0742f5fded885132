//! Runs a build's stages on a cluster whose machines share a file system or a bucket.
//!
//! The scheduler only moves opaque bytes. Any task may run twice, even concurrently: each attempt
//! writes to its own folder, and the result that comes back names the one to use.

mod driver;
mod executor;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::scan::ScanTask;
use super::write::WriteTask;
use crate::error::Result;
use crate::input::Input;
use crate::options::Keyword;
use crate::storage::log::LogPosition;
use crate::vocab::merge::{CountSpill, ShuffleBlock};

pub(crate) use driver::Driver;
pub use executor::Executor;

/// A folder in the scratch folder, with a file for each scan task that hit bad input. The file's
/// name is the index of the task's first piece.
const FAILURES_DIR: &str = "failures";

/// A cluster scheduler, such as Spark. Each machine opens an [`Executor`] on the file `job`.
///
/// On failure, a method should return [`Error::Stopped`](crate::Error::Stopped) and keep the cause
/// itself.
pub trait Cluster {
    /// Returns how many tasks the cluster runs at once.
    fn slots(&self) -> usize;

    /// Returns the keyword arguments that the build's options were parsed from.
    fn keywords(&self) -> &[(String, Keyword)];

    /// Calls [`Executor::run`] on each task, and returns the results in order.
    fn map(&self, job: &Path, tasks: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;

    /// Calls [`Executor::scatter`] on each task, groups the blocks by their key, which is below
    /// `ranges`, and calls [`Executor::gather`] on each group. Returns the results in any order.
    fn shuffle(&self, job: &Path, tasks: Vec<Vec<u8>>, ranges: usize) -> Result<Vec<Vec<u8>>>;
}

/// What an executor needs to recreate the driver's context. Stored in the job file, after the
/// builder version.
#[derive(Serialize, Deserialize)]
struct ClusterJob {
    kind: String,
    keywords: Vec<(String, Keyword)>,
    /// The driver's working, output, scratch, attempts and rows folders.
    folders: [OsString; 5],
    claim: Option<String>,
    /// The commit that the driver found for a tokenizer on the Hub.
    tokenizer_source: Option<String>,
    splits: Vec<String>,
    inputs: Vec<Input>,
    datasets: Vec<OsString>,
    /// The index of an [`IndexedSource`](crate::sources::IndexedSource).
    index: Option<LogPosition>,
    /// The driver's [config hash](super::plan::config_hash), which the executor's must equal.
    config_hash: u128,
}

#[derive(Serialize, Deserialize)]
enum Task<C, O> {
    /// The index of the first piece, and the scan tasks.
    Scan(usize, C),
    /// The position of the write plan, and the write tasks.
    Write(LogPosition, O),
}

type BorrowedTask<'a> = Task<&'a [ScanTask], &'a [WriteTask]>;
type OwnedTask = Task<Vec<ScanTask>, Vec<WriteTask>>;

/// A task that splits one count spill into shuffle blocks.
#[derive(Serialize, Deserialize)]
struct ScatterTask {
    table: usize,
    number: usize,
    count_spill: CountSpill,
    ranges: LogPosition,
}

/// A shuffle block with the index of its table.
type TableShuffleBlock = (usize, ShuffleBlock);

impl ClusterJob {
    fn folders(&self) -> [PathBuf; 5] {
        self.folders.clone().map(PathBuf::from)
    }
}
