//! Recognises shardc datasets among the inputs of `compile table`, and checks their shards.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use shardc_reader::Part;
use shardc_reader::format::manifest::{self, Manifest};

use crate::error::{Error, IoContext, Result};
use crate::input::{FileTracker, Listing, Root};
use crate::storage::url::is_url;
use crate::storage::{self, dataset};

/// Reads the manifest in `folder`. Returns `None` if there is none, or it belongs to another
/// program.
fn read_manifest(folder: &Path) -> Result<Option<Manifest>> {
    use shardc_reader::Error::{Damaged, Io, Unsupported};
    // A bucket is asked first in the way that notices a failed request.
    if is_url(folder) && !storage::is_file(&folder.join(manifest::FILE_NAME)) {
        return Ok(None);
    }
    match dataset::read_manifest(folder) {
        Err(error @ Io { .. }) if is_url(folder) => Err(error.into()),
        Err(error @ Unsupported { .. }) => Err(error.into()),
        Err(error @ Damaged { .. }) if storage::is_file(&folder.join("tables/inputs.parquet")) => {
            Err(error.into())
        }
        manifest => Ok(manifest.ok()),
    }
}

/// Replaces each root that is a dataset by the shards of its splits.
pub(super) fn split_datasets(listing: &mut Listing) -> Result<()> {
    for root in std::mem::take(&mut listing.roots) {
        listing.roots.extend(by_split(root)?);
    }
    Ok(())
}

fn by_split(mut root: Root) -> Result<Vec<Root>> {
    let found = root.files.iter().find(|file| root.path_of(file) == manifest::FILE_NAME);
    let folder = found.and_then(|file| file.path.parent());
    let Some(manifest) = folder.map(read_manifest).transpose()?.flatten() else {
        return Ok(vec![root]);
    };
    let files = std::mem::take(&mut root.files);
    let mut files: HashMap<_, _> =
        files.into_iter().map(|f| (root.path_of(&f).to_owned(), f)).collect();
    let splits = manifest.splits.into_iter().map(|split| {
        let shards = split.shards.iter().map(|shard| {
            files.remove(&shard.path).ok_or_else(|| {
                let message = "this shard is missing, or does not match --include. Restore it";
                Error::input(Path::new(&root.display_name).join(&shard.path).display(), message)
            })
        });
        Ok(root.subset(root.split.clone().or(Some(split.name)), shards.collect::<Result<_>>()?))
    });
    splits.collect()
}

/// Verifies the inputs that are dataset shards against their manifests, because corruption could no
/// longer be detected once they are copied. Returns the folders of those datasets, in order.
pub(super) fn check_shards(listing: &Listing, tracker: &FileTracker) -> Result<Vec<PathBuf>> {
    let files = listing.files().filter(|file| !file.is_copy() && file.listed.error.is_none());
    // A symlink's target decides which dataset a file belongs to, so track the path.
    let files = files.inspect(|file| _ = tracker.track(&file.path));
    let paths = files.map(|file| storage::real_path(&file.path).io_context("read", &file.path));
    let paths = paths.collect::<Result<Vec<_>>>()?;
    let mut datasets = Vec::new();
    fn grandparent(path: &Path) -> &Path {
        path.ancestors().nth(2).unwrap_or(path)
    }
    for paths in paths.chunk_by(|a, b| grandparent(a) == grandparent(b)) {
        let folder = grandparent(&paths[0]);
        tracker.track(&folder.join(manifest::FILE_NAME));
        let Some(manifest) = read_manifest(folder)? else { continue };
        let shards = manifest.splits.iter().flat_map(|split| &split.shards);
        let shards: HashMap<_, _> = shards.map(|file| (folder.join(&file.path), file)).collect();
        let source = dataset::source(folder)?;
        let checked = paths.par_iter().filter_map(|path| shards.get(path)).map(|file| {
            source.shard(file, &manifest.columns, &Part::Whole)?.check(file, &manifest.columns)
        });
        if checked.collect::<Vec<_>>().into_iter().collect::<Result<Vec<()>, _>>()?.is_empty() {
            continue;
        } else if manifest.archive_folder.is_some() {
            let message = "this dataset was compiled with --index-only, so its records are still \
                 in their archives. Store them first with `shardc export --view rows`";
            return Err(Error::input(folder.display(), message));
        }
        manifest.verify_checksum(folder)?;
        datasets.push(folder.into());
    }
    Ok(datasets)
}
