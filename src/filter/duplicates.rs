//! Finds pairs of duplicate rows, in four steps with a shuffle between each two.
//!
//! 1. [`send_keys`](Search::send_keys) hashes each row: its content, and each band of its signature.
//! 2. [`pair_up`](Search::pair_up) pairs each row with the first few rows that have one of its keys.
//!    Those are its *candidates*.
//! 3. [`send_candidates`](Search::send_candidates) reads each candidate, and sends its content to
//!    the ranges of the rows that it is paired with.
//! 4. [`verify`](Search::verify) compares the contents.
//!
//! A task reads rows of its own range only, so no step reads a large dataset at random.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use shardc_reader::Dataset;
use twox_hash::XxHash3_128;

use super::minhash::{Bands, find_shingles, is_similar, mix, sort_distinct};
use super::plan::{POSITION_BITS, Plan, RowRange};
use super::row_set::RowSet;
use super::sequences::{ContentReader, Sequences, id_lists};
use super::shuffle::{Blocks, Sender};
use crate::error::{IoContext, Result};
use crate::storage::log::{corrupt, to_bytes};

/// The most candidates that one band gives a row. This keeps a million copies of a text linear.
const CANDIDATES_PER_BAND: usize = 4;
const POSITION_MASK: u64 = (1 << POSITION_BITS) - 1;

/// One hash of one row. From the highest bit: 55 bits of the hash, a bit that is set for a hash of
/// the whole content, 32 more bits of that hash of the content, and the row's position.
#[derive(Clone, Copy)]
struct Key(u128);

impl Key {
    fn new(hash: u64, is_of_content: bool, content_tag: u32, position: usize) -> Self {
        let group = hash >> 9 << 1 | u64::from(is_of_content);
        Self(u128::from(group) << 72 | u128::from(content_tag) << POSITION_BITS | position as u128)
    }

    /// Returns the bits that are equal for all candidates.
    fn group(self) -> u64 {
        (self.0 >> 72) as u64
    }

    fn is_of_content(self) -> bool {
        self.group() & 1 == 1
    }

    fn content_tag(self) -> u32 {
        (self.0 >> POSITION_BITS) as u32
    }

    fn position(self) -> u64 {
        self.0 as u64 & POSITION_MASK
    }
}

/// A row and an earlier row that was verified to be its duplicate. Pairs sort by their later row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Pair(u64);

impl Pair {
    /// Returns the later row's number in its range.
    pub fn row(self) -> usize {
        (self.0 >> POSITION_BITS) as usize
    }

    /// Returns the earlier row's position.
    pub fn earlier(self) -> usize {
        (self.0 & POSITION_MASK) as usize
    }
}

/// A candidate's content, with the rows of one range that must be compared with it.
#[derive(Serialize, Deserialize)]
struct Candidate<'a> {
    position: u64,
    /// The rows' numbers in their range.
    rows: Vec<u32>,
    #[serde(with = "serde_bytes")]
    content: &'a [u8],
}

fn records(block: &[u8]) -> impl Iterator<Item = u128> {
    block.as_chunks().0.iter().map(|&bytes| u128::from_le_bytes(bytes))
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub dataset: &'a Dataset,
    pub sequences: &'a Sequences,
    pub plan: &'a Plan,
}

impl<'a> Search<'a> {
    fn open(self, range: usize) -> Result<(&'a RowRange, ContentReader<'a>)> {
        let range = &self.plan.ranges[range];
        let file = &self.dataset.manifest().splits[range.split].shards[range.shard];
        Ok((range, self.sequences.open(self.dataset, file)?))
    }

    /// Sends the keys of the rows in a range, except those that are `removed` already.
    pub fn send_keys(self, range: usize, removed: &RowSet, sender: &mut Sender) -> Result<()> {
        let (range, mut reader) = self.open(range)?;
        let bands = self.plan.settings.similarity.map(Bands::new);
        let mut shingles = Vec::new();
        for row in removed.missing(0..range.positions.len()) {
            let content = reader.read(range.first_row + row)?;
            let content_hash = XxHash3_128::oneshot(bytemuck::cast_slice(content));
            let mut send = |hash: u64, is_of_content| {
                let position = range.positions.start + row;
                let key = Key::new(hash, is_of_content, content_hash as u32, position);
                let partition = (u128::from(key.group()) * self.plan.key_partitions as u128) >> 56;
                sender.send(partition as usize, &key.0.to_le_bytes())
            };
            send((content_hash >> 64) as u64, true)?;
            if let Some(bands) = bands {
                find_shingles(id_lists(content), &mut shingles);
                bands.hashes(&mut shingles).try_for_each(|hash| send(hash, false))?;
            }
        }
        Ok(())
    }

    /// Sends each pair of positions to the range of its candidate. The `keys` of one partition come
    /// in the order of their rows.
    pub fn pair_up(self, keys: Blocks, sender: &mut Sender) -> Result<()> {
        let hash = |key: &Key| mix(key.group());
        let mut first_rows = HashTable::with_capacity(self.plan.keys_per_partition());
        let mut candidates = Vec::new();
        for block in keys {
            for key in records(&block?).map(Key) {
                let found = first_rows.iter_hash(hash(&key));
                candidates.clear();
                candidates.extend(found.filter(|first: &&Key| first.group() == key.group()));
                let has_room = key.is_of_content() || candidates.len() < CANDIDATES_PER_BAND;
                let equal = candidates.iter().find(|c: &&Key| c.content_tag() == key.content_tag());
                let equal = equal.map(|equal| equal.position());
                if has_room && equal.is_none() {
                    first_rows.insert_unique(hash(&key), key, hash);
                }
                for candidate in candidates.iter().map(|candidate| candidate.position()) {
                    // In a band, a copy gets the same candidates as the row that it equals. It is
                    // paired with that row itself just once, by the key of their content.
                    let is_wanted = if key.is_of_content() {
                        equal == Some(candidate)
                    } else {
                        equal.is_none_or(|equal| candidate < equal)
                    };
                    if is_wanted {
                        let pair = u128::from(candidate) << 64 | u128::from(key.position());
                        sender.send(self.plan.range_of(candidate as usize), &pair.to_le_bytes())?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Sends the candidates in a range to the ranges of their `pairs`' later rows.
    pub fn send_candidates(self, range: usize, pairs: Blocks, sender: &mut Sender) -> Result<()> {
        let max_pairs = self.plan.task_bytes / 4 / size_of::<u128>();
        let mut batch = Vec::new();
        let mut pairs = pairs.peekable();
        while let Some(block) = pairs.next() {
            batch.extend(records(&block?));
            if batch.len() >= max_pairs || pairs.peek().is_none() {
                batch.sort_unstable();
                batch.dedup();
                self.send_sorted(range, &batch, sender)?;
                batch.clear();
            }
        }
        Ok(())
    }

    fn send_sorted(self, range: usize, pairs: &[u128], sender: &mut Sender) -> Result<()> {
        let (own, mut reader) = self.open(range)?;
        for mut pairs in pairs.chunk_by(|a, b| a >> 64 == b >> 64) {
            let position = (pairs[0] >> 64) as u64;
            let row = own.first_row + position as usize - own.positions.start;
            let content = bytemuck::cast_slice(reader.read(row)?);
            while let Some(&first) = pairs.first() {
                let to = self.plan.range_of(first as usize);
                let positions = &self.plan.ranges[to].positions;
                let rows = pairs.iter().map(|&pair| pair as usize);
                let rows = rows.take_while(|row| positions.contains(row));
                let rows = Vec::from_iter(rows.map(|row| (row - positions.start) as u32));
                pairs = &pairs[rows.len()..];
                sender.send(to, &to_bytes(&Candidate { position, rows, content }))?;
            }
        }
        Ok(())
    }

    /// Compares the rows of a range with their `candidates`. Returns the duplicates, sorted.
    pub fn verify(self, range: usize, candidates: Blocks) -> Result<Vec<Pair>> {
        let (range, reader) = self.open(range)?;
        let mut verifier = Verifier {
            reader,
            first_row: range.first_row,
            similarity: self.plan.settings.similarity,
            cache: HashMap::new(),
            cached_bytes: 0,
            max_cached_bytes: self.plan.task_bytes / 4,
        };
        let mut pairs = Vec::new();
        let mut shingles = Vec::new();
        for block in candidates {
            let mut rest = &block?[..];
            while !rest.is_empty() {
                let next = postcard::take_from_bytes(rest).map_err(|_| corrupt());
                let (Candidate { position, rows, content }, after) =
                    next.io_context("filter", self.dataset.path())?;
                let content: Vec<i32> = bytemuck::pod_collect_to_vec(content);
                shingles.clear();
                for row in rows {
                    if verifier.is_duplicate(row, &content, &mut shingles)? {
                        // One pair may arrive many times, if its candidate has many others.
                        if pairs.len() == pairs.capacity() {
                            sort_distinct(&mut pairs);
                            pairs.reserve(pairs.len());
                        }
                        pairs.push(u64::from(row) << POSITION_BITS | position);
                    }
                }
                rest = after;
            }
        }
        sort_distinct(&mut pairs);
        Ok(pairs.into_iter().map(Pair).collect())
    }
}

struct Verifier<'a> {
    reader: ContentReader<'a>,
    /// The number of the range's first row in its shard.
    first_row: usize,
    similarity: Option<f64>,
    /// The sorted shingles of rows that were compared before.
    cache: HashMap<u32, Vec<u64>>,
    cached_bytes: usize,
    max_cached_bytes: usize,
}

impl Verifier<'_> {
    /// Compares a row of the range with the content of a candidate. `shingles` are the candidate's,
    /// or empty until they are first needed.
    fn is_duplicate(&mut self, row: u32, other: &[i32], shingles: &mut Vec<u64>) -> Result<bool> {
        let sorted_shingles = |content: &[i32], shingles: &mut Vec<u64>| {
            find_shingles(id_lists(content), shingles);
            sort_distinct(shingles);
        };
        if self.cached_bytes > self.max_cached_bytes {
            self.cache.clear();
            self.cached_bytes = 0;
        }
        let own = match self.cache.entry(row) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let content = self.reader.read(self.first_row + row as usize)?;
                if content == other || self.similarity.is_none() {
                    return Ok(content == other);
                }
                let mut own = Vec::with_capacity(content.len());
                sorted_shingles(content, &mut own);
                self.cached_bytes += 8 * content.len() + 80;
                new.insert(own)
            }
        };
        if shingles.is_empty() {
            sorted_shingles(other, shingles);
        }
        Ok(self.similarity.is_some_and(|similarity| is_similar(own, shingles, similarity)))
    }
}
