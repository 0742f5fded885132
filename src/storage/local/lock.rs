//! The lock that lets one build at a time write an output. It is a file in the work folder beside
//! the output.
//!
//! The operating system releases the lock when its process ends, however that happens.

use std::fs::{self, File, TryLockError};
use std::io;
use std::io::ErrorKind::*;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use shardc_reader::format::folder;

use crate::error::{IoContext, Result};
use crate::progress::{ProgressTracker, Stage};

const LOCK: &str = "lock";
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// A finishing build removes the work folder, which can make another's attempt to lock fail. After
/// this many such failures in a row, the cause must be something else.
const MAX_RACES: usize = 100;

/// A held lock. Dropping it removes the folders that it created, if they are empty.
#[derive(Debug)]
pub(super) struct OutputLock {
    pub work_dir: PathBuf,
    /// The ancestors of `work_dir` that had to be created, deepest first.
    pub created_dirs: Vec<PathBuf>,
    /// False if the file system does not support locks.
    pub is_locked: bool,
    file: Option<File>,
}

impl OutputLock {
    /// Takes the lock, waiting while another build holds it. `output` is a canonical path.
    pub fn acquire(output: &Path, progress: &ProgressTracker) -> Result<Self> {
        let missing = output.ancestors().skip(1).take_while(|folder| !folder.exists());
        let work_dir = folder::work_folder(output);
        let created_dirs = missing.map(PathBuf::from).collect();
        let mut output_lock = Self { work_dir, created_dirs, is_locked: false, file: None };
        let mut races = 0;
        let mut is_waiting = false;
        loop {
            match output_lock.try_lock() {
                Ok(true) => return Ok(output_lock),
                Ok(false) => {
                    if !std::mem::replace(&mut is_waiting, true) {
                        progress.start(Stage::Wait, 0);
                    }
                    races = 0;
                    progress.advance(0)?;
                    std::thread::sleep(RETRY_INTERVAL);
                }
                Err(error) if is_race(&error) && races < MAX_RACES => races += 1,
                Err(error) => {
                    return Err(error)
                        .io_context(output_lock.failed_action(), &output_lock.work_dir);
                }
            }
        }
    }

    /// Describes what could not be done, for an error message.
    fn failed_action(&self) -> &'static str {
        if self.work_dir.exists() {
            "use this scratch folder (you may delete it if no build is running)"
        } else {
            "create this scratch folder, which a build needs next to its output"
        }
    }

    fn try_lock(&mut self) -> io::Result<bool> {
        fs::create_dir_all(&self.work_dir)?;
        // Leftovers in the work folder get deleted, so it must not be a link to somewhere else.
        if self.work_dir.symlink_metadata()?.is_symlink() {
            return Err(io::Error::other("this scratch folder is a symbolic link. Remove it"));
        }
        // NFS locks only a file that is open for writing.
        let path = self.work_dir.join(LOCK);
        let mut options = File::options();
        let file = options.write(true).create(true).custom_flags(libc::O_NOFOLLOW).open(&path)?;
        self.is_locked = match file.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) if has_no_locks(&error) => false,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        // The previous holder may have deleted the file since it was opened.
        if file.metadata()?.ino() != path.metadata()?.ino() {
            return Err(NotFound.into());
        }
        self.file = Some(file);
        Ok(true)
    }
}

impl Drop for OutputLock {
    fn drop(&mut self) {
        // Deletes the file before unlocking it, and closes it before removing its folder, as NFS
        // needs.
        if let Some(_file) = self.file.take() {
            _ = fs::remove_file(self.work_dir.join(LOCK));
        }
        [&self.work_dir]
            .into_iter()
            .chain(&self.created_dirs)
            .for_each(|folder| _ = fs::remove_dir(folder));
    }
}

fn is_race(error: &io::Error) -> bool {
    matches!(error.kind(), NotFound | AlreadyExists | StaleNetworkFileHandle)
}

fn has_no_locks(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOLCK | libc::ENOSYS | libc::EOPNOTSUPP))
}
