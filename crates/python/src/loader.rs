//! Implements `shardc.Loader`.

use std::sync::{Arc, Mutex, OnceLock};

use indicatif::HumanCount;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyString, PyTuple};
use shardc::reader::{self, Batch, Shuffle, State};

use crate::arguments::{IndexParser, iterate, unsigned};
use crate::arrays;
use crate::errors::{Failure, Result};
use crate::lock;
use crate::spare_floats::SpareFloats;
use crate::torch::Epoch;
use crate::view::View;

/// One rank's batches for one epoch. `View.loader` creates one.
///
/// A loader is a sequence and keeps no position: `loader[5]` is the batch of step 5, in any process
/// or thread. So PyTorch accepts it directly:
///
///     DataLoader(loader, batch_size=None, num_workers=4)
///
/// To use one `DataLoader` for all epochs, call `loader.set_epoch(epoch)` before each.
#[pyclass(frozen, sequence, module = "shardc")]
pub struct Loader {
    /// The loader as it was created.
    initial: reader::Loader,
    /// The loader for the most recently used epoch.
    current: Mutex<Arc<reader::Loader>>,
    epoch: Epoch,
    view: Py<View>,
    settings: Settings,
    keys: OnceLock<Vec<Py<PyString>>>,
    /// Batches from earlier steps, kept to reuse their working memory and sorted bucket.
    spare_batches: Mutex<Vec<Batch>>,
    spare_floats: SpareFloats,
}

/// The loader settings that a saved [`State`] does not include.
pub struct Settings {
    /// The keyword `batch_size` or `max_tokens`, and its value.
    pub size: (&'static str, i128),
    pub rank: usize,
    pub world_size: usize,
    pub drop_last: bool,
}

/// Parses the argument `shuffle`.
pub fn parse_shuffle(value: &Bound<PyAny>) -> Result<Shuffle> {
    const EXPECTED: &str = "shuffle must be True, False, \"shard\" or \"block\"";
    if let Ok(on) = value.extract() {
        return Ok(if on { Shuffle::Full } else { Shuffle::None });
    }
    let name: &str = value.extract().map_err(|_| Failure::wrong_type(EXPECTED, value))?;
    match name {
        "shard" => Ok(Shuffle::Shard),
        "block" => Ok(Shuffle::Block),
        _ => Err(Failure::new::<PyValueError>(format!("{EXPECTED}, not {name:?}"))),
    }
}

/// Parses the argument `resume`.
pub fn parse_state(value: &Bound<PyAny>) -> Result<State> {
    const EXPECTED: &str = "resume must be a dict returned by loader.state()";
    value.cast::<PyDict>().map_err(|_| Failure::wrong_type(EXPECTED, value))?;
    let json: String = value.py().import("json")?.call_method1("dumps", (value,))?.extract()?;
    serde_json::from_str(&json)
        .and_then(serde_json::from_value)
        .map_err(|cause| Failure::new::<PyValueError>(format!("{EXPECTED}: {cause}")))
}

impl Loader {
    pub fn new(
        py: Python,
        initial: reader::Loader,
        view: Py<View>,
        settings: Settings,
    ) -> Result<Self> {
        Ok(Self {
            epoch: Epoch::new(py, initial.epoch())?,
            current: Mutex::new(initial.clone().into()),
            initial,
            view,
            settings,
            keys: OnceLock::new(),
            spare_batches: Mutex::default(),
            spare_floats: SpareFloats::default(),
        })
    }

    /// Returns the reader's loader for the current epoch.
    fn current_loader(&self, py: Python) -> Result<Arc<reader::Loader>> {
        let epoch = self.epoch.get(py)?;
        let mut current = lock(&self.current).clone();
        if current.epoch() != epoch {
            current = py.detach(|| self.initial.for_epoch(epoch))?.into();
            *lock(&self.current) = current.clone();
        }
        Ok(current)
    }
}

fn as_dict<'py>(py: Python<'py>, state: &State) -> PyResult<Bound<'py, PyAny>> {
    let json = serde_json::to_string(state).expect("it is plain data");
    py.import("json")?.call_method1("loads", (json,))
}

#[pymethods]
impl Loader {
    /// Returns the position in the epoch after all ranks have taken `steps` of this loader's steps.
    ///
    /// The result is a small dict that can be saved as JSON, and is the same on every rank. Pass it
    /// to `View.loader` as `resume`. Its key "epoch" has the epoch, and "position" the number of
    /// examples that all ranks together have consumed.
    fn state<'py>(&self, py: Python<'py>, steps: i128) -> Result<Bound<'py, PyAny>> {
        Ok(as_dict(py, &self.current_loader(py)?.state(unsigned("steps", steps)?)?)?)
    }

    /// Switches the loader to `epoch`, as `DistributedSampler.set_epoch` does. Call it before the
    /// epoch's first batch. The change reaches a `DataLoader`'s workers, including persistent ones.
    ///
    /// A resumed loader keeps its position in the epoch of its state, and starts any other epoch at
    /// step 0.
    fn set_epoch(&self, py: Python, epoch: i128) -> Result<()> {
        Ok(self.epoch.set(py, unsigned("epoch", epoch)?)?)
    }

    fn __getitem__<'py>(&self, step: &Bound<'py, PyAny>) -> Result<Bound<'py, PyDict>> {
        let py = step.py();
        let steps = self.current_loader(py)?;
        let step = IndexParser("step", steps.len()).signed_index(step)?;
        let mut batch = lock(&self.spare_batches).pop().unwrap_or_else(Batch::wide);
        self.spare_floats.supply(&mut batch);
        py.detach(|| steps.fill(step, &mut batch))?;
        let arrays = arrays::batch(
            py,
            self.keys.get_or_init(|| arrays::keys(py, &batch)),
            &mut batch,
            &self.spare_floats,
        )?;
        lock(&self.spare_batches).push(batch);
        Ok(self.view.get().convert(arrays)?)
    }

    fn __iter__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyIterator>> {
        iterate(slf)
    }

    fn __len__(&self, py: Python) -> Result<usize> {
        Ok(self.current_loader(py)?.len())
    }

    fn __repr__(&self, py: Python) -> Result<String> {
        let Settings { size: (keyword, size), rank, world_size, .. } = self.settings;
        let keyword = keyword.replace('_', " ");
        let view = self.view.get().describe();
        let steps = HumanCount(self.__len__(py)? as u64);
        Ok(format!(
            "<shardc.Loader {view}; steps: {steps}; {keyword} {size}; epoch {}; rank \
             {rank} of {world_size}>",
            self.epoch.get(py)?
        ))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let Settings { size: (keyword, size), rank, world_size, drop_last } = &self.settings;
        let keywords = PyDict::new(py);
        keywords.set_item(keyword, size)?;
        keywords.set_item("rank", rank)?;
        keywords.set_item("world_size", world_size)?;
        keywords.set_item("drop_last", drop_last)?;
        keywords
            .set_item("resume", as_dict(py, &self.initial.state(0).map_err(Failure::from)?)?)?;
        let partial = py.import("functools")?.getattr("partial")?;
        let loader = self.view.getattr(py, "loader")?;
        (partial.call((loader,), Some(&keywords))?, (), self.epoch.object(py)).into_pyobject(py)
    }

    fn __setstate__(&self, epoch: Py<PyAny>) {
        self.epoch.restore(epoch);
    }
}
