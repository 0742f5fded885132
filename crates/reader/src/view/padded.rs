//! The view `padded`: each example is one row with its markers, truncated and padded to a common
//! width.

use std::mem::take;

use super::chars::Chars;
use super::lists::PaddedList;
use super::mask::{MASK, mask};
use super::padding::{LENGTH, Shape, Unpadded, is_read, with_mask_names};
use super::stored::ExampleRows;
use super::truncation::Truncation;
use super::{Fill, FillRequest, Padded, Side, ViewInfo};
use crate::Batch;
use crate::Element;
use crate::Ids;
use crate::Result;
use crate::Split;
use crate::batch::{Form, Placement, check_size, reserve};
use crate::format::manifest::{IDS, Template};
use crate::mapping::{RowPadder, SPARE_ROOM};
use crate::part::Part;
use crate::split::Padding;

#[derive(Debug)]
pub(super) struct PaddedView {
    info: ViewInfo,
    shape: Shape,
    /// The markers that the view adds.
    template: Template,
    truncation: Truncation,
    /// The padding that the stored rows already have. The view strips it before truncating and
    /// padding.
    padding: Option<Padding>,
    ids: PaddedList,
    /// The faster way to write `ids`, if they have 32 bits and need no markers.
    padder: Option<RowPadder>,
    /// The other padded lists, each with the name of its mask if it is a separate sequence.
    lists: Vec<(PaddedList, Option<String>)>,
    chars: Option<Chars>,
    others: Unpadded,
}

impl PaddedView {
    pub fn new(
        split: Split,
        spec: Padded,
        template: Template,
        padding: Option<Padding>,
    ) -> Result<Self> {
        let (ids, lists) = PaddedList::all(&split, is_read, &spec.pads)?;
        let others = Unpadded::new(&split, &ids, &lists)?;
        let lists = with_mask_names(&split, spec.side, lists)?;
        let shape = Shape::new(&spec);
        Ok(Self {
            chars: spec.chars.map(|width| Chars::new(&split, width)).transpose()?,
            truncation: Truncation::new(&split, &ids.column, &template, shape.max_len, padding)?,
            padder: RowPadder::detect()
                .filter(|_| ids.column.width == Some(4) && template.margin() == 0),
            info: ViewInfo::new(&split, spec, split.len()),
            lists,
            shape,
            template,
            padding,
            ids,
            others,
        })
    }

    /// Returns the length of a row of `ids` ids after adding the markers and truncating.
    fn length(&self, ids: usize) -> usize {
        (ids + self.template.margin()).min(self.shape.max_len)
    }

    /// Appends the placement of each of `rows` in a column of this `width`.
    fn place_ids(
        &self,
        FillRequest { split, examples: rows, .. }: FillRequest,
        width: usize,
        placements: &mut Vec<Placement>,
    ) -> Result<()> {
        reserve(placements, rows.len())?;
        for (number, &row) in rows.iter().enumerate() {
            placements.push(self.truncation.place(split, row, number * width)?);
        }
        Ok(())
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
        split: &Split,
        rows: &[Ids],
        width: usize,
        placements: &[Placement],
        batch: &mut Batch,
    ) -> Result<()> {
        let mut ids = self.padded_ids::<T>(rows, width, batch)?;
        for Placement { row, steps, kept, slot, .. } in placements {
            let mut end = slot + steps.len();
            for part in kept.iter().filter(|part| !part.is_empty()) {
                end += split.ids_part(*row, part.clone())?.copy_to(&mut ids[end..]);
            }
        }
        batch.push(IDS, self.shape.form(width, self.ids.pad), ids);
        batch.set_last_table(self.ids.column.table.as_deref());
        self.shape.move_padding(width, placements, batch);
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
        let lists = &self.lists;
        let FillRequest { split, examples, prefetch, .. } = request;
        let placed_rows = split.locate_rows(placements.iter().map(|placement| placement.row))?;
        let example_rows =
            ExampleRows::new(request, lists.iter().any(|(list, _)| !list.is_along_ids()))?;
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
                let form = self.shape.form(width, list.pad);
                list.push(&placed_rows, placements, [examples.len(), width], form, batch)?;
                self.shape.move_padding(width, placements, batch);
            } else {
                self.shape.push_list(list, mask_name.as_deref(), &example_rows, batch)?;
            }
        }
        if let Some(chars) = &self.chars {
            chars.push(
                &placed_rows,
                placements,
                width,
                self.shape.form(width, chars.pad.into()),
                batch,
            )?;
            self.shape.move_padding(width, placements, batch);
        }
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
        let limit = if self.padding.is_some() { usize::MAX } else { self.shape.max_len };
        let mut longest = match self.padder {
            Some(_) if self.padding.is_none() => {
                request.split.gather::<false>(examples, limit, prefetch, &mut rows)?
            }
            _ => request.split.gather::<true>(examples, limit, prefetch, &mut rows)?,
        };
        if let Some(padding) = self.padding {
            rows.iter_mut().for_each(|row| *row = row.get(padding.content(*row)).unwrap_or(*row));
            longest = rows.iter().fold(0, |longest, row| row.len().max(longest));
        }
        let width = self.shape.width(if rows.is_empty() { 0 } else { self.length(longest) });

        let located = self.others.locate(request)?;
        let has_lists = !self.lists.is_empty() || self.chars.is_some();

        // Build the mask first, while the ids may still be on their way from memory.
        let mut lengths = batch.buffer_with_capacity(rows.len())?;
        lengths.extend(rows.iter().map(|row| self.length(row.len()) as i32));
        let mask = mask(batch, lengths.iter().map(|&length| length as usize), width)?;
        let mut placements = take(&mut batch.scratch.ids_placements);
        placements.clear();
        if has_lists || self.truncation.keeps_later_ids() || self.shape.side == Side::Left {
            self.place_ids(request, width, &mut placements)?;
        }
        if batch.is_wide {
            self.push_ids::<i64>(request.split, &rows, width, &placements, batch)?
        } else {
            self.push_ids::<i32>(request.split, &rows, width, &placements, batch)?
        }
        batch.scratch.recycle_rows(rows);
        if has_lists {
            self.push_lists(request, width, &placements, batch)?;
        }
        batch.push(MASK, self.shape.form(width, 0.0), mask);
        self.shape.move_padding(width, &placements, batch);
        batch.scratch.ids_placements = placements;
        batch.push(LENGTH, Form::Scalar, lengths);
        self.others.push(&located, batch)
    }

    fn measured_part(&self) -> Part {
        if self.padding.is_some() { Part::Whole } else { Part::Offsets }
    }

    fn lengths(&self, request: FillRequest, lengths: &mut Vec<usize>) -> Result<()> {
        request.split.prefetch_ids_offsets(request.examples, request.prefetch)?;
        for &row in request.examples {
            lengths.push(self.length(request.split.content(row, self.padding)?.len()));
        }
        Ok(())
    }

    fn widths(&self, request: FillRequest, widths: &mut Vec<usize>) -> Result<()> {
        let first = widths.len();
        self.lengths(request, widths)?;
        for (width, &row) in widths[first..].iter_mut().zip(request.examples) {
            for (list, _) in self.lists.iter().filter(|(list, _)| list.column.along.is_none()) {
                let len = list.len(request.split, row)?;
                *width = len.min(self.shape.max_len).max(*width);
            }
            *width = self.shape.width(*width);
        }
        Ok(())
    }
}
