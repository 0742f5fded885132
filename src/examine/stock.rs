//! Reads a file as any Parquet engine would: through the `arrow` reader, which knows nothing of
//! the mapped layout.

use std::fs::File;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int8Type, Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use shardc_reader::format::manifest::Column;
use shardc_reader::{Error, Ids, Shard, Value};

use crate::Result;
use crate::error::IoContext;

/// The rows of one row group, with the given columns. Its checksums are checked first.
pub(super) fn batches(
    shard: &Shard,
    group: usize,
    columns: &[Column],
) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
    shard.check_row_group(group, columns)?;
    let path = shard.path();
    let file = File::open(path).cannot("read", path)?;
    let reader = ParquetRecordBatchReaderBuilder::try_new(file)
        .and_then(|builder| builder.with_row_groups(vec![group]).with_batch_size(8192).build())
        .map_err(|cause| Error::damaged(path, cause))?;
    Ok(reader.map(move |batch| {
        let batch = batch.map_err(|cause| Error::damaged(path, cause))?;
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        if !names.eq(columns.iter().map(|column| &column.name)) {
            return Err(Error::damaged(path, "its columns are not those of the manifest").into());
        }
        Ok(batch)
    }))
}

/// A row of a column of lists of strings, which is never mapped and so has no [`Value`].
pub(super) fn texts(array: &dyn Array, row: usize) -> Option<Vec<&str>> {
    let lists = array.as_list_opt::<i32>()?;
    let (strings, offsets) = (lists.values().as_string_opt::<i32>()?, lists.value_offsets());
    Some((offsets[row]..offsets[row + 1]).map(|at| strings.value(at as usize)).collect())
}

/// A column of a batch, read by row. `None` for any other type than those of a [`Value`].
pub(super) fn values<'a>(array: &'a dyn Array) -> Option<Box<dyn Fn(usize) -> Value<'a> + 'a>> {
    if let Some(numbers) = array.as_primitive_opt::<Int32Type>() {
        Some(Box::new(|row| Value::Int(numbers.value(row).into())))
    } else if let Some(numbers) = array.as_primitive_opt::<Int64Type>() {
        Some(Box::new(|row| Value::Int(numbers.value(row))))
    } else if let Some(strings) = array.as_string_opt::<i32>() {
        Some(Box::new(|row| Value::Text(strings.value(row))))
    } else {
        let lists = array.as_list_opt::<i32>()?;
        let offsets = lists.value_offsets();
        let span = |row: usize| offsets[row] as usize..offsets[row + 1] as usize;
        if let Some(bytes) = lists.values().as_primitive_opt::<Int8Type>() {
            return Some(Box::new(move |row| Value::Int8s(&bytes.values()[span(row)])));
        }
        if let Some(floats) = lists.values().as_primitive_opt::<Float32Type>() {
            return Some(Box::new(move |row| Value::Floats(&floats.values()[span(row)])));
        }
        let ids = lists.values().as_primitive_opt::<Int32Type>()?.values();
        Some(Box::new(move |row| Value::Ids(Ids::I32(&ids[span(row)]))))
    }
}
