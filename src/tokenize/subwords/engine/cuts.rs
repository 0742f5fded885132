//! Cuts normalized text into *chunks*, 64 bytes at a time.
//!
//! A chunk has the same tokens alone as in its text, so its ids can be cached. Most chunks are one
//! pre-token. Where the bytes nearby cannot tell whether a pre-token ends, there is no cut, and the
//! [pre-tokenizer](super::pre_tokenizer) splits the chunk if the cache lacks it.
//!
//! Each byte gets the [`Class`] of its character, as four bit masks for each window. A [`Rule`] is
//! then logic on those masks and their shifts.

use super::char_table::CharTable;
use crate::tokenize::scan::Positions;
use crate::tokenize::simd::{AsciiClasses, Classifier, Kernel, Window, run_fastest};

/// The byte that ends each segment of text in a buffer. No UTF-8 contains it.
pub(super) const SEPARATOR: u8 = 0xff;

/// The limit on a buffer's length, so that its positions fit in 32 bits.
pub(super) const MAX_TEXT: usize = 3 << 30;
pub(super) const TOO_LONG: &str = "the normalized text is longer than the limit of 3 GiB";

/// What a character is to a [`Rule`]. Classes that rules use together differ in their low bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    Letter = 0b0000,
    Capital = 0b0001,
    Digit = 0b0010,
    /// A character that may belong with either neighbour, such as a combining mark.
    Joiner = 0b0011,
    /// Any character that is no letter, digit or white space.
    Symbol = 0b0100,
    Apostrophe = 0b0101,
    Slash = 0b0110,
    Space = 0b1000,
    /// White space other than a space or a line end.
    Blank = 0b1001,
    LineEnd = 0b1010,
    Separator = 0b1100,
}

/// Where text is cut.
#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    /// As GPT-2's pattern does, perhaps after each digit has been split off.
    Gpt2 { isolates_digits: bool },
    /// Where all patterns of GPT-4's family do.
    Gpt4,
    /// Around each symbol and each run of letters or of joiners. White space is left out.
    Words,
    /// Before a space that follows a letter and, if `splits`, before one that a letter follows.
    Spaces { splits: bool },
}

pub(super) struct Scanner {
    pub rule: Rule,
    pub classes: CharTable<Class>,
    ascii: AsciiClasses,
}

/// The chunks of a buffer. Each [`SEPARATOR`] is a chunk too.
#[derive(Debug, Default)]
pub(super) struct Chunks {
    starts: Positions,
    /// Empty if each chunk ends where the next starts.
    ends: Positions,
    windows: Vec<Masks>,
}

/// The classes of 64 bytes.
#[derive(Clone, Copy, Debug, Default)]
struct Masks {
    /// For each bit of a [`Class`], the bytes whose class has that bit.
    bits: [u64; 4],
    /// The bytes that are not the first of their character.
    continuation: u64,
}

impl Scanner {
    pub fn new(rule: Rule, class: impl Fn(char) -> Class + Send + Sync + 'static) -> Self {
        let classes = CharTable::new(class);
        let ascii = AsciiClasses::new(|byte| classes.get(byte.into()) as u8);
        Self { rule, classes, ascii }
    }

    /// Returns the starts and the ends of the chunks of `text`, which ends with a [`SEPARATOR`].
    pub fn scan<'a>(&self, text: &[u8], chunks: &'a mut Chunks) -> (&'a [u32], &'a [u32]) {
        assert!(text.len() <= MAX_TEXT, "{TOO_LONG}");
        run_fastest(CutKernel { scanner: self, text, chunks });
        chunks.get()
    }

    /// Returns the class and the length of the separator or non-ASCII character at `at`.
    #[inline(always)]
    fn class_at(&self, text: &[u8], at: usize) -> (Class, u32) {
        let first = usize::from(text[at]);
        let tail = |i: usize| usize::from(text[at + i] & 0x3f);
        let (code, length) = match first {
            ..0xe0 => ((first & 0x1f) << 6 | tail(1), 2),
            0xe0..0xf0 => ((first & 0x0f) << 12 | tail(1) << 6 | tail(2), 3),
            0xf0..0xf8 => ((first & 0x07) << 18 | tail(1) << 12 | tail(2) << 6 | tail(3), 4),
            _ => return (Class::Separator, 1),
        };
        (self.classes.get_code(code), length)
    }
}

impl Chunks {
    fn get(&self) -> (&[u32], &[u32]) {
        match (self.starts.as_slice(), self.ends.as_slice()) {
            (cuts @ [_, ends @ ..], []) => (&cuts[..ends.len()], ends),
            both => both,
        }
    }
}

struct CutKernel<'a> {
    scanner: &'a Scanner,
    text: &'a [u8],
    chunks: &'a mut Chunks,
}

impl Kernel for CutKernel<'_> {
    #[inline(always)]
    fn run(mut self, classifier: impl Classifier) {
        self.classify(classifier);
        let Chunks { starts, ends, windows } = self.chunks;
        starts.clear();
        ends.clear();
        for (index, near) in windows.windows(3).enumerate() {
            let here = near[1];
            let previous = here.shifted_up(&near[0], 1);
            let next = here.shifted_down(&near[2]);
            let cuts = match self.scanner.rule {
                Rule::Gpt2 { isolates_digits } => gpt_2(previous, here, next, isolates_digits),
                Rule::Gpt4 => gpt_4(here.shifted_up(&near[0], 2), previous, here, next),
                Rule::Words => {
                    !(previous.letter() & here.letter()
                        | previous.is(Class::Joiner) & here.is(Class::Joiner))
                }
                Rule::Spaces { splits } => {
                    here.is(Class::Space) & (previous.letter() | all_if(splits) & next.letter())
                }
            };
            let separators = here.is(Class::Separator) | previous.is(Class::Separator);
            // The last window has room for a cut at the end of the text, and for none after it.
            let rest = self.text.len() - index * 64;
            let cuts = (cuts & !here.continuation | separators) & u64::MAX >> (63 - rest.min(63));
            if let Rule::Words = self.scanner.rule {
                let is_text = if rest < 64 { !(!0 << rest) } else { !0 };
                starts.push_dense(index, cuts & !here.white() & is_text);
                ends.push_dense(index, cuts & !previous.white() & !u64::from(index == 0));
            } else {
                starts.push_dense(index, cuts);
            }
        }
    }
}

impl CutKernel<'_> {
    /// Fills in the masks of each window, with a window of separators before and after them.
    #[inline(always)]
    fn classify(&mut self, classifier: impl Classifier) {
        let separators = Masks { bits: [0, 0, !0, !0], continuation: 0 };
        let (full, rest) = self.text.as_chunks();
        let mut last: Window = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        let windows = &mut self.chunks.windows;
        windows.clear();
        windows.push(separators);
        // The bits of a character that continues from the previous window.
        let mut carried = [0; 4];
        for (index, window) in full.iter().chain([&last]).enumerate() {
            let (mut bits, non_ascii, continuation) =
                classifier.classes(window, &self.scanner.ascii);
            bits = std::array::from_fn(|bit| bits[bit] | std::mem::take(&mut carried[bit]));
            let mut firsts = non_ascii & !continuation;
            while firsts != 0 {
                let at = firsts.trailing_zeros();
                firsts &= firsts - 1;
                let (class, length) = self.scanner.class_at(self.text, index * 64 + at as usize);
                if class != Class::Letter {
                    let bytes = u128::from((1_u8 << length) - 1) << at;
                    for bit in 0..4 {
                        let has_bit = all_if(class as u8 >> bit & 1 == 1);
                        bits[bit] |= bytes as u64 & has_bit;
                        carried[bit] |= (bytes >> 64) as u64 & has_bit;
                    }
                }
            }
            windows.push(Masks { bits, continuation });
        }
        windows.push(separators);
    }
}

/// GPT-2's pattern makes a pre-token of each run of letters, of digits or of symbols, with a space
/// before it. The last white space before such a run is never part of the white space before that.
#[inline(always)]
fn gpt_2(previous: Masks, here: Masks, next: Masks, isolates_digits: bool) -> u64 {
    let digits = |masks: Masks| masks.is(Class::Digit) & all_if(isolates_digits);
    let run_end = previous.letter() & !here.letter()
        | previous.is(Class::Digit) & !here.is(Class::Digit)
        // An apostrophe and a letter may start a contraction, such as 're.
        | previous.symbol() & !here.symbol() & !(previous.is(Class::Apostrophe) & here.letter());
    let last_white = here.white() & next.visible() & !digits(next);
    let after_white =
        previous.white() & !previous.is(Class::Space) & !previous.continuation & here.visible();
    run_end | last_white | after_white | digits(here)
}

/// Gives the cuts on which all patterns of GPT-4's family agree. `second` is the byte before
/// `previous`.
#[inline(always)]
fn gpt_4(second: Masks, previous: Masks, here: Masks, next: Masks) -> u64 {
    use Class::*;
    let blank = |masks: Masks| masks.is(Space) | masks.is(Blank);
    // o200k keeps a contraction with its word.
    let word_end = previous.letter() & !(here.letter() | here.is(Joiner) | here.is(Apostrophe));
    // White space can be cut from a digit only if `last_blank` has cut before it too.
    let digit_edge =
        (previous.is(Digit) ^ here.is(Digit)) & !(blank(previous) & previous.continuation);
    let first_blank = previous.visible() & blank(here);
    let last_blank = blank(here) & next.visible();
    // o200k joins slashes to the line ends before them.
    let line_start = previous.is(LineEnd) & here.visible() & !here.is(Slash);
    // One symbol leads a word, unless it follows a space or another symbol.
    let after_symbols = here.letter()
        & previous.symbol()
        & !previous.continuation
        & (second.is(Space) | second.is(Symbol) | second.is(Apostrophe));
    word_end | digit_edge | first_blank | last_blank | line_start | after_symbols
}

#[inline(always)]
fn all_if(condition: bool) -> u64 {
    u64::from(condition).wrapping_neg()
}

impl Masks {
    /// Returns the bytes whose class equals `class` in all but its `ignored` lowest bits.
    #[inline(always)]
    fn like(self, class: Class, ignored: usize) -> u64 {
        (ignored..4)
            .fold(!0, |mask, bit| mask & (self.bits[bit] ^ all_if(class as u8 >> bit & 1 == 0)))
    }

    #[inline(always)]
    fn is(self, class: Class) -> u64 {
        self.like(class, 0)
    }

    /// Returns the small letters and the capitals.
    #[inline(always)]
    fn letter(self) -> u64 {
        self.like(Class::Letter, 1)
    }

    /// Returns the symbols, with apostrophes and slashes.
    #[inline(always)]
    fn symbol(self) -> u64 {
        self.like(Class::Symbol, 2)
    }

    /// Returns all white space.
    #[inline(always)]
    fn white(self) -> u64 {
        self.like(Class::Space, 2)
    }

    /// Returns all but white space and separators.
    #[inline(always)]
    fn visible(self) -> u64 {
        self.like(Class::Letter, 3)
    }

    /// Returns, for each byte, the class of the byte that is `by` places before it.
    #[inline(always)]
    fn shifted_up(self, before: &Self, by: u32) -> Self {
        self.combine(before, |here, before| here << by | before >> (64 - by))
    }

    /// Returns, for each byte, the class of the next byte.
    #[inline(always)]
    fn shifted_down(self, after: &Self) -> Self {
        self.combine(after, |here, after| here >> 1 | after << 63)
    }

    #[inline(always)]
    fn combine(self, other: &Self, join: impl Fn(u64, u64) -> u64) -> Self {
        let bit = |bit: usize| join(self.bits[bit], other.bits[bit]);
        Self {
            bits: [bit(0), bit(1), bit(2), bit(3)],
            continuation: join(self.continuation, other.continuation),
        }
    }
}
