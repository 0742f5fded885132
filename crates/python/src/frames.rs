//! Converts data frames to Arrow streams, so that they can be the inputs of a build.

use std::path::PathBuf;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use shardc::Kind;
use shardc::program::Frames;

use crate::errors::{Failure, Result};

pub fn is_frame(value: &Bound<PyAny>) -> Result<bool> {
    Ok(value.py().import("shardc._frames")?.call_method1("is_frame", (value,))?.is_truthy()?)
}

/// Adds `frame` to `frames`, and returns the name that stands for it among the inputs.
pub fn add(frames: &Frames, kind: Kind, frame: &Bound<PyAny>) -> Result<PathBuf> {
    if !matches!(kind, Kind::Text | Kind::Labels | Kind::Chat | Kind::Table) {
        return Err(Failure::new::<PyTypeError>(format!(
            "the kind \"{kind}\" reads only files. For a data frame, use \"text\", \"labels\", \
             \"chat\" or \"table\""
        )));
    }
    let capsule = frame.py().import("shardc._frames")?.call_method1("arrow_stream", (frame,))?;
    let capsule = capsule.cast_into::<PyCapsule>().map_err(PyErr::from)?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    #[allow(unsafe_code)]
    // SAFETY: by Arrow's PyCapsule interface, a capsule with this name points to a valid, aligned
    // `ArrowArrayStream`, and `capsule` keeps it alive during the call. `from_raw` moves the stream
    // out and leaves a released one, so the capsule's destructor does not release it again.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.cast().as_ptr()) };
    let reader = reader.map_err(|cause| {
        Failure::new::<PyValueError>(format!("cannot read the data frame: {cause}"))
    })?;
    Ok(frames.add(Box::new(reader)))
}
