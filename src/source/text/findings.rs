//! Statistics gathered while scanning documents: the value types of `--keep` fields, the labels,
//! and the characters that the tokenizer dropped.

use serde::{Deserialize, Serialize};

use super::labels;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::source) struct Findings {
    /// For each `--keep` field, a bit mask of the value types seen in it.
    sorts: Vec<u8>,
    /// The number of characters that the tokenizer has no token for.
    pub(super) lacking: u64,
    pub(super) labels: labels::Findings,
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        other.sorts.into_iter().enumerate().for_each(|(field, sorts)| self.add_sorts(field, sorts));
        self.lacking += other.lacking;
        self.labels.merge(other.labels);
    }

    pub fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        self.labels.file_names()
    }

    /// Returns the bit mask of value types seen in the `--keep` field with this index.
    pub(super) fn sorts(&self, field: usize) -> u8 {
        self.sorts.get(field).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn add_sorts(&mut self, field: usize, sorts: u8) {
        if field >= self.sorts.len() {
            self.sorts.resize(field + 1, 0);
        }
        self.sorts[field] |= sorts;
    }
}
