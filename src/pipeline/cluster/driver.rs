//! The driver side of a cluster build: divides each stage into tasks and joins their results.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{BorrowedTask, Cluster, ClusterJob, FAILURES_DIR, ScatterTask, write_job};
use crate::error::Result;
use crate::pipeline::backend::Backend;
use crate::pipeline::context::Context;
use crate::pipeline::scan::{ScanOutput, ScanTask};
use crate::pipeline::write::{WriteOutput, WriteTask};
use crate::pipeline::write_plan::WritePlan;
use crate::pipeline::{Job, plan};
use crate::storage::log::{LogPosition, LogWriter};
use crate::storage::paths::within;
use crate::storage::work::{self, create_folder};
use crate::vocab::merge::{CountSpill, PartitionRange, ReducedRange};

/// The approximate maximum input of one task. Each task has its own word counter, so small tasks
/// make the shuffle large.
const TASK_BYTES: u64 = 1 << 30;

pub(crate) struct Driver<'a> {
    cluster: &'a dyn Cluster,
    job: PathBuf,
}

impl<'a> Driver<'a> {
    /// Writes the job file for the executors.
    pub(in crate::pipeline) fn new(cluster: &'a dyn Cluster, context: &Context) -> Result<Self> {
        let Job { kind, given, output, scratch, .. } = context.job;
        create_folder(&scratch.join(FAILURES_DIR))?;
        let current = std::env::current_dir().unwrap_or_default();
        let index =
            context.source.broadcast(&LogWriter::create(scratch.join("index"))?).transpose();
        let job = ClusterJob {
            kind: kind.name().into(),
            keywords: cluster.keywords().into(),
            folders: [&*current, output, scratch, context.attempts_dir, context.rows_dir]
                .map(Into::into),
            claim: context.claim.map(String::from),
            tokenizer_source: given.tokenizer_source.clone(),
            splits: context.splits.into(),
            inputs: context.inputs.into(),
            datasets: context
                .input_set
                .datasets
                .iter()
                .map(|dataset| within(&current, dataset).into())
                .collect(),
            index: index.transpose()?,
            config_hash: plan::config_hash(context),
        };
        Ok(Self { cluster, job: write_job(scratch.join("job"), &job)? })
    }

    /// Writes a value that many tasks need to a file beside the job file.
    fn broadcast(&self, name: &str, value: &impl Serialize) -> Result<LogPosition> {
        LogWriter::create(self.job.with_file_name(name))?.append(value)
    }

    /// Returns the job file, once the executors can read it and all else that the driver has written.
    fn published_job(&self) -> Result<&Path> {
        work::publish(self.job.parent().unwrap_or(&self.job), "job").map(|()| &*self.job)
    }

    /// Divides `items` into runs of similar size in bytes, each with the index of its first item.
    fn split_into_tasks<'t, T>(
        &self,
        items: &'t [T],
        bytes: impl Fn(&T) -> u64,
    ) -> Vec<(usize, &'t [T])> {
        let total = items.iter().map(|item| bytes(item) + 1).sum::<u64>();
        let slots = self.parallelism();
        // At least two tasks per slot, so that one slow machine does not hold up the others for
        // long.
        let tasks = total.div_ceil(TASK_BYTES).next_multiple_of(slots as u64).max(2 * slots as u64);
        let size = total.div_ceil(tasks);
        let mut before = 0;
        let tasks = Vec::from_iter(items.iter().enumerate().map(|(number, item)| {
            before += bytes(item) + 1;
            (number, (before - bytes(item) / 2 - 1) / size)
        }));
        let runs = tasks.chunk_by(|a, b| a.1 == b.1);
        runs.map(|run| (run[0].0, &items[run[0].0..][..run.len()])).collect()
    }
}

impl Backend for Driver<'_> {
    fn parallelism(&self) -> usize {
        self.cluster.slots().max(1)
    }

    fn scan(&self, scan_tasks: &[ScanTask]) -> Result<ScanOutput> {
        let runs = self.split_into_tasks(scan_tasks, |scan_task| scan_task.piece.bytes());
        let tasks = runs.into_iter().map(|(first, run)| BorrowedTask::Scan(first, run));
        let mut all = ScanOutput::default();
        for scan_output in self.cluster.map_tasks::<ScanOutput>(self.published_job()?, tasks)? {
            all.entries.extend(scan_output.entries);
            all.count_spills.extend(scan_output.count_spills);
            if scan_output.has_failed {
                return Ok(ScanOutput { has_failed: true, ..all });
            }
        }
        Ok(all)
    }

    fn reduce(
        &self,
        table: usize,
        count_spills: &[CountSpill],
        ranges: &[PartitionRange],
    ) -> Result<Vec<ReducedRange>> {
        let count = ranges.len();
        let ranges = self.broadcast(&format!("ranges-{table}"), &ranges)?;
        let tasks = count_spills.iter().enumerate().map(|(number, count_spill)| ScatterTask {
            table,
            number,
            count_spill: count_spill.clone(),
            ranges: ranges.clone(),
        });
        self.cluster.shuffle_tasks(self.published_job()?, tasks, &[count])
    }

    fn write(&self, write_plan: &WritePlan, write_tasks: &[WriteTask]) -> Result<Vec<WriteOutput>> {
        let write_plan = self.broadcast("write-plan", write_plan)?;
        let runs = self.split_into_tasks(write_tasks, |task| task.piece.bytes()).into_iter();
        let tasks = runs.map(|(_, run)| BorrowedTask::Write(write_plan.clone(), run));
        let results = self.cluster.map_tasks::<Vec<_>>(self.published_job()?, tasks)?;
        Ok(results.into_iter().flatten().collect())
    }
}
