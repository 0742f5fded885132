//! The totals stage: adds up the pieces' summaries in input order, which fixes each piece's first
//! row and line numbers.

use shardc_reader::format::manifest::Counts;

use super::attempt::{ColumnStats, InputNotes, ScannedPiece};
use super::context::Context;
use super::plan::Piece;
use super::rejected::ResolvedRejectedRef;
use crate::error::{Error, Result};
use crate::input::{Digest, UnreadableFile, changed_error};
use crate::options::TRAIN;
use crate::sources::ScanStats;
use crate::storage::log::LogPosition;
use crate::util::pluralize;
use crate::vocab::{Histogram, PackedWords};

#[derive(Debug, Default)]
pub(super) struct Totals {
    /// The record counts of each split. Tokens that were spilled are counted later, in the write stage.
    pub counts: Vec<Counts>,
    /// The number of rows in the splits whose words were counted.
    pub counted_rows: u64,
    pub pieces: Vec<PieceOffsets>,
    /// The journal entry of each piece's scan, and whether it was restored from a checkpoint.
    pub entries: Vec<(LogPosition, bool)>,
    pub fingerprint: String,
    pub data_fingerprint: String,
    /// The digest of each input.
    pub digests: Vec<Digest>,
    pub rejected: Vec<ResolvedRejectedRef>,
    pub input_notes: InputNotes,
    pub column_stats: Vec<ColumnStats>,
    pub stats: ScanStats,
    /// The counts of each table's final ids.
    pub id_counts: Vec<Histogram>,
    first_rejected: Option<Error>,
    /// The number of lines of the current file so far.
    lines: u64,
}

/// Where a piece starts in the dataset, which depends on the pieces before it.
#[derive(Debug)]
pub(super) struct PieceOffsets {
    /// The position of the piece's layout. `None` if its spilled rows were not kept.
    pub layout: Option<LogPosition>,
    /// The number of lines of the piece's first file that are in earlier pieces.
    pub lines_before: u64,
    /// The split and the first row of each shard.
    pub shards: Vec<(usize, u64)>,
    /// The piece's tags for each table.
    pub tags: Vec<PackedWords>,
}

impl Totals {
    /// Adds up the pieces' journal `entries`. Fails with the first error in input order.
    pub fn new(
        context: &Context,
        pieces: &[Piece],
        entries: Vec<(LogPosition, bool)>,
    ) -> Result<Self> {
        let mut totals = Self {
            counts: vec![Counts::default(); context.splits.len()],
            digests: vec![Digest::default(); context.inputs.len()],
            id_counts: context.description.vocabs.iter().map(|_| Histogram::default()).collect(),
            ..Self::default()
        };
        for UnreadableFile { split, .. } in &context.input_set.unreadable {
            totals.counts[*split] += Counts { read: 1, rejected: 1, ..Counts::default() };
        }
        for (index, piece) in pieces.iter().enumerate() {
            // Entries are missing only after a failure, which a retried task may not have hit
            // again.
            let origin = &context.inputs[piece.parts[0].input].origin;
            let (entry, _) = entries.get(index).ok_or_else(|| changed_error(origin))?;
            totals.add(context, piece, entry)?;
            context.progress.check_cancelled()?;
        }
        totals.entries = entries;
        totals.data_fingerprint = context.fingerprinter.data_fingerprint(context, &totals.digests);
        totals.fingerprint = context.fingerprinter.fingerprint(&totals.data_fingerprint);
        let splits = totals.counts.iter().zip(context.counted_splits());
        totals.counted_rows = splits.filter(|(_, is)| *is).map(|(counts, _)| counts.rows).sum();
        if totals.counts.iter().any(|counts| counts.rows > 0) {
            Ok(totals)
        } else {
            Err(totals.no_rows_error(context))
        }
    }

    fn add(&mut self, context: &Context, piece: &Piece, entry: &LogPosition) -> Result<()> {
        let scanned = ScannedPiece::load(entry)?;
        let layout = scanned.layout_position(entry);
        let mut summary = scanned.summary;
        summary.restore_paths(context, piece);
        let before = if summary.continues_file { self.lines } else { 0 };
        if let Some(failure) = summary.failure {
            return Err(failure.into_error(context, before));
        }
        self.lines = summary.last_line.absolute(self.lines);
        let splits = context.destinations(piece.split);
        let mut rows = Vec::from_iter(self.counts.iter().map(|counts| counts.rows));
        let shards = summary.shards.iter().map(|&(destination, shard_rows)| {
            let split = splits[destination];
            rows[split] += shard_rows as u64;
            (split, rows[split] - shard_rows as u64)
        });
        let shards = shards.collect();
        let tags = summary.tags;
        self.pieces.push(PieceOffsets { layout, lines_before: before, shards, tags });

        splits.iter().zip(summary.counts).for_each(|(&split, counts)| self.counts[split] += counts);
        let parts = piece.parts.iter().zip(summary.digests);
        parts.for_each(|(part, digest)| self.digests[part.input].append(digest));
        self.rejected.extend(summary.rejected.into_iter().map(|some| some.resolve(entry, before)));
        if self.first_rejected.is_none() {
            self.first_rejected =
                summary.first_rejected.map(|failure| failure.into_error(context, before));
        }
        self.input_notes.merge(summary.input_notes);
        ColumnStats::merge(&mut self.column_stats, summary.column_stats.into_iter());
        self.stats.merge(summary.stats);
        self.id_counts.iter_mut().zip(summary.id_counts).for_each(|(all, ids)| all.add(ids));
        Ok(())
    }

    fn no_rows_error(&self, context: &Context) -> Error {
        let inputs = match context.inputs {
            [only] => only.origin.to_string(),
            all => format!("{} and {} more", all[0].origin, all.len() - 1),
        };
        let cause = match (&self.first_rejected, self.counts.iter().map(|c| c.skipped).sum()) {
            (Some(first), _) => format!("every record is rejected or blank. The first: {first}"),
            (None, 0_u64) if !context.description.has_lines => {
                "the input is empty. Check the path".into()
            }
            (None, 0) => "the input is empty, or holds only blank lines. Check the path".into(),
            (None, skipped) if context.config.input.labels.is_some() => {
                format!(
                    "all records ({skipped}) are blank, or have a class that is not in --labels. \
                     Check the input and --labels"
                )
            }
            (None, blank) => {
                format!("the input holds only blank rows ({blank}). Check the path")
            }
        };
        Error::corpus(format!("{inputs}: there are no rows: {cause}"))
    }

    pub fn notes(&self, context: &Context) -> impl Iterator<Item = String> {
        let InputNotes { empty_files, first_empty, first_repaired, .. } = &self.input_notes;
        let empty = first_empty.as_ref().map(|first| match empty_files {
            1 => format!("1 file is empty: {first}"),
            n => format!("{n} files are empty, such as {first}"),
        });
        let replaced = pluralize(self.counts.iter().map(|c| c.replaced).sum(), "bad byte sequence");
        let repaired = first_repaired
            .as_ref()
            .map(|first| format!("--lossy replaced {replaced} with U+FFFD, the first in {first}"));
        let config = &context.config.input;
        let is_holdout_or_train =
            |name: &str| name == TRAIN || config.holdout.iter().any(|(holdout, _)| holdout == name);
        let mut splits =
            context.splits.iter().zip(&self.counts).filter(|_| !config.holdout.is_empty());
        let empty_split =
            splits.find(|(name, counts)| counts.rows == 0 && is_holdout_or_train(name));
        let empty_split =
            empty_split.map(|(name, _)| format!("--holdout put no rows in the split {name}"));
        let first =
            |is_plain| self.input_notes.detected.iter().find(|d| (d.format == "text") == is_plain);
        let mixed = first(true).zip(first(false)).map(|(plain, other)| {
            format!(
                "{} was read as plain text, and {} as {}",
                plain.first_file, other.first_file, other.format
            )
        });
        empty.into_iter().chain(repaired).chain(empty_split).chain(mixed)
    }
}
