//! Puts the blocks of one piece in order, numbers their lines, and assigns them to row groups and
//! shards.

use std::collections::BTreeMap;

use shardc_reader::format::manifest::Counts;

use crate::build::Context;
use crate::build::layout::{Block, Layout, Line, Run, Shard};
use crate::build::plan::Piece;
use crate::build::rejected::Rejected;
use crate::build::summary::{Failure, Spread, Summary};
use crate::input::{Digest, Fault, PassedOver};
use crate::source::{Findings, Tally, Unit};
use crate::{Error, Result};

/// The result of scanning one read group. Complete only up to the first failure.
#[derive(Debug, Default)]
pub(super) struct CountedLot {
    /// The blocks with their sequence numbers, unordered.
    pub blocks: Vec<(usize, Result<CountedBlock>)>,
    /// Each part's digest and skipped files, or the error that ended the reading.
    pub parts: Vec<Result<(Digest, PassedOver)>>,
}

#[derive(Debug)]
pub(super) struct CountedBlock {
    pub bytes: usize,
    /// How much of a row group's capacity the block takes.
    pub weight: usize,
    pub block: Block,
    /// The counts of each segment. Each keeps at most two rejected records: the first, and the
    /// first that cannot be skipped.
    pub tallies: Vec<Tally>,
    /// By segment index: the number of rejected records, and their offset in the journal.
    pub rejected: BTreeMap<usize, (u64, u64)>,
    /// The number of characters that the tokenizer dropped.
    pub dropped: u64,
    pub findings: Findings,
    /// The rows that go to each holdout split.
    pub held: Vec<CountedBlock>,
}

struct Summarizer<'a> {
    context: &'a Context<'a>,
    /// The name of the piece's split.
    split: &'a str,
    summary: Summary,
    layout: Layout,
    /// The total size of the blocks added so far.
    bytes: u64,
    /// For each destination: the shard being filled, and the value of `bytes` at which it ends. One
    /// compressed piece may unpack to many shards.
    open: Vec<(usize, u64)>,
}

/// Builds a piece's summary and layout, except for their id counts, tags and `words_end`. The first
/// input error becomes the summary's `failure`.
pub(super) fn summarize(
    context: &Context,
    piece: &Piece,
    lots: Vec<CountedLot>,
) -> Result<(Summary, Layout)> {
    let destinations = context.destinations(piece.split).len();
    let summary = Summary { counts: vec![Counts::default(); destinations], ..Summary::default() };
    let (layout, open) = (Layout::default(), vec![(0, 0); destinations]);
    let split = &context.splits[piece.split];
    let mut summarizer = Summarizer { context, split, summary, layout, bytes: 0, open };
    let added = summarizer.add_lots(lots);
    let Summarizer { mut summary, layout, .. } = summarizer;
    summary.failure = match added {
        Err(Error::Input { file, line, message }) => {
            let line = line.map(|number| Line { number, is_relative: false });
            Some(Failure { file, line, message, lacks_remedy: false })
        }
        other => other?,
    };
    summary.shards = layout.shards.iter().map(|shard| (shard.destination, shard.rows())).collect();
    Ok((summary, layout))
}

impl Summarizer<'_> {
    fn add_lots(&mut self, lots: Vec<CountedLot>) -> Result<Option<Failure>> {
        for CountedLot { mut blocks, parts } in lots {
            blocks.sort_by_key(|(number, _)| *number);
            for (_, block) in blocks {
                if let Err(failure) = self.add_block(block?) {
                    return Ok(Some(failure));
                }
            }
            for part in parts {
                let (digest, passed_over) = part?;
                self.summary.digests.push(digest);
                self.summary.remarks.passed_over.merge(passed_over);
            }
        }
        Ok(None)
    }

    fn add_block(&mut self, mut own: CountedBlock) -> Result<(), Failure> {
        let first_lines = Vec::from_iter(own.tallies.iter().map(|tally| self.add_lines(tally)));
        let (size, held) = (own.bytes as u64, std::mem::take(&mut own.held));
        for (destination, rows) in [own].into_iter().chain(held).enumerate() {
            let CountedBlock { bytes, weight, block, tallies, rejected, dropped, findings, .. } =
                rows;
            self.summary.counts[destination].dropped += dropped;
            self.summary.findings.merge(findings);
            let mut runs = Vec::new();
            for (number, (tally, &first_line)) in tallies.iter().zip(&first_lines).enumerate() {
                runs.extend(self.add_records(destination, tally, first_line)?);
                if let Some(&(count, at)) = rejected.get(&number) {
                    let source = tally.segment.stream.origin.name.clone();
                    self.summary.rejected.push(Rejected { source, first_line, at });
                    self.summary.counts[destination] +=
                        Counts { read: count, rejected: count, ..Counts::default() };
                }
            }
            if runs.is_empty() {
                continue;
            }
            let (shard, end) = &mut self.open[destination];
            if self.bytes >= *end {
                *shard = self.layout.shards.len();
                *end = (self.bytes + 1).next_multiple_of(self.context.options.shard_bytes());
                self.layout.shards.push(Shard { destination, groups: Vec::new() });
            }
            Spread::merge(&mut self.summary.spreads, block.columns.iter().map(Spread::of));
            self.layout.shards[*shard].add(block, runs, bytes, weight);
        }
        self.bytes += size;
        Ok(())
    }

    /// Advances the line count past a segment, and returns the segment's first line.
    fn add_lines(&mut self, Tally { segment, lines, .. }: &Tally) -> Line {
        let Summary { last_line, continues, remarks, counts, .. } = &mut self.summary;
        if segment.starts_stream {
            let header = segment.stream.layout.header();
            let [number, titles] =
                header.map_or([0; 2], |h| [h.lines as u64, h.title_lines as u64]);
            *last_line = Line { number, is_relative: false };
            counts[0] += Counts { read: titles, skipped: titles, ..Counts::default() };
            match (&segment.fault, segment.range.is_empty()) {
                (Some(_), _) => {}
                (None, true) => {
                    remarks.empty_files += 1;
                    remarks.first_empty.get_or_insert_with(|| segment.stream.origin.to_string());
                }
                (None, false) => remarks.add_detected(segment.stream.detected(self.split)),
            }
        }
        *continues |= last_line.is_relative;
        std::mem::replace(last_line, last_line.plus(*lines)).plus(1)
    }

    fn add_records(
        &mut self,
        destination: usize,
        tally: &Tally,
        first_line: Line,
    ) -> Result<Option<Run>, Failure> {
        let (origin, summary) = (&tally.segment.stream.origin, &mut self.summary);
        for (line, fault) in &tally.rejected {
            let line = first_line.plus(*line);
            let failure = |fault: &Fault| Failure {
                file: origin.to_string(),
                line: (self.context.source.unit() == Unit::Line).then_some(line),
                message: fault.message(),
                lacks_remedy: false,
            };
            if !self.context.skips(fault) {
                return Err(match fault {
                    Fault::Utf8 { .. } => {
                        Failure { message: fault.to_string(), lacks_remedy: true, ..failure(fault) }
                    }
                    _ => failure(fault),
                });
            }
            summary.first_rejected.get_or_insert_with(|| failure(&fault.clone().for_good()));
        }
        let (rows, skipped) = (tally.rows.into(), tally.skipped.into());
        let (read, replaced) = (rows + skipped, tally.segment.replaced.into());
        if replaced > 0 {
            summary.remarks.first_mended.get_or_insert_with(|| origin.to_string());
        }
        summary.counts[destination] +=
            Counts { read, rows, skipped, replaced, ..Counts::default() };
        Ok((rows > 0).then(|| Run { source: origin.name.clone(), first_line, rows: tally.rows }))
    }
}
