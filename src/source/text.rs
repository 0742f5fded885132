//! Plain text: a line, a paragraph or a file becomes a list of word ids.

use rayon::prelude::*;
use shardc_reader::format::manifest::{Column, IDS, Type, VOCAB};

use super::records::Records;
use super::{Batch, Reading, Tally, Textual};
use crate::cells::Cells;
use crate::input::{Block, Fault, Framing, Segment, sound_text};
use crate::memory::{Pool, resize};
use crate::tokenize::{self, Positions, Span, Splitter};
use crate::vocab::{Lexicon, Recipe, Tables};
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
    finders: Pool<Found>,
    scratch: Pool<tokenize::Scratch>,
}

impl Text {
    pub fn new(options: &Options, mut imported: Tables) -> Result<Self> {
        Ok(Self {
            unit: options.rows.unwrap_or_default(),
            blank: options.blank.unwrap_or_default(),
            splitter: Splitter::new(options),
            recipe: Recipe::words(options, imported.remove(VOCAB))?,
            finders: Pool::default(),
            scratch: Pool::default(),
        })
    }

    /// Adds the records of a segment to `found`. Only if `suspect` is each one checked for faults.
    fn find_rows(
        &self,
        segment: &Segment,
        buffer: &[u8],
        suspect: bool,
        found: &mut Found,
        lines: &mut Vec<u32>,
    ) -> Tally {
        let text = &buffer[segment.range.clone()];
        let line_ends = found.line_ends.line_ends(text);
        let mut tally = Tally::new(segment, line_ends.len());
        if segment.fault.is_some() {
            return tally;
        }
        let offset = segment.range.start as u32;
        for ([start, end], line) in Records::new(self.unit, text, line_ends) {
            let (record, span) =
                (&text[start as usize..end as usize], [offset + start, offset + end]);
            if suspect && let Err((below, fault)) = Fault::check(record, segment.stream.encoding) {
                tally.rejected.push((line + below, fault));
                found.rejected.push(span);
            } else if self.blank == Blank::Skip && self.splitter.is_blank(record) {
                tally.skipped += 1;
            } else {
                tally.rows += 1;
                found.rows.push(span);
                lines.push(line);
            }
        }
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
            join(&parts.collect::<Result<Vec<_>>>()?, &mut ids);
            lengths.push((ids.len() - before) as u32);
        }
        Ok(Cells::lists(ids, lengths))
    }
}

fn join(parts: &[Vec<i32>], ids: &mut Vec<i32>) {
    let start = ids.len();
    resize(ids, start + parts.iter().map(Vec::len).sum::<usize>());
    let mut rest = &mut ids[start..];
    let places: Vec<_> = parts.iter().filter_map(|part| rest.split_off_mut(..part.len())).collect();
    places.into_par_iter().zip(parts).for_each(|(place, part)| place.copy_from_slice(part));
}

impl Textual for Text {
    fn columns(&self) -> Vec<Column> {
        vec![write::coded(IDS, Type::Int32List, VOCAB)]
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

    fn parse(&self, block: &mut Block, reading: Reading) -> Result<Batch> {
        let length = block.len();
        let bytes = &mut block.buffer[..length];
        let sound = sound_text(bytes);
        let mut found = self.finders.take();
        let mut lines = Vec::with_capacity(found.rows.len() * 9 / 8);
        found.rows.clear();
        let find =
            |segment| self.find_rows(segment, bytes, sound.is_none(), &mut found, &mut lines);
        let tallies = block.segments.iter().map(find).collect();
        let text = match sound {
            Some(text) => text,
            None => {
                // The splitter wants valid text, with only white space between its rows.
                for [start, end] in found.rejected.drain(..) {
                    bytes[start as usize..end as usize].fill(b' ');
                }
                simdutf8::basic::from_utf8(bytes).expect("every fault was overwritten")
            }
        };
        let ids = self.encode(text, &mut found.rows, &reading.lexicons[0], reading.counted)?;
        self.finders.put(found);
        Ok(Batch::new(vec![ids], lines, tallies))
    }
}

/// The records of a block, and the working memory to find them.
#[derive(Debug, Default)]
struct Found {
    line_ends: Positions,
    rows: Vec<Span>,
    rejected: Vec<Span>,
}
