//! Puts what was counted in order: gives each block its first row and lines, and its place in a
//! row group and a shard.

use std::sync::Arc;

use shardc_reader::format::manifest::{Column, Counts, Type};

use super::Context;
use super::count::{CountedBlock, CountedLot};
use super::plan::Piece;
use super::spill::Extent;
use crate::cells::GROUP_VALUES;
use crate::input::{Digest, Fault, PassedOver, Stream};
use crate::options::TRAIN;
use crate::printing::counted;
use crate::source::{Tally, Unit};
use crate::{Error, OnError, Result};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// By split: its records. Tokens are counted as they are encoded.
    pub counts: Vec<Counts>,
    /// The rows of the splits whose words were counted.
    pub counted_rows: u64,
    /// By split, then in order. Every split has at least one.
    pub shards: Vec<Shard>,
    /// One for each input.
    pub digests: Vec<Digest>,
    pub rejected: Vec<Rejected>,
    pub passed_over: PassedOver,
    empty_files: Vec<Arc<Stream>>,
    /// Where `--lossy` first replaced something.
    first_mended: Option<Arc<Stream>>,
    /// The lines of the current stream so far.
    lines: u64,
}

#[derive(Debug)]
pub(super) struct Shard {
    pub split: usize,
    pub groups: Vec<Group>,
}

/// The blocks that make one row group.
#[derive(Debug, Default)]
pub(super) struct Group {
    pub first_row: u64,
    pub rows: usize,
    /// The size of its text.
    pub bytes: u64,
    /// For each block, an extent for each of the source's columns.
    pub columns: Vec<Vec<Extent>>,
    pub lines: Vec<Extent>,
    pub runs: Vec<Run>,
    values: usize,
}

/// Consecutive rows of one stream.
#[derive(Debug)]
pub(super) struct Run {
    pub stream: Arc<Stream>,
    /// The number of the line that the rows' spilled lines count from.
    pub first_line: u64,
    pub rows: u32,
}

#[derive(Debug)]
pub(super) struct Rejected {
    pub stream: Arc<Stream>,
    pub line: u64,
    pub fault: Fault,
}

impl Ledger {
    /// Fails with the first error in the order of the input.
    pub fn new(context: &Context, pieces: &[Piece], counted: Vec<Vec<CountedLot>>) -> Result<Self> {
        let mut ledger = Self {
            counts: vec![Counts::default(); context.splits.len()],
            digests: vec![Digest::default(); context.inputs.len()],
            ..Self::default()
        };
        for (piece, counted) in pieces.iter().zip(counted) {
            ledger.add_piece(context, piece, counted)?;
        }
        for (split, counted) in context.counted_splits().into_iter().enumerate() {
            match ledger.counts[split].rows {
                0 => ledger.shards.push(Shard { split, groups: Vec::new() }),
                rows if counted => ledger.counted_rows += rows,
                _ => {}
            }
        }
        ledger.shards.sort_by_key(|shard| shard.split);
        match ledger.counts.iter().any(|counts| counts.rows > 0) {
            true => Ok(ledger),
            false => Err(ledger.no_rows(context)),
        }
    }

    fn add_piece(&mut self, context: &Context, piece: &Piece, lots: Vec<CountedLot>) -> Result<()> {
        // By split: the shard that is being filled, and the bytes of the piece at which it ends. A
        // compressed piece may unpack to the text of many shards.
        let (mut bytes, mut open) = (0_u64, vec![(0, 0); context.splits.len()]);
        for (parts, mut counted) in piece.lots().zip(lots) {
            counted.blocks.sort_by_key(|(number, _)| *number);
            for (_, block) in counted.blocks {
                let block = block?;
                let first_lines = self.add_lines(&block);
                let held = block.held.iter().map(|(split, held)| (*split, held));
                for (split, rows) in [(piece.split, &block)].into_iter().chain(held) {
                    let first_row = self.counts[split].rows;
                    let runs = self.add_records(context, split, rows, &first_lines)?;
                    let (shard, end) = &mut open[split];
                    if !runs.is_empty() {
                        if bytes >= *end {
                            *shard = self.shards.len();
                            *end = (bytes + 1).next_multiple_of(context.options.shard_bytes());
                            self.shards.push(Shard { split, groups: Vec::new() });
                        }
                        self.shards[*shard].add_block(first_row, rows, runs);
                    }
                }
                bytes += block.bytes as u64;
            }
            for (part, result) in parts.iter().zip(counted.parts) {
                let (digest, passed_over) = result?;
                self.digests[part.input].append(digest);
                self.passed_over.merge(passed_over);
            }
        }
        Ok(())
    }

    /// Returns the number of each segment's first line.
    fn add_lines(&mut self, block: &CountedBlock) -> Vec<u64> {
        let first_line = |Tally { segment, lines, .. }: &Tally| {
            if segment.starts_stream {
                self.lines = segment.stream.layout.header_lines() as u64;
                if segment.range.is_empty() && segment.fault.is_none() {
                    self.empty_files.push(segment.stream.clone());
                }
            }
            self.lines += u64::from(*lines);
            self.lines - u64::from(*lines) + 1
        };
        block.tallies.iter().map(first_line).collect()
    }

    fn add_records(
        &mut self,
        context: &Context,
        split: usize,
        block: &CountedBlock,
        first_lines: &[u64],
    ) -> Result<Vec<Run>> {
        let skip = context.options.on_error == Some(OnError::Skip);
        let mut runs = Vec::new();
        for (tally, &first_line) in block.tallies.iter().zip(first_lines) {
            let segment = &tally.segment;
            let stream = || segment.stream.clone();
            for (line, fault) in tally.rejected.iter().cloned() {
                let rejected =
                    Rejected { stream: stream(), line: first_line + u64::from(line), fault };
                if !skip || !rejected.fault.can_skip() {
                    return Err(rejected.error(context));
                }
                self.rejected.push(rejected);
            }
            if tally.rows > 0 {
                runs.push(Run { stream: stream(), first_line, rows: tally.rows });
            }
            let (rows, skipped, rejected) =
                (tally.rows.into(), tally.skipped.into(), tally.rejected.len() as u64);
            let (read, replaced) = (rows + skipped + rejected, segment.replaced.into());
            if replaced > 0 {
                self.first_mended.get_or_insert_with(stream);
            }
            self.counts[split] +=
                Counts { read, rows, skipped, rejected, replaced, ..Counts::default() };
        }
        Ok(runs)
    }

    fn no_rows(&self, context: &Context) -> Error {
        let inputs = match context.inputs {
            [only] => only.origin.to_string(),
            all => format!("{} and {} more", all[0].origin, all.len() - 1),
        };
        let cause = match (
            self.rejected.first(),
            self.counts.iter().map(|counts| counts.skipped).sum(),
        ) {
            (Some(first), _) => {
                let (stream, fault) = (first.stream.clone(), first.fault.clone().for_good());
                let first = Rejected { stream, fault, ..*first }.error(context);
                format!("every record is rejected or blank. The first: {first}")
            }
            (None, 0_u64) if context.source.unit() == Unit::Record => {
                "the input is empty. Check the path".into()
            }
            (None, 0) => "the input is empty, or holds only blank lines. Check the path".into(),
            (None, skipped) if context.options.labels.is_some() => {
                format!(
                    "all records ({skipped}) are blank, or have a class that is not in --labels. Check those"
                )
            }
            (None, blank) => {
                format!("the input holds only blank rows ({blank}). Check the path")
            }
        };
        Error::corpus(format!("{inputs}: there are no rows: {cause}"))
    }

    /// The source's column with this number, as its values turned out to be.
    pub fn settle(&self, number: usize, mut column: Column) -> Column {
        let blocks = self.shards.iter().flat_map(|s| &s.groups).flat_map(|g| &g.columns);
        let extents = || blocks.clone().filter_map(|extents| extents.get(number));
        let all_have = |length| extents().all(|extent| extent.length.map(|n| n as usize) == length);
        if column.shape.is_some() && !all_have(column.length()) {
            column.shape = None;
        } else if column.shape.is_some() && !column.is_ids() {
            // The views of text find the rows of `ids` by their offsets.
            column.offsets = None;
        }
        match (column.ty, extents().map(|extent| extent.width).max()) {
            (Type::Int32, Some(8)) => column.ty = Type::Int64,
            (Type::Int32List, width @ Some(8)) => {
                (column.ty, column.width) = (Type::Int64List, width)
            }
            (Type::Int32List, width @ Some(_)) if column.mapped => column.width = width,
            _ => {}
        }
        column
    }

    pub fn notes(&self, context: &Context) -> impl Iterator<Item = String> {
        let replaced = counted(self.counts.iter().map(|c| c.replaced).sum(), "bad byte sequence");
        let mended = self.first_mended.as_ref().map(|first| {
            format!("--lossy replaced {replaced} with U+FFFD, the first in {}", first.origin)
        });
        let options = context.options;
        let is_shared =
            |name: &str| name == TRAIN || options.holdout.iter().any(|(own, _)| own == name);
        let mut splits =
            context.splits.iter().zip(&self.counts).filter(|_| !options.holdout.is_empty());
        let barren = splits.find(|(name, counts)| counts.rows == 0 && is_shared(name));
        let barren = barren.map(|(name, _)| format!("--holdout leaves the split {name} no row"));
        self.empty_files_note().into_iter().chain(mended).chain(barren)
    }

    fn empty_files_note(&self) -> Option<String> {
        let first = &self.empty_files.first()?.origin;
        Some(match self.empty_files.len() {
            1 => format!("1 file is empty: {first}"),
            n => format!("{n} files are empty, such as {first}"),
        })
    }
}

impl Shard {
    fn add_block(&mut self, first_row: u64, block: &CountedBlock, runs: Vec<Run>) {
        let (rows, values) =
            (runs.iter().map(|run| run.rows as usize).sum::<usize>(), block.weight);
        if self.groups.last().is_none_or(|group| group.values + values > GROUP_VALUES) {
            self.groups.push(Group { first_row, ..Group::default() });
        }
        let last = self.groups.len() - 1;
        let group = &mut self.groups[last];
        group.rows += rows;
        group.values += values;
        group.bytes += block.bytes as u64;
        group.columns.push(block.columns.clone());
        group.lines.push(block.lines);
        group.runs.extend(runs);
    }
}

impl Rejected {
    fn error(&self, context: &Context) -> Error {
        let line = (context.source.unit() == Unit::Line).then_some(self.line);
        self.fault.error(&self.stream.origin, line)
    }
}
