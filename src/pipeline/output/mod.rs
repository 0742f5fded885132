//! The commit stage: a dataset is written beside the output, synced, and renamed into place.
//!
//! ```text
//! .shardc-OUT/lock
//! .shardc-OUT/build-XXXXXX/new   the new dataset; after an atomic exchange, the old one
//! .shardc-OUT/kept-CALL-XXXXXX   a checkpoint: the pieces that a build has finished
//! .shardc-OUT/old                the old dataset, if the file system cannot exchange folders
//! ```
//!
//! `old` is renamed before it is deleted, so a folder with that name is always complete and can be
//! moved back.

mod existing;

use std::fs::{self, File, Permissions};
use std::io;
use std::io::ErrorKind::*;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use shardc_reader::Dataset;
use shardc_reader::format::folder::{self, OLD_DATASET};
use shardc_reader::format::manifest::{self, Manifest};
use tempfile::TempDir;

use super::cache::Stamp;
use super::card;
use super::checkpoint::{CheckpointDirs, checkpoint_note};
use crate::error::IoContext;
use crate::parquet::write_file;
use crate::progress::ProgressTracker;
use crate::storage::OutputLock;
use crate::storage::log::create_unique_folder;
use crate::storage::paths::{refuse_dash, refuse_url, resolve};
use crate::{Error, Result};
use existing::{is_occupied, is_vacant};

const SCRATCH: &str = "build-";

/// A locked output and a scratch folder to work in. Dropping it removes the scratch folder.
#[derive(Debug)]
pub(crate) struct Staging {
    given_path: PathBuf,
    output: PathBuf,
    // The next three fields must be dropped in this order.
    scratch: TempDir,
    pub checkpoints: CheckpointDirs,
    output_lock: Option<OutputLock>,
    /// The reason why the lock could not be taken, if it was not.
    lock_error: Option<Error>,
    /// Whether the output already holds a dataset.
    pub is_occupied: bool,
    pub notes: Vec<String>,
}

impl Staging {
    /// Waits for other builds, cleans up after a killed one, and refuses an output that must not be
    /// replaced.
    pub fn new(given_path: &Path, progress: &ProgressTracker) -> Result<Self> {
        refuse_url(given_path)?;
        refuse_dash(given_path)?;
        let output = resolve(given_path).io_context("write", given_path)?;
        let (output_lock, lock_error) = match OutputLock::acquire(&output, progress) {
            Ok(output_lock) => (Some(output_lock), None),
            Err(error) if is_unwritable(&error) => (None, Some(error)),
            Err(error) => return Err(error),
        };
        let notes = output_lock.as_ref().map_or(Ok(Vec::new()), |claim| recover(claim, &output))?;
        let is_occupied = is_occupied(&output, given_path)?;
        if std::env::current_dir().is_ok_and(|current| current.starts_with(&output)) {
            let message = "a build replaces this folder, but it is the working folder or holds it. \
                           Run shardc from outside it, or give -o a new folder inside";
            return Err(Error::output(given_path, message));
        }
        // A dataset that cannot be replaced may still be up to date.
        let lock_error = match lock_error {
            Some(error) if !is_occupied => return Err(error),
            lock_error => lock_error,
        };
        let work =
            output_lock.as_ref().map_or_else(std::env::temp_dir, |claim| claim.work_dir.clone());
        let scratch = tempfile::Builder::new().prefix(SCRATCH).tempdir_in(&work);
        let (given_path, scratch) = (given_path.into(), scratch.io_context("write", &work)?);
        let is_locked = output_lock.as_ref().is_some_and(|claim| claim.is_locked);
        let checkpoints =
            if is_locked { CheckpointDirs::find(&work) } else { CheckpointDirs::default() };
        let staging = Self {
            given_path,
            output,
            scratch,
            checkpoints,
            output_lock,
            lock_error,
            is_occupied,
            notes,
        };
        // The scratch folder will hold copies of piped and packed inputs.
        staging.copy_permissions(staging.scratch().into());
        if staging.output_lock.is_some() {
            staging.remove_backup().io_context("remove", &staging.backup_dir())?;
        }
        Ok(staging)
    }

    /// Returns the canonical path of the output.
    pub fn output(&self) -> &Path {
        &self.output
    }

    /// Returns the folder for temporary files.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Creates the folder in which the dataset is written, with the output's group and mode.
    pub fn create_dataset_dir(&mut self) -> Result<PathBuf> {
        self.lock_error.take().map_or(Ok(()), Err)?;
        let folder = self.new_dataset_dir();
        fs::create_dir(&folder).io_context("write", &self.given_path)?;
        Ok(self.copy_permissions(folder))
    }

    /// Creates the parent of the attempt folders, with the output's group and mode. It survives an
    /// interruption if `keep_checkpoint` is set and the file system has locks, by which a later
    /// build can tell that this one has ended.
    pub fn create_attempts_dir(
        &mut self,
        keep_checkpoint: bool,
        args_hash: u64,
    ) -> Result<PathBuf> {
        let folder = match &self.output_lock {
            Some(output_lock) if keep_checkpoint && output_lock.is_locked => {
                self.checkpoints.create(&output_lock.work_dir, args_hash)?
            }
            _ => create_unique_folder(self.scratch(), "stints-")?,
        };
        Ok(self.copy_permissions(folder))
    }

    /// Adds the card and the manifest to the already synced shards and tables, and moves the
    /// dataset into place. Then removes the old dataset and the checkpoints, and writes `stamp`.
    pub fn commit(
        &mut self,
        manifest: &Manifest,
        mut stamp: Stamp,
        progress: &ProgressTracker,
    ) -> Result<()> {
        let dataset = self.new_dataset_dir();
        write_metadata(&dataset, manifest, &card::read(&self.output)?)?;
        for name in manifest.splits.iter().map(|split| &split.name[..]).chain(["tables", "."]) {
            sync_folder(&dataset.join(name)).io_context("sync", &dataset.join(name))?;
        }
        // During a long build, someone may have cleared the work folder or put files in the output.
        for path in manifest.paths().map(|path| dataset.join(path)) {
            path.metadata().io_context("find what the build wrote", &path)?;
        }
        let occupied = is_occupied(&self.output, &self.given_path)?;
        progress.check_cancelled()?;

        let moved = if occupied { self.replace() } else { fs::rename(&dataset, &self.output) };
        if moved.as_ref().is_err_and(|e| matches!(e.kind(), ResourceBusy | CrossesDevices)) {
            let message = "a mount point cannot be replaced. Give -o a new folder inside it";
            return Err(Error::output(&self.given_path, message));
        }
        moved.io_context("replace", &self.given_path)?;
        let made = self.output_lock.as_ref().map_or(0, |claim| claim.created_dirs.len());
        let synced = self.output.ancestors().skip(1).take(made + 1).try_for_each(sync_folder);
        synced.io_context("sync the new dataset, which is in place", &self.given_path)?;
        // If this cleanup fails, the next build does it.
        _ = self.remove_backup();
        _ = fs::remove_dir_all(dataset);
        self.checkpoints.discard();
        // Removing another link to a shard changes its ctime, so this comes last.
        stamp.record_version_tags(&self.output, manifest);
        stamp.write(self.scratch(), &self.output);
        Ok(())
    }

    /// Opens the dataset while the lock is still held, so that no other build can replace it first.
    pub fn finish(self) -> Result<(Dataset, Vec<String>)> {
        let mut notes = self.notes;
        notes.extend(
            checkpoint_note(&self.output)
                .map(|note| format!("another call has not finished: {note}")),
        );
        Ok((Dataset::open(&self.output)?, notes))
    }

    fn copy_permissions(&self, folder: PathBuf) -> PathBuf {
        if let Ok(old) = self.output.metadata() {
            // Best effort: the user may lack permission, or the file system support.
            _ = std::os::unix::fs::chown(&folder, None, Some(old.gid()));
            _ = fs::set_permissions(&folder, Permissions::from_mode(old.mode() | 0o700));
        }
        folder
    }

    fn new_dataset_dir(&self) -> PathBuf {
        self.scratch().join("new")
    }

    fn backup_dir(&self) -> PathBuf {
        folder::work_folder(&self.output).join(OLD_DATASET)
    }

    /// Replaces the old dataset with the new one, atomically if the file system can.
    fn replace(&self) -> io::Result<()> {
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            use rustix::io::Errno;
            match renameat_with(
                CWD,
                self.new_dataset_dir(),
                CWD,
                &self.output,
                RenameFlags::EXCHANGE,
            ) {
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
                exchanged => return Ok(exchanged?),
            }
        }
        let backup = self.backup_dir();
        fs::rename(&self.output, &backup)?;
        fs::rename(self.new_dataset_dir(), &self.output)
            .inspect_err(|_| _ = fs::rename(&backup, &self.output))
    }

    /// Deletes the backup of the old dataset. Call it only once the output holds a dataset.
    fn remove_backup(&self) -> io::Result<()> {
        let discarded = self.scratch().join("discarded");
        match fs::rename(self.backup_dir(), &discarded) {
            Err(error) if error.kind() == NotFound => Ok(()),
            // NFS keeps the files that a reader has open.
            moved => moved.map(|()| _ = fs::remove_dir_all(discarded)),
        }
    }
}

/// Restores a dataset that was left as a backup, and deletes killed builds' scratch folders.
/// Returns notes for the user.
fn recover(output_lock: &OutputLock, output: &Path) -> Result<Vec<String>> {
    let (work, mut notes) = (&output_lock.work_dir, Vec::new());
    for entry in fs::read_dir(work).io_context("list", work)? {
        let name = entry.io_context("list", work)?.file_name();
        let path = work.join(&name);
        if name == OLD_DATASET && is_vacant(output).io_context("list", output)? {
            fs::rename(&path, output).io_context("move the old dataset back from here", &path)?;
            notes.push("a build was cut off, and the dataset that it replaced was restored".into());
        } else if output_lock.is_locked && name.as_encoded_bytes().starts_with(SCRATCH.as_bytes()) {
            let left = fs::remove_dir_all(&path).err();
            notes.extend(
                left.map(|e| format!("{} is left of an earlier build: {e}", path.display())),
            );
        }
    }
    if !output_lock.is_locked {
        notes.push(format!(
            "this file system has no locks, so builds do not wait for each other. If one is killed, \
             delete its folder {SCRATCH}* in {}",
            work.display()
        ));
    }
    Ok(notes)
}

fn is_unwritable(error: &Error) -> bool {
    let Error::Io { cause, .. } = error else { return false };
    matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem | StorageFull | QuotaExceeded)
}

/// Writes the manifest and the card, which keeps what the user has added to `old_card`.
pub(super) fn write_metadata(dataset: &Path, manifest: &Manifest, old_card: &[u8]) -> Result<()> {
    let json = manifest.to_json().io_context("write", dataset)?;
    write_file(&dataset.join(card::FILE_NAME), &card::render(dataset, manifest, old_card)?)?;
    write_file(&dataset.join(manifest::FILE_NAME), json.as_bytes())
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        synced => synced,
    }
}
