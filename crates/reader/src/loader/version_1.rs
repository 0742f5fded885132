//! The block shuffle of order version 1, used only to resume an epoch that was saved under that
//! version.

use std::ops::Range;

use super::blocks::BLOCKS_PER_WINDOW;
use super::order::windows;
use crate::random::{Key, Permutation};

#[derive(Clone, Debug)]
pub(super) struct BlockShuffle {
    len: usize,
    size: usize,
    /// The order of the full blocks. A final partial block stays last.
    blocks: Permutation,
    /// The example at which block 0 starts.
    rotation: usize,
    window_key: Key,
}

impl BlockShuffle {
    pub fn new(len: usize, size: usize, key: Key) -> Self {
        let blocks = Permutation::new(len / size, key.derive(0));
        Self { len, size, blocks, rotation: key.derive(1).below(len), window_key: key.derive(2) }
    }

    /// Appends the examples at `positions`.
    pub fn append(&self, positions: Range<usize>, examples: &mut Vec<usize>) {
        let &Self { len, size, rotation, .. } = self;
        for (number, window, wanted) in
            windows(positions, size.saturating_mul(BLOCKS_PER_WINDOW), len)
        {
            let mut blocks: [usize; BLOCKS_PER_WINDOW] =
                std::array::from_fn(|i| number * BLOCKS_PER_WINDOW + i);
            self.blocks.apply(&mut blocks[..window.len() / size]);
            let first = examples.len();
            examples.extend(wanted);
            Permutation::new(window.len(), self.window_key.derive(number as u64))
                .apply(&mut examples[first..]);
            for at in &mut examples[first..] {
                let example = blocks[*at / size] * size + *at % size;
                *at = example.checked_sub(len - rotation).unwrap_or_else(|| example + rotation);
            }
        }
    }
}
