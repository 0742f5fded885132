//! The files that a build writes in its transaction's folders: temporary files, checkpoints, and
//! the dataset until it is committed.

mod dataset_file;
mod writeback;

use std::fs::{self, File};
use std::hash::{BuildHasher, Hasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardc_reader::format::{Checksum, folder};

use super::bucket::{self, unpublished};
use super::log::corrupt;
use super::url::is_url;
use super::{Cursor, ReadAt};
use crate::error::{IoContext, Result};

pub(crate) use bucket::unpublished::{forget, publish};
pub(crate) use dataset_file::DatasetFile;

/// Opens a regular file. Refuses a pipe or a device, which could block a reader for ever.
pub(crate) fn open(path: &Path) -> io::Result<Arc<dyn ReadAt>> {
    if is_url(path) { super::open(path) } else { Ok(Arc::new(folder::open(path)?)) }
}

/// Reads a whole regular file.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    if is_url(path) { bucket::read(path) } else { folder::read(path) }
}

/// Creates a file that does not exist yet. In a bucket, only this process sees it until it is
/// [published](publish).
pub(crate) fn create(path: &Path) -> io::Result<File> {
    if is_url(path) { unpublished::create(path) } else { File::create_new(path) }
}

/// Creates a file that exactly the users of its folder can read, for a copy of private input.
pub(crate) fn create_like_folder(path: &Path) -> io::Result<File> {
    if is_url(path) {
        return create(path);
    }
    let mode = fs::metadata(path.parent().unwrap_or(path))?.mode() & 0o666;
    File::options().write(true).create_new(true).mode(mode).open(path)
}

/// Returns a path in a bucket's `folder` that no other process will choose.
fn unique_url(folder: &Path, prefix: &str) -> PathBuf {
    // A forked process would repeat its parent's numbers, if not for its id and the time.
    let seed = (std::process::id(), std::time::SystemTime::now());
    folder.join(format!("{prefix}{:016x}", RandomState::new().hash_one(seed)))
}

/// Creates a uniquely named file in `folder`.
pub(crate) fn create_unique(folder: &Path, prefix: &str) -> Result<(File, PathBuf)> {
    if is_url(folder) {
        let path = unique_url(folder, prefix);
        return Ok((create(&path).io_context("write", &path)?, path));
    }
    let file = tempfile::Builder::new().prefix(prefix).tempfile_in(folder);
    file.and_then(|file| Ok(file.keep()?)).io_context("write", folder)
}

/// Creates a file in `folder` that disappears when it is closed.
pub(crate) fn create_unnamed(folder: &Path) -> Result<File> {
    let folder = if is_url(folder) { &std::env::temp_dir() } else { folder };
    tempfile::tempfile_in(folder).io_context("write", folder)
}

/// Creates a folder, but not its parents, unless it exists.
pub(crate) fn create_folder(path: &Path) -> Result<()> {
    if is_url(path) {
        return Ok(());
    }
    match std::fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.io_context("write", path),
    }
}

/// Creates a uniquely named folder in `parent`.
pub(crate) fn create_unique_folder(parent: &Path, prefix: &str) -> Result<PathBuf> {
    if is_url(parent) {
        return Ok(unique_url(parent, prefix));
    }
    let folder = tempfile::Builder::new().prefix(prefix).tempdir_in(parent);
    Ok(folder.io_context("write", parent)?.keep())
}

/// Writes and syncs a new file, creating its folder if needed.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    if is_url(path) {
        return bucket::write(path, bytes, true).io_context("write", path);
    }
    path.parent().map_or(Ok(()), fs::create_dir_all).io_context("write", path)?;
    let write = |mut file: File| file.write_all(bytes).and_then(|()| file.sync_all());
    File::create_new(path).and_then(write).io_context("write", path)
}

/// Writes `bytes` to `draft`, and renames that to `path`, so that no reader sees half of them.
pub(crate) fn write_atomically(draft: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    if is_url(path) {
        return bucket::write(path, bytes, true);
    }
    fs::write(draft, bytes).and_then(|()| fs::rename(draft, path))
}

/// Hard-links `old` to `new`, or copies it if that fails. Dataset files are never modified, so two
/// datasets can share one.
pub(crate) fn link_or_copy(old: &Path, new: &Path) -> io::Result<()> {
    let old = old.canonicalize()?;
    let mut file = folder::open(&old)?;
    fs::hard_link(&old, new).or_else(|_| {
        let mut copy = File::create_new(new)?;
        io::copy(&mut file, &mut copy).and_then(|_| copy.sync_all())
    })
}

/// Verifies the `checksum` of the first `bytes` of a file.
pub(crate) fn verify_start(path: &Path, bytes: u64, checksum: Checksum) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 18, Cursor::new(open(path)?).take(bytes));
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
    if is_url(path) { bucket::discard(path) } else { _ = fs::remove_file(path) }
}

/// Removes a folder that is no longer needed, as far as it can.
pub(crate) fn discard_folder(path: &Path) {
    if is_url(path) { bucket::discard_folder(path) } else { _ = fs::remove_dir_all(path) }
}
