//! Implements `shardc.filter`.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use shardc::program::open_at;
use shardc::{Dedup, Filter};

use crate::arguments::{IndexParser, path, unsigned};
use crate::compile::{emit_report, output_path, run_writer};
use crate::dataset::{Dataset, unchanged_path};
use crate::errors::{Failure, Result};
use crate::keywords::size;
use crate::split::Split;

/// Stores some rows of a dataset, with all their columns, as a new dataset in the folder `out`, and
/// returns the opened `Dataset`. If `out` is already up to date, it is only opened.
///
///     shardc.filter(data, "clean", dedup="near", exclude="benchmarks")
///     shardc.filter(data["train"].select(long_rows), "long")
///
/// dataset: an open `Dataset`, or its path. A `Split` or the result of `select` gives a dataset with
///     that one split.
/// rows: the rows of "train" to keep: numbers in any order, a mask, or the path of a Parquet file or
///     folder with a column `row`.
/// exclude: removes the rows that share a run of `overlap` ids (13) with this dataset.
/// dedup: "exact" removes rows with equal ids. "near" removes rows whose runs of five ids have a
///     Jaccard `similarity` of at least 0.8. The first row stays. A row that is also in another split
///     leaves "train".
/// memory, threads, force, quiet: as in `compile`.
///
/// The file tables/removed.parquet lists each row that went, with its reason and its match.
#[pyfunction]
#[pyo3(signature = (dataset, out, *, quiet = false, **options))]
pub fn filter(
    dataset: &Bound<PyAny>,
    out: &Bound<PyAny>,
    quiet: bool,
    options: Option<&Bound<PyDict>>,
) -> Result<Dataset> {
    let py = dataset.py();
    let filter = new_filter(dataset, out, options)?;
    let report = run_writer(py, filter, quiet)?;
    emit_report(py, report, quiet, 1)
}

/// Converts the arguments of `filter` to a `Filter`.
pub fn new_filter(
    dataset: &Bound<PyAny>,
    out: &Bound<PyAny>,
    options: Option<&Bound<PyDict>>,
) -> Result<Filter> {
    let py = dataset.py();
    let out = output_path(out)?;
    let (source, mut filter) = match dataset.cast::<Split>() {
        Ok(split) => (None, of_split(py, split.get(), out)?),
        Err(_) => {
            let expected = "dataset must be a Dataset, a Split or a path";
            let source = unchanged_path(dataset)?;
            let source = source.ok_or_else(|| Failure::wrong_type(expected, dataset))?;
            (Some(source.clone()), Filter::new(source, out))
        }
    };
    for (name, value) in options.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        let name: String = name.extract()?;
        let wrong_type = |expected: &str| Failure::wrong_type(format!("{name} {expected}"), &value);
        let count = || unsigned(&name, value.extract().map_err(|_| wrong_type("must be an int"))?);
        filter = match (&name[..], &source) {
            ("rows", None) => {
                let message = "rows needs a Dataset. For a Split, call its select";
                return Err(Failure::new::<PyTypeError>(message));
            }
            ("rows", Some(source)) => match path(&value)? {
                Some(file) => filter.rows_file(file),
                None => {
                    let rows = py.detach(|| -> shardc::Result<_> {
                        Ok(open_at(source, None, None)?.split("train")?.len())
                    })?;
                    filter.rows(IndexParser("row", rows).indexes(&value)?)
                }
            },
            ("exclude", _) => filter.exclude(
                unchanged_path(&value)?.ok_or_else(|| wrong_type("must be a Dataset or a path"))?,
            ),
            ("overlap", _) => filter.overlap(count()?),
            ("dedup", _) => filter.dedup(match value.extract() {
                Ok("exact") => Dedup::Exact,
                Ok("near") => Dedup::Near,
                _ => {
                    let message = format!("dedup must be \"exact\" or \"near\", not {value:?}");
                    return Err(Failure::new::<PyValueError>(message));
                }
            }),
            ("similarity", _) => {
                filter.similarity(value.extract().map_err(|_| wrong_type("must be a number"))?)
            }
            ("memory", _) => filter.memory(size(&name, &value)?),
            ("threads", _) => filter.threads(count()?),
            ("force", _) => {
                filter.force(value.extract().map_err(|_| wrong_type("must be a bool"))?)
            }
            _ => {
                let message = format!("filter() got an unexpected keyword argument '{name}'");
                return Err(Failure::new::<PyTypeError>(message));
            }
        };
    }
    Ok(filter)
}

/// Returns a filter that stores the rows of `split`.
fn of_split(py: Python, split: &Split, out: std::path::PathBuf) -> Result<Filter> {
    const REMEDY: &str = "shardc.compile(\"table\", split, out, vocab=data)";
    let refuse = |message: String| Failure::new::<PyValueError>(message);
    let (dataset, rows) = split.stored_rows().ok_or_else(|| {
        refuse(format!("filter takes rows of one split. To store a concat, call {REMEDY}"))
    })?;
    if rows.as_ref().is_some_and(|rows| !rows.is_sorted_by(|a, b| a < b)) {
        return Err(refuse(format!(
            "filter keeps rows in their stored order, but this selection reorders or repeats them. \
             Select sorted(set(rows)) or, to keep the order, call {REMEDY}"
        )));
    }
    let filter = Filter::new(dataset.unchanged_path(py)?, out).split(split.rows.name());
    Ok(rows.into_iter().fold(filter, Filter::rows))
}
