//! The shard shuffle: takes the shards in a random order, a few at a time, and mixes the examples of
//! those. Each such group of shards is a *window*.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::View;
use crate::Result;
use crate::format::Checksum;
use crate::random::{Key, Permutation};
use crate::row_index::RowIndex;
use crate::split::StoredShard;

/// The number of orders that a view keeps. A mix needs two when a pass through the view ends.
const KEPT_ORDERS: usize = 4;

/// The examples of a view, sorted by the shard that they start in.
#[derive(Debug)]
pub(crate) struct ExamplesByShard {
    /// The shards that have examples, in the order in which the rows first reach them.
    pub shards: Vec<StoredShard>,
    /// The index from sorted positions to `shards`.
    by_shard: RowIndex,
    /// The index from sorted positions to runs of consecutive examples, and the first of each run.
    runs: RowIndex,
    first_examples: Vec<usize>,
}

/// One order of the examples of a view.
#[derive(Debug)]
pub(crate) struct ShardOrder {
    examples: Arc<ExamplesByShard>,
    /// `None` for the natural order of the shards.
    pub key: Option<Key>,
    shards_per_window: usize,
    /// The shards in their order, as indexes into `examples.shards`.
    shards: Vec<usize>,
    /// The indexes from unshuffled positions to `shards`, and from any position to its window.
    by_shard: RowIndex,
    windows: RowIndex,
}

/// What a view keeps of its shard orders.
#[derive(Debug, Default)]
pub(super) struct ShardOrders {
    examples: OnceLock<Arc<ExamplesByShard>>,
    recent: Mutex<Vec<Arc<ShardOrder>>>,
}

impl ExamplesByShard {
    fn new(view: &View) -> Result<Self> {
        let split = view.info().split();
        let mut shards = Vec::new();
        let mut numbers = HashMap::new();
        // The first row and the shard of each stretch of rows that are in one shard.
        let (mut bounds, mut shard_numbers) = (Vec::new(), Vec::new());
        let mut row = 0;
        while row < split.len() {
            let run = split.shard_run(row)?;
            let number = *numbers.entry(run.key()).or_insert_with(|| {
                shards.push(run.shard());
                shards.len() - 1
            });
            if shard_numbers.last() != Some(&number) {
                bounds.push(row);
                shard_numbers.push(number);
            }
            row += run.rows;
        }
        bounds.push(row);

        let mut runs = Vec::new();
        for starts in view.0.examples_before(&bounds)? {
            let examples = starts.windows(2).map(|pair| pair[0]..pair[1]);
            runs.extend(shard_numbers.iter().copied().zip(examples));
        }
        runs.retain(|(_, examples)| !examples.is_empty());
        runs.sort_by_key(|&(shard, _)| shard);
        let groups = || runs.chunk_by(|a, b| a.0 == b.0);
        Ok(Self {
            shards: groups().map(|runs| shards[runs[0].0].clone()).collect(),
            by_shard: RowIndex::new(groups().map(|runs| runs.iter().map(|run| run.1.len()).sum())),
            runs: RowIndex::new(runs.iter().map(|(_, examples)| examples.len())),
            first_examples: runs.iter().map(|(_, examples)| examples.start).collect(),
        })
    }

    /// Returns a hash of how the examples are divided among the shards.
    pub fn hash(&self) -> Checksum {
        let sizes = (0..self.shards.len()).map(|shard| self.by_shard.run(shard).end);
        let numbers = sizes.chain(self.first_examples.iter().copied()).map(|n| n as u64);
        Checksum::of(bytemuck::cast_slice(&Vec::from_iter(numbers)))
    }
}

impl ShardOrder {
    fn new(examples: Arc<ExamplesByShard>, key: Option<Key>, shards_per_window: usize) -> Self {
        let mut shards = Vec::from_iter(0..examples.shards.len());
        key.inspect(|key| Permutation::new(shards.len(), key.derive(0)).apply(&mut shards));
        let by_shard =
            RowIndex::new(shards.iter().map(|&shard| examples.by_shard.run(shard).len()));
        let windows = RowIndex::new([].into_iter());
        let mut order = Self { examples, key, shards_per_window, shards, by_shard, windows };
        let size = |window| order.slots(window).map(|slot| order.by_shard.run(slot).len()).sum();
        order.windows = RowIndex::new((0..order.window_count()).map(size));
        order
    }

    fn window_count(&self) -> usize {
        self.shards.len().div_ceil(self.shards_per_window)
    }

    /// Returns the range of `shards` that is in a window. Windows differ by at most one shard, so
    /// that the last is as well mixed as the others.
    fn slots(&self, window: usize) -> Range<usize> {
        let count = self.window_count();
        let start = |window: usize| window.min(count) * self.shards.len() / count.max(1);
        start(window)..start(window + 1)
    }

    /// Returns the shards of a window. There are none after the last window.
    pub fn shards_of(&self, window: usize) -> impl Iterator<Item = &StoredShard> {
        self.shards[self.slots(window)].iter().map(|&shard| &self.examples.shards[shard])
    }

    /// Returns the number and the positions of the window that has `position`.
    pub fn window_at(&self, position: usize) -> (usize, Range<usize>) {
        let (window, _) = self.windows.find(position).expect("the position is in the epoch");
        (window, self.windows.run(window))
    }

    /// Replaces each position with its example.
    pub fn apply(&self, mut positions: &mut [usize]) {
        let ExamplesByShard { by_shard, runs, first_examples, .. } = &*self.examples;
        while let Some(&first) = positions.first() {
            let (window, range) = self.window_at(first);
            let count = positions.iter().take_while(|position| range.contains(position)).count();
            let inside = positions.split_off_mut(..count).unwrap_or_default();
            inside.iter_mut().for_each(|position| *position -= range.start);
            if let Some(key) = self.key {
                Permutation::new(range.len(), key.derive(1).derive(window as u64)).apply(inside);
            }
            for position in inside {
                let example = self.by_shard.find(range.start + *position).and_then(|(slot, at)| {
                    let (run, at) = runs.find(by_shard.run(self.shards[slot]).start + at)?;
                    Some(first_examples[run] + at)
                });
                *position = example.expect("the indexes cover every example");
            }
        }
    }
}

impl View {
    /// Sorts the examples by shard, once. The view must not be a mix.
    pub(crate) fn examples_by_shard(&self) -> Result<&Arc<ExamplesByShard>> {
        let kept = &self.info().shard_orders.examples;
        if let Some(examples) = kept.get() {
            return Ok(examples);
        }
        let examples = ExamplesByShard::new(self)?;
        Ok(kept.get_or_init(|| examples.into()))
    }

    /// Returns the shard order under `key`. The view must not be a mix.
    pub(crate) fn shard_order(
        &self,
        key: Option<Key>,
        shards_per_window: usize,
    ) -> Result<Arc<ShardOrder>> {
        // Never waits: a process may fork while another thread holds the lock.
        let recent = || self.info().shard_orders.recent.try_lock().ok();
        let is_wanted = |order: &&Arc<ShardOrder>| {
            (order.key.map(|key| key.0), order.shards_per_window)
                == (key.map(|key| key.0), shards_per_window)
        };
        if let Some(order) = recent().and_then(|recent| recent.iter().find(is_wanted).cloned()) {
            return Ok(order);
        }
        let order = ShardOrder::new(self.examples_by_shard()?.clone(), key, shards_per_window);
        let order = Arc::new(order);
        if let Some(mut recent) = recent() {
            recent.truncate(KEPT_ORDERS - 1);
            recent.insert(0, order.clone());
        }
        Ok(order)
    }
}
