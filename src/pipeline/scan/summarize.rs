//! Puts the blocks of one piece in order, numbers their lines, and assigns them to row groups and
//! shards.

use std::collections::BTreeMap;

use shardc_reader::format::manifest::Counts;

use super::final_ids::{HeldIds, IdGroups, IdWriter};
use crate::error::{Error, Result};
use crate::input::{Digest, RecordError, SkippedFiles};
use crate::pipeline::attempt::{
    ColumnStats, DeferredError, LineNumber, PieceLayout, PieceSummary, ShardLayout, SourceRun,
    SpilledBlock,
};
use crate::pipeline::context::Context;
use crate::pipeline::plan::Piece;
use crate::pipeline::rejected::RejectedRef;
use crate::sources::{ScanStats, SegmentCounts};

/// What the threads hand to a piece's [`Summarizer`].
pub(super) enum Scanned {
    Block(Result<Box<ScannedBlock>>),
    /// Follows the blocks of a read group. Has each part's digest and skipped files, or the error
    /// that ended the reading.
    End(Vec<Result<(Digest, SkippedFiles)>>),
}

#[derive(Debug)]
pub(super) struct ScannedBlock {
    pub bytes: usize,
    /// How much of a row group's capacity the block takes.
    pub weight: usize,
    pub block: SpilledBlock,
    /// The ids that were left out of `block`, because they are final.
    pub ids: Option<HeldIds>,
    /// The counts of each segment. Each keeps at most two rejected records: the first, and the
    /// first that cannot be skipped.
    pub segment_counts: Vec<SegmentCounts>,
    /// By segment index: the number of rejected records, and their offset in the journal.
    pub rejected: BTreeMap<usize, (u64, u64)>,
    /// The characters that the tokenizer dropped and, for final ids, the tokens.
    pub tokens: Counts,
    pub stats: ScanStats,
    /// The rows that go to each holdout split.
    pub holdout_blocks: Vec<ScannedBlock>,
}

/// Adds up the blocks of one piece in order, as they arrive in any order.
pub(super) struct Summarizer<'a> {
    context: &'a Context<'a>,
    /// The name of the piece's split.
    split: &'a str,
    summary: PieceSummary,
    layout: PieceLayout,
    /// The total size of the blocks added so far.
    bytes: u64,
    /// For each destination: the shard being filled, and the value of `bytes` at which it ends. One
    /// compressed piece may unpack to many shards.
    open_shards: Vec<(usize, u64)>,
    /// What has arrived before its turn, by read group and number within that.
    early: BTreeMap<(usize, usize), Scanned>,
    next: (usize, usize),
    /// The first error that is not the input's fault.
    error: Option<Error>,
    pub ids: IdGroups,
}

impl<'a> Summarizer<'a> {
    pub fn new(context: &'a Context, piece: &Piece) -> Self {
        let destinations = context.destinations(piece.split).len();
        Self {
            context,
            split: &context.splits[piece.split],
            summary: PieceSummary {
                counts: vec![Counts::default(); destinations],
                ..PieceSummary::default()
            },
            layout: PieceLayout::default(),
            bytes: 0,
            open_shards: vec![(0, 0); destinations],
            early: BTreeMap::new(),
            next: (0, 0),
            error: None,
            ids: IdGroups::default(),
        }
    }

    /// Takes item `number` of the piece's `read_group`, and adds all items whose turn has come. Adds
    /// nothing after the first failure.
    pub fn add(&mut self, read_group: usize, number: usize, scanned: Scanned) {
        self.early.insert((read_group, number), scanned);
        while self.error.is_none()
            && self.summary.failure.is_none()
            && let Some(scanned) = self.early.remove(&self.next)
        {
            match self.add_in_order(scanned) {
                Ok(()) => {}
                Err(Error::Input { file, line, message }) => {
                    let line = line.map(|number| LineNumber { number, is_relative: false });
                    self.summary.failure =
                        Some(DeferredError { file, line, message, needs_encoding_advice: false });
                }
                Err(error) => self.fail(error),
            }
        }
    }

    pub fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    /// Returns the piece's summary and layout, except for their id counts, tags and `words_end`. The
    /// first input error is the summary's `failure`.
    pub fn finish(self, id_writer: Option<&IdWriter>) -> Result<(PieceSummary, PieceLayout)> {
        let Self { mut summary, mut layout, error, ids, .. } = self;
        error.map_or(Ok(()), Err)?;
        if let Some(writer) = id_writer.filter(|_| summary.failure.is_none()) {
            ids.finish(writer, &mut layout.shards)?;
        }
        summary.shards =
            layout.shards.iter().map(|shard| (shard.destination, shard.rows())).collect();
        Ok((summary, layout))
    }

    fn add_in_order(&mut self, scanned: Scanned) -> Result<()> {
        match scanned {
            Scanned::Block(block) => {
                self.next.1 += 1;
                self.summary.failure = self.add_block(*block?).err();
            }
            Scanned::End(parts) => {
                self.next = (self.next.0 + 1, 0);
                for part in parts {
                    let (digest, skipped_files) = part?;
                    self.summary.digests.push(digest);
                    self.summary.input_notes.skipped_files.merge(skipped_files);
                }
            }
        }
        Ok(())
    }

    fn add_block(&mut self, mut main_block: ScannedBlock) -> Result<(), DeferredError> {
        let first_lines = Vec::from_iter(
            main_block.segment_counts.iter().map(|segment_count| self.add_lines(segment_count)),
        );
        let size = main_block.bytes as u64;
        let holdout_blocks = std::mem::take(&mut main_block.holdout_blocks);
        for (destination, rows) in [main_block].into_iter().chain(holdout_blocks).enumerate() {
            let ScannedBlock {
                bytes,
                weight,
                block,
                ids,
                segment_counts,
                rejected,
                tokens,
                stats,
                ..
            } = rows;
            self.summary.counts[destination] += tokens;
            self.summary.stats.merge(stats);
            let mut runs = Vec::new();
            for (number, (segment_count, &first_line)) in
                segment_counts.iter().zip(&first_lines).enumerate()
            {
                runs.extend(self.add_records(destination, segment_count, first_line)?);
                if let Some(&(count, offset)) = rejected.get(&number) {
                    let source = segment_count.segment.stream.origin.name.clone();
                    self.summary.rejected.push(RejectedRef { source, first_line, offset });
                    self.summary.counts[destination] +=
                        Counts { read: count, rejected: count, ..Counts::default() };
                }
            }
            if runs.is_empty() {
                continue;
            }
            let (shard, end) = &mut self.open_shards[destination];
            if self.bytes >= *end {
                *shard = self.layout.shards.len();
                *end = (self.bytes + 1).next_multiple_of(self.context.config.shard_size);
                self.layout.shards.push(ShardLayout {
                    destination,
                    groups: Vec::new(),
                    prefix: None,
                });
            }
            ColumnStats::merge(
                &mut self.summary.column_stats,
                block.columns.iter().map(ColumnStats::of),
            );
            self.layout.shards[*shard].add(block, runs, bytes, weight);
            ids.into_iter().for_each(|ids| self.ids.add(&self.layout.shards[*shard], ids));
        }
        self.bytes += size;
        Ok(())
    }

    /// Advances the line count past a segment, and returns the segment's first line.
    fn add_lines(&mut self, SegmentCounts { segment, lines, .. }: &SegmentCounts) -> LineNumber {
        let PieceSummary { last_line, continues_file, input_notes, counts, .. } = &mut self.summary;
        if segment.starts_stream {
            let header = segment.stream.record_format.header();
            let [number, titles] =
                header.map_or([0; 2], |h| [h.lines as u64, h.title_lines as u64]);
            *last_line = LineNumber { number, is_relative: false };
            counts[0] += Counts { read: titles, skipped: titles, ..Counts::default() };
            match (&segment.error, segment.range.is_empty()) {
                (Some(_), _) => {}
                (None, true) => {
                    input_notes.empty_files += 1;
                    input_notes
                        .first_empty
                        .get_or_insert_with(|| segment.stream.origin.to_string());
                }
                (None, false) => input_notes.add_detected(segment.stream.detected(self.split)),
            }
        }
        *continues_file |= last_line.is_relative;
        std::mem::replace(last_line, last_line.plus(*lines)).plus(1)
    }

    fn add_records(
        &mut self,
        destination: usize,
        segment_count: &SegmentCounts,
        first_line: LineNumber,
    ) -> Result<Option<SourceRun>, DeferredError> {
        let origin = &segment_count.segment.stream.origin;
        let summary = &mut self.summary;
        for (line, error) in &segment_count.rejected {
            let line = first_line.plus(*line);
            let failure = |error: &RecordError| DeferredError {
                file: origin.to_string(),
                line: self.context.description.has_lines.then_some(line),
                message: error.message(),
                needs_encoding_advice: false,
            };
            if !self.context.skips_record(error) {
                return Err(match error {
                    RecordError::Utf8 { .. } => DeferredError {
                        message: error.to_string(),
                        needs_encoding_advice: true,
                        ..failure(error)
                    },
                    _ => failure(error),
                });
            }
            summary.first_rejected.get_or_insert_with(|| failure(&error.clone().into_fatal()));
        }
        let rows = segment_count.rows.into();
        let skipped = segment_count.skipped.into();
        let read = rows + skipped;
        let replaced = segment_count.segment.replaced.into();
        if replaced > 0 {
            summary.input_notes.first_repaired.get_or_insert_with(|| origin.to_string());
        }
        summary.counts[destination] +=
            Counts { read, rows, skipped, replaced, ..Counts::default() };
        Ok((rows > 0).then(|| SourceRun {
            source: origin.name.clone(),
            first_line,
            rows: segment_count.rows,
        }))
    }
}
