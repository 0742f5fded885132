//! Encodes a text that spells special tokens, such as a rendered chat, and flags the tokens that
//! overlap some spans of it.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::engine::{Engine, Part};
use super::library::Library;
use super::{EncodedRows, SubwordTokenizer, Workspace};
use crate::util::catch_panic;

/// The ids of some texts, with a flag for each id.
#[derive(Debug, Default)]
pub(crate) struct FlaggedRows {
    pub ids: Vec<i32>,
    /// For each id, 1 if its token overlaps a span, and else 0.
    pub flags: Vec<i8>,
    pub lengths: Vec<u32>,
    /// How many characters were dropped for lack of a token.
    pub dropped: usize,
}

/// An added token of a tokenizer.
pub(crate) struct AddedToken<'a> {
    pub id: i32,
    pub text: &'a str,
    pub is_special: bool,
    /// Whether the token is searched for in normalized text, so that other spellings may match.
    pub is_normalized: bool,
}

/// A tokenizer that finds special tokens in text, whatever it was loaded with.
pub(crate) struct SpanEncoder {
    tokenizer: Arc<SubwordTokenizer>,
    library: Library,
    engine: Option<Engine>,
    workspace: Workspace,
}

impl SpanEncoder {
    pub fn new(tokenizer: Arc<SubwordTokenizer>) -> Result<Self, String> {
        let SubwordTokenizer { settings, vocab, model, .. } = &*tokenizer;
        let library = catch_panic(|| Library::new(settings, vocab, true))?;
        let engine = catch_panic(|| Engine::new(settings, &library, model)).ok();
        Ok(Self { workspace: tokenizer.workspace(), tokenizer, library, engine })
    }

    pub fn added_tokens(&self) -> impl Iterator<Item = AddedToken<'_>> {
        let has_normalizer = !self.tokenizer.settings["normalizer"].is_null();
        self.library.added_tokens().into_iter().map(move |(id, token)| AddedToken {
            id: id as i32,
            text: &token.content,
            is_special: token.special,
            is_normalized: token.normalized && has_normalizer,
        })
    }

    /// Appends `text` to `rows`. The `spans` must be in order, and must not overlap.
    pub fn encode(
        &self,
        text: &str,
        spans: &[Range<usize>],
        rows: &mut FlaggedRows,
    ) -> Result<(), String> {
        let start = rows.ids.len();
        let engine = self.engine.as_ref();
        if engine.and_then(|engine| self.encode_quickly(engine, text, spans, rows)).is_none() {
            rows.truncate_ids(start);
            return self.encode_escaped(text, spans, |_| None, rows);
        }
        rows.lengths.push((rows.ids.len() - start) as u32);
        Ok(())
    }

    /// Encodes like [`Self::encode`], and gives `restore` each character once the added tokens are
    /// found. It returns the character that a placeholder stands for.
    pub fn encode_escaped(
        &self,
        text: &str,
        spans: &[Range<usize>],
        restore: impl Fn(char) -> Option<char>,
        rows: &mut FlaggedRows,
    ) -> Result<(), String> {
        let start = rows.ids.len();
        let unrestored = Cell::new(text.chars().filter_map(&restore).count());
        let dropped = catch_panic(|| {
            let mut parts = self.library.split(text);
            if unrestored.get() > 0 {
                let count = |_: &char| unrestored.set(unrestored.get().wrapping_sub(1));
                parts.normalize(|part| {
                    part.map(|c| restore(c).inspect(count).unwrap_or(c));
                    Ok(())
                })?;
            }
            let push = |id, bytes| rows.push(&[id], overlaps(spans, bytes));
            self.library.encode(parts, self.engine.as_ref(), &self.tokenizer.model, push)
        });
        let lost = || "its normalizer cannot keep a special token as text".to_owned();
        let dropped = dropped.and_then(|n| if unrestored.get() == 0 { Ok(n) } else { Err(lost()) });
        rows.dropped += dropped.inspect_err(|_| rows.truncate_ids(start))?;
        rows.lengths.push((rows.ids.len() - start) as u32);
        Ok(())
    }

    /// Encodes through the engine's caches, which know no offsets. Where a span starts or ends
    /// between two added tokens, the text from the first of them up to that place is encoded too. If
    /// the whole part begins with the same ids, no token crosses the place. Otherwise this gives up.
    fn encode_quickly(
        &self,
        engine: &Engine,
        text: &str,
        spans: &[Range<usize>],
        rows: &mut FlaggedRows,
    ) -> Option<()> {
        let mut edges = spans.iter().flat_map(|span| [span.start, span.end]).peekable();
        let mut parts = Vec::new();
        let mut texts = Vec::new();
        engine.split(text, |part| {
            let before = texts.len();
            if let Part::Text(bytes) = &part {
                texts.push(bytes.clone());
                while let Some(edge) = edges.next_if(|&edge| edge < bytes.end) {
                    texts.extend((edge > bytes.start).then_some(bytes.start..edge));
                }
            }
            parts.push((part, texts.len() - before));
        });
        if texts.iter().map(Range::len).sum::<usize>() > 8 * text.len() {
            return None;
        }
        let mut encoded = EncodedRows::default();
        engine.encode_parts(&self.tokenizer.model, text, &texts, &self.workspace, &mut encoded);
        if encoded.failure.is_some() || encoded.dropped > 0 {
            return None;
        }
        let mut rest = &encoded.ids[..];
        let ids = encoded.lengths.iter().map_while(|&len| rest.split_off(..len as usize));
        let mut encoded = texts.into_iter().zip(ids);
        for (part, count) in parts {
            if let Part::Token(id, bytes) = part {
                rows.push(&[id as i32], overlaps(spans, bytes));
                continue;
            }
            let (bytes, all) = encoded.next()?;
            let (mut done, mut done_ids) = (bytes.start, 0);
            for (prefix, ids) in encoded.by_ref().take(count - 1).chain([(bytes, all)]) {
                let new = ids.get(done_ids..).filter(|_| all.starts_with(ids))?;
                rows.push(new, overlaps(spans, done..prefix.end));
                (done, done_ids) = (prefix.end, ids.len());
            }
        }
        Some(())
    }
}

impl FlaggedRows {
    fn push(&mut self, ids: &[i32], flag: bool) {
        self.ids.extend_from_slice(ids);
        self.flags.resize(self.ids.len(), flag.into());
    }

    fn truncate_ids(&mut self, len: usize) {
        self.ids.truncate(len);
        self.flags.truncate(len);
    }

    /// Removes the last row.
    pub fn pop(&mut self) {
        let length = self.lengths.pop().unwrap_or(0);
        self.truncate_ids(self.ids.len() - length as usize);
    }

    /// Returns the range of the last row in `ids` and `flags`.
    pub fn last(&self) -> Range<usize> {
        self.ids.len() - self.lengths.last().map_or(0, |&length| length as usize)..self.ids.len()
    }

    /// Returns the rows whose index is `wanted`.
    pub fn select(&self, wanted: impl Fn(usize) -> bool) -> Self {
        let mut selected = Self::default();
        let mut end = 0;
        for (row, &length) in self.lengths.iter().enumerate() {
            let items = end..end + length as usize;
            end = items.end;
            if wanted(row) {
                selected.ids.extend_from_slice(&self.ids[items.clone()]);
                selected.flags.extend_from_slice(&self.flags[items]);
                selected.lengths.push(length);
            }
        }
        selected
    }
}

fn overlaps(spans: &[Range<usize>], bytes: Range<usize>) -> bool {
    let next = spans.partition_point(|span| span.end <= bytes.start);
    spans.get(next).is_some_and(|span| span.start < bytes.end)
}
