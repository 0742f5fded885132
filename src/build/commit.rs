//! Commit: a dataset is written beside its place, synced, and renamed into it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{self, Component, Path, PathBuf};

use shardc_reader::format::manifest::{self, Manifest};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::{Meter, card};
use crate::error::IoContext;
use crate::{Error, Result, write};

/// A hidden folder on the output's file system. Dropping it removes all that is in it.
#[derive(Debug)]
pub(super) struct Staging {
    given: PathBuf,
    output: PathBuf,
    folder: TempDir,
}

impl Staging {
    /// Refuses an output that may not be replaced, and changes nothing about one that may.
    pub fn new(given: &Path) -> Result<Self> {
        let output = resolve(given).cannot("write", given)?;
        is_occupied(&output, given)?;
        if std::env::current_dir().is_ok_and(|current| current.starts_with(&output)) {
            let message = "a build replaces this folder, but it is the working folder or holds it. \
                           Run shardc from outside it, or give -o a new folder inside";
            return Err(Error::Output { path: given.into(), message: message.into() });
        }
        // Missing parents are made at the end, so that a failed build leaves none.
        let parent = output.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&output);
        let folder = tempfile::Builder::new()
            .prefix(".shardc-")
            .tempdir_in(parent)
            .cannot("make a folder here for the build", parent)?;
        let staging = Self { given: given.into(), output, folder };
        fs::create_dir(staging.dataset()).cannot("write", given)?;
        Ok(staging)
    }

    /// Where the dataset will be, as a canonical path.
    pub fn output(&self) -> &Path {
        &self.output
    }

    /// A folder for temporary files.
    pub fn scratch(&self) -> &Path {
        self.folder.path()
    }

    /// Where the dataset is written.
    pub fn dataset(&self) -> PathBuf {
        self.scratch().join("new")
    }

    /// Adds the card and the manifest to the shards and tables, which are synced, and publishes.
    pub fn commit(self, manifest: &Manifest, meter: &Meter) -> Result<()> {
        let dataset = self.dataset();
        describe(&dataset, manifest)?;
        for name in manifest.splits.iter().map(|split| &split.name[..]).chain(["tables", "."]) {
            sync_folder(&dataset.join(name))?;
        }

        meter.check()?;
        // A long build leaves time for someone to put files there.
        let occupied = is_occupied(&self.output, &self.given)?;
        let parent = self.output.parent().unwrap_or(&self.output);
        fs::create_dir_all(parent).cannot("create", parent)?;
        let moved = if occupied { self.replace() } else { fs::rename(&dataset, &self.output) };
        if moved.as_ref().is_err_and(|e| {
            matches!(e.kind(), io::ErrorKind::ResourceBusy | io::ErrorKind::CrossesDevices)
        }) {
            let message = "a mount point cannot be replaced. Give -o a new folder inside it".into();
            return Err(Error::Output { path: self.given, message });
        }
        moved.cannot("replace", &self.given)?;
        let mut changed = self
            .output
            .ancestors()
            .skip(1)
            .take_while(|f| self.scratch().parent().is_some_and(|p| f.starts_with(p)));
        changed.try_for_each(sync_folder)
    }

    /// Swaps the new dataset for the old one, in one step where the file system can.
    fn replace(&self) -> io::Result<()> {
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            use rustix::io::Errno;
            match renameat_with(CWD, self.dataset(), CWD, &self.output, RenameFlags::EXCHANGE) {
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
                exchanged => return Ok(exchanged?),
            }
        }
        let aside = self.scratch().join("old");
        fs::rename(&self.output, &aside)?;
        fs::rename(self.dataset(), &self.output)
            .inspect_err(|_| _ = fs::rename(&aside, &self.output))
    }
}

/// Writes the card and the manifest.
pub(super) fn describe(dataset: &Path, manifest: &Manifest) -> Result<()> {
    let json = serde_json::to_string_pretty(manifest).cannot("write", dataset)? + "\n";
    write::file(&dataset.join(card::FILE_NAME), card::render(manifest).as_bytes())?;
    write::file(&dataset.join(manifest::FILE_NAME), json.as_bytes())
}

fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).cannot("sync", folder)
}

/// The canonical form of a path whose last parts may not exist yet.
pub(crate) fn resolve(given: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in path::absolute(given)?.components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            part => resolved.push(part),
        }
        match resolved.canonicalize() {
            Ok(real) => resolved = real,
            Err(error) if error.kind() == io::ErrorKind::NotFound && !resolved.is_symlink() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(resolved)
}

/// Whether `output` is a dataset, as against absent or empty. Anything else is an error.
fn is_occupied(output: &Path, given: &Path) -> Result<bool> {
    let refuse = |cause: String| Error::Output {
        path: given.into(),
        message: format!(
            "{cause}, so it is left as it is. Give -o a new or empty folder, or clear this one"
        ),
    };
    let mut entries = match fs::read_dir(output) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
            return Err(refuse("it is a file".into()));
        }
        entries => entries.cannot("list", given)?,
    };
    if entries.next().is_none() {
        return Ok(false);
    }
    let manifest = Manifest::read(given).map_err(|error| match error {
        shardc_reader::Error::NotADataset { .. } => {
            refuse("it is neither empty nor a shardc dataset".into())
        }
        shardc_reader::Error::Damaged { .. } => {
            refuse("its manifest.json is damaged or another program's".into())
        }
        error => error.into(),
    })?;
    let files = manifest.paths().chain([manifest::FILE_NAME, card::FILE_NAME]);
    let ours: HashSet<&Path> = files.flat_map(|file| Path::new(file).ancestors()).collect();
    for entry in WalkDir::new(output).min_depth(1).sort_by_file_name() {
        let entry = entry.cannot("list", given)?;
        let relative = entry.path().strip_prefix(output).unwrap_or(entry.path());
        // Finder leaves this file in every folder that it shows.
        if !ours.contains(relative) && entry.file_name() != ".DS_Store" {
            return Err(refuse(format!(
                "it holds {}, which is no part of the dataset",
                relative.display()
            )));
        }
    }
    Ok(true)
}
