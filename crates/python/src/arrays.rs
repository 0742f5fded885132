//! Rows and batches as NumPy arrays.

use numpy::ndarray::{Array, ArrayD, ArrayView1};
use numpy::{Element, IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use shardc::reader::{self, Data, Form, Ids, Tensor, Value};

use crate::split::Split;

const FITS: &str = "the shape is that of the values";

/// A row of `split` as a dict. Its arrays are views of the mapping.
#[allow(unsafe_code)]
pub fn row<'py>(
    split: &Bound<'py, Split>,
    row: usize,
) -> crate::errors::Result<Bound<'py, PyDict>> {
    let (py, own) = (split.py(), split.get());
    macro_rules! lend {
        ($values:expr) => {{
            let (values, base) = (ArrayView1::from($values), split.clone().into_any());
            // SAFETY: the values are borrowed from `own.rows`, which never moves or drops a mapping
            // while it lives. It is frozen inside `split`, and the array holds that as its base.
            // The array is read-only before Python sees it, and NumPy does not let that be undone,
            // as the base has no writable buffer.
            let array = unsafe { PyArray1::borrow_from_array(&values, base) };
            array.try_readwrite().map_err(PyErr::from)?.make_nonwriteable();
            array.into_any()
        }};
    }
    let dict = PyDict::new(py);
    for stored in &own.columns {
        let value = match stored.value(&own.rows, row)? {
            Value::Int(number) => number.into_bound_py_any(py)?,
            Value::Float(number) => number.into_bound_py_any(py)?,
            Value::Text(text) => text.into_bound_py_any(py)?,
            Value::Bytes(values) | Value::Ids(Ids::U8(values)) => lend!(values),
            Value::Ids(Ids::U16(values)) => lend!(values),
            Value::Ids(Ids::I32(values)) => lend!(values),
            Value::Int8s(values) => lend!(values),
            Value::Int64s(values) => lend!(values),
            Value::Floats(values) => lend!(values),
            Value::Doubles(values) => lend!(values),
            _ => return Err(PyNotImplementedError::new_err(stored.column.ty.to_string()).into()),
        };
        let value = match &stored.column.shape {
            Some(shape) if shape.len() > 1 => value.call_method1("reshape", (shape,))?,
            _ => value,
        };
        dict.set_item(PyString::intern(py, &stored.column.name), value)?;
    }
    Ok(dict)
}

/// An array that any number of callers can be given.
pub fn frozen<T: Element>(py: Python, shape: &[usize], values: Vec<T>) -> PyResult<Py<PyAny>> {
    let array = ArrayD::from_shape_vec(shape, values).expect(FITS).into_pyarray(py);
    array.try_readwrite()?.make_nonwriteable();
    Ok(array.into_any().unbind())
}

/// The columns of a wide batch as a dict. NumPy takes over their memory.
pub fn batch(py: Python, tensors: Vec<Tensor>) -> PyResult<Bound<PyDict>> {
    let dict = PyDict::new(py);
    for tensor in tensors {
        dict.set_item(PyString::intern(py, tensor.name()), array(py, tensor)?)?;
    }
    Ok(dict)
}

/// The same for a batch of one row, without the axis of rows.
pub fn example(py: Python, tensors: Vec<Tensor>) -> PyResult<Bound<PyDict>> {
    let dict = PyDict::new(py);
    for tensor in tensors {
        let name = PyString::intern(py, tensor.name());
        match tensor.form() {
            Form::Offsets => {}
            Form::Ragged => dict.set_item(name, array(py, tensor)?)?,
            _ => dict.set_item(name, array(py, tensor)?.get_item(0)?)?,
        }
    }
    Ok(dict)
}

fn array(py: Python, tensor: Tensor) -> PyResult<Bound<PyAny>> {
    fn of<T: Element + reader::Element>(py: Python, tensor: Tensor) -> Bound<PyAny> {
        let values = |tensor: Tensor| tensor.into_values::<T>().expect("it has this type");
        match *tensor.shape() {
            [a, b, c] => Array::from_shape_vec((a, b, c), values(tensor))
                .expect(FITS)
                .into_pyarray(py)
                .into_any(),
            [a, b] => Array::from_shape_vec((a, b), values(tensor))
                .expect(FITS)
                .into_pyarray(py)
                .into_any(),
            _ => values(tensor).into_pyarray(py).into_any(),
        }
    }
    Ok(match tensor.data() {
        Data::Bool(_) => of::<bool>(py, tensor),
        Data::U8(_) => of::<u8>(py, tensor),
        Data::I8(_) => of::<i8>(py, tensor),
        Data::I64(_) => of::<i64>(py, tensor),
        Data::F32(_) => of::<f32>(py, tensor),
        Data::F64(_) => of::<f64>(py, tensor),
        _ => return Err(PyNotImplementedError::new_err(tensor.name().to_owned())),
    })
}

/// glibc gives freed memory back to the system once there is 128 kB of it, so that each batch would
/// fault its pages in again, which costs as much as filling them. After it has freed a larger block, it
/// waits for twice that size. This block is never touched.
pub fn keep_freed_memory() {
    std::hint::black_box(Vec::<u8>::with_capacity(16 << 20));
}
