//! The checksum of each block of a file, by which a reader checks just the bytes that it uses.

use shardc_reader::format::layout::{BLOCK_BYTES, block_checksum};

#[derive(Default)]
pub(super) struct BlockChecksums {
    /// Those of the blocks that are full, as they are stored.
    checksums: Vec<u8>,
    /// The bytes of the block that is not full yet.
    last: Vec<u8>,
}

impl BlockChecksums {
    /// Takes the next bytes of the file.
    pub fn add(&mut self, mut bytes: &[u8]) {
        if !self.last.is_empty() {
            let (first, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - self.last.len()));
            self.last.extend_from_slice(first);
            if self.last.len() < BLOCK_BYTES {
                return;
            }
            self.checksums.extend(block_checksum(&self.last));
            self.last.clear();
            bytes = rest;
        }
        let (blocks, rest) = bytes.as_chunks::<BLOCK_BYTES>();
        self.checksums.extend(blocks.iter().flat_map(|block| block_checksum(block)));
        self.last.extend_from_slice(rest);
    }

    /// The checksums end to end. The last may be of a shorter block.
    pub fn finish(mut self) -> Vec<u8> {
        if !self.last.is_empty() {
            self.checksums.extend(block_checksum(&self.last));
        }
        self.checksums
    }
}
