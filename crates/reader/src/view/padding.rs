//! The parts of the view `padded` that are the same for ids and for frames: its shape, the lists
//! that are cut by their own length, and the columns that are not padded.

use std::collections::HashSet;
use std::mem::take;

use super::lists::PaddedList;
use super::mask::{MASK, mask};
use super::stored::{ExampleRows, StoredColumn, adds_source_row, push_source_row};
use super::{FillRequest, Padded, Side};
use crate::Batch;
use crate::Error;
use crate::Result;
use crate::Split;
use crate::batch::{Form, Placement, reserve};
use crate::format::manifest::{Column, LABEL};

/// The name of the computed length column. It replaces a stored column of this name, which
/// truncation would make wrong.
pub(super) const LENGTH: &str = "length";

/// Returns whether the view `padded` reads this stored list.
pub(super) fn is_read(column: &Column) -> bool {
    column.name != LENGTH
}

/// Returns the form of a column that is `width` wide and padded with `pad`.
pub(super) fn form(fixed: bool, width: usize, pad: f64) -> Form {
    if fixed { Form::Fixed(width) } else { Form::Padded(width, pad) }
}

/// The settings that decide the width of a padded column, and where its padding is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub max_len: usize,
    fixed: bool,
    pub side: Side,
}

impl Shape {
    pub fn new(spec: &Padded) -> Self {
        Self { max_len: spec.max_len.unwrap_or(usize::MAX), fixed: spec.fixed, side: spec.side }
    }

    /// Returns the width of a batch column whose longest row is `longest`.
    pub fn width(self, longest: usize) -> usize {
        if self.fixed { self.max_len } else { longest }
    }

    pub fn form(self, width: usize, pad: f64) -> Form {
        form(self.fixed, width, pad)
    }

    /// Moves the padding of the batch's last column to the view's side. The column has `placements`.
    pub fn move_padding(self, width: usize, placements: &[Placement], batch: &mut Batch) {
        if self.side == Side::Left {
            batch.pad_last_on_left(width, placements.iter().map(Placement::len));
        }
    }

    /// Adds a list that is cut by its own length, and its mask if `mask_name` is given.
    pub fn push_list(
        self,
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
            let len =
                place.prefetch_part(list.column_index, list.values_of(0..room), rows.prefetch)?;
            let len = len / list.column.step();
            placements.push(Placement::new(row, 0..len.min(room), len, markers[0], markers));
        }
        let width = self.width(placements.iter().map(Placement::len).fold(0, usize::max));
        placements.iter_mut().enumerate().for_each(|(number, s)| s.slot += number * width);
        list.push(located, &placements, [located.len(), width], self.form(width, list.pad), batch)?;
        self.move_padding(width, &placements, batch);
        if let Some(name) = mask_name {
            let mask = mask(batch, placements.iter().map(Placement::len), width)?;
            batch.push(name, self.form(width, 0.0), mask);
            self.move_padding(width, &placements, batch);
        }
        batch.scratch.placements = placements;
        Ok(())
    }
}

/// Pairs each of `lists` with the name of the mask that `padded` adds for it, if it is a further
/// sequence. Fails for a list that cannot be padded on this `side`.
pub(super) fn with_mask_names(
    split: &Split,
    side: Side,
    lists: Vec<PaddedList>,
) -> Result<Vec<(PaddedList, Option<String>)>> {
    if side == Side::Left {
        lists.iter().try_for_each(PaddedList::check_left_padding)?;
    }
    let stored = HashSet::<_>::from_iter(split.schema().value_columns().map(|(_, c)| &c.name));
    let with_name = |list: PaddedList| {
        let name = format!("{}_{MASK}", list.column.name);
        let needs_mask = list.column.along.is_none() && !stored.contains(&name);
        (list, needs_mask.then_some(name))
    };
    Ok(lists.into_iter().map(with_name).collect())
}

/// The columns that end a batch of `padded`.
#[derive(Debug)]
pub(super) struct Unpadded {
    columns: Vec<StoredColumn>,
    classes: usize,
    adds_source_row: bool,
}

impl Unpadded {
    /// Takes the stored columns other than the `first` sequence and the other padded `lists`.
    pub fn new(split: &Split, first: &PaddedList, lists: &[PaddedList]) -> Result<Self> {
        let mut columns = StoredColumn::all(split);
        if columns.iter().any(|stored| stored.column.name == MASK) {
            return Err(Error::request(
                "the padded view adds a column called mask, but the dataset already has one. Use \
                 the rows view, or compile again and rename that column with --columns",
            ));
        }
        let adds_source_row = adds_source_row(split, &columns);
        let padded = lists.iter().chain([first]).map(|list| Some(list.column_index));
        let padded = HashSet::<_>::from_iter(padded);
        columns.retain(|StoredColumn { column, column_index, .. }| {
            // Truncation would make the length of a pair's first text wrong too.
            let is_first_length =
                first.column.pair.iter().any(|pair| column.name == pair.first_length);
            !padded.contains(column_index) && is_read(column) && !is_first_length
        });
        let classes = split.schema().tables.find(LABEL).map_or(0, |table| table.len());
        Ok(Self { columns, classes, adds_source_row })
    }

    /// Finds the requested rows, and prefetches what [`Self::push`] reads first.
    pub fn locate<'a>(&self, request: FillRequest<'a>) -> Result<ExampleRows<'a>> {
        let rows = ExampleRows::new(request, !self.columns.is_empty())?;
        self.columns.iter().for_each(|column| column.prefetch_offsets(&rows));
        Ok(rows)
    }

    pub fn push(&self, rows: &ExampleRows, batch: &mut Batch) -> Result<()> {
        for stored in &self.columns {
            let count = stored.prefetch_values(rows)?;
            if stored.column.is_class_set() {
                stored.push_indicators(rows, self.classes, batch)?;
            } else {
                stored.push(rows, count, batch)?;
            }
        }
        if self.adds_source_row {
            push_source_row(rows.split, rows.numbers, batch)?;
        }
        Ok(())
    }
}
