//! Implements `shardc.export`.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use shardc::reader::view::Spec;
use shardc::{Codec, Export, TokenExport, TokenFormat};

use crate::arguments::unsigned;
use crate::compile::{emit_report, output_path, run_writer, warn};
use crate::dataset::unchanged_path;
use crate::errors::{Failure, Result};
use crate::keywords::size;

/// Stores the examples of a view as a new dataset in the folder `out`, and returns the opened
/// `Dataset`. If `out` is already up to date, it is only opened.
///
///     shardc.export(data, "padded", view="padded:max_len=64")
///     shardc.export(data, "tokens", format="megatron")
///
/// dataset: an open `Dataset`, or its path. Every split is exported.
/// view: the view in command-line syntax, NAME or NAME:KEY=VALUE,...
/// format: in place of a view, "megatron", "nanogpt" or "llmc". The call then writes that trainer's
///     token files, SPLIT.bin and for Megatron SPLIT.idx, and returns a list of their paths.
/// seed, epoch: determine the view's random choices, as in a loader.
/// compress: "zstd" compresses the shards, for storage. To train on them, first compile them with
///     the kind "table".
/// shard_size, threads, force, quiet: as in `compile`.
#[pyfunction]
#[pyo3(signature = (
    dataset, out, view = None, *, format = None, seed = 0, epoch = 0, compress = None,
    shard_size = None, threads = None, force = false, quiet = false
))]
#[allow(clippy::too_many_arguments)]
pub fn export(
    dataset: &Bound<PyAny>,
    out: &Bound<PyAny>,
    view: Option<&Bound<PyAny>>,
    format: Option<&str>,
    seed: i128,
    epoch: i128,
    compress: Option<&str>,
    shard_size: Option<&Bound<PyAny>>,
    threads: Option<i128>,
    force: bool,
    quiet: bool,
) -> Result<Py<PyAny>> {
    let py = dataset.py();
    let source = unchanged_path(dataset)?.ok_or_else(|| {
        Failure::wrong_type(
            "to export a selection of rows, first store it with shardc.filter. export takes a \
             Dataset or a path",
            dataset,
        )
    })?;
    let has_view_options = (seed, epoch) != (0, 0) || compress.is_some() || shard_size.is_some();
    let view = match (view, format) {
        (Some(view), None) => view,
        (None, Some(format)) if !has_view_options => {
            let export = TokenExport::new(source, parse_format(format)?, output_path(out)?);
            return export_tokens(py, export.force(force), quiet);
        }
        (None, Some(_)) => {
            let message = "seed, epoch, compress and shard_size are for a view, not for a format";
            return Err(Failure::new::<PyTypeError>(message));
        }
        _ => return Err(Failure::new::<PyTypeError>("export needs either a view or a format")),
    };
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
    if let Some(bytes) = shard_size {
        export = export.shard_size(size("shard_size", bytes)?);
    }
    if let Some(threads) = threads {
        export = export.threads(unsigned("threads", threads)?);
    }
    let report = run_writer(py, export, quiet)?;
    Ok(emit_report(py, report, quiet, 1)?.into_py_any(py)?)
}

fn parse_format(name: &str) -> Result<TokenFormat> {
    match name {
        "megatron" => Ok(TokenFormat::Megatron),
        "nanogpt" => Ok(TokenFormat::Nanogpt),
        "llmc" => Ok(TokenFormat::Llmc),
        _ => Err(Failure::new::<PyValueError>(format!(
            "format must be \"megatron\", \"nanogpt\" or \"llmc\", not {name:?}"
        ))),
    }
}

fn export_tokens(py: Python, export: TokenExport, quiet: bool) -> Result<Py<PyAny>> {
    let report = run_writer(py, export, quiet)?;
    warn(py, &report.notes, 1)?;
    let paths = report.files.into_iter().map(|(path, _)| path.into_os_string());
    Ok(Vec::from_iter(paths).into_py_any(py)?)
}
