//! Where the arrays of one Parquet file lie: the JSON document in its footer.

use serde::{Deserialize, Serialize};

use super::Checksum;

/// The key of the document in the footer's key-value metadata.
pub const KEY: &str = "shardc.layout";

/// The first value of every mapped chunk lies at a multiple of this.
pub const ALIGNMENT: usize = 64;

/// A file has a checksum for each block of this many bytes, counted from its start.
pub const BLOCK_BYTES: usize = 4096;

/// The checksum of a block, as it is stored: the low 32 bits of its XXH3.
#[inline]
pub fn block_checksum(block: &[u8]) -> [u8; 4] {
    (Checksum::of(block).0 as u32).to_le_bytes()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    pub row_groups: Vec<RowGroup>,
    /// The position of the blocks' checksums, which cover all bytes before it. A file without them is
    /// checked by chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_checksums: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowGroup {
    pub rows: usize,
    /// One for each column, in the manifest's order.
    pub chunks: Vec<Chunk>,
}

/// One column of one row group: its pages, with their headers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub start: usize,
    pub bytes: usize,
    pub checksum: Checksum,
    /// Present if the column is mapped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub array: Option<Array>,
}

/// The values of a mapped chunk.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Array {
    /// The position of the first value in the file.
    pub start: usize,
    /// How many values there are; for strings and binaries, how many bytes.
    pub values: usize,
}
