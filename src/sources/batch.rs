//! What a source hands to the pipeline: a parse job for each block of input, and the batch of rows
//! that the job returns.

use std::io;

use super::{Holdout, ScanStats};
use crate::error::Result;
use crate::formats::Segment;
use crate::input::RecordError;
use crate::sources::ColumnBuffer;
use crate::vocab::WordCounter;

/// The usual size of a block. With its words and ids, such a block fits in the processor's cache.
pub(super) const BLOCK_BYTES: usize = 256 << 10;

/// The bytes of wide columns that count as one value towards the size of a row group.
pub(super) const BYTES_PER_VALUE: usize = 32;

/// The bytes of lattices and whole files that count as one value towards the size of a row group.
pub(super) const RAW_BYTES_PER_VALUE: usize = 4;

/// Returns the bytes that `columns` take in memory.
pub(super) fn bytes_of(columns: &[ColumnBuffer]) -> usize {
    columns.iter().map(|buffer| buffer.values.bytes().len() + 8 * buffer.lengths.len()).sum()
}

/// Returns whether a block of this size has grown to hold a very long record.
pub(super) fn is_huge(bytes: usize) -> bool {
    bytes > 32 * BLOCK_BYTES
}

/// The parsing of one block, which any thread may run.
pub(crate) struct ParseJob<'s> {
    /// The memory that the job holds while it waits.
    pub bytes: usize,
    pub parse: Box<dyn FnOnce(ParseContext) -> Result<RowBatch> + Send + 's>,
}

/// Queues or runs a parse job. It fails only to stop the reading, after the cause is recorded.
pub(crate) type Emit<'s, 'e> = &'e mut dyn FnMut(ParseJob<'s>) -> io::Result<()>;

impl<'s> ParseJob<'s> {
    pub(super) fn new(
        bytes: usize,
        parse: impl FnOnce(ParseContext) -> Result<RowBatch> + Send + 's,
    ) -> Self {
        Self { bytes, parse: Box::new(parse) }
    }

    /// Returns whether the job holds too much memory to wait in a queue.
    pub fn is_huge(&self) -> bool {
        is_huge(self.bytes)
    }
}

/// What the pipeline gives a parse job when it runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParseContext<'a> {
    /// A counter for each table whose terms must be looked up or counted. It gives terms their ids.
    pub counters: &'a [&'a WordCounter],
    /// Whether the block's words count towards the tables.
    pub counted: bool,
    /// The splits that take some of the block's records. Empty without `--holdout`.
    pub holdouts: &'a [Holdout],
}

/// The rows of one block.
#[derive(Debug)]
pub(crate) struct RowBatch {
    /// A buffer for each column, except those that the source fills in
    /// [`finalize_columns`](super::Source::finalize_columns).
    pub columns: Vec<ColumnBuffer>,
    /// If records have line numbers, the first line of each row, counted from 0 in its segment.
    pub lines: Vec<u32>,
    /// The record counts of each segment of the block.
    pub segment_counts: Vec<SegmentCounts>,
    /// The bytes that the batch counts towards the size of a shard.
    pub bytes: usize,
    /// The least that the batch counts towards the size of a row group, in values.
    pub min_group_values: usize,
    /// The number of characters that a tokenizer left out of the rows.
    pub dropped: u64,
    /// The rows that go to each holdout split.
    pub holdout_rows: Vec<RowBatch>,
    pub stats: ScanStats,
}

impl RowBatch {
    pub(super) fn new(
        columns: Vec<ColumnBuffer>,
        lines: Vec<u32>,
        segment_counts: Vec<SegmentCounts>,
    ) -> Self {
        Self {
            bytes: segment_counts.iter().map(|counts| counts.segment.range.len()).sum(),
            columns,
            lines,
            segment_counts,
            min_group_values: 0,
            dropped: 0,
            holdout_rows: Vec::new(),
            stats: ScanStats::default(),
        }
    }

    /// Calls `rows` for each [destination](super::holdout::destination), and joins the batches.
    pub(super) fn per_destination(
        context: ParseContext,
        mut rows: impl FnMut(usize, ParseContext) -> Result<Self>,
    ) -> Result<Self> {
        let mut batch = rows(0, context)?;
        for (destination, &Holdout { counted, .. }) in (1..).zip(context.holdouts) {
            let held_out = rows(destination, ParseContext { counted, ..context })?;
            batch.holdout_rows.push(Self { bytes: 0, ..held_out });
        }
        Ok(batch)
    }
}

/// How many records of one segment became rows, were skipped, or were rejected.
#[derive(Debug)]
pub(crate) struct SegmentCounts {
    pub segment: Segment,
    /// The number of lines or, in a binary file, of records.
    pub lines: u32,
    pub rows: u32,
    pub skipped: u32,
    /// The error of each rejected record, with its line, counted from 0 in the segment.
    pub rejected: Vec<(u32, RecordError)>,
}

impl SegmentCounts {
    /// Starts counting. A segment that has an error in place of text is one rejected record.
    pub(super) fn new(segment: &Segment, lines: usize) -> Self {
        let rejected = segment.error.iter().map(|error| (0, error.clone())).collect();
        Self { segment: segment.clone(), lines: lines as u32, rows: 0, skipped: 0, rejected }
    }

    /// Records `error` against a `row` of `all` that was already accepted, so that the build fails at
    /// its `line`.
    pub(super) fn fail_row(all: &mut [Self], row: usize, line: u32, error: RecordError) {
        let mut end = 0;
        if let Some(counts) = all.iter_mut().find(|counts| {
            end += counts.rows as usize;
            row < end
        }) {
            let at = counts.rejected.partition_point(|&(other, _)| other < line);
            counts.rejected.insert(at, (line, error));
        }
    }

    /// Returns the counts of a [destination](super::holdout::destination) that gets so many `rows`.
    /// Skipped and rejected records are counted for destination 0.
    pub(super) fn for_destination(&self, destination: usize, rows: usize) -> Self {
        let segment = self.segment.clone();
        let mut counts = Self {
            segment,
            lines: self.lines,
            rows: rows as u32,
            skipped: 0,
            rejected: Vec::new(),
        };
        if destination == 0 {
            counts.skipped = self.skipped;
            counts.rejected = self.rejected.clone();
        } else {
            counts.segment.replaced = 0;
        }
        counts
    }
}
