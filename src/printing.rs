//! What messages, the terminal and written lists agree on about text.

use indicatif::HumanCount;

const LISTED: usize = 6;

/// Control characters, and those that end a line or reorder the text around them.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Such as "1 row" or "2,000 rows".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Enough of a text to know it by.
pub(crate) fn quoted(text: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(text.as_ref());
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first few of `items` with commas between them, and how many more there are.
pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(LISTED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// `word` as one argument of a POSIX shell, so that a remedy can be pasted.
pub(crate) fn shell_quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:=,+@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// `flag` with each of the `values` once, in order, so that a remedy can be pasted.
pub(crate) fn flags(flag: &str, values: impl IntoIterator<Item = String>) -> String {
    let values = std::collections::BTreeSet::from_iter(values);
    Vec::from_iter(values.iter().map(|value| format!("{flag} {}", shell_quoted(value)))).join(" ")
}
