//! Replaces a folder atomically: the new one is written beside it, synced, and renamed into place.
//!
//! ```text
//! .shardc-OUT/lock
//! .shardc-OUT/build-XXXXXX/new   the new dataset; after an atomic exchange, the old one
//! .shardc-OUT/old                the old dataset, if the file system cannot exchange folders
//! .shardc-OUT/...                anything that a build keeps for the next one
//! ```
//!
//! `old` is renamed before it is deleted, so a folder with that name is always complete and can be
//! moved back.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind::*};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use shardc_reader::format::folder::{self, OLD_DATASET};
use tempfile::TempDir;

use super::lock::OutputLock;
use crate::error::{Error, IoContext, Result};
use crate::progress::ProgressTracker;
use crate::storage::paths::resolve;
use crate::storage::{CheckOutput, Transaction, is_vacant};

const SCRATCH: &str = "build-";

#[derive(Debug)]
pub(super) struct LocalTransaction {
    /// The output as the user wrote it, for messages.
    given_path: PathBuf,
    output: PathBuf,
    // The scratch folder must be dropped before the lock.
    scratch: TempDir,
    /// The lock, or the reason why it could not be taken. A dataset that cannot be replaced may
    /// still be up to date.
    lock: Result<OutputLock, Option<Error>>,
    is_occupied: bool,
    notes: Vec<String>,
}

impl LocalTransaction {
    pub fn begin(
        given_path: &Path,
        progress: &ProgressTracker,
        check: CheckOutput,
    ) -> Result<Self> {
        let output = resolve(given_path).io_context("write", given_path)?;
        let lock = match OutputLock::acquire(&output, progress) {
            Err(error) if !is_unwritable(&error) => return Err(error),
            lock => lock,
        };
        let notes = lock.as_ref().map_or(Ok(Vec::new()), |lock| recover(lock, &output))?;
        let is_occupied = check(&output)?;
        if std::env::current_dir().is_ok_and(|current| current.starts_with(&output)) {
            let message = "a build would replace this folder, but it is or contains the working \
                 folder. Run shardc from outside it, or set -o to a new folder inside it";
            return Err(Error::output(given_path, message));
        }
        let lock = if is_occupied { lock.map_err(Some) } else { Ok(lock?) };
        let work =
            lock.as_ref().map_or_else(|_| std::env::temp_dir(), |lock| lock.work_dir.clone());
        let scratch = tempfile::Builder::new()
            .prefix(SCRATCH)
            .tempdir_in(&work)
            .io_context("write", &work)?;
        let this =
            Self { given_path: given_path.into(), output, scratch, lock, is_occupied, notes };
        // The scratch folder will hold copies of piped and packed inputs.
        this.copy_output_permissions(this.scratch());
        if this.lock.is_ok() {
            this.remove_backup().io_context("remove", &this.backup_dir())?;
        }
        Ok(this)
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
                self.dataset_folder(),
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
        fs::rename(self.dataset_folder(), &self.output)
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

impl Transaction for LocalTransaction {
    fn output(&self) -> &Path {
        &self.output
    }

    fn is_occupied(&self) -> bool {
        self.is_occupied
    }

    fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    fn checkpoint_folder(&self) -> Option<&Path> {
        // Only a lock tells a later build that this one has ended.
        self.lock.as_ref().ok().filter(|lock| lock.is_locked).map(|lock| &*lock.work_dir)
    }

    fn copy_output_permissions(&self, folder: &Path) {
        if let Ok(old) = self.output.metadata() {
            // Best effort: the user may lack permission, or the file system support.
            _ = std::os::unix::fs::chown(folder, None, Some(old.gid()));
            _ = fs::set_permissions(folder, Permissions::from_mode(old.mode() | 0o700));
        }
    }

    fn dataset_folder(&self) -> PathBuf {
        self.scratch().join("new")
    }

    fn create_dataset_folder(&mut self) -> Result<PathBuf> {
        if let Some(error) = self.lock.as_mut().err().and_then(Option::take) {
            return Err(error);
        }
        let folder = self.dataset_folder();
        fs::create_dir(&folder).io_context("write", &self.given_path)?;
        self.copy_output_permissions(&folder);
        Ok(folder)
    }

    fn commit(&mut self, subfolders: &[&str], check: CheckOutput) -> Result<()> {
        let dataset = self.dataset_folder();
        for folder in subfolders.iter().chain(&["."]).map(|name| dataset.join(name)) {
            sync_folder(&folder).io_context("sync", &folder)?;
        }
        let moved =
            if check(&self.output)? { self.replace() } else { fs::rename(&dataset, &self.output) };
        if moved.as_ref().is_err_and(|error| matches!(error.kind(), ResourceBusy | CrossesDevices))
        {
            let message = "a mount point cannot be replaced. Set -o to a new folder inside it";
            return Err(Error::output(&self.given_path, message));
        }
        moved.io_context("replace", &self.given_path)?;
        let created = self.lock.as_ref().map_or(0, |lock| lock.created_dirs.len());
        let synced = self.output.ancestors().skip(1).take(created + 1).try_for_each(sync_folder);
        synced.io_context("sync the new dataset, which is already in place", &self.given_path)?;
        // If this cleanup fails, the next build does it.
        _ = self.remove_backup();
        _ = fs::remove_dir_all(dataset);
        Ok(())
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// Restores a dataset that was left as a backup, and deletes killed builds' scratch folders.
/// Returns notes for the user.
fn recover(output_lock: &OutputLock, output: &Path) -> Result<Vec<String>> {
    let work = &output_lock.work_dir;
    let mut notes = Vec::new();
    for entry in fs::read_dir(work).io_context("list", work)? {
        let name = entry.io_context("list", work)?.file_name();
        let path = work.join(&name);
        if name == OLD_DATASET && is_vacant(output).io_context("list", output)? {
            fs::rename(&path, output).io_context("move the old dataset back from here", &path)?;
            notes.push(
                "an earlier build was interrupted, and the dataset that it was replacing \
                 has been restored"
                    .into(),
            );
        } else if output_lock.is_locked && name.as_encoded_bytes().starts_with(SCRATCH.as_bytes()) {
            let left = fs::remove_dir_all(&path).err();
            notes.extend(
                left.map(|e| format!("{} is left over from an earlier build: {e}", path.display())),
            );
        }
    }
    if !output_lock.is_locked {
        notes.push(format!(
            "this file system has no locks, so builds do not wait for each other. If a build is \
             killed, delete its folder {SCRATCH}* in {}",
            work.display()
        ));
    }
    Ok(notes)
}

fn is_unwritable(error: &Error) -> bool {
    let Error::Io { cause, .. } = error else { return false };
    matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem | StorageFull | QuotaExceeded)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        synced => synced,
    }
}
