//! Describes where one piece's spilled rows are, and how they form row groups and shards.

use serde::{Deserialize, Serialize};

use super::spill::Extent;
use crate::columns::GROUP_VALUES;
use crate::parquet::Prefix;
use crate::vocab::PackedWords;

/// The layout of one piece. Stored in the attempt folder whose spill and word log it refers to.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct PieceLayout {
    pub shards: Vec<ShardLayout>,
    /// For each table, the piece's tags in the order of their provisional ids.
    pub tags: Vec<PackedWords>,
    /// The length of the word log prefix that defines all of the piece's provisional ids.
    pub words_end: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ShardLayout {
    /// An index into the piece's [destinations](super::Context::destinations).
    pub destination: usize,
    pub groups: Vec<RowGroupLayout>,
    /// The start of the shard's file, if its ids are there. The spill then has only their lengths.
    pub prefix: Option<Prefix>,
}

/// The blocks that form one row group.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RowGroupLayout {
    /// The index of the group's first row within its shard.
    pub first_row: usize,
    pub rows: usize,
    /// The size of the group's input text.
    pub bytes: u64,
    pub blocks: Vec<SpilledBlock>,
    pub runs: Vec<SourceRun>,
    values: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SpilledBlock {
    /// The generation that assigned the block's provisional ids.
    pub generation: usize,
    /// An extent for each source column, except those that the source fills in at write time.
    pub columns: Vec<Extent>,
    pub lines: Extent,
}

/// Consecutive rows of one file or member.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SourceRun {
    pub source: String,
    /// The line number to which the rows' spilled line offsets are added.
    pub first_line: LineNumber,
    pub rows: u32,
}

/// A line number, which may be relative to the start of its piece.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LineNumber {
    pub number: u64,
    /// Whether the file starts in an earlier piece, so that `number` counts from the start of this
    /// one.
    pub is_relative: bool,
}

impl LineNumber {
    pub fn plus(self, lines: u32) -> Self {
        Self { number: self.number + u64::from(lines), ..self }
    }

    /// Returns the line number in the file. `before` is the number of lines of the piece's first
    /// file that are in earlier pieces.
    pub fn absolute(self, before: u64) -> u64 {
        self.number + if self.is_relative { before } else { 0 }
    }
}

impl Default for LineNumber {
    fn default() -> Self {
        Self { number: 0, is_relative: true }
    }
}

impl ShardLayout {
    pub fn rows(&self) -> usize {
        self.groups.last().map_or(0, |last| last.first_row + last.rows)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &SpilledBlock> {
        self.groups.iter().flat_map(|group| &group.blocks)
    }

    /// Appends a block, starting a new row group if the last has no room for `values` more. `bytes`
    /// is the size of the block's text.
    pub fn add(&mut self, block: SpilledBlock, runs: Vec<SourceRun>, bytes: usize, values: usize) {
        if self.groups.last().is_none_or(|group| group.values + values > GROUP_VALUES) {
            self.groups
                .push(RowGroupLayout { first_row: self.rows(), ..RowGroupLayout::default() });
        }
        let last = self.groups.len() - 1;
        let group = &mut self.groups[last];
        group.rows += runs.iter().map(|run| run.rows as usize).sum::<usize>();
        group.values += values;
        group.bytes += bytes as u64;
        group.blocks.push(block);
        group.runs.extend(runs);
    }
}
