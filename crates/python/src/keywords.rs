//! Converts the inputs and keywords of `shardc.compile` to the values of command-line arguments.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyMapping, PySet};
use shardc::Kind;
use shardc::program::{Frames, Keyword, parse_size};

use crate::arguments::{is_bool, path};
use crate::dataset::unchanged_path;
use crate::errors::{Failure, Result};
use crate::frames::{self, is_frame};
use crate::vocab::Vocab;

const EXPECTED_INPUT: &str =
    "an input must be a path, a pandas or Polars frame, an Arrow table or a datasets.Dataset";

pub type Keywords = Vec<(String, Keyword)>;

/// Converts the arguments of one build, and collects the data frames among them.
pub struct Converter {
    pub kind: Kind,
    pub frames: Frames,
}

fn empty_argument_error(argument: String) -> Failure {
    Failure::new::<PyValueError>(format!(
        "{argument} is empty. If it comes from a file search, that search found nothing"
    ))
}

impl Converter {
    pub fn inputs(&self, inputs: &Bound<PyAny>) -> Result<Vec<PathBuf>> {
        // An open file or an unknown kind of table would iterate as strings, which would be taken
        // for paths.
        let has = |name| inputs.hasattr(name);
        if !is_frame(inputs)? && (has("read")? || has("columns")? || has("column_names")?) {
            return Err(Failure::wrong_type(EXPECTED_INPUT, inputs));
        }
        // An empty list means that the `split` option has all inputs. An empty iterator is probably
        // a search that found nothing.
        let is_iterator = inputs.hasattr("__next__")?;
        let inputs = items("inputs", inputs)?.unwrap_or_else(|| vec![inputs.clone()]);
        if inputs.is_empty() && is_iterator {
            return Err(empty_argument_error("inputs".into()));
        }
        inputs.iter().map(|input| self.input(input)).collect()
    }

    fn input(&self, input: &Bound<PyAny>) -> Result<PathBuf> {
        match unchanged_path(input)? {
            Some(path) => Ok(path),
            None if is_frame(input)? => frames::add(&self.frames, self.kind, input),
            None => Err(Failure::wrong_type(EXPECTED_INPUT, input)),
        }
    }

    pub fn keywords(&self, keywords: &Bound<PyDict>) -> Result<Keywords> {
        let mut all = Vec::new();
        for (name, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
            let name = name.to_string();
            let keyword = self.keyword(&name, &value)?;
            all.push((name, keyword));
        }
        Ok(all)
    }

    pub fn keyword(&self, name: &str, value: &Bound<PyAny>) -> Result<Keyword> {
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
                let value = match name {
                    _ if value.is_none() => OsString::new(),
                    "split" => self.input(&value)?.into(),
                    _ => flag_value(name, &value)?,
                };
                pairs.push([flag_value(name, &key)?, value].join("=".as_ref()));
            }
        }
        Ok(Keyword::Many(pairs))
    }
}

/// Returns the items of a list or another iterable, or `None` if `value` is a single value.
fn items<'py>(name: &str, value: &Bound<'py, PyAny>) -> Result<Option<Vec<Bound<'py, PyAny>>>> {
    let is_set = value.is_instance_of::<PySet>() || value.is_instance_of::<PyFrozenSet>();
    if is_set || value.cast::<PyMapping>().is_ok() {
        return Err(Failure::wrong_type(
            format!("{name} must be a list, because its order matters"),
            value,
        ));
    } else if path(value)?.is_some() || value.is_instance_of::<Vocab>() || is_frame(value)? {
        return Ok(None);
    }
    Ok(value.try_iter().ok().map(Iterator::collect::<PyResult<_>>).transpose()?)
}

/// Parses a number of bytes, or a size such as "2GB".
pub fn size(name: &str, value: &Bound<PyAny>) -> Result<u64> {
    parse_size(&flag_value(name, value)?.to_string_lossy())
        .map_err(|remedy| Failure::new::<PyValueError>(format!("{name} is invalid: {remedy}")))
}

/// Formats one value as a command-line argument.
pub fn flag_value(name: &str, value: &Bound<PyAny>) -> Result<OsString> {
    if let (Ok(vocab), "vocab") = (value.cast::<Vocab>(), name) {
        Ok(vocab.get().main_dataset()?.unchanged_path(value.py())?.into())
    } else if let Some(path) = unchanged_path(value)? {
        Ok(path.into())
    } else if is_bool(value) {
        Err(Failure::new::<PyTypeError>(format!(
            "{name} cannot contain True or False. Pass a string, or None"
        )))
    } else if let Ok(number) = value.extract::<i128>() {
        Ok(number.to_string().into())
    } else if let Ok(number) = value.extract::<f64>() {
        Ok(number.to_string().into())
    } else {
        Err(Failure::wrong_type(format!("{name} takes text, paths or numbers"), value))
    }
}
