//! Reads a cold split into the page cache from start to end, beside the scattered reads of its rows.
//!
//! A disk gives many times more bytes a second in order than a page at a time. So once shuffled
//! batches wait for the disk, each also asks for the next stretch of the split, and the split is
//! soon in memory. A split that does not fit there is left to the scattered reads.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::{RowSource, Split};
use crate::mapping::PrefetchMode;
use crate::memory_limit::available_memory;
use crate::once;
use crate::table::Table;

/// The size of one request. Linux cuts a request off at the disk's read-ahead size, which is at
/// least this by default. Each row of a cold batch pays for one.
const STEP: usize = 128 << 10;

/// The size of all splits that are being read ahead, or have been. They share half of the memory.
static RESERVED_BYTES: AtomicU64 = AtomicU64::new(0);

/// How far one stored split has been read.
#[derive(Debug, Default)]
pub(super) struct ReadAhead {
    /// The split's share of [`RESERVED_BYTES`], which is 0 if it does not fit.
    reserved: OnceLock<Reservation>,
    /// The next byte to request, counted through all shards.
    position: AtomicUsize,
}

#[derive(Debug)]
struct Reservation(u64);

impl Reservation {
    fn new(bytes: u64, budget: u64) -> Self {
        let add = |all: u64| all.checked_add(bytes).filter(|&all| all <= budget);
        Self(RESERVED_BYTES.fetch_update(Relaxed, Relaxed, add).map_or(0, |_| bytes))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED_BYTES.fetch_sub(self.0, Relaxed);
    }
}

impl Split {
    /// Requests the next stretch of the shards, after `rows` rows had to be read from the disk.
    pub(crate) fn read_ahead(&self, rows: usize) {
        match &self.0.rows {
            RowSource::Stored(..) if self.is_remote() => {}
            RowSource::Stored(table, ..) => self.0.read_ahead.advance(table, rows),
            // A small selection needs less than its whole source.
            RowSource::Selected(from, ..) if self.len() < from.len() / 2 => {}
            RowSource::Selected(from, ..) => from.read_ahead(rows),
            RowSource::Joined(parts, _) => {
                parts.iter().for_each(|part| part.read_ahead(rows.div_ceil(parts.len())));
            }
        }
    }
}

impl ReadAhead {
    fn advance(&self, table: &Table, rows: usize) {
        let sizes = || table.files().iter().map(|file| file.bytes);
        let reserve =
            || Reservation::new(sizes().fold(0, u64::saturating_add), available_memory() / 2);
        let total = once::get_or_init_racy(&self.reserved, reserve).0 as usize;
        let bytes = rows.saturating_mul(STEP);
        let advance = |start: usize| (start < total).then(|| start.saturating_add(bytes));
        let Ok(start) = self.position.fetch_update(Relaxed, Relaxed, advance) else { return };
        let mut wanted = start..start.saturating_add(bytes);
        for (number, size) in sizes().map(|size| size as usize).enumerate() {
            request(table, number, wanted.start..wanted.end.min(size));
            wanted = wanted.start.saturating_sub(size)..wanted.end.saturating_sub(size);
        }
    }
}

/// Requests the mapped chunks in some `bytes` of a shard. Both ends are rounded up to a whole
/// [`STEP`], so that many short ranges in a row cost few requests.
pub(super) fn request(table: &Table, number: usize, bytes: Range<usize>) {
    let [from, to] = [bytes.start, bytes.end].map(|byte| byte.div_ceil(STEP).saturating_mul(STEP));
    // A shard that cannot be opened is reported when one of its rows is read.
    let Some(Ok(shard)) = (from < to).then(|| table.shard(number)) else { return };
    let chunks = shard.layout().row_groups.iter().flat_map(|group| &group.chunks);
    let mapped = chunks.filter(|chunk| chunk.array.is_some());
    let mapped = mapped.map(|chunk| chunk.start..chunk.start.saturating_add(chunk.bytes));
    let checksums = shard.layout().block_checksums.map(|start| start..shard.bytes().len());
    for Range { start, end } in mapped.chain(checksums) {
        let part = shard.bytes().get(start.max(from)..end.min(to));
        part.unwrap_or_default().chunks(STEP).for_each(|step| PrefetchMode::Disk.prefetch(step));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_share_the_budget_and_give_it_back() {
        // Other tests may hold a few small reservations.
        let (size, budget) = (1 << 60, 3 << 59);
        let first = Reservation::new(size, budget);
        assert_eq!((first.0, Reservation::new(size, budget).0), (size, 0));
        drop(first);
        assert_eq!(Reservation::new(size, budget).0, size);
    }
}
