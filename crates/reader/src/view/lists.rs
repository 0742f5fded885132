//! List columns in the views `padded` and `packed`. Each list is truncated, placed and padded like
//! the sequence that it runs along.

use std::ops::Range;

use super::Pads;
use super::item::Item;
use crate::Batch;
use crate::Error;
use crate::Result;
use crate::Split;
use crate::Value;
use crate::batch::{Form, Placement, check_size};
use crate::format::manifest::{Column, IDS, Template, Type};
use crate::mapping::PrefetchMode;
use crate::part::Part;
use crate::split::LocatedRow;

/// A stored list column, and the value that a view pads it with.
#[derive(Debug)]
pub(super) struct PaddedList {
    /// The column's index in a shard.
    pub column_index: usize,
    /// The column's description, with the name and table that it has in a batch.
    pub column: Column,
    pub pad: f64,
    /// The markers that the view puts around each row of this list, or of its sequence, if the
    /// list is cut by its own length.
    pub markers: Template,
}

/// Returns whether the view `padded` pads this column: true for a sequence, or a list that runs
/// along one.
fn is_padded(column: &Column) -> bool {
    let varies = column.is_ragged() && !column.is_class_set();
    column.is_mapped_list() && (column.is_ids() || varies || column.along.is_some())
}

impl PaddedList {
    /// Returns the first sequence of `split`, and the other paddable lists that `wanted` accepts.
    /// `pads` overrides the manifest's pad values.
    pub fn all(
        split: &Split,
        wanted: fn(&Column) -> bool,
        pads: &Pads,
    ) -> Result<(Self, Vec<Self>)> {
        Self::all_beside(split, split.schema().first_sequence(), wanted, pads)
    }

    /// Works like [`Self::all`], with the column whose index is `first` as the first sequence.
    pub fn all_beside(
        split: &Split,
        first: Option<usize>,
        wanted: fn(&Column) -> bool,
        pads: &Pads,
    ) -> Result<(Self, Vec<Self>)> {
        let columns = split.described_columns()?;
        let is_taken = |&(number, column): &(usize, &Column)| {
            is_padded(column) && (Some(number) == first || wanted(column))
        };
        let lists = columns.iter().enumerate().filter(is_taken);
        let lists = lists.map(|(number, column)| Self::new(split, number, column, pads));
        let mut lists = lists.collect::<Result<Vec<_>>>()?;
        let names = || lists.iter().map(|list| &list.column.name[..]);
        if let Some(name) = pads.keys().find(|&name| names().all(|list_name| list_name != name)) {
            let names = Vec::from_iter(names()).join(", ");
            return Err(Error::request(format!(
                "pad names the column {name:?}, but this view pads only: {names}"
            )));
        }
        let first = lists.iter().position(|list| Some(list.column_index) == first);
        let first = first.ok_or_else(|| {
            Error::request("this view needs a column called ids with lists of integers")
        })?;
        Ok((lists.remove(first), lists))
    }

    fn new(split: &Split, column_index: usize, column: &Column, pads: &Pads) -> Result<Self> {
        let mut column = column.clone();
        let pad = pads.get(&column.name).copied().unwrap_or(column.pad.unwrap_or(0).into());
        if column.is_loss && pad != 0.0 {
            let message = format!(
                "{:?} is a loss mask, which is false in padding. Remove its pad value",
                column.name
            );
            return Err(Error::request(message));
        }
        let bits = match column.ty {
            Type::Int8List => Some(7),
            Type::Int32List => Some(31),
            Type::Int64List => Some(53),
            _ => None,
        };
        if let Some(limit) = bits.map(|bits| (1_i64 << bits) as f64)
            && !(pad.fract() == 0.0 && (-limit..limit).contains(&pad))
        {
            return Err(Error::request(format!(
                "{:?} is a {}, which cannot be padded with {pad}. Use a whole number that fits \
                 that type",
                column.name, column.ty
            )));
        }
        // With a pad value such as -100, the batch's column no longer holds only ids of its table.
        let ids = |table: &str| split.schema().tables.find(table).map_or(0, |table| table.len());
        let has_gaps = column.gap().is_some();
        column.table.take_if(|table| has_gaps || !(0.0..ids(table) as f64).contains(&pad));
        let markers =
            if column.takes_markers { split.tokenizer_template() } else { Template::default() };
        Ok(Self { column_index, column, pad, markers })
    }

    /// Returns whether this loss mask trains any of the first `len` steps of `row`. A model predicts
    /// nothing at the first step, so that does not count.
    pub fn has_loss(&self, split: &Split, row: usize, len: usize) -> Result<bool> {
        split.with_shards(&Part::Whole, |split| {
            let mask = split.locate_row(row)?.part(self.column_index, 1..len.max(1))?;
            Ok(matches!(mask, Value::Int8s(mask) if mask.iter().rev().any(|&item| item != 0)))
        })
    }

    /// Returns the number of steps in `row`, with the markers that the view adds.
    pub fn len(&self, split: &Split, row: usize) -> Result<usize> {
        Ok(split.value_len(self.column_index, row)? / self.column.step() + self.markers.margin())
    }

    /// Returns the positions of the values of some `steps` in a row.
    #[inline]
    pub fn values_of(&self, steps: Range<usize>) -> Range<usize> {
        let step = self.column.step();
        steps.start * step..steps.end.saturating_mul(step)
    }

    pub fn is_along_ids(&self) -> bool {
        self.column.along.as_deref() == Some(IDS)
    }

    /// Prefetches the items that `placements` select. `rows[i]` is the row of `placements[i]`.
    pub fn prefetch(
        &self,
        rows: &[LocatedRow],
        placements: &[Placement],
        prefetch: PrefetchMode,
    ) -> Result<()> {
        let prefetch_row = |(row, s): (&LocatedRow, &Placement)| {
            row.prefetch_part(self.column_index, self.values_of(s.steps.clone()), prefetch)
                .map(drop)
        };
        rows.iter().zip(placements).try_for_each(prefetch_row)
    }

    /// Fails for positions, such as heads, that cannot be shifted by padding on the left.
    pub fn check_left_padding(&self) -> Result<()> {
        let Column { name, ty, holds_positions, .. } = &self.column;
        if *holds_positions && (self.pad >= 0.0 || !matches!(ty, Type::Int32List | Type::Int64List))
        {
            return Err(Error::request(format!(
                "{name:?} holds positions, which padding on the left shifts. That needs a list of \
                 int32 or int64, and a negative pad value. Change those, or pad on the right"
            )));
        }
        Ok(())
    }

    /// Adds a column of `shape` (rows, width) that holds the `placements` of this list, and padding
    /// elsewhere. The placements must be in the order of their slots.
    pub fn push(
        &self,
        rows: &[LocatedRow],
        placements: &[Placement],
        shape: [usize; 2],
        form: Form,
        batch: &mut Batch,
    ) -> Result<()> {
        let push = match self.column.ty {
            Type::Int8List if self.column.is_loss => Self::push_as::<bool>,
            Type::Int8List => Self::push_as::<i8>,
            Type::FloatList => Self::push_as::<f32>,
            Type::DoubleList => Self::push_as::<f64>,
            Type::Int32List if !batch.is_wide => Self::push_as::<i32>,
            _ => Self::push_as::<i64>,
        };
        push(self, rows, placements, shape, form, batch)
    }

    fn push_as<T: Item>(
        &self,
        rows: &[LocatedRow],
        placements: &[Placement],
        [height, width]: [usize; 2],
        form: Form,
        batch: &mut Batch,
    ) -> Result<()> {
        let pad = T::from_f64(self.pad);
        let step = self.column.step();
        let size = check_size(height, width.saturating_mul(step))?;
        let mut values = batch.buffer_with_capacity(size)?;
        for (row, placement) in rows.iter().zip(placements) {
            let Placement { ref steps, slot, markers: [before, after], .. } = *placement;
            values.resize(slot * step, pad);
            for part in placement.parts().map(|part| self.values_of(part)) {
                let items = row.part(self.column_index, part.clone())?;
                if items.count() != part.len() {
                    return Err(row.damage_error());
                }
                T::append(items, &mut values);
            }
            if step > 1 {
                continue;
            }
            let end = values.len();
            values.resize(end + after, pad);
            if self.column.holds_positions && (placement.is_truncated || steps.start != before) {
                rebase_positions(&mut values[slot..end], placement, pad).ok_or_else(|| {
                    let Column { name, ty, .. } = &self.column;
                    Error::request(format!(
                        "{name:?} is a {ty}, which is too narrow for positions that the added \
                         markers shift. Store that column as a list of int32"
                    ))
                })?;
            }
            if let Some(value) = self.column.at_markers.map(|value| T::from_f64(value.into())) {
                values[slot - before..slot].fill(value);
                values[end..end + after].fill(value);
            }
            if self.column.along.is_some() {
                continue;
            }
            let to_item = |&id: &i32| T::from_f64(id.into());
            for (slots, ids) in [
                (slot - before..slot, &self.markers.before),
                (end..end + after, &self.markers.after),
            ] {
                values[slots].iter_mut().zip(ids).for_each(|(slot, id)| *slot = to_item(id));
            }
        }
        values.resize(size, pad);
        batch.push(&self.column.name, form, values);
        batch.set_last_step_width(self.column.step_width);
        batch.set_last_holds_positions(self.column.holds_positions);
        batch.set_last_table(self.column.table.as_deref());
        Ok(())
    }
}

/// Rebases stored positions, such as dependency heads, to the start of `placement`, counting its
/// markers. A position that points to a truncated step becomes `pad`. Returns `None` if a position
/// overflows its type.
fn rebase_positions<T: Item>(positions: &mut [T], placement: &Placement, pad: T) -> Option<()> {
    let Placement { steps, kept: [_, kept_end], markers: [before, _], .. } = placement;
    let end = if placement.is_truncated { steps.end } else { usize::MAX };
    for position in positions.iter_mut().filter(|position| position.to_f64() >= 0.0) {
        let new = match position.to_f64() as usize {
            old if (steps.start..end).contains(&old) => old - steps.start,
            old if kept_end.contains(&old) => old - kept_end.start + steps.len(),
            _ => {
                *position = pad;
                continue;
            }
        };
        let new = new.saturating_add(*before) as f64;
        *position = Some(T::from_f64(new)).filter(|moved| moved.to_f64() == new)?;
    }
    Some(())
}
