//! Reads a file as any Parquet engine would: through the `parquet` crate's readers, which know
//! nothing of the mapped layout.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int8Type, Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::reader::TreeBuilder;
use parquet::schema::types::{SchemaDescriptor, Type};
use shardc_reader::format::manifest::{self, Column, Manifest};
use shardc_reader::{Error, Ids, Part, Shard, Source, Value};

use crate::error::Result;
use crate::formats::check_nesting;
use crate::util::catch_panic;

/// The number of rows to decode at a time when streaming.
pub(crate) const BATCH_ROWS: usize = 8192;

/// Returns the shard's bytes, after checking its schema's depth. They come from the mapping, as the
/// file at the shard's path may have been replaced.
fn bytes(shard: &Shard) -> Result<Bytes, ParquetError> {
    let bytes = Bytes::from_owner(shard.shared_bytes());
    check_nesting(&bytes).map(|()| bytes).map_err(ParquetError::General)
}

pub(crate) fn open(shard: &Shard) -> Result<ParquetRecordBatchReaderBuilder<Bytes>> {
    let opened = catch_panic(|| ParquetRecordBatchReaderBuilder::try_new(bytes(shard)?));
    Ok(opened.map_err(|cause| Error::damaged(shard.path(), cause))?)
}

/// Checks the checksums of one row group, and returns its rows in batches. Fails if the file's
/// columns are not `columns`.
pub(crate) fn read_batches(
    shard: &Shard,
    group: usize,
    columns: &[Column],
    batch_rows: usize,
) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
    shard.check_row_group(group, columns)?;
    let path = shard.path();
    let reader = open(shard)?.with_row_groups(vec![group]).with_batch_size(batch_rows);
    let reader = catch_panic(|| reader.build()).map_err(|cause| Error::damaged(path, cause))?;
    let mut reader = Some(reader);
    let batches = std::iter::from_fn(move || {
        let mut current = reader.take()?;
        let batch = catch_panic(|| current.next().transpose()).transpose()?;
        reader = batch.is_ok().then_some(current);
        Some(batch)
    });
    Ok(batches.map(move |batch| {
        let batch = batch.map_err(|cause| Error::damaged(path, cause))?;
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        if !names.eq(columns.iter().map(|column| &column.name)) {
            return Err(Error::damaged(path, "its columns do not match the manifest").into());
        }
        Ok(batch)
    }))
}

/// Reads some `rows` of a row group. `columns` are sorted column indexes. The caller must have
/// checked their checksums.
pub(crate) fn read_rows(
    shard: &Shard,
    group: usize,
    rows: Range<usize>,
    columns: &[usize],
) -> Result<RecordBatch> {
    let builder = open(shard)?;
    let read = || {
        let projection = ProjectionMask::roots(builder.parquet_schema(), columns.iter().copied());
        let builder = builder.with_row_groups(vec![group]).with_projection(projection);
        let builder = builder.with_offset(rows.start).with_limit(rows.len());
        Ok::<_, ParquetError>(builder.with_batch_size(rows.len()).build()?.next().transpose()?)
    };
    let batch = catch_panic(read).map_err(|cause| Error::damaged(shard.path(), cause))?;
    let batch = batch
        .filter(|batch| (batch.num_rows(), batch.num_columns()) == (rows.len(), columns.len()));
    let cause = || format!("row group {group} does not have the listed number of rows");
    Ok(batch.ok_or_else(|| Error::damaged(shard.path(), cause()))?)
}

/// Reads some `rows` of a row group as JSON, one vector per column. `columns` are column
/// indexes, and may be of any type. The caller must have checked their checksums.
pub(crate) fn read_json(
    shard: &Shard,
    group: usize,
    rows: Range<usize>,
    columns: &[usize],
) -> Result<Vec<Vec<serde_json::Value>>> {
    let file = catch_panic(|| SerializedFileReader::new(bytes(shard)?));
    let file = file.map_err(|cause| Error::damaged(shard.path(), cause))?;
    Ok(json_columns(&file, group, rows, columns))
}

/// Converts `columns` to JSON. If the `parquet` crate fails, finds the unsupported columns by
/// bisection and fills them with a placeholder string.
fn json_columns(
    file: &impl FileReader,
    group: usize,
    rows: Range<usize>,
    columns: &[usize],
) -> Vec<Vec<serde_json::Value>> {
    let read = || {
        let schema = file.metadata().file_metadata().schema();
        let fields = columns.iter().map(|&column| schema.get_fields()[column].clone()).collect();
        let wanted = Type::group_type_builder(schema.name()).with_fields(fields).build()?;
        let builder = TreeBuilder::new().with_batch_size(rows.end.clamp(1, 1024));
        let wanted = Arc::new(SchemaDescriptor::new(wanted.into()));
        let mut values = vec![Vec::new(); columns.len()];
        for row in
            builder.as_iter(wanted, &*file.get_row_group(group)?)?.take(rows.end).skip(rows.start)
        {
            for (values, (_, field)) in values.iter_mut().zip(row?.get_column_iter()) {
                values.push(field.to_json_value());
            }
        }
        Ok::<_, ParquetError>(values)
    };
    catch_panic(read).unwrap_or_else(|_| match columns {
        [] | [_] => vec![vec!["(a type that head cannot show)".into(); rows.len()]; columns.len()],
        _ => {
            let halves = columns.chunks(columns.len().div_ceil(2));
            halves.flat_map(|half| json_columns(file, group, rows.clone(), half)).collect()
        }
    })
}

/// Returns the name of an Arrow type in the style of the manifest's types, such as
/// `list<timestamp[us]>`.
pub(crate) fn type_name(ty: &DataType) -> String {
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::Second => "s",
        TimeUnit::Millisecond => "ms",
        TimeUnit::Microsecond => "us",
        TimeUnit::Nanosecond => "ns",
    };
    match ty {
        DataType::List(item) => format!("list<{}>", type_name(item.data_type())),
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|f| format!("{}: {}", f.name(), type_name(f.data_type())));
            format!("struct<{}>", Vec::from_iter(fields).join(", "))
        }
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) => format!(
                "map<{}>",
                Vec::from_iter(pair.iter().map(|f| type_name(f.data_type()))).join(", ")
            ),
            other => type_name(other),
        },
        DataType::Utf8 => "string".into(),
        DataType::Boolean => "bool".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::FixedSizeBinary(bytes) => format!("fixed_size_binary[{bytes}]"),
        DataType::Time32(time_unit) => format!("time32[{}]", unit(time_unit)),
        DataType::Time64(time_unit) => format!("time64[{}]", unit(time_unit)),
        DataType::Timestamp(time_unit, None) => format!("timestamp[{}]", unit(time_unit)),
        DataType::Timestamp(time_unit, Some(zone)) => {
            format!("timestamp[{}, tz={zone}]", unit(time_unit))
        }
        _ => ty.to_string().to_lowercase(),
    }
}

/// Returns the type of each column of the dataset at `source`. Where the manifest says only
/// `other`, the type comes from the first shard.
pub(crate) fn column_types(source: &Source, manifest: &Manifest) -> Result<Vec<String>> {
    let mut types = Vec::from_iter(manifest.columns.iter().map(|column| column.ty.to_string()));
    let is_other = |column: &Column| column.ty == manifest::Type::Other;
    let first = manifest.splits.iter().flat_map(|split| &split.shards).next();
    if let Some(file) = first.filter(|_| manifest.columns.iter().any(is_other)) {
        let schema =
            open(&*source.shard(file, &manifest.columns, &Part::Footer)?)?.schema().clone();
        for ((ty, column), field) in types.iter_mut().zip(&manifest.columns).zip(schema.fields()) {
            if is_other(column) {
                *ty = type_name(field.data_type());
            }
        }
    }
    Ok(types)
}

/// Returns a function from a row number to its value in `array`. Returns `None` if the array has
/// nulls, or a type that [`Value`] cannot hold.
pub(crate) fn value_accessor<'a>(
    array: &'a dyn Array,
) -> Option<Box<dyn Fn(usize) -> Value<'a> + 'a>> {
    macro_rules! by_row {
        ($array:expr, $variant:expr) => {{
            let array = $array;
            Box::new(move |row| $variant(array.value(row).into()))
        }};
    }
    macro_rules! lists {
        ($lists:expr, $ty:ty, $variant:expr) => {{
            let items = $lists.values().as_primitive::<$ty>();
            let offsets = $lists.value_offsets();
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
