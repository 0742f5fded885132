//! Lets a loader use the memory of its large float arrays again, once NumPy has dropped them.
//!
//! The allocator returns blocks of that size to the system, and faulting their pages in again takes
//! several times as long as filling them.

use std::sync::{Arc, Mutex, Weak};

use numpy::PyArrayDyn;
use numpy::ndarray::ArrayViewD;
use pyo3::prelude::*;
use shardc::reader::{Batch, Data, Tensor};

/// The least number of floats that is worth keeping.
const LARGE: usize = 1 << 20;
/// The most buffers that are kept. A training loop holds one batch while it makes the next.
const MAX_SPARE: usize = 4;

/// Nothing waits for this lock, as a forked worker may have inherited it locked.
type Buffers = Mutex<Vec<Vec<f32>>>;

#[derive(Default)]
pub struct SpareFloats(Arc<Buffers>);

/// The base object of an array, which owns its values.
#[pyclass(frozen)]
struct Floats(Vec<f32>, Weak<Buffers>);

impl Drop for Floats {
    fn drop(&mut self) {
        if let Some(buffers) = self.1.upgrade()
            && let Ok(mut buffers) = buffers.try_lock()
            && buffers.len() < MAX_SPARE
        {
            buffers.push(std::mem::take(&mut self.0));
        }
    }
}

pub fn is_large(tensor: &Tensor) -> bool {
    matches!(tensor.data(), Data::F32(_)) && tensor.shape().iter().product::<usize>() >= LARGE
}

impl SpareFloats {
    /// Gives `batch` a buffer for each large column whose values were taken, before it is filled again.
    pub fn supply(&self, batch: &mut Batch) {
        for column in 0..batch.tensors().len() {
            if is_large(&batch.tensors()[column])
                && let Some(values) = self.0.try_lock().ok().and_then(|mut buffers| buffers.pop())
            {
                batch.replace_values(column, values);
            }
        }
    }

    /// Returns a writable array of `values`, whose memory comes back here when the array is dropped.
    #[allow(unsafe_code)]
    pub fn to_array<'py>(
        &self,
        py: Python<'py>,
        shape: &[usize],
        mut values: Vec<f32>,
    ) -> PyResult<Bound<'py, PyAny>> {
        assert_eq!(shape.iter().product::<usize>(), values.len());
        let start = values.as_mut_ptr();
        let base = Bound::new(py, Floats(values, Arc::downgrade(&self.0)))?.into_any();
        // SAFETY: `start` points to as many floats as `shape` has. Moving the vector into `base` does not
        // move them, and nothing touches the vector until `base` is dropped, which the array prevents.
        let array = unsafe {
            PyArrayDyn::borrow_from_array(&ArrayViewD::from_shape_ptr(shape, start), base)
        };
        Ok(array.into_any())
    }
}
