//! Reads all columns of a split, plain ones included, into Arrow record batches.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch, UInt32Array};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use arrow_select::interleave::interleave_record_batch;
use arrow_select::take::take_record_batch;
use shardc_reader::format::manifest::{Column, ROW};
use shardc_reader::{Part, Shard, Split};

use crate::error::{Error, Result};
use crate::parquet::arrow_reader;
use crate::util::catch_panic;

/// A row group, and the rows that the split selects from it, in the split's order.
struct SelectedGroup<'a> {
    /// A row of the split that is in the group.
    first_row: usize,
    columns: &'a [Column],
    number: usize,
    rows: Vec<u32>,
}

/// Returns the schema and the rows of `split`, with the columns in `names` or else all. The column
/// `row` is renumbered from 0, even after `select` and `concat`.
///
/// Only the row groups that hold those rows are checked and decoded. `advance` is called with the
/// number of newly decoded rows, and can cancel the work by returning an error.
pub fn to_arrow(
    split: &Split,
    names: Option<&[String]>,
    advance: impl Fn(usize) -> Result<()>,
) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let footers = split.reopen_for(&Part::Footer);
    let first = footers.first_shard()?;
    let schema = arrow_reader::open(first)?.schema().clone();
    let schema = match names {
        Some(names) => {
            let all = schema.fields().iter().map(|field| &field.name()[..]);
            let fields = positions(all, names)?.into_iter().map(|at| schema.fields()[at].clone());
            Arc::new(Schema::new(Vec::from_iter(fields)))
        }
        None => schema,
    };
    let (groups, runs) = find_row_groups(&footers, &advance)?;
    let mut parts = Vec::new();
    for group in groups {
        // A remote shard stays in the cache only while one of its groups is decoded.
        let opened = split
            .with_shards(&Part::Whole, |copy| copy.locate(group.first_row).map(|_| copy.clone()))?;
        let shard = opened.locate(group.first_row)?.0;
        let part = group.decode(shard, names)?;
        if part.schema().fields() != schema.fields() {
            let [first, other] = [first, shard].map(|shard| shard.path().display());
            return Err(Error::usage(format!(
                "{first} and {other} have different columns, so they do not fit in one table. \
                 Convert each part of the concat separately, or choose the common columns with \
                 columns="
            )));
        }
        advance(part.num_rows())?;
        parts.push(part);
    }
    if runs.len() > parts.len() {
        parts = reorder(&parts, &runs, &advance)?;
    }
    let row = schema.index_of(ROW).ok();
    let mut next = 0;
    let number = |part: RecordBatch| {
        let mut columns = part.columns().to_vec();
        let first = next;
        next += part.num_rows() as i64;
        row.inspect(|&row| columns[row] = Arc::new(Int64Array::from_iter_values(first..next)));
        try_arrow(|| RecordBatch::try_new(schema.clone(), columns))
    };
    let parts = parts.into_iter().map(number).collect::<Result<_>>()?;
    Ok((schema, parts))
}

/// Returns the position of each of `names` among `all` columns.
fn positions<'a>(
    all: impl Iterator<Item = &'a str> + Clone,
    names: &[String],
) -> Result<Vec<usize>> {
    let mut unused: HashMap<_, _> = all.clone().zip(0..).collect();
    let position = |name: &String| {
        unused.remove(&name[..]).ok_or_else(|| {
            Error::usage(if all.clone().any(|known| known == name) {
                format!("columns has {name:?} twice. Remove one")
            } else {
                format!(
                    "the split has no column {name:?}; it has: {}",
                    Vec::from_iter(all.clone()).join(", ")
                )
            })
        })
    };
    if names.is_empty() {
        return Err(Error::usage(
            "columns is empty. Name at least one column, or pass None for all",
        ));
    }
    names.iter().map(position).collect()
}

/// Consecutive rows of the split that lie in one row group: (index among the groups, row count).
type Run = (usize, usize);

fn find_row_groups(
    split: &Split,
    advance: impl Fn(usize) -> Result<()>,
) -> Result<(Vec<SelectedGroup<'_>>, Vec<Run>)> {
    let mut groups = Vec::<SelectedGroup>::new();
    let mut runs = Vec::<Run>::new();
    let mut positions = HashMap::new();
    let mut last = None;
    for row in 0..split.len() {
        let (shard, in_shard, columns) = split.locate(row)?;
        let (number, in_group) = shard.group_of(in_shard)?;
        let key = (std::ptr::from_ref(shard), number);
        if last.replace(key) != Some(key) {
            let position = *positions.entry(key).or_insert_with(|| {
                groups.push(SelectedGroup { first_row: row, columns, number, rows: Vec::new() });
                groups.len() - 1
            });
            runs.push((position, 0));
        }
        let (position, count) = runs.last_mut().expect("the first row starts a run");
        groups[*position].rows.push(in_group as u32);
        *count += 1;
        if row % arrow_reader::BATCH_ROWS == 0 {
            advance(0)?;
        }
    }
    Ok((groups, runs))
}

impl SelectedGroup<'_> {
    fn decode(&self, shard: &Shard, names: Option<&[String]>) -> Result<RecordBatch> {
        let &Self { columns, number, ref rows, .. } = self;
        let count = shard.layout().row_groups[number].rows;
        let whole = match names {
            Some(names) => Some(self.decode_columns(shard, names, count)?),
            None => {
                arrow_reader::read_batches(shard, number, columns, count)?.next().transpose()?
            }
        };
        let cause = || format!("row group {number} does not have the listed number of rows");
        let whole = whole.filter(|whole| whole.num_rows() == count);
        let whole = whole.ok_or_else(|| shardc_reader::Error::damaged(shard.path(), cause()))?;
        if rows.iter().copied().eq(0..count as u32) {
            Ok(whole)
        } else {
            try_arrow(|| take_record_batch(&whole, &UInt32Array::from(rows.clone())))
        }
    }

    /// Decodes only the columns in `names`, for all `count` rows of the group.
    fn decode_columns(&self, shard: &Shard, names: &[String], count: usize) -> Result<RecordBatch> {
        let wanted = positions(self.columns.iter().map(|column| &column.name[..]), names)?;
        let mut sorted = wanted.clone();
        sorted.sort_unstable();
        shard.check_row_group(self.number, self.columns)?;
        let batch = arrow_reader::read_rows(shard, self.number, 0..count, &sorted)?;
        let order =
            Vec::from_iter(wanted.iter().map(|at| sorted.partition_point(|other| other < at)));
        try_arrow(|| batch.project(&order))
    }
}

/// Rearranges the rows of `parts` into the order of `runs`, in at most as many batches.
fn reorder(
    parts: &[RecordBatch],
    runs: &[Run],
    advance: impl Fn(usize) -> Result<()>,
) -> Result<Vec<RecordBatch>> {
    let (parts, mut taken) = (Vec::from_iter(parts), vec![0; parts.len()]);
    let picks = runs.iter().flat_map(|&(part, count)| {
        taken[part] += count;
        (taken[part] - count..taken[part]).map(move |row| (part, row))
    });
    let picks: Vec<_> = picks.collect();
    let batch =
        |picks| advance(0).and_then(|()| try_arrow(|| interleave_record_batch(&parts, picks)));
    picks.chunks(picks.len().div_ceil(parts.len())).map(batch).collect()
}

fn try_arrow(call: impl FnOnce() -> Result<RecordBatch, ArrowError>) -> Result<RecordBatch> {
    catch_panic(call).map_err(|cause| {
        Error::usage(format!("Arrow cannot hold these rows: {cause}. Select fewer at a time"))
    })
}
