//! Keeps word counting within `--memory`. When the word counters outgrow it, their counts are
//! spilled to disk and a new, empty generation of counters starts.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::build::Context;
use crate::build::stint::Stint;
use crate::machine::release_freed_memory;
use crate::memory::lock;
use crate::shelf::{self, absolute};
use crate::vocab::merge::{Pile, PileWriter};
use crate::vocab::{Census, Lexicon, PackedWords, Recipe, WORD_BYTES, Word};

/// Counters start with room for one distinct word per this many input bytes, up to `MAX_EXPECTED`.
const BYTES_PER_WORD: u64 = 100;
const MAX_EXPECTED: u64 = 2 << 20;

/// Identifies a generation across all attempts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::build) struct Lineage {
    #[serde(with = "absolute")]
    pub stint: PathBuf,
    pub generation: usize,
}

/// The word counts of one table in one generation, spilled to disk.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::build) struct GenerationSpill {
    pub table: usize,
    pub lineage: Lineage,
    pub pile: Pile,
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
    pub lexicons: Vec<Option<Lexicon>>,
    /// For each table, how many of its words are already in the attempt's word log.
    logged: Mutex<Vec<Vec<usize>>>,
}

pub(super) struct Generations<'a> {
    context: &'a Context<'a>,
    stint: &'a Stint,
    current: Mutex<Arc<Generation>>,
    /// The finished spills. Locked while a generation is being spilled.
    piles: Mutex<Vec<GenerationSpill>>,
}

impl GenerationSpill {
    pub(super) fn write(
        table: usize,
        lineage: Lineage,
        scratch: &Path,
        fill: impl FnOnce(&mut dyn FnMut(Word)) -> Result<()>,
    ) -> Result<Self> {
        let mut writer = PileWriter::new();
        fill(&mut |word| writer.push(word))?;
        let pile = writer.finish(shelf::create_unique_folder(scratch, "pile-")?.join("words"))?;
        Ok(Self { table, lineage, pile })
    }
}

impl Generation {
    fn new(context: &Context, number: usize, words: usize) -> Arc<Self> {
        let (tables, threads) = (context.source.tables(), context.threads.current_num_threads());
        let lexicon = |(_, recipe): &(_, &Recipe)| {
            matches!(recipe, Recipe::Counted(_)).then(|| Lexicon::new(threads, words))
        };
        let logged = Mutex::new(vec![Vec::new(); tables.len()]);
        Arc::new(Self { number, lexicons: tables.iter().map(lexicon).collect(), logged })
    }

    fn bytes(&self) -> u64 {
        self.lexicons.iter().flatten().map(|lexicon| lexicon.bytes() as u64).sum()
    }
}

impl<'a> Generations<'a> {
    /// Starts the first generation, sized for `bytes` of input.
    pub fn new(context: &'a Context, stint: &'a Stint, bytes: u64) -> Self {
        let fitting = context.memory / WORD_BYTES as u64;
        let words = (bytes / BYTES_PER_WORD).min(MAX_EXPECTED).min(fitting);
        let current = Generation::new(context, 0, words as usize).into();
        Self { context, stint, current, piles: Mutex::default() }
    }

    /// Runs `work`, for one block, with the current generation. The last thread to release a full
    /// generation spills it.
    pub fn with_current<T>(&self, work: impl FnOnce(&Generation) -> Result<T>) -> Result<T> {
        // Waits for a spill in progress: many threads could fill generations faster than one writes
        // them.
        if lock(&self.current).bytes() > self.context.memory / 4 {
            drop(lock(&self.piles));
        }
        let generation = lock(&self.current).clone();
        let result = work(&generation);
        let mut current = lock(&self.current);
        if Arc::ptr_eq(&current, &generation) && generation.bytes() > self.context.memory {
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
        Ok(self.stint.words.as_ref().map_or(0, |shelf| shelf.end()))
    }

    /// Returns each table's word counts if `keep_in_memory` is set and one generation has all
    /// words. Otherwise spills the last generation and returns all spills.
    pub fn finish(
        self,
        keep_in_memory: bool,
    ) -> Result<(Vec<Option<Census>>, Vec<GenerationSpill>)> {
        let last =
            std::mem::replace(&mut *lock(&self.current), Generation::new(self.context, 0, 0));
        let last = Arc::into_inner(last).expect("every block has given it back");
        if keep_in_memory && last.number == 0 {
            let counts = last.lexicons.into_iter().map(|lexicon| lexicon.map(Lexicon::finish));
            return Ok((counts.collect(), Vec::new()));
        }
        self.spill_generation(last)?;
        Ok((Vec::new(), std::mem::take(&mut lock(&self.piles))))
    }

    fn log_generation(&self, generation: &Generation) -> Result<()> {
        let Some(shelf) = &self.stint.words else { return Ok(()) };
        let Generation { number, lexicons, logged } = generation;
        for (table, (lexicon, logged)) in lexicons.iter().zip(&mut *lock(logged)).enumerate() {
            let put =
                |words| shelf.append(&LoggedWords { generation: *number, table, words }).map(drop);
            lexicon.as_ref().map_or(Ok(()), |lexicon| lexicon.emit_new_words(logged, put))?;
        }
        Ok(())
    }

    fn spill_generation(&self, Generation { number, lexicons, .. }: Generation) -> Result<()> {
        let mut piles = lock(&self.piles);
        for (table, lexicon) in lexicons.into_iter().enumerate() {
            let Some(lexicon) = lexicon else { continue };
            let lineage = Lineage { stint: self.stint.folder.clone(), generation: number };
            let spill = GenerationSpill::write(table, lineage, self.context.scratch, |push| {
                lexicon.finish().words().for_each(push);
                Ok(())
            })?;
            piles.push(spill);
        }
        release_freed_memory();
        Ok(())
    }
}
