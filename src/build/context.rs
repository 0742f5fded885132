//! What every stage knows.

use std::path::Path;

use super::Meter;
use crate::input::{Fault, Input, Unpacker, Unreadable};
use crate::source::{Findings, Inputs, Share, Source};
use crate::vocab::{Cut, Recipe};
use crate::{OnError, Options};

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub options: &'a Options,
    pub source: &'a dyn Source,
    pub splits: &'a [String],
    pub inputs: &'a [Input],
    /// The files that were rejected unread. An executor needs none.
    pub unreadable: &'a [Unreadable],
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
    pub fn files(&self) -> Inputs<'a> {
        Inputs { all: self.inputs, unpacker: self.unpacker, options: self.options }
    }

    /// Whether the stints would outlast an interruption.
    pub fn is_kept(&self) -> bool {
        !self.stints.starts_with(self.scratch)
    }

    /// For each split, whether its words count towards the vocabulary.
    pub fn counted_splits(&self) -> Vec<bool> {
        self.splits.iter().map(|name| self.options.counts(name)).collect()
    }

    /// The splits that the records of a split's inputs go to: itself, and then its shares.
    pub fn destinations(&self, split: usize) -> Vec<usize> {
        let shares = Share::all(self.options, self.splits).swap_remove(split);
        [split].into_iter().chain(shares.iter().map(|share| share.split)).collect()
    }

    /// Whether the build goes on past a record with this fault.
    pub fn skips(&self, fault: &Fault) -> bool {
        self.options.on_error == Some(OnError::Skip) && fault.can_skip()
    }

    /// Whether the ids of a table depend on all of the input, and are many.
    pub fn counts_words(&self) -> bool {
        self.source.tables().iter().any(|(_, recipe)| matches!(recipe, Recipe::Counted(_)))
    }

    /// That of the table with this number, whose words are counted.
    pub fn cut(&self, table: usize) -> &'a Cut {
        match self.source.tables()[table] {
            (_, Recipe::Counted(cut)) => cut,
            _ => unreachable!("only counted words are piled"),
        }
    }

    /// The numbers of the source's columns that hold ids of `table`.
    pub fn columns_of(&self, table: &str) -> Vec<usize> {
        let columns = self.source.columns(&Findings::default()).into_iter().enumerate();
        columns.filter(|(_, column)| column.table.as_deref() == Some(table)).map(|c| c.0).collect()
    }
}
