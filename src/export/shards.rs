//! Writes the exported shards of one split.
//!
//! As in a build, threads take row groups in order, and each waits for its turn twice: to learn the
//! group's position, and to append it. A group's row count is known only once it is filled.

use std::ops::Range;
use std::path::Path;

use shardc_reader::format::manifest::{Counts, File};
use shardc_reader::{Batch, Split, View};

use super::ExportJob;
use super::columns::ExportColumns;
use crate::columns::{ColumnBuffer, GROUP_VALUES};
use crate::error::{IoContext, Result};
use crate::parquet::{Offsets, RowGroup, ShardWriter, shard_path};
use crate::progress::ProgressTracker;
use crate::util::{Sequencer, for_each_in_order};

pub(crate) struct SplitWriter<'a> {
    pub job: &'a ExportJob<'a>,
    pub view: &'a View,
    pub columns: &'a ExportColumns,
    pub progress: &'a ProgressTracker<'a>,
    pub folder: &'a Path,
    pub split: &'a Split,
}

/// The position at which the next row group goes.
struct Cursor {
    counts: Counts,
    shard: usize,
    bytes: u64,
    offsets: Offsets,
}

/// The finished shards, and the one being written.
struct ShardFiles {
    finished: Vec<File>,
    open: Option<ShardWriter>,
}

/// A thread's working memory.
#[derive(Default)]
struct Buffers {
    examples: Vec<usize>,
    batch: Batch,
    column_buffers: Vec<ColumnBuffer>,
}

impl SplitWriter<'_> {
    /// Returns the target number of values in a row group. Shards end at row group boundaries, so
    /// small shards need small groups.
    pub fn group_values(&self) -> usize {
        (self.job.shard_size / 4).clamp(1, GROUP_VALUES as u64) as usize
    }

    /// Writes the split. `ends` has the index of the example at which each row group ends.
    pub fn write(
        &self,
        ends: &[usize],
        threads: &rayon::ThreadPool,
    ) -> Result<(Counts, Vec<File>)> {
        let offsets = self.columns.schema.initial_offsets();
        let cursor =
            Sequencer::new(Cursor { counts: Counts::default(), shard: 0, bytes: 0, offsets });
        let files =
            Sequencer::new(ShardFiles { finished: Vec::new(), open: Some(self.create(0)?) });
        let abandon = || {
            cursor.abandon();
            files.abandon();
        };
        for_each_in_order(threads, ends.len(), abandon, |number, buffers| {
            let start = number.checked_sub(1).map_or(0, |before| ends[before]);
            self.write_group(number, start..ends[number], buffers, &cursor, &files)
        })?;
        let ShardFiles { mut finished, open } = files.into_inner();
        finished.extend(open.map(ShardWriter::finish).transpose()?);
        Ok((cursor.into_inner().counts, finished))
    }

    fn create(&self, shard: usize) -> Result<ShardWriter> {
        ShardWriter::create(
            self.folder,
            &shard_path(self.split.name(), shard),
            &self.columns.schema,
        )
    }

    /// Returns false if another thread has failed.
    fn write_group(
        &self,
        number: usize,
        wanted: Range<usize>,
        Buffers { examples, batch, column_buffers }: &mut Buffers,
        cursor: &Sequencer<Cursor>,
        files: &Sequencer<ShardFiles>,
    ) -> Result<bool> {
        examples.clear();
        examples.extend(wanted);
        self.view.take(examples, self.job.seed, self.job.epoch, batch)?;
        let schema = &self.columns.schema;
        let counts = self.columns.load(self.split, batch, column_buffers)?;
        let position = cursor.run_in_turn(number, |cursor| {
            if cursor.bytes >= self.job.shard_size && !batch.is_empty() {
                (cursor.shard, cursor.bytes, cursor.offsets) =
                    (cursor.shard + 1, 0, schema.initial_offsets());
            }
            let first_row = cursor.counts.rows as i64;
            cursor.counts += counts;
            cursor.bytes += self.columns.mapped_bytes(column_buffers);
            (cursor.shard, first_row, cursor.offsets.advance(column_buffers))
        });
        let Some((shard, first_row, starts)) = position else { return Ok(false) };
        column_buffers[self.columns.row_column()].set_sequence(first_row, batch.len());
        let group =
            (!batch.is_empty()).then(|| schema.encode(batch.len(), column_buffers, &starts));
        let group = group.transpose().io_context("write", &self.folder.join(self.split.name()))?;
        let Some(appended) = files.run_in_turn(number, |files| self.append(files, shard, group))
        else {
            return Ok(false);
        };
        self.progress.advance(examples.len() as u64).and(appended)
    }

    fn append(
        &self,
        files: &mut ShardFiles,
        shard: usize,
        group: Option<RowGroup>,
    ) -> Result<bool> {
        // If no shard is open, the previous turn failed, and its thread reports the error.
        let Some(mut writer) = files.open.take() else { return Ok(false) };
        if shard > files.finished.len() {
            files.finished.push(writer.finish()?);
            writer = self.create(shard)?;
        }
        group.map_or(Ok(()), |group| writer.append(group))?;
        files.open = Some(writer);
        Ok(true)
    }
}
