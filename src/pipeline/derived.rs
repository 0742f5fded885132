//! Writes a dataset that is made from other datasets, as an export or a filter does.

use std::path::{Path, PathBuf};

use shardc_reader::Dataset;
use shardc_reader::format::manifest::Manifest;

use super::{CachedDataset, PendingReport, Report, Staging, Stamp};
use crate::error::{Error, IoContext, Result};
use crate::progress::ProgressTracker;
use crate::storage::dataset::DiskCache;
use crate::storage::paths::resolve;

/// The folders that a derived dataset is written with.
pub(crate) struct Workspace {
    /// The folder that will become the output.
    pub dataset: PathBuf,
    /// A folder for temporary files, which a cluster's executors can reach too.
    pub scratch: PathBuf,
    /// A temporary cache for the shards of a source at a URL.
    pub cache: DiskCache,
}

/// Fails if writing `output` would replace or change `source`. `role` is what is done with the
/// source, such as "export".
pub(crate) fn check_outside(output: &Path, source: &Dataset, role: &str) -> Result<()> {
    let resolved = |path| resolve(path).io_context("find", path);
    if resolved(output)?.starts_with(resolved(source.path())?) {
        let message =
            format!("the output is the dataset to {role}, or is inside it. Choose another -o");
        return Err(Error::output(output, message));
    }
    Ok(())
}

/// Brings an output up to date: unless its dataset has this `fingerprint` and is intact, calls `write`
/// and commits the result. `write` may add notes. `given` is the output as the user wrote it.
pub(crate) fn write_derived(
    (mut staging, given): (Staging, &Path),
    fingerprint: &str,
    force: bool,
    threads: &rayon::ThreadPool,
    progress: &ProgressTracker,
    write: impl FnOnce(&Workspace, &mut Vec<String>) -> Result<Manifest>,
) -> Result<Report> {
    let may_reuse = staging.is_occupied() && !force;
    let mut cached = may_reuse.then(|| CachedDataset::open(staging.output())).transpose()?;
    if let Some(cached) = &mut cached
        && cached.intact_manifest().is_some_and(|old| old.fingerprint == fingerprint)
        && cached.verify_files(Stamp::empty(fingerprint), &staging, threads, progress)?
    {
        return PendingReport::up_to_date(Vec::new()).into_report(staging, given);
    }
    staging.claim(|| Ok(fingerprint.into()))?;
    let workspace = Workspace {
        dataset: staging.create_dataset_folder()?,
        scratch: staging.scratch().into(),
        cache: DiskCache::new(staging.local_scratch().join("cache"), DiskCache::DEFAULT_LIMIT),
    };
    let mut notes = Vec::new();
    let manifest = write(&workspace, &mut notes)?;
    let changes = cached.map_or(Vec::new(), |cached| cached.changes(&workspace.dataset, &manifest));
    staging.commit(&manifest, Stamp::empty(fingerprint), progress)?;
    PendingReport { changes, notes, ..PendingReport::default() }.into_report(staging, given)
}
