//! The view `packed`.
//!
//! It cuts windows from a *stream*: all rows, each followed by the end marker. A row's place in the
//! stream is its offset plus its number, so a search in the stored offsets finds any window.

use super::{About, Fill, Packed, Request, Tail};
use crate::batch::{Form, Piece};
use crate::format::manifest::IDS;
use crate::row_index::RowIndex;
use crate::split::Run;
use crate::value::{Id, any_width};
use crate::{Batch, Result, Role, Split};

/// Short runs, such as `select` makes, share an entry of the index until it has this many rows.
const STRETCH_ROWS: usize = 16;

#[derive(Debug)]
pub(super) struct PackedView {
    about: About,
    split: Split,
    spec: Packed,
    end: i32,
    /// The stream, in stretches of whole runs.
    stretches: RowIndex,
    /// The first row of each stretch.
    first_rows: Vec<usize>,
}

/// The part of a window that is still to be written.
struct Slots<'a> {
    ids: &'a mut [i32],
    positions: &'a mut [i32],
    segments: &'a mut [i32],
    /// How many are written.
    filled: usize,
    segment: i32,
}

impl PackedView {
    pub fn new(split: Split, spec: Packed) -> Result<Self> {
        let (mut first_rows, mut lengths, mut row) = (Vec::new(), Vec::new(), 0);
        while row < split.len() {
            let (first, mut length) = (row, 0);
            while row < split.len() && row - first < STRETCH_ROWS {
                let run = split.run(row)?;
                length += streamed(&run).ok_or_else(|| split.unreadable(row))?;
                row += run.rows;
            }
            first_rows.push(first);
            lengths.push(length);
        }
        let stretches = RowIndex::new(lengths.into_iter());
        let (total, Packed { length, stride, tail }) = (stretches.rows(), &spec);
        let windows = match tail {
            Tail::Drop => total.checked_sub(*length).map_or(0, |rest| rest / stride + 1),
            Tail::Pad => {
                let to_reach_the_end = total.saturating_sub(*length).div_ceil(*stride) + 1;
                to_reach_the_end.min(total.div_ceil(*stride))
            }
        };
        let about = About::new(&split, spec.clone(), windows);
        Ok(Self { about, end: split.marker(Role::End), split, spec, stretches, first_rows })
    }

    /// Moves `piece` on to the row in which it starts. Its `skip` counts places of the stream.
    fn seek(&self, piece: &mut Piece) -> Result<Run<'_>> {
        loop {
            let run = self.split.run(piece.row)?;
            let length = streamed(&run).ok_or_else(|| self.split.unreadable(piece.row))?;
            if piece.skip >= length {
                (piece.row, piece.skip) = (piece.row + run.rows, piece.skip - length);
                continue;
            }
            let first = run.start(0);
            let before = |row| run.start(row).wrapping_sub(first).wrapping_add(row);
            let (mut row, mut rows) = (0, run.rows);
            while rows > 1 {
                let middle = row + rows / 2;
                row = if before(middle) <= piece.skip { middle } else { row };
                rows -= rows / 2;
            }
            (piece.row, piece.skip) = (piece.row + row, piece.skip - before(row));
            return self.split.run(piece.row);
        }
    }

    fn write(&self, Piece { mut row, mut skip, .. }: Piece, slots: &mut Slots) -> Result<()> {
        while slots.filled < slots.ids.len() && row < self.split.len() {
            let run = self.split.run(row)?;
            any_width!(run.values(), values => slots.write(&run, values, skip, self.end))
                .map_err(|bad| self.split.unreadable(row + bad))?;
            (row, skip) = (row + run.rows, 0);
        }
        Ok(())
    }
}

/// The places of the stream that a run takes.
fn streamed(run: &Run) -> Option<usize> {
    Some(run.tokens()? + run.rows)
}

impl Slots<'_> {
    /// Writes rows of `run` until the window is full. The error is the number of a damaged row.
    #[inline]
    fn write<T: Id>(
        &mut self,
        run: &Run,
        values: &[T],
        skip: usize,
        end: i32,
    ) -> Result<(), usize> {
        let mut start = run.start(0).wrapping_add(skip);
        for row in 0..run.rows {
            let next = run.start(row + 1);
            let ids = values.get(start..next).ok_or(row)?;
            let own = self.filled..(self.filled + ids.len() + 1).min(self.ids.len());
            let out = &mut self.ids[own.clone()];
            out.iter_mut().zip(ids).for_each(|(slot, &id)| *slot = id.into());
            out.get_mut(ids.len()).into_iter().for_each(|slot| *slot = end);
            self.positions[own.clone()].iter_mut().zip(0..).for_each(|(slot, at)| *slot = at);
            self.segment += 1;
            self.segments[own.clone()].fill(self.segment);
            (self.filled, start) = (own.end, next);
            if self.filled == self.ids.len() {
                break;
            }
        }
        Ok(())
    }
}

impl Fill for PackedView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, Request { examples, ahead, .. }: Request, batch: &mut Batch) -> Result<()> {
        let (rows, length) = (examples.len(), self.spec.length);
        let mut ids = batch.filled(rows, length, self.split.marker(Role::Pad))?;
        let mut positions = batch.filled(rows, length, 0)?;
        let mut segments = batch.filled(rows, length, 0)?;
        let mut mask = batch.filled(rows, length, true)?;

        let pieces = &mut batch.scratch.pieces;
        pieces.clear();
        for &example in examples {
            let found = self.stretches.find(example * self.spec.stride);
            let (stretch, skip) = found.expect("every window starts in the stream");
            let row = self.first_rows[stretch];
            ahead.ask(self.split.run(row)?.offsets(usize::MAX));
            pieces.push(Piece { example, count: 1, row, skip });
        }
        for piece in pieces.iter_mut() {
            let run = self.seek(piece)?;
            let start = run.start(0).saturating_add(piece.skip);
            run.values().ask(start..start.saturating_add(length), ahead);
        }
        for (i, &piece) in pieces.iter().enumerate() {
            let own = i * length..(i + 1) * length;
            let mut slots = Slots {
                ids: &mut ids[own.clone()],
                positions: &mut positions[own.clone()],
                segments: &mut segments[own.clone()],
                filled: 0,
                segment: 0,
            };
            self.write(piece, &mut slots)?;
            mask[own][slots.filled..].fill(false);
        }
        let form = Form::Fixed(length);
        batch.push_words(IDS, form, ids);
        batch.push("positions", form, positions);
        batch.push("segments", form, segments);
        batch.push("mask", form, mask);
        Ok(())
    }
}
