//! The view `packed` with `whole`: windows of whole rows, chosen by best fit decreasing within each
//! shard.

use std::fmt;
use std::mem::take;
use std::ops::Range;

use serde_json::json;

use super::best_fit::Bins;
use super::lists::PaddedList;
use super::mask::{MASK, mask};
use super::packed::{POSITIONS, SEGMENTS, packed_lists};
use super::truncation::Truncation;
use super::{Fill, FillRequest, Packed, ViewInfo};
use crate::Batch;
use crate::Error;
use crate::Result;
use crate::Split;
use crate::batch::{Form, Placement, reserve};
use crate::format::Checksum;
use crate::format::manifest::Template;
use crate::row_index::RowIndex;

pub(super) struct WholeView {
    info: ViewInfo,
    length: usize,
    /// The column `ids`, with the markers that the view adds, and then the lists along it.
    lists: Vec<PaddedList>,
    /// How a row that is longer than a window is cut. Without this, the row fills windows of its own,
    /// and what remains is packed like a row.
    truncation: Option<Truncation>,
    /// The windows of each group of rows that is packed together, and that group's first row.
    groups: Vec<(Bins, usize)>,
    /// The rows that fill windows of their own.
    long_rows: Vec<usize>,
    /// The index from windows to `groups`, and then to `long_rows`.
    windows: RowIndex,
}

impl WholeView {
    pub fn new(split: Split, spec: Packed, markers: Template) -> Result<Self> {
        let (length, margin) = (spec.length, markers.margin());
        if length <= margin {
            let message =
                format!("a window needs room for an id and its {margin} markers. Raise length");
            return Err(Error::request(message));
        }
        let (ids, mut lists) = packed_lists(&split, &spec)?;
        let loss = lists.iter().find(|list| list.column.is_loss);
        let truncation = (loss.is_some() || ids.column.pair.is_some())
            .then(|| Truncation::new(&split, &ids.column, &markers, length, None))
            .transpose()?;

        let row_groups = split.packing_groups();
        let mut groups = Vec::new();
        let mut long_rows = Vec::new();
        let (mut cut, mut left_out, mut filled) = (0, 0, 0);
        for rows in &row_groups {
            let mut without_loss = Vec::new();
            let mut is_first_pass = true;
            let bins = Bins::pack(length, |add| {
                let is_first_pass = take(&mut is_first_pass);
                split.scan_and_release(rows.clone(), |row, len| {
                    let len = len + margin;
                    if is_first_pass && len > length {
                        match loss {
                            _ if truncation.is_none() => long_rows.push((row, len / length)),
                            Some(loss) if !loss.has_loss(&split, row, length)? => {
                                without_loss.push(row)
                            }
                            _ => cut += 1,
                        }
                    }
                    let size = match len {
                        _ if len <= length => len,
                        _ if truncation.is_none() => len % length,
                        _ if without_loss.binary_search(&row).is_ok() => 0,
                        _ => length,
                    };
                    if is_first_pass {
                        filled += size as u64;
                        left_out += usize::from(len == 0);
                    }
                    add(size);
                    Ok(())
                })
            })?;
            left_out += without_loss.len();
            cut += without_loss.len();
            groups.push((bins, rows.start));
        }
        let own_windows = || long_rows.iter().map(|&(_, windows)| windows);
        let windows = RowIndex::new(groups.iter().map(|(bins, _)| bins.len()).chain(own_windows()));
        let info = ViewInfo::new(&split, spec, windows.rows());
        let group_ends = Vec::from_iter(row_groups.iter().map(|rows| rows.end));
        let info = ViewInfo {
            left_out,
            truncated_rows: cut.into(),
            packed_ids: filled + (own_windows().sum::<usize>() * length) as u64,
            fingerprint: Checksum::of_json(&json!([info.fingerprint, group_ends])),
            ..info
        };
        lists.insert(0, PaddedList { markers, ..ids });
        let long_rows = long_rows.iter().map(|&(row, _)| row).collect();
        Ok(Self { info, length, lists, truncation, groups, long_rows, windows })
    }

    /// Places `row` from the value `start` of a column on. For a row that fills several windows,
    /// `part` is the number of the window, or `None` for what remains after those.
    fn place(
        &self,
        split: &Split,
        row: usize,
        part: Option<usize>,
        start: usize,
    ) -> Result<Placement> {
        if let Some(truncation) = &self.truncation {
            return truncation.place(split, row, start);
        }
        let Template { before, after } = &self.lists[0].markers;
        let len = split.ids_len(row)?;
        let ids = before.len()..before.len() + len;
        let total = ids.end + after.len();
        let first =
            part.unwrap_or(if total > self.length { total / self.length } else { 0 }) * self.length;
        let end = total.min(first + self.length);
        let clamp = |range: Range<usize>| {
            first.clamp(range.start, range.end)..end.clamp(range.start, range.end)
        };
        let markers = [clamp(0..ids.start).len(), clamp(ids.end..total).len()];
        let steps = clamp(ids.clone());
        let steps = steps.start - ids.start..steps.end - ids.start;
        Ok(Placement::new(row, steps, len, start + markers[0], markers))
    }
}

impl Fill for WholeView {
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    fn examples_before(&self, rows: &[usize]) -> Result<Vec<Vec<usize>>> {
        let start = |number: usize| self.windows.start(number);
        let shared = rows.iter().map(|&row| {
            match self.groups.partition_point(|&(_, first_row)| first_row <= row).checked_sub(1) {
                Some(group) => {
                    start(group) + self.groups[group].0.count_before(row - self.groups[group].1)
                }
                None => 0,
            }
        });
        let long_rows_before = |&row: &usize| self.long_rows.partition_point(|&long| long < row);
        let own = rows.iter().map(|row| start(self.groups.len() + long_rows_before(row)));
        Ok(vec![shared.collect(), own.collect()])
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        let FillRequest { examples, prefetch, .. } = request;
        let shape = [examples.len(), self.length];
        let mut positions = batch.filled(shape[0], self.length, 0_i32)?;
        let mut segments = batch.filled(shape[0], self.length, 0_i32)?;
        let mut placements = take(&mut batch.scratch.ids_placements);
        let mut lengths = take(&mut batch.scratch.counts);
        placements.clear();
        lengths.clear();
        for (number, &example) in examples.iter().enumerate() {
            let (source, window) = self.windows.find(example).expect("the example is in range");
            let (items, first_row, part) = match self.groups.get(source) {
                Some((bins, first_row)) => (bins.items(window), *first_row, None),
                None => (&[0][..], self.long_rows[source - self.groups.len()], Some(window)),
            };
            reserve(&mut placements, items.len())?;
            let mut end = number * self.length;
            for (&item, segment) in items.iter().zip(1..) {
                let placement = self.place(request.split, first_row + item as usize, part, end)?;
                let slots = end..end + placement.len();
                positions[slots.clone()].iter_mut().zip(0..).for_each(|(slot, at)| *slot = at);
                segments[slots.clone()].fill(segment);
                placements.push(placement);
                end = slots.end;
            }
            lengths.push(end - number * self.length);
        }
        let form = Form::Fixed(self.length);
        let located =
            request.split.locate_rows(placements.iter().map(|placement| placement.row))?;
        self.lists.iter().try_for_each(|list| list.prefetch(&located, &placements, prefetch))?;
        for list in &self.lists {
            list.push(&located, &placements, shape, form, batch)?;
        }
        let mask = mask(batch, lengths.iter().copied(), self.length)?;
        batch.push(POSITIONS, form, positions);
        batch.push(SEGMENTS, form, segments);
        batch.push(MASK, form, mask);
        (batch.scratch.ids_placements, batch.scratch.counts) = (placements, lengths);
        Ok(())
    }

    fn widths(&self, request: FillRequest, widths: &mut Vec<usize>) -> Result<()> {
        widths.extend(request.examples.iter().map(|_| self.length));
        Ok(())
    }
}

impl fmt::Debug for WholeView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WholeView").field("info", &self.info).finish_non_exhaustive()
    }
}
