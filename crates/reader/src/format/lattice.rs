//! The column and table names of a lattice dataset, and the format of its stored key index.

use std::ops::Range;

use super::Checksum;

/// The column of records.
pub const DATA: &str = "data";
pub const KEY: &str = "key";
/// The size column, both in shards and in the table of archives.
pub const SIZE: &str = "size";
pub const CHUNK: &str = "chunk";
/// The coded column of archive names, and its table.
pub const ARCHIVE: &str = "archive";
pub const ARCHIVE_OFFSET: &str = "archive_offset";
/// The column that replaces the records if they were left in their archives.
pub const CHECKSUM: &str = "checksum";
/// The table that holds the key index: one hash table for each split, concatenated.
pub const KEYS: &str = "keys";
/// The column of the table [`KEYS`].
pub const SLOT: &str = "slot";

const ROW_BITS: u32 = 40;

/// Returns the number of hash slots for a split with `rows` rows.
pub fn slots(rows: usize) -> usize {
    rows.saturating_mul(2)
}

/// A key's hash, used for linear probing in a split's hash table. An empty slot is 0. A used slot
/// has the low 24 bits of its key's hash in the top bits, and the key's row plus 1 in the other 40.
#[derive(Clone, Copy, Debug)]
pub struct Probe(u64);

impl Probe {
    #[inline]
    pub fn new(key: &str) -> Self {
        Self::of_bytes(key.as_bytes())
    }

    #[inline]
    pub fn of_bytes(key: &[u8]) -> Self {
        Self(Checksum::of(key).0)
    }

    /// Returns the slot indexes to probe, in order, in a table of `slots` slots. The caller stops
    /// at the first empty slot.
    #[inline]
    pub fn slot_indexes(self, slots: usize) -> std::iter::Chain<Range<usize>, Range<usize>> {
        let first = ((u128::from(self.0) * slots as u128) >> 64) as usize;
        (first..slots).chain(0..first)
    }

    /// Returns the slot value that maps this key to `row`.
    pub fn slot(self, row: usize) -> i64 {
        (self.0 << ROW_BITS | (row as u64 + 1)) as i64
    }

    /// Returns the row stored in `slot`, if the slot's hash bits match this key's.
    #[inline]
    pub fn row(self, slot: i64) -> Option<usize> {
        let rest = slot as u64 ^ self.0 << ROW_BITS;
        rest.checked_sub(1).filter(|row| row >> ROW_BITS == 0).map(|row| row as usize)
    }
}
