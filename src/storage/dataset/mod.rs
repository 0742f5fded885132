//! Opens datasets in a folder or at a URL.
//!
//! The reader maps local files. For a URL, [`remote`] fetches and checks them, [`cache`] keeps them
//! on disk for all processes of the machine, and [`mapped`] keeps them open between batches.

mod cache;
mod mapped;
mod prefetch;
mod remote;

use std::path::Path;

use shardc_reader::format::manifest::Manifest;
use shardc_reader::{Dataset, Error, Result, Source};

use super::url::{Url, is_url};
use remote::RemoteFiles;

pub(crate) use cache::DiskCache;
pub use mapped::release_idle_shards;

fn remote_files(path: &Path, cache: Option<DiskCache>) -> Result<RemoteFiles> {
    Ok(RemoteFiles::new(Url::parse(path).map_err(|error| Error::io(path, error))?, cache))
}

/// Returns the source of the dataset at `path`. Remote files are fetched anew each time, and are on
/// disk only while they are mapped.
pub(crate) fn source(path: &Path) -> Result<Source> {
    if !is_url(path) {
        return Ok(Source::local(path));
    }
    Ok(remote_files(path, None)?.into_source())
}

pub(crate) fn read_manifest(path: &Path) -> Result<Manifest> {
    if is_url(path) { remote_files(path, None)?.manifest() } else { Manifest::read(path) }
}

/// Opens the dataset at `path`, without a cache.
pub(crate) fn open(path: &Path) -> Result<Dataset> {
    open_with(path, None, None)
}

/// Opens the dataset at `path`. `root` is the folder of its archives, if they have moved. The
/// `cache` is used only for a URL.
pub(crate) fn open_with(
    path: &Path,
    root: Option<&Path>,
    cache: Option<DiskCache>,
) -> Result<Dataset> {
    if !is_url(path) {
        return root
            .map_or_else(|| Dataset::open(path), |root| Dataset::open_with_root(path, root));
    }
    let files = remote_files(path, cache)?;
    let manifest = files.manifest()?;
    Dataset::from_source(files.into_source(), manifest, root)
}

/// Returns `dataset` with another cache, or with none.
pub(crate) fn with_cache(dataset: &Dataset, cache: Option<DiskCache>) -> Result<Dataset> {
    if dataset.source().as_remote().is_none() {
        return Ok(dataset.clone());
    }
    let source = remote_files(dataset.path(), cache)?.into_source();
    Dataset::from_source(source, dataset.manifest().clone(), dataset.root())
}
