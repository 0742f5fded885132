//! The block shuffle, which keeps reads local.
//!
//! The epoch is divided into windows of equal size, give or take one example. The examples are
//! divided into up to 32 contiguous bands, and each band has one block for each window. So every
//! window draws equally from each part of the data, even if the data is sorted by class.

use std::ops::Range;

use crate::random::{Key, Permutation};

/// The maximum number of blocks whose examples one window mixes.
pub(super) const BLOCKS_PER_WINDOW: usize = 32;

#[derive(Clone, Debug)]
pub(super) struct BlockShuffle {
    len: usize,
    /// The number of examples in a block. Blocks of the last band may have fewer.
    size: usize,
    windows: usize,
    /// The order of the blocks in every band, before the band's shift is applied.
    blocks: Permutation,
    /// For each band, how far the block order is rotated.
    shifts: [usize; BLOCKS_PER_WINDOW],
    /// The example at which the first band starts. It varies by epoch, which moves the block
    /// boundaries.
    rotation: usize,
    window_key: Key,
}

impl BlockShuffle {
    pub fn new(len: usize, size: usize, key: Key) -> Self {
        let windows = len.div_ceil(size.saturating_mul(BLOCKS_PER_WINDOW).max(1)).max(1);
        Self {
            len,
            size,
            windows,
            blocks: Permutation::new(windows, key.derive(0)),
            shifts: std::array::from_fn(|band| key.derive(3).derive(band as u64).below(windows)),
            rotation: key.derive(1).below(len),
            window_key: key.derive(2),
        }
    }

    /// Appends the examples at `positions`.
    pub fn append(&self, mut positions: Range<usize>, examples: &mut Vec<usize>) {
        let &Self { len, size, windows, rotation, .. } = self;
        // Each window has `least` examples, and the first `longer` windows have one more.
        let least = len / windows;
        let longer = len % windows;
        while !positions.is_empty() {
            let window = match positions.start.checked_sub(longer * (least + 1)) {
                Some(rest) => longer + rest / least,
                None => positions.start / (least + 1),
            };
            let start = window * least + window.min(longer);
            let count = least + usize::from(window < longer);
            let end = positions.end.min(start + count);
            let first = examples.len();
            examples.extend(positions.start - start..end - start);
            Permutation::new(count, self.window_key.derive(window as u64))
                .apply(&mut examples[first..]);
            let mut unshifted = [window];
            self.blocks.apply(&mut unshifted);
            for at in &mut examples[first..] {
                let example = if *at == least {
                    least * windows + window
                } else {
                    let band = *at / size;
                    let block = unshifted[0] + self.shifts[band];
                    let block = block.min(block.wrapping_sub(windows));
                    band * size * windows + block * size.min(least - band * size) + *at % size
                };
                *at = example.checked_sub(len - rotation).unwrap_or_else(|| example + rotation);
            }
            positions.start = end;
        }
    }
}
