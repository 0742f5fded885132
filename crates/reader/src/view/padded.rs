//! The view `padded`: each example is one row with its markers, truncated and padded to a common
//! width.

use std::collections::HashSet;
use std::mem::take;

use super::lists::PaddedList;
use super::mask::{MASK, mask};
use super::stored::{ExampleRows, StoredColumn, adds_source_row, push_source_row};
use super::{Fill, FillRequest, Padded, ViewInfo};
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
    /// The end markers of the tokenizer's template, if the stored rows contain them. A truncated
    /// row keeps them.
    stored_end: Vec<i32>,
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
            !padded.contains(&stored.column_index) && stored.column.name != LENGTH
        });
        let with_mask = |list: PaddedList| {
            let mask = format!("{}_{MASK}", list.column.name);
            let needs_mask = list.column.along.is_none() && !names.contains(&mask);
            (list, needs_mask.then_some(mask))
        };
        let max_len = spec.max_len.unwrap_or(usize::MAX);
        let mut stored_end = split.tokenizer_template().after;
        stored_end.retain(|_| template.after.is_empty() && spec.max_len.is_some());
        Ok(Self {
            fixed: spec.fixed,
            padder: RowPadder::detect()
                .filter(|_| ids.column.width == Some(4) && template.margin() == 0),
            info: ViewInfo::new(&split, spec, split.len()),
            lists: lists.into_iter().map(with_mask).collect(),
            split,
            max_len,
            template,
            stored_end,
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
        let markers = [self.template.before.len(), self.template.after.len()];
        let room = self.max_len - self.template.margin();
        reserve(placements, rows.len())?;
        for (number, &row) in rows.iter().enumerate() {
            let content = self.split.content(row, self.padding)?;
            let is_truncated = content.len() > room;
            let mut kept_end = 0..0;
            if is_truncated && !self.stored_end.is_empty() {
                let last = content.end - self.stored_end.len()..content.end;
                if self.split.ids_part(row, last.clone())? == Ids::I32(&self.stored_end) {
                    kept_end = last;
                }
            }
            let steps = content.start..content.start + content.len().min(room) - kept_end.len();
            let slot = number * width + markers[0];
            placements.push(Placement { row, steps, is_truncated, kept_end, slot, markers });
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

    /// Adds the column `ids`. `placements` tells which truncated rows keep their stored end marker.
    #[inline(never)]
    fn push_ids<T: Element + From<i32>>(
        &self,
        rows: &[Ids],
        width: usize,
        placements: &[Placement],
        batch: &mut Batch,
    ) -> Result<()> {
        let mut ids = self.padded_ids::<T>(rows, width, batch)?;
        for placement in placements.iter().filter(|placement| !placement.kept_end.is_empty()) {
            Ids::I32(&self.stored_end).copy_to(&mut ids[placement.slot + placement.steps.len()..]);
        }
        batch.push(IDS, form(self.fixed, width, self.ids.pad), ids);
        batch.set_last_table(self.ids.column.table.as_deref());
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
        for (row, place) in rows.iter() {
            let len = place.prefetch_part(list.column_index, 0..self.max_len, rows.prefetch)?;
            let steps = 0..len.min(self.max_len);
            placements.push(Placement {
                row,
                is_truncated: len > steps.end,
                kept_end: 0..0,
                steps,
                slot: 0,
                markers: [0; 2],
            });
        }
        let width = self.width(placements.iter().fold(0, |longest, s| s.steps.end.max(longest)));
        placements.iter_mut().enumerate().for_each(|(number, s)| s.slot = number * width);
        let shape = [located.len(), width];
        list.push(located, &placements, shape, form(self.fixed, width, list.pad), batch)?;
        if let Some(name) = mask_name {
            let mask = mask(batch, placements.iter().map(|placement| placement.steps.end), width)?;
            batch.push(name, form(self.fixed, width, 0.0), mask);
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
        if !self.lists.is_empty() || !self.stored_end.is_empty() {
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
        batch.scratch.ids_placements = placements;
        batch.push(MASK, form(self.fixed, width, 0.0), mask);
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
}
