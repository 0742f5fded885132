//! Which files of a folder are the table, and whether they are a dataset's shards.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use shardc_reader::Shard;
use shardc_reader::format::manifest::{self, Manifest};

use super::stored::Format;
use crate::error::IoContext;
use crate::input::{Input, Listing, Root};
use crate::options::TRAIN;
use crate::source::Setting;
use crate::{Error, Result};

const EXTENSIONS: [&str; 7] = ["parquet", "parq", "pq", "arrow", "arrows", "feather", "ipc"];
/// Folders whose log says which of the files beside them are still part of the table.
const LOGS: [&str; 2] = ["_delta_log/", "_spark_metadata/"];

pub(in crate::source) fn arrange(mut listing: Listing, setting: Setting) -> Result<Listing> {
    let mut roots = Vec::new();
    for root in std::mem::take(&mut listing.roots) {
        roots.extend(by_split(root)?);
    }
    listing.roots = roots;
    listing.unpack(setting.unpacker, setting.scratch, setting.loading)?;
    for root in listing.roots.iter_mut().filter(|root| !root.is_file()) {
        let mut kept = Vec::new();
        for file in std::mem::take(&mut root.files) {
            match why_not(root, &file)? {
                Some(why) => listing.passed_over.add(&file.origin, why),
                None => kept.push(file),
            }
        }
        if kept.is_empty() {
            let message = "it holds no Parquet or Arrow file. Check the path";
            return Err(Error::input(&root.shown, message));
        }
        root.files = kept;
    }
    listing.dataset = check_shards(&listing)?;
    Ok(listing)
}

/// Why a file that was found in a folder is no part of the table.
fn why_not(root: &Root, file: &Input) -> Result<Option<&'static str>> {
    let path = root.path_of(file);
    if let Some(log) = LOGS.iter().find(|log| path.contains(*log)) {
        let message = format!(
            "only its {log} says which of its files count. Write it out as plain Parquet first"
        );
        return Err(Error::input(&root.shown, message));
    }
    let extension = file.file_name().rsplit('.').next().unwrap_or_default();
    Ok(match path.split('/').any(|part| part.starts_with('_') && !part.contains('=')) {
        true => Some("its name starts with _"),
        // One that is named as a table and is none is damaged, which reading it will say.
        false if Format::of(file)?.is_some() || EXTENSIONS.contains(&extension) => None,
        false => Some("neither Parquet nor Arrow"),
    })
}

/// `None` if there is none, or it is another program's.
fn read_manifest(folder: &Path) -> Result<Option<Manifest>> {
    use shardc_reader::Error::{Damaged, Unsupported};
    match Manifest::read(folder) {
        Err(error @ Unsupported { .. }) => Err(error.into()),
        Err(error @ Damaged { .. }) if folder.join("tables/inputs.parquet").is_file() => {
            Err(error.into())
        }
        manifest => Ok(manifest.ok()),
    }
}

/// If `root` is a dataset, one for each of its splits.
fn by_split(mut root: Root) -> Result<Vec<Root>> {
    let found = root.files.iter().find(|file| root.path_of(file) == manifest::FILE_NAME);
    let folder = found.and_then(|file| file.path.parent());
    let Some(manifest) = folder.map(read_manifest).transpose()?.flatten() else {
        return Ok(vec![root]);
    };
    if root.split != TRAIN {
        let message = "it is a dataset, with splits of its own. Give --split the folder of one";
        return Err(Error::input(&root.shown, message));
    }
    let files = std::mem::take(&mut root.files);
    let mut files: HashMap<_, _> =
        files.into_iter().map(|f| (root.path_of(&f).to_owned(), f)).collect();
    let splits = manifest.splits.into_iter().map(|split| {
        let shards = split.shards.iter().map(|shard| {
            files.remove(&shard.path).ok_or_else(|| {
                let message = "this shard is missing, or does not match --include. Restore it";
                Error::input(Path::new(&root.shown).join(&shard.path).display(), message)
            })
        });
        Ok(root.part(split.name, shards.collect::<Result<_>>()?))
    });
    splits.collect()
}

/// Checks those files that are shards against their manifests: in a copy, damage could no longer be
/// told. Returns their dataset, if all are of one.
fn check_shards(listing: &Listing) -> Result<Option<PathBuf>> {
    let mut by_dataset: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
    let files = || listing.roots.iter().flat_map(|root| &root.files);
    for file in files().filter(|file| !file.is_copy()) {
        let path = file.path.canonicalize().cannot("read", &file.path)?;
        let folder = path.ancestors().nth(2).unwrap_or(&path).to_owned();
        by_dataset.entry(folder).or_default().push(path);
    }
    let mut by_dataset = Vec::from_iter(by_dataset);
    by_dataset.sort();
    let mut only = None;
    for (folder, paths) in by_dataset {
        let Some(manifest) = read_manifest(&folder)? else { continue };
        let shards = manifest.splits.iter().flat_map(|split| &split.shards);
        let shards: HashMap<_, _> = shards.map(|file| (folder.join(&file.path), file)).collect();
        let checked = paths.par_iter().filter_map(|path| shards.get(path)).map(|file| {
            Shard::open(&folder, file, &manifest.columns)?.check(file, &manifest.columns)
        });
        let checked = checked.collect::<Vec<_>>().into_iter().collect::<Result<Vec<()>, _>>()?;
        only = Some(folder).filter(|_| checked.len() == files().count());
    }
    Ok(only)
}
