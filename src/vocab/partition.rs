//! One partition of the word counter: a hash table of the words whose hashes share some high bits,
//! with their counts.

use shardc_reader::prefetch;
use wide::u8x16;

use super::key::{Hasher, Key};

const BUCKET_SLOTS: usize = 12;
/// The table doubles when its buckets hold this many words on average.
const LOAD: usize = 9;
/// The prefetch distance for entries, in words. Buckets are prefetched twice as far ahead.
const PREFETCH_DISTANCE: usize = 32;
/// Entries are allocated this many at a time. Regrowing one aligned array would copy it.
const PAGE: usize = 4096;
/// The memory budget for a short word: 32 bytes for its entry, up to 14 in the buckets, and the
/// rest for sorting or spilling it.
pub(crate) const WORD_BYTES: usize = 80;
pub(super) const NO_ENTRY: u32 = u32::MAX;

/// A hash table of words and counts. Entries are stored apart from the buckets, in insertion order,
/// so growing moves none of them.
#[derive(Debug)]
pub(super) struct Partition {
    /// The buckets, whose number is a power of two. A word whose bucket is full goes to the next.
    buckets: Vec<Bucket>,
    /// The entries, in at least one page.
    pages: Vec<Box<[Entry; PAGE]>>,
    len: usize,
    /// The bytes of the words that are too long for a key.
    long_words: Vec<u8>,
    /// Whether new words are refused, as for a fixed vocabulary.
    pub is_frozen: bool,
}

#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Entry {
    key: Key,
    count: u64,
}

/// Twelve slots of the hash table, which fill one cache line.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
struct Bucket {
    /// For each slot, a non-zero byte of its word's hash, or 0 if it is free. The last byte counts
    /// the used slots.
    tags: [u8; 16],
    entries: [u32; BUCKET_SLOTS],
}

/// A word to look up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Query {
    pub key: Key,
    /// The low half of the word's hash. The high half chose the partition.
    pub hash: u32,
    /// The word's position in the caller's batch.
    pub position: u32,
}

/// The result of [`Partition::count`], and its working memory.
#[derive(Debug, Default)]
pub(super) struct LookupResults {
    /// For each query, the index of its word's entry.
    pub entries: Vec<u32>,
    /// The indices of the queries that the fast path did not resolve.
    unresolved: Vec<u32>,
}

#[inline(always)]
fn tag(hash: u32) -> u8 {
    ((hash >> 24) as u8).max(1)
}

impl Bucket {
    #[inline(always)]
    fn is_full(&self) -> bool {
        usize::from(self.tags[15]) >= BUCKET_SLOTS
    }

    /// Returns a mask with a bit for each slot that has the tag of `hash`.
    #[inline(always)]
    fn matches(&self, hash: u32) -> u32 {
        let equal = u8x16::new(self.tags).simd_eq(u8x16::splat(tag(hash)));
        equal.to_bitmask() & ((1 << BUCKET_SLOTS) - 1)
    }
}

fn new_page() -> Box<[Entry; PAGE]> {
    vec![Entry { key: Key::NONE, count: 0 }; PAGE].try_into().expect("the length is the same")
}

impl Partition {
    /// Creates a partition with room for about this many words before it first grows.
    pub fn new(words: usize) -> Self {
        let buckets = vec![Bucket::default(); (words / LOAD).next_power_of_two()];
        Self { buckets, pages: vec![new_page()], len: 0, long_words: Vec::new(), is_frozen: false }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns an entry's word and count.
    #[inline(always)]
    pub fn get(&self, index: usize) -> (&[u8], u64) {
        let Entry { key, count } = self.entry(index);
        (key.word(&self.long_words), *count)
    }

    /// Drains (entry index, count) pairs, and adds each count to its entry.
    pub fn add_hits(&mut self, hits: &mut Vec<(usize, u64)>) {
        hits.drain(..).for_each(|(index, count)| self.entry_mut(index).count += count);
    }

    /// Estimates the memory that the words need up to the end of a build, in bytes.
    pub fn bytes(&self) -> usize {
        WORD_BYTES * self.len + 2 * self.long_words.len()
    }

    /// Finds or adds each word, and counts it if `counted`. `word` returns the full bytes of a long
    /// word. In a frozen partition, a new word gets [`NO_ENTRY`].
    #[inline(never)]
    pub fn count<'a>(
        &mut self,
        hasher: &Hasher,
        queries: &[Query],
        counted: bool,
        word: impl Fn(&Query) -> &'a [u8],
        results: &mut LookupResults,
    ) {
        let LookupResults { entries, unresolved } = results;
        entries.resize(queries.len(), 0);
        unresolved.resize(queries.len(), 0);
        let unresolved_count = self.count_fast_path(queries, counted, entries, unresolved);
        for &i in &unresolved[..unresolved_count] {
            let query = &queries[i as usize];
            let found = self.find(query.hash, &query.key, || word(query));
            if found.is_none() && self.is_frozen {
                entries[i as usize] = NO_ENTRY;
                continue;
            }
            let index = found.unwrap_or_else(|| self.add(hasher, query, || word(query)));
            self.entry_mut(index).count += u64::from(counted);
            entries[i as usize] = index as u32;
        }
    }

    /// Tries only the first entry with the right tag, without branching on the outcome. Lists the
    /// queries that this misses in `unresolved`, and returns their number. Their memory is then in
    /// the CPU cache for the slow path.
    #[inline(never)]
    fn count_fast_path(
        &mut self,
        queries: &[Query],
        counted: bool,
        entries: &mut [u32],
        unresolved: &mut [u32],
    ) -> usize {
        let buckets = &self.buckets[..];
        let pages = &mut self.pages[..];
        let bucket = |query: &Query| &buckets[query.hash as usize & (buckets.len() - 1)];
        let mut unresolved_count = 0;
        for step in 0..queries.len() + 2 * PREFETCH_DISTANCE {
            if let Some(query) = queries.get(step) {
                prefetch(bucket(query));
            }
            let i = step.wrapping_sub(PREFETCH_DISTANCE);
            if let Some(query) = queries.get(i) {
                let bucket = bucket(query);
                let matches = bucket.matches(query.hash);
                // Without a match this is entry 0 or a word with another tag. The key comparison
                // below makes either harmless.
                let index = bucket.entries
                    [(matches | 1 << (BUCKET_SLOTS - 1)).trailing_zeros() as usize]
                    as usize;
                entries[i] = index as u32;
                let next = std::ptr::from_ref(bucket).wrapping_add(1).cast();
                let entry = std::ptr::from_ref(&pages[index / PAGE][index % PAGE]);
                prefetch(std::hint::select_unpredictable(
                    (matches == 0) & bucket.is_full(),
                    next,
                    entry,
                ));
            }
            let i = step.wrapping_sub(2 * PREFETCH_DISTANCE);
            if let Some(query) = queries.get(i) {
                let index = entries[i] as usize;
                let entry = &mut pages[index / PAGE][index % PAGE];
                let found = (entry.key == query.key) & !query.key.is_long();
                entry.count += u64::from(found & counted);
                unresolved[unresolved_count] = i as u32;
                unresolved_count += usize::from(!found);
            }
        }
        unresolved_count
    }

    /// Returns the index of a word's entry.
    #[inline(always)]
    pub fn find<'a>(&self, hash: u32, key: &Key, word: impl Fn() -> &'a [u8]) -> Option<usize> {
        let mut at = self.wrap(hash as usize);
        loop {
            let bucket = &self.buckets[at];
            let mut matches = bucket.matches(hash);
            while matches != 0 {
                let index = bucket.entries[matches.trailing_zeros() as usize] as usize;
                let is_word = if key.is_long() {
                    self.get(index).0 == word()
                } else {
                    self.entry(index).key == *key
                };
                if is_word {
                    return Some(index);
                }
                matches &= matches - 1;
            }
            if !bucket.is_full() {
                return None;
            }
            at = self.wrap(at + 1);
        }
    }

    /// Adds a new word, and returns the index of its entry.
    #[inline(always)]
    fn add<'a>(&mut self, hasher: &Hasher, query: &Query, word: impl Fn() -> &'a [u8]) -> usize {
        let index = self.len;
        let mut key = query.key;
        if index == self.buckets.len() * LOAD {
            self.grow(hasher);
        }
        if index == self.pages.len() * PAGE {
            self.pages.push(new_page());
        }
        if key.is_long() {
            key = Key::stored_at(self.long_words.len(), word().len());
            self.long_words.extend_from_slice(word());
        }
        self.entry_mut(index).key = key;
        self.len += 1;
        self.insert_in_bucket(query.hash, index);
        index
    }

    #[inline(always)]
    fn insert_in_bucket(&mut self, hash: u32, index: usize) {
        let mut at = self.wrap(hash as usize);
        while self.buckets[at].is_full() {
            at = self.wrap(at + 1);
        }
        let bucket = &mut self.buckets[at];
        let slot = usize::from(bucket.tags[15]);
        (bucket.tags[slot], bucket.entries[slot]) = (tag(hash), index as u32);
        bucket.tags[15] += 1;
    }

    #[cold]
    fn grow(&mut self, hasher: &Hasher) {
        self.buckets = vec![Bucket::default(); 2 * self.buckets.len()];
        for index in 0..self.len {
            self.insert_in_bucket(
                hasher.hash(&self.entry(index).key, || self.get(index).0) as u32,
                index,
            );
        }
    }

    #[inline(always)]
    fn wrap(&self, bucket: usize) -> usize {
        bucket & (self.buckets.len() - 1)
    }

    #[inline(always)]
    fn entry(&self, index: usize) -> &Entry {
        &self.pages[index / PAGE][index % PAGE]
    }

    #[inline(always)]
    fn entry_mut(&mut self, index: usize) -> &mut Entry {
        &mut self.pages[index / PAGE][index % PAGE]
    }
}
