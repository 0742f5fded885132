//! Text formatting that is shared by error messages, terminal output and written word lists.

use indicatif::HumanCount;

const MAX_LISTED: usize = 6;

/// Returns whether `c` is a control character, a line separator, or a bidirectional override.
pub(crate) fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Formats a count with its noun, such as "1 row" or "2,000 rows".
pub(crate) fn pluralize(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Quotes `text` for a message, truncated to 60 characters.
pub(crate) fn quote_excerpt(text: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(text.as_ref());
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Joins the first few `items` with commas, and says how many more there are.
pub(crate) fn join_truncated(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(MAX_LISTED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// Quotes `word` as one argument of a POSIX shell, so that a suggested command can be pasted.
pub(crate) fn shell_quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:=,+@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Repeats `flag` for each distinct value, sorted and shell-quoted: `--flag a --flag 'b c'`.
pub(crate) fn repeat_flag(flag: &str, values: impl IntoIterator<Item = String>) -> String {
    let values = std::collections::BTreeSet::from_iter(values);
    Vec::from_iter(values.iter().map(|value| format!("{flag} {}", shell_quoted(value)))).join(" ")
}
