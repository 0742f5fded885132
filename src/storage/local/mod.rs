//! [`Storage`] on a POSIX file system, local or shared.

mod lock;
mod replacement;
mod transaction;

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use shardc_reader::format::Checksum;
use walkdir::WalkDir;

use super::{
    CheckOutput, Entry, FileInfo, FileKind, FileVersion, Paths, ReadAt, Sharing, Storage,
    Transaction,
};
use crate::error::{IoContext, Result};
use crate::progress::ProgressTracker;

pub(crate) use replacement::{Replacement, is_stream, open_output_stream};

/// File times advance in ticks, so two writes may get the same time. This outlasts a tick of the
/// kernel.
const FINE_TICK: Duration = Duration::from_millis(20);

/// An upper bound on the tick of a coarse file system, such as FAT with its two seconds.
const COARSE_TICK: Duration = Duration::from_secs(3);

pub(super) struct Local;

impl Storage for Local {
    fn stat(&self, path: &Path) -> io::Result<FileInfo> {
        fs::metadata(path).map(describe)
    }

    fn stat_link(&self, path: &Path) -> io::Result<FileInfo> {
        fs::symlink_metadata(path).map(describe)
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }

    fn list(&self, folder: &Path) -> io::Result<Paths> {
        Ok(Box::new(fs::read_dir(folder)?.map(|entry| Ok(entry?.path()))))
    }

    fn walk(&self, folder: &Path, visit: &mut dyn FnMut(Entry) -> Result<bool>) -> Result<()> {
        let mut walk = WalkDir::new(folder).follow_links(true).min_depth(1).into_iter();
        while let Some(found) = walk.next() {
            let entry = match found {
                Ok(found) => Entry {
                    kind: Ok(match found.file_type() {
                        kind if kind.is_file() => FileKind::File,
                        kind if kind.is_dir() => FileKind::Folder,
                        _ => FileKind::Other,
                    }),
                    is_link: found.path_is_symlink(),
                    path: found.into_path(),
                },
                Err(error) => {
                    let path = error.path().unwrap_or(folder).to_owned();
                    let cause = error.into_io_error();
                    let cause = cause.unwrap_or_else(|| io::Error::other("its links form a loop"));
                    if path == folder {
                        return Err(cause).io_context("list", folder);
                    }
                    Entry { path, kind: Err(cause), is_link: false }
                }
            };
            let is_folder = matches!(entry.kind, Ok(FileKind::Folder));
            if !visit(entry)? && is_folder {
                walk.skip_current_dir();
            }
        }
        Ok(())
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(File::open(path)?))
    }

    fn open_stream(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(File::open(path)?))
    }

    fn begin(
        &self,
        output: &Path,
        _: Sharing,
        progress: &ProgressTracker,
        check: CheckOutput,
    ) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(transaction::LocalTransaction::begin(output, progress, check)?))
    }
}

/// A file's version hashes its size, its mtime and its ctime, which no program can set back.
fn describe(file: Metadata) -> FileInfo {
    let kind = match file.file_type() {
        kind if kind.is_file() => FileKind::File,
        kind if kind.is_dir() => FileKind::Folder,
        kind if kind.is_symlink() => FileKind::Link,
        _ => FileKind::Other,
    };
    let facts =
        [file.len() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    let hash = Checksum::of(bytemuck::cast_slice(&facts)).0;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let version = |seconds: i64, nanoseconds: i64| match kind {
        FileKind::File => {
            let age = now.saturating_sub(Duration::new(seconds.max(0) as u64, nanoseconds as u32));
            let tick = if nanoseconds % 10_000_000 == 0 { COARSE_TICK } else { FINE_TICK };
            FileVersion { hash, inode: file.ino(), is_stable: age > tick }
        }
        FileKind::Folder => FileVersion::FOLDER,
        FileKind::Link | FileKind::Other => FileVersion::default(),
    };
    FileInfo {
        kind,
        size: file.len(),
        version: version(file.ctime(), file.ctime_nsec()),
        output_version: version(file.mtime(), file.mtime_nsec()),
    }
}
