//! Where a loader stands in its epoch.

use serde::{Deserialize, Serialize};

use super::Shuffle;

/// A place in an epoch, from which a loader with any batch size and world size can
/// [resume](crate::LoaderBuilder::resume).
///
/// Save it through serde, as JSON for instance. All ranks have the same state after the same step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub(super) order_version: u32,
    /// The view's.
    pub(super) fingerprint: String,
    pub(super) seed: u64,
    pub(super) epoch: u64,
    pub(super) shuffle: Shuffle,
    pub(super) block_size: usize,
    /// 0 for none.
    pub(super) bucket: usize,
    /// The examples in one run of a bucket, and the runs in one step: the batch size and the world
    /// size with which the epoch began. Both are 0 without buckets, and in order version 1.
    #[serde(default)]
    pub(super) run_size: usize,
    #[serde(default)]
    pub(super) runs_per_step: usize,
    /// Where the last step starts, if it is not full. Buckets leave the positions from here on in
    /// that step, or `drop_last` would leave out the longest examples.
    pub(super) remainder: usize,
    pub(super) position: usize,
}

impl State {
    /// The epoch.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// How many of its examples all ranks together have had.
    pub fn position(&self) -> usize {
        self.position
    }
}
