//! Splits plain text into records: lines, paragraphs or the whole file.

use crate::formats::is_blank;
use crate::options::Rows;
use crate::tokenize::Span;

/// An iterator over the records of a segment. Yields each record's span, without the final line
/// end, and the index of its first line.
pub(super) struct Records<'a> {
    unit: Rows,
    text: &'a [u8],
    line_ends: &'a [u32],
    next: usize,
}

impl<'a> Records<'a> {
    pub fn new(unit: Rows, text: &'a [u8], line_ends: &'a [u32]) -> Self {
        Self { unit, text, line_ends, next: 0 }
    }

    #[inline(always)]
    fn next_line(&mut self) -> Option<(Span, u32)> {
        let line = self.next;
        let end = *self.line_ends.get(self.next)?;
        let start = line.checked_sub(1).map_or(0, |before| self.line_ends[before] + 1);
        self.next += 1;
        Some(([start, end], line as u32))
    }
}

impl Iterator for Records<'_> {
    type Item = (Span, u32);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let text = self.text;
        match self.unit {
            Rows::Line => self.next_line(),
            Rows::Paragraph => {
                let has_text = |([start, end], _): &Self::Item| {
                    !is_blank(&text[*start as usize..*end as usize])
                };
                let mut lines = std::iter::from_fn(|| self.next_line());
                let ([start, end], line) = lines.find(has_text)?;
                let end = lines.take_while(has_text).last().map_or(end, |([_, end], _)| end);
                Some(([start, end], line))
            }
            Rows::File => (std::mem::replace(&mut self.next, 1) == 0).then(|| {
                let end = text.iter().rposition(|&byte| byte != b'\n').map_or(0, |last| last + 1);
                ([0, end as u32], 0)
            }),
        }
    }
}
