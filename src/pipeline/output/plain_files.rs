//! Writes a folder of files that is no dataset, such as an export for another trainer.
//!
//! A local folder is replaced whole, and its stamp says which files shardc wrote there. A folder in
//! a bucket is [claimed](super::claim), and never replaced.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use shardc_reader::format::folder::STAMP;

use super::claim;
use crate::error::{Error, IoContext, Result};
use crate::progress::ProgressTracker;
use crate::storage::url::is_url;
use crate::storage::{self, FileVersion, Sharing, work};

#[derive(Serialize, Deserialize)]
struct FilesStamp {
    /// A hash of all that determines the files.
    export: String,
    /// The version tag of each file, once it is in place.
    files: BTreeMap<String, Option<u64>>,
}

impl FilesStamp {
    fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&work::read(&folder.join(STAMP)).ok()?).ok()
    }

    /// Describes `files` as they are now in `folder`.
    fn new(fingerprint: &str, files: &[(String, u64)], folder: &Path) -> Self {
        let tag = |name| {
            let path = folder.join(name);
            // A file that was written just now has no tag yet.
            FileVersion::at(&path).await_tag(&path);
            storage::stat(&path).ok()?.output_version.tag()
        };
        let files = files.iter().map(|(name, _)| (name.clone(), tag(name))).collect();
        Self { export: fingerprint.into(), files }
    }

    fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// Calls `write` with a folder for `files`, each of which has a name and a size, and makes that
/// folder the `output`. Returns false, and writes nothing, if the output is up to date.
pub(crate) fn write_plain_files(
    output: &Path,
    (fingerprint, files): (&str, &[(String, u64)]),
    force: bool,
    progress: &ProgressTracker,
    write: impl FnOnce(&Path) -> Result<()>,
) -> Result<bool> {
    let mut transaction = storage::begin(output, Sharing::OneMachine, progress, &|path| {
        if is_url(path) {
            return claim::is_occupied(path);
        }
        // A trainer may have added its own files, which matter only if the folder is replaced.
        Ok(FilesStamp::read(path).is_some() || is_occupied(path, output)?)
    })?;
    let path = transaction.output().to_owned();
    if is_url(&path) {
        claim::take(&path, transaction.is_occupied(), fingerprint)?;
        let objects = claim::list(&path)?;
        if !force && files.iter().all(|(name, size)| objects.get(name) == Some(size)) {
            return Ok(false);
        }
        return write(&path).map(|()| true).inspect_err(|_| claim::withdraw(&path, fingerprint));
    }
    let now = FilesStamp::new(fingerprint, files, &path);
    let is_same = |old: FilesStamp| (old.export, &old.files) == (now.export.clone(), &now.files);
    if !force
        && now.files.values().all(Option::is_some)
        && FilesStamp::read(&path).is_some_and(is_same)
    {
        return Ok(false);
    }
    is_occupied(&path, output)?;
    let folder = transaction.create_dataset_folder()?;
    write(&folder)?;
    work::write_file(&folder.join(STAMP), &FilesStamp::new(fingerprint, files, &folder).to_json())?;
    transaction.commit(&[], &|path| {
        let is_occupied = is_occupied(path, output)?;
        progress.check_cancelled().map(|()| is_occupied)
    })?;
    Ok(true)
}

/// Returns true if a local `folder` holds the files of an export and nothing else, and false if it
/// is vacant. Fails otherwise.
fn is_occupied(folder: &Path, given: &Path) -> Result<bool> {
    let refuse = |cause: &str| {
        let remedy = "Choose a new or empty folder for -o, or empty this one";
        Err(Error::output(given, format!("{cause}, so shardc will not replace it. {remedy}")))
    };
    if storage::is_file(folder) {
        return refuse("it is a file");
    } else if storage::is_vacant(folder).io_context("list", given)? {
        return Ok(false);
    }
    let Some(stamp) = FilesStamp::read(folder) else {
        return refuse("it is neither empty nor an export of token files");
    };
    for path in storage::list(folder).io_context("list", given)? {
        let path = path.io_context("list", given)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if !stamp.files.contains_key(&*name) && ![STAMP, ".DS_Store"].contains(&&*name) {
            return refuse(&format!("it contains {name}, which is not part of the export"));
        }
    }
    Ok(true)
}
