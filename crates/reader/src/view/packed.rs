//! The view `packed`: fixed-length windows over a *stream* of all rows concatenated, each with its
//! markers.
//!
//! Every row has the same number of markers, so a row's position in the stream follows from its
//! offset and its number, and a search of the stored offsets finds any window.

use std::mem::take;
use std::ops::Range;

use super::lists::PaddedList;
use super::mask::MASK;
use super::{Fill, FillRequest, Packed, Tail, ViewInfo};
use crate::Batch;
use crate::Element;
use crate::Error;
use crate::Result;
use crate::Split;
use crate::batch::{ExampleRun, Form, Placement, reserve};
use crate::format::manifest::{IDS, Template};
use crate::part::Part;
use crate::row_index::RowIndex;
use crate::split::Run;
use crate::value::{Id, any_width};

/// The minimum number of rows per index entry. Short runs, such as `select` makes, share an entry.
const STRETCH_ROWS: usize = 16;
const SHORT: usize = 16;
pub(super) const POSITIONS: &str = "positions";
pub(super) const SEGMENTS: &str = "segments";

#[derive(Debug)]
pub(super) struct PackedView {
    info: ViewInfo,
    length: usize,
    stride: usize,
    /// The markers that the view adds. At most one follows a row.
    template: Template,
    ids: PaddedList,
    /// The lists that run along `ids`.
    lists: Vec<PaddedList>,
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

/// Returns the column `ids`, and the lists that are packed along it.
pub(super) fn packed_lists(split: &Split, spec: &Packed) -> Result<(PaddedList, Vec<PaddedList>)> {
    for column in split.schema().columns.iter() {
        let sequence = column.along.as_deref().filter(|_| column.is_loss);
        let second = sequence.or(column.takes_markers.then_some(&column.name[..]));
        if let Some(name) = second.filter(|&name| name != IDS) {
            return Err(Error::request(format!(
                "each row has the sequences ids and {name}, but a packed window holds one. Use the \
                 padded view; a loader's max_tokens keeps its padding small"
            )));
        }
    }
    let (ids, mut lists) = PaddedList::all_beside(
        split,
        split.schema().ids,
        |column| column.along.as_deref() == Some(IDS),
        &spec.pads,
    )?;
    for PaddedList { column, .. } in &mut lists {
        if [POSITIONS, SEGMENTS, MASK].contains(&&column.name[..]) {
            column.name.insert_str(0, "stored_");
        }
    }
    Ok((ids, lists))
}

/// Divides the rows into stretches. Returns the first row of each, and its length in the stream.
///
/// A stretch of a remote split stays within one shard, so that finding a window opens no other.
fn find_stretches(split: &Split, template: &Template) -> Result<(Vec<usize>, Vec<usize>)> {
    let (mut first_rows, mut lengths) = (Vec::new(), Vec::new());
    let mut last_shard = None;
    let has_shard_runs = split.is_remote() && !split.has_selection();
    let mut row = 0;
    while row < split.len() {
        let (rows, ids, shard) = if split.is_remote() {
            let run = split.shard_run(row)?;
            (run.rows, split.count_ids(row..row + run.rows)?, Some(run.key()))
        } else {
            let run = split.run(row)?;
            (run.rows, run.tokens().ok_or_else(|| split.damage_error(row))?, None)
        };
        if has_shard_runs
            || shard != last_shard
            || first_rows.last().is_none_or(|first| row - first >= STRETCH_ROWS)
        {
            first_rows.push(row);
            lengths.push(0);
        }
        lengths[first_rows.len() - 1] += ids + rows * template.margin();
        (row, last_shard) = (row + rows, shard);
    }
    Ok((first_rows, lengths))
}

impl PackedView {
    pub fn new(split: Split, spec: Packed, template: Template) -> Result<Self> {
        let (ids, lists) = packed_lists(&split, &spec)?;
        let (first_rows, lengths) = find_stretches(&split, &template)?;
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
        let info = ViewInfo::new(&split, spec, windows);
        Ok(Self { info, length, stride, template, ids, lists, stretches, first_rows })
    }

    /// Advances `cursor` to the row in which its window begins, and prefetches the window's ids.
    /// Here `cursor.skip` counts stream positions.
    fn seek(&self, cursor: &mut ExampleRun, request: FillRequest) -> Result<()> {
        let split = request.split;
        loop {
            let first = cursor.row;
            let unreadable = || split.damage_error(first);
            let run = split.run(first)?;
            let length = stream_len(&run, &self.template).ok_or_else(unreadable)?;
            if cursor.skip >= length {
                cursor.row += run.rows;
                cursor.skip -= length;
                continue;
            }
            let (row, before) =
                run.find(cursor.skip, self.template.margin()).ok_or_else(unreadable)?;
            cursor.row += row;
            cursor.skip -= before;
            let skipped_ids = cursor.skip.saturating_sub(self.template.before.len());
            let start = run.start(row).ok_or_else(unreadable)?.saturating_add(skipped_ids);
            run.values().prefetch(start..start.saturating_add(self.length), request.prefetch);
            return Ok(());
        }
    }

    /// Writes rows, from the given row and offset on, until `window` is full. Calls `on_row` for
    /// each.
    fn write<T: Copy + From<i32>>(
        &self,
        split: &Split,
        ExampleRun { mut row, mut skip, .. }: ExampleRun,
        window: &mut Window<T>,
        mut on_row: impl FnMut(Placement),
    ) -> Result<()> {
        while window.filled < self.length && row < split.len() {
            let run = split.run(row)?;
            let written = self.write_run(&run, take(&mut skip), window, |placement| {
                on_row(Placement { row: row + placement.row, ..placement })
            });
            written.ok_or_else(|| split.damage_error(row))?;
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
        mut on_row: impl FnMut(Placement),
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
                on_row(Placement::new(row, steps, span.len(), slots.start, markers));
                window.filled < self.length
            }
        ))?;
        Some(())
    }

    fn fill_as<T: Element + Default + From<i32>>(
        &self,
        request: FillRequest,
        batch: &mut Batch,
    ) -> Result<()> {
        let FillRequest { split, examples, prefetch, .. } = request;
        let rows = examples.len();
        let length = self.length;
        let mut ids = batch.dirty_buffer::<T>(rows, length)?;
        let mut positions = batch.dirty_buffer::<T>(rows, length)?;
        let mut segments = batch.dirty_buffer::<T>(rows, length)?;
        let mut mask = batch.filled(rows, length, true)?;

        let mut placements = take(&mut batch.scratch.ids_placements);
        let cursors = &mut batch.scratch.example_runs;
        placements.clear();
        cursors.clear();
        reserve(cursors, rows)?;
        for &example in examples {
            let found = self.stretches.find(example * self.stride);
            let (stretch, skip) = found.expect("every window starts in the stream");
            let row = self.first_rows[stretch];
            if split.is_remote() {
                split.open_whole_shard(row)?;
            }
            split.run(row)?.prefetch_offsets(usize::MAX, prefetch);
            cursors.push(ExampleRun { example, count: 1, row, skip });
        }
        cursors.iter_mut().try_for_each(|cursor| self.seek(cursor, request))?;
        for (number, &cursor) in cursors.iter().enumerate() {
            let range = number * length..(number + 1) * length;
            let mut window = Window {
                ids: &mut ids[range.clone()],
                positions: &mut positions[range.clone()],
                segments: &mut segments[range.clone()],
                filled: 0,
                rows: 0,
            };
            if self.lists.is_empty() {
                self.write(split, cursor, &mut window, |_| ())?;
            } else {
                reserve(&mut placements, length)?;
                self.write(split, cursor, &mut window, |s| {
                    placements.push(Placement { slot: range.start + s.slot, ..s })
                })?;
            }
            window.pad(self.ids.pad as i32);
            mask[range][window.filled..].fill(false);
        }

        let form = Form::Fixed(length);
        batch.push(IDS, form, ids);
        batch.set_last_table(self.ids.column.table.as_deref());
        let located = split.locate_rows(placements.iter().map(|placement| placement.row))?;
        self.lists.iter().try_for_each(|list| list.prefetch(&located, &placements, prefetch))?;
        for list in &self.lists {
            list.push(&located, &placements, [rows, length], form, batch)?;
        }
        batch.scratch.ids_placements = placements;
        batch.push(POSITIONS, form, positions);
        batch.push(SEGMENTS, form, segments);
        batch.push(MASK, form, mask);
        Ok(())
    }
}

/// Returns the number of stream positions that `run` occupies.
fn stream_len(run: &Run, template: &Template) -> Option<usize> {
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
        let range = first..self.filled;
        self.rows += i32::from(!range.is_empty());
        match self.positions[first..]
            .first_chunk_mut()
            .zip(self.segments[first..].first_chunk_mut())
        {
            Some((positions, segments)) if range.len() <= SHORT => {
                *positions = std::array::from_fn::<_, SHORT, _>(|at| T::from(at as i32));
                *segments = [T::from(self.rows); SHORT];
            }
            _ => {
                self.positions[range.clone()]
                    .iter_mut()
                    .zip(0..)
                    .for_each(|(slot, at)| *slot = T::from(at));
                self.segments[range].fill(self.rows.into());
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
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    /// A window may run on into the next shard, of which only the start is fetched. `fill` opens
    /// the shards in which windows begin.
    fn filled_part(&self) -> Part {
        if self.info.split().has_selection() { Part::Whole } else { Part::Start(self.length) }
    }

    fn examples_before(&self, rows: &[usize]) -> Result<Vec<Vec<usize>>> {
        let mut counts = Vec::new();
        let (mut previous, mut ids) = (0, 0);
        for &row in rows {
            ids += self.info.split().count_ids(previous..row)?;
            let position = ids + row * self.template.margin();
            counts.push(position.div_ceil(self.stride).min(self.info.len));
            previous = row;
        }
        Ok(vec![counts])
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        if batch.is_wide {
            self.fill_as::<i64>(request, batch)
        } else {
            self.fill_as::<i32>(request, batch)
        }
    }

    fn widths(&self, request: FillRequest, widths: &mut Vec<usize>) -> Result<()> {
        widths.extend(request.examples.iter().map(|_| self.length));
        Ok(())
    }
}
