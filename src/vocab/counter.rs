//! Counts every distinct word of a corpus in one hash table that all threads share.
//!
//! There is one copy of each word, whatever the number of threads. The words are spread by hash
//! over partitions, each behind its own lock. A thread first tries its own cache of common words.
//! It then groups the misses by partition, and looks up each group under one lock.
//!
//! Memory latency dominates the cost. So batches are small enough to stay in the CPU cache, and all
//! other addresses are prefetched some words before they are used.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::cache::Cache;
use super::key::{Hasher, Key};
use super::packed::{PackedWords, Word};
use super::partition::{LookupResults, NO_ENTRY, Partition, Query};
use super::recoder::Recoder;
use crate::error::{Error, Result};
use crate::tokenize::Span;
use crate::util::{Pool, lock};

/// The number of words that go through the cache before its misses are looked up.
const BATCH: usize = 1 << 14;
/// One miss in this many is offered to the cache, so that free slots go to common words.
const OFFER_EVERY: usize = 8;

/// A concurrent table that counts words and gives each a provisional id.
///
/// A provisional id has the word's index within its partition in the high bits, and the partition's
/// number in the low bits. It depends on the timing of threads, and never reaches the output.
#[derive(Debug)]
pub(crate) struct WordCounter {
    hasher: Hasher,
    /// The partitions, whose number is a power of two.
    partitions: Vec<Mutex<Partition>>,
    workers: Pool<Worker>,
    bytes: AtomicUsize,
    /// For a fixed vocabulary, the map to final ids. Its last entry is the id of all unknown words.
    fixed: Option<Recoder>,
}

/// The final counts of a [`WordCounter`], read-only and without locks.
#[derive(Debug, Default)]
pub(crate) struct WordCounts {
    hasher: Hasher,
    partitions: Vec<Partition>,
}

/// One thread's cache and working memory.
#[derive(Debug, Default)]
struct Worker {
    cache: Cache,
    /// For each partition, the words that missed the cache.
    misses: Vec<Vec<Query>>,
    results: LookupResults,
    /// For each partition, the cache hits that are still to be added to it, as (entry index, hits).
    pending_hits: Vec<Vec<(usize, u64)>>,
    lookups: usize,
}

#[inline(always)]
fn partition_of(hash: u64, partitions: usize) -> usize {
    (hash >> 48) as usize & (partitions - 1)
}

/// Returns the provisional id of entry `index` in partition `number`.
#[inline(always)]
fn provisional_id(number: usize, index: usize, partitions: usize) -> usize {
    index * partitions + number
}

/// Splits a provisional id into its partition's number and its entry's index.
#[inline(always)]
fn locate(id: usize, partitions: usize) -> (usize, usize) {
    (id & (partitions - 1), id >> partitions.ilog2())
}

#[inline(always)]
fn slice(text: &[u8], [start, end]: Span) -> &[u8] {
    &text[start as usize..end as usize]
}

/// Queues a word's hits, to be added the next time that its partition is locked.
#[inline]
fn queue_hits(pending_hits: &mut [Vec<(usize, u64)>], (id, hits): (usize, u64)) {
    let (number, index) = locate(id, pending_hits.len());
    pending_hits[number].push((index, hits));
}

impl WordCounter {
    /// Creates a counter sized for this many threads and words. Both only affect its speed.
    pub fn new(threads: usize, words: usize) -> Self {
        // More partitions mean less waiting for locks, but shorter runs of prefetching.
        Self::with_partitions((8 * threads).next_power_of_two().min(256), words)
    }

    /// Creates a counter with one partition, for few words or one thread. Its provisional ids count
    /// from 0 without a gap.
    pub fn single(words: usize) -> Self {
        Self::with_partitions(1, words)
    }

    /// Creates `count` partitions. They are allocated on the thread pool only if `words` is not 0.
    fn with_partitions(count: usize, words: usize) -> Self {
        let partition = |_| Mutex::new(Partition::new(words / count));
        let partitions = match words {
            0 => (0..count).map(partition).collect(),
            _ => (0..count).into_par_iter().map(partition).collect(),
        };
        let (hasher, workers, bytes) = Default::default();
        Self { hasher, partitions, workers, bytes, fixed: None }
    }

    /// Creates a counter that adds no new words and gives final ids. A term's id is its index in
    /// `terms` (the last, if it is repeated), and any other word gets `unknown_id`.
    pub(super) fn fixed<'a>(
        threads: usize,
        terms: impl Iterator<Item = &'a [u8]>,
        unknown_id: i32,
    ) -> Result<Self> {
        let terms = Vec::from_iter(terms);
        let mut counter = Self::new(threads, terms.len());
        let ids = counter.add_counts(terms.iter().map(|&term| (term, 0)))?;
        let mut final_ids = vec![unknown_id; ids.iter().max().map_or(1, |&last| last as usize + 2)];
        (0..).zip(ids).for_each(|(id, provisional)| final_ids[provisional as usize] = id);
        counter.partitions.iter().for_each(|partition| lock(partition).is_frozen = true);
        Ok(Self { fixed: Some(Recoder { final_ids }), ..counter })
    }

    /// Estimates the memory that the words need, in bytes.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Adds words that come with their counts, and returns their provisional ids.
    pub(super) fn add_counts<'a>(
        &mut self,
        words: impl Iterator<Item = (&'a [u8], u64)>,
    ) -> Result<Vec<i32>> {
        let mut words = words.peekable();
        let mut ids = Vec::new();
        let mut text = Vec::new();
        let mut spans = Vec::new();
        let mut counts = Vec::new();
        let mut pending_hits = vec![Vec::new(); self.partitions.len()];
        while words.peek().is_some() {
            while let Some((word, count)) = words.next_if(|_| text.len() + spans.len() < 8 * BATCH)
            {
                spans.push([text.len() as u32, (text.len() + word.len()) as u32]);
                text.extend_from_slice(word);
                counts.push(count);
            }
            let start = ids.len();
            self.intern(&text, &spans, false, &mut ids)?;
            let counted = ids[start..].iter().zip(counts.drain(..));
            counted.for_each(|(&id, count)| queue_hits(&mut pending_hits, (id as usize, count)));
            self.partitions
                .iter()
                .zip(&mut pending_hits)
                .for_each(|(partition, pending_hits)| lock(partition).add_hits(pending_hits));
            text.clear();
            spans.clear();
        }
        Ok(ids)
    }

    /// Passes `emit` the words that were added since the last call with this `cursor`, without
    /// their counts.
    pub fn emit_new_words(
        &self,
        cursor: &mut Vec<usize>,
        mut emit: impl FnMut(PackedWords) -> Result<()>,
    ) -> Result<()> {
        let count = self.partitions.len();
        cursor.resize(count, 0);
        for (number, cursor) in cursor.iter_mut().enumerate() {
            let end = lock(&self.partitions[number]).len();
            while *cursor < end {
                let partition = lock(&self.partitions[number]);
                let next = end.min(*cursor + BATCH);
                let words = PackedWords::from_iter((*cursor..next).map(|index| Word {
                    bytes: partition.get(index).0,
                    count: 0,
                    provisional: provisional_id(number, index, count) as u32,
                }));
                drop(partition);
                emit(words)?;
                *cursor = next;
            }
        }
        Ok(())
    }

    /// Appends the provisional id of each word to `ids`, and counts the words if `counted`.
    pub fn intern(
        &self,
        text: &[u8],
        words: &[Span],
        counted: bool,
        ids: &mut Vec<i32>,
    ) -> Result<()> {
        let mut worker = self.workers.take();
        let counted = counted || self.fixed.is_some();
        worker.misses.resize(self.partitions.len(), Vec::new());
        worker.pending_hits.resize(self.partitions.len(), Vec::new());
        for words in words.chunks(BATCH) {
            if worker.cache.is_period_over() {
                // A fixed counter counts hits only so that common words stay in the cache.
                let hits = worker.cache.take_hits().filter(|_| self.fixed.is_none());
                hits.for_each(|hits| queue_hits(&mut worker.pending_hits, hits));
            }
            let start = ids.len();
            ids.resize(start + words.len(), 0);
            let ids = &mut ids[start..];
            let misses = &mut worker.misses[..];
            worker.cache.look_up(text, words, counted, ids, |position, &key| {
                let hash = self.hasher.hash(&key, || slice(text, words[position]));
                let query = Query { key, hash: hash as u32, position: position as u32 };
                misses[partition_of(hash, misses.len())].push(query);
            });
            let word = |query: &Query| slice(text, words[query.position as usize]);
            self.look_up_misses(&mut worker, word, counted, ids)?;
            self.fixed.iter().for_each(|recoder| recoder.recode_serial(ids));
        }
        self.workers.put(worker);
        Ok(())
    }

    fn look_up_misses<'a>(
        &self,
        worker: &mut Worker,
        word: impl Fn(&Query) -> &'a [u8],
        counted: bool,
        ids: &mut [i32],
    ) -> Result<()> {
        let Worker { cache, misses, results, pending_hits, lookups } = worker;
        let count = self.partitions.len();
        // Threads that visit the partitions in the same order would wait for each other at every
        // lock. So each starts at a different one, and leaves a locked partition for a second pass.
        let first = lookups.wrapping_mul(0x9e37_79b9) >> 8;
        let other = self.fixed.as_ref().map_or(0, |recoder| recoder.final_ids.len() as i32 - 1);
        let mut growth = 0;
        for turn in 0..2 * count {
            let number = (first + turn) & (count - 1);
            let queries = &mut misses[number];
            if queries.is_empty() && pending_hits[number].is_empty() {
                continue;
            }
            let mut partition = match self.partitions[number].try_lock() {
                Ok(partition) => partition,
                Err(_) if turn < count => continue,
                Err(_) => lock(&self.partitions[number]),
            };
            partition.add_hits(&mut pending_hits[number]);
            let before = partition.bytes();
            partition.count(&self.hasher, queries, counted, &word, results);
            growth += partition.bytes() - before;
            if i32::try_from(provisional_id(0, partition.len(), count)).is_err() {
                return Err(Error::corpus(
                    "the limit of about 2 billion distinct words in memory was reached. Lower \
                     --memory",
                ));
            }
            drop(partition);

            let id = |&index: &u32| match index {
                NO_ENTRY => other,
                _ => provisional_id(number, index as usize, count) as i32,
            };
            let answered = || queries.iter().zip(&results.entries);
            answered().for_each(|(query, index)| ids[query.position as usize] = id(index));
            let sample = answered().skip(*lookups % OFFER_EVERY).step_by(OFFER_EVERY);
            for (query, index) in sample.filter(|(query, _)| !query.key.is_long()) {
                cache.offer(&query.key, id(index));
            }
            *lookups += queries.len();
            queries.clear();
        }
        self.bytes.fetch_add(growth, Relaxed);
        Ok(())
    }

    pub fn finish(self) -> WordCounts {
        let partitions = self
            .partitions
            .into_iter()
            .map(|p| p.into_inner().unwrap_or_else(PoisonError::into_inner));
        let mut partitions: Vec<_> = partitions.collect();
        for Worker { mut cache, mut pending_hits, .. } in self.workers.drain() {
            cache.take_hits().for_each(|hits| queue_hits(&mut pending_hits, hits));
            partitions
                .iter_mut()
                .zip(&mut pending_hits)
                .for_each(|(partition, pending_hits)| partition.add_hits(pending_hits));
        }
        WordCounts { hasher: self.hasher, partitions }
    }
}

impl WordCounts {
    /// Returns a provisional id above every word's, which stands for terms that the text does not
    /// contain.
    pub(super) fn absent_id(&self) -> u32 {
        let longest = self.partitions.iter().map(Partition::len).max().unwrap_or(0);
        provisional_id(0, longest, self.partitions.len()) as u32
    }

    pub fn words(&self) -> impl Iterator<Item = Word<'_>> {
        let partitions = self.partitions.iter().enumerate();
        partitions
            .flat_map(move |(number, words)| (0..words.len()).map(move |i| self.entry(number, i)))
    }

    /// Iterates over all words in parallel, one partition at a time.
    pub(super) fn partitions(
        &self,
    ) -> impl ParallelIterator<Item = impl Iterator<Item = Word<'_>>> {
        let partitions = self.partitions.par_iter().enumerate();
        partitions.map(move |(number, words)| (0..words.len()).map(move |i| self.entry(number, i)))
    }

    pub(super) fn get<'a>(&'a self, bytes: &'a [u8]) -> Word<'a> {
        let key = Key::new(bytes, [0, bytes.len() as u32]);
        let hash = self.hasher.hash(&key, || bytes);
        let number = partition_of(hash, self.partitions.len());
        match self.partitions[number].find(hash as u32, &key, || bytes) {
            Some(index) => self.entry(number, index),
            None => Word { bytes, count: 0, provisional: self.absent_id() },
        }
    }

    #[inline(always)]
    pub(super) fn word(&self, provisional: u32) -> Word<'_> {
        let (number, index) = locate(provisional as usize, self.partitions.len());
        self.entry(number, index)
    }

    #[inline(always)]
    fn entry(&self, number: usize, index: usize) -> Word<'_> {
        let (bytes, count) = self.partitions[number].get(index);
        Word {
            bytes,
            count,
            provisional: provisional_id(number, index, self.partitions.len()) as u32,
        }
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
                format!("{}{}", "\0".repeat(random.usize(..5) * 10), random.u32(..limit))
            };
            (0..5000).map(word).collect::<Vec<_>>()
        };
        // Enough words for a cache's period to end.
        let batches: Vec<_> = (0..250).map(|seed| (batch(seed), seed % 5 != 0)).collect();
        let counter = WordCounter::new(2, 0);
        let intern = |(words, counted): &(Vec<String>, bool)| {
            let buffer = crate::columns::ColumnBuffer::strings(words);
            let spans: Vec<Span> =
                buffer.spans().map(|span| [span.start as u32, span.end as u32]).collect();
            let mut ids = Vec::new();
            counter.intern(buffer.values.bytes(), &spans, *counted, &mut ids).unwrap();
            ids
        };
        let ids: Vec<Vec<i32>> = batches.par_iter().map(intern).collect();
        let word_counts = counter.finish();

        let mut expected = HashMap::new();
        for ((words, counted), ids) in batches.iter().zip(ids) {
            for (word, id) in words.iter().zip(ids) {
                *expected.entry(word.as_bytes()).or_insert(0) += u64::from(*counted);
                assert_eq!(word_counts.get(word.as_bytes()).provisional, id as u32);
            }
        }
        assert_eq!(word_counts.partitions().flatten_iter().count(), expected.len());
        assert_eq!(
            word_counts
                .partitions()
                .flatten_iter()
                .map(|word| (word.bytes, word.count))
                .collect::<HashMap<_, _>>(),
            expected
        );
        assert_eq!(word_counts.get(b"absent").provisional, word_counts.absent_id());
    }
}
