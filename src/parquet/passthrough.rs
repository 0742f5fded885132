//! Encodes passthrough columns: unmapped columns of any Parquet type, which are copied from an
//! input table.
//!
//! Each block is encoded once, into pages without a dictionary, and a chunk is those pages end to
//! end. In between, the pages are kept in a [`ColumnBuffer`]: one byte string for each block and
//! leaf column, with its number of values and its uncompressed size in `strings`.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, TypePtr};

use super::chunk::Chunk;
use crate::columns::ColumnBuffer;

/// Returns the codec for passthrough columns: `others`, the codec of the file's other plain
/// columns, or Snappy if those are uncompressed.
fn codec(others: Compression) -> Compression {
    if others == Compression::UNCOMPRESSED { Compression::SNAPPY } else { others }
}

/// The type of a passthrough column, as a Parquet schema with one field and as the matching Arrow
/// type.
#[derive(Clone, Debug)]
pub(crate) struct PassthroughColumn(SchemaDescriptor, DataType);

/// Arrow types that differ only in their in-memory layout are equal.
impl PartialEq for PassthroughColumn {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && bare_time_types(&self.1) == bare_time_types(&other.1)
    }
}

/// Returns the time types inside `ty` that Parquet stores as bare integers, so that its schema does
/// not show their unit.
fn bare_time_types(ty: &DataType) -> Vec<&DataType> {
    use DataType::*;
    match ty {
        Duration(_) | Time32(TimeUnit::Second) | Timestamp(TimeUnit::Second, _) => vec![ty],
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            bare_time_types(item.data_type())
        }
        Struct(fields) => {
            fields.iter().flat_map(|field| bare_time_types(field.data_type())).collect()
        }
        Dictionary(_, values) => bare_time_types(values),
        _ => Vec::new(),
    }
}

fn single_field_schema(name: &str, ty: &DataType) -> Schema {
    Schema::new(vec![Field::new(name, ty.clone(), true)])
}

impl PassthroughColumn {
    pub fn new(name: &str, ty: &DataType) -> Result<Self> {
        // Coercion gives the inner fields of lists and maps the names that the Parquet standard
        // requires.
        let converter = ArrowSchemaConverter::new().with_coerce_types(true);
        Ok(Self(converter.convert(&single_field_schema(name, ty))?, ty.clone()))
    }

    pub fn data_type(&self) -> &DataType {
        &self.1
    }

    /// Returns whether the column has Arrow's null type.
    pub fn is_null(&self) -> bool {
        self.1.is_null()
    }

    pub(super) fn field(&self) -> &TypePtr {
        &self.0.root_schema().get_fields()[0]
    }

    pub(super) fn leaf_count(&self) -> usize {
        self.0.num_columns()
    }

    /// Encodes one block, for a file whose other plain columns are uncompressed.
    pub fn encode_block(&self, array: &ArrayRef) -> Result<ColumnBuffer> {
        self.encode_block_with(array, Compression::UNCOMPRESSED)
    }

    /// Encodes one block, for a file whose other plain columns have the codec `others`.
    pub fn encode_block_with(&self, array: &ArrayRef, others: Compression) -> Result<ColumnBuffer> {
        let nulls = array.data_type().is_null().then(|| new_null_array(&self.1, array.len()));
        let array = nulls.as_ref().unwrap_or(array);
        let schema = Arc::new(single_field_schema(self.field().name(), array.data_type()));
        let properties = WriterProperties::builder()
            .set_coerce_types(true)
            .set_compression(codec(others))
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true)
            .set_max_row_group_row_count(None);
        let options = ArrowWriterOptions::new().with_properties(properties.build());
        let options = options.with_skip_arrow_metadata(true);
        let mut file = Vec::new();
        let mut writer = ArrowWriter::try_new_with_options(&mut file, schema.clone(), options)?;
        writer.write(&RecordBatch::try_new(schema, vec![array.clone()])?)?;
        let metadata = writer.close()?;
        let leaves = metadata.row_groups().iter().flat_map(|group| group.columns());
        let sizes = leaves.clone().flat_map(|leaf| [leaf.num_values(), leaf.uncompressed_size()]);
        let strings = sizes.map(|size| i32::try_from(size).map(|size| size as u32));
        let too_large = |_| ParquetError::General("a value is larger than 2 GiB".into());
        let pages = leaves.map(ColumnChunkMetaData::byte_range);
        Ok(ColumnBuffer {
            string_counts: strings.collect::<Result<_, _>>().map_err(too_large)?,
            ..ColumnBuffer::strings(
                pages.map(|(start, bytes)| &file[start as usize..][..bytes as usize]),
            )
        })
    }
}

/// Concatenates the encoded blocks in `buffer` into a chunk.
pub(super) fn encode<'a>(
    descriptors: &[ColumnDescPtr],
    buffer: &'a ColumnBuffer,
    others: Compression,
) -> Result<Chunk<'a>> {
    let mut parts = Vec::new();
    let mut leaves = Vec::new();
    let mut start = 0;
    for (number, descriptor) in descriptors.iter().enumerate() {
        let blocks = buffer.spans().zip(buffer.string_counts.as_chunks().0);
        let mut stored = 0;
        let mut values = 0;
        let mut plain = 0;
        for (span, &[count, size]) in blocks.skip(number).step_by(descriptors.len()) {
            stored += span.len() as i64;
            (values, plain) = (values + i64::from(count), plain + i64::from(size));
            parts.push(buffer.values.bytes()[span].into());
        }
        let leaf = ColumnChunkMetaData::builder(descriptor.clone())
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_compression(codec(others))
            .set_num_values(values)
            .set_data_page_offset(start)
            .set_total_compressed_size(stored)
            .set_total_uncompressed_size(plain);
        leaves.push(leaf.build()?);
        start += stored;
    }
    Ok(Chunk::new(parts, leaves, None))
}
