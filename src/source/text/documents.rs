//! The records of one block that become rows, and the rules by which they do.

use arrow_array::ArrayRef;

use super::value::{Value, ValueType};
use super::{Classes, Findings, Kept};
use crate::input::{Fault, Segment, Stream};
use crate::memory::{MAX_RECORD, Pool};
use crate::printing::quoted;
use crate::source::{Tally, is_huge};
use crate::tokenize::{Span, Splitter};
use crate::{Blank, Options, Rows};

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

    fn push_text(&mut self, text: &str, line: u32) {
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

/// Decides what becomes of each record.
pub(super) struct Reader {
    pub unit: Rows,
    pub is_lossy: bool,
    blank: Blank,
    splitter: Splitter,
    field: String,
    pub classes: Option<Classes>,
    pub kept: Vec<Kept>,
    pool: Pool<Documents>,
}

impl Reader {
    pub fn new(options: &Options, classes: Option<Classes>, kept: Vec<Kept>) -> Self {
        Self {
            unit: options.rows.unwrap_or_default(),
            is_lossy: options.lossy == Some(true),
            blank: options.blank.unwrap_or_default(),
            splitter: Splitter::new(options),
            field: options.text_field().into(),
            classes,
            kept,
            pool: Pool::default(),
        }
    }

    /// None yet, in memory that may have been used before.
    pub fn documents(&self) -> Documents {
        let Documents { mut text, mut rows, mut lines, .. } = self.pool.take();
        text.clear();
        rows.clear();
        lines.clear();
        let kept = self.kept.iter().map(|_| Strings::default()).collect();
        Documents { text, rows, lines, kept, ..Documents::default() }
    }

    pub fn recycle(&self, Documents { text, rows, lines, .. }: Documents) {
        if !is_huge(text.capacity()) {
            self.pool.put(Documents { text, rows, lines, ..Documents::default() });
        }
    }

    /// The fields that are read from the records of `stream`, each with the flag that names it: the
    /// text, the class unless the file has one, and those that are kept.
    pub fn fields(&self, stream: &Stream) -> Vec<(&str, &'static str)> {
        let class = self.classes.iter().filter(|_| stream.origin.class.is_none());
        let class = class.map(|classes| (&classes.field[..], "--label-field"));
        let kept = self.kept.iter().map(|kept| (&kept.field[..], "--keep"));
        [(&self.field[..], "--field")].into_iter().chain(class).chain(kept).collect()
    }

    #[inline]
    pub fn skips(&self, text: &[u8]) -> bool {
        self.blank == Blank::Skip && self.splitter.is_blank(text)
    }

    /// Adds a record of the current segment, whose values are those of [`Self::fields`].
    pub fn add(&self, documents: &mut Documents, line: u32, values: Result<&[Value], Fault>) {
        match values.and_then(|values| self.admit(documents, line, values)) {
            Ok(true) => documents.tally().rows += 1,
            Ok(false) => documents.tally().skipped += 1,
            Err(fault) => documents.tally().rejected.push((line, fault)),
        }
    }

    fn admit(&self, documents: &mut Documents, line: u32, values: &[Value]) -> Result<bool, Fault> {
        let (own, kept) = values.split_at(values.len() - self.kept.len());
        let Value { ty: ValueType::String | ValueType::Unknown, text } = &own[0] else {
            let cause =
                format!("the field {} is {}, not text", quoted(&self.field), own[0].description());
            return Err(Fault::malformed(cause, "Name the text's field with --field"));
        };
        if documents.text.len() + text.len() > 3 * MAX_RECORD || text.len() > MAX_RECORD {
            return Err(Fault::TooLong);
        } else if self.skips(text.as_bytes()) {
            return Ok(false);
        }
        if let Some(classes) = &self.classes {
            let of_field = own
                .get(1)
                .map(|value| classes.of_value(value, &mut documents.findings))
                .transpose()?;
            let of_file =
                documents.tallies.last().and_then(|t| t.segment.stream.origin.class.as_deref());
            let Some(class) = of_field.unwrap_or(Some(of_file.unwrap_or(""))) else {
                return Ok(false);
            };
            documents.classes.push(&[class]);
        }
        documents.push_text(text, line);
        for ((kept, value), strings) in self.kept.iter().zip(kept).zip(&mut documents.kept) {
            kept.push(value, strings, &mut documents.findings);
        }
        Ok(true)
    }
}
