//! Reads objects at any offset, through ranges that all readers of the process share.
//!
//! A reader that goes on where it stopped gets ranges that grow, and that are fetched before it
//! needs them. It is never fetched further ahead than it has read, so a reader that skips, such as
//! Parquet's, wastes little.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use shardc_reader::format::Checksum;

use super::client::{self, Pending};
use super::{Object, PART_BYTES, Persistence, changed, watched};
use crate::storage::ReadAt;
use crate::storage::url::Url;
use crate::util::{PerProcess, lock, release_freed_memory};

const SMALLEST_RANGE: u64 = 64 << 10;
/// The most bytes that are fetched ahead of one reader.
const MAX_AHEAD: u64 = 16 << 20;

type Request = Pending<(Vec<u8>, Object)>;

/// A range of one version of one object.
struct Fetched {
    range: Range<u64>,
    /// How many bytes were read in a row before this range.
    streak: u64,
    request: Mutex<Option<Request>>,
    bytes: OnceLock<Result<Vec<u8>, (ErrorKind, String)>>,
}

/// An object's id, and the first byte of a range.
type RangeKey = (u64, u64);

#[derive(Default)]
struct Ranges {
    /// Each range, with the time of its last use.
    all: BTreeMap<RangeKey, (Arc<Fetched>, u64)>,
    by_last_use: BTreeMap<u64, RangeKey>,
    clock: u64,
    bytes: u64,
}

static RANGES: PerProcess<Mutex<Ranges>> = PerProcess::new();

/// Frees all ranges that no reader is using.
pub(crate) fn forget_ranges() {
    // The ranges were allocated by the network's threads, whose heaps no other thread reuses.
    let had_ranges = std::mem::take(&mut *lock(RANGES.get())).clock > 0;
    if had_ranges {
        release_freed_memory();
    }
}

impl Ranges {
    /// Returns the range that has the byte at `offset`, and marks it as used.
    fn find(&mut self, id: u64, offset: u64) -> Option<Arc<Fetched>> {
        let (&key, (fetched, last_use)) = self.all.range_mut((id, 0)..=(id, offset)).next_back()?;
        fetched.range.contains(&offset).then(|| {
            self.clock += 1;
            self.by_last_use.remove(&std::mem::replace(last_use, self.clock));
            self.by_last_use.insert(self.clock, key);
            fetched.clone()
        })
    }

    /// Returns how many bytes were read in a row before `offset`.
    fn streak_before(&self, id: u64, offset: u64) -> u64 {
        let before =
            self.all.range((id, 0)..(id, offset)).next_back().map(|(_, (before, _))| before);
        let before = before.filter(|before| before.range.end == offset);
        before.map_or(0, |before| before.streak + offset - before.range.start)
    }

    fn insert(&mut self, id: u64, fetched: Arc<Fetched>) {
        let budget =
            (rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads()) as u64 + 2)
                * (MAX_AHEAD + PART_BYTES);
        self.clock += 1;
        self.bytes += fetched.range.end - fetched.range.start;
        self.by_last_use.insert(self.clock, (id, fetched.range.start));
        self.all.insert((id, fetched.range.start), (fetched, self.clock));
        while self.bytes > budget
            && let Some((_, key)) = self.by_last_use.pop_first()
            && let Some((old, _)) = self.all.remove(&key)
        {
            self.bytes -= old.range.end - old.range.start;
        }
    }
}

#[derive(Debug)]
pub(super) struct ObjectReader {
    url: Url,
    object: Object,
    id: u64,
}

impl ObjectReader {
    pub fn new(url: Url, object: Object) -> Self {
        let id = Checksum::of(url.path().as_os_str().as_encoded_bytes()).0 ^ object.version;
        Self { url, object, id }
    }

    pub fn read_ahead(&self) {
        if self.object.size > 0 {
            self.range_at(&mut lock(RANGES.get()), 0, 4 * SMALLEST_RANGE, u64::MAX);
        }
    }

    /// Returns the range that has `offset`. If there is none, starts one of at least `wanted` bytes,
    /// but not past `limit`.
    fn range_at(&self, ranges: &mut Ranges, offset: u64, wanted: u64, limit: u64) -> Arc<Fetched> {
        if let Some(fetched) = ranges.find(self.id, offset) {
            return fetched;
        }
        let streak = ranges.streak_before(self.id, offset);
        let next = ranges.all.range((self.id, offset)..=(self.id, u64::MAX)).next();
        let limit = next.map_or(limit, |(&(_, start), _)| start.min(limit)).min(self.object.size);
        let limit = limit.min((offset + 1).next_multiple_of(PART_BYTES));
        let range = offset..limit.min(offset + wanted.max(streak).max(SMALLEST_RANGE));
        let request = Some(client::get(&self.url, Some(range.clone()), Persistence::Full)).into();
        let fetched = Arc::new(Fetched { range, streak, request, bytes: OnceLock::new() });
        ranges.insert(self.id, fetched.clone());
        fetched
    }

    /// `end` is where the caller will stop, if it will read every byte until then.
    fn read(&self, buffer: &mut [u8], offset: u64, end: Option<u64>) -> io::Result<usize> {
        let limit = end.unwrap_or(u64::MAX).min(self.object.size);
        let wanted = if end.is_some() { MAX_AHEAD } else { MAX_AHEAD.min(buffer.len() as u64) };
        if offset >= limit || buffer.is_empty() {
            return Ok(0);
        }
        let mut ranges = lock(RANGES.get());
        let fetched = self.range_at(&mut ranges, offset, wanted, limit);
        let streak = fetched.streak + offset - fetched.range.start;
        let ahead = if streak < SMALLEST_RANGE { 0 } else { streak.min(MAX_AHEAD) };
        let mut end = fetched.range.end;
        while end < limit.min(offset + wanted.max(ahead)) {
            end = self.range_at(&mut ranges, end, wanted, limit).range.end;
        }
        drop(ranges);

        let bytes = fetched.bytes.get_or_init(|| {
            let request = lock(&fetched.request).take().expect("a range is waited for once");
            let receive = || match request.wait() {
                Ok((bytes, object)) if object.version == self.object.version => Ok(bytes),
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
                _ => Err(changed()),
            };
            watched(&self.url.path(), false, receive)
                .map_err(|error| (error.kind(), error.to_string()))
        });
        let bytes = bytes.as_ref().map_err(|(kind, cause)| io::Error::new(*kind, cause.clone()))?;
        let rest = &bytes[(offset - fetched.range.start) as usize..];
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}

impl ReadAt for ObjectReader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read(buffer, offset, None)
    }

    fn read_through(&self, buffer: &mut [u8], offset: u64, end: u64) -> io::Result<usize> {
        self.read(buffer, offset, Some(end))
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.object.size)
    }

    fn check_version(&self, version: crate::storage::FileVersion) -> io::Result<()> {
        let is_same = [0, self.object.version].contains(&version.hash);
        watched(&self.url.path(), false, || if is_same { Ok(()) } else { Err(changed()) })
    }
}
