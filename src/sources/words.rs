//! Sentences that come already split into words, with a tag for each word: turns the words into ids
//! and spellings, and puts each tag at its word's first piece.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Column, IDS, IGNORED_LABEL, Type, WORD, WORD_SEPARATOR};

use super::ParseContext;
use super::encoder::{FirstError, TextEncoder};
use crate::columns::{ColumnBuffer, coded_column, mapped_column};
use crate::error::Result;
use crate::formats::MISSING_HEAD;
use crate::input::RecordError;
use crate::options::Normalizer;
use crate::tokenize::{Span, normalize};
use crate::util::{pluralize, quote_excerpt};
use crate::vocab::{CHAR, TAG_SPECIALS, TermList};

const SPELLING: &str = "spelling";

/// Declares that `column` has an item for each of the row's ids. Given a `pad`, the list has that
/// value at every piece but a word's first, too.
pub(super) fn along_ids(column: Column, pad: Option<i32>) -> Column {
    Column { offsets: Some(format!("{IDS}_offset")), along: Some(IDS.into()), pad, ..column }
}

pub(super) fn word_column() -> Column {
    along_ids(mapped_column(WORD, Type::Int32List), Some(-1))
}

pub(super) fn spelling_column() -> Column {
    coded_column(SPELLING, Type::String, CHAR)
}

/// Fails for a word that a column of spellings cannot hold.
pub(super) fn check_word(word: &str) -> Result<(), RecordError> {
    if word.contains(WORD_SEPARATOR) {
        let cause = format!("{} contains the control character U+001F", quote_excerpt(word));
        return Err(RecordError::malformed(cause, "Remove that character"));
    }
    Ok(())
}

/// Texts that are stored end to end.
#[derive(Default)]
pub(super) struct Joined {
    pub text: String,
    pub spans: Vec<Span>,
}

impl Joined {
    pub fn new<'a>(texts: impl Iterator<Item = &'a str>, steps: &[Normalizer]) -> Self {
        let mut all = Self::default();
        for text in texts {
            let start = all.text.len();
            all.text += text;
            normalize(steps, &mut all.text, start);
            all.spans.push([start as u32, all.text.len() as u32]);
        }
        all
    }

    /// Returns the provisional id of each text from the counter with this index.
    pub fn intern(&self, counter: usize, context: ParseContext) -> Result<Vec<i32>> {
        let mut ids = Vec::with_capacity(self.spans.len());
        context.counters[counter].intern(
            self.text.as_bytes(),
            &self.spans,
            context.counted,
            &mut ids,
        )?;
        Ok(ids)
    }
}

/// The encoded words of some sentences.
pub(super) struct Sentences<'a> {
    /// The number of words in each sentence.
    word_counts: &'a [u32],
    /// The number of pieces in each word.
    piece_counts: Vec<u32>,
    /// The number of pieces in each sentence.
    lengths: Vec<u32>,
}

/// The buffers of the columns `ids` and `spelling`, and the first sentence that cannot be encoded.
pub(super) type Encoded = ([ColumnBuffer; 2], FirstError);

impl<'a> Sentences<'a> {
    /// Encodes `words`, of which each sentence has as many as `word_counts` says.
    pub fn encode<'w>(
        words: impl Iterator<Item = &'w str> + Clone,
        word_counts: &'a [u32],
        encoder: &TextEncoder,
        context: ParseContext,
        stats: &mut WordStats,
    ) -> Result<(Self, Encoded)> {
        let (mut spelling, mut sizes) = (String::new(), Vec::new());
        let mut rest = words.clone();
        for &count in word_counts {
            let start = spelling.len();
            for (number, word) in rest.by_ref().take(count as usize).enumerate() {
                spelling.extend((number > 0).then_some(WORD_SEPARATOR));
                spelling += word;
            }
            sizes.push((spelling.len() - start) as u32);
        }
        let Joined { text, spans } = Joined::new(words, encoder.normalizers());
        if context.counted {
            stats.add_counted(&text, &spans);
        }
        if !context.counted || !encoder.normalizers().is_empty() {
            stats.add_chars(&spelling, 0);
        }
        let (mut ids, failure) =
            encoder.encode_words(&text, &spans, context, &mut stats.dropped_chars)?;
        let piece_counts = std::mem::take(&mut ids.lengths);
        stats.words_without_pieces +=
            piece_counts.iter().filter(|&&count| count == 0).count() as u64;
        let mut sentences = Self { word_counts, piece_counts, lengths: Vec::new() };
        sentences.lengths =
            sentences.pieces_by_sentence().map(|pieces| pieces.iter().sum()).collect();
        ids.lengths = sentences.lengths.clone();
        let ends = word_counts.iter().scan(0, |end, &count| {
            *end += count as usize;
            Some(*end)
        });
        let failure =
            failure.map(|(word, error)| (ends.take_while(|&end| end <= word).count(), error));
        let spelling = ColumnBuffer { lengths: sizes, ..ColumnBuffer::strings([spelling]) };
        Ok((sentences, ([ids, spelling], failure)))
    }

    /// Yields, for each sentence, the number of pieces in each of its words.
    fn pieces_by_sentence(&self) -> impl Iterator<Item = &[u32]> {
        let mut rest = &self.piece_counts[..];
        self.word_counts.iter().filter_map(move |&count| rest.split_off(..count as usize))
    }

    /// Returns a list that has each word's value at its first piece.
    pub fn at_first_pieces(&self, mut values: Vec<i32>) -> ColumnBuffer {
        if self.piece_counts.iter().any(|&count| count != 1) {
            let of_word = |(value, &count)| {
                std::iter::once(value).chain(std::iter::repeat(IGNORED_LABEL)).take(count as usize)
            };
            values = values.into_iter().zip(&self.piece_counts).flat_map(of_word).collect();
        }
        ColumnBuffer::lists(values, self.lengths.clone())
    }

    /// Converts `heads` from positions of words to positions of their first pieces.
    pub fn heads(&self, mut heads: Vec<i32>) -> ColumnBuffer {
        let mut rest = &mut heads[..];
        for pieces in self.pieces_by_sentence() {
            let heads = rest.split_off_mut(..pieces.len()).expect("each word has a head");
            if pieces.iter().any(|&count| count != 1) {
                let mut end = 0;
                let first = |&count: &u32| {
                    end += count as i32;
                    if count == 0 { MISSING_HEAD } else { end - count as i32 }
                };
                let firsts = Vec::from_iter(pieces.iter().map(first));
                heads
                    .iter_mut()
                    .filter(|head| **head >= 0)
                    .for_each(|head| *head = firsts[*head as usize]);
            }
        }
        self.at_first_pieces(heads)
    }

    /// Returns the buffer of the [column `word`](word_column).
    pub fn word_numbers(&self) -> ColumnBuffer {
        let words = self.pieces_by_sentence().flat_map(|pieces| (0..).zip(pieces));
        let numbers =
            words.flat_map(|(number, &count)| std::iter::repeat_n(number, count as usize));
        ColumnBuffer::lists(numbers.collect(), self.lengths.clone())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WordStats {
    /// Each character of any word, with its count in the normalized words of the counted splits.
    chars: BTreeMap<char, u64>,
    /// The number of words in the counted splits that contain a space.
    pub spaced_words: u64,
    pub dropped_chars: u64,
    words_without_pieces: u64,
}

impl WordStats {
    pub fn merge(&mut self, later: Self) {
        later.chars.into_iter().for_each(|(c, count)| *self.chars.entry(c).or_default() += count);
        self.spaced_words += later.spaced_words;
        self.dropped_chars += later.dropped_chars;
        self.words_without_pieces += later.words_without_pieces;
    }

    /// Counts each character of `text` so many `times`.
    fn add_chars(&mut self, text: &str, times: u64) {
        // The Latin, Greek, Cyrillic, Hebrew and Arabic letters are all below U+0800.
        let mut common = [0; 0x800];
        for c in text.chars() {
            match common.get_mut(c as usize) {
                Some(count) => *count += 1,
                None => *self.chars.entry(c).or_default() += times,
            }
        }
        for (c, &count) in
            ('\0'..).zip(&common).filter(|&(c, &count)| count > 0 && c != WORD_SEPARATOR)
        {
            *self.chars.entry(c).or_default() += count * times;
        }
    }

    /// The spans in `words` must cover all of `text`.
    fn add_counted(&mut self, text: &str, words: &[Span]) {
        self.add_chars(text, 1);
        if text.contains(' ') {
            let is_spaced =
                |&&[start, end]: &&Span| text[start as usize..end as usize].contains(' ');
            self.spaced_words += words.iter().filter(is_spaced).count() as u64;
        }
    }

    /// Returns the table `char`: the `imported` one, or else a new one. That starts as SyntaxNet's map
    /// does, with the counted characters other than the space, most frequent first. The specials follow,
    /// and then all other characters, with a count of 0.
    pub fn char_table(&self, imported: Option<&TermList>) -> Result<TermList> {
        let own = self.chars.iter().filter(|_| imported.is_none());
        let (mut counted, others): (Vec<_>, Vec<_>) =
            own.partition(|&(&c, &count)| count > 0 && c != ' ');
        // The stable sort leaves ties in code point order, which is also UTF-8 byte order.
        counted.sort_by_key(|&(_, count)| Reverse(count));
        let mut chars = imported.cloned().unwrap_or_default();
        counted.iter().for_each(|&(c, &count)| chars.push(c.to_string().as_bytes(), count));
        chars.add_specials(&TAG_SPECIALS.map(|(role, term)| (role, term.into())))?;
        others.iter().for_each(|(c, _)| chars.push(c.to_string().as_bytes(), 0));
        Ok(chars)
    }

    pub fn notes(&self, encoder: &TextEncoder) -> impl Iterator<Item = String> {
        let without_pieces = (self.words_without_pieces > 0).then(|| format!(
            "the --tokenizer has no piece for {}, such as one of only invisible characters. As in \
             transformers, such a word has no id and no tag, and the column word skips its number",
            pluralize(self.words_without_pieces, "word")
        ));
        let without_spaces = encoder.needs_prefix_space().then(|| {
            "this --tokenizer encodes each word without the space that it has in running text. For \
             GPT-2 and RoBERTa, load it with add_prefix_space=True, save it, and pass that folder"
                .into()
        });
        without_pieces.into_iter().chain(without_spaces)
    }
}
