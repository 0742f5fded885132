//! Finds the rows that share a run of ids with an evaluation set.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use indicatif::HumanBytes;
use shardc_reader::Dataset;

use super::minhash::{mix, run_hashes};
use super::sequences::{Sequences, id_lists};
use crate::error::{Error, Result};
use crate::util::pluralize;

const FLAG: &str = "--exclude";
/// The most that the index takes for each id: the id, and its share of the hash table.
const BYTES_PER_ID: u64 = 16;
/// An index of this size is never refused.
const SMALL_INDEX_BYTES: u64 = 16 << 20;

/// A row of the evaluation set: the index of its split, and its number there.
pub(super) type EvaluationRow = (usize, usize);

/// Every run of ids of one length in an evaluation set.
pub(super) struct RunIndex {
    length: usize,
    /// The ids of all sequences, end to end.
    ids: Vec<i32>,
    /// For each sequence, where it starts in `ids`, and its row.
    sequences: Vec<(u32, EvaluationRow)>,
    /// Where each distinct run first occurs in `ids`.
    runs: HashTable<u32>,
    /// The number of rows that have no run, because they are too short.
    short_rows: u64,
}

/// Fails unless `evaluation` can be excluded from `source` within `memory`. Returns the columns of
/// `source` that are compared.
pub(super) fn check(source: &Dataset, evaluation: &Dataset, memory: u64) -> Result<Sequences> {
    let fail = |message: String| Err(Error::input(evaluation.path().display(), message));
    let sequences = Sequences::of_ids(source, FLAG, false)?;
    if source.vocab().is_err() && evaluation.vocab().is_ok() {
        let message = format!(
            "this dataset has no vocabulary, so its ids cannot be compared with those to exclude. \
             If they are the same, import it again with --vocab {}",
            evaluation.path().display()
        );
        return Err(Error::input(source.path().display(), message));
    } else if !source.has_vocab_of(evaluation)? {
        return fail(format!(
            "this dataset has another vocabulary than the one to filter, so their ids cannot be \
             compared. Compile it again with --vocab {}",
            source.path().display()
        ));
    } else if source.manifest().data_fingerprint == evaluation.manifest().data_fingerprint {
        return fail(
            "this is the dataset to filter, so every row would match itself. Compile the \
             evaluation set as a dataset of its own"
                .into(),
        );
    }
    let ids: u64 = evaluation.splits().iter().map(|split| split.tokens()).sum();
    if ids > u32::MAX.into() {
        return fail(format!("{FLAG} takes at most 2^32 ids. Exclude a smaller dataset"));
    } else if ids * BYTES_PER_ID > SMALL_INDEX_BYTES.max(memory / 2) {
        return fail(format!(
            "{FLAG} holds this dataset's {} in memory. Raise --memory to {}, or exclude a \
             smaller dataset",
            pluralize(ids, "id"),
            HumanBytes(2 * ids * BYTES_PER_ID + (ids >> 2))
        ));
    }
    Ok(sequences)
}

impl RunIndex {
    pub fn new(evaluation: &Dataset, length: usize) -> Result<Self> {
        let compared = Sequences::of_ids(evaluation, FLAG, false)?;
        let count = evaluation.splits().iter().map(|split| split.tokens() as usize).sum();
        let mut index = Self {
            length,
            ids: Vec::with_capacity(count),
            sequences: Vec::new(),
            runs: HashTable::with_capacity(count),
            short_rows: 0,
        };
        for (number, split) in evaluation.manifest().splits.iter().enumerate() {
            let mut rows = 0..;
            for file in &split.shards {
                let mut reader = compared.open(evaluation, file)?;
                for (in_shard, row) in (0..file.rows).zip(&mut rows) {
                    let before = index.sequences.len();
                    id_lists(reader.read(in_shard)?).for_each(|ids| index.add(ids, (number, row)));
                    index.short_rows += u64::from(index.sequences.len() == before);
                }
            }
        }
        if index.runs.is_empty() {
            let message = format!(
                "no row of this dataset has {}, so nothing can match it. Set a lower --overlap",
                pluralize(length as u64, "id")
            );
            return Err(Error::input(evaluation.path().display(), message));
        }
        Ok(index)
    }

    fn add(&mut self, sequence: &[i32], row: EvaluationRow) {
        let Self { length, ids, sequences, runs, .. } = self;
        if sequence.len() < *length {
            return;
        }
        let start = ids.len() as u32;
        sequences.push((start, row));
        ids.extend_from_slice(sequence);
        let run = |at: u32| &ids[at as usize..][..*length];
        let rehash = |&at: &u32| run_hashes(run(at), *length).map(mix).sum();
        for (at, hash) in (start..).zip(run_hashes(sequence, *length)) {
            if let Entry::Vacant(new) = runs.entry(mix(hash), |&old| run(old) == run(at), rehash) {
                new.insert(at);
            }
        }
    }

    /// Returns the first evaluation row that has the first shared run of this `content`.
    pub fn find(&self, content: &[i32]) -> Option<EvaluationRow> {
        let at = id_lists(content).find_map(|ids| {
            ids.windows(self.length).zip(run_hashes(ids, self.length)).find_map(|(run, hash)| {
                self.runs.find(mix(hash), |&at| self.ids[at as usize..][..self.length] == *run)
            })
        })?;
        Some(self.sequences[self.sequences.partition_point(|(start, _)| start <= at) - 1].1)
    }

    /// Returns a note about the rows that nothing can match.
    pub fn note(&self) -> Option<String> {
        (self.short_rows > 0).then(|| {
            format!(
                "the {FLAG} dataset has {} with fewer than {} ids, which no row can match. To \
                 find copies of short rows, lower --overlap",
                pluralize(self.short_rows, "row"),
                self.length
            )
        })
    }
}
