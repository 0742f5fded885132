//! Reads Parquet and Arrow IPC files as slices of record batches, for every kind of source that
//! accepts them.

use std::collections::HashSet;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::DataType;

use super::{Emit, ParseContext, ParseJob, RowBatch};
use crate::error::{Error, Result};
use crate::formats::{ColumnarFile, Segment};
use crate::input::{Digest, OnRead, SkippedFiles, find_name};
use crate::sources::PartResult;

/// A slice of a record batch: the rows of one block.
pub(super) struct ArrowSlice {
    pub batch: RecordBatch,
    /// The block's only segment. Its range counts rows, not bytes.
    pub segment: Segment,
    /// The index of the slice's first row in the file, from 0.
    pub first_row: u64,
    /// The estimated size in memory.
    pub bytes: usize,
}

impl ColumnarFile<'_> {
    /// Returns the class names if Hugging Face's `datasets` wrote `column` as an integer `ClassLabel`, or
    /// as a list of those. The names are empty if any is blank or repeated.
    pub fn class_names(&self, column: &str) -> Option<Vec<String>> {
        let schema = self.schema();
        let field =
            schema.field(find_name(schema.fields().iter().map(|field| &field.name()[..]), column)?);
        let described: serde_json::Value = schema.metadata().get("huggingface")?.parse().ok()?;
        let feature = &described["info"]["features"][field.name()];
        let (feature, ty) = match field.data_type() {
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                (feature.get(0).unwrap_or(&feature["feature"]), item.data_type())
            }
            ty => (feature, ty),
        };
        let names = feature["names"].as_array().into_iter().flatten();
        let names =
            Vec::from_iter(names.map(|name| name.as_str().unwrap_or_default().trim().to_owned()));
        let distinct = HashSet::<_>::from_iter(names.iter().filter(|name| !name.is_empty())).len();
        let is_class_label = feature["_type"] == "ClassLabel" && ty.is_integer();
        is_class_label.then(|| if distinct == names.len() { names } else { Vec::new() })
    }

    /// Reads `range` for [`Source::read`](super::Source::read), and emits a parse job for each
    /// slice of about `target_bytes` bytes. A slice has the columns at the sorted indices `projection`.
    pub(super) fn emit_slices<'s>(
        self,
        range: &Range<u64>,
        projection: &[usize],
        target_bytes: usize,
        on_read: OnRead,
        emit: Emit<'s, '_>,
        parse: impl FnOnce(ArrowSlice, ParseContext) -> Result<RowBatch> + Clone + Send + 's,
    ) -> PartResult {
        let input = self.input;
        let stream = self.stream();
        let mut keep_going = true;
        self.read(range, projection, target_bytes, &mut |batch, first_row| {
            let sizes = batch.columns().iter().map(|array| array.to_data().get_slice_memory_size());
            let bytes: usize = sizes.flatten().sum();
            let rows_per_slice = batch.num_rows().div_ceil((bytes / target_bytes).max(1)).max(1);
            keep_going = (0..batch.num_rows()).step_by(rows_per_slice).all(|start| {
                let rows = rows_per_slice.min(batch.num_rows() - start);
                let first_row = first_row + start as u64;
                let parse = parse.clone();
                let bytes = bytes / batch.num_rows() * rows;
                let segment = Segment::binary(&stream, first_row == 0, 0..rows);
                let slice =
                    ArrowSlice { batch: batch.slice(start, rows), segment, first_row, bytes };
                emit(ParseJob::new(bytes, move |parse_context| parse(slice, parse_context))).is_ok()
            });
            keep_going
        })?;
        if keep_going {
            Ok((Digest::of_range(input, range, on_read)?, SkippedFiles::default()))
        } else {
            // `emit` stopped the read, and has recorded the real cause.
            Err(Error::input(&input.origin, "an earlier row failed"))
        }
    }
}
