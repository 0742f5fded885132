//! Converts Python arguments to paths, integers, indexes and lists of indexes.

use std::fmt::Display;
use std::path::PathBuf;

use numpy::{
    Element, PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyIndexError, PyMemoryError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyInt, PyIterator, PyRange, PySlice, PyString};

use crate::errors::{Failure, Result};

/// Converts the argument `name` to an unsigned integer, or raises `ValueError`.
pub fn unsigned<T: TryFrom<i128>>(name: &str, value: i128) -> Result<T> {
    let bound = if value < 0 { "cannot be negative" } else { "must be below 2**64" };
    T::try_from(value)
        .map_err(|_| Failure::new::<PyValueError>(format!("{name} is {value}, but {bound}")))
}

/// Returns an empty vector with capacity for `count` items. Raises `MemoryError` where
/// `Vec::with_capacity` would abort the process.
pub fn try_with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(Failure::new::<PyMemoryError>)?;
    Ok(items)
}

/// Validates indexes into a collection. Holds the item's name for error messages, such as "row",
/// and the collection's length.
#[derive(Clone, Copy)]
pub struct IndexParser(pub &'static str, pub usize);

impl IndexParser {
    /// Parses one index. A negative index counts from the end.
    pub fn signed_index(self, index: &Bound<PyAny>) -> Result<usize> {
        let number = self.integer(index)?;
        let from_end = || self.1.checked_sub(number.unsigned_abs() as usize);
        let number = usize::try_from(number).ok().or_else(from_end);
        number.filter(|&number| number < self.1).ok_or_else(|| self.out_of_range(index))
    }

    /// Parses the indexes in an array, series, tensor or any iterable, or those selected by a slice
    /// or a boolean mask. Rejects negative indexes, because -1 means "none" in batches.
    pub fn indexes(self, numbers: &Bound<PyAny>) -> Result<Vec<usize>> {
        let py = numbers.py();
        let what = self.0;
        if let Ok(slice) = numbers.cast::<PySlice>() {
            let slice = slice.indices(isize::try_from(self.1).unwrap_or(isize::MAX))?;
            let mut all = try_with_capacity(slice.slicelength)?;
            all.extend(
                (0..slice.slicelength as isize).map(|i| (slice.start + i * slice.step) as usize),
            );
            return Ok(all);
        } else if !numbers.hasattr(intern!(py, "__array__"))? {
            return self.iterable_indexes(numbers);
        }
        let numpy = py.import(intern!(py, "numpy"))?;
        // DuckDB returns nulls as a masked array, and `asarray` would drop the mask.
        if numbers.hasattr(intern!(py, "filled"))?
            && py.import("numpy.ma")?.call_method1("is_masked", (numbers,))?.is_truthy()?
        {
            return Err(self.not_integers_error("masked values"));
        }
        let array = numpy.call_method1(intern!(py, "asarray"), (numbers,))?;
        let array = array.cast_into::<PyUntypedArray>().map_err(PyErr::from)?;
        match (array.shape(), array.dtype().kind()) {
            ([], _) => Err(self.not_a_sequence_error(numbers)),
            ([0], _) => Ok(Vec::new()),
            ([_], b'i') => self.array_indexes::<i64>(&numpy, &array),
            ([_], b'u') => self.array_indexes::<u64>(&numpy, &array),
            ([_], b'O') => self.iterable_indexes(&array),
            (&[len], b'b') if len == self.1 => {
                self.array_indexes::<i64>(&numpy, &numpy.call_method1("flatnonzero", (array,))?)
            }
            ([len], b'b') => Err(Failure::new::<PyIndexError>(format!(
                "the mask has {len} values, but there are {} {what}s",
                self.1
            ))),
            ([_], _) => Err(self.not_integers_error(array.dtype())),
            (shape, _) => Err(Failure::new::<PyValueError>(format!(
                "the {what}s must be one-dimensional, but have the shape {shape:?}. Pass one row \
                 or column"
            ))),
        }
    }

    fn array_indexes<T>(self, numpy: &Bound<PyModule>, array: &Bound<PyAny>) -> Result<Vec<usize>>
    where
        T: Element + Copy + Display + TryInto<usize>,
    {
        let py = numpy.py();
        let array = numpy.call_method1(intern!(py, "require"), (array, T::get_dtype(py), "CA"))?;
        let array = array.cast_into::<PyArray1<T>>().map_err(PyErr::from)?;
        let (array, mut all) =
            (array.try_readonly().map_err(PyErr::from)?, try_with_capacity(array.len())?);
        for &number in array.as_array() {
            all.push(self.check(number)?);
        }
        Ok(all)
    }

    fn iterable_indexes(self, numbers: &Bound<PyAny>) -> Result<Vec<usize>> {
        let is_text = numbers.is_instance_of::<PyString>() || numbers.is_instance_of::<PyBytes>();
        let items = numbers.try_iter().ok().filter(|_| !is_text);
        let mut all = Vec::new();
        for item in items.ok_or_else(|| self.not_a_sequence_error(numbers))? {
            let number = self.unsigned_index(&item?)?;
            if all.len() == all.capacity() || all.len() % (1 << 16) == 0 {
                numbers.py().check_signals()?;
                all.try_reserve(1).map_err(Failure::new::<PyMemoryError>)?;
            }
            all.push(number);
        }
        Ok(all)
    }

    /// Parses one index, and rejects bools and negative numbers as [`Self::indexes`] does.
    pub fn unsigned_index(self, number: &Bound<PyAny>) -> Result<usize> {
        if is_bool(number) {
            return Err(Failure::new::<PyTypeError>(
                "a mask must be an array of bools without nulls. Convert it with numpy.array",
            ));
        }
        self.check(self.integer(number)?)
    }

    fn integer(self, number: &Bound<PyAny>) -> Result<i64> {
        number.extract().map_err(|error: PyErr| match number.py() {
            py if error.is_instance_of::<PyOverflowError>(py) => self.out_of_range(number),
            py if error.is_instance_of::<PyTypeError>(py) => {
                Failure::wrong_type(format!("{} numbers must be integers", self.0), number)
            }
            _ => error.into(),
        })
    }

    fn check(self, number: impl Copy + Display + TryInto<usize>) -> Result<usize> {
        number.try_into().ok().filter(|&n| n < self.1).ok_or_else(|| self.out_of_range(number))
    }

    fn out_of_range(self, number: impl Display) -> Failure {
        let Self(what, len) = self;
        Failure::new::<PyIndexError>(format!(
            "{what} {number} is out of range: there are {len}, numbered from 0"
        ))
    }

    fn not_integers_error(self, found: impl Display) -> Failure {
        Failure::new::<PyTypeError>(format!(
            "{} numbers must be integers without nulls, not {found}",
            self.0
        ))
    }

    fn not_a_sequence_error(self, found: &Bound<PyAny>) -> Failure {
        Failure::wrong_type(format!("the {}s must be a sequence of integers", self.0), found)
    }
}

/// Returns whether `value` is a Python, NumPy or PyTorch bool. Python's and PyTorch's would
/// otherwise be accepted as the integers 0 and 1.
pub fn is_bool(value: &Bound<PyAny>) -> bool {
    if value.is_instance_of::<PyInt>() {
        return value.is_instance_of::<PyBool>();
    }
    let item = value.call_method0(intern!(value.py(), "item"));
    item.is_ok_and(|item| item.is_instance_of::<PyBool>())
}

/// Returns whether a subscript selects several items, as a slice or a list does.
pub fn selects_many(key: &Bound<PyAny>) -> bool {
    !key.is_instance_of::<PyInt>()
        && !key.is_instance_of::<PyString>()
        && (key.is_instance_of::<PySlice>() || key.len().is_ok())
}

/// Iterates over `sequence[0]`, `sequence[1]`, ... Python's fallback iteration would stop silently
/// at any `IndexError`.
pub fn iterate<'py>(sequence: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyIterator>> {
    let py = sequence.py();
    let numbers = PyRange::new(py, 0, sequence.len()? as isize)?;
    let map = py.import("builtins")?.getattr("map")?;
    map.call1((sequence.getattr("__getitem__")?, numbers))?.try_iter()
}

/// Converts a str, bytes or `os.PathLike` to a path. Returns `None` for other types.
pub fn path(value: &Bound<PyAny>) -> Result<Option<PathBuf>> {
    let py = value.py();
    let path: PathBuf = match py.import("os")?.call_method1("fsdecode", (value,)) {
        Ok(text) => text.extract()?,
        Err(error) if error.is_instance_of::<PyTypeError>(py) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    Ok(Some(path))
}
