//! Mapped chunks: valid Parquet pages whose values are also one little-endian array.

use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;
use shardc_reader::format::manifest::{Column, Type};

use super::chunk::{Chunk, Pages};
use super::hybrid;
use crate::cells::{Cells, Values};

pub(super) fn encode<'a>(
    descriptor: ColumnDescPtr,
    column: &Column,
    cells: &'a Cells,
) -> Result<Chunk<'a>> {
    let count = cells.values.len();
    let statistics = statistics(column.ty, &cells.values);
    let mut pages = Pages { mapped: Some(count), statistics, ..Pages::default() };
    pages.entries = match column.ty {
        Type::Int32List => hybrid::list_levels(&mut pages.prefix, &cells.lengths, count),
        Type::String => cells.lengths.len(),
        Type::Int32 | Type::Int64 => count,
    };
    pages.values = match (&cells.values, column.width) {
        (Values::Int32(ids), Some(width @ (1 | 2))) if count > 0 => {
            // Under a dictionary whose entry i is i, one bit-packed run of indices is the array.
            let entries = ids.iter().copied().fold(0, i32::max) + 1;
            pages.dictionary =
                Some((entries as usize, (0..entries).flat_map(i32::to_le_bytes).collect()));
            pages.prefix.push(8 * width as u8);
            hybrid::packed_header(&mut pages.prefix, count);
            let mut run = vec![0; count.next_multiple_of(8) * width];
            match width {
                1 => run.iter_mut().zip(ids).for_each(|(byte, &id)| *byte = id as u8),
                _ => run
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(ids)
                    .for_each(|(pair, &id)| *pair = (id as u16).to_le_bytes()),
            }
            run.into()
        }
        (Values::Bytes(text), _) => {
            let mut strings = Vec::with_capacity(count + 4 * cells.lengths.len());
            cells.spans().for_each(|span| super::plain::push_string(&mut strings, &text[span]));
            strings.into()
        }
        (values, _) => values.bytes().into(),
    };
    Chunk::from_pages(descriptor, pages)
}

/// Where each row of `cells` starts, if the first does at `start`.
pub(super) fn offsets(
    descriptor: ColumnDescPtr,
    cells: &Cells,
    start: i64,
) -> Result<Chunk<'static>> {
    let rows = cells.lengths.len();
    let (mut bytes, mut last) = (vec![0; 8 * rows], start);
    for (offset, span) in bytes.as_chunks_mut().0.iter_mut().zip(cells.spans()) {
        last = start + span.start as i64;
        *offset = last.to_le_bytes();
    }
    let statistics = statistics(Type::Int64, &Values::Int64(vec![start, last]));
    let pages = Pages {
        entries: rows,
        values: bytes.into(),
        mapped: Some(rows),
        statistics,
        ..Pages::default()
    };
    Chunk::from_pages(descriptor, pages)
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
