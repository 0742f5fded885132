//! Computes a checksum for each block of a file, so that a reader can verify just the bytes that it
//! uses.

use serde::{Deserialize, Serialize};
use shardc_reader::format::layout::{BLOCK_BYTES, block_checksum};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct BlockChecksums {
    /// The checksums of the full blocks, in their stored form.
    #[serde(with = "serde_bytes")]
    checksums: Vec<u8>,
    /// The bytes of the block that is not full yet.
    #[serde(with = "serde_bytes")]
    partial_block: Vec<u8>,
}

impl BlockChecksums {
    /// Adds the next bytes of the file.
    pub fn add(&mut self, mut bytes: &[u8]) {
        if !self.partial_block.is_empty() {
            let (first, rest) =
                bytes.split_at(bytes.len().min(BLOCK_BYTES - self.partial_block.len()));
            self.partial_block.extend_from_slice(first);
            if self.partial_block.len() < BLOCK_BYTES {
                return;
            }
            self.checksums.extend(block_checksum(&self.partial_block));
            self.partial_block.clear();
            bytes = rest;
        }
        let (blocks, rest) = bytes.as_chunks::<BLOCK_BYTES>();
        self.checksums.extend(blocks.iter().flat_map(|block| block_checksum(block)));
        self.partial_block.extend_from_slice(rest);
    }

    /// Returns the checksums end to end. The last may cover a shorter block.
    pub fn finish(mut self) -> Vec<u8> {
        if !self.partial_block.is_empty() {
            self.checksums.extend(block_checksum(&self.partial_block));
        }
        self.checksums
    }
}
