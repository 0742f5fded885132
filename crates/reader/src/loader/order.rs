//! The order of an epoch: which example stands at each position.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::random::{Key, Permutation, Purpose};

/// A block shuffle mixes the examples of this many blocks at a time.
const OPEN_BLOCKS: usize = 32;

/// How a [`Loader`](crate::Loader) orders the examples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Shuffle {
    /// As they are numbered.
    None,
    /// Any example may come anywhere.
    #[default]
    Full,
    /// Blocks of neighbours come in a random order, and the examples of 32 blocks at a time are
    /// mixed. That keeps reads local, for data that is larger than memory.
    Block,
}

#[derive(Clone, Debug)]
pub(super) enum Order {
    Natural,
    Full(Permutation),
    Block(Blocks),
}

#[derive(Clone, Debug)]
pub(super) struct Blocks {
    len: usize,
    size: usize,
    /// Of the whole blocks. The short one stays last.
    blocks: Permutation,
    /// The example at which block 0 starts. It moves the borders, and the short block, each epoch.
    rotation: usize,
    within: Key,
}

impl Order {
    pub fn new(len: usize, shuffle: Shuffle, block_size: usize, seed: u64, epoch: u64) -> Self {
        let key = Key::new(seed, epoch, Purpose::Shuffle);
        match shuffle {
            Shuffle::None => Self::Natural,
            Shuffle::Full => Self::Full(Permutation::new(len, key).tabulated()),
            Shuffle::Block => Self::Block(Blocks {
                len,
                size: block_size,
                blocks: Permutation::new(len / block_size, key.at(0)),
                rotation: key.at(1).below(len),
                within: key.at(2),
            }),
        }
    }

    /// Appends the examples at `positions`.
    pub fn append(&self, positions: Range<usize>, examples: &mut Vec<usize>) {
        let first = examples.len();
        match self {
            Self::Natural => examples.extend(positions),
            Self::Full(permutation) => {
                examples.extend(positions);
                permutation.apply(&mut examples[first..]);
            }
            Self::Block(blocks) => blocks.append(positions, examples),
        }
    }
}

impl Blocks {
    fn append(&self, positions: Range<usize>, examples: &mut Vec<usize>) {
        let &Self { len, size, rotation, .. } = self;
        for (number, window, wanted) in windows(positions, size.saturating_mul(OPEN_BLOCKS), len) {
            let mut blocks: [usize; OPEN_BLOCKS] =
                std::array::from_fn(|i| number * OPEN_BLOCKS + i);
            self.blocks.apply(&mut blocks[..window.len() / size]);
            let first = examples.len();
            examples.extend(wanted);
            Permutation::new(window.len(), self.within.at(number as u64))
                .apply(&mut examples[first..]);
            for at in &mut examples[first..] {
                let example = blocks[*at / size] * size + *at % size;
                *at = example.checked_sub(len - rotation).unwrap_or_else(|| example + rotation);
            }
        }
    }
}

/// Cuts `0..len` into windows of `size`. For each that `positions` reach: its number, its
/// positions, and those of `positions` counted from its start.
pub(super) fn windows(
    positions: Range<usize>,
    size: usize,
    len: usize,
) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    (positions.start / size..positions.end.div_ceil(size)).map(move |number| {
        let (start, end) = (number * size, size.saturating_add(number * size).min(len));
        (number, start..end, positions.start.max(start) - start..positions.end.min(end) - start)
    })
}
