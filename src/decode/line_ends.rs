//! Converts line ends to LF.
//!
//! CR LF becomes LF. A lone CR ends a line only in a file that has no LF line ends. In any other
//! file it is text, so that line numbers agree with `wc -l`.

use std::io::{self, BufRead, Cursor, Read};

use memchr::{memchr, memchr2_iter, memmem};

use crate::input::RecordError;

const BOM: &[u8] = "\u{feff}".as_bytes();
/// How far to search for an LF after a file's first CR.
const LOOKAHEAD: usize = 1 << 20;

/// What a CR means if no LF follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LoneCr {
    /// Neither a CR nor an LF has been seen yet.
    Undecided,
    Text,
    LineEnd,
}

/// The kind of text, which decides how line ends and byte-order marks are treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextKind {
    /// A list of words or of files, in which U+FEFF may be part of a word.
    List,
    /// Documents. A byte-order mark at the start of a line is dropped: `cat` leaves one there when
    /// it joins files.
    Corpus,
    /// A corpus in CSV or TSV, where an LF between quotes ends no record.
    Table,
    /// A corpus in which every CR ends a line, as Python reads text.
    AnyLineEnds,
}

/// A reader that converts line ends to LF, and drops byte-order marks as [`TextKind`] says.
pub(crate) struct LineEndNormalizer<R> {
    inner: R,
    text_kind: TextKind,
    lone_cr: LoneCr,
    at_line_start: bool,
    /// Converted text that the caller has not taken yet.
    ready: Cursor<Vec<u8>>,
    raw: Vec<u8>,
}

impl<R: Read> LineEndNormalizer<R> {
    pub fn new(inner: R, text_kind: TextKind) -> Self {
        let (ready, raw) = Default::default();
        let lone_cr =
            if text_kind == TextKind::AnyLineEnds { LoneCr::LineEnd } else { LoneCr::Undecided };
        Self { inner, text_kind, lone_cr, at_line_start: true, ready, raw }
    }

    /// Declares that the input starts right after an LF, in the middle of a file.
    pub fn after_line_feed(mut self) -> Self {
        if self.lone_cr == LoneCr::Undecided {
            self.lone_cr = LoneCr::Text;
        }
        self
    }

    /// Appends up to `count` bytes to `raw`, and returns whether there were any.
    fn read_more(&mut self, count: usize) -> io::Result<bool> {
        Ok((&mut self.inner).take(count as u64).read_to_end(&mut self.raw)? > 0)
    }

    /// Decides what a lone CR means, by looking ahead from the file's first CR, at index `cr` in
    /// `raw`.
    fn detect_lone_cr(&mut self, cr: usize) -> io::Result<LoneCr> {
        loop {
            let missing = (cr + LOOKAHEAD).saturating_sub(self.raw.len());
            let has_more = self.read_more(missing.min(self.raw.len().max(4096)))?;
            if self.has_line_feed(&self.raw) {
                return Ok(LoneCr::Text);
            } else if !has_more {
                return Ok(LoneCr::LineEnd);
            }
        }
    }

    fn has_line_feed(&self, text: &[u8]) -> bool {
        if self.text_kind != TextKind::Table {
            return memchr(b'\n', text).is_some();
        }
        let mut is_quoted = false;
        memchr2_iter(b'"', b'\n', text).any(|at| {
            is_quoted ^= text[at] == b'"';
            text[at] == b'\n' && !is_quoted && at + 1 < text.len()
        })
    }

    /// Converts `raw` into `ready`. Reads more bytes first if `raw` ends inside a CR LF or a
    /// byte-order mark.
    fn convert(&mut self) -> io::Result<()> {
        if self.lone_cr == LoneCr::Undecided
            && let Some(cr) = memchr(b'\r', &self.raw)
        {
            self.lone_cr = self.detect_lone_cr(cr)?;
        }
        let limit = self.raw.len() + LOOKAHEAD;
        let mut is_end = false;
        while is_unfinished(&self.raw) && self.raw.len() < limit && !is_end {
            is_end = !self.read_more(1)?;
        }
        let mut rest = &self.raw[..];
        let text = self.ready.get_mut();
        text.clear();
        while !rest.is_empty() {
            while self.at_line_start && self.text_kind != TextKind::List && rest.starts_with(BOM) {
                rest = &rest[BOM.len()..];
            }
            let length = memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len());
            text.extend_from_slice(&rest[..length]);
            self.at_line_start &= length == 0;
            rest = &rest[length..];
            let crs = rest.iter().take_while(|&&byte| byte == b'\r').count();
            let has_lf = rest.get(crs) == Some(&b'\n');
            let (byte, count) = match self.lone_cr {
                _ if rest.is_empty() => break,
                LoneCr::LineEnd
                    if has_lf && matches!(self.text_kind, TextKind::List | TextKind::Corpus) =>
                {
                    return Err(io::Error::other(mixed_line_ends()));
                }
                LoneCr::LineEnd => (b'\n', crs.max(1)),
                _ if has_lf || is_end && crs == rest.len() => (b'\n', 1),
                _ => (b'\r', crs),
            };
            text.extend(std::iter::repeat_n(byte, count));
            self.at_line_start = byte == b'\n';
            rest = &rest[crs + usize::from(has_lf)..];
        }
        self.ready.set_position(0);
        Ok(())
    }
}

/// Returns whether `text` ends in what may be the start of a CR LF or of a byte-order mark.
fn is_unfinished(text: &[u8]) -> bool {
    text.ends_with(b"\r") || text.ends_with(&BOM[..1]) || text.ends_with(&BOM[..2])
}

fn mixed_line_ends() -> RecordError {
    RecordError::fatal(
        "the file's first lines end in CR, and later ones in LF",
        "Add --cr-ends-line to treat both as line ends",
    )
}

impl<R: Read> Read for LineEndNormalizer<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            let count = self.inner.read(buffer)?;
            let text = &buffer[..count];
            let Some(&last) = text.last() else { return Ok(0) };
            let is_clean = (self.lone_cr != LoneCr::LineEnd
                || self.text_kind == TextKind::AnyLineEnds)
                && memchr(b'\r', text).is_none()
                && !is_unfinished(text)
                && memmem::find(text, BOM).is_none();
            if is_clean {
                self.at_line_start = last == b'\n';
            } else {
                text.clone_into(&mut self.raw);
                self.convert()?;
            }
            let given = if is_clean { text } else { self.ready.get_ref() };
            if self.lone_cr == LoneCr::Undecided && memchr(b'\n', given).is_some() {
                self.lone_cr = LoneCr::Text;
            }
            if is_clean {
                return Ok(count);
            }
        }
        self.ready.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn reference(text: &str) -> String {
        let end = if text.contains('\n') { '\n' } else { '\r' };
        let line = |line: &str| {
            let content = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            content.to_owned() + if line.ends_with(['\r', '\n']) { "\n" } else { "" }
        };
        text.split_inclusive(end).map(line).collect()
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn reads_of_any_size_give_the_lines_of_the_reference(
            text in "[a\r\r\n\u{feff}\u{fefe}]{0,14}",
            size in 1..9_usize,
        ) {
            let mut lines = LineEndNormalizer::new(text.as_bytes(), TextKind::Corpus);
            let mut found = Vec::new();
            let mut buffer = vec![0; size];
            while let count @ 1.. = lines.read(&mut buffer).unwrap() {
                found.extend_from_slice(&buffer[..count]);
            }
            prop_assert_eq!(String::from_utf8(found).unwrap(), reference(&text));
        }
    }
}
