//! Calls into `shardc/_torch.py`, which explains why each call is needed.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

fn module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("shardc._torch").map(Bound::unbind))?.bind(py))
}

/// The epoch of a view or a loader, shared with a `DataLoader`'s workers.
pub struct Epoch(std::sync::Mutex<Py<PyAny>>);

impl Epoch {
    pub fn new(py: Python, value: u64) -> PyResult<Self> {
        Ok(Self(module(py)?.call_method1(intern!(py, "Epoch"), (value,))?.unbind().into()))
    }

    pub fn get(&self, py: Python) -> PyResult<u64> {
        self.object(py).call_method0(intern!(py, "get"))?.extract()
    }

    pub fn set(&self, py: Python, value: u64) -> PyResult<()> {
        self.object(py).call_method1("set", (value,)).map(drop)
    }

    /// Returns the Python `Epoch` object, which is what a pickle stores.
    pub fn object<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        crate::lock(&self.0).bind(py).clone()
    }

    /// Replaces the Python object with one from a pickle.
    pub fn restore(&self, object: Py<PyAny>) {
        let old = std::mem::replace(&mut *crate::lock(&self.0), object);
        drop(old);
    }
}

/// Returns the number of processes in torch's default group, or 1 if there is none.
pub fn world_size(py: Python) -> PyResult<usize> {
    module(py)?.call_method0("world_size")?.extract()
}

/// Returns whether rows must be copied, because a `DataLoader` is reading them.
pub fn wants_writable_rows(py: Python) -> PyResult<bool> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let has_torch = MODULES.import(py, "sys", "modules")?.contains(intern!(py, "torch"))?;
    Ok(has_torch && module(py)?.call_method0(intern!(py, "wants_writable_rows"))?.is_truthy()?)
}
