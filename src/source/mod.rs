//! The kinds of input. Each turns blocks of records into rows, and knows nothing of the stages
//! around it.

mod conllu;
mod labels;
mod records;
mod text;

use std::path::Path;

use shardc_reader::format::manifest::Column;

use crate::cells::Cells;
use crate::input::{Block, Fault, Found, Framing, Listing, Loading, Segment, Unpacker};
use crate::vocab::{Lexicon, Recipe, Tables, Vocabulary};
use crate::{Kind, Options, Result};

impl Kind {
    /// Decides which of the files are read, and into which splits. `options` need not be resolved.
    pub(crate) fn arrange(
        self,
        mut listing: Listing,
        options: &Options,
        unpacker: &Unpacker,
        scratch: &Path,
        loading: &dyn Loading,
    ) -> Result<Listing> {
        match self {
            Self::Text | Self::Conllu => Ok(listing),
            Self::Labels => {
                listing.open_archives(unpacker, scratch, loading)?;
                labels::arrange(listing, options)
            }
        }
    }

    /// The source for resolved options. It takes what it needs of `imported`, and adds its notes to
    /// `found`.
    pub(crate) fn source(
        self,
        options: &Options,
        imported: Tables,
        found: &mut Found,
    ) -> Result<Box<dyn Source>> {
        Ok(match self {
            Self::Text => Box::new(text::Text::new(options, imported)?),
            Self::Labels => Box::new(labels::Labels::new(options, imported, found)?),
            Self::Conllu => Box::new(conllu::Conllu::new(options, imported, &mut found.notes)?),
        })
    }
}

pub(crate) trait Source: Send + Sync {
    /// The columns that it fills, the mapped ones first. After those the build adds their offsets,
    /// and `row`, `source` and `line`.
    fn columns(&self) -> Vec<Column>;

    /// The tables that those columns name, and how each is made.
    fn tables(&self) -> Vec<(&'static str, &Recipe)>;

    fn framing(&self) -> Framing;

    /// Reads the records of a block, whose text it may overwrite.
    fn parse(&self, block: &mut Block, reading: Reading) -> Result<Batch>;

    /// Sees its finished tables, in order, before they are written. It may add to them, but not
    /// change an id.
    fn finish(
        &self,
        _tables: &mut Vec<(&str, Vocabulary)>,
        _notes: &mut Vec<String>,
    ) -> Result<()> {
        Ok(())
    }
}

/// What goes with a block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading<'a> {
    /// One for each table. A coded column gets its provisional ids from it.
    pub lexicons: &'a [Lexicon],
    /// Whether the block's split counts towards the tables.
    pub counted: bool,
    /// Greater for a block that is later in the input. Blocks are parsed in any order.
    pub order: (usize, usize),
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
#[derive(Debug)]
pub(crate) struct Tally {
    pub lines: u32,
    pub rows: u32,
    pub skipped: u32,
    /// Each with the line of its fault, counted from 0 in the segment.
    pub rejected: Vec<(u32, Fault)>,
}

impl Tally {
    /// Before any record. A segment that has a fault in place of text is one rejected record.
    fn new(segment: &Segment, lines: usize) -> Self {
        let rejected = segment.fault.iter().map(|fault| (0, fault.clone())).collect();
        Self { lines: lines as u32, rows: 0, skipped: 0, rejected }
    }
}
