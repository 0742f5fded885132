//! What documents show beside their words: the types of kept fields, and what is worth a note.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// How many of the classes that were left out are remembered.
const EXAMPLES: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::source) struct Findings {
    /// For each kept field, a bit for each sort of value.
    sorts: Vec<u8>,
    /// The characters that the tokenizer has no token for.
    pub(super) lacking: u64,
    /// The rows whose class is null or empty.
    pub(super) unlabelled: u64,
    /// The records that `--labels` leaves out, and the least of their classes.
    pub(super) left_out: (u64, BTreeSet<String>),
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        other.sorts.into_iter().enumerate().for_each(|(field, sorts)| self.add_sorts(field, sorts));
        self.lacking += other.lacking;
        self.unlabelled += other.unlabelled;
        self.left_out.0 += other.left_out.0;
        other.left_out.1.iter().for_each(|class| self.remember(class));
    }

    /// Those of the kept field with this number.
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

    pub(super) fn leave_out(&mut self, class: &str) {
        self.left_out.0 += 1;
        self.remember(class);
    }

    fn remember(&mut self, class: &str) {
        let classes = &mut self.left_out.1;
        if !classes.contains(class) && classes.insert(class.into()) && classes.len() > EXAMPLES {
            classes.pop_last();
        }
    }
}
