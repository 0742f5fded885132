//! Statistics gathered while scanning documents: the value types of `--keep` fields, the labels,
//! the characters that the tokenizer dropped, and what a chat template left out.

use serde::{Deserialize, Serialize};

use super::labels;
use crate::chat::Omissions;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TextStats {
    /// For each `--keep` field, a bit mask of the value types seen in it.
    seen_types: Vec<u8>,
    /// The number of characters that the tokenizer has no token for.
    pub dropped_chars: u64,
    pub(super) labels: labels::LabelStats,
    pub(super) omissions: Omissions,
}

impl TextStats {
    pub fn merge(&mut self, other: Self) {
        other
            .seen_types
            .into_iter()
            .enumerate()
            .for_each(|(field, seen_types)| self.add_seen_types(field, seen_types));
        self.dropped_chars += other.dropped_chars;
        self.labels.merge(other.labels);
        self.omissions.merge(other.omissions);
    }

    pub fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        self.labels.file_names()
    }

    /// Returns the bit mask of value types seen in the `--keep` field with this index.
    pub(super) fn seen_types(&self, field: usize) -> u8 {
        self.seen_types.get(field).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn add_seen_types(&mut self, field: usize, seen_types: u8) {
        if field >= self.seen_types.len() {
            self.seen_types.resize(field + 1, 0);
        }
        self.seen_types[field] |= seen_types;
    }
}
