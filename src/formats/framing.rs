//! Finds record boundaries, the positions at which text can be split without breaking a record.

use std::io::{self, BufRead};

use super::csv::Dialect;
use super::json;

/// Returns whether `byte` is ASCII white space: 09 to 0D, or 20.
#[inline]
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b'\t'..=b'\r' | b' ')
}

/// Applies [`is_space`] to a `char`, for use as a string pattern.
pub(crate) fn is_ascii_space(c: char) -> bool {
    u8::try_from(c).is_ok_and(is_space)
}

#[inline]
pub(crate) fn is_blank(line: &[u8]) -> bool {
    // Check from the end, as lines are often indented.
    line.iter().rev().all(|&byte| is_space(byte))
}

/// What ends a source's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    LineEnd,
    BlankLine,
    FileEnd,
    /// A line end outside quotes.
    RecordEnd(Dialect),
    /// The brace that closes a JSON object.
    ObjectEnd,
}

impl Framing {
    /// Returns whether a boundary can be found only by parsing from an earlier boundary.
    pub fn is_stateful(self) -> bool {
        matches!(self, Self::RecordEnd(_) | Self::ObjectEnd)
    }

    /// Returns the last record boundary in `text`, which starts at a boundary and has LF line ends.
    /// `text[..searched]` is known to have none.
    pub fn last_boundary(self, text: &[u8], searched: usize) -> Option<usize> {
        let mut line_ends = memchr::memrchr_iter(b'\n', &text[searched..]).map(|at| searched + at);
        let line_end = match self {
            Self::LineEnd => line_ends.next(),
            Self::BlankLine => line_ends.find(|&end| {
                let mut before = text[..end].iter().rev();
                before
                    .find(|&&byte| byte == b'\n' || !is_space(byte))
                    .is_none_or(|&byte| byte == b'\n')
            }),
            Self::FileEnd => None,
            Self::RecordEnd(dialect) => return dialect.last_boundary(text),
            Self::ObjectEnd => return json::last_boundary(text),
        };
        line_end.map(|end| end + 1)
    }

    /// Returns the distance to the next record boundary in `raw`, which may start inside a record.
    /// Returns `None` if the file ends first, or the framing is stateful. A boundary follows an LF,
    /// so a file with CR line ends has none.
    pub fn next_boundary(self, raw: &mut impl BufRead) -> io::Result<Option<u64>> {
        if self == Self::FileEnd || self.is_stateful() {
            return Ok(None);
        }
        let mut distance = 0;
        // The start of the first line is unseen, so that line does not count as blank.
        let mut blank = false;
        loop {
            let bytes = raw.fill_buf()?;
            if bytes.is_empty() {
                return Ok(None);
            }
            let end = memchr::memchr(b'\n', bytes);
            let used = end.map_or(bytes.len(), |end| end + 1);
            blank &= is_blank(&bytes[..used]);
            raw.consume(used);
            distance += used as u64;
            if end.is_some() {
                if self == Self::LineEnd || blank {
                    return Ok(Some(distance));
                }
                blank = true;
            }
        }
    }
}
