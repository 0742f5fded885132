//! The extension module `shardc._native`, which takes Python values and returns NumPy arrays.
//!
//! Doc comments on items that Python sees become their docstrings. `_native.pyi` has the types.

mod arguments;
mod arrays;
mod cluster;
mod compile;
mod dataset;
mod errors;
mod export;
mod filter;
mod frames;
mod keywords;
mod loader;
mod screen;
mod spare_floats;
mod split;
mod task;
mod torch;
mod view;
mod vocab;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

/// Locks `mutex`, ignoring poisoning. The caller must hold the GIL and must run no Python code
/// under the lock, so that no thread holds the lock when Python forks.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

// A fork is safe only because locks are taken under the GIL.
#[pymodule(gil_used = true)]
mod _native {
    use std::ffi::OsString;

    use super::*;
    #[pymodule_export]
    use crate::{
        cluster::{_Executor, _compile_on, _filter_on},
        compile::compile,
        dataset::{_release_idle_shards, _reopen, Dataset, open, verify},
        export::export,
        filter::filter,
        loader::Loader,
        split::{Split, concat},
        view::{View, mix},
        vocab::Vocab,
    };

    /// Runs the command with these arguments, and returns its exit status.
    #[pyfunction]
    fn _run(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| shardc::program::run(arguments))
    }

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        // The hook belongs to this library's own copy of Rust's runtime.
        shardc::program::silence_caught_panics();
        arrays::keep_freed_memory();
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
