//! Implements `shardc.compile`: converts the keywords to options, runs the build and prints its
//! report.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping};
use shardc::program::{
    Frames, KeywordError, Runnable, from_keywords, printable, progress_callback, rebuild_messages,
    with_frames,
};
use shardc::{Build, Kind, Report};

use crate::arguments::path;
use crate::dataset::Dataset;
use crate::errors::{CompileWarning, Failure, Result};
use crate::keywords::{Converter, Keywords};
use crate::task::Task;

/// How long to wait after Ctrl-C for a build to remove what it wrote. The wait is limited because a
/// build that is blocked on a pipe never ends by itself.
pub const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// Compiles `inputs` into a dataset in the folder `out`, and returns the opened `Dataset`. If `out`
/// is already up to date, it is only opened.
///
///     shardc.compile("text", "corpus/", "out", min_count=5, normalize=["nfc", "lower"])
///     shardc.compile("labels", frame, "out", field="review", holdout={"test": 0.2})
///
/// kind: "text", "labels", "chat", "conllu", "lattice", "speech", "recordio" or "table".
/// inputs: a file, folder, glob or archive, or a list of them. Files named like train.jsonl and
///     test.jsonl go to those splits, and other files go to "train". For "text", "labels", "chat"
///     and "table", an input may also be a pandas or Polars frame, an Arrow table or a
///     `datasets.Dataset`. A dict, such as a `DatasetDict`, gives the inputs of each split.
/// quiet: hides the progress bar, and the lines that say why a dataset was rebuilt.
/// options: each option of `shardc compile KIND --help` is a keyword, with _ for -. Pass a switch
///     as True or False, A,B as a list, and NAME=VALUE as a dict. None means the default. `vocab`
///     also takes an open `Dataset`.
///
/// Bad input raises `InputError`, and each note of the build is a `CompileWarning`. After an error
/// or Ctrl-C, `out` is unchanged. If another process is compiling into `out`, the call waits.
///
/// Any path may be an s3://, gs://, az:// or https:// URL. A dataset in a bucket is never replaced.
#[pyfunction]
#[pyo3(signature = (kind, inputs, out, *, quiet = false, **options))]
pub fn compile(
    py: Python,
    kind: &str,
    inputs: &Bound<PyAny>,
    out: &Bound<PyAny>,
    quiet: bool,
    options: Option<&Bound<PyDict>>,
) -> Result<Dataset> {
    let (build, _) = build(kind, inputs, out, options)?;
    let report = run_writer(py, build, quiet)?;
    emit_report(py, report, quiet, 1)
}

/// Converts the arguments of `compile` to a `Build`. Also returns the keywords that its options
/// were parsed from.
pub fn build(
    kind: &str,
    inputs: &Bound<PyAny>,
    out: &Bound<PyAny>,
    options: Option<&Bound<PyDict>>,
) -> Result<(Build, Keywords)> {
    let out = output_path(out)?;
    let kind = kind.parse::<Kind>()?;
    let converter = Converter { kind, frames: Frames::default() };
    let mut keywords = options.map(|all| converter.keywords(all)).transpose()?.unwrap_or_default();
    let mut paths = Vec::new();
    if inputs.cast::<PyMapping>().is_err() {
        paths = converter.inputs(inputs)?;
    } else if keywords.iter().any(|(name, _)| name == "split") {
        return Err(Failure::new::<PyTypeError>(
            "inputs is a dict of splits, so split is not needed. Move its entries to inputs",
        ));
    } else {
        keywords.push(("split".into(), converter.keyword("split", inputs)?));
    }
    let options = from_keywords(keywords.clone()).map_err(|error| match error {
        KeywordError::Type(message) => Failure::new::<PyTypeError>(message),
        KeywordError::Value(message) => Failure::new::<PyValueError>(message),
    })?;
    let build = paths.into_iter().fold(Build::new(kind, out).options(options), Build::input);
    Ok((with_frames(build, converter.frames), keywords))
}

/// Runs a build, a filter or an export with a progress bar, until it ends or Ctrl-C stops it.
pub fn run_writer<R: Runnable>(py: Python, writer: R, quiet: bool) -> Result<R::Report> {
    Task::new("starting", None).quiet(quiet).grace_period(GRACE_PERIOD).run(py, |handle| {
        let on_progress = progress_callback(&handle.bar);
        Ok(writer.run_with_callbacks(on_progress, move || handle.is_stopped())?)
    })
}

pub fn output_path(out: &Bound<PyAny>) -> Result<PathBuf> {
    let out = path(out)?.ok_or_else(|| Failure::wrong_type("out must be a path", out))?;
    if out.as_os_str().is_empty() {
        return Err(Failure::new::<PyValueError>("out is empty. Pass the name of a folder"));
    }
    Ok(out)
}

/// Prints a build's remarks to stderr, issues its notes as warnings, and returns the dataset.
/// `level` is the `stacklevel` of `warnings.warn`.
pub fn emit_report(py: Python, report: Report, quiet: bool, level: u8) -> Result<Dataset> {
    let stderr = py.import("sys")?.getattr("stderr")?;
    for remark in rebuild_messages(&report).iter().filter(|_| !quiet && !stderr.is_none()) {
        stderr.call_method1("write", (format!("{}\n", printable(remark)),))?;
    }
    warn(py, &report.notes, level)?;
    Dataset::new(py, report.dataset)
}

/// Issues each of `notes` as a `CompileWarning`.
pub fn warn(py: Python, notes: &[String], level: u8) -> PyResult<()> {
    let warn = py.import("warnings")?.getattr("warn")?;
    for note in notes {
        warn.call1((printable(note), py.get_type::<CompileWarning>(), level))?;
    }
    Ok(())
}
