//! What messages, the terminal and written lists agree on about text.

use indicatif::HumanCount;

/// Control characters, and those that end a line or reorder the text around them.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Such as "1 row" or "2,000 rows".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
