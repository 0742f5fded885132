//! The files that a build writes in its transaction's folders: temporary files, checkpoints, and
//! the dataset until it is committed.

mod writeback;

use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use shardc_reader::format::Checksum;

use super::log::corrupt;
use crate::error::{IoContext, Result};
use writeback::Writeback;

pub(crate) use shardc_reader::format::folder::{open, read};

/// Creates a file that does not exist yet.
pub(crate) fn create(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

/// Creates a file that exactly the users of its folder can read, for a copy of private input.
pub(crate) fn create_like_folder(path: &Path) -> io::Result<File> {
    let mode = fs::metadata(path.parent().unwrap_or(path))?.mode() & 0o666;
    File::options().write(true).create_new(true).mode(mode).open(path)
}

/// Creates a uniquely named file in `folder`.
pub(crate) fn create_unique(folder: &Path, prefix: &str) -> Result<(File, PathBuf)> {
    let file = tempfile::Builder::new().prefix(prefix).tempfile_in(folder);
    file.and_then(|file| Ok(file.keep()?)).io_context("write", folder)
}

/// Creates a file in `folder` that disappears when it is closed.
pub(crate) fn create_unnamed(folder: &Path) -> Result<File> {
    tempfile::tempfile_in(folder).io_context("write", folder)
}

/// Creates a folder, but not its parents, unless it exists.
pub(crate) fn create_folder(path: &Path) -> Result<()> {
    match std::fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.io_context("write", path),
    }
}

/// Creates a uniquely named folder in `parent`.
pub(crate) fn create_unique_folder(parent: &Path, prefix: &str) -> Result<PathBuf> {
    let folder = tempfile::Builder::new().prefix(prefix).tempdir_in(parent);
    Ok(folder.io_context("write", parent)?.keep())
}

/// Writes and syncs a new file, creating its folder if needed.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).io_context("write", path)?;
    let write = |mut file: File| file.write_all(bytes).and_then(|()| file.sync_all());
    File::create_new(path).and_then(write).io_context("write", path)
}

/// Writes `bytes` to `draft`, and renames that to `path`, so that no reader sees half of them.
pub(crate) fn write_atomically(draft: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::write(draft, bytes).and_then(|()| fs::rename(draft, path))
}

/// Hard-links `old` to `new`, or copies it if that fails. Dataset files are never modified, so two
/// datasets can share one.
pub(crate) fn link_or_copy(old: &Path, new: &Path) -> io::Result<()> {
    let old = old.canonicalize()?;
    let mut file = open(&old)?;
    fs::hard_link(&old, new).or_else(|_| {
        let mut copy = File::create_new(new)?;
        io::copy(&mut file, &mut copy).and_then(|_| copy.sync_all())
    })
}

/// Verifies the `checksum` of the first `bytes` of a file.
pub(crate) fn verify_start(path: &Path, bytes: u64, checksum: Checksum) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 18, open(path)?.take(bytes));
    let mut hasher = twox_hash::XxHash3_64::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.write(bytes);
        let read = bytes.len();
        reader.consume(read);
    }
    if hasher.finish() == checksum.0 { Ok(()) } else { Err(corrupt()) }
}

/// Moves a file. If `keep_old` is set and the file system has hard links, `old` stays too.
pub(crate) fn move_file(old: &Path, new: &Path, keep_old: bool) -> io::Result<()> {
    if keep_old && fs::hard_link(old, new).is_ok() {
        return Ok(());
    }
    fs::rename(old, new)
}

/// Removes a file that is no longer needed, if it can.
pub(crate) fn discard_file(path: &Path) {
    _ = fs::remove_file(path);
}

/// Removes a folder that is no longer needed, as far as it can.
pub(crate) fn discard_folder(path: &Path) {
    _ = fs::remove_dir_all(path);
}

/// A new file of a dataset, which is synced to disk in the background as it grows.
pub(crate) struct SyncedFile {
    file: File,
    size: usize,
    writeback: Writeback,
}

impl SyncedFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: create(path)?, size: 0, writeback: Writeback::default() })
    }

    /// Opens a file of [`Self::create`] again, to append to it.
    pub fn reopen(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).open(path)?;
        Ok(Self { file, size: 0, writeback: Writeback::default() })
    }

    /// Closes the file without syncing the rest of it.
    pub fn close(mut self) -> io::Result<()> {
        self.writeback.wait()
    }

    /// Returns once everything that was written is on disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync_all()?;
        self.writeback.wait()
    }
}

impl Write for SyncedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.size += written;
        self.writeback.sync_if_due(&self.file, self.size).map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
