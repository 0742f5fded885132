//! Every distinct word of a corpus, counted by all threads together.
//!
//! There is one copy of each word, whatever the number of threads. The words are spread by hash
//! over partitions, each behind its own lock. A thread first tries a small cache of common words.
//! It sorts the misses by partition, and looks up each partition's share under one lock, having
//! prefetched the memory that it will need.

use std::sync::Mutex;

use rayon::prelude::*;

use super::key::{Hasher, Key};
use super::partition::{INDEX_BITS, Partition};
use crate::pool::{Pool, lock};
use crate::tokenize::Span;
use crate::{Error, Result};

const PARTITION_BITS: u32 = 31 - INDEX_BITS;
const PARTITIONS: usize = 1 << PARTITION_BITS;
const CACHE_SLOTS: usize = 1 << 14;
/// One miss in this many enters the cache, so that rare words seldom push out common ones.
const ADMIT_EVERY: usize = 16;

/// A provisional id is a word's number in its partition, above the partition's number. It depends
/// on the timing of threads, and never reaches the output.
#[derive(Debug)]
pub(crate) struct Lexicon {
    hasher: Hasher,
    partitions: Vec<Mutex<Partition>>,
    workers: Pool<Worker>,
}

/// A lexicon whose counts are final.
#[derive(Debug)]
pub(crate) struct Census {
    hasher: Hasher,
    partitions: Vec<Partition>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Word<'a> {
    pub bytes: &'a [u8],
    pub count: u64,
    pub provisional: usize,
}

/// One thread's cache and working memory.
#[derive(Debug)]
struct Worker {
    cache: Box<[Cached; CACHE_SLOTS]>,
    /// The words that the cache did not know, by their place in the batch.
    missed: Vec<u32>,
    misses: Vec<Vec<Miss>>,
    /// By partition, the counts of words that have left the cache.
    owed: Vec<Vec<(usize, u64)>>,
    lookups: usize,
}

#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Cached {
    key: Key,
    id: i32,
    /// The hits that the word's partition does not know of yet.
    count: u64,
}

#[derive(Clone, Copy, Debug)]
struct Miss {
    key: Key,
    hash: u64,
    place: u32,
}

impl Cached {
    const FREE: Self = Self { key: Key::NONE, id: 0, count: 0 };

    fn evict(&self, owed: &mut [Vec<(usize, u64)>]) {
        if self.count > 0 {
            let id = self.id as usize;
            owed[id % PARTITIONS].push((id / PARTITIONS, self.count));
        }
    }
}

impl Default for Worker {
    fn default() -> Self {
        let cache = vec![Cached::FREE; CACHE_SLOTS].try_into().expect("the length is the same");
        let (misses, owed) = (vec![Vec::new(); PARTITIONS], vec![Vec::new(); PARTITIONS]);
        Self { cache, missed: Vec::new(), misses, owed, lookups: 0 }
    }
}

impl Default for Lexicon {
    fn default() -> Self {
        let partitions = (0..PARTITIONS).map(|_| Mutex::default()).collect();
        Self { hasher: Hasher::default(), partitions, workers: Pool::default() }
    }
}

#[inline(always)]
fn cache_slot(hasher: Hasher, key: &Key) -> usize {
    (hasher.quick(key) >> 32) as usize % CACHE_SLOTS
}

#[inline(always)]
fn partition_of(hash: u64) -> usize {
    (hash >> (64 - PARTITION_BITS)) as usize
}

#[inline(always)]
fn slice(text: &[u8], [start, end]: Span) -> &[u8] {
    &text[start as usize..end as usize]
}

impl Lexicon {
    /// Appends the provisional id of each word to `ids`, and counts the words if `counted`.
    pub fn intern(
        &self,
        text: &[u8],
        words: &[Span],
        counted: bool,
        ids: &mut Vec<i32>,
    ) -> Result<()> {
        let start = ids.len();
        ids.resize(start + words.len(), 0);
        let (ids, weight) = (&mut ids[start..], u64::from(counted));
        self.workers.with(|worker| {
            let missed = worker.try_cache(self.hasher, text, words, weight, ids);
            worker.sort_misses(self.hasher, text, words, missed);
            self.look_up_misses(worker, text, words, weight, ids).ok_or_else(|| {
                Error::corpus(
                    "the input has about 2 billion distinct words, which is the limit. \
                     Use a --tokenizer or --normalize that gives fewer",
                )
            })
        })
    }

    #[inline(never)]
    fn look_up_misses(
        &self,
        worker: &mut Worker,
        text: &[u8],
        words: &[Span],
        weight: u64,
        ids: &mut [i32],
    ) -> Option<()> {
        let Worker { cache, misses, owed, lookups, .. } = worker;
        // Threads that went round in step would wait for each other at every lock.
        let first = lookups.wrapping_mul(0x9e37_79b9) >> 8;
        for number in (0..PARTITIONS).map(|i| (first + i) % PARTITIONS) {
            let misses = &mut misses[number];
            if misses.is_empty() {
                continue;
            }
            let partition = &mut *lock(&self.partitions[number]);
            misses.iter().for_each(|miss| partition.prefetch_slot(miss.hash));
            settle(partition, &mut owed[number]);
            misses.iter().for_each(|miss| partition.prefetch_entry(miss.hash));
            for Miss { key, hash, place } in misses.drain(..) {
                let word = || slice(text, words[place as usize]);
                let index = partition.intern(self.hasher, hash, &key, word)?;
                partition.entries[index].count += weight;
                let id = (index * PARTITIONS + number) as i32;
                ids[place as usize] = id;
                *lookups += 1;
                if *lookups % ADMIT_EVERY == 0 && !key.is_long() {
                    let cached = &mut cache[cache_slot(self.hasher, &key)];
                    cached.evict(owed);
                    *cached = Cached { key, id, count: 0 };
                }
            }
        }
        Some(())
    }

    pub fn finish(self) -> Census {
        let mut partitions: Vec<_> =
            self.partitions.iter().map(|p| std::mem::take(&mut *lock(p))).collect();
        for Worker { cache, mut owed, .. } in self.workers.drain() {
            cache.iter().for_each(|cached| cached.evict(&mut owed));
            partitions
                .iter_mut()
                .zip(&mut owed)
                .for_each(|(partition, owed)| settle(partition, owed));
        }
        Census { hasher: self.hasher, partitions }
    }
}

fn settle(partition: &mut Partition, owed: &mut Vec<(usize, u64)>) {
    owed.drain(..).for_each(|(index, count)| partition.entries[index].count += count);
}

impl Worker {
    /// Returns the number of misses. No branch depends on whether a word is a hit.
    #[inline(never)]
    fn try_cache(
        &mut self,
        hasher: Hasher,
        text: &[u8],
        words: &[Span],
        weight: u64,
        ids: &mut [i32],
    ) -> usize {
        self.missed.resize(self.missed.len().max(words.len()), 0);
        let (cache, missed) = (&mut *self.cache, &mut self.missed[..]);
        let mut misses = 0;
        for (place, (&word, id)) in words.iter().zip(ids).enumerate() {
            let key = Key::new(text, word);
            let cached = &mut cache[cache_slot(hasher, &key)];
            let hit = cached.key == key;
            cached.count += u64::from(hit) & weight;
            *id = cached.id;
            missed[misses] = place as u32;
            misses += usize::from(!hit);
        }
        misses
    }

    #[inline(never)]
    fn sort_misses(&mut self, hasher: Hasher, text: &[u8], words: &[Span], missed: usize) {
        for &place in &self.missed[..missed] {
            let word = words[place as usize];
            let key = Key::new(text, word);
            let hash = hasher.full(&key, || slice(text, word));
            self.misses[partition_of(hash)].push(Miss { key, hash, place });
        }
    }
}

impl Census {
    /// One more than the greatest provisional id.
    pub(super) fn id_limit(&self) -> usize {
        self.partitions.iter().map(|partition| partition.entries.len()).max().unwrap_or(0)
            * PARTITIONS
    }

    pub(super) fn words(&self) -> impl ParallelIterator<Item = Word<'_>> {
        self.partitions.par_iter().enumerate().flat_map_iter(move |(number, partition)| {
            (0..partition.entries.len()).map(move |index| self.word(number, index))
        })
    }

    pub(super) fn get(&self, bytes: &[u8]) -> Option<Word<'_>> {
        let key = Key::new(bytes, [0, bytes.len() as u32]);
        let hash = self.hasher.full(&key, || bytes);
        let number = partition_of(hash);
        let index = self.partitions[number].find(hash, &key, || bytes).ok()?;
        Some(self.word(number, index))
    }

    #[inline]
    fn word(&self, number: usize, index: usize) -> Word<'_> {
        let partition = &self.partitions[number];
        let (bytes, count) = (partition.word(index), partition.entries[index].count);
        Word { bytes, count, provisional: index * PARTITIONS + number }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn threads_agree_on_ids_and_count_as_a_plain_map_does() {
        // Words around the inline length that share prefixes, common ones and rare ones.
        let batch = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let word = |_| {
                let limit = 1 << random.u32(1..18);
                format!("{}{}", "\0".repeat(random.usize(..3) * 7), random.u32(..limit))
            };
            (0..5000).map(word).collect::<Vec<_>>()
        };
        let batches: Vec<_> = (0..60).map(|seed| (batch(seed), seed % 5 != 0)).collect();
        let lexicon = Lexicon::default();
        let intern = |(words, counted): &(Vec<String>, bool)| {
            let cells = crate::cells::Cells::strings(words);
            let spans: Vec<Span> =
                cells.spans().map(|span| [span.start as u32, span.end as u32]).collect();
            let mut ids = Vec::new();
            lexicon.intern(cells.values.bytes(), &spans, *counted, &mut ids).unwrap();
            ids
        };
        let ids: Vec<Vec<i32>> = batches.par_iter().map(intern).collect();
        let census = lexicon.finish();

        let mut expected = HashMap::new();
        for ((words, counted), ids) in batches.iter().zip(ids) {
            for (word, id) in words.iter().zip(ids) {
                *expected.entry(word.as_bytes()).or_insert(0) += u64::from(*counted);
                assert_eq!(census.get(word.as_bytes()).unwrap().provisional, id as usize);
            }
        }
        assert_eq!(census.words().count(), expected.len());
        assert_eq!(
            census.words().map(|word| (word.bytes, word.count)).collect::<HashMap<_, _>>(),
            expected
        );
        assert!(census.get(b"absent").is_none());
    }
}
