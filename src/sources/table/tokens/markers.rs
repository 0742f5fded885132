//! The ids that a token file has around each document: those that the view `packed` adds to a row.

use std::ops::Range;

use shardc_reader::Role;

use crate::vocab::TermList;

#[derive(Debug, Default)]
pub(super) struct Markers {
    /// The ids that the tokenizer puts before a text.
    pub before: Vec<i32>,
    pub end: Option<i32>,
}

impl Markers {
    pub fn of(vocab: &TermList) -> Self {
        let template = vocab.tokenizer.as_ref().map(|tokenizer| &tokenizer.template);
        Self {
            before: template.map(|template| template.before.clone()).unwrap_or_default(),
            end: vocab.specials.get(&Role::End).copied(),
        }
    }

    /// Returns the range of a `document` that lies between its markers, as far as it has them.
    pub fn content(&self, document: &[i32]) -> Range<usize> {
        let start = if document.starts_with(&self.before) { self.before.len() } else { 0 };
        let has_end = document.len() > start && document.last() == self.end.as_ref();
        start..document.len() - usize::from(has_end)
    }

    /// Returns the first index from 1 on at which a document starts among `ids`: after an end marker,
    /// or at a start marker. Some files, such as llm.c's for Llama 3, have only the latter.
    pub fn next_start(&self, ids: &[i32]) -> Option<usize> {
        const CHUNK: usize = 32;
        // No valid id is negative.
        let end = self.end.unwrap_or(-1);
        let start = self.before.first().copied().unwrap_or(-1);
        let is_start = |(&previous, &id): (&i32, &i32)| (previous == end) | (id == start);
        let chunks = ids.chunks(CHUNK).zip(ids.get(1..)?.chunks(CHUNK));
        chunks.enumerate().find_map(|(number, (previous, ids))| {
            let mut pairs = previous.iter().zip(ids);
            // Without a branch for each id, the compiler compares them as vectors.
            let has_start = pairs.clone().fold(false, |found, pair| found | is_start(pair));
            Some(1 + number * CHUNK + has_start.then(|| pairs.position(is_start))??)
        })
    }

    /// Divides `ids`, which start with a document, into documents. Returns their lengths.
    pub fn split(&self, mut ids: &[i32]) -> Vec<u32> {
        let mut lengths = Vec::new();
        while !ids.is_empty() {
            let length = self.next_start(ids).unwrap_or(ids.len());
            lengths.push(length as u32);
            ids = &ids[length..];
        }
        lengths
    }
}
