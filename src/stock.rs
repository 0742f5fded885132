//! Reads a file as any Parquet engine would: through the `parquet` crate's readers, which know
//! nothing of the mapped layout.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int8Type, Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::reader::RowIter;
use parquet::schema::types::Type;
use shardc_reader::format::manifest::Column;
use shardc_reader::{Error, Ids, Shard, Value};

use crate::Result;
use crate::guard::{check_nesting, guarded};

/// The rows that are decoded at a time, where they need not be kept.
pub(crate) const BATCH_ROWS: usize = 8192;

/// From the mapping, as the file at its path may be another by now.
fn bytes(shard: &Shard) -> Result<Bytes, ParquetError> {
    let bytes = Bytes::from_owner(shard.shared_bytes());
    check_nesting(&bytes).map(|()| bytes).map_err(ParquetError::General)
}

pub(crate) fn open(shard: &Shard) -> Result<ParquetRecordBatchReaderBuilder<Bytes>> {
    let opened = guarded(|| ParquetRecordBatchReaderBuilder::try_new(bytes(shard)?));
    Ok(opened.map_err(|cause| Error::damaged(shard.path(), cause))?)
}

/// The rows of one row group, with the given columns. Its checksums are checked first.
pub(crate) fn batches(
    shard: &Shard,
    group: usize,
    columns: &[Column],
    batch_rows: usize,
) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
    shard.check_row_group(group, columns)?;
    let path = shard.path();
    let reader = open(shard)?.with_row_groups(vec![group]).with_batch_size(batch_rows);
    let reader = guarded(|| reader.build()).map_err(|cause| Error::damaged(path, cause))?;
    let mut reader = Some(reader);
    let batches = std::iter::from_fn(move || {
        let mut sound = reader.take()?;
        let batch = guarded(|| sound.next().transpose()).transpose()?;
        reader = batch.is_ok().then_some(sound);
        Some(batch)
    });
    Ok(batches.map(move |batch| {
        let batch = batch.map_err(|cause| Error::damaged(path, cause))?;
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        if !names.eq(columns.iter().map(|column| &column.name)) {
            return Err(Error::damaged(path, "its columns are not those of the manifest").into());
        }
        Ok(batch)
    }))
}

/// The rows of a column of any type, as JSON. From one that cannot be shown, they are a string that
/// says so.
pub(crate) fn json(shard: &Shard, column: usize) -> impl FnMut() -> serde_json::Value {
    let mut rows = guarded(|| {
        let reader = SerializedFileReader::new(bytes(shard)?)?;
        let schema = reader.metadata().file_metadata().schema();
        let alone = schema.get_fields().iter().skip(column).take(1).cloned().collect();
        let alone = Type::group_type_builder(schema.name()).with_fields(alone).build()?;
        RowIter::from_file_into(Box::new(reader)).project(Some(alone))
    });
    move || {
        let first =
            |row: parquet::record::Row| Some(row.get_column_iter().next()?.1.to_json_value());
        let next = rows.as_mut().map_err(|cause| cause.clone()).and_then(|rows| {
            guarded(|| rows.next().transpose().map(|row| row.and_then(first).unwrap_or_default()))
        });
        next.unwrap_or_else(|cause| {
            rows = Err(cause);
            "(a type that head cannot show)".into()
        })
    }
}

/// A column of a batch, read by row. `None` if it has nulls, or another type than those of a [`Value`].
pub(crate) fn values<'a>(array: &'a dyn Array) -> Option<Box<dyn Fn(usize) -> Value<'a> + 'a>> {
    macro_rules! by_row {
        ($array:expr, $variant:expr) => {{
            let array = $array;
            Box::new(move |row| $variant(array.value(row).into()))
        }};
    }
    macro_rules! lists {
        ($lists:expr, $ty:ty, $variant:expr) => {{
            let (items, offsets) = ($lists.values().as_primitive::<$ty>(), $lists.value_offsets());
            Box::new(move |row| {
                $variant(&items.values()[offsets[row] as usize..offsets[row + 1] as usize])
            })
        }};
    }
    Some(match array.data_type() {
        _ if array.null_count() > 0 => return None,
        DataType::Int32 => by_row!(array.as_primitive::<Int32Type>(), Value::Int),
        DataType::Int64 => by_row!(array.as_primitive::<Int64Type>(), Value::Int),
        DataType::Float32 => by_row!(array.as_primitive::<Float32Type>(), Value::Float),
        DataType::Float64 => by_row!(array.as_primitive::<Float64Type>(), Value::Float),
        DataType::Utf8 => by_row!(array.as_string::<i32>(), Value::Text),
        DataType::Binary => by_row!(array.as_binary::<i32>(), Value::Bytes),
        _ => {
            let lists = array.as_list_opt::<i32>()?;
            match lists.values().data_type() {
                _ if lists.values().null_count() > 0 => return None,
                DataType::Int8 => lists!(lists, Int8Type, Value::Int8s),
                DataType::Int32 => lists!(lists, Int32Type, |ids| Value::Ids(Ids::I32(ids))),
                DataType::Int64 => lists!(lists, Int64Type, Value::Int64s),
                DataType::Float32 => lists!(lists, Float32Type, Value::Floats),
                DataType::Float64 => lists!(lists, Float64Type, Value::Doubles),
                _ => return None,
            }
        }
    })
}
