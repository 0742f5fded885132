//! The text normalisers, such as lower-casing and NFC. Each rewrites the tail of a string, and
//! avoids a copy when nothing changes.

use encoding_rs::Encoding;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick, is_nfkc_quick};

use crate::options::Normalizer;

/// Normalises `text[from..]`.
pub(super) fn apply(normalizer: Normalizer, text: &mut String, from: usize) {
    let row = &mut text[from..];
    let rewritten: String = match normalizer {
        Normalizer::None => return,
        Normalizer::AsciiLower => return row.make_ascii_lowercase(),
        Normalizer::Lower => {
            row.make_ascii_lowercase();
            let Some(lower) = lower_beyond_ascii(row) else { return };
            lower
        }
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
                b' ' | b'\n' | b'\r' => Some(' '),
                _ => None,
            }));
            kept
        }
    };
    text.replace_range(from.., &rewritten);
}

/// Returns whether `c` may have a lower-case form: capitals, and the few title-case letters.
fn may_have_lower(c: char) -> bool {
    c.is_uppercase() || matches!(c, '\u{1c5}'..='\u{1f2}' | '\u{1f88}'..='\u{1ffc}')
}

/// Does [`str::to_lowercase`] on a text without A-Z, or returns `None` if nothing would change. The
/// standard library is slower: after the first non-ASCII character, it searches a table for every
/// character.
fn lower_beyond_ascii(text: &str) -> Option<String> {
    let mut lower = String::new();
    let mut copied = 0;
    let mut at = 0;
    loop {
        at += Encoding::ascii_valid_up_to(&text.as_bytes()[at..]);
        if at == text.len() {
            return (copied > 0).then(|| lower + &text[copied..]);
        }
        for c in text[at..].chars().take_while(|c| !c.is_ascii()) {
            if c == 'Σ' {
                // The lower case of Σ depends on its neighbours.
                return Some(text.to_lowercase());
            } else if may_have_lower(c) {
                lower += &text[copied..at];
                lower.extend(c.to_lowercase());
                copied = at + c.len_utf8();
            }
            at += c.len_utf8();
        }
    }
}

/// Replaces the separators in `text[from..]` that are not ASCII white space with U+0020.
pub(super) fn separators_to_spaces(text: &mut String, from: usize, is_separator: fn(char) -> bool) {
    let is_odd = |c: char| !matches!(c, '\t'..='\r' | ' '..='~') && is_separator(c);
    let row = &text[from..];
    let may_have_any =
        row.bytes().fold(false, |any, byte| any | matches!(byte, 0x1c..0x20 | 0x80..));
    if may_have_any && row.contains(is_odd) {
        let rewritten = row.replace(is_odd, " ");
        text.replace_range(from.., &rewritten);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_other_character_has_a_lower_case() {
        let mut others = ('\0'..=char::MAX).filter(|&c| !super::may_have_lower(c));
        assert_eq!(others.find(|&c| c.to_lowercase().ne([c])), None);
    }
}
