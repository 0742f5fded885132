//! Converts Rust errors to Python exceptions. The package's own exception classes are defined in
//! `__init__.py`.

use std::fmt::Display;
use std::io;
use std::path::Path;

use pyo3::exceptions::{
    PyAttributeError, PyIndexError, PyKeyError, PyMemoryError, PyOSError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::{PyTypeInfo, import_exception};
use shardc::program::printable;
use shardc::reader;

import_exception!(shardc, Error);
import_exception!(shardc, InputError);
import_exception!(shardc, DamagedError);
import_exception!(shardc, ChangedError);
import_exception!(shardc, CompileWarning);

/// A Rust or Python error, so that `?` works on both. Needs no interpreter until it is raised.
#[derive(Debug)]
pub enum Failure {
    Rust(Box<shardc::Error>),
    Python(PyErr),
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<shardc::Error> for Failure {
    fn from(error: shardc::Error) -> Self {
        Self::Rust(error.into())
    }
}

impl From<reader::Error> for Failure {
    fn from(error: reader::Error) -> Self {
        shardc::Error::from(error).into()
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl Failure {
    /// Creates an exception of type `E`. Makes the message printable, because it may quote a corpus
    /// and a traceback goes to a terminal.
    pub fn new<E: PyTypeInfo>(message: impl Display) -> Self {
        PyErr::new::<E, _>(printable(&message.to_string()).into_owned()).into()
    }

    /// Creates a `TypeError`. `expected` says what the argument must be, such as "out must be a
    /// path".
    pub fn wrong_type(expected: impl Display, found: &Bound<PyAny>) -> Self {
        let name = found.get_type().name().map(|name| name.to_string()).unwrap_or_default();
        Self::new::<PyTypeError>(format!("{expected}, not {name}"))
    }

    /// Converts usage and not-found errors to `AttributeError`, for use in property getters.
    pub fn into_attribute_error(self) -> Self {
        use shardc::Error::{Dataset, Usage};
        match &self {
            Self::Rust(error)
                if matches!(**error, Usage { .. } | Dataset(reader::Error::NotFound { .. })) =>
            {
                Self::new::<PyAttributeError>(error)
            }
            _ => self,
        }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Python(error) => error,
            Failure::Rust(error) => {
                Python::attach(|py| exception(py, &error)).unwrap_or_else(|e| e)
            }
        }
    }
}

fn exception(py: Python, error: &shardc::Error) -> PyResult<PyErr> {
    use shardc::Error as Compiler;
    let message = printable(&error.to_string()).into_owned();
    let os_error = |number: Option<i32>, path: &Path| match number {
        // Python picks the subclass, and puts the path after the message.
        Some(number) => {
            let location = format!("{}: ", printable(&path.to_string_lossy()));
            let message = message.strip_prefix(&location).unwrap_or(&message).to_owned();
            PyOSError::new_err((number, message, path.as_os_str().to_owned()))
        }
        None => PyOSError::new_err(message.clone()),
    };
    let errno = |name: &str| py.import("errno")?.getattr(name)?.extract().map(Some);
    Ok(match error {
        Compiler::Usage { .. } => PyValueError::new_err(message),
        Compiler::Input { file, line, .. } => {
            let error = InputError::new_err(message);
            error.value(py).setattr("file", file)?;
            error.value(py).setattr("line", line)?;
            error
        }
        Compiler::Corpus { .. } => InputError::new_err(message),
        Compiler::Output { path, .. } => os_error(errno("EEXIST")?, path),
        Compiler::Io { path, cause, .. }
        | Compiler::Dataset(reader::Error::Io { path, cause, .. }) => {
            let number = match cause.kind() {
                _ if cause.raw_os_error().is_some() => cause.raw_os_error(),
                io::ErrorKind::NotFound => errno("ENOENT")?,
                io::ErrorKind::PermissionDenied => errno("EACCES")?,
                io::ErrorKind::TimedOut => errno("ETIMEDOUT")?,
                _ => None,
            };
            os_error(number, path)
        }
        Compiler::Dataset(error) => match error {
            reader::Error::NotADataset { path, .. } => {
                os_error(errno(if path.is_file() { "ENOTDIR" } else { "ENOENT" })?, path)
            }
            reader::Error::Damaged { .. } => DamagedError::new_err(message),
            reader::Error::Replaced { .. } | reader::Error::Changed { .. } => {
                ChangedError::new_err(message)
            }
            reader::Error::NotFound { .. } => PyKeyError::new_err(message),
            reader::Error::OutOfRange { .. } => PyIndexError::new_err(message),
            reader::Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            reader::Error::TooManyShards { .. } | reader::Error::CacheFull { .. } => {
                PyOSError::new_err(message)
            }
            _ => Error::new_err(message),
        },
        _ => Error::new_err(message),
    })
}
