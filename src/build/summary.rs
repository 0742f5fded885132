//! What counting one piece has shown. It depends on no other piece.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Column, Counts, Detected, Type};

use super::Context;
use super::layout::Line;
use super::plan::Piece;
use super::rejected::Rejected;
use super::spill::Extent;
use crate::Error;
use crate::input::{Digest, PassedOver};
use crate::source::Findings;
use crate::vocab::Packed;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// If it is set, the rest is incomplete.
    pub failure: Option<Failure>,
    /// One for each part.
    pub digests: Vec<Digest>,
    /// The records of each [destination](super::Context::destinations).
    pub counts: Vec<Counts>,
    /// The destination and the rows of each shard.
    pub shards: Vec<(usize, usize)>,
    /// Whether its first file starts in an earlier piece.
    pub continues: bool,
    /// The last of its last file.
    pub last_line: Line,
    pub rejected: Vec<Rejected>,
    /// The error that the first of those would be.
    pub first_rejected: Option<Failure>,
    pub remarks: Remarks,
    /// One for each spilled column.
    pub spreads: Vec<Spread>,
    pub findings: Findings,
    /// By table: the counts of its final ids, if those are known and wanted.
    pub ids: Vec<Vec<(u32, u64)>>,
    /// By table: the tags that occur, if it is one of tags.
    pub tags: Vec<Packed>,
}

/// An [`Error::Input`] that waits for the number of its line.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Failure {
    pub file: String,
    pub line: Option<Line>,
    pub message: String,
    /// Whether `message` is only the cause, of bytes that are not UTF-8. The remedy for those depends
    /// on the other inputs.
    pub lacks_remedy: bool,
}

/// What is worth a note, of any kind of input.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Remarks {
    pub passed_over: PassedOver,
    pub empty_files: u64,
    pub first_empty: Option<String>,
    /// Where `--lossy` first replaced something.
    pub first_mended: Option<String>,
    /// How the files were read, in the order of first sight.
    pub detected: Vec<Detected>,
}

/// What the values of one column need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Spread {
    width: Option<usize>,
    /// The [lengths](Extent::length) of blocks: one if they all have it, and else any two.
    lengths: BTreeSet<Option<u32>>,
}

/// Stands on both sides of the number of a part, in place of its input's path.
const PART: char = '\0';

impl Summary {
    /// Takes the paths of the inputs out of it. A journal may end up in a dataset that is published,
    /// and a later call may spell those paths in another way.
    pub fn hide_paths(&mut self, context: &Context, piece: &Piece) {
        for name in self.file_names() {
            let mut inputs = piece.parts.iter().map(|part| &context.inputs[part.input]).enumerate();
            let hidden = inputs.find_map(|(part, input)| {
                let member = name.strip_prefix(&input.origin.shown)?;
                (member.is_empty() || member.starts_with("::"))
                    .then(|| format!("{PART}{part}{PART}{member}"))
            });
            if let Some(hidden) = hidden {
                *name = hidden;
            }
        }
    }

    /// Undoes [`Self::hide_paths`], with the paths as this call spells them.
    pub fn restore_paths(&mut self, context: &Context, piece: &Piece) {
        for name in self.file_names() {
            let restored = || {
                let (part, member) = name.strip_prefix(PART)?.split_once(PART)?;
                let part = piece.parts.get(part.parse::<usize>().ok()?)?;
                Some(context.inputs[part.input].origin.shown.clone() + member)
            };
            if let Some(restored) = restored() {
                *name = restored;
            }
        }
    }

    /// Every file that it names as the call spelt it.
    fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        let Remarks { passed_over, first_empty, first_mended, .. } = &mut self.remarks;
        let rejected = self.first_rejected.iter_mut().map(|failure| &mut failure.file);
        let remarks = passed_over.file_names().chain(first_empty).chain(first_mended);
        remarks.chain(rejected).chain(self.findings.file_names())
    }
}

impl Failure {
    /// `before` is as in [`Line::after`].
    pub fn error(self, context: &Context, before: u64) -> Error {
        let Self { file, line, mut message, lacks_remedy } = self;
        if lacks_remedy {
            message += &format!(". {}", context.unpacker.encoding_advice(context.inputs, &file));
        }
        Error::Input { file, line: line.map(|line| line.after(before)), message }
    }
}

impl Remarks {
    pub fn merge(&mut self, later: Self) {
        self.passed_over.merge(later.passed_over);
        self.empty_files += later.empty_files;
        self.first_empty = self.first_empty.take().or(later.first_empty);
        self.first_mended = self.first_mended.take().or(later.first_mended);
        later.detected.into_iter().for_each(|files| self.add_detected(files));
    }

    pub fn add_detected(&mut self, new: Detected) {
        match self.detected.iter_mut().rfind(|known| known.is_like(&new)) {
            Some(known) => known.files += new.files,
            None => self.detected.push(new),
        }
    }
}

impl Spread {
    pub fn of(extent: &Extent) -> Self {
        Self { width: Some(extent.width), lengths: [extent.length].into() }
    }

    /// Widens each of `all` by the one of `others` in its place.
    pub fn merge(all: &mut Vec<Self>, others: impl ExactSizeIterator<Item = Self>) {
        all.resize(all.len().max(others.len()), Self::default());
        for (own, other) in all.iter_mut().zip(others) {
            own.width = own.width.max(other.width);
            if own.lengths.len() < 2 {
                own.lengths.extend(other.lengths);
            }
        }
    }

    /// The source's column, as its values turned out to be.
    pub fn settle(&self, mut column: Column) -> Column {
        let all_have = |length| self.lengths.iter().all(|own| own.map(|n| n as usize) == length);
        if column.shape.is_some() && !all_have(column.length()) {
            column.shape = None;
        } else if column.shape.is_some() && !column.is_ids() {
            // The views of text find the rows of `ids` by their offsets.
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
