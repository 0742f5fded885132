//! Keeps word counting within `--memory`. When the word counters outgrow it, their counts are
//! spilled to disk and a new, empty generation of counters starts.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::pipeline::attempt::AttemptDir;
use crate::pipeline::context::Context;
use crate::storage::log::absolute;
use crate::storage::work::create_unique_folder;
use crate::util::{lock, release_freed_memory};
use crate::vocab::merge::{CountSpill, CountSpillWriter};
use crate::vocab::{PackedWords, VocabSource, WORD_BYTES, Word, WordCounter, WordCounts};

/// Counters start with room for one distinct word per this many input bytes, up to `MAX_EXPECTED`.
const BYTES_PER_WORD: u64 = 100;
const MAX_EXPECTED: u64 = 2 << 20;

/// Identifies a generation across all attempts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct GenerationId {
    #[serde(with = "absolute")]
    pub attempt: PathBuf,
    pub generation: usize,
}

/// The word counts of one table in one generation, spilled to disk.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GenerationSpill {
    pub table: usize,
    pub generation_id: GenerationId,
    pub count_spill: CountSpill,
}

/// An item in an attempt's word log: a batch of new words with their provisional ids.
#[derive(Serialize, Deserialize)]
pub(super) struct LoggedWords {
    pub generation: usize,
    pub table: usize,
    pub words: PackedWords,
}

/// A set of word counters. Provisional ids have meaning only within their generation.
pub(super) struct Generation {
    pub number: usize,
    /// A counter for each table whose words are counted.
    pub counters: Vec<Option<WordCounter>>,
    /// For each table, how many of its words are already in the attempt's word log.
    logged: Mutex<Vec<Vec<usize>>>,
}

pub(super) struct Generations<'a> {
    context: &'a Context<'a>,
    attempt: &'a AttemptDir,
    current: Mutex<Arc<Generation>>,
    /// The finished spills. Locked while a generation is being spilled.
    count_spills: Mutex<Vec<GenerationSpill>>,
}

impl GenerationSpill {
    pub(super) fn write(
        table: usize,
        generation_id: GenerationId,
        scratch: &Path,
        fill: impl FnOnce(&mut dyn FnMut(Word)) -> Result<()>,
    ) -> Result<Self> {
        let mut writer = CountSpillWriter::new();
        fill(&mut |word| writer.push(word))?;
        let count_spill = writer.finish(create_unique_folder(scratch, "counts-")?.join("words"))?;
        Ok(Self { table, generation_id, count_spill })
    }
}

impl Generation {
    fn new(context: &Context, number: usize, words: usize) -> Arc<Self> {
        let tables = &context.description.vocabs;
        let threads = context.threads.current_num_threads();
        let counter = |(_, vocab_source): &(_, &VocabSource)| {
            matches!(vocab_source, VocabSource::Counted(_))
                .then(|| WordCounter::new(threads, words))
        };
        let logged = Mutex::new(vec![Vec::new(); tables.len()]);
        Arc::new(Self { number, counters: tables.iter().map(counter).collect(), logged })
    }

    fn bytes(&self) -> u64 {
        self.counters.iter().flatten().map(|counter| counter.bytes() as u64).sum()
    }
}

impl<'a> Generations<'a> {
    /// Starts the first generation, sized for `bytes` of input.
    pub fn new(context: &'a Context, attempt: &'a AttemptDir, bytes: u64) -> Self {
        let fitting = context.job.memory / WORD_BYTES as u64;
        let words = (bytes / BYTES_PER_WORD).min(MAX_EXPECTED).min(fitting);
        let current = Generation::new(context, 0, words as usize).into();
        Self { context, attempt, current, count_spills: Mutex::default() }
    }

    /// Runs `work`, for one block, with the current generation. The last thread to release a full
    /// generation spills it.
    pub fn with_current<T>(&self, work: impl FnOnce(&Generation) -> Result<T>) -> Result<T> {
        // Waits for a spill in progress: many threads could fill generations faster than one writes
        // them.
        if lock(&self.current).bytes() > self.context.job.memory / 4 {
            drop(lock(&self.count_spills));
        }
        let generation = lock(&self.current).clone();
        let result = work(&generation);
        let mut current = lock(&self.current);
        if Arc::ptr_eq(&current, &generation) && generation.bytes() > self.context.job.memory {
            *current = Generation::new(self.context, generation.number + 1, 0);
        }
        if !Arc::ptr_eq(&current, &generation) {
            self.log_generation(&generation)?;
        }
        let ended = Arc::into_inner(generation);
        drop(current);
        ended.map_or(Ok(()), |generation| self.spill_generation(generation)).and(result)
    }

    /// Appends the new words of all finished blocks to the word log, and returns the log's end
    /// offset.
    pub fn log_new_words(&self) -> Result<u64> {
        self.log_generation(&lock(&self.current))?;
        Ok(self.attempt.words.as_ref().map_or(0, |log| log.end()))
    }

    /// Returns each table's word counts if `keep_in_memory` is set and one generation has all
    /// words. Otherwise spills the last generation and returns all spills.
    pub fn finish(
        self,
        keep_in_memory: bool,
    ) -> Result<(Vec<Option<WordCounts>>, Vec<GenerationSpill>)> {
        let last =
            std::mem::replace(&mut *lock(&self.current), Generation::new(self.context, 0, 0));
        let last = Arc::into_inner(last).expect("every block has given it back");
        if keep_in_memory && last.number == 0 {
            let counts = last.counters.into_iter().map(|counter| counter.map(WordCounter::finish));
            return Ok((counts.collect(), Vec::new()));
        }
        self.spill_generation(last)?;
        Ok((Vec::new(), std::mem::take(&mut lock(&self.count_spills))))
    }

    fn log_generation(&self, generation: &Generation) -> Result<()> {
        let Some(log) = &self.attempt.words else { return Ok(()) };
        let Generation { number, counters, logged } = generation;
        for (table, (counter, logged)) in counters.iter().zip(&mut *lock(logged)).enumerate() {
            let put =
                |words| log.append(&LoggedWords { generation: *number, table, words }).map(drop);
            counter.as_ref().map_or(Ok(()), |counter| counter.emit_new_words(logged, put))?;
        }
        Ok(())
    }

    fn spill_generation(&self, Generation { number, counters, .. }: Generation) -> Result<()> {
        let mut count_spills = lock(&self.count_spills);
        for (table, counter) in counters.into_iter().enumerate() {
            let Some(counter) = counter else { continue };
            let generation_id =
                GenerationId { attempt: self.attempt.folder.clone(), generation: number };
            let spill =
                GenerationSpill::write(table, generation_id, self.context.scratch, |push| {
                    counter.finish().words().for_each(push);
                    Ok(())
                })?;
            count_spills.push(spill);
        }
        release_freed_memory();
        Ok(())
    }
}
