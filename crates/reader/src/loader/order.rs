//! Computes the order of an epoch: which example is at each position.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blocks::BlockShuffle;
use super::{State, version_1};
use crate::Result;
use crate::View;
use crate::random::{Key, Permutation, Purpose};
use crate::view::ShardOrder;

/// The number of consecutive examples of a mix within which a loader shuffles the sources. It
/// is 64, so that the slots of a source fit in one `u64` mask.
const MIX_WINDOW: usize = u64::BITS as usize;

/// How a [`Loader`](crate::Loader) orders the examples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Shuffle {
    /// The examples come in their natural order.
    None,
    /// Any example may come anywhere.
    #[default]
    Full,
    /// Mixes the examples of up to 32 contiguous blocks at a time, one from each part of the data.
    /// This keeps reads local, for data that is larger than memory.
    Block,
    /// Takes the shards in a random order, and mixes the examples of
    /// [a few](crate::LoaderBuilder::shards_per_window) at a time. Each shard is read once, so this
    /// is the default for a dataset at a URL.
    Shard,
}

#[derive(Clone, Debug)]
pub(super) enum Order {
    Natural,
    Full(Permutation),
    Block(Box<BlockShuffle>),
    Shard(Arc<ShardOrder>),
    BlockVersion1(version_1::BlockShuffle),
    /// The order of a mix. A mix already shuffles each source, so only the
    /// interleaving of the sources is shuffled.
    Mix {
        view: View,
        epoch: u64,
        key: Key,
    },
}

impl Order {
    pub fn new(view: &View, state: &State) -> Result<Self> {
        let len = view.len();
        let key = Key::new(state.seed, state.epoch, Purpose::Shuffle);
        Ok(match (state.shuffle, state.order_version) {
            (Shuffle::None, _) => Self::Natural,
            (_, 2..) if view.is_mix() => Self::Mix { view: view.clone(), epoch: state.epoch, key },
            (Shuffle::Full, _) => Self::Full(Permutation::new(len, key).with_lookup_tables()),
            (Shuffle::Block, 2..) => {
                Self::Block(BlockShuffle::new(len, state.block_size, key).into())
            }
            (Shuffle::Block, _) => {
                Self::BlockVersion1(version_1::BlockShuffle::new(len, state.block_size, key))
            }
            (Shuffle::Shard, _) => {
                Self::Shard(view.shard_order(Some(key), state.shards_per_window)?)
            }
        })
    }

    /// Returns the number and the positions of the window, of up to `size`, in which `position` is
    /// sorted by length. `size` must be a multiple of `step`, and so is the start of each window.
    ///
    /// Such a window ends with the step in which a window of shards does, so that sorting never
    /// makes a batch need more shards.
    pub fn sorting_window(
        &self,
        position: usize,
        [size, step, len]: [usize; 3],
    ) -> (usize, Range<usize>) {
        let Self::Shard(order) = self else {
            let start = position - position % size;
            return (position / size, start..start.saturating_add(size).min(len));
        };
        let (_, shards) = order.window_at(position - position % step);
        let [first, end] =
            [shards.start, shards.end].map(|at| at.div_ceil(step).saturating_mul(step));
        let start = position - (position - first) % size;
        (start / step, start..start.saturating_add(size).min(end).min(len))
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
            Self::Shard(order) => {
                examples.extend(positions);
                order.apply(&mut examples[first..]);
            }
            Self::Block(blocks) => blocks.append(positions, examples),
            Self::BlockVersion1(blocks) => blocks.append(positions, examples),
            Self::Mix { view, epoch, key } => {
                for (number, window, wanted) in windows(positions, MIX_WINDOW, view.len()) {
                    let order = shuffle_sources(view, *epoch, window, key.derive(number as u64));
                    examples.extend_from_slice(&order[wanted]);
                }
            }
        }
    }
}

/// Returns the examples `window` of a mix, with their sources randomly interleaved. Each source's
/// examples keep their order, so none repeats before the source is used up.
fn shuffle_sources(mix: &View, epoch: u64, window: Range<usize>, key: Key) -> [usize; MIX_WINDOW] {
    // For each source: its key, and a bitmask of its slots in the window.
    let mut sources = [(0, 0_u64); MIX_WINDOW];
    let mut source_count = 0;
    let mut order = [0; MIX_WINDOW];
    for (slot, example) in window.clone().enumerate() {
        let source = mix.0.source_of(example, epoch);
        let at = sources[..source_count]
            .iter()
            .position(|&(other, _)| other == source)
            .unwrap_or(source_count);
        source_count = source_count.max(at + 1);
        sources[at] = (source, sources[at].1 | 1 << slot);
        order[slot] = at;
        order.swap(slot, key.derive(slot as u64).below(slot + 1));
    }
    // `order` now holds a source for each slot. Replace each by that source's next unused example.
    for entry in &mut order[..window.len()] {
        let remaining = &mut sources[*entry].1;
        *entry = window.start + remaining.trailing_zeros() as usize;
        *remaining &= *remaining - 1;
    }
    order
}

/// Divides `0..len` into windows of `size`. For each window that overlaps `positions`, yields its
/// number, its range, and the overlap relative to the window's start.
pub(super) fn windows(
    positions: Range<usize>,
    size: usize,
    len: usize,
) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    (positions.start / size..positions.end.div_ceil(size)).map(move |number| {
        let start = number * size;
        let end = size.saturating_add(number * size).min(len);
        (number, start..end, positions.start.max(start) - start..positions.end.min(end) - start)
    })
}
