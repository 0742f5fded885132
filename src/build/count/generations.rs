//! The lexicons of the tables whose words are counted. When they outgrow `--memory`, their words go to
//! piles on disk, and a new generation starts empty.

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
use crate::vocab::{Census, Lexicon, Packed, Recipe, WORD_BYTES, Word};

/// Room is made at the start for a distinct word in every so many bytes of input, up to a limit.
const BYTES_PER_WORD: u64 = 100;
const MAX_EXPECTED: u64 = 2 << 20;

/// Names a generation among those of all stints.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::build) struct Lineage {
    #[serde(with = "absolute")]
    pub stint: PathBuf,
    pub generation: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::build) struct Piled {
    pub table: usize,
    pub lineage: Lineage,
    pub pile: Pile,
}

/// An item on a stint's shelf of words.
#[derive(Serialize, Deserialize)]
pub(super) struct Spellings {
    pub generation: usize,
    pub table: usize,
    pub words: Packed,
}

pub(super) struct Generation {
    pub number: usize,
    /// By table.
    pub lexicons: Vec<Option<Lexicon>>,
    /// By table, how far its words are on the stint's shelf.
    noted: Mutex<Vec<Vec<usize>>>,
}

pub(super) struct Generations<'a> {
    context: &'a Context<'a>,
    stint: &'a Stint,
    current: Mutex<Arc<Generation>>,
    /// Locked while a generation becomes piles.
    piles: Mutex<Vec<Piled>>,
}

impl Piled {
    pub(super) fn write(
        table: usize,
        lineage: Lineage,
        scratch: &Path,
        fill: impl FnOnce(&mut dyn FnMut(Word)) -> Result<()>,
    ) -> Result<Self> {
        let mut writer = PileWriter::new();
        fill(&mut |word| writer.push(word))?;
        let pile = writer.finish(shelf::new_folder(scratch, "pile-")?.join("words"))?;
        Ok(Self { table, lineage, pile })
    }
}

impl Generation {
    fn new(context: &Context, number: usize, words: usize) -> Arc<Self> {
        let (tables, threads) = (context.source.tables(), context.threads.current_num_threads());
        let lexicon = |(_, recipe): &(_, &Recipe)| {
            matches!(recipe, Recipe::Counted(_)).then(|| Lexicon::new(threads, words))
        };
        let noted = Mutex::new(vec![Vec::new(); tables.len()]);
        Arc::new(Self { number, lexicons: tables.iter().map(lexicon).collect(), noted })
    }

    fn bytes(&self) -> u64 {
        self.lexicons.iter().flatten().map(|lexicon| lexicon.bytes() as u64).sum()
    }
}

impl<'a> Generations<'a> {
    /// For so many `bytes` of input.
    pub fn new(context: &'a Context, stint: &'a Stint, bytes: u64) -> Self {
        let fitting = context.memory / WORD_BYTES as u64;
        let words = (bytes / BYTES_PER_WORD).min(MAX_EXPECTED).min(fitting);
        let current = Generation::new(context, 0, words as usize).into();
        Self { context, stint, current, piles: Mutex::default() }
    }

    /// Lends the current generation to the `work` of one block. Whoever gives a full one back last
    /// makes piles of it.
    pub fn lend<T>(&self, work: impl FnOnce(&Generation) -> Result<T>) -> Result<T> {
        // Many threads would fill generations faster than one can write them out.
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
            self.note(&generation)?;
        }
        let ended = Arc::into_inner(generation);
        drop(current);
        ended.map_or(Ok(()), |generation| self.pile(generation)).and(result)
    }

    /// Puts the words of all blocks that are done on the stint's shelf, and says where that ends.
    pub fn note_all(&self) -> Result<u64> {
        self.note(&lock(&self.current))?;
        Ok(self.stint.words.as_ref().map_or(0, |shelf| shelf.end()))
    }

    /// The censuses by table, if it `may_hold` them and they have all words; and else piles.
    pub fn finish(self, may_hold: bool) -> Result<(Vec<Option<Census>>, Vec<Piled>)> {
        let last =
            std::mem::replace(&mut *lock(&self.current), Generation::new(self.context, 0, 0));
        let last = Arc::into_inner(last).expect("every block has given it back");
        if may_hold && last.number == 0 {
            let held = last.lexicons.into_iter().map(|lexicon| lexicon.map(Lexicon::finish));
            return Ok((held.collect(), Vec::new()));
        }
        self.pile(last)?;
        Ok((Vec::new(), std::mem::take(&mut lock(&self.piles))))
    }

    fn note(&self, generation: &Generation) -> Result<()> {
        let Some(shelf) = &self.stint.words else { return Ok(()) };
        let Generation { number, lexicons, noted } = generation;
        for (table, (lexicon, noted)) in lexicons.iter().zip(&mut *lock(noted)).enumerate() {
            let put =
                |words| shelf.store(&Spellings { generation: *number, table, words }).map(drop);
            lexicon.as_ref().map_or(Ok(()), |lexicon| lexicon.news(noted, put))?;
        }
        Ok(())
    }

    fn pile(&self, Generation { number, lexicons, .. }: Generation) -> Result<()> {
        let mut piles = lock(&self.piles);
        for (table, lexicon) in lexicons.into_iter().enumerate() {
            let Some(lexicon) = lexicon else { continue };
            let lineage = Lineage { stint: self.stint.folder.clone(), generation: number };
            let piled = Piled::write(table, lineage, self.context.scratch, |push| {
                lexicon.finish().words().for_each(push);
                Ok(())
            })?;
            piles.push(piled);
        }
        release_freed_memory();
        Ok(())
    }
}
