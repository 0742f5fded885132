//! A per-thread cache of common words, so that they skip the shared hash table and its locks.

use shardc_reader::prefetch;

use super::key::Key;
use crate::tokenize::Span;

const SLOTS: usize = 1 << 15;
/// The length of a period, in words looked up. A cached word cannot be evicted in a period in which
/// it has had a hit.
const PERIOD: usize = 1 << 19;
/// The number of words that are hashed and prefetched before any of them is compared.
const STEP: usize = u64::BITS as usize;

#[derive(Debug)]
pub(super) struct Cache {
    slots: Box<[Slot; SLOTS]>,
    /// The number of words looked up in this period.
    seen: usize,
}

#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Slot {
    key: Key,
    id: i32,
    /// The occurrences that have not been added to the word's partition yet.
    hits: u32,
}

impl Default for Cache {
    fn default() -> Self {
        let free = Slot { key: Key::NONE, id: 0, hits: 0 };
        Self { slots: vec![free; SLOTS].try_into().expect("the length is the same"), seen: 0 }
    }
}

impl Cache {
    /// Sets the id of each cached word, and counts the hit if `counted`. Calls `miss` with the
    /// index and key of every other word.
    #[inline(never)]
    pub fn look_up(
        &mut self,
        text: &[u8],
        words: &[Span],
        counted: bool,
        ids: &mut [i32],
        mut miss: impl FnMut(usize, &Key),
    ) {
        self.seen += words.len();
        let slots = &mut *self.slots;
        let mut keys = [Key::NONE; STEP];
        let mut hashes = [0; STEP];
        for (step, (words, ids)) in words.chunks(STEP).zip(ids.chunks_mut(STEP)).enumerate() {
            for ((&word, key), hash) in words.iter().zip(&mut keys).zip(&mut hashes) {
                *key = Key::new(text, word);
                *hash = key.quick_hash();
                prefetch(&slots[usize::from(*hash) % SLOTS]);
            }
            // Nothing branches on whether a word is cached, as that cannot be predicted.
            let mut missed = 0_u64;
            for ((key, &hash), id) in keys.iter().zip(&hashes).zip(ids) {
                let cached = &mut slots[usize::from(hash) % SLOTS];
                let hit = cached.key == *key;
                cached.hits += u32::from(hit & counted);
                *id = cached.id;
                missed = 2 * missed + u64::from(!hit);
            }
            while missed != 0 {
                let i = words.len() - 1 - missed.trailing_zeros() as usize;
                miss(step * STEP + i, &keys[i]);
                missed &= missed - 1;
            }
        }
    }

    /// Caches a short word, unless the word in its slot has had a hit in this period.
    #[inline]
    pub fn offer(&mut self, key: &Key, id: i32) {
        let cached = &mut self.slots[usize::from(key.quick_hash()) % SLOTS];
        if cached.hits == 0 {
            *cached = Slot { key: *key, id, hits: 0 };
        }
    }

    /// Returns whether the period is over, so that [`Self::take_hits`] should be called.
    pub fn is_period_over(&self) -> bool {
        self.seen >= PERIOD
    }

    /// Starts a new period. Yields the id and hits of each word that has any, and resets them to
    /// zero.
    pub fn take_hits(&mut self) -> impl Iterator<Item = (usize, u64)> {
        self.seen = 0;
        self.slots.iter_mut().filter_map(Slot::take_hits)
    }
}

impl Slot {
    fn take_hits(&mut self) -> Option<(usize, u64)> {
        (self.hits > 0).then(|| (self.id as usize, std::mem::take(&mut self.hits).into()))
    }
}
