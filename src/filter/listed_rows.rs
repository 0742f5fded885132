//! Reads the rows that `--rows` lists.

use std::path::{Path, PathBuf};

use arrow_array::{Array, downcast_integer_array};
use shardc_reader::format::manifest::{self, ROW};

use super::row_set::RowSet;
use crate::arrange::arrange;
use crate::decode::Spooler;
use crate::error::{Error, Result};
use crate::formats::{ColumnarFile, InputReader, to_plain_array};
use crate::input::{FileTracker, Frames, Input, discover};
use crate::options::{InputConfig, Options};
use crate::parquet::is_written_by_shardc;
use crate::progress::ProgressTracker;
use crate::sources::Kind;
use crate::storage::query::hide_query;
use crate::util::{join_truncated, pluralize, quote_excerpt};

const BATCH_BYTES: usize = 1 << 20;

/// The rows of one split that may stay.
#[derive(Clone, Debug)]
pub(crate) enum ListedRows {
    /// Parquet files with a column `row`, named as an input of `compile table` is.
    Files(PathBuf),
    Numbers(Vec<usize>),
}

impl ListedRows {
    pub(super) fn read(
        &self,
        split: &manifest::Split,
        tracker: &FileTracker,
        scratch: &Path,
        progress: &ProgressTracker,
    ) -> Result<RowSet> {
        let mut listed = RowSet::new(split.counts.rows as usize);
        match self {
            Self::Numbers(rows) => {
                let mut numbers = rows.iter().map(|&row| row as i128);
                numbers.try_for_each(|row| add(&mut listed, row, split)).map_err(Error::corpus)?
            }
            Self::Files(path) => {
                let (path, _query) = hide_query(path)?;
                for file in find_files(path, tracker, scratch, progress)? {
                    read_file(&file, split, &mut listed)?;
                }
                tracker.check()?;
            }
        }
        Ok(listed)
    }
}

/// Finds the files as `compile table` does, so that the folder of a Spark job is read only if the
/// job has finished.
fn find_files(
    path: PathBuf,
    tracker: &FileTracker,
    scratch: &Path,
    progress: &ProgressTracker,
) -> Result<Vec<Input>> {
    let table = Kind::Table.spec();
    let config =
        InputConfig::new(&Options { inputs: vec![path], ..Options::new() }, table.options)?;
    let reader = InputReader::new(config, table.convention)?;
    let InputReader { config, unpacker, convention, .. } = &reader;
    let frames = Frames::default();
    let mut listing =
        discover(config, *convention, &frames, &unpacker.filter, tracker, scratch, progress)?;
    arrange(&mut listing, &reader, Spooler { unpacker, scratch, progress }, tracker)?;
    Ok(listing.finish(config)?.inputs)
}

fn read_file(input: &Input, split: &manifest::Split, listed: &mut RowSet) -> Result<()> {
    let fail = |message: String| Error::input(&input.origin, message);
    if is_written_by_shardc(&input.path) {
        return Err(fail(format!(
            "this is a shard or a table that shardc wrote, so its column {ROW} is not a selection \
             of rows. Give --rows the result of a query over the dataset to filter"
        )));
    }
    let file = ColumnarFile::open(input)?;
    let schema = file.schema();
    let column = schema.index_of(ROW).map_err(|_| {
        let names = join_truncated(schema.fields().iter().map(|field| quote_excerpt(field.name())));
        fail(format!(
            "--rows needs a column called {ROW}, but this file has: {names}. Select the \
             dataset's column {ROW} in your query"
        ))
    })?;
    let mut result = Ok(());
    file.read(&input.full_range(), &[column], BATCH_BYTES, &mut |batch, _| {
        let array = to_plain_array(batch.column(0)).map_err(|cause| cause.to_string());
        result = array.and_then(|array| add_all(listed, &array, split));
        result.is_ok()
    })?;
    result.map_err(fail)
}

fn add_all(listed: &mut RowSet, array: &dyn Array, split: &manifest::Split) -> Result<(), String> {
    if array.logical_null_count() > 0 {
        return Err(format!("the column {ROW} has a null. Drop the nulls in your query"));
    }
    downcast_integer_array!(
        array => array.values().iter().try_for_each(|&row| add(listed, row.into(), split)),
        other => Err(format!("the column {ROW} has the type {other}. Cast it to an integer")),
    )
}

fn add(listed: &mut RowSet, row: i128, split: &manifest::Split) -> Result<(), String> {
    if !(0..split.counts.rows.into()).contains(&row) {
        return Err(format!(
            "row {row} is listed, but {} has {}, numbered from 0. List rows of the dataset that \
             you filter",
            split.name,
            pluralize(split.counts.rows, "row")
        ));
    }
    listed.insert(row as usize);
    Ok(())
}
