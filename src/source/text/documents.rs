//! The records of one block that become rows.

use arrow_array::ArrayRef;

use super::Findings;
use crate::input::{Fault, Segment};
use crate::source::Tally;
use crate::tokenize::Span;

/// One for each row, end to end.
#[derive(Debug, Default)]
pub(super) struct Strings {
    pub text: String,
    pub spans: Vec<Span>,
}

impl Strings {
    pub fn push(&mut self, parts: &[&str]) {
        let start = self.text.len() as u32;
        parts.iter().for_each(|part| self.text += part);
        self.spans.push([start, self.text.len() as u32]);
    }

    fn get(&self, row: usize) -> &str {
        let [start, end] = self.spans[row];
        &self.text[start as usize..end as usize]
    }
}

#[derive(Debug, Default)]
pub(super) struct Documents {
    /// The rows with an LF after each, unless they were left in their block.
    pub text: String,
    pub rows: Vec<Span>,
    /// As in [`Batch`](crate::source::Batch).
    pub lines: Vec<u32>,
    pub tallies: Vec<Tally>,
    pub bytes: usize,
    /// The empty class is none.
    pub classes: Strings,
    /// For each kept field.
    pub kept: Vec<Strings>,
    /// The same, as Parquet has them: `lines` says where each row's values are.
    pub arrays: Vec<ArrayRef>,
    pub findings: Findings,
}

impl Documents {
    /// `text` is the one that the rows lie in.
    pub fn texts<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.rows.iter().map(move |&[start, end]| &text[start as usize..end as usize])
    }

    /// Starts on a segment that has this many lines.
    pub fn begin(&mut self, segment: &Segment, lines: usize) {
        self.tallies.push(Tally::new(segment, lines));
        self.bytes += segment.range.len();
    }

    /// That of the segment which is being read.
    pub fn tally(&mut self) -> &mut Tally {
        self.tallies.last_mut().expect("a segment was begun")
    }

    pub fn push_text(&mut self, text: &str, line: u32) {
        let start = self.text.len();
        self.text.extend([text, "\n"]);
        self.rows.push([start as u32, (start + text.len()) as u32]);
        self.lines.push(line);
    }

    /// Makes a row the end of the build.
    pub fn fail(&mut self, row: usize, fault: Fault) {
        let mut end = 0;
        if let Some(tally) = self.tallies.iter_mut().find(|tally| {
            end += tally.rows as usize;
            row < end
        }) {
            let at = tally.rejected.partition_point(|&(line, _)| line < self.lines[row]);
            tally.rejected.insert(at, (self.lines[row], fault));
        }
    }

    /// The rows whose item in `places` is `place`. Records that are no rows stay with place 0.
    pub fn select(&self, text: &str, place: usize, places: &[usize]) -> Self {
        let kept = self.kept.iter().map(|_| Strings::default()).collect();
        let bytes = if place == 0 { self.bytes } else { 0 };
        let mut own = Self { kept, arrays: self.arrays.clone(), bytes, ..Self::default() };
        let mut rows = self.texts(text).enumerate();
        for tally in &self.tallies {
            let before = own.rows.len();
            for (row, text) in
                rows.by_ref().take(tally.rows as usize).filter(|r| places[r.0] == place)
            {
                own.push_text(text, self.lines[row]);
                let from = [&self.classes].into_iter().chain(&self.kept);
                let columns = [&mut own.classes].into_iter().chain(&mut own.kept).zip(from);
                for (to, from) in columns.filter(|(_, from)| !from.spans.is_empty()) {
                    to.push(&[from.get(row)]);
                }
            }
            own.tallies.push(tally.share(place, own.rows.len() - before));
        }
        own
    }
}
