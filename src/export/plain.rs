//! Copies the source dataset's plain (unmapped) columns, such as kept fields, into an export.
//! Applies only if each example is one row.

use std::collections::HashSet;
use std::ops::Range;

use arrow_array::UInt32Array;
use parquet::basic::Compression;
use shardc_reader::format::manifest::{Column, LABEL, ROW, Type};
use shardc_reader::view::Spec;
use shardc_reader::{Batch, Dataset, Part, SOURCE_ROW, Split, View};

use crate::columns::ColumnBuffer;
use crate::error::{Error, Result};
use crate::parquet::{PassthroughColumn, arrow_reader};
use crate::util::{catch_panic, quote_excerpt};

#[derive(Default)]
pub(crate) struct PlainColumns {
    /// The columns' indices in the source's shards.
    source_indices: Vec<usize>,
    /// The columns as they appear in the export.
    pub columns: Vec<Column>,
    pub passthrough: Vec<PassthroughColumn>,
    /// Whether the view skips rows, so that an example's index may differ from its row's.
    skips_rows: bool,
}

impl PlainColumns {
    /// Selects the columns that an export of `spec` copies from `source`. A name that is already in
    /// `existing` gets the prefix `stored_`.
    pub fn new(source: &Dataset, spec: &Spec, existing: &[Column]) -> Result<Self> {
        let manifest = source.manifest();
        let mut plain = Self { skips_rows: matches!(spec, Spec::Seq(_)), ..Self::default() };
        let Some(split) = source.splits().first().filter(|_| spec.examples_are_rows()) else {
            return Ok(plain);
        };
        let schema =
            arrow_reader::open(split.reopen_for(&Part::Footer).first_shard()?)?.schema().clone();
        // Spark treats names that differ only in case as equal.
        let existing =
            existing.iter().flat_map(|column| column.offsets.iter().chain([&column.name]));
        let mut taken: HashSet<_> = existing.map(|name| name.to_lowercase()).collect();
        let offsets: HashSet<_> = manifest.columns.iter().flat_map(|c| &c.offsets).collect();
        let is_regenerated =
            |name: &str| name == ROW || name == "index" && manifest.holds_examples();
        for (number, (column, field)) in manifest.columns.iter().zip(schema.fields()).enumerate() {
            // Only some views have the stored numbers, such as a kept weight.
            let is_missing_number = column.ty.is_number()
                && column.table.is_none()
                && !matches!(spec, Spec::Rows(_) | Spec::Padded(_))
                && !offsets.contains(&column.name)
                && column.name != LABEL;
            if column.mapped && !is_missing_number || is_regenerated(&column.name) {
                continue;
            }
            let mut name = column.name.clone();
            while !taken.insert(name.to_lowercase()) {
                name.insert_str(0, "stored_");
            }
            let passthrough = catch_panic(|| PassthroughColumn::new(&name, field.data_type()));
            plain.passthrough.push(passthrough.map_err(|cause| unwritable_column(&name, &cause))?);
            let ty = if column.ty == Type::String { Type::String } else { Type::Other };
            plain.columns.push(Column::plain(&name, ty));
            plain.source_indices.push(number);
        }
        Ok(plain)
    }

    /// Adds row group boundaries to `ends`, so that no exported group spans two groups of `split`.
    /// This also bounds the size of a group's plain values.
    pub fn add_group_ends(&self, split: &Split, view: &View, ends: &mut Vec<usize>) -> Result<()> {
        let mut row = 0;
        while row < split.len() && !self.columns.is_empty() {
            let footers = split.reopen_for(&Part::Footer);
            let (shard, in_shard, _) = footers.locate(row)?;
            row += shard.layout().row_groups[shard.group_of(in_shard)?.0].rows;
            ends.push(if self.skips_rows { examples_before(view, row)? } else { row });
        }
        ends.sort_unstable();
        ends.dedup();
        ends.retain(|&end| end > 0);
        Ok(())
    }

    /// Fills one buffer per column with the rows of `batch`, which must all be in one row group of
    /// `split`.
    pub fn load(
        &self,
        split: &Split,
        batch: &Batch,
        codec: Compression,
        buffers: &mut [ColumnBuffer],
    ) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        let rows = batch.values::<i64>(if self.skips_rows { SOURCE_ROW } else { "index" })?;
        let Some((&first, &last)) = rows.first().zip(rows.last()) else { return Ok(()) };
        let split = split.reopen();
        let (shard, in_shard, _) = split.locate(first as usize)?;
        let (group, start) = shard.group_of(in_shard)?;
        let stored = arrow_reader::read_rows(
            shard,
            group,
            start..start + (last - first) as usize + 1,
            &self.source_indices,
        )?;
        let wanted = UInt32Array::from_iter_values(rows.iter().map(|&row| (row - first) as u32));
        let columns = self.columns.iter().zip(&self.passthrough).zip(stored.columns());
        for (((column, passthrough), array), buffer) in columns.zip(buffers) {
            let encode = || {
                if array.len() == wanted.len() {
                    passthrough.encode_block_with(array, codec)
                } else {
                    passthrough
                        .encode_block_with(&arrow_select::take::take(array, &wanted, None)?, codec)
                }
            };
            *buffer =
                catch_panic(encode).map_err(|cause| unwritable_column(&column.name, &cause))?;
        }
        Ok(())
    }
}

/// Returns how many examples of `view` come from the rows before `row`.
fn examples_before(view: &View, row: usize) -> Result<usize> {
    let mut batch = Batch::new();
    let Range { mut start, mut end } = 0..view.len();
    while start < end {
        let middle = start.midpoint(end);
        view.take(&[middle], 0, 0, &mut batch)?;
        if batch.values::<i64>(SOURCE_ROW)?[0] < row as i64 {
            start = middle + 1
        } else {
            end = middle
        }
    }
    Ok(start)
}

fn unwritable_column(name: &str, cause: &str) -> Error {
    Error::corpus(format!(
        "the column {} cannot be exported: {cause}. Compile the dataset without it",
        quote_excerpt(name)
    ))
}
