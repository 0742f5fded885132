//! The names in a dataset of lattices, and its stored index of keys.

use std::ops::Range;

use super::Checksum;

/// The column of records.
pub const DATA: &str = "data";
pub const KEY: &str = "key";
/// A column, and one of the table of archives.
pub const SIZE: &str = "size";
pub const CHUNK: &str = "chunk";
/// A coded column, and its table.
pub const ARCHIVE: &str = "archive";
pub const ARCHIVE_OFFSET: &str = "archive_offset";
/// In place of the records, if they were left in their archives.
pub const CHECKSUM: &str = "checksum";
/// The table that holds a hash table for each split, one after the other.
pub const KEYS: &str = "keys";
/// Its column.
pub const SLOT: &str = "slot";

const ROW_BITS: u32 = 40;

/// The number of slots for a split of this many rows.
pub fn slots(rows: usize) -> usize {
    rows.saturating_mul(2)
}

/// A key's way through a split's slots. An empty slot is 0. Any other has the low 24 bits of a key's
/// hash above that key's row plus 1.
#[derive(Clone, Copy, Debug)]
pub struct Probe(u64);

impl Probe {
    #[inline]
    pub fn new(key: &str) -> Self {
        Self(Checksum::of(key.as_bytes()).0)
    }

    /// Where to look among `slots`, in order, until one is empty.
    #[inline]
    pub fn places(self, slots: usize) -> std::iter::Chain<Range<usize>, Range<usize>> {
        let first = ((u128::from(self.0) * slots as u128) >> 64) as usize;
        (first..slots).chain(0..first)
    }

    pub fn slot(self, row: usize) -> i64 {
        (self.0 << ROW_BITS | (row as u64 + 1)) as i64
    }

    /// The row in `slot`, if it may be this key's.
    #[inline]
    pub fn row(self, slot: i64) -> Option<usize> {
        let rest = slot as u64 ^ self.0 << ROW_BITS;
        rest.checked_sub(1).filter(|row| row >> ROW_BITS == 0).map(|row| row as usize)
    }
}
