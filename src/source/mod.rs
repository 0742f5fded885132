//! The kinds of input. Each turns blocks of records into rows, and knows nothing of the stages
//! around it.

mod text;

use shardc_reader::format::manifest::Column;

use crate::cells::Cells;
use crate::input::{Block, Fault, Framing};
use crate::vocab::{Lexicon, Recipe, TermList};
use crate::{Options, Result};

/// What a dataset is compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Plain text: each row becomes a list of word ids.
    Text,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
        }
    }

    /// The source for resolved options. `imported` is the vocabulary behind `--vocab`.
    pub(crate) fn source(
        self,
        options: &Options,
        imported: Option<TermList>,
    ) -> Result<Box<dyn Source>> {
        match self {
            Self::Text => Ok(Box::new(text::Text::new(options, imported)?)),
        }
    }
}

pub(crate) trait Source: Sync {
    /// The columns that it fills. The build adds their offsets, and `row`, `source` and `line`.
    fn columns(&self) -> Vec<Column>;

    /// The tables that those columns name, and how each is made.
    fn tables(&self) -> Vec<(&'static str, &Recipe)>;

    fn framing(&self) -> Framing;

    /// Reads the records of a block, whose text it may overwrite. A coded column gets provisional
    /// ids from `lexicons`, which has one for each table; they count the words if `counted`.
    fn parse(&self, block: &mut Block, lexicons: &[Lexicon], counted: bool) -> Result<Batch>;
}

/// The rows of one block.
#[derive(Debug)]
pub(crate) struct Batch {
    /// One for each of the source's columns.
    pub columns: Vec<Cells>,
    /// For each row, its first line, counted from 0 in its segment.
    pub lines: Vec<u32>,
    /// One for each of the block's segments.
    pub tallies: Vec<Tally>,
}

/// What became of the records of one segment.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub lines: u32,
    pub rows: u32,
    pub skipped: u32,
    /// Each with the line of its fault, counted from 0 in the segment.
    pub rejected: Vec<(u32, Fault)>,
}
