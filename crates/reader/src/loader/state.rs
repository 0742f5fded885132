//! A loader's position in its epoch, which can be saved and resumed.

use serde::{Deserialize, Serialize};

use super::Shuffle;
use crate::format::Checksum;
use crate::view::Draws;

/// A position in an epoch, from which a loader with any batch size and world size can
/// [resume](crate::LoaderBuilder::resume).
///
/// Save it through serde, as JSON for instance. All ranks have the same state after the same step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub(super) order_version: u32,
    /// The view's fingerprint.
    pub(super) fingerprint: String,
    pub(super) seed: u64,
    pub(super) epoch: u64,
    pub(super) shuffle: Shuffle,
    pub(super) block_size: usize,
    /// The size of a length-bucketing window, or 0 for no bucketing.
    pub(super) bucket: usize,
    /// The number of examples in one run of a bucket: the batch size that the epoch began with. It
    /// is 0 without buckets, and in order version 1.
    #[serde(default)]
    pub(super) run_size: usize,
    /// The number of runs in one step: the world size that the epoch began with. It is 0 whenever
    /// `run_size` is.
    #[serde(default)]
    pub(super) runs_per_step: usize,
    /// The position at which a partial last step starts. Bucketing keeps the positions from here on
    /// in that step; otherwise `drop_last` would leave out the longest examples.
    #[serde(rename = "remainder")]
    pub(super) partial_step_start: usize,
    pub(super) position: usize,
    /// The limit on a batch's rows times its longest row, or 0 if batches have a number of examples.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) max_tokens: usize,
    /// The number of shards whose examples the shard shuffle mixes, or 0 for another shuffle.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) shards_per_window: usize,
    /// For the shard shuffle, a hash of how the examples are divided among the shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) shards: Option<Checksum>,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl State {
    pub(super) fn draws(&self) -> Draws {
        Draws { seed: self.seed, epoch: self.epoch, shards_per_window: self.shards_per_window }
    }

    /// Returns the epoch.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Returns how many of the epoch's examples all ranks together have consumed.
    pub fn position(&self) -> usize {
        self.position
    }
}
