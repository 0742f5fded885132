//! What sources learn about their input beside its rows, such as the types of its fields.

use serde::{Deserialize, Serialize};

use super::words::WordStats;
use super::{conllu, text};

/// The statistics of a block, a piece or the whole input. Checkpoints store them with each piece.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ScanStats {
    pub(super) text: text::TextStats,
    pub(super) treebank: conllu::TreebankStats,
    pub(super) words: WordStats,
}

impl ScanStats {
    /// Creates the statistics of a block in which the tokenizer had no token for so many characters.
    pub(super) fn with_dropped_chars(count: u64) -> Self {
        let mut stats = Self::default();
        stats.text.dropped_chars = count;
        stats
    }

    /// Returns the file names that the statistics quote.
    pub fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        self.text.file_names()
    }

    /// Adds the statistics of the input that comes next.
    pub fn merge(&mut self, later: Self) {
        self.text.merge(later.text);
        self.treebank.merge(later.treebank);
        self.words.merge(later.words);
    }
}
