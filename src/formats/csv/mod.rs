//! Parses one record of CSV or TSV.
//!
//! The `csv` crate reads past a misplaced quote, and so silently joins records. This parser reports
//! such quotes.

mod header;
mod quoting;

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr2};

use super::framing::is_blank;
use crate::options::Quotes;

pub(crate) use header::{COMMON_COLUMN_NAMES, Header, HeaderHints};

/// The most fields kept for a record, which is more than any header has. Beyond these, only the
/// first non-blank field is kept.
pub(crate) const MAX_FIELDS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    /// The field separator, or LF if there is only one column.
    pub delimiter: u8,
    pub quotes: Quotes,
}

/// The position of a field in its record, without enclosing quotes.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub range: Range<usize>,
    pub is_quoted: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Record {
    pub fields: Vec<Field>,
    /// Whether text follows the closing quote of a field, as in `"a"b`.
    pub has_stray_quote: bool,
}

impl Dialect {
    /// Parses the first record of `text`. Returns its length including the LF, or `None` if the
    /// record is incomplete.
    pub fn read(self, text: &[u8], record: &mut Record) -> Option<usize> {
        record.fields.clear();
        record.has_stray_quote = false;
        let mut start = 0;
        loop {
            let end_from = |at: usize| Some(at + memchr2(self.delimiter, b'\n', &text[at..])?);
            // Spaces may stand outside the quotes, as in `1, "a, b"`.
            let opening = start + text[start..].iter().take_while(|&&byte| byte == b' ').count();
            let is_quoted = self.quotes != Quotes::None && text.get(opening) == Some(&b'"');
            let (range, end) = if is_quoted {
                let closing = self.closing_quote(text, opening + 1)?;
                let end = end_from(closing + 1)?;
                record.has_stray_quote |= text[closing + 1..end].iter().any(|&byte| byte != b' ');
                (opening + 1..closing, end)
            } else {
                end_from(start).map(|end| (start..end, end))?
            };
            let is_first_extra =
                || record.fields.len() == MAX_FIELDS && !is_blank(&text[range.clone()]);
            if record.fields.len() < MAX_FIELDS || is_first_extra() {
                record.fields.push(Field { range, is_quoted });
            }
            start = end + 1;
            if text[end] == b'\n' {
                return Some(start);
            }
        }
    }

    fn escape(self) -> u8 {
        if self.quotes == Quotes::Backslash { b'\\' } else { b'"' }
    }

    fn is_escape(self, pair: Option<&[u8]>) -> bool {
        matches!(pair, Some(&[first, next]) if first == self.escape() && [b'"', first].contains(&next))
    }

    fn closing_quote(self, text: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at += memchr2(b'"', self.escape(), &text[at..])?;
            match self.is_escape(text.get(at..at + 2)) {
                true => at += 2,
                false if text[at] == b'"' => return Some(at),
                false => at += 1,
            }
        }
    }

    /// Returns the unescaped value of `field` in the record `text`.
    pub fn value<'a>(self, text: &'a str, field: &Field) -> Cow<'a, str> {
        let mut rest = &text[field.range.clone()];
        let mut value = Cow::Borrowed("");
        while let Some(at) =
            field.is_quoted.then(|| memchr(self.escape(), rest.as_bytes())).flatten()
        {
            let is_escape = usize::from(self.is_escape(rest.as_bytes().get(at..at + 2)));
            value += &rest[..at];
            value += &rest[at + is_escape..][..1];
            rest = &rest[at + is_escape + 1..];
        }
        value + rest
    }

    /// Returns the end of the last complete record in `text`.
    pub(crate) fn last_boundary(self, text: &[u8]) -> Option<usize> {
        let mut record = Record::default();
        let mut end = 0;
        while let Some(length) = self.read(&text[end..], &mut record) {
            end += length;
        }
        (end > 0).then_some(end)
    }

    /// Returns whether `record`, parsed from `text`, cannot be TSV with literal quote characters:
    /// it has a quoted field, and either such a field holds an escaped quote or a line of `text`
    /// does not have `columns` fields.
    pub fn needs_quotes(self, record: &Record, text: &[u8], columns: usize) -> bool {
        let mut quoted = record.fields.iter().filter(|field| field.is_quoted).peekable();
        let is_whole = |line| memchr::memchr_iter(b'\t', line).count() + 1 == columns;
        quoted.peek().is_some()
            && (quoted.any(|field| text[field.range.clone()].contains(&b'"'))
                || !text.split_inclusive(|&byte| byte == b'\n').all(is_whole))
    }
}

impl Record {
    /// Returns whether all fields from index `first` on are blank.
    pub fn is_blank_from(&self, first: usize, text: &[u8]) -> bool {
        self.fields.iter().skip(first).all(|field| is_blank(&text[field.range.clone()]))
    }
}
