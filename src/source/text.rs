//! Plain text: a line, a paragraph or a file becomes a list of word ids.

use rayon::prelude::*;
use shardc_reader::format::manifest::{Column, IDS, Type, VOCAB};

use super::{Batch, Source, Tally};
use crate::cells::Cells;
use crate::input::{Block, Fault, Framing, Segment, is_blank};
use crate::pool::Pool;
use crate::tokenize::{self, Positions, Span, Splitter};
use crate::vocab::{Lexicon, Recipe, Vocabulary};
use crate::{Blank, Options, Result, Rows, write};

/// This much text is split at a time, so that its words are still in the cache when they are counted.
const RUN_BYTES: usize = 128 << 10;
/// A longer row is shared among threads.
const LONG_ROW: usize = 1 << 20;

pub(super) struct Text {
    unit: Rows,
    blank: Blank,
    splitter: Splitter,
    recipe: Recipe,
    finders: Pool<RowFinder>,
    scratch: Pool<tokenize::Scratch>,
}

impl Text {
    pub fn new(options: &Options, imported: Option<Vocabulary>) -> Result<Self> {
        Ok(Self {
            unit: options.rows.unwrap_or_default(),
            blank: options.blank.unwrap_or_default(),
            splitter: Splitter::new(options),
            recipe: Recipe::new(options, imported)?,
            finders: Pool::default(),
            scratch: Pool::default(),
        })
    }

    /// Appends the rows of a segment to `found.rows` and their lines to `lines`. Rejected and
    /// skipped records are overwritten with spaces, so that the block is then valid text, with only
    /// white space between its rows.
    fn find_rows(
        &self,
        segment: &Segment,
        buffer: &mut [u8],
        found: &mut RowFinder,
        lines: &mut Vec<u32>,
    ) -> Tally {
        let mut tally = Tally::default();
        if let Some(fault) = segment.fault {
            tally.rejected.push((0, fault));
            return tally;
        }
        let text = &mut buffer[segment.range.clone()];
        let RowFinder { line_ends, rows } = found;
        let line_ends = line_ends.line_ends(text);
        tally.lines = line_ends.len() as u32;
        let suspect = Fault::find(text, segment.stream.encoding).is_some();
        let offset = segment.range.start as u32;
        records(self.unit, text, line_ends, |record, [start, end], line| {
            if suspect && let Some((at, fault)) = Fault::find(record, segment.stream.encoding) {
                let lines_before = memchr::memchr_iter(b'\n', &record[..at]).count();
                tally.rejected.push((line + lines_before as u32, fault));
                record.fill(b' ');
            } else if self.blank == Blank::Skip && self.splitter.is_blank(record) {
                tally.skipped += 1;
                record.fill(b' ');
            } else {
                tally.rows += 1;
                rows.push([offset + start, offset + end]);
                lines.push(line);
            }
        });
        tally
    }

    fn encode(
        &self,
        text: &str,
        mut rows: &mut [Span],
        lexicon: &Lexicon,
        counted: bool,
    ) -> Result<Cells> {
        let encode = |text: &str, rows: &[Span], ids: &mut Vec<i32>, lengths: &mut Vec<u32>| {
            self.scratch.with(|scratch| {
                let (text, words) = self.splitter.split(text, rows, scratch, lengths);
                lexicon.intern(text.as_bytes(), words, counted, ids)
            })
        };
        let (mut ids, mut lengths) =
            (Vec::with_capacity(text.len() / 6), Vec::with_capacity(rows.len()));
        while let Some(&[start, _]) = rows.first() {
            let fitting = rows.partition_point(|[_, end]| (end - start) as usize <= RUN_BYTES);
            let run;
            (run, rows) = rows.split_at_mut(fitting.max(1));
            let text = &text[start as usize..run[run.len() - 1][1] as usize];
            if text.len() <= LONG_ROW {
                run.as_flattened_mut().iter_mut().for_each(|at| *at -= start);
                encode(text, run, &mut ids, &mut lengths)?;
                continue;
            }
            let parts = self.splitter.parts(text, RUN_BYTES).into_par_iter().map(|part| {
                let mut ids = Vec::new();
                encode(part, &[[0, part.len() as u32]], &mut ids, &mut Vec::new()).map(|()| ids)
            });
            let before = ids.len();
            parts.collect::<Result<Vec<_>>>()?.into_iter().for_each(|part| ids.extend(part));
            lengths.push((ids.len() - before) as u32);
        }
        Ok(Cells::lists(ids, lengths))
    }
}

impl Source for Text {
    fn columns(&self) -> Vec<Column> {
        vec![Column { table: Some(VOCAB.into()), ..write::mapped(IDS, Type::Int32List) }]
    }

    fn tables(&self) -> Vec<(&'static str, &Recipe)> {
        vec![(VOCAB, &self.recipe)]
    }

    fn framing(&self) -> Framing {
        match self.unit {
            Rows::Line => Framing::LineEnd,
            Rows::Paragraph => Framing::BlankLine,
            Rows::File => Framing::FileEnd,
        }
    }

    fn parse(&self, block: &mut Block, lexicons: &[Lexicon], counted: bool) -> Result<Batch> {
        self.finders.with(|found| {
            found.rows.clear();
            let mut lines = Vec::new();
            let segments = block.segments.iter();
            let tallies =
                segments.map(|s| self.find_rows(s, &mut block.buffer, found, &mut lines)).collect();
            let text = simdutf8::basic::from_utf8(&block.buffer[..block.len()]);
            let text = text.expect("records with invalid bytes were overwritten");
            let ids = self.encode(text, &mut found.rows, &lexicons[0], counted)?;
            Ok(Batch { columns: vec![ids], lines, tallies })
        })
    }
}

#[derive(Debug, Default)]
struct RowFinder {
    line_ends: Positions,
    rows: Vec<Span>,
}

/// Calls `visit` with each record of `text`, without its last line end, its span and its first line.
#[inline(always)]
fn records(
    unit: Rows,
    text: &mut [u8],
    line_ends: &[u32],
    mut visit: impl FnMut(&mut [u8], Span, u32),
) {
    let range = |[start, end]: Span| start as usize..end as usize;
    let line =
        |i: usize| [i.checked_sub(1).map_or(0, |before| line_ends[before] + 1), line_ends[i]];
    if unit == Rows::File {
        let end = text.iter().rposition(|&byte| byte != b'\n').map_or(0, |last| last + 1);
        return visit(&mut text[..end], [0, end as u32], 0);
    }
    let mut next = 0;
    while next < line_ends.len() {
        let first = next;
        let mut span = line(first);
        next += 1;
        if unit == Rows::Paragraph {
            if is_blank(&text[range(span)]) {
                continue;
            }
            while next < line_ends.len() && !is_blank(&text[range(line(next))]) {
                span[1] = line_ends[next];
                next += 1;
            }
        }
        visit(&mut text[range(span)], span, first as u32);
    }
}
