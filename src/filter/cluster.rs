//! Runs the tasks of a filter on a cluster, whose shuffle takes the place of the partition files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use shardc_reader::Dataset;

use super::backend::Backend;
use super::copy::ShardTask;
use super::exclude::RunIndex;
use super::plan::Plan;
use super::shuffle::{Blocks, Sender};
use super::worker::{Folders, RangeResult, RangeTask, Worker, WrittenShard};
use crate::error::{Error, Result};
use crate::pipeline::{Cluster, Executor, ShuffleBlocks, read_job, write_job};
use crate::progress::Callbacks;
use crate::storage::dataset;
use crate::storage::log::{absolute, from_bytes, to_bytes};
use crate::storage::query::with_query;
use crate::storage::work;
use crate::util::{lock, thread_pool};

/// The name of the file that describes a filter to the executors.
pub(crate) const JOB_FILE: &str = "filter-job";

#[derive(Serialize, Deserialize)]
struct JobFile {
    source: DatasetName,
    evaluation: Option<DatasetName>,
    plan: Plan,
    folders: Folders,
    threads: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct DatasetName {
    #[serde(with = "absolute")]
    path: PathBuf,
    fingerprint: String,
}

impl DatasetName {
    fn of(dataset: &Dataset) -> Result<Self> {
        if with_query(dataset.path()) != dataset.path() {
            return Err(crate::pipeline::query_on_cluster_error());
        }
        Ok(Self { path: dataset.path().into(), fingerprint: dataset.fingerprint().into() })
    }

    fn open(&self) -> Result<Dataset> {
        let dataset = dataset::open(&self.path)?;
        if dataset.fingerprint() == self.fingerprint {
            return Ok(dataset);
        }
        let message = "an executor finds another dataset here than the driver did. Every machine \
             needs the same one, at the same path";
        Err(Error::input(self.path.display(), message))
    }
}

#[derive(Serialize, Deserialize)]
enum Task<R, S> {
    FindOverlaps(R),
    Write(S),
}

type BorrowedTask<'a> = Task<&'a RangeTask, &'a ShardTask>;

/// A block of records, with all that its receiver must know.
#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    shuffle: usize,
    partition: usize,
    /// The number of the task that sent the block, and of the block among that task's.
    origin: (usize, usize),
    #[serde(with = "serde_bytes")]
    block: &'a [u8],
}

pub(super) struct Driver<'a> {
    cluster: &'a dyn Cluster,
    job: PathBuf,
    shuffles: [usize; 3],
}

impl<'a> Driver<'a> {
    /// Writes the job file for the executors, each of which runs a task on so many `threads`.
    pub fn new(cluster: &'a dyn Cluster, worker: &Worker, threads: Option<usize>) -> Result<Self> {
        let job = JobFile {
            source: DatasetName::of(&worker.source)?,
            evaluation: worker.evaluation.as_ref().map(DatasetName::of).transpose()?,
            plan: worker.plan.clone(),
            folders: worker.folders.clone(),
            threads,
        };
        let path = write_job(worker.folders.scratch.join(JOB_FILE), &job)?;
        work::publish(&path, "")?;
        Ok(Self { cluster, job: path, shuffles: worker.plan.shuffles() })
    }
}

impl Backend for Driver<'_> {
    fn find_overlaps(&self, _: RunIndex, tasks: &[RangeTask]) -> Result<Vec<RangeResult>> {
        self.cluster.map_tasks(&self.job, tasks.iter().map(BorrowedTask::FindOverlaps))
    }

    fn find_duplicates(&self, tasks: &[RangeTask]) -> Result<Vec<RangeResult>> {
        self.cluster.shuffle_tasks(&self.job, tasks.iter(), &self.shuffles)
    }

    fn write(&self, tasks: &[ShardTask]) -> Result<Vec<WrittenShard>> {
        self.cluster.map_tasks(&self.job, tasks.iter().map(BorrowedTask::Write))
    }
}

pub(crate) struct FilterExecutor {
    path: PathBuf,
    worker: Worker,
    threads: rayon::ThreadPool,
    /// The evaluation set's runs, from the first task that needs them until one that does not.
    index: Mutex<Option<Arc<RunIndex>>>,
}

impl FilterExecutor {
    pub fn open(path: &Path, cores: usize) -> Result<Self> {
        let JobFile { source, evaluation, plan, folders, threads } = read_job(path)?;
        let evaluation = evaluation.as_ref().map(DatasetName::open).transpose()?;
        Ok(Self {
            path: path.into(),
            threads: thread_pool(Some(threads.unwrap_or(cores).max(1)), &folders.dataset)?,
            worker: Worker::new(source.open()?, evaluation, plan, folders)?,
            index: Mutex::default(),
        })
    }

    /// Runs a `task` with this number, and returns the blocks that it sends to a `shuffle`.
    fn send_blocks(
        &self,
        (shuffle, number): (usize, usize),
        task: impl FnOnce(&mut Sender) -> Result<()>,
    ) -> Result<ShuffleBlocks> {
        *lock(&self.index) = None;
        let mut blocks = Vec::new();
        let mut wrap = |partition, block: Vec<u8>| {
            let origin = (number, blocks.len());
            blocks.push((
                partition,
                to_bytes(&Envelope { shuffle, partition, origin, block: &block }),
            ));
            Ok(())
        };
        let plan = &self.worker.plan;
        Sender::run(plan, plan.shuffles()[shuffle], &mut wrap, task).map(|()| blocks)
    }

    /// Calls `task` with the shuffle and the partition that `blocks` belong to, and with their
    /// records in order.
    fn with_records<T>(
        &self,
        blocks: &[&[u8]],
        task: impl FnOnce((usize, usize), Blocks) -> Result<T>,
    ) -> Result<T> {
        let envelopes = blocks.iter().map(|bytes| from_bytes(bytes, &self.path));
        let mut envelopes = envelopes.collect::<Result<Vec<Envelope>>>()?;
        envelopes.sort_by_key(|envelope| envelope.origin);
        let address = envelopes.first().map_or((0, 0), |first| (first.shuffle, first.partition));
        task(address, &mut envelopes.into_iter().map(|envelope| Ok(envelope.block.into())))
    }
}

impl Executor for FilterExecutor {
    fn run(&self, task: &[u8]) -> Result<Vec<u8>> {
        let held = lock(&self.index).take();
        match from_bytes::<Task<RangeTask, ShardTask>>(task, &self.path)? {
            Task::FindOverlaps(task) => {
                let index = match held {
                    Some(index) => index,
                    None => self.worker.index_runs()?.expect("the job excludes a dataset").into(),
                };
                *lock(&self.index) = Some(index.clone());
                Ok(to_bytes(&self.worker.find_overlaps(&index, &task)?))
            }
            Task::Write(task) => Callbacks::default().with_progress(|progress| {
                drop(held);
                Ok(to_bytes(&self.worker.write(&task, &self.threads, progress)?))
            }),
        }
    }

    fn scatter(&self, task: &[u8]) -> Result<ShuffleBlocks> {
        let task: RangeTask = from_bytes(task, &self.path)?;
        self.send_blocks((0, task.range), |sender| self.worker.scatter(&task, sender))
    }

    fn regroup(&self, blocks: &[&[u8]]) -> Result<ShuffleBlocks> {
        self.with_records(blocks, |(shuffle, partition), blocks| {
            self.send_blocks((shuffle + 1, partition), |sender| {
                self.worker.regroup((shuffle, partition), blocks, sender)
            })
        })
    }

    fn gather(&self, blocks: &[&[u8]]) -> Result<Vec<u8>> {
        self.with_records(blocks, |(_, range), blocks| {
            Ok(to_bytes(&self.worker.gather(range, blocks)?))
        })
    }
}
