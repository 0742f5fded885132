//! The view `padded`: each example is one row with its markers, truncated and padded to a common
//! width.

use std::collections::HashSet;
use std::mem::take;

use super::lists::PaddedList;
use super::mask::{MASK, mask};
use super::stored::{ExampleRows, StoredColumn, adds_source_row, push_source_row};
use super::truncation::Truncation;
use super::{Fill, FillRequest, Padded, Side, ViewInfo};
use crate::Batch;
use crate::Element;
use crate::Error;
use crate::Ids;
use crate::Result;
use crate::Split;
use crate::batch::{Form, Placement, check_size, reserve};
use crate::format::manifest::{IDS, Template};
use crate::mapping::{RowPadder, SPARE_ROOM};
use crate::split::Padding;

/// The name of the computed length column. It replaces a stored column of this name, which
/// truncation would make wrong.
const LENGTH: &str = "length";

#[derive(Debug)]
pub(super) struct PaddedView {
    info: ViewInfo,
    split: Split,
    max_len: usize,
    fixed: bool,
    /// The markers that the view adds.
    template: Template,
    side: Side,
    truncation: Truncation,
    /// The padding that the stored rows already have. The view strips it before truncating and
    /// padding.
    padding: Option<Padding>,
    ids: PaddedList,
    /// The faster way to write `ids`, if they have 32 bits and need no markers.
    padder: Option<RowPadder>,
    /// The other padded lists, each with the name of its mask if it is a separate sequence.
    lists: Vec<(PaddedList, Option<String>)>,
    /// The columns that are copied unchanged.
    others: Vec<StoredColumn>,
    adds_source_row: bool,
}

/// Returns the form of a column that is `width` wide and padded with `pad`.
pub(super) fn form(fixed: bool, width: usize, pad: f64) -> Form {
    if fixed { Form::Fixed(width) } else { Form::Padded(width, pad) }
}

impl PaddedView {
    pub fn new(
        split: Split,
        spec: Padded,
        template: Template,
        padding: Option<Padding>,
    ) -> Result<Self> {
        let mut others = StoredColumn::all(&split);
        let names: HashSet<_> = others.iter().map(|stored| stored.column.name.clone()).collect();
        if names.contains(MASK) {
            return Err(Error::request(
                "the padded view adds a column called mask, but the dataset already has one. Use \
                 the rows view, or compile again and rename that column with --columns",
            ));
        }
        let adds_source_row = adds_source_row(&split, &others);
        let (ids, lists) = PaddedList::all(&split, |column| column.name != LENGTH, &spec.pads)?;
        let padded: HashSet<_> =
            lists.iter().chain([&ids]).map(|list| Some(list.column_index)).collect();
        others.retain(|stored| {
            // Truncation would make the length of a pair's first text wrong too.
            let is_length = |name| {
                name == LENGTH || ids.column.pair.iter().any(|pair| name == pair.first_length)
            };
            !padded.contains(&stored.column_index) && !is_length(&stored.column.name[..])
        });
        let with_mask = |list: PaddedList| {
            let mask = format!("{}_{MASK}", list.column.name);
            let needs_mask = list.column.along.is_none() && !names.contains(&mask);
            (list, needs_mask.then_some(mask))
        };
        let max_len = spec.max_len.unwrap_or(usize::MAX);
        Ok(Self {
            side: spec.side,
            truncation: Truncation::new(&split, &ids.column, &template, max_len, padding)?,
            fixed: spec.fixed,
            padder: RowPadder::detect()
                .filter(|_| ids.column.width == Some(4) && template.margin() == 0),
            info: ViewInfo::new(&split, spec, split.len()),
            lists: lists.into_iter().map(with_mask).collect(),
            split,
            max_len,
            template,
            padding,
            ids,
            others,
            adds_source_row,
        })
    }

    /// Returns the length of a row of `ids` ids after adding the markers and truncating.
    fn length(&self, ids: usize) -> usize {
        (ids + self.template.margin()).min(self.max_len)
    }

    /// Returns the width of a batch column whose longest row is `longest`.
    fn width(&self, longest: usize) -> usize {
        if self.fixed { self.max_len } else { longest }
    }

    /// Appends the placement of each of `rows` in a column of this `width`.
    fn place_ids(
        &self,
        rows: &[usize],
        width: usize,
        placements: &mut Vec<Placement>,
    ) -> Result<()> {
        reserve(placements, rows.len())?;
        for (number, &row) in rows.iter().enumerate() {
            placements.push(self.truncation.place(&self.split, row, number * width)?);
        }
        Ok(())
    }

    /// Moves the padding of the batch's last column to the view's side. The column has `placements`.
    fn move_padding(&self, width: usize, placements: &[Placement], batch: &mut Batch) {
        if self.side == Side::Left {
            batch.pad_last_on_left(width, placements.iter().map(Placement::len));
        }
    }

    /// Returns `rows` with their markers, each cut or padded to `width`.
    #[inline(always)]
    fn padded_ids<T: Element + From<i32>>(
        &self,
        rows: &[Ids],
        width: usize,
        batch: &mut Batch,
    ) -> Result<Vec<T>> {
        if let Some(padder) = self.padder {
            let mut ids =
                batch.buffer_with_capacity(check_size(rows.len(), width)? + SPARE_ROOM)?;
            padder.append(rows, width, self.ids.pad as i32, &mut ids);
            return Ok(ids);
        }
        let mut ids = batch.filled(rows.len(), width, T::from(self.ids.pad as i32))?;
        let Template { before, after } = &self.template;
        for (out, row) in ids.chunks_exact_mut(width.max(1)).zip(rows) {
            if self.template.margin() == 0 {
                row.copy_to(out);
                continue;
            }
            let start = Ids::I32(before).copy_to(out);
            let end = start + row.copy_to(&mut out[start..width - after.len()]);
            Ids::I32(after).copy_to(&mut out[end..]);
        }
        Ok(ids)
    }

    /// Adds the column `ids`. `placements` tells which truncated rows keep some later ids.
    #[inline(never)]
    fn push_ids<T: Element + From<i32>>(
        &self,
        rows: &[Ids],
        width: usize,
        placements: &[Placement],
        batch: &mut Batch,
    ) -> Result<()> {
        let mut ids = self.padded_ids::<T>(rows, width, batch)?;
        for Placement { row, steps, kept, slot, .. } in placements {
            let mut end = slot + steps.len();
            for part in kept.iter().filter(|part| !part.is_empty()) {
                end += self.split.ids_part(*row, part.clone())?.copy_to(&mut ids[end..]);
            }
        }
        batch.push(IDS, form(self.fixed, width, self.ids.pad), ids);
        batch.set_last_table(self.ids.column.table.as_deref());
        self.move_padding(width, placements, batch);
        Ok(())
    }

    /// Adds the lists other than `ids`. `width` and `placements` are those of `ids`.
    #[inline(never)]
    fn push_lists(
        &self,
        request: FillRequest,
        width: usize,
        placements: &[Placement],
        batch: &mut Batch,
    ) -> Result<()> {
        let Self { split, lists, .. } = self;
        let FillRequest { examples, prefetch, .. } = request;
        let placed_rows = split.locate_rows(placements.iter().map(|placement| placement.row))?;
        let example_rows =
            ExampleRows::new(split, request, lists.iter().any(|(list, _)| !list.is_along_ids()))?;
        for (list, _) in lists {
            if list.is_along_ids() {
                list.prefetch(&placed_rows, placements, prefetch)?
            } else {
                example_rows
                    .located
                    .iter()
                    .for_each(|row| row.prefetch(list.column_index, prefetch))
            }
        }
        for (list, mask_name) in lists {
            if list.is_along_ids() {
                let form = form(self.fixed, width, list.pad);
                list.push(&placed_rows, placements, [examples.len(), width], form, batch)?;
                self.move_padding(width, placements, batch);
            } else {
                self.push_with_own_length(list, mask_name.as_deref(), &example_rows, batch)?;
            }
        }
        Ok(())
    }

    /// Adds a list whose length is independent of `ids`, and its mask if `mask_name` is given.
    fn push_with_own_length(
        &self,
        list: &PaddedList,
        mask_name: Option<&str>,
        rows: &ExampleRows,
        batch: &mut Batch,
    ) -> Result<()> {
        let located = &rows.located;
        let mut placements = take(&mut batch.scratch.placements);
        placements.clear();
        reserve(&mut placements, located.len())?;
        let markers = [list.markers.before.len(), list.markers.after.len()];
        let room = self.max_len - list.markers.margin();
        for (row, place) in rows.iter() {
            let len = place.prefetch_part(list.column_index, 0..room, rows.prefetch)?;
            placements.push(Placement::new(row, 0..len.min(room), len, markers[0], markers));
        }
        let width = self.width(placements.iter().map(Placement::len).fold(0, usize::max));
        placements.iter_mut().enumerate().for_each(|(number, s)| s.slot += number * width);
        let shape = [located.len(), width];
        list.push(located, &placements, shape, form(self.fixed, width, list.pad), batch)?;
        self.move_padding(width, &placements, batch);
        if let Some(name) = mask_name {
            let mask = mask(batch, placements.iter().map(Placement::len), width)?;
            batch.push(name, form(self.fixed, width, 0.0), mask);
            self.move_padding(width, &placements, batch);
        }
        batch.scratch.placements = placements;
        Ok(())
    }
}

impl Fill for PaddedView {
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        let FillRequest { examples, prefetch, .. } = request;
        let mut rows = take(&mut batch.scratch.rows);
        let limit = if self.padding.is_some() { usize::MAX } else { self.max_len };
        let mut longest = match self.padder {
            Some(_) if self.padding.is_none() => {
                self.split.gather::<false>(examples, limit, prefetch, &mut rows)?
            }
            _ => self.split.gather::<true>(examples, limit, prefetch, &mut rows)?,
        };
        if let Some(padding) = self.padding {
            rows.iter_mut().for_each(|row| *row = row.get(padding.content(*row)).unwrap_or(*row));
            longest = rows.iter().fold(0, |longest, row| row.len().max(longest));
        }
        let width = self.width(if rows.is_empty() { 0 } else { self.length(longest) });

        let located = ExampleRows::new(&self.split, request, !self.others.is_empty())?;
        self.others.iter().for_each(|column| column.prefetch_offsets(&located));

        // Build the mask first, while the ids may still be on their way from memory.
        let mut lengths = batch.buffer_with_capacity(rows.len())?;
        lengths.extend(rows.iter().map(|row| self.length(row.len()) as i32));
        let mask = mask(batch, lengths.iter().map(|&length| length as usize), width)?;
        let mut placements = take(&mut batch.scratch.ids_placements);
        placements.clear();
        if !self.lists.is_empty() || self.truncation.keeps_later_ids() || self.side == Side::Left {
            self.place_ids(examples, width, &mut placements)?;
        }
        if batch.is_wide {
            self.push_ids::<i64>(&rows, width, &placements, batch)?
        } else {
            self.push_ids::<i32>(&rows, width, &placements, batch)?
        }
        batch.scratch.recycle_rows(rows);
        if !self.lists.is_empty() {
            self.push_lists(request, width, &placements, batch)?;
        }
        batch.push(MASK, form(self.fixed, width, 0.0), mask);
        self.move_padding(width, &placements, batch);
        batch.scratch.ids_placements = placements;
        batch.push(LENGTH, Form::Scalar, lengths);
        for column in &self.others {
            column.push(&located, column.prefetch_values(&located)?, batch)?;
        }
        if self.adds_source_row {
            push_source_row(&self.split, examples, batch)?;
        }
        Ok(())
    }

    fn lengths(&self, request: FillRequest, lengths: &mut Vec<usize>) -> Result<()> {
        self.split.prefetch_ids_offsets(request.examples, request.prefetch)?;
        for &row in request.examples {
            lengths.push(self.length(self.split.content(row, self.padding)?.len()));
        }
        Ok(())
    }

    fn widths(&self, request: FillRequest, widths: &mut Vec<usize>) -> Result<()> {
        let first = widths.len();
        self.lengths(request, widths)?;
        for (width, &row) in widths[first..].iter_mut().zip(request.examples) {
            for (list, _) in self.lists.iter().filter(|(list, _)| list.column.along.is_none()) {
                let len = self.split.value_len(list.column_index, row)? + list.markers.margin();
                *width = len.min(self.max_len).max(*width);
            }
            *width = self.width(*width);
        }
        Ok(())
    }
}
