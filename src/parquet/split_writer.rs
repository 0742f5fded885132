//! Writes the shards of one split from row groups that threads fill.
//!
//! As in a build, threads take row groups in order, and each waits for its turn twice: to learn the
//! group's position, and to append it. A group's row count is known only once it is filled.

use std::path::Path;

use shardc_reader::format::manifest::{Counts, File};

use super::{Offsets, RowGroup, Schema, ShardWriter, shard_path};
use crate::columns::ColumnBuffer;
use crate::error::{IoContext, Result};
use crate::util::{Sequencer, for_each_in_order};

pub(crate) struct SplitWriter<'a> {
    target: Target<'a>,
    cursor: Cursor,
    files: ShardFiles,
}

#[derive(Clone, Copy)]
struct Target<'a> {
    folder: &'a Path,
    split: &'a str,
    schema: &'a Schema,
    /// The index of the buffer of the column `row`, which the writer fills.
    row_column: usize,
    first_shard: usize,
    first_row: u64,
    shard_size: u64,
}

/// The position at which the next row group goes.
struct Cursor {
    counts: Counts,
    /// The number of shards before the open one.
    shard: usize,
    bytes: u64,
    offsets: Offsets,
}

/// The finished shards, and the one being written.
struct ShardFiles {
    finished: Vec<File>,
    open: Option<ShardWriter>,
}

impl<'a> SplitWriter<'a> {
    /// Starts the shard and the row with the numbers `first`, in the dataset at `folder`. A shard
    /// ends once it has `shard_size` bytes.
    pub fn new(
        folder: &'a Path,
        split: &'a str,
        schema: &'a Schema,
        row_column: usize,
        (first_shard, first_row): (usize, u64),
        shard_size: u64,
    ) -> Result<Self> {
        let target =
            Target { folder, split, schema, row_column, first_shard, first_row, shard_size };
        let offsets = schema.initial_offsets();
        let cursor = Cursor { counts: Counts::default(), shard: 0, bytes: 0, offsets };
        let files = ShardFiles { finished: Vec::new(), open: Some(target.create(0)?) };
        Ok(Self { target, cursor, files })
    }

    /// Appends so many row `groups`. `load` fills the buffers with the group of a number, and returns
    /// its counts and the bytes that it adds to a shard. Each thread has its own `S` and buffers.
    pub fn append<S: Default>(
        self,
        threads: &rayon::ThreadPool,
        groups: usize,
        load: impl Fn(usize, &mut S, &mut Vec<ColumnBuffer>) -> Result<(Counts, u64)> + Sync,
    ) -> Result<Self> {
        let target = self.target;
        let cursor = Sequencer::new(self.cursor);
        let files = Sequencer::new(self.files);
        let abandon = || {
            cursor.abandon();
            files.abandon();
        };
        for_each_in_order(threads, groups, abandon, |number, (state, buffers)| {
            let loaded = load(number, state, buffers)?;
            target.write_group(number, loaded, buffers, &cursor, &files)
        })?;
        Ok(Self { target, cursor: cursor.into_inner(), files: files.into_inner() })
    }

    pub fn finish(self) -> Result<(Counts, Vec<File>)> {
        let ShardFiles { mut finished, open } = self.files;
        finished.extend(open.map(ShardWriter::finish).transpose()?);
        Ok((self.cursor.counts, finished))
    }
}

impl Target<'_> {
    fn create(&self, shard: usize) -> Result<ShardWriter> {
        let path = shard_path(self.split, self.first_shard + shard);
        ShardWriter::create(self.folder, &path, self.schema)
    }

    /// Returns false if another thread has failed.
    fn write_group(
        &self,
        number: usize,
        (counts, bytes): (Counts, u64),
        buffers: &mut [ColumnBuffer],
        cursor: &Sequencer<Cursor>,
        files: &Sequencer<ShardFiles>,
    ) -> Result<bool> {
        let rows = counts.rows as usize;
        let position = cursor.run_in_turn(number, |cursor| {
            if cursor.bytes >= self.shard_size && rows > 0 {
                cursor.shard += 1;
                cursor.bytes = 0;
                cursor.offsets = self.schema.initial_offsets();
            }
            let first_row = self.first_row + cursor.counts.rows;
            cursor.counts += counts;
            cursor.bytes += bytes;
            (cursor.shard, first_row, cursor.offsets.advance(buffers))
        });
        let Some((shard, first_row, starts)) = position else { return Ok(false) };
        buffers[self.row_column].set_sequence(first_row as i64, rows);
        let group = (rows > 0).then(|| self.schema.encode(rows, buffers, &starts));
        let group = group.transpose().io_context("write", &self.folder.join(self.split))?;
        files.run_in_turn(number, |files| self.append(files, shard, group)).unwrap_or(Ok(false))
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
