//! The backends that run a build's stages: this process's threads, or a cluster's executors.

use super::Cluster;
use super::attempt::AttemptDir;
use super::context::Context;
use super::scan::{self, ScanOutput, ScanTask};
use super::write::{self, WriteOutput, WriteTask};
use super::write_plan::WritePlan;
use crate::error::Result;
use crate::pipeline::cluster::Driver;
use crate::pipeline::plan::Piece;
use crate::storage::log::LogWriter;
use crate::util::map_unordered;
use crate::vocab::merge::{self, CountSpill, PartitionRange, ReducedRange};

pub(super) trait Backend {
    /// Returns how many tasks the backend runs at once.
    fn parallelism(&self) -> usize;

    fn scan(&self, scan_tasks: &[ScanTask]) -> Result<ScanOutput>;

    /// Adds up one table's spilled word counts. Returns a result for each partition range, in any
    /// order.
    fn reduce(
        &self,
        table: usize,
        count_spills: &[CountSpill],
        ranges: &[PartitionRange],
    ) -> Result<Vec<ReducedRange>>;

    /// Writes the shards. Returns an output for each task.
    fn write(&self, write_plan: &WritePlan, tasks: &[WriteTask]) -> Result<Vec<WriteOutput>>;
}

/// Starts the backend: the `cluster` if there is one, and otherwise this process's threads.
pub(super) fn start<'a>(
    context: &'a Context,
    cluster: Option<&'a dyn Cluster>,
) -> Result<Box<dyn Backend + 'a>> {
    Ok(match cluster {
        Some(cluster) => Box::new(Driver::new(cluster, context)?),
        None => Box::new(LocalBackend::new(context)?),
    })
}

pub(super) struct LocalBackend<'a> {
    context: &'a Context<'a>,
    pub attempt: AttemptDir,
}

impl<'a> LocalBackend<'a> {
    pub fn new(context: &'a Context) -> Result<Self> {
        Ok(Self { context, attempt: AttemptDir::new(context)? })
    }
}

impl Backend for LocalBackend<'_> {
    fn parallelism(&self) -> usize {
        self.context.threads.current_num_threads()
    }

    fn scan(&self, scan_tasks: &[ScanTask]) -> Result<ScanOutput> {
        scan::scan(self.context, &self.attempt, scan_tasks, true)
    }

    fn reduce(
        &self,
        table: usize,
        count_spills: &[CountSpill],
        ranges: &[PartitionRange],
    ) -> Result<Vec<ReducedRange>> {
        let Context { threads, progress, job, .. } = self.context;
        let log = LogWriter::create(job.scratch.join(format!("reduced-{table}")))?;
        let pruning = self.context.pruning(table);
        map_unordered(threads, ranges.len(), |range_index| {
            let shuffle_blocks = count_spills.iter().enumerate().map(|(number, count_spill)| {
                let shuffle_block = count_spill.read_block(number, &ranges[range_index])?;
                progress.advance(shuffle_block.count).map(|()| shuffle_block)
            });
            let reduced = merge::reduce(pruning, shuffle_blocks, &log)?;
            crate::util::release_freed_memory();
            Ok(reduced)
        })
    }

    fn write(&self, write_plan: &WritePlan, tasks: &[WriteTask]) -> Result<Vec<WriteOutput>> {
        let rescan = |pieces: &[&Piece]| scan::rescan(self.context, &self.attempt, pieces);
        write::write(self.context, &self.attempt, write_plan, tasks, rescan)
    }
}
