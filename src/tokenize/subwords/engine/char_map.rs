//! Runs a normalizer that replaces most characters regardless of their neighbours, from a table.
//! The library runs it only around the other characters, such as combining marks.

use tokenizers::{NormalizedString, Normalizer, NormalizerWrapper as Step};
use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, is_nfc_quick, is_nfkc_quick};
use unicode_segmentation::UnicodeSegmentation;

use super::char_table::CharTable;

/// In [`CharMap::ascii`], marks a byte that does not simply become one ASCII byte.
const LOOK_UP: u8 = 0x80;

pub(super) struct CharMap {
    step: Step,
    ascii: [u8; 256],
    /// Whether every ASCII character stays as it is.
    keeps_ascii: bool,
    replacements: CharTable<Replacement>,
}

/// What one character becomes.
#[derive(Clone, Copy)]
struct Replacement {
    bytes: [u8; 15],
    length: u8,
}

impl Replacement {
    /// Stands for a character whose neighbours matter, or whose replacement is too long to keep.
    const CONTEXTUAL: Self = Self { bytes: [0; 15], length: u8::MAX };

    fn new(step: &Step, c: char) -> Self {
        let text = by_library(step, c.encode_utf8(&mut [0; 4]));
        let mut bytes = [0; 15];
        match bytes.get_mut(..text.len()) {
            Some(start) if !is_contextual(step, c, &text) => start.copy_from_slice(text.as_bytes()),
            _ => return Self::CONTEXTUAL,
        }
        Self { bytes, length: text.len() as u8 }
    }

    #[inline(always)]
    fn get(&self) -> Option<&[u8]> {
        self.bytes.get(..usize::from(self.length))
    }
}

/// Returns whether `step` may treat `c` or its neighbours differently when they are together.
/// `alone` is what it makes of `c` alone.
fn is_contextual(step: &Step, c: char, alone: &str) -> bool {
    let is_mark = |c| canonical_combining_class(c) != 0;
    match step {
        // Decomposing sorts each run of marks.
        Step::NFD(_) | Step::NFKD(_) => alone.chars().any(is_mark),
        Step::BertNormalizer(bert) => {
            bert.strip_accents.unwrap_or(bert.lowercase) && alone.chars().any(is_mark)
        }
        Step::NFC(_) | Step::NFKC(_) => is_mark(c) || !is_composed(step, [c].into_iter()),
        // SentencePiece's rules apply to graphemes.
        Step::Precompiled(_) => [['a', c], [c, 'a'], [c, c], [c, '\n']]
            .iter()
            .any(|pair| String::from_iter(pair).graphemes(true).count() == 1),
        _ => false,
    }
}

/// Returns whether `step` is a composing normal form that certainly leaves `chars` as they are.
fn is_composed(step: &Step, chars: impl Iterator<Item = char>) -> bool {
    match step {
        Step::NFC(_) => is_nfc_quick(chars) == IsNormalized::Yes,
        Step::NFKC(_) => is_nfkc_quick(chars) == IsNormalized::Yes,
        _ => false,
    }
}

fn by_library(step: &Step, text: &str) -> String {
    match step {
        Step::Precompiled(rules) => rules.normalize_string(text),
        _ if is_composed(step, text.chars()) => text.into(),
        _ => {
            let mut text = NormalizedString::from(text);
            step.normalize(&mut text).expect("only a regular expression can fail");
            text.get().into()
        }
    }
}

impl CharMap {
    /// Returns `None` if `step` is another kind of normalizer.
    pub fn new(step: &Step) -> Option<Self> {
        use Step::*;
        let (BertNormalizer(_) | Lowercase(_) | StripAccents(_) | Nmt(_) | Precompiled(_) | NFC(_)
        | NFD(_) | NFKC(_) | NFKD(_)) = step
        else {
            return None;
        };
        let copy = step.clone();
        let replacements = CharTable::new(move |c| Replacement::new(&copy, c));
        let ascii = std::array::from_fn(|byte| match replacements.get_code(byte).get() {
            Some(&[to]) if byte < 0x80 => to,
            _ => LOOK_UP,
        });
        let keeps_ascii = (0..0x80).all(|byte| usize::from(ascii[byte]) == byte);
        Some(Self { step: step.clone(), ascii, keeps_ascii, replacements })
    }

    /// Appends the normalized `text` to `out`.
    pub fn apply(&self, text: &str, out: &mut Vec<u8>) {
        let mut at = 0;
        // The end of the last span that the library normalized.
        let mut span_end = 0;
        loop {
            at += self.push_ascii(&text.as_bytes()[at..], out);
            let Some(c) = text[at..].chars().next() else { return };
            let replacement = self.replacements.get(c);
            if let Some(bytes) = replacement.get() {
                // Copying a fixed size is faster.
                out.extend_from_slice(&replacement.bytes);
                out.truncate(out.len() - replacement.bytes.len() + bytes.len());
                at += c.len_utf8();
                continue;
            }
            // The span starts with the character before this one, whose replacement is taken back.
            let mut start = at;
            if let Some(previous) = text[span_end..at].chars().next_back() {
                start -= previous.len_utf8();
                out.truncate(out.len() - usize::from(self.replacements.get(previous).length));
            }
            at += self.contextual_length(&text[at..]);
            span_end = at;
            out.extend_from_slice(by_library(&self.step, &text[start..at]).as_bytes());
        }
    }

    /// Appends the replacements of the plain ASCII that `text` starts with. Returns its length.
    #[inline(always)]
    fn push_ascii(&self, text: &[u8], out: &mut Vec<u8>) -> usize {
        let mut count = 0;
        if text.first().is_some_and(u8::is_ascii) {
            for bytes in text.as_chunks::<8>().0 {
                let mapped = match self.keeps_ascii {
                    true => *bytes,
                    false => bytes.map(|byte| self.ascii[usize::from(byte)]),
                };
                out.extend_from_slice(&mapped);
                let others = u64::from_le_bytes(mapped) & u64::from_le_bytes([LOOK_UP; 8]);
                if others != 0 {
                    let plain = others.trailing_zeros() as usize / 8;
                    out.truncate(out.len() - 8 + plain);
                    return count + plain;
                }
                count += 8;
            }
        }
        count
    }

    /// Returns the length of `text` up to the first place between two characters that neither
    /// depend on their neighbours nor are removed.
    fn contextual_length(&self, text: &str) -> usize {
        let mut follows_plain = false;
        let end = text.char_indices().find(|&(_, c)| {
            let is_plain = self.replacements.get(c).get().is_some_and(|bytes| !bytes.is_empty());
            std::mem::replace(&mut follows_plain, is_plain) && is_plain
        });
        end.map_or(text.len(), |(at, _)| at)
    }
}
