//! The text of rows becomes ids: provisional ones of words, or a tokenizer's final ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;
use shardc_reader::Role;

use crate::cells::Cells;
use crate::input::Fault;
use crate::memory::{Pool, resize};
use crate::printing::{counted, listed, quoted};
use crate::source::Reading;
use crate::tokenize::{Scratch, Span, Splitter, Subwords};
use crate::vocab::{Lexicon, Recipe, TermList, Vocabulary};
use crate::{Options, Result, Tree};

/// This much text is split at a time, so that its words are still in the cache when they are counted.
const RUN_BYTES: usize = 128 << 10;
/// A longer row is shared among threads.
const LONG_ROW: usize = 1 << 20;
/// A longer word is no word, and would be copied several times on its way to the vocabulary.
const MAX_WORD: u32 = 16 << 20;

/// The first row that cannot be encoded, and why.
pub(super) type Failure = Option<(usize, Fault)>;

pub(super) struct Words {
    splitter: Splitter,
    scratch: Pool<Scratch>,
    ids: Ids,
}

enum Ids {
    Provisional(Recipe),
    Final(Box<Tokens>),
}

/// A tokenizer, and what it has met.
struct Tokens {
    subwords: Arc<Subwords>,
    terms: TermList,
    tree: Tree,
    /// For each id, its occurrences in the splits that do not count, and in those that do.
    counts: Pool<[Vec<u64>; 2]>,
    /// The bytes that it has no token for.
    lacking: AtomicU64,
}

impl Words {
    pub fn new(options: &Options, imported: Option<TermList>) -> Result<Self> {
        let ids = match (imported.as_ref().and_then(|list| list.tokenizer.clone()), imported) {
            (Some(subwords), Some(terms)) => Ids::Final(Box::new(Tokens {
                subwords,
                terms,
                tree: options.tree.unwrap_or_default(),
                counts: Pool::default(),
                lacking: AtomicU64::new(0),
            })),
            (_, imported) => Ids::Provisional(Recipe::words(options, imported)?),
        };
        Ok(Self { splitter: Splitter::new(options), scratch: Pool::default(), ids })
    }

    pub fn recipe(&self) -> Option<&Recipe> {
        if let Ids::Provisional(recipe) = &self.ids { Some(recipe) } else { None }
    }

    /// `rows` lie in `text` as [`Splitter::split`] wants them, and are spoilt.
    pub fn encode(
        &self,
        text: &str,
        rows: &mut [Span],
        reading: Reading,
    ) -> Result<(Cells, Failure)> {
        let Ids::Final(tokens) = &self.ids else {
            return self.intern(text, rows, &reading.lexicons[0], reading.counted);
        };
        let (mut ids, mut lengths) = (Vec::with_capacity(text.len() / 3), Vec::new());
        let (mut scratch, mut failure) = (self.scratch.take(), None);
        for (row, &[start, end]) in rows.iter().enumerate() {
            let text = self.splitter.normalized(&text[start as usize..end as usize], &mut scratch);
            let before = ids.len();
            match tokens.subwords.encode(text, &mut ids) {
                Ok(0) => {}
                Ok(lacking) => _ = tokens.lacking.fetch_add(lacking as u64, Relaxed),
                Err(cause) => _ = failure.get_or_insert_with(|| (row, unencodable(&cause))),
            }
            lengths.push((ids.len() - before) as u32);
        }
        self.scratch.put(scratch);
        tokens.counts.with(|counts| {
            let counts = &mut counts[usize::from(reading.counted)];
            counts.resize(tokens.terms.len(), 0);
            ids.iter().for_each(|&id| counts[id as usize] += 1);
        });
        Ok((Cells::lists(ids, lengths), failure))
    }

    /// The vocabulary, unless the recipe makes it.
    pub fn finish(&self, notes: &mut Vec<String>) -> Result<Option<Vocabulary>> {
        let Ids::Final(tokens) = &self.ids else { return Ok(None) };
        let (mut terms, mut totals) =
            (tokens.terms.clone(), [0, 1].map(|_| vec![0; tokens.terms.len()]));
        for counts in tokens.counts.drain() {
            for (totals, counts) in totals.iter_mut().zip(counts) {
                totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            }
        }
        notes.extend(tokens.subwords.notes.iter().cloned());
        notes.extend(markers_note(&terms, |id| totals.iter().any(|totals| totals[id] > 0)));
        if let lacking @ 1.. = tokens.lacking.load(Relaxed) {
            notes.push(format!(
                "the --tokenizer has no token for {} of the text. As in its library, such bytes are left \
                 out, or become its unknown token",
                counted(lacking, "byte")
            ));
        }
        if terms.lacks_counts {
            let [_, counts] = totals;
            terms.set_counts(counts);
        }
        Vocabulary::from(terms).with_tree(tokens.tree).map(Some)
    }

    fn intern(
        &self,
        text: &str,
        mut rows: &mut [Span],
        lexicon: &Lexicon,
        counted: bool,
    ) -> Result<(Cells, Failure)> {
        let has_long_word = AtomicBool::new(false);
        let encode = |text: &str, rows: &[Span], ids: &mut Vec<i32>, lengths: &mut Vec<u32>| {
            self.scratch.with(|scratch| {
                let (text, words) = self.splitter.split(text, rows, scratch, lengths);
                if text.len() > LONG_ROW && words.iter().any(|[start, end]| end - start > MAX_WORD)
                {
                    has_long_word.store(true, Relaxed);
                    return Ok(());
                }
                lexicon.intern(text.as_bytes(), words, counted, ids)
            })
        };
        let (mut ids, mut lengths) =
            (Vec::with_capacity(text.len() / 6), Vec::with_capacity(rows.len()));
        let mut failure = None;
        while let Some(&[start, _]) = rows.first() {
            let fitting = rows.partition_point(|[_, end]| (end - start) as usize <= RUN_BYTES);
            let run;
            (run, rows) = rows.split_at_mut(fitting.max(1));
            let text = &text[start as usize..run[run.len() - 1][1] as usize];
            if text.len() <= LONG_ROW {
                run.as_flattened_mut().iter_mut().for_each(|at| *at -= start);
                encode(text, run, &mut ids, &mut lengths)?;
                continue;
            }
            let parts = self.splitter.parts(text, RUN_BYTES).into_par_iter().map(|part| {
                let mut ids = Vec::new();
                encode(part, &[[0, part.len() as u32]], &mut ids, &mut Vec::new()).map(|()| ids)
            });
            let before = ids.len();
            join(&parts.collect::<Result<Vec<_>>>()?, &mut ids);
            if has_long_word.load(Relaxed) {
                failure.get_or_insert_with(|| (lengths.len(), long_word()));
            }
            lengths.push((ids.len() - before) as u32);
        }
        Ok((Cells::lists(ids, lengths), failure))
    }
}

fn unencodable(cause: &str) -> Fault {
    let remedy = "Mend the tokenizer, which may lack an unknown token, or take the record out";
    Fault::fatal(format!("the --tokenizer cannot encode it: {cause}"), remedy)
}

fn long_word() -> Fault {
    let cause = format!("a word is longer than the limit of {} MiB", MAX_WORD >> 20);
    Fault::fatal(cause, "Take the record out, or split text without spaces by another --tokenizer")
}

fn join(parts: &[Vec<i32>], ids: &mut Vec<i32>) {
    let start = ids.len();
    resize(ids, start + parts.iter().map(Vec::len).sum::<usize>());
    let mut rest = &mut ids[start..];
    let places: Vec<_> = parts.iter().filter_map(|part| rest.split_off_mut(..part.len())).collect();
    places.into_par_iter().zip(parts).for_each(|(place, part)| place.copy_from_slice(part));
}

/// Names the markers that text has become. T5's model, for one, has them among its ordinary pieces.
fn markers_note(terms: &TermList, occurs: impl Fn(usize) -> bool) -> Option<String> {
    let is_marker = |role: &Role| terms.specials.get(&Role::Unk) != terms.specials.get(role);
    let roles = terms.special_terms().into_iter().filter(|(role, _)| is_marker(role));
    let met = roles.filter(|(role, _)| occurs(terms.specials[role] as usize));
    let met = std::collections::BTreeSet::from_iter(met.map(|(_, term)| quoted(term)));
    (!met.is_empty()).then(|| {
        format!(
            "rows hold the id of {}, as the --tokenizer gives it to text that is spelt so",
            listed(met)
        )
    })
}
