//! Turns the chunks of a buffer into ids. It hashes a batch of chunks and prefetches their slots
//! before it reads any, so that the waits for memory overlap. The model runs only on a miss.

use std::sync::Arc;

use super::cache::{Cache, Key, MAX_CHUNK, Table};
use super::cuts::SEPARATOR;
use super::pre_tokenizer::PreTokenizer;
use crate::tokenize::simd::{Classifier, Kernel};
use crate::tokenize::subwords::EncodedRows;
use crate::tokenize::subwords::models::{Model, Output};

const BATCH: usize = 128;

/// What a [`SEPARATOR`] in the buffer stands for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Break {
    AddedToken(u32),
    RowEnd,
}

/// Working memory for chunks that the cache lacks.
#[derive(Debug, Default)]
pub(super) struct MissBuffers {
    marked: String,
    output: Output,
}

pub(super) struct Lookup<'a> {
    pub pre_tokenizer: &'a PreTokenizer,
    pub model: &'a Model,
    pub cache: &'a Cache,
    /// The buffer, with room to read a key at its last chunk.
    pub text: &'a [u8],
    /// The start and the end of each chunk.
    pub chunks: (&'a [u32], &'a [u32]),
    pub breaks: std::slice::Iter<'a, Break>,
    pub buffers: &'a mut MissBuffers,
    pub rows: &'a mut EncodedRows,
    /// The index in `rows.ids` at which the current row starts.
    pub row_start: usize,
}

impl Kernel for Lookup<'_> {
    #[inline(always)]
    fn run(mut self, _: impl Classifier) {
        let table = self.cache.table();
        if table.is_wide { self.look_up::<true>(table) } else { self.look_up::<false>(table) }
    }
}

impl Lookup<'_> {
    #[inline(always)]
    fn look_up<const IS_WIDE: bool>(&mut self, mut shared: Arc<Table>) {
        let (text, (starts, ends)) = (self.text, self.chunks);
        let mut queries = [(Key::default(), 0); BATCH];
        // Eight ids are stored for each chunk, needed or not, so that no branch depends on their
        // number. They collect here, because that would be unsafe in a vector's spare capacity.
        let mut pending = [0; 8 * BATCH];
        for (starts, ends) in starts.chunks(BATCH).zip(ends.chunks(BATCH)) {
            let table = &*shared;
            let slots = table.slots();
            for ((&start, &end), query) in starts.iter().zip(ends).zip(&mut queries) {
                let key = table.key(text, start as usize, end as usize);
                *query = (key, table.home(slots, key));
            }
            let mut count = 0;
            let mut added = 0;
            for (i, &(key, home)) in queries[..starts.len()].iter().enumerate() {
                let hit =
                    Table::read(&slots[home], key).and_then(|value| value.inline_ids(IS_WIDE));
                if let Some((ids, length)) = hit {
                    pending[count..count + 8].copy_from_slice(&ids);
                    count += length;
                    continue;
                }
                self.rows.ids.extend_from_slice(&pending[..std::mem::take(&mut count)]);
                let chunk = &text[starts[i] as usize..ends[i] as usize];
                added += usize::from(self.push_slowly(table, key, home, chunk));
            }
            self.rows.ids.extend_from_slice(&pending[..count]);
            if added > 0 {
                self.cache.update(&mut shared, added);
            }
        }
    }

    /// Appends the ids of a chunk whose first slot does not have them. Returns whether it offered
    /// the table a new entry.
    #[inline(never)]
    fn push_slowly(&mut self, table: &Table, key: Key, home: usize, chunk: &[u8]) -> bool {
        let ids = &mut self.rows.ids;
        if chunk == [SEPARATOR] {
            match self.breaks.next().expect("each separator has a break") {
                Break::AddedToken(id) => ids.push(*id as i32),
                Break::RowEnd => {
                    self.rows.lengths.push((ids.len() - self.row_start) as u32);
                    self.row_start = ids.len();
                }
            }
            return false;
        }
        if let Some(value) = table.find(key, home, chunk) {
            match value.inline_ids(table.is_wide) {
                Some((found, length)) => {
                    ids.extend_from_slice(&found);
                    ids.truncate(ids.len() - found.len() + length);
                }
                None => ids.extend(table.overflow_ids(value)),
            }
            return false;
        }
        let MissBuffers { marked, output } = self.buffers;
        let text = str::from_utf8(chunk).expect("cuts are between characters");
        let result = self.pre_tokenizer.encode(self.model, text, marked, output);
        let before = ids.len();
        ids.extend(output.tokens.drain(..).map(|token| token.id as i32));
        match (result, std::mem::take(&mut output.dropped)) {
            (Ok(()), 0) => {
                table.insert(key, home, chunk, &ids[before..]);
                return chunk.len() <= MAX_CHUNK;
            }
            (Ok(()), dropped) => self.rows.dropped += dropped,
            (Err(cause), _) => self.rows.fail(cause),
        }
        false
    }
}
