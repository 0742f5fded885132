//! Where the spilled rows of one piece are, and which row groups and shards they make.

use serde::{Deserialize, Serialize};

use super::spill::Extent;
use crate::cells::GROUP_VALUES;
use crate::vocab::Packed;

/// It lies in the [stint](super::stint) whose spill and words it speaks of.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Layout {
    pub shards: Vec<Shard>,
    /// By table: the piece's tags, in the order of their provisional ids.
    pub tags: Vec<Packed>,
    /// How much of the stint's shelf of words it takes to spell its provisional ids.
    pub words_end: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Shard {
    /// Its place among the piece's [destinations](super::Context::destinations).
    pub destination: usize,
    pub groups: Vec<Group>,
}

/// The blocks that make one row group.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Group {
    /// In its shard.
    pub first_row: usize,
    pub rows: usize,
    /// The size of its text.
    pub bytes: u64,
    pub blocks: Vec<Block>,
    pub runs: Vec<Run>,
    values: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Block {
    /// That of the lexicons which gave its words their provisional ids.
    pub generation: usize,
    /// One for each of the source's columns, but for those that it supplies later.
    pub columns: Vec<Extent>,
    pub lines: Extent,
}

/// Consecutive rows of one file or member.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub source: String,
    /// The line that the rows' spilled lines count from.
    pub first_line: Line,
    pub rows: u32,
}

/// The number of a line, as far as one piece can tell it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Line {
    pub number: u64,
    /// Whether its file starts in an earlier piece, so that it counts from the start of this one.
    pub is_relative: bool,
}

impl Line {
    pub fn plus(self, lines: u32) -> Self {
        Self { number: self.number + u64::from(lines), ..self }
    }

    /// `before` is the number of lines that earlier pieces have of the piece's first file.
    pub fn after(self, before: u64) -> u64 {
        self.number + if self.is_relative { before } else { 0 }
    }
}

impl Default for Line {
    fn default() -> Self {
        Self { number: 0, is_relative: true }
    }
}

impl Shard {
    pub fn rows(&self) -> usize {
        self.groups.last().map_or(0, |last| last.first_row + last.rows)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.groups.iter().flat_map(|group| &group.blocks)
    }

    /// The block has so many `bytes` of text, and takes so many of a row group's `values`.
    pub fn add(&mut self, block: Block, runs: Vec<Run>, bytes: usize, values: usize) {
        if self.groups.last().is_none_or(|group| group.values + values > GROUP_VALUES) {
            self.groups.push(Group { first_row: self.rows(), ..Group::default() });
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
