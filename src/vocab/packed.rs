//! A compact serialisation of counted words, for spills and for sending to another process.

use serde::{Deserialize, Serialize};

/// A word with its count and its provisional id.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Word<'a> {
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
    pub count: u64,
    pub provisional: u32,
}

/// Serialised [`Word`]s, end to end, with their numbers as varints.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PackedWords(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl PackedWords {
    #[inline]
    pub fn push(&mut self, word: Word) {
        let bytes = postcard::to_extend(&word, std::mem::take(&mut self.0));
        self.0 = bytes.expect("a vector has room");
    }

    /// Returns the word that starts at byte `at`, and the offset of the next.
    #[inline]
    pub fn word_at(&self, at: usize) -> Option<(Word<'_>, usize)> {
        let (word, rest) = postcard::take_from_bytes(&self.0[at..]).ok()?;
        Some((word, self.0.len() - rest.len()))
    }

    pub fn iter(&self) -> impl Iterator<Item = Word<'_>> {
        std::iter::successors(self.word_at(0), |&(_, next)| self.word_at(next)).map(|pair| pair.0)
    }
}

impl<'a> FromIterator<Word<'a>> for PackedWords {
    fn from_iter<I: IntoIterator<Item = Word<'a>>>(words: I) -> Self {
        let mut packed = Self::default();
        words.into_iter().for_each(|word| packed.push(word));
        packed
    }
}
