//! The view `rows`, whose examples are the stored rows unchanged, and `Split::lengths`.

use std::mem::take;
use std::ops::Range;

use super::stored::{Examples, Stored, adds_source_row, push_source_row};
use super::{About, Fill, Request, Rows};
use crate::{Batch, Error, Result, Split};

#[derive(Debug)]
pub(super) struct RowsView {
    about: About,
    split: Split,
    columns: Vec<Stored>,
    adds_source_row: bool,
}

impl RowsView {
    pub fn new(split: Split, spec: Rows) -> Self {
        let about = About::new(&split, spec, split.len());
        let columns = Stored::all(&split);
        Self { about, adds_source_row: adds_source_row(&split, &columns), columns, split }
    }
}

impl Fill for RowsView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let Self { split, columns, .. } = self;
        let Request { examples, ahead, .. } = request;
        // `ids` has a faster lookup path than the other columns.
        let is_ids = |stored: &Stored| stored.column.is_ids() && stored.column.is_ragged();
        let others = || columns.iter().filter(|stored| !is_ids(stored));
        let located = Examples::new(split, request, others().next().is_some())?;
        others().for_each(|column| column.ask(&located));
        let mut rows = take(&mut batch.scratch.rows);
        if columns.iter().any(is_ids) {
            split.gather(examples, usize::MAX, ahead, &mut rows)?;
        }
        let mut counts = take(&mut batch.scratch.counts);
        counts.clear();
        for column in columns {
            counts.push(if is_ids(column) { 0 } else { column.ask_values(&located)? });
        }
        for (column, &count) in columns.iter().zip(&counts) {
            match is_ids(column) {
                true if batch.is_wide => column.push_ids::<i64>(&rows, batch)?,
                true => column.push_ids::<i32>(&rows, batch)?,
                false => column.push(&located, count, batch)?,
            }
        }
        batch.scratch.counts = counts;
        batch.scratch.release(rows);
        if self.adds_source_row {
            push_source_row(split, request.examples, batch)?;
        }
        Ok(())
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        let ragged = Stored::measured(&self.columns).filter(|stored| stored.column.is_ragged());
        let ragged = ragged.ok_or_else(super::one_length)?;
        ragged.ask(&Examples::new(&self.split, request, true)?);
        for &row in request.examples {
            lengths.push(ragged.len(&self.split, row)?);
        }
        Ok(())
    }
}

impl Split {
    /// Appends the length of each of `rows`: the length of `ids` or, without such a column, of the
    /// first list or binary column. Reads offsets only, no values.
    pub fn lengths(&self, rows: Range<usize>, lengths: &mut Vec<usize>) -> Result<()> {
        if rows.end > self.len() {
            return Err(Error::out_of_range("row", rows.end - 1, self.len()));
        }
        match Stored::measured(&Stored::all(self)) {
            None => Err(Error::request("the rows have no mapped column that varies in length")),
            Some(_) if rows.is_empty() => Ok(()),
            Some(ids) if ids.column.is_ids() && ids.column.is_ragged() => {
                self.scan(rows.start, |row, len| {
                    lengths.push(len);
                    row + 1 < rows.end
                })
            }
            Some(other) => {
                rows.into_iter().try_for_each(|row| other.len(self, row).map(|n| lengths.push(n)))
            }
        }
    }
}
