//! Writes single output files, such as a saved vocabulary: in place of an old file, or to a stream.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{IoContext, Result};

/// A complete, synced file that waits beside its path. Dropping it leaves that path as it was.
pub(crate) struct Replacement {
    file: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// Calls `fill` with a temporary file that has the group and mode of any file now at `path`.
    /// `given` is the path as the user wrote it, for messages.
    pub fn write(
        path: PathBuf,
        given: &Path,
        fill: impl FnOnce(&File) -> Result<()>,
    ) -> Result<Self> {
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder).io_context("create", folder)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".shardc-").permissions(Permissions::from_mode(0o666));
        let file = builder.tempfile_in(folder).io_context("write", given)?;
        if let Ok(old) = path.metadata() {
            // Best effort: the user may not be in that group.
            _ = std::os::unix::fs::fchown(file.as_file(), None, Some(old.gid()));
            file.as_file().set_permissions(old.permissions()).io_context("write", given)?;
        }
        fill(file.as_file())?;
        file.as_file().sync_all().io_context("write", given)?;
        Ok(Self { file, path })
    }

    /// Renames the file into place.
    pub fn commit(self) -> Result<()> {
        self.file.persist(&self.path).map(drop).io_context("write", &self.path)
    }
}

/// Opens a stream for appending. Standard output and standard error are duplicated, not reopened:
/// if redirected to a file, a new descriptor would have its own position, and messages would
/// overwrite the terms.
pub(crate) fn open_output_stream(path: &Path) -> io::Result<File> {
    match path.to_str() {
        Some("/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => {
            Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
        }
        Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => {
            Ok(io::stderr().as_fd().try_clone_to_owned()?.into())
        }
        _ => File::options().append(true).open(path),
    }
}

/// Returns whether `path` is a pipe, a device or an open descriptor. Those are written to, never
/// replaced.
pub(crate) fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|name| path.starts_with(name))
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}
