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
    /// The positions from here on are sorted apart from the others, because `drop_last` leaves them
    /// out: else it would leave out the longest examples. It is kept on resuming, as is the order.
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
