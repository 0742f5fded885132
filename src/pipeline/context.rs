//! What every stage knows.

use std::path::Path;

use super::plan::Piece;
use crate::Result;
use crate::formats::InputReader;
use crate::input::{FileTracker, Input, RecordError, UnreadableFile};
use crate::options::{OnError, Options};
use crate::progress::ProgressTracker;
use crate::sources::{Holdout, ScanStats, Source, SourceInputs};
use crate::vocab::{Pruning, VocabSource};

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub options: &'a Options,
    pub source: &'a dyn Source,
    pub splits: &'a [String],
    pub inputs: &'a [Input],
    /// The files that were rejected unread. An executor needs none.
    pub unreadable: &'a [UnreadableFile],
    /// All files that the build depends on. An executor knows only the inputs.
    pub tracker: Option<&'a FileTracker>,
    pub input_reader: &'a InputReader,
    pub threads: &'a rayon::ThreadPool,
    pub progress: &'a ProgressTracker<'a>,
    /// The bytes that this process may give to distinct words.
    pub memory: u64,
    /// A folder for what no later build needs.
    pub scratch: &'a Path,
    /// The folder that holds the [stints](super::attempt).
    pub attempts_dir: &'a Path,
}

impl<'a> Context<'a> {
    pub fn source_inputs(&self) -> SourceInputs<'a> {
        SourceInputs { all: self.inputs, input_reader: self.input_reader, options: self.options }
    }

    /// Whether the stints would outlast an interruption.
    pub fn keeps_checkpoint(&self) -> bool {
        !self.attempts_dir.starts_with(self.scratch)
    }

    /// Called when `piece` is finished: fails if one of its inputs has changed, and now and then if any
    /// other file has. A build that keeps no pieces only checks at its end.
    pub fn check_inputs_unchanged(&self, piece: &Piece) -> Result<()> {
        if !self.keeps_checkpoint() {
            return Ok(());
        }
        piece.parts.iter().try_for_each(|part| self.inputs[part.input].check_unchanged())?;
        self.tracker.map_or(Ok(()), FileTracker::check_throttled)
    }

    /// For each split, whether its words count towards the vocabulary.
    pub fn counted_splits(&self) -> Vec<bool> {
        self.splits.iter().map(|name| self.options.counts_split(name)).collect()
    }

    /// The splits that the records of a split's inputs go to: itself, and then its shares.
    pub fn destinations(&self, split: usize) -> Vec<usize> {
        let holdouts = Holdout::per_split(self.options, self.splits).swap_remove(split);
        [split].into_iter().chain(holdouts.iter().map(|holdout| holdout.split)).collect()
    }

    /// Whether the build goes on past a record with this fault.
    pub fn skips_record(&self, error: &RecordError) -> bool {
        self.options.on_error == Some(OnError::Skip) && error.can_skip()
    }

    /// Whether the ids of a table depend on all of the input, and are many.
    pub fn has_counted_vocab(&self) -> bool {
        self.source
            .tables()
            .iter()
            .any(|(_, vocab_source)| matches!(vocab_source, VocabSource::Counted(_)))
    }

    /// That of the table with this number, whose words are counted.
    pub fn pruning(&self, table: usize) -> &'a Pruning {
        match self.source.tables()[table] {
            (_, VocabSource::Counted(pruning)) => pruning,
            _ => unreachable!("only counted words are piled"),
        }
    }

    /// The numbers of the source's columns that hold ids of `table`.
    pub fn columns_using_table(&self, table: &str) -> Vec<usize> {
        let columns = self.source.columns(&ScanStats::default()).into_iter().enumerate();
        columns.filter(|(_, column)| column.table.as_deref() == Some(table)).map(|c| c.0).collect()
    }
}
