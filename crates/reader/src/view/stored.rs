//! Copies stored columns into a batch unchanged.

use super::FillRequest;
use super::item::{Item, widen};
use crate::Batch;
use crate::Ids;
use crate::Result;
use crate::Split;
use crate::Value;
use crate::batch::{Element, Form, SOURCE_ROW, reserve};
use crate::format::lattice::DATA;
use crate::format::manifest::{Column, Type};
use crate::mapping::PrefetchMode;
use crate::split::LocatedRow;
use crate::value::any_width;

/// The rows of a batch, for views in which each example is one row.
pub(super) struct ExampleRows<'a> {
    pub split: &'a Split,
    pub numbers: &'a [usize],
    /// The location of each row. Empty if no column needs it.
    pub located: Vec<LocatedRow<'a>>,
    pub prefetch: PrefetchMode,
}

impl<'a> ExampleRows<'a> {
    pub fn new(request: FillRequest<'a>, is_needed: bool) -> Result<Self> {
        let FillRequest { split, examples: numbers, prefetch, .. } = request;
        let located =
            if is_needed { split.locate_rows(numbers.iter().copied())? } else { Vec::new() };
        Ok(Self { split, numbers, located, prefetch })
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &LocatedRow<'a>)> {
        self.numbers.iter().copied().zip(&self.located)
    }
}

/// A column of the view `rows`.
#[derive(Debug)]
pub struct StoredColumn {
    /// The column's index in a shard. `None` for records that were left in their archives.
    pub(super) column_index: Option<usize>,
    /// The column's description, as in the manifest.
    pub column: Column,
    /// The name of the column's offsets in a batch.
    offsets: String,
}

impl StoredColumn {
    /// Returns the columns of the view `rows`, which are the same with and without `--index-only`.
    pub fn all(split: &Split) -> Vec<Self> {
        let schema = split.schema();
        let checksums = schema.archives.as_ref().map(|archives| archives.columns[3]);
        let records = checksums.map(|number| {
            let name = DATA.into();
            let offsets = Some(format!("{DATA}_offset"));
            (None, Column { name, offsets, ty: Type::Binary, ..schema.columns[number].clone() })
        });
        let in_shard = schema.value_columns().filter(|&(number, _)| Some(number) != checksums);
        let columns =
            records.into_iter().chain(in_shard.map(|(i, column)| (Some(i), column.clone())));
        let stored = |(column_index, column): (_, Column)| Self {
            column_index,
            offsets: format!("{}_offset", column.name),
            column,
        };
        columns.map(stored).collect()
    }

    /// Returns the column that defines a row's length: the first sequence of `split`, or else its
    /// first ragged column.
    pub(super) fn length_column<'a>(split: &Split, all: &'a [Self]) -> Option<&'a Self> {
        let first = split.schema().first_sequence();
        let first = all.iter().find(|stored| first.is_some() && stored.column_index == first);
        first.or_else(|| all.iter().find(|stored| stored.column.is_ragged()))
    }

    /// Returns the value in `row`. `split` must be the split that this column came from.
    #[inline]
    pub fn value<'a>(&self, split: &'a Split, row: usize) -> Result<Value<'a>> {
        match self.column_index {
            Some(number) => split.value(number, row),
            None => split.record(row).map(Value::Bytes),
        }
    }

    /// Returns the number of items or bytes in `row`, without reading them.
    pub(super) fn len(&self, split: &Split, row: usize) -> Result<usize> {
        match self.column_index {
            Some(number) => split.value_len(number, row),
            None => split.record_size(row),
        }
    }

    /// Prefetches the offsets of `rows`, or their values if the column has no offsets.
    pub(super) fn prefetch_offsets(&self, rows: &ExampleRows) {
        self.column_index.into_iter().for_each(|column| {
            rows.located.iter().for_each(|row| row.prefetch(column, rows.prefetch))
        });
    }

    /// Prefetches the values that the offsets of `rows` point to. Returns the total number of
    /// values.
    pub(super) fn prefetch_values(&self, rows: &ExampleRows) -> Result<usize> {
        if self.column.offsets.is_none() {
            return Ok(rows.numbers.len().saturating_mul(self.column.length().unwrap_or(1)));
        }
        rows.iter().try_fold(0_usize, |sum, (number, row)| {
            Ok(sum.saturating_add(match self.column_index {
                Some(column) => row.prefetch_part(column, 0..usize::MAX, rows.prefetch)?,
                None => rows.split.record_size(number)?,
            }))
        })
    }

    /// Adds this column for `rows`, which have `count` values in total.
    pub(super) fn push(&self, rows: &ExampleRows, count: usize, batch: &mut Batch) -> Result<()> {
        match self.column.ty {
            Type::Int8List => self.push_as::<i8>(rows, count, batch),
            Type::Int64 | Type::Int64List => self.push_as::<i64>(rows, count, batch),
            Type::Float | Type::FloatList => self.push_as::<f32>(rows, count, batch),
            Type::Double | Type::DoubleList => self.push_as::<f64>(rows, count, batch),
            Type::String | Type::Binary => self.push_as::<u8>(rows, count, batch),
            _ => self.push_as::<i32>(rows, count, batch),
        }
    }

    /// Adds this list of classes as a row of `classes` floats: 1 for each listed class, and else 0.
    pub(super) fn push_indicators(
        &self,
        rows: &ExampleRows,
        classes: usize,
        batch: &mut Batch,
    ) -> Result<()> {
        let mut indicators = batch.filled(rows.numbers.len(), classes, 0_f32)?;
        for ((number, row), slots) in rows.iter().zip(indicators.chunks_exact_mut(classes.max(1))) {
            let Value::Ids(ids) = self.value(rows.split, number)? else {
                return Err(row.damage_error());
            };
            for id in ids.iter() {
                *slots.get_mut(id as usize).ok_or_else(|| row.damage_error())? = 1.0;
            }
        }
        batch.push(&self.column.name, Form::Fixed(classes), indicators);
        Ok(())
    }

    /// Adds the column `ids` from `rows` that have already been looked up.
    pub(super) fn push_ids<T: Element + From<i32>>(
        &self,
        rows: &[Ids],
        batch: &mut Batch,
    ) -> Result<()> {
        let mut ends = batch.buffer_with_capacity(rows.len() + 1)?;
        let mut values = batch
            .buffer_with_capacity(rows.iter().fold(0, |sum, row| row.len().saturating_add(sum)))?;
        ends.push(0);
        for &row in rows {
            any_width!(row, ids => widen::<T>(ids, &mut values));
            ends.push(values.len() as i64);
        }
        batch.push(&self.column.name, Form::Ragged, values);
        batch.set_last_table(self.column.table.as_deref());
        batch.push(&self.offsets, Form::Offsets, ends);
        Ok(())
    }

    fn push_as<T: Item>(&self, rows: &ExampleRows, count: usize, batch: &mut Batch) -> Result<()> {
        let Self { column, offsets, .. } = self;
        let length = column.length();
        let step = column.step();
        let form = match column.shape.as_deref() {
            _ if column.ty.is_number() => Form::Scalar,
            Some(&[lines, width]) => Form::Matrix(lines, width),
            _ => length.map_or(Form::Ragged, Form::Fixed),
        };
        let mut values = batch.buffer_with_capacity(count)?;
        let mut ends = (form == Form::Ragged).then(|| batch.filled(1, 1, 0_i64)).transpose()?;
        ends.iter_mut().try_for_each(|ends| reserve(ends, rows.numbers.len()))?;
        for (number, row) in rows.iter() {
            let value = match self.column_index {
                Some(column) => row.value(column)?,
                None => Value::Bytes(rows.split.record(number)?),
            };
            if length.is_some_and(|length| length != value.count())
                || step > 1 && value.count() % step > 0
            {
                return Err(row.damage_error());
            }
            T::append(value, &mut values);
            ends.iter_mut().for_each(|ends| ends.push((values.len() / step) as i64));
        }
        batch.push(&column.name, form, values);
        batch.set_last_step_width(column.step_width);
        batch.set_last_table(column.table.as_deref().filter(|_| column.gap().is_none()));
        if let Some(ends) = ends {
            batch.push(offsets, Form::Offsets, ends);
        }
        Ok(())
    }
}

/// Returns whether a view of the `stored` columns of `split` adds `source_row`. The rows of an
/// export are examples already, and have that column if their view had it.
pub(super) fn adds_source_row(split: &Split, stored: &[StoredColumn]) -> bool {
    !split.schema().manifest.holds_examples()
        && stored.iter().all(|stored| stored.column.name != SOURCE_ROW)
}

/// Adds the column `source_row`.
pub(super) fn push_source_row(split: &Split, rows: &[usize], batch: &mut Batch) -> Result<()> {
    let mut numbers = batch.buffer_with_capacity(rows.len())?;
    if split.is_stored() {
        numbers.extend(rows.iter().map(|&row| row as i64));
    } else {
        for &row in rows {
            numbers.push(split.source_row(row)? as i64);
        }
    }
    batch.push(SOURCE_ROW, Form::Scalar, numbers);
    Ok(())
}
