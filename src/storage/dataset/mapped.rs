//! Keeps remote shards mapped from one batch to the next.
//!
//! A mapped shard cannot be evicted, so one that is idle is soon unmapped, and a process that stops
//! reading holds up no other. Parts of shards are in memory, and are kept up to a total size.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use shardc_reader::format::Checksum;
use shardc_reader::{Part, Shard};

use crate::util::{PerProcess, lock};

/// Mapping a shard again takes about a hundredth of this time.
pub(super) const MAX_IDLE: Duration = Duration::from_millis(100);
const MAX_PART_BYTES: usize = 256 << 20;
/// What a part counts for besides its bytes. This keeps their number far from the limit of mappings.
const PART_OVERHEAD: usize = 64 << 10;

/// A number for the opened dataset, and the checksum of one of its files.
pub(super) type FileKey = (u64, u64);

#[derive(Default)]
struct Mapped {
    whole: HashMap<FileKey, (Arc<Shard>, Instant)>,
    parts: HashMap<(FileKey, Part), (Arc<Shard>, Instant, usize)>,
    part_bytes: usize,
    is_watched: bool,
}

fn mapped() -> MutexGuard<'static, Mapped> {
    static MAPPED: PerProcess<Mutex<Mapped>> = PerProcess::new();
    let unmap = |parents: &Mutex<Mapped>| _ = parents.try_lock().map(|mut all| all.whole.clear());
    lock(MAPPED.get_and_visit_inherited(&unmap))
}

pub(super) fn key(dataset: u64, Checksum(file): Checksum) -> FileKey {
    (dataset, file)
}

/// Unmaps the remote shards that no read is using. Call it before a fork, or the child keeps them
/// in the cache.
pub fn release_idle_shards() {
    let _idle = std::mem::take(&mut mapped().whole);
}

/// Returns a mapped shard that has at least this `part`.
pub(super) fn find(file: FileKey, part: &Part) -> Option<Arc<Shard>> {
    let mapped = &mut *mapped();
    let (shard, last_use) = match mapped.whole.get_mut(&file) {
        Some((shard, last_use)) => (shard, last_use),
        None => mapped.parts.get_mut(&(file, part.clone())).map(|(shard, at, _)| (shard, at))?,
    };
    *last_use = Instant::now();
    Some(shard.clone())
}

pub(super) fn keep_whole(file: FileKey, shard: &Arc<Shard>) {
    let mut mapped = mapped();
    let thread = || std::thread::Builder::new().name("shardc-unmap".into());
    mapped.is_watched = mapped.is_watched || thread().spawn(unmap_idle_shards).is_ok();
    if mapped.is_watched {
        mapped.whole.insert(file, (shard.clone(), Instant::now()));
    }
}

fn unmap_idle_shards() {
    loop {
        std::thread::sleep(MAX_IDLE / 2);
        let mut mapped = mapped();
        let idle = mapped.whole.extract_if(|_, (_, last_use)| last_use.elapsed() > MAX_IDLE);
        let _idle = Vec::from_iter(idle);
        mapped.is_watched = !mapped.whole.is_empty();
        if !mapped.is_watched {
            return;
        }
        drop(mapped);
    }
}

pub(super) fn keep_part(file: FileKey, part: &Part, shard: &Arc<Shard>, bytes: usize) {
    let Mapped { parts, part_bytes, .. } = &mut *mapped();
    let bytes = bytes + PART_OVERHEAD;
    while *part_bytes + bytes > MAX_PART_BYTES
        && let Some(oldest) =
            parts.iter().min_by_key(|(_, entry)| entry.1).map(|(key, _)| key.clone())
    {
        *part_bytes -= parts.remove(&oldest).map_or(0, |(.., bytes)| bytes);
    }
    let replaced = parts.insert((file, part.clone()), (shard.clone(), Instant::now(), bytes));
    *part_bytes = *part_bytes + bytes - replaced.map_or(0, |(.., bytes)| bytes);
}
