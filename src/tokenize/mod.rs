//! Normalises rows of text and splits them into words, by a rule or by a tokenizer.json.

pub(crate) mod normalize;
mod scan;
mod simd;
mod subwords;

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;

use crate::formats::{is_blank, is_space};
use crate::options::{Normalizer, TextConfig, Tokenizer};
use scan::WordScanner;
use simd::Separators;

pub(crate) use scan::Positions;
pub use subwords::{EncodedRows, SubwordTokenizer, Workspace};
pub(crate) use subwords::{FlaggedRows, PairTemplate, SpanEncoder};

/// The start and end of a substring, as byte offsets.
pub(crate) type Span = [u32; 2];

/// Returns whether Python 2's `unicode.split` splits at `c`.
pub(crate) fn is_python2_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{1c}'..='\u{1f}' | '\u{180e}')
}

/// Applies the normalisers in `steps` to `text[from..]`, in order.
pub(crate) fn normalize(steps: &[Normalizer], text: &mut String, from: usize) {
    steps.iter().for_each(|&step| normalize::apply(step, text, from));
}

/// Normalises rows and splits them into words with one of the built-in tokenizers.
#[derive(Clone, Debug)]
pub(crate) struct Splitter {
    tokenizer: Tokenizer,
    normalizers: Vec<Normalizer>,
}

/// Working memory for [`Splitter::split`].
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    text: String,
    rows: Vec<Span>,
    words: Vec<Span>,
    scanner: WordScanner,
}

impl Splitter {
    pub fn new(config: &TextConfig) -> Self {
        Self { tokenizer: config.tokenizer.clone(), normalizers: config.normalize.clone() }
    }

    pub fn normalizers(&self) -> &[Normalizer] {
        &self.normalizers
    }

    /// Returns whether a row holds only white space: ASCII's, or Unicode's if the tokenizer splits
    /// on Unicode white space.
    #[inline]
    pub fn is_blank(&self, row: &[u8]) -> bool {
        match self.tokenizer {
            Tokenizer::Unicode | Tokenizer::Python2 | Tokenizer::Words
                if !row.last().is_some_and(u8::is_ascii_graphic) =>
            {
                simdutf8::basic::from_utf8(row)
                    .is_ok_and(|row| row.chars().rev().all(self.separator_test()))
            }
            _ => is_blank(row),
        }
    }

    /// Returns the white-space test of the tokenizers that split on more than ASCII's.
    fn separator_test(&self) -> fn(char) -> bool {
        if self.tokenizer == Tokenizer::Python2 { is_python2_space } else { char::is_whitespace }
    }

    /// Splits `rows` into words. The rows must lie in `text` in order, with only line ends and
    /// blank rows between them.
    ///
    /// Appends each row's number of words to `lengths`. Returns the text that the words' spans
    /// refer to (`text` or a normalised copy), and those spans.
    pub fn split<'a>(
        &self,
        text: &'a str,
        rows: &[Span],
        scratch: &'a mut Scratch,
        lengths: &mut Vec<u32>,
    ) -> (&'a str, &'a [Span]) {
        if self.tokenizer == Tokenizer::Whitespace && self.normalizers.is_empty() {
            return (
                text,
                scratch.scanner.split(text.as_bytes(), Separators::WHITESPACE, rows, lengths),
            );
        }
        self.copy_normalized(text, rows, scratch);
        let Scratch { text, rows, words, scanner } = scratch;
        let separators = match self.tokenizer {
            Tokenizer::Whitespace | Tokenizer::Unicode | Tokenizer::Python2 => {
                Separators::WHITESPACE
            }
            Tokenizer::Space => Separators::SPACE,
            Tokenizer::File(_) => unreachable!("a file splits text itself"),
            Tokenizer::Words => {
                let bounds = |row| str::split_whitespace(row).flat_map(str::split_word_bounds);
                return (text, split_rows(text, rows, bounds, words, lengths));
            }
            Tokenizer::Chars => {
                let chars = |row| str::matches(row, |_| true);
                return (text, split_rows(text, rows, chars, words, lengths));
            }
        };
        (text, scanner.split(text.as_bytes(), separators, rows, lengths))
    }

    /// Normalises one row without splitting it, as input for a tokenizer.json.
    pub fn normalized<'a>(&self, row: &'a str) -> Cow<'a, str> {
        let mut row = Cow::Borrowed(row);
        if !self.normalizers.is_empty() {
            normalize(&self.normalizers, row.to_mut(), 0);
        }
        row
    }

    /// Copies the rows into `scratch`, normalised, with a space after each.
    fn copy_normalized(&self, text: &str, rows: &[Span], scratch: &mut Scratch) {
        scratch.text.clear();
        scratch.rows.clear();
        for &[start, end] in rows {
            let at = scratch.text.len();
            scratch.text.push_str(&text[start as usize..end as usize]);
            normalize(&self.normalizers, &mut scratch.text, at);
            if matches!(self.tokenizer, Tokenizer::Unicode | Tokenizer::Python2) {
                normalize::separators_to_spaces(&mut scratch.text, at, self.separator_test());
            }
            scratch.rows.push([at as u32, scratch.text.len() as u32]);
            scratch.text.push(' ');
        }
    }

    /// Divides a long row into parts of about `size` bytes. Splitting the parts one by one gives
    /// the same words as splitting the whole row.
    pub fn row_parts<'a>(&self, mut row: &'a str, size: usize) -> Vec<&'a str> {
        let uses = |normalizer| self.normalizers.contains(&normalizer);
        let only_spaces = self.tokenizer == Tokenizer::Space || uses(Normalizer::Letters);
        let has_context =
            [Normalizer::Lower, Normalizer::Nfc, Normalizer::Nfkc].into_iter().any(uses);
        let anywhere = self.tokenizer == Tokenizer::Chars && !has_context;
        // No normaliser looks across ASCII white space, though `letters` deletes most of it.
        let is_split_point = |row: &str, at: usize| match row.as_bytes()[at] {
            b' ' => true,
            byte => (anywhere && row.is_char_boundary(at)) || (!only_spaces && is_space(byte)),
        };
        let mut row_parts = Vec::new();
        while let Some(at) = (size..row.len()).find(|&at| is_split_point(row, at)) {
            let (part, rest) = row.split_at(at);
            row_parts.push(part);
            row = rest;
        }
        row_parts.push(row);
        row_parts
    }
}

/// Splits each row with `split`. Fills `words` with the spans, and appends each row's number of
/// words to `lengths`.
fn split_rows<'a, 't, I: Iterator<Item = &'t str>>(
    text: &'t str,
    rows: &[Span],
    split: impl Fn(&'t str) -> I,
    words: &'a mut Vec<Span>,
    lengths: &mut Vec<u32>,
) -> &'a [Span] {
    words.clear();
    for &[start, end] in rows {
        let before = words.len();
        words.extend(split(&text[start as usize..end as usize]).map(|word| {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            [start as u32, (start + word.len()) as u32]
        }));
        lengths.push((words.len() - before) as u32);
    }
    words
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use proptest::prelude::*;
    use proptest::sample::select;
    use unicode_normalization::UnicodeNormalization;

    use super::*;
    use crate::testing::seeded;

    fn words(splitter: &Splitter, row: &str) -> Vec<String> {
        let mut scratch = Scratch::default();
        let mut lengths = Vec::new();
        let (text, words) =
            splitter.split(row, &[[0, row.len() as u32]], &mut scratch, &mut lengths);
        assert_eq!(lengths, [words.len() as u32]);
        words.iter().map(|&[start, end]| text[start as usize..end as usize].into()).collect()
    }

    fn reference(splitter: &Splitter, row: &str) -> Vec<String> {
        let row = splitter.normalizers.iter().fold(row.to_owned(), |row, step| match step {
            Normalizer::None => row,
            Normalizer::Lower => row.to_lowercase(),
            Normalizer::AsciiLower => row.to_ascii_lowercase(),
            Normalizer::Nfc => row.nfc().collect(),
            Normalizer::Nfkc => row.nfkc().collect(),
            Normalizer::Digits => row.replace(|c: char| c.is_ascii_digit(), "9"),
            Normalizer::Letters => row
                .replace(['\n', '\r'], " ")
                .replace(|c: char| c != ' ' && !c.is_ascii_lowercase(), ""),
        });
        let words: Vec<&str> = match splitter.tokenizer {
            Tokenizer::Whitespace => row.split([' ', '\t', '\n', '\x0b', '\x0c', '\r']).collect(),
            Tokenizer::Space => row.split(' ').collect(),
            Tokenizer::Unicode => row.split(char::is_whitespace).collect(),
            Tokenizer::Python2 => {
                row.split(['\x1d', '\u{180e}']).flat_map(str::split_whitespace).collect()
            }
            Tokenizer::Words => {
                row.split_whitespace().flat_map(|w| w.split_word_bounds()).collect()
            }
            Tokenizer::Chars => row.split("").collect(),
            Tokenizer::File(_) => unreachable!(),
        };
        words.into_iter().filter(|word| !word.is_empty()).map(String::from).collect()
    }

    proptest! {
        #![proptest_config(seeded(600))]

        #[test]
        fn whole_rows_and_their_parts_split_as_the_reference_does(
            tokenizer in select(Tokenizer::value_variants()),
            normalizers in prop::collection::vec(select(Normalizer::value_variants()), 0..3),
            row in "[abeZ07 \t\n\u{b}\u{1d}\u{180e}'.ΣİÉ\u{301}\u{a0}\u{3000}ﬁ²¨中\u{1100}\u{1161}👩\u{200d}]{0,80}",
            size in 1..9_usize,
        ) {
            let splitter = Splitter { tokenizer, normalizers };
            let expected = reference(&splitter, &row);
            prop_assert_eq!(&words(&splitter, &row), &expected);
            let row_parts = splitter.row_parts(&row, size);
            let joined: Vec<_> = row_parts.iter().flat_map(|part| words(&splitter, part)).collect();
            prop_assert_eq!(joined, expected);
        }
    }
}
