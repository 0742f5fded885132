//! Schedules the tasks of a filter on this process's threads.

use super::copy::ShardTask;
use super::exclude::RunIndex;
use super::shuffle::{PartitionFile, Sender};
use super::worker::{RangeResult, RangeTask, Worker, WrittenShard};
use crate::error::Result;
use crate::progress::{ProgressTracker, Stage};
use crate::util::{map_unordered, release_freed_memory};

/// Runs each step of a filter: on threads, or on a cluster.
pub(super) trait Backend {
    fn find_overlaps(&self, index: RunIndex, tasks: &[RangeTask]) -> Result<Vec<RangeResult>>;

    /// Returns the pairs of at least those ranges that have any.
    fn find_duplicates(&self, tasks: &[RangeTask]) -> Result<Vec<RangeResult>>;

    /// Returns the shards in the order of `tasks`.
    fn write(&self, tasks: &[ShardTask]) -> Result<Vec<WrittenShard>>;
}

pub(super) struct LocalBackend<'a> {
    pub worker: &'a Worker,
    pub threads: &'a rayon::ThreadPool,
    pub progress: &'a ProgressTracker<'a>,
}

impl LocalBackend<'_> {
    /// Runs the tasks `0..count`, and returns their results in any order.
    fn run<T: Send>(
        &self,
        count: usize,
        task: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let results = map_unordered(self.threads, count, |number| {
            task(number).and_then(|result| self.progress.advance(1).map(|()| result))
        });
        release_freed_memory();
        results
    }

    /// Runs the tasks `0..count`, which send their records to the shuffle with this number.
    fn fill(
        &self,
        shuffle: usize,
        count: usize,
        task: impl Fn(usize, &mut Sender) -> Result<()> + Sync,
    ) -> Result<PartitionFile> {
        let Worker { plan, folders, .. } = self.worker;
        let path = folders.scratch.join(format!("shuffle-{shuffle}"));
        let file = PartitionFile::create(path, plan.shuffles()[shuffle])?;
        self.run(count, |number| {
            let mut append = |partition, block: Vec<u8>| {
                self.progress
                    .check_cancelled()
                    .and_then(|()| file.append(number, partition, &block))
            };
            Sender::run(plan, file.partitions(), &mut append, |sender| task(number, sender))
        })?;
        Ok(file)
    }
}

impl Backend for LocalBackend<'_> {
    fn find_overlaps(&self, index: RunIndex, tasks: &[RangeTask]) -> Result<Vec<RangeResult>> {
        self.progress.start(Stage::Compare, tasks.len() as u64);
        self.run(tasks.len(), |number| self.worker.find_overlaps(&index, &tasks[number]))
    }

    fn find_duplicates(&self, tasks: &[RangeTask]) -> Result<Vec<RangeResult>> {
        let worker = self.worker;
        let shuffles = worker.plan.shuffles();
        self.progress.start(Stage::Compare, (tasks.len() + shuffles.iter().sum::<usize>()) as u64);
        let mut file = self.fill(0, tasks.len(), |task, to| worker.scatter(&tasks[task], to))?;
        for shuffle in 0..shuffles.len() - 1 {
            file = self.fill(shuffle + 1, file.partitions(), |partition, sender| {
                worker.regroup((shuffle, partition), &mut file.take(partition)?, sender)
            })?;
        }
        self.run(file.partitions(), |range| {
            let mut blocks = file.take(range)?.map(|b| self.progress.check_cancelled().and(b));
            worker.gather(range, &mut blocks)
        })
    }

    fn write(&self, tasks: &[ShardTask]) -> Result<Vec<WrittenShard>> {
        let files = tasks.iter().flat_map(|task| task.files(self.worker.source.manifest()));
        self.progress.start(Stage::Encode, files.map(|(file, _)| file.bytes).sum());
        tasks.iter().map(|task| self.worker.write(task, self.threads, self.progress)).collect()
    }
}
