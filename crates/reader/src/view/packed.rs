//! The view `packed`: fixed-length windows over a *stream* of all rows concatenated, each with its
//! markers.
//!
//! Every row has the same number of markers, so a row's position in the stream follows from its
//! offset and its number, and a search of the stored offsets finds any window.

use std::mem::take;
use std::ops::Range;

use super::lists::List;
use super::mask::MASK;
use super::{About, Fill, Packed, Request, Tail};
use crate::batch::{Form, Piece, Segment, reserve};
use crate::format::manifest::{IDS, Template};
use crate::row_index::RowIndex;
use crate::split::Run;
use crate::value::{Id, any_width};
use crate::{Batch, Element, Result, Split};

/// The minimum number of rows per index entry. Short runs, such as `select` makes, share an entry.
const STRETCH_ROWS: usize = 16;
const SHORT: usize = 16;
const POSITIONS: &str = "positions";
const SEGMENTS: &str = "segments";

#[derive(Debug)]
pub(super) struct PackedView {
    about: About,
    split: Split,
    length: usize,
    stride: usize,
    /// The markers that the view adds. At most one follows a row.
    template: Template,
    ids: List,
    /// The lists that run along `ids`.
    lists: Vec<List>,
    /// The index from stream positions to stretches. A stretch is one or more whole runs.
    stretches: RowIndex,
    /// The first row of each stretch.
    first_rows: Vec<usize>,
}

/// One window of a batch that is being written.
struct Window<'a, T> {
    ids: &'a mut [T],
    positions: &'a mut [T],
    segments: &'a mut [T],
    /// The number of positions written so far.
    filled: usize,
    /// The number of rows written so far.
    rows: i32,
}

impl PackedView {
    pub fn new(split: Split, spec: Packed, template: Template) -> Result<Self> {
        let (ids, mut lists) =
            List::all(&split, |column| column.along.as_deref() == Some(IDS), &spec.pads)?;
        for List { column, .. } in &mut lists {
            if [POSITIONS, SEGMENTS, MASK].contains(&&column.name[..]) {
                column.name.insert_str(0, "stored_");
            }
        }
        let (mut first_rows, mut lengths, mut row) = (Vec::new(), Vec::new(), 0);
        while row < split.len() {
            let (first, mut length) = (row, 0);
            while row < split.len() && row - first < STRETCH_ROWS {
                let run = split.run(row)?;
                length += streamed(&run, &template).ok_or_else(|| split.unreadable(row))?;
                row += run.rows;
            }
            first_rows.push(first);
            lengths.push(length);
        }
        let stretches = RowIndex::new(lengths.into_iter());
        let total = stretches.rows();
        let Packed { length, stride, tail, .. } = spec;
        let windows = match tail {
            Tail::Drop => total.checked_sub(length).map_or(0, |rest| rest / stride + 1),
            Tail::Pad => {
                let to_reach_the_end = total.saturating_sub(length).div_ceil(stride) + 1;
                to_reach_the_end.min(total.div_ceil(stride))
            }
        };
        let about = About::new(&split, spec, windows);
        Ok(Self { about, split, length, stride, template, ids, lists, stretches, first_rows })
    }

    /// Advances `cursor` to the row in which its window begins, and prefetches the window's ids.
    /// Here `cursor.skip` counts stream positions.
    fn seek(&self, piece: &mut Piece, request: Request) -> Result<()> {
        loop {
            let first = piece.row;
            let unreadable = || self.split.unreadable(first);
            let run = self.split.run(first)?;
            let length = streamed(&run, &self.template).ok_or_else(unreadable)?;
            if piece.skip >= length {
                piece.row += run.rows;
                piece.skip -= length;
                continue;
            }
            let (row, before) =
                run.find(piece.skip, self.template.margin()).ok_or_else(unreadable)?;
            piece.row += row;
            piece.skip -= before;
            let skipped_ids = piece.skip.saturating_sub(self.template.before.len());
            let start = run.start(row).ok_or_else(unreadable)?.saturating_add(skipped_ids);
            run.values().ask(start..start.saturating_add(self.length), request.ahead);
            return Ok(());
        }
    }

    /// Writes rows, from the given row and offset on, until `window` is full. Calls `on_row` for
    /// each.
    fn write<T: Copy + From<i32>>(
        &self,
        Piece { mut row, mut skip, .. }: Piece,
        window: &mut Window<T>,
        mut note: impl FnMut(Segment),
    ) -> Result<()> {
        while window.filled < self.length && row < self.split.len() {
            let run = self.split.run(row)?;
            let written = self.write_run(&run, take(&mut skip), window, |segment| {
                note(Segment { row: row + segment.row, ..segment })
            });
            written.ok_or_else(|| self.split.unreadable(row))?;
            row += run.rows;
        }
        Ok(())
    }

    /// Writes the rows of one run to `window`, omitting the first `skip` positions. Returns `None`
    /// if the run is corrupt.
    #[inline(always)]
    fn write_run<T: Copy + From<i32>>(
        &self,
        run: &Run,
        mut skip: usize,
        window: &mut Window<T>,
        mut note: impl FnMut(Segment),
    ) -> Option<()> {
        let Template { before, after } = &self.template;
        // Check all the ids that can fit in the window at once.
        let first_row = run.first_span()?;
        let first = first_row.end.min(first_row.start + skip.saturating_sub(before.len()));
        let end = run.start(run.rows)?.min(first + self.length - window.filled);
        any_width!(run.values().get(first..end)?, values => run.scan(
            #[inline(always)]
            |row, span| {
                let before = before.get(take(&mut skip)..).unwrap_or_default();
                let ids = span.start.max(first) - first..span.end.min(end) - first;
                let (slots, markers) = window.write_row(before, &values[ids.start..], ids.len(), after);
                let start = span.start.max(first) - span.start;
                let steps = start..start + slots.len();
                note(Segment { row, is_cut: steps.end < span.len(), kept_end: 0..0, steps, slot: slots.start, markers });
                window.filled < self.length
            }
        ))?;
        Some(())
    }

    fn fill_as<T: Element + Default + From<i32>>(
        &self,
        request: Request,
        batch: &mut Batch,
    ) -> Result<()> {
        let Request { examples, ahead, .. } = request;
        let rows = examples.len();
        let length = self.length;
        let mut ids = batch.stale::<T>(rows, length)?;
        let mut positions = batch.stale::<T>(rows, length)?;
        let mut segments = batch.stale::<T>(rows, length)?;
        let mut mask = batch.filled(rows, length, true)?;

        let mut placed = take(&mut batch.scratch.ids_segments);
        let pieces = &mut batch.scratch.pieces;
        placed.clear();
        pieces.clear();
        reserve(pieces, rows)?;
        for &example in examples {
            let found = self.stretches.find(example * self.stride);
            let (stretch, skip) = found.expect("every window starts in the stream");
            let row = self.first_rows[stretch];
            self.split.run(row)?.ask_offsets(usize::MAX, ahead);
            pieces.push(Piece { example, count: 1, row, skip });
        }
        pieces.iter_mut().try_for_each(|piece| self.seek(piece, request))?;
        for (number, &piece) in pieces.iter().enumerate() {
            let own = number * length..(number + 1) * length;
            let mut window = Window {
                ids: &mut ids[own.clone()],
                positions: &mut positions[own.clone()],
                segments: &mut segments[own.clone()],
                filled: 0,
                rows: 0,
            };
            if self.lists.is_empty() {
                self.write(piece, &mut window, |_| ())?;
            } else {
                reserve(&mut placed, length)?;
                self.write(piece, &mut window, |s| {
                    placed.push(Segment { slot: own.start + s.slot, ..s })
                })?;
            }
            window.pad(self.ids.pad as i32);
            mask[own][window.filled..].fill(false);
        }

        let form = Form::Fixed(length);
        batch.push(IDS, form, ids);
        batch.code_last(self.ids.column.table.as_deref());
        let located = self.split.all_located(placed.iter().map(|segment| segment.row))?;
        self.lists.iter().try_for_each(|list| list.ask(&located, &placed, ahead))?;
        for list in &self.lists {
            list.push(&located, &placed, [rows, length], form, batch)?;
        }
        batch.scratch.ids_segments = placed;
        batch.push(POSITIONS, form, positions);
        batch.push(SEGMENTS, form, segments);
        batch.push(MASK, form, mask);
        Ok(())
    }
}

/// Returns the number of stream positions that `run` occupies.
fn streamed(run: &Run, template: &Template) -> Option<usize> {
    Some(run.tokens()? + run.rows * template.margin())
}

impl<T: Copy + From<i32>> Window<'_, T> {
    /// Writes as much of a row as fits. The row's ids are `ids[..len]`. Returns their range in the
    /// window, and how many of the markers `before` and `after` fit.
    ///
    /// A short row is written as [`SHORT`] values, and later rows overwrite the excess: a
    /// fixed-size copy has no branch to mispredict.
    #[inline(always)]
    fn write_row(
        &mut self,
        before: &[i32],
        ids: &[impl Id],
        len: usize,
        after: &[i32],
    ) -> (Range<usize>, [usize; 2]) {
        let first = self.filled;
        let start = first + if before.is_empty() { 0 } else { self.put(first, before) };
        let end = start
            + match ids.first_chunk::<SHORT>().zip(self.ids[start..].first_chunk_mut()) {
                Some((ids, out)) if len <= SHORT => {
                    *out = ids.map(|id| T::from(id.into()));
                    len
                }
                _ => self.put(start, &ids[..len]),
            };
        self.filled = end;
        if let (Some(&marker), Some(slot)) = (after.first(), self.ids.get_mut(end)) {
            *slot = marker.into();
            self.filled += 1;
        }
        let own = first..self.filled;
        self.rows += i32::from(!own.is_empty());
        match self.positions[first..]
            .first_chunk_mut()
            .zip(self.segments[first..].first_chunk_mut())
        {
            Some((positions, segments)) if own.len() <= SHORT => {
                *positions = std::array::from_fn::<_, SHORT, _>(|at| T::from(at as i32));
                *segments = [T::from(self.rows); SHORT];
            }
            _ => {
                self.positions[own.clone()]
                    .iter_mut()
                    .zip(0..)
                    .for_each(|(slot, at)| *slot = T::from(at));
                self.segments[own].fill(self.rows.into());
            }
        }
        (start..end, [start - first, self.filled - end])
    }

    /// Copies as many of `ids` as fit from `start` on, and returns how many.
    #[inline(always)]
    fn put(&mut self, start: usize, ids: &[impl Id]) -> usize {
        let out = &mut self.ids[start..];
        out.iter_mut().zip(ids).for_each(|(slot, &id)| *slot = T::from(id.into()));
        ids.len().min(out.len())
    }

    fn pad(&mut self, id: i32) {
        self.ids[self.filled..].fill(id.into());
        self.positions[self.filled..].fill(0.into());
        self.segments[self.filled..].fill(0.into());
    }
}

impl Fill for PackedView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        match batch.is_wide {
            true => self.fill_as::<i64>(request, batch),
            false => self.fill_as::<i32>(request, batch),
        }
    }
}
