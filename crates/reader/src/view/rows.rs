//! The view `rows`, whose examples are the stored rows unchanged, and `Split::lengths`.

use std::mem::take;
use std::ops::Range;

use super::stored::{ExampleRows, StoredColumn, adds_source_row, push_source_row};
use super::{Fill, FillRequest, Rows, ViewInfo};
use crate::Batch;
use crate::Error;
use crate::Result;
use crate::Split;

#[derive(Debug)]
pub(super) struct RowsView {
    info: ViewInfo,
    columns: Vec<StoredColumn>,
    adds_source_row: bool,
}

impl RowsView {
    pub fn new(split: Split, spec: Rows) -> Self {
        let info = ViewInfo::new(&split, spec, split.len());
        let columns = StoredColumn::all(&split);
        Self { info, adds_source_row: adds_source_row(&split, &columns), columns }
    }
}

impl Fill for RowsView {
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        let columns = &self.columns;
        let FillRequest { split, examples, prefetch, .. } = request;
        // `ids` has a faster lookup path than the other columns.
        let is_ids = |stored: &StoredColumn| stored.column.is_ids() && stored.column.is_ragged();
        let others = || columns.iter().filter(|stored| !is_ids(stored));
        let located = ExampleRows::new(request, others().next().is_some())?;
        others().for_each(|column| column.prefetch_offsets(&located));
        let mut rows = take(&mut batch.scratch.rows);
        if columns.iter().any(is_ids) {
            split.gather::<true>(examples, usize::MAX, prefetch, &mut rows)?;
        }
        let mut counts = take(&mut batch.scratch.counts);
        counts.clear();
        for column in columns {
            counts.push(if is_ids(column) { 0 } else { column.prefetch_values(&located)? });
        }
        for (column, &count) in columns.iter().zip(&counts) {
            match is_ids(column) {
                true if batch.is_wide => column.push_ids::<i64>(&rows, batch)?,
                true => column.push_ids::<i32>(&rows, batch)?,
                false => column.push(&located, count, batch)?,
            }
        }
        batch.scratch.counts = counts;
        batch.scratch.recycle_rows(rows);
        if self.adds_source_row {
            push_source_row(split, request.examples, batch)?;
        }
        Ok(())
    }

    fn lengths(&self, request: FillRequest, lengths: &mut Vec<usize>) -> Result<()> {
        let ragged = StoredColumn::length_column(request.split, &self.columns)
            .filter(|stored| stored.column.is_ragged());
        let ragged = ragged.ok_or_else(super::uniform_length_error)?;
        ragged.prefetch_offsets(&ExampleRows::new(request, true)?);
        for &row in request.examples {
            lengths.push(ragged.len(request.split, row)? / ragged.column.step());
        }
        Ok(())
    }
}

impl Split {
    /// Appends the length of each of `rows`: its frames or its `ids` or, without those, the length of
    /// its first list or binary column. Reads offsets only, no values.
    pub fn lengths(&self, rows: Range<usize>, lengths: &mut Vec<usize>) -> Result<()> {
        if rows.end > self.len() {
            return Err(Error::out_of_range("row", rows.end - 1, self.len()));
        }
        match StoredColumn::length_column(self, &StoredColumn::all(self)) {
            None => Err(Error::request("the rows have no column that varies in length")),
            Some(_) if rows.is_empty() => Ok(()),
            Some(ids) if ids.column.is_ids() && ids.column.is_ragged() => {
                self.scan(rows.start, |row, len| {
                    lengths.push(len);
                    row + 1 < rows.end
                })
            }
            Some(other) => rows.into_iter().try_for_each(|row| {
                other.len(self, row).map(|n| lengths.push(n / other.column.step()))
            }),
        }
    }
}
