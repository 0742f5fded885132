//! The words whose hashes begin alike: one hash table, with their counts.

use super::key::{Hasher, Key};

/// A word's number in its partition fits in this many bits.
pub(super) const INDEX_BITS: u32 = 23;
const INDEX_MASK: u32 = (1 << INDEX_BITS) - 1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    key: Key,
    pub count: u64,
}

/// Open addressing over small slots, with the words apart from them in order of arrival. The slots
/// stay in the processor's cache for longer, and growing moves no word.
#[derive(Debug)]
pub(super) struct Partition {
    /// 0 if free, else some bits of the hash above the entry's number. At most half are taken.
    slots: Vec<u32>,
    pub entries: Vec<Entry>,
    /// The words that are too long for a key.
    long_words: Vec<u8>,
}

impl Default for Partition {
    fn default() -> Self {
        Self { slots: vec![0; 64], entries: Vec::new(), long_words: Vec::new() }
    }
}

/// Never 0, and independent of the bits that choose the partition and the slot.
#[inline(always)]
fn tag(hash: u64) -> u32 {
    ((hash >> 32) as u32 | 1) << INDEX_BITS
}

impl Partition {
    pub fn word(&self, index: usize) -> &[u8] {
        self.entries[index].key.word(&self.long_words)
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        hash as usize & (self.slots.len() - 1)
    }

    #[inline(always)]
    pub fn prefetch_slot(&self, hash: u64) {
        prefetch(self.slots.as_ptr().wrapping_add(self.home(hash)));
    }

    /// Fetches the entry that is most likely the word's.
    #[inline(always)]
    pub fn prefetch_entry(&self, hash: u64) {
        let slot = self.slots[self.home(hash)];
        let index = if slot & !INDEX_MASK == tag(hash) { slot & INDEX_MASK } else { 0 };
        let entry = self.entries.as_ptr().wrapping_add(index as usize);
        prefetch(entry);
        prefetch(entry.wrapping_add(1).wrapping_byte_sub(1));
    }

    /// The number of a word, or the free slot where it belongs.
    #[inline(always)]
    pub fn find<'a>(
        &self,
        hash: u64,
        key: &Key,
        word: impl Fn() -> &'a [u8],
    ) -> Result<usize, usize> {
        let mut at = self.home(hash);
        loop {
            let slot = self.slots[at];
            if slot & !INDEX_MASK == tag(hash) {
                let index = (slot & INDEX_MASK) as usize;
                let other = &self.entries[index].key;
                if if key.is_long() { self.word(index) == word() } else { other == key } {
                    return Ok(index);
                }
            } else if slot == 0 {
                return Err(at);
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    /// The number of a word, which is added if it is new. `None` if the partition is full.
    #[inline(always)]
    pub fn intern<'a>(
        &mut self,
        hasher: Hasher,
        hash: u64,
        key: &Key,
        word: impl Fn() -> &'a [u8],
    ) -> Option<usize> {
        let free = match self.find(hash, key, &word) {
            Ok(index) => return Some(index),
            Err(free) => free,
        };
        let index = self.entries.len();
        if index > INDEX_MASK as usize {
            return None;
        }
        let mut key = *key;
        if key.is_long() {
            key = Key::stored_at(self.long_words.len(), word().len() as u32);
            self.long_words.extend_from_slice(word());
        }
        self.entries.push(Entry { key, count: 0 });
        self.slots[free] = tag(hash) | index as u32;
        if self.entries.len() * 2 > self.slots.len() {
            self.grow(hasher);
        }
        Some(index)
    }

    #[cold]
    fn grow(&mut self, hasher: Hasher) {
        self.slots = vec![0; self.slots.len() * 2];
        for (index, Entry { key, .. }) in self.entries.iter().enumerate() {
            let hash = hasher.full(key, || key.word(&self.long_words));
            let mut at = self.home(hash);
            while self.slots[at] != 0 {
                at = (at + 1) & (self.slots.len() - 1);
            }
            self.slots[at] = tag(hash) | index as u32;
        }
    }
}

#[inline(always)]
#[allow(unsafe_code, unused_variables)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch is a hint that cannot fault, whatever
    // the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}
