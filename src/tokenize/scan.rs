//! Finds words and line ends 64 bytes at a time.
//!
//! Each window of text becomes a 64-bit mask of its separators; the rest is arithmetic on masks.

use super::Span;
use super::simd::{Classifier, Kernel, Separators, Window, run_fastest};

/// Returns the full windows of `text`, and a last one with the remainder padded by at least one
/// space.
#[inline(always)]
fn windows(text: &[u8]) -> (&[Window], Window) {
    let (windows, rest) = text.as_chunks();
    let mut last = [b' '; 64];
    last[..rest.len()].copy_from_slice(rest);
    (windows, last)
}

/// The positions of the set bits of a series of masks.
#[derive(Debug, Default)]
pub(crate) struct Positions {
    /// The first `len` items are positions; the rest is spare capacity.
    buffer: Vec<u32>,
    len: usize,
}

impl Positions {
    /// Returns the positions of the LFs in `text`.
    pub fn line_ends(&mut self, text: &[u8]) -> &[u32] {
        run_fastest(LineEndKernel { text, found: self });
        self.as_slice()
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
    }

    pub(super) fn as_slice(&self) -> &[u32] {
        &self.buffer[..self.len]
    }

    /// Reserves a slot for each set bit of `mask`. Returns 72 slots, starting with those, so that
    /// callers can write past the last one.
    #[inline(always)]
    fn reserve(&mut self, mask: u64) -> &mut [u32] {
        let start = self.len;
        if self.buffer.len() < start + 72 {
            self.buffer.resize(start + 4096, 0);
        }
        self.len += mask.count_ones() as usize;
        &mut self.buffer[start..start + 72]
    }

    /// Appends the positions of a mask with few set bits. Writes four at a time, needed or not, so
    /// that the loop's branch is predictable.
    #[inline(always)]
    fn push_sparse(&mut self, window: usize, mut mask: u64) {
        for step in self.reserve(mask).chunks_exact_mut(4) {
            for position in step {
                *position = window as u32 * 64 + mask.trailing_zeros();
                mask &= mask.wrapping_sub(1);
            }
            if mask == 0 {
                break;
            }
        }
    }

    /// Appends the positions of a mask with many set bits, with one table lookup for each byte of
    /// the mask and no branch.
    #[inline(always)]
    pub(super) fn push_dense(&mut self, window: usize, mask: u64) {
        let room = self.reserve(mask);
        let mut at = 0;
        for (i, byte) in mask.to_le_bytes().into_iter().enumerate() {
            let base = (window * 64 + i * 8) as u32;
            room[at..at + 8].copy_from_slice(&SET_BITS[usize::from(byte)].map(|bit| base + bit));
            at += byte.count_ones() as usize;
        }
    }
}

/// For each byte value, the indices of its set bits, followed by filler.
static SET_BITS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut i = 0_usize;
    while i < 256 * 8 {
        let byte = i / 8;
        let bit = i % 8;
        table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u32;
        i += 1;
    }
    table
};

struct LineEndKernel<'a> {
    text: &'a [u8],
    found: &'a mut Positions,
}

impl Kernel for LineEndKernel<'_> {
    #[inline(always)]
    fn run(self, classifier: impl Classifier) {
        self.found.len = 0;
        let (windows, last) = windows(self.text);
        for (i, window) in windows.iter().chain([&last]).enumerate() {
            self.found.push_sparse(i, classifier.mask(window, Separators::LINE_FEED));
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct WordScanner {
    /// The start and the end of each word, alternating.
    edges: Positions,
    /// For each window, its mask of edges and the number of edges before it.
    ranks: Vec<(u64, u32)>,
}

impl WordScanner {
    /// Returns the words of `text`, all of which must lie in `rows`. Appends each row's number of
    /// words to `lengths`.
    pub fn split(
        &mut self,
        text: &[u8],
        separators: Separators,
        rows: &[Span],
        lengths: &mut Vec<u32>,
    ) -> &[Span] {
        run_fastest(WordKernel { text, separators, rows, lengths, scanner: self });
        self.words()
    }

    fn words(&self) -> &[Span] {
        self.edges.buffer[..self.edges.len].as_chunks().0
    }
}

struct WordKernel<'a> {
    text: &'a [u8],
    separators: Separators,
    rows: &'a [Span],
    lengths: &'a mut Vec<u32>,
    scanner: &'a mut WordScanner,
}

impl Kernel for WordKernel<'_> {
    #[inline(always)]
    fn run(self, classifier: impl Classifier) {
        let WordScanner { edges, ranks } = self.scanner;
        edges.len = 0;
        ranks.clear();
        let (windows, last) = windows(self.text);
        let mut after_separator = 1;
        for (i, window) in windows.iter().chain([&last]).enumerate() {
            let separators = classifier.mask(window, self.separators);
            let mask = separators ^ (separators << 1 | after_separator);
            after_separator = separators >> 63;
            ranks.push((mask, edges.len as u32));
            edges.push_dense(i, mask);
        }
        // A row's length is a population count of edges, so there is no loop over its words.
        let mut words_before = 0;
        for &[_, end] in self.rows {
            let (mask, before) = ranks[end as usize / 64];
            let words = (before + (mask & ((1 << (end % 64)) - 1)).count_ones()).div_ceil(2);
            self.lengths.push(words - words_before);
            words_before = words;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::seeded;
    use crate::tokenize::simd::Scalar;

    fn texts() -> impl Strategy<Value = Vec<u8>> {
        let byte = prop_oneof![any::<u8>(), select(&b"\x08\t\n\x0b\x0c\r\x0e\x1f  !\x89\xa0"[..])];
        let runs =
            prop::collection::vec((byte, prop_oneof![9 => 1..2_usize, 1 => 1..140_usize]), 0..200);
        runs.prop_map(|runs| runs.into_iter().flat_map(|(byte, n)| vec![byte; n]).collect())
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn vector_and_scalar_line_ends_are_the_line_feeds(text in texts()) {
            let expected: Vec<u32> = (0..text.len() as u32).filter(|&i| text[i as usize] == b'\n').collect();
            let mut found = Positions::default();
            prop_assert_eq!(found.line_ends(&text), &expected);
            LineEndKernel { text: &text, found: &mut found }.run(Scalar);
            prop_assert_eq!(&found.buffer[..found.len], &expected);
        }

        #[test]
        fn vector_and_scalar_words_are_those_of_a_plain_split(text in texts(), space: bool) {
            let (separators, set) = if space { (Separators::SPACE, &b" "[..]) } else { (Separators::WHITESPACE, &b" \t\n\x0b\x0c\r"[..]) };
            let span = |part: &[u8]| {
                let start = part.as_ptr().addr() - text.as_ptr().addr();
                [start as u32, (start + part.len()) as u32]
            };
            let words = |row: &[u8]| -> Vec<Span> {
                row.split(|byte| set.contains(byte)).filter(|word| !word.is_empty()).map(span).collect()
            };
            let rows = || text.split(|&byte| byte == b' ');
            let spans: Vec<Span> = rows().map(span).collect();
            let expected: Vec<u32> = rows().map(|row| words(row).len() as u32).collect();

            let mut scanner = WordScanner::default();
            let mut lengths = Vec::new();
            prop_assert_eq!(scanner.split(&text, separators, &spans, &mut lengths), words(&text));
            prop_assert_eq!(&lengths, &expected);

            lengths.clear();
            WordKernel { text: &text, separators, rows: &spans, lengths: &mut lengths, scanner: &mut scanner }.run(Scalar);
            prop_assert_eq!(scanner.words(), words(&text));
            prop_assert_eq!(&lengths, &expected);
        }
    }
}
