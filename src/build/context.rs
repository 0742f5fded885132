//! What every stage knows.

use std::path::Path;

use super::Meter;
use super::plan::Piece;
use crate::input::{Fault, Input, Unpacker, UnreadableFile, Watch};
use crate::source::{Findings, Inputs, Share, Source};
use crate::vocab::{Cut, Recipe};
use crate::{OnError, Options, Result};

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub options: &'a Options,
    pub source: &'a dyn Source,
    pub splits: &'a [String],
    pub inputs: &'a [Input],
    /// The files that were rejected unread. An executor needs none.
    pub unreadable: &'a [UnreadableFile],
    /// All files that the build depends on. An executor knows only the inputs.
    pub watch: Option<&'a Watch>,
    pub unpacker: &'a Unpacker,
    pub threads: &'a rayon::ThreadPool,
    pub meter: &'a Meter<'a>,
    /// The bytes that this process may give to distinct words.
    pub memory: u64,
    /// A folder for what no later build needs.
    pub scratch: &'a Path,
    /// The folder that holds the [stints](super::stint).
    pub stints: &'a Path,
}

impl<'a> Context<'a> {
    pub fn source_inputs(&self) -> Inputs<'a> {
        Inputs { all: self.inputs, unpacker: self.unpacker, options: self.options }
    }

    /// Whether the stints would outlast an interruption.
    pub fn keeps_checkpoint(&self) -> bool {
        !self.stints.starts_with(self.scratch)
    }

    /// Called when `piece` is finished: fails if one of its inputs has changed, and now and then if any
    /// other file has. A build that keeps no pieces only checks at its end.
    pub fn check_inputs_unchanged(&self, piece: &Piece) -> Result<()> {
        if !self.keeps_checkpoint() {
            return Ok(());
        }
        piece.parts.iter().try_for_each(|part| self.inputs[part.input].check_unchanged())?;
        self.watch.map_or(Ok(()), Watch::check_throttled)
    }

    /// For each split, whether its words count towards the vocabulary.
    pub fn counted_splits(&self) -> Vec<bool> {
        self.splits.iter().map(|name| self.options.counts_split(name)).collect()
    }

    /// The splits that the records of a split's inputs go to: itself, and then its shares.
    pub fn destinations(&self, split: usize) -> Vec<usize> {
        let holdouts = Share::per_split(self.options, self.splits).swap_remove(split);
        [split].into_iter().chain(holdouts.iter().map(|holdout| holdout.split)).collect()
    }

    /// Whether the build goes on past a record with this fault.
    pub fn skips_record(&self, error: &Fault) -> bool {
        self.options.on_error == Some(OnError::Skip) && error.can_skip()
    }

    /// Whether the ids of a table depend on all of the input, and are many.
    pub fn has_counted_vocab(&self) -> bool {
        self.source.tables().iter().any(|(_, recipe)| matches!(recipe, Recipe::Counted(_)))
    }

    /// That of the table with this number, whose words are counted.
    pub fn pruning(&self, table: usize) -> &'a Cut {
        match self.source.tables()[table] {
            (_, Recipe::Counted(pruning)) => pruning,
            _ => unreachable!("only counted words are piled"),
        }
    }

    /// The numbers of the source's columns that hold ids of `table`.
    pub fn columns_using_table(&self, table: &str) -> Vec<usize> {
        let columns = self.source.columns(&Findings::default()).into_iter().enumerate();
        columns.filter(|(_, column)| column.table.as_deref() == Some(table)).map(|c| c.0).collect()
    }
}
