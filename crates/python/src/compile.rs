//! Implements `shardc.compile`: converts the keywords to options, runs the build and prints its
//! report.

use std::ffi::OsString;
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyMapping, PySet};
use shardc::program::{
    Keyword, KeywordError, from_keywords, printable, progress_callback, rebuild_messages,
};
use shardc::{Build, Kind, Report};

use crate::arguments::{is_bool, path};
use crate::dataset::Dataset;
use crate::errors::{CompileWarning, Failure, Result};
use crate::task::Task;

/// How long to wait after Ctrl-C for a build to remove what it wrote. The wait is limited because a
/// build that is blocked on a pipe never ends by itself.
pub const GRACE_PERIOD: Duration = Duration::from_secs(5);

pub type Keywords = Vec<(String, Keyword)>;

/// Compiles `inputs` into the folder `out`, unless it is up to date, and opens the dataset.
///
/// `kind` is "text", "labels", "conllu", "lattice", "recordio" or "table". `inputs` is one or
/// several files, folders, globs or archives. Files such as train.jsonl and test.jsonl go to the
/// splits that they are named after, and any other corpus to "train".
///
/// Each flag of `shardc compile KIND --help` is a keyword, with _ for -. A switch is True or False,
/// A,B is a list, and NAME=VALUE is a dict. None is the same as leaving the keyword out.
///
///     shardc.compile("text", "corpus/", "out", min_count=5, normalize=["nfc", "lower"],
///                    split={"valid": "dev.txt"}, tree=True)
///
/// Each note of the build is issued as a `CompileWarning`, and bad input raises `InputError`. After
/// an error or Ctrl-C, `out` is unchanged. While another process compiles into `out`, the call
/// waits for it. `quiet` hides the progress bar, and the lines that say why a dataset was rebuilt
/// and how much was reused.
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
    let report =
        Task::new("starting", None).quiet(quiet).grace_period(GRACE_PERIOD).run(py, |handle| {
            Ok(build
                .on_progress(progress_callback(&handle.bar))
                .stop_if(move || handle.is_stopped())
                .run()?)
        })?;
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
    let out = path(out)?.ok_or_else(|| Failure::wrong_type("out must be a path", out))?;
    if out.as_os_str().is_empty() {
        return Err(Failure::new::<PyValueError>("out is empty. Name a folder"));
    }
    let keywords = options.map(keywords).transpose()?.unwrap_or_default();
    let options = from_keywords(keywords.clone()).map_err(|error| match error {
        KeywordError::Type(message) => Failure::new::<PyTypeError>(message),
        KeywordError::Value(message) => Failure::new::<PyValueError>(message),
    })?;
    let build = Build::new(kind.parse::<Kind>()?, out).options(options);
    let input = |input: Bound<PyAny>| {
        path(&input)?.ok_or_else(|| Failure::wrong_type("an input must be a path", &input))
    };
    // An open file or a data frame would iterate as strings, which would be taken for paths.
    if inputs.hasattr("read")? || inputs.hasattr("columns")? {
        return Err(Failure::wrong_type(
            "inputs must be the paths of files, such as Parquet for a table",
            inputs,
        ));
    }
    // An empty list means that the `split` option has all inputs. An empty iterator is probably a
    // search that found nothing.
    let is_iterator = inputs.hasattr("__next__")?;
    let inputs = items("inputs", inputs)?.unwrap_or_else(|| vec![inputs.clone()]);
    if inputs.is_empty() && is_iterator {
        return Err(empty_argument_error("inputs".into()));
    }
    let build =
        inputs.into_iter().map(input).try_fold(build, |b, path| path.map(|p| b.input(p)))?;
    Ok((build, keywords))
}

/// Prints a build's remarks to stderr, issues its notes as warnings, and returns the dataset.
/// `level` is the `stacklevel` of `warnings.warn`.
pub fn emit_report(py: Python, report: Report, quiet: bool, level: u8) -> Result<Dataset> {
    let stderr = py.import("sys")?.getattr("stderr")?;
    for remark in rebuild_messages(&report).iter().filter(|_| !quiet && !stderr.is_none()) {
        stderr.call_method1("write", (format!("{}\n", printable(remark)),))?;
    }
    let warn = py.import("warnings")?.getattr("warn")?;
    for note in &report.notes {
        warn.call1((printable(note), py.get_type::<CompileWarning>(), level))?;
    }
    Dataset::new(py, report.dataset, None)
}

fn empty_argument_error(argument: String) -> Failure {
    Failure::new::<PyValueError>(format!("{argument} is empty. Check the search that gave it"))
}

fn keywords(keywords: &Bound<PyDict>) -> Result<Keywords> {
    let mut all = Vec::new();
    for (name, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
        let name = name.to_string();
        let keyword = keyword(&name, &value)?;
        all.push((name, keyword));
    }
    Ok(all)
}

fn keyword(name: &str, value: &Bound<PyAny>) -> Result<Keyword> {
    if let Ok(on) = value.extract() {
        return Ok(Keyword::Switch(on));
    }
    let Ok(mapping) = value.cast::<PyMapping>() else {
        return Ok(match items(name, value)? {
            Some(items) => {
                Keyword::Many(items.iter().map(|v| flag_value(name, v)).collect::<Result<_>>()?)
            }
            None => Keyword::One(flag_value(name, value)?),
        });
    };
    let mut pairs = Vec::new();
    for pair in mapping.items()? {
        let (key, values): (Bound<PyAny>, Bound<PyAny>) = pair.extract()?;
        let values = items(name, &values)?.unwrap_or_else(|| vec![values]);
        if values.is_empty() {
            return Err(empty_argument_error(format!("{name}[{}]", key.repr()?)));
        }
        for value in values {
            let value = if value.is_none() { OsString::new() } else { flag_value(name, &value)? };
            pairs.push([flag_value(name, &key)?, value].join("=".as_ref()));
        }
    }
    Ok(Keyword::Many(pairs))
}

/// Returns the items of a list or another iterable, or `None` if `value` is a single value.
fn items<'py>(name: &str, value: &Bound<'py, PyAny>) -> Result<Option<Vec<Bound<'py, PyAny>>>> {
    let is_set = value.is_instance_of::<PySet>() || value.is_instance_of::<PyFrozenSet>();
    if is_set || value.cast::<PyMapping>().is_ok() {
        return Err(Failure::wrong_type(
            format!("{name} must be a list, which has an order"),
            value,
        ));
    } else if path(value)?.is_some() {
        return Ok(None);
    }
    Ok(value.try_iter().ok().map(Iterator::collect::<PyResult<_>>).transpose()?)
}

/// Formats one value as a command-line argument.
fn flag_value(name: &str, value: &Bound<PyAny>) -> Result<OsString> {
    if let Some(path) = path(value)? {
        Ok(path.into())
    } else if is_bool(value) {
        Err(Failure::new::<PyTypeError>(format!(
            "{name} cannot hold True or False. Give text, or None"
        )))
    } else if let Ok(number) = value.extract::<i128>() {
        Ok(number.to_string().into())
    } else if let Ok(number) = value.extract::<f64>() {
        Ok(number.to_string().into())
    } else {
        Err(Failure::wrong_type(format!("{name} takes text, paths or numbers"), value))
    }
}
