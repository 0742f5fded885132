//! Holds the documents parsed from one block, before they are tokenized.

use arrow_array::ArrayRef;

use super::stats::TextStats;
use crate::formats::Segment;
use crate::input::RecordError;
use crate::sources::SegmentCounts;
use crate::tokenize::{FlaggedRows, Span};

/// A column of strings, one per row, stored end to end.
#[derive(Debug, Default)]
pub(super) struct StringColumn {
    pub text: String,
    pub spans: Vec<Span>,
}

impl StringColumn {
    pub fn push(&mut self, parts: &[&str]) {
        let start = self.text.len() as u32;
        parts.iter().for_each(|part| self.text += part);
        self.spans.push([start, self.text.len() as u32]);
    }

    /// Appends `text` and an LF, which its span leaves out. The tokenizers need rows in that form.
    pub fn push_line(&mut self, text: &str) {
        self.push(&[text]);
        self.text.push('\n');
    }

    pub fn get(&self, row: usize) -> &str {
        let [start, end] = self.spans[row];
        &self.text[start as usize..end as usize]
    }
}

/// The records of one block that become rows, with their labels and `--keep` fields.
#[derive(Debug, Default)]
pub(super) struct Documents {
    /// The text of all rows, each followed by an LF. Empty if the rows were left in the block's
    /// buffer.
    pub text: String,
    pub rows: Vec<Span>,
    /// The second text of each pair, and each row's target. Empty if the records have none.
    pub second_texts: StringColumn,
    pub targets: StringColumn,
    /// The encoded conversations of a chat's rows, and then any rejected ones. The text of such a
    /// row is its prompt.
    pub chats: Vec<FlaggedRows>,
    /// The number of fields of the record that is being added.
    pub field_count: usize,
    /// The first line of each row, counted from 0 in its segment.
    pub lines: Vec<u32>,
    pub segment_counts: Vec<SegmentCounts>,
    pub bytes: usize,
    /// The label of each row. An empty string means no label. Several classes or tags have a
    /// [`WORD_SEPARATOR`](shardc_reader::format::manifest::WORD_SEPARATOR) after each.
    pub classes: StringColumn,
    /// The values of each `--keep` field, as text.
    pub kept: Vec<StringColumn>,
    /// The `--keep` fields of a Parquet or Arrow input. `lines` gives each row's index in these
    /// arrays.
    pub kept_arrays: Vec<ArrayRef>,
    pub stats: TextStats,
}

impl Documents {
    /// Returns the text of each row. `text` is the buffer that the row spans point into.
    pub fn texts<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> + Clone {
        self.rows.iter().map(move |&[start, end]| &text[start as usize..end as usize])
    }

    /// Starts a new segment of `lines` lines.
    pub fn begin_segment(&mut self, segment: &Segment, lines: usize) {
        self.segment_counts.push(SegmentCounts::new(segment, lines));
        self.bytes += segment.range.len();
    }

    /// Returns the counts of the current segment.
    pub fn segment_count(&mut self) -> &mut SegmentCounts {
        self.segment_counts.last_mut().expect("a segment was begun")
    }

    pub fn push_text(&mut self, text: &str, line: u32) {
        let start = self.text.len();
        self.text.extend([text, "\n"]);
        self.rows.push([start as u32, (start + text.len()) as u32]);
        self.lines.push(line);
    }

    /// Records `error` against a row that was already accepted, so that the build fails at its
    /// line.
    pub fn fail_row(&mut self, row: usize, error: RecordError) {
        SegmentCounts::fail_row(&mut self.segment_counts, row, self.lines[row], error);
    }

    /// Returns the rows whose entry in `destinations` is `destination`. Skipped and rejected
    /// records, and the characters that a chat's tokenizer dropped, are counted under destination 0.
    pub fn select(&self, text: &str, destination: usize, destinations: &[usize]) -> Self {
        let kept = self.kept.iter().map(|_| StringColumn::default()).collect();
        let bytes = if destination == 0 { self.bytes } else { 0 };
        let mut selected =
            Self { kept, kept_arrays: self.kept_arrays.clone(), bytes, ..Self::default() };
        let chats = self.chats.iter().map(|all| FlaggedRows {
            dropped: if destination == 0 { all.dropped } else { 0 },
            ..all.select(|row| destinations[row] == destination)
        });
        selected.chats = chats.collect();
        let mut rows = self.texts(text).enumerate();
        for segment_count in &self.segment_counts {
            let before = selected.rows.len();
            for (row, text) in rows
                .by_ref()
                .take(segment_count.rows as usize)
                .filter(|r| destinations[r.0] == destination)
            {
                selected.push_text(text, self.lines[row]);
                let from = [&self.classes].into_iter().chain(&self.kept);
                let columns =
                    [&mut selected.classes].into_iter().chain(&mut selected.kept).zip(from);
                for (to, from) in columns.filter(|(_, from)| !from.spans.is_empty()) {
                    to.push(&[from.get(row)]);
                }
                let others = [
                    (&mut selected.second_texts, &self.second_texts),
                    (&mut selected.targets, &self.targets),
                ];
                for (to, from) in others.into_iter().filter(|(_, from)| !from.spans.is_empty()) {
                    to.push_line(from.get(row));
                }
            }
            selected
                .segment_counts
                .push(segment_count.for_destination(destination, selected.rows.len() - before));
        }
        selected
    }
}
