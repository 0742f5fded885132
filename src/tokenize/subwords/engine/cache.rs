//! A cache from a chunk of text to its ids, which all threads share without locks.
//!
//! An entry is written once and never changed, so a reader needs only to see that it is complete.
//! A table that fills up is replaced: by a larger copy or, at the largest size, by an empty one.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use shardc_reader::prefetch;
use twox_hash::XxHash3_64;

use super::entry::{KEY_BYTES, Key, Value};
use crate::util::{lock, prefer_huge_pages};

/// The length of the longest chunk that is cached. Longer ones seldom recur.
pub(super) const MAX_CHUNK: usize = 128;
/// The number of slots in the first table, and in the largest, which takes 64 MiB.
const SLOTS: [usize; 2] = [1 << 6, 1 << 21];
const GROWTH: usize = 8;
/// The size of a table's overflow area, in words of four bytes for each slot.
const OVERFLOW_WORDS: usize = 4;
/// The number of slots in which a chunk may be. This bounds the cost of collisions.
const PROBES: usize = 16;

/// The second word of a slot that is free, and of one that is being written. No key has these.
const FREE: u64 = 0;
const CLAIMED: u64 = 1;

/// A key and a value. The key's second word is written last.
type Slot = [AtomicU64; 4];

#[derive(Debug)]
pub(super) struct Cache {
    current: Mutex<Arc<Table>>,
}

#[derive(Debug)]
pub(super) struct Table {
    /// Whether ids may need more than 16 bits.
    pub is_wide: bool,
    seeds: [u64; 2],
    /// The slots start `offset` words in, so that none straddles two cache lines.
    words: Box<[AtomicU64]>,
    offset: usize,
    /// For each entry that uses it: the ids and then, for a long chunk, its bytes.
    overflow: Box<[AtomicU32]>,
    usage: Usage,
}

/// What writers count. It has cache lines of its own, so that they do not slow readers down.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Usage {
    entries: AtomicUsize,
    overflow_words: AtomicUsize,
    is_being_replaced: AtomicBool,
}

impl Cache {
    pub fn new(is_wide: bool) -> Self {
        let seeds = [0, 1].map(|i| RandomState::new().hash_one(i));
        Self { current: Mutex::new(Arc::new(Table::new(SLOTS[0], is_wide, seeds))) }
    }

    pub fn table(&self) -> Arc<Table> {
        lock(&self.current).clone()
    }

    /// Records that the caller has `added` entries to `table`. Moves it to a new table if that is
    /// full. One thread makes the new table, and the others go on with the old one meanwhile.
    pub fn update(&self, table: &mut Arc<Table>, added: usize) {
        let Usage { entries, overflow_words, is_being_replaced } = &table.usage;
        let slots = table.slots().len();
        // A sparse table is faster, so only the largest is allowed to fill up.
        let limit = if slots < SLOTS[1] { slots / 4 } else { slots / 4 * 3 };
        if entries.fetch_add(added, Relaxed) < limit
            && overflow_words.load(Relaxed) < table.overflow.len()
        {
            return;
        }
        if !is_being_replaced.swap(true, Relaxed) {
            let new = Table::new((slots * GROWTH).min(SLOTS[1]), table.is_wide, table.seeds);
            if slots < SLOTS[1] {
                new.copy_from(table);
            }
            *lock(&self.current) = Arc::new(new);
        }
        *table = self.table();
    }
}

impl Table {
    fn new(slots: usize, is_wide: bool, seeds: [u64; 2]) -> Self {
        let words: Box<[AtomicU64]> = bytemuck::zeroed_slice_box(4 * slots + 3);
        let overflow = bytemuck::zeroed_slice_box(OVERFLOW_WORDS * slots);
        prefer_huge_pages(&words);
        prefer_huge_pages(&overflow);
        let offset = words.as_ptr().addr().wrapping_neg() % size_of::<Slot>() / 8;
        Self { is_wide, seeds, words, offset, overflow, usage: Usage::default() }
    }

    #[inline(always)]
    fn slots(&self) -> &[Slot] {
        self.words[self.offset..].as_chunks().0
    }

    /// Returns the key of a chunk that is too long to be its own key.
    pub fn long_key(&self, chunk: &[u8]) -> Key {
        let start = &chunk[..chunk.len().min(MAX_CHUNK)];
        Key::long(XxHash3_64::oneshot_with_seed(self.seeds[0], start), chunk.len())
    }

    /// Returns the index of the first slot in which `key` may be, and starts to load that slot.
    #[inline(always)]
    pub fn home(&self, Key(key): Key) -> usize {
        let slots = self.slots();
        let product = u128::from(key[0] ^ self.seeds[0]) * u128::from(key[1] ^ self.seeds[1]);
        let index = (product as usize ^ (product >> 64) as usize) & (slots.len() - 1);
        prefetch(slots.as_ptr().wrapping_add(index));
        index
    }

    /// Returns the value in `slot`, if the slot has `key`.
    #[inline(always)]
    fn read(slot: &Slot, Key(key): Key) -> Option<Value> {
        let high = slot[1].load(Acquire);
        let [low, first, second] = [0, 2, 3].map(|word| slot[word].load(Relaxed));
        ((low ^ key[0]) | (high ^ key[1]) == 0).then_some(Value([first, second]))
    }

    fn probes(&self, home: usize) -> impl Iterator<Item = &Slot> {
        let slots = self.slots();
        (home..home + PROBES).map(move |index| &slots[index & (slots.len() - 1)])
    }

    /// Searches the slots from `home` on. An indirect value is a range of the overflow area, which
    /// this starts to load.
    #[inline(always)]
    pub fn find(&self, key: Key, home: usize) -> Option<Value> {
        let mut used = self.probes(home).take_while(|slot| slot[1].load(Relaxed) != FREE);
        let value = used.find_map(|slot| Self::read(slot, key))?;
        if let Some(range) = value.range() {
            prefetch(self.overflow.as_ptr().wrapping_add(range.start));
            prefetch(self.overflow.as_ptr().wrapping_add(range.end + 4));
        }
        Some(value)
    }

    /// Returns the ids in this range of the overflow area, unless they are those of another long chunk
    /// with the same hash.
    #[inline]
    pub fn overflow_ids(
        &self,
        range: Range<usize>,
        chunk: &[u8],
    ) -> Option<impl Iterator<Item = i32>> {
        let mut words = long_words(chunk).zip(&self.overflow[range.end..]);
        let is_same = words.all(|(word, stored)| word == stored.load(Relaxed));
        is_same.then(|| self.overflow[range].iter().map(|id| id.load(Relaxed) as i32))
    }

    /// Caches the `ids` of `chunk`, which has at most [`MAX_CHUNK`] bytes, unless there is no room.
    pub fn insert(&self, key: Key, home: usize, chunk: &[u8], ids: &[i32]) {
        if chunk.len() < KEY_BYTES
            && let Some(value) = Value::of_ids(ids, self.is_wide)
        {
            return self.store(key, home, value);
        }
        let size = ids.len() + long_words(chunk).count();
        let start = self.usage.overflow_words.fetch_add(size, Relaxed);
        let Some(words) = self.overflow.get(start..start + size) else { return };
        let values = ids.iter().map(|&id| id as u32).chain(long_words(chunk));
        words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        self.store(key, home, Value::indirect(start..start + ids.len()));
    }

    fn store(&self, Key(key): Key, home: usize, Value(value): Value) {
        let claim = |slot: &&Slot| {
            slot[1].load(Relaxed) == FREE
                && slot[1].compare_exchange(FREE, CLAIMED, Relaxed, Relaxed).is_ok()
        };
        if let Some(slot) = self.probes(home).find(claim) {
            slot[0].store(key[0], Relaxed);
            slot[2].store(value[0], Relaxed);
            slot[3].store(value[1], Relaxed);
            slot[1].store(key[1], Release);
        }
    }

    /// Copies the entries that do not use the overflow area. The others are found again as needed.
    fn copy_from(&self, old: &Self) {
        let mut count = 0;
        for slot in old.slots() {
            let high = slot[1].load(Acquire);
            let [low, first, second] = [0, 2, 3].map(|word| slot[word].load(Relaxed));
            let (key, value) = (Key([low, high]), Value([first, second]));
            if high > CLAIMED && value.range().is_none() {
                self.store(key, self.home(key), value);
                count += 1;
            }
        }
        self.usage.entries.store(count, Relaxed);
    }
}

/// Returns the bytes of a chunk that is too long for a key, as words. The last two may overlap.
fn long_words(chunk: &[u8]) -> impl Iterator<Item = u32> {
    let chunk = if chunk.len() < KEY_BYTES { &[] } else { chunk };
    chunk.as_chunks().0.iter().chain(chunk.last_chunk()).map(|&bytes| u32::from_le_bytes(bytes))
}
