//! Turns the chunks of a buffer into ids.
//!
//! A batch of chunks passes through three sources of ids in turn, and each passes on what it lacks:
//! the thread's own small cache of common chunks, the shared cache, and the model. Every step is a
//! loop of its own with few branches, so that its waits for memory overlap.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use shardc_reader::prefetch;

use super::cache::{Cache, MAX_CHUNK, Table};
use super::cuts::SEPARATOR;
use super::entry::{Key, Value};
use super::pre_tokenizer::PreTokenizer;
use crate::tokenize::simd::{Classifier, Kernel};
use crate::tokenize::subwords::EncodedRows;
use crate::tokenize::subwords::models::{Model, Output, Token};

const BATCH: usize = 1024;
/// The number of chunks that are hashed and prefetched before any of them is compared.
const STEP: usize = u64::BITS as usize;
/// The most slots in a thread's own cache. They take 128 kB, so they stay in the CPU's cache.
const OWN_SLOTS: usize = 1 << 12;
/// One hit of the shared cache in this many is copied to the thread's, so that common chunks stay.
const OFFER_EVERY: usize = 4;
/// How many of the latest misses a new one is compared with. A new word often recurs at once.
const RECENT_MISSES: usize = 8;

/// What a [`SEPARATOR`] in the buffer stands for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Break {
    AddedToken(u32),
    RowEnd,
}

/// One thread's cache and working memory.
#[derive(Debug, Default)]
pub(super) struct LookupBuffers {
    own_cache: Vec<Slot>,
    /// For each chunk of the batch, its ids. An indirect value starts with an index into `results`,
    /// or with [`BATCH`] for a separator.
    values: Vec<Value>,
    /// The chunks that the thread's cache lacks.
    queries: Vec<Query>,
    /// The chunks that the shared cache lacks too, with their places among the model's tokens.
    misses: Vec<(Query, Range<usize>)>,
    results: Vec<Outcome>,
    ids: Vec<i32>,

    marked: String,
    output: Output,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
struct Slot {
    key: Key,
    value: Value,
}

#[derive(Clone, Copy, Debug, Default)]
struct Query {
    key: Key,
    /// The chunk's index in the batch.
    index: u32,
    /// The chunk's first slot in the shared cache.
    home: u32,
}

/// What a chunk gives, if that does not fit in a [`Value`].
#[derive(Debug)]
enum Outcome {
    /// A range of [`LookupBuffers::ids`], and the number of characters that were dropped.
    Ids(Range<usize>, usize),
    Failed(String),
}

pub(super) struct Lookup<'a> {
    pub pre_tokenizer: &'a PreTokenizer,
    pub model: &'a Model,
    pub cache: &'a Cache,
    pub table: Arc<Table>,
    /// The buffer, with room to read a key at its last chunk.
    pub text: &'a [u8],
    /// The starts and the ends of the chunks.
    pub chunks: (&'a [u32], &'a [u32]),
    pub breaks: std::slice::Iter<'a, Break>,
    pub buffers: &'a mut LookupBuffers,
    pub rows: &'a mut EncodedRows,
    /// The index in `rows.ids` at which the current row starts.
    pub row_start: usize,
}

impl Kernel for Lookup<'_> {
    #[inline(always)]
    fn run(mut self, _: impl Classifier) {
        let (starts, ends) = self.chunks;
        self.buffers.make_room(starts.len());
        for batch in starts.chunks(BATCH).zip(ends.chunks(BATCH)) {
            self.chunks = batch;
            let count = self.ask_own_cache();
            self.ask_shared_cache(count);
            self.ask_model();
            if self.table.is_wide { self.append::<true>() } else { self.append::<false>() }
        }
    }
}

impl LookupBuffers {
    /// Grows the buffers for this many chunks. A short text thus pays only for short ones.
    fn make_room(&mut self, chunks: usize) {
        let size = (OWN_SLOTS / BATCH * chunks).next_power_of_two().min(OWN_SLOTS);
        if self.own_cache.len() < size {
            self.own_cache = vec![Slot::default(); size];
            self.values.resize(size.min(BATCH), Value::default());
            self.queries.resize(size.min(BATCH), Query::default());
        }
    }
}

/// Returns the slot for `key` among `slots`, whose number is a power of two.
#[inline(always)]
fn own_slot(key: Key, slots: usize) -> usize {
    (key.quick_hash() >> 48) as usize & (slots - 1)
}

/// Adds `outcome` to `results`, and returns the value that stands for it.
#[inline(always)]
fn refer(results: &mut Vec<Outcome>, outcome: Outcome) -> Value {
    results.push(outcome);
    Value::indirect(results.len() - 1..results.len())
}

impl<'a> Lookup<'a> {
    #[inline(always)]
    fn chunk(&self, query: &Query) -> &'a [u8] {
        let index = query.index as usize;
        &self.text[self.chunks.0[index] as usize..self.chunks.1[index] as usize]
    }

    /// Fills in the values that the thread's cache has. Returns the number of queries for the rest.
    #[inline(always)]
    fn ask_own_cache(&mut self) -> usize {
        let (text, (starts, ends)) = (self.text, self.chunks);
        let LookupBuffers { own_cache, values, queries, .. } = self.buffers;
        let (own_cache, queries) = (&own_cache[..], &mut queries[..]);

        let table = &*self.table;
        let mut count = 0;
        let mut keys = [Key::default(); STEP];
        let mut slots = [&own_cache[0]; STEP];
        let steps = starts.chunks(STEP).zip(ends.chunks(STEP)).zip(values.chunks_mut(STEP));
        for (step, ((starts, ends), values)) in steps.enumerate() {
            for (((&start, &end), key), slot) in
                starts.iter().zip(ends).zip(&mut keys).zip(&mut slots)
            {
                *key = Key::new(text, start, end);
                *slot = &own_cache[own_slot(*key, own_cache.len())];
                prefetch(*slot);
            }
            // Nothing branches on whether a chunk is cached, as that cannot be predicted.
            let mut missed = 0_u64;
            for ((key, slot), value) in keys[..starts.len()].iter().zip(&slots).zip(values) {
                *value = slot.value;
                missed = 2 * missed + u64::from(slot.key.differs_from(*key));
            }
            while missed != 0 {
                let at = starts.len() - 1 - missed.trailing_zeros() as usize;
                missed &= missed - 1;
                let mut key = keys[at];
                if key.is_long() {
                    key = table.long_key(&text[starts[at] as usize..ends[at] as usize]);
                }
                queries[count] =
                    Query { key, index: (STEP * step + at) as u32, home: table.home(key) as u32 };
                count += 1;
            }
        }
        count
    }

    /// Fills in the values that the shared cache has for `count` queries, and lists the misses.
    #[inline(always)]
    fn ask_shared_cache(&mut self, count: usize) {
        let mut all_queries = std::mem::take(&mut self.buffers.queries);
        let queries = &mut all_queries[..count];
        let table = &*self.table;

        let LookupBuffers { own_cache, values, results, ids, .. } = self.buffers;
        ids.clear();
        results.clear();
        // The queries that need more than their slot are moved to the front.
        let mut left = 0;

        for at in 0..queries.len() {
            let query @ Query { key, index, home } = queries[at];
            let value = table.find(key, home as usize);
            values[index as usize] = value.unwrap_or_default();
            match value {
                Some(value) if value.range().is_none() => {
                    if at % OFFER_EVERY == 0 {
                        let slot = own_slot(key, own_cache.len());
                        own_cache[slot] = Slot { key, value };
                    }
                }
                _ => {
                    queries[left] = query;
                    left += 1;
                }
            }
        }
        for query in &queries[..left] {
            let chunk = self.chunk(query);
            let LookupBuffers { own_cache, values, misses, results, ids, .. } = self.buffers;
            let value = &mut values[query.index as usize];
            if let Some(found) = value.range().and_then(|range| table.overflow_ids(range, chunk)) {
                let start = ids.len();
                ids.extend(found);
                *value = refer(results, Outcome::Ids(start..ids.len(), 0));
            } else if chunk == [SEPARATOR] {
                *value = Value::indirect(BATCH..BATCH);
                let slot = own_slot(query.key, own_cache.len());
                own_cache[slot] = Slot { key: query.key, value: *value };
            } else {
                misses.push((*query, 0..0));
            }
        }
        self.buffers.queries = all_queries;
    }

    /// Fills in the values of the misses, and adds them to the shared cache.
    #[inline(never)]
    fn ask_model(&mut self) {
        if self.buffers.misses.is_empty() {
            return;
        }
        let mut misses = std::mem::take(&mut self.buffers.misses);
        let mut count = 0_usize;
        for at in 0..misses.len() {
            let query = misses[at].0;
            let chunk = self.chunk(&query);
            let mut recent = misses[count.saturating_sub(RECENT_MISSES)..count].iter();
            let same = recent.find(|(other, _)| {
                !other.key.differs_from(query.key) && self.chunk(other) == chunk
            });
            let LookupBuffers { values, results, marked, output, .. } = self.buffers;
            if let Some((other, _)) = same {
                values[query.index as usize] = values[other.index as usize];
                continue;
            }
            let text = as_text(chunk);
            let start = output.tokens.len();
            let outcome = match self.pre_tokenizer.encode(self.model, text, marked, output) {
                Ok(()) => Outcome::Ids(0..0, output.dropped),
                Err(cause) => Outcome::Failed(cause),
            };
            output.dropped = 0;
            values[query.index as usize] = refer(results, outcome);
            misses[count] = (query, start..output.tokens.len());
            count += 1;
        }

        self.model.finish(&mut self.buffers.output);
        let first_result = self.buffers.results.len() - count;
        let mut added = 0;
        for (number, (query, tokens)) in misses.drain(..).take(count).enumerate() {
            let chunk = self.chunk(&query);
            let LookupBuffers { results, ids, output, .. } = self.buffers;
            let Outcome::Ids(range, dropped) = &mut results[first_result + number] else {
                continue;
            };
            *range = append_ids(&output.tokens[tokens], ids);
            if *dropped == 0 && chunk.len() <= MAX_CHUNK {
                self.table.insert(query.key, query.home as usize, chunk, &ids[range.clone()]);
                added += 1;
            }
        }
        self.buffers.output.tokens.clear();
        self.buffers.misses = misses;
        self.cache.update(&mut self.table, added);
    }

    /// Appends the ids of the batch to the rows.
    #[inline(always)]
    fn append<const IS_WIDE: bool>(&mut self) {
        let LookupBuffers { values, results, ids, .. } = self.buffers;
        let rows = &mut *self.rows;
        let mut values = &values[..self.chunks.0.len()];
        while let [indirect, rest @ ..] = append_direct::<IS_WIDE>(values, &mut rows.ids) {
            values = rest;
            match indirect.range().and_then(|range| results.get(range.start)) {
                Some(Outcome::Ids(range, dropped)) => {
                    rows.ids.extend_from_slice(&ids[range.clone()]);
                    rows.dropped += dropped;
                }
                Some(Outcome::Failed(cause)) => rows.fail(cause.clone()),
                None => match self.breaks.next().expect("each separator has a break") {
                    Break::AddedToken(id) => rows.ids.push(*id as i32),
                    Break::RowEnd => {
                        rows.lengths.push((rows.ids.len() - self.row_start) as u32);
                        self.row_start = rows.ids.len();
                    }
                },
            }
        }
    }
}

/// Appends the ids of `values` up to the first that is indirect. Returns the values from that on.
#[inline(always)]
#[allow(unsafe_code)]
fn append_direct<'v, const IS_WIDE: bool>(
    mut values: &'v [Value],
    ids: &mut Vec<i32>,
) -> &'v [Value] {
    ids.reserve(8 * values.len());
    let mut room = ids.spare_capacity_mut();
    let size = room.len();
    while let [value, rest @ ..] = values
        && value.range().is_none()
    {
        // Eight ids are stored, needed or not, so that no branch depends on their number.
        let (found, length) = value.ids(IS_WIDE);
        room[..8].copy_from_slice(&found.map(MaybeUninit::new));
        (room, values) = (&mut room[length % 8..], rest);
    }
    let count = size - room.len();
    // SAFETY: each turn of the loop wrote eight items of the spare capacity, and moved on by fewer.
    unsafe { ids.set_len(ids.len() + count) };
    values
}

/// Appends the ids of `tokens` to `ids`, and returns their place there.
#[inline(always)]
fn append_ids(tokens: &[Token], ids: &mut Vec<i32>) -> Range<usize> {
    let start = ids.len();
    ids.resize(start + tokens.len(), 0);
    let mut end = start;
    for token in tokens {
        ids[end] = token.id as i32;
        end += usize::from(token.id != Token::MERGED);
    }
    ids.truncate(end);
    start..end
}

/// Returns a chunk that is not a separator as text. Validating it again would cost a tenth of a miss.
#[inline(always)]
#[allow(unsafe_code)]
fn as_text(chunk: &[u8]) -> &str {
    debug_assert!(str::from_utf8(chunk).is_ok());
    // SAFETY: the buffer is whole strings and separators. The scanner makes each separator a chunk
    // of its own, and never cuts before a continuation byte.
    unsafe { str::from_utf8_unchecked(chunk) }
}
