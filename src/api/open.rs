//! Opens a dataset in a folder or at a URL.

use std::path::{Path, PathBuf};

use shardc_reader::Dataset;

use crate::error::{Error, IoContext, Result};
use crate::storage::dataset::{self, DiskCache};
use crate::storage::paths::{expand_home, refuse_unknown_url};
use crate::storage::query::{HeldQuery, hide_query, without_query};
use crate::storage::url::is_url;

/// Opens the dataset in a folder or at a URL. For a URL, this uses the default [`Cache`].
pub fn open(dataset: impl AsRef<Path>) -> Result<Dataset> {
    Cache::default().open(dataset)
}

/// A local folder that keeps the shards of datasets at URLs. All processes of a machine may share it.
///
/// Shards are fetched when they are needed, or by a loader ahead of that, and are checked before
/// use. The least recently used ones make room, unless they are mapped.
///
/// ```no_run
/// use shardc::Cache;
/// use shardc::reader::view::Packed;
/// use shardc::reader::{Batch, Loader};
///
/// let data = Cache::new("/scratch/shardc").size(200_000_000_000).open("s3://bucket/web")?;
/// let loader = Loader::builder(data.split("train")?.view(Packed::new(2048))?, 8).build()?;
/// let mut batch = Batch::new();
/// for step in 0..loader.len() {
///     loader.fill(step, &mut batch)?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Cache(DiskCache);

impl Default for Cache {
    /// Returns a cache of 20 GB in `$XDG_CACHE_HOME/shardc`, or else in `~/.cache/shardc`.
    fn default() -> Self {
        Self(DiskCache::default())
    }
}

impl Cache {
    /// Creates a cache of 20 GB in `folder`, which must be on a local disk. `~/` at its
    /// start stands for the home folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(DiskCache::new(folder.into(), DiskCache::DEFAULT_LIMIT))
    }

    /// Sets the most bytes that the cache's files take.
    pub fn size(self, bytes: u64) -> Self {
        Self(DiskCache::new(self.0.folder, bytes))
    }

    /// Opens the dataset at a URL, or in a folder, which needs no cache. This reads the manifest but
    /// no shard. If the URL cannot be reached, it uses the manifest that it last read there.
    pub fn open(&self, dataset: impl AsRef<Path>) -> Result<Dataset> {
        open_at(dataset.as_ref(), None, Some(self))
    }
}

/// Opens a dataset by the path that the user gave. `root` is the folder of its archives, if they
/// have moved. Without a `cache`, a remote file is on disk only while it is mapped.
pub fn open_at(path: &Path, root: Option<&Path>, cache: Option<&Cache>) -> Result<Dataset> {
    let (path, query) = hide_query(path)?;
    refuse_unknown_url(&path)?;
    let absolute = |Cache(DiskCache { folder, limit, .. }): &Cache| -> Result<_> {
        if is_url(folder) {
            let url = without_query(folder)?;
            let message = format!("the cache {} is a URL. Use a local folder", url.display());
            return Err(Error::usage(message));
        }
        let absolute = std::path::absolute(expand_home(folder)).io_context("find", folder)?;
        Ok(DiskCache::new(absolute, *limit))
    };
    let dataset = dataset::open_with(&path, root, cache.map(absolute).transpose()?)?;
    query.into_iter().for_each(HeldQuery::keep);
    Ok(dataset)
}
