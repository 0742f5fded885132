//! A set of row numbers, with one bit for each row.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RowSet(#[serde(with = "serde_bytes")] Vec<u8>);

impl RowSet {
    /// Creates an empty set that can hold the numbers below `rows`.
    pub fn new(rows: usize) -> Self {
        Self(vec![0; rows.div_ceil(8)])
    }

    pub fn insert(&mut self, row: usize) {
        self.0[row / 8] |= 1 << (row % 8);
    }

    pub fn contains(&self, row: usize) -> bool {
        self.0[row / 8] >> (row % 8) & 1 == 1
    }

    /// Returns the numbers among `rows` that are not in the set.
    pub fn missing(&self, rows: Range<usize>) -> impl Iterator<Item = usize> + Clone {
        rows.filter(|&row| !self.contains(row))
    }

    /// Returns the set's numbers among `rows`, counted from the first of those.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let mut part = Self::new(rows.len());
        let start = rows.start;
        rows.filter(|&row| self.contains(row)).for_each(|row| part.insert(row - start));
        part
    }

    pub fn checksum(&self) -> Checksum {
        Checksum::of(&self.0)
    }
}
