//! Reads a Parquet or Arrow IPC file as record batches.

mod arrays;
mod field_finder;
mod nesting;

use std::io::BufReader;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::error::{Error, IoContext, Result};
use crate::formats::Stream;
use crate::input::{Input, RangeReader};
use crate::util::catch_panic;

pub(crate) use arrays::{cast_duration, decoded_type, finer_duration, to_plain_array, value_bytes};
pub(crate) use field_finder::FieldFinder;
pub(crate) use nesting::check_nesting;

/// The maximum number of ranges, and so threads, per file. Each one parses the footer again.
const MAX_RANGES: u64 = 64;
const RANGE_BYTES: u64 = 2 << 20;
/// The number of values that a batch may have beyond what its size in memory accounts for.
const MAX_UNBACKED_VALUES: usize = 1 << 24;
const CONTINUATION: [u8; 4] = [0xff; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnarFormat {
    Parquet,
    ArrowFile,
    ArrowStream,
}

impl ColumnarFormat {
    pub fn detect(input: &Input) -> Result<Option<Self>> {
        Ok(match &input.read_head(6)?[..] {
            [b'P', b'A', b'R', b'1' | b'E', ..] => Some(Self::Parquet),
            b"ARROW1" => Some(Self::ArrowFile),
            head => head.starts_with(&CONTINUATION).then_some(Self::ArrowStream),
        })
    }
}

/// An input and its size, as a `ChunkReader` for the `parquet` crate.
#[derive(Clone)]
struct ParquetInput(RangeReader, u64);

impl Length for ParquetInput {
    fn len(&self) -> u64 {
        self.1
    }
}

impl ChunkReader for ParquetInput {
    type T = BufReader<RangeReader>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1 << 10, self.0.clone().skip_to(start).clone()))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.1 {
            return Err(ParquetError::EOF("a page lies beyond the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        self.0.clone().read_at(start, &mut bytes)?;
        Ok(bytes.into())
    }
}

/// An open Parquet or Arrow IPC file.
pub(crate) struct ColumnarFile<'a> {
    pub input: &'a Input,
    stored: RangeReader,
    reader: Reader,
}

enum Reader {
    Parquet(ArrowReaderMetadata),
    ArrowFile(FileReader<RangeReader>),
    ArrowStream(StreamReader<RangeReader>),
}

impl<'a> ColumnarFile<'a> {
    pub fn open(input: &'a Input) -> Result<Self> {
        let mut stored = input.open(input.full_range())?;
        let mut end = [0; 8];
        let format = ColumnarFormat::detect(input)?
            .filter(|_| input.size >= end.len() as u64)
            .ok_or_else(|| {
                let message = "the file is neither Parquet nor Arrow IPC, judging by its bytes at \
                 offset 0. Convert it first, or choose other files with --include";
                Error::input(&input.origin, message)
            })?;
        stored
            .read_at(input.size - 8, &mut end)
            .io_context("read", input.origin.display_name.as_ref())?;
        let start = stored.skip_to(0).clone();
        let reader = match format {
            ColumnarFormat::Parquet => {
                let file = ParquetInput(start, input.size);
                let refuse = |cause| {
                    Error::input(&input.origin, format!("{cause}. Flatten the nested columns"))
                };
                check_nesting(&file).map_err(refuse)?;
                catch_panic(|| load_metadata(&file)).map(Reader::Parquet)
            }
            ColumnarFormat::ArrowFile => {
                catch_panic(|| FileReader::try_new(start, None)).map(Reader::ArrowFile)
            }
            // Without the end-of-stream marker, a stream truncated between two batches would look
            // complete.
            ColumnarFormat::ArrowStream if end != *[CONTINUATION, [0; 4]].as_flattened() => {
                Err("the stream has no end marker, so its writer was not closed".into())
            }
            ColumnarFormat::ArrowStream => {
                catch_panic(|| StreamReader::try_new(start, None)).map(Reader::ArrowStream)
            }
        };
        let location =
            format!("at or before offset {}, or has a type that Arrow does not define", input.size);
        Ok(Self {
            input,
            stored,
            reader: reader.map_err(|cause| input.corruption_error(&location, &cause))?,
        })
    }

    pub fn stream(&self) -> Arc<Stream> {
        let is_parquet = matches!(self.reader, Reader::Parquet(_));
        Stream::binary(self.input, if is_parquet { "parquet" } else { "arrow" })
    }

    pub fn schema(&self) -> SchemaRef {
        match &self.reader {
            Reader::Parquet(metadata) => metadata.schema().clone(),
            Reader::ArrowFile(reader) => reader.schema(),
            Reader::ArrowStream(reader) => reader.schema(),
        }
    }

    /// Returns the nominal offset of row group `group`, as if all `groups` divided the file's bytes
    /// equally.
    fn nominal_offset(&self, group: usize, groups: usize) -> u64 {
        (u128::from(self.input.size) * group as u128 / groups.max(1) as u128) as u64
    }

    /// Divides the file into ranges of whole row groups, by their nominal offsets. An Arrow file is
    /// one range.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let groups = match &self.reader {
            Reader::Parquet(metadata) => metadata.metadata().num_row_groups().max(1),
            _ => 1,
        };
        let ranges = groups.min((self.input.size / RANGE_BYTES).clamp(1, MAX_RANGES) as usize);
        let start = |range: usize| self.nominal_offset(range * groups / ranges, groups);
        (0..ranges).map(|range| start(range)..start(range + 1)).collect()
    }

    /// Calls `visit` with each batch in `range` and the index of its first row, until `visit`
    /// returns false. A batch has the columns at the sorted indices `wanted` and, for Parquet,
    /// about `bytes` bytes.
    pub(crate) fn read(
        self,
        range: &Range<u64>,
        wanted: &[usize],
        bytes: usize,
        visit: &mut dyn FnMut(RecordBatch, u64) -> bool,
    ) -> Result<()> {
        let mut row = 0;
        let mut visit = |batch: RecordBatch, row: &mut u64| {
            let first = std::mem::replace(row, *row + batch.num_rows() as u64);
            visit(batch, first)
        };
        let mut next: Box<dyn FnMut() -> (u64, _)> = match self.reader {
            Reader::Parquet(ref metadata) => {
                return self.read_row_groups(metadata, range, wanted, bytes, &mut visit);
            }
            Reader::ArrowFile(mut reader) => Box::new(move || {
                let batch = catch_panic(|| reader.next().transpose());
                (reader.get_ref().position(), batch)
            }),
            Reader::ArrowStream(mut reader) => Box::new(move || {
                let batch = catch_panic(|| reader.next().transpose());
                match reader.get_ref().position() {
                    at if matches!(batch, Ok(None)) && at < self.input.size => {
                        (at, Err("more bytes follow the stream's end marker".into()))
                    }
                    at => (at, batch),
                }
            }),
        };
        loop {
            let (at, batch) = next();
            let batch =
                batch.and_then(|b| catch_panic(|| b.map(|b| b.project(wanted)).transpose()));
            let location = || format!("at or before offset {at}");
            match batch.map_err(|cause| self.input.corruption_error(&location(), &cause))? {
                Some(batch) if has_too_many_values(&batch) => {
                    let message = format!(
                        "a batch {} exceeds the limit of {MAX_UNBACKED_VALUES} null or run-length \
                         encoded values. Write smaller batches, or drop that column",
                        location()
                    );
                    return Err(Error::input(&self.input.origin, message));
                }
                Some(batch) if visit(batch.clone(), &mut row) => {}
                _ => return Ok(()),
            }
        }
    }

    fn read_row_groups(
        &self,
        metadata: &ArrowReaderMetadata,
        range: &Range<u64>,
        wanted: &[usize],
        bytes: usize,
        visit: &mut dyn FnMut(RecordBatch, &mut u64) -> bool,
    ) -> Result<()> {
        let groups = metadata.metadata().row_groups();
        let mut row = 0_u64;
        let columns = ProjectionMask::roots(metadata.parquet_schema(), wanted.iter().copied());
        for (number, group) in groups.iter().enumerate() {
            let end = row.wrapping_add(group.num_rows() as u64);
            if range.contains(&self.nominal_offset(number, groups.len())) && end != row {
                let offset = group.columns().first().map_or(0, |first| first.data_page_offset());
                let location = format!("in row group {number}, near offset {offset}");
                let fail = |cause: String| self.input.corruption_error(&location, &cause);
                let file = ParquetInput(self.stored.clone(), self.input.size);
                let reader =
                    ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
                        .with_row_groups(vec![number])
                        .with_projection(columns.clone())
                        .with_batch_size(batch_rows(group, &columns, bytes));
                let mut reader = catch_panic(|| reader.build()).map_err(fail)?;
                while let Some(batch) = catch_panic(|| reader.next().transpose()).map_err(fail)? {
                    if !visit(batch, &mut row) {
                        return Ok(());
                    }
                }
                if row != end {
                    return Err(fail(format!("it should have {} rows", group.num_rows())));
                }
            }
            row = end;
        }
        Ok(())
    }
}

/// Whether null or run-end arrays in `batch` claim far more values than its size in memory accounts
/// for.
fn has_too_many_values(batch: &RecordBatch) -> bool {
    let limit = MAX_UNBACKED_VALUES + 8 * batch.get_array_memory_size();
    let mut pending = Vec::from_iter(batch.columns().iter().map(|array| array.to_data()));
    while let Some(data) = pending.pop_if(|data| data.len() <= limit) {
        pending.extend_from_slice(data.child_data());
    }
    !pending.is_empty()
}

/// Returns how many rows of `group` take about `bytes` bytes in memory.
fn batch_rows(group: &RowGroupMetaData, columns: &ProjectionMask, bytes: usize) -> usize {
    let leaves =
        group.columns().iter().enumerate().filter(|&(leaf, _)| columns.leaf_included(leaf));
    let sizes = leaves.map(|(_, leaf)| {
        let decoded = leaf.unencoded_byte_array_data_bytes().unwrap_or(leaf.uncompressed_size());
        (decoded as f64).max(8.0 * leaf.num_values() as f64)
    });
    ((bytes as f64 * group.num_rows() as f64 / sizes.sum::<f64>()) as usize).clamp(1, 1 << 16)
}

/// Loads the Parquet metadata, with Spark's INT96 timestamps typed as microseconds. As nanoseconds,
/// the default, they could overflow, and Spark could not read them back.
fn load_metadata(file: &ParquetInput) -> Result<ArrowReaderMetadata, ParquetError> {
    let metadata = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
    let mut leaves = metadata.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    if !leaves.clone().any(|ty| ty == Physical::INT96) {
        return Ok(metadata);
    }
    let fields = metadata.schema().fields().iter().map(|field| int96_as_micros(field, &mut leaves));
    let options = ArrowReaderOptions::new().with_schema(Schema::new(Vec::from_iter(fields)).into());
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

fn int96_as_micros(field: &Field, leaves: &mut dyn Iterator<Item = Physical>) -> Arc<Field> {
    let mut inner = |field: &Arc<Field>| int96_as_micros(field, leaves);
    let ty = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(inner(item), *size),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        leaf => match (leaves.next(), leaf) {
            (Some(Physical::INT96), DataType::Timestamp(..)) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            _ => leaf.clone(),
        },
    };
    field.clone().with_data_type(ty).into()
}
