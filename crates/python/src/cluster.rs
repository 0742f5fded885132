//! The native half of `shardc.spark`: a build whose tasks are scheduled by a Python object, and the
//! executor that runs those tasks.

use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;
use shardc::program::{Cluster, Executor, Keyword, run_on};

use crate::compile::{GRACE_PERIOD, build, emit_report};
use crate::dataset::Dataset;
use crate::errors::Result;
use crate::keywords::Keywords;
use crate::task::{MainThread, Task};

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
        ranges: usize,
    ) -> shardc::Result<Vec<Vec<u8>>> {
        let object = self.object.clone();
        let arguments = (job.as_os_str().to_owned(), tasks, ranges);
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
    let py = scheduler.py();
    let (build, keywords) = build(kind, inputs, out, Some(options))?;
    let slots = scheduler.getattr("slots")?.extract()?;
    let object = scheduler.unbind().into();
    // The scheduler shows its own progress.
    let report = Task::new("", None).quiet(true).grace_period(GRACE_PERIOD).run_with_main_thread(
        py,
        move |handle, caller| {
            let scheduler = Scheduler { object, slots, keywords, caller };
            Ok(run_on(&build.stop_if(move || handle.is_stopped()), &scheduler)?)
        },
    )?;
    emit_report(py, report, quiet, 2)
}

/// Runs the tasks of the job described in the file `job`, each on `cores` cores.
#[pyclass(frozen, module = "shardc._native")]
pub struct _Executor(Executor);

#[pymethods]
impl _Executor {
    #[new]
    fn new(py: Python, job: PathBuf, cores: usize) -> Result<Self> {
        Ok(Self(py.detach(|| Executor::open(&job, cores))?))
    }

    fn run(&self, py: Python, task: &[u8]) -> Result<Vec<u8>> {
        Ok(py.detach(|| self.0.run(task))?)
    }

    fn scatter(&self, py: Python, task: &[u8]) -> Result<Vec<(usize, Vec<u8>)>> {
        Ok(py.detach(|| self.0.scatter(task))?)
    }

    fn gather(&self, py: Python, shuffle_blocks: Vec<PyBackedBytes>) -> Result<Vec<u8>> {
        let shuffle_blocks =
            Vec::from_iter(shuffle_blocks.iter().map(|shuffle_block| &shuffle_block[..]));
        Ok(py.detach(|| self.0.gather(&shuffle_blocks))?)
    }
}
