//! Encodes text quickly with the usual kinds of tokenizer.
//!
//! Nearly every word of a corpus has occurred before, so the model hardly needs to run. Rows are
//! split at their [added tokens](added) and [normalized](normalizer) into one buffer. That is
//! [cut into chunks](cuts), which are [looked up](lookup) in a [cache].

mod added;
mod byte_level;
mod cache;
mod char_map;
mod char_table;
mod cuts;
mod entry;
mod lookup;
mod normalizer;
mod pre_tokenizer;

use std::ops::Range;

use serde_json::Value;

use super::EncodedRows;
use super::file::steps;
use super::library::Library;
use super::models::{Model, Output};
use crate::tokenize::simd::run_fastest;
use crate::util::{Pool, catch_panic};
use added::AddedTokens;
pub(super) use added::Part;
use cache::Cache;
use cuts::{Chunks, MAX_TEXT, SEPARATOR, TOO_LONG};
use entry::KEY_BYTES;
use lookup::{Break, Lookup, LookupBuffers};
use normalizer::Normalizer;
use pre_tokenizer::{PreTokenizer, replaces_spaces};

/// The amount of text that is cut at a time, so that it is still in the CPU cache for the look-ups.
const BUFFER_BYTES: usize = 16 << 10;

pub(super) struct Engine {
    /// The added tokens that are found before normalizing, and those that are found after.
    added: [AddedTokens; 2],
    normalizer: Normalizer,
    pre_tokenizer: PreTokenizer,
}

/// The cache of one tokenizer's ids, and each thread's buffers.
#[derive(Debug)]
pub struct Workspace {
    cache: Cache,
    buffers: Pool<Buffers>,
}

#[derive(Debug, Default)]
struct Buffers {
    normalized: [Vec<u8>; 2],
    /// Normalized text, with a [`SEPARATOR`] for each of `breaks`.
    text: Vec<u8>,
    breaks: Vec<Break>,
    chunks: Chunks,
    lookup: LookupBuffers,
}

impl Workspace {
    /// Creates a workspace for a model whose ids are below `id_count`.
    pub(super) fn new(id_count: u32) -> Self {
        Self { cache: Cache::new(id_count > 1 << 16), buffers: Pool::default() }
    }
}

impl Engine {
    /// `file` is a tokenizer.json of version 1.0. The error names the part of it that the engine
    /// cannot run.
    pub fn new(file: &Value, library: &Library, model: &Model) -> Result<Self, String> {
        let added = [
            AddedTokens::new(&library.searched, false)?,
            AddedTokens::new(&library.searched, true)?,
        ];
        let mut normalizers = steps(&file["normalizer"], "normalizers");
        let pre_tokenizers = steps(&file["pre_tokenizer"], "pretokenizers");
        let pre_tokenizer = PreTokenizer::new(&pre_tokenizers, &normalizers, model)?;
        // Replacing spaces is left to the misses, unless added tokens must be matched after it.
        if pre_tokenizer.replaces_spaces() && added[1].is_empty() {
            normalizers.pop_if(|step| replaces_spaces(step));
        }
        Ok(Self { added, normalizer: Normalizer::new(&normalizers)?, pre_tokenizer })
    }

    /// Names the part of the tokenizer that keeps the cache from working, if there is one.
    pub fn slow_part(&self) -> Option<&'static str> {
        self.pre_tokenizer.slow_part()
    }

    pub fn encode(
        &self,
        model: &Model,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        workspace: &Workspace,
        rows: &mut EncodedRows,
    ) {
        let push = |text: &_, buffers: &mut _| self.push_row(AsRef::as_ref(text), buffers);
        self.encode_rows(model, texts, push, workspace, rows);
    }

    /// Calls `emit` with the parts of `text`, split at the added tokens that are found before
    /// normalizing.
    pub fn split(&self, text: &str, emit: impl FnMut(Part)) {
        self.added[0].split(text, emit);
    }

    /// Encodes some [parts](Self::split) of `text` that are not tokens, each as a row of its own.
    pub fn encode_parts(
        &self,
        model: &Model,
        text: &str,
        parts: &[Range<usize>],
        workspace: &Workspace,
        rows: &mut EncodedRows,
    ) {
        let push = |part: &&Range<usize>, buffers: &mut _| {
            self.push_part(&text[part.start..part.end], part.start == 0, buffers);
        };
        self.encode_rows(model, parts, push, workspace, rows);
    }

    fn encode_rows<T>(
        &self,
        model: &Model,
        texts: impl IntoIterator<Item = T>,
        push: impl Fn(&T, &mut Buffers),
        workspace: &Workspace,
        rows: &mut EncodedRows,
    ) {
        let mut buffers = workspace.buffers.take();
        let mut texts = texts.into_iter().peekable();
        while let Some(text) = texts.next() {
            let before = (buffers.text.len(), buffers.breaks.len());
            // The library panics on some damaged normalizers.
            let result = catch_panic(|| {
                push(&text, &mut buffers);
                if buffers.text.len() < MAX_TEXT { Ok(()) } else { Err(TOO_LONG) }
            });
            if result.is_err() {
                buffers.text.truncate(before.0);
                buffers.breaks.truncate(before.1);
            }
            buffers.text.push(SEPARATOR);
            buffers.breaks.push(Break::RowEnd);
            if buffers.text.len() >= BUFFER_BYTES || texts.peek().is_none() || result.is_err() {
                self.flush(model, &workspace.cache, &mut buffers, rows);
            }
            if let Err(cause) = result {
                rows.failure.get_or_insert((rows.lengths.len() - 1, cause));
            }
        }
        // The memory for a very long row is not kept.
        if buffers.text.capacity() <= 64 * BUFFER_BYTES {
            workspace.buffers.put(buffers);
        }
    }

    fn push_row(&self, row: &str, buffers: &mut Buffers) {
        self.split(row, |part| match part {
            Part::Text(bytes) => self.push_part(&row[bytes.clone()], bytes.start == 0, buffers),
            Part::Token(id, _) => push_token(id, &mut buffers.text, &mut buffers.breaks),
        });
    }

    /// Normalizes and appends the text between two added tokens. `is_first` if it starts its row.
    fn push_part(&self, part: &str, is_first: bool, buffers: &mut Buffers) {
        let Buffers { normalized, text, breaks, .. } = buffers;
        let part = self.normalizer.apply(part, normalized);
        self.added[1].split(part, |inner| match inner {
            Part::Text(bytes) => {
                self.push_segment(&part[bytes.clone()], is_first && bytes.start == 0, text);
            }
            Part::Token(id, _) => push_token(id, text, breaks),
        });
    }

    /// Appends normalized text that has no added tokens, after a space if it needs one.
    fn push_segment(&self, segment: &str, is_first: bool, text: &mut Vec<u8>) {
        text.extend(self.pre_tokenizer.needs_prefix(segment, is_first).then_some(b' '));
        text.extend_from_slice(segment.as_bytes());
    }

    /// Encodes the rows in `buffers`, and empties them.
    fn flush(&self, model: &Model, cache: &Cache, buffers: &mut Buffers, rows: &mut EncodedRows) {
        let Buffers { text, breaks, chunks, lookup, .. } = buffers;
        let pre_tokenizer = &self.pre_tokenizer;
        let chunks = pre_tokenizer.scanner.scan(text, chunks);
        text.extend([0; KEY_BYTES]);
        let (table, row_start) = (cache.table(), rows.ids.len());
        run_fastest(Lookup {
            pre_tokenizer,
            model,
            cache,
            table,
            text,
            chunks,
            breaks: breaks.iter(),
            buffers: lookup,
            rows,
            row_start,
        });
        text.clear();
        breaks.clear();
    }

    /// Appends the tokens of normalized text that has no added tokens, with their ranges in that
    /// text. `is_first` if it starts its row. The cache has no ranges, so this runs the model.
    pub fn encode_normalized(
        &self,
        model: &Model,
        segment: &str,
        is_first: bool,
        output: &mut Output,
    ) -> Result<(), String> {
        let mut text = Vec::new();
        self.push_segment(segment, is_first, &mut text);
        let prefix = (text.len() - segment.len()) as u32;
        text.push(SEPARATOR);
        let mut chunks = Chunks::default();
        let mut marked = String::new();
        let mut offsets = Vec::new();
        let (starts, ends) = self.pre_tokenizer.scanner.scan(&text, &mut chunks);

        for (&start, &end) in starts.iter().zip(ends).take(starts.len() - 1) {
            let chunk = str::from_utf8(&text[start as usize..end as usize]);
            let chunk = chunk.expect("cuts are between characters");
            let before = output.tokens.len();
            self.pre_tokenizer.encode(model, chunk, &mut marked, output)?;
            // A space that is put before the text counts as its first byte.
            offsets.clear();
            offsets.extend(
                self.pre_tokenizer.locate(chunk).map(|at| (start + at).saturating_sub(prefix)),
            );
            for token in &mut output.tokens[before..] {
                token.start = offsets[token.start as usize];
                token.end = offsets[token.end as usize - 1] + 1;
            }
        }
        model.finish(output);
        Ok(())
    }
}

fn push_token(id: u32, text: &mut Vec<u8>, breaks: &mut Vec<Break>) {
    text.push(SEPARATOR);
    breaks.push(Break::AddedToken(id));
}
