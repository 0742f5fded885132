//! Mapped chunks: valid Parquet pages whose values are also one little-endian array.

use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;
use shardc_reader::format::layout::Array;
use shardc_reader::format::manifest::{Column, Type};

use super::chunk::{Chunk, Pages};
use super::hybrid;
use crate::cells::{Cells, Values};

pub(super) fn encode(descriptor: ColumnDescPtr, column: &Column, cells: &Cells) -> Result<Chunk> {
    let values = cells.values.len();
    let mut body = Vec::with_capacity(cells.values.bytes().len() + values / 4 + 64);
    let entries = match column.ty {
        Type::Int32List => hybrid::list_levels(&mut body, &cells.lengths, values),
        Type::String => cells.lengths.len(),
        Type::Int32 | Type::Int64 => values,
    };
    let mut pages =
        Pages { entries, statistics: statistics(column.ty, &cells.values), ..Pages::default() };
    let mut start = body.len();
    match (&cells.values, column.width) {
        (Values::Int32(ids), Some(width @ (1 | 2))) if values > 0 => {
            // Under a dictionary whose entry i is i, one bit-packed run of indices is the array.
            let entries = ids.iter().copied().fold(0, i32::max) + 1;
            pages.dictionary =
                Some((entries as usize, (0..entries).flat_map(i32::to_le_bytes).collect()));
            body.push(8 * width as u8);
            hybrid::packed_header(&mut body, values);
            start = body.len();
            match width {
                1 => body.extend(ids.iter().map(|&id| id as u8)),
                _ => body.extend(ids.iter().flat_map(|&id| (id as u16).to_le_bytes())),
            }
            body.resize(start + values.next_multiple_of(8) * width, 0);
        }
        (Values::Bytes(text), _) => {
            cells.spans().for_each(|span| super::plain::push_string(&mut body, &text[span]));
        }
        (values, _) => body.extend_from_slice(values.bytes()),
    }
    Chunk::from_pages(descriptor, Pages { body, array: Some(Array { start, values }), ..pages })
}

/// Only integer scalars get a minimum and a maximum.
fn statistics(ty: Type, values: &Values) -> Option<Statistics> {
    fn range<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
        let first = *values.first()?;
        Some(
            values
                .iter()
                .fold((first, first), |(min, max), &value| (min.min(value), max.max(value))),
        )
    }
    match (ty, values) {
        (Type::Int32, Values::Int32(values)) => range(values)
            .map(|(min, max)| Statistics::int32(Some(min), Some(max), None, Some(0), false)),
        (Type::Int64, Values::Int64(values)) => range(values)
            .map(|(min, max)| Statistics::int64(Some(min), Some(max), None, Some(0), false)),
        _ => None,
    }
}
