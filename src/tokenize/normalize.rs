//! The normalisers. Each rewrites the end of a string, and leaves it alone where it can.

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick, is_nfkc_quick};

use crate::Normalizer;

/// Normalises `text[from..]`.
pub(super) fn apply(normalizer: Normalizer, text: &mut String, from: usize) {
    let row = &mut text[from..];
    let rewritten: String = match normalizer {
        Normalizer::None => return,
        Normalizer::AsciiLower => return row.make_ascii_lowercase(),
        Normalizer::Lower if row.is_ascii() => return row.make_ascii_lowercase(),
        Normalizer::Lower => row.to_lowercase(),
        Normalizer::Nfc | Normalizer::Nfkc if row.is_ascii() => return,
        Normalizer::Nfc if is_nfc_quick(row.chars()) == IsNormalized::Yes => return,
        Normalizer::Nfc => row.nfc().collect(),
        Normalizer::Nfkc if is_nfkc_quick(row.chars()) == IsNormalized::Yes => return,
        Normalizer::Nfkc => row.nfkc().collect(),
        Normalizer::Digits if !row.bytes().any(|byte| byte.is_ascii_digit()) => return,
        Normalizer::Digits => row.replace(|c: char| c.is_ascii_digit(), "9"),
        Normalizer::Letters => {
            let mut kept = String::with_capacity(row.len());
            kept.extend(row.bytes().filter_map(|byte| match byte {
                b'a'..=b'z' => Some(char::from(byte)),
                // Deleting a line end inside a paragraph would join two words.
                b' ' | b'\n' => Some(' '),
                _ => None,
            }));
            kept
        }
    };
    text.replace_range(from.., &rewritten);
}

/// Turns the separators in `text[from..]` that are not ASCII white space into U+0020.
pub(super) fn plain_spaces(text: &mut String, from: usize, is_separator: fn(char) -> bool) {
    let is_odd = |c: char| !matches!(c, '\t'..='\r' | ' '..='~') && is_separator(c);
    let row = &text[from..];
    let may_have_any =
        row.bytes().fold(false, |any, byte| any | matches!(byte, 0x1c..0x20 | 0x80..));
    if may_have_any && row.contains(is_odd) {
        let rewritten = row.replace(is_odd, " ");
        text.replace_range(from.., &rewritten);
    }
}
