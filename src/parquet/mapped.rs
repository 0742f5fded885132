//! Encodes the chunks of mapped columns: valid Parquet pages whose values are also one
//! little-endian array, which the reader maps into memory.

use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;
use shardc_reader::format::manifest::{Column, Type};

use super::chunk::{Chunk, Pages};
use super::hybrid;
use crate::columns::{ColumnBuffer, Values};
use crate::util::Pool;

pub(super) fn encode<'a>(
    descriptor: ColumnDescPtr,
    column: &Column,
    buffer: &'a ColumnBuffer,
    pool: &Pool<Vec<u8>>,
) -> Result<Chunk<'a>> {
    let count = buffer.values.len();
    let statistics = statistics(column.ty, &buffer.values);
    let mut pages = Pages { mapped_values: Some(count), statistics, ..Pages::default() };
    pages.entries = match column.ty {
        ty if ty.is_number() => count,
        ty if ty.is_bytes() => buffer.lengths.len(),
        _ => hybrid::list_levels(&mut pages.prefix, &buffer.lengths, count),
    };
    pages.values = match (&buffer.values, column.width) {
        (Values::Int32(ids), Some(width @ (1 | 2))) if count > 0 => {
            let mut run = zeroed(pool, count.next_multiple_of(8) * width);
            let highest = narrow(ids, width, &mut run);
            add_identity_dictionary(&mut pages, 0..=highest, width, count);
            run.into()
        }
        (Values::Int8(values), _) if count > 0 => {
            let bytes: &[u8] = bytemuck::cast_slice(values);
            let entries = (0..=bytes.iter().copied().fold(0, u8::max)).map(|i| i32::from(i as i8));
            let mut run = zeroed(pool, add_identity_dictionary(&mut pages, entries, 1, count));
            run[..count].copy_from_slice(bytes);
            run.into()
        }
        (Values::Bytes(text), _) => {
            let mut strings = zeroed(pool, 0);
            strings.reserve(count + 4 * buffer.lengths.len());
            buffer.spans().for_each(|span| super::plain::push_string(&mut strings, &text[span]));
            strings.into()
        }
        (values, _) => values.bytes().into(),
    };
    Chunk::from_pages(descriptor, pages)
}

/// Writes `ids` at the start of `out`, each in `width` bytes. Returns the highest id if the width is
/// 1 or 2, and 0 otherwise.
pub(super) fn narrow(ids: &[i32], width: usize, out: &mut [u8]) -> i32 {
    match width {
        1 => {
            out.iter_mut().zip(ids).for_each(|(byte, &id)| *byte = id as u8);
            out.iter().copied().fold(0, u8::max).into()
        }
        2 => {
            let pairs = out.as_chunks_mut().0;
            pairs.iter_mut().zip(ids).for_each(|(pair, &id)| *pair = (id as u16).to_le_bytes());
            pairs.iter().map(|&pair| u16::from_le_bytes(pair)).fold(0, u16::max).into()
        }
        _ => {
            out[..size_of_val(ids)].copy_from_slice(bytemuck::cast_slice(ids));
            0
        }
    }
}

/// Prepares a chunk of 1- or 2-byte values. If dictionary entry i is the value with the bytes of i,
/// then one bit-packed run of indices is the array itself. Adds that dictionary and the run's
/// header to `pages`, and returns the run's size in bytes.
pub(super) fn add_identity_dictionary(
    pages: &mut Pages,
    entries: impl Iterator<Item = i32>,
    width: usize,
    count: usize,
) -> usize {
    let dictionary: Vec<u8> = entries.flat_map(i32::to_le_bytes).collect();
    pages.dictionary = Some((dictionary.len() / 4, dictionary));
    pages.prefix.push(8 * width as u8);
    hybrid::packed_header(&mut pages.prefix, count);
    count.next_multiple_of(8) * width
}

/// Returns `bytes` zeros in a pooled buffer. Reused memory costs no page faults.
fn zeroed(pool: &Pool<Vec<u8>>, bytes: usize) -> Vec<u8> {
    let mut buffer = pool.take();
    buffer.clear();
    buffer.resize(bytes, 0);
    buffer
}

/// Encodes an offsets column: where each row of `buffer` starts, given that the first does at
/// `start`.
pub(super) fn encode_offsets(
    descriptor: ColumnDescPtr,
    buffer: &ColumnBuffer,
    start: i64,
    pool: &Pool<Vec<u8>>,
) -> Result<Chunk<'static>> {
    let rows = buffer.lengths.len();
    let mut bytes = zeroed(pool, 8 * rows);
    let mut last = start;
    for (offset, span) in bytes.as_chunks_mut().0.iter_mut().zip(buffer.spans()) {
        last = start + span.start as i64;
        *offset = last.to_le_bytes();
    }
    let statistics = statistics(Type::Int64, &Values::Int64(vec![start, last]));
    let pages = Pages {
        entries: rows,
        values: bytes.into(),
        mapped_values: Some(rows),
        statistics,
        ..Pages::default()
    };
    Chunk::from_pages(descriptor, pages)
}

/// Returns min and max statistics, for integer scalars only.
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
