//! Runs a build's stages on a cluster whose machines share a file system or a bucket.
//!
//! The scheduler only moves opaque bytes. Any task may run twice, even concurrently: each attempt
//! writes to its own folder, and the result that comes back names the one to use.

mod driver;
mod executor;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::scan::ScanTask;
use super::write::WriteTask;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::options::Keyword;
use crate::revision::BUILDER;
use crate::storage;
use crate::storage::log::{LogPosition, LogReader, LogWriter, from_bytes, to_bytes};
use crate::vocab::merge::{CountSpill, ShuffleBlock};

pub(crate) use driver::Driver;
pub(crate) use executor::BuildExecutor;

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

    /// Calls [`Executor::scatter`] on each task. Then, for each number of `partitions`, groups the
    /// blocks by their key, which is below that number. Calls [`Executor::gather`] on each group of
    /// the last round, and [`Executor::regroup`] on the others. Returns the results in any order.
    fn shuffle(
        &self,
        job: &Path,
        tasks: Vec<Vec<u8>>,
        partitions: &[usize],
    ) -> Result<Vec<Vec<u8>>>;
}

impl dyn Cluster + '_ {
    /// Serialises the `tasks` for [`Cluster::map`], and parses their results.
    pub(crate) fn map_tasks<R: DeserializeOwned>(
        &self,
        job: &Path,
        tasks: impl Iterator<Item = impl Serialize>,
    ) -> Result<Vec<R>> {
        let results = self.map(job, tasks.map(|task| to_bytes(&task)).collect())?;
        results.into_iter().map(|result| from_bytes(&result, job)).collect()
    }

    /// Serialises the `tasks` for [`Cluster::shuffle`], and parses their results.
    pub(crate) fn shuffle_tasks<R: DeserializeOwned>(
        &self,
        job: &Path,
        tasks: impl Iterator<Item = impl Serialize>,
        partitions: &[usize],
    ) -> Result<Vec<R>> {
        let results = self.shuffle(job, tasks.map(|task| to_bytes(&task)).collect(), partitions)?;
        results.into_iter().map(|result| from_bytes(&result, job)).collect()
    }
}

/// Blocks of bytes, each with the index of the partition that it goes to.
pub(crate) type ShuffleBlocks = Vec<(usize, Vec<u8>)>;

/// Runs any number of tasks of one [`Cluster`] job. Tasks and results are serialised.
pub trait Executor: Send + Sync {
    /// Runs a task of [`Cluster::map`].
    fn run(&self, task: &[u8]) -> Result<Vec<u8>>;

    /// Runs a task of [`Cluster::shuffle`].
    fn scatter(&self, task: &[u8]) -> Result<ShuffleBlocks>;

    /// Turns the blocks of one partition, of which there is at least one, into those of the next
    /// round. A job with one round never needs this.
    fn regroup(&self, _blocks: &[&[u8]]) -> Result<ShuffleBlocks> {
        Ok(Vec::new())
    }

    /// Turns the blocks of one partition, of which there is at least one, into a result.
    fn gather(&self, blocks: &[&[u8]]) -> Result<Vec<u8>>;
}

/// Creates the job file at `path`, and returns that path.
pub(crate) fn write_job(path: PathBuf, job: &impl Serialize) -> Result<PathBuf> {
    let file = LogWriter::create(path)?;
    file.append(&BUILDER)?;
    Ok(file.append(job)?.log)
}

pub(crate) fn read_job<T: DeserializeOwned>(path: &Path) -> Result<T> {
    if !storage::exists(path) {
        let message = "an executor cannot see this file, which the driver wrote. Put the output in \
             a bucket whose endpoint and credentials the executors have, or on a file system that \
             every machine mounts at the same path";
        return Err(Error::output(path, message));
    }
    let items = LogReader::open(path)?;
    let mut items = items.items().map(|(_, bytes)| bytes);
    if items.next().unwrap_or_default() == to_bytes(&BUILDER) {
        from_bytes(&items.next().unwrap_or_default(), path)
    } else {
        Err(mismatch_error("version of shardc"))
    }
}

fn mismatch_error(what: &str) -> Error {
    Error::usage(format!(
        "an executor has a different {what} than the driver. Every machine needs the same one, at \
         the same path"
    ))
}

pub(crate) fn query_on_cluster_error() -> Error {
    Error::usage(
        "a URL has a query, which may be a secret and so is not sent to the executors. Use an \
         s3://, gs:// or az:// URL",
    )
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
