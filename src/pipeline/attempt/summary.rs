//! The summary of scanning one piece. It does not depend on any other piece.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Column, Counts, Detected, Type};

use super::layout::LineNumber;
use super::spill::Extent;
use crate::error::Error;
use crate::input::{Digest, SkippedFiles};
use crate::pipeline::context::Context;
use crate::pipeline::plan::Piece;
use crate::pipeline::rejected::RejectedRef;
use crate::sources::ScanStats;
use crate::vocab::PackedWords;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct PieceSummary {
    /// The piece's first fatal error. If set, the other fields are incomplete.
    pub failure: Option<DeferredError>,
    /// The digest of each part.
    pub digests: Vec<Digest>,
    /// The record counts of each [destination](super::Context::destinations).
    pub counts: Vec<Counts>,
    /// The destination and row count of each shard.
    pub shards: Vec<(usize, usize)>,
    /// Whether the piece's first file starts in an earlier piece.
    pub continues_file: bool,
    /// The last line of the piece's last file.
    pub last_line: LineNumber,
    pub rejected: Vec<RejectedRef>,
    /// The first rejected record, as an error.
    pub first_rejected: Option<DeferredError>,
    pub input_notes: InputNotes,
    /// The statistics of each spilled column.
    pub column_stats: Vec<ColumnStats>,
    pub stats: ScanStats,
    /// For each table, the counts of its final ids, if they are known and needed.
    pub id_counts: Vec<Vec<(u32, u64)>>,
    /// For each table of tags, the tags that occur in the piece.
    pub tags: Vec<PackedWords>,
}

/// An [`Error::Input`] whose absolute line number is not known yet.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DeferredError {
    pub file: String,
    pub line: Option<LineNumber>,
    pub message: String,
    /// Whether `message` reports invalid UTF-8 and still lacks its advice, which depends on the
    /// other inputs.
    pub needs_encoding_advice: bool,
}

/// Facts about the input that become notes for the user.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct InputNotes {
    pub skipped_files: SkippedFiles,
    pub empty_files: u64,
    pub first_empty: Option<String>,
    /// The first file in which `--lossy` replaced bytes.
    pub first_repaired: Option<String>,
    /// The detected file formats, in order of first appearance.
    pub detected: Vec<Detected>,
}

/// The value width and list lengths seen in one column, which decide its final type and shape.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ColumnStats {
    width: Option<usize>,
    /// The blocks' [list lengths](Extent::fixed_length): one entry if all agree, otherwise at least
    /// two.
    lengths: BTreeSet<Option<u32>>,
}

/// Delimits the part index that replaces an input's path in a stored summary.
const PART: char = '\0';

impl PieceSummary {
    /// Replaces input paths with part indices. A journal may end up in a published dataset, and a
    /// later build may write the same paths differently.
    pub fn hide_paths(&mut self, context: &Context, piece: &Piece) {
        for name in self.file_names() {
            let mut inputs = piece.parts.iter().map(|part| &context.inputs[part.input]).enumerate();
            let hidden = inputs.find_map(|(part, input)| {
                let member = name.strip_prefix(&input.origin.display_name)?;
                (member.is_empty() || member.starts_with("::"))
                    .then(|| format!("{PART}{part}{PART}{member}"))
            });
            if let Some(hidden) = hidden {
                *name = hidden;
            }
        }
    }

    /// Undoes [`Self::hide_paths`], using the paths as this build was given them.
    pub fn restore_paths(&mut self, context: &Context, piece: &Piece) {
        for name in self.file_names() {
            let restored = || {
                let (part, member) = name.strip_prefix(PART)?.split_once(PART)?;
                let part = piece.parts.get(part.parse::<usize>().ok()?)?;
                Some(context.inputs[part.input].origin.display_name.clone() + member)
            };
            if let Some(restored) = restored() {
                *name = restored;
            }
        }
    }

    /// Returns every file name in the summary that is written as the user gave it.
    fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        let InputNotes { skipped_files, first_empty, first_repaired, .. } = &mut self.input_notes;
        let rejected = self.first_rejected.iter_mut().map(|failure| &mut failure.file);
        let input_notes = skipped_files.file_names().chain(first_empty).chain(first_repaired);
        input_notes.chain(rejected).chain(self.stats.file_names())
    }
}

impl DeferredError {
    /// Converts to an [`Error::Input`]. For `before`, see [`LineNumber::absolute`].
    pub fn into_error(self, context: &Context, before: u64) -> Error {
        let Self { file, line, mut message, needs_encoding_advice } = self;
        if needs_encoding_advice {
            message +=
                &format!(". {}", context.job.input_reader.encoding_advice(context.inputs, &file));
        }
        Error::Input { file, line: line.map(|line| line.absolute(before)), message }
    }
}

impl InputNotes {
    pub fn merge(&mut self, later: Self) {
        self.skipped_files.merge(later.skipped_files);
        self.empty_files += later.empty_files;
        self.first_empty = self.first_empty.take().or(later.first_empty);
        self.first_repaired = self.first_repaired.take().or(later.first_repaired);
        later.detected.into_iter().for_each(|files| self.add_detected(files));
    }

    pub fn add_detected(&mut self, new: Detected) {
        match self.detected.iter_mut().rfind(|known| known.is_same_group(&new)) {
            Some(known) => known.files += new.files,
            None => self.detected.push(new),
        }
    }
}

impl ColumnStats {
    pub fn of(extent: &Extent) -> Self {
        Self { width: Some(extent.width), lengths: [extent.fixed_length].into() }
    }

    /// Merges each of `others` into the element of `all` at the same index.
    pub fn merge(all: &mut Vec<Self>, others: impl ExactSizeIterator<Item = Self>) {
        all.resize(all.len().max(others.len()), Self::default());
        for (merged, other) in all.iter_mut().zip(others) {
            merged.width = merged.width.max(other.width);
            if merged.lengths.len() < 2 {
                merged.lengths.extend(other.lengths);
            }
        }
    }

    /// Adjusts the source's declared `column` to the values that were seen.
    pub fn resolve(&self, mut column: Column) -> Column {
        let all_have = |length| self.lengths.iter().all(|seen| seen.map(|n| n as usize) == length);
        if column.shape.is_some() && !all_have(column.length()) {
            column.shape = None;
        } else if column.shape.is_some() && !column.is_ids() {
            // Only `ids` keeps its offsets, because text views use them to find its rows.
            column.offsets = None;
        }
        match (column.ty, self.width) {
            (Type::Int32, Some(8)) => column.ty = Type::Int64,
            (Type::Int32List, width @ Some(8)) => {
                (column.ty, column.width) = (Type::Int64List, width)
            }
            (Type::Int32List, width @ Some(_)) if column.mapped => column.width = width,
            _ => {}
        }
        column
    }
}
