//! The kinds of input. Each turns its files into batches of rows, and knows nothing of the stages
//! around it.

mod columnar;
mod conllu;
mod fields;
mod holdout;
pub(crate) mod lattice;
mod recordio;
mod records;
mod stats;
pub(crate) mod table;
mod text;
mod text_input;

use std::io;
use std::ops::Range;
use std::path::Path;

use shardc_reader::format::manifest::Column;

use crate::Result;
use crate::columns::ColumnBuffer;
use crate::decode::Spooler;
use crate::formats::{InputReader, Part, Segment};
use crate::input::{
    Digest, FileTracker, Input, InputSet, LoadProgress, OnRead, RecordError, SkippedFiles,
};
use crate::options::{Kind, Options};
use crate::parquet::PassthroughColumn;
use crate::storage::log::{LogPosition, LogWriter};
use crate::vocab::{Imported, VocabSource, Vocabulary, WordCounter};

pub(crate) use fields::Field;
pub(crate) use holdout::Holdout;
pub(crate) use stats::ScanStats;
pub(crate) use text::starts_with_field;

/// What a kind has to hand while it prepares.
#[derive(Clone, Copy)]
pub(crate) struct SetupContext<'a> {
    pub input_reader: &'a InputReader,
    /// Where the dataset will be, as a canonical path.
    pub output: &'a Path,
    /// A folder for temporary files.
    pub scratch: &'a Path,
    pub loading: &'a dyn LoadProgress,
    /// Is told of each file that is looked for, other than those that were listed.
    pub tracker: &'a FileTracker,
    /// On a cluster's executor, the [survey](Source::survey) that the driver has made.
    pub survey: Option<&'a LogPosition>,
}

impl<'a> SetupContext<'a> {
    pub fn spooler(self) -> Spooler<'a> {
        Spooler { input_reader: self.input_reader, scratch: self.scratch, loading: self.loading }
    }
}

impl Kind {
    /// The source for resolved options. It takes what it needs of `imported`, and adds its notes to
    /// `input_set`.
    pub(crate) fn source(
        self,
        options: &Options,
        imported: Imported,
        input_set: &mut InputSet,
        setup: SetupContext,
    ) -> Result<Box<dyn Source>> {
        Ok(match self {
            Self::Text | Self::Labels => Box::new(text::TextSource::new(
                self,
                options,
                imported,
                input_set,
                setup.input_reader,
            )?),
            Self::Conllu => {
                Box::new(conllu::Conllu::new(options, imported.tables, &mut input_set.notes)?)
            }
            Self::Lattice => Box::new(match setup.survey {
                Some(survey) => survey.load()?,
                None => lattice::Lattices::new(options, input_set, setup)?,
            }),
            Self::Recordio => Box::new(recordio::Recordio::new(options, imported, input_set)?),
            Self::Table => Box::new(table::TableSource::new(options, imported, input_set)?),
        })
    }
}

pub(crate) trait Source: Send + Sync {
    /// The columns that it fills, the mapped ones first. After those the build adds their offsets and
    /// `row`; and `source` and `line`, if its records are [lines](RecordPosition::Line).
    ///
    /// A list that has both a shape and offsets keeps its shape only if every row turns out to fit.
    /// The type of a foreign one may depend on the findings. A column of int32 becomes one of int64 if
    /// a batch gives it a value that needs that.
    fn columns(&self, stats: &ScanStats) -> Vec<Column>;

    /// Which of a batch's columns holds its column with this number. A source may give a column in two
    /// forms, and choose one when it has seen all the input.
    fn batch_column(&self, column: usize, _stats: &ScanStats) -> usize {
        column
    }

    /// The Parquet types of those of its columns that are foreign.
    fn passthrough(&self, _stats: &ScanStats) -> Vec<PassthroughColumn> {
        Vec::new()
    }

    /// Its tables of terms, and how each is made.
    fn tables(&self) -> Vec<(&str, &VocabSource)> {
        Vec::new()
    }

    fn unit(&self) -> RecordPosition;

    /// A hash of whatever shapes the output, and is neither an option nor in an input.
    fn identity(&self) -> u64 {
        0
    }

    /// Whatever else it has learnt from all inputs that shapes the rows of one. A piece is not used
    /// again if this has changed.
    fn config_hash(&self) -> String {
        String::new()
    }

    /// If it has read all inputs to prepare, stores what it learnt, so that executors need not.
    fn survey(&self, _log: &LogWriter) -> Result<Option<LogPosition>> {
        Ok(None)
    }

    /// Cuts an input into ranges that can be read apart. Together they are its bytes, or those of the
    /// records that it lists.
    fn ranges(&self, inputs: SourceInputs, number: usize) -> Result<Vec<Range<u64>>>;

    /// If the rows of a range depend on nothing but its own bytes and a file's layout, such as its
    /// header, a description of that layout.
    fn layout(&self, _inputs: SourceInputs, _number: usize) -> Result<Option<String>> {
        Ok(None)
    }

    /// Looks at the first records before the build starts, and may refuse them. `parts` are the input,
    /// in order.
    fn check_start(
        &self,
        _inputs: SourceInputs,
        _parts: &mut (dyn Iterator<Item = &Part> + Send),
    ) -> Result<()> {
        Ok(())
    }

    /// What the digests of the ranges of an input add up to.
    fn digest(&self, inputs: SourceInputs, number: usize, on_read: OnRead) -> Result<Digest> {
        Digest::of(&inputs.all[number], on_read)
    }

    /// Reads `parts` in order, and hands the parsing of each block to `emit`. Gives a result for each
    /// part, up to the first that fails.
    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<Result<(Digest, SkippedFiles)>>;

    /// Fills the columns that its batches left out, which may hold other rows, for these rows of a
    /// split. Or it gives a column the form that only the whole input could decide.
    fn supply(
        &self,
        _split: usize,
        _rows: Range<usize>,
        _stats: &ScanStats,
        _cells: &mut [ColumnBuffer],
    ) -> Result<()> {
        Ok(())
    }

    /// Sees its finished tables, in order, before they are written. It may add to them or drop the
    /// last, but not change an id.
    fn finish<'s>(
        &'s self,
        _tables: &mut Vec<(&'s str, Vocabulary)>,
        _stats: &ScanStats,
        _notes: &mut Vec<String>,
    ) -> Result<()> {
        Ok(())
    }

    /// Its other tables.
    fn extras(&self) -> Vec<ExtraTable<'_>> {
        Vec::new()
    }

    /// Whether its inputs are the shards of an export.
    fn restores_export(&self) -> bool {
        false
    }

    /// If it leaves records in their archives, the way from the dataset's folder to theirs.
    fn archive_folder(&self) -> Option<&str> {
        None
    }
}

/// What a source counts to say where a record is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordPosition {
    /// Lines of text, which each row remembers.
    Line,
    /// The source's faults say themselves where they are.
    Record,
}

/// The files of a build, and how to read them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SourceInputs<'a> {
    pub all: &'a [Input],
    pub input_reader: &'a InputReader,
    pub options: &'a Options,
}

impl SourceInputs<'_> {
    /// The size at which a block is full. With its words and ids, such a block stays near the
    /// processor. Shards end where blocks do, so small shards need small blocks.
    fn block_bytes(&self) -> usize {
        self.block_bytes_for(self.options.keep.as_ref().map_or(0, Vec::len))
    }

    /// The same for rows of so many `columns`. Each column of a block has a fixed cost, so a block
    /// grows with them.
    fn block_bytes_for(&self, columns: usize) -> usize {
        let most = BLOCK_BYTES.max(columns * COLUMN_BYTES);
        (self.options.shard_bytes() / 4).clamp(1, most as u64) as usize
    }
}

const BLOCK_BYTES: usize = 256 << 10;
const COLUMN_BYTES: usize = 2 << 10;
/// The bytes of all columns that take as much of a row group as one value. This bounds wide rows.
const BYTES_PER_VALUE: usize = 32;

/// The bytes that `columns` take in memory.
fn bytes_of(columns: &[ColumnBuffer]) -> usize {
    columns.iter().map(|cells| cells.values.bytes().len() + 8 * cells.lengths.len()).sum()
}

/// The parsing of one block, which any thread may do.
pub(crate) struct ParseJob<'s> {
    /// The memory that it holds while it waits.
    pub bytes: usize,
    pub parse: Box<dyn FnOnce(ParseContext) -> Result<RowBatch> + Send + 's>,
}

/// Takes the work. Its error ends the reading, for a failure that is on record already.
pub(crate) type Emit<'s, 'e> = &'e mut dyn FnMut(ParseJob<'s>) -> io::Result<()>;

impl<'s> ParseJob<'s> {
    fn new(bytes: usize, parse: impl FnOnce(ParseContext) -> Result<RowBatch> + Send + 's) -> Self {
        Self { bytes, parse: Box::new(parse) }
    }

    /// Whether its block has grown to hold a very long record, and so should not be queued.
    pub fn is_huge(&self) -> bool {
        is_huge(self.bytes)
    }
}

fn is_huge(bytes: usize) -> bool {
    bytes > 32 * BLOCK_BYTES
}

/// Calls `read` for each part, up to the first that fails.
fn until_failure<T>(parts: &[Part], mut read: impl FnMut(&Part) -> Result<T>) -> Vec<Result<T>> {
    let mut results = Vec::new();
    for part in parts {
        results.push(read(part));
        if results.last().is_some_and(Result::is_err) {
            break;
        }
    }
    results
}

/// A table that no recipe makes.
pub(crate) struct ExtraTable<'s> {
    pub name: &'static str,
    pub columns: Vec<Column>,
    /// The rows and the cells of each row group.
    pub groups: Box<dyn Iterator<Item = (usize, Vec<ColumnBuffer>)> + 's>,
}

/// What goes with a block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParseContext<'a> {
    /// One for each table that is not [given](VocabSource::given). A coded column gets its ids from it.
    pub counters: &'a [&'a WordCounter],
    /// Whether the block's split counts towards the tables.
    pub counted: bool,
    /// The splits that take some of its records. Only the kinds with `--holdout` get any.
    pub holdouts: &'a [Holdout],
}

/// The rows of one block.
#[derive(Debug)]
pub(crate) struct RowBatch {
    /// One for each of the source's columns, but for those that it supplies later.
    pub columns: Vec<ColumnBuffer>,
    /// If records are lines, each row's first, counted from 0 in its segment.
    pub lines: Vec<u32>,
    /// One for each of the block's segments.
    pub segment_counts: Vec<SegmentCounts>,
    /// How much of a shard's size it takes.
    pub bytes: usize,
    /// It takes at least this much of a row group, whatever its columns hold.
    pub weight: usize,
    /// The characters that a tokenizer left out of its rows.
    pub dropped: u64,
    /// The rows of each of the block's shares. Their tallies count nothing else.
    pub holdout_rows: Vec<RowBatch>,
    pub stats: ScanStats,
}

impl RowBatch {
    fn new(
        columns: Vec<ColumnBuffer>,
        lines: Vec<u32>,
        segment_counts: Vec<SegmentCounts>,
    ) -> Self {
        let bytes =
            segment_counts.iter().map(|segment_count| segment_count.segment.range.len()).sum();
        Self {
            columns,
            lines,
            segment_counts,
            bytes,
            weight: 0,
            dropped: 0,
            holdout_rows: Vec::new(),
            stats: ScanStats::default(),
        }
    }

    /// `rows` makes the batch of each [destination](holdout::destination).
    fn per_destination(
        parse_context: ParseContext,
        mut rows: impl FnMut(usize, ParseContext) -> Result<Self>,
    ) -> Result<Self> {
        let own = rows(0, parse_context)?;
        let holdout_rows =
            (1..).zip(parse_context.holdouts).map(|(place, &Holdout { counted, .. })| {
                Ok(Self { bytes: 0, ..rows(place, ParseContext { counted, ..parse_context })? })
            });
        Ok(Self { holdout_rows: holdout_rows.collect::<Result<_>>()?, ..own })
    }
}

/// What became of the records of one segment.
#[derive(Debug)]
pub(crate) struct SegmentCounts {
    pub segment: Segment,
    /// Its lines or, in a binary file, its records.
    pub lines: u32,
    pub rows: u32,
    pub skipped: u32,
    /// Each with the line of its fault, counted from 0 in the segment.
    pub rejected: Vec<(u32, RecordError)>,
}

impl SegmentCounts {
    /// Before any record. A segment that has a fault in place of text is one rejected record.
    fn new(segment: &Segment, lines: usize) -> Self {
        let rejected = segment.error.iter().map(|error| (0, error.clone())).collect();
        Self { segment: segment.clone(), lines: lines as u32, rows: 0, skipped: 0, rejected }
    }

    /// That of the destination `place`, which gets so many of its rows. The rest stays with 0.
    fn share(&self, place: usize, rows: usize) -> Self {
        let (segment, lines, rows) = (self.segment.clone(), self.lines, rows as u32);
        match place {
            0 => Self {
                segment,
                lines,
                rows,
                skipped: self.skipped,
                rejected: self.rejected.clone(),
            },
            _ => Self {
                segment: Segment { replaced: 0, ..segment },
                lines,
                rows,
                skipped: 0,
                rejected: Vec::new(),
            },
        }
    }
}
