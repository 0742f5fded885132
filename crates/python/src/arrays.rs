//! Rows and batches as NumPy arrays.

use numpy::ndarray::{ArrayD, ArrayView1, IxDyn};
use numpy::{Element, IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use shardc::reader::{Batch, Data, Form, Ids, Tensor, Value};

use crate::split::Split;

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
    let array = shaped(shape, values).into_pyarray(py);
    array.try_readwrite()?.make_nonwriteable();
    Ok(array.into_any().unbind())
}

fn shaped<T>(shape: &[usize], values: Vec<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(IxDyn(shape), values).expect("the shape is that of the values")
}

/// A batch's columns in memory of their own, which NumPy takes over. Making them needs no interpreter.
pub struct Columns(Vec<(String, Form, Option<Owned>)>);

enum Owned {
    Bool(ArrayD<bool>),
    U8(ArrayD<u8>),
    I8(ArrayD<i8>),
    I64(ArrayD<i64>),
    F32(ArrayD<f32>),
    F64(ArrayD<f64>),
}

impl Owned {
    fn of(tensor: &Tensor) -> Option<Self> {
        let shape = tensor.shape();
        Some(match tensor.data() {
            Data::Bool(values) => Self::Bool(shaped(shape, values.to_vec())),
            Data::U8(values) => Self::U8(shaped(shape, values.to_vec())),
            Data::I8(values) => Self::I8(shaped(shape, values.to_vec())),
            // PyTorch wants indexes and classes in 64 bits.
            Data::I32(values) => {
                Self::I64(shaped(shape, values.iter().map(|&v| v.into()).collect()))
            }
            Data::I64(values) => Self::I64(shaped(shape, values.to_vec())),
            Data::F32(values) => Self::F32(shaped(shape, values.to_vec())),
            Data::F64(values) => Self::F64(shaped(shape, values.to_vec())),
            _ => return None,
        })
    }

    fn into_numpy(self, py: Python) -> Bound<PyAny> {
        match self {
            Self::Bool(array) => array.into_pyarray(py).into_any(),
            Self::U8(array) => array.into_pyarray(py).into_any(),
            Self::I8(array) => array.into_pyarray(py).into_any(),
            Self::I64(array) => array.into_pyarray(py).into_any(),
            Self::F32(array) => array.into_pyarray(py).into_any(),
            Self::F64(array) => array.into_pyarray(py).into_any(),
        }
    }
}

impl Columns {
    pub fn of(batch: &Batch) -> Self {
        Self(batch.tensors().iter().map(|t| (t.name().into(), t.form(), Owned::of(t))).collect())
    }

    pub fn into_batch(self, py: Python) -> PyResult<Bound<PyDict>> {
        self.into_dict(py, |_, array| Ok(Some(array)))
    }

    /// The one row of the batch, without the axis of rows.
    pub fn into_example(self, py: Python) -> PyResult<Bound<PyDict>> {
        self.into_dict(py, |form, array| match form {
            Form::Offsets => Ok(None),
            Form::Ragged => Ok(Some(array)),
            _ => array.get_item(0).map(Some),
        })
    }

    fn into_dict<'py>(
        self,
        py: Python<'py>,
        pick: impl Fn(Form, Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        for (name, form, owned) in self.0 {
            let owned = owned.ok_or_else(|| PyNotImplementedError::new_err(name.clone()))?;
            if let Some(value) = pick(form, owned.into_numpy(py))? {
                dict.set_item(PyString::intern(py, &name), value)?;
            }
        }
        Ok(dict)
    }
}
