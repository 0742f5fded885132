//! Plain chunks: ordinary Parquet, as small as it comes without a compression codec.

use std::collections::HashMap;
use std::sync::Arc;

use parquet::basic::Encoding;
use parquet::column::writer::{ColumnWriter, get_column_writer};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{Chunk, Pages};
use super::hybrid;
use crate::cells::{Cells, Values};

pub(super) fn encode(descriptor: ColumnDescPtr, cells: &Cells) -> Result<Chunk<'static>> {
    match &cells.values {
        Values::Bytes(text) => strings(descriptor, text, cells),
        values => integers(descriptor, values),
    }
}

/// Delta encoding, in which a run of row or line numbers takes a few bits each.
fn integers(descriptor: ColumnDescPtr, values: &Values) -> Result<Chunk<'static>> {
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::DELTA_BINARY_PACKED)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .build();
    let mut sink = TrackedWrite::new(Vec::new());
    let pages = Box::new(SerializedPageWriter::new(&mut sink));
    let mut writer = get_column_writer(descriptor, Arc::new(properties), pages);
    match (&mut writer, values) {
        (ColumnWriter::Int32ColumnWriter(writer), Values::Int32(values)) => {
            writer.write_batch(values, None, None)?
        }
        (ColumnWriter::Int64ColumnWriter(writer), Values::Int64(values)) => {
            writer.write_batch(values, None, None)?
        }
        _ => unreachable!("cells have the type of their column"),
    };
    let metadata = writer.close()?.metadata;
    Ok(Chunk::new(vec![sink.into_inner()?.into()], metadata, None))
}

/// A dictionary and runs of its indices. The `parquet` crate's writer would hash the string of
/// every row; this hashes one for each run.
fn strings(descriptor: ColumnDescPtr, text: &[u8], cells: &Cells) -> Result<Chunk<'static>> {
    let (mut indices, mut dictionary) = (HashMap::new(), Vec::new());
    let mut runs: Vec<(u32, usize)> = Vec::new();
    for (i, span) in cells.spans().enumerate() {
        let (string, next) = (&text[span], indices.len() as u32);
        let index = *indices.entry(string).or_insert_with(|| {
            push_string(&mut dictionary, string);
            next
        });
        let rows = cells.repeats.get(i).map_or(1, |&rows| rows as usize);
        match runs.last_mut() {
            Some((last, count)) if *last == index => *count += rows,
            _ => runs.push((index, rows)),
        }
    }
    let bits = indices.len().next_power_of_two().ilog2().max(1);
    let mut body = vec![bits as u8];
    for &(index, rows) in &runs {
        hybrid::run(&mut body, rows, &index.to_le_bytes()[..bits.div_ceil(8) as usize]);
    }
    let (mut entries, mut prefix) = (runs.iter().map(|(_, rows)| rows).sum(), Vec::new());
    if descriptor.max_rep_level() > 0 {
        entries = hybrid::list_levels(&mut prefix, &cells.strings, entries);
    }
    let dictionary = Some((indices.len(), dictionary));
    Chunk::from_pages(
        descriptor,
        Pages { dictionary, entries, prefix, values: body.into(), ..Pages::default() },
    )
}

/// Parquet's plain encoding of a string.
pub(super) fn push_string(out: &mut Vec<u8>, string: &[u8]) {
    out.extend((string.len() as u32).to_le_bytes());
    out.extend_from_slice(string);
}
