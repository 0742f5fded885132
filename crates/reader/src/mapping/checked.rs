//! A mapped file whose bytes are checked against their checksums when they are first read.
//!
//! Threads may race to check a block. That only repeats work, as the bytes never change.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::{Mapping, PrefetchMode};
use crate::format::Checksum;
use crate::format::layout::{BLOCK_BYTES, Layout, block_checksum};

pub(crate) struct CheckedFile {
    mapping: Mapping,
    checksums: Checksums,
    /// A bit for each block of the file, set once the block has been verified.
    verified: Box<[AtomicU64]>,
    /// The first byte range that failed its checksum.
    failed_range: OnceLock<Range<usize>>,
}

enum Checksums {
    /// A checksum for each block, stored from this file offset on.
    Blocks(usize),
    /// A checksum for each mapped chunk, in file order.
    Chunks(Vec<Chunk>),
}

struct Chunk {
    bytes: Range<usize>,
    checksum: Checksum,
    is_verified: AtomicBool,
}

/// Returns the first and the last block that overlap `bytes`, which must not be empty.
#[inline(always)]
fn blocks(bytes: &Range<usize>) -> (usize, usize) {
    (bytes.start / BLOCK_BYTES, (bytes.end - 1) / BLOCK_BYTES)
}

impl CheckedFile {
    pub fn new(mapping: Mapping, layout: &Layout) -> Self {
        let chunks = || {
            let all = layout.row_groups.iter().flat_map(|group| &group.chunks);
            let mut mapped =
                Vec::from_iter(all.filter(|chunk| chunk.array.is_some()).map(|chunk| Chunk {
                    bytes: chunk.start..chunk.start.saturating_add(chunk.bytes),
                    checksum: chunk.checksum,
                    is_verified: AtomicBool::new(false),
                }));
            mapped.sort_by_key(|chunk| chunk.bytes.start);
            Checksums::Chunks(mapped)
        };
        let words = mapping.bytes().len().div_ceil(64 * BLOCK_BYTES);
        Self {
            mapping,
            checksums: layout.block_checksums.map_or_else(chunks, Checksums::Blocks),
            verified: (0..words).map(|_| AtomicU64::new(0)).collect(),
            failed_range: OnceLock::new(),
        }
    }

    /// Returns the whole file, without verifying it.
    #[inline]
    pub fn unverified(&self) -> &[u8] {
        self.mapping.bytes()
    }

    pub fn release_pages(&self) {
        self.mapping.release_pages();
    }

    pub fn mark_all_verified(&self) {
        self.verified.iter().for_each(|word| word.store(u64::MAX, Relaxed));
    }

    /// Returns the first byte range that failed its checksum, if any.
    pub fn failed_range(&self) -> Option<&Range<usize>> {
        self.failed_range.get()
    }

    /// Returns whether `bytes`, which must lie in the file, have been verified already.
    #[inline(always)]
    pub fn is_verified(&self, bytes: Range<usize>) -> bool {
        if bytes.is_empty() {
            return true;
        }
        let (first, last) = blocks(&bytes);
        let missing = |word: usize| !self.verified[word].load(Relaxed);
        let mut word = first / 64;
        let mut bits = missing(word) & u64::MAX << (first % 64);
        while word < last / 64 && bits == 0 {
            word += 1;
            bits = missing(word);
        }
        word == last / 64 && bits << (63 - last % 64) == 0
    }

    /// Verifies the blocks that overlap `bytes`, and returns whether all are valid. The range must
    /// lie in the file and must not be empty.
    pub fn check(&self, bytes: Range<usize>) -> bool {
        let (first, last) = blocks(&bytes);
        for block in first..=last {
            let word = &self.verified[block / 64];
            let bit = 1 << (block % 64);
            if word.load(Relaxed) & bit != 0 {
                continue;
            }
            if let Err(failed_range) = self.check_block(block) {
                _ = self.failed_range.set(failed_range);
                return false;
            }
            word.fetch_or(bit, Relaxed);
        }
        true
    }

    /// Prefetches from disk the checksums that verifying `bytes` will read.
    pub fn prefetch_checksums(&self, bytes: Range<usize>) {
        if let Checksums::Blocks(start) = self.checksums
            && !self.is_verified(bytes.clone())
        {
            let (first, last) = blocks(&bytes);
            PrefetchMode::Disk.prefetch_at(
                self.unverified(),
                start.saturating_add(4 * first),
                4 * (last + 1 - first),
            );
        }
    }

    /// Verifies one block. The error is the byte range whose checksum is wrong.
    fn check_block(&self, block: usize) -> Result<(), Range<usize>> {
        let file = self.unverified();
        let start = block * BLOCK_BYTES;
        let end = start + BLOCK_BYTES;
        match &self.checksums {
            &Checksums::Blocks(table) => {
                let bytes = start..end.min(table);
                let stored =
                    file.get(table.saturating_add(4 * block)..).and_then(<[u8]>::first_chunk);
                match (file.get(bytes.clone()), stored) {
                    (Some(block), Some(&stored)) if block_checksum(block) == stored => Ok(()),
                    _ => Err(bytes),
                }
            }
            Checksums::Chunks(chunks) => {
                let from_block =
                    &chunks[chunks.partition_point(|chunk| chunk.bytes.end <= start)..];
                let mut in_block = from_block.iter().take_while(|chunk| chunk.bytes.start < end);
                in_block.try_for_each(|chunk| chunk.check(file))
            }
        }
    }
}

impl Chunk {
    fn check(&self, file: &[u8]) -> Result<(), Range<usize>> {
        if !self.is_verified.load(Relaxed)
            && file.get(self.bytes.clone()).map(Checksum::of) != Some(self.checksum)
        {
            return Err(self.bytes.clone());
        }
        self.is_verified.store(true, Relaxed);
        Ok(())
    }
}

impl std::fmt::Debug for CheckedFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CheckedFile").field("mapping", &self.mapping).finish_non_exhaustive()
    }
}
