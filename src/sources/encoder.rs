//! Encodes the text of rows as ids: provisional ids of words, or the final ids of a subword
//! tokenizer.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use shardc_reader::Role;

use crate::columns::{ColumnBuffer, Values};
use crate::error::Result;
use crate::input::RecordError;
use crate::options::{Config, Normalizer};
use crate::sources::ParseContext;
use crate::tokenize::{EncodedRows, Scratch, Span, Splitter, SubwordTokenizer, Workspace};
use crate::util::{Pool, join_truncated, pluralize, quote_excerpt, resize};
use crate::vocab::{TermList, VocabSource, Vocabulary, WordCounter};

/// The amount of text that is split at a time, so that its words are still in the CPU cache when
/// they are counted.
const RUN_BYTES: usize = 128 << 10;
/// Rows longer than this many bytes are split across threads.
const LONG_ROW: usize = 1 << 20;
/// The maximum length of a word in bytes. A longer one is not a real word, and would be copied
/// several times on its way to the vocabulary.
const MAX_WORD: u32 = 16 << 20;

/// The first row that cannot be encoded, and why.
pub(super) type FirstError = Option<(usize, RecordError)>;

pub(super) struct TextEncoder {
    splitter: Splitter,
    scratch: Pool<Scratch>,
    subwords: Option<(Arc<SubwordTokenizer>, Workspace)>,
    /// The value of `--parse-specials`, if it was given.
    parse_specials: Option<bool>,
    pub vocab_source: VocabSource,
}

impl TextEncoder {
    pub fn new(config: &Config, imported: Option<TermList>) -> Result<Self> {
        let subwords = imported.as_ref().and_then(|list| list.tokenizer.clone());
        let vocab_source = match imported {
            Some(terms) if subwords.is_some() => {
                VocabSource::with_final_ids(terms, config.vocab.tree)
            }
            imported => VocabSource::words(&config.vocab, imported)?,
        };
        Ok(Self {
            splitter: Splitter::new(&config.text),
            scratch: Pool::default(),
            subwords: subwords.map(|subwords| (subwords.clone(), subwords.workspace())),
            // A chat's markers are tokens, whatever happens to those in its messages.
            parse_specials: config.chat.as_ref().map_or(config.text.parse_specials, |_| Some(true)),
            vocab_source,
        })
    }

    pub fn normalizers(&self) -> &[Normalizer] {
        self.splitter.normalizers()
    }

    /// Encodes `rows`, which must lie in `text` as [`Splitter::split`] requires. May overwrite the
    /// spans in `rows`. Adds the characters that the tokenizer has no token for to `dropped_chars`.
    pub fn encode(
        &self,
        text: &str,
        rows: &mut [Span],
        parse_context: ParseContext,
        dropped_chars: &mut u64,
    ) -> Result<(ColumnBuffer, FirstError)> {
        let texts = rows.iter().map(|&[start, end]| &text[start as usize..end as usize]);
        match self.encode_subwords(
            texts.map(|text| self.splitter.normalized(text)),
            text.len(),
            dropped_chars,
        ) {
            Some(encoded) => Ok(encoded),
            None => self.intern(text, rows, parse_context.counters[0], parse_context.counted),
        }
    }

    /// Encodes each of `words`, which are normalized already, as a row of its own. Only a subword
    /// tokenizer splits them further.
    pub fn encode_words(
        &self,
        text: &str,
        words: &[Span],
        parse_context: ParseContext,
        dropped_chars: &mut u64,
    ) -> Result<(ColumnBuffer, FirstError)> {
        let texts = words.iter().map(|&[start, end]| &text[start as usize..end as usize]);
        if let Some(encoded) = self.encode_subwords(texts, text.len(), dropped_chars) {
            return Ok(encoded);
        }
        let mut ids = Vec::with_capacity(words.len());
        parse_context.counters[0].intern(
            text.as_bytes(),
            words,
            parse_context.counted,
            &mut ids,
        )?;
        Ok((ColumnBuffer::lists(ids, vec![1; words.len()]), None))
    }

    /// Returns `None` if there is no subword tokenizer. The `texts` have about so many `bytes`.
    fn encode_subwords(
        &self,
        texts: impl Iterator<Item = impl AsRef<str>>,
        bytes: usize,
        dropped_chars: &mut u64,
    ) -> Option<(ColumnBuffer, FirstError)> {
        let (subwords, workspace) = self.subwords.as_ref()?;
        let mut encoded = EncodedRows { ids: Vec::with_capacity(bytes / 2), ..Default::default() };
        subwords.encode(texts, workspace, &mut encoded);
        let EncodedRows { ids, lengths, dropped, failure } = encoded;
        *dropped_chars += dropped as u64;
        let failure = failure.map(|(row, cause)| (row, unencodable(&cause)));
        Some((ColumnBuffer::lists(ids, lengths), failure))
    }

    /// Returns whether the tokenizer marks a word's start by the space before it, and adds none to a text.
    pub fn needs_prefix_space(&self) -> bool {
        let Some((subwords, _)) = &self.subwords else { return false };
        let encode =
            |text| self.encode_subwords([text].into_iter(), 0, &mut 0).map(|(ids, _)| ids.values);
        let Some(Values::Int32(ids)) = encode("a") else { return false };
        subwords.decode(&ids.repeat(2)).is_ok_and(|text| text == "aa")
            && encode("a") != encode(" a")
    }

    /// Builds the subword tokenizer's tables, if there is one.
    pub fn prepare(&self) {
        self.subwords.iter().for_each(|(subwords, _)| subwords.prepare());
    }

    /// Returns the tokenizer's special tokens, or none if `--parse-specials` has decided how to
    /// treat them.
    pub fn undecided_specials(&self) -> Vec<String> {
        let subwords = self.subwords.iter().filter(|_| self.parse_specials.is_none());
        subwords.flat_map(|(subwords, _)| subwords.specials()).collect()
    }

    /// Returns the notes about the subword tokenizer, if there is one. `has_markers` if the rows are
    /// meant to contain markers, as pairs are.
    pub fn notes(&self, table: &Vocabulary, dropped_chars: u64, has_markers: bool) -> Vec<String> {
        let Some((subwords, _)) = &self.subwords else { return Vec::new() };
        let lacking = (dropped_chars > 0).then(|| {
            format!(
                "the --tokenizer has no unknown token, and no token for {} of the text. They are \
                 dropped, as in the tokenizers library, and counted in the split's share of \
                 unknown tokens",
                pluralize(dropped_chars, "character")
            )
        });
        let markers =
            markers_note(table).filter(|_| self.parse_specials != Some(true) && !has_markers);
        subwords.notes.iter().cloned().chain(markers).chain(lacking).collect()
    }

    fn intern(
        &self,
        text: &str,
        mut rows: &mut [Span],
        counter: &WordCounter,
        counted: bool,
    ) -> Result<(ColumnBuffer, FirstError)> {
        let has_long_word = AtomicBool::new(false);
        let encode = |text: &str, rows: &[Span], ids: &mut Vec<i32>, lengths: &mut Vec<u32>| {
            self.scratch.with(|scratch| {
                let (text, words) = self.splitter.split(text, rows, scratch, lengths);
                if text.len() > LONG_ROW && words.iter().any(|[start, end]| end - start > MAX_WORD)
                {
                    has_long_word.store(true, Relaxed);
                    return Ok(());
                }
                counter.intern(text.as_bytes(), words, counted, ids)
            })
        };
        let mut ids = Vec::with_capacity(text.len() / 6);
        let mut lengths = Vec::with_capacity(rows.len());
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
            let parts = self.splitter.row_parts(text, RUN_BYTES).into_par_iter().map(|part| {
                let mut ids = Vec::new();
                encode(part, &[[0, part.len() as u32]], &mut ids, &mut Vec::new()).map(|()| ids)
            });
            let before = ids.len();
            concat_parallel(&parts.collect::<Result<Vec<_>>>()?, &mut ids);
            if has_long_word.load(Relaxed) {
                failure.get_or_insert_with(|| (lengths.len(), long_word()));
            }
            lengths.push((ids.len() - before) as u32);
        }
        Ok((ColumnBuffer::lists(ids, lengths), failure))
    }
}

fn unencodable(cause: &str) -> RecordError {
    let remedy = "Fix the tokenizer.json, or remove the record";
    RecordError::fatal(format!("the --tokenizer cannot encode this record: {cause}"), remedy)
}

fn long_word() -> RecordError {
    let cause = format!("a word is longer than the limit of {} MiB", MAX_WORD >> 20);
    RecordError::fatal(
        cause,
        "Remove the record or, for text without spaces, choose another --tokenizer",
    )
}

fn concat_parallel(parts: &[Vec<i32>], ids: &mut Vec<i32>) {
    let start = ids.len();
    resize(ids, start + parts.iter().map(Vec::len).sum::<usize>());
    let mut rest = &mut ids[start..];
    let targets: Vec<_> =
        parts.iter().filter_map(|part| rest.split_off_mut(..part.len())).collect();
    targets.into_par_iter().zip(parts).for_each(|(target, part)| target.copy_from_slice(part));
}

/// Returns a note that lists the markers whose ids the tokenizer gave to ordinary text. That
/// happens if a marker is an ordinary token, or a special one of a single character.
fn markers_note(table: &Vocabulary) -> Option<String> {
    let terms = table.term_list();
    let is_marker = |role: &Role| terms.specials.get(&Role::Unk) != terms.specials.get(role);
    let roles = terms.special_terms().into_iter().filter(|(role, _)| is_marker(role));
    let met = roles.filter(|(_, term)| table.seen.contains(term.as_bytes()));
    let met = std::collections::BTreeSet::from_iter(met.map(|(_, term)| quote_excerpt(term)));
    (!met.is_empty()).then(|| {
        format!(
            "some rows contain the id of {}, because this --tokenizer also produces that id from \
             ordinary text",
            join_truncated(met)
        )
    })
}
