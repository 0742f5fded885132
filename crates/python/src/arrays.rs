//! Converts rows and batches to NumPy arrays.

use std::sync::OnceLock;

use numpy::ndarray::{Array, ArrayView1, IntoDimension};
use numpy::{Element, IntoPyArray, PyArray, PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use shardc::reader::{self, Batch, Data, Form, Ids, Part, Value};

use crate::errors::{Failure, Result};
use crate::spare_floats::{SpareFloats, is_large};
use crate::split::Split;

/// Returns a row of `split` as a dict. The arrays are views of the mapped file, or copies if the split
/// is remote or a `DataLoader` is the caller.
#[allow(unsafe_code)]
pub fn row<'py>(split: &Bound<'py, Split>, row: usize) -> Result<Bound<'py, PyDict>> {
    let py = split.py();
    let inner = split.get();
    // A view of a remote shard would keep that shard in the cache for as long as it lives.
    let copies = inner.rows.is_remote() || crate::torch::wants_writable_rows(py)?;
    let open = |copy: &reader::Split| copy.locate(row).map(|_| copy.clone());
    let remote =
        inner.rows.is_remote().then(|| py.detach(|| inner.rows.with_shards(&Part::Whole, open)));
    let remote = remote.transpose()?;
    macro_rules! borrow_array {
        ($values:expr) => {{
            let values = ArrayView1::from($values);
            if copies {
                PyArray1::from_array(py, &values).into_any()
            } else {
                let base = split.clone().into_any();
            // SAFETY: the values are borrowed from `inner.rows`, which never moves or drops a
            // mapping while it lives. `inner` is frozen inside `split`, and the array holds `split`
            // as its base. The array is made read-only before Python sees it, and NumPy does not
            // allow undoing that, because the base has no writable buffer.
            let array = unsafe { PyArray1::borrow_from_array(&values, base) };
            array.try_readwrite().map_err(PyErr::from)?.make_nonwriteable();
                array.into_any()
            }
        }};
    }
    let dict = PyDict::new(py);
    for stored in &inner.columns {
        let value = match stored.value(remote.as_ref().unwrap_or(&inner.rows), row)? {
            Value::Int(number) => number.into_bound_py_any(py)?,
            Value::Float(number) => number.into_bound_py_any(py)?,
            Value::Text(text) => text.into_bound_py_any(py)?,
            Value::Bytes(values) | Value::Ids(Ids::U8(values)) => borrow_array!(values),
            Value::Ids(Ids::U16(values)) => borrow_array!(values),
            Value::Ids(Ids::I32(values)) => borrow_array!(values),
            Value::Int8s(values) => borrow_array!(values),
            Value::Int64s(values) => borrow_array!(values),
            Value::Floats(values) => borrow_array!(values),
            Value::Doubles(values) => borrow_array!(values),
            _ => return Err(PyNotImplementedError::new_err(stored.column.ty.to_string()).into()),
        };
        let value = match (&stored.column.shape, stored.column.step_width) {
            (Some(shape), _) if shape.len() > 1 => value.call_method1("reshape", (shape,))?,
            (_, Some(width)) => value.call_method1("reshape", (-1, width))?,
            _ => value,
        };
        dict.set_item(PyString::intern(py, &stored.column.name), value)?;
    }
    Ok(dict)
}

/// A read-only NumPy array that is computed on first use.
#[derive(Default)]
pub struct LazyArray(OnceLock<Py<PyAny>>);

impl LazyArray {
    /// Returns the array. On first use, calls `make` for its shape and values. `make` runs under no
    /// lock, because it releases the GIL.
    pub fn get<'py, T: Element>(
        &self,
        py: Python<'py>,
        make: impl FnOnce() -> Result<(Vec<usize>, Vec<T>)>,
    ) -> Result<Bound<'py, PyAny>> {
        let array = match self.0.get() {
            Some(array) => array,
            None => {
                let (shape, values) = make().map_err(Failure::into_attribute_error)?;
                let array = shaped(py, shape, values);
                array.try_readwrite().map_err(PyErr::from)?.make_nonwriteable();
                self.0.get_or_init(|| array.into_any().unbind())
            }
        };
        // Return a new view, because callers can set the shape even of a read-only array.
        Ok(array.bind(py).call_method0("view")?)
    }
}

/// Returns the names of a batch's columns, which are the same in all batches of a view.
pub fn keys(py: Python, batch: &Batch) -> Vec<Py<PyString>> {
    batch.tensors().iter().map(|tensor| PyString::intern(py, tensor.name()).unbind()).collect()
}

/// Converts a batch made with `Batch::wide` to a dict of arrays. NumPy takes over their memory,
/// and gives that of large float arrays to `spare` afterwards.
pub fn batch<'py>(
    py: Python<'py>,
    keys: &[Py<PyString>],
    batch: &mut Batch,
    spare: &SpareFloats,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (column, key) in keys.iter().enumerate() {
        let array = if is_large(&batch.tensors()[column]) {
            let values = batch.replace_values(column, Vec::new()).expect("it has floats");
            spare.to_array(py, batch.tensors()[column].shape(), values)?
        } else {
            array(py, batch, column)?
        };
        dict.set_item(key, array)?;
    }
    Ok(dict)
}

/// Converts a batch of one row to a dict of arrays without the batch axis.
pub fn example<'py>(
    py: Python<'py>,
    keys: &[Py<PyString>],
    batch: &mut Batch,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (column, key) in keys.iter().enumerate() {
        match batch.tensors()[column].form() {
            Form::Offsets => {}
            Form::Ragged => dict.set_item(key, array(py, batch, column)?)?,
            _ => dict.set_item(key, array(py, batch, column)?.get_item(0)?)?,
        }
    }
    Ok(dict)
}

fn array<'py>(py: Python<'py>, batch: &mut Batch, column: usize) -> PyResult<Bound<'py, PyAny>> {
    macro_rules! take {
        ($ty:ty) => {{
            let values: Vec<$ty> =
                batch.replace_values(column, Vec::new()).expect("it has this type");
            match *batch.tensors()[column].shape() {
                [a, b, c] => shaped(py, (a, b, c), values).into_any(),
                [a, b] => shaped(py, (a, b), values).into_any(),
                _ => values.into_pyarray(py).into_any(),
            }
        }};
    }
    Ok(match batch.tensors()[column].data() {
        Data::Bool(_) => take!(bool),
        Data::U8(_) => take!(u8),
        Data::I8(_) => take!(i8),
        Data::I64(_) => take!(i64),
        Data::F32(_) => take!(f32),
        Data::F64(_) => take!(f64),
        _ => return Err(PyNotImplementedError::new_err("a column has an unknown type")),
    })
}

fn shaped<T: Element, S: IntoDimension>(
    py: Python,
    shape: S,
    values: Vec<T>,
) -> Bound<PyArray<T, S::Dim>> {
    Array::from_shape_vec(shape, values).expect("the shape is that of the values").into_pyarray(py)
}

/// Stops glibc from returning freed batch memory to the system.
///
/// By default glibc does so once 128 kB are free, so each batch would fault its pages in again,
/// which costs as much as filling them. After freeing a larger block, glibc raises the threshold to
/// twice that block's size. The block allocated here is never touched.
pub fn keep_freed_memory() {
    std::hint::black_box(Vec::<u8>::with_capacity(16 << 20));
}
