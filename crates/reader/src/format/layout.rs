//! The JSON document in a Parquet file's footer that gives the position of each array in the file.

use serde::{Deserialize, Serialize};

use super::Checksum;
use super::manifest::Column;

/// The key of the document in the footer's key-value metadata.
pub const KEY: &str = "shardc.layout";

/// The alignment, in bytes, of the first value of every mapped chunk.
pub const ALIGNMENT: usize = 64;

/// The size of a checksummed block. Blocks are counted from the start of the file.
pub const BLOCK_BYTES: usize = 4096;

/// Returns the stored checksum of a block: the low 32 bits of its XXH3.
#[inline]
pub fn block_checksum(block: &[u8]) -> [u8; 4] {
    (Checksum::of(block).0 as u32).to_le_bytes()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    pub row_groups: Vec<RowGroup>,
    /// The file offset of the block checksums, which cover all bytes before that offset. A file
    /// without them is checked by chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_checksums: Option<usize>,
}

impl Layout {
    /// Returns the number of values in the column `ids`, if that is one of the mapped `columns`.
    pub fn count_ids(&self, columns: &[Column]) -> Option<usize> {
        self.count_values(columns.iter().position(|column| column.mapped && column.is_ids())?)
    }

    /// Returns the number of values in a column, if it is mapped.
    pub fn count_values(&self, column: usize) -> Option<usize> {
        let mut groups = self.row_groups.iter();
        groups.try_fold(0_usize, |sum, group| {
            sum.checked_add(group.chunks.get(column)?.array?.values)
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowGroup {
    pub rows: usize,
    /// A chunk for each column, in the manifest's order.
    pub chunks: Vec<Chunk>,
}

/// One column of one row group: its pages, with their headers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub start: usize,
    pub bytes: usize,
    pub checksum: Checksum,
    /// The location of the values, if the column is mapped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub array: Option<Array>,
}

/// The location of a mapped chunk's values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Array {
    /// The position of the first value in the file.
    pub start: usize,
    /// The number of values, or of bytes for strings and binaries.
    pub values: usize,
}
