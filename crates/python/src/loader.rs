//! `shardc.Loader`.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use indicatif::HumanCount;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyString, PyTuple};
use shardc::reader::{self, Batch, Shuffle, State};

use crate::arguments::{Numbered, iterate, whole};
use crate::arrays;
use crate::errors::{Failure, Result};
use crate::view::View;

/// One rank's batches of one epoch. `View.loader` makes one.
///
/// It is a sequence and keeps no position: `loader[5]` is the batch of step 5, in any process or
/// thread. So PyTorch takes it as it is:
///
///     DataLoader(loader, batch_size=None, num_workers=4)
#[pyclass(frozen, sequence, module = "shardc")]
pub struct Loader {
    steps: reader::Loader,
    view: Py<View>,
    settings: Settings,
    keys: OnceLock<Vec<Py<PyString>>>,
    /// The working memory and the sorted bucket of earlier steps.
    spare: Mutex<Vec<Batch>>,
}

/// Those that a state does not hold.
pub struct Settings {
    pub batch_size: usize,
    pub rank: usize,
    pub world_size: usize,
    pub drop_last: bool,
}

/// From the argument `shuffle`.
pub fn shuffle(value: &Bound<PyAny>) -> Result<Shuffle> {
    const EXPECTED: &str = "shuffle must be True, False or \"block\"";
    if let Ok(on) = value.extract() {
        return Ok(if on { Shuffle::Full } else { Shuffle::None });
    }
    let name: &str = value.extract().map_err(|_| Failure::wrong_type(EXPECTED, value))?;
    match name {
        "block" => Ok(Shuffle::Block),
        _ => Err(Failure::new::<PyValueError>(format!("{EXPECTED}, not {name:?}"))),
    }
}

/// From the argument `resume`.
pub fn state(value: &Bound<PyAny>) -> Result<State> {
    const EXPECTED: &str = "resume must be the dict that loader.state() gave";
    value.cast::<PyDict>().map_err(|_| Failure::wrong_type(EXPECTED, value))?;
    let json: String = value.py().import("json")?.call_method1("dumps", (value,))?.extract()?;
    serde_json::from_str(&json)
        .and_then(serde_json::from_value)
        .map_err(|cause| Failure::new::<PyValueError>(format!("{EXPECTED}: {cause}")))
}

impl Loader {
    pub fn new(steps: reader::Loader, view: Py<View>, settings: Settings) -> Self {
        Self { steps, view, settings, keys: OnceLock::new(), spare: Mutex::default() }
    }

    /// Only a thread that has the GIL takes the lock, so none holds it when Python forks.
    fn spare(&self) -> MutexGuard<'_, Vec<Batch>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Loader {
    /// Where the epoch stands once all ranks have taken this many of this loader's steps.
    ///
    /// It is a small dict that JSON can hold, and the same on every rank. Give it to `View.loader` as
    /// `resume`. Its keys "epoch" and "position" have the epoch and the examples that all ranks have had.
    fn state<'py>(&self, py: Python<'py>, steps: i128) -> Result<Bound<'py, PyAny>> {
        let state = serde_json::to_string(&self.steps.state(whole("steps", steps)?)?);
        Ok(py.import("json")?.call_method1("loads", (state.expect("it is plain data"),))?)
    }

    fn __getitem__<'py>(&self, step: &Bound<'py, PyAny>) -> Result<Bound<'py, PyDict>> {
        let (py, step) = (step.py(), Numbered("step", self.steps.len()).index(step)?);
        let mut batch = self.spare().pop().unwrap_or_else(Batch::wide);
        py.detach(|| self.steps.fill(step, &mut batch))?;
        let arrays =
            arrays::batch(py, self.keys.get_or_init(|| arrays::keys(py, &batch)), &mut batch)?;
        self.spare().push(batch);
        Ok(arrays)
    }

    fn __iter__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyIterator>> {
        iterate(slf)
    }

    fn __len__(&self) -> usize {
        self.steps.len()
    }

    fn __repr__(&self) -> Result<String> {
        let Settings { batch_size, rank, world_size, .. } = self.settings;
        let (view, steps) = (self.view.get().describe(), HumanCount(self.steps.len() as u64));
        Ok(format!(
            "<shardc.Loader {view}; steps: {steps} of {batch_size}; epoch {}; rank {rank} of {world_size}>",
            self.steps.state(0)?.epoch()
        ))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let (Settings { batch_size, rank, world_size, drop_last }, keywords) =
            (&self.settings, PyDict::new(py));
        keywords.set_item("rank", rank)?;
        keywords.set_item("world_size", world_size)?;
        keywords.set_item("drop_last", drop_last)?;
        keywords.set_item("resume", self.state(py, 0)?)?;
        let (partial, loader) =
            (py.import("functools")?.getattr("partial")?, self.view.getattr(py, "loader")?);
        (partial.call((loader,), Some(&keywords))?, (batch_size,)).into_pyobject(py)
    }
}
