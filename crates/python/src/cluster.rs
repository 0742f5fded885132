//! The native half of `shardc.spark`: a build or a filter whose tasks are scheduled by a Python
//! object, and the executor that runs those tasks.

use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;
use shardc::Report;
use shardc::program::{Cluster, Executor, Keyword, filter_on, open_executor, run_on};

use crate::compile::{GRACE_PERIOD, build, emit_report};
use crate::dataset::Dataset;
use crate::errors::Result;
use crate::filter::new_filter;
use crate::keywords::Keywords;
use crate::task::{MainThread, Task, TaskHandle};

struct Scheduler<'a> {
    /// A Python object with the `map` and `shuffle` methods of a [`Cluster`].
    object: std::sync::Arc<Py<PyAny>>,
    slots: usize,
    keywords: Keywords,
    caller: &'a MainThread,
}

impl Cluster for Scheduler<'_> {
    fn slots(&self) -> usize {
        self.slots
    }

    fn keywords(&self) -> &[(String, Keyword)] {
        &self.keywords
    }

    fn map(&self, job: &Path, tasks: Vec<Vec<u8>>) -> shardc::Result<Vec<Vec<u8>>> {
        let object = self.object.clone();
        let job = job.as_os_str().to_owned();
        self.caller.call(move |py| object.call_method1(py, "map", (job, tasks))?.extract(py))
    }

    fn shuffle(
        &self,
        job: &Path,
        tasks: Vec<Vec<u8>>,
        partitions: &[usize],
    ) -> shardc::Result<Vec<Vec<u8>>> {
        let object = self.object.clone();
        let arguments = (job.as_os_str().to_owned(), tasks, partitions.to_vec());
        self.caller.call(move |py| object.call_method1(py, "shuffle", arguments)?.extract(py))
    }
}

/// Compiles like `compile`, but runs the tasks on `scheduler` instead of this process's threads.
#[pyfunction]
pub fn _compile_on(
    scheduler: Bound<PyAny>,
    kind: &str,
    inputs: &Bound<PyAny>,
    out: &Bound<PyAny>,
    quiet: bool,
    options: &Bound<PyDict>,
) -> Result<Dataset> {
    let (build, keywords) = build(kind, inputs, out, Some(options))?;
    run_with(scheduler, keywords, quiet, move |handle, cluster| {
        run_on(&build.stop_if(move || handle.is_stopped()), cluster)
    })
}

/// Filters like `filter`, but runs the tasks on `scheduler` instead of this process's threads.
#[pyfunction]
pub fn _filter_on(
    scheduler: Bound<PyAny>,
    dataset: &Bound<PyAny>,
    out: &Bound<PyAny>,
    quiet: bool,
    options: &Bound<PyDict>,
) -> Result<Dataset> {
    let filter = new_filter(dataset, out, Some(options))?;
    run_with(scheduler, Keywords::new(), quiet, move |handle, cluster| {
        filter_on(&filter.stop_if(move || handle.is_stopped()), cluster)
    })
}

fn run_with(
    scheduler: Bound<PyAny>,
    keywords: Keywords,
    quiet: bool,
    run: impl FnOnce(TaskHandle, &dyn Cluster) -> shardc::Result<Report> + Send + 'static,
) -> Result<Dataset> {
    let py = scheduler.py();
    let slots = scheduler.getattr("slots")?.extract()?;
    let object = scheduler.unbind().into();
    // The scheduler shows its own progress.
    let report = Task::new("", None)
        .quiet(true)
        .grace_period(GRACE_PERIOD)
        .run_with_main_thread(py, move |handle, caller| {
            Ok(run(handle, &Scheduler { object, slots, keywords, caller })?)
        })?;
    emit_report(py, report, quiet, 2)
}

/// Runs the tasks of the job described in the file `job`, each on `cores` cores.
#[pyclass(frozen, module = "shardc._native")]
pub struct _Executor(Box<dyn Executor>);

#[pymethods]
impl _Executor {
    #[new]
    fn new(py: Python, job: PathBuf, cores: usize) -> Result<Self> {
        Ok(Self(py.detach(|| open_executor(&job, cores))?))
    }

    fn run(&self, py: Python, task: &[u8]) -> Result<Vec<u8>> {
        Ok(py.detach(|| self.0.run(task))?)
    }

    fn scatter(&self, py: Python, task: &[u8]) -> Result<Vec<(usize, Vec<u8>)>> {
        Ok(py.detach(|| self.0.scatter(task))?)
    }

    fn regroup(&self, py: Python, blocks: Vec<PyBackedBytes>) -> Result<Vec<(usize, Vec<u8>)>> {
        let blocks = Vec::from_iter(blocks.iter().map(|block| &block[..]));
        Ok(py.detach(|| self.0.regroup(&blocks))?)
    }

    fn gather(&self, py: Python, blocks: Vec<PyBackedBytes>) -> Result<Vec<u8>> {
        let blocks = Vec::from_iter(blocks.iter().map(|block| &block[..]));
        Ok(py.detach(|| self.0.gather(&blocks))?)
    }
}
