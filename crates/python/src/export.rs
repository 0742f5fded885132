//! Implements `shardc.export`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use shardc::program::{parse_size, progress_callback};
use shardc::reader::view::Spec;
use shardc::{Codec, Export};

use crate::arguments::unsigned;
use crate::compile::{GRACE_PERIOD, emit_report, output_path};
use crate::dataset::{Dataset, unchanged_path};
use crate::errors::{Failure, Result};
use crate::keywords::flag_value;
use crate::task::Task;

/// Stores the examples of a view as a new dataset in the folder `out`, and returns the opened
/// `Dataset`. If `out` is already up to date, it is only opened.
///
///     shardc.export(data, "padded", view="padded:max_len=64")
///
/// dataset: an open `Dataset`, or its path. Every split is exported.
/// view: the view in command-line syntax, NAME or NAME:KEY=VALUE,...
/// seed, epoch: determine the view's random choices, as in a loader.
/// compress: "zstd" compresses the shards, for storage. To train on them, first compile them with
///     the kind "table".
/// shard_size, threads, force, quiet: as in `compile`.
#[pyfunction]
#[pyo3(signature = (
    dataset, out, view, *, seed = 0, epoch = 0, compress = None, shard_size = None, threads = None,
    force = false, quiet = false
))]
#[allow(clippy::too_many_arguments)]
pub fn export(
    dataset: &Bound<PyAny>,
    out: &Bound<PyAny>,
    view: &Bound<PyAny>,
    seed: i128,
    epoch: i128,
    compress: Option<&str>,
    shard_size: Option<&Bound<PyAny>>,
    threads: Option<i128>,
    force: bool,
    quiet: bool,
) -> Result<Dataset> {
    let py = dataset.py();
    let source = unchanged_path(dataset)?.ok_or_else(|| {
        Failure::wrong_type(
            "to store a selection of rows, compile it with the \
             kind \"table\". export takes a Dataset or a path",
            dataset,
        )
    })?;
    let expected = "view must be a str such as \"padded:max_len=64\"";
    let view: &str = view.extract().map_err(|_| Failure::wrong_type(expected, view))?;
    let mut export = Export::new(source, view.parse::<Spec>()?, output_path(out)?)
        .seed(unsigned("seed", seed)?)
        .epoch(unsigned("epoch", epoch)?)
        .force(force);
    match compress {
        None => {}
        Some("zstd") => export = export.compress(Codec::Zstd),
        Some(other) => {
            return Err(Failure::new::<PyValueError>(format!(
                "compress must be \"zstd\" or None, not {other:?}"
            )));
        }
    }
    if let Some(size) = shard_size {
        let size = parse_size(&flag_value("shard_size", size)?.to_string_lossy());
        let invalid =
            |remedy| Failure::new::<PyValueError>(format!("shard_size is invalid: {remedy}"));
        export = export.shard_size(size.map_err(invalid)?);
    }
    if let Some(threads) = threads {
        export = export.threads(unsigned("threads", threads)?);
    }
    let report =
        Task::new("starting", None).quiet(quiet).grace_period(GRACE_PERIOD).run(py, |handle| {
            Ok(export
                .on_progress(progress_callback(&handle.bar))
                .stop_if(move || handle.is_stopped())
                .run()?)
        })?;
    emit_report(py, report, quiet, 1)
}
