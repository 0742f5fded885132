//! Records to columns. Each kind of input has a module that implements [`Source`], and a line in
//! [`kind`] that registers it. The pipeline handles caching, checkpoints and clusters for every
//! source. `toy.rs` is the smallest example.

mod batch;
mod columnar;
mod conllu;
mod encoder;
mod fields;
mod holdout;
mod keyed;
mod kind;
mod lattice;
mod recordio;
mod records;
mod speech;
mod stats;
mod strata;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod text_input;
#[cfg(test)]
mod toy;
mod words;

use std::ops::Range;

use shardc_reader::format::manifest::Column;

use crate::columns::ColumnBuffer;
use crate::error::Result;
use crate::formats::{InputReader, Part};
use crate::input::{Digest, Input, OnRead, SkippedFiles};
use crate::options::Config;
use crate::parquet::PassthroughColumn;
use crate::storage::log::{LogPosition, LogWriter};
use crate::vocab::{TermList, VocabSource, Vocabulary};
use batch::{BLOCK_BYTES, BYTES_PER_VALUE, RAW_BYTES_PER_VALUE, bytes_of, is_huge};

pub(crate) use batch::{Emit, ParseContext, ParseJob, RowBatch, SegmentCounts};
pub(crate) use holdout::Holdout;
pub(crate) use keyed::key_table;
pub use kind::Kind;
pub(crate) use kind::{KindHelp, KindSpec, SetupContext};
pub(crate) use stats::ScanStats;

/// Turns the inputs of one build into batches of rows.
///
/// A source must remember nothing of what [`read`](Self::read) has seen, because other processes
/// or earlier builds may have read some of the input. It reports what it learns in [`ScanStats`].
pub(crate) trait Source: Send + Sync {
    /// Returns the facts that are known before any input is read.
    fn describe(&self) -> Description<'_>;

    /// Returns the columns. Their types may depend on `stats`, which are empty before the scan.
    fn schema(&self, stats: &ScanStats) -> SourceSchema;

    /// Divides the input with this index into ranges that can be read independently.
    fn ranges(&self, inputs: SourceInputs, index: usize) -> Result<InputRanges>;

    /// Reads `parts` in order, and passes a parse job for each block to `emit`. Returns a result
    /// for each part, up to the first that fails.
    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<PartResult>;

    /// Saves to `log` what the source learned from all inputs when it was opened, if anything, so that
    /// a cluster's executors need not read them all.
    fn broadcast(&self, _log: &LogWriter) -> Result<Option<LogPosition>> {
        Ok(None)
    }

    /// Does set-up work that the scan would otherwise wait for. Runs while the first input is read.
    fn prepare(&self) {}

    /// May refuse the input by its first records, before the scan. `parts` cover the whole input,
    /// in order.
    fn check_first_records(&self, _inputs: SourceInputs, _parts: &[&Part]) -> Result<()> {
        Ok(())
    }

    /// Completes some rows of a split just before they are written: fills the columns that the
    /// batches left out, or converts a column to a type that only the whole input could decide.
    /// The buffers of the columns that were left out may still hold other rows.
    fn finalize_columns(
        &self,
        _split: usize,
        _rows: Range<usize>,
        _stats: &ScanStats,
        _buffers: &mut [ColumnBuffer],
    ) -> Result<()> {
        Ok(())
    }

    /// Completes the tables of terms just before they are written. It may add tables or drop the
    /// last one, but must not change an id.
    fn finalize_tables<'s>(
        &'s self,
        _tables: &mut Vec<(&'s str, Vocabulary)>,
        _stats: &ScanStats,
        _notes: &mut Vec<String>,
    ) -> Result<()> {
        Ok(())
    }
}

/// A source that indexes all of its input when it is opened, as those of lattices and speech do.
pub(crate) trait IndexedSource: Sync {
    /// Returns the digest of the input with this index, which covers the records that it lists.
    fn digest(&self, index: usize) -> Digest;

    /// Returns the tables that are made from the index.
    fn extra_tables(&self) -> Vec<ExtraTable<'_>>;
}

/// What the pipeline needs to know of a source before it reads anything.
#[derive(Default)]
pub(crate) struct Description<'s> {
    /// The name of each table of terms, and how it gets its ids.
    pub vocabs: Vec<(&'s str, &'s VocabSource)>,
    /// The vocabulary of the first column, if that column is `ids` and no later step changes or drops
    /// an id. The scan then writes those ids to the shard, and does not spill them.
    pub final_ids: Option<&'s TermList>,
    /// Whether records have line numbers. Each row then gets the columns `source` and `line`.
    /// Otherwise the source's errors must say themselves where a record is.
    pub has_lines: bool,
    /// A hash of whatever shapes the output and is neither an option nor in an input. It is part
    /// of the dataset's fingerprint.
    pub data_hash: u64,
    /// An opaque key for whatever else the source has inferred from all inputs that shapes the rows
    /// of each, such as column types. No piece is reused once the key changes.
    pub reuse_key: String,
    /// Whether the inputs are the shards of an export.
    pub restores_export: bool,
    /// If records stay in their archives, the path from the dataset's folder to the archives'.
    pub archive_folder: Option<&'s str>,
    /// Set if the source indexed all of its input when it was opened.
    pub index: Option<&'s dyn IndexedSource>,
}

/// The columns that a source fills.
#[derive(Debug)]
pub(crate) struct SourceSchema {
    /// The columns, with the mapped ones first. After those the pipeline inserts their offsets,
    /// `row`, and perhaps `source` and `line`.
    ///
    /// A list with both a shape and offsets keeps its shape only if every row fits it. An int32
    /// column becomes int64 if a batch has a value that needs that.
    pub columns: Vec<Column>,
    /// The Parquet types of the columns that are copied from the input as they are.
    pub passthrough: Vec<PassthroughColumn>,
    /// For each column, the index of its buffer in a [`RowBatch`]. A batch may hold a column in
    /// two forms, such as labels as classes and as numbers, until all the input is known. A column that
    /// is in no batch has [`NOT_SPILLED`].
    pub buffer_indices: Vec<usize>,
}

/// The buffer index of a column that [`Source::finalize_columns`] fills.
const NOT_SPILLED: usize = usize::MAX;

impl SourceSchema {
    fn new(columns: Vec<Column>) -> Self {
        Self { buffer_indices: (0..columns.len()).collect(), columns, passthrough: Vec::new() }
    }
}

/// One input, divided into ranges.
#[derive(Debug)]
pub(crate) struct InputRanges {
    /// Together they cover the input's bytes, or the bytes of the records that it lists.
    pub ranges: Vec<Range<u64>>,
    /// Set if a range's rows depend only on its own bytes and on the file's format, such as a
    /// CSV header, for which this is an opaque key. Such a range is reused even if the rest of its
    /// file has changed.
    pub format_key: Option<String>,
}

impl InputRanges {
    fn new(ranges: Vec<Range<u64>>) -> Self {
        Self { ranges, format_key: None }
    }
}

/// The files of a build, and how to read them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SourceInputs<'a> {
    pub all: &'a [Input],
    pub input_reader: &'a InputReader,
    pub config: &'a Config,
}

impl SourceInputs<'_> {
    /// Returns the size at which a block is full. Shards end where blocks do, so small shards need
    /// small blocks.
    fn block_bytes(&self) -> usize {
        self.block_bytes_for(self.config.input.keep.len())
    }

    /// Returns the size at which a block with so many `columns` is full. Each column of a block
    /// has a fixed cost, so wide rows get larger blocks.
    fn block_bytes_for(&self, columns: usize) -> usize {
        const COLUMN_BYTES: usize = 2 << 10;
        let most = BLOCK_BYTES.max(columns * COLUMN_BYTES);
        (self.config.shard_size / 4).clamp(1, most as u64) as usize
    }
}

/// The digest of a part that was read, and the archive members in it that were skipped.
pub(crate) type PartResult = Result<(Digest, SkippedFiles)>;

/// Calls `read` for each part, up to the first that fails.
fn until_failure(
    inputs: SourceInputs,
    parts: &[Part],
    mut read: impl FnMut(&Part) -> PartResult,
) -> Vec<PartResult> {
    let mut results = Vec::new();
    let file_of = |part: &Part| (part.range.start == 0).then(|| &*inputs.all[part.input].path);
    for part in crate::storage::reading_ahead(parts, file_of) {
        results.push(read(part));
        if results.last().is_some_and(Result::is_err) {
            break;
        }
    }
    results
}

/// A table that is not a table of terms, such as the index of a lattice dataset's keys.
pub(crate) struct ExtraTable<'s> {
    pub name: &'static str,
    pub columns: Vec<Column>,
    /// The number of rows and the buffers of each row group.
    pub groups: Box<dyn Iterator<Item = (usize, Vec<ColumnBuffer>)> + 's>,
}
