//! What the sources learn of their input beside its rows.

use serde::{Deserialize, Serialize};

use super::{conllu, text};

/// Those of a block, of a piece, or of all the input. A source keeps nothing of what it has read, so
/// that pieces can be read in other processes, or by earlier builds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ScanStats {
    pub(super) text: text::TextStats,
    pub(super) treebank: conllu::TreebankStats,
}

impl ScanStats {
    /// The files that they name.
    pub fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        self.text.file_names()
    }

    /// Adds those of the input that follows.
    pub fn merge(&mut self, later: Self) {
        self.text.merge(later.text);
        self.treebank.merge(later.treebank);
    }
}
