//! Implements `--holdout` for tables: rows with the same content go to the same split.

use arrow_array::{Array, ArrayRef};
use shardc_reader::format::manifest::{Column, Type};
use twox_hash::XxHash3_64;

use crate::columns::ColumnBuffer;
use crate::formats::{to_plain_array, value_bytes};
use crate::sources::holdout::{Holdout, destination_of_hash};

/// Returns the [destination](crate::sources::holdout::destination) of each row, from a hash of its
/// `ids`. If there is no such column, hashes all mapped columns and strings.
pub(super) fn destinations<'a>(
    holdouts: &[Holdout],
    columns: impl Iterator<Item = ((&'a Column, &'a ColumnBuffer), &'a ArrayRef)> + Clone,
    rows: usize,
) -> Vec<usize> {
    let has_ids = columns.clone().any(|((column, _), _)| column.is_ids());
    let mut hashes = vec![0; rows];
    for ((column, buffer), array) in columns.filter(|((column, _), _)| !has_ids || column.is_ids())
    {
        let mut hashes = hashes.iter_mut();
        let mut add = |value: &[u8]| {
            if let Some(hash) = hashes.next() {
                *hash = XxHash3_64::oneshot_with_seed(*hash, value);
            }
        };
        let values = buffer.values.bytes();
        let width = buffer.values.width();
        if column.mapped && column.ty.is_number() {
            values.chunks(width).for_each(add);
        } else if column.mapped {
            buffer.spans().for_each(|span| add(&values[span.start * width..span.end * width]));
        } else if let Some(strings) = to_plain_array(array)
            .ok()
            .filter(|a| column.ty == Type::String && a.data_type().is_string())
        {
            (0..rows).for_each(|row| {
                add(if strings.is_null(row) { &[] } else { value_bytes(&strings, row) })
            });
        }
    }
    hashes.into_iter().map(|hash| destination_of_hash(holdouts, hash)).collect()
}

/// Returns the destination of a row that has these `ids`, as [`destinations`] does.
pub(super) fn destination_of_ids(holdouts: &[Holdout], ids: &[i32]) -> usize {
    destination_of_hash(holdouts, XxHash3_64::oneshot(bytemuck::cast_slice(ids)))
}
