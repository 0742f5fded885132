//! Opens the executor of a cluster's job.

use std::path::Path;

use crate::error::Result;
use crate::filter::{self, FilterExecutor};
use crate::pipeline::{BuildExecutor, Executor};

/// Opens the job file at `path`. `cores` is the number of cores available to a task.
pub fn open_executor(path: &Path, cores: usize) -> Result<Box<dyn Executor>> {
    if path.ends_with(filter::JOB_FILE) {
        return Ok(Box::new(FilterExecutor::open(path, cores)?));
    }
    Ok(Box::new(BuildExecutor::open(path, cores)?))
}
