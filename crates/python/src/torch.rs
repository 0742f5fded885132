//! The calls into `shardc/_torch.py`, which says why each is needed.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

fn module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("shardc._torch").map(Bound::unbind))?.bind(py))
}

/// The epoch of a view or a loader, which a `DataLoader`'s workers follow.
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

    /// What a pickle holds of it.
    pub fn object<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        crate::lock(&self.0).bind(py).clone()
    }

    /// Takes the object from a pickle.
    pub fn restore(&self, object: Py<PyAny>) {
        let old = std::mem::replace(&mut *crate::lock(&self.0), object);
        drop(old);
    }
}

/// The processes in torch's default group, or 1.
pub fn world_size(py: Python) -> PyResult<usize> {
    module(py)?.call_method0("world_size")?.extract()
}

/// Whether a row must be a copy, as a `DataLoader` asks for it.
pub fn wants_writable_rows(py: Python) -> PyResult<bool> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let has_torch = MODULES.import(py, "sys", "modules")?.contains(intern!(py, "torch"))?;
    Ok(has_torch && module(py)?.call_method0(intern!(py, "wants_writable_rows"))?.is_truthy()?)
}
