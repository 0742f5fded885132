//! Numbers the rows of all splits in one order, and divides them into ranges that fit the memory.
//!
//! A row's *position* is its number in that order. Of two duplicates, the one at the lower position
//! stays. The ranges and partitions depend on the memory and the threads, and the result does not.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::Manifest;

use super::Settings;
use super::minhash::Bands;
use crate::error::{Error, Result};
use crate::options::training_splits;

/// A position takes this many bits in a shuffled record.
pub(super) const POSITION_BITS: u32 = 40;
/// What the program itself and the plan need, outside of any task.
const RESERVED_BYTES: u64 = 32 << 20;
/// With less memory than this for each thread, fewer threads run.
const THREAD_BYTES: u64 = 64 << 20;
const MIN_TASK_BYTES: usize = 8 << 20;
/// A task's memory for each row of its range, which holds the row's verified matches.
const BYTES_PER_ROW: usize = 1 << 10;
/// A task's memory for each key of its partition. The hash table takes up to half of it.
const BYTES_PER_KEY: usize = 80;
const RANGE_ROWS: Range<usize> = 1 << 10..1 << 18;

/// Consecutive rows of one shard, which one task reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RowRange {
    /// The index of the split in the manifest, and of the shard in that split.
    pub split: usize,
    pub shard: usize,
    /// The number of the first row in its shard.
    pub first_row: usize,
    pub positions: Range<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub settings: Settings,
    /// The index of each split in the manifest, with the positions of its rows, in their order.
    pub splits: Vec<(usize, Range<usize>)>,
    /// The ranges, in the order of their positions.
    pub ranges: Vec<RowRange>,
    /// The number of partitions that the rows' keys are shuffled into.
    pub key_partitions: usize,
    /// The limit for one process, and the share of it for one task, in bytes.
    pub memory: u64,
    pub task_bytes: usize,
}

/// Returns how many of `threads` can work within `memory`.
pub(crate) fn threads_within(memory: u64, threads: usize) -> usize {
    threads.min((memory / THREAD_BYTES) as usize).max(1)
}

fn keys_per_row(settings: Settings) -> usize {
    1 + settings.similarity.map_or(0, |similarity| Bands::new(similarity).count)
}

impl Plan {
    /// Plans for the `splits` of `manifest` with these indexes. `threads` tasks share `memory`, and
    /// `slots` tasks run at once on all machines.
    pub fn new(
        manifest: &Manifest,
        mut splits: Vec<usize>,
        settings: Settings,
        (memory, threads): (u64, usize),
        slots: usize,
    ) -> Result<Self> {
        let names = Vec::from_iter(manifest.splits.iter().map(|split| split.name.clone()));
        let training = training_splits(&names);
        splits.sort_by_key(|&split| training.contains(&names[split]));
        let rows: u64 = splits.iter().map(|&split| manifest.splits[split].counts.rows).sum();
        if rows >> POSITION_BITS > 0 {
            return Err(Error::corpus("a filter takes at most 2^40 rows. Filter smaller datasets"));
        }
        let rows = rows as usize;
        let shared = memory.saturating_sub(RESERVED_BYTES + rows as u64 / 2) as usize;
        let task_bytes = (shared / 4 * 3 / threads).max(MIN_TASK_BYTES);
        let range_rows = (task_bytes / BYTES_PER_ROW).min(rows / (4 * slots));
        let range_rows = range_rows.clamp(RANGE_ROWS.start, RANGE_ROWS.end);

        let mut ranges = Vec::new();
        let mut end = 0;
        let splits = Vec::from_iter(splits.into_iter().map(|split| {
            let start = end;
            for (shard, file) in manifest.splits[split].shards.iter().enumerate() {
                for first_row in (0..file.rows).step_by(range_rows) {
                    let positions = end..end + range_rows.min(file.rows - first_row);
                    end = positions.end;
                    ranges.push(RowRange { split, shard, first_row, positions });
                }
            }
            (split, start..end)
        }));
        let keys = rows * keys_per_row(settings);
        // Small tables stay in the processor's cache.
        let for_speed = (keys >> 16).min(4 * slots.max(64));
        let key_partitions = keys.div_ceil(task_bytes / BYTES_PER_KEY).max(for_speed).max(1);
        Ok(Self { settings, splits, ranges, key_partitions, memory, task_bytes })
    }

    pub fn rows(&self) -> usize {
        self.splits.last().map_or(0, |(_, positions)| positions.end)
    }

    /// Returns a number of distinct keys that a partition is unlikely to exceed.
    pub fn keys_per_partition(&self) -> usize {
        let mean = self.rows() * keys_per_row(self.settings) / self.key_partitions;
        mean + mean / 32
    }

    /// Returns the index of the range that holds `position`.
    pub fn range_of(&self, position: usize) -> usize {
        self.ranges.partition_point(|range| range.positions.end <= position)
    }

    /// Returns the index of the split that holds `position`, and the row's number in that split.
    pub fn locate(&self, position: usize) -> (usize, usize) {
        let at = self.splits.partition_point(|(_, positions)| positions.end <= position);
        let (split, positions) = &self.splits[at];
        (*split, position - positions.start)
    }

    /// Returns the number of partitions of each shuffle of the search for duplicates.
    pub fn shuffles(&self) -> [usize; 3] {
        [self.key_partitions, self.ranges.len(), self.ranges.len()]
    }
}
