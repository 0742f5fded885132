//! Encodes the chunks of plain (unmapped) columns as ordinary Parquet: compressed with a codec, or
//! else as small as Parquet's encodings allow.

use std::collections::HashMap;
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::writer::{ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{Chunk, Pages};
use super::hybrid;
use crate::columns::{ColumnBuffer, Values};

pub(super) fn encode(
    descriptor: ColumnDescPtr,
    buffer: &ColumnBuffer,
    codec: Compression,
) -> Result<Chunk<'static>> {
    match &buffer.values {
        Values::Bytes(text) if codec == Compression::UNCOMPRESSED => {
            encode_strings(descriptor, text, buffer)
        }
        Values::Int64(numbers) if descriptor.max_rep_level() == 0 && is_consecutive(numbers) => {
            encode_consecutive(descriptor, numbers[0], numbers.len())
        }
        _ => encode_with_parquet_crate(descriptor, buffer, codec),
    }
}

fn is_consecutive(numbers: &[i64]) -> bool {
    let Some(&first @ 0..=0xffff_ffff_ffff) = numbers.first() else { return false };
    numbers.chunks(1024).zip((first..).step_by(1024)).all(|(numbers, first)| {
        numbers
            .iter()
            .zip(first..)
            .fold(0, |mismatch, (number, expected)| mismatch | number ^ expected)
            == 0
    })
}

/// Encodes consecutive numbers, such as the `row` column, as deltas: every block has the minimum
/// delta 1 and a bit width of 0. The `parquet` crate takes far longer to reach this form.
fn encode_consecutive(
    descriptor: ColumnDescPtr,
    first: i64,
    count: usize,
) -> Result<Chunk<'static>> {
    const BLOCK: usize = 256;
    let mut body = Vec::new();
    // The first number and the delta are in zigzag form. A block has four miniblocks, each with a
    // bit width.
    [BLOCK, 4, count, 2 * first as usize].into_iter().for_each(|n| hybrid::varint(&mut body, n));
    body.extend([2, 0, 0, 0, 0].repeat((count - 1).div_ceil(BLOCK)));
    let last = first + count as i64 - 1;
    let pages = Pages {
        entries: count,
        values: body.into(),
        encoding: Some(Encoding::DELTA_BINARY_PACKED),
        statistics: Some(Statistics::int64(Some(first), Some(last), None, Some(0), false)),
        ..Pages::default()
    };
    Chunk::from_pages(descriptor, pages)
}

fn encode_with_parquet_crate(
    descriptor: ColumnDescPtr,
    buffer: &ColumnBuffer,
    codec: Compression,
) -> Result<Chunk<'static>> {
    let is_list = descriptor.max_rep_level() > 0;
    let is_integer = matches!(descriptor.physical_type(), Physical::INT32 | Physical::INT64);
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_statistics_enabled(if is_integer && !is_list {
            EnabledStatistics::Chunk
        } else {
            EnabledStatistics::None
        })
        .set_offset_index_disabled(true);
    let properties = match descriptor.physical_type() {
        // A run of line numbers takes a few bits each.
        Physical::INT64 if !is_list => {
            properties.set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BINARY_PACKED)
        }
        _ => properties.set_dictionary_enabled(is_integer),
    };
    let levels = is_list.then(|| levels(&buffer.lengths));
    let (defined, repeated) = levels.as_ref().map(|[a, b]| (&a[..], &b[..])).unzip();

    let mut sink = TrackedWrite::new(Vec::new());
    let pages = Box::new(SerializedPageWriter::new(&mut sink));
    let mut writer = get_column_writer(descriptor, Arc::new(properties.build()), pages);
    use ColumnWriter::*;
    match (&mut writer, &buffer.values) {
        (Int32ColumnWriter(to), Values::Int8(from)) => {
            to.write_batch(&Vec::from_iter(from.iter().map(|&v| v.into())), defined, repeated)
        }
        (Int32ColumnWriter(to), Values::Int32(from)) => to.write_batch(from, defined, repeated),
        (Int64ColumnWriter(to), Values::Int64(from)) => to.write_batch(from, defined, repeated),
        (FloatColumnWriter(to), Values::Float32(from)) => to.write_batch(from, defined, repeated),
        (DoubleColumnWriter(to), Values::Float64(from)) => to.write_batch(from, defined, repeated),
        (ByteArrayColumnWriter(to), Values::Bytes(from)) => {
            let rows = buffer.spans().map(|span| ByteArray::from(&from[span]));
            to.write_batch(&Vec::from_iter(rows), None, None)
        }
        _ => unreachable!("cells have the type of their column"),
    }?;
    let metadata = writer.close()?.metadata;
    Ok(Chunk::new(vec![sink.into_inner()?.into()], vec![metadata], None))
}

/// Returns the definition and repetition levels of lists with these lengths.
fn levels(lengths: &[u32]) -> [Vec<i16>; 2] {
    let mut defined = Vec::new();
    let mut repeated = Vec::new();
    for &length in lengths {
        let end = defined.len() + length.max(1) as usize;
        defined.resize(end, (length > 0).into());
        repeated.push(0);
        repeated.resize(end, 1);
    }
    [defined, repeated]
}

/// Encodes strings as a dictionary and RLE runs of its indices. The `parquet` crate's writer would
/// hash the string of every row; this hashes one for each run.
fn encode_strings(
    descriptor: ColumnDescPtr,
    text: &[u8],
    buffer: &ColumnBuffer,
) -> Result<Chunk<'static>> {
    let mut indices = HashMap::new();
    let mut dictionary = Vec::new();
    let mut runs: Vec<(u32, usize)> = Vec::new();
    for (i, span) in buffer.spans().enumerate() {
        let string = &text[span];
        let next = indices.len() as u32;
        let index = *indices.entry(string).or_insert_with(|| {
            push_string(&mut dictionary, string);
            next
        });
        let rows = buffer.repeats.get(i).map_or(1, |&rows| rows as usize);
        match runs.last_mut() {
            Some((last, count)) if *last == index => *count += rows,
            _ => runs.push((index, rows)),
        }
    }
    let bits = indices.len().next_power_of_two().ilog2().max(1);
    let mut body = vec![bits as u8];
    for &(index, rows) in &runs {
        hybrid::rle_run(&mut body, rows, &index.to_le_bytes()[..bits.div_ceil(8) as usize]);
    }
    let mut entries = runs.iter().map(|(_, rows)| rows).sum();
    let mut prefix = Vec::new();
    if descriptor.max_rep_level() > 0 {
        entries = hybrid::list_levels(&mut prefix, &buffer.string_counts, entries);
    }
    let dictionary = Some((indices.len(), dictionary));
    Chunk::from_pages(
        descriptor,
        Pages { dictionary, entries, prefix, values: body.into(), ..Pages::default() },
    )
}

/// Appends a string in Parquet's PLAIN encoding.
pub(super) fn push_string(out: &mut Vec<u8>, string: &[u8]) {
    out.extend((string.len() as u32).to_le_bytes());
    out.extend_from_slice(string);
}
